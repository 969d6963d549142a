//! A thread's allocation context, from which compiled code bump-allocates.
//!
//! That code needs zeroed memory, and a TLH is not. So the context shows it a piece at a time, which is zeroed just before
//! it is used, and is still in the cache then.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use coppice_host::{Reference, Tlh};

use crate::object::WORD;

/// It fits the first-level cache, and spreads the cost of a call over some hundreds of objects.
const PIECE: usize = 16 << 10;

// Counts are relaxed.

/// What all contexts have shown, less what pauses took back. The runtime itself takes off what ended threads left.
static SMALL_BYTES: AtomicUsize = AtomicUsize::new(0);
/// What has been allocated for the runtime's large and pinned heaps.
static OTHER_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Those two totals.
pub fn allocated() -> [usize; 2] {
    [&SMALL_BYTES, &OTHER_BYTES].map(|bytes| bytes.load(Ordering::Relaxed))
}

/// `gc_alloc_context`. Its addresses are those of references, so each is a word above the memory that it stands for. All
/// are zero when there is no TLH.
#[repr(C)]
pub struct Context {
    next: Cell<usize>,
    /// The end of what is shown.
    limit: Cell<usize>,
    small_bytes: Cell<usize>,
    other_bytes: Cell<usize>,
    /// The end of the TLH, in a word that the runtime leaves to its collector.
    end: Cell<usize>,
}

impl Context {
    /// # Safety
    /// It is null, or the context of the calling thread, or of one that is stopped or has ended.
    pub unsafe fn at<'a>(context: *mut c_void) -> Option<&'a Self> {
        // SAFETY: the caller's promise.
        unsafe { context.cast::<Self>().as_ref() }
    }

    /// Allocates from what is shown.
    #[inline(always)]
    pub fn bump(&self, size: usize) -> Option<Reference> {
        let next = self.next.get();
        (size <= self.limit.get() - next).then(|| self.next.set(next + size))?;
        Reference::new(next)
    }

    /// Allocates from the rest of the TLH.
    pub fn show_more(&self, size: usize) -> Option<Reference> {
        let (next, limit, end) = (self.next.get(), self.limit.get(), self.end.get());
        if size > end - next {
            return None;
        }
        let more = (next + size + PIECE).min(end) - limit;
        // First, since an atomic update after the zeroing would wait for all of its misses.
        self.count(more, true);
        // SAFETY: the TLH is this thread's, and nothing has been allocated beyond the limit.
        unsafe { std::ptr::with_exposed_provenance_mut::<u8>(limit - WORD).write_bytes(0, more) };
        self.limit.set(limit + more);
        self.bump(size)
    }

    /// Counts bytes as allocated by this thread.
    pub fn count(&self, bytes: usize, is_small: bool) {
        let (own, all) =
            if is_small { (&self.small_bytes, &SMALL_BYTES) } else { (&self.other_bytes, &OTHER_BYTES) };
        own.set(own.get() + bytes);
        all.fetch_add(bytes, Ordering::Relaxed);
    }

    /// What is left of the TLH.
    pub fn unused(&self) -> Range<usize> {
        self.next.get().saturating_sub(WORD)..self.end.get().saturating_sub(WORD)
    }

    /// Gives that up, for a thread that is ending.
    pub fn abandon(&self) -> Range<usize> {
        let unused = self.unused();
        self.small_bytes.set(self.small_bytes.get() - (self.limit.get() - self.next.get()));
        self.set(0..0);
        unused
    }
}

impl Tlh for Context {
    fn take(&self) -> Range<usize> {
        SMALL_BYTES.fetch_sub(self.limit.get() - self.next.get(), Ordering::Relaxed);
        self.abandon()
    }

    fn set(&self, free: Range<usize>) {
        let (start, end) = if free.is_empty() { (0, 0) } else { (free.start + WORD, free.end + WORD) };
        self.next.set(start);
        self.limit.set(start);
        self.end.set(end);
    }
}
