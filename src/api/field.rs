//! A mutable reference inside an object.

use std::fmt;
use std::marker::PhantomData;

use super::{Gc, Init, Mutator, Slots, Trace, Zeroed};
use crate::object::{Address, FieldPath, NameVisitor, ObjectRef, Slot, Tracer};
use crate::sync::AtomicUsize;

/// A nullable reference to a `T`, as a field of an object or an element of an array.
///
/// Any number of threads may use one at once. A store releases and a load acquires, so an object is always
/// seen fully initialized. Fields exist only inside the heap: an initializer gives an `Option<Gc>` for each.
///
/// ```
/// use coppice_gc::{Config, Field, Gc, Heap, Trace};
///
/// #[derive(Trace)]
/// struct Link { next: Field<Link> }
///
/// Heap::new(Config::default())?.enter(|m| {
///     let ring = m.alloc(LinkInit { next: None }).unwrap();
///     ring.next.set(m, Some(ring));
///     assert!(Gc::ptr_eq(ring, ring.next.get(m).unwrap()));
/// });
/// # Ok::<(), coppice_gc::HeapError>(())
/// ```
#[repr(transparent)]
pub struct Field<T: ?Sized> {
    word: AtomicUsize,
    /// Invariant in `T`, and not `Sync`, so that it cannot meet another thread's mutator.
    marker: PhantomData<*mut T>,
}

/// # Safety
/// The object is a `T` of the heap that `_mutator` is in.
#[inline(always)]
pub(super) unsafe fn typed<T: ?Sized>(_mutator: &Mutator, object: Option<ObjectRef>) -> Option<Gc<'_, T>> {
    // SAFETY: the caller's promise, and the result borrows the mutator.
    object.map(|object| unsafe { Gc::from_raw(object) })
}

impl<T: ?Sized> Field<T> {
    #[inline(always)]
    fn slot_at(field: *const Self) -> Slot {
        // SAFETY: a field is one word.
        unsafe { Slot::at(Address::of(field)) }
    }

    // Each `unsafe` below holds because a borrowed field is in a valid object of the one heap that this
    // thread is in, and so are `m` and any `Gc`.

    /// Reads the reference.
    #[inline(always)]
    pub fn get<'m>(&self, m: &'m Mutator) -> Option<Gc<'m, T>> {
        // SAFETY: see above; only a `T` is ever stored.
        unsafe { typed(m, Self::slot_at(self).read()) }
    }

    /// Stores a reference, with the write barrier.
    #[inline(always)]
    pub fn set(&self, m: &Mutator, value: Option<Gc<'_, T>>) {
        // SAFETY: see above.
        unsafe { m.as_raw().write(Self::slot_at(self), value.map(Gc::to_raw)) };
    }

    /// Stores `new` if the field refers to the same object as `current`, atomically. Either way it returns
    /// what the field held.
    #[inline]
    pub fn compare_exchange<'m>(
        &self,
        m: &'m Mutator,
        current: Option<Gc<'_, T>>,
        new: Option<Gc<'_, T>>,
    ) -> Result<Option<Gc<'m, T>>, Option<Gc<'m, T>>> {
        // SAFETY: see above.
        unsafe {
            let result = m.as_raw().compare_exchange(
                Self::slot_at(self),
                current.map(Gc::to_raw),
                new.map(Gc::to_raw),
            );
            result.map(|held| typed(m, held)).map_err(|held| typed(m, held))
        }
    }

    /// Stores `value` in every field of part of an array.
    pub fn fill(m: &Mutator, fields: &[Self], value: Option<Gc<'_, T>>) {
        // SAFETY: see above; a slice lies within one object.
        unsafe { m.as_raw().fill(Self::slot_at(fields.as_ptr()), fields.len(), value.map(Gc::to_raw)) };
    }

    /// Copies references from part of an array to part of the same or another. The parts may overlap.
    ///
    /// # Panics
    /// If their lengths differ.
    pub fn copy(m: &Mutator, from: &[Self], to: &[Self]) {
        assert_eq!(from.len(), to.len(), "the source and the destination differ in length");
        // SAFETY: see above; a slice lies within one object.
        unsafe { m.as_raw().copy(Self::slot_at(from.as_ptr()), Self::slot_at(to.as_ptr()), to.len()) };
    }
}

// SAFETY: it is one slot.
unsafe impl<T: ?Sized + 'static> Trace for Field<T> {
    type Init<'m> = Option<Gc<'m, T>>;
    const SLOTS: Slots = Slots::ONE;

    #[inline(always)]
    fn trace(&self, tracer: &mut Tracer<'_>) {
        tracer.visit(Self::slot_at(self));
    }

    #[inline]
    fn trace_named(&self, path: &FieldPath<'_>, visit: &mut NameVisitor<'_>) {
        visit(Self::slot_at(self), path);
    }
}

// SAFETY: zero is null.
unsafe impl<T: ?Sized + 'static> Zeroed for Field<T> {}

// SAFETY: the `Gc` is valid now, and from now on the collector keeps the field so.
unsafe impl<T: ?Sized + 'static> Init for Option<Gc<'_, T>> {
    type Target = Field<T>;

    #[inline(always)]
    unsafe fn into_target(self) -> Field<T> {
        Field { word: AtomicUsize::new(self.map_or(0, |gc| Gc::to_raw(gc).to_word())), marker: PhantomData }
    }
}

impl<T: ?Sized> fmt::Debug for Field<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Field({:#x})", Self::slot_at(self).load())
    }
}
