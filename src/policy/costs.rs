//! What collector work costs on this machine and this program, as measured.

use std::time::Duration;

/// The samples that a cost is the median of. Two in a row may be wild, and a real change shows in three pauses.
const SAMPLES: usize = 5;
/// Less work than this measures mostly a pause's fixed costs.
const MIN_WORK: usize = 2000;

/// A median, because a busy host makes some samples many times too large, and an average would follow them.
#[derive(Clone, Copy)]
pub(super) struct Median([f64; SAMPLES]);

impl Median {
    fn add(&mut self, sample: f64) {
        self.0.rotate_left(1);
        self.0[SAMPLES - 1] = sample;
    }

    pub fn observe(&mut self, time: Duration) {
        self.add(time.as_nanos() as f64);
    }

    pub fn nanos(&self) -> f64 {
        let mut sorted = self.0;
        sorted.sort_unstable_by(f64::total_cmp);
        sorted[SAMPLES / 2]
    }
}

/// Nanoseconds for each unit of work.
#[derive(Clone, Copy)]
pub(super) struct UnitCost(Median);

impl UnitCost {
    fn new(nanos: f64) -> Self {
        Self(Median([nanos; SAMPLES]))
    }

    pub fn observe(&mut self, work: usize, time: Duration) {
        // A coarse clock can read zero.
        if work >= MIN_WORK && !time.is_zero() {
            self.0.add(time.as_nanos() as f64 / work as f64);
        }
    }

    pub fn nanos(&self) -> f64 {
        self.0.nanos()
    }
}

pub(super) struct Costs {
    /// For a whole pause. It does not depend on the nursery's size, so it is kept apart from copying.
    pub roots: Median,
    pub probe: UnitCost,
    pub copy: UnitCost,
    /// Copying in a partial collection, where the originals are not in the cache.
    pub evacuate: UnitCost,
    /// Arming the logged slots again, which is all that promotion in place does with them.
    pub rearm: UnitCost,
    pub mark: UnitCost,
}

impl Default for Costs {
    /// On the slow side for a current machine, so that the first pauses err toward short.
    fn default() -> Self {
        Self {
            roots: Median([0.0; SAMPLES]),
            probe: UnitCost::new(6.0),
            copy: UnitCost::new(16.0),
            evacuate: UnitCost::new(32.0),
            rearm: UnitCost::new(12.0),
            mark: UnitCost::new(12.0),
        }
    }
}

/// Moves an average halfway to a sample.
pub(super) fn average(average: &mut f64, sample: f64) {
    *average = average.midpoint(sample);
}

/// Follows a rise at once, and a fall by a quarter of the way. For a figure that it is costly to underestimate.
pub(super) fn peak(peak: &mut f64, sample: f64) {
    *peak = sample.max(*peak + (sample - *peak) / 4.0);
}
