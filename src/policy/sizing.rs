//! How large the heap may be.
//!
//! ```text
//!   0            live                                   target      ceiling      2.5 live + 32 MiB
//!   |--------------|---------------------------|-----------|-----------|----------------|
//!                  '--------------------- headroom --------'             side tables
//!                                              '- nursery -'
//! ```
//!
//! The pacer aims to end each mark as the heap reaches its *target*. A thread that finds the heap past its *ceiling*
//! collects before it goes on. That is what keeps the memory bound when every estimate is wrong.

use super::costs::peak;
use super::{Cycle, HeapView, Policy, Scavenged};
use crate::config::Settings;

/// The memory bound: the resident size stays within this many times the live bytes, plus `BASE`. A host's users have sized
/// their machines for its own collector, which keeps a tighter heap.
const GROWTH: f64 = if cfg!(hosted) { 2.0 } else { 2.5 };
const BASE: usize = 32 << 20;
/// The part of `BASE` that is not the heap's: a small program's own memory, threads, and a huge page's rounding.
const PROCESS: usize = 8 << 20;
/// What each byte of the heap takes beside it: 4.7% for the bitmaps, and six times `1 / QUEUE_PART` for the two sides
/// of the remembered sets, the log, the backlog, the grey objects, and what the allocator wastes on those.
const SIDE_TABLES: f64 = 0.14;
/// The target's share of the way from the live size to the ceiling. The rest is for marks that end late.
const TARGET_SHARE: f64 = 0.85;
/// Whatever the limits, the heap gets this share of its live size to work in. With less it would mark all the time.
const LEAST_HEADROOM: f64 = 0.25;
/// Each queue and each side of the remembered sets may take this part of the heap in use, and at least `LEAST_QUEUE`
/// bytes where the limit allows, so that a small heap's do not overflow for nothing.
const QUEUE_PART: usize = 64;
const LEAST_QUEUE: usize = 1 << 20;
/// Allocation past the budget cannot collect, so this part of the limit is kept for it, or twice what it has lately
/// taken. One large object is no guide to the next nursery, so that counts up to `MOST_OVERSHOOT`.
const SLACK_PART: usize = 64;
const MOST_OVERSHOOT: usize = 4 << 20;
/// A smaller nursery is not worth running in, unless the limit is so small that its slack is too.
const LEAST_NURSERY: usize = 1 << 20;
/// A full collection that leaves less than this part of the limit free has been fruitless.
const AMPLE_PART: usize = 32;

pub(super) struct Sizing {
    limit: usize,
    soft_limit: usize,
    region_size: usize,
    pretouched: bool,
    /// A nursery that the settings fix comes on top of the bound.
    fixed_nursery: usize,
    /// What the last mark found.
    live: usize,
    /// The largest object allocated before the running mark began, and since. It was alive, though no mark says so.
    largest: [usize; 2],
    /// What no collection could bring old space under, even with its holes lent.
    floor: usize,
    overshoot: f64,
    /// Full collections in a row that left too little room.
    fruitless: u32,
}

impl Sizing {
    pub fn new(settings: &Settings, limit: usize) -> Self {
        Self {
            limit,
            soft_limit: settings.soft_max_heap,
            region_size: settings.region_size,
            pretouched: settings.pretouch,
            fixed_nursery: settings.nursery.unwrap_or(0),
            live: 0,
            largest: [0; 2],
            floor: 0,
            overshoot: 0.0,
            fruitless: 0,
        }
    }

