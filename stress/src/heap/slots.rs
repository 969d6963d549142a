//! Loads and stores, each through the API that the object's kind belongs to.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use coppice_gc::raw::{ObjectRef, Slot};
use coppice_gc::{Encoding, Field, GcVec, LowBits, NanBoxing, Untyped, Value, ValueField};

use super::layout::{Corners, Mortal, Node, Owner, Shape, slot_offset};
use super::{Cx, Obj, Val};
use crate::id::{Kind, mix};

const ADDRESS: usize = 0x0000_FFFF_FFFF_FFF8;

enum Slots<'m> {
    Fields(&'m [Field<Untyped>]),
    Nan(&'m [ValueField<NanBoxing>]),
    Low(&'m [ValueField<LowBits>]),
    Vector(&'m GcVec<Untyped>),
    Raw,
}

impl<'m> Val<'m> {
    pub(super) fn to_field(self) -> Option<coppice_gc::Gc<'m, Untyped>> {
        self.object().map(Obj::gc)
    }

    pub(super) fn to_value<E: Encoding>(self) -> Value<'m, E> {
        match self {
            Self::Null => Value::NULL,
            Self::Object(object) => object.gc().into(),
            Self::Immediate(number) => match number % 3 {
                0 => Value::int(number.into()),
                1 => Value::immediate(number.into()),
                _ => Value::try_float(number.into()).expect("every encoding holds a small float"),
            },
        }
    }
}

impl<'m> Obj<'m> {
    /// The word that refers to it, with ignored bits that must survive its moves.
    pub(super) fn tagged(self) -> usize {
        let tagging = self.cx.raw.tagging();
        tagging.encode(self.raw) | mix(self.id.bits()) as usize & tagging.ignored()
    }
}

impl<'m> Cx<'m> {
    /// # Safety
    /// If the word is a reference, it came from `Obj::tagged` and the collector has kept it valid.
    pub(super) unsafe fn untag(self, word: usize) -> Option<Obj<'m>> {
        // SAFETY: the caller's promise.
        let object = unsafe { self.object(self.raw.tagging().decode(word)?) };
        assert_eq!(word, object.tagged(), "a reference to {:?} has lost its ignored bits", object.id);
        Some(object)
    }

    fn field(self, object: Option<coppice_gc::Gc<'m, Untyped>>) -> Val<'m> {
        object.map_or(Val::Null, |object| Val::Object(self.checked(object)))
    }

    fn value<E: Encoding>(self, value: Value<'m, E>) -> Val<'m> {
        let number = (value.as_int().map(|int| int as u16))
            .or(value.as_immediate().map(|immediate| immediate as u16))
            .or(value.as_float().map(|float| float as u16));
        let read = number.map_or_else(|| self.field(value.as_object()), Val::Immediate);
        assert!(read.to_value() == value, "{value:?} was never stored");
        read
    }
}

impl<'m> Obj<'m> {
    fn slots(self) -> Slots<'m> {
        match self.kind() {
            Kind::Node => Slots::Fields(&self.view::<Node>().slots),
            Kind::Owner => Slots::Fields(&self.view::<Owner>().slots),
            Kind::Mortal => Slots::Fields(&self.view::<Mortal>().slots),
            Kind::Shape => Slots::Fields(match &self.view::<Shape>().corners {
                Corners::None => &[],
                Corners::One(_, slots) => slots,
                Corners::Two(slots) => slots,
            }),
            Kind::Fields => Slots::Fields(self.view()),
            Kind::NanValues => Slots::Nan(self.view()),
            Kind::LowValues => Slots::Low(self.view()),
            Kind::Vector => Slots::Vector(self.view()),
            _ => Slots::Raw,
        }
    }

    pub fn vector(self) -> &'m GcVec<Untyped> {
        self.view()
    }

    pub fn slot_count(self) -> usize {
        match self.slots() {
            Slots::Fields(slots) => slots.len(),
            Slots::Nan(slots) => slots.len(),
            Slots::Low(slots) => slots.len(),
            Slots::Vector(vector) => vector.len(),
            // SAFETY: see `Obj`.
            Slots::Raw => self.kind().slot_count(unsafe { self.raw.element_count() }),
        }
    }

    fn raw_slot(self, index: usize) -> Slot {
        assert!(index < self.slot_count());
        // SAFETY: see `Obj`.
        unsafe { self.raw.slot(slot_offset(self.kind(), index)) }
    }

    /// The word for one of its raw slots.
    pub(super) fn encode(self, value: Val<'_>) -> usize {
        let tag = self.cx.raw.tagging().tag();
        match value {
            Val::Null => 0,
            // Into the object's second word.
            Val::Object(object) if self.kind() == Kind::Conservative => {
                (object.tagged() + 8) | mix(object.id.bits()) as usize & 7
            }
            Val::Object(object) => object.tagged(),
            // It differs from a reference only in its tag.
            Val::Immediate(number) => {
                self.raw.to_word() >> 19 << 19 | usize::from(number) << 3 | usize::from(tag == 0)
            }
        }
    }

    /// `word` is from one of its raw slots.
    fn decode(self, word: usize) -> Val<'m> {
        // SAFETY: see `Obj`; its slots hold only what `encode` made.
        let object = unsafe {
            match self.kind() {
                _ if word == 0 => return Val::Null,
                Kind::Conservative => ObjectRef::from_word((word & ADDRESS) - 8).map(|it| self.cx.object(it)),
                _ => self.cx.untag(word),
            }
        };
        object.map_or(Val::Immediate((word >> 3) as u16), Val::Object)
    }

    /// A vector that another thread has shortened gives null.
    pub fn get(self, index: usize) -> Val<'m> {
        let cx = self.cx;
        match self.slots() {
            Slots::Fields(slots) => cx.field(slots[index].get(cx.m())),
            Slots::Nan(slots) => cx.value(slots[index].get(cx.m())),
            Slots::Low(slots) => cx.value(slots[index].get(cx.m())),
            Slots::Vector(vector) => cx.field(vector.get(cx.m(), index)),
            // SAFETY: see `Obj`.
            Slots::Raw => self.decode(unsafe { self.raw_slot(index).read_word() }),
        }
    }

    pub fn set(self, index: usize, value: Val<'m>) {
        let cx = self.cx;
        match self.slots() {
            Slots::Fields(slots) => slots[index].set(cx.m(), value.to_field()),
            Slots::Nan(slots) => slots[index].set(cx.m(), value.to_value()),
            Slots::Low(slots) => slots[index].set(cx.m(), value.to_value()),
            Slots::Vector(_) => unreachable!("a vector has operations of its own"),
            // The barrier of fast path 1, for a third of the stores. So both forms meet on a slot.
            // SAFETY: see `Obj`.
            Slots::Raw if mix(self.encode(value) as u64).is_multiple_of(3) => unsafe {
                cx.raw.barrier(self.raw_slot(index));
                let word = AtomicUsize::from_ptr(self.raw.as_ptr(slot_offset(self.kind(), index)).cast());
                // Release: as the barrier's contract asks.
                word.store(self.encode(value), Ordering::Release);
            },
            // SAFETY: see `Obj`.
            Slots::Raw => unsafe { cx.raw.write_word(self.raw_slot(index), self.encode(value)) },
        }
    }

    /// Reads the slot, and replaces what it read unless another thread comes between. Returns that if it did.
    pub fn exchange(self, index: usize, new: Val<'m>) -> Option<Val<'m>> {
        let (cx, old) = (self.cx, self.get(index));
        let done = match self.slots() {
            Slots::Fields(slots) => {
                slots[index].compare_exchange(cx.m(), old.to_field(), new.to_field()).is_ok()
            }
            Slots::Nan(slots) => {
                slots[index].compare_exchange(cx.m(), old.to_value(), new.to_value()).is_ok()
            }
            Slots::Low(slots) => {
                slots[index].compare_exchange(cx.m(), old.to_value(), new.to_value()).is_ok()
            }
            Slots::Vector(_) => unreachable!("a vector has operations of its own"),
            // SAFETY: see `Obj`.
            Slots::Raw => unsafe {
                let slot = self.raw_slot(index);
                let old = cx.raw.compare_exchange_word(slot, slot.read_word(), self.encode(new));
                return old.ok().map(|word| self.decode(word));
            },
        };
        done.then_some(old)
    }

    pub fn fill(self, range: Range<usize>, value: Val<'m>) {
        assert!(self.kind().is_slot_array() && !range.is_empty() && range.end <= self.slot_count());
        let cx = self.cx;
        match self.slots() {
            Slots::Fields(slots) => Field::fill(cx.m(), &slots[range], value.to_field()),
            Slots::Nan(slots) => ValueField::fill(cx.m(), &slots[range], value.to_value()),
            Slots::Low(slots) => ValueField::fill(cx.m(), &slots[range], value.to_value()),
            // SAFETY: see `Obj`.
            _ => unsafe { cx.raw.fill_word(self.raw_slot(range.start), range.len(), self.encode(value)) },
        }
    }

    /// `source` is of the same kind, and may be the same object.
    pub fn copy_from(self, to: usize, source: Self, from: usize, count: usize) {
        assert!(self.kind().is_slot_array() && self.kind() == source.kind() && count != 0);
        assert!(to + count <= self.slot_count() && from + count <= source.slot_count());
        let cx = self.cx;
        match (source.slots(), self.slots()) {
            (Slots::Fields(a), Slots::Fields(b)) => {
                Field::copy(cx.m(), &a[from..][..count], &b[to..][..count])
            }
            (Slots::Nan(a), Slots::Nan(b)) => {
                ValueField::copy(cx.m(), &a[from..][..count], &b[to..][..count])
            }
            (Slots::Low(a), Slots::Low(b)) => {
                ValueField::copy(cx.m(), &a[from..][..count], &b[to..][..count])
            }
            // SAFETY: see `Obj`.
            _ => unsafe { cx.raw.copy(source.raw_slot(from), self.raw_slot(to), count) },
        }
    }
}
