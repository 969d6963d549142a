//! Finding memory for an object that does not fit its thread's TLH.

use std::cell::Cell;

use super::{Barrier, Meters};
use crate::object::{Address, Span, Special, TypeDescriptor, WORD};
use crate::space::{Memory, Space, Tlh, Usage};

const FIRST_TLH: usize = 1024;
/// Freeing a larger object clears too much of the side tables for a pause, so a sweep does it.
const MAX_YOUNG: usize = 32 << 20;
/// A large object is worth packing if its own regions would waste over this part of its size.
const NOTABLE_PART: usize = 16;
/// A pause passes over two small objects, of this many bytes in all, for the work of one logged slot.
const BUFFER_BYTES_PER_WORK: usize = 64;

/// Where an object goes.
struct Placed {
    address: Address,
    is_zero: bool,
    /// The bytes that were taken from the heap.
    taken: usize,
}

impl Placed {
    /// At the front of `span`, which was taken whole.
    fn first_in(span: Span) -> Self {
        Self { address: span.start, is_zero: false, taken: span.len() }
    }
}

/// The hole in which one thread makes objects that never move. It is zeroed.
#[derive(Default)]
pub(crate) struct UnmovableBuffer {
    pub free: Tlh,
    start: Cell<Address>,
}

impl UnmovableBuffer {
    /// Goes on in `next`. What was used of the last hole goes to `used`, and the rest back to `space`. Returns the
    /// bytes of the rest.
    pub(super) fn replace(&self, next: Span, used: &mut Vec<Span>, space: &Space, marking: bool) -> usize {
        let (start, unused) = (self.start.replace(next.start), self.free.swap(next));
        used.extend((start != unused.start).then_some(Span { start, end: unused.start }));
        if !unused.is_empty() {
            space.return_buffer(unused, marking);
        }
        unused.len()
    }
}

pub(crate) struct Allocator<'a> {
    pub barrier: Barrier<'a>,
    pub meters: &'a Meters,
}

