//! Tells heaps apart, even one that has reused a dropped heap's memory.

use crate::sync::{AtomicU64, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HeapId(pub u64);

impl HeapId {
    pub const NONE: Self = Self(0);

    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        // Relaxed: only distinctness matters.
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}
