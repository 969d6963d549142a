//! Each fault gives a right result or a clean error, and loses nothing. The verifier is on throughout.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::hooks::{Fault, Hooks, RarePath};
use coppice_gc::inspect::{Visit, WalkOptions};
use coppice_gc::{AllocError, Config, Field, Heap, HeapError, Mutator, Trace, Untyped};

use crate::graph::Graph;

const ALWAYS: Range<u64> = 0..u64::MAX;
const NODES: usize = 6000;

/// Nothing is collected unless a test asks.
fn config() -> Config {
    let quiet = Config::default().ignore_env().concurrent(false).pause_target(Duration::from_secs(10));
    quiet.max_heap(8 << 20).threads(1).verify(true).promote_in_place(false).tenure_age(1)
}

fn with_heap<R>(config: Config, body: impl FnOnce(&Hooks, &Heap, &mut Mutator) -> R) -> R {
    let hooks = Hooks::new(1);
    hooks.install();
    let heap = Heap::new(config).unwrap();
    heap.enter(|m| body(&hooks, &heap, m))
}

/// Runs `test` with the first call failing, then the second, and so on until it says that none failed. Each
/// fails once alone, and once with all that follow it.
fn for_each_call(test: impl Fn(Range<u64>) -> bool) {
    let calls = (0..).take_while(|&call| test(call..call + 1) | test(call..u64::MAX)).count();
    assert!(calls > 1, "only {calls} calls could fail");
}

/// An old graph with sparse regions.
fn sparse_graph(m: &mut Mutator) -> Graph {
    let graph = Graph::new(m, NODES);
    m.collect(Full);
    graph.thin(m);
    graph
}

fn old_regions_evacuated(heap: &Heap, m: &mut Mutator) -> usize {
    m.collect(Partial);
    heap.stats().last.unwrap().old_regions
}

/// The heap goes on working once the fault is over.
fn recover(hooks: &Hooks, fault: Fault, m: &mut Mutator, graph: &Graph) -> bool {
    hooks.inject(fault, 0..0, 0);
    graph.check(m);
    for kind in [Scavenge, Mark, Partial, Full] {
        m.collect(kind);
    }
    graph.check(m);
    hooks.failures(fault) != 0
}

#[test]
fn a_scavenge_survives_the_failure_of_any_copy_allocation() {
    for (fault, workers) in [(Fault::CopySpace, 1), (Fault::CopySpace, 4), (Fault::Commit, 1)] {
        for_each_call(|calls| {
            with_heap(config().threads(workers), |hooks, _, m| {
                let graph = Graph::new(m, NODES / 4);
                hooks.inject(fault, calls.clone(), 1);
                // Into the survivor space, and then into old space.
                m.collect(Scavenge);
                m.collect(Scavenge);
                assert!(calls != ALWAYS || hooks.runs(RarePath::ScavengeBackedOut) != 0);
                recover(hooks, fault, m, &graph)
            })
        });
    }
}

#[test]
fn a_partial_collection_survives_the_failure_of_any_copy_allocation() {
    for during_a_mark in [false, true] {
        for_each_call(|calls| {
            with_heap(config(), |hooks, heap, m| {
                let graph = sparse_graph(m);
                m.collect(Mark);
                if during_a_mark {
                    m.start_mark();
                }
                hooks.inject(Fault::CopySpace, calls, 1);
                assert_ne!(old_regions_evacuated(heap, m), 0);
                assert_eq!(heap.stats().last.unwrap().aborted, hooks.failures(Fault::CopySpace) != 0);
                assert_eq!(hooks.runs(RarePath::PartialDuringMark), u64::from(during_a_mark));
                recover(hooks, Fault::CopySpace, m, &graph)
            })
        });
    }
}

#[test]
fn a_heap_that_cannot_be_mapped_is_an_error() {
    for_each_call(|calls| {
        let hooks = Hooks::new(1);
        hooks.install();
        hooks.inject(Fault::Map, calls.start..u64::MAX, 1);
        let (made, failed) = (Heap::new(config()), hooks.failures(Fault::Map) != 0);
        assert!(
            if failed { matches!(made, Err(HeapError::Reserve { .. })) } else { made.is_ok() },
            "{made:?}"
        );
        failed
    });
}

#[test]
fn a_reservation_that_is_refused_is_tried_again_smaller() {
    let hooks = Hooks::new(1);
    hooks.install();
    // It starts at sixteen times the limit, and halves.
    for (refusals, is_made) in [(4, true), (5, false)] {
        hooks.inject(Fault::Map, 0..refusals, 1);
        assert_eq!(Heap::new(config()).is_ok(), is_made);
    }
}

#[test]
fn an_inspection_that_cannot_map_its_sets_is_an_error() {
    let inspections: [fn(&mut Mutator) -> io::Result<()>; 3] = [
        |m| m.walk(WalkOptions::default(), |_| Visit::Follow),
        |m| m.census().map(drop),
        |m| m.write_snapshot(io::sink()),
    ];
    for inspect in inspections {
        for_each_call(|calls| {
            with_heap(config(), |hooks, _, m| {
                let graph = Graph::new(m, 100);
                hooks.inject(Fault::Map, calls, 1);
                assert_eq!(inspect(m).is_err(), hooks.failures(Fault::Map) != 0);
                recover(hooks, Fault::Map, m, &graph)
            })
        });
    }
}

