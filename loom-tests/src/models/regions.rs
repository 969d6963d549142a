//! A region has one owner at a time, who sees all that the last one did, and keeps its pages meanwhile.

use crate::harness::{Outcomes, check, spawn_with};
use crate::heap::{Heap, REGION};
use crate::object::Span;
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

/// Two threads each cut two spans, from a heap that has room for any three.
fn cut(take: fn(&Heap, usize) -> Option<Span>) {
    const LONGER: usize = REGION / 8 * 3;
    check(None, move || {
        let heap = Arc::new(Heap::new(1));
        let other = spawn_with(&heap, move |heap| [take(heap, LONGER), take(heap, REGION / 4)]);
        let mine = [take(&heap, LONGER), take(&heap, REGION / 4)];
        let mut spans: Vec<_> = [mine, other.join().unwrap()].into_iter().flatten().flatten().collect();
        spans.sort_by_key(|span| span.start);
        assert_eq!(spans.len(), 3);
        assert!(spans.windows(2).all(|pair| pair[0].end == pair[1].start), "{spans:?}");
        assert_eq!(heap.memory.used(), REGION);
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
    Outcomes::expect([false, true], |reused| {
        check(None, move || {
            let heap = Arc::new(Heap::new(1));
            let dead = heap.take(State::OLD).unwrap();
            let sweeper = spawn_with(&heap, move |heap| heap.free(dead));
            let taken = heap.fill_young().is_some();
            sweeper.join().unwrap();
            let state = heap.memory.regions.state_at(dead.start);
            assert_eq!(state, if taken { State::YOUNG } else { State::FREE });
            reused.record(taken);
        });
    });
}

#[test]
fn a_large_object_and_a_tlh_share_the_limit() {
    Outcomes::expect([false, true], |large_won| {
        check(None, move || {
            let heap = Heap::warm(2);
            let other = spawn_with(&heap, |heap| heap.fill_young().is_some());
            let large = heap.memory.take_run(2 * REGION).inspect(|&run| heap.write(run)).is_some();
            assert_ne!(large, other.join().unwrap());
            large_won.record(large);
        });
    });
}

/// A region that is losing its pages is nobody's, yet it does not count against the limit.
#[test]
fn trimming_against_taking() {
    check(None, || {
        let heap = Heap::warm(2);
        let trimmer = spawn_with(&heap, |heap| while heap.memory.trim(0) {});
        assert!(heap.fill_young().is_some() && heap.fill_young().is_some());
        trimmer.join().unwrap();
        assert_eq!((heap.memory.used(), heap.memory.committed()), (2 * REGION, 2 * REGION));
    });
}

/// The large object does not fit among the warm regions, so it must cool one to stay within the limit.
#[test]
fn a_large_object_trims_beside_another_trimmer() {
    check(None, || {
        let heap = Heap::warm(3);
        let [first, _, last] = [(); 3].map(|()| heap.take(State::OLD).unwrap());
        [first, last].into_iter().for_each(|region| heap.free(region));
        let trimmer = spawn_with(&heap, |heap| heap.memory.trim(0));
        heap.write(heap.memory.take_run(2 * REGION).unwrap());
        trimmer.join().unwrap();
        assert_eq!((heap.memory.used(), heap.memory.committed()), (3 * REGION, 3 * REGION));
    });
}

/// Each side's remembered sets have their own lock, but their flags share the region's byte.
#[test]
fn both_sides_stop_tracking_a_region_at_once() {
    check(None, || {
        let heap = Arc::new(Heap::new(1));
        let regions = heap.memory.regions;
        let region = heap.memory.take_region(State::OLD | State::TRACKED, 0).unwrap();
        let other = spawn_with(&heap, move |heap| heap.remembered.take(regions, Side(false), region));
        heap.remembered.take(regions, Side(true), region);
        other.join().unwrap();
        assert_eq!(regions.state(region), State::OLD);
    });
}
