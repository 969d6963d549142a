//! Declaring memory that objects own outside the heap.

use super::RawMutator;
use crate::collect::{ExternalBytes, Inside};
use crate::sync::{Arc, AtomicUsize, Ordering};

/// Off-heap bytes that count toward starting collections, until this is dropped.
///
/// Keep it in the object that owns the memory. A small wrapper around a large buffer then gets collected
/// as promptly as a large object would. It is for what the heap cannot see: a `String`, `Vec`, `Box` or map that is a
/// field of an object, or is in a [`GcCell`](crate::GcCell), is counted without it.
///
/// ```
/// use coppice_gc::{Config, ExternalMemory, Heap, Trace};
///
/// #[derive(Trace)]
/// struct Image { pixels: std::sync::Mutex<Vec<u8>>, declared: ExternalMemory }
///
/// let heap = Heap::new(Config::default())?;
/// heap.enter(|m| {
///     let pixels = vec![0; 1 << 20];
///     m.alloc(ImageInit { declared: m.declare_external(pixels.len()), pixels: pixels.into() }).map(|_| ())
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "the bytes count only until this is dropped"]
pub struct ExternalMemory {
    account: Arc<ExternalBytes>,
    /// It orders nothing, so it is relaxed.
    bytes: AtomicUsize,
}

impl ExternalMemory {
    fn new(inside: Inside<'_>, bytes: usize) -> Self {
        let bytes = inside.gc.pacing.external.add(bytes);
        inside.charge(bytes);
        Self { account: Arc::clone(&inside.gc.pacing.external), bytes: bytes.into() }
    }

    /// The bytes declared, less any that would take the heap's total past 64 TiB.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    /// Declares `bytes` instead, as the memory grows or shrinks. This is not a safepoint.
    ///
    /// # Panics
    /// If `m` is in another heap.
    #[track_caller]
    pub fn resize(&self, m: &impl AsRef<RawMutator>, bytes: usize) {
        let inside = m.as_ref().inside();
        assert!(
            Arc::ptr_eq(&self.account, &inside.gc.pacing.external),
            "external memory was used with another heap"
        );
        let bytes = self.account.add(bytes);
        let before = self.bytes.swap(bytes, Ordering::Relaxed);
        self.account.remove(before);
        inside.charge(bytes.saturating_sub(before));
    }
}

impl Drop for ExternalMemory {
    fn drop(&mut self) {
        self.account.remove(self.bytes());
    }
}

impl RawMutator {
    /// Declares `bytes` of off-heap memory. This is not a safepoint.
    pub fn declare_external(&self, bytes: usize) -> ExternalMemory {
        ExternalMemory::new(self.inside(), bytes)
    }
}

impl AsRef<Self> for RawMutator {
    fn as_ref(&self) -> &Self {
        self
    }
}
