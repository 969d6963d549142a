//! Growable stacks of roots.

use std::cell::UnsafeCell;
use std::ops::Range;

use super::parts::{PartedCell, Slots};
use super::slot_of;
use crate::object::Slot;
use crate::sync::{Arc, AtomicUsize};

#[derive(Default)]
pub(crate) struct Stack(UnsafeCell<Vec<AtomicUsize>>);

impl Stack {
    /// Those of the indices that it has. Only while the world is stopped.
    pub(super) fn slots(&self, indices: Range<usize>) -> impl Iterator<Item = Slot> {
        // SAFETY: the vector is changed only from inside the heap, so never during a pause.
        let words = unsafe { &*self.0.get() };
        words[indices.start.min(words.len())..indices.end.min(words.len())].iter().map(|word| slot_of(word))
    }
}

/// The one handle of a stack.
pub(crate) struct StackHandle(Arc<PartedCell>);

impl StackHandle {
    /// # Safety
    /// The cell is a stack's, and has no other handle.
    pub(super) unsafe fn new(cell: Arc<PartedCell>) -> Self {
        Self(cell)
    }

    #[inline(always)]
    pub fn cell(&self) -> &Arc<PartedCell> {
        &self.0
    }

    #[inline(always)]
    fn vector(&self) -> *mut Vec<AtomicUsize> {
        match &self.0.slots {
            Slots::Stack(stack) => stack.0.get(),
            // SAFETY: `new` was promised a stack.
            _ => unsafe { std::hint::unreachable_unchecked() },
        }
    }

    #[inline(always)]
    pub fn words(&self) -> &[AtomicUsize] {
        // SAFETY: only `words_mut` changes the vector, and it borrows the handle.
        unsafe { &*self.vector() }
    }

    /// # Safety
    /// The caller is in the stack's heap, and has announced the slots that it changes, adds or removes.
    #[inline(always)]
    pub unsafe fn words_mut(&mut self) -> &mut Vec<AtomicUsize> {
        // SAFETY: no pause runs while the caller is inside.
        unsafe { &mut *self.vector() }
    }
}

impl Drop for StackHandle {
    fn drop(&mut self) {
        self.0.release.note();
    }
}
