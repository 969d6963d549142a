//! What every pause does: stop the world, take what the threads have gathered, and report.

use std::time::Instant;

use tracing::field::Empty;

use super::mark::Grey;
use super::mutator::MutatorState;
use super::phases::{PhaseClock, Step};
use super::{Collector, Inside, MutatorThread};
use crate::object::Span;
use crate::stats::{Cause, CollectionKind, CollectionStats};
use crate::sync::AbortOnPanic;
use crate::threads::Stopped;

/// Proof that the world is stopped, and the record of what is done meanwhile.
pub(crate) struct Pause<'a> {
    pub gc: &'a Collector,
    pub leader: Inside<'a>,
    pub stats: CollectionStats,
    pub started: Instant,
    clock: PhaseClock,
    stopped: Stopped<'a, MutatorState>,
}

impl Pause<'_> {
    pub fn threads(&self) -> impl Iterator<Item = &MutatorThread> {
        self.stopped.threads()
    }

    /// Ends the current phase, and starts `step`.
    pub(super) fn begin(&mut self, step: Step) {
        self.clock.begin(step, self.started, &mut self.stats.phases);
    }

    pub(super) fn take_from_threads(&self) {
        let gc = self.gc;
        let mut remembered = gc.log.remembered.lock();
        for thread in self.threads() {
            // SAFETY: this thread leads the pause.
            let local = unsafe { thread.local() };
            retire_tlh(gc, thread);
            local.tlh_size /= 4;
            // The longer list stays where it is.
            if local.logged.len() > remembered.slots.len() {
                std::mem::swap(&mut local.logged, &mut remembered.slots);
            }
            remembered.slots.append(&mut local.logged);
            remembered.dirty.append(&mut local.dirty);
            if !local.snapshot.is_empty() {
                gc.cycle.push_grey([Grey::Objects(std::mem::take(&mut local.snapshot))]);
            }
            gc.roots.adopt(local);
            gc.lifecycle.adopt(&mut local.watched);
            gc.release_reserved(std::mem::take(&mut local.reserved));
        }
        gc.space.nursery.seal();
    }
}

impl Inside<'_> {
    /// Leads a pause that runs `body`. If another thread is ahead, sits that pause out and returns false,
    /// and the caller should think again.
    pub(super) fn lead(self, kind: CollectionKind, cause: Cause, body: impl FnOnce(&mut Pause<'_>)) -> bool {
        let gc = self.gc;
        let requested = Instant::now();
        self.save_stack();
        let stopping = tracing::debug_span!("safepoint").entered();
        let Some(stopped) = gc.world.try_stop(self.thread, complain) else {
            drop(stopping);
            self.yield_to_pause();
            return false;
        };
        let stats = AbortOnPanic::run(|| {
            drop(stopping);
            let mut pause = Pause {
                gc,
                leader: self,
                stats: CollectionStats::new(kind, cause),
                started: Instant::now(),
                clock: PhaseClock::default(),
                stopped,
            };
            let span = tracing::info_span!("pause", id = Empty, kind = Empty, %cause).entered();
            pause.begin(Step::Roots);
            pause.stats.time_to_safepoint = pause.started - requested;
            pause.stats.spaces_before = gc.space_sizes();
            pause.stats.used_before = pause.stats.spaces_before.total();
            pause.take_from_threads();
            if let Some(verify) = gc.verify {
                let before = Instant::now();
                verify(&pause);
                // Checking must not change what the policy decides.
                pause.started += before.elapsed();
            }

            body(&mut pause);
            pause.begin(Step::Finish);
            gc.replan();

            pause.stats.spaces_after = gc.space_sizes();
            pause.stats.used_after = pause.stats.spaces_after.total();
            pause.stats.committed = gc.space.memory.committed();
            (pause.stats.target, pause.stats.live) = gc.meters.target_and_live();
            pause.stats.allocated = gc.meters.clock();
            pause.stats.pause = pause.clock.stop(pause.started, &mut pause.stats.phases);
            pause.stats.at = gc.created.elapsed();
            gc.history.record(&mut pause.stats);
            span.record("id", pause.stats.id).record("kind", tracing::field::debug(pause.stats.kind));
            if let Some(verify) = gc.verify {
                // The leader has stored to objects if it enqueued references.
                pause.take_from_threads();
                verify(&pause);
            }
            pause.stats
        });
        gc.wake_background();
        self.announce(&stats);
        true
    }
}

/// Leaves all of a stopped thread's TLH walkable.
pub(super) fn retire_tlh(gc: &Collector, thread: &MutatorThread) {
    thread.sampler.reveal(&thread.tlh);
    gc.meters.refund(thread.tlh.remaining());
    // SAFETY: the span is empty.
    unsafe { thread.tlh.replace(Span::default()) };
}

pub(super) fn complain(threads: Vec<String>) {
    crate::os::warn(format_args!(
        "a collection is still waiting for {}; call `safepoint` in long loops, and wait inside `blocking`",
        threads.join(", ")
    ));
}
