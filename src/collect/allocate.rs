//! Allocation's slow path: TLH refills, large objects, and the charges that start collections.

use std::fmt;
use std::panic::Location;

use super::{Collector, Dirty, ExternalBytes, Inside, Phase};
use crate::object::{Address, ObjectRef, Span, Special, TypeDescriptor, WORD};
use crate::space::{State, Usage};
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

const FIRST_TLH: usize = 1024;
/// Freeing a larger object clears too much of the side tables for a pause, so a sweep does it.
const MAX_YOUNG: usize = 32 << 20;

/// Why an allocation failed. The heap is unchanged and goes on working.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// As wide as a pointer, so that an allocation's result comes back in two registers.
#[repr(usize)]
#[non_exhaustive]
pub enum AllocError {
    /// Live data fills the heap, even after a full collection. Drop some, then pass a safepoint.
    OutOfMemory,
    /// There is no room now, and the safe API never collects in an allocation. A safepoint may make room:
    /// see [`Mutator::retry`](crate::Mutator::retry) and [`Mutator::reserve`](crate::Mutator::reserve).
    NeedsSafepoint,
    /// The object is larger than the heap's limit.
    TooLarge,
}

impl fmt::Display for AllocError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfMemory => "out of memory: live objects fill the heap (see COPPICE_MAX_HEAP)",
            Self::NeedsSafepoint => "the heap filled up between two safepoints, so it could not collect",
            Self::TooLarge => "the object is larger than the heap's limit (see COPPICE_MAX_HEAP)",
        })
    }
}

impl std::error::Error for AllocError {}

/// What mutators use up, and how much the policy allows. These steer and never guard memory, so every
/// access is relaxed.
#[derive(Default)]
pub(super) struct Meters {
    /// Bytes ever handed out: the allocation clock.
    clock: AtomicU64,
    /// Bytes, on or off the heap, charged since the nursery was last emptied.
    charged: AtomicUsize,
    /// Bytes of objects born old since then.
    born_old: AtomicUsize,
    budget: AtomicUsize,
    /// Copies of the policy's figures, for readers that must not wait for its lock.
    target: AtomicUsize,
    live: AtomicUsize,
    /// The last full collection left too little room.
    starved: AtomicBool,
    /// It was one too many in a row, so the next allocation fails instead of thrashing.
    refusing: AtomicBool,
}

impl Meters {
    pub fn clock(&self) -> u64 {
        self.clock.load(Ordering::Relaxed)
    }

    pub fn charged(&self) -> usize {
        self.charged.load(Ordering::Relaxed)
    }

    pub fn budget(&self) -> usize {
        self.budget.load(Ordering::Relaxed)
    }

    pub fn is_over_budget(&self) -> bool {
        self.charged() >= self.budget()
    }

    pub fn set_budget(&self, bytes: usize) {
        self.budget.store(bytes, Ordering::Relaxed);
    }

    /// Takes back the unused part of a TLH.
    pub fn refund(&self, bytes: usize) {
        self.clock.fetch_sub(bytes as u64, Ordering::Relaxed);
        self.charged.fetch_sub(bytes, Ordering::Relaxed);
    }

    /// Starts a new nursery. Returns the bytes born old during the last.
    pub fn restart(&self) -> usize {
        self.charged.store(0, Ordering::Relaxed);
        self.born_old.swap(0, Ordering::Relaxed)
    }

    pub fn publish(&self, target: usize, live: usize, starved: bool) {
        self.target.store(target, Ordering::Relaxed);
        self.live.store(live, Ordering::Relaxed);
        self.starved.store(starved, Ordering::Relaxed);
        self.refusing.fetch_and(starved, Ordering::Relaxed);
    }

    pub fn target_and_live(&self) -> (usize, usize) {
        (self.target.load(Ordering::Relaxed), self.live.load(Ordering::Relaxed))
    }

    pub fn refuse_next(&self) {
        self.refusing.store(true, Ordering::Relaxed);
    }
}

/// The kind of region for an object that never moves.
fn usage(descriptor: &TypeDescriptor) -> Usage {
    if descriptor.special == Special::Conservative { Usage::Conservative } else { Usage::Unmovable }
}

impl Collector {
    #[inline]
    pub fn is_large(&self, size: usize) -> bool {
        size > self.space.memory.regions.max_small()
    }
}

