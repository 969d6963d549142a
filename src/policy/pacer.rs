//! When a mark must start, and how fast it must go, to end as the heap reaches its target.
//!
//! ```text
//!   start when    room <= growth per second * seconds that the mark takes on a spare core
//!   assist rate = work left * growth per byte allocated / room
//! ```

use std::time::Duration;

use super::costs::{average, peak};
use super::{Cycle, HeapView, Marked, Policy, Scavenged};

/// The share of a free list's bytes that tenuring gets to use. The rest is tails too short for the next object.
const HOLE_YIELD: f64 = 0.75;
/// A mark starts with at least the first of these shares of the headroom left, so that allocation can pay for it
/// in small parts. What becomes old during a mark outlives it, so past the second, marks only get more frequent.
const RUNWAY: (f64, f64) = (0.08, 0.5);
/// Marks are planned to take this share of their room, since their size is an estimate.
const MARGIN: f64 = 0.8;
/// Until old space has grown by this share of the headroom, another mark would free next to nothing.
const LEAST_GROWTH: f64 = 0.125;
/// The most nanoseconds of marking that a byte of allocation pays to keep to the target, and to stay under the
/// ceiling. Allocating it takes about a third of one. At the second, a TLH costs a millisecond.
const MOST_FOR_TARGET: f64 = 1.0;
const MOST_FOR_CEILING: f64 = 16.0;
/// The least that it pays, so that a mark ends even if nothing becomes old.
const LEAST_ASSIST: f64 = 0.05;
/// Off-heap bytes may double, and always grow by this much, before a mark starts.
const BASE_EXTERNAL: usize = 32 << 20;
/// What a cycle costs whatever is alive: two pauses, and waking a thread. In nanoseconds.
const FIXED_COST: f64 = 200e3;
/// Bytes of old space that a cycle sweeps and tracks for a unit of work.
const SWEPT_PER_WORK: f64 = 1024.0;

pub(super) struct Pacer {
    /// The last mark's work, and the most that the running one can be.
    live_work: usize,
    work_bound: usize,
    /// Bytes that have become old since the last mark ended.
    grown: usize,
    /// Bytes that become old, for each byte allocated and for each nanosecond.
    growth_per_byte: f64,
    growth_per_nano: f64,
    /// The shares of that growth which could go into holes: by tenuring, and at birth.
    mobile: f64,
    buffered: f64,
    last_scavenge: Duration,
    /// Threads that were running at the last scavenge.
    running: usize,
    /// Off-heap bytes that have outlived a scavenge, and the fewest of those since the last mark.
    external: usize,
    least_external: usize,
}

impl Default for Pacer {
    fn default() -> Self {
        Self {
            live_work: 0,
            work_bound: 0,
            grown: 0,
            growth_per_byte: 0.5,
            growth_per_nano: 0.0,
            mobile: 1.0,
            buffered: 0.0,
            last_scavenge: Duration::ZERO,
            running: 1,
            external: 0,
            least_external: 0,
        }
    }
}

impl Pacer {
    pub fn after_scavenge(&mut self, scavenged: &Scavenged) {
        let grown = scavenged.grown() as f64;
        let elapsed = scavenged.now.saturating_sub(std::mem::replace(&mut self.last_scavenge, scavenged.now));
        self.grown += scavenged.grown();
        self.running = scavenged.running;
        peak(&mut self.growth_per_byte, (grown / scavenged.charged.max(1) as f64).min(1.0));
        average(&mut self.growth_per_nano, grown / (elapsed.as_nanos() as f64 + 1.0));
        // Weighted by bytes, over the growth since the last mark.
        self.mobile += (scavenged.tenured as f64 - self.mobile * grown) / self.grown.max(1) as f64;
        self.buffered += (scavenged.buffered as f64 - self.buffered * grown) / self.grown.max(1) as f64;
    }

    pub fn before_mark(&mut self, work_bound: f64) {
        self.work_bound = work_bound as usize;
    }

    pub fn after_mark(&mut self, marked: Marked, external: usize) {
        (self.live_work, self.grown) = (marked.work, 0);
        (self.external, self.least_external) = (external, external);
    }

    /// The share of the bytes on free lists that old space's growth will fill.
    pub fn hole_yield(&self) -> f64 {
        HOLE_YIELD * self.mobile
    }

