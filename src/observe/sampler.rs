//! Picks the allocations that the profiler records, at no cost to the inline bump.
//!
//! Think of all the bytes that a thread allocates as a line, with sample points on it. The TLH's end is moved
//! down to the next point, so the object that covers the point takes the slow path, as at a refill.
//!
//! - To count every allocation, the next point is always the next byte.
//! - To sample, the gaps are exponential. An object of `size` bytes is then picked with probability
//!   `1 - exp(-size / interval)` whatever came before it, and the inverse of that is an unbiased weight.
//!   Sampling the real refills would not do: they fall in step with a loop, and favour what does not fit.

use std::cell::Cell;
use std::panic::Location;
use std::ptr::NonNull;

use super::profiler::{Mode, Profiler, Site, Tallies};
use crate::heap_id::HeapId;
use crate::object::{Span, TypeDescriptor, fill};
use crate::space::Tlh;
use crate::sync::{Arc, Mutex};

/// Deeper stacks lose their outermost frames, or a recursion would take memory quadratic in its depth.
const MAX_FRAMES: usize = 128;

pub(crate) type StackFn<'a> = dyn Fn(&mut Vec<Site>) + 'a;

pub(crate) type StackCallback = Option<NonNull<StackFn<'static>>>;

/// One thread's. The leader of a pause touches only `hidden` and `beyond`.
pub(crate) struct Sampler {
    heap: HeapId,
    mode: Mode,
    /// Bytes of the TLH that lie past its visible end.
    hidden: Cell<usize>,
    /// Bytes to the next sample point, apart from those of the TLH that are visible while the thread runs.
    beyond: Cell<usize>,
    seed: Cell<u64>,
    site: Cell<Option<Site>>,
    /// Set only within `with_stack`, and only while that stay is not interrupted.
    pub stack: Cell<StackCallback>,
    /// An allocation has the whole TLH in view.
    busy: Cell<bool>,
    /// Reused, so that a sample allocates nothing.
    frames: Cell<Vec<Site>>,
    tallies: Arc<Mutex<Tallies>>,
}

impl Sampler {
    pub fn new(profiler: &Profiler) -> Self {
        let (tallies, number) = profiler.add_thread();
        let sampler = Self {
            heap: profiler.heap,
            mode: profiler.mode,
            hidden: Cell::new(0),
            beyond: Cell::new(0),
            seed: Cell::new(number as u64),
            site: Cell::new(None),
            stack: Cell::new(None),
            busy: Cell::new(false),
            frames: Cell::default(),
            tallies,
        };
        sampler.beyond.set(sampler.gap());
        sampler
    }

    /// For a thread that takes over a departed one's record.
    pub fn forget_site(&self) {
        self.site.set(None);
    }

    /// For a thread that vanished within `with_stack`.
    pub fn forget_stack(&self) {
        self.stack.set(None);
    }

    /// Bytes from one sample point to the next.
    fn gap(&self) -> usize {
        let Mode::Sampled(interval) = self.mode else { return 0 };
        (-(1.0 - uniform(&self.seed)).ln() * interval as f64) as usize
    }

    /// Restores the TLH's end. The caller then retires the TLH, or calls `hide`.
    pub fn reveal(&self, tlh: &Tlh) {
        self.beyond.set(self.beyond.get() + tlh.remaining());
        // SAFETY: `hide` hid them, and a TLH is replaced only while it is revealed.
        unsafe { tlh.reveal(self.hidden.take()) };
    }

    /// Abandons all but `bytes` of the TLH, which is whole words. Returns how much that was.
    pub fn shorten(&self, tlh: &Tlh, bytes: usize) -> usize {
        if self.busy.get() {
            return 0;
        }
        self.reveal(tlh);
        let mut rest = tlh.swap(Span::default());
        tlh.swap(rest.take_front(bytes.min(rest.len())));
        // SAFETY: it was the TLH's, and nothing has been allocated there.
        unsafe { fill(rest) };
        if self.mode != Mode::Off {
            self.hide(tlh);
        }
        rest.len()
    }

    fn hide(&self, tlh: &Tlh) {
        self.hidden.set(tlh.hide_beyond(self.beyond.get()));
        self.beyond.set(self.beyond.get() - tlh.remaining());
    }
}

/// A number from 0 to below 1.
#[cfg(feature = "diagnostics")]
fn uniform(seed: &Cell<u64>) -> f64 {
    let mut generator = fastrand::Rng::with_seed(seed.get());
    let number = generator.f64();
    seed.set(generator.get_seed());
    number
}

#[cfg(not(feature = "diagnostics"))]
fn uniform(_: &Cell<u64>) -> f64 {
    unreachable!("without the feature, the settings that sample are refused")
}

/// Runs its closure when dropped, so also on a panic.
struct Finally<F: Fn()>(F);

impl<F: Fn()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Sampler {
    /// Runs `allocate` with the whole TLH in view, and records its object if that covers a sample point.
    #[inline]
    pub fn sample<R, E>(
        &self,
        tlh: &Tlh,
        size: usize,
        descriptor: &TypeDescriptor,
        caller: &'static Location<'static>,
        allocate: impl FnOnce() -> Result<R, E>,
    ) -> Result<R, E> {
        // A stack callback or a tracing subscriber may allocate, and must leave the TLH in view.
        if self.mode == Mode::Off || self.busy.replace(true) {
            return allocate();
        }
        self.reveal(tlh);
        let _hide = Finally(|| {
            self.hide(tlh);
            self.busy.set(false);
        });
        if let Some(left) = self.beyond.get().checked_sub(size) {
            self.beyond.set(left);
            return allocate();
        }
        self.beyond.set(self.gap());
        // First, because the embedder's code may panic, and must not leave memory with no header.
        let frames = self.frames();
        let result = allocate();
        if result.is_ok() {
            let weight = match self.mode {
                Mode::Sampled(interval) => -1.0 / (-(size as f64) / interval as f64).exp_m1(),
                _ => 1.0,
            };
            self.tallies.lock().add(descriptor, caller, &frames, size, weight);
        }
        self.frames.set(frames);
        result
    }

    /// The runtime's site and stack, innermost first.
    fn frames(&self) -> Vec<Site> {
        let mut frames = self.frames.take();
        frames.clear();
        if let Some(stack) = self.stack.get() {
            // SAFETY: this stay is within the `with_stack` that set it, since `outside` puts it aside.
            unsafe { stack.as_ref()(&mut frames) };
        }
        if let Some(site) = self.site.get() {
            frames.insert(0, site);
        }
        frames.truncate(MAX_FRAMES);
        frames.iter().for_each(|&site| self.check_site(site));
        frames
    }

    #[inline]
    #[track_caller]
    fn check_site(&self, site: Site) {
        assert!(site.heap == self.heap, "a site was used with another heap");
    }

    #[inline]
    #[track_caller]
    pub fn set_site(&self, site: Option<Site>) -> Option<Site> {
        if let Some(site) = site {
            self.check_site(site);
        }
        self.site.replace(site)
    }

    pub fn with_stack<R>(&self, stack: &StackFn<'_>, body: impl FnOnce() -> R) -> R {
        let current = &self.stack;
        // SAFETY: only the lifetime changes, and `_restore` removes the pointer before that ends.
        let stack =
            unsafe { std::mem::transmute::<NonNull<StackFn<'_>>, NonNull<StackFn<'static>>>(stack.into()) };
        let outer = current.replace(Some(stack));
        let _restore = Finally(|| current.set(outer));
        body()
    }
}
