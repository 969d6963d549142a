//! A table of canonical objects that keeps none of them alive.

use std::fmt;

use super::{ObjectRef, RawMutator};
use crate::collect::WeakSet;
use crate::sync::Arc;

/// A weak set of objects, found by a hash and a comparison of the embedder's choosing. See
/// [`InternTable`](crate::InternTable).
///
/// It serves the heap of its first insertion, and its methods panic if `m` is in another. Comparisons must not use the
/// table. Each entry takes under 40 bytes outside the heap, and the table shrinks as its objects die.
#[derive(Default)]
pub struct RawInternTable(Arc<WeakSet>);

/// Spreads the embedder's hash into the top bits. No two hashes give the same result.
#[inline(always)]
fn mixed(hash: u64) -> u64 {
    (hash ^ hash >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl RawInternTable {
    /// The live object with this hash for which `equal` holds.
    #[inline]
    pub fn find(&self, m: &RawMutator, hash: u64, equal: impl FnMut(ObjectRef) -> bool) -> Option<ObjectRef> {
        m.check_heap(*self.0.heap.get()?);
        m.inside().handles().intern(&self.0, mixed(hash), equal, None)
    }

    /// Adds `object`, unless [`Self::find`] would find another. Returns the one that is in the table.
    ///
    /// # Safety
    /// `object` is a valid object of `m`'s heap.
    #[inline]
    pub unsafe fn insert(
        &self,
        m: &RawMutator,
        hash: u64,
        equal: impl FnMut(ObjectRef) -> bool,
        object: ObjectRef,
    ) -> ObjectRef {
        let gc = m.inside().gc;
        m.check_heap(*self.0.heap.get_or_init(|| {
            gc.weak.watches.add_set(&self.0);
            gc.id
        }));
        m.inside().handles().intern(&self.0, mixed(hash), equal, Some(object)).unwrap_or(object)
    }

    /// Counts the entries that no collection has cleared.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl fmt::Debug for RawInternTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawInternTable").field("len", &self.len()).finish_non_exhaustive()
    }
}
