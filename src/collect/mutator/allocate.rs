//! Finding memory for an object that does not fit its thread's TLH.

use std::fmt;

use super::{Meters, Running};
use crate::collect::remembered::BarrierLog;
use crate::object::{Address, ObjectRef, Span, Special, TypeDescriptor, WORD};
use crate::space::{Memory, Space, Usage};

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

pub(crate) struct Allocator<'a> {
    pub thread: Running<'a>,
    pub space: &'a Space,
    pub meters: &'a Meters,
    pub log: &'a BarrierLog,
    /// A mark is running, so what is born old is black.
    pub marking: bool,
}

/// Each method that finds memory also says how many bytes it took from the heap.
impl Allocator<'_> {
    /// The caller creates the object before its next safepoint.
    pub fn place(&self, size: usize, descriptor: &TypeDescriptor, zeroed: bool) -> Option<(Address, usize)> {
        let large = size > self.space.memory.regions.max_small();
        let (address, is_zero, taken) =
            if large { self.place_large(size, descriptor) } else { self.refill(size) }?;
        if zeroed && !is_zero {
            // SAFETY: the memory was just handed to this thread.
            unsafe { address.as_ptr::<u8>().write_bytes(0, size) };
        }
        Some((address, taken))
    }

    /// Makes a small, zeroed object of `size` bytes that never moves.
    ///
    /// # Safety
    /// The descriptor outlives the object, and `size` is what it needs for `len` elements.
    pub unsafe fn create_unmovable(
        &self,
        descriptor: &TypeDescriptor,
        len: usize,
        size: usize,
    ) -> Option<(ObjectRef, usize)> {
        let (memory, mut lists) = (&self.space.memory, self.space.unmovable.lock());
        let span = lists.take(memory, self.usage(descriptor), size)?;
        // SAFETY: the hole is ours, and nobody walks its region while we hold the lists.
        let object = unsafe {
            span.start.as_ptr::<u8>().write_bytes(0, size);
            ObjectRef::create(span.start, descriptor, len)
        };
        memory.old_maps(self.marking).for_each(|map| map.set_span(span));
        self.meters.count_born_old(size);
        Some((object, size))
    }

    /// The kind of region for an object that never moves.
    fn usage(&self, descriptor: &TypeDescriptor) -> Usage {
        if descriptor.special != Special::Conservative {
            return Usage::Unmovable;
        }
        self.log.expect_ambiguous_words();
        Usage::Conservative
    }

    /// The address, whether the memory is zero, and the bytes taken from the heap.
    fn refill(&self, size: usize) -> Option<(Address, bool, usize)> {
        let (space, tlh) = (self.space, &self.thread.tlh);
        // No TLH may be able to hold a large object.
        let largest =
            (self.meters.tlh_size() / WORD * WORD).clamp(FIRST_TLH, space.memory.regions.max_small());
        let tlh_size = self.thread.with_local(|local| {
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

    fn place_large(&self, size: usize, descriptor: &TypeDescriptor) -> Option<(Address, bool, usize)> {
        let (space, memory) = (self.space, &self.space.memory);
        let bytes = size.next_multiple_of(memory.regions.size());
        let (extent, prepared) = match self.thread.with_local(|local| local.reserved.take(bytes)) {
            Some(Reserved { span, prepared: true }) => (span, true),
            Some(Reserved { span, prepared: false }) => (memory.redeem(span), false),
            None => {
                self.thread.with_local(|local| local.reserved.release(memory));
                (memory.take_run(bytes)?, false)
            }
        };
        self.meters.count_large(bytes);
        // A scavenge that reaches it has to scan the whole of it, and one that does not has to drop the whole.
        let most =
            if descriptor.has_slots() { self.meters.largest_young().min(MAX_YOUNG) } else { MAX_YOUNG };
        let young = bytes <= most && descriptor.drop.is_none() && descriptor.special != Special::Conservative;
        if prepared == young {
            memory.log_bits.fill_blocks(extent, !young);
        }
        if young {
            space.new_young_large(extent, descriptor.has_slots());
        } else {
            space.new_old_large(extent, self.usage(descriptor), self.marking);
            self.meters.count_born_old(bytes);
        }
        Some((extent.start, prepared, bytes))
    }
}

/// Free regions that one thread has taken for large objects.
#[derive(Default)]
pub(crate) struct Reserved {
    pub span: Span,
    /// They are zeroed and armed. Otherwise they are only [held](Memory::hold_run).
    pub prepared: bool,
}

impl Reserved {
    fn take(&mut self, bytes: usize) -> Option<Self> {
        (self.span.len() >= bytes)
            .then(|| Self { span: self.span.take_front(bytes), prepared: self.prepared })
    }

    pub fn release(&mut self, memory: &Memory) {
        let Self { span, prepared } = std::mem::take(self);
        rare!(ReservationReleased, !span.is_empty());
        match prepared {
            _ if span.is_empty() => {}
            false => memory.let_go(span),
            true => {
                memory.log_bits.fill_blocks(span, false);
                // SAFETY: reserved regions hold no object.
                unsafe { memory.give_back(span) };
            }
        }
    }
}