    pub fn live(&self) -> usize {
        self.live
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn soft_limit(&self) -> usize {
        self.soft_limit.min(self.limit)
    }

    /// The bytes of the soft limit that are not alive.
    pub fn unused_limit(&self) -> usize {
        self.soft_limit().saturating_sub(self.live)
    }

    pub fn queue_bytes(&self, used: usize) -> usize {
        (used / QUEUE_PART).max(LEAST_QUEUE.min(self.limit / QUEUE_PART))
    }

    fn slack(&self) -> usize {
        (self.limit / SLACK_PART)
            .max(2 * self.overshoot as usize)
            .max(2 * self.region_size)
            .min(self.limit / 4)
    }

    pub fn least_nursery(&self) -> usize {
        (self.limit / SLACK_PART).min(LEAST_NURSERY).max(self.region_size)
    }

    /// The ceiling that the memory bound sets, if `live` bytes are alive. Pre-touched memory is resident anyway.
    fn bound(&self, live: usize) -> usize {
        let bound =
            (live as f64 * GROWTH + (BASE - PROCESS + self.fixed_nursery) as f64) / (1.0 + SIDE_TABLES);
        let irreducible =
            self.floor + (self.floor as f64 * LEAST_HEADROOM) as usize + BASE / 2 + self.fixed_nursery;
        if self.pretouched { usize::MAX } else { (bound as usize).max(irreducible) }
    }

    /// The most bytes that are known to have been alive lately. A running mark's count only rises, so a program
    /// that is growing earns room as the mark goes on.
    fn known_live(&self, heap: &HeapView, newest: usize) -> usize {
        let marked = if let Cycle::Marking(marked) = heap.cycle { marked.bytes } else { 0 };
        self.live.max(marked) + self.largest[0].max(self.largest[1]).max(newest)
    }

    pub fn ceiling(&self, heap: &HeapView) -> usize {
        self.bound(self.known_live(heap, 0)).min(self.limit - self.slack())
    }

    /// The bytes that a pause may take for its copies. A heap that is over the bound still needs some, to shrink.
    pub fn free(&self, heap: &HeapView) -> usize {
        (self.ceiling(heap).saturating_sub(heap.used()) + PROCESS / 4).min(self.limit - heap.used())
    }

    /// The bytes in use that the heap tries to stay under.
    pub fn target(&self) -> usize {
        let (least, ceiling) =
            (self.live.max(self.floor), self.bound(self.live).min(self.limit - self.slack()));
        let wanted = least.min(ceiling) + (ceiling.saturating_sub(least) as f64 * TARGET_SHARE) as usize;
        wanted.min(self.soft_limit.max(least + (least as f64 * LEAST_HEADROOM) as usize)).max(LEAST_NURSERY)
    }

    pub fn headroom(&self) -> usize {
        self.target().saturating_sub(self.live).max(self.least_nursery())
    }

    pub fn observe(&mut self, heap: &HeapView) {
        self.floor = self.floor.min(heap.old);
        if self.limit - heap.used() >= self.spare_room(true) {
            self.fruitless = 0;
        }
    }

    fn spare_room(&self, ample: bool) -> usize {
        (self.slack() + self.least_nursery()).max(if ample { self.limit / AMPLE_PART } else { 0 })
    }

    pub fn after_scavenge(&mut self, scavenged: &Scavenged) {
        self.largest[1] = self.largest[1].max(scavenged.largest);
        peak(
            &mut self.overshoot,
            scavenged.charged.saturating_sub(scavenged.budget).min(MOST_OVERSHOOT) as f64,
        );
    }

    pub fn before_mark(&mut self) {
        self.largest = [self.largest[0].max(self.largest[1]), 0];
    }

    pub fn after_mark(&mut self, live: usize) {
        (self.live, self.largest[0]) = (live, 0);
    }

    pub fn after_full(&mut self, thorough: bool) {
        // Until `observe` sees that there is room.
        self.fruitless += u32::from(thorough);
    }
}

impl Policy {
    pub fn target(&self) -> usize {
        self.sizing.target()
    }

    pub fn live(&self) -> usize {
        self.sizing.live
    }

    /// Full collections in a row that left too little room.
    pub fn fruitless(&self) -> u32 {
        self.sizing.fruitless
    }

    /// The bytes under the limit that must be free for the program to go on, or to go on for a while if `ample`.
    pub fn spare_room(&self, ample: bool) -> usize {
        self.sizing.spare_room(ample)
    }

    /// Whether that much is left beside `size` more bytes.
    pub fn has_room(&self, heap: &HeapView, size: usize, ample: bool) -> bool {
        heap.used() + size + self.spare_room(ample) <= self.sizing.limit
    }

    /// Whether the heap must be collected before it gets a nursery and an object of `size` bytes, or it would pass
    /// the memory bound.
    pub fn is_over_bound(&self, heap: &HeapView, size: usize) -> bool {
        let needed = heap.old + size + self.sizing.fixed_nursery.max(2 * self.sizing.least_nursery());
        needed > self.sizing.bound(self.sizing.known_live(heap, size))
    }

    /// For a heap that is over the bound after a mark and all the evacuation that it allowed: whether compacting
    /// is worth its pause. `compactable` bytes are free in regions that can move.
    pub fn should_compact(&self, compactable: usize) -> bool {
        compactable > self.sizing.headroom() / 2
    }

    /// Says that nothing more can be done about the heap's size, so that it is not tried again at once.
    pub fn accept_size(&mut self, heap: &HeapView) {
        self.sizing.floor = heap.old;
    }

    pub fn set_soft_limit(&mut self, heap: &HeapView, bytes: usize) {
        let lowered = bytes < std::mem::replace(&mut self.sizing.soft_limit, bytes);
        // Only a mark can say how much of the heap may go.
        self.timer.soft_limit_passed = heap.used() > bytes && (lowered || self.timer.soft_limit_passed);
    }

    /// The most memory worth keeping pages for.
    pub fn committed_goal(&self, heap: &HeapView) -> usize {
        match (self.sizing.pretouched, self.timer.is_quiet(heap)) {
            (true, _) => self.sizing.limit,
            (false, true) => 0,
            (false, false) => self.sizing.ceiling(heap).min(self.sizing.soft_limit.max(self.target())),
        }
    }
}
