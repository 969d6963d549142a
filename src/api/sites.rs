//! Allocation counters and the profile.

use std::io::{self, Write};

use super::{Heap, Mutator};
use crate::observe::Site;
use crate::stats::SiteStats;

impl Heap {
    /// What each site has allocated so far, by type, most bytes first. Any thread may ask at any time, and
    /// nothing is paused. Threads that have ended still count.
    ///
    /// The figures are exact with [`Config::count_allocations`](crate::Config::count_allocations), and
    /// estimates if allocations are only [sampled](crate::Config::sample_interval). With neither, the list is
    /// empty.
    ///
    /// A site is the Rust call that allocated, unless the runtime [names its own](Mutator::set_site). Mark a
    /// helper `#[track_caller]` to charge its callers.
    ///
    /// ```
    /// use coppice_gc::{Config, Heap};
    ///
    /// let heap = Heap::new(Config::default().count_allocations(true))?;
    /// heap.enter(|m| (0..100_u64).try_for_each(|number| m.alloc(number).map(drop)))?;
    /// let top = &heap.allocation_sites()[0];
    /// assert_eq!((top.line, &*top.type_name, top.count, top.bytes), (line!() - 2, "u64", 100, 1600));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn allocation_sites(&self) -> Vec<SiteStats> {
        self.as_raw().allocation_sites()
    }

    /// Writes the allocations so far as a gzipped pprof profile, with stacks. Nothing is paused, but from inside
    /// the heap, call it within [`Mutator::blocking`].
    ///
    /// # Errors
    /// Those of `out`, and [`Unsupported`](io::ErrorKind::Unsupported) if the heap neither samples nor counts, or
    /// the `diagnostics` feature is off.
    ///
    /// ```
    /// # #[cfg(feature = "diagnostics")] {
    /// let heap = coppice_gc::Heap::new(coppice_gc::Config::default().sample_interval(64 << 10))?;
    /// let mut profile = Vec::new();
    /// heap.write_profile(&mut profile)?;
    /// assert!(profile.starts_with(b"\x1f\x8b"));
    /// # }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn write_profile(&self, out: impl Write) -> io::Result<()> {
        self.as_raw().write_profile(out)
    }

    /// The site for a line of an interpreted program. `name` is usually that of its function.
    ///
    /// The same arguments give the same site, which lasts as long as the heap. This takes a lock and hashes
    /// them, so keep the result with the compiled code.
    pub fn site(&self, name: &str, file: &str, line: u32) -> Site {
        self.as_raw().site(name, file, line)
    }
}

impl Mutator {
    /// Charges this thread's allocations to `site` until it sets another, even if it leaves the heap meanwhile.
    /// `None` goes back to the Rust call sites. Returns the previous setting.
    ///
    /// ```
    /// # let heap = coppice_gc::Heap::new(coppice_gc::Config::default().count_allocations(true)).unwrap();
    /// let concat = heap.site("greet", "hello.lox", 3);
    /// heap.enter(|m| {
    ///     m.set_site(Some(concat));
    ///     m.alloc_str("hello, world").unwrap();
    /// });
    /// assert_eq!(heap.allocation_sites()[0].name, "greet");
    /// ```
    ///
    /// # Panics
    /// If the site is another heap's.
    #[inline]
    #[track_caller]
    pub fn set_site(&self, site: Option<Site>) -> Option<Site> {
        self.as_raw().set_site(site)
    }

    /// Runs `body`, and meanwhile asks `stack` for the runtime's stack at each allocation that is recorded. While
    /// nothing is counted or sampled, it is never called.
    ///
    /// `stack` pushes a site for each frame, innermost first, of which 128 are kept. They are the callers of the
    /// site that is [set](Self::set_site), and if none is, the first is the allocation's site.
    ///
    /// ```
    /// # let heap = coppice_gc::Heap::new(coppice_gc::Config::default().count_allocations(true)).unwrap();
    /// let calls = std::cell::RefCell::new(vec![heap.site("main", "app.lox", 9)]);
    /// heap.enter(|m| {
    ///     m.with_stack(
    ///         |frames| frames.extend(calls.borrow().iter().rev()),
    ///         |m| {
    ///             calls.borrow_mut().push(heap.site("parse", "app.lox", 2));
    ///             m.alloc_str("token").unwrap();
    ///         },
    ///     )
    /// });
    /// assert_eq!(heap.allocation_sites()[0].name, "parse");
    /// ```
    ///
    /// # Panics
    /// The allocation panics, and makes no object, if `stack` does or pushes another heap's site.
    pub fn with_stack<R>(&mut self, stack: impl Fn(&mut Vec<Site>), body: impl FnOnce(&mut Self) -> R) -> R {
        self.as_raw_mut().with_stack(stack, |raw| body(Self::from_raw(raw)))
    }
}
