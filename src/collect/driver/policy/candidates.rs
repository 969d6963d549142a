//! The sparse regions that partial collections choose from.

use crate::collect::remembered::Candidate;
use crate::space::{GROUPS, RegionIndex};
use crate::stats::CompactGroupStats;

use super::costs::blend;

/// Candidates are kept in buckets by sixteenths of live bytes, so that no pause sorts them all.
const BUCKETS: usize = 16;

/// Which candidates are worth evacuating, as a number of buckets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sparseness {
    /// Tenuring is filling holes, which costs less than emptying a region.
    NearlyEmpty = 4,
    /// The nursery is being promoted in place, which takes whole regions.
    HalfEmpty = 8,
    /// Space is short.
    Any = BUCKETS as isize,
}

/// A candidate in a collection set.
pub(in crate::collect) struct Chosen {
    pub region: RegionIndex,
    pub live: usize,
    pub group: usize,
}

pub(in crate::collect) struct Candidates {
    buckets: [Vec<Candidate>; BUCKETS],
    region_size: usize,
    /// Totals over the buckets.
    pub free: usize,
    pub usable: usize,
    /// For each compact group, the fraction of marked bytes that is still alive when it is evacuated.
    pub survival: [f64; GROUPS],
}

impl Candidates {
    pub fn new(region_size: usize) -> Self {
        Self { buckets: Default::default(), region_size, free: 0, usable: 0, survival: [1.0; GROUPS] }
    }

    pub fn is_empty(&self) -> bool {
        self.buckets.iter().all(Vec::is_empty)
    }

    pub fn clear(&mut self) {
        *self = Self { survival: self.survival, ..Self::new(self.region_size) };
    }

    pub fn extend(&mut self, candidates: impl IntoIterator<Item = Candidate>) {
        for candidate in candidates {
            self.free += self.region_size - candidate.live;
            self.usable += candidate.usable;
            self.buckets[(candidate.live * BUCKETS / self.region_size).min(BUCKETS - 1)].push(candidate);
        }
    }

    pub(super) fn has(&self, sparseness: Sparseness) -> bool {
        self.buckets[..sparseness as usize].iter().any(|bucket| !bucket.is_empty())
    }

    /// Removes up to `count`, sparsest first.
    pub(super) fn take(&mut self, count: usize, sparseness: Sparseness) -> Vec<Candidate> {
        let mut taken = Vec::new();
        for bucket in &mut self.buckets[..sparseness as usize] {
            taken.extend(bucket.drain(bucket.len().saturating_sub(count - taken.len())..));
        }
        for candidate in &taken {
            self.free -= self.region_size - candidate.live;
            self.usable -= candidate.usable;
        }
        taken
    }

    pub fn observe(&mut self, chosen: &[Chosen], groups: &[CompactGroupStats; GROUPS]) {
        for (group, stats) in groups.iter().enumerate() {
            let marked: usize =
                chosen.iter().filter(|chosen| chosen.group == group).map(|chosen| chosen.live).sum();
            if marked != 0 {
                blend(
                    &mut self.survival[group],
                    stats.non_eden_stats.live_bytes as f64 / marked as f64,
                    0.7,
                    0.3,
                );
            }
        }
    }
}
