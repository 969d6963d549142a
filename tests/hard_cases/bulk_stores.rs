//! Fills and copies have the barrier too.

use coppice_gc::CollectionKind::{Full, Mark, Scavenge};
use coppice_gc::Field;

use crate::common::*;
use crate::with_heap;

#[test]
fn case_08_bulk_stores_of_young_objects_match_a_model() {
    each_config(config().tenure_age(1), |config, seed| {
        with_heap(config, |_, m| {
            for len in [100, 1000, 10_000] {
                let root = m.root(m.alloc_array::<Field<u64>>(len).unwrap());
                let (mut model, mut rng) = (vec![None; len], fastrand::Rng::with_seed(seed));
                m.collect(Full);
                for step in 0..120_u64 {
                    let (array, count) = (root.get(m), rng.usize(..len / 2));
                    let (from, to) = (rng.usize(..len - count), rng.usize(..len - count));
                    if rng.bool() {
                        Field::copy(m, &array[from..from + count], &array[to..to + count]);
                        model.copy_within(from..from + count, to);
                    } else {
                        let value = (step % 4 != 0).then_some(step);
                        Field::fill(m, &array[to..to + count], value.map(|value| m.alloc(value).unwrap()));
                        model[to..to + count].fill(value);
                    }
                    match step % 40 {
                        5 => m.start_mark(),
                        9 | 19 | 29 | 39 => m.collect(KINDS[step as usize % 40 / 10]),
                        _ => continue,
                    }
                    assert!(root.get(m).iter().map(|it| it.get(m).map(|it| *it)).eq(model.iter().copied()));
                }
            }
        });
    });
}

#[test]
fn case_08_bulk_stores_during_a_mark_keep_what_they_move() {
    // Short runs are logged slot by slot, and long ones as a span.
    for len in [100, 4000] {
        with_heap(serial(), |heap, m| {
            let source = Table::old(m, len, 64);
            m.start_mark();
            // It is newer than the snapshot, so the marker never scans it.
            let holder = m.root(m.alloc_array::<Field<[u64]>>(len / 2).unwrap());
            Field::copy(m, &source.items.get(m)[..len / 2], &holder.get(m));
            Field::fill(m, &source.items.get(m), None);
            m.collect(Scavenge);
            assert!(heap.stats().marking);
            finish_cycle(m);
            m.collect(Mark);
            assert!((0..len / 2).all(|index| *holder.get(m)[index].get(m).unwrap() == [index as u64; 6]));
            assert_eq!(heap.stats().live, len / 2 * 64 + (16 + 8 * len) + (16 + 4 * len));
        });
    }
}
