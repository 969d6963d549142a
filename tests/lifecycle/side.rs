//! What the collector keeps outside the heap is bounded, shrinks, and shows in the statistics.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use coppice_gc::CollectionKind::{Full, Mark, Scavenge};
use coppice_gc::{Field, Gc, InternTable, Mutator, Plain, RootStack, Trace, WeakMap};

use crate::common::*;

/// Counts its drops, each of which takes a while and needs the lock.
struct Slow(Arc<(AtomicUsize, Mutex<()>)>, [u8; 1000]);

impl Drop for Slow {
    fn drop(&mut self) {
        let _lock = self.0.1.lock();
        std::thread::sleep(Duration::from_micros(u64::from(self.1[0])));
        self.0.0.fetch_add(1, Relaxed);
    }
}

#[test]
fn allocation_slows_to_the_pace_of_drops() {
    with_heap(config().verify(false), |heap, m| {
        let (shared, mut most) = (Arc::<(AtomicUsize, _)>::default(), (0, 0));
        for made in 0..16_000 {
            m.alloc(Plain(Slow(Arc::clone(&shared), [1; _]))).unwrap();
            m.safepoint();
            most.0 = most.0.max(made - shared.0.load(Relaxed).min(made));
            if made % 100 == 0 {
                most.1 = most.1.max(heap.stats().side_memory.clean_up);
            }
        }
        // One nursery, what is allowed to wait, one nursery that has just been found dead, and one stall of the host.
        assert!(most.0 <= 8 * KIB && (MIB..=6 * MIB).contains(&most.1), "{most:?}");
        m.collect(Full);
        m.run_finalizers();
        assert_eq!((shared.0.load(Relaxed), heap.stats().side_memory.clean_up), (16_000, 0));
    });
}

#[test]
fn it_goes_on_while_it_holds_the_lock_that_they_need() {
    with_heap(config().verify(false), |_, m| {
        let shared = Arc::<(AtomicUsize, Mutex<()>)>::default();
        let lock = shared.1.lock().unwrap();
        for _ in 0..12_000 {
            m.alloc(Plain(Slow(Arc::clone(&shared), [0; _]))).unwrap();
            m.safepoint();
        }
        assert_eq!(shared.0.load(Relaxed), 0);
        drop(lock);
        m.collect(Full);
        m.run_finalizers();
        assert_eq!(shared.0.load(Relaxed), 12_000);
    });
}

#[test]
fn slow_finalizers_of_large_garbage_never_exhaust_the_heap() {
    with_heap(defaults().verify(false).max_heap(8 * MIB), |_, m| {
        for _ in 0..400 {
            let add = |m: &Mutator| {
                let sleep = |m: &mut Mutator| m.blocking(|| std::thread::sleep(Duration::from_millis(1)));
                m.alloc_array::<u8>(200 * KIB).map(|array| m.add_finalizer(array, move |m, _| sleep(m)))
            };
            m.retry(add).unwrap();
            m.safepoint();
        }
    });
}

#[derive(Trace)]
enum Variant {
    Plain(u64, Option<String>),
    Shared(Arc<()>),
}

#[test]
fn only_the_variants_that_own_something_are_watched() {
    with_heap(serial(), |heap, m| {
        let (share, mut held) = (Arc::new(()), RootStack::new(m));
        (0..10_000).for_each(|number| held.push(m, m.alloc(VariantInit::Plain(number, None)).unwrap()));
        m.collect(Scavenge);
        assert!(heap.stats().side_memory.watches < KIB);
        (0..1000).for_each(|_| held.push(m, m.alloc(VariantInit::Shared(Arc::clone(&share))).unwrap()));
        m.collect(Scavenge);
        assert!(heap.stats().side_memory.watches >= 8000);
        drop(held);
        m.collect(Full);
        m.run_finalizers();
        assert_eq!(Arc::strong_count(&share), 1);
    });
}

#[test]
fn strings_that_die_young_wait_for_no_finalizer_thread() {
    for (config, pending) in [(serial().concurrent(true), 0), (serial().manual_finalizers(), 32_000)] {
        with_heap(config, |heap, m| {
            (0..1000).for_each(|number| _ = m.alloc(format!("{number}")).unwrap());
            m.collect(Scavenge);
            assert_eq!(heap.stats().side_memory.clean_up, pending);
        });
    }
}

