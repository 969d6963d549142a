//! Roots in the embedder's memory, whose changes it announces so that pauses need not read the rest.

use std::fmt;
use std::ops::Range;

use super::ranges::span;
use super::{PartedRootSource, RawMutator, Scanning};
use crate::collect::{MAX_PARTS, PART, PartedCell, RangeCell, Slots};
use crate::object::WORD;
use crate::sync::Arc;

#[track_caller]
fn announce(m: &RawMutator, cell: &PartedCell, parts: Range<usize>, slots: usize) {
    m.check_heap(cell.heap);
    let _changing = cell.changing.lock();
    // SAFETY: `m` is in the cell's heap, and the lock is held.
    unsafe {
        if !parts.is_empty() && !cell.has_changed(parts.clone()) {
            m.inside().handles().change_parts(cell, parts, slots);
        }
    }
}

/// An [`AttachedRange`](super::AttachedRange) of which a pause reads only the words that have changed lately. It
/// suits a large table of handles, and the stacks of suspended coroutines.
///
/// Its methods panic if `m` is in another heap. Dropping it leaves the memory attached.
///
/// ```
/// use coppice_gc::raw::{RawHeap, Scanning, TypeDescriptor};
///
/// let heap = RawHeap::new(Default::default())?;
/// let cell = heap.define(TypeDescriptor::record("Cell", 8)?);
/// let globals: *mut [usize] = Box::into_raw(vec![0; 100_000].into());
/// heap.enter(|m| unsafe {
///     let range = m.attach_tracked_range(globals, Scanning::Precise);
///     (*globals)[7] = m.alloc(cell, 0).unwrap().to_word();
///     range.changed(m, 7..8);
///     m.collect(coppice_gc::CollectionKind::Scavenge);
///     range.detach(m);
///     drop(Box::from_raw(globals));
/// });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "without it the range cannot be detached"]
pub struct TrackedRange(Arc<PartedCell>);

impl TrackedRange {
    fn range(&self) -> &RangeCell {
        let Slots::Range(range) = &self.0.slots else { unreachable!("it was made of a range") };
        range
    }

    /// The number of words.
    pub fn word_count(&self) -> usize {
        self.range().words.lock().len() / WORD
    }

    /// Announces that the words at `indices` have changed, or are about to. No safepoint may come between the two.
    ///
    /// # Panics
    /// If the range is not that long.
    #[track_caller]
    pub fn changed(&self, m: &RawMutator, indices: Range<usize>) {
        let len = self.word_count();
        assert!(indices.end <= len, "{indices:?} is out of bounds for a range of {len} words");
        let parts = if indices.is_empty() { 0..0 } else { indices.start / PART..indices.end.div_ceil(PART) };
        announce(m, &self.0, parts, len.min(PART));
    }

    /// Follows the memory after it has moved, grown or shrunk. No safepoint may come between the two. The words that
    /// it had before count as unchanged, and the others as changed.
    ///
    /// # Safety
    /// As for [`RawMutator::attach_tracked_range`].
    #[track_caller]
    pub unsafe fn reattach(&self, m: &RawMutator, words: *mut [usize]) {
        m.check_heap(self.0.heap);
        let before = self.word_count();
        self.changed(m, words.len().min(before)..before);
        *self.range().words.lock() = span(words);
        // Parts that lead nowhere need no pause to read them.
        let regions = m.inside().thread.regions;
        for start in (before / PART * PART..words.len()).step_by(PART) {
            let indices = start.max(before)..words.len().min(start + PART);
            // SAFETY: the caller's promise.
            let mut added = indices.clone().map(|index| unsafe { words.cast::<usize>().add(index).read() });
            if added.any(|word| regions.contain(word).is_some() || regions.decode(word).is_some()) {
                self.changed(m, indices);
            }
        }
    }

    /// Sets what [`inspect`](crate::inspect) calls these roots.
    #[track_caller]
    pub fn set_label(&self, m: &RawMutator, label: &str) {
        m.check_heap(self.0.heap);
        m.inside().gc.roots.label(&self.0, label);
    }

    /// Stops treating the memory as roots.
    #[track_caller]
    pub fn detach(self, m: &RawMutator) {
        m.check_heap(self.0.heap);
        m.inside().handles().remove_parted(&self.0);
    }
}

/// The handle of a [`PartedRootSource`] that has been added to a heap. Its methods panic if `m` is in another.
/// Dropping it leaves the source in place.
#[must_use = "without it no part can be announced"]
pub struct RootParts(Arc<PartedCell>);

impl RootParts {
    /// Parts are numbered from zero, and below this. Each number up to the highest that is used takes 25 bytes.
    pub const MAX: usize = MAX_PARTS;

    /// Announces that `parts` are new, have changed, or are about to. No safepoint may come between the two.
    ///
    /// # Panics
    /// If a number is not below [`Self::MAX`].
    #[track_caller]
    pub fn changed(&self, m: &RawMutator, parts: Range<usize>) {
        announce(m, &self.0, parts, PART);
    }

    /// Removes the source.
    #[track_caller]
    pub fn remove(self, m: &RawMutator) {
        m.check_heap(self.0.heap);
        m.inside().handles().remove_parted(&self.0);
    }
}

impl fmt::Debug for TrackedRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TrackedRange").field(&*self.range().words.lock()).finish()
    }
}

impl fmt::Debug for RootParts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RootParts").finish_non_exhaustive()
    }
}

impl RawMutator {
    /// Makes roots of `words`, which a pause reads only where they have changed.
    ///
    /// # Safety
    /// As for [`Self::attach_range`]. Also, each later change of a word to or from a reference is
    /// [announced](TrackedRange::changed). `COPPICE_VERIFY` checks that.
    pub unsafe fn attach_tracked_range(&self, words: *mut [usize], scanning: Scanning) -> TrackedRange {
        let empty = RangeCell::new(Default::default(), scanning == Scanning::Conservative);
        let range = TrackedRange(self.inside().handles().add_parted(Slots::Range(empty)));
        // SAFETY: the caller's promise.
        unsafe { range.reattach(self, words) };
        range
    }

    /// Adds a source of roots that has no parts until they are [announced](RootParts::changed). A part is best a few
    /// hundred slots, such as one chunk of a handle table or one coroutine's frames.
    pub fn add_parted_root_source(&self, source: Arc<dyn PartedRootSource>) -> RootParts {
        RootParts(self.inside().handles().add_parted(Slots::Source(source)))
    }
}
