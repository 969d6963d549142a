//! Layouts and roots that are known only at run time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use coppice_gc::raw::{DescriptorError, ObjectRef, RawHeap, RootSource, Slot, Tracer, TypeDescriptor};

use crate::common::*;

struct Globals(Vec<AtomicUsize>);

// SAFETY: the words hold references, null or odd numbers, and change only from inside the heap.
unsafe impl RootSource for Globals {
    fn trace(&self, tracer: &mut Tracer<'_>) {
        // SAFETY: the words live as long as the source.
        self.0.iter().for_each(|word| tracer.visit(unsafe { Slot::from_ptr(word.as_ptr().cast()) }));
    }
}

unsafe fn trace_third_field(data: *mut u8, tracer: &mut Tracer<'_>) {
    // SAFETY: the type has three fields.
    tracer.visit(unsafe { Slot::from_ptr(data.add(16).cast()) });
}

/// Descriptors, each with a length and the offsets of some of its slots.
fn layouts() -> Result<Vec<(TypeDescriptor, usize, Vec<usize>)>, DescriptorError> {
    let pairs = TypeDescriptor::array("Pairs", 8, 16)?.with_slots(&[16])?.with_element_slots(&[8])?;
    Ok(vec![
        (TypeDescriptor::record("Edge", 512)?.with_slots(&[8, 512])?, 0, vec![8, 512]),
        (TypeDescriptor::record("Far", 2000)?.with_slots(&[16, 520, 2000, 520])?, 0, vec![16, 520, 2000]),
        (TypeDescriptor::record("Huge", REGION)?.with_slots(&[8, REGION])?, 0, vec![8, REGION]),
        (
            TypeDescriptor::record("Traced", 24)?.with_slots(&[8])?.with_trace(trace_third_field),
            0,
            vec![8, 24],
        ),
        (TypeDescriptor::array("Wide", 0, 1024)?.with_element_slots(&[1016])?, 2, vec![1032, 2056]),
        (pairs.clone(), 500, vec![16, 32, 16 + 16 * 500]),
        (pairs, 5000, vec![16, 32, 16 + 16 * 5000]),
    ])
}

#[test]
fn run_time_layouts_are_traced_from_a_root_source() {
    each_config(config().tenure_age(1), |config, _| {
        let heap = RawHeap::new(config).unwrap();
        let number = heap.define(TypeDescriptor::record("Number", 8).unwrap());
        let define = |(descriptor, len, slots)| (heap.define(descriptor), len, slots);
        let types: Vec<_> = layouts().unwrap().into_iter().map(define).collect();
        // The last stays a tagged number.
        let globals = Arc::new(Globals((0..=70).map(|_| AtomicUsize::new(7)).collect()));
        // SAFETY: each reference is read from its root after the last safepoint, and offsets are declared.
        heap.enter(|m| unsafe {
            m.add_root_source(globals.clone());
            let global = |index: usize| ObjectRef::from_word(globals.0[index].load(Relaxed)).unwrap();
            let each = || (0..70).zip(types.iter().cycle());
            for (index, &(descriptor, len, _)) in each() {
                globals.0[index].store(m.alloc(descriptor, len).unwrap().to_word(), Relaxed);
            }
            for (round, kind) in KINDS.into_iter().cycle().take(8).enumerate() {
                let slots = || each().flat_map(|(index, it)| it.2.iter().map(move |&offset| (index, offset)));
                for (index, offset) in slots() {
                    let new = m.alloc(number, 0).unwrap();
                    new.as_ptr(8).cast::<usize>().write(round + 8 * index + 1000 * offset);
                    m.write(global(index).slot(offset), Some(new));
                }
                m.collect(kind);
                for (index, offset) in slots() {
                    let found = global(index).slot(offset).read().unwrap();
                    assert_eq!(found.as_ptr(8).cast::<usize>().read(), round + 8 * index + 1000 * offset);
                }
                assert!(each().all(|(index, it)| global(index).element_count() == it.1));
            }
            assert_eq!(globals.0[70].load(Relaxed), 7);
            assert!(m.remove_root_source(&globals) && !m.remove_root_source(&globals));
            m.collect(coppice_gc::CollectionKind::Full);
            assert_eq!(heap.stats().used, 0);
        });
    });
}

#[test]
fn raw_allocation_collects_by_itself() {
    each_config(config().max_heap(4 * MIB), |config, _| {
        let heap = RawHeap::new(config).unwrap();
        let array =
            heap.define(TypeDescriptor::array("Array", 0, 8).unwrap().with_element_slots(&[0]).unwrap());
        for len in [100, 3000, 100_000].repeat(30) {
            // SAFETY: the heap owns the descriptor, and the object is read before the next safepoint.
            heap.enter(|m| unsafe {
                assert_eq!(m.alloc(array, len).unwrap().slot(8 + 8 * len).read(), None)
            });
        }
        assert!(heap.stats().allocated > 20 * MIB as u64);
    });
}

#[test]
fn bad_descriptors_are_errors() {
    let (record, array) =
        (TypeDescriptor::record("R", 16).unwrap(), TypeDescriptor::array("A", 8, 16).unwrap());
    for offset in [0, 4, 12, 24, usize::MAX] {
        assert_eq!(record.clone().with_slots(&[8, offset]).err(), Some(DescriptorError::Slot { offset }));
    }
    let slot = |offset| Some(DescriptorError::Slot { offset });
    assert_eq!(array.clone().with_slots(&[8]).err(), slot(8));
    assert_eq!(array.with_element_slots(&[16]).err(), slot(16));
    assert_eq!(record.with_element_slots(&[0]).err(), slot(0));
    assert_eq!(TypeDescriptor::array("A", 0, 12).unwrap().with_element_slots(&[0]).err(), slot(0));
    assert_eq!(TypeDescriptor::array("A", 0, 0).err(), Some(DescriptorError::Size { bytes: 0 }));
    assert_eq!(
        TypeDescriptor::record("R", usize::MAX).err(),
        Some(DescriptorError::Size { bytes: usize::MAX })
    );
}
