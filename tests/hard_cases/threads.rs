//! Threads that wait, and threads that leave.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use coppice_gc::{Config, Heap, Mutator, Mutex, Weak, WeakMap};

use crate::common::*;
use crate::in_every_heap;

#[test]
fn case_01_runtime_lock_held_across_an_allocation() {
    in_every_heap(config(), |heap, m, _| {
        let (before, interned) = (heap.stats(), Mutex::new(HashMap::new()));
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
        m.blocking(|| thread::scope(|it| (0..8).for_each(|thread| _ = it.spawn(move || intern(thread)))));
        let (table, after) = (interned.into_inner(), heap.stats());
        assert!(table.len() == 320 && table.iter().all(|(name, text)| *text.get(m) == **name));
        assert!(after.fulls >= before.fulls + 2 && after.scavenges > before.scavenges + 2, "{after:?}");
    });
}

/// The threads of this process that belong to heaps.
#[cfg(target_os = "linux")]
fn workers() -> usize {
    let name = |task: std::io::Result<std::fs::DirEntry>| std::fs::read(task.ok()?.path().join("comm")).ok();
    let names = std::fs::read_dir("/proc/self/task").unwrap().filter_map(name);
    names.filter(|name| name.starts_with(b"coppice-")).count()
}

/// Three threads each leave work in the middle of a mark. The heap is dropped during the next.
fn leave_work_and_shut_down(heap: Heap, round: usize) {
    let finalized = Arc::new(AtomicUsize::new(0));
    let (mut table, map) =
        heap.enter(|m| (Table::old(m, 600, 64), m.root(WeakMap::<u64, u64>::new(m).unwrap())));
    heap.enter(|m| m.start_mark());
    let mut leave_work = |m: &mut Mutator, first: usize| {
        (first..600).step_by(3).for_each(|at| table.put(m, at, 32));
        let [live, dead] = [1_u64, 2].map(|value| m.alloc(value).unwrap());
        for object in [live, dead] {
            let finalized = finalized.clone();
            m.add_finalizer(object, move |_, _| _ = finalized.fetch_add(1, Relaxed));
            map.get(m).insert(m, object, m.alloc(*object + 10).unwrap()).unwrap();
            assert!(m.monitor(object).try_lock());
        }
        (m.root(live), m.root(Weak::new(m, dead).unwrap()), m.weak_root(dead))
    };
    let left = [0, 1, 2]
        .map(|first| thread::scope(|it| it.spawn(|| heap.enter(|m| leave_work(m, first))).join().unwrap()));
    heap.enter(|m| {
        m.collect(KINDS[round % 4]);
        table.check(m);
        for (live, weak, root) in &left {
            assert_eq!(map.get(m).get(m, live.get(m)).as_deref(), Some(&11));
            assert!(weak.get(m).is_cleared(m) && root.is_cleared());
        }
        assert_eq!(map.get(m).count(m), 3);
        // In the other rounds, the heap is dropped while they may be running.
        if round.is_multiple_of(3) {
            m.run_finalizers();
            assert_eq!(finalized.load(Relaxed), 3);
        }
        m.start_mark();
    });
    drop(heap);
    assert!(Arc::strong_count(&finalized) == 1 && finalized.load(Relaxed) <= 3);
}

#[test]
fn case_03_work_left_by_a_departed_thread_does_not_block_shutdown() {
    passes_in_subprocess("threads::case_03_work_left_by_a_departed_thread_does_not_block_shutdown", || {
        let repeat = |config: Config| {
            (0..25).for_each(|round| leave_work_and_shut_down(Heap::new(config.clone()).unwrap(), round));
            // The kernel lists a thread for a moment after it has been joined.
            #[cfg(target_os = "linux")]
            wait_until(|| workers() == 0);
        };
        each_config(config(), |config, _| repeat(config));
        // A mark and a full collection, since the policy may have promoted the dead in a large heap.
        for round in [1, 3] {
            let heap = Heap::new(defaults().verify(false)).unwrap();
            let _ballast = heap.enter(|m| Ballast::new(&heap, m));
            leave_work_and_shut_down(heap, round);
        }
        repeat(defaults());
    });
}
