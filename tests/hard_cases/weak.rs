//! Weak references and tables, against marking and moving.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::{AllocError, CollectionKind, Ephemeron, Field, Gc, Heap, Mutator, Trace, Weak, WeakMap};

use crate::common::*;
use crate::{in_default_heaps, in_empty_and_large_heaps, in_every_heap, with_heap};

#[derive(Trace)]
struct Tree {
    left: Field<Tree>,
    right: Field<Tree>,
}

fn tree(m: &Mutator, depth: u32) -> Option<Gc<'_, Tree>> {
    let depth = depth.checked_sub(1)?;
    Some(m.alloc(TreeInit { left: tree(m, depth), right: tree(m, depth) }).unwrap())
}

fn size(m: &Mutator, tree: Option<Gc<'_, Tree>>) -> usize {
    tree.map_or(0, |tree| 1 + size(m, tree.left.get(m)) + size(m, tree.right.get(m)))
}

#[test]
fn case_09_weak_upgrade_races_with_the_end_of_marking() {
    in_every_heap(config().tenure_age(0).pause_target(SHORTEST_PAUSE), |heap, m, seed| {
        let (marks, done) = (heap.stats().marks + 15, AtomicBool::new(false));
        let weak = m.root(m.alloc_array::<Field<Weak<Tree>>>(2000).unwrap());
        let upgrade = |m: &mut Mutator, thread: u64| {
            let mut rng = fastrand::Rng::with_seed(2 * seed + thread);
            let kept = m.root(m.alloc_array::<Field<Tree>>(16).unwrap());
            while !done.load(Relaxed) {
                let (entry, place) = (&weak.get(m)[rng.usize(..2000)], &kept.get(m)[rng.usize(..16)]);
                let upgraded = entry.get(m).and_then(|weak| weak.get(m));
                let whole = upgraded.unwrap_or_else(|| tree(m, 4).unwrap());
                if upgraded.is_none() {
                    entry.set(m, Weak::new(m, whole).ok());
                }
                assert!(size(m, Some(whole)) == 15 && [0, 15].contains(&size(m, place.get(m))));
                place.set(m, Some(whole));
                m.safepoint();
                // Or else every tree would be read, and so kept, in every mark.
                m.blocking(std::thread::yield_now);
            }
        };
        let race = || {
            std::thread::scope(|threads| {
                let upgrade = &upgrade;
                let upgraders =
                    [0, 1].map(|thread| threads.spawn(move || heap.enter(|m| upgrade(m, thread))));
                let enough = || {
                    heap.stats().marks >= marks && heap.stats().references.weak_reference_stats.cleared > 2000
                };
                while !enough() && !upgraders.iter().any(|thread| thread.is_finished()) {
                    heap.collect(Mark);
                }
                done.store(true, Relaxed);
            })
        };
        m.blocking(race);
    });
}

#[test]
fn case_13_address_hashed_weak_table_survives_moving() {
    let case = |_: &Heap, m: &mut Mutator| {
        let (map, mut rng) = (m.root(WeakMap::<u64, u64>::new(m).unwrap()), fastrand::Rng::with_seed(13));
        let (mut keys, mut numbers) = (Vec::new(), 0_u64..);
        let mut insert = |m: &Mutator| {
            let key = m.alloc(numbers.next().unwrap()).unwrap();
            assert!(map.get(m).insert(m, key, m.alloc(!*key).unwrap()).unwrap().is_none());
            (m.root(key), m.identity_hash(key))
        };
        keys.extend((0..50_000).map(|_| insert(m)));
        keys.retain(|_| rng.bool());
        m.safepoint();
        for kind in [Scavenge, Mark, Partial, Full] {
            for _ in 0..1000 {
                let key = keys.swap_remove(rng.usize(..keys.len())).0.get(m);
                assert_eq!(map.get(m).remove(m, key).as_deref(), Some(&!*key));
                assert!(map.get(m).get(m, key).is_none());
                keys.push(insert(m));
            }
            keys.retain(|_| rng.u8(..8) != 0);
            m.collect(kind);
            for (key, hash) in keys.iter().map(|(key, hash)| (key.get(m), *hash)) {
                assert_eq!((m.identity_hash(key), map.get(m).get(m, key).as_deref()), (hash, Some(&!*key)));
            }
        }
        let listed: Vec<_> = map.get(m).entries(m).iter().map(|(key, _)| **key).collect();
        assert_eq!(listed.len(), keys.len());
        assert_eq!(HashSet::<u64>::from_iter(listed), keys.iter().map(|(key, _)| *key.get(m)).collect());
    };
    for (promote, threads) in [(false, 8), (true, 1)] {
        with_heap(config().promote_in_place(promote).threads(threads), case);
    }
    in_default_heaps(case);
}

