//! What every pause does: stop the world, take what the threads have gathered, and report.

use std::time::Instant;

use super::mark::Grey;
use super::mutator::MutatorState;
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
    stopped: Stopped<'a, MutatorState>,
}

impl Pause<'_> {
    pub fn threads(&self) -> impl Iterator<Item = &MutatorThread> {
        self.stopped.threads()
    }

    pub(super) fn take_from_threads(&self) {
        let gc = self.gc;
        let mut remembered = gc.log.remembered.lock();
        for thread in self.threads() {
            // SAFETY: this thread leads the pause.
            let local = unsafe { thread.local() };
            retire_tlh(gc, thread);
            local.tlh_size /= 4;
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
        let Some(stopped) = gc.world.try_stop(self.thread, complain) else {
            self.yield_to_pause();
            return false;
        };
        let stats = AbortOnPanic::run(|| {
            let mut pause = Pause {
                gc,
                leader: self,
                stats: CollectionStats::new(kind, cause),
                started: Instant::now(),
                stopped,
            };
            let span = tracing::info_span!("pause", kind = tracing::field::Empty, %cause).entered();
            pause.stats.time_to_safepoint = pause.started - requested;
            pause.stats.used_before = gc.space.memory.used();
            pause.take_from_threads();
            if let Some(verify) = gc.verify {
                let before = Instant::now();
                verify(&pause);
                // Checking must not change what the policy decides.
                pause.started += before.elapsed();
            }

            body(&mut pause);
            gc.replan();

            pause.stats.used_after = gc.space.memory.used();
            pause.stats.committed = gc.space.memory.committed();
            pause.stats.pause = pause.started.elapsed();
            pause.stats.at = gc.created.elapsed();
            span.record("kind", tracing::field::debug(pause.stats.kind));
            gc.history.record(&mut pause.stats);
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
