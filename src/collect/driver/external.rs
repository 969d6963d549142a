//! Off-heap bytes that objects keep alive.

use crate::sync::{AtomicUsize, Ordering};

/// Shared with the handles that declare such bytes, which may outlive the heap. It only steers, so it is
/// relaxed.
#[derive(Debug, Default)]
pub(crate) struct ExternalBytes(AtomicUsize);

impl ExternalBytes {
    /// The most that counts at once: more than any machine has, and far from overflow.
    pub const MAX: usize = 1 << 46;

    pub fn outstanding(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    /// Returns how many of them count.
    pub fn add(&self, bytes: usize) -> usize {
        let counted = |before: usize| bytes.min(Self::MAX - before);
        counted(self.0.update(Ordering::Relaxed, Ordering::Relaxed, |before| before + counted(before)))
    }

    pub fn remove(&self, bytes: usize) {
        self.0.fetch_sub(bytes, Ordering::Relaxed);
    }
}
