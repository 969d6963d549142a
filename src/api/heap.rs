//! The handle to a heap.

use std::fmt;
use std::time::Instant;

use super::Mutator;
use crate::config::Config;
use crate::raw::{HeapError, RawHeap};
use crate::stats::{CollectionKind, CollectionStats, HeapStats};

/// A garbage-collected heap that any number of threads share. Clones are handles to the same heap.
///
/// Heaps are independent of each other. Dropping the last handle ends the heap's threads, drops the values
/// that its objects own, and frees its memory. That waits for a running finalizer, so from inside another heap
/// do it within [`Mutator::blocking`]. A handle stored in one of the heap's own live objects keeps it alive.
///
/// ```
/// use coppice_gc::{CollectionKind, Config, Heap};
///
/// let heap = Heap::new(Config::default())?;
/// let greeting = heap.enter(|m| m.alloc_str("hello").map(|text| m.root(text)))?;
/// heap.collect(CollectionKind::Full);
/// std::thread::scope(|threads| {
///     threads.spawn(|| heap.enter(|m| assert_eq!(&*greeting.get(m), "hello")));
/// });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Heap(RawHeap);

impl Heap {
    /// Creates a heap. It reserves address space, touches none of it, and starts no thread until it must.
    pub fn new(config: Config) -> Result<Self, HeapError> {
        RawHeap::new(config).map(Self)
    }

    /// Runs `body` with this thread in the heap. Entering is a safepoint, and costs about as much as
    /// locking a mutex.
    ///
    /// A collection waits for every thread that is inside. So call [`Mutator::safepoint`] in long loops, and
    /// wait for anything else within [`Mutator::blocking`].
    ///
    /// # Panics
    /// If this thread is already in this or another heap, other than within [`Mutator::blocking`].
    #[inline]
    pub fn enter<R>(&self, body: impl FnOnce(&mut Mutator) -> R) -> R {
        self.0.enter(|raw| body(Mutator::from_raw(raw)))
    }

    /// Enters the heap for [`Mutator::collect`].
    pub fn collect(&self, kind: CollectionKind) {
        self.enter(|m| m.collect(kind));
    }

    /// Donates the time until `deadline` to marking, sweeping and giving pages back, and returns early if
    /// there is none to do. Returns whether work is left. A pause that it leads may pass the deadline.
    ///
    /// With `COPPICE_CONCURRENT=off`, call it a few times a second while the program is idle, so that the heap
    /// can shrink.
    ///
    /// # Panics
    /// As [`Self::enter`] does.
    pub fn idle(&self, deadline: Instant) -> bool {
        self.0.idle(deadline)
    }

    /// The totals so far and the sizes now. Any thread may ask at any time, and nothing is paused.
    pub fn stats(&self) -> HeapStats {
        self.0.stats()
    }

    /// Calls `listener` after each pause, on the thread that led it, outside the heap. A listener that owns a
    /// handle to this heap keeps it alive for ever.
    pub fn on_collection(&self, listener: impl Fn(&CollectionStats) + Send + Sync + 'static) {
        self.0.on_collection(listener);
    }

    /// Changes `COPPICE_SOFT_MAX_HEAP`, the size that the heap tries to stay under by collecting sooner. A
    /// heap that is larger starts a mark at once. It never causes an allocation to fail,
    /// and a value over the hard limit means the hard limit.
    pub fn set_soft_max_heap(&self, bytes: usize) {
        self.0.set_soft_max_heap(bytes);
    }

    /// The same heap in the raw API.
    pub fn as_raw(&self) -> &RawHeap {
        &self.0
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
