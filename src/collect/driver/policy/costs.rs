//! What collector work costs on this machine and this program, as measured.

use std::time::Duration;

/// A trace's size in one unit. An object and a remembered slot each cost about a cache miss, and so does
/// copying two cache lines.
#[inline(always)]
pub(in crate::collect) fn work(objects: usize, bytes: usize, slots: usize) -> usize {
    objects + bytes / 128 + slots
}

/// Nanoseconds for each unit of work.
pub(in crate::collect) struct Cost {
    average: f64,
    deviation: f64,
}

impl Cost {
    /// Less work than this measures only a pause's fixed costs.
    const MIN_SAMPLE: usize = 2000;

    fn new(average: f64) -> Self {
        Self { average, deviation: average / 4.0 }
    }

    pub fn observe(&mut self, work: usize, time: Duration) {
        if work >= Self::MIN_SAMPLE {
            // A thread that lost its core says nothing about the work, so outliers are clipped.
            let sample = (time.as_nanos() as f64 / work as f64).clamp(0.25, 3.0 * self.average);
            // Quick to rise and slow to fall: an underestimate breaks the pause target.
            blend(&mut self.deviation, (sample - self.average).abs(), 0.3, 0.03);
            blend(&mut self.average, sample, 0.5, 0.2);
        }
    }

    pub fn nanos(&self) -> f64 {
        self.average
    }

    /// What few samples exceed. For work that nothing measures beforehand or cuts short.
    pub fn cautious_nanos(&self) -> f64 {
        self.average + self.deviation
    }
}

/// Moves an average toward `sample`, by the weight for its direction.
pub(super) fn blend(average: &mut f64, sample: f64, rising: f64, falling: f64) {
    *average += (sample - *average) * if sample > *average { rising } else { falling };
}

pub(in crate::collect) struct Costs {
    pub probe: Cost,
    pub copy: Cost,
    /// Copying in a partial collection, where the sources are not in the cache.
    pub evacuate: Cost,
    /// Handling one logged slot when the nursery is promoted in place.
    pub rearm: Cost,
    pub mark: Cost,
}

impl Default for Costs {
    /// On the slow side for a current machine, so that the first pauses err toward short.
    fn default() -> Self {
        Self {
            probe: Cost::new(10.0),
            copy: Cost::new(20.0),
            evacuate: Cost::new(40.0),
            rearm: Cost::new(15.0),
            mark: Cost::new(15.0),
        }
    }
}
