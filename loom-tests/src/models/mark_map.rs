//! Neighbouring copy caches share the mark-map words at their ends, and neither may lose the other's bits.

use std::ops::Range;

use crate::harness::{EITHER, check, check_turns, race, spawn_with};
use crate::object::{Address, Span, WORD};
use crate::observe::{arrivals, arrive};
use crate::space::{Bitmap, PendingMarks};
use crate::sync::{Arc, AtomicU64};

const BITS: usize = 5 * 64;

type Words = [AtomicU64; BITS / 64];

/// The map of a heap at address zero.
fn bitmap(words: &Words) -> Bitmap {
    // SAFETY: the models stay within `BITS`, and keep the words until their threads have ended.
    unsafe { Bitmap::new(Address::of(words), Address(0)) }
}

fn span(bits: Range<usize>) -> Span {
    Span::new(Address(bits.start * WORD), bits.len() * WORD)
}

/// Each run is written by its own thread, over a map that starts with the opposite of each value. The outcome
/// is which thread finished first.
fn neighbours<const N: usize>(runs: [(Range<usize>, bool); N]) {
    check(None, 0..N, move || {
        let words = Arc::new(Words::default());
        let (map, runs) = (bitmap(&words), runs.clone().map(|(bits, value)| (span(bits), value)));
        runs.iter().for_each(|&(run, value)| map.fill(run, !value));
        let write = move |run, value| if value { map.set_span(run) } else { map.fill(run, false) };
        let workers = runs.map(|(run, value)| {
            spawn_with(&words, move |_| {
                write(run, value);
                arrive();
            })
        });
        let threads = workers.each_ref().map(|worker| worker.thread().id());
        workers.into_iter().for_each(|worker| worker.join().unwrap());

        for (run, value) in runs {
            assert_eq!(map.find(run, !value), run.end);
        }
        let (all, start, end) = (span(0..BITS), runs[0].0.start, runs[N - 1].0.end);
        assert_eq!(map.find(Span { end: start, ..all }, true), start);
        assert_eq!(map.find(Span { start: end, ..all }, true), all.end);
        let first = arrivals()[0];
        threads.iter().position(|&thread| thread == first).unwrap()
    });
}

#[test]
fn two_caches_meet_inside_a_word() {
    neighbours([(10..150, true), (150..300, true)]);
}

#[test]
fn one_sets_while_its_neighbour_clears() {
    neighbours([(10..150, true), (150..300, false)]);
}

#[test]
fn a_small_cache_between_two_others_in_one_word() {
    neighbours([(10..70, true), (70..90, true), (90..200, true)]);
}

/// Reference objects are counted, so only one marker may go on with each.
#[test]
fn one_of_two_markers_claims_an_object() {
    check(None, EITHER, || {
        let words = Arc::new(Words::default());
        let claim = |words: &Words| bitmap(words).test_and_set(Address(WORD));
        let other = spawn_with(&words, claim);
        let mine = claim(&words);
        assert_ne!(mine, other.join().unwrap());
        mine
    });
}

/// Both markers reach a long object, and one of its neighbours each. They write only as they flush.
/// Block zero is left out: no real heap has it, so it stands for an empty entry. The outcome is which of
/// them found the long object unmarked.
#[test]
fn two_markers_gather_bits_of_the_same_words() {
    check_turns(None, [[true, true], [true, false], [false, true]], |first| {
        let words = Arc::new(Words::default());
        let mark = |words: &Words, neighbour: usize| {
            let (mut marks, long) = (PendingMarks::new(bitmap(words)), span(124..194));
            let unmarked = marks.word(long.start) >> 60 == 0;
            if unmarked {
                marks.set(long.start, !0 << 60);
                marks.set_overhang(long);
            }
            marks.set(Address(neighbour * WORD), 1 << (neighbour % 64));
            marks.flush();
            unmarked
        };
        let found = race(first, &words, move |words, me| mark(words, [194, 123][me]));
        assert!(bitmap(&words).runs(span(0..BITS), true).eq([span(123..195)]));
        found
    });
}
