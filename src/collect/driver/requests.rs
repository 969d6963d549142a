//! Running each of the four collections, whoever asks.

use super::finalizer::enqueue;
use super::low_memory::Room;
use super::pause::lead;
use super::safepoint::yield_to_pause;
use super::scavenge::{Request, collect_young};
use super::slices::{MAX_SLICE, Slice, slice};
use super::{Inside, Pause};
use crate::collect::full::{Compacted, Full, collect_full};
use crate::collect::roots::RootScope;
use crate::collect::trace::CyclePhase;
use crate::observe::PausePhase;
use crate::stats::{Cause, CollectionKind};
use crate::sync::{Ordering, yield_now};

// Each of these three returns false if another thread's pause came first.

pub(super) fn scavenge(inside: Inside<'_>, request: Request, cause: Cause) -> bool {
    lead(inside, CollectionKind::Scavenge, cause, |pause| collect_young(pause, request))
}

pub(super) fn close_mark(inside: Inside<'_>) -> bool {
    let gc = inside.gc;
    let budget = gc.pacing.policy.lock().pause_budget();
    lead(inside, CollectionKind::Mark, Cause::MarkComplete, |pause| {
        let close =
            |record: &mut _, budget| gc.marking().close(record, budget, &|cleared| enqueue(inside, cleared));
        #[cfg(not(hosted))]
        let aftermath = close(&mut pause.record, budget);
        #[cfg(hosted)]
        let aftermath = super::hosted::finish_trace(pause, budget)
            .then(|| close(&mut pause.record, std::time::Duration::MAX))
            .flatten();
        pause.record.stats.overran = aftermath.is_none();
        if let Some(aftermath) = aftermath {
            let marked = gc.mark.marked().less(aftermath.unlinked);
            pause.deliver(aftermath);
            gc.unload_types();
            gc.ask(|policy, heap| policy.after_mark(heap, marked, gc.pacing.external.outstanding()));
        }
    })
}

/// The `last_resort` also clears every soft reference.
pub(super) fn full(inside: Inside<'_>, cause: Cause, last_resort: bool) -> bool {
    lead(inside, CollectionKind::Full, cause, |pause| compact(pause, last_resort))
}

fn compact(pause: &mut Pause<'_>, last_resort: bool) {
    let (gc, leader) = (pause.gc, pause.leader);
    rare!(LastResort, last_resort);
    if let Some(aftermath) = gc.marking().abandon(&mut pause.record, &|cleared| enqueue(leader, cleared)) {
        pause.deliver(aftermath);
    }
    pause.record.begin(PausePhase::Roots);
    pause.take_from_threads();
    gc.remembered.log.take(&gc.space.memory);
    #[cfg(hosted)]
    super::hosted::forget_cards(pause);
    gc.pacing.meters.restart();
    let (world, mut clearing) = (&pause.world, 0);
    for thread in world.threads() {
        // SAFETY: this thread leads the pause.
        let local = unsafe { thread.local() };
        (local.allocated, clearing) = (0, clearing + local.clearing);
    }
    let placement = gc.pacing.meters.placement();
    let full = Full {
        gang: &gc.threads.gang,
        roots: &|| world.gather_roots(RootScope::All, &[]),
        soft_cutoff: if last_resort { u64::MAX } else { gc.mark.soft_cutoff() },
        clock: gc.pacing.meters.clock(),
        spares_pages: !last_resort && gc.pacing.has_forked.load(Ordering::Relaxed),
        packs: last_resort || placement.packs_small,
        keeps_holes: placement.packs_large,
    };
    let Compacted { marked, aftermath } = collect_full(gc.marking(), &mut pause.record, &full);
    let marked = marked.less(aftermath.unlinked);
    let kept = aftermath.stats.soft_reference_stats.candidates
        + aftermath.stats.unfinalized_enqueued
        + aftermath.unlinked as u64;
    pause.deliver(aftermath);
    gc.unload_types();
    let (external, thorough) =
        (gc.pacing.external.outstanding(), (last_resort || kept == 0) && clearing == 0);
    let holes = gc.space.old.hole_bytes() + gc.space.mutator_hole_bytes();
    gc.ask(|policy, heap| {
        policy.after_full(heap, marked, external, thorough);
        policy.lend_holes(holes);
    });
    *gc.pacing.room.lock() =
        Room { free: gc.space.memory.free() + clearing, clock: gc.pacing.meters.clock(), claimed: clearing };
    gc.pacing.last_resorts.fetch_add(last_resort.into(), Ordering::Relaxed);
}

/// Works on the cycle, letting other threads run and collect, for as long as `busy` holds.
fn work_while(inside: Inside<'_>, busy: impl Fn() -> bool) {
    while busy() {
        match slice(inside, MAX_SLICE) {
            Slice::Worked => {}
            Slice::MarkDone => _ = close_mark(inside),
            Slice::Nothing => yield_now(),
        }
        yield_to_pause(inside);
    }
}

/// Ends the running mark and its sweep, if there are any.
pub(super) fn finish_cycle(inside: Inside<'_>) {
    finish_cycle_unless(inside, || false);
}

/// The same, but it stops as soon as that is `needless`.
pub(super) fn finish_cycle_unless(inside: Inside<'_>, needless: impl Fn() -> bool) {
    let mark = &inside.gc.mark;
    let ended = mark.ended();
    work_while(inside, || mark.phase() != CyclePhase::Idle && mark.ended() == ended && !needless());
}

/// Starts a mark unless one is running.
pub(super) fn start_mark(inside: Inside<'_>, cause: Cause) {
    let mark = &inside.gc.mark;
    loop {
        work_while(inside, || mark.phase() == CyclePhase::Sweeping);
        if mark.is_running() || scavenge(inside, Request::StartMark, cause) {
            return;
        }
    }
}

/// Runs a collection that starts after this call, and waits for its end.
pub(super) fn collect(inside: Inside<'_>, kind: CollectionKind, cause: Cause) {
    let (mark, backlog) = (&inside.gc.mark, &inside.gc.remembered.backlog);
    match kind {
        CollectionKind::Scavenge => while !scavenge(inside, Request::Copy, cause) {},
        CollectionKind::Partial => loop {
            work_while(inside, || {
                backlog.schedule_deferred();
                mark.phase() == CyclePhase::Sweeping || !backlog.is_empty()
            });
            if scavenge(inside, Request::Partial, cause) {
                break;
            }
        },
        CollectionKind::Mark => {
            finish_cycle(inside);
            start_mark(inside, cause);
            finish_cycle(inside);
        }
        CollectionKind::Full => while !full(inside, cause, cause == Cause::LowMemory) {},
    }
}
