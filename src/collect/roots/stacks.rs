//! Growable stacks of roots.

use std::cell::UnsafeCell;

use super::slot_of;
use crate::heap_id::HeapId;
use crate::object::Slot;
use crate::sync::{AtomicBool, AtomicUsize, Ordering};

pub(crate) struct StackCell {
    words: UnsafeCell<Vec<AtomicUsize>>,
    /// On the list that scavenges scan. Relaxed: it changes hands with the stack.
    pub(super) young: AtomicBool,
    pub heap: HeapId,
}

// SAFETY: the vector is changed only by its one handle, from inside the heap, so never during a pause.
unsafe impl Sync for StackCell {}

impl StackCell {
    pub(super) fn new(heap: HeapId) -> Self {
        Self { words: UnsafeCell::default(), young: AtomicBool::new(false), heap }
    }

    /// # Safety
    /// The caller has stopped the world, or borrows the stack's handle.
    #[inline]
    pub unsafe fn words(&self) -> &[AtomicUsize] {
        // SAFETY: neither can overlap `words_mut`.
        unsafe { &*self.words.get() }
    }

    /// Calls `list` if the stack has to go on the list that scavenges scan.
    ///
    /// # Safety
    /// The caller has the stack's handle to itself, and is inside its heap.
    #[expect(clippy::mut_from_ref)]
    #[inline]
    pub unsafe fn words_mut(&self, list: impl FnOnce()) -> &mut Vec<AtomicUsize> {
        if !self.young.load(Ordering::Relaxed) {
            self.young.store(true, Ordering::Relaxed);
            list();
        }
        // SAFETY: no pause runs while the caller is inside.
        unsafe { &mut *self.words.get() }
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        // SAFETY: only a thread that has stopped the world calls this.
        unsafe { self.words() }.iter().map(|word| slot_of(word))
    }
}
