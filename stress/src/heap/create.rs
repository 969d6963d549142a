//! Making an object of any kind, by every way that there is to allocate one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use coppice_gc::raw::{ObjectRef, RawMutator, Strength};
use coppice_gc::{
    AllocError, Ephemeron, Field, Gc, GcVec, Init, LowBits, Mutator, NanBoxing, Phantom, Plain,
    ReferenceQueue, Soft, Untyped, Weak, WeakMap,
};

use super::hold::Ballast;
use super::layout::{self, CornersInit, INNER, LEDGER, MortalInit, NodeInit, OwnerInit, ShapeInit};
use super::ledger::Guard;
use super::{Cx, Layouts, Obj, Val, safe};
use crate::id::{Id, Kind, mix};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Movable,
    /// For any kind that is not wrapped.
    Unmovable,
    /// These two are for raw kinds that are not wrapped.
    Fixed,
    Permanent,
}

#[derive(Clone, Copy)]
pub struct Recipe {
    pub id: Id,
    /// An array's length, or an `Owner`'s external bytes.
    pub len: usize,
    pub placement: Placement,
}

impl Recipe {
    /// Chooses among ways that give the same object.
    fn way(self, count: u64) -> u64 {
        (mix(self.id.bits()) >> 40) % count
    }

    /// The values with `Drop` that an attempt makes, whether or not it succeeds.
    pub fn guards(self, made: bool) -> usize {
        match self.id.kind() {
            Kind::Owner => 1,
            Kind::Guards if made => self.len,
            _ => 0,
        }
    }
}

