//! Heaps whose references carry a tag.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use coppice_gc::raw::{ObjectRef, RawHeap, RawMutator, Scanning, Strength, Tagging, TypeDescriptor};
use coppice_gc::{CollectionKind, Config, Mutator};

use crate::common::*;

const TAGGINGS: [Tagging; 4] = [
    Tagging::new(0b001, 0).unwrap(),
    Tagging::new(0b001, 0b110).unwrap(),
    Tagging::new(0xFFFC << 48, 0).unwrap(),
    Tagging::new(0xFFF8 << 48, 0x0007 << 48 | 0b111).unwrap(),
];
const REFERENCE: usize = 8;
const IMMEDIATE: usize = 16;
const NUMBER: usize = 24;

fn each_tagging(test: impl Fn(&mut RawMutator, &TypeDescriptor, &TypeDescriptor)) {
    each_config(config().tenure_age(1), |config, seed| {
        // Over the seeds, each tagging meets both values of each setting but one.
        let heap = RawHeap::with_tagging(config, TAGGINGS[(seed + seed / 4) as usize % 4]).unwrap();
        let node = TypeDescriptor::record("Node", 24).unwrap().with_slots(&[REFERENCE, IMMEDIATE]).unwrap();
        let array = TypeDescriptor::array("Array", 0, 8).unwrap().with_element_slots(&[0]).unwrap();
        let (node, array) = (heap.define(node), heap.define(array));
        heap.enter(|m| test(m, node, array));
    });
}

/// Every kind of collection, and a partial one in the middle of a mark.
fn collect_every_way(m: &mut RawMutator, mut check: impl FnMut(&mut RawMutator)) {
    for kind in KINDS.into_iter().chain([CollectionKind::Mark]) {
        m.collect(kind);
        check(m);
    }
    m.start_mark();
    m.collect(CollectionKind::Partial);
    check(m);
}

unsafe fn number(node: ObjectRef) -> *mut usize {
    node.as_ptr(NUMBER).cast()
}

#[test]
fn references_keep_their_ignored_bits_and_bare_addresses_are_immediates() {
    const COUNT: usize = 3000;
    // SAFETY: each reference is read from the permanent table after the last safepoint.
    each_tagging(|m, node, array| unsafe {
        let (tagging, table) = (m.tagging(), m.alloc_permanent(array, COUNT).unwrap());
        let slot = |index: usize| table.slot(16 + 8 * index);
        let bits = |index: usize| index.wrapping_mul(0x9E37_79B9_7F4A_7C15) & tagging.ignored();
        for index in 0..COUNT {
            let new = m.alloc(node, 0).unwrap();
            m.write_word(new.slot(IMMEDIATE), new.to_word());
            number(new).write(new.to_word());
            m.write_word(new.slot(REFERENCE), tagging.encode(new) | bits(index + 1));
            m.write_word(slot(index), tagging.encode(new) | bits(index));
        }
        let mut step = 1;
        collect_every_way(m, |m| {
            for index in (0..COUNT).step_by(step) {
                let word = slot(index).read_word();
                let node = tagging.decode(word).unwrap();
                assert_eq!((word & tagging.ignored(), slot(index).read()), (bits(index), Some(node)));
                assert_eq!(node.slot(REFERENCE).read_word(), tagging.encode(node) | bits(index + 1));
                let birthplace = node.slot(IMMEDIATE).read_word();
                assert_eq!((birthplace, tagging.decode(birthplace)), (number(node).read(), None));
            }
            // Sparse regions, for the partial collections.
            step *= 2;
            (0..COUNT).filter(|index| index % step != 0).for_each(|index| m.write(slot(index), None));
        });
        let moved = |node: ObjectRef| node.to_word() != number(node).read();
        assert!((0..COUNT).filter_map(|index| slot(index).read()).any(moved));
    });
}

#[test]
fn the_life_cycle_works_under_a_tag() {
    static FINALIZED: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: each reference is read from a root after the last safepoint, or is pinned.
    each_tagging(|m, node, array| unsafe {
        let (tagging, table) = (m.tagging(), m.alloc_permanent(array, 8).unwrap());
        let slot = |index: usize| table.slot(16 + 8 * index);
        let at = |index: usize| slot(index).read().unwrap();
        for index in 0..5 {
            let new = m.alloc(node, 0).unwrap();
            number(new).write(index);
            m.write(slot(index), Some(new));
        }
        let [key, value, dead, hinted, pinned] = [0, 1, 2, 3, 4].map(at);
        let (queue, map) = (m.alloc_reference_queue().unwrap(), m.alloc_weak_map().unwrap());
        m.weak_map_insert(map, key, value).unwrap();
        m.add_finalizer(dead, |_, root| FINALIZED.store(number(root.read().unwrap()).read(), Relaxed));
        m.fill(slot(1), 4, None);
        m.write(slot(1), m.alloc_reference(Strength::Weak, dead, Some(queue), Some(key)).ok());
        m.write(slot(2), m.alloc_reference(Strength::Weak, key, None, None).ok());
        assert_eq!(m.compare_exchange(slot(0), None, Some(map)), Err(Some(key)));
        assert_eq!(m.compare_exchange(slot(3), None, Some(map)), Ok(None));
        m.write(slot(4), Some(queue));
        let (weak, pin, monitor) = (m.weak_root(key), m.pin(pinned), m.monitor(key));
        assert!(monitor.try_lock());
        let mut hint = [tagging.encode(hinted) | tagging.ignored()];
        let range = m.attach_range(&raw mut hint, Scanning::Conservative);
        let hinted_weak = m.weak_root(hinted);
        FINALIZED.store(0, Relaxed);

        collect_every_way(m, |m| {
            assert_eq!((weak.get(m), m.referent(at(2))), (Some(at(0)), Some(at(0))));
            assert_eq!(m.weak_map_get(at(3), at(0)).map(|value| number(value).read()), Some(1));
            assert_eq!((pin.object(), hinted_weak.get(m)), (pinned, Some(hinted)));
            assert_eq!(m.monitor(at(0)).notify_all(), Ok(()));
        });
        assert_eq!((m.poll_queue(at(4)), m.reference_token(at(1))), (Some(at(1)), Some(at(0))));
        m.run_finalizers();
        assert_eq!(FINALIZED.load(Relaxed), 2);
        range.detach(m);
    });
}

#[test]
fn a_tag_stays_out_of_the_address() {
    for (tag, ignored) in [(8, 0), (0, 1 << 47), (1, 1)] {
        assert_eq!(Tagging::new(tag, ignored), None);
    }
}

#[test]
#[should_panic(expected = "references have no tag")]
fn the_safe_api_refuses_a_tagged_heap() {
    let heap = RawHeap::with_tagging(Config::default().ignore_env(), TAGGINGS[0]).unwrap();
    heap.enter(|m| _ = Mutator::from_raw(m));
}
