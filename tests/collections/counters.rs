//! Exact counters for known graphs, and their invariants under load.

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::stats::{Cause, CollectionStats, CompactGroupStats, CopyStats, ScavengerStats};
use coppice_gc::{Field, Gc, Heap};

use crate::common::*;

/// A worker's first copy caches.
const CACHE: u64 = 4096;

fn copied(objects: u64, bytes: u64) -> CopyStats {
    let mut stats = CopyStats::default();
    (stats.live_objects, stats.copied_objects) = (objects, objects);
    (stats.live_bytes, stats.copied_bytes) = (bytes, bytes);
    stats
}

pub fn check_invariants(pause: &CollectionStats) {
    let (young, groups) = (&pause.scavenger, &pause.compact_groups);
    assert_eq!(groups.is_empty(), pause.kind != Partial, "{pause:?}");
    if matches!(pause.kind, Mark | Full) {
        return assert_eq!(*young, ScavengerStats::default());
    }
    let copies = young.flip_count + young.tenure_aggregate_count;
    assert!((50..=90).contains(&young.tilt_ratio) && young.tenure_age <= 14, "{pause:?}");
    assert!(young.promoted_in_place_bytes == 0 || copies + young.retained_count == 0, "{pause:?}");
    assert!(young.failed_tenure_largest <= young.failed_tenure_bytes, "{pause:?}");
    assert!(!young.backout || young.failed_tenure_count > 0, "{pause:?}");
    assert_eq!(pause.aborted, groups.iter().any(|group| group.failed_copied_objects > 0), "{pause:?}");
    for group in groups {
        for stats in [group.eden_stats, group.non_eden_stats] {
            assert_eq!(stats.live_objects, stats.copied_objects + stats.scanned_objects, "{pause:?}");
            assert_eq!(stats.live_bytes, stats.copied_bytes + stats.scanned_bytes, "{pause:?}");
        }
        assert!(pause.aborted || group.non_eden_stats.scanned_objects == 0, "{pause:?}");
    }
    if pause.kind == Partial {
        let eden: u64 = groups.iter().map(|group| group.eden_stats.live_objects).sum();
        assert_eq!(eden, copies + young.retained_count, "{pause:?}");
        let old: u64 = groups.iter().map(|group| group.non_eden_stats.live_bytes).sum();
        assert!(old <= (pause.old_regions * REGION) as u64, "{pause:?}");
    }
}

#[test]
fn a_list_is_flipped_and_then_tenured() {
    with_heap(serial().tenure_age(1), |heap, m| {
        let list = List::young(m, 1000);
        drop(List::young(m, 500));
        // Five caches hold 170 cells each, and the sixth cache's tail is too short to keep.
        let discarded = 6 * CACHE - 1000 * CELL;
        let mut expected = ScavengerStats::default();
        m.collect(Scavenge);
        (expected.flip_count, expected.flip_bytes, expected.flip_discard_bytes) =
            (1000, 1000 * CELL, discarded);
        (expected.tenure_age, expected.tilt_ratio) = (1, 60);
        expected.flip_bytes_by_age[0] = 1000 * CELL;
        assert_eq!(last(heap).scavenger, expected);

        m.collect(Scavenge);
        expected.clear();
        (expected.tenure_aggregate_count, expected.tenure_aggregate_bytes) = (1000, 1000 * CELL);
        (expected.tenure_discard_bytes, expected.tenure_age, expected.tilt_ratio) = (discarded, 1, 70);
        expected.tenure_bytes_by_age[1] = 1000 * CELL;
        assert_eq!(last(heap).scavenger, expected);

        let totals = heap.stats();
        // The tails of retired TLHs count as allocated.
        assert!(totals.scavenges == 2 && (1500 * CELL..1510 * CELL).contains(&totals.allocated));
        assert_eq!((totals.scavenger.flip_count, totals.scavenger.tenure_aggregate_count), (1000, 1000));
        assert_eq!(totals.dark_matter as u64, discarded);
        list.check(m);
    });
}

