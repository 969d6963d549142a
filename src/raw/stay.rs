//! Entering, leaving and blocking as separate calls, for bindings and compiled code, which have no closures.

use std::fmt;
use std::rc::Rc;

use super::attach::{Attachment, look_up};
use super::{RawHeap, RawMutator};
use crate::collect::Inside;

/// The calling thread's time in a heap, from [`RawHeap::stay`] until this is dropped. It holds a handle to the
/// heap, and at its end puts the [stack base](RawMutator::set_stack_base) back as it was.
///
/// ```
/// use coppice_gc::raw::{RawHeap, RawMutator};
///
/// let heap = RawHeap::new(Default::default())?;
/// unsafe {
///     let stay = heap.stay();
///     let mut m = RawMutator::current().expect("the thread is in a heap");
///     m.begin_blocking();
///     assert!(RawMutator::current().is_none());
///     m.end_blocking();
///     drop(stay);
/// }
/// # Ok::<(), coppice_gc::HeapError>(())
/// ```
#[must_use = "the thread leaves the heap when this is dropped"]
pub struct Stay {
    inside: Inside<'static>,
    outer_stack_base: usize,
    // These two keep `inside` valid, even while the thread's locals are being destroyed.
    _attachment: Rc<Attachment>,
    _heap: RawHeap,
}

impl RawHeap {
    /// Enters the heap, as [`Self::enter`] does. [`RawMutator::current`] then gives the mutator.
    ///
    /// # Panics
    /// As [`Self::enter`] does.
    ///
    /// # Safety
    /// Stays and blocking regions nest: each ends before the one, of either form, that it began in.
    pub unsafe fn stay(&self) -> Stay {
        let attachment = look_up(self.collector());
        // SAFETY: the record is this thread's, and the stay owns all that the references point to.
        let inside = unsafe {
            std::mem::transmute::<Inside<'_>, Inside<'static>>(self.collector().enter(&attachment.thread))
        };
        let stay = Stay {
            inside,
            outer_stack_base: inside.thread.stack_base(),
            _attachment: attachment,
            _heap: self.clone(),
        };
        RawMutator(inside).resume();
        stay
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        // SAFETY: it was right when the stay began, and stays nest.
        unsafe { self.inside.thread.set_stack_base(self.outer_stack_base) };
        self.inside.leave();
    }
}

impl fmt::Debug for Stay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stay").finish_non_exhaustive()
    }
}

impl RawMutator {
    /// The calling thread's mutator, unless it is blocking or in no heap.
    ///
    /// # Safety
    /// The result is used only while the thread is in that heap, and only as the mutator that the thread already
    /// has could be: with a safepoint only where that one could be borrowed uniquely.
    #[inline]
    pub unsafe fn current() -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { Inside::current() }.map(Self)
    }

    /// The first half of [`Self::blocking`].
    ///
    /// # Safety
    /// The next use of this mutator, or of any object or precise root, is [`Self::end_blocking`].
    #[inline]
    pub unsafe fn begin_blocking(&mut self) {
        self.0.step_out();
    }

    /// The second half. It is a safepoint.
    ///
    /// # Panics
    /// If the thread is in a heap.
    ///
    /// # Safety
    /// It matches a call of [`Self::begin_blocking`].
    #[inline]
    pub unsafe fn end_blocking(&mut self) {
        // SAFETY: this resumes the stay that `begin_blocking` interrupted.
        unsafe { self.0.gc.enter(self.0.thread.record()) };
        self.resume();
    }
}
