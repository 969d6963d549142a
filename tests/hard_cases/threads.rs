//! Threads that wait, and threads that leave.

use std::collections::HashMap;
use std::thread;

use coppice_gc::CollectionKind::Scavenge;
use coppice_gc::{Heap, Mutex};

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