impl Layouts<'_> {
    /// Passes a safepoint, and then makes an object with the `contents`: its slots, a reference's referent and
    /// perhaps its queue, or an ephemeron's key and value.
    pub fn create<'m>(
        &self,
        m: &'m mut RawMutator,
        recipe: Recipe,
        contents: impl FnOnce(Cx<'m>) -> Vec<Val<'m>>,
    ) -> Result<Obj<'m>, AllocError> {
        let kind = recipe.id.kind();
        if kind.is_safe() && !kind.is_wrapped() {
            let safe = safe(m).expect("the heap's tagging is plain");
            if kind == Kind::Numbers && recipe.way(2) == 0 {
                // Without the room, the allocation itself fails.
                _ = safe.reserve(8 * (recipe.len + 1));
            } else {
                safe.safepoint();
            }
            let cx = Cx::new(m);
            return Ok(cx.checked(self.create_typed(cx.m(), recipe, &contents(cx))?).expect(recipe.id));
        }
        let (descriptor, len) = (self.descriptor(kind), recipe.len);
        // SAFETY: the heap defined the descriptor, and the new object is valid until the next safepoint.
        let object = unsafe {
            let raw = match recipe.placement {
                Placement::Movable => m.alloc(descriptor, len),
                Placement::Unmovable => m.alloc_unmovable(descriptor, len),
                Placement::Fixed => m.alloc_fixed(descriptor, len),
                Placement::Permanent => m.alloc_permanent(descriptor, len),
            }?;
            assert_eq!(layout::id_word(raw).replace(recipe.id.bits()), 0, "a new object is not zero");
            Cx::new(m).object(raw)
        };
        let (cx, contents) = (object.cx, contents(object.cx));
        if kind.is_wrapped() {
            let inner = match cx.safe.filter(|_| kind.is_safe() || kind == Kind::Queue || recipe.way(2) == 0)
            {
                Some(m) => self.create_inner(m, recipe, object, &contents)?,
                None => create_raw_inner(object, &contents)?,
            };
            // SAFETY: both are valid.
            unsafe { cx.raw.write(object.raw.slot(INNER), Some(inner)) };
        } else {
            self.initialize(object, len, &contents);
        }
        Ok(object)
    }

    /// Fills in a new raw object, with no barrier.
    fn initialize(&self, object: Obj<'_>, len: usize, slots: &[Val<'_>]) {
        let Obj { raw, id, .. } = object;
        assert_eq!(slots.len(), object.slot_count());
        // SAFETY: see `Obj`; it is new, so plain stores may initialize it.
        unsafe {
            for (index, &value) in slots.iter().enumerate() {
                let word = raw.as_ptr(layout::slot_offset(id.kind(), index)).cast::<usize>();
                assert_eq!(word.replace(object.encode(value)), 0, "a new object is not zero");
            }
            match id.kind() {
                Kind::RawMortal => raw.as_ptr(LEDGER).cast::<&super::Ledger>().write(self.ledger),
                Kind::Pairs => {
                    (0..len).for_each(|at| layout::pair_number(raw, at).write(layout::number(id, at)))
                }
                Kind::Bytes => (0..len).for_each(|at| raw.as_ptr(24 + at).write(layout::letter(id, at))),
                _ => {}
            }
        }
    }

    fn create_typed<'m>(
        &self,
        m: &'m Mutator,
        recipe: Recipe,
        slots: &[Val<'m>],
    ) -> Result<Gc<'m, Untyped>, AllocError> {
        fn place<I: Init>(m: &Mutator, recipe: Recipe, init: I) -> Result<Gc<'_, Untyped>, AllocError> {
            if recipe.placement == Placement::Movable { m.alloc(init) } else { m.alloc_unmovable(init) }
                .map(Gc::erase)
        }
        let (Recipe { id: name, len, .. }, ledger) = (recipe, self.ledger);
        let (id, field) = (name.bits(), |index: usize| slots[index].to_field());
        match name.kind() {
            Kind::Node => {
                place(m, recipe, NodeInit { id, counter: AtomicU64::new(0), slots: [0, 1, 2].map(field) })
            }
            Kind::Mortal => place(m, recipe, MortalInit { id, slots: [field(0)], ledger }),
            Kind::Owner => {
                let (guard, external) = (Plain(Guard { id: name, ledger }), m.declare_external(len));
                place(m, recipe, OwnerInit { id, slots: [field(0)], guard, external })
            }
            Kind::Shape => {
                let corners = match slots.len() {
                    0 => CornersInit::None,
                    1 => CornersInit::One(8, [field(0)]),
                    _ => CornersInit::Two([0, 1].map(field)),
                };
                place(m, recipe, ShapeInit { id, corners })
            }
            Kind::Numbers => {
                let number = |index: usize| index.checked_sub(1).map_or(id, |at| layout::number(name, at));
                match recipe.way(3) {
                    0 => m.alloc_slice(&(0..=len).map(number).collect::<Vec<_>>()),
                    1 => m.alloc_array_from_fn(len + 1, |index| Ok(number(index))),
                    _ => m.alloc_array_with(len + 1, |numbers: &mut [u64]| {
                        assert!(numbers.iter().all(|&it| it == 0), "a new array is not zero");
                        numbers.iter_mut().enumerate().for_each(|(index, it)| *it = number(index));
                    }),
                }
                .map(Gc::erase)
            }
            kind => unreachable!("a {kind:?} is raw or wrapped"),
        }
    }

    fn create_inner<'m>(
        &self,
        m: &'m Mutator,
        recipe: Recipe,
        wrapper: Obj<'m>,
        contents: &[Val<'m>],
    ) -> Result<ObjectRef, AllocError> {
        let Recipe { id, len, .. } = recipe;
        let object = |index: usize| contents[index].to_field().expect("an object was chosen");
        let queue = contents.get(1).and_then(|queue| queue.object()).filter(|_| id.kind().is_reference());
        // SAFETY: where the safe API can be used, it makes the queues, with this type.
        let queue = queue.map(|queue| unsafe { Gc::from_raw(queue.inner()) });
        macro_rules! reference {
            ($kind:ident) => {
                Gc::to_raw(match queue {
                    Some(queue) => $kind::with_queue(m, object(0), queue, wrapper.gc())?,
                    None => $kind::new(m, object(0))?,
                })
            };
        }
        Ok(match id.kind() {
            Kind::Weak => reference!(Weak),
            Kind::Soft => reference!(Soft),
            Kind::Phantom => reference!(Phantom),
            Kind::Ephemeron => Gc::to_raw(Ephemeron::new(m, object(0), object(1))?),
            Kind::Map => Gc::to_raw(WeakMap::<Untyped, Untyped>::new(m)?),
            Kind::Queue => Gc::to_raw(ReferenceQueue::<Untyped>::new(m)?),
            Kind::Fields if recipe.way(3) == 0 => {
                let fields = m.alloc_array::<Field<Untyped>>(len)?;
                fields.iter().zip(contents).for_each(|(field, value)| field.set(m, value.to_field()));
                Gc::to_raw(fields)
            }
            Kind::Fields => Gc::to_raw(m.alloc_array_from_fn(len, |at| Ok(contents[at].to_field()))?),
            Kind::NanValues => {
                Gc::to_raw(m.alloc_array_from_fn(len, |at| Ok(contents[at].to_value::<NanBoxing>()))?)
            }
            Kind::LowValues => {
                Gc::to_raw(m.alloc_array_from_fn(len, |at| Ok(contents[at].to_value::<LowBits>()))?)
            }
            Kind::Vector => {
                let vector = GcVec::with_capacity(m, 1)?;
                (0..len).try_for_each(|index| vector.push(m, object(index)))?;
                Gc::to_raw(vector)
            }
            Kind::Text => {
                let text: String = (0..len).map(|at| char::from(layout::letter(id, at))).collect();
                let (front, back) = text.split_at(len / 3);
                Gc::to_raw(if recipe.way(2) == 0 {
                    m.alloc_str(&text)
                } else {
                    m.alloc_concat(&[front, back])
                }?)
            }
            Kind::Guards => {
                Gc::to_raw(m.alloc_array_from_fn(len, |_| Ok(Plain(Guard { id, ledger: self.ledger })))?)
            }
            kind => unreachable!("a {kind:?} is not wrapped"),
        })
    }
}