impl Allocator<'_> {
    /// Finds `size` bytes, which are zero if `zeroed`, and says how many it took from the heap. The caller creates
    /// the object before its next safepoint.
    pub fn place(
        &self,
        size: usize,
        descriptor: &TypeDescriptor,
        zeroed: bool,
        movable: bool,
    ) -> Option<(Address, usize)> {
        let regions = self.barrier.thread.regions;
        let pack = |usage| regions.is_medium(size).then(|| self.pack(size, descriptor, usage)).flatten();
        let Placed { address, is_zero, taken } = if size > regions.max_small() {
            self.place_large(size, descriptor, movable)
        } else if !movable {
            pack(self.usage(descriptor)).or_else(|| self.refill_unmovable(size, descriptor))
        } else if self.meters.placement().packs_small {
            pack(Usage::Movable).or_else(|| self.refill(size))
        } else {
            self.refill(size).or_else(|| pack(Usage::Movable))
        }?;
        if zeroed && !is_zero {
            // SAFETY: the memory was just handed to this thread.
            unsafe { address.as_ptr::<u8>().write_bytes(0, size) };
        }
        Some((address, taken))
    }

    /// The kind of region for an object that never moves.
    fn usage(&self, descriptor: &TypeDescriptor) -> Usage {
        if descriptor.special != Special::Conservative {
            return Usage::Unmovable;
        }
        self.barrier.log.expect_ambiguous_words();
        Usage::Conservative
    }

    fn refill(&self, size: usize) -> Option<Placed> {
        let Barrier { thread, space, .. } = self.barrier;
        // No TLH may be able to hold a large object.
        let largest =
            (self.meters.tlh_size() / WORD * WORD).clamp(FIRST_TLH, space.memory.regions.max_small());
        let tlh_size = thread.with_local(|local| {
            // A pause divides it, and the largest need not be a power of two.
            local.tlh_size = (local.tlh_size * 2).next_multiple_of(WORD).clamp(FIRST_TLH, largest);
            local.tlh_size
        });
        // A TLH with much left in it is kept, and the object is placed on its own.
        let alone = size > tlh_size / 2 || thread.tlh.remaining() > tlh_size / 16;
        let most = if alone { size } else { tlh_size };
        let young = || space.nursery.take(&space.memory, size, most);
        let old = || {
            let hole = space.take_hole(Usage::Movable, size, most)?;
            rare!(AllocatedInHole);
            self.open(hole);
            thread.with_local(|local| local.buffers.push(hole));
            Some(hole)
        };
        let span =
            if self.meters.placement().holes_first { old().or_else(young) } else { young().or_else(old) }?;
        if !alone {
            // SAFETY: the span was given to this thread.
            unsafe { thread.tlh.replace(Span { start: span.start + size, ..span }) };
        }
        Some(Placed::first_in(span))
    }

    fn refill_unmovable(&self, size: usize, descriptor: &TypeDescriptor) -> Option<Placed> {
        let Barrier { thread, space, mark, .. } = self.barrier;
        let buffer = thread.unmovable_buffer(descriptor);
        // It is too small for a medium object.
        let least = size + WORD * usize::from(descriptor.is_aligned);
        let hole = space.take_hole(self.usage(descriptor), least, least.max(thread.regions.size() / 16))?;
        self.open(hole);
        let unused =
            thread.with_local(|local| buffer.replace(hole, &mut local.buffers, space, mark.blackens()));
        self.meters.refund(unused);
        // SAFETY: the hole was just handed to this thread.
        unsafe { hole.start.as_ptr::<u8>().write_bytes(0, hole.len()) };
        Some(Placed {
            address: buffer.free.bump_for(descriptor, size)?,
            is_zero: true,
            ..Placed::first_in(hole)
        })
    }

    /// Readies a hole for any objects, and counts the work of reading them.
    fn open(&self, hole: Span) {
        self.barrier.space.open_buffer(hole, self.barrier.mark.blackens());
        self.barrier.lengthen_log(hole.len().div_ceil(BUFFER_BYTES_PER_WORK));
    }

    fn pack(&self, size: usize, descriptor: &TypeDescriptor, usage: Usage) -> Option<Placed> {
        // A filler before it could lie in another region than its header.
        let hole = (!descriptor.is_aligned).then(|| self.barrier.space.take_packed(usage, size))??;
        Some(self.place_alone(hole, descriptor))
    }

    /// For an object that fills a hole of old space.
    fn place_alone(&self, hole: Span, descriptor: &TypeDescriptor) -> Placed {
        let Barrier { thread, space, mark, .. } = self.barrier;
        rare!(ObjectPacked);
        space.open_buffer(hole, mark.blackens());
        thread.with_local(|local| local.buffers.push(hole));
        self.barrier.log_bulk(if descriptor.has_slots() { hole.len() / WORD } else { 0 });
        Placed::first_in(hole)
    }

    fn place_large(&self, size: usize, descriptor: &TypeDescriptor, movable: bool) -> Option<Placed> {
        let Barrier { thread, space, .. } = self.barrier;
        // Either way its size keeps it in place.
        let usage = if movable { Usage::Movable } else { self.usage(descriptor) };
        let pack = || {
            let placed = self.pack(size, descriptor, usage)?;
            thread.with_local(|local| local.reserved.release(&space.memory));
            Some(placed)
        };
        let in_hole = || {
            let fits = !descriptor.is_unmovable() && size < thread.regions.size();
            Some(self.place_alone(fits.then(|| space.take_hole_for_large(size))??, descriptor))
        };
        let rounding = thread.regions.rounding(size);
        let is_packed = rounding > size / NOTABLE_PART
            && !thread.with_local(|local| local.reserved.prepared)
            && self.meters.refuses_rounding(space.memory.rounding() + rounding);
        (is_packed.then(pack).flatten())
            .or_else(|| self.place_in_own_regions(size, descriptor))
            .or_else(pack)
            .or_else(in_hole)
    }

    fn place_in_own_regions(&self, size: usize, descriptor: &TypeDescriptor) -> Option<Placed> {
        let Barrier { thread, space, mark, .. } = self.barrier;
        let (memory, bytes) = (&space.memory, size.next_multiple_of(thread.regions.size()));
        let (extent, prepared) = match thread.with_local(|local| local.reserved.take(bytes)) {
            Some(Reserved { span, prepared: true }) => (span, true),
            Some(Reserved { span, prepared: false }) => (memory.redeem(span), false),
            None => {
                thread.with_local(|local| local.reserved.release(memory));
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
            space.new_young_large(extent, size, descriptor.has_slots());
        } else {
            space.new_old_large(extent, size, self.usage(descriptor), mark.blackens());
            self.meters.count_born_old(bytes);
        }
        Some(Placed { is_zero: prepared, ..Placed::first_in(extent) })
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