    /// How many times over off-heap bytes have used their allowance since the last mark.
    fn external_allowances(&self) -> usize {
        (self.external - self.least_external) / self.least_external.max(BASE_EXTERNAL)
    }
}

impl Policy {
    /// The work of marking a byte of old space. What is new there is taken to be like the nursery's survivors.
    pub(super) fn mark_density(&self) -> f64 {
        let (live, grown) = (self.sizing.live() as f64, self.pacer.grown as f64 + 1.0);
        (self.pacer.live_work as f64 + grown * self.nursery.density()) / (live + grown)
    }

    /// The processor time of a mark and its sweep, if as much is alive as last time.
    pub(super) fn cycle_cost(&self) -> f64 {
        let work = self.pacer.live_work as f64 + self.target() as f64 / SWEPT_PER_WORK;
        FIXED_COST + work * self.costs.mark.nanos()
    }

    /// What a byte of growth in old space costs: its share of the mark that it brings on.
    pub(super) fn growth_price(&self) -> f64 {
        self.cycle_cost() / self.sizing.headroom() as f64
    }

    /// The bytes that old space can grow by before the heap, nursery included, is `size`.
    fn room_under(&self, heap: &HeapView, size: usize) -> f64 {
        let reusable = heap.holes as f64 * self.pacer.hole_yield()
            + heap.mutator_holes as f64 * HOLE_YIELD * self.pacer.buffered
            + self.recoverable(heap);
        size as f64 - (heap.old + self.nursery_reserve()) as f64 + reusable
    }

    /// For a scavenge, which is expected to add `growth` bytes to old space.
    pub(super) fn is_mark_due(&self, heap: &HeapView, growth: usize) -> bool {
        let (pacer, headroom) = (&self.pacer, self.sizing.headroom() as f64);
        let spare_core = self.settings.concurrent && pacer.running < self.settings.cores;
        let concurrent_growth =
            if spare_core { pacer.growth_per_nano * self.cycle_cost() / MARGIN } else { 0.0 };
        let runway = concurrent_growth.clamp(RUNWAY.0 * headroom, RUNWAY.1 * headroom);
        let room = self.room_under(heap, self.target()) - growth as f64;
        let crowded = room <= runway && (pacer.grown + growth) as f64 >= LEAST_GROWTH * headroom;
        matches!(heap.cycle, Cycle::Idle)
            && (crowded || pacer.external_allowances() >= 1 || self.timer.soft_limit_passed)
    }

    /// The work that each byte allocated must pay for the mark to end in time.
    pub(super) fn mark_rate(&self, heap: &HeapView, marked: Marked, nursery: usize) -> f64 {
        let (pacer, nanos) = (&self.pacer, self.costs.mark.nanos());
        // Expect what the last mark took. Past that, expecting the worst at once would tax a heap that is mostly
        // garbage several times too much, so the guess doubles its way there.
        let expected = if marked.work < pacer.live_work {
            pacer.live_work
        } else {
            (2 * marked.work).clamp(pacer.work_bound / 4, pacer.work_bound)
        };
        let left = expected.saturating_sub(marked.work).max(expected.max(marked.work) / 8) as f64;
        let rate = |size: usize, most: f64| {
            // However little room there is, the rate holds until this nursery is full.
            let allocation =
                (self.room_under(heap, size) / pacer.growth_per_byte.max(1e-3)).max(nursery as f64);
            (left / (MARGIN * allocation)).min(most / nanos)
        };
        let rate =
            rate(self.target(), MOST_FOR_TARGET).max(rate(self.sizing.ceiling(heap), MOST_FOR_CEILING));
        // Scanning what was promoted comes on top of the mark itself.
        rate.max(LEAST_ASSIST / nanos) + if heap.scanning { self.mark_density() } else { 0.0 }
    }

    /// Takes in the off-heap bytes that are left once a scavenge's dead have been dropped. Returns whether they are
    /// so far past their allowance that the running mark should be finished at once.
    pub fn observe_external(&mut self, bytes: usize) -> bool {
        self.pacer.external = bytes;
        self.pacer.least_external = self.pacer.least_external.min(bytes);
        self.pacer.external_allowances() >= 2
    }
}
