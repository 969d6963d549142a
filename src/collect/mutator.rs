//! What the collector keeps for each thread, and how a thread steps in and out of the heap.

use std::cell::{Cell, UnsafeCell};

use super::lifecycle::Watch;
use super::sampler::{Sampler, StackCallback};
use super::{Collector, Dirty, Frame, HeapId, RootCell, StackCell};
use crate::object::{ObjectRef, Slot, Span};
use crate::space::{Bitmap, Regions, Tlh};
use crate::sync::{Arc, AtomicBool, Child, Mutex, ThreadId, current_thread};
use crate::threads::Thread;

pub(crate) type MutatorThread = Thread<MutatorState>;

/// What a thread has gathered since the last pause, which takes it all.
#[derive(Default)]
pub(crate) struct Local {
    /// Old slots that this thread was first to store to.
    pub logged: Vec<Slot>,
    /// Old slots written in bulk, which stay armed.
    pub dirty: Vec<Dirty>,
    /// Overwritten references that the running mark may not have reached.
    pub snapshot: Vec<ObjectRef>,
    pub roots: Vec<Arc<RootCell>>,
    pub stacks: Vec<Arc<StackCell>>,
    pub watched: Vec<Watch>,
    /// What the registers and the native stack held when the thread last stopped, of words that lie in the
    /// heap. A copy, since a blocked thread goes on using its stack.
    pub stack_words: Vec<usize>,
    /// Zeroed, armed regions that `reserve` set aside for a large object.
    pub reserved: Span,
    /// The size of an allocation that failed, for the next safepoint to make room for.
    pub failed: Option<usize>,
    /// That failure went to the program as out of memory.
    pub ran_out: bool,
    /// Bytes taken from the heap and not yet paid for in collector work.
    pub unpaid: usize,
    /// Doubles with each refill and halves at each pause, so that a quiet thread holds little.
    pub tlh_size: usize,
}

/// The fast paths use only the first three words, whose places `raw::fast_paths` publishes.
#[repr(C)]
pub(crate) struct MutatorState {
    pub tlh: Tlh,
    pub log_bits: Bitmap,
    /// The innermost scope of local roots.
    pub frames: Cell<*const Frame>,
    /// Where the part of the native stack that is scanned conservatively ends. Zero if none is.
    stack_base: Cell<usize>,
    pub heap: HeapId,
    pub regions: Regions,
    /// Set on entering, cleared by the idle detector. A hint, so always relaxed.
    pub entered: AtomicBool,
    /// The thread that last registered with the record.
    owner: Mutex<Option<ThreadId>>,
    local: UnsafeCell<Local>,
    pub(super) sampler: Sampler,
}

// SAFETY: the cells belong to the thread while it runs and to the leader during a pause, and the
// safepoint protocol orders each hand-over.
unsafe impl Sync for MutatorState {}
// SAFETY: dropping it follows none of its pointers, and a record changes threads only between stays.
unsafe impl Send for MutatorState {}

impl MutatorState {
    /// # Safety
    /// The caller is this thread while running, or leads a pause. It holds no other result of this call.
    #[expect(clippy::mut_from_ref)]
    #[inline(always)]
    pub unsafe fn local(&self) -> &mut Local {
        // SAFETY: the caller has exclusive access.
        unsafe { &mut *self.local.get() }
    }

    /// If the thread is not the one that forked, forgets all that lay on its stack, which a new thread may reuse.
    pub(super) fn forget_if_vanished(&self, _: &Child) -> bool {
        let vanished = *self.owner.lock() != Some(current_thread());
        if vanished {
            self.frames.set(std::ptr::null());
            self.stack_base.set(0);
            self.sampler.forget_stack();
            // SAFETY: no other thread exists.
            let local = unsafe { self.local() };
            (local.stack_words, local.failed, local.ran_out) = (Vec::new(), None, false);
        }
        vanished
    }
}

thread_local! {
    /// The heap that this thread is in. Being in one at a time keeps two heaps' pointers apart.
    static CURRENT: Cell<Option<Inside<'static>>> = const { Cell::new(None) };
}

