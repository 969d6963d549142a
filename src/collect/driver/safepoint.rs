//! What a safepoint does, and the one way to stop the world.

use super::requests::{close_mark, scavenge};
use super::scavenge::Request;
use super::{Collector, Inside, background, exhaustion, finalizer, low_memory, slices, stress};
use crate::collect::mutator::{MutatorState, MutatorThread};
use crate::stats::Cause;
use crate::threads::Stopped;

#[cold]
#[inline(never)]
pub(super) fn safepoint(inside: Inside<'_>) {
    let gc = inside.gc;
    yield_to_pause(inside);
    if !inside.thread.take_poll() {
        return;
    }
    if inside.thread.with_local(|local| std::mem::take(&mut local.ran_out)) {
        exhaustion::report(inside);
    }
    slices::assist_for_stores(inside);
    if gc.pacing.errands.take_request() {
        background::look_for_errand(inside);
    }
    let mut emptied = false;
    while let Some(cause) = scavenge_cause(gc) {
        emptied = true;
        if scavenge(inside, Request::AsNeeded, cause) {
            break;
        }
    }
    while gc.marking().is_done() && !close_mark(inside) {}
    if let Some(size) = inside.thread.with_local(|local| local.failed.take()) {
        low_memory::make_room(inside, size, None, true);
    } else if emptied {
        low_memory::make_room(inside, 0, None, false);
        low_memory::catch_up_with_external(inside);
    }
    if gc.settings.stress != 0 {
        stress::at_safepoint(inside);
    }
    finalizer::run_if_threadless(inside);
    finalizer::keep_pace(inside);
}

fn scavenge_cause(gc: &Collector) -> Option<Cause> {
    let full = gc.pacing.meters.is_over_budget().then_some(Cause::AllocationFailure);
    full.or(gc.remembered.log.is_long().then_some(Cause::BarrierLog))
}

#[cold]
pub(super) fn wait_to_enter(inside: Inside<'_>) {
    let threads = &inside.gc.threads;
    let enter = || threads.world.enter(&inside.thread, || threads.gang.help());
    if inside.thread.must_stop() { threads.gang.stand_by(enter) } else { enter() }
}

/// Sits out another thread's pause, if there is one, and helps with it.
pub(super) fn yield_to_pause(inside: Inside<'_>) {
    let threads = &inside.gc.threads;
    if inside.thread.must_stop() {
        inside.thread.save_stack();
        // Counted before checking in, or the leader might wake a helper that has no core.
        threads.gang.stand_by(|| {
            threads.world.leave(&inside.thread);
            threads.world.enter(&inside.thread, || threads.gang.help());
        });
    }
}

/// Stops every thread but the caller, whose record is `me`. If another thread is ahead, it calls `sit_out`, which
/// waits for that one to resume the world, and returns nothing.
fn try_stop_as<'a>(
    gc: &'a Collector,
    me: &MutatorThread,
    sit_out: impl FnOnce(),
) -> Option<Stopped<'a, MutatorState>> {
    let complain = |threads: Vec<String>| {
        crate::os::warn(format_args!(
            "a collection is still waiting for {}; call `safepoint` in long loops, and wait inside `blocking`",
            threads.join(", ")
        ));
    };
    let stopped = tracing::debug_span!("safepoint").in_scope(|| gc.threads.world.try_stop(me, complain));
    if stopped.is_none() {
        sit_out();
    }
    stopped
}

/// If another thread's pause comes first, it sits that out and returns nothing.
pub(super) fn try_stop(inside: Inside<'_>) -> Option<Stopped<'_, MutatorState>> {
    inside.thread.save_stack();
    try_stop_as(inside.gc, &inside.thread, || yield_to_pause(inside))
}

/// The same for a thread that is in no heap, whose record is `me`.
pub(super) fn try_stop_from_outside<'a>(
    gc: &'a Collector,
    me: &MutatorThread,
) -> Option<Stopped<'a, MutatorState>> {
    try_stop_as(gc, me, || {
        gc.threads.world.enter(me, || {});
        gc.threads.world.leave(me);
    })
}

/// Repeats an attempt to stop the world until no other thread is ahead.
pub(super) fn persist<R>(attempt: impl FnMut() -> Option<R>) -> R {
    std::iter::repeat_with(attempt).flatten().next().expect("the attempts never end")
}
