//! Requests and collections for which space is short.

use coppice_gc::AllocError::TooLarge;
use coppice_gc::CollectionKind::{Full, Mark, Scavenge};
use coppice_gc::raw::TypeDescriptor;
use coppice_gc::stats::CollectionStats;
use coppice_gc::{Field, Gc};

use crate::common::*;
use crate::with_heap;

#[test]
fn case_04_absurd_allocation_size() {
    with_heap(serial(), |heap, m| {
        let (list, before) = (List::young(m, 10), heap.stats());
        for len in [before.limit + 1, usize::MAX] {
            assert_eq!(m.alloc_array::<u8>(len).err(), Some(TooLarge));
            assert_eq!(m.retry(|m| m.alloc_filled(len, 1_u8).map(drop)), Err(TooLarge));
            assert_eq!(m.reserve(len), Err(TooLarge));
        }
        assert_eq!(m.alloc_array::<Field<str>>(usize::MAX / 8 + 2).err(), Some(TooLarge));
        let words = heap.as_raw().define(TypeDescriptor::array("words", 0, 8).unwrap());
        for len in [before.limit / 8, usize::MAX, usize::MAX / 8 + 2] {
            // SAFETY: the heap owns the descriptor.
            assert_eq!(unsafe { m.as_raw_mut().alloc(words, len) }, Err(TooLarge));
            assert_eq!(m.alloc_unmovable_array::<u64>(len).err(), Some(TooLarge));
        }
        m.safepoint();
        assert_eq!(heap.stats(), before);
        churn(m, 4 * MIB);
        list.check(m);
    });
}

#[test]
fn case_05_bookkeeping_after_an_abandoned_young_collection() {
    const COUNT: usize = 4096;
    each_config(unhurried().max_heap(8 * MIB), |config, _| {
        with_heap(config, |heap, m| {
            let mut shared = Table::empty(m, COUNT);
            let holders = m.alloc_array_from_fn(COUNT, |_| m.alloc(None::<Gc<'_, [u64]>>).map(Some));
            let (holders, ballast) = (m.root(holders.unwrap()), Table::old(m, 6 * KIB, KIB));
            // More than half of what is left, so that copying starts and cannot finish.
            for index in 0..COUNT {
                shared.put(m, index, 320);
                holders.get(m)[index].get(m).unwrap().set(m, shared.get(m, index));
            }
            m.collect(Scavenge);
            let stats = last(heap).scavenger;
            let copies = stats.flip_count + stats.tenure_aggregate_count;
            assert!(
                stats.backout && copies > 0 && copies + stats.retained_count == COUNT as u64,
                "{stats:?}"
            );
            assert_eq!(
                stats.flip_bytes + stats.tenure_aggregate_bytes + stats.retained_bytes,
                COUNT as u64 * 320
            );
            ballast.check(m);
            drop(ballast);
            let (objects, live) = (2 * COUNT + 2, COUNT * (320 + 16) + 2 * (16 + COUNT * 8));
            for kind in [Scavenge, Mark, Full] {
                m.collect(kind);
                shared.check(m);
                for (index, holder) in holders.get(m).iter().enumerate() {
                    assert!(Gc::ptr_eq(
                        holder.get(m).unwrap().get(m).unwrap(),
                        shared.get(m, index).unwrap()
                    ));
                }
                let walked = m.census().unwrap();
                assert_eq!((walked.objects, walked.bytes), (objects, live));
            }
            // Two markers may count one object twice.
            let slack = if last(heap).workers == 1 { 0 } else { live / 8 };
            assert!((live..=live + slack).contains(&heap.stats().live), "{:?}", heap.stats());
            assert!(heap.stats().used <= live + 4 * REGION);
        });
    });
}

#[test]
fn case_06_free_holes_in_old_regions_are_used() {
    const HEAP: usize = 16 * MIB;
    let base = coppice_gc::Config::default().ignore_env().verify(true).max_heap(HEAP).region_size(HEAP / 64);
    each_config(base, |config, _| {
        with_heap(config, |heap, m| {
            let mut new = Table::empty(m, HEAP * 3 / 10 / 512);
            let mut old = Table::old(m, HEAP * 8 / 10 / 512, 512);
            old.retain(m, |index| index % 2 == 0);
            m.collect(Mark);
            let (pauses, fulls) = (Pauses::of(heap), heap.stats().fulls);
            for index in 0..HEAP * 3 / 10 / 512 {
                new.put(m, index, 512);
                m.safepoint();
            }
            m.start_mark();
            let failed = |it: &CollectionStats| it.aborted || it.scavenger.backout;
            let failures = pauses
                .take()
                .iter()
                .inspect(|it| println!("{it} failed: {}", failed(it)))
                .filter(|it| failed(it))
                .count();
            assert!(failures <= 1 && heap.stats().fulls == fulls, "{failures} failures, {:?}", heap.stats());
            old.check(m);
            new.check(m);
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn case_17_returning_pages_uses_up_no_kernel_mappings() {
    passes_in_subprocess("space::case_17_returning_pages_uses_up_no_kernel_mappings", || {
        const COUNT: usize = 1024;
        with_heap(serial().max_heap(256 * MIB).soft_max_heap(4 * MIB).tenure_age(0), |_, m| {
            let (mut table, mappings) = (Table::empty(m, COUNT), mapping_count());
            for round in 0..3 {
                (0..COUNT).filter(|at| round == 0 || at % 2 != 0).for_each(|at| table.put(m, at, 2 * REGION));
                let full = status("VmRSS");
                table.retain(m, |index| index % 2 == 0);
                m.collect(Mark);
                finish_cycle(m);
                assert!(status("VmRSS") + 16 * MIB < full, "{} of {full} bytes", status("VmRSS"));
                assert!(mapping_count() < mappings + 16);
                table.check(m);
            }
        });
    });
}
