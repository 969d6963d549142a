//! What a slot can hold, so that the holders of references and of values share their code.

use super::Gc;
use crate::object::ObjectRef;

pub(super) trait Word: Copy {
    fn to_word(self) -> usize;

    /// # Safety
    /// `word` came from the same type's `to_word`, or is zero and the type has a null. Since then the collector
    /// has kept it valid, in the heap that this thread is in. No safepoint comes during the result's lifetime.
    unsafe fn from_word(word: usize) -> Self;
}

impl<T: ?Sized> Word for Gc<'_, T> {
    #[inline(always)]
    fn to_word(self) -> usize {
        Gc::to_raw(self).to_word()
    }

    #[inline(always)]
    unsafe fn from_word(word: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Option::from_word(word).unwrap_unchecked() }
    }
}

impl<T: ?Sized> Word for Option<Gc<'_, T>> {
    #[inline(always)]
    fn to_word(self) -> usize {
        self.map_or(0, Word::to_word)
    }

    #[inline(always)]
    unsafe fn from_word(word: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { ObjectRef::from_word(word).map(|object| Gc::from_raw(object)) }
    }
}
