//! The heap's size, by its own counters.

use std::time::{Duration, Instant};

use coppice_gc::CollectionKind::{Mark, Scavenge};
use coppice_gc::stats::Cause;
use coppice_gc::{ExternalMemory, Heap, Mutator, Trace};

use crate::common::*;

const ITEM: usize = 4 * KIB;

/// Replaces `bytes` of the first `live` bytes of items, oldest first. Returns the most in use meanwhile.
fn replace(heap: &Heap, m: &mut Mutator, table: &mut Table, live: usize, bytes: usize) -> usize {
    let step = |index| {
        table.put(m, index % (live / ITEM), ITEM);
        m.safepoint();
        if index % 64 == 0 { heap.stats().used } else { 0 }
    };
    (0..bytes / ITEM).map(step).max().unwrap()
}

#[test]
fn the_heap_follows_its_live_data() {
    with_heap(config().max_heap(1024 * MIB).concurrent(false), |heap, m| {
        let mut table = Table::empty(m, 32 * MIB / ITEM);
        for live in [4 * MIB, 32 * MIB, 4 * MIB] {
            table.retain(m, |index| index < live / ITEM);
            replace(heap, m, &mut table, live, 96 * MIB);
            let peak = replace(heap, m, &mut table, live, 64 * MIB);
            assert!(peak <= live * 5 / 2 + 32 * MIB, "{peak} bytes for {live}");
            table.check(m);
        }
        assert!(heap.stats().fulls == 0 && heap.stats().committed <= 48 * MIB, "{:?}", heap.stats());
    });
}

#[test]
fn the_soft_limit_changes_while_running() {
    with_heap(serial().max_heap(256 * MIB), |heap, m| {
        let mut table = Table::empty(m, 4 * MIB / ITEM);
        assert!(replace(heap, m, &mut table, 4 * MIB, 64 * MIB) > 20 * MIB);
        heap.set_soft_max_heap(12 * MIB);
        assert_eq!(heap.stats().target, 12 * MIB);
        replace(heap, m, &mut table, 4 * MIB, 32 * MIB);
        let peak = replace(heap, m, &mut table, 4 * MIB, 32 * MIB);
        assert!(peak <= 16 * MIB, "{peak} bytes");
        // It never makes an allocation fail.
        Table::old(m, 20 * MIB / ITEM, ITEM).check(m);
        table.check(m);
    });
}

#[test]
fn donated_time_finishes_a_mark() {
    with_heap(serial(), |heap, m| {
        let list = List::young(m, 100_000);
        m.start_mark();
        m.blocking(|| {
            assert!(heap.idle(Instant::now()) && heap.stats().marking);
            while heap.idle(Instant::now() + Duration::from_millis(1)) {}
        });
        let stats = heap.stats();
        assert_eq!((stats.marking, stats.marks, stats.live as u64), (false, 1, list.len * CELL));
    });
}

fn shrinks_when_idle(concurrent: bool) {
    let heap = Heap::new(config().max_heap(256 * MIB).concurrent(concurrent)).unwrap();
    let (pauses, mut table) = (Pauses::of(&heap), heap.enter(|m| Table::old(m, 40 * MIB / ITEM, ITEM)));
    heap.enter(|m| table.retain(m, |index| index % 64 == 0));
    wait_until(|| {
        if !concurrent {
            heap.idle(Instant::now() + Duration::from_millis(10));
        }
        heap.stats().committed <= 8 * MIB
    });
    assert!(pauses.take().iter().any(|pause| pause.cause == Cause::Idle && pause.started_mark));
    heap.enter(|m| table.check(m));
}

#[test]
fn donated_time_shrinks_an_idle_heap() {
    shrinks_when_idle(false);
}

#[test]
fn the_background_thread_shrinks_an_idle_heap() {
    shrinks_when_idle(true);
}

#[test]
fn external_bytes_start_collections() {
    #[derive(Trace)]
    struct Wrapper(ExternalMemory);

    with_heap(serial().tenure_age(0), |heap, m| {
        // Each is held long enough to become old, so only a mark finds it dead.
        let mut held = std::collections::VecDeque::new();
        for _ in 0..2000 {
            held.push_front(m.root(m.alloc(WrapperInit(m.declare_external(MIB))).unwrap()));
            held.truncate(8);
            m.safepoint();
            assert!(heap.stats().external <= 200 * MIB, "{:?}", heap.stats());
        }
        assert!(heap.stats().marks >= 10 && heap.stats().allocated < MIB as u64);
        assert_eq!(held[0].get(m).0.bytes(), MIB);
        held.clear();
        m.collect(Mark);
        m.run_finalizers();
        assert_eq!(heap.stats().external, 0);
    });
}

#[test]
fn objects_stay_aligned_whatever_the_largest_tlh() {
    for tlh_size in [5000, 4104, 9992] {
        with_heap(config().tlh_size(tlh_size), |_, m| {
            for _ in 0..4 {
                for number in 0..5000_u64 {
                    assert!((&raw const *m.alloc(number).unwrap()).is_aligned());
                }
                m.collect(Scavenge);
            }
        });
    }
}
