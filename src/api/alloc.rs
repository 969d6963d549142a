//! Typed allocation. None of it is a safepoint, and none of it clears memory that it is about to write.
//!
//! `#[track_caller]` names the allocation site. Once inlined it is a constant that only the cold call loads.

use std::any::TypeId;
use std::mem::needs_drop;
use std::panic::Location;

use super::object::sealed::Layout;
use super::object::{is_padded, note_padding, values_at};
use super::{Gc, Init, Mutator, Object, Trace, Zeroed};
use crate::collect::AllocError;
use crate::object::{ObjectRef, TypeDescriptor, WORD, fill};

/// Half of the smallest region: no smaller object is large in any heap.
const NEVER_LARGE: usize = 16 << 10;

impl Mutator {
    /// Makes an object of type `T` with `len` elements, which are zero if `zeroed`.
    ///
    /// # Safety
    /// The caller initializes the rest of it, or makes it a filler, before it returns.
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn create<T: Object + ?Sized>(
        &self,
        len: usize,
        zeroed: bool,
    ) -> Result<ObjectRef, AllocError> {
        // SAFETY: the caller's promise, and the descriptor is static.
        unsafe { self.create_described::<T>(T::DESCRIPTOR, len, zeroed) }
    }

    /// # Safety
    /// As for [`Self::create`]. The descriptor is `T`'s in all but name, and outlives the heap's objects.
    #[inline(always)]
    #[track_caller]
    unsafe fn create_described<T: Object + ?Sized>(
        &self,
        descriptor: &TypeDescriptor,
        len: usize,
        zeroed: bool,
    ) -> Result<ObjectRef, AllocError> {
        let inside = self.inside();
        if T::IS_PADDED {
            // SAFETY: the caller's promise.
            return unsafe { self.create_unmovable::<T>(descriptor, len) };
        }
        let size = T::DESCRIPTOR.size_for(len).ok_or_else(AllocError::overflow)?;
        let address = match inside.thread.tlh.bump(size) {
            Some(address) if zeroed => {
                // SAFETY: the TLH is this thread's.
                unsafe { address.as_ptr::<u8>().write_bytes(0, size) };
                address
            }
            Some(address) => address,
            None => inside.allocate(size, descriptor, zeroed, Location::caller())?,
        };
        // SAFETY: the memory is this thread's, and the caller vouches for the descriptor.
        Ok(unsafe { ObjectRef::create(address, descriptor, len) })
    }

    /// The same for a zeroed object that never moves.
    ///
    /// # Safety
    /// As for [`Self::create_described`].
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn create_unmovable<T: Object + ?Sized>(
        &self,
        descriptor: &TypeDescriptor,
        len: usize,
    ) -> Result<ObjectRef, AllocError> {
        // SAFETY: the caller's promise, and the object is new.
        unsafe {
            let object = self.inside().allocate_unmovable(descriptor, len, Location::caller())?;
            if T::IS_PADDED {
                note_padding(object);
            }
            Ok(object)
        }
    }

    /// Says that a new object, whose values take `bytes`, has been given references without the barrier.
    #[inline(always)]
    pub(super) fn initialized(&self, object: ObjectRef, bytes: usize) {
        if bytes + 3 * WORD > NEVER_LARGE && self.inside().gc.is_large(object.size()) {
            self.inside().stores().initialized_old(object);
        }
    }

    /// Tells the collector what it must know of `count` new values of type `V`.
    ///
    /// # Safety
    /// They have been written to `object`, which is a new `T`.
    #[inline(always)]
    unsafe fn publish<T: ?Sized + 'static, V: Trace>(&self, object: ObjectRef, count: usize) -> Gc<'_, T> {
        if !V::SLOTS.is_none() && !is_padded::<V>() {
            self.initialized(object, count * size_of::<V>());
        }
        // SAFETY: the caller's promise.
        unsafe { self.register::<T, V>(object) }
    }

    /// Arranges for what must happen when a new object dies.
    ///
    /// # Safety
    /// `object` is a new `T` whose values, of type `V`, have been written.
    #[inline(always)]
    pub(super) unsafe fn register<T: ?Sized + 'static, V: Trace>(&self, object: ObjectRef) -> Gc<'_, T> {
        if needs_drop::<V>() {
            let is_array = TypeId::of::<T>() == TypeId::of::<[V]>();
            // SAFETY: the caller's promise.
            let values =
                unsafe { if is_array { <[V]>::view(object) } else { std::slice::from_ref(V::view(object)) } };
            if is_array || values[0].has_drop() {
                self.inside().handles().watch_for_drop(object);
                self.inside().count_owned(values.iter().map(V::owned_bytes).sum::<usize>() as isize);
            }
        }
        // SAFETY: the caller's promise, and the result borrows the mutator.
        unsafe {
            if let Some(finalizer) = V::FINALIZER.filter(|_| TypeId::of::<T>() == TypeId::of::<V>()) {
                self.add_finalizer(Gc::<V>::from_raw(object), finalizer);
            }
            Gc::from_raw(object)
        }
    }

