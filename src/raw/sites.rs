//! Naming allocation sites, and reading what they have allocated.

use std::fmt;
use std::io::{self, Write};
use std::ptr::NonNull;
use std::rc::Rc;

use super::{RawHeap, RawMutator};
use crate::collect::Inside;
use crate::observe::{Site, StackCallback, StackFn};
use crate::stats::{SiteName, SiteStats};

impl RawHeap {
    /// See [`Heap::site`](crate::Heap::site).
    pub fn site(&self, name: &str, file: &str, line: u32) -> Site {
        let _no_fork = self.collector().threads.fork_gate.pass();
        self.collector().diagnostics.profiler.site(SiteName {
            name: name.to_owned(),
            file: file.to_owned(),
            line,
        })
    }

    /// See [`Heap::allocation_sites`](crate::Heap::allocation_sites).
    pub fn allocation_sites(&self) -> Vec<SiteStats> {
        let _no_fork = self.collector().threads.fork_gate.pass();
        SiteStats::of(&self.collector().diagnostics.profiler.stacks())
    }

    /// See [`Heap::write_profile`](crate::Heap::write_profile).
    pub fn write_profile(&self, mut out: impl Write) -> io::Result<()> {
        self.collector().write_profile(&mut out)
    }
}

impl RawMutator {
    /// See [`Mutator::set_site`](crate::Mutator::set_site).
    #[inline]
    #[track_caller]
    pub fn set_site(&self, site: Option<Site>) -> Option<Site> {
        self.inside().thread.sampler.set_site(site)
    }

    /// See [`Mutator::with_stack`](crate::Mutator::with_stack).
    pub fn with_stack<R>(&mut self, stack: impl Fn(&mut Vec<Site>), body: impl FnOnce(&mut Self) -> R) -> R {
        self.lend(|inside, this| inside.thread.sampler.with_stack(&stack, || body(this)))
    }

    /// The same until the result is dropped, for bindings, which have no closure around the interpreter's loop.
    ///
    /// # Safety
    /// It nests with stays, with blocking regions and with others of either form: it is dropped before the one that it began
    /// in ends, and not within one that began later.
    pub unsafe fn push_stack(&self, stack: impl Fn(&mut Vec<Site>) + 'static) -> PushedStack {
        let stack: Rc<StackFn<'static>> = Rc::new(stack);
        let outer = self.0.thread.sampler.stack.replace(Some(NonNull::from(&*stack)));
        PushedStack { inside: self.0, outer, _stack: stack }
    }
}

/// The result of [`RawMutator::push_stack`].
#[must_use = "the stack is popped when this is dropped"]
pub struct PushedStack {
    inside: Inside<'static>,
    outer: StackCallback,
    _stack: Rc<StackFn<'static>>,
}

impl Drop for PushedStack {
    fn drop(&mut self) {
        self.inside.thread.sampler.stack.set(self.outer);
    }
}

impl fmt::Debug for PushedStack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushedStack").finish_non_exhaustive()
    }
}
