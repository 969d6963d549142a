//! Objects that stay where they are.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use super::alloc::elements;
use super::object::sealed::Layout;
use super::object::values_at;
use super::{Gc, Init, Mutator, Object, Root, Zeroed};
use crate::collect::{AllocError, Collector};
use crate::object::{ObjectRef, WORD};
use crate::raw::RawPin;
use crate::sync::Arc;

/// A [`Root`] whose object does not move, for lending a buffer to native code or to I/O. Dropping it and its
/// clones unpins the object.
///
/// A pinned string or array of numbers can be read without a mutator, so also within
/// [`Mutator::blocking`]. The heap's memory stays mapped for as long as any pin lives.
///
/// ```
/// # use std::io::Write;
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let line = m.pin(m.alloc_slice(b"written from the heap\n").unwrap());
/// m.blocking(|| std::io::stdout().write_all(&line)).unwrap();
/// # });
/// ```
pub struct Pinned<T: ?Sized> {
    pin: RawPin,
    memory: Arc<Collector>,
    marker: PhantomData<fn(*mut T)>,
}

impl<T: Object + ?Sized> Pinned<T> {
    pub(super) fn object(this: &Self) -> ObjectRef {
        this.pin.object()
    }

    /// The object. (Not a method, since a pinned array has a `get` of its own.)
    ///
    /// # Panics
    /// If `m` is in another heap.
    #[track_caller]
    pub fn get<'m>(this: &Self, m: &'m Mutator) -> Gc<'m, T> {
        m.as_raw().check_heap(this.memory.id);
        // SAFETY: the pin keeps the `T` valid.
        unsafe { Gc::from_raw(this.pin.object()) }
    }
}

impl<T: Zeroed> Pinned<[T]> {
    /// Replaces the array with a fixed one of `len` elements. Those that both have are copied, and any others
    /// are zero. If that fails, nothing changes.
    ///
    /// # Panics
    /// If `m` is in another heap.
    #[track_caller]
    pub fn resize(this: &mut Self, m: &Mutator, len: usize) -> Result<(), AllocError> {
        let (from, to) = (Self::get(this, m), m.alloc_unmovable_array::<T>(len)?);
        let first = elements::<T>(Gc::to_raw(to));
        for (index, element) in from.iter().take(len).enumerate() {
            // SAFETY: `to` is new, so nothing borrows it, and its slots take initializing stores.
            unsafe { element.copy_to(first.add(index)) };
        }
        *this = m.pin(to);
        Ok(())
    }
}

impl<T: Zeroed + Sync> Deref for Pinned<[T]> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the pin keeps the array in place, and `memory` keeps it mapped. Its elements hold no slot, since
        // they are `Sync`, so no pause writes them. They are never dropped.
        unsafe { <[T]>::view(self.pin.object()) }
    }
}

impl Deref for Pinned<str> {
    type Target = str;

    fn deref(&self) -> &str {
        // SAFETY: the pin keeps the string in place, and `memory` keeps it mapped.
        unsafe { str::view(self.pin.object()) }
    }
}

impl<T: ?Sized> Clone for Pinned<T> {
    fn clone(&self) -> Self {
        Self { pin: self.pin.clone(), memory: Arc::clone(&self.memory), marker: PhantomData }
    }
}

impl<T: ?Sized> fmt::Debug for Pinned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pin.fmt(f)
    }
}

impl Mutator {
    /// Pins an object. Its address, `&raw const *object`, holds until the pin is dropped.
    ///
    /// A pinned object keeps its region from being freed or evacuated. For a buffer that is pinned for
    /// long, prefer [`Self::alloc_fixed_array`].
    pub fn pin<T: ?Sized>(&self, object: Gc<'_, T>) -> Pinned<T> {
        // SAFETY: a `Gc` is a valid object of this heap.
        let pin = unsafe { self.as_raw().pin(Gc::to_raw(object)) };
        Pinned { pin, memory: self.inside().gc.share(), marker: PhantomData }
    }

    /// Like [`Self::alloc`], but the object never moves. It is born old, so only a mark frees it.
    #[track_caller]
    pub fn alloc_unmovable<I: Init>(&self, init: I) -> Result<Gc<'_, I::Target>, AllocError> {
        // SAFETY: the descriptor is static, and the value is written at once.
        unsafe {
            let object = self.create_unmovable::<I::Target>(<I::Target as Layout>::DESCRIPTOR, 0)?;
            values_at::<I::Target>(object.as_ptr(WORD)).write(init.into_target());
            Ok(self.register::<I::Target, I::Target>(object))
        }
    }

    /// Like [`Self::alloc_array`], but the array never moves.
    #[track_caller]
    pub fn alloc_unmovable_array<T: Zeroed>(&self, len: usize) -> Result<Gc<'_, [T]>, AllocError> {
        // SAFETY: the descriptor is static, and zero is a `T` that needs no drop.
        unsafe { Ok(Gc::from_raw(self.create_unmovable::<[T]>(<[T]>::DESCRIPTOR, len)?)) }
    }

    /// Allocates an array of zeros that neither moves nor is collected until the result is dropped. It can be
    /// reallocated with [`Pinned::resize`].
    #[track_caller]
    pub fn alloc_fixed_array<T: Zeroed>(&self, len: usize) -> Result<Pinned<[T]>, AllocError> {
        Ok(self.pin(self.alloc_unmovable_array(len)?))
    }

    /// Allocates an object that neither moves nor is collected until the result is dropped.
    #[track_caller]
    pub fn alloc_fixed<I: Init>(&self, init: I) -> Result<Pinned<I::Target>, AllocError> {
        Ok(self.pin(self.alloc_unmovable(init)?))
    }

    /// Allocates an object that never moves, and is a root for as long as the heap lives, whatever becomes of
    /// the result.
    #[track_caller]
    pub fn alloc_permanent<I: Init>(&self, init: I) -> Result<Root<I::Target>, AllocError> {
        let object = self.alloc_unmovable(init)?;
        self.inside().handles().add_permanent(Gc::to_raw(object));
        Ok(self.root(object))
    }
}