#[test]
fn a_weak_map_shrinks_in_the_collection_that_finds_its_keys_dead() {
    for kind in [Scavenge, Mark, Full] {
        with_heap(serial().verify(false).max_heap(64 * MIB).nursery(16 * MIB), |heap, m| {
            let (map, mut keys) = (m.root(WeakMap::new(m).unwrap()), RootStack::new(m));
            for number in 0..50_000_u64 {
                let key = m.alloc(number).unwrap();
                keys.push(m, key);
                map.get(m).insert(m, key, m.alloc(!number).unwrap()).unwrap();
            }
            if kind != Scavenge {
                m.collect(Full);
            }
            keys.truncate(m, 100);
            m.collect(kind);
            assert_eq!((map.get(m).count(m), map.get(m).entries(m).len()), (100, 100));
            m.collect(Full);
            assert!(heap.stats().live < 100 * 88 + 5 * KIB, "{kind:?}: {}", heap.stats().live);
            assert!(keys.as_slice(m).iter().all(|&key| *map.get(m).get(m, key).unwrap() == !*key));
        });
    }
}

#[test]
fn no_insertion_into_a_weak_map_allocates_much() {
    with_heap(serial().verify(false).max_heap(64 * MIB).tlh_size(KIB), |heap, m| {
        let (map, mut most) = (m.root(WeakMap::new(m).unwrap()), 0);
        let keys = m.root(m.alloc_array::<Field<usize>>(70_000).unwrap());
        for number in 0..70_000 {
            let (key, is_near_a_power) = (m.alloc(number).unwrap(), (number + 2) % 4096 < 4);
            let allocated = || if is_near_a_power { heap.stats().allocated } else { 0 };
            let before = allocated();
            keys.get(m)[number].set(m, Some(key));
            map.get(m).insert(m, key, key).unwrap();
            most = most.max(allocated() - before);
            m.safepoint();
        }
        assert!((4096..=8192).contains(&most), "{most}");
    });
}

#[test]
fn an_interned_string_takes_under_40_bytes_on_the_side_until_it_dies() {
    for kind in [Mark, Full] {
        with_heap(serial().verify(false), |heap, m| {
            let (table, mut kept) = (InternTable::new(), RootStack::new(m));
            for count in 1..=100_000 {
                kept.push(m, table.intern(m, &count.to_string()).unwrap());
                m.safepoint();
                if count >= 20_000 && count % 5000 == 0 {
                    m.collect(Scavenge);
                    let bytes = heap.stats().side_memory.intern_tables;
                    assert!((24 * count..40 * count).contains(&bytes), "{bytes} bytes for {count}");
                }
            }
            m.collect(Full);
            kept.truncate(m, 1000);
            m.collect(kind);
            assert!(table.len() == 1000 && heap.stats().side_memory.intern_tables < 100 * KIB);
            assert!(kept.as_slice(m).iter().all(|&text| Gc::ptr_eq(table.get(m, &text).unwrap(), text)));
        });
    }
}

#[test]
fn monitors_bring_on_scavenges_and_their_table_shrinks() {
    with_heap(config().verify(false).tenure_age(0), |heap, m| {
        let (pauses, mut kept) = (Pauses::of(heap), RootStack::new(m));
        for number in 0..60_000_u64 {
            let object = m.alloc(number).unwrap();
            kept.push(m, object);
            drop(m.monitor(object));
            m.safepoint();
        }
        assert!(pauses.take().iter().filter(|it| it.kind == Scavenge).count() >= 60_000 / 4000);
        let full = heap.stats().side_memory.monitors;
        drop(kept);
        m.collect(Mark);
        assert!(full > 60_000 * 100 && heap.stats().side_memory.monitors < full / 20);
    });
}

#[test]
fn objects_that_reuse_an_address_get_other_identities() {
    for pinned in [false, true] {
        with_heap(serial(), |_, m| {
            let _pin = pinned.then(|| m.pin(m.alloc(0_u64).unwrap()));
            let hash = |_| (m.identity_hash(m.alloc(1_u64).unwrap()), m.collect(Scavenge)).0;
            assert_eq!(HashSet::<_>::from_iter((0..100).map(hash)).len(), 100);
        });
    }
}