/// Proof that the calling thread is running in the heap, as `thread`.
#[derive(Clone, Copy)]
pub(crate) struct Inside<'a> {
    pub gc: &'a Collector,
    pub thread: &'a MutatorThread,
    not_send: std::marker::PhantomData<*const ()>,
}

impl Collector {
    pub fn register(&self, name: String) -> Arc<MutatorThread> {
        let _no_fork = self.fork_gate.pass();
        let thread = self.world.register(name, || MutatorState {
            stack_base: Cell::new(0),
            tlh: Tlh::default(),
            log_bits: self.space.memory.log_bits,
            frames: Cell::new(std::ptr::null()),
            heap: self.id,
            regions: self.space.memory.regions,
            entered: AtomicBool::new(false),
            owner: Mutex::default(),
            local: UnsafeCell::default(),
            sampler: Sampler::new(&self.profiler),
        });
        *thread.owner.lock() = Some(current_thread());
        thread.sampler.forget_site();
        if self.settings.stress != 0 {
            thread.request_poll();
        }
        thread
    }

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
        let inside = Inside { gc: self, thread, not_send: std::marker::PhantomData };
        // SAFETY: only the lifetime changes, and `leave` removes the copy before that ends.
        CURRENT.set(Some(unsafe { std::mem::transmute::<Inside<'a>, Inside<'static>>(inside) }));
        if !thread.try_enter() {
            inside.wait_to_enter();
        }
        inside
    }
}

impl Inside<'_> {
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
        self.gc.world.leave(self.thread);
        CURRENT.set(None);
    }

    /// Leaves for a while, with the native stack still a root.
    #[inline(always)]
    pub fn step_out(self) {
        self.save_stack();
        self.leave();
    }

    #[cold]
    fn wait_to_enter(self) {
        let Collector { world, gang, .. } = self.gc;
        if self.thread.must_stop() {
            gang.stand_by(|| world.enter(self.thread, || gang.help()));
        } else {
            world.enter(self.thread, || gang.help());
        }
    }

    /// Sits out another thread's pause, if there is one, and helps with it.
    pub fn yield_to_pause(self) {
        let Collector { world, gang, .. } = self.gc;
        if self.thread.must_stop() {
            self.save_stack();
            // Counted before checking in, or the leader might wake a helper that has no core.
            gang.stand_by(|| {
                world.leave(self.thread);
                world.enter(self.thread, || gang.help());
            });
        }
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
                unsafe { self.0.gc.enter(self.0.thread) };
                self.0.thread.sampler.stack.set(self.1);
            }
        }
        let stack = self.thread.sampler.stack.take();
        self.step_out();
        let _reenter = Reenter(self, stack);
        body()
    }

    /// Sets where conservative scanning of this thread's stack ends, or switches it off with zero. Returns
    /// the previous setting.
    ///
    /// # Safety
    /// At each safepoint until it is changed, `base` is in a caller's frame on the stack then in use.
    pub unsafe fn set_stack_base(self, base: usize) -> usize {
        if base == 0 {
            self.with_local(|local| local.stack_words = Vec::new());
        }
        self.thread.stack_base.replace(base)
    }

    pub fn stack_base(self) -> usize {
        self.thread.stack_base.get()
    }

    /// Called before anything that lets a pause run.
    #[inline(always)]
    pub(super) fn save_stack(self) {
        let (base, regions) = (self.thread.stack_base.get(), &self.thread.regions);
        if base != 0 {
            self.with_local(|Local { stack_words, .. }| {
                stack_words.clear();
                // SAFETY: `set_stack_base` demands it.
                unsafe {
                    crate::os::scan_stack(base, &mut |word| {
                        stack_words.extend(regions.contain(word).map(|at| at.0))
                    })
                };
            });
        }
    }

    /// `use_local` must not reach a safepoint or call this again.
    #[inline(always)]
    pub(super) fn with_local<R>(self, use_local: impl FnOnce(&mut Local) -> R) -> R {
        // SAFETY: the thread is running, and the borrow ends with this call.
        use_local(unsafe { self.thread.local() })
    }
}
