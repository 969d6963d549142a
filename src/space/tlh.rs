//! A thread-local heap: the piece of the nursery that one mutator bump-allocates from.

use std::cell::Cell;

use crate::object::{Address, Span, fill};

#[derive(Default)]
#[repr(C)]
pub(crate) struct Tlh {
    top: Cell<Address>,
    end: Cell<Address>,
}

impl Tlh {
    /// `size` must be below 2^48, so that the sum cannot wrap.
    #[inline(always)]
    pub fn bump(&self, size: usize) -> Option<Address> {
        let start = self.top.get();
        (start + size <= self.end.get()).then(|| {
            self.top.set(start + size);
            start
        })
    }

    pub fn remaining(&self) -> usize {
        self.end.get() - self.top.get()
    }

    /// Abandons what is left, as a filler, and goes on in `span`.
    ///
    /// # Safety
    /// The caller owns `span`, which is empty or part of a young region.
    pub unsafe fn replace(&self, span: Span) {
        let rest = Span { start: self.top.replace(span.start), end: self.end.replace(span.end) };
        // SAFETY: nothing was allocated there.
        unsafe { fill(rest) };
    }
}
