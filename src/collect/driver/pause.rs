//! What every pause does: stop the world, take what the threads have gathered, and report.

use std::time::Instant;

use tracing::field::Empty;

use super::finalizer::enqueue;
use super::safepoint::try_stop;
use super::{Collector, Inside};
use crate::collect::mark::Grey;
use crate::collect::mutator::{Barrier, MutatorState, MutatorThread, Running};
use crate::collect::roots::{RootScope, RootSet, Snapshot, StoppedStack};
use crate::collect::trace::CyclePhase;
use crate::collect::weak::{Aftermath, Values};
use crate::object::Slot;
use crate::observe::{PausePhase, PauseRecord};
use crate::stats::{Cause, CollectionKind, CollectionStats, LongPause};
use crate::sync::AbortOnPanic;
use crate::threads::Stopped;

/// Proof that no other thread is in the heap, that every region can be walked, and that no thread has roots or
/// watches to itself.
pub(crate) struct StoppedWorld<'a> {
    gc: &'a Collector,
    stopped: Stopped<'a, MutatorState>,
}

impl<'a> StoppedWorld<'a> {
    pub(super) fn new(gc: &'a Collector, stopped: Stopped<'a, MutatorState>) -> Self {
        let world = Self { gc, stopped };
        let mut snapshot = Snapshot::default();
        for thread in world.threads() {
            // SAFETY: the thread is stopped, or is this one.
            let local = unsafe {
                thread.retire_buffers(&gc.space, &gc.pacing.meters, gc.mark.blackens());
                thread.finish_saving_stack();
                thread.local()
            };
            gc.roots.adopt(&mut local.roots, &mut snapshot);
            gc.weak.watches.adopt(&mut local.watched);
        }
        gc.mark.push_grey(Grey::of(snapshot));
        gc.space.nursery.seal();
        world
    }

    pub(super) fn threads(&self) -> impl Iterator<Item = &MutatorThread> {
        self.stopped.threads()
    }

    pub(super) fn stacks(&self) -> impl Iterator<Item = StoppedStack<'_>> {
        // SAFETY: the results borrow this.
        self.threads().map(|thread| unsafe { thread.stopped_stack() })
    }

    #[cfg(hosted)]
    pub fn gather_roots(&self, scope: RootScope, _: &[Slot]) -> RootSet {
        RootSet::of_host(&*self.gc.hosting.host, &self.gc.space, scope)
    }

    /// `ambiguous` are further words to treat conservatively.
    #[cfg(not(hosted))]
    pub fn gather_roots(&self, scope: RootScope, ambiguous: &[Slot]) -> RootSet {
        self.gc.roots.gather(&self.gc.space, self.stacks(), scope, ambiguous)
    }
}

/// A collection that has stopped the world, and the record of what it does.
pub(crate) struct Pause<'a> {
    pub gc: &'a Collector,
    pub(super) leader: Inside<'a>,
    pub(super) record: PauseRecord,
    pub world: StoppedWorld<'a>,
    /// Why it is planned to be long, if it is.
    pub(super) lengthened: Option<LongPause>,
    /// Memory that its leader frees afterwards. A scavenge finds only a nursery's worth, and allocators are several
    /// times faster if the thread that is about to reuse a block has freed it.
    frees: Values,
    /// Whether its leader has stored to objects, with the barrier.
    pub(super) has_stored: bool,
}

