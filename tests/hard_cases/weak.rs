//! Weak references and tables, against marking and moving.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::{AllocError, Ephemeron, Field, Gc, Heap, Mutator, Trace, Weak, WeakMap};

use crate::common::*;
use crate::{verify, with_heap};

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
    each_config(config().tenure_age(0).pause_target(SHORTEST_PAUSE), |config, seed| {
        let (heap, done) = (Heap::new(config).unwrap(), AtomicBool::new(false));
        let weak = heap.enter(|m| m.root(m.alloc_array::<Field<Weak<Tree>>>(2000).unwrap()));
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
        std::thread::scope(|threads| {
            let (heap, upgrade) = (&heap, &upgrade);
            let upgraders = [0, 1].map(|thread| threads.spawn(move || heap.enter(|m| upgrade(m, thread))));
            let enough =
                || heap.stats().marks >= 15 && heap.stats().references.weak_reference_stats.cleared > 2000;
            while !enough() && !upgraders.iter().any(|thread| thread.is_finished()) {
                heap.collect(Mark);
            }
            done.store(true, Relaxed);
        });
        heap.enter(verify);
    });
}

#[test]
fn case_13_address_hashed_weak_table_survives_moving() {
    for (promote, threads) in [(false, 8), (true, 1)] {
        with_heap(config().promote_in_place(promote).threads(threads), |_, m| {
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
                    assert_eq!(
                        (m.identity_hash(key), map.get(m).get(m, key).as_deref()),
                        (hash, Some(&!*key))
                    );
                }
            }
            let listed: Vec<_> = map.get(m).entries(m).iter().map(|(key, _)| **key).collect();
            assert_eq!(listed.len(), keys.len());
            assert_eq!(HashSet::<u64>::from_iter(listed), keys.iter().map(|(key, _)| *key.get(m)).collect());
        });
    }
}

#[test]
fn case_18_ephemeron_chains_take_linear_time() {
    let cases = [(Scavenge, 10_000), (Mark, 10_000), (Full, 10_000), (Mark, 100_000)];
    for ((kind, len), order) in cases.into_iter().flat_map(|case| [0, 1, 2].map(|order| (case, order))) {
        let config = unhurried().nursery(16 * MIB).tenure_age(14).threads(1 + order);
        // The long chains take many slices.
        with_heap(if len > 10_000 { config.pause_target(SHORTEST_PAUSE) } else { config }, |heap, m| {
            let mut links: Vec<_> = (0..len).collect();
            match order {
                1 => links.reverse(),
                2 => fastrand::Rng::with_seed(18).shuffle(&mut links),
                _ => {}
            }
            let keys: Vec<_> = (0..=len).map(|index| m.alloc(index).unwrap()).collect();
            let link = |index: usize| Ephemeron::new(m, keys[links[index]], keys[links[index] + 1]).map(Some);
            let chain: Result<_, AllocError> = m.alloc_array_from_fn(len, link);
            let (chain, first) = (m.root(chain.unwrap()), m.root(keys[0]));
            if kind == Mark {
                m.collect(Full);
            }
            let values = |m: &mut Mutator| -> Vec<_> {
                m.collect(kind);
                // The same bound for both lengths. Going round until nothing changes would take `len` steps a link.
                let steps = last(heap).reference_steps;
                assert!((len..=6 * len).contains(&steps), "{steps} steps, {kind:?}, order {order}");
                chain.get(m).iter().filter_map(|it| it.get(m).unwrap().value(m)).map(|it| *it - 1).collect()
            };
            assert!(values(m) == links, "{kind:?}, order {order}");
            drop(first);
            assert_eq!(values(m).len(), 0, "{kind:?}, order {order}");
            assert_eq!(heap.stats().references.ephemeron_stats.cleared, len as u64);
        });
    }
}
