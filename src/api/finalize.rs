//! Finalizers, monitors and ownable synchronizers.

use super::{Gc, Local, Mutator, Trace, Untyped};
use crate::raw::Monitor;

/// A finalizer for every object of a type that also has `#[trace(finalize)]`. See
/// [`Mutator::add_finalizer`]. A value of the type that is a field or an element is not an object, and is not
/// finalized.
///
/// ```
/// use coppice_gc::{CollectionKind, Field, Finalize, Local, Mutator, Trace};
///
/// #[derive(Trace)]
/// #[trace(finalize)]
/// struct Connection { name: Field<str> }
///
/// impl Finalize for Connection {
///     fn finalize(m: &mut Mutator, this: Local<'_, Self>) {
///         println!("closing {}", &*this.get(m).name.get(m).unwrap());
///     }
/// }
///
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// m.alloc(ConnectionInit { name: m.alloc_str("primary").ok() }).unwrap();
/// m.collect(CollectionKind::Scavenge);
/// m.run_finalizers();
/// # });
/// ```
pub trait Finalize: Trace {
    /// Runs once, after the object has become unreachable.
    fn finalize(m: &mut Mutator, this: Local<'_, Self>);
}

impl Mutator {
    /// Runs `finalizer` once, after `object` has become unreachable. An object may have several.
    ///
    /// The object, and all that it refers to, is kept alive for it, and it may store the object somewhere to
    /// resurrect it. Finalizers run one at a time, in no particular order, on the heap's finalizer thread
    /// (see also [`Config::manual_finalizers`](crate::Config::manual_finalizers)). One that panics stops
    /// neither the others nor the heap. They do not run when the heap is dropped.
    pub fn add_finalizer<T: ?Sized>(
        &self,
        object: Gc<'_, T>,
        finalizer: impl FnOnce(&mut Self, Local<'_, T>) + Send + 'static,
    ) {
        // SAFETY: a `Gc` is a valid object of this heap, and the slot holds that same `T`.
        unsafe {
            self.as_raw().add_finalizer(Gc::to_raw(object), move |raw, root| {
                Self::from_raw(raw).scope(|m, scope| {
                    let object = root.read().expect("a finalizer's object is kept for it");
                    finalizer(m, scope.root(Gc::from_raw(object)));
                });
            });
        }
    }

    /// Returns once the finalizers and drops of all objects found dead so far have run, here or on the
    /// finalizer thread. Within one of them it does nothing.
    pub fn run_finalizers(&mut self) {
        self.as_raw_mut().run_finalizers();
    }

    /// The object's monitor. Objects that never use theirs pay nothing.
    pub fn monitor<T: ?Sized>(&self, object: Gc<'_, T>) -> Monitor {
        // SAFETY: a `Gc` is a valid object of this heap.
        unsafe { self.as_raw().monitor(Gc::to_raw(object)) }
    }

    /// Registers an object, once, as an ownable synchronizer: a lock that a thread dump should list. This
    /// does not keep it alive.
    pub fn register_synchronizer<T: ?Sized>(&self, object: Gc<'_, T>) {
        // SAFETY: a `Gc` is a valid object of this heap.
        unsafe { self.as_raw().register_synchronizer(Gc::to_raw(object)) };
    }

    /// The registered synchronizers that no collection has found dead.
    pub fn synchronizers(&self) -> Vec<Gc<'_, Untyped>> {
        // SAFETY: they are valid objects of this heap.
        self.as_raw().synchronizers().into_iter().map(|object| unsafe { Gc::from_raw(object) }).collect()
    }
}
