//! The layout that weak, soft and phantom references and ephemerons share.
//!
//! Their descriptors declare all four slots, so whatever only moves or checks objects treats them as
//! ordinary. Only the two tracers that decide on life and death hold the referent back.

use super::{ObjectRef, Slot, Special, WORD};
use crate::sync::AtomicUsize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ReferenceObject(ObjectRef);

impl ReferenceObject {
    pub const FIELD_BYTES: usize = 5 * WORD;
    pub const SLOTS: u64 = 0b1111;

    /// # Safety
    /// The object has a reference's descriptor.
    #[inline]
    pub unsafe fn new(object: ObjectRef) -> Self {
        Self(object)
    }

    /// # Safety
    /// The slot is the referent of a valid reference object.
    pub unsafe fn around(referent: Slot) -> Self {
        // SAFETY: the referent follows the header.
        Self(unsafe { ObjectRef::at(super::Address(referent.address().0 - WORD)) })
    }

    #[inline]
    pub fn object(self) -> ObjectRef {
        self.0
    }

    #[inline]
    pub fn kind(self) -> Special {
        self.0.descriptor().special
    }

    #[inline]
    fn field(self, index: usize) -> Slot {
        // SAFETY: the object has five fields.
        unsafe { self.0.slot(index * WORD) }
    }

    /// An ephemeron's key. It is only ever cleared, and needs no barrier for that.
    #[inline]
    pub fn referent(self) -> Slot {
        self.field(1)
    }

    /// An ephemeron's value, or the token that a queue hands out.
    #[inline]
    pub fn value(self) -> Slot {
        self.field(2)
    }

    /// For an ephemeron, the weak map that it is an entry of.
    #[inline]
    pub fn queue(self) -> Slot {
        self.field(3)
    }

    /// The link in a queue, or in a weak map's bucket.
    #[inline]
    pub fn next(self) -> Slot {
        self.field(4)
    }

    /// When a soft reference was last used, or a weak map entry's hash. Not a slot, and always relaxed.
    #[inline]
    pub fn number<'a>(self) -> &'a AtomicUsize {
        self.field(5).atomic()
    }

    /// A reference queue is one slot: the newest of its references.
    ///
    /// # Safety
    /// `queue` is one.
    #[inline]
    pub unsafe fn head_of(queue: ObjectRef) -> Slot {
        // SAFETY: the caller's promise.
        unsafe { queue.slot(WORD) }
    }
}
