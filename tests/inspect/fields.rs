//! The names, numbers, order and kinds of an object's edges.

use coppice_gc::inspect::EdgeKind;
use coppice_gc::raw::{DescriptorError, ObjectRef, Slot, Tracer, TypeDescriptor};
use coppice_gc::{
    Ephemeron, Field, Gc, Mutator, Phantom, ReferenceQueue, Soft, Trace, Untyped, Weak, WeakMap,
};

use crate::common::*;
use crate::support::*;

/// Each edge of `object`, as its name and number, with its kind unless that is strong.
fn edges_of(m: &mut Mutator, object: ObjectRef) -> String {
    // SAFETY: no caller passes a collection after it has made the object.
    let _root = m.root(unsafe { Gc::<Untyped>::from_raw(object) });
    let edges = noted(m, |edge| {
        let field = edge.field.filter(|_| edge.source.unwrap().to_raw() == object)?;
        assert_eq!(field.element().is_some(), field.to_string().starts_with('['));
        let kind = if edge.kind == EdgeKind::Strong { String::new() } else { format!(":{:?}", edge.kind) };
        Some(format!("{field}#{}{kind}", field.number()))
    });
    edges.join(" ")
}

#[derive(Trace)]
struct Pair(u8, Field<str>, Field<str>);

#[derive(Trace)]
enum Shape {
    Empty,
    Named { r#type: Field<str> },
    Nested(u32, Pair),
}

#[derive(Trace)]
struct Everything<T> {
    flag: bool,
    last: Field<str>,
    shapes: [Shape; 3],
    null: Field<str>,
    maybe: Option<Pair>,
    generic: T,
}

#[test]
fn derived_types_have_paths_in_declaration_order() {
    with_heap(serial(), |_, m| {
        let text = m.alloc_str("text").ok();
        let shapes = [
            ShapeInit::Empty,
            ShapeInit::Named { r#type: text },
            ShapeInit::Nested(1, PairInit(2, None, text)),
        ];
        let maybe = Some(PairInit(3, text, None));
        let init = EverythingInit::<[Field<str>; 2]> {
            flag: true,
            last: text,
            shapes,
            null: None,
            maybe,
            generic: [text; 2],
        };
        let record = Gc::to_raw(m.alloc(init).unwrap());
        let array = Gc::to_raw(m.alloc_array_from_fn(2, |_| Ok(PairInit(0, None, text))).unwrap());
        let bare = Gc::to_raw(m.alloc(text).unwrap());
        assert_eq!(
            edges_of(m, record),
            "last#0 shapes[1].Named.type#1 shapes[2].Nested.1.2#3 maybe.1#5 generic[0]#7 generic[1]#8"
        );
        assert_eq!(edges_of(m, array), "[0].2#1 [1].2#1");
        assert_eq!(edges_of(m, bare), "(value)#0");
    });
}

/// Reports the second field and then the first.
unsafe fn backwards(data: *mut u8, tracer: &mut Tracer<'_>) {
    // SAFETY: the type has those two fields.
    [8, 0].into_iter().for_each(|offset| tracer.visit(unsafe { Slot::from_ptr(data.add(offset).cast()) }));
}

#[test]
fn raw_types_have_offsets_or_their_own_names_and_numbers() -> Result<(), DescriptorError> {
    let record = TypeDescriptor::record("Record", 1024)?.with_slots(&[1000, 24, 32])?.with_trace(backwards);
    let table = TypeDescriptor::array("Table", 8, 16)?.with_slots(&[16])?.with_element_slots(&[8, 0])?;
    let cases = [
        (record.clone(), &[8, 16, 32, 1000][..], "+32#1 +1000#2 +16#3 +8#4"),
        (
            record.with_slot_names(&[(8, "traced"), (32, "x")])?.with_slot_numbers(&[(32, 70), (1000, 0)])?,
            &[8, 32, 1000],
            "x#70 +1000#0 traced#4",
        ),
        (table.clone(), &[16, 32, 40], "+16#0 [0]+8#1 [1]+0#0"),
        (table.with_slot_names(&[(16, "up"), (32, "value")])?, &[16, 40, 48], "up#0 [1]+0#0 [1].value#1"),
        (TypeDescriptor::array("Vector", 0, 8)?.with_element_slots(&[0])?, &[24], "[1]#0"),
        (
            TypeDescriptor::array("Stack", 16, 8)?.conservative(),
            &[24, 40],
            "+24#1:Conservative [1]#0:Conservative",
        ),
    ];
    for (descriptor, filled, expected) in cases {
        with_heap(serial(), |heap, m| {
            let conservative = descriptor.name() == "Stack";
            // SAFETY: the offsets are slots of the new object, and nothing collects after it is made.
            let object = unsafe {
                let object = m.as_raw_mut().alloc(heap.as_raw().define(descriptor), 2).unwrap();
                let target = Gc::to_raw(m.alloc_str("a pointer may be into the middle").unwrap());
                for &offset in filled {
                    m.as_raw().barrier(object.slot(offset));
                    object
                        .as_ptr(offset)
                        .cast::<usize>()
                        .write(target.to_word() + 19 * usize::from(conservative));
                }
                object
            };
            assert_eq!(edges_of(m, object), expected);
        });
    }
    Ok(())
}

#[test]
fn a_label_must_be_on_a_word_of_the_fields_or_the_first_element() {
    for offset in [0, 8, 20, 32, usize::MAX - 7] {
        let array = || TypeDescriptor::array("Array", 8, 8).unwrap();
        assert_eq!(array().with_slot_names(&[(offset, "")]).unwrap_err(), DescriptorError::Slot { offset });
        assert_eq!(array().with_slot_numbers(&[(offset, 0)]).unwrap_err(), DescriptorError::Slot { offset });
    }
}

#[test]
fn only_the_weak_slots_of_references_are_weak() {
    with_heap(serial(), |_, m| {
        let (text, queue) = (m.alloc_str("text").unwrap(), ReferenceQueue::<str>::new(m).unwrap());
        let map = WeakMap::new(m).unwrap();
        map.insert(m, text, text).unwrap();
        let cases = [
            (Gc::to_raw(Weak::with_queue(m, text, queue, text).unwrap()), "referent#0:Weak token#1 queue#2"),
            (Gc::to_raw(Soft::new(m, text).unwrap()), "referent#0:Soft"),
            (Gc::to_raw(Phantom::new(m, text).unwrap()), "referent#0:Phantom"),
            (Gc::to_raw(Ephemeron::new(m, text, text).unwrap()), "key#0:EphemeronKey value#1:EphemeronValue"),
            (Gc::to_raw(map), "buckets#0"),
        ];
        for (object, expected) in cases {
            assert_eq!(edges_of(m, object), expected);
        }
    });
}
