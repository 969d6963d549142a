//! Large arrays of references start young, unless one alone could overrun a pause.

use std::time::Duration;

use coppice_gc::CollectionKind::{Mark, Scavenge};
use coppice_gc::{Field, Mutator};

use crate::common::*;

/// Three regions and a bit.
const SLOTS: usize = 3 * REGION / 8 + 5;

fn filled(m: &mut Mutator) -> Table {
    let mut table = Table::empty(m, SLOTS);
    (0..SLOTS).for_each(|index| table.put(m, index, 24));
    table
}

#[test]
fn one_that_dies_young_takes_its_items_along() {
    with_heap(serial(), |heap, m| {
        drop(filled(m));
        m.collect(Scavenge);
        let scavenger = last(heap).scavenger;
        assert_eq!((scavenger.remembered_set_size, scavenger.flip_count, heap.stats().used), (0, 0, 0));
    });
}

#[test]
fn one_that_survives_once_can_still_die_young() {
    with_heap(serial().tenure_age(4), |heap, m| {
        let table = filled(m);
        m.collect(Scavenge);
        table.check(m);
        drop(table);
        m.collect(Scavenge);
        assert_eq!((heap.stats().used, heap.stats().marks), (0, 0));
    });
}

#[test]
fn one_that_lives_on_keeps_its_items_at_every_age() {
    each_config(config().tenure_age(3), |config, _| {
        with_heap(config, |_, m| {
            let mut table = filled(m);
            for (round, kind) in [Scavenge; 4].into_iter().chain(KINDS).enumerate() {
                (round..SLOTS).step_by(7).for_each(|index| table.put(m, index, 32));
                m.collect(kind);
                churn(m, 100 * KIB);
                table.check(m);
            }
        });
    });
}

#[test]
fn one_that_is_promoted_in_place_is_traced_and_armed() {
    with_heap(serial().pause_target(Duration::from_micros(200)), |heap, m| {
        let mut table = filled(m);
        // Too much to copy in so short a pause.
        let ballast = List::young(m, 200_000);
        m.start_mark();
        assert!(last(heap).scavenger.promoted_in_place_bytes > ballast.len * CELL + 8 * SLOTS as u64);
        table.put(m, SLOTS - 1, 32);
        m.collect(Scavenge);
        assert_eq!(last(heap).scavenger.remembered_set_size, 1);
        m.collect(Mark);
        table.check(m);
    });
}

#[test]
fn one_that_a_pause_could_not_scan_is_born_old() {
    for (micros, logged) in [(100, 1), (10_000, 0)] {
        with_heap(serial().pause_target(Duration::from_micros(micros)), |heap, m| {
            let array = m.root(m.alloc_array::<Field<u64>>(MIB / 8).unwrap());
            array.get(m)[7].set(m, m.alloc(7_u64).ok());
            m.collect(Scavenge);
            assert_eq!(last(heap).scavenger.remembered_set_size, logged);
            assert_eq!(array.get(m)[7].get(m).as_deref(), Some(&7));
        });
    }
}

#[test]
fn one_that_is_probed_keeps_its_items_and_a_dead_one_is_freed() {
    // Until it has measured anything, the policy probes a nursery of this size, and has time to finish.
    with_heap(serial().nursery(8 * MIB), |heap, m| {
        m.alloc_array::<Field<u64>>(SLOTS).unwrap();
        let table = filled(m);
        let buffers = Vec::from_iter((0..8 * KIB).map(|_| m.root(m.alloc_filled(1000, 0_u8).unwrap())));
        m.safepoint();
        let pause = last(heap);
        assert_eq!(pause.scavenger.promoted_in_place_bytes, pause.used_after as u64);
        assert!(pause.used_after <= pause.used_before - 3 * REGION, "{pause:?}");
        drop(buffers);
        for kind in KINDS {
            m.collect(kind);
            table.check(m);
        }
    });
}
