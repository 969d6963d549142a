//! How a thread steps in and out of the heap, and all that the API can ask of it there.

use std::cell::Cell;
use std::panic::Location;
use std::time::Instant;

use super::{Collector, Halt, allocation, background, finalizer, low_memory, requests, safepoint, stress};
use crate::collect::mutator::{AllocError, Barrier, Handles, MutatorThread, Running};
use crate::object::{Address, ObjectRef, Slot, TypeDescriptor};
use crate::observe::StackCallback;
use crate::space::Usage;
use crate::stats::{Cause, CollectionKind};

thread_local! {
    /// The heap that this thread is in. Being in one at a time keeps two heaps' pointers apart.
    static CURRENT: Cell<Option<Inside<'static>>> = const { Cell::new(None) };
}

/// Proof that the calling thread is running in the heap, as `thread`.
#[derive(Clone, Copy)]
pub(crate) struct Inside<'a> {
    pub gc: &'a Collector,
    pub thread: Running<'a>,
}

impl Collector {
    /// Runs `body` inside the heap.
    ///
    /// # Safety
    /// As for [`Self::enter`]; `body` must not let the `Inside` escape.
    #[inline(always)]
    pub unsafe fn stay<R>(&self, thread: &MutatorThread, body: impl FnOnce(Inside<'_>) -> R) -> R {
        struct Leave<'a>(Inside<'a>);
        impl Drop for Leave<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                self.0.leave();
            }
        }
        // SAFETY: the caller's promise, and `Leave` ends the stay.
        let stay = Leave(unsafe { self.enter(thread) });
        body(stay.0)
    }

    /// Enters the heap, without collecting.
    ///
    /// # Panics
    /// If the thread is in a heap already.
    ///
    /// # Safety
    /// `thread` was registered with this heap for the calling thread. The result and its copies are not
    /// used after [`Inside::leave`].
    #[inline(always)]
    pub unsafe fn enter<'a>(&'a self, thread: &'a MutatorThread) -> Inside<'a> {
        assert!(CURRENT.get().is_none(), "this thread is already in a heap; step out with `blocking` first");
        // SAFETY: the caller's promise.
        let inside = Inside { gc: self, thread: unsafe { Running::new(thread) } };
        // SAFETY: only the lifetime changes, and `leave` removes the copy before that ends.
        CURRENT.set(Some(unsafe { std::mem::transmute::<Inside<'a>, Inside<'static>>(inside) }));
        if !thread.try_enter() {
            safepoint::wait_to_enter(inside);
        }
        inside
    }

    /// The same, unless a pause or a poll is pending.
    ///
    /// # Safety
    /// As for [`Self::enter`], and the result is used for no safepoint.
    #[cfg(hosted)]
    #[inline(always)]
    pub unsafe fn try_enter<'a>(&'a self, thread: &'a MutatorThread) -> Option<Inside<'a>> {
        // SAFETY: the caller's promise.
        thread.try_enter().then(|| Inside { gc: self, thread: unsafe { Running::new(thread) } })
    }
}

impl<'a> Inside<'a> {
    /// The calling thread's stay, if it is in a heap.
    ///
    /// # Safety
    /// The result and its copies are not used after that stay.
    #[inline(always)]
    pub unsafe fn current() -> Option<Self> {
        CURRENT.get()
    }

    #[inline(always)]
    pub fn leave(self) {
        self.gc.threads.world.leave(&self.thread);
        CURRENT.set(None);
    }

    /// Leaves for a while, with the native stack still a root.
    #[inline(always)]
    pub fn step_out(self) {
        self.thread.start_saving_stack();
        self.leave();
    }

