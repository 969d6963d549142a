//! Why an allocation failed, and the figures that go with that.

use std::cell::Cell;
use std::fmt;

/// Why an allocation failed. The heap is unchanged and goes on working.
///
/// It is one word, so its [figures](Self::figures) stay with the thread. There, its message includes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// As wide as a pointer, so that an allocation's result comes back in two registers.
#[repr(usize)]
#[non_exhaustive]
pub enum AllocError {
    /// There is no room, even after a full collection. Usually live data fills the heap: drop some, then pass a
    /// safepoint. The message says if it is instead one attempt of [`Mutator::retry`](crate::Mutator::retry) that
    /// fills it, or objects that cannot move that break it up.
    OutOfMemory,
    /// There is no room now, and the safe API never collects in an allocation. A safepoint may make room:
    /// see [`Mutator::retry`](crate::Mutator::retry) and [`Mutator::reserve`](crate::Mutator::reserve).
    NeedsSafepoint,
    /// The object is larger than the heap's limit.
    TooLarge,
}

/// The heap as a failed allocation found it, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllocFigures {
    /// The object's size. It saturates.
    pub requested: usize,
    /// What the last mark or full collection found alive.
    pub live: usize,
    /// What the thread had allocated since the nursery was last emptied.
    pub allocated: usize,
    /// The heap's limit.
    pub limit: usize,
}

impl AllocFigures {
    /// Why a full collection left no room.
    fn shortage(self) -> &'static str {
        if self.live.saturating_add(self.requested) >= self.limit / 4 * 3 {
            "live objects fill the heap"
        } else if self.allocated >= (self.limit - self.live) / 4 {
            "one step allocates more than the heap has free, and needs a safepoint within it"
        } else {
            "the heap's free bytes lie in pieces around objects that cannot move, or the system refuses more"
        }
    }
}

thread_local! {
    static LAST: Cell<Option<(AllocError, AllocFigures)>> = const { Cell::new(None) };
}

impl AllocError {
    /// The figures of the calling thread's latest failure, if that was of this kind.
    ///
    /// ```
    /// # use coppice_gc::{Config, Heap};
    /// Heap::new(Config::default().max_heap(8 << 20)).unwrap().enter(|m| {
    ///     let error = m.alloc_array::<u8>(9 << 20).unwrap_err();
    ///     assert_eq!(error.figures().unwrap().limit, 8 << 20);
    /// });
    /// ```
    pub fn figures(self) -> Option<AllocFigures> {
        LAST.get().filter(|last| last.0 == self).map(|last| last.1)
    }

    pub(crate) fn with(self, figures: AllocFigures) -> Self {
        LAST.set(Some((self, figures)));
        self
    }

    /// For a size that overflows, of which there are no figures.
    #[cold]
    pub(crate) fn overflow() -> Self {
        LAST.set(None);
        Self::TooLarge
    }
}

impl fmt::Display for AllocError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = self.figures();
        match self {
            Self::OutOfMemory => {
                let unknown = "there is no room even after a full collection";
                write!(f, "out of memory: {}", figures.map_or(unknown, AllocFigures::shortage))
            }
            Self::NeedsSafepoint => {
                f.write_str("the heap filled up between two safepoints, so it could not collect")
            }
            Self::TooLarge => f.write_str("the object is larger than the heap's limit"),
        }?;
        if let Some(AllocFigures { requested, live, allocated, limit }) = figures {
            write!(f, "; {requested} bytes requested, {live} alive, {allocated} new, limit {limit}")?;
        }
        f.write_str(if *self == Self::NeedsSafepoint { "" } else { " (see COPPICE_MAX_HEAP)" })
    }
}

impl std::error::Error for AllocError {}
