//! Which old regions are worth emptying, and how many fit a pause.
//!
//! A sparse region's free bytes can be won in two ways: by copying its objects out, or by copying others into its
//! holes. It is evacuated if that is cheaper, or if the heap needs whole regions to get under its target.

use super::costs::average;
use super::{HeapView, Policy, Young};
use crate::stats::CompactGroupStats;

/// From this live share on, a region costs seven bytes of copying for each byte freed, and is never evacuated.
pub(crate) const DENSE: f64 = 0.875;
/// The share of the headroom that may be lost in holes that nothing will fill.
const TOLERATED_WASTE: f64 = 0.25;
/// Scanning this many promoted bytes costs about as much as a mark spends to free one.
const SCANNED_PER_FREED: usize = 4;
/// The work of freeing a region, apart from its objects.
const REGION_WORK: f64 = 100.0;
/// Each destination leaves a region partly filled: the survivor space, the tenured objects, and an old group.
const OPEN_REGIONS: usize = 3;
/// At the ceiling, a partial collection is planned this many times as long as usual. Its fixed costs are then small
/// beside its gain, whatever the pause target.
const MOST_LENGTHENING: f64 = 4.0;

/// A region that could be in a collection set.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    /// Bytes that the last mark found alive.
    pub live: usize,
    /// Slots and handles that refer into it.
    pub referrers: usize,
    pub compact_group: usize,
}

#[derive(Default)]
pub(super) struct Evacuation {
    /// For each compact group, the share of marked bytes that has died by the time it is evacuated.
    mortality: Vec<f64>,
    /// Allocation has filled a nursery since the last mark.
    pub holes_wanted: bool,
}

impl Policy {
    /// The candidates' free bytes that will be won, one way or the other.
    pub(super) fn recoverable(&self, heap: &HeapView) -> f64 {
        let by_evacuation = heap.candidates.free as f64 - TOLERATED_WASTE * self.sizing.headroom() as f64;
        by_evacuation.max(self.reusable(heap))
    }

    /// Those that free lists would give.
    fn reusable(&self, heap: &HeapView) -> f64 {
        heap.candidates.usable as f64 * self.pacer.hole_yield()
    }

    /// Whether memory, and not only cost, asks for evacuation.
    pub(super) fn must_evacuate(&self, heap: &HeapView) -> bool {
        heap.old + self.nursery_reserve() > self.target()
            || self.recoverable(heap) > self.reusable(heap)
            || self.timer.is_quiet(heap)
    }

    /// The live share under which a region is worth evacuating.
    pub fn evacuation_threshold(&self, heap: &HeapView) -> f64 {
        if self.must_evacuate(heap) || self.settings.stress != 0 {
            return DENSE;
        }
        // What a freed byte saves. To fill a hole, a nursery that is best promoted in place would have to be copied.
        let saving = if self.nursery.prefers_promotion() {
            self.costs.copy.nanos() * self.nursery.density()
        } else {
            self.growth_price() * (1.0 - self.pacer.hole_yield())
        };
        (saving / (saving + self.costs.evacuate.nanos() * self.mark_density())).min(DENSE)
    }

    /// Whether partial collections are wanted, once the remembered sets are complete.
    pub fn is_evacuating(&self, heap: &HeapView) -> bool {
        let repays_scanning = heap.candidates.free * SCANNED_PER_FREED >= heap.unscanned;
        let threshold = self.evacuation_threshold(heap);
        heap.candidates.sparsest.is_some_and(|sparsest| sparsest < threshold)
            && (repays_scanning || threshold == DENSE)
    }

    pub(super) fn is_partial_due(&self, heap: &HeapView) -> bool {
        self.is_evacuating(heap)
            && heap.unscanned == 0
            && !heap.scanning
            && (heap.grey as f64) < self.copy_capacity() / 2.0
    }

    /// Whether the candidates' holes should go on free lists. Until tenuring needs them they are kept, for an
    /// embedder who follows a mark with a partial collection.
    pub fn should_release_candidates(&self, heap: &HeapView) -> bool {
        heap.candidates.count != 0 && self.evacuation.holes_wanted && !self.is_evacuating(heap)
    }

    /// How many times as long as usual a partial collection may be. It rises from 1 at the target, slowly at first.
    pub(super) fn lengthening(&self, heap: &HeapView) -> f64 {
        let (target, ceiling) = (self.target(), self.sizing.ceiling(heap));
        let excess = heap.old.saturating_sub(target) as f64 / ceiling.saturating_sub(target).max(1) as f64;
        1.0 + (MOST_LENGTHENING - 1.0) * excess.min(1.0).powi(2)
    }

    /// The bytes that evacuating it is expected to free, and the work of that.
    fn measure(&self, candidate: &Candidate) -> (f64, f64) {
        let density = self.mark_density().max(self.nursery.density());
        let mortality = self.evacuation.mortality.get(candidate.compact_group).unwrap_or(&0.0);
        let live = candidate.live as f64 * (1.0 - mortality);
        (self.settings.region_size as f64 - live, REGION_WORK + live * density + candidate.referrers as f64)
    }

    /// The indices of the candidates that free the most for their work, as many as [fit](Self::count_fitting).
    pub fn choose_collection_set(
        &self,
        heap: &HeapView,
        candidates: &[Candidate],
        young: Young,
    ) -> Vec<usize> {
        let yields =
            candidates.iter().map(|candidate| self.measure(candidate)).map(|(freed, work)| freed / work);
        let mut ranked: Vec<_> = yields.enumerate().collect();
        ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let count = self.count_fitting(heap, ranked.iter().map(|&(index, _)| &candidates[index]), young);
        ranked.into_iter().take(count).map(|(index, _)| index).collect()
    }

    /// How many of the first candidates fit the pause and the free space. Never none, so that evacuation ends.
    pub fn count_fitting<'a>(
        &self,
        heap: &HeapView,
        candidates: impl Iterator<Item = &'a Candidate>,
        young: Young,
    ) -> usize {
        let capacity = self.planned_pause() * self.lengthening(heap) / self.costs.evacuate.nanos();
        // However slow the nursery is, old regions get their half.
        let mut work_left = (capacity - self.expected_work(young) as f64).max(capacity / 2.0);
        // Young survivors come first. Half of the rest is left for error.
        let free = (self.sizing.free(heap) + heap.holes / 2)
            .saturating_sub(self.expected_survivors(young) + OPEN_REGIONS * self.settings.region_size);
        let mut room = free as f64 / 2.0;
        let fitting = candidates.take_while(|candidate| {
            work_left -= self.measure(candidate).1;
            room -= candidate.live as f64;
            work_left > 0.0 && room > 0.0
        });
        fitting.count().max(1)
    }

    /// Takes in what a partial collection found in `chosen`.
    pub fn after_evacuation(&mut self, chosen: &[Candidate], groups: &[CompactGroupStats]) {
        self.evacuation.mortality.resize(groups.len(), 0.0);
        for (group, (stats, mortality)) in groups.iter().zip(&mut self.evacuation.mortality).enumerate() {
            let marked: usize = chosen.iter().filter(|it| it.compact_group == group).map(|it| it.live).sum();
            if marked != 0 {
                average(mortality, (1.0 - stats.non_eden_stats.live_bytes as f64 / marked as f64).max(0.0));
            }
        }
    }
}
