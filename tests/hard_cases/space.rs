//! Requests and collections for which space is short.

use coppice_gc::AllocError::TooLarge;
use coppice_gc::CollectionKind::{Full, Mark, Scavenge};
use coppice_gc::Field;
use coppice_gc::stats::CollectionStats;

use crate::common::*;

#[test]
fn absurd_sizes_fail_at_once() {
    with_heap(serial(), |heap, m| {
        let (list, before) = (List::young(m, 10), heap.stats());
        for len in [before.limit + 1, usize::MAX] {
            assert_eq!(m.alloc_array::<u8>(len).err(), Some(TooLarge));
            assert_eq!(m.retry(|m| m.alloc_filled(len, 1_u8).map(drop)), Err(TooLarge));
            assert_eq!(m.reserve(len), Err(TooLarge));
        }
        assert_eq!(m.alloc_array::<Field<str>>(usize::MAX / 8 + 2).err(), Some(TooLarge));
        m.safepoint();
        assert_eq!(heap.stats(), before);
        churn(m, 4 * MIB);
        list.check(m);
    });
}

#[test]
fn bookkeeping_is_right_after_an_abandoned_scavenge() {
    each_config(unhurried().max_heap(8 * MIB), |config, _| {
        with_heap(config, |heap, m| {
            let mut shared = Table::empty(m, 4096);
            let ballast = Table::old(m, 6 * KIB, KIB);
            // More than half of what is left, so that copying starts and cannot finish.
            (0..4096).for_each(|index| shared.put(m, index, 320));
            let again = m.root(m.alloc_array_from_fn(4096, |index| Ok(shared.get(m, index))).unwrap());
            m.collect(Scavenge);
            let stats = last(heap).scavenger;
            let copies = stats.flip_count + stats.tenure_aggregate_count;
            assert!(stats.backout && copies > 0 && copies + stats.retained_count == 4096, "{stats:?}");
            ballast.check(m);
            drop(ballast);
            for kind in [Scavenge, Mark, Full] {
                shared.check(m);
                let same = |index: usize| {
                    coppice_gc::Gc::ptr_eq(again.get(m)[index].get(m).unwrap(), shared.get(m, index).unwrap())
                };
                assert!((0..4096).all(same));
                m.collect(kind);
            }
            // Two markers may count one object twice.
            let live = 4096 * 320 + 2 * (16 + 4096 * 8);
            assert!((live..live + live / 8).contains(&heap.stats().live), "{:?}", heap.stats());
            assert!(heap.stats().used <= live + 4 * REGION);
        });
    });
}

#[test]
fn holes_in_old_regions_are_used() {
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
