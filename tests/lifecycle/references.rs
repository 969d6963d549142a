//! Soft ageing, queues, ephemerons, and what each collection leaves alone.

use std::time::Duration;

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::{
    AllocError, Ephemeron, Field, Gc, Heap, InternTable, Mutator, ReferenceQueue, Root, Soft, Weak,
};

use crate::common::*;
use crate::ways::*;

fn soft(m: &Mutator) -> Root<Soft<u64>> {
    m.root(Soft::new(m, m.alloc(1_u64).unwrap()).unwrap())
}

/// The full collections that an unused soft reference outlasts.
fn soft_lifetime(m: &mut Mutator) -> usize {
    let soft = soft(m);
    let outlasts = |_: &usize| {
        m.collect(Full);
        !soft.get(m).is_cleared(m)
    };
    (0..100).take_while(outlasts).count()
}

#[test]
fn soft_references_age_in_marks_and_full_collections_until_they_are_used() {
    for kind in [Mark, Full] {
        with_heap(serial().tenure_age(14), |heap, m| {
            let (unused, used) = (soft(m), soft(m));
            [Scavenge, Partial].repeat(40).into_iter().for_each(|young| m.collect(young));
            let mut outlasted = 0;
            while !unused.get(m).is_cleared(m) {
                m.collect(kind);
                assert_eq!(used.get(m).get(m).as_deref(), Some(&1));
                outlasted += 1;
            }
            assert!((32..=33).contains(&outlasted), "{kind:?}: {outlasted}");
            let counts = last(heap).references.soft_reference_stats;
            assert_eq!((counts.candidates, counts.cleared, counts.enqueued), (2, 1, 0));
        });
    }
}

#[test]
fn soft_references_go_least_recently_used_first() {
    with_heap(defaults().max_heap(64 * MIB).concurrent(false), |heap, m| {
        let entry = |m: &Mutator| Ok(m.root(Soft::new(m, m.alloc_filled(32 * KIB, 1_u8)?)?));
        let (hot, mut cold, mut cached) = (m.retry(entry).unwrap(), Vec::new(), Vec::new());
        for _ in 0..80 {
            for _ in 0..100 {
                cold.push(m.retry(entry).unwrap());
                assert!(hot.get(m).get(m).is_some());
                m.safepoint();
            }
            cached.push(cold.iter().filter(|soft| !soft.get(m).is_cleared(m)).count() * 32 * KIB);
        }
        // A partial collection clears only those in its own regions, so the order holds once a mark has seen all.
        m.collect(Mark);
        let cleared: Vec<_> = cold.iter().map(|soft| soft.get(m).is_cleared(m)).collect();
        assert!(cleared.is_sorted_by(|older, newer| older >= newer));
        // The cache shrinks at each mark and then grows. It holds a quarter of the limit nine tenths of the time,
        // and is never cleared wholesale.
        let settled = &mut cached[20..];
        settled.sort_unstable();
        assert!(settled[0] >= 8 * MIB && settled[settled.len() / 10] >= 16 * MIB, "{settled:?}");
        assert_eq!(heap.stats().fulls, 0);
    });
}

#[test]
fn soft_references_clear_sooner_as_memory_gets_short() {
    let lifetimes = [0, 6, 12].map(|mebibytes| {
        with_heap(serial().max_heap(16 * MIB), |_, m| {
            let _live = m.root(m.alloc_filled(mebibytes * MIB, 0_u8).unwrap());
            m.collect(Full);
            soft_lifetime(m)
        })
    });
    assert!(lifetimes.is_sorted_by(|a, b| a > b) && (1..=8).contains(&lifetimes[2]), "{lifetimes:?}");
}

