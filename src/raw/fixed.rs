//! Objects that stay where they are: pinned, unmovable, fixed and permanent.
//!
//! | | moves | is collected |
//! |---|---|---|
//! | pinned | not until unpinned | not until unpinned |
//! | unmovable | never | when unreachable |
//! | fixed | never | not until freed |
//! | permanent | never | never |

use std::panic::Location;

use super::{ObjectRef, RawMutator, TypeDescriptor};
use crate::collect::{AllocError, RootCell};
use crate::object::WORD;
use crate::sync::{Arc, AtomicU8, AtomicU16, AtomicU32, AtomicUsize, Ordering};

/// Keeps an object alive and in place until it and its clones are dropped, which any thread may do.
#[derive(Clone)]
pub struct RawPin(pub(crate) Arc<RootCell>);

impl RawPin {
    /// The object. It is valid for as long as the pin and the heap are.
    pub fn object(&self) -> ObjectRef {
        // SAFETY: the cell was made with an object, and is never cleared.
        unsafe { self.0.slot().read().unwrap_unchecked() }
    }
}

impl std::fmt::Debug for RawPin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Pin").field(&self.object()).finish()
    }
}

/// Copies the fields of an array, and as many elements as both have, while other threads may store to them.
/// It loads `width` bytes at a time, and single bytes at the end: atomics of different widths must not race.
///
/// # Safety
/// Both have one descriptor, and `to` is new: plain stores may initialize it. `width` is 1, 2, 4 or 8.
#[inline]
pub(crate) unsafe fn copy_array(from: ObjectRef, to: ObjectRef, width: usize) {
    let descriptor = from.descriptor();
    let end = descriptor.elements_offset() + from.len().min(to.len()) * descriptor.element_size;
    let (start, tail) = (descriptor.fields_offset(), end / width * width);
    macro_rules! copy {
        ($offsets:expr, $atomic:ty) => {
            for offset in $offsets.step_by(size_of::<$atomic>()) {
                // SAFETY: both hold `end` bytes, and the offset is aligned. Acquire: as for a slot's loads.
                unsafe {
                    let value = (*from.as_ptr(offset).cast::<$atomic>()).load(Ordering::Acquire);
                    to.as_ptr(offset).cast::<$atomic>().write(value.into());
                }
            }
        };
    }
    match width {
        8 => copy!((start..tail), AtomicUsize),
        4 => copy!((start..tail), AtomicU32),
        2 => copy!((start..tail), AtomicU16),
        _ => copy!((start..tail), AtomicU8),
    }
    copy!((tail..end), AtomicU8);
}

impl RawMutator {
    /// Pins an object.
    ///
    /// # Safety
    /// `object` is a valid object of this heap.
    pub unsafe fn pin(&self, object: ObjectRef) -> RawPin {
        RawPin(self.inside().new_root(object, true))
    }

    /// Like [`Self::alloc`], but the object never moves. It is born old, so only a mark frees it.
    ///
    /// # Safety
    /// As for [`Self::alloc`].
    #[track_caller]
    pub unsafe fn alloc_unmovable(
        &mut self,
        descriptor: &TypeDescriptor,
        len: usize,
    ) -> Result<ObjectRef, AllocError> {
        let (inside, caller) = (self.inside(), Location::caller());
        inside.prepare(descriptor.size_for(len).ok_or(AllocError::TooLarge)?)?;
        // SAFETY: the caller's promise.
        let object = inside.retry(|| unsafe { inside.allocate_unmovable(descriptor, len, caller) })?;
        self.add_type_finalizer(object, descriptor);
        Ok(object)
    }

    /// Like [`Self::alloc_unmovable`], but the object is a root, and its reference stays valid, until
    /// [`Self::free_fixed`]. Stores to its slots still need the barrier.
    ///
    /// # Safety
    /// As for [`Self::alloc`].
    #[track_caller]
    pub unsafe fn alloc_fixed(
        &mut self,
        descriptor: &TypeDescriptor,
        len: usize,
    ) -> Result<ObjectRef, AllocError> {
        // SAFETY: the caller's promise.
        unsafe { self.alloc_unmovable(descriptor, len) }.inspect(|&object| self.inside().add_fixed(object))
    }

    /// Replaces a fixed array with one of `len` elements, and frees it. The fields and the elements that both
    /// have are copied, and any others are zero. If that fails, nothing changes. This is a safepoint.
    ///
    /// # Panics
    /// If `array` is not a fixed array.
    ///
    /// # Safety
    /// `array` is a valid object of this heap.
    #[track_caller]
    pub unsafe fn realloc_fixed(&mut self, array: ObjectRef, len: usize) -> Result<ObjectRef, AllocError> {
        assert!(
            self.inside().is_fixed(array) && array.descriptor().is_array(),
            "{array:?} is not a fixed array"
        );
        // SAFETY: the descriptor is in use already, and a fixed object stays valid across the safepoint.
        unsafe {
            let new = self.alloc_fixed(array.descriptor(), len)?;
            copy_array(array, new, WORD);
            self.free_fixed(array);
            Ok(new)
        }
    }

    /// Hands a fixed object back to the collector, which frees it once it is unreachable. Returns whether it
    /// was fixed.
    ///
    /// # Safety
    /// Nothing still counts on its being fixed. Safe code can find any object's reference with a walk.
    pub unsafe fn free_fixed(&self, object: ObjectRef) -> bool {
        self.inside().remove_fixed(object)
    }

    /// Like [`Self::alloc_fixed`], but it cannot be freed. Use it for globals and for type objects.
    ///
    /// # Safety
    /// As for [`Self::alloc`].
    #[track_caller]
    pub unsafe fn alloc_permanent(
        &mut self,
        descriptor: &TypeDescriptor,
        len: usize,
    ) -> Result<ObjectRef, AllocError> {
        // SAFETY: the caller's promise.
        unsafe { self.alloc_unmovable(descriptor, len) }
            .inspect(|&object| self.inside().add_permanent(object))
    }
}
