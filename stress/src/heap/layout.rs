//! The types of the test's objects. The id is the first word after the header, or after an array's length.

use std::sync::atomic::AtomicU64;

use coppice_gc::raw::{DescriptorError, ObjectRef, RawHeap, Slot, Tracer, TypeDescriptor};
use coppice_gc::{ExternalMemory, Field, Finalize, Local, Mutator, Plain, Trace, Untyped};

use super::Ledger;
use super::ledger::{Guard, finalize, finalize_safely};
use crate::id::{Id, Kind, mix};

/// Offsets from the header: of a `Record`'s counter, a wrapper's slot and a `RawMortal`'s ledger.
pub const COUNTER: usize = 16;
pub const INNER: usize = 16;
pub const LEDGER: usize = 16;
/// Where the slots of every raw type start.
const SLOTS: usize = 24;

#[derive(Trace)]
#[repr(C)]
pub struct Node {
    pub id: u64,
    pub counter: AtomicU64,
    pub slots: [Field<Untyped>; 3],
}

#[derive(Trace)]
pub enum Corners {
    None,
    One(u8, [Field<Untyped>; 1]),
    Two([Field<Untyped>; 2]),
}

#[derive(Trace)]
#[repr(C)]
pub struct Shape {
    pub id: u64,
    pub corners: Corners,
}

pub type Guarded = Plain<Guard>;

#[derive(Trace)]
#[repr(C)]
pub struct Owner {
    pub id: u64,
    pub slots: [Field<Untyped>; 1],
    pub guard: Guarded,
    pub external: ExternalMemory,
}

#[derive(Trace)]
#[trace(finalize)]
#[repr(C)]
pub struct Mortal {
    pub id: u64,
    pub slots: [Field<Untyped>; 1],
    pub ledger: &'static Ledger,
}

impl Finalize for Mortal {
    fn finalize(m: &mut Mutator, this: Local<'_, Self>) {
        let ledger = this.get(m).ledger;
        finalize_safely(m, this, ledger);
    }
}

pub fn number(id: Id, index: usize) -> u64 {
    mix(id.bits()).wrapping_add(8 * index as u64)
}

pub fn letter(id: Id, index: usize) -> u8 {
    b'0' + (mix(id.bits()).wrapping_add(index as u64) % 64) as u8
}

/// The offset of a raw type's slot.
pub fn slot_offset(kind: Kind, index: usize) -> usize {
    let stride = match kind {
        Kind::Wide => 200,
        Kind::Pairs => 16,
        _ => 8,
    };
    SLOTS + index * stride
}

pub fn pair_number(pairs: ObjectRef, index: usize) -> *mut u64 {
    pairs.as_ptr(slot_offset(Kind::Pairs, index) + 8).cast()
}

/// # Safety
/// The object is valid.
pub unsafe fn id_word(object: ObjectRef) -> *mut u64 {
    // SAFETY: the caller's promise.
    let descriptor = unsafe { object.type_descriptor() };
    object.as_ptr(if descriptor.size_for(0) == descriptor.size_for(1) { 8 } else { 16 }).cast()
}

/// # Safety
/// The object is valid.
pub unsafe fn size_of_object(object: ObjectRef) -> usize {
    // SAFETY: the caller's promise.
    unsafe { object.type_descriptor().size_for(object.element_count()) }.expect("the object exists")
}

unsafe fn trace_three(fields: *mut u8, tracer: &mut Tracer<'_>) {
    for index in 0..3 {
        // SAFETY: the fields start a word after the header, and hold these slots.
        tracer.visit(unsafe { Slot::from_ptr(fields.add(slot_offset(Kind::Traced, index) - 8).cast()) });
    }
}

/// One heap's raw types.
#[derive(Clone)]
pub struct Layouts<'h> {
    by_kind: Vec<&'h TypeDescriptor>,
    pub(super) ledger: &'static Ledger,
    pub(super) max_heap: usize,
}

impl<'h> Layouts<'h> {
    pub fn new(heap: &'h RawHeap, ledger: &'static Ledger) -> Self {
        let define = |&kind| heap.define(describe(kind).expect("the layout is sound"));
        Self {
            by_kind: Kind::ALL.iter().take_while(|&&kind| kind <= Kind::Weak).map(define).collect(),
            ledger,
            max_heap: heap.stats().limit,
        }
    }

    /// Every wrapper has the same one.
    pub fn descriptor(&self, kind: Kind) -> &'h TypeDescriptor {
        self.by_kind[kind.min(Kind::Weak) as usize]
    }
}

fn describe(kind: Kind) -> Result<TypeDescriptor, DescriptorError> {
    let name = format!("{kind:?}");
    let slots: Vec<_> = (0..kind.slot_count(0)).map(|index| slot_offset(kind, index)).collect();
    let record = || TypeDescriptor::record(&name, slots[slots.len() - 1]);
    Ok(match kind {
        Kind::Record | Kind::Wide => record()?.with_slots(&slots)?,
        Kind::Traced => record()?.with_trace(trace_three),
        // SAFETY: the slot holds a `RawMortal`, which was given its ledger when it was made.
        Kind::RawMortal => record()?.with_slots(&slots)?.with_finalizer(|m, root| unsafe {
            let this = m.tagging().decode(root.read_word()).expect("a finalizer has its object");
            finalize(m, root, this.as_ptr(LEDGER).cast::<&Ledger>().read());
        }),
        Kind::Array => TypeDescriptor::array(name, 8, 8)?.with_element_slots(&[0])?,
        Kind::Pairs => TypeDescriptor::array(name, 8, 16)?.with_element_slots(&[0])?,
        Kind::Bytes => TypeDescriptor::array(name, 8, 1)?,
        Kind::Conservative => TypeDescriptor::array(name, 8, 8)?.conservative(),
        _ => TypeDescriptor::record("Wrapper", INNER)?.with_slots(&[INNER])?,
    })
}
