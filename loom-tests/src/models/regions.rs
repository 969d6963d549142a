//! A region has one owner at a time, who sees all that the last one did, and keeps its pages meanwhile.

use crate::harness::{EITHER, check, combinations, spawn_with};
use crate::heap::{Heap, REGION};
use crate::object::Span;
use crate::observe::{arrive, arrived_first};
use crate::space::{Side, State, TENURE};
use crate::sync::Arc;

impl Heap {
    fn write(&self, extent: Span) {
        (0..extent.len()).step_by(REGION).for_each(|offset| self.contents(extent.start + offset).bump());
    }

    fn free(&self, extent: Span) {
        self.write(extent);
        // SAFETY: the caller took it.
        unsafe { self.memory.give_back(extent) };
    }

    fn fill_young(&self) -> Option<Span> {
        self.take(State::YOUNG).inspect(|&span| self.write(span))
    }

    /// With every region free and committed.
    fn warm(regions: usize) -> Arc<Self> {
        let heap = Self::new(regions);
        heap.free(heap.memory.take_run(regions * REGION).unwrap());
        Arc::new(heap)
    }
}

/// Two threads each cut two spans, from a heap that has room for any three. The outcome is whether this one
/// opened the region, and whether it was refused.
fn cut(take: fn(&Heap, usize) -> Option<Span>) {
    const LONGER: usize = REGION / 8 * 3;
    check(None, combinations(&EITHER), move || {
        let heap = Arc::new(Heap::new(1));
        let other = spawn_with(&heap, move |heap| [take(heap, LONGER), take(heap, REGION / 4)]);
        let mine = [take(&heap, LONGER), take(&heap, REGION / 4)];
        let mut spans: Vec<_> = [mine, other.join().unwrap()].into_iter().flatten().flatten().collect();
        spans.sort_by_key(|span| span.start);
        assert_eq!(spans.len(), 3);
        assert!(spans.windows(2).all(|pair| pair[0].end == pair[1].start), "{spans:?}");
        assert_eq!(heap.memory.used(), REGION);
        [mine[0].unwrap().start == spans[0].start, mine[1].is_none()]
    });
}

#[test]
fn mutators_cut_tlhs_from_the_last_region() {
    cut(|heap, size| {
        let span = heap.nursery.take(&heap.memory, size, size)?;
        assert_eq!(heap.memory.regions.state_at(span.start), State::YOUNG);
        Some(span)
    });
}

#[test]
fn workers_cut_copy_caches_from_the_last_region() {
    cut(|heap, size| {
        let span = heap.old.reserve(&heap.memory, TENURE, size, size)?.span;
        assert_eq!(heap.memory.regions.state_at(span.start), State::OLD);
        Some(span)
    });
}

#[test]
fn a_swept_region_goes_straight_to_a_mutator() {
    check(None, EITHER, || {
        let heap = Arc::new(Heap::new(1));
        let dead = heap.take(State::OLD).unwrap();
        let sweeper = spawn_with(&heap, move |heap| heap.free(dead));
        let taken = heap.fill_young().is_some();
        sweeper.join().unwrap();
        let state = heap.memory.regions.state_at(dead.start);
        assert_eq!(state, if taken { State::YOUNG } else { State::FREE });
        taken
    });
}

#[test]
fn a_large_object_and_a_tlh_share_the_limit() {
    check(None, EITHER, || {
        let heap = Heap::warm(2);
        let other = spawn_with(&heap, |heap| heap.fill_young().is_some());
        let large = heap.memory.take_run(2 * REGION).inspect(|&run| heap.write(run)).is_some();
        assert_ne!(large, other.join().unwrap());
        large
    });
}

/// A region that is losing its pages is nobody's, yet it does not count against the limit. The outcome is
/// how many lost them.
#[test]
fn trimming_against_taking() {
    check(None, 0..=2, || {
        let heap = Heap::warm(2);
        let trimmer = spawn_with(&heap, |heap| (0..).take_while(|_| heap.memory.trim(0)).count());
        assert!(heap.fill_young().is_some() && heap.fill_young().is_some());
        let trimmed = trimmer.join().unwrap();
        assert_eq!((heap.memory.used(), heap.memory.committed()), (2 * REGION, 2 * REGION));
        trimmed
    });
}

/// The large object does not fit among the warm regions, so it must cool one to stay within the limit.
#[test]
fn a_large_object_trims_beside_another_trimmer() {
    check(None, EITHER, || {
        let heap = Heap::warm(3);
        let [first, _, last] = [(); 3].map(|()| heap.take(State::OLD).unwrap());
        [first, last].into_iter().for_each(|region| heap.free(region));
        let trimmer = spawn_with(&heap, |heap| heap.memory.trim(0));
        heap.write(heap.memory.take_run(2 * REGION).unwrap());
        let trimmed = trimmer.join().unwrap();
        assert_eq!((heap.memory.used(), heap.memory.committed()), (3 * REGION, 3 * REGION));
        trimmed
    });
}

/// Each side's remembered sets have their own lock, but their flags share the region's byte.
#[test]
fn both_sides_stop_tracking_a_region_at_once() {
    check(None, EITHER, || {
        let heap = Arc::new(Heap::new(1));
        let regions = heap.memory.regions;
        let region = heap.memory.take_region(State::OLD | State::TRACKED, 0).unwrap();
        let untrack = move |heap: &Heap, side| {
            heap.remembered.take(regions, side, region);
            arrive();
        };
        let other = spawn_with(&heap, move |heap| untrack(heap, Side(false)));
        untrack(&heap, Side(true));
        other.join().unwrap();
        assert_eq!(regions.state(region), State::OLD);
        arrived_first()
    });
}
