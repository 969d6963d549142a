//! The threads and memory that heaps take from the process. Each test runs in a process of its own.
#![cfg(target_os = "linux")]

mod common;

use common::*;
use coppice_gc::{Config, Heap, Root};

fn one_object_heap(value: u64) -> (Heap, Root<u64>) {
    let heap = Heap::new(Config::default().ignore_env()).unwrap();
    let root = heap.enter(|m| m.root(m.alloc(value).unwrap()));
    (heap, root)
}

/// Gives every thread that a heap can have something to do.
fn exercise(heap: &Heap) {
    heap.enter(|m| {
        let table = Table::old(m, 24 * KIB, 512);
        m.alloc(String::from("needs dropping")).unwrap();
        KINDS.into_iter().for_each(|kind| m.collect(kind));
        table.check(m);
        m.start_mark();
    });
}

#[test]
fn dropping_a_heap_ends_its_threads_and_unmaps_its_memory() {
    passes_in_subprocess("dropping_a_heap_ends_its_threads_and_unmaps_its_memory", || {
        // The reservation dwarfs the arenas and stacks that the C library keeps.
        const LIMIT: usize = 64 << 30;
        let (threads, size) = (status("Threads"), status("VmSize"));
        for _ in 0..3 {
            let heap = Heap::new(config().max_heap(LIMIT).threads(8)).unwrap();
            exercise(&heap);
            assert!(status("Threads") > threads && status("VmSize") > size + LIMIT);
            let outlives = heap.enter(|m| m.root(m.alloc(1_u64).unwrap()));
            drop(heap);
            assert!(status("VmSize") < size + LIMIT / 16);
            // The kernel counts a thread for a moment after it has been joined.
            while status("Threads") != threads {
                std::thread::yield_now();
            }
            drop(outlives);
        }
    });
}

#[test]
fn a_thousand_one_object_heaps_are_small_and_start_no_thread() {
    passes_in_subprocess("a_thousand_one_object_heaps_are_small_and_start_no_thread", || {
        let (threads, resident) = (status("Threads"), status("VmRSS"));
        let heaps: Vec<_> = (0..1000).map(one_object_heap).collect();
        assert!(heaps.iter().map(|(heap, root)| heap.enter(|m| *root.get(m))).eq(0..1000));
        assert_eq!(status("Threads"), threads);
        assert!(status("VmRSS") - resident < 1000 * MIB);
    });
}

#[test]
fn a_serial_heap_never_starts_a_thread() {
    passes_in_subprocess("a_serial_heap_never_starts_a_thread", || {
        let threads = status("Threads");
        let heap = Heap::new(config().concurrent(false).threads(1)).unwrap();
        exercise(&heap);
        assert_eq!(status("Threads"), threads);
    });
}