fn create_raw_inner(wrapper: Obj<'_>, contents: &[Val<'_>]) -> Result<ObjectRef, AllocError> {
    let (m, object) = (wrapper.cx.raw, |index: usize| contents.get(index).and_then(|value| value.object()));
    let first = || object(0).expect("an object was chosen").raw;
    // SAFETY: see `Obj`.
    let reference = |strength| unsafe {
        m.alloc_reference(strength, first(), object(1).map(Obj::inner), Some(wrapper.raw))
    };
    match wrapper.kind() {
        Kind::Weak => reference(Strength::Weak),
        Kind::Soft => reference(Strength::Soft),
        Kind::Phantom => reference(Strength::Phantom),
        // SAFETY: see `Obj`.
        Kind::Ephemeron => unsafe { m.alloc_ephemeron(first(), object(1).map(Obj::raw)) },
        Kind::Map => m.alloc_weak_map(),
        Kind::Queue => m.alloc_reference_queue(),
        kind => unreachable!("a {kind:?} is not a raw inner object"),
    }
}

impl Layouts<'_> {
    /// A safepoint. Makes an array of `len` bytes that has no id.
    pub fn create_garbage(&self, m: &mut RawMutator, len: usize) -> Result<ObjectRef, AllocError> {
        // SAFETY: the heap defined the descriptor, and the bytes are the new array's.
        unsafe {
            let array = m.alloc(self.descriptor(Kind::Bytes), len)?;
            array.as_ptr(24).write_bytes(0xAB, len);
            Ok(array)
        }
    }

    /// Keeps arrays of `len` bytes until memory runs out, and runs `body` before it lets them go. Returns how
    /// many there were.
    pub fn with_full_heap(
        &self,
        m: &mut RawMutator,
        len: usize,
        progress: &AtomicU64,
        body: impl FnOnce(&mut RawMutator),
    ) -> usize {
        let ballast = Ballast::new(m, self.max_heap / len);
        let mut count = 0;
        let error = loop {
            match self.create_garbage(m, len) {
                Ok(array) => ballast.set(m, count, array),
                Err(error) => break error,
            }
            count += 1;
            progress.fetch_add(1, Relaxed);
        };
        assert_eq!(error, AllocError::OutOfMemory);
        body(m);
        ballast.release(m);
        count
    }
}