#[test]
fn an_allocation_that_cannot_commit_is_retried_or_an_error() {
    for_each_call(|calls| {
        with_heap(config(), |hooks, _, m| {
            let mut graph = Graph::empty(m, 2000);
            hooks.inject(Fault::Commit, calls.clone(), 1);
            let made = (0..2000)
                .try_for_each(|_| m.retry(|m| graph.push(m)))
                .and_then(|()| m.retry(|m| m.alloc_unmovable(1_u64).map(drop)))
                .and_then(|()| m.reserve(100_000))
                .and_then(|()| m.retry(|m| m.alloc_array::<Field<str>>(50_000).map(drop)));
            let lasting = calls.end == u64::MAX && hooks.failures(Fault::Commit) != 0;
            assert_eq!(made, if lasting { Err(AllocError::OutOfMemory) } else { Ok(()) });
            let failed = recover(hooks, Fault::Commit, m, &graph);
            m.alloc_array::<u8>(1 << 20).unwrap();
            failed
        })
    });
}

#[test]
fn the_heap_does_without_any_thread_that_cannot_start() {
    for_each_call(|calls| {
        with_heap(config().concurrent(true).threads(4), |hooks, heap, m| {
            hooks.inject(Fault::StartThread, calls, 1);
            let (graph, finalized) = (Graph::new(m, 4 * NODES), Arc::new(AtomicUsize::new(0)));
            let count = Arc::clone(&finalized);
            m.add_finalizer(m.alloc(0_u64).unwrap(), move |_, _| _ = count.fetch_add(1, Relaxed));
            m.collect(Scavenge);
            m.start_mark();
            // Allocation and safepoints alone must see both to their end.
            for _ in 0..100_000_000 {
                if finalized.load(Relaxed) == 1 && heap.stats().marks != 0 {
                    return recover(hooks, Fault::StartThread, m, &graph);
                }
                m.retry(|m| m.alloc_array::<u8>(1000).map(drop)).unwrap();
                m.safepoint();
            }
            panic!("the mark or the finalizer never ran");
        })
    });
}

#[test]
fn marking_survives_a_stack_that_cannot_grow() {
    for (kind, workers) in [(Mark, 1), (Full, 1), (Full, 4)] {
        for (calls, one_in) in [(ALWAYS, 1), (1..u64::MAX, 1), (ALWAYS, 2)] {
            with_heap(config().threads(workers), |hooks, heap, m| {
                let graph = sparse_graph(m);
                let bytes = m.census().unwrap().bytes;
                hooks.inject(Fault::MarkStack, calls, one_in);
                m.collect(kind);
                assert!(one_in != 1 || hooks.runs(RarePath::MarkStackOverflowed) != 0);
                assert!(workers != 1 || heap.stats().live == bytes);
                recover(hooks, Fault::MarkStack, m, &graph);
            });
        }
    }
}

/// The overflow set holds addresses, which a partial collection would make stale.
#[test]
fn other_collections_may_come_while_a_mark_has_overflowed() {
    for kind in [Scavenge, Partial, Full] {
        with_heap(config(), |hooks, heap, m| {
            let graph = sparse_graph(m);
            m.collect(Mark);
            m.start_mark();
            hooks.inject(Fault::MarkStack, ALWAYS, 1);
            while hooks.runs(RarePath::MarkStackOverflowed) == 0 {
                m.alloc_array::<u8>(100).unwrap();
            }
            m.collect(kind);
            assert_eq!(heap.stats().last.unwrap().old_regions, 0);
            recover(hooks, Fault::MarkStack, m, &graph);
        });
    }
}

#[test]
fn a_mark_stack_is_bounded_without_any_fault() {
    /// The marker comes to the next one while the leaves are still on its stack.
    #[derive(Trace)]
    struct Comb {
        leaves: [Field<Untyped>; 400],
        next: Field<Comb>,
    }
    with_heap(config(), |hooks, _, m| {
        let teeth = (0..250).fold(None, |next, _| {
            let leaves = std::array::from_fn(|_| m.alloc(0_u64).ok().map(coppice_gc::Gc::erase));
            Some(m.alloc(CombInit { leaves, next }).unwrap())
        });
        let _kept = m.root(teeth.unwrap());
        m.collect(Full);
        assert_ne!(hooks.runs(RarePath::MarkStackOverflowed), 0);
        assert_eq!(m.census().unwrap().objects, 250 * 401);
    });
}

#[test]
fn a_region_whose_remembered_set_overflows_waits_for_a_later_mark() {
    for_each_call(|calls| {
        with_heap(config(), |hooks, heap, m| {
            let graph = sparse_graph(m);
            // There are hundreds, and those far apart differ most.
            let calls = calls.start.pow(2)..calls.end.saturating_add(calls.start.pow(2) - calls.start);
            hooks.inject(Fault::RememberedSet, calls.clone(), 1);
            m.collect(Mark);
            let evacuated = old_regions_evacuated(heap, m);
            if calls == ALWAYS {
                hooks.inject(Fault::RememberedSet, 0..0, 0);
                m.collect(Mark);
                assert!(evacuated == 0 && old_regions_evacuated(heap, m) != 0);
            }
            recover(hooks, Fault::RememberedSet, m, &graph)
        })
    });
}

#[test]
fn an_overflowed_barrier_log_is_rebuilt() {
    for during_a_mark in [false, true] {
        for_each_call(|calls| {
            with_heap(config(), |hooks, _, m| {
                let graph = sparse_graph(m);
                if during_a_mark {
                    m.start_mark();
                }
                hooks.inject(Fault::BarrierLog, calls, 1);
                (1..1000).for_each(|number| graph.renew(m, number).unwrap());
                m.collect(Scavenge);
                m.collect(Scavenge);
                let failed = recover(hooks, Fault::BarrierLog, m, &graph);
                assert_eq!(hooks.runs(RarePath::LogRebuilt) != 0, failed);
                failed
            })
        });
    }
}
