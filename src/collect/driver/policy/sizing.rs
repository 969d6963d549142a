//! How large the heap should be, when a mark must start, and how fast it must go.

use std::time::Instant;

use super::costs::blend;
use crate::collect::mark::Marked;
use crate::collect::weak::MAX_SOFT_AGE;
use crate::config::Settings;

/// The heap may grow to this many times its live data, plus `BASE_SIZE`, before it must have been marked.
const GROWTH: f64 = 2.0;
const BASE_SIZE: usize = 24 << 20;
/// Off-heap bytes may double, and always grow by this much, before a mark starts.
const BASE_EXTERNAL: usize = 32 << 20;
/// A program that promotes nothing is still marked once it has allocated this many heaps' worth, in case
/// it has dropped its old data. That costs about 1% of its time.
const STALE_AFTER: usize = 100;
/// The most nanoseconds of marking that a byte of allocation pays to keep to the target size, and to stay
/// within the limit. Allocating it takes about a third of a nanosecond.
const MAX_SOFT_TAX: f64 = 1.0;
const MAX_HARD_TAX: f64 = 20.0;
/// So that a mark ends even if nothing is promoted and no other thread helps.
const MIN_TAX: f64 = 0.05;

pub(in crate::collect) struct Sizing {
    limit: usize,
    soft_limit: usize,
    region_size: usize,
    pretouched: bool,
    /// What the last mark found.
    live: usize,
    live_work: usize,
    /// Bytes that have become old, and bytes allocated, since it ended.
    grown: usize,
    allocated: usize,
    /// The work of marking what has become old.
    grown_work: usize,
    /// The most work that the running mark can be.
    work_bound: usize,
    /// Bytes that become old, for each byte allocated and for each second.
    promotion: f64,
    growth_per_second: f64,
    last_young: Instant,
    /// How far mutators go past the nursery's budget before they reach a safepoint.
    overshoot: f64,
    /// The fewest off-heap bytes since the last mark.
    external_floor: usize,
    /// Full collections in a row that left too little room.
    pub fruitless: u32,
    /// The program is idle, so every free page goes back.
    pub shrinking: bool,
}

impl Sizing {
    pub fn new(settings: &Settings, limit: usize) -> Self {
        Self {
            limit,
            soft_limit: settings.soft_max_heap,
            region_size: settings.region_size,
            pretouched: settings.pretouch,
            live: 0,
            live_work: 0,
            grown: 0,
            allocated: 0,
            grown_work: 0,
            work_bound: 0,
            promotion: 0.5,
            growth_per_second: 0.0,
            last_young: Instant::now(),
            overshoot: 0.0,
            external_floor: 0,
            fruitless: 0,
            shrinking: false,
        }
    }

    pub fn set_soft_limit(&mut self, bytes: usize) {
        self.soft_limit = bytes;
    }

    pub fn live(&self) -> usize {
        self.live
    }

    /// The bytes in use that the heap tries to stay under.
    pub fn target(&self) -> usize {
        let wanted =
            if self.pretouched { self.limit } else { (self.live as f64 * GROWTH) as usize + BASE_SIZE };
        // A soft limit below the live data yields, rather than make the heap mark all the time.
        let soft = self.soft_limit.max(self.live + self.live / 4);
        wanted.min(soft).min(self.limit.saturating_sub(self.ample())).max(1 << 20)
    }

    /// The most memory worth keeping pages for.
    pub fn committed_goal(&self) -> usize {
        match (self.pretouched, self.shrinking) {
            (true, _) => self.limit,
            (false, true) => 0,
            (false, false) => (self.target() + self.target() / 8).min(self.soft_limit.max(self.target())),
        }
    }

    /// Free bytes kept back for allocation past the budget, which cannot collect.
    pub fn slack(&self) -> usize {
        (self.limit / 64).max(2 * self.overshoot as usize).max(2 * self.region_size).min(self.limit / 4)
    }

    /// With fewer free bytes, the nursery is too small to be worth running in.
    pub fn scarce(&self) -> usize {
        self.slack() + (self.limit / 64).min(1 << 20).max(self.region_size)
    }

    /// A collection of the whole heap that leaves fewer free bytes has been fruitless.
    pub fn ample(&self) -> usize {
        self.scarce().max(self.limit / 32)
    }

    fn headroom(&self) -> usize {
        self.target().saturating_sub(self.live)
    }

