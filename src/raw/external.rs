//! Declaring memory that objects own outside the heap.

use super::RawMutator;
use crate::collect::{ExternalBytes, Inside};
use crate::sync::Arc;

/// Off-heap bytes that count toward starting collections, until this is dropped.
///
/// Keep it in the object that owns the memory. A small wrapper around a large buffer then gets collected
/// as promptly as a large object would.
///
/// ```
/// use coppice_gc::{Config, ExternalMemory, Heap, Trace};
///
/// #[derive(Trace)]
/// struct Image { pixels: Vec<u8>, declared: ExternalMemory }
///
/// let heap = Heap::new(Config::default())?;
/// heap.enter(|m| {
///     let pixels = vec![0; 1 << 20];
///     m.alloc(ImageInit { declared: m.declare_external(pixels.len()), pixels }).map(|_| ())
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "the bytes count only until this is dropped"]
pub struct ExternalMemory {
    account: Arc<ExternalBytes>,
    bytes: usize,
}

impl ExternalMemory {
    fn new(inside: Inside<'_>, bytes: usize) -> Self {
        let bytes = inside.gc.pacing.external.add(bytes);
        inside.charge(bytes);
        Self { account: Arc::clone(&inside.gc.pacing.external), bytes }
    }

    /// The bytes declared, less any that would take the heap's total past 64 TiB.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for ExternalMemory {
    fn drop(&mut self) {
        self.account.remove(self.bytes);
    }
}

impl RawMutator {
    /// Declares `bytes` of off-heap memory. This is not a safepoint.
    pub fn declare_external(&self, bytes: usize) -> ExternalMemory {
        ExternalMemory::new(self.inside(), bytes)
    }
}