#[test]
fn a_long_tail_is_discarded_in_survivor_space_and_recycled_in_old_space() {
    with_heap(serial().tenure_age(1), |heap, m| {
        let list = List::young(m, 10);
        let mut expected = CompactGroupStats::default();
        (expected.eden_stats, expected.tlh_remainder_count) = (copied(10, 10 * CELL), 1);
        (expected.discarded_bytes, expected.allocation_age) = (CACHE - 10 * CELL, 5 * CELL);
        m.collect(Partial);
        assert_eq!(last(heap).compact_groups[0], expected);
        assert_eq!(last(heap).scavenger.survivor_tlh_remainder_count, 1);

        churn(m, 8 * KIB);
        m.collect(Partial);
        (expected.discarded_bytes, expected.recycled_bytes) = (0, CACHE - 10 * CELL);
        expected.allocation_age = 4 * KIB as u64;
        assert_eq!(last(heap).compact_groups[1], expected);
        assert_eq!(last(heap).scavenger.tenure_tlh_remainder_count, 1);
        assert_eq!(heap.stats().free_list_bytes as u64, expected.recycled_bytes);
        list.check(m);
    });
}

#[test]
fn old_objects_count_as_non_eden_and_in_an_older_group_as_they_age() {
    let oldest_group = |garbage: usize| {
        with_heap(serial(), |heap, m| {
            let mut table = Table::old(m, 4096, 512);
            churn(m, garbage);
            table.retain(m, |index| index % 4 == 0);
            m.collect(Mark);
            m.collect(Partial);
            let (pause, mut total) = (last(heap), CompactGroupStats::default());
            pause.compact_groups.iter().for_each(|group| total.merge(group));
            assert_eq!((pause.old_regions, pause.aborted), (64, false));
            assert_eq!((total.non_eden_stats, total.eden_stats), (copied(1024, 1024 * 512), copied(0, 0)));
            assert!((garbage..=garbage + 3 * MIB).contains(&(total.allocation_age as usize)), "{total:?}");
            table.check(m);
            pause.compact_groups.iter().rposition(|group| group.non_eden_stats.live_objects > 0)
        })
    };
    // The first band is an eighth of the heap, and each is twice the last.
    assert_eq!([0, 4 * MIB, 17 * MIB].map(oldest_group), [Some(1), Some(2), Some(4)]);
}

#[test]
fn holes_that_are_passed_over_are_measured() {
    with_heap(serial().tenure_age(0), |heap, m| {
        let mut table = Table::old(m, 2560, 128);
        table.retain(m, |index| index % 10 != 5);
        m.collect(Mark);
        assert_eq!((heap.stats().free_list_bytes, heap.stats().dark_matter), (256 * 128, 0));
        table.put(m, 5, 256);
        m.collect(Partial);
        assert_eq!(last(heap).compact_groups[1].free_memory_measured, 256 * 128);
        assert_eq!(heap.stats().dark_matter, 256 * 128);
        table.check(m);
    });
}

#[test]
fn failures_count_each_object_that_found_no_room() {
    with_heap(serial().tenure_age(5), |heap, m| {
        let _list = List::young(m, 60_000);
        m.collect(Scavenge);
        let stats = last(heap).scavenger;
        assert_eq!(stats.flip_count + stats.failed_flip_count, 60_000);
        assert_eq!(stats.flip_bytes + stats.flip_discard_bytes, MIB as u64);
        assert_eq!(stats.failed_flip_count, stats.tenure_aggregate_count);
        assert_eq!(stats.failed_flip_bytes, stats.failed_flip_count * CELL);
    });
    with_heap(serial().max_heap(4 * MIB), |heap, m| {
        let _text = m.root(m.alloc_filled(1000, 1_u8).unwrap());
        let list = List::filling_the_heap(m);
        m.collect(Partial);
        let (pause, all) = (last(heap), (list.len + 1, list.len * CELL + 1016));
        let (young, group) = (&pause.scavenger, &pause.compact_groups[1]);
        assert_eq!((young.failed_flip_count, young.failed_flip_bytes), all);
        assert_eq!((young.failed_tenure_count, young.failed_tenure_bytes), all);
        assert_eq!((young.retained_count, young.retained_bytes), all);
        assert_eq!((group.failed_copied_objects, group.failed_copied_bytes), all);
        assert_eq!((group.eden_stats.scanned_objects, group.eden_stats.scanned_bytes), all);
        assert_eq!((young.failed_tenure_largest, young.backout, pause.aborted), (1016, true, true));
    });
}

