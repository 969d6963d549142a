//! Objects whose slots come and go, or lie outside the heap.

use super::{ObjectRef, RawMutator, TypeDescriptor};
use crate::object::Special;

impl TypeDescriptor {
    /// Makes it a type of *container*, whose [trace callback](Self::with_trace) may report other slots each time, and
    /// slots outside the heap. That suits a table from `malloc`, or a union that its tag makes a reference or a number.
    ///
    /// Every change, the first included, needs [`RawMutator::begin_change`] in place of the barrier. No two containers
    /// may report the same slot. The callback must accept a new object, which is all zero. It still runs after a
    /// finalizer, so one that frees the table makes that a change too, and leaves nothing to report.
    ///
    /// A pause reads the whole of a container that has changed, so keep each to some thousands of slots.
    ///
    /// ```
    /// use coppice_gc::raw::{RawHeap, Slot, Tracer, TypeDescriptor};
    ///
    /// /// A payload, and a tag that is 1 if that is a reference.
    /// unsafe fn trace(fields: *mut u8, tracer: &mut Tracer<'_>) {
    ///     let words = fields.cast::<usize>();
    ///     if unsafe { words.add(1).read() } == 1 {
    ///         tracer.visit(unsafe { Slot::from_ptr(words.cast()) });
    ///     }
    /// }
    ///
    /// let heap = RawHeap::new(Default::default())?;
    /// let variable = heap.define(TypeDescriptor::record("Variable", 16)?.with_trace(trace).container());
    /// heap.enter(|m| unsafe {
    ///     let object = m.alloc(variable, 0).unwrap();
    ///     m.begin_change(object);
    ///     object.as_ptr(8).cast::<[usize; 2]>().write([object.to_word(), 1]);
    ///     let root = m.root(object);
    ///     m.collect(coppice_gc::CollectionKind::Scavenge);
    ///     assert_eq!(root.get(m).as_ptr(8).cast::<usize>().read(), root.get(m).to_word());
    /// });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn container(self) -> Self {
        self.with_special(Special::Container)
    }

    /// Whether it is a type of [container](Self::container).
    pub fn is_container(&self) -> bool {
        self.special == Special::Container
    }
}

impl RawMutator {
    /// Lets this thread change a [container](TypeDescriptor::container) with plain stores, until its next safepoint.
    /// Threads that share one order their own reads and changes, and call this under the same lock as the change. It
    /// is not a safepoint.
    ///
    /// # Safety
    /// It is a valid container of this heap, and its trace callback is right for it at every safepoint.
    #[inline(always)]
    pub unsafe fn begin_change(&self, container: ObjectRef) {
        self.inside().before_change(container);
    }
}
