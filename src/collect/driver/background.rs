//! Collecting on spare time: the background thread's, and what the embedder donates.

use std::time::{Duration, Instant};

use super::requests::close_mark;
use super::safepoint::yield_to_pause;
use super::slices::{MAX_SLICE, Slice, slice};
use super::{Collector, Inside, errands, finalizer};
use crate::collect::trace::CyclePhase;
use crate::sync::{Arc, Child, Ordering};

/// How often the thread looks for a free core while there is work. Without one, it does a slice of an overdue cycle
/// this often, which takes under a tenth of a core.
const BUSY_TICK: Duration = Duration::from_millis(2);
/// With no thread, what a mutator gives to an overdue cycle at each look: 1% of the time between two.
const OVERDUE_WORK: Duration = errands::TICK.checked_div(100).unwrap();
/// A heap with no old data is not worth a thread to shrink it until it is this large.
const MIN_TO_SHRINK: usize = 8 << 20;

impl Collector {
    /// Tells the thread of any work there is, starting it if need be.
    pub(super) fn wake_background(&self) {
        if self.pacing.debt.rate() != 0.0 {
            self.signal_background();
        }
    }

    /// Starts the thread once the heap has anything that only time would collect.
    pub(super) fn watch_old_space(&self) {
        let memory = &self.space.memory;
        let is_worth_it = || {
            memory.used() > self.space.nursery.bytes()
                || (!self.settings.pretouch && memory.committed() > MIN_TO_SHRINK)
        };
        if self.settings.concurrent && !self.threads.background.has_started() && is_worth_it() {
            self.signal_background();
        }
    }

    /// Has the thread look around at once, if there is one.
    pub(super) fn nudge_background(&self) {
        if self.threads.background.has_started() {
            self.signal_background();
        }
    }

    fn signal_background(&self) {
        // Without the thread, allocation does all the work.
        if self.settings.concurrent {
            self.threads.background.signal("coppice-marker", || {
                let gc = self.share();
                move || gc.run_background()
            });
        }
    }

    pub(super) fn hold_background_for_fork(&self) -> impl FnOnce(&Child) {
        let has_vanished = self.threads.background.hold_for_fork();
        move |child| {
            if has_vanished(child) {
                // SAFETY: the thread owned the share that `signal_background` gave it, and the caller has another.
                unsafe { Arc::decrement_strong_count(self.this.as_ptr()) };
            }
        }
    }

    /// Threads that are in the heap, or waiting at a safepoint to go on.
    fn busy_threads(&self) -> usize {
        let mut count = self.threads.gang.standing_by();
        self.threads.world.for_each(|thread| count += usize::from(thread.is_running()));
        count
    }

    /// Whether a cycle, or giving its pages back, has waited too long for a free core or for allocation.
    pub(super) fn is_overdue(&self) -> bool {
        self.ask(|policy, heap| policy.is_overdue(heap))
    }

    fn run_background(&self) {
        let thread = self.register("the background marker".to_owned());
        let mut nap = Duration::ZERO;
        while self.threads.background.sleep(nap) {
            let busy = self.busy_threads();
            // On a core that a mutator needs, this thread would be a pause of a whole time slice.
            let has_a_core = busy < self.settings.cores;
            let (overdue, errand) = {
                let _no_fork = self.threads.fork_gate.pass();
                let idle = self.mark.phase() == CyclePhase::Idle;
                (
                    !has_a_core && self.is_overdue(),
                    (busy != 0 && idle).then(|| self.find_errand(true, busy)).flatten(),
                )
            };
            if errand.is_some() {
                self.request_errand();
            }
            let worked = (has_a_core || overdue) && {
                // SAFETY: the record is this thread's, and `inside` ends here.
                let inside = unsafe { self.enter(&thread) };
                let worked = chore(inside);
                yield_to_pause(inside);
                inside.leave();
                worked
            };
            nap = match self.mark.phase() {
                _ if worked && has_a_core => Duration::ZERO,
                // A thread that is asked for an errand may not poll for a long time.
                CyclePhase::Idle if errand.is_some() => (2 * nap).clamp(BUSY_TICK, errands::TICK),
                CyclePhase::Idle if !worked => errands::TICK,
                _ if has_a_core => BUSY_TICK / 16,
                _ => BUSY_TICK,
            };
        }
    }
}

/// Does collector work until `deadline`. Returns whether some is left.
pub(super) fn donate(inside: Inside<'_>, deadline: Instant) -> bool {
    let mut worked = true;
    while worked && Instant::now() < deadline {
        worked = chore(inside);
        yield_to_pause(inside);
    }
    finalizer::run_if_threadless(inside);
    worked || inside.gc.mark.phase() != CyclePhase::Idle
}

/// Does a fraction of a millisecond of work, or leads one pause. False if there was nothing to do.
fn chore(inside: Inside<'_>) -> bool {
    let gc = inside.gc;
    #[cfg(hosted)]
    let Some(_turn) = gc.hosting.hold.pass() else { return false };
    work_on_cycle(inside)
        || (gc.mark.phase() == CyclePhase::Idle
            && gc.busy_threads() == 1
            && gc.find_errand(true, 0).map(|errand| errands::run(inside, errand)).is_some())
}

fn work_on_cycle(inside: Inside<'_>) -> bool {
    let done = slice(inside, MAX_SLICE);
    if done == Slice::MarkDone {
        close_mark(inside);
    }
    done != Slice::Nothing
}

/// For a mutator at a safepoint, which has been asked to look for an errand.
pub(super) fn look_for_errand(inside: Inside<'_>) {
    let gc = inside.gc;
    if let Some(errand) = gc.find_errand(gc.settings.concurrent, 1) {
        errands::run(inside, errand);
        // It goes on after the mark has begun.
        inside.thread.entered.store(true, Ordering::Relaxed);
        gc.nudge_background();
    } else if !gc.settings.concurrent && gc.is_overdue() {
        let deadline = Instant::now() + OVERDUE_WORK;
        while work_on_cycle(inside) && Instant::now() < deadline {
            yield_to_pause(inside);
        }
    }
}
