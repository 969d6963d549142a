//! Allocation at the heap's limit.

use coppice_gc::AllocError::{NeedsSafepoint, OutOfMemory, TooLarge};
use coppice_gc::{AllocError, Heap, Mutator, RootStack};

use crate::common::*;

fn push_until_full(m: &mut Mutator, kept: &mut RootStack<[u64]>) -> AllocError {
    loop {
        let value = kept.len() as u64;
        if let Err(error) = m.retry(|m| m.alloc_filled(126, value).map(|item| kept.push(m, item))) {
            return error;
        }
        m.safepoint();
    }
}

fn check(m: &Mutator, kept: &RootStack<[u64]>) {
    assert!((0..kept.len()).all(|index| *kept.get(m, index).unwrap() == [index as u64; 126]));
}

#[test]
fn out_of_memory_is_a_value_and_the_heap_recovers() {
    each_config(config().max_heap(8 * MIB), |config, _| {
        with_heap(config, |heap, m| {
            let mut kept = RootStack::new(m);
            for _ in 0..2 {
                let fulls = heap.stats().fulls;
                assert_eq!(push_until_full(m, &mut kept), OutOfMemory);
                assert!(kept.len() * KIB > 7 * MIB, "only {} KiB fitted", kept.len());
                assert!((1..=8).contains(&(heap.stats().fulls - fulls)), "{:?}", heap.stats());
                assert!(heap.stats().committed <= 8 * MIB);
                check(m, &kept);
                kept.truncate(m, 100);
                churn(m, 16 * MIB);
            }
        });
    });
}

#[test]
fn a_heap_that_is_all_but_full_gives_up_instead_of_thrashing() {
    with_heap(serial().max_heap(8 * MIB), |heap, m| {
        let mut kept = RootStack::new(m);
        push_until_full(m, &mut kept);
        let fulls = heap.stats().fulls;
        let garbage = |_| m.retry(|m| m.alloc_filled(126, 0_u64).map(drop)).map(|()| m.safepoint());
        assert_eq!((0..8 * KIB).try_for_each(garbage), Err(OutOfMemory));
        assert!(heap.stats().fulls - fulls <= 4, "{:?}", heap.stats());
        check(m, &kept);
    });
}

#[test]
fn several_threads_run_out_together_and_recover() {
    each_config(config().max_heap(8 * MIB), |config, _| {
        let (heap, all_full) = (Heap::new(config).unwrap(), std::sync::Barrier::new(3));
        crate::threads::on_threads(&heap, 3, |m, _| {
            let mut kept = RootStack::new(m);
            let error = push_until_full(m, &mut kept);
            m.blocking(|| all_full.wait());
            assert_eq!(error, OutOfMemory);
            check(m, &kept);
        });
        heap.enter(|m| churn(m, 16 * MIB));
    });
}

#[test]
fn garbage_without_a_safepoint_needs_one() {
    each_config(config().max_heap(4 * MIB), |config, _| {
        with_heap(config, |heap, m| {
            let fill = |m: &Mutator| (0..).find_map(|_| m.alloc_filled(KIB, 0_u8).err());
            assert_eq!((fill(m), heap.stats().last), (Some(NeedsSafepoint), None));
            m.safepoint();
            List::young(m, 1000).check(m);

            fill(m);
            let mut attempts = 0;
            let len = m.retry(|m| {
                attempts += 1;
                m.alloc_filled(MIB, 1_u8).map(|array| array.len())
            });
            assert_eq!((len, attempts, heap.stats().fulls), (Ok(MIB), 2, 0));
            // No collection can help an attempt that fills the heap by itself.
            assert_eq!(m.retry(|m| fill(m).map_or(Ok(()), Err)), Err(OutOfMemory));
        });
    });
}

#[test]
fn reserve_collects_until_a_large_array_fits() {
    each_config(config().max_heap(8 * MIB), |config, _| {
        with_heap(config, |_, m| {
            let table = Table::old(m, 10_000, 512);
            assert_eq!(m.reserve(6 * MIB), Err(OutOfMemory));
            assert_eq!(m.reserve(8 * MIB), Err(TooLarge));
            table.check(m);
            drop(table);
            assert_eq!(m.reserve(6 * MIB), Ok(()));
            assert!(m.alloc_array::<u8>(6 * MIB).unwrap().iter().all(|&byte| byte == 0));
        });
    });
}
