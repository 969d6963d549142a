//! A mutable reference or value inside an object.

use std::fmt;
use std::marker::PhantomData;

use super::word::Word;
use super::{Encoding, Gc, Init, Mutator, NanBoxing, Slots, Trace, Value, Zeroed};
use crate::object::{Address, FieldPath, NameVisitor, ObjectRef, Slot, Span, Tracer, WORD};
use crate::sync::{AtomicUsize, Ordering};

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

/// A [`Value`], as a field of an object or an element of an array. It is used as a [`Field`] is.
///
/// ```
/// use coppice_gc::{Trace, Value, ValueField};
///
/// #[derive(Trace)]
/// struct Cons { head: ValueField, tail: ValueField }
///
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let ring = m.alloc(ConsInit { head: Value::float(1.5), tail: Value::NULL }).unwrap();
/// ring.tail.set(m, ring.into());
/// assert_eq!(ring.tail.get(m).downcast::<Cons>().unwrap().head.get(m).as_float(), Some(1.5));
/// # });
/// ```
#[repr(transparent)]
pub struct ValueField<E = NanBoxing> {
    word: AtomicUsize,
    /// As for a `Field`.
    marker: PhantomData<*mut E>,
}

/// # Safety
/// The object is a `T` of the heap that `_mutator` is in.
#[inline(always)]
pub(super) unsafe fn typed<T: ?Sized>(_mutator: &Mutator, object: Option<ObjectRef>) -> Option<Gc<'_, T>> {
    // SAFETY: the caller's promise, and the result borrows the mutator.
    object.map(|object| unsafe { Gc::from_raw(object) })
}

#[inline(always)]
fn slot_at<F>(field: *const F) -> Slot {
    // SAFETY: every caller passes a field, which is one word.
    unsafe { Slot::at(Address::of(field)) }
}

impl<T: ?Sized> Field<T> {
    #[inline(always)]
    pub(super) fn slot(&self) -> Slot {
        slot_at(self)
    }
}

/// Implements a type of field. `$content` is what it holds, for the lifetime `$m`.
macro_rules! field {
    ($field:ident<$parameter:ident: [$($bound:tt)*]>, $m:lifetime => $content:ty) => {
        // Each `unsafe` here holds because a borrowed field is in a valid object of the one heap that this
        // thread is in, and so are `m` and any reference. Only the content's own words are ever stored.
        impl<$parameter: $($bound)*> $field<$parameter> {
            /// Reads it.
            #[inline(always)]
            pub fn get<$m>(&self, m: &$m Mutator) -> $content {
                let _ = m;
                // SAFETY: see above.
                unsafe { Word::from_word(slot_at(self).load()) }
            }

            /// Stores to it, with the write barrier.
            #[inline(always)]
            pub fn set<$m>(&self, m: &Mutator, value: $content) {
                m.inside().before_store(slot_at(self), value.to_word());
                slot_at(self).store(value.to_word());
            }

            /// Stores `new` if what the field holds is identical to `current`, atomically. Either way it
            /// returns what the field held.
            #[inline]
            pub fn compare_exchange<$m>(
                &self,
                m: &$m Mutator,
                current: $content,
                new: $content,
            ) -> Result<$content, $content> {
                m.inside().before_store(slot_at(self), new.to_word());
                let (current, new) = (current.to_word(), new.to_word());
                // Acquire and release: as for a slot's loads and stores.
                let result = self.word.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire);
                // SAFETY: see above.
                let held = |word| unsafe { Word::from_word(word) };
                result.map(held).map_err(held)
            }

            /// Stores `value` in every field of part of an array.
            #[inline]
            pub fn fill<$m>(m: &Mutator, fields: &[Self], value: $content) {
                let slots = Span::new(Address::of(fields.as_ptr()), fields.len() * WORD);
                // SAFETY: see above; a slice lies within one object.
                unsafe { m.inside().stores().fill(slots, value.to_word()) };
            }

            /// Copies from part of an array to part of the same or another. The parts may overlap.
            ///
            /// # Panics
            /// If their lengths differ.
            #[inline]
            pub fn copy(m: &Mutator, from: &[Self], to: &[Self]) {
                assert_eq!(from.len(), to.len(), "the source and the destination differ in length");
                // SAFETY: see above; a slice lies within one object.
                unsafe { m.as_raw().copy(slot_at(from.as_ptr()), slot_at(to.as_ptr()), to.len()) };
            }
        }

        // SAFETY: it is one slot.
        unsafe impl<$parameter: $($bound)* + 'static> Trace for $field<$parameter> {
            type Init<$m> = $content;
            const SLOTS: Slots = Slots::ONE;

            #[inline(always)]
            fn trace(&self, tracer: &mut Tracer<'_>) {
                tracer.visit(slot_at(self));
            }

            #[inline]
            fn trace_named(&self, path: &FieldPath<'_>, visit: &mut NameVisitor<'_>) {
                visit(slot_at(self), path);
            }
        }

        // SAFETY: zero is null.
        unsafe impl<$parameter: $($bound)* + 'static> Zeroed for $field<$parameter> {
            #[inline(always)]
            unsafe fn copy_to(&self, to: *mut Self) {
                // SAFETY: the caller's promise, and the word is valid until the next safepoint.
                unsafe { to.write(Self { word: AtomicUsize::new(slot_at(self).load()), marker: PhantomData }) };
            }
        }

        // SAFETY: the content is valid now, and from now on the collector keeps the field so.
        unsafe impl<$m, $parameter: $($bound)* + 'static> Init for $content {
            type Target = $field<$parameter>;

            #[inline(always)]
            unsafe fn into_target(self) -> Self::Target {
                $field { word: AtomicUsize::new(self.to_word()), marker: PhantomData }
            }
        }

        impl<$parameter: $($bound)*> fmt::Debug for $field<$parameter> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({:#x})", stringify!($field), slot_at(self).load())
            }
        }
    };
}

field!(Field<T: [?Sized]>, 'm => Option<Gc<'m, T>>);
field!(ValueField<E: [Encoding]>, 'm => Value<'m, E>);
