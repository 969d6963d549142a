//! Every kind of collection preserves random graphs.

use std::time::Duration;

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::stats::Cause;

use crate::common::*;

#[test]
fn each_kind_preserves_a_random_graph() {
    each_config(unhurried().tenure_age(1), |config, seed| {
        with_heap(config, |heap, m| {
            let mut graph = Graph::new(m, seed);
            for kind in [Scavenge, Scavenge, Full, Scavenge, Mark, Partial, Mark, Partial, Partial, Full] {
                graph.mutate(m, 5000);
                let before = graph.check(m);
                m.collect(kind);
                assert_eq!((last(heap).kind, graph.check(m)), (kind, before));
            }
            // Padding between the objects leaves regions so sparse that no policy passes them over.
            let mut padding = Table::empty(m, 2000);
            for index in 0..2000 {
                graph.mutate_in_place(m, 1);
                padding.put(m, index, KIB);
            }
            m.collect(Full);
            drop(padding);
            m.collect(Mark);
            m.collect(Partial);
            assert!(last(heap).old_regions > 10 && graph.check(m) > 1000, "{:?}", last(heap));
        });
    });
}

#[test]
fn unrequested_collections_preserve_a_random_graph() {
    each_config(config().soft_max_heap(4 * MIB).tenure_age(0), |config, seed| {
        // Each setting meets both a target that forces promotion and one that allows copying.
        let target = Duration::from_micros(if seed.count_ones() % 2 == 1 { 500 } else { 50_000 });
        with_heap(config.pause_target(target), |heap, m| {
            let mut graph = Graph::new(m, seed + 100);
            while heap.stats().marks < 2 {
                graph.mutate(m, 5000);
                churn(m, MIB);
                graph.check(m);
            }
            assert!(heap.stats().scavenges >= 2);
        });
    });
}

#[test]
fn stress_rotates_through_every_kind() {
    each_config(config().stress(1), |config, seed| {
        with_heap(config, |heap, m| {
            let (pauses, mut graph) = (Pauses::of(heap), Graph::new(m, seed));
            for _ in 0..150 {
                graph.mutate_in_place(m, 20);
                m.safepoint();
                graph.check(m);
            }
            let (stats, pauses) = (heap.stats(), pauses.take());
            assert!([stats.scavenges, stats.partials, stats.marks, stats.fulls].iter().all(|&n| n >= 10));
            assert!(pauses.iter().any(|pause| pause.cause == Cause::Stress && pause.old_regions > 0));
            assert_eq!(stats.scavenger.promoted_in_place_bytes > 0, seed & 1 != 0);
        });
    });
}

#[test]
fn a_hash_survives_growth_past_the_small_object_limit() {
    with_heap(serial().tenure_age(1), |_, m| {
        let mut table = Table::empty(m, 64);
        (0..64).for_each(|index| table.put(m, index, REGION / 2 - 8 * (index % 3)));
        let hash = |table: &Table, m: &coppice_gc::Mutator, index| {
            table.get(m, index).map(|item| m.identity_hash(item))
        };
        let hashes: Vec<_> = (0..64).map(|index| hash(&table, m, index)).collect();
        for (round, kind) in [Scavenge, Scavenge, Mark, Partial, Full, Mark, Partial].into_iter().enumerate()
        {
            table.retain(m, |index| index % 8 != round);
            m.collect(kind);
            table.check(m);
            assert!((0..64).all(|index| index % 8 <= round || hash(&table, m, index) == hashes[index]));
        }
    });
}
