//! Identity hashes, pins, objects that never move, and precise attached ranges.

use coppice_gc::CollectionKind::{Full, Mark, Scavenge};
use coppice_gc::raw::{ObjectRef, Scanning, TypeDescriptor};
use coppice_gc::{Field, Gc, Heap, Pinned};

use crate::common::*;
use crate::ways::*;

#[test]
fn only_a_hashed_object_grows_and_only_once() {
    with_heap(serial().tenure_age(14), |heap, m| {
        let (hashed, _plain) = (number(m, 1), number(m, 2));
        let hash = m.identity_hash(hashed.get(m));
        for bytes in [32, 40, 40] {
            m.collect(Scavenge);
            assert_eq!((last(heap).scavenger.flip_bytes, m.identity_hash(hashed.get(m))), (bytes, hash));
        }
    });
}

#[test]
fn a_pinned_object_stays_while_its_neighbours_move() {
    each_way(|lab, m| {
        let (garbage, list) = (List::young(m, 20), List::young(m, 20));
        lab.settle(m);
        let (pin, len) = (m.pin(list.head.get(m)), list.len);
        let weak = m.weak_root(list.head.get(m));
        let places = |m: &_| {
            let head = Pinned::get(&pin, m);
            (address(head), address(head.next.get(m).unwrap()))
        };
        let before = places(m);
        drop((garbage, list));
        lab.collect(m);
        assert_eq!((places(m).0, places(m).1 != before.1), (before.0, lab.evacuates()));
        assert_eq!(weak.get(m).map(address), Some(before.0));
        List::check_from(m, Some(Pinned::get(&pin, m)), len);
        drop(pin);
        m.collect(Full);
        assert!(weak.is_cleared());
    });
}

#[test]
fn a_raw_pin_holds_until_its_last_clone_goes() {
    with_heap(serial().tenure_age(14), |_, m| {
        let object = number(m, 5);
        // SAFETY: the object is valid.
        let pin = unsafe { m.as_raw().pin(raw(m, &object)) }.clone();
        let before = raw(m, &object);
        m.collect(Scavenge);
        assert_eq!([pin.object(), raw(m, &object)], [before; 2]);
        drop(pin);
        m.collect(Scavenge);
        assert!(raw(m, &object) != before && *object.get(m) == 5);
    });
}

#[test]
fn pinned_data_can_be_read_during_collections_and_after_the_heap_is_dropped() {
    let heap = Heap::new(config()).unwrap();
    let (text, large) = heap.enter(|m| {
        (m.pin(m.alloc_str("lent out").unwrap()), m.pin(m.alloc_filled(3 * REGION, 9_u8).unwrap()))
    });
    let intact = || &*text == "lent out" && large.len() == 3 * REGION && large.iter().all(|&byte| byte == 9);
    std::thread::scope(|threads| {
        let collector =
            threads.spawn(move || KINDS.repeat(5).into_iter().for_each(|kind| heap.collect(kind)));
        while !collector.is_finished() {
            assert!(intact());
        }
    });
    assert!(intact());
}

#[test]
fn unmovable_fixed_and_permanent_objects_stay_and_keep_their_referents() {
    each_way(|lab, m| {
        let cell = || CellInit { next: Some(List::young(m, 9).head.get(m)), value: 9 };
        let (unmovable, fixed) = (m.root(m.alloc_unmovable(cell()).unwrap()), m.alloc_fixed(cell()).unwrap());
        let permanent = m.alloc_permanent(cell()).unwrap();
        let objects = [unmovable.get(m), Pinned::get(&fixed, m), permanent.get(m)];
        let (places, weak) = (objects.map(address), objects.map(|object| m.weak_root(object)));
        drop(permanent);
        lab.settle(m);
        lab.collect(m);
        assert_eq!(weak.each_ref().map(|it| address(it.get(m).unwrap())), places);
        weak.iter().for_each(|it| List::check_from(m, it.get(m), 10));
        drop((unmovable, fixed));
        m.collect(Mark);
        assert_eq!(weak.each_ref().map(|it| it.is_cleared()), [true, true, false]);
    });
}

