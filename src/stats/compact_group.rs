/// The objects of one compact group that a partial collection found alive, from one kind of region.
///
/// Live is copied plus scanned, in objects and in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "diagnostics", derive(serde::Serialize))]
#[non_exhaustive]
pub struct CopyStats {
    /// Objects found alive.
    pub live_objects: u64,
    /// Their bytes.
    pub live_bytes: u64,
    /// Objects copied into the group.
    pub copied_objects: u64,
    /// Their bytes, before any growth by a hash word.
    pub copied_bytes: u64,
    /// Objects marked and scanned in place: large, pinned, or left by an abort.
    pub scanned_objects: u64,
    /// Their bytes.
    pub scanned_bytes: u64,
}

impl CopyStats {
    /// Adds `other`'s counts to these.
    pub fn merge(&mut self, other: &Self) {
        self.live_objects += other.live_objects;
        self.live_bytes += other.live_bytes;
        self.copied_objects += other.copied_objects;
        self.copied_bytes += other.copied_bytes;
        self.scanned_objects += other.scanned_objects;
        self.scanned_bytes += other.scanned_bytes;
    }
}

/// What a partial collection did in one compact group, after OpenJ9's `MM_CopyForwardCompactGroup`.
///
/// Group 0 is the survivor space. Group 1 is the youngest of old space, and each later group is twice as
/// old. An old object stays in its group when copied. A young one belongs to the group that it ends up in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "diagnostics", derive(serde::Serialize))]
#[non_exhaustive]
pub struct CompactGroupStats {
    /// Objects from the nursery.
    pub eden_stats: CopyStats,
    /// Objects from old regions.
    pub non_eden_stats: CopyStats,
    /// Bytes of the group's old regions that were collected. `non_eden_stats` is what survived of them.
    pub collected_bytes: u64,
    /// Times that an object found no room at all. Any such failure aborts the copy-forward.
    pub failed_copied_objects: u64,
    /// The bytes asked for.
    pub failed_copied_bytes: u64,
    /// Bytes of swept holes that were passed over as too small, and became dark matter.
    pub free_memory_measured: u64,
    /// Bytes of copy-cache tails and remainders abandoned as fillers, which are dark matter too.
    pub discarded_bytes: u64,
    /// Bytes of remainders returned to their region's free list.
    pub recycled_bytes: u64,
    /// Copy-cache tails that were kept as a remainder.
    pub tlh_remainder_count: u64,
    /// Bytes that the heap has allocated since the copied objects were born, averaged by their size.
    pub allocation_age: u64,
}

impl CompactGroupStats {
    /// Zeroes every field.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// Adds `other`'s counts to these, and averages the allocation ages by copied bytes.
    pub fn merge(&mut self, other: &Self) {
        let weight =
            |stats: &Self| u128::from(stats.eden_stats.copied_bytes + stats.non_eden_stats.copied_bytes);
        let product = |stats: &Self| weight(stats) * u128::from(stats.allocation_age);
        self.allocation_age =
            ((product(self) + product(other)) / (weight(self) + weight(other)).max(1)) as u64;
        self.eden_stats.merge(&other.eden_stats);
        self.non_eden_stats.merge(&other.non_eden_stats);
        self.collected_bytes += other.collected_bytes;
        self.failed_copied_objects += other.failed_copied_objects;
        self.failed_copied_bytes += other.failed_copied_bytes;
        self.free_memory_measured += other.free_memory_measured;
        self.discarded_bytes += other.discarded_bytes;
        self.recycled_bytes += other.recycled_bytes;
        self.tlh_remainder_count += other.tlh_remainder_count;
    }
}
