//! The tables that a host's write barrier reads and marks. [`Barrier`] says how.
//!
//! Mutators mark them with plain stores, so the collector reads and clears them only in pauses.

use std::io;
use std::ops::Range;

use super::{RegionIndex, Regions, Space, State};
use crate::object::{Address, CACHE_LINE, Slot, Span, WORD};
use crate::os::Mapping;
use crate::sync::{AtomicU8, Ordering};

/// Heap bytes to a card's bit, to a byte of eight cards, to a bundle's byte, and to a byte of the write watch.
pub(crate) const CARD: usize = 256;
const CARD_BYTE: usize = 8 * CARD;
const BUNDLE: usize = 2 << 20;
pub(crate) const PAGE: usize = 4096;

/// The ranks of young regions, and of the old ones that are not about to be evacuated.
const YOUNG_RANK: u8 = 0;
pub(crate) const LAST_RANK: u8 = u8::MAX;
/// Cards between a prefetch and its use.
const LOOKAHEAD: usize = 6;

/// What a host's barrier does after each store of a reference `value`, that lies in `heap`, to the `slot` of an object:
///
/// ```text
/// if the write watch is on:  pages[slot >> 12] = 255
/// if ranks[value >> region_shift] < ranks[slot >> region_shift]:
///     cards[slot >> 11] |= 1 << (slot >> 8 & 7)        # atomically
///     bundles[slot >> 21] = 255
/// ```
///
/// It may mark more than that. No suspension comes between the store and the marks. Each table is given by the address
/// that its entry for address zero would have.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the steps above name each")]
pub struct Barrier {
    pub heap: Range<usize>,
    pub region_shift: u32,
    pub ranks: usize,
    pub cards: usize,
    pub bundles: usize,
    pub pages: usize,
}

impl Regions {
    fn rank_byte<'a>(self, region: RegionIndex) -> &'a AtomicU8 {
        // SAFETY: a byte for each region follows the states.
        unsafe { &*(self.state_table() + self.reservation().len() / self.size() + region.get()).as_ptr() }
    }

    // Ranks are relaxed, as states are.

    pub fn rank(self, region: RegionIndex) -> u8 {
        self.rank_byte(region).load(Ordering::Relaxed)
    }

    pub fn set_rank(self, region: RegionIndex, rank: u8) {
        self.rank_byte(region).store(rank, Ordering::Relaxed);
    }

    /// Follows each change of state. A large object's first region sets the ranks of its tails.
    pub(super) fn reset_rank(self, region: RegionIndex) {
        let rank = if self.state(region).any(State::YOUNG) { YOUNG_RANK } else { LAST_RANK };
        self.under(self.extent(region)).for_each(|region| self.set_rank(region, rank));
    }
}

/// A byte for each `UNIT` bytes of the heap.
struct Table<const UNIT: usize> {
    bytes: Mapping,
    heap: Address,
}

impl<const UNIT: usize> Table<UNIT> {
    fn new(heap: Span) -> io::Result<Self> {
        Ok(Self { bytes: Mapping::new(heap.len().div_ceil(UNIT) + WORD)?, heap: heap.start })
    }

    fn biased(&self) -> usize {
        self.bytes.base().wrapping_sub(self.heap.0 / UNIT)
    }

    fn byte(&self, address: Address) -> *mut u8 {
        Address(self.bytes.base() + (address - self.heap) / UNIT).as_ptr()
    }

    /// Clears the marked bytes of `span`, and shows each with the address that it stands for.
    ///
    /// # Safety
    /// The host is suspended, and the span starts at a multiple of eight units.
    unsafe fn take(&self, span: Span, mut each: impl FnMut(Address, u8)) {
        for start in (span.start.0..span.end.0).step_by(WORD * UNIT).map(Address) {
            // SAFETY: the table covers the heap and a word more, and nobody else is using it.
            let word = unsafe { &mut *self.byte(start).cast::<[u8; WORD]>() };
            if *word != [0; WORD] {
                let marked = std::mem::take(word).into_iter().enumerate().filter(|&(_, byte)| byte != 0);
                marked.for_each(|(index, byte)| each(start + index * UNIT, byte));
            }
        }
    }
}

pub(crate) struct Cards {
    cards: Table<CARD_BYTE>,
    bundles: Table<BUNDLE>,
    pages: Table<PAGE>,
}

impl Cards {
    pub fn new(regions: Regions) -> io::Result<Self> {
        let heap = regions.reservation();
        Ok(Self { cards: Table::new(heap)?, bundles: Table::new(heap)?, pages: Table::new(heap)? })
    }
}

