//! Locking, waiting and notifying while objects move.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use coppice_gc::CollectionKind::Full;
use coppice_gc::Mutator;

use crate::common::*;
use crate::ways::*;

#[test]
fn a_monitor_is_reentrant_and_keeps_its_state_with_no_handle() {
    each_way(|lab, m| {
        let object = number(m, 1);
        (0..2).for_each(|_| m.monitor(object.get(m)).lock(m));
        lab.settle(m);
        assert_eq!(lab.collect(m).monitor_reference_cleared, 0);
        let monitor = m.monitor(object.get(m));
        assert_eq!(monitor.wait(m, Some(Duration::ZERO)), Ok(false));
        for _ in 0..2 {
            let stranger =
                || !monitor.try_lock() && monitor.unlock().is_err() && monitor.notify_one().is_err();
            assert!(thread::scope(|threads| threads.spawn(stranger).join().unwrap()));
            assert_eq!(monitor.unlock(), Ok(()));
        }
        assert!(monitor.unlock().is_err() && monitor.wait(m, None).is_err());
    });
}

#[test]
fn a_handle_keeps_its_object_and_the_entry_goes_with_the_object() {
    with_heap(serial(), |heap, m| {
        let monitor = m.monitor(m.alloc(1_u64).unwrap());
        monitor.lock(m);
        let entries = |m: &mut Mutator| {
            m.collect(Full);
            let stats = last(heap).references;
            (stats.monitor_reference_candidates, stats.monitor_reference_cleared)
        };
        assert_eq!(entries(m), (1, 0));
        drop(monitor);
        assert_eq!([entries(m), entries(m)], [(1, 1), (0, 0)]);
    });
}

#[test]
fn objects_with_one_identity_hash_have_their_own_monitors() {
    with_heap(serial(), |_, m| {
        let mut seen = std::collections::HashMap::new();
        // Each follows this one in its region, which it keeps from being freed, so an identity soon repeats.
        let first = m.alloc(0_u64).unwrap();
        let _pin = (m.pin(first), m.identity_hash(first));
        let twin = (0..100).find_map(|_| {
            let object = number(m, 1);
            let twin = seen.insert(m.identity_hash(object.get(m)), object.clone());
            assert!(m.monitor(object.get(m)).unlock().is_err());
            m.monitor(object.get(m)).lock(m);
            m.collect(coppice_gc::CollectionKind::Scavenge);
            twin
        });
        assert_eq!(m.monitor(twin.unwrap().get(m)).unlock(), Ok(()));
    });
}

#[test]
fn waiters_sleep_through_collections_and_wake_in_turn() {
    each_config(config(), |config, _| {
        with_heap(config, |heap, m| {
            let (object, (events, report)) = (number(m, 7), mpsc::channel());
            let wait = |m: &mut Mutator, id: u64| {
                let monitor = m.monitor(object.get(m));
                monitor.with(m, |m| {
                    events.send(id).unwrap();
                    assert_eq!(monitor.wait(m, None), Ok(true));
                    events.send(id + *object.get(m)).unwrap();
                });
            };
            thread::scope(|threads| {
                let next = |m: &mut Mutator| m.blocking(|| report.recv().unwrap());
                for id in 0..3 {
                    threads.spawn(move || heap.enter(|m| wait(m, id)));
                    assert_eq!(next(m), id);
                }
                KINDS.into_iter().for_each(|kind| m.collect(kind));
                let monitor = m.monitor(object.get(m));
                monitor.with(m, |_| monitor.notify_one()).unwrap();
                assert_eq!(next(m), 7);
                monitor.with(m, |m| {
                    monitor.notify_all().unwrap();
                    m.collect(Full);
                });
                assert_eq!(next(m) + next(m), 8 + 9);
            });
        });
    });
}

#[test]
fn a_monitor_excludes_while_its_holder_collects() {
    with_heap(config(), |heap, m| {
        let counter = m.root(m.alloc(AtomicU64::new(0)).unwrap());
        let count = |m: &mut Mutator| {
            for round in 0..40 {
                m.monitor(counter.get(m)).with(m, |m| {
                    let seen = counter.get(m).load(Relaxed);
                    m.collect(KINDS[round % 4]);
                    counter.get(m).store(seen + 1, Relaxed);
                });
            }
        };
        m.blocking(|| thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(|| heap.enter(count)))));
        assert_eq!(counter.get(m).load(Relaxed), 160);
    });
}
