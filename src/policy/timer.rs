//! The collections that time brings on, for a program whose allocation would not.
//!
//! | when | so that |
//! |---|---|
//! | the soft limit is lowered under the heap's size | it acts at once |
//! | a burst of growth or of allocation has ended | the memory of a peak goes back |
//! | the last mark is old, and something may have changed | all dead data goes in the end |
//!
//! The second is paid for by the burst, and the third is spaced by its cost.

use std::time::Duration;

use super::{Cycle, HeapView, Policy, Scavenged};
use crate::stats::Cause;

/// Allocation and growth are watched over windows of this length.
const WINDOW: Duration = Duration::from_secs(1);
/// A program is *quiet* if it allocates less than this in a window. A timer that ticks over does.
const QUIET_BYTES: u64 = 256 << 10;
/// Growth has stopped if a window adds less than this part of the headroom. The pacer's next mark is then minutes
/// away.
const STALLED_PART: usize = 256;
/// A burst is at least half the live size, and this many bytes. Less is not worth a mark to get back.
const LEAST_BURST: usize = 8 << 20;
/// Periodic marks are this many times their cost apart, so they take half a percent of a core.
const PERIOD_IN_COSTS: f64 = 200.0;
/// They are also this far apart, so that a small heap is not woken all the time.
const LEAST_PERIOD: Duration = Duration::from_secs(10);
/// A cycle that has run for this long gets time even if no core is free.
const OVERDUE: Duration = Duration::from_secs(1);

/// A pause that no allocation has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Errand {
    StartMark(Cause),
    Evacuate(Cause),
}

/// Totals since the heap's creation.
#[derive(Clone, Copy, Default)]
struct Reading {
    at: Duration,
    allocated: u64,
    grown: usize,
}

#[derive(Default)]
pub(super) struct Timer {
    grown: usize,
    last_scavenge: Duration,
    /// When the last mark started, and when it ended or was last found needless.
    mark_started: Duration,
    period_started: Duration,
    /// The start of the current window, and of the one before.
    window: Reading,
    previous: Reading,
    /// The totals at the last mark for a burst of each kind.
    burst: Reading,
    pub soft_limit_passed: bool,
}

impl Timer {
    pub fn after_scavenge(&mut self, scavenged: &Scavenged) {
        self.grown += scavenged.grown();
        if scavenged.automatic {
            self.last_scavenge = scavenged.now;
        }
    }

    pub fn before_mark(&mut self, now: Duration) {
        (self.mark_started, self.soft_limit_passed) = (now, false);
    }

    pub fn after_mark(&mut self, now: Duration) {
        self.period_started = now;
    }

    /// Whether the program has been quiet for a whole window, and still is.
    pub fn is_quiet(&self, heap: &HeapView) -> bool {
        self.window.at >= WINDOW && heap.allocated.saturating_sub(self.previous.allocated) < QUIET_BYTES
    }
}

impl Policy {
    /// The longest time from the end of one mark to the start of the next, while anything changes.
    pub fn mark_period(&self) -> Duration {
        Duration::from_nanos((PERIOD_IN_COSTS * self.cycle_cost()) as u64).max(LEAST_PERIOD)
    }

    /// Whether a cycle, or giving its pages back, has waited long enough for a free core or for allocation.
    pub fn is_overdue(&self, heap: &HeapView) -> bool {
        let unfinished =
            !matches!(heap.cycle, Cycle::Idle) || heap.committed > self.committed_goal(heap).max(heap.used());
        unfinished && heap.now >= self.timer.mark_started + OVERDUE
    }

    /// Call a few times a second. It gives the same errand until that has been run. `has_changed` says whether
    /// anything may have died since the last mark began. Only `on_spare_time` does it try to shrink the heap.
    pub fn errand(
        &mut self,
        heap: &HeapView,
        on_spare_time: bool,
        has_changed: impl FnOnce() -> bool,
    ) -> Option<Errand> {
        let now = Reading { at: heap.now, allocated: heap.allocated, grown: self.timer.grown };
        if now.at >= self.timer.window.at + WINDOW {
            self.timer.previous = std::mem::replace(&mut self.timer.window, now);
        }
        if !matches!(heap.cycle, Cycle::Idle) {
            return None;
        }
        let (timer, quiet) = (&self.timer, self.timer.is_quiet(heap));
        if timer.soft_limit_passed {
            return Some(Errand::StartMark(Cause::LowMemory));
        }
        let shrinks = on_spare_time && !self.settings.pretouch;
        // A program that is scavenging brings on its own partial collections.
        if shrinks && self.must_evacuate(heap) && self.is_partial_due(heap) && !self.scavenges_often(heap) {
            return Some(Errand::Evacuate(if quiet { Cause::Idle } else { Cause::LowMemory }));
        }
        let burst = (self.live() / 2).max(LEAST_BURST);
        let stalled = timer.window.at >= WINDOW
            && now.grown - timer.previous.grown < self.sizing.headroom() / STALLED_PART;
        if shrinks && quiet && now.allocated.saturating_sub(timer.burst.allocated) >= burst as u64 {
            return Some(Errand::StartMark(Cause::Idle));
        }
        if shrinks && stalled && now.grown - timer.burst.grown >= burst {
            return Some(Errand::StartMark(Cause::Periodic));
        }
        if now.at < timer.period_started + self.mark_period() {
            return None;
        }
        if has_changed() {
            return Some(Errand::StartMark(if quiet { Cause::Idle } else { Cause::Periodic }));
        }
        self.timer.period_started = now.at;
        None
    }

    fn scavenges_often(&self, heap: &HeapView) -> bool {
        heap.now < self.timer.last_scavenge + WINDOW / 4
    }

    /// For a mark that an errand is about to start.
    pub fn before_errand(&mut self, heap: &HeapView) {
        self.timer.burst.grown = self.timer.grown;
        if self.timer.is_quiet(heap) {
            self.timer.burst.allocated = heap.allocated;
        }
    }
}
