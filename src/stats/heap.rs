use std::time::Duration;

use super::{
    CollectionKind, CollectionStats, PauseHistogram, PhaseTimes, ReferenceStats, ScavengerStats, SideMemory,
    SpaceSizes,
};

/// A heap's totals so far, and its sizes now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeapStats {
    /// Scavenges.
    pub scavenges: u64,
    /// Partial collections.
    pub partials: u64,
    /// Finished global marks.
    pub marks: u64,
    /// Full collections.
    pub fulls: u64,
    /// The sum of all pauses.
    pub total_pause: Duration,
    /// The longest.
    pub max_pause: Duration,
    /// The lengths of all pauses.
    pub pauses: PauseHistogram,
    /// The parts of `total_pause`.
    pub phases: PhaseTimes,
    /// The sum of all waits for threads to stop, which `total_pause` leaves out.
    pub total_time_to_safepoint: Duration,
    /// The longest.
    pub max_time_to_safepoint: Duration,
    /// The scavenger's counters, merged over all pauses.
    pub scavenger: ScavengerStats,
    /// The reference counters, merged over all pauses.
    pub references: ReferenceStats,
    /// The latest pause.
    pub last: Option<CollectionStats>,
    /// Bytes ever handed to mutators, counted a TLH at a time. It never falls.
    pub allocated: u64,
    /// Bytes of regions in use.
    pub used: usize,
    /// The parts of `used`.
    pub spaces: SpaceSizes,
    /// Bytes of heap that have pages.
    pub committed: usize,
    /// The most that may be committed.
    pub limit: usize,
    /// The size that the heap now tries to stay under.
    pub target: usize,
    /// Bytes that the last mark or full collection found alive.
    pub live: usize,
    /// Bytes in old regions that are on free lists.
    pub free_list_bytes: usize,
    /// Bytes in old regions that are free, but in pieces too small to use.
    pub dark_matter: usize,
    /// Bytes of bitmaps, remembered sets and region table for the committed heap.
    pub side_tables: usize,
    /// All else that the collector keeps outside the heap.
    pub side_memory: SideMemory,
    /// Off-heap bytes that the embedder has declared.
    pub external: usize,
    /// Off-heap bytes that are counted without that: those of std's owning types in objects, and of released types.
    /// Each thread reports them 16 KiB at a time, and at every collection.
    pub owned: usize,
    /// A global mark is running.
    pub marking: bool,
}

impl HeapStats {
    pub(crate) fn add(&mut self, pause: &CollectionStats) {
        match pause.kind {
            CollectionKind::Scavenge => self.scavenges += 1,
            CollectionKind::Partial => self.partials += 1,
            CollectionKind::Mark => self.marks += u64::from(!pause.overran),
            CollectionKind::Full => self.fulls += 1,
        }
        self.total_pause += pause.pause;
        self.max_pause = self.max_pause.max(pause.pause);
        self.pauses.record(pause.pause);
        self.phases.merge(&pause.phases);
        self.total_time_to_safepoint += pause.time_to_safepoint;
        self.max_time_to_safepoint = self.max_time_to_safepoint.max(pause.time_to_safepoint);
        self.scavenger.merge(&pause.scavenger);
        self.references.merge(&pause.references);
        self.last = Some(pause.clone());
    }
}
