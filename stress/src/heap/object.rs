//! A checked reference to one of the test's objects.

use std::sync::atomic::AtomicU64;

use coppice_gc::raw::{ObjectRef, RawMutator, Tagging};
use coppice_gc::{Gc, Mutator, Object, Untyped};

use super::layout::{self, COUNTER, INNER, Node};
use crate::id::{Id, Kind, Word};

/// The safe API, if the heap allows it.
pub fn safe(m: &mut RawMutator) -> Option<&mut Mutator> {
    (m.tagging() == Tagging::PLAIN).then(|| Mutator::from_raw(m))
}

/// A mutator that reaches no safepoint during `'m`.
#[derive(Clone, Copy)]
pub struct Cx<'m> {
    pub raw: &'m RawMutator,
    pub safe: Option<&'m Mutator>,
}

impl<'m> Cx<'m> {
    pub fn new(m: &'m mut RawMutator) -> Self {
        if m.tagging() != Tagging::PLAIN {
            return Self { raw: m, safe: None };
        }
        let safe = &*Mutator::from_raw(m);
        Self { raw: safe.as_raw(), safe: Some(safe) }
    }

    /// For a kind that exists only in heaps that allow the safe API.
    pub(super) fn m(self) -> &'m Mutator {
        self.safe.expect("the heap's tagging is plain")
    }

    /// # Safety
    /// The object is valid, and has an id.
    pub unsafe fn object(self, raw: ObjectRef) -> Obj<'m> {
        // SAFETY: the caller's promise.
        let bits = unsafe { layout::id_word(raw).read() };
        let id = Id::from_bits(bits).unwrap_or_else(|| panic!("{raw:?} has {bits:#x} for an id"));
        Obj { cx: self, raw, id }
    }

    pub fn checked(self, object: Gc<'m, Untyped>) -> Obj<'m> {
        // SAFETY: a `Gc` is valid, and the test shows no inner object as untyped.
        unsafe { self.object(Gc::to_raw(object)) }
    }

    pub fn synchronizers(self) -> Vec<Id> {
        // SAFETY: they are valid, and only objects with ids are registered.
        self.raw.synchronizers().into_iter().map(|object| unsafe { self.object(object) }.id).collect()
    }
}

/// A valid object that has an id. Every `unsafe` block that uses one relies on that, and on its kind.
#[derive(Clone, Copy)]
pub struct Obj<'m> {
    pub cx: Cx<'m>,
    pub(super) raw: ObjectRef,
    pub id: Id,
}

impl<'m> Obj<'m> {
    pub fn kind(self) -> Kind {
        self.id.kind()
    }

    pub fn raw(self) -> ObjectRef {
        self.raw
    }

    pub fn gc(self) -> Gc<'m, Untyped> {
        // SAFETY: see `Obj`.
        unsafe { Gc::from_raw(self.raw) }
    }

    #[track_caller]
    pub fn expect(self, id: Id) -> Self {
        assert_eq!(self.id, id, "another object has taken the place of one");
        self
    }

    /// The object that a wrapper stands for, or else the object itself.
    pub fn inner(self) -> ObjectRef {
        if !self.kind().is_wrapped() {
            return self.raw;
        }
        // SAFETY: see `Obj`.
        unsafe { self.cx.raw.tagging().decode(self.raw.slot(INNER).read_word()) }
            .unwrap_or_else(|| panic!("{:?} has lost its inner object", self.id))
    }

    /// The inner object, if the safe API made it as a `T`.
    pub(super) fn downcast<T: Object + ?Sized>(self) -> Option<&'m T> {
        // SAFETY: a valid object's slot holds a valid object.
        unsafe { Gc::<Untyped>::from_raw(self.inner()) }.downcast().map(Gc::to_ref)
    }

    pub(super) fn view<T: Object + ?Sized>(self) -> &'m T {
        self.downcast().unwrap_or_else(|| panic!("{:?} has changed its type", self.id))
    }

    /// Its size, without any hash word.
    pub fn size(self) -> usize {
        // SAFETY: see `Obj`.
        unsafe { layout::size_of_object(self.raw) }
    }

    pub fn counter(self) -> &'m AtomicU64 {
        match self.kind() {
            Kind::Node => &self.view::<Node>().counter,
            // SAFETY: see `Obj`.
            Kind::Record => unsafe { AtomicU64::from_ptr(self.raw.as_ptr(COUNTER).cast()) },
            kind => unreachable!("a {kind:?} has no counter"),
        }
    }

    pub fn hash(self) -> u64 {
        // SAFETY: see `Obj`.
        unsafe { self.cx.raw.identity_hash(self.raw) }
    }

    pub fn monitor(self) -> coppice_gc::Monitor {
        // SAFETY: see `Obj`.
        unsafe { self.cx.raw.monitor(self.raw) }
    }

    pub fn register_synchronizer(self) {
        // SAFETY: see `Obj`.
        unsafe { self.cx.raw.register_synchronizer(self.raw) };
    }

    /// Checks the data that follows from the id, and returns the length of an array of such data.
    pub fn check_data(self) -> Option<usize> {
        let id = self.id;
        let (len, intact) = match self.kind() {
            Kind::Numbers => {
                let numbers = &self.view::<[u64]>()[1..];
                (numbers.len(), numbers.iter().enumerate().all(|(at, &it)| it == layout::number(id, at)))
            }
            Kind::Text => {
                let text = self.view::<str>();
                (text.len(), text.bytes().enumerate().all(|(at, it)| it == layout::letter(id, at)))
            }
            Kind::Guards => {
                let guards = self.view::<[layout::Guarded]>();
                (guards.len(), guards.iter().all(|guard| guard.id == id))
            }
            // SAFETY: see `Obj`.
            Kind::Bytes => unsafe {
                let bytes = std::slice::from_raw_parts(self.raw.as_ptr(24), self.raw.element_count());
                (bytes.len(), bytes.iter().enumerate().all(|(at, &it)| it == layout::letter(id, at)))
            },
            // SAFETY: see `Obj`.
            Kind::Pairs => unsafe {
                let (len, number) = (self.raw.element_count(), |at| layout::pair_number(self.raw, at).read());
                (len, (0..len).all(|at| number(at) == layout::number(id, at)))
            },
            _ => return None,
        };
        assert!(intact, "the data of {id:?} has changed");
        Some(len)
    }
}

/// The content of a slot.
#[derive(Clone, Copy)]
pub enum Val<'m> {
    Null,
    Object(Obj<'m>),
    Immediate(u16),
}

impl<'m> Val<'m> {
    pub fn object(self) -> Option<Obj<'m>> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    pub fn word(self) -> Word {
        match self {
            Self::Null => Word::NULL,
            Self::Object(object) => object.id.into(),
            Self::Immediate(number) => Word::immediate(number),
        }
    }

    /// Itself if a slot of that kind can hold it, and otherwise null.
    pub fn fit_for(self, kind: Kind) -> Self {
        let tagged = matches!(kind, Kind::NanValues | Kind::LowValues) || kind < Kind::Conservative;
        if matches!(self, Self::Immediate(_)) && !tagged { Self::Null } else { self }
    }
}