/// Each `unsafe` method here needs the host to be suspended.
impl Space {
    pub fn barrier(&self) -> Barrier {
        let (regions, Cards { cards, bundles, pages }) = (self.memory.regions, &self.cards);
        let (heap, region_shift) = (regions.reservation(), regions.size().ilog2());
        Barrier {
            heap: heap.start.0..heap.end.0,
            region_shift,
            ranks: Address::of(regions.rank_byte(RegionIndex(0)))
                .0
                .wrapping_sub(heap.start.0 >> region_shift),
            cards: cards.biased(),
            bundles: bundles.biased(),
            pages: pages.biased(),
        }
    }

    fn in_use(&self) -> Span {
        Span::new(self.memory.regions.base(), self.memory.all_regions().count() * self.memory.regions.size())
    }

    #[inline]
    fn is_old_at(&self, address: Address) -> bool {
        let regions = self.memory.regions;
        regions.state_at(regions.mark_address(address)).any(State::OLD)
    }

    /// Cleans all cards, and returns those of old regions that were dirty, in order.
    ///
    /// # Safety
    /// See above.
    pub unsafe fn take_cards(&self) -> Vec<Address> {
        let mut dirty = Vec::new();
        let mut add = |start: Address, bits: u8| {
            if self.is_old_at(start) {
                dirty.extend((0..8).filter(|bit| bits >> bit & 1 != 0).map(|bit| start + bit * CARD));
            }
        };
        // SAFETY: the caller's promise, and the heap is aligned to a bundle.
        unsafe {
            self.cards
                .bundles
                .take(self.in_use(), |bundle, _| self.cards.cards.take(Span::new(bundle, BUNDLE), &mut add));
        }
        dirty
    }

    /// # Safety
    /// See above.
    #[inline]
    pub unsafe fn mark_card(&self, slot: Slot) {
        let at = slot.address();
        // SAFETY: the tables cover the heap, and nobody else is using them.
        unsafe {
            *self.cards.cards.byte(at) |= 1 << (at.0 / CARD % 8);
            *self.cards.bundles.byte(at) = u8::MAX;
        }
    }

    /// # Safety
    /// See above.
    pub unsafe fn has_dirty_card(&self, slot: Slot) -> bool {
        let at = slot.address();
        // SAFETY: as in `mark_card`.
        unsafe {
            *self.cards.cards.byte(at) >> (at.0 / CARD % 8) & 1 != 0 && *self.cards.bundles.byte(at) != 0
        }
    }

    /// Clears the write watch, and returns the pages of old regions that were written.
    ///
    /// # Safety
    /// See above.
    pub unsafe fn take_pages(&self) -> Vec<Address> {
        let mut written = Vec::new();
        // SAFETY: the caller's promise.
        unsafe {
            self.cards
                .pages
                .take(self.in_use(), |page, _| written.extend(self.is_old_at(page).then_some(page)))
        };
        written
    }

    /// Forgets the writes to the nursery, where no object is marked yet.
    ///
    /// # Safety
    /// See above.
    pub unsafe fn forget_young_pages(&self) {
        for region in self.nursery.regions() {
            // SAFETY: the caller's promise, and a region has at least eight pages.
            unsafe { self.cards.pages.take(self.memory.regions.extent(region), |_, _| {}) };
        }
    }

    /// Adds the slots in these cards that refer to young objects, or into regions with remembered sets.
    ///
    /// Every word is first taken for a slot. Few pass that test, and only for those is the object looked for.
    pub fn find_slots(&self, cards: &[Address], slots: &mut Vec<Slot>) {
        let (memory, regions) = (&self.memory, self.memory.regions);
        for (index, &card) in cards.iter().enumerate() {
            if let Some(&later) = cards.get(index + LOOKAHEAD) {
                (0..CARD / CACHE_LINE).for_each(|line| (later + line * CACHE_LINE).prefetch());
                memory.old_maps(false).for_each(|map| map.word_address(later).prefetch());
            }
            // SAFETY: the words are only read, and one is used only once it is known to be a slot.
            let words = unsafe { Span::new(card, CARD).slots() };
            let mut selected = regions.select(words, State::YOUNG | State::TRACKED);
            while selected != 0 {
                let address = card + selected.trailing_zeros() as usize * WORD;
                selected &= selected - 1;
                slots.extend(self.old_slot_at(address));
            }
        }
    }
}
