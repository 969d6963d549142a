//! When a handle was dropped, for roots that can be read without a barrier.
//!
//! A mark reads such a root in a slice. If the root is dropped first, its object may by then be in a black one. So it
//! counts for every mark that began before the drop. A handle is dropped with no heap at hand, so marks are numbered
//! across the process.

use std::sync::atomic::AtomicU64 as Counter;

use crate::sync::{AtomicU64, Ordering};

/// Relaxed: a thread sees the number of its heap's mark through the pause that starts it.
static MARKS: Counter = Counter::new(0);

const TAG_BITS: u32 = 2;

/// The number of a mark that is starting. None has zero.
pub(super) fn number_mark() -> u64 {
    MARKS.fetch_add(1, Ordering::Relaxed) + 1
}

/// The latest mark when a handle was last dropped, and two bits for the cell's own use. Relaxed: it is read once the
/// cell is dead, and `is_dead` pairs with the drop.
#[derive(Default)]
pub(super) struct Release(AtomicU64);

impl Release {
    pub fn with_tag(tag: u64) -> Self {
        Self(AtomicU64::new(tag))
    }

    pub fn tag(&self) -> u64 {
        self.0.load(Ordering::Relaxed) % (1 << TAG_BITS)
    }

    /// For a handle that is being dropped.
    pub fn note(&self) {
        self.0.fetch_max(MARKS.load(Ordering::Relaxed) << TAG_BITS | self.tag(), Ordering::Relaxed);
    }

    /// Whether there is such a `mark`, and a handle has been dropped since it began.
    pub fn is_since(&self, mark: Option<u64>) -> bool {
        mark.is_some_and(|mark| self.0.load(Ordering::Relaxed) >> TAG_BITS >= mark)
    }
}
