//! A side table with one bit for each word of the heap.

use std::ops::Range;

use super::bits;
use crate::object::{Address, Slot, Span, WORD};
use crate::sync::{AtomicU64, Ordering};

/// Heap bytes that one bitmap word covers.
pub(crate) const BLOCK: usize = 64 * WORD;

/// A view of a table that its [`Space`](super::Space) owns. Every address given lies in that heap.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Bitmap {
    /// Where the table would start if the heap started at zero, which saves the barrier a subtraction.
    bias: usize,
}

#[inline(always)]
fn bit(address: Address) -> usize {
    address.0 / WORD % 64
}

impl Bitmap {
    /// # Safety
    /// `table` has a word for each block of the heap at `heap`, and outlives every copy of the result.
    pub unsafe fn new(table: Address, heap: Address) -> Self {
        Self { bias: table.0.wrapping_sub(heap.0 / BLOCK * WORD) }
    }

    #[inline(always)]
    pub fn word_address(self, address: Address) -> Address {
        Address(self.bias.wrapping_add(address.0 / BLOCK * WORD))
    }

    #[inline(always)]
    pub fn word<'a>(self, address: Address) -> &'a AtomicU64 {
        // SAFETY: the table covers the heap.
        unsafe { &*self.word_address(address).as_ptr() }
    }

    /// The words that cover `span`, and its bits within them.
    #[inline(always)]
    fn view<'a>(self, span: Span) -> (&'a [AtomicU64], Range<usize>) {
        let bits = bit(span.start)..bit(span.start) + span.len() / WORD;
        // SAFETY: the table covers the heap.
        (
            unsafe {
                std::slice::from_raw_parts(self.word_address(span.start).as_ptr(), bits.end.div_ceil(64))
            },
            bits,
        )
    }

    #[inline(always)]
    pub fn get(self, address: Address) -> bool {
        // Relaxed: see `bits::fill`.
        self.word(address).load(Ordering::Relaxed) >> bit(address) & 1 != 0
    }

    #[inline(always)]
    pub fn set(self, address: Address) {
        // Relaxed: see `bits::fill`.
        self.word(address).fetch_or(1 << bit(address), Ordering::Relaxed);
    }

    /// Sets a bit and says whether it was clear.
    pub fn test_and_set(self, address: Address) -> bool {
        // Relaxed: see `bits::fill`.
        self.word(address).fetch_or(1 << bit(address), Ordering::Relaxed) >> bit(address) & 1 == 0
    }

    /// Sets a bit and says whether it was clear. No other thread may be writing the table.
    #[inline(always)]
    pub fn set_alone(self, address: Address) -> bool {
        // Relaxed: there is no other thread.
        let (word, mask) = (self.word(address), 1 << bit(address));
        let before = word.load(Ordering::Relaxed);
        word.store(before | mask, Ordering::Relaxed);
        before & mask == 0
    }

    #[inline(always)]
    pub fn set_span(self, span: Span) {
        let (first, count) = (bit(span.start), span.len() / WORD);
        if first + count < 64 {
            // Relaxed: see `bits::fill`.
            self.word(span.start).fetch_or(((1 << count) - 1) << first, Ordering::Relaxed);
        } else {
            self.fill(span, true);
        }
    }

    pub fn fill(self, span: Span, value: bool) {
        let (words, bits) = self.view(span);
        bits::fill(words, bits, value);
    }

    /// Fills whole blocks that no other thread is using, at the speed of `memset`.
    pub fn fill_blocks(self, span: Span, value: bool) {
        debug_assert!(span.start.0.is_multiple_of(BLOCK) && span.len().is_multiple_of(BLOCK));
        let byte = if value { 0xff } else { 0 };
        // SAFETY: the table covers the heap, and the caller has these words to itself.
        unsafe { self.word_address(span.start).as_ptr::<u64>().write_bytes(byte, span.len() / BLOCK) };
    }

    /// Copies whole blocks that no other thread is using from another table.
    pub fn copy_blocks(self, from: Self, span: Span) {
        debug_assert!(span.start.0.is_multiple_of(BLOCK) && span.len().is_multiple_of(BLOCK));
        let (from, to) = (from.word_address(span.start), self.word_address(span.start));
        // SAFETY: both tables cover the heap, and the caller has these words to itself.
        unsafe { to.as_ptr::<u64>().copy_from(from.as_ptr(), span.len() / BLOCK) };
    }

    /// The first address in `span` whose bit equals `value`, or the span's end.
    #[inline]
    pub fn find(self, span: Span, value: bool) -> Address {
        let (words, bits) = self.view(span);
        span.start + (bits::find(words, bits.clone(), value) - bits.start) * WORD
    }

    /// The maximal runs within `span` whose bits equal `value`.
    pub fn runs(self, mut span: Span, value: bool) -> impl Iterator<Item = Span> {
        std::iter::from_fn(move || {
            span.start = self.find(span, value);
            let run = Span { start: span.start, end: self.find(span, !value) };
            span.start = run.end;
            (!run.is_empty()).then_some(run)
        })
    }

    /// The set bits of whole blocks.
    #[cfg(hosted)]
    pub fn count(self, span: Span) -> usize {
        // Relaxed: see `bits::fill`.
        self.view(span).0.iter().map(|word| word.load(Ordering::Relaxed).count_ones() as usize).sum()
    }

    /// Bytes whose bits are set between the start of `address`'s block and `address`.
    #[inline(always)]
    pub fn bytes_before(self, address: Address) -> usize {
        // Relaxed: see `bits::fill`.
        (self.word(address).load(Ordering::Relaxed) & ((1 << bit(address)) - 1)).count_ones() as usize * WORD
    }

    #[inline(always)]
    pub fn is_armed(self, slot: Slot) -> bool {
        bits::is_armed(self.word(slot.address()), bit(slot.address()))
    }

    #[inline]
    pub fn disarm(self, slot: Slot) -> Option<usize> {
        bits::disarm(self.word(slot.address()), bit(slot.address()), slot.atomic())
    }

    /// Disarms slots of one block, whose values the caller has read. `disarmed` hears of those that were armed.
    #[inline]
    pub fn disarm_all(self, slots: impl Iterator<Item = Slot> + Clone, mut disarmed: impl FnMut(Slot)) {
        let Some(first) = slots.clone().next() else { return };
        let mask = slots.clone().fold(0, |mask, slot| mask | 1 << bit(slot.address()));
        let mut armed = bits::disarm_all(self.word(first.address()), mask);
        for slot in slots {
            if armed >> bit(slot.address()) & 1 != 0 {
                armed &= !(1 << bit(slot.address()));
                disarmed(slot);
            }
        }
    }
}
