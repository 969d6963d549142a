//! The steps between too little room and out of memory.

use super::allocation::reserve_large;
use super::requests::{collect, finish_cycle, full};
use super::{Inside, exhaustion, finalizer};
use crate::collect::mutator::AllocError;
use crate::stats::{Cause, CollectionKind};
use crate::sync::Ordering;

/// Full collections in a row that may leave too little room before allocation fails.
const MAX_FRUITLESS: u32 = 3;
/// How far off-heap bytes may grow before their declarer waits for the finalizers that are due.
const UNFINALIZED_EXTERNAL: usize = 32 << 20;

/// Collects, ever more thoroughly, until an object of `size` bytes fits beside a nursery worth having.
/// After an allocation has `failed`, it wants room to spare. Returns whether the object itself fits.
pub(super) fn make_room(inside: Inside<'_>, size: usize, failed: bool) -> bool {
    let gc = inside.gc;
    let memory = &gc.space.memory;
    let size = size.next_multiple_of(memory.regions.size());
    let has_room = |ample: bool| {
        let sizing = &gc.pacing.policy.lock().sizing;
        memory.free() >= size + if ample { sizing.ample() } else { sizing.scarce() }
    };
    if has_room(failed) {
        return true;
    }
    let fulls = gc.pacing.last_resorts.load(Ordering::Relaxed);
    let queued = || gc.diagnostics.history.totals().references.unfinalized_enqueued;
    let queued_before = queued();
    let evacuate = |ample: bool| {
        // Each round uses up a candidate, and only a sweep makes more.
        while !has_room(ample)
            && gc.mark.allows_evacuation()
            && !gc.pacing.policy.lock().candidates.is_empty()
        {
            collect(inside, CollectionKind::Partial, Cause::LowMemory);
        }
        has_room(ample)
    };
    let without_full = || {
        evacuate(failed)
            || {
                finish_cycle(inside);
                evacuate(failed)
            }
            || {
                collect(inside, CollectionKind::Mark, Cause::LowMemory);
                evacuate(true)
            }
    };
    // If the last full collection was fruitless, nothing less will do.
    let fruitless = || gc.pacing.policy.lock().sizing.fruitless;
    if fruitless() != 0 || !without_full() {
        while gc.pacing.last_resorts.load(Ordering::Relaxed) == fulls && !full(inside, Cause::LowMemory) {}
        // Objects that waited for their finalizers are garbage only now.
        if !has_room(true) && queued() != queued_before {
            finalizer::catch_up(inside);
            collect(inside, CollectionKind::Full, Cause::LowMemory);
        }
        if fruitless() >= MAX_FRUITLESS {
            gc.pacing.meters.refuse_next();
        }
    }
    gc.replan();
    if fruitless() >= MAX_FRUITLESS || (fruitless() != 0 && memory.free() == 0) {
        exhaustion::report(inside);
    }
    memory.free() >= size
}

/// Keeps off-heap bytes bounded when their owners die faster than the background thread finds out.
pub(super) fn catch_up_with_external(inside: Inside<'_>) {
    let gc = inside.gc;
    let (outstanding, least) = (gc.pacing.external.outstanding(), &gc.pacing.least_external);
    let overdue = gc.pacing.policy.lock().sizing.external_allowances(outstanding) >= 2;
    if overdue {
        finish_cycle(inside);
    }
    // A mark takes bytes that wait for finalizers to be alive, so a backlog alone doubles the allowance.
    let grown = outstanding.saturating_sub(least.fetch_min(outstanding, Ordering::Relaxed));
    if overdue || grown >= UNFINALIZED_EXTERNAL {
        finalizer::catch_up(inside);
        least.store(gc.pacing.external.outstanding(), Ordering::Relaxed);
    }
}

/// A safepoint that collects until an object of `size` bytes fits.
pub(super) fn reserve(inside: Inside<'_>, size: usize) -> Result<(), AllocError> {
    if size > inside.gc.space.memory.limit() {
        return Err(AllocError::TooLarge);
    }
    inside.poll();
    let take = || !inside.gc.is_large(size) || reserve_large(inside, size);
    // Another thread may take the room first, or the free regions may not be adjacent.
    let reserved = make_room(inside, size, false)
        && (take() || {
            collect(inside, CollectionKind::Full, Cause::LowMemory);
            take()
        });
    if reserved { Ok(()) } else { Err(out_of_memory(inside)) }
}

#[cold]
pub(super) fn retry<R>(
    inside: Inside<'_>,
    attempt: &mut dyn FnMut() -> Result<R, AllocError>,
) -> Result<R, AllocError> {
    // The program has not seen this failure, and may never have to.
    inside.thread.with_local(|local| local.ran_out = false);
    inside.poll();
    let mut result = attempt();
    if matches!(result, Err(AllocError::NeedsSafepoint)) {
        collect(inside, CollectionKind::Full, Cause::LowMemory);
        result = attempt();
    }
    result.map_err(|error| if error == AllocError::TooLarge { error } else { out_of_memory(inside) })
}

fn out_of_memory(inside: Inside<'_>) -> AllocError {
    exhaustion::report(inside);
    AllocError::OutOfMemory
}
