//! Walking when little else could run: on a full heap, on a small stack, during a mark, among threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use coppice_gc::CollectionKind::Full;
use coppice_gc::inspect::{EdgeKind, WalkOptions};
use coppice_gc::{Field, Heap, Mutator, Weak};

use crate::common::*;
use crate::support::*;

/// Does about one slice of the running cycle. Returns whether more is left.
fn advance(m: &mut Mutator) -> bool {
    m.idle(Instant::now() + Duration::from_micros(if SANITIZED { 200 } else { 10 }))
}

#[test]
fn a_full_heap_can_be_walked_and_nothing_is_recorded() {
    with_heap(serial().max_heap(8 * MIB), |heap, m| {
        let list = List::filling_the_heap(m);
        let before = heap.stats();
        assert_eq!((before.used, edge_count(m, 2)), (8 * MIB, list.len));
        assert_eq!(m.census().unwrap().bytes as u64, list.len * CELL);
        assert_eq!((heap.stats().last, heap.stats().used), (None, before.used));
        list.check(m);
    });
}

#[test]
fn a_long_list_needs_little_stack() {
    let walk = || {
        with_heap(serial().verify(false).max_heap(64 * MIB), |_, m| {
            let list = List::young(m, 500_000);
            let last = std::iter::successors(Some(list.head.get(m)), |cell| cell.next.get(m)).last();
            let last = m.weak_root(last.unwrap());
            assert_eq!(edge_count(m, 2), list.len + 1);
            let chain = m.why_alive(&last).unwrap().unwrap();
            assert_eq!((chain.links.len() as u64, chain.to_string().lines().count()), (list.len, 3));
            #[cfg(feature = "diagnostics")]
            m.write_snapshot(std::io::sink()).unwrap();
        })
    };
    std::thread::Builder::new().stack_size(128 * KIB).spawn(walk).unwrap().join().unwrap();
}

#[test]
fn a_panic_in_the_callback_unwinds_and_resumes_the_world() {
    with_heap(serial(), |heap, m| {
        let list = List::young(m, 10);
        let walk = || {
            m.walk(WalkOptions::default(), |edge| match edge.source {
                Some(_) => panic!("from the callback"),
                None => coppice_gc::inspect::Visit::Follow,
            })
        };
        assert_eq!(
            catch_unwind(AssertUnwindSafe(walk)).unwrap_err().downcast_ref(),
            Some(&"from the callback")
        );
        m.blocking(|| std::thread::scope(|threads| _ = threads.spawn(|| heap.collect(Full))));
        list.check(m);
    });
}

#[test]
fn the_callback_cannot_enter_the_heap() {
    with_heap(serial(), |heap, m| {
        let _list = List::young(m, 1);
        assert!(catch_unwind(AssertUnwindSafe(|| noted(m, |_| heap.enter(|_| Some(()))))).is_err());
        assert_eq!(edge_count(m, 2), 1);
    });
}

#[test]
fn walks_between_the_slices_of_a_mark_see_the_graph_and_lose_nothing() {
    with_heap(serial(), |heap, m| {
        let (mut graph, list) = (Graph::new(m, 1), List::grown(m, 200_000));
        graph.mutate(m, 3000);
        m.start_mark();
        let (marks, mut walks_while_marking) = (heap.stats().marks, 0);
        while advance(m) {
            graph.mutate_in_place(m, 50);
            let hidden = |name: &str| name.contains("Field<") || name.contains("Cell");
            // The model does not count the arrays within vectors, so arrays are left out of both sides.
            let census = m.census().unwrap();
            let cells = census.types.iter().find(|count| count.name.ends_with("Cell")).unwrap();
            let counted: usize =
                census.types.iter().filter(|it| !hidden(&it.name)).map(|it| it.objects).sum();
            assert_eq!(cells.objects as u64, list.len);
            assert!((counted..=census.objects - cells.objects).contains(&graph.check(m)));
            walks_while_marking += usize::from(heap.stats().marks == marks);
        }
        assert!(walks_while_marking > 1);
        m.collect(Full);
        graph.check(m);
        list.check(m);
    });
}

#[test]
fn a_walk_revives_nothing_and_hides_what_a_mark_has_condemned() {
    // Far more than one pause can clear, so that the clearing is done in slices.
    const COUNT: usize = 200_000;
    with_heap(serial().verify(false).max_heap(128 * MIB).pause_target(Duration::from_micros(100)), |_, m| {
        let referents = m.root(m.alloc_array_from_fn(COUNT, |_| m.alloc(0_u8).map(Some)).unwrap());
        let weak = |index: usize| Weak::new(m, referents.get(m)[index].get(m).unwrap()).map(Some);
        let references = m.root(m.alloc_array_from_fn(COUNT, weak).unwrap());
        m.collect(Full);
        drop(referents);
        m.start_mark();
        let (mut condemned_but_not_cleared, mut busy) = (false, true);
        while busy {
            busy = advance(m);
            let reported = noted(m, |edge| (edge.kind == EdgeKind::Weak).then_some(())).len();
            let is_cleared = |field: &&Field<Weak<u8>>| field.get(m).unwrap().is_cleared(m);
            let cleared = references.get(m).iter().filter(is_cleared).count();
            assert!(
                reported == 0 || (reported, cleared) == (COUNT, 0),
                "{reported} reported, {cleared} cleared"
            );
            assert!(busy || cleared == COUNT, "a walk has revived {}", COUNT - cleared);
            condemned_but_not_cleared |= reported == 0 && cleared < COUNT;
        }
        assert!(condemned_but_not_cleared);
    });
}

#[test]
fn threads_walk_while_others_collect() {
    each_config(config().stress(200), |config, seed| {
        let (heap, done) = (Heap::new(config).unwrap(), AtomicBool::new(false));
        let list = heap.enter(|m| List::young(m, 500));
        let count_cells = || {
            heap.enter(|m| {
                loop {
                    assert_eq!(noted(m, |edge| edge.target.downcast::<Cell>().map(drop)).len(), 500);
                    if done.load(Ordering::Relaxed) {
                        return list.check(m);
                    }
                    m.blocking(|| std::thread::sleep(Duration::from_micros(500)));
                }
            })
        };
        std::thread::scope(|threads| {
            let _walkers = [threads.spawn(count_cells), threads.spawn(count_cells)];
            heap.enter(|m| {
                let mut graph = Graph::new(m, seed);
                graph.mutate(m, 3000);
                graph.check(m);
            });
            done.store(true, Ordering::Relaxed);
        });
    });
}
