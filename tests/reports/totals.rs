//! Space sizes, phase times, survival and the histogram.

use std::time::Duration;

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::stats::{PhaseTimes, SpaceSizes};
use coppice_gc::{Field, Heap};

use crate::common::{CELL, Cell, CellInit, KINDS, List, Pauses, REGION, last, serial, with_heap};

fn in_regions(spaces: SpaceSizes) -> [usize; 3] {
    [spaces.nursery, spaces.old, spaces.large].map(|bytes| bytes / REGION)
}

#[test]
fn spaces_follow_their_objects() {
    with_heap(serial().tenure_age(1), |heap, m| {
        let now = |heap: &Heap| in_regions(heap.stats().spaces);
        assert_eq!(now(heap), [0, 0, 0]);
        let list = List::young(m, 100);
        let born_old = m.root(m.alloc_array::<Field<Cell>>(REGION / 4).unwrap());
        m.alloc_array::<u8>(REGION).unwrap();
        assert_eq!((now(heap), heap.stats().used), ([1, 0, 5], 6 * REGION));
        m.collect(Scavenge);
        let pause = last(heap);
        assert_eq!([pause.spaces_before, pause.spaces_after].map(in_regions), [[1, 0, 5], [1, 0, 3]]);
        m.collect(Scavenge);
        assert_eq!(now(heap), [0, 1, 3]);
        drop(born_old);
        m.collect(Mark);
        assert_eq!(now(heap), [0, 1, 0]);
        drop(list);
        m.reserve(4 * REGION).unwrap();
        m.alloc_array::<u8>(REGION).unwrap();
        m.collect(Full);
        assert_eq!(now(heap), [0, 0, 0]);
    });
}

#[test]
fn phases_and_the_histogram_account_for_every_pause() {
    with_heap(serial(), |heap, m| {
        let (pauses, _list) = (Pauses::of(heap), List::young(m, 10_000));
        KINDS.into_iter().for_each(|kind| m.collect(kind));
        let (pauses, stats) = (pauses.take(), heap.stats());
        let sum = |phases: PhaseTimes| phases.iter().map(|(_, time)| time).sum::<Duration>();
        for pause in &pauses {
            assert_eq!(sum(pause.phases), pause.pause);
            let PhaseTimes { copy, mark, compact, .. } = pause.phases;
            let foreign = match pause.kind {
                Mark => copy + compact,
                Full => copy,
                _ => mark + compact,
            };
            assert_eq!(foreign, Duration::ZERO, "{pause:?}");
        }
        assert_eq!(sum(stats.phases), stats.total_pause);
        assert_eq!(stats.total_time_to_safepoint, pauses.iter().map(|pause| pause.time_to_safepoint).sum());
        assert_eq!(stats.pauses.count(), pauses.len() as u64);
        let mut below = 0;
        for (bound, count) in stats.pauses.buckets() {
            below += count as usize;
            assert_eq!(pauses.iter().filter(|pause| pause.pause <= bound).count(), below);
        }
        assert_eq!(below, pauses.len());
    });
}

#[test]
fn survivors_are_counted_by_age() {
    with_heap(serial().tenure_age(2), |heap, m| {
        let _lists = [100, 20, 3].map(|len| {
            let list = List::young(m, len);
            m.collect(Scavenge);
            list
        });
        let stats = last(heap).scavenger;
        assert_eq!(stats.flip_bytes_by_age[..4], [3 * CELL, 20 * CELL, 0, 0]);
        assert_eq!(stats.tenure_bytes_by_age[..4], [0, 0, 100 * CELL, 0]);
        assert_eq!(heap.stats().scavenger.flip_bytes_by_age[..3], [123 * CELL, 120 * CELL, 0]);
    });
}

#[test]
fn compact_groups_say_how_much_was_collected() {
    with_heap(serial(), |heap, m| {
        let cells = (0..50_000).map(|value| m.root(m.alloc(CellInit { next: None, value }).unwrap()));
        let cells: Vec<_> = cells.collect();
        m.collect(Full);
        let _kept: Vec<_> = cells.into_iter().step_by(10).collect();
        m.collect(Mark);
        m.collect(Partial);
        let pause = last(heap);
        let collected: u64 = pause.compact_groups.iter().map(|group| group.collected_bytes).sum();
        let live: u64 = pause.compact_groups.iter().map(|group| group.non_eden_stats.live_bytes).sum();
        assert_eq!(collected as usize, pause.old_regions * REGION);
        assert_eq!((100.0 * live as f64 / collected as f64).round(), 10.0);
    });
}
