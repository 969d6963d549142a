//! What the collector tells the policy. Times of work are the processor time of the thread that led it, so they
//! leave out whatever the host did meanwhile.

use std::time::Duration;

use crate::stats::ScavengerStats;

/// Copying this many bytes takes about as long as a cache miss.
const BYTES_PER_WORK: usize = 128;
/// Slots that lie together are read this many times faster than scattered ones.
const ADJACENT_SLOTS_PER_WORK: usize = 4;

/// The size of a trace.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traced {
    pub objects: usize,
    pub bytes: usize,
    /// Elements of arrays that have slots.
    pub elements: usize,
}

impl Traced {
    /// In units of about one cache miss. An object is one, and so is a logged slot.
    pub fn work(&self) -> usize {
        self.objects + self.bytes / BYTES_PER_WORK + Self::work_of_elements(self.elements)
    }

    pub fn work_of_elements(count: usize) -> usize {
        count.div_ceil(ADJACENT_SLOTS_PER_WORK)
    }
}

/// The progress of a mark.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Marked {
    pub work: usize,
    /// Of objects that were reachable at its start.
    pub bytes: usize,
    /// What the medium ones among them that are not large waste at the ends of regions, unless they are packed.
    pub rounding: usize,
    pub time: Duration,
}

impl Marked {
    /// Without `bytes` that have turned out to be garbage.
    pub fn less(self, bytes: usize) -> Self {
        Self { bytes: self.bytes.saturating_sub(bytes), ..self }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Cycle {
    #[default]
    Idle,
    Marking(Marked),
    Sweeping,
}

/// The old regions that a partial collection could take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Candidates {
    pub count: usize,
    /// Their free bytes, and those of them that a free list could use.
    pub free: usize,
    pub usable: usize,
    /// About the least share of any that is alive. `None` if there is none, or none may move now.
    pub sparsest: Option<f64>,
}

/// The heap at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HeapView {
    /// From the heap's creation.
    pub now: Duration,
    /// Bytes ever allocated, and the time that soft references are stamped with.
    pub allocated: u64,
    pub soft_clock: u64,
    pub cycle: Cycle,
    /// Bytes of the nursery's regions, of all others in use, and of those that have pages.
    pub young: usize,
    pub old: usize,
    pub committed: usize,
    /// Bytes counted against the nursery's budget so far.
    pub charged: usize,
    /// Bytes on the free lists that tenuring fills, and on those that only mutators do.
    pub holes: usize,
    pub mutator_holes: usize,
    /// Bytes of holes that count as free memory, and so are in none of those figures.
    pub lent: usize,
    /// Bytes that large objects leave unused of their own regions.
    pub rounding: usize,
    pub candidates: Candidates,
    /// Bytes promoted in place that must be scanned before a partial collection, and whether slices are scanning.
    pub unscanned: usize,
    pub scanning: bool,
    /// Grey objects, which are roots of a partial collection.
    pub grey: usize,
}

impl HeapView {
    pub fn used(&self) -> usize {
        self.young + self.old
    }
}

/// What a scavenge starts with.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Young {
    /// Bytes of the nursery's objects, dead or alive, but for large ones that have no slots.
    pub bytes: usize,
    /// The work of the barrier's log.
    pub logged: usize,
}

/// What a probe of the nursery found alive.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Probed {
    pub survivors: Traced,
    /// Bytes of the regions that they are in.
    pub occupied: usize,
    /// If not, those two are lower bounds.
    pub complete: bool,
    pub time: Duration,
}

/// What a copying pause did.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Copied<'a> {
    /// From the nursery.
    pub survivors: Traced,
    /// All of it, old objects and slots included.
    pub work: usize,
    pub time: Duration,
    pub partial: bool,
    pub stats: &'a ScavengerStats,
}

/// What holds of every scavenge.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scavenged {
    pub now: Duration,
    pub soft_clock: u64,
    /// The policy's own budgets brought it on.
    pub automatic: bool,
    pub young: Young,
    /// Bytes allocated since the last one, and how many the budget was.
    pub charged: usize,
    pub budget: usize,
    /// Bytes that have become old since then: of small objects from the nursery, of whole regions that stayed where
    /// they were, and of objects that were born in holes.
    pub tenured: usize,
    pub immobile: usize,
    pub buffered: usize,
    /// The work of the roots and watches whose objects are still young.
    pub young_handles: usize,
    /// The largest object allocated since then, if it was a large one.
    pub largest: usize,
    /// Threads that have allocated since then, and those that were running as it began.
    pub threads: usize,
    pub running: usize,
    /// For finding the roots, and for arming the logged slots again.
    pub root_time: Duration,
    pub rearm_time: Duration,
}

impl Scavenged {
    pub fn grown(&self) -> usize {
        self.tenured + self.immobile + self.buffered
    }
}
