//! Every kind of root that is tied to no stack frame.

use std::ptr::slice_from_raw_parts_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use coppice_gc::raw::{
    AttachedRange, ObjectRef, PartedRootSource, RawMutator, RawPin, RawRoot, RootParts, RootSource, Scanning,
    Slot, Tracer,
};
use coppice_gc::{AllocError, LowBits, NanBoxing, Pinned, Root, RootStack, Untyped, ValueRoot, ValueStack};
use fastrand::Rng;

use super::layout::slot_offset;
use super::{Cx, Layouts, Obj, Placement, Val};
use crate::id::{Id, Kind};

// Every access to a root word is relaxed, since the safepoint handshake is meant to order them.

struct Global(AtomicUsize);

// SAFETY: the word is null or a reference, is changed only from inside the heap, and lives as long as this.
unsafe impl RootSource for Global {
    fn trace(&self, tracer: &mut Tracer<'_>) {
        // SAFETY: as above.
        tracer.visit(unsafe { Slot::from_ptr(self.0.as_ptr().cast()) });
    }
}

// SAFETY: as above, and each change is announced. The word is in one part of many.
unsafe impl PartedRootSource for Global {
    fn trace_part(&self, part: usize, tracer: &mut Tracer<'_>) {
        if part == GLOBAL_PART {
            self.trace(tracer);
        }
    }
}

const GLOBAL_PART: usize = 3;

/// Attached memory. It leaks unless it is detached.
struct Range {
    words: &'static [AtomicUsize],
    attached: AttachedRange,
}

impl Range {
    fn memory(len: usize) -> (&'static [AtomicUsize], *mut [usize]) {
        let words: &[_] = Box::leak((0..len).map(|_| AtomicUsize::new(0)).collect());
        (words, slice_from_raw_parts_mut(words.as_ptr().cast_mut().cast(), len))
    }

    fn new(m: &RawMutator, len: usize, scanning: Scanning) -> Self {
        let (words, pointer) = Self::memory(len);
        // SAFETY: the words are null, and are freed only once they are no longer attached.
        Self { words, attached: unsafe { m.attach_range(pointer, scanning) } }
    }

    /// Moves to new memory, which is all null.
    fn renew(&mut self, m: &RawMutator, len: usize) {
        let (words, pointer) = Self::memory(len);
        // SAFETY: as in `new`, and the old words came from a box.
        unsafe {
            self.attached.reattach(m, pointer);
            drop(Box::from_raw(std::ptr::from_ref(std::mem::replace(&mut self.words, words)).cast_mut()));
        }
    }

    fn last(&self) -> &AtomicUsize {
        &self.words[self.words.len() - 1]
    }

    fn detach(self, m: &RawMutator) {
        self.attached.detach(m);
        // SAFETY: the words came from a box, and nothing else refers to them now.
        drop(unsafe { Box::from_raw(std::ptr::from_ref(self.words).cast_mut()) });
    }
}

enum How {
    Root(Root<Untyped>),
    RawRoot(RawRoot),
    ValueRoot(ValueRoot<NanBoxing>),
    Stack(RootStack<Untyped>),
    ValueStack(ValueStack<LowBits>),
    Source(Arc<Global>),
    Parted(Arc<Global>, RootParts),
    Precise(Range),
    // The rest keep the object where it is.
    Pinned(Pinned<Untyped>),
    Pin(RawPin),
    Conservative(Range),
    Fixed,
    Permanent,
}

/// A root. It must be released, from inside the heap.
pub struct Hold {
    pub id: Id,
    how: How,
    /// Where the object was when it was rooted.
    address: ObjectRef,
}

impl Hold {
    pub fn new(object: Obj<'_>, rng: &mut Rng) -> Self {
        let Cx { raw, safe } = object.cx;
        let how = match (rng.u8(..16), safe) {
            // SAFETY: see `Obj`.
            (0, None) => How::Pin(unsafe { raw.pin(object.raw) }),
            (0, Some(m)) => How::Pinned(m.pin(object.gc())),
            (1, _) => How::Conservative(Range::new(raw, rng.usize(1..4), Scanning::Conservative)),
            (2..7, Some(m)) => How::Root(m.root(object.gc())),
            // SAFETY: see `Obj`.
            (2..7, None) => How::RawRoot(unsafe { raw.root(object.raw) }),
            (7..9, Some(m)) => How::ValueRoot(m.root_value(Val::Object(object).to_value())),
            (9..11, Some(m)) => How::Stack(RootStack::new(m)),
            (11..13, Some(m)) => How::ValueStack(ValueStack::new(m)),
            _ if rng.bool() => How::Precise(Range::new(raw, rng.usize(1..4), Scanning::Precise)),
            _ if rng.bool() => {
                let source = Arc::new(Global(AtomicUsize::new(0)));
                How::Parted(source.clone(), raw.add_parted_root_source(source))
            }
            _ => {
                let source = Arc::new(Global(AtomicUsize::new(0)));
                raw.add_root_source(source.clone());
                How::Source(source)
            }
        };
        let mut hold = Self { id: object.id, how, address: object.raw };
        hold.overwrite(object, rng);
        hold
    }

    /// For an object that the raw API has just allocated as a root.
    pub fn placed(object: Obj<'_>, placement: Placement) -> Self {
        let how = if placement == Placement::Fixed { How::Fixed } else { How::Permanent };
        Self { id: object.id, how, address: object.raw }
    }

