//! When to collect, and how much.
//!
//! The policy takes [observations](observations) and returns plans. It reads no clock, takes no lock, and knows no
//! address. Whatever it plans, the collector stays safe: it checks for itself what it may do.
//!
//! Its goals are ranked. First comes the memory bound, then the pause target, then processor time.
//!
//! | module | decides |
//! |---|---|
//! | [`costs`] | what a unit of each kind of work takes, from measurements |
//! | [`sizing`] | the target size, and the ceiling that keeps the memory bound |
//! | [`pacer`] | when old space's growth starts a mark, and how fast that must go |
//! | [`timer`] | when the passing of time starts one |
//! | [`nursery`] | the nursery's size, and whether to copy it or promote it in place |
//! | [`tenuring`] | the survivor space's size, and the tenure age |
//! | [`evacuation`] | which old regions are worth emptying, and how many fit a pause |
//! | [`placement`] | when medium objects are packed, and when objects are born in holes |
//! | [`soft`] | which soft references give way |
//!
//! Sizes are bytes, times are nanoseconds, and *work* is counted as [`Traced::work`] says.

mod costs;
mod evacuation;
mod nursery;
mod observations;
mod pacer;
mod placement;
#[cfg(test)]
mod simulator;
mod sizing;
mod soft;
mod tenuring;
mod timer;

use std::time::Duration;

use costs::Costs;
pub(crate) use evacuation::{Candidate, DENSE};
pub(crate) use nursery::Method;
pub(crate) use observations::{
    Candidates, Copied, Cycle, HeapView, Marked, Probed, Scavenged, Traced, Young,
};
pub(crate) use placement::Placement;
pub(crate) use timer::Errand;

use crate::config::Settings;

/// The share of the pause target that a pause is planned to take. Costs vary by a factor of two from one pause to
/// the next, and the rest absorbs that.
const PLANNED: f64 = 0.45;
/// The work that a byte of allocation pays toward sweeping and other short chores. Sweeping takes a unit for each
/// 2 KiB, so a sweep ends while a 200th of the heap is allocated.
const CHORE_RATE: f64 = 0.1;
/// The nanoseconds of a unit of work on roots and watches, and the share of a planned pause that it may take. Its time
/// cannot be told apart from that of the roots which every pause reads, so it is not measured.
const HANDLE_COST: f64 = 20.0;
const HANDLE_SHARE: f64 = 0.5;

/// Bytes of an array that may be born young, for each nanosecond of the pause target. Reading a slot takes about two,
/// so a scavenge that reaches such an array spends a quarter of the target on it.
const YOUNG_ARRAY_RATE: f64 = 1.0;

/// What mutators may do until the next pause.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allowance {
    /// Bytes to allocate, and the work to log, before the next scavenge.
    pub nursery: usize,
    pub log: usize,
    /// The work of new roots and watches, and of changed parts of stacks, that brings it on as well.
    pub handles: usize,
    /// The largest TLH.
    pub tlh: usize,
    /// The largest object with slots that is born young.
    pub largest_young: usize,
    pub placement: Placement,
    /// The work that each byte allocated owes. Zero if there is none to do.
    pub assist_rate: f64,
    /// Free bytes with pages that allocation should leave, so that the next copy takes no page faults.
    pub copy_reserve: usize,
    /// The most bytes that are worth keeping pages for.
    pub committed: usize,
    /// The most bytes that each queue of the collector's own may take.
    pub queue_bytes: usize,
    /// A soft reference that was last used before this time on the soft clock is weak.
    pub soft_cutoff: u64,
}

pub(crate) struct Policy {
    settings: Settings,
    costs: Costs,
    sizing: sizing::Sizing,
    pacer: pacer::Pacer,
    timer: timer::Timer,
    nursery: nursery::Nursery,
    tenuring: tenuring::Tenuring,
    evacuation: evacuation::Evacuation,
    soft: soft::SoftClock,
    waste: placement::Waste,
}

