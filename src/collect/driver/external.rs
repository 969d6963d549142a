//! Off-heap bytes that objects keep alive.

use crate::sync::{AtomicI64, AtomicUsize, Ordering};

/// Shared with the handles that declare such bytes, which may outlive the heap. It only steers, so it is
/// relaxed.
#[derive(Debug, Default)]
pub(crate) struct ExternalBytes {
    declared: AtomicUsize,
    /// What the safe API counts without being asked.
    owned: AtomicI64,
}

impl ExternalBytes {
    /// The most that counts at once: more than any machine has, and far from overflow.
    pub const MAX: usize = 1 << 46;

    pub fn outstanding(&self) -> usize {
        self.declared() + self.owned()
    }

    pub fn declared(&self) -> usize {
        self.declared.load(Ordering::Relaxed)
    }

    /// Threads report in batches, so one's release may come before another's growth.
    pub fn owned(&self) -> usize {
        self.owned.load(Ordering::Relaxed).clamp(0, Self::MAX as i64) as usize
    }

    pub fn change_owned(&self, bytes: isize) {
        self.owned.fetch_add(bytes as i64, Ordering::Relaxed);
    }

    /// Returns how many of them count.
    pub fn add(&self, bytes: usize) -> usize {
        let counted = |before: usize| bytes.min(Self::MAX - before);
        counted(self.declared.update(Ordering::Relaxed, Ordering::Relaxed, |before| before + counted(before)))
    }

    pub fn remove(&self, bytes: usize) {
        self.declared.fetch_sub(bytes, Ordering::Relaxed);
    }
}
