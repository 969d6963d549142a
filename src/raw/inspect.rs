//! Walks, the census and snapshots. See [`inspect`].

use std::io;

use super::{ObjectRef, RawMutator, RawWeakRoot};
use crate::inspect::{self, Census, Chain, Edge, Visit, WalkOptions};

// Each of these borrows the mutator uniquely, so no code that it calls can use the heap during the halt.
impl RawMutator {
    /// See [`Mutator::walk`](crate::Mutator::walk).
    pub fn walk(
        &mut self,
        options: WalkOptions,
        mut callback: impl FnMut(&Edge<'_>) -> Visit,
    ) -> io::Result<()> {
        inspect::walk(&self.inside().halt(), None, &options, &mut callback)
    }

    /// See [`Mutator::walk_from`](crate::Mutator::walk_from).
    ///
    /// # Safety
    /// `start` is a valid object of this heap.
    pub unsafe fn walk_from(
        &mut self,
        start: ObjectRef,
        options: WalkOptions,
        mut callback: impl FnMut(&Edge<'_>) -> Visit,
    ) -> io::Result<()> {
        // Another thread's collection may come first.
        let root = self.inside().handles().new_root(start, false);
        let halt = self.inside().halt();
        inspect::walk(&halt, halt.read(root.slot()), &options, &mut callback)
    }

    /// See [`Mutator::why_alive`](crate::Mutator::why_alive).
    #[track_caller]
    pub fn why_alive(&mut self, object: &RawWeakRoot) -> io::Result<Option<Chain>> {
        self.check_heap(object.0.heap);
        let halt = self.inside().halt();
        halt.read_weak(object.0.slot()).map_or(Ok(None), |object| inspect::why_alive(&halt, object))
    }

    /// See [`Mutator::census`](crate::Mutator::census).
    pub fn census(&mut self) -> io::Result<Census> {
        inspect::census(&self.inside().halt())
    }

    /// See [`Mutator::write_snapshot`](crate::Mutator::write_snapshot).
    #[cfg(feature = "diagnostics")]
    pub fn write_snapshot(&mut self, mut out: impl io::Write) -> io::Result<()> {
        inspect::write_snapshot(&self.inside().halt(), &mut out)
    }
}
