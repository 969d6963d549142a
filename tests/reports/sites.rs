//! Exact counts by site.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use coppice_gc::CollectionKind::Full;
use coppice_gc::raw::TypeDescriptor;
use coppice_gc::{Config, GcVec, Heap, InternTable, Site, Weak, WeakMap};

use crate::common::{CELL, KINDS, List, MIB, churn, config, each_config, serial, watchdog, with_heap};

type Stack<'a> = &'a dyn Fn(&mut Vec<Site>);

fn counting() -> Config {
    serial().count_allocations(true)
}

/// Objects and bytes of the sites whose names contain `name`.
fn totals(heap: &Heap, name: &str) -> (u64, u64) {
    let sites = heap.allocation_sites().into_iter().filter(|site| site.name.contains(name));
    sites.fold((0, 0), |(count, bytes), site| (count + site.count, bytes + site.bytes))
}

#[test]
fn every_way_to_allocate_is_charged_to_its_caller() {
    with_heap(counting(), |heap, m| {
        let record = heap.as_raw().define(TypeDescriptor::record("Record", 8).unwrap());
        let first = line!() + 1;
        let number = m.alloc(1_u64).unwrap();
        m.alloc_array::<u8>(3).unwrap();
        m.alloc_array::<u8>(MIB).unwrap();
        m.alloc_array_with::<u8>(3, |_| ()).unwrap();
        m.alloc_array_from_fn(3, Ok).unwrap();
        m.alloc_filled(3, 0_u8).unwrap();
        m.alloc_slice(b"abc").unwrap();
        m.alloc_str("abc").unwrap();
        m.alloc_unmovable(1_u64).unwrap();
        m.alloc_fixed_array::<u8>(MIB).unwrap();
        m.alloc_permanent(1_u64).unwrap();
        GcVec::new(m).unwrap().push(m, number).unwrap();
        Weak::new(m, number).unwrap();
        WeakMap::new(m).unwrap().insert(m, number, number).unwrap();
        InternTable::new().intern(m, "abc").unwrap();
        // SAFETY: the heap keeps the descriptor, which has no slots.
        unsafe { m.as_raw_mut().alloc(record, 0) }.unwrap();
        // SAFETY: as above.
        unsafe { m.as_raw_mut().alloc_fixed(record, 0) }.unwrap();
        let mut by_line = vec![0; (line!() - first) as usize];
        for site in heap.allocation_sites() {
            assert!(
                site.file == file!() && site.name.starts_with(&format!("{}:{}:", file!(), site.line)),
                "{site:?}"
            );
            by_line[(site.line - first) as usize] += site.count;
        }
        assert_eq!(by_line, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 1, 3, 1, 0, 1, 0, 1]);
        assert_eq!(heap.allocation_sites()[0].bytes, MIB as u64 + 16);
    });
}

#[test]
fn counts_are_exact_across_collections_and_threads_that_have_ended() {
    each_config(config().count_allocations(true), |config, _| {
        let heap = Heap::new(config).unwrap();
        let work = || {
            heap.enter(|m| {
                let list = List::grown(m, 10_000);
                churn(m, MIB);
                list.check(m);
            })
        };
        // The second round takes over the records of the first.
        for _ in 0..2 {
            thread::scope(|scope| {
                let workers = [(); 3].map(|()| scope.spawn(work));
                let mut seen = 0;
                while !workers.iter().all(|worker| worker.is_finished()) {
                    let (count, bytes) = totals(&heap, "list.rs");
                    assert!(count >= seen && bytes == count * CELL);
                    seen = count;
                    thread::yield_now();
                }
            });
        }
        assert_eq!(totals(&heap, "list.rs"), (60_000, 60_000 * CELL));
        assert_eq!(totals(&heap, "heaps.rs"), (6 * 1024, 6 * MIB as u64));
        assert!(heap.stats().scavenges > 0);
    });
}

#[test]
fn counting_changes_neither_the_heap_nor_the_collections() {
    let run = |config| {
        with_heap(config, |heap, m| {
            let _list = List::grown(m, 100_000);
            churn(m, 3 * MIB);
            m.collect(Full);
            let stats = heap.stats();
            (stats.allocated, stats.used, stats.scavenges, stats.scavenger.flip_bytes)
        })
    };
    assert_eq!(run(counting().promote_in_place(false)), run(serial().promote_in_place(false)));
}

#[test]
fn a_failed_allocation_is_not_counted() {
    with_heap(counting().max_heap(4 * MIB), |heap, m| {
        m.alloc_array::<u8>(8 * MIB).unwrap_err();
        let list = List::filling_the_heap(m);
        assert_eq!(totals(heap, ""), (list.len, list.len * CELL));
    });
}

#[test]
fn nothing_is_recorded_by_default() {
    with_heap(serial(), |heap, m| {
        m.with_stack(|_| panic!("asked for the stack"), |m| churn(m, 2 * MIB));
        assert_eq!(heap.allocation_sites(), []);
        let error = heap.write_profile(Vec::new()).unwrap_err();
        assert!(error.to_string().contains("COPPICE_PROFILE"), "{error}");
    });
}

#[test]
fn a_named_site_holds_until_it_is_replaced_and_only_on_its_thread() {
    let (_watchdog, heap) = (watchdog(), Heap::new(counting()).unwrap());
    let site = heap.site("f \"<é>\"\n", "a.lox", 7);
    assert_eq!(site, heap.site("f \"<é>\"\n", "a.lox", 7));
    assert_ne!(site, heap.site("f \"<é>\"\n", "a.lox", 8));
    let allocate = |heap: &Heap| heap.enter(|m| m.alloc(0_u64).map(drop)).unwrap();
    let other = heap.clone();
    let named = move || {
        assert_eq!(other.enter(|m| m.set_site(Some(site))), None);
        allocate(&other);
        allocate(&other);
    };
    thread::spawn(named).join().unwrap();
    // This thread gets the record that the other has left.
    allocate(&heap);
    let sites = heap.allocation_sites();
    assert_eq!(
        (&*sites[0].name, &*sites[0].file, sites[0].line, sites[0].count),
        ("f \"<é>\"\n", "a.lox", 7, 2)
    );
    assert_eq!((sites.len(), &*sites[1].file, sites[1].count), (2, file!(), 1));
}

#[test]
fn stacks_nest_and_survive_panics() {
    with_heap(counting(), |heap, m| {
        let foreign = Heap::new(serial()).unwrap().site("foreign", "", 0);
        assert!(catch_unwind(AssertUnwindSafe(|| m.set_site(Some(foreign)))).is_err());
        let outer = heap.site("outer", "", 0);
        m.with_stack(
            |frames| frames.push(outer),
            |m| {
                m.alloc(0_u64).unwrap();
                let bad: [Stack<'_>; 2] = [&|_| panic!("thrown"), &|frames| frames.push(foreign)];
                for stack in bad {
                    let allocate = || m.with_stack(stack, |m| m.alloc(0_u64).is_ok());
                    assert!(catch_unwind(AssertUnwindSafe(allocate)).is_err());
                    m.alloc(0_u64).unwrap();
                }
                // The callback holds no lock of the heap's.
                let inner =
                    |frames: &mut Vec<_>| frames.push(heap.site("inner", "", totals(heap, "").0 as u32));
                m.with_stack(inner, |m| m.alloc(0_u64).map(drop)).unwrap();
            },
        );
        m.alloc(0_u64).unwrap();
        KINDS.into_iter().for_each(|kind| m.collect(kind));
        assert_eq!(["outer", "inner", "sites.rs", ""].map(|name| totals(heap, name).0), [3, 1, 1, 5]);
    });
}
