//! The sparse regions that partial collections choose from.

use crate::policy;
use crate::space::{RegionIndex, Space};
use crate::sync::Mutex;

/// Candidates are kept in buckets by their live share, so that no pause sorts them all.
const BUCKETS: usize = 32;

/// An old region as the sweep found it. Nothing is allocated in it while it is a candidate.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub region: RegionIndex,
    pub live: usize,
    /// Bytes in holes that a free list could use.
    pub usable: usize,
}

impl Candidate {
    /// Gives up on evacuating the region, and puts its holes on a free list instead.
    pub fn reuse_holes(self, space: &Space) {
        space.remembered.take(space.memory.regions, space.memory.finished_side(), self.region);
        space.list_holes(self.region, self.usable);
    }
}

#[derive(Default)]
struct Buckets {
    buckets: [Vec<Candidate>; BUCKETS],
    /// Totals over the buckets.
    live: usize,
    usable: usize,
}

/// Each has the remembered set of the finished mark, unless that has overflowed since. So they go when the next
/// mark ends.
pub(crate) struct Candidates {
    region_size: usize,
    buckets: Mutex<Buckets>,
}

impl Candidates {
    pub fn new(region_size: usize) -> Self {
        Self { region_size, buckets: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.buckets.lock().buckets.iter().all(Vec::is_empty)
    }

    pub fn clear(&self) {
        *self.buckets.lock() = Buckets::default();
    }

    pub fn extend(&self, candidates: impl IntoIterator<Item = Candidate>) {
        let all = &mut *self.buckets.lock();
        for candidate in candidates {
            all.live += candidate.live;
            all.usable += candidate.usable;
            all.buckets[(candidate.live * BUCKETS / self.region_size).min(BUCKETS - 1)].push(candidate);
        }
    }

    pub fn summary(&self) -> policy::Candidates {
        let all = self.buckets.lock();
        let count: usize = all.buckets.iter().map(Vec::len).sum();
        let sparsest = all.buckets.iter().position(|bucket| !bucket.is_empty()).map(least_share);
        policy::Candidates { count, free: count * self.region_size - all.live, usable: all.usable, sparsest }
    }

    /// Removes up to `count`, sparsest first, of those whose live share is about `threshold` or less.
    pub fn take(&self, count: usize, threshold: f64) -> Vec<Candidate> {
        let (all, mut taken) = (&mut *self.buckets.lock(), Vec::new());
        for (_, bucket) in
            all.buckets.iter_mut().enumerate().filter(|&(index, _)| least_share(index) < threshold)
        {
            taken.extend(bucket.drain(bucket.len().saturating_sub(count - taken.len())..));
        }
        for candidate in &taken {
            all.live -= candidate.live;
            all.usable -= candidate.usable;
        }
        taken
    }
}

fn least_share(bucket: usize) -> f64 {
    bucket as f64 / BUCKETS as f64
}
