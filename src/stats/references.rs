/// One kind of reference object in one collection, after OpenJ9's `MM_ReferenceStats`.
///
/// Enqueued is at most cleared, which is at most candidates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "diagnostics", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ReferenceCounts {
    /// Those that the collection reached and that were not yet cleared.
    pub candidates: u64,
    /// Those whose referent was dead.
    pub cleared: u64,
    /// Those that were cleared and had a queue.
    pub enqueued: u64,
}

impl ReferenceCounts {
    /// Adds `other`'s counts to these.
    pub fn merge(&mut self, other: &Self) {
        self.candidates += other.candidates;
        self.cleared += other.cleared;
        self.enqueued += other.enqueued;
    }
}

/// What one collection did about objects' lives, after OpenJ9's `MM_ScavengerJavaStats`.
///
/// It counts only what was being collected: the nursery in a scavenge, old space in a mark. Promotion in
/// place looks at nothing, and counts nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "diagnostics", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ReferenceStats {
    /// Finalizers that had not yet run, of live and dead objects.
    pub unfinalized_candidates: u64,
    /// Those whose object was dead, and was kept for them.
    pub unfinalized_enqueued: u64,
    /// Registered synchronizers, live and dead.
    pub ownable_synchronizer_candidates: u64,
    /// Those that were alive.
    pub ownable_synchronizer_total_survived: u64,
    /// Those that are alive and still young.
    pub ownable_synchronizer_nursery_survived: u64,
    /// Weak references.
    pub weak_reference_stats: ReferenceCounts,
    /// Soft references.
    pub soft_reference_stats: ReferenceCounts,
    /// Phantom references.
    pub phantom_reference_stats: ReferenceCounts,
    /// Ephemerons, which have no queue.
    pub ephemeron_stats: ReferenceCounts,
    /// Entries in the monitor table, those of objects that were not being collected included.
    pub monitor_reference_candidates: u64,
    /// Entries that were removed because their object was dead.
    pub monitor_reference_cleared: u64,
}

impl ReferenceStats {
    /// Zeroes every field.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// Adds `other`'s counts to these.
    pub fn merge(&mut self, other: &Self) {
        self.unfinalized_candidates += other.unfinalized_candidates;
        self.unfinalized_enqueued += other.unfinalized_enqueued;
        self.ownable_synchronizer_candidates += other.ownable_synchronizer_candidates;
        self.ownable_synchronizer_total_survived += other.ownable_synchronizer_total_survived;
        self.ownable_synchronizer_nursery_survived += other.ownable_synchronizer_nursery_survived;
        self.weak_reference_stats.merge(&other.weak_reference_stats);
        self.soft_reference_stats.merge(&other.soft_reference_stats);
        self.phantom_reference_stats.merge(&other.phantom_reference_stats);
        self.ephemeron_stats.merge(&other.ephemeron_stats);
        self.monitor_reference_candidates += other.monitor_reference_candidates;
        self.monitor_reference_cleared += other.monitor_reference_cleared;
    }
}
