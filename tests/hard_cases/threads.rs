//! Threads that wait, and threads that leave.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use coppice_gc::CollectionKind::{Full, Scavenge};
use coppice_gc::{Heap, Mutator, Mutex, Weak, WeakMap};

use crate::common::*;

#[test]
fn a_runtime_lock_is_held_across_collections() {
    each_config(config(), |config, _| {
        let (heap, interned) = (Heap::new(config).unwrap(), Mutex::new(HashMap::new()));
        let intern = |thread: usize| {
            heap.enter(|m| {
                for index in 0..40 {
                    let name = format!("{thread}.{index}");
                    let text = m.root(m.alloc_str(&name).unwrap());
                    let mut table = interned.lock(m);
                    assert_eq!(*text.get(m), name);
                    churn(m, 16 * KIB);
                    if index == 20 {
                        m.collect(KINDS[thread % 4]);
                    }
                    table.insert(name, text);
                }
            });
        };
        thread::scope(|threads| (0..8).for_each(|thread| _ = threads.spawn(move || intern(thread))));
        let table = interned.into_inner();
        heap.enter(|m| {
            assert!(table.len() == 320 && table.iter().all(|(name, text)| *text.get(m) == **name))
        });
        assert_eq!(heap.stats().fulls, 2);
    });
}

#[test]
fn work_left_by_a_departed_thread_is_done_and_does_not_block_shutdown() {
    each_config(config(), |config, _| {
        for round in 0..25 {
            let heap = Heap::new(config.clone()).unwrap();
            let mut table = heap.enter(|m| Table::old(m, 600, 64));
            heap.enter(|m| m.start_mark());
            for first in 0..3 {
                let store = || heap.enter(|m| (first..600).step_by(3).for_each(|at| table.put(m, at, 32)));
                thread::scope(|threads| threads.spawn(store).join().unwrap());
            }
            heap.enter(|m| {
                m.collect(KINDS.get(round % 5).copied().unwrap_or(Scavenge));
                table.check(m);
                m.start_mark();
            });
        }
    });
}

#[test]
fn weak_entries_and_finalizers_left_by_a_departed_thread_are_dealt_with() {
    each_config(config(), |config, _| {
        for round in 0..25 {
            let (heap, finalized) = (Heap::new(config.clone()).unwrap(), Arc::new(AtomicUsize::new(0)));
            let map = heap.enter(|m| m.root(WeakMap::<u64, u64>::new(m).unwrap()));
            heap.enter(|m| m.start_mark());
            let leave_work = |m: &mut Mutator| {
                let [live, dead] = [1_u64, 2].map(|value| m.alloc(value).unwrap());
                for object in [live, dead] {
                    let finalized = finalized.clone();
                    m.add_finalizer(object, move |_, _| _ = finalized.fetch_add(1, Relaxed));
                    map.get(m).insert(m, object, m.alloc(*object + 10).unwrap()).unwrap();
                    assert!(m.monitor(object).try_lock());
                }
                (m.root(live), m.root(Weak::new(m, dead).unwrap()), m.weak_root(dead))
            };
            let left =
                [(); 3].map(|()| thread::scope(|it| it.spawn(|| heap.enter(leave_work)).join().unwrap()));
            heap.enter(|m| {
                m.collect([Scavenge, Full][round % 2]);
                for (live, weak, root) in &left {
                    assert_eq!(map.get(m).get(m, live.get(m)).as_deref(), Some(&11));
                    assert!(weak.get(m).is_cleared(m) && root.is_cleared());
                }
                assert_eq!(map.get(m).count(m), 3);
                // In the other rounds, the heap is dropped while they may be running.
                if round % 3 == 0 {
                    m.run_finalizers();
                    assert_eq!(finalized.load(Relaxed), 3);
                }
                m.start_mark();
            });
            drop(heap);
            assert!(Arc::strong_count(&finalized) == 1 && finalized.load(Relaxed) <= 3);
        }
    });
}
