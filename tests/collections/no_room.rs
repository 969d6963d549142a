//! Collections that run out of room to copy into.

use coppice_gc::CollectionKind::{Full, Partial, Scavenge};

use crate::common::*;

#[test]
fn a_failed_flip_tenures_instead() {
    each_config(unhurried().tenure_age(14), |config, seed| {
        with_heap(config, |heap, m| {
            let (graph, list) = (Graph::new(m, seed), List::young(m, 80_000));
            m.collect(Scavenge);
            let stats = last(heap).scavenger;
            assert!(stats.flip_bytes <= MIB as u64 && stats.tenure_aggregate_count > 30_000, "{stats:?}");
            // A worker that fails may then lose the race for the object.
            assert!(stats.failed_flip_count >= stats.tenure_aggregate_count);
            assert!(!stats.backout && stats.failed_tenure_count == 0);
            graph.check(m);
            list.check(m);
        });
    });
}

#[test]
fn a_backout_leaves_objects_where_they_are() {
    each_config(unhurried().max_heap(4 * MIB), |config, seed| {
        with_heap(config, |heap, m| {
            let mut graph = Graph::new(m, seed);
            graph.mutate_in_place(m, 3000);
            let list = List::filling_the_heap(m);
            m.collect(Scavenge);
            let stats = last(heap).scavenger;
            assert!(stats.backout && stats.failed_flip_count > 0 && stats.failed_tenure_count > 0);
            assert!(stats.retained_count > list.len, "{stats:?}");
            graph.check(m);
            list.check(m);
            drop(list);
            graph.mutate(m, 3000);
            for kind in KINDS {
                m.collect(kind);
                graph.check(m);
            }
        });
    });
}

#[test]
fn an_aborted_copy_forward_loses_nothing() {
    each_config(unhurried().max_heap(6 * MIB), |config, seed| {
        with_heap(config, |heap, m| {
            let table = Table::sparse(m);
            let mut graph = Graph::new(m, seed);
            graph.mutate_in_place(m, 3000);
            let list = List::filling_the_heap(m);
            m.collect(Partial);
            let pause = last(heap);
            assert!(pause.aborted && pause.old_regions == 1, "{pause:?}");
            let stayed = pause.compact_groups.iter().map(|group| group.non_eden_stats);
            let stayed =
                stayed.fold((0, 0), |sum, it| (sum.0 + it.scanned_objects, sum.1 + it.scanned_bytes));
            // The one region taken is at most a quarter full, and all of it stays.
            assert!((1..=16).contains(&stayed.0) && stayed.1 == stayed.0 * 512, "{pause:?}");
            assert!(pause.compact_groups.iter().all(|group| group.non_eden_stats.copied_objects == 0));
            crate::counters::check_invariants(&pause);
            list.check(m);
            drop(list);
            for kind in KINDS {
                graph.check(m);
                table.check(m);
                m.collect(kind);
                graph.mutate(m, 500);
            }
        });
    });
}

#[test]
fn a_full_compaction_needs_no_free_region() {
    each_config(unhurried().max_heap(8 * MIB), |config, seed| {
        with_heap(config, |heap, m| {
            let mut table = Table::old(m, 10_000, 512);
            let mut graph = Graph::new(m, seed);
            graph.mutate_in_place(m, 3000);
            let list = List::filling_the_heap(m);
            table.retain(m, |index| index % 10 != 0);
            m.collect(Full);
            let pause = last(heap);
            assert_eq!((pause.kind, pause.used_before), (Full, 8 * MIB));
            assert!(pause.used_after <= 8 * MIB - 1000 * 512 + 3 * REGION, "{pause:?}");
            graph.check(m);
            table.check(m);
            list.check(m);
        });
    });
}
