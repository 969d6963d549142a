//! Long lists, huge arrays and many roots.

use std::thread;
use std::time::{Duration, Instant};

use coppice_gc::CollectionKind::{Full, Mark, Scavenge};
use coppice_gc::Field;

use crate::common::*;

#[test]
fn a_long_list_needs_no_native_stack() {
    for (promote, threads) in [(false, 8), (true, 1)] {
        let config = config().max_heap(128 * MIB).promote_in_place(promote).threads(threads);
        let test = move || {
            with_heap(config, |heap, m| {
                let list = List::young(m, 1_000_000);
                for kind in KINDS {
                    m.collect(kind);
                    list.check(m);
                }
                drop(list);
                m.collect(Mark);
                assert_eq!((heap.stats().used, heap.stats().live), (0, 0));
            });
        };
        thread::Builder::new().stack_size(128 * KIB).spawn(test).unwrap().join().unwrap();
    }
}

#[test]
fn a_huge_array_is_marked_in_many_slices() {
    with_heap(serial().max_heap(64 * MIB), |heap, m| {
        let array = m.root(m.alloc_array::<Field<u64>>(4_000_000).unwrap());
        m.start_mark();
        // An allocation pays for one slice at most, and one slice would be enough for an unsplit array.
        for _ in 0..10 {
            drop(m.declare_external(64 * KIB));
            m.safepoint();
        }
        m.collect(Scavenge);
        assert!(heap.stats().marking);
        while m.idle(Instant::now() + Duration::from_millis(1)) {}
        assert_eq!((heap.stats().marks, heap.stats().live), (1, 16 + 8 * array.get(m).len()));
    });
}

#[test]
fn many_roots_to_old_objects_give_a_scavenge_nothing_to_copy() {
    with_heap(serial(), |heap, m| {
        let roots: Vec<_> = (0..100_000_u64).map(|value| m.root(m.alloc(value).unwrap())).collect();
        m.collect(Full);
        churn(m, 4 * MIB);
        let stats = heap.stats();
        assert!(stats.scavenges >= 2 && stats.scavenger.remembered_set_size == 0);
        assert_eq!(stats.scavenger.flip_count + stats.scavenger.tenure_aggregate_count, 0);
        assert!(roots.iter().map(|root| *root.get(m)).eq(0..100_000));
    });
}