impl Pause<'_> {
    /// Takes what the threads' barriers have gathered, the leader's included, and their reserved regions.
    pub(super) fn take_from_threads(&self) {
        let gc = self.gc;
        for thread in self.world.threads() {
            if !thread.store_buffer.is_empty() {
                // SAFETY: this thread leads the pause.
                Barrier { thread: unsafe { Running::new(thread) }, ..self.leader.stores() }.drain_buffer();
            }
            // SAFETY: this thread leads the pause.
            let local = unsafe { thread.local() };
            gc.remembered.log.adopt(&mut local.log);
            if !local.snapshot.is_empty() {
                gc.mark.push_grey([Grey::Objects(std::mem::take(&mut local.snapshot))]);
            }
            gc.pacing.external.change_owned(std::mem::take(&mut local.owned));
            local.reserved.release(&gc.space.memory);
        }
    }

    /// Acts on what a collection has found dead. The heap must be fit for stores.
    pub(super) fn deliver(&mut self, mut aftermath: Aftermath) {
        if self.record.stats.kind == CollectionKind::Scavenge && !self.gc.settings.manual_finalizers {
            self.frees = std::mem::take(&mut aftermath.drops.frees);
        }
        self.record.stats.references.merge(&aftermath.stats);
        self.record.stats.reference_steps += aftermath.steps;
        self.gc.drop_later(aftermath.drops);
        self.has_stored |= !aftermath.to_enqueue.is_empty();
        enqueue(self.leader, aftermath.to_enqueue);
        self.gc.finalize_later(aftermath.finalizations, aftermath.revived);
    }

    fn why_long(&self) -> Option<LongPause> {
        let stats = &self.record.stats;
        (stats.pause > self.gc.settings.pause_target).then(|| match (self.lengthened, stats.cause) {
            _ if stats.phases.roots > stats.pause / 2 => LongPause::Roots,
            (Some(why), _) => why,
            (None, Cause::LowMemory) => LongPause::MemoryBound,
            (None, Cause::Explicit | Cause::Stress) => LongPause::Requested,
            (None, _) => LongPause::Unforeseen,
        })
    }

    fn verify(&mut self) {
        if let Some(verify) = self.gc.diagnostics.verify {
            // The leader has stored to objects if it enqueued references.
            self.take_from_threads();
            let before = Instant::now();
            verify(self);
            // Checking must not change what the policy decides.
            self.record.leave_out(before.elapsed());
        }
    }
}

/// Leads a pause that runs `body`. If another thread is ahead, it sits that pause out and returns false, and the
/// caller should think again.
pub(super) fn lead(
    inside: Inside<'_>,
    kind: CollectionKind,
    cause: Cause,
    body: impl FnOnce(&mut Pause<'_>),
) -> bool {
    let (gc, requested) = (inside.gc, Instant::now());
    let Some(stopped) = try_stop(inside) else { return false };
    let (stats, frees) = AbortOnPanic::run(|| {
        let mut record = PauseRecord::start(CollectionStats::new(kind, cause));
        let span = tracing::info_span!("pause", id = Empty, kind = Empty, %cause).entered();
        record.begin(PausePhase::Roots);
        record.stats.time_to_safepoint = record.started() - requested;
        #[cfg(hosted)]
        gc.suspend_host(kind);
        record.stats.spaces_before = gc.space_sizes();
        record.stats.used_before = record.stats.spaces_before.total();
        let mut pause = Pause {
            gc,
            leader: inside,
            record,
            world: StoppedWorld::new(gc, stopped),
            lengthened: None,
            frees: Values::default(),
            has_stored: false,
        };
        gc.pacing.meters.tick();
        // SAFETY: this thread leads the pause.
        pause.world.threads().for_each(|thread| unsafe { thread.local() }.tlh_size /= 4);
        pause.take_from_threads();
        pause.verify();

        body(&mut pause);
        pause.record.begin(PausePhase::Finish);
        if !gc.marking().is_tracking() {
            gc.remembered.backlog.drop_deferred();
        }
        gc.threads.world.for_each(|thread| thread.store_buffer.set_marking(gc.logs_every_store()));
        gc.replan();
        // Otherwise a stale entry of some queue or remembered set may lead to a free region.
        if gc.mark.phase() == CyclePhase::Idle
            && gc.remembered.candidates.is_empty()
            && gc.remembered.backlog.is_empty()
        {
            // SAFETY: this is a pause, whose workers have finished.
            unsafe { gc.space.memory.close_unused() };
        }

        let stats = &mut pause.record.stats;
        stats.spaces_after = gc.space_sizes();
        stats.used_after = stats.spaces_after.total();
        stats.committed = gc.space.memory.committed();
        (stats.target, stats.live) = gc.pacing.meters.target_and_live();
        stats.allocated = gc.pacing.meters.clock();
        pause.record.end_phase();
        pause.record.stats.long_pause = pause.why_long();
        let stats = &mut pause.record.stats;
        stats.at = gc.age();
        gc.diagnostics.history.record(stats);
        span.record("id", stats.id).record("kind", tracing::field::debug(stats.kind));
        pause.verify();
        #[cfg(hosted)]
        gc.resume_host(&pause.record.stats);
        (pause.record.stats, pause.frees)
    });
    gc.wake_background();
    gc.watch_old_space();
    // From outside the heap, so that neither these nor a slow listener holds up another thread.
    if frees.measure().0 != 0 {
        inside.outside(|| frees.run(|_| {}));
    }
    if let Some(announce) = gc.diagnostics.history.announcement(&stats) {
        let no_fork = gc.threads.fork_gate.pass();
        inside.outside(|| announce(no_fork));
    }
    true
}