#[test]
fn a_large_object_is_retained_and_never_moves() {
    with_heap(serial(), |heap, m| {
        let large = m.root(m.alloc_filled(3 * REGION, 7_u8).unwrap());
        let address = Gc::to_raw(large.get(m));
        m.alloc_filled(3 * REGION, 8_u8).unwrap();
        m.collect(Scavenge);
        let (pause, bytes) = (last(heap), 3 * REGION as u64 + 16);
        assert_eq!((pause.scavenger.retained_count, pause.scavenger.retained_bytes), (1, bytes));
        assert_eq!((pause.used_before, pause.used_after), (8 * REGION, 4 * REGION));
        KINDS.into_iter().for_each(|kind| m.collect(kind));
        assert!(Gc::to_raw(large.get(m)) == address && large.get(m).iter().all(|&byte| byte == 7));
    });
}

#[test]
fn an_overflowed_remembered_set_is_rebuilt() {
    each_config(unhurried().max_heap(4 * MIB).tenure_age(1), |config, _| {
        with_heap(config, |heap, m| {
            let array = m.root(m.alloc_array::<Field<str>>(20_000).unwrap());
            m.collect(Full);
            let text = m.alloc_str("young").ok();
            array.get(m).iter().for_each(|field| field.set(m, text));
            for expected in [(true, true, 20_000), (true, false, 20_000), (false, false, 0)] {
                m.collect(Scavenge);
                let stats = last(heap).scavenger;
                let flags = (stats.remembered_set_overflow, stats.caused_remembered_set_overflow);
                assert_eq!((flags.0, flags.1, stats.remembered_set_size), expected);
                let (array, first) = (array.get(m), array.get(m)[0].get(m).unwrap());
                assert!(&*first == "young" && array.iter().all(|it| Gc::ptr_eq(it.get(m).unwrap(), first)));
            }
        });
    });
}

#[test]
fn a_long_barrier_log_starts_a_scavenge() {
    with_heap(serial(), |heap, m| {
        let array = m.root(m.alloc_array::<Field<str>>(100_000).unwrap());
        m.collect(Full);
        let young = m.root(m.alloc_str("young").unwrap());
        for index in 0..100_000 {
            array.get(m)[index].set(m, Some(young.get(m)));
            m.safepoint();
        }
        assert_eq!((last(heap).cause, heap.stats().scavenges), (Cause::BarrierLog, 1));
        assert!(!last(heap).scavenger.remembered_set_overflow);
    });
}

#[test]
fn invariants_hold_under_multithreaded_load() {
    each_config(config().max_heap(16 * MIB), |config, seed| {
        let heap = Heap::new(config).unwrap();
        let pauses = Pauses::of(&heap);
        crate::threads::on_threads(&heap, 3, |m, thread| {
            let mut graph = Graph::new(m, 10 * seed + thread);
            for kind in [Scavenge, Mark, Partial] {
                graph.mutate(m, 6000);
                m.collect(kind);
                graph.check(m);
            }
        });
        let stats = heap.stats();
        // That ends the background thread, so every pause has been reported.
        drop(heap);
        let (mut pauses, mut sum) = (pauses.take(), ScavengerStats::default());
        pauses.truncate(stats.last.unwrap().id as usize + 1);
        for (id, pause) in pauses.iter().enumerate() {
            assert_eq!(pause.id, id as u64);
            check_invariants(pause);
            sum.merge(&pause.scavenger);
        }
        assert!(sum == stats.scavenger && stats.partials >= 3 && stats.marks >= 1);
    });
}