impl Inside<'_> {
    /// Finds `size` bytes for an object that did not fit the TLH, and never collects. If `zeroed`, they
    /// are zero. The caller creates the object before its next safepoint.
    #[cold]
    #[inline(never)]
    pub fn allocate(
        self,
        size: usize,
        descriptor: &TypeDescriptor,
        zeroed: bool,
        caller: &'static Location<'static>,
    ) -> Result<Address, AllocError> {
        self.sampled(size, descriptor, caller, || {
            // The object may fit the part of the TLH that the sampler had hidden.
            let Some(address) = self.thread.tlh.bump(size) else {
                return self.allocate_outside_tlh(size, descriptor, zeroed);
            };
            if zeroed {
                // SAFETY: the TLH is this thread's.
                unsafe { address.as_ptr::<u8>().write_bytes(0, size) };
            }
            Ok(address)
        })
    }

    fn allocate_outside_tlh(
        self,
        size: usize,
        descriptor: &TypeDescriptor,
        zeroed: bool,
    ) -> Result<Address, AllocError> {
        self.charged(size, || {
            let (address, is_zero, taken) = if self.gc.is_large(size) {
                self.allocate_large(size, descriptor)
            } else {
                self.refill(size)
            }?;
            if zeroed && !is_zero {
                // SAFETY: the memory was just handed to this thread.
                unsafe { address.as_ptr::<u8>().write_bytes(0, size) };
            }
            Some((address, taken))
        })
    }

    /// Makes a zeroed object that never moves, and never collects. Its slots may be initialized by plain
    /// stores until the next safepoint.
    ///
    /// # Safety
    /// The descriptor outlives the object, and fits its contents by the next safepoint.
    pub unsafe fn allocate_unmovable(
        self,
        descriptor: &TypeDescriptor,
        len: usize,
        caller: &'static Location<'static>,
    ) -> Result<ObjectRef, AllocError> {
        let Collector { space, cycle, meters, log, .. } = self.gc;
        let (memory, size) = (&space.memory, descriptor.size_for(len).ok_or(AllocError::TooLarge)?);
        log.any_ambiguous.fetch_or(usage(descriptor) == Usage::Conservative, Ordering::Relaxed);
        let small = || {
            let mut lists = space.unmovable.lock();
            let span = lists.take(memory, usage(descriptor), size)?;
            // SAFETY: the hole is ours, and nobody walks its region while we hold the lists.
            let object = unsafe {
                span.start.as_ptr::<u8>().write_bytes(0, size);
                ObjectRef::create(span.start, descriptor, len)
            };
            memory.old_maps(cycle.phase() == Phase::Marking).for_each(|map| map.set_span(span));
            meters.born_old.fetch_add(size, Ordering::Relaxed);
            Some((object, size))
        };
        let object = match self.gc.is_large(size) {
            // SAFETY: the memory is this thread's.
            true => unsafe {
                ObjectRef::create(self.allocate(size, descriptor, true, caller)?, descriptor, len)
            },
            false => self.sampled(size, descriptor, caller, || self.charged(size, small))?,
        };
        self.initialized_old(object);
        Ok(object)
    }

    /// Calls `find`, which also says how many bytes it took from the heap, unless `size` is refused.
    fn charged<R>(self, size: usize, find: impl FnOnce() -> Option<(R, usize)>) -> Result<R, AllocError> {
        let Collector { space, meters, .. } = self.gc;
        if size > space.memory.limit() {
            return Err(AllocError::TooLarge);
        }
        if meters.refusing.load(Ordering::Relaxed) && meters.refusing.swap(false, Ordering::Relaxed) {
            rare!(AllocationRefused);
            return Err(self.fail(size, AllocError::OutOfMemory));
        }
        // The last allocation's share. Slices run tracing code, which must not meet memory with no header.
        self.assist(self.with_local(|local| std::mem::take(&mut local.unpaid)));
        let Some((found, taken)) = find() else {
            rare!(AllocationFailed);
            let starved = meters.starved.load(Ordering::Relaxed);
            return Err(
                self.fail(size, if starved { AllocError::OutOfMemory } else { AllocError::NeedsSafepoint })
            );
        };
        meters.clock.fetch_add(taken as u64, Ordering::Relaxed);
        self.with_local(|local| local.unpaid = taken);
        self.count(taken);
        Ok(found)
    }

    fn fail(self, size: usize, error: AllocError) -> AllocError {
        self.with_local(|local| {
            (local.failed, local.ran_out) = (Some(size), error == AllocError::OutOfMemory)
        });
        self.gc.meters.set_budget(0);
        self.thread.request_poll();
        error
    }

    /// Counts `bytes` toward the next scavenge, and pays for them in collector work.
    pub fn charge(self, bytes: usize) {
        // Off-heap bytes can be declared and dropped without end between two safepoints.
        let bytes = bytes.min(ExternalBytes::MAX.saturating_sub(self.gc.meters.charged()));
        self.count(bytes);
        self.assist(bytes);
    }

    fn count(self, bytes: usize) {
        let meters = &self.gc.meters;
        if meters.charged.fetch_add(bytes, Ordering::Relaxed) + bytes >= meters.budget() {
            self.thread.request_poll();
            self.gc.watch_for_idleness();
        }
    }

    /// The address, whether the memory is zero, and the bytes taken from the heap.
    fn refill(self, size: usize) -> Option<(Address, bool, usize)> {
        let Collector { space, settings, .. } = self.gc;
        let tlh = &self.thread.tlh;
        // No TLH may be able to hold a large object.
        let largest = settings.tlh_size.min(space.memory.regions.max_small());
        let tlh_size = self.with_local(|local| {
            // A pause divides it, and the largest need not be a power of two.
            local.tlh_size = (local.tlh_size * 2).next_multiple_of(WORD).clamp(FIRST_TLH, largest);
            local.tlh_size
        });
        // A TLH with much left in it is kept, and the object is placed on its own.
        let alone = size > tlh_size / 2 || tlh.remaining() > tlh_size / 16;
        let mut span = space.nursery.take(&space.memory, size, if alone { size } else { tlh_size })?;
        let (taken, object) = (span.len(), span.take_front(size));
        if !alone {
            // SAFETY: the nursery gave this thread the span.
            unsafe { tlh.replace(span) };
        }
        Some((object.start, false, taken))
    }

    fn allocate_large(self, size: usize, descriptor: &TypeDescriptor) -> Option<(Address, bool, usize)> {
        let Collector { space, cycle, meters, .. } = self.gc;
        let (memory, regions) = (&space.memory, space.memory.regions);
        let bytes = size.next_multiple_of(regions.size());
        let reserved = self
            .with_local(|local| (local.reserved.len() >= bytes).then(|| local.reserved.take_front(bytes)));
        let extent = reserved.or_else(|| {
            self.cancel_reservation();
            memory.take_run(bytes)
        })?;
        memory.count_large(bytes);
        let (first, count) = (regions.index_of(extent.start), bytes / regions.size());
        if !descriptor.has_slots() && descriptor.drop.is_none() && bytes <= MAX_YOUNG {
            // Plain data starts young, so that a scavenge can free it.
            regions.set_large(first, count, State::YOUNG, Usage::Unmovable);
            space.nursery.add(first);
        } else {
            // Anything else starts old, so that no scavenge has to scan or drop the whole of it.
            regions.set_large(first, count, State::OLD, usage(descriptor));
            if reserved.is_none() {
                memory.log_bits.fill_blocks(extent, true);
            }
            memory.make_large_valid(extent.start, cycle.phase() == Phase::Marking);
            meters.born_old.fetch_add(bytes, Ordering::Relaxed);
        }
        Some((extent.start, reserved.is_some(), bytes))
    }

    /// Says that an object that was born old gets references by initializing stores, which have no barrier.
    pub fn initialized_old(self, object: ObjectRef) {
        if object.descriptor().has_slots() {
            self.log_dirty(Dirty::Object(object));
        }
    }

    /// Sets regions aside for a large object of `size` bytes, and prepares them outside the heap, so that
    /// no collection waits for that. They stay reserved until the next pause.
    pub(super) fn reserve_large(self, size: usize) -> bool {
        let memory = &self.gc.space.memory;
        self.cancel_reservation();
        let Some(extent) = memory.take_run(size) else { return false };
        let no_fork = self.gc.fork_gate.pass();
        self.outside(|| {
            // SAFETY: the regions are ours, and the collector passes over them, since their state is free.
            unsafe { extent.start.as_ptr::<u8>().write_bytes(0, extent.len()) };
            memory.log_bits.fill_blocks(extent, true);
            drop(no_fork);
        });
        self.with_local(|local| local.reserved = extent);
        true
    }

    fn cancel_reservation(self) {
        self.gc.release_reserved(self.with_local(|local| std::mem::take(&mut local.reserved)));
    }
}

impl Collector {
    pub(super) fn release_reserved(&self, reserved: Span) {
        if !reserved.is_empty() {
            rare!(ReservationReleased);
            self.space.memory.log_bits.fill_blocks(reserved, false);
            // SAFETY: reserved regions hold no object.
            unsafe { self.space.memory.give_back(reserved) };
        }
    }
}
