//! A marker's private cache of mark-map words.
//!
//! An atomic write costs as much as marking an object, and neighbours are mostly marked at about the same time.
//! So their bits are gathered here, and written once for each word.

use super::{BLOCK, Bitmap};
use crate::object::{Address, Span, WORD};
use crate::sync::Ordering;

const ENTRIES: usize = 64;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The address divided by `BLOCK`.
    block: usize,
    bits: u64,
}

/// Other threads see a mark only after [`Self::flush`], and until then may mark the object too.
pub(crate) struct PendingMarks {
    map: Bitmap,
    entries: [Entry; ENTRIES],
    /// Bit `i` is set if entry `i` may have bits.
    used: u64,
}

impl PendingMarks {
    pub fn new(map: Bitmap) -> Self {
        Self { map, entries: [Entry::default(); ENTRIES], used: 0 }
    }

    /// The bits of the block around `address` that are set, here or in the map.
    #[inline(always)]
    pub fn word(&self, address: Address) -> u64 {
        let entry = self.entries[address.0 / BLOCK % ENTRIES];
        // Relaxed: see `bits::fill`.
        self.map.word(address).load(Ordering::Relaxed)
            | if entry.block == address.0 / BLOCK { entry.bits } else { 0 }
    }

    /// Sets bits of the block around `address`.
    #[inline(always)]
    pub fn set(&mut self, address: Address, bits: u64) {
        let block = address.0 / BLOCK;
        let entry = &mut self.entries[block % ENTRIES];
        if entry.block == block {
            entry.bits |= bits;
        } else {
            write(self.map, std::mem::replace(entry, Entry { block, bits }));
            self.used |= 1 << (block % ENTRIES);
        }
    }

    /// Sets the bits of an object that runs past its first block, apart from those in that block.
    #[inline]
    pub fn set_overhang(&mut self, object: Span) {
        let last = Address(object.end.0 - WORD);
        for block in object.start.0 / BLOCK + 1..last.0 / BLOCK {
            // Relaxed: see `bits::fill`. No other object has bits in these words.
            self.map.word(Address(block * BLOCK)).store(!0, Ordering::Relaxed);
        }
        self.set(last, !0 >> (63 - last.0 / WORD % 64));
    }

    pub fn flush(&mut self) {
        while self.used != 0 {
            write(self.map, std::mem::take(&mut self.entries[self.used.trailing_zeros() as usize]));
            self.used &= self.used - 1;
        }
    }
}

#[inline(always)]
fn write(map: Bitmap, entry: Entry) {
    if entry.bits != 0 {
        // Relaxed: see `bits::fill`.
        map.word(Address(entry.block * BLOCK)).fetch_or(entry.bits, Ordering::Relaxed);
    }
}