#[derive(Clone, Copy, Debug)]
enum Order {
    Forward,
    Reverse,
    Shuffled,
}

const ORDERS: [Order; 3] = [Order::Forward, Order::Reverse, Order::Shuffled];

/// The steps of the collection that keeps a chain, and of the one that clears it.
fn chain_steps(heap: &Heap, m: &mut Mutator, kind: CollectionKind, order: Order, len: usize) -> [usize; 2] {
    let mut links: Vec<_> = (0..len).collect();
    match order {
        Order::Forward => {}
        Order::Reverse => links.reverse(),
        Order::Shuffled => fastrand::Rng::with_seed(18).shuffle(&mut links),
    }
    let cleared = || heap.stats().references.ephemeron_stats.cleared;
    let (before, keys) = (cleared(), Vec::from_iter((0..=len).map(|index| m.alloc(index).unwrap())));
    let link = |index: usize| Ephemeron::new(m, keys[links[index]], keys[links[index] + 1]).map(Some);
    let chain: Result<_, AllocError> = m.alloc_array_from_fn(len, link);
    let (chain, first) = (m.root(chain.unwrap()), m.root(keys[0]));
    if kind == Mark {
        m.collect(Full);
    }
    let collect = |m: &mut Mutator, expected: &[usize]| {
        m.collect(kind);
        let values = Gc::to_ref(chain.get(m)).iter().filter_map(|it| it.get(m).unwrap().value(m));
        assert!(values.map(|it| *it - 1).eq(expected.iter().copied()), "{len} links, {kind:?}, {order:?}");
        last(heap).reference_steps
    };
    let keeping = collect(m, &links);
    drop(first);
    let clearing = collect(m, &[]);
    assert_eq!(cleared() - before, len as u64);
    [keeping, clearing]
}

fn compare_chains(heap: &Heap, m: &mut Mutator, kind: CollectionKind, order: Order) {
    let [short, long] = [10_000, 100_000].map(|len| {
        let steps = chain_steps(heap, m, kind, order, len);
        // Going round until nothing changes would take `len` steps a link.
        assert!(steps.iter().all(|it| (len..=6 * len).contains(it)), "{steps:?}, {kind:?}, {order:?}");
        steps
    });
    // How many links are found before their keys varies with the workers' timing, so the ratio does a little.
    let tenfold = short.iter().zip(long).all(|(short, long)| (4 * short..=25 * short).contains(&long));
    assert!(tenfold, "{short:?} and {long:?} steps, {kind:?}, {order:?}");
}

#[test]
fn case_18_ephemeron_chains_take_linear_time() {
    // A chain must stay young for a scavenge to clear it.
    let base = unhurried().max_heap(256 * MIB).nursery(128 * MIB).tenure_age(14).promote_in_place(false);
    for (index, order) in ORDERS.into_iter().enumerate() {
        for kind in KINDS {
            let config = base.clone().threads(1 + index);
            // So that a chain takes many slices.
            let config = if kind == Mark { config.pause_target(SHORTEST_PAUSE) } else { config };
            with_heap(config, |heap, m| compare_chains(heap, m, kind, order));
        }
    }
}

#[test]
fn case_18_ephemeron_chains_take_linear_time_under_default_settings() {
    in_empty_and_large_heaps(defaults(), |heap, m| {
        for order in ORDERS {
            [Mark, Full].into_iter().for_each(|kind| compare_chains(heap, m, kind, order));
        }
    });
}
