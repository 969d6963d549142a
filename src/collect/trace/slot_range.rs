//! A run of slots that can be cut up: into steps of bounded length, or in halves for a thief.

use std::ops::Range;

use crate::object::{Address, ObjectRef, Slot, Span, WORD};

/// Memory in the heap whose slots have indices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holder {
    /// Adjacent words from here on, each a slot.
    Words(Address),
    /// The elements of an array, each with any number of slots.
    Array(ObjectRef),
}

/// Some of the indices of `source`, which is a [`Holder`] or whatever else its user can index.
#[derive(Clone)]
pub(crate) struct SlotRange<S = Holder> {
    pub source: S,
    pub indices: Range<usize>,
}

impl<S: Copy> SlotRange<S> {
    pub fn new(source: S, indices: Range<usize>) -> Self {
        Self { source, indices }
    }

    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Removes the first `count`, unless that would leave none.
    pub fn split_front(&mut self, count: usize) -> Option<Self> {
        let middle = self.indices.start + count;
        (middle < self.indices.end)
            .then(|| Self::new(self.source, std::mem::replace(&mut self.indices.start, middle)..middle))
    }

    /// Removes the back half, if both halves are longer than `least`.
    pub fn split_half(&mut self, least: usize) -> Option<Self> {
        let middle = self.indices.start + self.len() / 2;
        (self.len() > 2 * least)
            .then(|| Self::new(self.source, middle..std::mem::replace(&mut self.indices.end, middle)))
    }
}

impl SlotRange {
    /// # Safety
    /// Each word of the span is a slot for as long as the result is used.
    pub unsafe fn of_words(span: Span) -> Self {
        Self::new(Holder::Words(span.start), 0..span.len() / WORD)
    }

    /// Visits the object's fields, and returns its elements.
    pub fn of_object(object: ObjectRef, visit_field: impl FnMut(Slot)) -> Self {
        Self::new(Holder::Array(object), object.visit_fields(object.descriptor(), visit_field))
    }

    /// An address in the object that has the slots.
    pub fn address(&self) -> Address {
        match self.source {
            Holder::Words(first) => first,
            Holder::Array(array) => array.address(),
        }
    }

    #[inline]
    pub fn visit(&self, visit: impl FnMut(Slot)) {
        match self.source {
            Holder::Words(first) => {
                // SAFETY: it is part of what `of_words` was given.
                unsafe { Span::new(first + self.indices.start * WORD, self.len() * WORD).slots() }
                    .for_each(visit)
            }
            Holder::Array(array) => array.visit_elements(self.indices.clone(), visit),
        }
    }
}
