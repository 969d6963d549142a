use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;

/// The lengths of a heap's pauses, each rounded up to a microsecond and then by less than 1%.
///
/// ```
/// use coppice_gc::{CollectionKind, Config, Heap};
///
/// let heap = Heap::new(Config::default())?;
/// heap.collect(CollectionKind::Scavenge);
/// let stats = heap.stats();
/// println!("99% of {} pauses took at most {:?}", stats.pauses.count(), stats.pauses.quantile(0.99));
/// assert!(stats.pauses.quantile(1.0) >= stats.max_pause);
/// # Ok::<(), coppice_gc::HeapError>(())
/// ```
// In microseconds. Each pause copies it, so the counts are narrow and it grows only to the longest pause.
#[derive(Clone, PartialEq)]
pub struct PauseHistogram(Histogram<u32>);

impl PauseHistogram {
    pub(crate) fn record(&mut self, pause: Duration) {
        let micros = pause.as_nanos().div_ceil(1000) as u64;
        self.0.record(micros).expect("the histogram grows to hold any value");
    }

    /// The number of pauses.
    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// The length that this `fraction` of the pauses, from 0 to 1, did not exceed. Zero if there were none.
    pub fn quantile(&self, fraction: f64) -> Duration {
        Duration::from_micros(self.0.value_at_quantile(fraction))
    }

    /// The upper bound and the count of each bucket that is not empty, shortest first.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        (self.0.iter_recorded())
            .map(|bucket| (Duration::from_micros(bucket.value_iterated_to()), bucket.count_at_value().into()))
    }
}

impl Default for PauseHistogram {
    fn default() -> Self {
        Self(Histogram::new(2).expect("two significant digits are allowed"))
    }
}

impl Eq for PauseHistogram {}

impl fmt::Debug for PauseHistogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PauseHistogram")
            .field("count", &self.count())
            .field("p50", &self.quantile(0.5))
            .field("p99", &self.quantile(0.99))
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_at_most_one_percent_high() {
        let mut histogram = PauseHistogram::default();
        assert_eq!((histogram.quantile(0.99), histogram.buckets().count()), (Duration::ZERO, 0));
        (1..=1000).for_each(|millis| histogram.record(Duration::from_millis(millis)));
        for (fraction, millis) in [(0.5, 500), (0.99, 990), (1.0, 1000), (7.0, 1000)] {
            let exact = Duration::from_millis(millis);
            assert!((exact..exact.mul_f64(1.01)).contains(&histogram.quantile(fraction)), "{fraction}");
        }
        histogram.record(Duration::ZERO);
        histogram.record(Duration::from_secs(1 << 30));
        assert_eq!(histogram.buckets().map(|(_, count)| count).sum::<u64>(), 1002);
    }
}
