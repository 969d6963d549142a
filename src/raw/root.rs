//! A persistent root.

use super::{ObjectRef, RawMutator};
use crate::collect::RootCell;
use crate::sync::Arc;

/// Keeps an object alive, and follows its moves, until it and its clones are dropped, which any thread may do.
/// See [`Root`](crate::Root). Its methods panic if `m` is in another heap.
#[derive(Clone)]
pub struct RawRoot(Arc<RootCell>);

impl RawRoot {
    /// The object, where it is now.
    #[inline]
    #[track_caller]
    pub fn get(&self, m: &RawMutator) -> ObjectRef {
        m.check_heap(self.0.heap);
        m.inside().handles().read_root(&self.0)
    }

    /// Sets what [`inspect`](crate::inspect) calls this root.
    #[track_caller]
    pub fn set_label(&self, m: &RawMutator, label: &str) {
        m.check_heap(self.0.heap);
        m.inside().gc.roots.label(&self.0, label);
    }
}

impl std::fmt::Debug for RawRoot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Root").finish_non_exhaustive()
    }
}

impl RawMutator {
    /// Makes a root.
    ///
    /// # Safety
    /// `object` is a valid object of this heap.
    pub unsafe fn root(&self, object: ObjectRef) -> RawRoot {
        RawRoot(self.inside().handles().new_root(object, false))
    }
}