#[test]
fn soft_references_all_clear_before_memory_runs_out() {
    each_config(config().max_heap(8 * MIB), |config, _| {
        with_heap(config, |_, m| {
            let buffer = |m: &Mutator| m.alloc_filled(8 * KIB, 7_u8).map(|buffer| m.root(buffer));
            let mut cache = Vec::new();
            // Twice the heap, and every one that is left is in constant use.
            for _ in 0..2048 {
                cache.push(m.retry(|m| Ok(m.root(Soft::new(m, buffer(m)?.get(m))?))).unwrap());
                cache.retain(|soft| soft.get(m).get(m).is_some());
                m.safepoint();
            }
            let mut kept = Vec::new();
            let error = loop {
                cache.iter().for_each(|soft| _ = soft.get(m).get(m));
                match m.retry(buffer) {
                    Ok(buffer) => kept.push(buffer),
                    Err(error) => break error,
                }
            };
            assert_eq!(error, AllocError::OutOfMemory);
            assert!(kept.len() > 512 && cache.iter().all(|soft| soft.get(m).is_cleared(m)));
        });
    });
}

#[test]
fn a_scavenge_looks_only_at_what_is_young() {
    with_heap(serial().manual_finalizers(), |heap, m| {
        let object = number(m, 1);
        let weak = m.root(Weak::new(m, object.get(m)).unwrap());
        m.add_finalizer(object.get(m), |_, _| ());
        m.register_synchronizer(object.get(m));
        m.collect(Full);
        let young = m.root(Weak::new(m, object.get(m)).unwrap());
        drop(object);
        m.collect(Scavenge);
        let mut expected = coppice_gc::stats::ReferenceStats::default();
        expected.weak_reference_stats.candidates = 1;
        assert_eq!(last(heap).references, expected);
        m.collect(Mark);
        assert!(weak.get(m).is_cleared(m) && young.get(m).is_cleared(m));
    });
}

#[test]
fn a_reference_that_is_dead_or_was_cleared_by_hand_joins_no_queue() {
    each_way(|lab, m| {
        let (queue, object) = (m.root(ReferenceQueue::new(m).unwrap()), number(m, 1));
        let watch = || Weak::with_queue(m, object.get(m), queue.get(m), m.alloc(2_u64).unwrap()).unwrap();
        let (dead, cleared) = (m.root(watch()), m.root(watch()));
        lab.settle(m);
        cleared.get(m).clear(m);
        drop((dead, object));
        assert_eq!(lab.collect(m).weak_reference_stats, Default::default());
        assert!(queue.get(m).poll(m).is_none());
    });
}

#[test]
fn waiting_on_a_queue_holds_up_no_collection_and_ends_with_a_token() {
    for kind in KINDS {
        with_heap(unhurried(), |heap, m| {
            let (queue, object) = (m.root(ReferenceQueue::new(m).unwrap()), number(m, 1));
            let _weak =
                m.root(Weak::with_queue(m, object.get(m), queue.get(m), m.alloc(9_u64).unwrap()).unwrap());
            let wait = |m: &mut Mutator, timeout| {
                m.scope(|m, scope| ReferenceQueue::wait(m, scope.root(queue.get(m)), timeout).map(|it| *it))
            };
            assert_eq!(wait(m, Duration::from_micros(1)), None);
            let (entered, started) = std::sync::mpsc::channel();
            let waiter = |m: &mut Mutator| {
                entered.send(()).unwrap();
                wait(m, Duration::MAX)
            };
            m.blocking(|| {
                std::thread::scope(|threads| {
                    let waiter = threads.spawn(|| heap.enter(waiter));
                    started.recv().unwrap();
                    drop(object);
                    heap.collect(kind);
                    assert_eq!(waiter.join().unwrap(), Some(9));
                });
            });
        });
    }
}

#[test]
fn a_queue_that_grows_as_a_mark_starts_keeps_its_older_tokens() {
    with_heap(serial(), |heap, m| {
        let queue = m.root(ReferenceQueue::<Cell>::new(m).unwrap());
        let watch = |m: &Mutator, len| {
            let token = List::young(m, len).head;
            m.root(Weak::with_queue(m, m.alloc(0_u64).unwrap(), queue.get(m), token.get(m)).unwrap())
        };
        let older = watch(m, 100);
        m.collect(Full);
        drop(older);
        let _newer = watch(m, 1);
        m.start_mark();
        assert_eq!(last(heap).references.weak_reference_stats.enqueued, 1);
        // These roots are newer than the snapshot, so only the barrier keeps their objects.
        let mut tokens: Vec<_> = std::iter::from_fn(|| queue.get(m).poll(m).map(|it| m.root(it))).collect();
        tokens.sort_by_key(|token| token.get(m).value);
        finish_cycle(m);
        List::check_from(m, Some(tokens[1].get(m)), 100);
    });
}

