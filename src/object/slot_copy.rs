//! Copying slots that other threads may be reading and writing.

use super::{Address, Slot, Span, WORD};

/// Slots that are loaded before any is stored, so that the loop's own work is spread over a cache line.
const UNROLL: usize = 8;

/// Copies the slots from `from` on into `to`, with no barrier, as `memmove` would. That could tear a word.
///
/// # Safety
/// Both runs are slots, and what is in the first is fit for the second.
#[inline]
pub(crate) unsafe fn copy_slots(from: Address, to: Span) {
    #[inline(always)]
    unsafe fn copy<const N: usize>(from: Address, to: Address, index: usize) {
        // SAFETY: the caller keeps `index + N` within both runs.
        let at = |run: Address, offset: usize| unsafe { Slot::at(run + (index + offset) * WORD) };
        let words: [usize; N] = std::array::from_fn(|offset| at(from, offset).load());
        (0..N).for_each(|offset| at(to, offset).store(words[offset]));
    }
    let (count, to) = (to.len() / WORD, to.start);
    let (lines, rest) = (0..count / UNROLL, count / UNROLL * UNROLL..count);
    // SAFETY: each index is within the runs.
    unsafe {
        if to.0.wrapping_sub(from.0) >= count * WORD {
            lines.for_each(|line| copy::<UNROLL>(from, to, line * UNROLL));
            rest.for_each(|index| copy::<1>(from, to, index));
        } else {
            rest.rev().for_each(|index| copy::<1>(from, to, index));
            lines.rev().for_each(|line| copy::<UNROLL>(from, to, line * UNROLL));
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_copy_within() {
        for (from, to, count) in (0..20 * 20 * 30).map(|case| (case % 20, case / 20 % 20, case / 400)) {
            let mut expected = Vec::from_iter(0..50_usize);
            let mut words = expected.clone();
            expected.copy_within(from..from + count, to);
            let base = Address(words.as_mut_ptr().expose_provenance());
            // SAFETY: both runs lie in the vector.
            unsafe { copy_slots(base + from * WORD, Span::new(base + to * WORD, count * WORD)) };
            assert_eq!(words, expected);
        }
    }
}
