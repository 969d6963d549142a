//! Allocation's slow path: sampling, paying for collector work, and the charges that start collections.

use std::panic::Location;

use super::{Collector, ExternalBytes, Inside, slices, stress};
use crate::collect::mutator::{AllocError, AllocFigures, Allocator, Reserved};
use crate::object::{Address, ObjectRef, Span, TypeDescriptor};

/// Clearing more takes over a millisecond, so `reserve` does it outside the heap, where no pause waits for it. Less is
/// left to the allocation, which knows whether the memory needs it, and then has it in the cache.
const CLEARED_INSIDE: usize = 8 << 20;

#[cold]
#[inline(never)]
pub(super) fn allocate(
    inside: Inside<'_>,
    size: usize,
    descriptor: &TypeDescriptor,
    zeroed: bool,
    caller: &'static Location<'static>,
) -> Result<Address, AllocError> {
    if let Some(bytes) = inside.thread.with_local(|local| local.fails_after.take()) {
        return stress::allocate_within(inside, bytes, size, || {
            allocate(inside, size, descriptor, zeroed, caller)
        });
    }
    let tlh = &inside.thread.tlh;
    inside.thread.sampler.sample(tlh, size, descriptor, caller, || {
        // The object may fit the part of the TLH that the sampler had hidden.
        let Some(address) = tlh.bump(size) else {
            let placed = place(inside, size, descriptor, zeroed, true);
            if inside.gc.is_large(size) {
                inside.gc.watch_old_space();
            }
            return placed;
        };
        if zeroed {
            // SAFETY: the TLH is this thread's.
            unsafe { address.as_ptr::<u8>().write_bytes(0, size) };
        }
        Ok(address)
    })
}

/// # Safety
/// As for [`Inside::allocate_unmovable`].
#[inline]
pub(super) unsafe fn allocate_unmovable(
    inside: Inside<'_>,
    descriptor: &TypeDescriptor,
    len: usize,
    caller: &'static Location<'static>,
) -> Result<ObjectRef, AllocError> {
    let size = descriptor.size_for(len).ok_or_else(AllocError::overflow)?;
    let buffer = &inside.thread.unmovable_buffer(descriptor).free;
    let allocate =
        || buffer.bump_for(descriptor, size).map_or_else(|| refill_unmovable(inside, size, descriptor), Ok);
    let allocate = || inside.thread.sampler.sample(&inside.thread.tlh, size, descriptor, caller, allocate);
    let address = match inside.thread.with_local(|local| local.fails_after.take()) {
        Some(bytes) => stress::allocate_within(inside, bytes, size, allocate),
        None => allocate(),
    }?;
    // SAFETY: the memory is this thread's, and the rest is the caller's promise.
    let object = unsafe { ObjectRef::create(address, descriptor, len) };
    if inside.gc.is_large(size) {
        inside.stores().initialized_old(object);
    }
    Ok(object)
}

#[cold]
#[inline(never)]
fn refill_unmovable(
    inside: Inside<'_>,
    size: usize,
    descriptor: &TypeDescriptor,
) -> Result<Address, AllocError> {
    place(inside, size, descriptor, true, false).inspect(|_| inside.gc.watch_old_space())
}

/// Takes memory from the heap, and pays for it, unless `size` is refused.
pub(super) fn place(
    inside: Inside<'_>,
    size: usize,
    descriptor: &TypeDescriptor,
    zeroed: bool,
    movable: bool,
) -> Result<Address, AllocError> {
    let meters = &inside.gc.pacing.meters;
    if size > inside.gc.space.memory.limit() {
        return Err(AllocError::TooLarge.with(figures(inside, size)));
    }
    if meters.take_refusal() {
        rare!(AllocationRefused);
        return Err(fail(inside, size, AllocError::OutOfMemory));
    }
    // The last allocation's share. Slices run tracing code, which must not meet memory with no header.
    slices::assist(inside, inside.thread.with_local(|local| std::mem::take(&mut local.unpaid)));
    let allocator = Allocator { barrier: inside.stores(), meters };
    let Some((found, taken)) = claim(inside, size, || allocator.place(size, descriptor, zeroed, movable))
    else {
        rare!(AllocationFailed);
        let error = if meters.is_starved() { AllocError::OutOfMemory } else { AllocError::NeedsSafepoint };
        return Err(fail(inside, size, error));
    };
    meters.advance_clock(taken);
    inside.thread.with_local(|local| (local.unpaid, local.allocated) = (taken, local.allocated + taken));
    charge(inside, taken);
    Ok(found)
}

