//! Allocation's slow path: sampling, paying for collector work, and the charges that start collections.

use std::panic::Location;

use super::{Collector, ExternalBytes, Inside, slices};
use crate::collect::mutator::{AllocError, Allocator, Reserved};
use crate::object::{Address, ObjectRef, TypeDescriptor};

/// Clearing more takes over a millisecond, so `reserve` does it outside the heap, where no pause waits for it. Less is
/// left to the allocation, which knows whether the memory needs it, and then has it in the cache.
const CLEARED_INSIDE: usize = 8 << 20;

fn allocator(inside: Inside<'_>) -> Allocator<'_> {
    let Collector { space, pacing, remembered, mark, .. } = inside.gc;
    let (meters, log) = (&pacing.meters, &remembered.log);
    Allocator { thread: inside.thread, space, meters, log, marking: mark.is_running() }
}

#[cold]
#[inline(never)]
pub(super) fn allocate(
    inside: Inside<'_>,
    size: usize,
    descriptor: &TypeDescriptor,
    zeroed: bool,
    caller: &'static Location<'static>,
) -> Result<Address, AllocError> {
    let tlh = &inside.thread.tlh;
    inside.thread.sampler.sample(tlh, size, descriptor, caller, || {
        // The object may fit the part of the TLH that the sampler had hidden.
        let Some(address) = tlh.bump(size) else {
            let placed = charged(inside, size, |allocator| allocator.place(size, descriptor, zeroed));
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
pub(super) unsafe fn allocate_unmovable(
    inside: Inside<'_>,
    descriptor: &TypeDescriptor,
    len: usize,
    caller: &'static Location<'static>,
) -> Result<ObjectRef, AllocError> {
    let size = descriptor.size_for(len).ok_or(AllocError::TooLarge)?;
    let object = if inside.gc.is_large(size) {
        // SAFETY: the memory is this thread's.
        unsafe { ObjectRef::create(allocate(inside, size, descriptor, true, caller)?, descriptor, len) }
    } else {
        // SAFETY: the caller's promise.
        let create = |allocator: Allocator<'_>| unsafe { allocator.create_unmovable(descriptor, len, size) };
        inside
            .thread
            .sampler
            .sample(&inside.thread.tlh, size, descriptor, caller, || charged(inside, size, create))?
    };
    inside.stores().initialized_old(object);
    inside.gc.watch_old_space();
    Ok(object)
}

/// Calls `find`, which also says how many bytes it took from the heap, unless `size` is refused.
fn charged<R>(
    inside: Inside<'_>,
    size: usize,
    find: impl FnOnce(Allocator<'_>) -> Option<(R, usize)>,
) -> Result<R, AllocError> {
    let meters = &inside.gc.pacing.meters;
    if size > inside.gc.space.memory.limit() {
        return Err(AllocError::TooLarge);
    }
    if meters.take_refusal() {
        rare!(AllocationRefused);
        return Err(fail(inside, size, AllocError::OutOfMemory));
    }
    // The last allocation's share. Slices run tracing code, which must not meet memory with no header.
    slices::assist(inside, inside.thread.with_local(|local| std::mem::take(&mut local.unpaid)));
    let Some((found, taken)) = find(allocator(inside)) else {
        rare!(AllocationFailed);
        let error = if meters.is_starved() { AllocError::OutOfMemory } else { AllocError::NeedsSafepoint };
        return Err(fail(inside, size, error));
    };
    meters.advance_clock(taken);
    inside.thread.with_local(|local| (local.unpaid, local.allocates) = (taken, true));
    charge(inside, taken);
    Ok(found)
}

fn fail(inside: Inside<'_>, size: usize, error: AllocError) -> AllocError {
    inside
        .thread
        .with_local(|local| (local.failed, local.ran_out) = (Some(size), error == AllocError::OutOfMemory));
    inside.gc.pacing.meters.set_budget(0);
    inside.thread.request_poll();
    error
}

pub(super) fn charge_external(inside: Inside<'_>, bytes: usize) {
    // Off-heap bytes can be declared and dropped without end between two safepoints.
    let bytes = bytes.min(ExternalBytes::MAX.saturating_sub(inside.gc.pacing.meters.charged()));
    charge(inside, bytes);
    slices::assist(inside, bytes);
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
    let held = (size <= CLEARED_INSIDE).then(|| memory.hold_run(size)).flatten();
    let Some(span) = held.or_else(|| memory.take_run(size)) else { return false };
    if held.is_none() {
        let no_fork = inside.gc.threads.fork_gate.pass();
        inside.outside(|| {
            // SAFETY: the regions are ours, and the collector passes over them, since their state is free.
            unsafe { span.start.as_ptr::<u8>().write_bytes(0, span.len()) };
            memory.log_bits.fill_blocks(span, true);
            drop(no_fork);
        });
    }
    inside.thread.with_local(|local| local.reserved = Reserved { span, prepared: held.is_none() });
    true
}
