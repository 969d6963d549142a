//! A thread-local heap: the piece of the heap that one mutator bump-allocates from.

use std::cell::Cell;

use crate::object::{Address, Span, TypeDescriptor, WORD, fill};

#[derive(Default)]
#[repr(C)]
pub(crate) struct Tlh {
    top: Cell<Address>,
    end: Cell<Address>,
}

impl Tlh {
    /// [`Self::bump`], after a filler if the type needs that to be aligned.
    #[inline]
    pub fn bump_for(&self, descriptor: &TypeDescriptor, size: usize) -> Option<Address> {
        if !descriptor.is_aligned || self.top.get().0.is_multiple_of(2 * WORD) {
            return self.bump(size);
        }
        let start = self.bump(WORD + size)?;
        // SAFETY: the word has just been taken, and is not part of the object.
        unsafe { fill(Span::new(start, WORD)) };
        Some(start + WORD)
    }

    pub const TOP_OFFSET: usize = std::mem::offset_of!(Self, top);
    pub const END_OFFSET: usize = std::mem::offset_of!(Self, end);

    /// `size` must be below 2^48, so that the sum cannot wrap.
    #[inline(always)]
    pub fn bump(&self, size: usize) -> Option<Address> {
        let start = self.top.get();
        (start + size <= self.end.get()).then(|| {
            self.top.set(start + size);
            start.prefetch_ahead(size);
            start
        })
    }

    pub fn remaining(&self) -> usize {
        self.end.get() - self.top.get()
    }

    /// Moves the end down, so that `bump` fails after `bytes` at most. Returns how far it moved.
    pub fn hide_beyond(&self, bytes: usize) -> usize {
        let visible = self.remaining().min(bytes);
        self.end.replace(self.top.get() + visible) - self.end.get()
    }

    /// Moves the end back.
    ///
    /// # Safety
    /// `bytes` is what `hide_beyond` has hidden of the current span, and has not been revealed since.
    pub unsafe fn reveal(&self, bytes: usize) {
        self.end.set(self.end.get() + bytes);
    }

    /// Goes on in `span`, which the caller owns, and returns what was left. Nothing may be hidden.
    pub fn swap(&self, span: Span) -> Span {
        Span { start: self.top.replace(span.start), end: self.end.replace(span.end) }
    }

    /// Abandons what is left, as a filler, and goes on in `span`.
    ///
    /// # Safety
    /// The caller owns `span`, which is empty, part of a young region, or a buffer. Nothing is hidden.
    pub unsafe fn replace(&self, span: Span) {
        // SAFETY: nothing was allocated there.
        unsafe { fill(self.swap(span)) };
    }
}