#[test]
fn an_ephemerons_value_does_not_keep_its_own_key_but_keeps_others() {
    each_way(|lab, m| {
        let keys = [0, 1, 2].map(|value| m.root(m.alloc(CellInit { next: None, value }).unwrap()));
        let entry = |key: usize, refers_to: usize| {
            let value = m.alloc(CellInit { next: Some(keys[refers_to].get(m)), value: 10 + key as u64 });
            m.root(Ephemeron::new(m, keys[key].get(m), value.unwrap()).unwrap())
        };
        let entries = [entry(0, 1), entry(1, 1), entry(2, 2)];
        lab.settle(m);
        let [_first, second, third] = keys;
        drop((second, third));
        assert_eq!(lab.collect(m).ephemeron_stats.cleared, 1);
        assert_eq!(entries.map(|it| it.get(m).value(m).map(|it| it.value)), [Some(10), Some(11), None]);
    });
}

#[test]
fn what_a_mark_has_condemned_reads_as_cleared_before_it_is() {
    with_heap(serial().pause_target(SHORTEST_PAUSE), |heap, m| {
        let (symbols, clearing) = (InternTable::new(), Clearing::new(m));
        let name = m.root(symbols.intern(m, "name").unwrap());
        let (root, old) =
            (m.weak_root(name.get(m)), m.root(Ephemeron::new(m, name.get(m), name.get(m)).unwrap()));
        m.register_synchronizer(name.get(m));
        m.collect(Full);
        drop(name);
        let references = clearing.begin(m);
        assert!(references.get(m).iter().all(|weak| weak.get(m).unwrap().get(m).is_none()));
        assert!(!root.is_cleared() && root.get(m).is_none() && m.synchronizers().is_empty());
        assert!(old.get(m).value(m).is_none() && symbols.get(m, "name").is_none());
        let again = m.root(symbols.intern(m, "name").unwrap());
        assert!(!old.get(m).set_value(m, again.get(m)) && heap.stats().marking);
        finish_cycle(m);
        assert!(root.is_cleared() && symbols.len() == 1);
        assert!(Gc::ptr_eq(symbols.intern(m, "name").unwrap(), again.get(m)));
    });
}

#[test]
fn a_tenured_reference_follows_a_referent_that_stays_young() {
    with_heap(serial().tenure_age(1), |_, m| {
        let key = number(m, 1);
        let entry = m.root(Ephemeron::new(m, key.get(m), key.get(m)).unwrap());
        let table = m.root(m.alloc_array::<Field<Weak<u64>>>(1).unwrap());
        m.collect(Scavenge);
        // The ephemeron is tenured in the next scavenge, and its value is not.
        entry.get(m).set_value(m, m.alloc(2_u64).unwrap());
        table.get(m)[0].set(m, Weak::new(m, entry.get(m).value(m).unwrap()).ok());
        for kind in [Scavenge, Scavenge, Mark, Partial, Full] {
            m.collect(kind);
            let (value, weak) = (entry.get(m).value(m).unwrap(), table.get(m)[0].get(m).unwrap());
            assert!(*value == 2 && Gc::ptr_eq(value, weak.get(m).unwrap()));
        }
    });
}

#[test]
#[should_panic = "another heap"]
fn an_intern_table_refuses_a_second_heap() {
    let (symbols, heaps) =
        (InternTable::new(), [serial(), serial()].map(|config| Heap::new(config).unwrap()));
    heaps.iter().for_each(|heap| heap.enter(|m| _ = symbols.intern(m, "name")));
}
