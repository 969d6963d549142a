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
    /// Live data fills the heap, even after a full collection. Drop some, then pass a safepoint.
    OutOfMemory,
    /// There is no room now, and the safe API never collects in an allocation. A safepoint may make room:
    /// see [`Mutator::retry`](crate::Mutator::retry) and [`Mutator::reserve`](crate::Mutator::reserve).
    NeedsSafepoint,
    /// The object is larger than the heap's limit.
    TooLarge,
    /// One attempt of [`Mutator::retry`](crate::Mutator::retry) fills a heap that had ample room before it. Nothing
    /// is collected within an attempt, so split it into several.
    StepTooLarge,
}

/// The heap as a failed allocation found it, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllocFigures {
    /// The object's size. It saturates.
    pub requested: usize,
    /// What the last mark or full collection found alive.
    pub live: usize,
    /// What the thread had allocated since it last passed a collection.
    pub allocated: usize,
    /// The heap's limit.
    pub limit: usize,
}

impl AllocFigures {
    /// Whether the object and all that is alive come nowhere near the limit.
    pub(crate) fn leaves_room(self) -> bool {
        self.live.saturating_add(self.requested) < self.limit / 4 * 3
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
        f.write_str(match self {
            Self::OutOfMemory if figures.is_some_and(AllocFigures::leaves_room) => {
                "out of memory: the heap's free bytes lie in pieces around objects that cannot move"
            }
            Self::OutOfMemory => "out of memory: live objects fill the heap",
            Self::NeedsSafepoint => "the heap filled up between two safepoints, so it could not collect",
            Self::TooLarge => "the object is larger than the heap's limit",
            Self::StepTooLarge => {
                "one step allocates more than the heap has free, and needs a safepoint within it"
            }
        })?;
        if let Some(AllocFigures { requested, live, allocated, limit }) = figures {
            write!(f, "; {requested} bytes requested, {live} alive, ")?;
            if matches!(self, Self::NeedsSafepoint | Self::StepTooLarge) {
                write!(f, "{allocated} allocated since the last collection, ")?;
            }
            write!(f, "limit {limit}")?;
        }
        f.write_str(if *self == Self::NeedsSafepoint { "" } else { " (see COPPICE_MAX_HEAP)" })
    }
}

impl std::error::Error for AllocError {}
