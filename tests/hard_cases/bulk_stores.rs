//! Fills and copies have the barrier too.

use std::collections::HashSet;

use coppice_gc::CollectionKind::{Full, Mark, Scavenge};
use coppice_gc::{Field, Gc, Heap, Mutator, Root};

use crate::common::*;
use crate::counted::{Counted, fields, scanned_in};
use crate::{in_default_heaps, in_empty_and_large_heaps, with_heap};

fn store_young_objects(m: &mut Mutator, seed: u64) {
    for len in [100, 1000, 10_000] {
        let root = m.root(m.alloc_array::<Field<u64>>(len).unwrap());
        let (mut model, mut rng) = (vec![None; len], fastrand::Rng::with_seed(seed));
        let mut stored = Vec::new();
        m.collect(Full);
        for step in 0..120_u64 {
            let (array, count) = (root.get(m), rng.usize(..len / 2));
            let from = rng.usize(..len - count);
            // Within `count` of each other, on either side, so that a copy overlaps itself.
            let to = rng.usize(from.saturating_sub(count)..=(from + count).min(len - count));
            if rng.bool() {
                Field::copy(m, &array[from..from + count], &array[to..to + count]);
                model.copy_within(from..from + count, to);
            } else {
                let value = (step % 4 != 0).then_some(step);
                let object = value.map(|value| m.alloc(value).unwrap());
                Field::fill(m, &array[to..to + count], object);
                model[to..to + count].fill(value);
                stored.extend(object.map(|object| (value, m.weak_root(object))));
            }
            let kind = KINDS[step as usize % 40 / 10];
            match step % 10 {
                5 if kind == Scavenge => m.start_mark(),
                9 => m.collect(kind),
                _ => continue,
            }
            assert!(root.get(m).iter().map(|it| it.get(m).map(|it| *it)).eq(model.iter().copied()));
            if matches!(kind, Mark | Full) {
                let held: HashSet<_> = model.iter().collect();
                for (value, weak) in &stored {
                    assert_eq!(weak.is_cleared(), !held.contains(value), "{value:?} after a {kind:?}");
                }
            }
        }
    }
}

#[test]
fn case_08_bulk_stores_of_young_objects_match_a_model() {
    each_config(config().tenure_age(1), |config, seed| {
        with_heap(config, |_, m| store_young_objects(m, seed))
    });
}

/// Moves half of each source's objects to a holder that the running mark has scanned, and clears the source.
fn move_behind_the_marker(heap: &Heap, m: &mut Mutator, len: usize) {
    // Several slices' worth. Each array is half full.
    let array = |index: usize| {
        let array = m.alloc_array::<Counted>(2 * len).unwrap();
        (0..len).for_each(|at| array[at].0.set(m, m.alloc((index * len + at) as u64).ok()));
        m.root(array)
    };
    let arrays: Vec<Root<[Counted]>> = (0..160_000 / len).map(array).collect();
    m.collect(Full);
    let before = heap.stats().live;
    let (holders, sources) = loop {
        m.start_mark();
        let (mut seen, mut holders, mut sources) = (HashSet::new(), Vec::new(), Vec::new());
        while holders.is_empty() && heap.stats().marking {
            seen.extend(scanned_in(|| step(m)));
            let with_scans = |count: usize| {
                let scans = |it: &[Counted]| it.iter().filter(|&it| seen.contains(&(it as *const _))).count();
                (0..arrays.len()).filter(|&at| scans(&arrays[at].get(m)) == count).collect()
            };
            if !seen.is_empty() {
                (holders, sources) = (with_scans(2 * len), with_scans(0));
            }
        }
        // A step is bounded by time, and might have scanned everything.
        if !holders.is_empty() && !sources.is_empty() {
            break (holders, sources);
        }
        finish_cycle(m);
    };
    let (pairs, mut weak) = (Vec::from_iter(holders.into_iter().zip(sources)), Vec::new());
    for &(holder, source) in &pairs {
        let [holder, source] = [holder, source].map(|at| fields(Gc::to_ref(arrays[at].get(m))));
        // A mark takes no notice of a weak root that is never read.
        weak.extend(source[..len].iter().map(|field| m.weak_root(field.get(m).unwrap())));
        Field::copy(m, &source[..len / 2], &holder[len..len + len / 2]);
        Field::fill(m, source, None);
    }
    finish_cycle(m);
    assert!(weak.chunks(len).all(|weak| weak[..len / 2].iter().all(|it| !it.is_cleared())));
    m.collect(Mark);
    assert!(weak.chunks(len).all(|weak| weak[len / 2..].iter().all(|it| it.is_cleared())));
    for &(holder, source) in &pairs {
        let values = |at: usize| Gc::to_ref(arrays[at].get(m)).iter().filter_map(|it| it.0.get(m));
        let expected = (holder * len..(holder + 1) * len).chain(source * len..source * len + len / 2);
        assert!(values(holder).map(|it| *it as usize).eq(expected) && values(source).count() == 0);
    }
    assert_eq!(heap.stats().live, before - pairs.len() * len / 2 * 16);
}

/// Short runs are logged slot by slot, and long ones as a span.
fn move_short_and_long_runs(heap: &Heap, m: &mut Mutator) {
    [50, 4000].into_iter().for_each(|len| move_behind_the_marker(heap, m, len));
}

#[test]
fn case_08_bulk_stores_during_a_mark_keep_what_they_move_to_a_scanned_holder() {
    with_heap(serial(), move_short_and_long_runs);
}

#[test]
fn case_08_bulk_stores_during_a_mark_keep_what_they_move_to_a_new_holder() {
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

#[test]
fn case_08_bulk_stores_lose_nothing_under_default_settings() {
    in_default_heaps(|_, m| store_young_objects(m, 8));
    // This thread must do the marking, to know how far it has got.
    in_empty_and_large_heaps(defaults().concurrent(false).threads(1), move_short_and_long_runs);
}
