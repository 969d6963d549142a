//! Words that may be pointers: on native stacks, in attached ranges and in conservative objects.

use std::hint::black_box;

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::raw::{ObjectRef, Scanning, TypeDescriptor};
use coppice_gc::{Heap, Mutator, WeakRoot};

use crate::common::*;
use crate::ways::*;

/// A pointer into the last word of a list's head, and a witness that does not keep the list.
#[inline(never)]
fn interior(m: &Mutator, list: List) -> (usize, WeakRoot<Cell>) {
    (address(list.head.get(m)) + 19, m.weak_root(list.head.get(m)))
}

#[track_caller]
fn check(m: &Mutator, word: usize, witness: &WeakRoot<Cell>) {
    assert_eq!(witness.get(m).map(address), Some(word - 19));
    List::check_from(m, witness.get(m), 10);
}

/// The address of the cell after the head, in a form that no scan takes for a pointer.
#[inline(never)]
fn disguised_second(m: &Mutator, witness: &WeakRoot<Cell>) -> usize {
    let cells = std::iter::successors(witness.get(m), |cell| cell.next.get(m));
    !address(cells.take(5).last().unwrap())
}

/// Overwrites the pointers that earlier calls left behind, which would rightly pin their objects.
#[inline(never)]
fn scrub_stack() {
    black_box(&mut [0_u8; 64 * KIB]);
}

/// A fixed array of `len` conservative words.
fn words(heap: &Heap, m: &mut Mutator, len: usize) -> ObjectRef {
    let descriptor = heap.as_raw().define(TypeDescriptor::array("Words", 0, 8).unwrap().conservative());
    // SAFETY: the heap keeps the descriptor.
    unsafe { m.as_raw_mut().alloc_fixed(descriptor, len).unwrap() }
}