#[test]
fn the_holes_of_dead_unmovable_objects_are_reused() {
    for kind in [Mark, Full] {
        with_heap(serial(), |heap, m| {
            let fixed = |m: &coppice_gc::Mutator| m.alloc_fixed_array::<u64>(126).unwrap();
            let mut kept: Vec<_> = (0..1024).map(|_| fixed(m)).collect();
            let (used, mut index) = (heap.stats().used, 0);
            kept.retain(|_| (index += 1, index % 2 == 0).1);
            m.collect(kind);
            kept.extend((0..512).map(|_| fixed(m)));
            assert_eq!(heap.stats().used, used);
            assert!(kept.iter().all(|array| **array == [0; 126]));
            m.collect(kind);
        });
    }
}

#[test]
fn a_fixed_array_is_resized_with_its_references_also_during_a_mark() {
    with_heap(serial(), |_, m| {
        let mut array = m.alloc_fixed_array::<Field<u64>>(2).unwrap();
        for (round, len) in (0..).zip([3, 5000, 9000, 10, 2]) {
            Pinned::get(&array, m)[1].set(m, m.alloc(round).ok());
            m.start_mark();
            Pinned::get(&array, m)[0].set(m, m.alloc(round + 10).ok());
            Pinned::resize(&mut array, m, len).unwrap();
            finish_cycle(m);
            m.collect(KINDS[round as usize % 4]);
            let values: Vec<_> =
                Pinned::get(&array, m).iter().filter_map(|it| it.get(m).map(|it| *it)).collect();
            assert_eq!((Pinned::get(&array, m).len(), values), (len, vec![round + 10, round]));
        }
        assert!(Pinned::resize(&mut array, m, usize::MAX).is_err() && Pinned::get(&array, m).len() == 2);
    });
}

#[test]
fn raw_fixed_objects_are_roots_until_freed() {
    // SAFETY: the objects never move, and are used only while they are roots. The offsets are declared.
    each_way(|lab, m| unsafe {
        let slots = TypeDescriptor::array("Slots", 0, 8).unwrap().with_element_slots(&[0]).unwrap();
        let slots = lab.heap.as_raw().define(slots);
        let first = m.as_raw_mut().alloc_fixed(slots, 1).unwrap();
        let permanent = m.as_raw_mut().alloc_permanent(slots, 1).unwrap();
        let loose = m.as_raw_mut().alloc_unmovable(slots, 1).unwrap();
        let weak = [first, permanent, loose].map(|array| {
            m.as_raw().write(array.slot(16), Some(Gc::to_raw(m.alloc(7_u64).unwrap())));
            m.as_raw().weak_root(array)
        });
        let grown = m.as_raw_mut().realloc_fixed(first, 3).unwrap();
        let last = m.as_raw().weak_root(grown);
        let _movable = number(m, 0);
        lab.settle(m);
        lab.collect(m);
        assert_eq!((grown.element_count(), grown.slot(32).read()), (3, None));
        for array in [grown, permanent] {
            assert_eq!(*Gc::<u64>::from_raw(array.slot(16).read().unwrap()), 7);
        }
        let freed = [first, permanent, grown, grown].map(|array| m.as_raw().free_fixed(array));
        assert_eq!(freed, [false, false, true, false]);
        m.collect(Mark);
        assert!(last.is_cleared() && weak.map(|it| it.is_cleared()) == [true, false, true]);
    });
}

#[test]
fn a_precise_range_is_updated_and_can_be_reattached() {
    // SAFETY: the words hold lists, null or odd numbers, and are detached before they are freed.
    each_way(|lab, m| unsafe {
        let list = |m: &coppice_gc::Mutator| address(List::young(m, 10).head.get(m));
        let head = |word| Gc::<Cell>::from_raw(ObjectRef::from_word(word).unwrap());
        let small = Box::into_raw(Box::new([list(m), 0, 7]));
        let range = m.as_raw().attach_range(small, Scanning::Precise);
        lab.settle(m);
        let before = *Box::from_raw(small);
        let grown = Box::into_raw(Box::new([before[0], 0, 7, list(m)]));
        range.reattach(m.as_raw(), grown);
        lab.collect(m);
        let words = *grown;
        assert!(words[1..3] == [0, 7] && (!lab.evacuates() || words[0] != before[0]));
        [words[0], words[3]].into_iter().for_each(|word| List::check_from(m, Some(head(word)), 10));
        let weak = m.weak_root(head(words[0]));
        range.detach(m.as_raw());
        m.collect(Full);
        assert!(weak.is_cleared() && *Box::from_raw(grown) == words);
    });
}
