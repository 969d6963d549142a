//! The write barrier's inline half, for a slot that is armed: a filter on the value, and a sequential store buffer.
//!
//! A store *matters* if a mark is running, or if its value is young or lies in a region with a remembered set. One
//! that does not leaves its slot armed. One that does is appended to the thread's buffer with the value that it
//! overwrites, by plain stores. The slots are disarmed only when the buffer is drained, a bitmap word at a time.
//!
//! Until then other threads may buffer the same slot, and the one that drains first need not have the value of the
//! mark's snapshot. But whoever stored first has, and a pause drains every buffer. So all overwritten values are
//! greyed, and not only the one whose thread disarms the slot.

use std::cell::{Cell, OnceCell};

use super::{BLOCK, Bitmap, Regions, State};
use crate::object::{ADDRESS_BITS, Address, Slot};
use crate::sync::{AtomicBool, AtomicU8, Ordering};

/// Entries in a buffer, which is then a page.
const CAPACITY: usize = if cfg!(loom) { 2 } else { 256 };
/// Entries between the prefetch of a log word and its use.
const LOOKAHEAD: usize = 16;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Entry {
    slot: usize,
    overwritten: usize,
}

/// One thread's. `raw::fast_paths` publishes the places of all but the last field.
#[repr(C)]
pub(crate) struct StoreBuffer {
    /// Where the next entry goes, and where they end. Both are zero until the first is drained.
    pub top: Cell<Address>,
    pub end: Cell<Address>,
    pub heap_base: Address,
    pub heap_bytes: usize,
    /// The regions' states, and the flags of those that matter.
    pub region_table: Address,
    pub region_shift: u8,
    pub region_mask: u8,
    /// A mark is running. It changes only in a pause, so it is relaxed.
    pub log_all: AtomicBool,
    entries: OnceCell<Box<[Cell<Entry>]>>,
}

impl StoreBuffer {
    pub const ENTRY_SIZE: usize = size_of::<Entry>();

    pub fn new(regions: Regions, marking: bool) -> Self {
        Self {
            top: Cell::default(),
            end: Cell::default(),
            heap_base: regions.base(),
            heap_bytes: regions.reservation().len(),
            region_table: regions.state_table(),
            region_shift: regions.size().ilog2() as u8,
            // An ambiguous word may point into the tail of a young object.
            region_mask: (State::YOUNG | State::TAIL | State::TRACKED).bits(),
            log_all: AtomicBool::new(marking),
            entries: OnceCell::new(),
        }
    }

    pub fn set_marking(&self, marking: bool) {
        self.log_all.store(marking, Ordering::Relaxed);
    }

    /// It ignores tags, so that it serves any tagging and ambiguous words too. An immediate that looks like an
    /// address is only logged for nothing.
    #[inline(always)]
    pub fn matters(&self, word: usize) -> bool {
        let offset = (word & ADDRESS_BITS).wrapping_sub(self.heap_base.0);
        self.log_all.load(Ordering::Relaxed)
            || (offset < self.heap_bytes && {
                // SAFETY: the table has a state for each region of the reservation.
                let state =
                    unsafe { &*self.region_table.as_ptr::<AtomicU8>().add(offset >> self.region_shift) };
                // Relaxed: see `Regions::state`.
                state.load(Ordering::Relaxed) & self.region_mask != 0
            })
    }

    /// Comes before the store to `slot`. False if the buffer is full.
    #[inline(always)]
    pub fn push(&self, slot: Slot) -> bool {
        let top = self.top.get();
        top != self.end.get() && {
            // SAFETY: `top` is below the end of `entries`, which are cells.
            unsafe {
                top.as_ptr::<Entry>().write(Entry { slot: slot.address().0, overwritten: slot.load() })
            };
            self.top.set(top + Self::ENTRY_SIZE);
            true
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.top.get() == self.end.get()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.get().is_none_or(|entries| self.top.get() == Address::of(entries.as_ptr()))
    }

    /// Empties it. `overwritten` hears of every entry, and `disarmed` of each slot that no thread had disarmed.
    pub fn drain(
        &self,
        log_bits: Bitmap,
        mut overwritten: impl FnMut(Slot, usize),
        mut disarmed: impl FnMut(Slot),
    ) {
        let all = self.entries.get_or_init(|| vec![Cell::default(); CAPACITY].into());
        let start = Address::of(all.as_ptr());
        let filled = self.top.replace(start).0.saturating_sub(start.0) / Self::ENTRY_SIZE;
        self.end.set(start + CAPACITY * Self::ENTRY_SIZE);
        // SAFETY: each entry was made from a slot since the last pause.
        let slot_of = |entry: &Cell<Entry>| unsafe { Slot::at(Address(entry.get().slot)) };
        let mut ahead = all[..filled].iter().map(|entry| log_bits.word_address(slot_of(entry).address()));
        ahead.by_ref().take(LOOKAHEAD).for_each(Address::prefetch);
        for block in all[..filled].chunk_by(|a, b| a.get().slot / BLOCK == b.get().slot / BLOCK) {
            ahead.by_ref().take(block.len()).for_each(Address::prefetch);
            block.iter().for_each(|entry| overwritten(slot_of(entry), entry.get().overwritten));
            log_bits.disarm_all(block.iter().map(slot_of), &mut disarmed);
        }
    }
}