impl Policy {
    /// `limit` is the heap's, in whole regions.
    pub fn new(settings: &Settings, limit: usize) -> Self {
        Self {
            settings: settings.clone(),
            costs: Costs::default(),
            sizing: sizing::Sizing::new(settings, limit),
            pacer: pacer::Pacer::default(),
            timer: timer::Timer::default(),
            nursery: nursery::Nursery::default(),
            tenuring: tenuring::Tenuring::default(),
            evacuation: evacuation::Evacuation::default(),
            soft: soft::SoftClock::default(),
            waste: placement::Waste::default(),
        }
    }

    fn pause_target(&self) -> f64 {
        self.settings.pause_target.as_nanos() as f64
    }

    /// The time that a pause has for work that can be planned. Roots come first, but cannot take it all, or a
    /// program with many would get nothing done in a pause.
    fn planned_pause(&self) -> f64 {
        let planned = PLANNED * self.pause_target();
        (planned - self.costs.roots.nanos()).max(planned / 2.0)
    }

    /// The work on roots and watches that a pause has time for.
    fn handle_capacity(&self) -> usize {
        (HANDLE_SHARE * PLANNED * self.pause_target() / HANDLE_COST) as usize
    }

    /// How long a pause may go on with work that it can leave to slices.
    pub fn pause_budget(&self) -> Duration {
        self.settings.pause_target.mul_f64(PLANNED)
    }

    /// For the end of each pause.
    pub fn plan(&mut self, heap: &HeapView) -> Allowance {
        self.sizing.observe(heap);
        let (nursery, log, copy_reserve) = self.plan_nursery(heap);
        let committed = self.committed_goal(heap);
        let chores =
            heap.scanning || heap.candidates.count != 0 || heap.committed > committed.max(heap.used());
        let assist_rate = match heap.cycle {
            Cycle::Marking(marked) => self.mark_rate(heap, marked, nursery),
            Cycle::Idle if !chores => 0.0,
            _ => CHORE_RATE,
        };
        Allowance {
            nursery,
            log,
            handles: self.handle_capacity(),
            tlh: self.tlh_size(nursery),
            largest_young: (self.pause_target() * YOUNG_ARRAY_RATE) as usize,
            placement: self.plan_placement(heap, nursery),
            assist_rate,
            copy_reserve,
            committed,
            queue_bytes: self.sizing.queue_bytes(heap.used()),
            soft_cutoff: self.soft.cutoff(self.sizing.unused_limit()),
        }
    }

    pub fn after_scavenge(&mut self, scavenged: &Scavenged) {
        self.costs.roots.observe(scavenged.root_time);
        self.costs.rearm.observe(scavenged.young.logged, scavenged.rearm_time);
        self.nursery.observe_threads(scavenged.threads, self.settings.cores);
        self.tenuring.is_crowded = 2 * scavenged.young_handles > self.handle_capacity();
        self.sizing.after_scavenge(scavenged);
        self.pacer.after_scavenge(scavenged);
        self.timer.after_scavenge(scavenged);
        self.soft.advance(scavenged.soft_clock, scavenged.grown());
        self.evacuation.holes_wanted |= scavenged.automatic;
    }

    /// `external` is the off-heap bytes that are declared.
    pub fn after_mark(&mut self, heap: &HeapView, marked: Marked, external: usize) {
        self.costs.mark.observe(marked.work, marked.time);
        self.sizing.after_mark(marked.bytes);
        self.pacer.after_mark(marked, external);
        self.waste.after_mark(marked);
        self.timer.after_mark(heap.now);
        self.soft.after_mark(heap.soft_clock, self.sizing.soft_limit());
        self.evacuation.holes_wanted = false;
    }

    /// A `thorough` full collection left nothing that another could free.
    pub fn after_full(&mut self, heap: &HeapView, marked: Marked, external: usize, thorough: bool) {
        self.before_mark(heap);
        self.after_mark(heap, marked, external);
        self.sizing.after_full(thorough);
    }

    /// For the pause that starts a mark.
    pub fn before_mark(&mut self, heap: &HeapView) {
        self.sizing.before_mark();
        self.pacer.before_mark(heap.old as f64 * self.mark_density());
        self.timer.before_mark(heap.now);
    }
}
