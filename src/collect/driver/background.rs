//! The background thread, donated time, and shrinking the heap when the program is idle.

use std::time::{Duration, Instant};

use super::requests::{close_mark, scavenge, start_mark};
use super::safepoint::yield_to_pause;
use super::scavenge::Request;
use super::slices::{MAX_SLICE, Slice, slice};
use super::{Collector, Inside, finalizer};
use crate::collect::trace::CyclePhase;
use crate::stats::Cause;
use crate::sync::{Arc, Child, Mutex, Ordering};
use crate::threads::Daemon;

/// How often the thread looks for a free core while there is work, and for idleness while there is none.
const BUSY_TICK: Duration = Duration::from_millis(2);
const IDLE_TICK: Duration = Duration::from_millis(250);
/// A program is idle if it allocates less than `QUIET_BYTES` for `QUIET_TIME`.
const QUIET_TIME: Duration = Duration::from_secs(1);
const QUIET_BYTES: u64 = 256 << 10;
/// A smaller heap is not worth a thread to shrink it.
const MIN_TO_SHRINK: usize = 8 << 20;

struct Idleness {
    /// When the allocation clock last moved on, and where to.
    since: Instant,
    clock: u64,
    /// Some thread has been in the heap since the last idle mark, so something may have died.
    visited: bool,
    /// The last idle mark's start, and the bytes then in use, until its shrinking is done.
    running: Option<(Instant, usize)>,
    /// Spaces out idle marks that find nothing, for a program that is only ticking over.
    not_before: Instant,
    misses: u32,
}

pub(super) struct Background {
    pub thread: Daemon,
    idleness: Mutex<Idleness>,
}

impl Background {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            thread: Daemon::default(),
            idleness: Mutex::new(Idleness {
                since: now,
                clock: 0,
                visited: false,
                running: None,
                not_before: now,
                misses: 0,
            }),
        }
    }
}

impl Collector {
    /// Tells the thread of any work there is, starting it if need be.
    pub(super) fn wake_background(&self) {
        if self.pacing.debt.rate() != 0.0 {
            self.signal_background();
        }
    }

    /// Starts the thread once the heap is large enough to be worth shrinking.
    pub(super) fn watch_for_idleness(&self) {
        if !self.threads.background.thread.has_started() && self.can_shrink() {
            self.signal_background();
        }
    }

    fn can_shrink(&self) -> bool {
        !self.settings.pretouch && self.space.memory.committed() > MIN_TO_SHRINK
    }

    fn signal_background(&self) {
        // Without the thread, allocation does all the work.
        if self.settings.concurrent {
            self.threads.background.thread.signal("coppice-marker", || {
                let gc = self.share();
                move || gc.run_background()
            });
        }
    }

    pub(super) fn hold_background_for_fork(&self) -> impl FnOnce(&Child) {
        let has_vanished = self.threads.background.thread.hold_for_fork();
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

    fn run_background(&self) {
        let thread = self.register("the background marker".to_owned());
        let mut nap = Duration::ZERO;
        while self.threads.background.thread.sleep(nap) {
            // On a core that a mutator needs, this thread would be a pause of a whole time slice.
            let has_a_core = self.busy_threads() < self.settings.cores;
            let worked = has_a_core && {
                // SAFETY: the record is this thread's, and `inside` ends here.
                let inside = unsafe { self.enter(&thread) };
                let worked = chore(inside);
                yield_to_pause(inside);
                inside.leave();
                worked
            };
            nap = match (worked, self.mark.phase()) {
                (true, _) => Duration::ZERO,
                (false, CyclePhase::Idle) => IDLE_TICK,
                (false, _) if has_a_core => BUSY_TICK / 16,
                (false, _) => BUSY_TICK,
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
    match slice(inside, MAX_SLICE) {
        Slice::Worked => true,
        Slice::MarkDone => {
            close_mark(inside);
            true
        }
        Slice::Nothing => inside.gc.mark.phase() == CyclePhase::Idle && shrink(inside),
    }
}

/// Takes the next step toward the least memory, if the program is idle.
fn shrink(inside: Inside<'_>) -> bool {
    let gc = inside.gc;
    // A thread that is in the heap and allocates nothing may be far from a safepoint.
    if gc.busy_threads() > 1 {
        return false;
    }
    let (now, clock) = (Instant::now(), gc.pacing.meters.clock());
    let mut idleness = gc.threads.background.idleness.lock();
    gc.threads.world.for_each(|thread| idleness.visited |= thread.entered.swap(false, Ordering::Relaxed));
    if clock.abs_diff(idleness.clock) > QUIET_BYTES {
        *idleness = Idleness { since: now, clock, visited: true, running: None, not_before: now, misses: 0 };
    }
    if let Some((started, used)) = idleness.running {
        if gc.is_partial_due(&gc.pacing.policy.lock()) {
            drop(idleness);
            scavenge(inside, Request::Partial, Cause::Idle);
            return true;
        }
        gc.pacing.policy.lock().sizing.shrinking = false;
        idleness.running = None;
        idleness.misses = if gc.space.memory.used() > used - used / 8 { idleness.misses + 1 } else { 0 };
        idleness.not_before = now + (now - started).max(QUIET_TIME / 4) * (2 << idleness.misses.min(8));
    }
    let quiet = now - idleness.since >= QUIET_TIME && gc.can_shrink();
    if !(quiet && ((idleness.visited && now >= idleness.not_before) || gc.roots.any_dropped())) {
        return false;
    }
    (idleness.since, idleness.visited, idleness.running) = (now, false, Some((now, gc.space.memory.used())));
    drop(idleness);
    gc.pacing.policy.lock().sizing.shrinking = true;
    start_mark(inside, Cause::Idle);
    true
}
