//! Off-heap bytes that objects keep alive.

use crate::sync::{AtomicUsize, Ordering};

/// Shared with the handles that declare such bytes, which may outlive the heap. It only steers, so it is
/// relaxed.
#[derive(Debug, Default)]
pub(crate) struct ExternalBytes(AtomicUsize);

impl ExternalBytes {
    /// More than any machine has, and small enough that sums of declarations cannot overflow in practice.
    pub const MAX: usize = 1 << 46;

    pub fn outstanding(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    pub fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn remove(&self, bytes: usize) {
        self.0.fetch_sub(bytes, Ordering::Relaxed);
    }
}