/// Runs `take`. A large object is counted first: clearing it takes long, and a thread that fails meanwhile must learn
/// that it was overtaken.
fn claim<R>(inside: Inside<'_>, size: usize, take: impl FnOnce() -> Option<R>) -> Option<R> {
    if !inside.gc.is_large(size) {
        return take();
    }
    let room = &inside.gc.pacing.room;
    room.lock().claimed += size;
    take().or_else(|| {
        room.lock().claimed -= size;
        None
    })
}

fn fail(inside: Inside<'_>, size: usize, error: AllocError) -> AllocError {
    inside.thread.with_local(|local| {
        (local.failed, local.ran_out) = (Some(size), error == AllocError::OutOfMemory);
        local.failures += 1;
    });
    inside.gc.pacing.meters.set_budget(0);
    inside.thread.request_poll();
    error.with(figures(inside, size))
}

pub(super) fn figures(inside: Inside<'_>, requested: usize) -> AllocFigures {
    AllocFigures {
        requested,
        live: inside.gc.pacing.meters.target_and_live().1,
        allocated: inside.thread.with_local(|local| local.allocated),
        limit: inside.gc.space.memory.limit(),
    }
}

pub(super) fn charge_external(inside: Inside<'_>, bytes: usize) {
    // Off-heap bytes can be declared and dropped without end between two safepoints.
    let bytes = bytes.min(ExternalBytes::MAX.saturating_sub(inside.gc.pacing.meters.charged()));
    charge(inside, bytes);
    slices::assist(inside, bytes);
}

/// Adds what the thread has counted of owned memory to the heap's total.
#[cold]
pub(super) fn report_owned(inside: Inside<'_>) {
    let bytes = inside.thread.with_local(|local| std::mem::take(&mut local.owned));
    inside.gc.pacing.external.change_owned(bytes);
    charge_external(inside, bytes.max(0) as usize);
}

fn charge(inside: Inside<'_>, bytes: usize) {
    if inside.gc.pacing.meters.charge(bytes) {
        inside.thread.request_poll();
    }
    inside.gc.keep_time();
}

/// Sets regions aside for a large object of `size` bytes, until the next pause.
pub(super) fn reserve_large(inside: Inside<'_>, size: usize) -> bool {
    let memory = &inside.gc.space.memory;
    inside.thread.with_local(|local| local.reserved.release(memory));
    let mut held = None;
    let take = || {
        held = (size <= CLEARED_INSIDE).then(|| memory.hold_run(size)).flatten();
        held.or_else(|| memory.take_run(size))
    };
    let Some(span) = claim(inside, size, take) else { return false };
    if held.is_none() {
        let no_fork = inside.gc.threads.fork_gate.pass();
        inside.thread.with_local(|local| local.clearing = span.len());
        inside.outside(|| {
            // SAFETY: the regions are ours, and the collector passes over them, since their state is free.
            unsafe { clear(inside.gc, span) };
            memory.log_bits.fill_blocks(span, true);
            drop(no_fork);
        });
    }
    let reserved = Reserved { span, prepared: held.is_none() };
    inside.thread.with_local(|local| (local.reserved, local.clearing) = (reserved, 0));
    true
}

/// # Safety
/// The caller took the regions of `span`, and nothing is in them.
unsafe fn clear(#[allow(unused, reason = "only a host needs it")] gc: &Collector, span: Span) {
    // A host's programs make huge arrays that they hardly use, since on their own collector those cost nothing.
    #[cfg(all(hosted, target_os = "linux"))]
    // SAFETY: the caller's promise.
    if span.len() >= 4 * CLEARED_INSIDE && !gc.settings.pretouch && unsafe { gc.space.memory.discard(span) } {
        return;
    }
    // SAFETY: the caller's promise.
    unsafe { span.start.as_ptr::<u8>().write_bytes(0, span.len()) };
}