    /// Runs `body` outside the heap. Objects may move meanwhile.
    pub fn outside<R>(self, body: impl FnOnce() -> R) -> R {
        // The stack callback is put aside, since coroutines can take turns with the record in any order.
        struct Reenter<'a>(Inside<'a>, StackCallback);
        impl Drop for Reenter<'_> {
            fn drop(&mut self) {
                if CURRENT.get().is_some() {
                    crate::os::abort("a coroutine was suspended inside a heap; suspend it within `blocking`");
                }
                // SAFETY: this resumes the stay that `outside` interrupted.
                unsafe { self.0.gc.enter(self.0.thread.record()) };
                self.0.thread.sampler.stack.set(self.1);
            }
        }
        let stack = self.thread.sampler.stack.take();
        self.step_out();
        let _reenter = Reenter(self, stack);
        body()
    }

    // What never pauses.

    #[inline(always)]
    pub fn stores(self) -> Barrier<'a> {
        let Collector { space, remembered, mark, .. } = self.gc;
        Barrier { thread: self.thread, space, log: &remembered.log, mark }
    }

    #[inline(always)]
    pub fn handles(self) -> Handles<'a> {
        Handles { barrier: self.stores(), roots: &self.gc.roots, weak: &self.gc.weak }
    }

    /// Call before every store of `word` to a slot of an object, other than an initializing one.
    #[inline(always)]
    pub fn before_store(self, slot: Slot, word: usize) {
        Barrier::before_store(self.thread, slot, word, || self.log_slot(slot));
    }

    /// The same for a store of any word.
    #[inline(always)]
    pub fn before_any_store(self, slot: Slot) {
        if self.thread.log_bits.is_armed(slot) {
            self.log_slot(slot);
        }
    }

    /// Call before changing a container.
    #[inline(always)]
    pub fn before_change(self, container: ObjectRef) {
        if self.thread.log_bits.is_clean(container) {
            self.log_container(container);
        }
    }

    #[cold]
    #[inline(never)]
    fn log_container(self, container: ObjectRef) {
        self.stores().log_container(container);
    }

    // Not through `stores`, so that the call takes its arguments in registers.
    #[cold]
    #[inline(never)]
    fn log_slot(self, slot: Slot) {
        self.stores().log_slot(slot);
    }

    /// Finds `size` bytes for an object that did not fit the TLH. If `zeroed`, they are zero. The caller creates
    /// the object before its next safepoint.
    #[inline(always)]
    pub fn allocate(
        self,
        size: usize,
        descriptor: &TypeDescriptor,
        zeroed: bool,
        caller: &'static Location<'static>,
    ) -> Result<Address, AllocError> {
        allocation::allocate(self, size, descriptor, zeroed, caller)
    }

    /// Makes a zeroed object that never moves. Its slots may be initialized by plain stores until the next
    /// safepoint.
    ///
    /// # Safety
    /// The descriptor outlives the object, and fits its contents by the next safepoint.
    pub unsafe fn allocate_unmovable(
        self,
        descriptor: &TypeDescriptor,
        len: usize,
        caller: &'static Location<'static>,
    ) -> Result<ObjectRef, AllocError> {
        // SAFETY: the caller's promise.
        unsafe { allocation::allocate_unmovable(self, descriptor, len, caller) }
    }

    /// Counts off-heap `bytes` toward the next scavenge, and pays for them in collector work.
    pub fn charge(self, bytes: usize) {
        allocation::charge_external(self, bytes);
    }

    /// Counts a change in the memory that an object owns outside the heap. Its death takes that back, so the
    /// object's descriptor must give the sum of all its changes.
    #[inline(always)]
    pub fn count_owned(self, bytes: isize) {
        const BATCH: usize = 16 << 10;
        let unreported = self.thread.with_local(|local| {
            local.owned += bytes;
            local.owned
        });
        if unreported.unsigned_abs() >= BATCH {
            allocation::report_owned(self);
        }
    }

    // Safepoints.

    #[inline(always)]
    pub fn poll(self) {
        if self.thread.needs_safepoint() {
            safepoint::safepoint(self);
        }
    }

    /// Collects until a movable object of `size` bytes fits.
    pub fn reserve(self, size: usize) -> Result<(), AllocError> {
        low_memory::reserve(self, size, Some(Usage::Movable))
    }

    /// The safepoint before a raw allocation.
    #[inline]
    pub fn prepare(self, size: usize) -> Result<(), AllocError> {
        self.poll();
        if self.gc.is_large(size) { low_memory::reserve(self, size, None) } else { Ok(()) }
    }

    /// Runs `attempt` until it finds room, collecting in between.
    #[inline]
    pub fn retry<R>(self, mut attempt: impl FnMut() -> Result<R, AllocError>) -> Result<R, AllocError> {
        match attempt() {
            Err(AllocError::NeedsSafepoint | AllocError::OutOfMemory) => {
                low_memory::retry(self, &mut attempt)
            }
            done => done,
        }
    }

    /// The same for an attempt that is the embedder's, which `COPPICE_STRESS` tests.
    #[inline]
    pub fn retry_step<R>(self, mut attempt: impl FnMut() -> Result<R, AllocError>) -> Result<R, AllocError> {
        let mut is_tested = self.gc.settings.stress != 0;
        self.retry(|| {
            if std::mem::take(&mut is_tested) { stress::first_attempt(self, &mut attempt) } else { attempt() }
        })
    }

    /// Runs `attempt`. If it fails after an allocation in it has, that allocation's error is the outer one.
    #[inline]
    pub fn sort_failure<R, E>(
        self,
        attempt: impl FnOnce() -> Result<R, E>,
    ) -> Result<Result<R, E>, AllocError> {
        let failures = || self.thread.with_local(|local| local.failures);
        let before = failures();
        match attempt() {
            Err(_) if failures() != before => Err(match self.thread.with_local(|local| local.ran_out) {
                true => AllocError::OutOfMemory,
                false => AllocError::NeedsSafepoint,
            }),
            other => Ok(other),
        }
    }

    /// Runs a collection that starts after this call, and waits for its end.
    pub fn collect(self, kind: CollectionKind) {
        requests::collect(self, kind, Cause::Explicit);
        finalizer::poll_if_threadless(self);
    }

    /// Starts a mark unless one is running.
    pub fn start_mark(self) {
        requests::start_mark(self, Cause::Explicit);
        finalizer::poll_if_threadless(self);
    }

    /// Does collector work until `deadline`. Returns whether some is left.
    pub fn donate(self, deadline: Instant) -> bool {
        background::donate(self, deadline)
    }

    pub fn run_finalizers(self) {
        finalizer::run_pending(self);
    }

    /// Stops the other threads until the result is dropped. Pauses that others lead may come first. The caller
    /// must not allocate, or reach another safepoint, meanwhile.
    pub fn halt(self) -> Halt<'a> {
        Halt::new(self)
    }
}
