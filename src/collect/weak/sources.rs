//! The embedder's own weak tables, which it sweeps when asked.

use crate::object::ObjectRef;
use crate::space::Regions;
use crate::sync::{Arc, Mutex};

/// Says where an object is now, or `None` if it has died.
pub type Survivor<'a> = dyn FnMut(ObjectRef) -> Option<ObjectRef> + 'a;

/// A table of the embedder's whose references keep nothing alive, such as one of interned strings.
///
/// Nearly every pause goes over all of it. An [`InternTable`](crate::InternTable) costs only for what is being collected.
///
/// # Safety
/// The table changes only in `sweep`, and on threads that are inside the heap. An object that is taken from it goes to
/// [`RawMutator::keep_alive`](crate::raw::RawMutator::keep_alive) before it is stored, or held across a safepoint.
pub unsafe trait WeakSource: Send + Sync {
    /// Passes each reference through `survivor` exactly once, and keeps the result in its place. It may read the objects
    /// that it gets back, but not follow their slots.
    ///
    /// It runs while all mutators are stopped, perhaps several times in one pause, and before finalizers revive anything.
    /// It must not use the heap. A panic in it aborts the process.
    ///
    /// # Safety
    /// Only the collector calls it.
    unsafe fn sweep(&self, survivor: &mut Survivor<'_>);
}

#[derive(Default)]
pub(crate) struct WeakSources(Mutex<Vec<Arc<dyn WeakSource>>>);

impl WeakSources {
    /// A second sweep would move its references twice, so a source is added only once.
    pub fn add(&self, source: Arc<dyn WeakSource>) {
        let sources = &mut *self.0.lock();
        if !sources.iter().any(|known| std::ptr::addr_eq(Arc::as_ptr(known), Arc::as_ptr(&source))) {
            sources.push(source);
        }
    }

    /// The caller drops the result, since that may run the embedder's code.
    pub fn remove(&self, source: *const ()) -> Option<Arc<dyn WeakSource>> {
        self.0.lock().extract_if(.., |known| std::ptr::addr_eq(Arc::as_ptr(known), source)).next()
    }

    /// For a pause. An object that lies outside the heap always survives.
    pub fn sweep(&self, regions: Regions, mut survivor: impl FnMut(ObjectRef) -> Option<ObjectRef>) {
        for source in &*self.0.lock() {
            // SAFETY: this is the collector.
            unsafe {
                source.sweep(&mut |it| regions.contain(it.to_word()).map_or(Some(it), |_| survivor(it)))
            };
        }
    }

    /// The objects that they hold.
    pub fn objects(&self, regions: Regions) -> Vec<ObjectRef> {
        let mut held = Vec::new();
        self.sweep(regions, |object| {
            held.push(object);
            Some(object)
        });
        held
    }
}
