/// What one pause did with the nursery, after OpenJ9's `MM_ScavengerStats`.
///
/// Each young object that a copying pause finds alive counts once: as flipped, as tenured or as retained.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "diagnostics", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ScavengerStats {
    /// Objects copied to the survivor space.
    pub flip_count: u64,
    /// Their bytes.
    pub flip_bytes: u64,
    /// Objects copied to old space.
    pub tenure_aggregate_count: u64,
    /// Their bytes.
    pub tenure_aggregate_bytes: u64,
    /// `flip_bytes` by how many scavenges the objects had survived before this one.
    pub flip_bytes_by_age: [u64; 16],
    /// `tenure_aggregate_bytes` in the same way.
    pub tenure_bytes_by_age: [u64; 16],
    /// Times that the survivor space had no room for an object.
    pub failed_flip_count: u64,
    /// The bytes asked for.
    pub failed_flip_bytes: u64,
    /// Times that old space had no room for a young object.
    pub failed_tenure_count: u64,
    /// The bytes asked for.
    pub failed_tenure_bytes: u64,
    /// The largest such request.
    pub failed_tenure_largest: u64,
    /// Bytes of copy-cache tails and remainders abandoned in the survivor space.
    pub flip_discard_bytes: u64,
    /// The same in old space.
    pub tenure_discard_bytes: u64,
    /// Copy-cache tails in the survivor space that were kept as a remainder.
    pub survivor_tlh_remainder_count: u64,
    /// The same in old space.
    pub tenure_tlh_remainder_count: u64,
    /// Live objects that stayed where they were: large, pinned, or with no room anywhere.
    pub retained_count: u64,
    /// Their bytes.
    pub retained_bytes: u64,
    /// Bytes of regions that became old untraced. If this is not zero, nothing was copied.
    pub promoted_in_place_bytes: u64,
    /// Old slots that the barrier had logged or the last pause had remembered.
    pub remembered_set_size: u64,
    /// The remembered set had overflowed on entry, and was rebuilt from the log bits.
    pub remembered_set_overflow: bool,
    /// The slots remembered for the next pause overflowed the set.
    pub caused_remembered_set_overflow: bool,
    /// Some object fitted in neither space. Nothing is undone: it is retained where it is.
    pub backout: bool,
    /// Objects that had survived this many scavenges were tenured.
    pub tenure_age: u8,
    /// The allocate space as a percentage of the nursery, for the time until the next pause.
    pub tilt_ratio: u8,
}

impl ScavengerStats {
    /// Zeroes every field.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// Bytes of copied objects that had survived before.
    pub(crate) fn aged_bytes(&self) -> usize {
        self.flip_bytes_by_age[1..].iter().chain(&self.tenure_bytes_by_age[1..]).sum::<u64>() as usize
    }

    /// Adds `other`'s counts to these. Flags are or-ed, and the other fields keep the larger value.
    pub fn merge(&mut self, other: &Self) {
        self.flip_count += other.flip_count;
        self.flip_bytes += other.flip_bytes;
        self.tenure_aggregate_count += other.tenure_aggregate_count;
        self.tenure_aggregate_bytes += other.tenure_aggregate_bytes;
        for age in 0..self.flip_bytes_by_age.len() {
            self.flip_bytes_by_age[age] += other.flip_bytes_by_age[age];
            self.tenure_bytes_by_age[age] += other.tenure_bytes_by_age[age];
        }
        self.failed_flip_count += other.failed_flip_count;
        self.failed_flip_bytes += other.failed_flip_bytes;
        self.failed_tenure_count += other.failed_tenure_count;
        self.failed_tenure_bytes += other.failed_tenure_bytes;
        self.failed_tenure_largest = self.failed_tenure_largest.max(other.failed_tenure_largest);
        self.flip_discard_bytes += other.flip_discard_bytes;
        self.tenure_discard_bytes += other.tenure_discard_bytes;
        self.survivor_tlh_remainder_count += other.survivor_tlh_remainder_count;
        self.tenure_tlh_remainder_count += other.tenure_tlh_remainder_count;
        self.retained_count += other.retained_count;
        self.retained_bytes += other.retained_bytes;
        self.promoted_in_place_bytes += other.promoted_in_place_bytes;
        self.remembered_set_size += other.remembered_set_size;
        self.remembered_set_overflow |= other.remembered_set_overflow;
        self.caused_remembered_set_overflow |= other.caused_remembered_set_overflow;
        self.backout |= other.backout;
        self.tenure_age = self.tenure_age.max(other.tenure_age);
        self.tilt_ratio = self.tilt_ratio.max(other.tilt_ratio);
    }
}
