//! What keeps the collector going, and the heap within its bound, when a program does not simply allocate. All
//! sizes are left to the policy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use coppice_gc::CollectionKind::{Full, Mark, Scavenge};
use coppice_gc::stats::{Cause, LongPause};
use coppice_gc::{ExternalMemory, Field, Heap, Mutator, Trace};
use fastrand::Rng;

use crate::common::*;

const SCALE: usize = if SANITIZED { 8 } else { 1 };

fn bound(live: usize) -> usize {
    live * 5 / 2 + 24 * MIB
}

fn most_committed(pauses: &Pauses) -> usize {
    pauses.take().iter().map(|pause| pause.committed).max().unwrap()
}

fn swap(m: &mut Mutator, table: &Table, rng: &mut Rng) {
    let items = table.items.get(m);
    let [a, b] = [(); 2].map(|()| &items[rng.usize(..items.len())]);
    let first = a.get(m);
    a.set(m, b.get(m));
    b.set(m, first);
    m.safepoint();
}

#[test]
fn a_program_that_only_stores_ends_its_mark_by_itself() {
    with_heap(defaults().concurrent(false).verify(false), |heap, m| {
        let (len, mut rng) = (400_000 / SCALE, Rng::with_seed(1));
        let table = Table::old(m, len, 24);
        m.start_mark();
        let before = heap.stats();
        (0..4 * len).for_each(|_| swap(m, &table, &mut rng));
        let after = heap.stats();
        assert_eq!((after.marks, after.allocated), (before.marks + 1, before.allocated));
    });
}

#[test]
fn a_mark_ends_while_every_core_only_polls() {
    let (heap, done) = (Heap::new(defaults()).unwrap(), AtomicBool::new(false));
    let list = heap.enter(|m| List::young(m, 200_000));
    heap.collect(Full);
    let _watchdog = watchdog();
    std::thread::scope(|threads| {
        for _ in 0..num_cpus::get() {
            threads.spawn(|| {
                heap.enter(|m| {
                    while !done.load(Ordering::Relaxed) {
                        m.safepoint();
                    }
                })
            });
        }
        heap.enter(|m| m.start_mark());
        wait_until(|| heap.stats().marks != 0);
        done.store(true, Ordering::Relaxed);
    });
    heap.enter(|m| list.check(m));
}

#[test]
fn values_that_are_overwritten_again_and_again_are_all_kept() {
    with_heap(serial(), |heap, m| {
        let table = Table::old(m, 50_000, 24);
        let spare = m.root(m.alloc_array::<Field<[u64]>>(50_000).unwrap());
        m.start_mark();
        // With no safepoint, so that they overflow the queue of grey objects.
        for _ in 0..8 {
            Field::copy(m, &table.items.get(m), &spare.get(m));
            Field::fill(m, &table.items.get(m), None);
            Field::copy(m, &spare.get(m), &table.items.get(m));
        }
        finish_cycle(m);
        assert_eq!(heap.stats().live, 50_000 * 24 + 2 * (50_000 * 8 + 16));
        table.check(m);
    });
}

#[test]
fn shifting_a_long_array_costs_a_pause_what_one_shift_does() {
    with_heap(defaults().verify(false), |heap, m| {
        let len = 200_000 / SCALE;
        let table = Table::old(m, len, 256);
        let (pauses, before) = (Pauses::of(heap), heap.stats());
        for _ in 0..500 {
            let items = table.items.get(m);
            Field::copy(m, &items[..len - 1], &items[1..]);
            items[0].set(m, Some(m.alloc_filled(30, 0).unwrap()));
            m.safepoint();
        }
        m.collect(Scavenge);
        let after = heap.stats();
        let logged = after.scavenger.remembered_set_size - before.scavenger.remembered_set_size;
        assert!(logged <= 4 * len as u64 && most_committed(&pauses) <= bound(len * 264), "{after:?}");
    });
}

#[test]
fn the_bound_outranks_the_nursery_and_the_pause_target() {
    let (live, len) = (16 * MIB / SCALE, 16 * MIB / SCALE / 256);
    let short = defaults().pause_target(Duration::from_micros(100));
    for (config, nursery) in
        [(defaults().nursery(32 * MIB), 32 * MIB), (short, 0), (defaults().threads(256), 0)]
    {
        with_heap(config.verify(false), |heap, m| {
            let (pauses, mut table, mut rng) = (Pauses::of(heap), Table::old(m, len, 256), Rng::with_seed(1));
            for _ in 0..8 * len {
                table.put(m, rng.usize(..len), 256);
                churn(m, KIB);
            }
            table.check(m);
            let pauses = pauses.take();
            let most = pauses.iter().map(|pause| pause.committed).max().unwrap();
            assert!(most <= bound(live) + nursery, "{most} bytes with a nursery of {nursery}");
            assert!(pauses.iter().all(|pause| pause.workers <= num_cpus::get()));
        });
    }
}