/// `array` came from [`words`], and has not been freed.
fn store(m: &Mutator, array: ObjectRef, index: usize, word: usize) {
    // SAFETY: the array is valid, and any word may be stored in it.
    unsafe {
        assert!(index < array.element_count());
        m.as_raw().barrier(array.slot(16 + 8 * index));
        let cell = std::sync::atomic::AtomicUsize::from_ptr(array.as_ptr(16 + 8 * index).cast());
        cell.store(word, std::sync::atomic::Ordering::Release);
    }
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn an_interior_pointer_on_the_stack_pins_its_object_and_no_other() {
    each_way(|lab, m| {
        let list = List::young(m, 10);
        lab.settle(m);
        let (word, witness) = interior(m, list);
        let (disguised, before) = (!word, disguised_second(m, &witness));
        let scanned = |m: &mut coppice_gc::raw::RawMutator| {
            let word = black_box(!black_box(disguised));
            lab.collect(Mutator::from_raw(m));
            black_box(word)
        };
        scrub_stack();
        // SAFETY: the stack is not switched.
        let word = unsafe { m.as_raw_mut().with_native_stack(scanned) };
        check(m, word, &witness);
        assert_eq!(disguised_second(m, &witness) != before, lab.evacuates());
        m.collect(Full);
        assert!(witness.is_cleared());
    });
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn a_blocked_threads_stack_is_scanned() {
    each_config(config(), |config, _| {
        let heap = Heap::new(config).unwrap();
        let collect = || KINDS.repeat(2).into_iter().for_each(|kind| heap.collect(kind));
        let scanned = |m: &mut coppice_gc::raw::RawMutator| {
            let m = Mutator::from_raw(m);
            let _garbage = List::young(m, 5000).len;
            let (word, witness) = interior(m, List::young(m, 10));
            m.blocking(|| std::thread::scope(|threads| _ = threads.spawn(collect)));
            check(m, black_box(word), &witness);
        };
        // SAFETY: the stack is not switched.
        heap.as_raw().enter(|m| unsafe { m.with_native_stack(scanned) });
    });
}

#[test]
fn a_conservative_range_pins_what_it_hits_and_is_never_changed() {
    // SAFETY: the words outlive the attachment.
    each_way(|lab, m| unsafe {
        let lists = [List::young(m, 10), List::young(m, 10)];
        lab.settle(m);
        let [(first, left), (second, kept)] = lists.map(|list| interior(m, list));
        let before = disguised_second(m, &kept);
        let (mut old, mut new) = ([first], [1, usize::MAX, second, second]);
        let range = m.as_raw().attach_range(&raw mut old, Scanning::Conservative);
        range.reattach(m.as_raw(), &raw mut new);
        lab.collect(m);
        range.detach(m.as_raw());
        check(m, second, &kept);
        assert!(left.is_cleared() && new == [1, usize::MAX, second, second]);
        assert_eq!(disguised_second(m, &kept) != before, lab.evacuates());
    });
}

#[test]
fn a_conservative_object_keeps_young_and_old_targets_in_place() {
    for len in [4, 3 * REGION / 8] {
        each_way(|lab, m| {
            let array = words(lab.heap, m, len);
            let (early, first) = interior(m, List::young(m, 10));
            store(m, array, len - 1, early);
            // Something for a partial collection to take, since it passes over the target's region.
            let mut others = Table::empty(m, 64);
            (0..64).for_each(|index| others.put(m, index, 2 * KIB));
            others.retain(m, |index| index < 20);
            lab.settle(m);
            let (late, second) = interior(m, List::young(m, 10));
            store(m, array, 0, late);
            if !matches!(lab.way, Way::Partial | Way::PartialInMark) {
                lab.collect(m);
            }
            for kind in [Partial, Scavenge, Mark, Partial, Partial, Full, Mark, Partial] {
                m.collect(kind);
                check(m, early, &first);
                check(m, late, &second);
            }
            store(m, array, 0, 0);
            m.collect(Mark);
            assert!(second.is_cleared() && !first.is_cleared());
            // SAFETY: the test does not use the array after the next collection.
            assert!(unsafe { m.as_raw().free_fixed(array) });
            m.collect(Mark);
            assert!(first.is_cleared());
            others.check(m);
        });
    }
}

#[test]
fn a_word_stored_after_a_mark_keeps_its_region_out_of_partial_collections() {
    with_heap(serial(), |heap, m| {
        let (array, table) = (words(heap, m, 1), Table::sparse(m));
        let places = |m: &Mutator| [0, 2000].map(|index| address(table.get(m, index).unwrap()));
        let before = places(m);
        store(m, array, 0, before[0] + 100);
        m.collect(Partial);
        assert!(places(m)[0] == before[0] && places(m)[1] != before[1]);
        table.check(m);
    });
}

#[test]
fn a_word_that_moves_between_objects_during_a_mark_keeps_its_target() {
    for (len, bulk) in [(4, false), (4, true), (3 * REGION / 8, false), (3 * REGION / 8, true)] {
        with_heap(serial(), |heap, m| {
            let (from, list) = (words(heap, m, len), List::young(m, 10));
            m.collect(Full);
            let (word, witness) = interior(m, list);
            store(m, from, len - 1, word);
            m.start_mark();
            // It is born marked, so this mark never scans it.
            let to = words(heap, m, len);
            if bulk {
                // SAFETY: both arrays have `len` words.
                unsafe {
                    m.as_raw().copy(from.slot(16), to.slot(16), len);
                    m.as_raw().fill(from.slot(16), len, None);
                }
            } else {
                store(m, to, 0, word);
                store(m, from, len - 1, 0);
            }
            finish_cycle(m);
            for kind in [Partial, Mark, Partial, Full] {
                m.collect(kind);
                check(m, word, &witness);
            }
        });
    }
}

#[test]
fn a_pointer_into_a_large_objects_tail_keeps_it() {
    for kind in KINDS {
        with_heap(serial(), |heap, m| {
            let array = words(heap, m, 1);
            let large = m.alloc_filled(3 * REGION, 5_u8).unwrap();
            let (end, witness) = (address(large) + 16 + 3 * REGION, m.weak_root(large));
            store(m, array, 0, end - 1);
            [kind, Mark, Full].into_iter().for_each(|kind| m.collect(kind));
            assert!(witness.get(m).unwrap().iter().all(|&byte| byte == 5));
            store(m, array, 0, end);
            m.collect(Mark);
            assert!(witness.is_cleared());
        });
    }
}

#[test]
fn random_words_harm_nothing_while_objects_come_and_go() {
    each_config(config().pause_target(SHORTEST_PAUSE), |config, seed| {
        with_heap(config, |heap, m| {
            let (array, mut rng) = (words(heap, m, 512), fastrand::Rng::with_seed(seed));
            let (mut graph, base) = (Graph::new(m, seed), array.to_word() / REGION * REGION);
            for round in 0..24 {
                (0..512).for_each(|index| store(m, array, index, base + rng.usize(..4 * MIB)));
                m.start_mark();
                // Large objects appear under the words while the marker reads them.
                (0..4).for_each(|_| _ = m.alloc_array::<coppice_gc::Field<u64>>(REGION / 4));
                graph.mutate(m, 200);
                m.collect(KINDS[round % 4]);
            }
            graph.check(m);
        });
    });
}
