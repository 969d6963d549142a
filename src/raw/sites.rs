//! Naming allocation sites, and reading what they have allocated.

use std::io::{self, Write};

use super::{RawHeap, RawMutator};
use crate::observe::Site;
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
}
