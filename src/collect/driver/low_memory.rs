//! What a thread does when the heap is over the memory bound, or has too little room under its limit.
//!
//! It takes these steps until that is no longer so. Only the last is a long pause.
//!
//! 1. Partial collections of the candidates.
//! 2. The rest of the running mark and sweep, and step 1 again.
//! 3. A fresh mark, and step 1 again.
//! 4. A full collection. At the limit, that also clears all soft references.
//!
//! Holes that these steps cannot win back, because they lie around what may not move, are *lent* to allocation: they
//! count as free memory, and objects are born in them.

use super::allocation::{figures, reserve_large};
use super::collector::Pacing;
use super::requests::{collect, finish_cycle, finish_cycle_unless, full, start_mark};
use super::{Inside, exhaustion, finalizer};
use crate::collect::mutator::AllocError;
use crate::object::WORD;
use crate::space::Usage;
use crate::stats::{Cause, CollectionKind};
use crate::sync::{Ordering, yield_now};

/// Full collections in a row that may leave too little room before allocation fails.
const MAX_FRUITLESS: u32 = 3;
/// How far off-heap bytes may grow before their declarer waits for the finalizers that are due. It is under what
/// starts a mark.
const UNFINALIZED_EXTERNAL: usize = 24 << 20;

/// Steps 1 to 3. Returns whether `has_room` holds. After a fresh mark, it is asked for room to spare.
fn reclaim(inside: Inside<'_>, ample: bool, has_room: impl Fn(bool) -> bool) -> bool {
    let gc = inside.gc;
    let evacuate = |ample: bool| {
        // Each round uses up a candidate, and only a sweep makes more.
        while !has_room(ample) && gc.mark.allows_evacuation() && !gc.remembered.candidates.is_empty() {
            collect(inside, CollectionKind::Partial, Cause::LowMemory);
        }
        has_room(ample)
    };
    let finish = |ample: bool| {
        finish_cycle_unless(inside, || has_room(ample));
        evacuate(ample)
    };
    evacuate(ample) || finish(ample) || {
        finish_cycle(inside);
        start_mark(inside, Cause::LowMemory);
        finish(true) || {
            gc.pacing.policy.lock().lend_holes(gc.space.immobile_hole_bytes());
            has_room(true)
        }
    }
}

/// Collects until the heap can get a nursery, and an object of `size` bytes, within the memory bound.
fn keep_bound(inside: Inside<'_>, size: usize) {
    let (gc, old) = (inside.gc, &inside.gc.space.old);
    let has_room = |_| !gc.ask(|policy, heap| policy.is_over_bound(heap, size));
    #[cfg(hosted)]
    if gc.hosting.is_deferring_marks() {
        return;
    }
    if has_room(false) {
        return;
    }
    rare!(OverMemoryBound);
    if !reclaim(inside, false, has_room) {
        // Regions that too many slots refer into have no remembered sets, so only compaction empties them.
        if gc.pacing.policy.lock().should_compact(old.hole_bytes() + old.dark_matter()) {
            full(inside, Cause::LowMemory, false);
        }
        if !has_room(false) {
            gc.ask(|policy, heap| policy.accept_size(heap));
        }
    }
    gc.replan();
}

/// Whether an object of `size` bytes fits without a free region. If its `usage` is not known, a hole of any will do.
fn has_hole(inside: Inside<'_>, size: usize, usage: Option<Usage>) -> bool {
    let gc = inside.gc;
    gc.space.packed.largest_hole(usage) >= size
        || (size < gc.settings.region_size && gc.ask(|_, heap| heap.lent != 0) && gc.space.has_hole(size))
}

/// Collects until an object of `size` bytes fits beside a nursery worth having. After an allocation has `failed`, it
/// wants room to spare. Returns whether the object itself fits.
pub(super) fn make_room(inside: Inside<'_>, size: usize, usage: Option<Usage>, failed: bool) -> bool {
    let (gc, memory) = (inside.gc, &inside.gc.space.memory);
    if size == 0 || gc.is_large(size) {
        keep_bound(inside, size);
    }
    let rounded = size.next_multiple_of(memory.regions.size());
    let fits = || memory.free() >= rounded || has_hole(inside, size, usage);
    let has_room = |ample: bool| fits() && gc.ask(|policy, heap| policy.has_room(heap, rounded, ample));
    if has_room(failed) {
        return true;
    }
    let fulls = gc.pacing.last_resorts.load(Ordering::Relaxed);
    // Objects that wait for their finalizers are garbage only afterwards.
    finalizer::catch_up(inside);
    let cleared = || gc.diagnostics.history.totals().references.ephemeron_stats.cleared;
    let (finished, cleared_before) = (gc.weak.clean_up.finished(), cleared());
    // If the last full collection was fruitless, nothing less will do.
    let fruitless = || gc.pacing.policy.lock().fruitless();
    if fruitless() != 0 || !reclaim(inside, failed, has_room) {
        while gc.pacing.last_resorts.load(Ordering::Relaxed) == fulls && !full(inside, Cause::LowMemory, true)
        {
        }
        // That goes for those that were just found too, and for the entries that weak maps have just lost.
        if !has_room(true) && (gc.weak.clean_up.queued() > finished || cleared() != cleared_before) {
            finalizer::catch_up(inside);
            collect(inside, CollectionKind::Full, Cause::LowMemory);
        }
        if !fits() {
            gc.space.release_packed_holes();
        }
        if fruitless() >= MAX_FRUITLESS {
            gc.pacing.meters.refuse_next();
        }
    }
    gc.replan();
    if fruitless() >= MAX_FRUITLESS || (fruitless() != 0 && memory.free() == 0) {
        exhaustion::report(inside);
    }
    fits()
}

