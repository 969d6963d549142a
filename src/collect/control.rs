//! What a safepoint does, requests for collections, and the steps before out of memory.

use super::compact::collect_full;
use super::cycle::{MAX_SLICE, Slice};
use super::scavenge::{Young, collect_young};
use super::unscanned::Backlog;
use super::{AllocError, Inside, Phase};
use crate::stats::{Cause, CollectionKind};
use crate::sync::{AtomicU64, AtomicUsize, Ordering, yield_now};

/// Full collections in a row that may leave too little room before allocation fails.
const MAX_FRUITLESS: u32 = 3;
/// How far off-heap bytes may grow before their declarer waits for the finalizers that are due.
const UNFINALIZED_EXTERNAL: usize = 32 << 20;

/// They only count, so they are relaxed.
#[derive(Default)]
pub(super) struct Control {
    safepoints: AtomicU64,
    last_resorts: AtomicU64,
    /// The fewest off-heap bytes seen since the last such wait.
    least_external: AtomicUsize,
}

impl Inside<'_> {
    #[inline(always)]
    pub fn poll(self) {
        if self.thread.needs_safepoint() {
            self.safepoint();
        }
    }

    #[cold]
    #[inline(never)]
    fn safepoint(self) {
        let gc = self.gc;
        self.yield_to_pause();
        if !self.thread.take_poll() {
            return;
        }
        if self.with_local(|local| std::mem::take(&mut local.ran_out)) {
            self.report_out_of_memory();
        }
        let mut emptied = false;
        while let Some(cause) = self.young_cause() {
            emptied = true;
            gc.policy.lock().sizing.shrinking = false;
            if self.young(Young::AsNeeded, cause) {
                break;
            }
        }
        while gc.cycle.is_mark_done() && !self.close_mark() {}
        if let Some(size) = self.with_local(|local| local.failed.take()) {
            self.make_room(size, true);
        } else if emptied {
            self.make_room(0, false);
            self.catch_up_with_external();
        }
        if gc.settings.stress != 0 {
            self.stress();
        }
        self.run_finalizers_if_threadless();
    }

    fn young_cause(self) -> Option<Cause> {
        let gc = self.gc;
        gc.meters
            .is_over_budget()
            .then_some(Cause::AllocationFailure)
            .or(gc.log.is_long().then_some(Cause::BarrierLog))
    }

    // Each of these three returns false if another thread's pause came first.

    pub(super) fn young(self, request: Young, cause: Cause) -> bool {
        self.lead(CollectionKind::Scavenge, cause, |pause| collect_young(pause, request))
    }

    pub(super) fn close_mark(self) -> bool {
        let budget = self.gc.policy.lock().pause_budget();
        self.lead(CollectionKind::Mark, Cause::MarkComplete, |pause| self.gc.cycle.close(pause, budget))
    }

    fn full(self, cause: Cause) -> bool {
        self.lead(CollectionKind::Full, cause, |pause| {
            let last_resort = cause == Cause::LowMemory;
            collect_full(pause, last_resort);
            self.gc.control.last_resorts.fetch_add(last_resort.into(), Ordering::Relaxed);
        })
    }

    /// Works on the cycle, letting other threads run and collect, for as long as `busy` holds.
    fn work_while(self, busy: impl Fn() -> bool) {
        while busy() {
            match self.slice(MAX_SLICE) {
                Slice::Worked => {}
                Slice::MarkDone => _ = self.close_mark(),
                Slice::Nothing => yield_now(),
            }
            self.yield_to_pause();
        }
    }

    fn finish_cycle(self) {
        let cycle = &self.gc.cycle;
        let ended = cycle.ended();
        self.work_while(|| cycle.phase() != Phase::Idle && cycle.ended() == ended);
    }

    /// Starts a mark unless one is running.
    pub fn start_mark(self, cause: Cause) {
        loop {
            self.work_while(|| self.gc.cycle.phase() == Phase::Sweeping);
            if self.gc.cycle.phase() == Phase::Marking || self.young(Young::StartMark, cause) {
                return;
            }
        }
    }

    /// Runs a collection that starts after this call, and waits for its end.
    pub fn collect(self, kind: CollectionKind, cause: Cause) {
        let cycle = &self.gc.cycle;
        match kind {
            CollectionKind::Scavenge => while !self.young(Young::Copy, cause) {},
            CollectionKind::Partial => loop {
                self.work_while(|| {
                    cycle.unscanned(Backlog::hasten);
                    cycle.phase() == Phase::Sweeping || cycle.has_unscanned()
                });
                if self.young(Young::Partial, cause) {
                    break;
                }
            },
            CollectionKind::Mark => {
                self.finish_cycle();
                self.start_mark(cause);
                self.finish_cycle();
            }
            CollectionKind::Full => while !self.full(cause) {},
        }
    }

    /// Collects, ever more thoroughly, until an object of `size` bytes fits beside a nursery worth having.
    /// After an allocation has `failed`, it wants room to spare. Returns whether the object itself fits.
    fn make_room(self, size: usize, failed: bool) -> bool {
        let gc = self.gc;
        let memory = &gc.space.memory;
        let size = size.next_multiple_of(memory.regions.size());
        let has_room = |ample: bool| {
            let sizing = &gc.policy.lock().sizing;
            memory.free() >= size + if ample { sizing.ample() } else { sizing.scarce() }
        };
        if has_room(failed) {
            return true;
        }
        let fulls = gc.control.last_resorts.load(Ordering::Relaxed);
        let queued = || gc.history.totals().references.unfinalized_enqueued;
        let queued_before = queued();
        let evacuate = |ample: bool| {
            // Each round uses up a candidate, and only a sweep makes more.
            while !has_room(ample) && gc.cycle.allows_evacuation() && !gc.policy.lock().candidates.is_empty()
            {
                self.collect(CollectionKind::Partial, Cause::LowMemory);
            }
            has_room(ample)
        };
        let without_full = || {
            evacuate(failed)
                || {
                    self.finish_cycle();
                    evacuate(failed)
                }
                || {
                    self.collect(CollectionKind::Mark, Cause::LowMemory);
                    evacuate(true)
                }
        };
        // If the last full collection was fruitless, nothing less will do.
        let fruitless = || gc.policy.lock().sizing.fruitless;
        if fruitless() != 0 || !without_full() {
            while gc.control.last_resorts.load(Ordering::Relaxed) == fulls && !self.full(Cause::LowMemory) {}
            // Objects that waited for their finalizers are garbage only now.
            if !has_room(true) && queued() != queued_before {
                self.catch_up_with_finalizers();
                self.collect(CollectionKind::Full, Cause::LowMemory);
            }
            if fruitless() >= MAX_FRUITLESS {
                gc.meters.refuse_next();
            }
        }
        gc.replan();
        if fruitless() >= MAX_FRUITLESS || (fruitless() != 0 && memory.free() == 0) {
            self.report_out_of_memory();
        }
        memory.free() >= size
    }

    /// Keeps off-heap bytes bounded when their owners die faster than the background thread finds out.
    fn catch_up_with_external(self) {
        let gc = self.gc;
        let (outstanding, least) = (gc.external.outstanding(), &gc.control.least_external);
        let overdue = gc.policy.lock().sizing.external_allowances(outstanding) >= 2;
        if overdue {
            self.finish_cycle();
        }
        // A mark takes bytes that wait for finalizers to be alive, so a backlog alone doubles the allowance.
        let grown = outstanding.saturating_sub(least.fetch_min(outstanding, Ordering::Relaxed));
        if overdue || grown >= UNFINALIZED_EXTERNAL {
            self.catch_up_with_finalizers();
            least.store(gc.external.outstanding(), Ordering::Relaxed);
        }
    }

    /// A safepoint that collects until an object of `size` bytes fits.
    pub fn reserve(self, size: usize) -> Result<(), AllocError> {
        if size > self.gc.space.memory.limit() {
            return Err(AllocError::TooLarge);
        }
        self.poll();
        let take = || !self.gc.is_large(size) || self.reserve_large(size);
        // Another thread may take the room first, or the free regions may not be adjacent.
        let reserved = self.make_room(size, false)
            && (take() || {
                self.collect(CollectionKind::Full, Cause::LowMemory);
                take()
            });
        if reserved { Ok(()) } else { Err(self.out_of_memory()) }
    }

    /// The safepoint before a raw allocation.
    #[inline]
    pub fn prepare(self, size: usize) -> Result<(), AllocError> {
        self.poll();
        if self.gc.is_large(size) { self.reserve(size) } else { Ok(()) }
    }

    /// Runs `attempt` until it finds room, collecting in between.
    #[inline]
    pub fn retry<R>(self, mut attempt: impl FnMut() -> Result<R, AllocError>) -> Result<R, AllocError> {
        match attempt() {
            Err(AllocError::NeedsSafepoint | AllocError::OutOfMemory) => self.retry_slowly(&mut attempt),
            done => done,
        }
    }

    #[cold]
    fn retry_slowly<R>(self, attempt: &mut dyn FnMut() -> Result<R, AllocError>) -> Result<R, AllocError> {
        // The program has not seen this failure, and may never have to.
        self.with_local(|local| local.ran_out = false);
        self.poll();
        let mut result = attempt();
        if matches!(result, Err(AllocError::NeedsSafepoint)) {
            self.collect(CollectionKind::Full, Cause::LowMemory);
            result = attempt();
        }
        result.map_err(|error| if error == AllocError::TooLarge { error } else { self.out_of_memory() })
    }

    fn out_of_memory(self) -> AllocError {
        self.report_out_of_memory();
        AllocError::OutOfMemory
    }

    /// Rotates through every kind of collection, and through a mark that the others run into.
    fn stress(self) {
        let gc = self.gc;
        let count = gc.control.safepoints.fetch_add(1, Ordering::Relaxed) + 1;
        if count.is_multiple_of(gc.settings.stress) {
            match count / gc.settings.stress % 11 {
                1 | 5 => self.collect(CollectionKind::Scavenge, Cause::Stress),
                2 => while !self.young(Young::Promote, Cause::Stress) {},
                7 => while !self.young(Young::PromoteSurvivors, Cause::Stress) {},
                3 => self.collect(CollectionKind::Mark, Cause::Stress),
                4 => self.start_mark(Cause::Stress),
                6 | 8 | 10 => self.collect(CollectionKind::Partial, Cause::Stress),
                9 => self.finish_cycle(),
                _ => self.collect(CollectionKind::Full, Cause::Stress),
            }
        }
        self.thread.request_poll();
    }
}