    /// # Safety
    /// A `T` is laid out as one `I::Target`, and the descriptor is as for [`Self::create_described`].
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn alloc_described<T: Object, I: Init>(
        &self,
        descriptor: &TypeDescriptor,
        init: I,
    ) -> Result<Gc<'_, T>, AllocError> {
        // SAFETY: the value is written at once, and converting it runs none of the embedder's code.
        unsafe {
            let object = self.create_described::<T>(descriptor, 0, false)?;
            values_at::<I::Target>(object.as_ptr(WORD)).write(init.into_target());
            Ok(self.publish::<T, I::Target>(object, 1))
        }
    }

    /// Allocates an object from its initializer: a `FooInit` for a `Foo` that derives [`Trace`], and the value
    /// itself for plain data.
    ///
    /// Allocation never collects. Past the nursery's budget it takes more memory, and asks the next safepoint
    /// to collect.
    #[inline(always)]
    #[track_caller]
    pub fn alloc<I: Init>(&self, init: I) -> Result<Gc<'_, I::Target>, AllocError> {
        // SAFETY: the two types are the same.
        unsafe { self.alloc_described(I::Target::DESCRIPTOR, init) }
    }

    /// Allocates an array of zeros or nulls. Atomics make an array of numbers that can be changed later.
    ///
    /// ```
    /// # use coppice_gc::Field;
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let names = m.alloc_array::<Field<str>>(3).unwrap();
    /// names[1].set(m, m.alloc_str("second").ok());
    /// assert_eq!(names.iter().filter_map(|name| name.get(m)).count(), 1);
    /// # });
    /// ```
    #[inline]
    #[track_caller]
    pub fn alloc_array<T: Zeroed>(&self, len: usize) -> Result<Gc<'_, [T]>, AllocError> {
        // SAFETY: zero is a `T` that refers to nothing and needs no drop.
        unsafe { Ok(Gc::from_raw(self.create::<[T]>(len, true)?)) }
    }

    /// Allocates an array of `len` elements that starts with as many of `items` as fit, and is zero after them. It
    /// clones, grows or cuts an array, of [`Field`](crate::Field)s too, and clears no memory that it then overwrites.
    ///
    /// ```
    /// # use coppice_gc::{Config, Field, Heap};
    /// # Heap::new(Config::default()).unwrap().enter(|m| {
    /// let names = m.alloc_array::<Field<str>>(1)?;
    /// names[0].set(m, m.alloc_str("first").ok());
    /// let grown = m.alloc_resized(&names, 4)?;
    /// assert_eq!((grown[0].get(m).as_deref(), grown[1].get(m).as_deref()), (Some("first"), None));
    /// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
    /// ```
    #[inline]
    #[track_caller]
    pub fn alloc_resized<T: Zeroed>(&self, items: &[T], len: usize) -> Result<Gc<'_, [T]>, AllocError> {
        let items = &items[..len.min(items.len())];
        // SAFETY: every element is written at once, by code that cannot panic, and zero is a `T`.
        unsafe {
            let array = self.create::<[T]>(len, false)?;
            let first = elements::<T>(array);
            items.iter().enumerate().for_each(|(index, item)| item.copy_to(first.add(index)));
            first.add(items.len()).write_bytes(0, len - items.len());
            Ok(self.publish::<_, T>(array, len))
        }
    }

    /// Allocates an array of zeros, and lets `write` change it before anything else can see it.
    #[inline]
    #[track_caller]
    pub fn alloc_array_with<T: Zeroed + Copy>(
        &self,
        len: usize,
        write: impl FnOnce(&mut [T]),
    ) -> Result<Gc<'_, [T]>, AllocError> {
        let array = self.alloc_array::<T>(len)?;
        // SAFETY: no other pointer to the array exists yet, and a `Copy` type has no slots.
        write(unsafe { std::slice::from_raw_parts_mut(elements(Gc::to_raw(array)), len) });
        Ok(array)
    }

    /// Allocates an array whose element at each index is made from `element(index)`, which may itself
    /// allocate. If that fails or panics, the elements so far are dropped.
    #[inline]
    #[track_caller]
    pub fn alloc_array_from_fn<I: Init>(
        &self,
        len: usize,
        element: impl FnMut(usize) -> Result<I, AllocError>,
    ) -> Result<Gc<'_, [I::Target]>, AllocError> {
        self.alloc_array_from_fn_or(len, element)
    }

    /// The same, with the caller's own error type.
    #[inline]
    #[track_caller]
    pub fn alloc_array_from_fn_or<I: Init, E: From<AllocError>>(
        &self,
        len: usize,
        mut element: impl FnMut(usize) -> Result<I, E>,
    ) -> Result<Gc<'_, [I::Target]>, E> {
        struct Unfinished<T>(ObjectRef, *mut [T]);
        impl<T> Drop for Unfinished<T> {
            fn drop(&mut self) {
                let (span, written) = (self.0.span(), self.1);
                // SAFETY: nothing refers to the array, and the filler overwrites only its header and length.
                unsafe {
                    fill(span);
                    written.drop_in_place();
                }
            }
        }
        // SAFETY: no pause can come while the mutator is borrowed, and by the end of this call the array is
        // complete or a filler.
        unsafe {
            let array = self.create::<[I::Target]>(len, false)?;
            let first = elements::<I::Target>(array);
            let mut unfinished = Unfinished(array, std::ptr::slice_from_raw_parts_mut(first, 0));
            for index in 0..len {
                first.add(index).write(element(index)?.into_target());
                unfinished.1 = std::ptr::slice_from_raw_parts_mut(first, index + 1);
            }
            std::mem::forget(unfinished);
            Ok(self.publish::<_, I::Target>(array, len))
        }
    }

    /// Allocates an array of `len` copies of `value`.
    #[inline]
    #[track_caller]
    pub fn alloc_filled<T: Trace + Copy>(&self, len: usize, value: T) -> Result<Gc<'_, [T]>, AllocError> {
        // SAFETY: every element is written at once, and a `Copy` type has no slots and no drop.
        unsafe {
            let array = self.create::<[T]>(len, false)?;
            let first = elements::<T>(array);
            (0..len).for_each(|index| first.add(index).write(value));
            Ok(Gc::from_raw(array))
        }
    }

    /// # Safety
    /// A `T` is laid out as an array of `V`, and `values` is a valid one.
    #[inline(always)]
    #[track_caller]
    unsafe fn alloc_copy<T: Object + ?Sized, V: Trace + Copy>(
        &self,
        values: &[V],
    ) -> Result<Gc<'_, T>, AllocError> {
        // SAFETY: every element is written at once, and a `Copy` type has no slots and no drop.
        unsafe {
            let array = self.create::<T>(values.len(), false)?;
            elements::<V>(array).copy_from_nonoverlapping(values.as_ptr(), values.len());
            Ok(Gc::from_raw(array))
        }
    }

    /// Allocates a copy of `values`, which may be in the heap themselves.
    #[inline]
    #[track_caller]
    pub fn alloc_slice<T: Trace + Copy>(&self, values: &[T]) -> Result<Gc<'_, [T]>, AllocError> {
        // SAFETY: the two types are the same.
        unsafe { self.alloc_copy(values) }
    }

    /// Allocates a copy of `text`.
    #[inline]
    #[track_caller]
    pub fn alloc_str(&self, text: &str) -> Result<Gc<'_, str>, AllocError> {
        // SAFETY: a `str` object is laid out as its bytes.
        unsafe { self.alloc_copy(text.as_bytes()) }
    }

    /// Allocates the concatenation of `parts`, which may be in the heap themselves, with no copy in between.
    #[inline]
    #[track_caller]
    pub fn alloc_concat(&self, parts: &[&str]) -> Result<Gc<'_, str>, AllocError> {
        let len = parts.iter().fold(0, |len: usize, part| len.saturating_add(part.len()));
        // SAFETY: every byte is written at once, and strings end to end are a string.
        unsafe {
            let text = self.create::<str>(len, false)?;
            let mut next = elements::<u8>(text);
            for part in parts {
                next.copy_from_nonoverlapping(part.as_ptr(), part.len());
                next = next.add(part.len());
            }
            Ok(Gc::from_raw(text))
        }
    }
}

#[inline(always)]
pub(super) fn elements<T>(array: ObjectRef) -> *mut T {
    values_at(array.as_ptr(2 * WORD))
}
