//! Objects that stay where they are: pinned, unmovable, fixed and permanent.
//!
//! | | moves | is collected |
//! |---|---|---|
//! | pinned | not until unpinned | not until unpinned |
//! | unmovable | never | when unreachable |
//! | fixed | never | not until freed |
//! | permanent | never | never |

use std::panic::Location;

use super::{ObjectRef, RawMutator, Slot, TypeDescriptor};
use crate::collect::{AllocError, RootCell};
use crate::object::{Span, WORD};
use crate::space::Usage;
use crate::sync::Arc;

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

impl Drop for RawPin {
    fn drop(&mut self) {
        self.0.release_pin();
    }
}

impl std::fmt::Debug for RawPin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Pin").field(&self.object()).finish()
    }
}

/// Copies the fields of an array, and as many elements as both have.
///
/// # Safety
/// Both have one descriptor, and `to` is new: plain stores may initialize it.
unsafe fn copy_array(from: ObjectRef, to: ObjectRef) {
    let descriptor = from.descriptor();
    let start = descriptor.fields_offset();
    let end = descriptor.elements_offset() + from.len().min(to.len()) * descriptor.element_size;
    let words = Span::new(from.address() + start, (end - start).next_multiple_of(WORD));
    // SAFETY: both hold `end` bytes, padded to a word. The loads are atomic, since other threads may store to slots.
    unsafe {
        for (index, word) in words.slots().enumerate() {
            Slot::at(to.address() + start + index * WORD).store(word.load());
        }
        to.as_ptr(end).write_bytes(0, start + words.len() - end);
    }
}

impl RawMutator {
    /// Pins an object.
    ///
    /// # Safety
    /// `object` is a valid object of this heap.
    pub unsafe fn pin(&self, object: ObjectRef) -> RawPin {
        RawPin(self.inside().handles().new_root(object, true))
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
        inside.prepare(descriptor.size_for(len).ok_or_else(AllocError::overflow)?)?;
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
        unsafe { self.alloc_unmovable(descriptor, len) }
            .inspect(|&object| self.inside().handles().add_fixed(object))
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
        assert!(self.is_fixed(array) && array.descriptor().is_array(), "{array:?} is not a fixed array");
        // SAFETY: the descriptor is in use already, and a fixed object stays valid across the safepoint.
        unsafe {
            let new = self.alloc_fixed(array.descriptor(), len)?;
            copy_array(array, new);
            self.free_fixed(array);
            Ok(new)
        }
    }

    /// Returns a copy of any array with `len` elements, as [`Self::realloc_fixed`] does, which it calls for a fixed one. Any
    /// other stays as it is, and is collected once it is unreachable. The copy of one that never moves is unmovable. If the
    /// type has a finalizer, that runs for both, so clear what the first no longer owns. This is a safepoint.
    ///
    /// # Panics
    /// If it is no array, or is a container, whose copy would report the same slots.
    ///
    /// # Safety
    /// `array` is a valid object of this heap, and its descriptor is as [`Self::alloc`] demands.
    #[track_caller]
    pub unsafe fn resize(&mut self, array: ObjectRef, len: usize) -> Result<ObjectRef, AllocError> {
        let (descriptor, gc) = (array.descriptor(), self.inside().gc);
        assert!(
            descriptor.is_array() && !descriptor.is_container(),
            "{array:?} is no array, or is a container"
        );
        let regions = gc.space.memory.regions;
        let info = regions.info(regions.index_of(array.address()));
        let stays = gc.is_large(array.size()) || info.usage() != Usage::Movable || info.is_anchored();
        // SAFETY: the caller's promise, and the root keeps the array and so its descriptor.
        unsafe {
            if self.is_fixed(array) {
                return self.realloc_fixed(array, len);
            }
            let root = self.root(array);
            let new =
                if stays { self.alloc_unmovable(descriptor, len) } else { self.alloc(descriptor, len) }?;
            copy_array(root.get(self), new);
            Ok(new)
        }
    }

    /// Whether `object` came from [`Self::alloc_fixed`], and has not been freed.
    pub fn is_fixed(&self, object: ObjectRef) -> bool {
        self.inside().gc.roots.is_fixed(object)
    }

    /// Hands a fixed object back to the collector, which frees it once it is unreachable. Returns whether it
    /// was fixed.
    ///
    /// # Safety
    /// Nothing still counts on its being fixed. Safe code can find any object's reference with a walk.
    pub unsafe fn free_fixed(&self, object: ObjectRef) -> bool {
        self.inside().handles().remove_fixed(object)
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
            .inspect(|&object| self.inside().handles().add_permanent(object))
    }
}
