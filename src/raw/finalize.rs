//! Finalizers and ownable synchronizers.

use super::{ObjectRef, RawMutator, Slot, TypeDescriptor};
use crate::collect::{Inside, WatchKind};

/// A finalizer for a type. `root` holds the object for the length of the call, and must only be read.
pub type FinalizerFn = fn(m: &mut RawMutator, root: Slot);

impl TypeDescriptor {
    /// Gives every object of the type a finalizer. See [`Mutator::add_finalizer`](crate::Mutator::add_finalizer).
    pub fn with_finalizer(mut self, finalizer: FinalizerFn) -> Self {
        // SAFETY: one function pointer can hold another, and `add_type_finalizer` converts it back.
        self.finalizer = Some(unsafe { std::mem::transmute::<FinalizerFn, fn()>(finalizer) });
        self
    }
}

impl RawMutator {
    /// See [`Mutator::add_finalizer`](crate::Mutator::add_finalizer). The slot holds the object for the length
    /// of the call, and must only be read.
    ///
    /// # Safety
    /// `object` is a valid object of this heap.
    pub unsafe fn add_finalizer(
        &self,
        object: ObjectRef,
        finalizer: impl FnOnce(&mut Self, Slot) + Send + 'static,
    ) {
        let run = |root| {
            // SAFETY: a finalizer runs within a stay, which outlasts this call.
            let inside = unsafe { Inside::current() }.expect("a finalizer runs in its heap");
            finalizer(&mut Self::arrive(inside), root)
        };
        self.inside().handles().watch(object, WatchKind::Finalizer(Box::new(run)));
    }

    #[inline]
    pub(super) fn add_type_finalizer(&self, object: ObjectRef, descriptor: &TypeDescriptor) {
        if let Some(finalizer) = descriptor.finalizer {
            // SAFETY: the object is new, and `with_finalizer` stored this type of function.
            unsafe { self.add_finalizer(object, std::mem::transmute::<fn(), FinalizerFn>(finalizer)) };
        }
    }

    /// See [`Mutator::run_finalizers`](crate::Mutator::run_finalizers).
    pub fn run_finalizers(&mut self) {
        self.inside().run_finalizers();
    }

    /// See [`Mutator::register_synchronizer`](crate::Mutator::register_synchronizer).
    ///
    /// # Safety
    /// `object` is a valid object of this heap.
    pub unsafe fn register_synchronizer(&self, object: ObjectRef) {
        self.inside().handles().watch(object, WatchKind::Synchronizer);
    }

    /// See [`Mutator::synchronizers`](crate::Mutator::synchronizers).
    pub fn synchronizers(&self) -> Vec<ObjectRef> {
        self.inside().handles().synchronizers()
    }
}
