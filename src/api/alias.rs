//! Other names for a Rust type, so that diagnostics speak the embedded language.

use std::fmt;
use std::marker::PhantomData;

use super::object::sealed::Layout;
use super::root::Marker;
use super::{Gc, Heap, Init, Mutator, Trace};
use crate::collect::{AllocError, Collector};
use crate::heap_id::HeapId;
use crate::object::Address;
use crate::sync::{Arc, Weak};

/// A name for some objects of type `T`, such as the instances of one class.
///
/// The census, snapshots, walks and profiles show it as the name of their type. They are still `T`s to
/// [`downcast`](Gc::downcast), and no larger.
///
/// ```
/// # use coppice_gc::Gc;
/// # let heap = coppice_gc::Heap::new(Default::default()).unwrap();
/// let celsius = heap.alias::<f64>("Celsius");
/// heap.enter(|m| {
///     let boiling = Gc::erase(m.alloc_aliased(celsius, 100.0).unwrap());
///     assert_eq!(boiling.type_name(), "Celsius");
///     assert_eq!(boiling.downcast::<f64>().as_deref(), Some(&100.0));
/// });
/// ```
pub struct Alias<T> {
    /// A copy of `T`'s descriptor, which the heap owns.
    descriptor: Address,
    heap: HeapId,
    marker: Marker<T>,
}

/// An [`Alias`] for a class or a module that can be unloaded. Its memory is freed once it has been dropped and no
/// object goes by it. It does not keep the heap alive, so an object can own it.
///
/// ```
/// # use coppice_gc::Gc;
/// # let heap = coppice_gc::Heap::new(Default::default()).unwrap();
/// let class = heap.owned_alias::<f64>("Celsius");
/// heap.enter(|m| {
///     let boiling = Gc::erase(class.alloc(m, 100.0).unwrap());
///     drop(class);
///     assert_eq!(boiling.type_name(), "Celsius");
/// });
/// ```
pub struct OwnedAlias<T>(Alias<T>, Weak<Collector>);

impl<T: Trace> OwnedAlias<T> {
    /// Like [`Mutator::alloc_aliased`].
    #[inline(always)]
    #[track_caller]
    pub fn alloc<'m>(&self, m: &'m Mutator, init: impl Init<Target = T>) -> Result<Gc<'m, T>, AllocError> {
        m.alloc_aliased(self.0, init)
    }
}

impl<T> Drop for OwnedAlias<T> {
    fn drop(&mut self) {
        if let Some(gc) = self.1.upgrade() {
            let _no_fork = gc.threads.fork_gate.pass();
            gc.release_type(self.0.descriptor);
        }
    }
}

impl<T> fmt::Debug for OwnedAlias<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedAlias").finish_non_exhaustive()
    }
}

impl Heap {
    /// Makes an alias that can be unloaded.
    pub fn owned_alias<T: Trace>(&self, name: &str) -> OwnedAlias<T> {
        OwnedAlias(self.alias(name), Arc::downgrade(self.as_raw().collector()))
    }

    /// Makes an alias. It takes about 512 bytes until the heap is dropped, so keep it with the compiled code.
    pub fn alias<T: Trace>(&self, name: &str) -> Alias<T> {
        let descriptor = Address::of(self.as_raw().define(T::DESCRIPTOR.renamed(name)));
        Alias { descriptor, heap: self.as_raw().collector().id, marker: PhantomData }
    }
}

impl Mutator {
    /// Like [`Self::alloc`], for an object that goes by `alias`.
    ///
    /// # Panics
    /// If the alias is another heap's.
    #[inline(always)]
    #[track_caller]
    pub fn alloc_aliased<I: Init>(
        &self,
        alias: Alias<I::Target>,
        init: I,
    ) -> Result<Gc<'_, I::Target>, AllocError> {
        assert!(self.inside().thread.heap == alias.heap, "an alias was used with another heap");
        // SAFETY: this heap owns the descriptor, which differs from the type's own only in its name.
        unsafe { self.alloc_described(&*alias.descriptor.as_ptr(), init) }
    }
}

impl<T> Clone for Alias<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Alias<T> {}

impl<T> fmt::Debug for Alias<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Alias").finish_non_exhaustive()
    }
}
