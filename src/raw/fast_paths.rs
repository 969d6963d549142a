//! Allocation, the write barrier and the safepoint poll, as constants for a JIT to emit.
//!
//! `thread` is [`RawMutator::as_ptr`]. Each slow path is a call back into the runtime, which gets its mutator from
//! [`RawMutator::current`].
//!
//! ```text
//! poll:      if load_u8(thread + STATUS_OFFSET) != STATUS_RUNNING: call safepoint
//!
//! allocate:  object = load(thread + TLH_TOP_OFFSET)              # size and header from `inline_header`
//!            if object + size > load(thread + TLH_END_OFFSET): call alloc
//!            store(thread + TLH_TOP_OFFSET, object + size)
//!            prefetch(object + PREFETCH_DISTANCE)               # optional; once for each 64 bytes of size
//!            store(object, header); for an array, store(object + LENGTH_OFFSET, length)
//!            store a value in every slot: the memory is not zero
//!
//! write:     bits = load_acquire(load(thread + LOG_TABLE_OFFSET) + (slot >> LOG_BLOCK_SHIFT) * 8)
//!            if bits >> ((slot >> LOG_BIT_SHIFT) & 63) & 1:
//!                in version 1: call barrier
//!                in version 2: filter, which can be out of line
//!            store_release(slot, value)
//!
//! filter:    if load_u8(thread + LOG_ALL_OFFSET) == 0:
//!                offset = (value & ADDRESS_MASK) - load(thread + HEAP_BASE_OFFSET)
//!                if offset >= load(thread + HEAP_BYTES_OFFSET): return          # unsigned
//!                region = offset >> load_u8(thread + REGION_SHIFT_OFFSET)
//!                state = load_u8(load(thread + REGION_TABLE_OFFSET) + region)
//!                if state & load_u8(thread + REGION_MASK_OFFSET) == 0: return
//!            entry = load(thread + BUFFER_TOP_OFFSET)
//!            if entry == load(thread + BUFFER_END_OFFSET): call barrier, and return
//!            store(entry, slot); store(entry + 8, load_acquire(slot))
//!            store(thread + BUFFER_TOP_OFFSET, entry + BUFFER_ENTRY_SIZE)
//! ```
//!
//! Version 1 makes a call and an atomic update for the first store to each old slot after a pause. Version 2 makes
//! none for a store that the collector need not hear of, and one call for each few hundred of the others. Code of both
//! versions can share a heap, and a slot. No safepoint may come between the steps of a write.
//!
//! What is at `LOG_TABLE_OFFSET` and at the `HEAP_` and `REGION_` offsets is the same for every thread of a heap and
//! never changes, so it may be an immediate. The rest may change in any call of the library.
//!
//! ```
//! use coppice_gc::raw::fast_paths::*;
//! use coppice_gc::raw::{ObjectRef, RawHeap, TypeDescriptor};
//!
//! let heap = RawHeap::new(coppice_gc::Config::default().ignore_env())?;
//! let number = heap.define(TypeDescriptor::record("Number", 8)?);
//! let (header, size) = (number.inline_header().unwrap(), number.size_for(0).unwrap());
//! heap.enter(|m| unsafe {
//!     m.alloc(number, 0).unwrap(); // The slow path, which gets the thread a TLH.
//!     let [top, end] = [TLH_TOP_OFFSET, TLH_END_OFFSET].map(|at| m.as_ptr().add(at).cast::<*mut usize>());
//!     assert!((*top).byte_add(size) <= *end);
//!     let new = top.replace((*top).byte_add(size));
//!     new.copy_from([header, 42].as_ptr(), 2);
//!
//!     let root = m.root(ObjectRef::from_word(new.addr()).unwrap());
//!     m.collect(coppice_gc::CollectionKind::Full);
//!     assert_eq!(root.get(m).as_ptr(8).cast::<usize>().read(), 42);
//! });
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// The C header takes its constants from this file, so they are literals. The steps above are also written out in
// `capi/src/inline.h`. A released version never changes.

use std::mem::offset_of;

use super::{RawMutator, TypeDescriptor};
use crate::collect::{MutatorState, MutatorThread};
use crate::object::{ADDRESS_BITS, Address, STREAM_AHEAD, Special, WORD, header};
use crate::space::{BLOCK, StoreBuffer, Tlh};

