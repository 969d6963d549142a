//! Neighbouring copy caches share the mark-map words at their ends, and neither may lose the other's bits.

use std::ops::Range;

use crate::harness::{check, spawn_with};
use crate::shipped::bits::{fill, find};
use crate::sync::{Arc, AtomicU64};

const BITS: usize = 5 * 64;

/// Each run is written by its own thread, over a map that starts with the opposite of each value.
fn neighbours<const N: usize>(runs: [(Range<usize>, bool); N]) {
    check(None, move || {
        let map = Arc::new([0; BITS / 64].map(AtomicU64::new));
        runs.iter().for_each(|(bits, value)| fill(&*map, bits.clone(), !value));
        let workers = runs.clone().map(|(bits, value)| spawn_with(&map, move |map| fill(map, bits, value)));
        workers.into_iter().for_each(|worker| worker.join().unwrap());

        for (bits, value) in &runs {
            assert_eq!(find(&*map, bits.clone(), !value), bits.end);
        }
        let (start, end) = (runs[0].0.start, runs[N - 1].0.end);
        assert_eq!(find(&*map, 0..start, true), start);
        assert_eq!(find(&*map, end..BITS, true), BITS);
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
