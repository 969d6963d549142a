//! Long fills and copies that pass safepoints, so that no other thread's collection waits for them.

use std::ops::Range;

use super::{ObjectRef, RawMutator, Slot};
use crate::collect::Frame;
use crate::object::WORD;

/// Indices between two safepoints: some tens of microseconds of slots, and under a millisecond during a mark.
const STEP: usize = 16 << 10;

/// `indices` in order, cut into steps.
pub(crate) fn steps(indices: Range<usize>) -> impl DoubleEndedIterator<Item = Range<usize>> {
    let end = indices.end;
    indices.step_by(STEP).map(move |start| start..start + STEP.min(end - start))
}

/// # Safety
/// `root` holds an object, which has a slot at `offset`.
unsafe fn slot_in(root: Slot, offset: usize) -> Slot {
    // SAFETY: the caller's promise.
    unsafe { root.read().unwrap_unchecked().slot(offset) }
}

impl RawMutator {
    /// [`Self::fill_word`] for `count` slots from `offset` bytes into `object`, with a safepoint after every few
    /// thousand.
    ///
    /// # Safety
    /// As for [`Self::fill_word`].
    pub unsafe fn fill_in_steps(&mut self, object: ObjectRef, offset: usize, count: usize, word: usize) {
        let inside = self.0;
        // SAFETY: the caller's promise, and the frame keeps the object and the word valid.
        Frame::with(inside.thread.record(), |frame| unsafe {
            let (object, word) = (frame.push(self.word(Some(object))), frame.push(word));
            for step in steps(0..count) {
                self.fill_word(slot_in(object, offset + step.start * WORD), step.len(), word.load());
                self.safepoint();
            }
        });
    }

    /// [`Self::copy`] for `count` slots, from and to an offset in bytes into an object, with a safepoint after every
    /// few thousand. The two runs may overlap.
    ///
    /// # Safety
    /// As for [`Self::copy`].
    pub unsafe fn copy_in_steps(&mut self, from: (ObjectRef, usize), to: (ObjectRef, usize), count: usize) {
        let (inside, backward) = (self.0, from.0 == to.0 && from.1 < to.1);
        // SAFETY: the caller's promise, and the frame keeps the objects valid.
        Frame::with(inside.thread.record(), |frame| unsafe {
            let [source, target] = [from.0, to.0].map(|object| frame.push(self.word(Some(object))));
            let mut steps = steps(0..count);
            while let Some(step) = if backward { steps.next_back() } else { steps.next() } {
                let at = step.start * WORD;
                self.copy(slot_in(source, from.1 + at), slot_in(target, to.1 + at), step.len());
                self.safepoint();
            }
        });
    }
}
