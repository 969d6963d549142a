use std::fmt;
use std::time::Duration;

use super::{CompactGroupStats, PhaseTimes, ReferenceStats, ScavengerStats, SpaceSizes};

/// The four collections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "diagnostics", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum CollectionKind {
    /// Empties the nursery.
    Scavenge,
    /// Evacuates the nursery, and the most profitable of the old regions that the last mark found sparse.
    Partial,
    /// Marks old space beside the mutators, then sweeps it. As a pause, it is the one that closes the mark.
    Mark,
    /// Marks and compacts the whole heap in one pause.
    Full,
}

/// Why a pause happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "diagnostics", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Cause {
    /// The nursery's budget was used, by objects or by declared off-heap bytes.
    AllocationFailure,
    /// The write barrier's log reached its limit, counting new roots, watches and changed parts of stacks.
    BarrierLog,
    /// A global mark ran out of work.
    MarkComplete,
    /// The heap is near its limit, or is over its soft limit or the memory bound.
    LowMemory,
    /// The program has gone idle.
    Idle,
    /// The embedder asked.
    Explicit,
    /// `COPPICE_STRESS` asked.
    Stress,
    /// Time has passed since the last mark, and the program has not brought on another.
    Periodic,
}

/// Why a pause took longer than `COPPICE_PAUSE_TARGET`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "diagnostics", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum LongPause {
    /// A shorter one would have let the heap pass its memory bound or its limit, which outrank the target.
    MemoryBound,
    /// The embedder asked for this kind of collection, or the settings left no quicker way.
    Requested,
    /// Most of it went to reading roots, which no plan can put off.
    Roots,
    /// It was planned to fit. Its work was slower than the last few pauses', or the host ran something else.
    Unforeseen,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Periodic => "Periodic",
            Self::AllocationFailure => "Allocation Failure",
            Self::BarrierLog => "Barrier Log",
            Self::MarkComplete => "Mark Complete",
            Self::LowMemory => "Low Memory",
            Self::Idle => "Idle",
            Self::Explicit => "Explicit",
            Self::Stress => "Stress",
        })
    }
}

/// One pause. It displays as the line that `COPPICE_LOG` prints.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CollectionStats {
    /// Counts the heap's pauses from zero.
    pub id: u64,
    /// What it did.
    pub kind: CollectionKind,
    /// Why.
    pub cause: Cause,
    /// When it ended, from the heap's creation.
    pub at: Duration,
    /// From the last thread's stop to the resumption.
    pub pause: Duration,
    /// Why `pause` is over the target, if it is.
    pub long_pause: Option<LongPause>,
    /// From the request to the last thread's stop.
    pub time_to_safepoint: Duration,
    /// The parts of `pause`.
    pub phases: PhaseTimes,
    /// Bytes of regions in use before.
    pub used_before: usize,
    /// Bytes of regions in use after.
    pub used_after: usize,
    /// Bytes of heap that had pages after.
    pub committed: usize,
    /// The parts of `used_before`.
    pub spaces_before: SpaceSizes,
    /// The parts of `used_after`.
    pub spaces_after: SpaceSizes,
    /// The size that the heap tries to stay under from here on.
    pub target: usize,
    /// Bytes that the latest mark or full collection found alive.
    pub live: usize,
    /// Bytes ever handed to mutators.
    pub allocated: u64,
    /// Threads that took part.
    pub workers: usize,
    /// Times that it read a root. A mark reads the persistent roots of old objects outside pauses.
    pub roots: usize,
    /// Steps taken over references, ephemerons, weak roots, finalizers and monitors. A mark reports them in the
    /// pause that ends it.
    pub reference_steps: usize,
    /// This scavenge also started a global mark.
    pub started_mark: bool,
    /// This mark pause ran out of time, so that marking goes on beside the mutators.
    pub overran: bool,
    /// Old regions that this partial collection took.
    pub old_regions: usize,
    /// This partial collection ran out of room, and marked the rest in place.
    pub aborted: bool,
    /// What became of the nursery in a scavenge or a partial collection. Otherwise zero.
    pub scavenger: ScavengerStats,
    /// References, finalizers and monitors. A mark reports them in the pause that ends it.
    pub references: ReferenceStats,
    /// An entry for each compact group in a partial collection. Otherwise empty.
    pub compact_groups: Vec<CompactGroupStats>,
}

impl CollectionStats {
    pub(crate) fn new(kind: CollectionKind, cause: Cause) -> Self {
        Self {
            id: 0,
            kind,
            cause,
            at: Duration::ZERO,
            pause: Duration::ZERO,
            long_pause: None,
            time_to_safepoint: Duration::ZERO,
            phases: PhaseTimes::default(),
            used_before: 0,
            used_after: 0,
            committed: 0,
            spaces_before: SpaceSizes::default(),
            spaces_after: SpaceSizes::default(),
            target: 0,
            live: 0,
            allocated: 0,
            workers: 1,
            roots: 0,
            reference_steps: 0,
            started_mark: false,
            overran: false,
            old_regions: 0,
            aborted: false,
            scavenger: ScavengerStats::default(),
            references: ReferenceStats::default(),
            compact_groups: Vec::new(),
        }
    }
}

impl fmt::Display for CollectionStats {
    /// Follows HotSpot's unified log, in G1's terms, so that its tools read it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{:.3}s][info][gc] GC({}) Pause ", self.at.as_secs_f64(), self.id)?;
        let cause = self.cause;
        match self.kind {
            CollectionKind::Scavenge if self.started_mark => write!(f, "Young (Concurrent Start) ({cause})"),
            CollectionKind::Scavenge => write!(f, "Young ({cause})"),
            CollectionKind::Partial => write!(f, "Young (Mixed) ({cause})"),
            CollectionKind::Mark => write!(f, "Remark"),
            CollectionKind::Full => write!(f, "Full ({cause})"),
        }?;
        let [before, after, committed] =
            [self.used_before, self.used_after, self.committed].map(|bytes| bytes >> 20);
        write!(f, " {before}M->{after}M({committed}M) {:.3}ms", self.pause.as_secs_f64() * 1e3)
    }
}