#[test]
fn large_garbage_that_is_born_old_stays_within_the_bound() {
    with_heap(defaults().concurrent(false).verify(false), |heap, m| {
        let (pauses, list) = (Pauses::of(heap), List::young(m, 100_000));
        for _ in 0..200 / SCALE {
            m.alloc_array::<Field<u64>>(4 * MIB / 8).unwrap();
            m.safepoint();
        }
        assert!(most_committed(&pauses) <= bound(8 * MIB));
        list.check(m);
    });
}

#[test]
fn a_pause_over_the_target_says_why() {
    with_heap(defaults().pause_target(Duration::from_micros(100)), |heap, m| {
        let (pauses, _list) = (Pauses::of(heap), List::young(m, 1_000_000 / SCALE as u64));
        m.collect(Full);
        assert_eq!(last(heap).long_pause, Some(LongPause::Requested));
        churn(m, 8 * MIB);
        let target = Duration::from_micros(100);
        assert!(pauses.take().iter().all(|pause| pause.long_pause.is_some() == (pause.pause > target)));
    });
}

#[test]
fn time_finds_dead_old_data_whether_or_not_the_program_allocates() {
    let case = |concurrent: bool, garbage: usize| {
        with_heap(defaults().concurrent(concurrent), |heap, m| {
            let (pauses, owned) = (Pauses::of(heap), Arc::new(()));
            let root = m.root(m.alloc(Arc::clone(&owned)).unwrap());
            m.collect(Full);
            drop(root);
            while Arc::strong_count(&owned) != 1 {
                churn(m, garbage);
                m.blocking(|| std::thread::sleep(Duration::from_millis(20)));
            }
            let timed = |cause| matches!(cause, Cause::Idle | Cause::Periodic);
            assert!(pauses.take().iter().any(|pause| pause.started_mark && timed(pause.cause)));
        });
    };
    std::thread::scope(|threads| {
        for (concurrent, garbage) in [(true, 0), (true, 64 * KIB), (false, 64 * KIB)] {
            threads.spawn(move || case(concurrent, garbage));
        }
    });
}

#[test]
fn lowering_the_soft_limit_shrinks_the_heap_at_once() {
    let heap = Heap::new(defaults()).unwrap();
    let mut table = heap.enter(|m| Table::old(m, 6 * KIB, KIB));
    let pauses = Pauses::of(&heap);
    heap.enter(|m| table.retain(m, |index| index % 16 == 0));
    heap.set_soft_max_heap(4 * MIB);
    wait_until(|| heap.stats().committed <= 4 * MIB);
    // Neither a burst nor the period would have started it.
    assert_eq!(pauses.take().iter().find(|pause| pause.started_mark).unwrap().cause, Cause::LowMemory);
    heap.enter(|m| table.check(m));
}

#[test]
fn off_heap_bytes_that_die_young_start_no_mark() {
    #[derive(Trace)]
    struct Frame(ExternalMemory);

    for concurrent in [false, true] {
        with_heap(defaults().concurrent(concurrent), |heap, m| {
            let pauses = Pauses::of(heap);
            for _ in 0..500 {
                assert_eq!(m.alloc(FrameInit(m.declare_external(8 * MIB))).unwrap().0.bytes(), 8 * MIB);
                m.safepoint();
                assert!(heap.stats().external <= 64 * MIB);
            }
            assert!(!pauses.take().iter().any(|it| it.started_mark && it.cause == Cause::AllocationFailure));
        });
    }
}

#[test]
fn the_total_allocated_never_falls() {
    with_heap(defaults(), |heap, m| {
        let mut before = 0;
        for kind in [Scavenge, Mark, Full].repeat(10) {
            churn(m, 70 * KIB);
            let running = heap.stats().allocated;
            m.collect(kind);
            let paused = heap.stats().allocated;
            assert!(before < running && running <= paused && last(heap).allocated <= paused);
            before = last(heap).allocated;
        }
    });
}
