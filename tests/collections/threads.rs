//! Many threads in one heap, and many heaps.

use std::thread;

use coppice_gc::CollectionKind::Full;
use coppice_gc::{Gc, GcVec, Heap, Mutator};

use crate::common::*;

/// Runs `body` in the heap on `count` new threads, which it numbers.
pub fn on_threads(heap: &Heap, count: u64, body: impl Fn(&mut Mutator, u64) + Sync) {
    thread::scope(|threads| {
        for index in 0..count {
            let body = &body;
            threads.spawn(move || heap.enter(|m| body(m, index)));
        }
    });
}

#[test]
fn several_threads_ask_for_every_kind_at_once() {
    each_config(config(), |config, seed| {
        let heap = Heap::new(config).unwrap();
        on_threads(&heap, 4, |m, thread| {
            let mut graph = Graph::new(m, 10 * seed + thread);
            for round in 0..8 {
                graph.mutate(m, 500);
                m.collect(KINDS[(round + thread as usize) % 4]);
                graph.check(m);
            }
        });
        let stats = heap.stats();
        assert!(stats.fulls == 8 && stats.partials >= 8 && stats.scavenges >= 8, "{stats:?}");
    });
}

#[test]
fn stress_on_several_threads() {
    each_config(config().stress(1), |config, seed| {
        let heap = Heap::new(config).unwrap();
        on_threads(&heap, 3, |m, thread| {
            let mut graph = Graph::new(m, 10 * seed + thread);
            for _ in 0..22 {
                graph.mutate_in_place(m, 30);
                m.safepoint();
                graph.check(m);
            }
        });
        assert!(heap.stats().fulls >= 6);
    });
}

#[test]
fn threads_share_a_vector_and_a_lock_free_stack() {
    each_config(config(), |config, _| {
        let heap = Heap::new(config).unwrap();
        let (vector, stack) =
            heap.enter(|m| (m.root(GcVec::<Cell>::new(m).unwrap()), List::young(m, 1).head));
        on_threads(&heap, 4, |m, thread| {
            for value in (thread..8000).step_by(4) {
                let (cell, top) = (m.alloc(CellInit { next: None, value }).unwrap(), stack.get(m));
                vector.get(m).push(m, cell).unwrap();
                while let Err(next) = top.next.compare_exchange(m, cell.next.get(m), Some(cell)) {
                    cell.next.set(m, next);
                }
                churn(m, KIB);
                if value % 1999 == 0 {
                    m.start_mark();
                }
            }
        });
        heap.enter(|m| {
            let mut stacked: Vec<_> =
                std::iter::successors(stack.get(m).next.get(m), |cell| cell.next.get(m)).collect();
            stacked.sort_by_key(|cell| cell.value);
            assert!(stacked.iter().map(|cell| cell.value).eq(0..8000) && vector.get(m).len() == 8000);
            assert!(vector.get(m).iter(m).all(|cell| Gc::ptr_eq(cell, stacked[cell.value as usize])));
        });
        assert!(heap.stats().scavenges >= 4);
    });
}

#[test]
fn a_graph_passes_through_threads_that_come_and_go() {
    each_config(config(), |config, seed| {
        let heap = Heap::new(config).unwrap();
        let mut graph = heap.enter(|m| Graph::new(m, seed));
        for round in 0..24 {
            thread::scope(|threads| {
                threads.spawn(|| heap.enter(|m| graph.mutate(m, 400)));
                threads.spawn(|| heap.enter(|m| KINDS.get(round % 6).map_or((), |&kind| m.collect(kind))));
                threads.spawn(|| {
                    heap.enter(|m| if round % 6 == 4 { m.start_mark() } else { churn(m, MIB / 4) })
                });
            });
            heap.enter(|m| graph.check(m));
        }
        assert_eq!(heap.stats().fulls, 4);
    });
}

#[test]
fn heaps_are_independent() {
    with_heap(serial(), |outer, m| {
        let mut graph = Graph::new(m, 0);
        for seed in 1..4 {
            m.blocking(|| {
                with_heap(config(), |inner, m| {
                    let mut other = Graph::new(m, seed);
                    other.mutate(m, 3000);
                    KINDS.into_iter().for_each(|kind| m.collect(kind));
                    m.blocking(|| outer.collect(Full));
                    other.check(m);
                    assert_eq!(inner.stats().fulls, 1);
                });
            });
            graph.mutate(m, 500);
            graph.check(m);
        }
        assert_eq!((outer.stats().fulls, outer.stats().marks), (3, 0));
        // This thread is in the heap and at no safepoint, which must not hold up another heap.
        thread::spawn(|| with_heap(config(), |_, m| m.collect(Full))).join().unwrap();
    });
}