    /// Whether `occupied` is so much that even dense regions should be evacuated.
    pub fn is_pressed(&self, occupied: usize) -> bool {
        self.shrinking || occupied > self.live + self.headroom() * 2 / 5
    }

    /// The age at which soft references clear: OpenJ9's rule, so lower as live data nears the limit.
    pub fn soft_age(&self) -> usize {
        let limit = self.soft_limit.min(self.limit).max(1);
        MAX_SOFT_AGE * limit.saturating_sub(self.live) / limit
    }

    /// The work of marking a byte.
    pub fn density(&self) -> f64 {
        (self.live_work + self.grown_work + 1) as f64 / (self.live + self.grown + 32) as f64
    }

    /// `charged` bytes were allocated against `budget`, and `grown` became old.
    pub fn after_young(&mut self, charged: usize, budget: usize, grown: usize, grown_work: usize) {
        let elapsed = std::mem::replace(&mut self.last_young, Instant::now()).elapsed();
        self.grown += grown;
        self.grown_work += grown_work;
        self.allocated += charged;
        blend(&mut self.promotion, (grown as f64 / charged.max(1) as f64).min(1.0), 0.6, 0.15);
        blend(&mut self.growth_per_second, grown as f64 / elapsed.as_secs_f64().max(1e-4), 0.3, 0.15);
        // One large object is no guide to the next nursery, so a sample counts for a few megabytes at most.
        blend(&mut self.overshoot, charged.saturating_sub(budget).min(4 << 20) as f64, 1.0, 0.02);
    }

    /// Whether a mark that starts now would end about when `occupied` reaches the target. `nanos` is the
    /// time for a unit of marking on a spare core, if there is one.
    pub fn is_mark_due(&self, occupied: usize, nanos: Option<f64>) -> bool {
        let headroom = self.headroom() as f64;
        let expected = if self.live < self.grown / 8 { occupied } else { self.live };
        let seconds = nanos.map_or(0.0, |nanos| expected as f64 * self.density() * nanos / 1e9);
        // What is promoted during a mark outlives it, so a long runway makes marks more frequent.
        let runway = (1.3 * seconds * self.growth_per_second).clamp(0.08 * headroom, 0.5 * headroom);
        let crowded = occupied + runway as usize >= self.target() && self.grown as f64 >= headroom / 8.0;
        let stale = !self.pretouched && occupied > BASE_SIZE && self.allocated / STALE_AFTER > occupied;
        crowded || stale
    }

    /// How many times over `external` bytes have used their allowance since the last mark.
    pub fn external_allowances(&mut self, external: usize) -> usize {
        self.external_floor = self.external_floor.min(external);
        (external - self.external_floor) / self.external_floor.max(BASE_EXTERNAL)
    }

    /// Returns the bytes that this mark's remembered sets may take.
    pub fn start_mark(&mut self, used: usize) -> usize {
        self.work_bound = (used as f64 * self.density()) as usize;
        // Two sides of this and the three bitmaps stay under 8% of the heap.
        (used / 64).max(64 << 10)
    }

    /// The work that each byte allocated must pay for the mark to end in time, with `done` of it done at
    /// `nanos` a unit.
    pub fn mark_rate(&self, done: usize, used: usize, nanos: f64) -> f64 {
        // Expect what the last mark took. Past that, expecting the worst at once would tax a heap that is mostly
        // garbage several times too much, so the guess doubles its way there.
        let expected = if done < self.live_work {
            self.live_work + self.live_work / 8
        } else {
            (2 * done).clamp(self.work_bound / 4, self.work_bound)
        };
        let remaining = expected.saturating_sub(done).max(expected.max(done) / 8) as f64;
        let rate = |size: usize| {
            let room = size.saturating_sub(used).max(size / 32) as f64;
            remaining * self.promotion.max(0.05) / (0.8 * room)
        };
        let hard = rate(self.limit - self.slack()).min(MAX_HARD_TAX / nanos);
        rate(self.target()).min(MAX_SOFT_TAX / nanos).max(hard).max(MIN_TAX / nanos)
    }

    pub fn after_mark(&mut self, marked: Marked, external: usize) {
        (self.live, self.live_work) = (marked.bytes, marked.work);
        (self.grown, self.grown_work, self.allocated) = (0, 0, 0);
        self.external_floor = external;
    }
}
