//! Operations on bitmap words that several threads share.

use std::ops::Range;

use crate::sync::{AtomicU64, AtomicUsize, Ordering};

/// Sets or clears a run of bits that belongs to the caller. Only the words at its two ends can hold
/// another thread's bits, so only those are written atomically.
#[inline]
pub(crate) fn fill(words: &[AtomicU64], bits: Range<usize>, value: bool) {
    // Relaxed: a safepoint or the end of a job comes between these writes and whoever relies on them.
    let merge = |word: &AtomicU64, mask: u64| match value {
        true => word.fetch_or(mask, Ordering::Relaxed),
        false => word.fetch_and(!mask, Ordering::Relaxed),
    };
    if bits.is_empty() {
        return;
    }
    let (first, last) = (bits.start / 64, (bits.end - 1) / 64);
    let (head, tail) = (!0 << (bits.start % 64), !0 >> (63 - (bits.end - 1) % 64));
    if first == last {
        merge(&words[first], head & tail);
        return;
    }
    merge(&words[first], head);
    for word in &words[first + 1..last] {
        word.store(if value { !0 } else { 0 }, Ordering::Relaxed);
    }
    merge(&words[last], tail);
}

/// The first bit in the range that equals `value`, or the range's end.
#[inline]
pub(crate) fn find(words: &[AtomicU64], bits: Range<usize>, value: bool) -> usize {
    let flip = if value { 0 } else { !0 };
    let mut at = bits.start;
    while at < bits.end {
        // Relaxed: see `fill`.
        let word = (words[at / 64].load(Ordering::Relaxed) ^ flip) >> (at % 64);
        if word != 0 {
            return bits.end.min(at + word.trailing_zeros() as usize);
        }
        at = (at / 64 + 1) * 64;
    }
    bits.end
}

/// The write barrier's fast path: whether the slot is old and has not been logged since the last pause.
#[inline(always)]
pub(crate) fn is_armed(log_word: &AtomicU64, bit: usize) -> bool {
    // Acquire: pairs with `disarm`, so that our store cannot overtake the logger's read of the slot.
    let word = log_word.load(Ordering::Acquire);
    // The nursery's words are all zero, so most stores never work out their bit.
    word != 0 && {
        std::hint::cold_path();
        word >> bit & 1 != 0
    }
}

/// The write barrier's slow path. Of the threads that race on a slot's first store, exactly one gets the
/// value that the slot held at the last pause, and it must log the slot.
#[inline]
pub(crate) fn disarm(log_word: &AtomicU64, bit: usize, slot: &AtomicUsize) -> Option<usize> {
    // Acquire: pairs with the store of that value, since the marker will follow it.
    let previous = slot.load(Ordering::Acquire);
    delay!(Disarm);
    // Release: pairs with `is_armed`. Acquire: a loser pairs with the winner in the same way.
    (log_word.fetch_and(!(1 << bit), Ordering::AcqRel) >> bit & 1 != 0).then_some(previous)
}

/// Clears the bits of `mask`, and returns those that were set.
#[inline]
pub(crate) fn disarm_all(log_word: &AtomicU64, mask: u64) -> u64 {
    delay!(Disarm);
    // Release: pairs with `is_armed`, so that no other thread's store overtakes our reads of the slots.
    log_word.fetch_and(!mask, Ordering::Release) & mask
}