    /// False if this kind of root cannot be changed.
    fn overwrite(&mut self, object: Obj<'_>, rng: &mut Rng) -> bool {
        let cx = object.cx;
        match &mut self.how {
            How::Stack(stack) if rng.bool() && !stack.is_empty() => stack.set(cx.m(), 0, object.gc()),
            How::Stack(stack) => {
                stack.pop(cx.m());
                stack.push(cx.m(), object.gc());
            }
            How::ValueStack(stack) => {
                stack.truncate(cx.m(), 0);
                stack.push(cx.m(), Val::Object(object).to_value());
                (0..rng.u16(..3)).for_each(|number| stack.push(cx.m(), Val::Immediate(number).to_value()));
            }
            How::Source(source) => source.0.store(object.tagged(), Relaxed),
            How::Parted(source, parts) => {
                source.0.store(object.tagged(), Relaxed);
                parts.changed(cx.raw, rng.usize(..=GLOBAL_PART)..rng.usize(GLOBAL_PART + 1..9));
            }
            How::Precise(range) => {
                if rng.bool() {
                    range.renew(cx.raw, rng.usize(1..40));
                }
                range.last().store(object.tagged(), Relaxed);
            }
            How::Conservative(range) => {
                range.last().store(object.raw.to_word() + rng.usize(..object.size()), Relaxed)
            }
            _ => return false,
        }
        (self.id, self.address) = (object.id, object.raw);
        true
    }

    /// Holds another object instead, perhaps by another kind of root.
    pub fn set(&mut self, object: Obj<'_>, rng: &mut Rng) {
        if rng.bool() || !self.overwrite(object, rng) {
            std::mem::replace(self, Self::new(object, rng)).release(object.cx);
        }
    }

    pub fn get<'m>(&self, cx: Cx<'m>) -> Obj<'m> {
        let typed = |object: Option<_>| object.map(|object| cx.checked(object));
        let stayed = |object: Obj<'m>| {
            assert_eq!(object.raw, self.address, "{:?} has moved while pinned", self.id);
            object
        };
        // SAFETY: each root keeps its object valid, and the last three keep it in place.
        let object = unsafe {
            match &self.how {
                How::Root(root) => typed(Some(root.get(cx.m()))),
                How::RawRoot(root) => Some(cx.object(root.get(cx.raw))),
                How::ValueRoot(root) => typed(root.get(cx.m()).as_object()),
                How::Stack(stack) => typed(stack.get(cx.m(), 0)),
                How::ValueStack(stack) => typed(stack.get(cx.m(), 0).and_then(|value| value.as_object())),
                How::Source(source) | How::Parted(source, _) => cx.untag(source.0.load(Relaxed)),
                How::Precise(range) => cx.untag(range.last().load(Relaxed)),
                How::Pinned(pin) => typed(Some(Pinned::get(pin, cx.m()))).map(stayed),
                How::Pin(pin) => Some(stayed(cx.object(pin.object()))),
                How::Conservative(_) | How::Fixed | How::Permanent => Some(cx.object(self.address)),
            }
        };
        object.unwrap_or_else(|| panic!("the root of {:?} is empty", self.id)).expect(self.id)
    }

    pub fn release(self, cx: Cx<'_>) {
        match self.how {
            How::Source(source) => assert!(cx.raw.remove_root_source(&source)),
            How::Parted(_, parts) => parts.remove(cx.raw),
            How::Precise(range) | How::Conservative(range) => range.detach(cx.raw),
            // SAFETY: only this root stands for the object's being fixed.
            How::Fixed => assert!(unsafe { cx.raw.free_fixed(self.address) }),
            _ => {}
        }
    }

    pub fn is_fixed_array(&self) -> bool {
        matches!(self.how, How::Fixed) && self.id.kind() == Kind::Array
    }

    /// Replaces a fixed array with a copy of another length, named `id`.
    pub fn reallocate(&mut self, m: &mut RawMutator, id: Id, len: usize) -> Result<(), AllocError> {
        assert!(self.is_fixed_array());
        // SAFETY: a fixed array is valid, and no other thread has seen the copy.
        unsafe {
            self.address = m.realloc_fixed(self.address, len)?;
            super::layout::id_word(self.address).write(id.bits());
        }
        self.id = id;
        Ok(())
    }
}

/// Conservative roots, and a conservative object, full of words that point anywhere near objects of the past.
/// They may keep any object alive for a while, and must do nothing worse.
pub struct Noise {
    range: Range,
    object: Option<RawPin>,
}

impl Noise {
    const WORDS: usize = 8;

    pub fn new(m: &mut RawMutator, layouts: &Layouts<'_>) -> Self {
        // SAFETY: the heap defined the descriptor, and the new object is valid.
        let object = unsafe {
            m.alloc(layouts.descriptor(Kind::Conservative), Self::WORDS).ok().map(|object| m.pin(object))
        };
        Self { range: Range::new(m, Self::WORDS, Scanning::Conservative), object }
    }

    pub fn scribble(&self, m: &RawMutator, word: usize, rng: &mut Rng) {
        let index = rng.usize(..Self::WORDS);
        match self.object.as_ref().filter(|_| rng.bool()) {
            // SAFETY: the pin keeps the object valid, and any word is fit for it.
            Some(pin) => unsafe {
                m.write_word(pin.object().slot(slot_offset(Kind::Conservative, index)), word)
            },
            None => self.range.words[index].store(word, Relaxed),
        }
    }

    pub fn release(self, m: &RawMutator) {
        self.range.detach(m);
    }
}

/// Roots for objects that have no id.
pub(super) struct Ballast(Range);

impl Ballast {
    pub fn new(m: &RawMutator, most: usize) -> Self {
        Self(Range::new(m, most, Scanning::Precise))
    }

    /// `object` is new.
    pub fn set(&self, m: &RawMutator, index: usize, object: ObjectRef) {
        let word = self.0.words.get(index).expect("the heap holds no more than its limit");
        word.store(m.tagging().encode(object), Relaxed);
    }

    pub fn release(self, m: &RawMutator) {
        self.0.detach(m);
    }
}