/// The first version of the fast paths. Code that was compiled for it runs with every later library.
pub const FAST_PATH_VERSION: u32 = 1;
/// The latest version. Code that was compiled for a later one must not run.
pub const LATEST_FAST_PATH_VERSION: u32 = 2;
/// The offset of the thread's status byte.
pub const STATUS_OFFSET: usize = 0;
/// The status with which a poll has nothing to do.
pub const STATUS_RUNNING: u8 = 1;
/// The offset of the address of the thread's next object.
pub const TLH_TOP_OFFSET: usize = 8;
/// The offset of the address that its objects may reach up to.
pub const TLH_END_OFFSET: usize = 16;
/// How far past a new object to prefetch. It is only a hint, so it can change within a version.
pub const PREFETCH_DISTANCE: usize = 2048;
/// The offset of the address that the table of log bits would have if the heap started at zero.
pub const LOG_TABLE_OFFSET: usize = 24;
/// Shifts a slot's address to the index of its 64-bit word in that table.
pub const LOG_BLOCK_SHIFT: u32 = 9;
/// Shifts a slot's address so that the low six bits are its bit's number in that word.
pub const LOG_BIT_SHIFT: u32 = 3;
/// The offset of the address of the next entry in the thread's store buffer. It and the next nine are of version 2.
pub const BUFFER_TOP_OFFSET: usize = 32;
/// The offset of the address at which the buffer is full.
pub const BUFFER_END_OFFSET: usize = 40;
/// An entry is a slot's address, and then the word that the store overwrites.
pub const BUFFER_ENTRY_SIZE: usize = 16;
/// The offset of the heap's lowest address.
pub const HEAP_BASE_OFFSET: usize = 48;
/// The offset of the size of its range of addresses.
pub const HEAP_BYTES_OFFSET: usize = 56;
/// The offset of the address of a table that has a byte for each region.
pub const REGION_TABLE_OFFSET: usize = 64;
/// The offset of a byte that shifts an offset in the heap to an index in that table.
pub const REGION_SHIFT_OFFSET: usize = 72;
/// The offset of a byte with the flags of those regions into which a stored reference must be logged.
pub const REGION_MASK_OFFSET: usize = 73;
/// The offset of a byte that is not zero while every store must be logged.
pub const LOG_ALL_OFFSET: usize = 74;
/// The bits of a tagged reference that are its address.
pub const ADDRESS_MASK: usize = 0x0000_FFFF_FFFF_FFF8;
/// The offset of an array's length from its header.
pub const LENGTH_OFFSET: usize = 8;
/// The bits of a header that the collector changes. The others are the address of the type's descriptor.
pub const HEADER_FLAGS: usize = 255;
/// Every object's address and size is a multiple of this.
pub const OBJECT_ALIGNMENT: usize = 8;

const _: () = {
    let tlh = MutatorThread::DATA_OFFSET + offset_of!(MutatorState, tlh);
    assert!(STATUS_OFFSET == MutatorThread::STATUS_OFFSET && STATUS_RUNNING == MutatorThread::UNDISTURBED);
    assert!(TLH_TOP_OFFSET == tlh + Tlh::TOP_OFFSET && TLH_END_OFFSET == tlh + Tlh::END_OFFSET);
    assert!(LOG_TABLE_OFFSET == MutatorThread::DATA_OFFSET + offset_of!(MutatorState, log_bits));
    let buffer = MutatorThread::DATA_OFFSET + offset_of!(MutatorState, store_buffer);
    assert!(BUFFER_TOP_OFFSET == buffer + offset_of!(StoreBuffer, top));
    assert!(BUFFER_END_OFFSET == buffer + offset_of!(StoreBuffer, end));
    assert!(HEAP_BASE_OFFSET == buffer + offset_of!(StoreBuffer, heap_base));
    assert!(HEAP_BYTES_OFFSET == buffer + offset_of!(StoreBuffer, heap_bytes));
    assert!(REGION_TABLE_OFFSET == buffer + offset_of!(StoreBuffer, region_table));
    assert!(REGION_SHIFT_OFFSET == buffer + offset_of!(StoreBuffer, region_shift));
    assert!(REGION_MASK_OFFSET == buffer + offset_of!(StoreBuffer, region_mask));
    assert!(LOG_ALL_OFFSET == buffer + offset_of!(StoreBuffer, log_all));
    assert!(BUFFER_ENTRY_SIZE == StoreBuffer::ENTRY_SIZE && ADDRESS_MASK == ADDRESS_BITS);
    assert!(1 << LOG_BLOCK_SHIFT == BLOCK && 1 << LOG_BIT_SHIFT == WORD);
    assert!(LENGTH_OFFSET == WORD && OBJECT_ALIGNMENT == WORD && PREFETCH_DISTANCE == STREAM_AHEAD);
    assert!(HEADER_FLAGS == header::FLAGS && HEADER_FLAGS < align_of::<TypeDescriptor>());
};

impl RawMutator {
    /// The thread's record, which the offsets of [`fast_paths`](self) count from. It is valid until the thread
    /// leaves the heap, and may not be used while the thread is blocking.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::from_ref(self.inside().thread.record()).cast_mut().cast()
    }
}

impl TypeDescriptor {
    /// The header of a new object, if compiled code may allocate this type. It may not if the type has a
    /// finalizer or is conservative. Ask the descriptor that [`define`](super::RawHeap::define) returned, and take
    /// the size from [`Self::size_for`].
    pub fn inline_header(&self) -> Option<usize> {
        (self.special == Special::None && !self.is_aligned && self.finalizer.is_none() && self.drop.is_none())
            .then(|| Address::of(self).0)
    }
}