/// For after a scavenge. It keeps off-heap bytes bounded when their owners die faster than that is found out.
pub(super) fn catch_up_with_external(inside: Inside<'_>) {
    let Pacing { external, least_external, policy, meters, .. } = &inside.gc.pacing;
    let catch_up = || {
        finalizer::catch_up(inside);
        least_external.store(external.outstanding(), Ordering::Relaxed);
    };
    // Bytes that only wait to be dropped are no reason for a mark.
    let outstanding = external.outstanding();
    if outstanding.saturating_sub(least_external.fetch_min(outstanding, Ordering::Relaxed))
        >= UNFINALIZED_EXTERNAL
    {
        catch_up();
    }
    // Nor are those that other threads have declared since.
    let overdue = policy.lock().observe_external(external.outstanding().saturating_sub(meters.charged()));
    if overdue {
        finish_cycle(inside);
        catch_up();
    }
}

/// What a full collection left.
#[derive(Clone, Copy, Default)]
pub(super) struct Room {
    /// Bytes that were free, or that threads had reserved and were about to use.
    pub free: usize,
    /// The allocation clock.
    pub clock: u64,
    /// Those reserved bytes, and the large objects that threads have reserved or begun to allocate since.
    pub claimed: usize,
}

/// For an allocation of `size` bytes that has failed after a full collection: whether that is only because other
/// threads took the room first. They have got on, so trying again cannot go on for ever with nothing done.
fn was_overtaken(inside: Inside<'_>, size: usize) -> bool {
    let (gc, own) = (inside.gc, inside.thread.with_local(|local| local.allocated));
    let (Room { free, clock, claimed }, region) = (*gc.pacing.room.lock(), gc.settings.region_size);
    // Free memory is no measure of it: that also falls by the ends of regions that this thread could not use.
    let taken = gc.pacing.meters.clock().saturating_sub(clock) as usize;
    let others = taken.max(claimed).saturating_sub(own);
    let spare = free.checked_sub(own + size.next_multiple_of(region));
    spare.is_some_and(|spare| others >= (spare / 2).max(region))
}

/// A safepoint that collects until an object of `size` bytes fits.
pub(super) fn reserve(inside: Inside<'_>, size: usize, usage: Option<Usage>) -> Result<(), AllocError> {
    let gc = inside.gc;
    if size > gc.space.memory.limit() {
        return Err(AllocError::TooLarge.with(figures(inside, size)));
    }
    let size = size.next_multiple_of(WORD);
    inside.poll();
    let take = || !gc.is_large(size) || reserve_large(inside, size) || has_hole(inside, size, usage);
    loop {
        // Another thread may take the room first, or the free regions may not be adjacent.
        let reserved = make_room(inside, size, usage, false)
            && (take() || {
                collect(inside, CollectionKind::Full, Cause::LowMemory);
                take()
            });
        if reserved {
            return Ok(());
        }
        if !was_overtaken(inside, size) {
            return Err(give_up(inside, AllocError::OutOfMemory.with(figures(inside, size))));
        }
        rare!(AllocationOvertaken);
        inside.outside(yield_now);
    }
}

#[cold]
pub(super) fn retry<R>(
    inside: Inside<'_>,
    attempt: &mut dyn FnMut() -> Result<R, AllocError>,
) -> Result<R, AllocError> {
    let failed = || inside.thread.with_local(|local| local.failed);
    // The program has not seen this failure, and may never have to.
    let forgive = || inside.thread.with_local(|local| local.ran_out = false);
    forgive();
    inside.poll();
    let mut result = attempt();
    while matches!(result, Err(AllocError::NeedsSafepoint)) {
        inside.thread.with_local(|local| local.failed = None);
        collect(inside, CollectionKind::Full, Cause::LowMemory);
        result = attempt();
        if result.is_ok() || !failed().is_some_and(|size| was_overtaken(inside, size)) {
            break;
        }
        rare!(AllocationOvertaken);
        inside.outside(yield_now);
    }
    result.map_err(|error| match (error, failed()) {
        (AllocError::TooLarge, _) => error,
        (_, Some(size)) => give_up(inside, AllocError::OutOfMemory.with(figures(inside, size))),
        (_, None) => give_up(inside, AllocError::OutOfMemory),
    })
}

fn give_up(inside: Inside<'_>, error: AllocError) -> AllocError {
    exhaustion::report(inside);
    error
}
