//! What the collector keeps for each thread.

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::ops::Range;

use super::allocate::UnmovableBuffer;
use super::{Meters, Reserved};
use crate::collect::remembered::LogBuffer;
use crate::collect::roots::{Frames, RootBuffer, StoppedStack};
use crate::collect::weak::WatchList;
use crate::heap_id::HeapId;
use crate::object::{ObjectRef, Span, Special, TypeDescriptor};
use crate::observe::Sampler;
use crate::os::{abort, has_left_own_stack, is_own_stack, read_stack, scan_stack};
use crate::space::{Bitmap, Memory, Regions, Space, StoreBuffer, Tlh};
use crate::sync::{AtomicBool, Child, Mutex, ThreadId, current_thread};
use crate::threads::Thread;

pub(crate) type MutatorThread = Thread<MutatorState>;

/// The bytes of its stack that a thread copies as it blocks. That covers the frames which it may still change or
/// return from, with their buffers.
const INNER_STACK: usize = 16 << 10;

/// What a thread has gathered since the last pause, which takes it all.
#[derive(Default)]
pub(crate) struct Local {
    pub log: LogBuffer,
    /// Slots that it has logged without its store buffer, and not yet counted in the log's length.
    pub logged_singly: usize,
    /// Overwritten references that the running mark may not have reached.
    pub snapshot: Vec<ObjectRef>,
    pub roots: RootBuffer,
    pub watched: WatchList,
    /// The work of roots and watches that the log's length does not count yet.
    pub handle_work: usize,
    /// Objects that will need cleaning up, which it has made while clean-up was behind and has not yet waited for.
    pub unpaced: usize,
    /// What the registers and the native stack held when the thread last stopped. A copy, since a blocked thread goes on using its stack.
    pub stack_words: Vec<usize>,
    /// Those are as they were copied, and lack `outer_stack`.
    stack_is_unfinished: bool,
    /// Old memory that it has allocated in, and that no pause has settled.
    pub buffers: Vec<Span>,
    /// Regions that `reserve` set aside for a large object.
    pub reserved: Reserved,
    /// Bytes of regions that it has taken, and is clearing outside the heap.
    pub clearing: usize,
    /// The size of an allocation that failed, for the next safepoint to make room for.
    pub failed: Option<usize>,
    /// That failure went to the program as out of memory.
    pub ran_out: bool,
    /// Counts its failed allocations.
    pub failures: usize,
    /// For `COPPICE_STRESS`: the bytes that it may allocate past its TLH before an allocation is made to fail.
    pub fails_after: Option<usize>,
    /// The change in the memory that objects own outside the heap, which the heap's total lacks.
    pub owned: isize,
    /// Bytes taken from the heap and not yet paid for in collector work.
    pub unpaid: usize,
    /// Work that its stores have made for the collector, and that it has not yet paid for.
    pub unpaid_stores: usize,
    /// Bytes that it has taken from the heap since the nursery was last emptied.
    pub allocated: usize,
    /// Doubles with each refill and halves at each pause, so that a quiet thread holds little.
    pub tlh_size: usize,
}

/// The fast paths use only the first four fields, whose places `raw::fast_paths` publishes.
#[repr(C)]
pub(crate) struct MutatorState {
    pub tlh: Tlh,
    pub log_bits: Bitmap,
    pub store_buffer: StoreBuffer,
    /// For unmovable objects, and for conservative ones.
    unmovable: [UnmovableBuffer; 2],
    frames: Frames,
    /// Where the part of the native stack that is scanned conservatively ends. Zero if none is.
    stack_base: Cell<usize>,
    /// The part of that which the thread did not copy as it blocked. The lock keeps it from ending while that is read.
    outer_stack: Mutex<Range<usize>>,
    pub heap: HeapId,
    pub regions: Regions,
    /// Set on entering, cleared by whoever looks for an errand. A hint, so always relaxed.
    pub entered: AtomicBool,
    /// The thread that last registered with the record.
    owner: Mutex<Option<ThreadId>>,
    local: UnsafeCell<Local>,
    pub sampler: Sampler,
}

// SAFETY: the cells belong to the thread while it runs and to the leader during a pause, and the
// safepoint protocol orders each hand-over.
unsafe impl Sync for MutatorState {}
// SAFETY: dropping it follows none of its pointers, and a record changes threads only between stays.
unsafe impl Send for MutatorState {}

impl MutatorState {
    pub fn new(heap: HeapId, memory: &Memory, marking: bool, sampler: Sampler) -> Self {
        Self {
            tlh: Tlh::default(),
            log_bits: memory.log_bits,
            store_buffer: StoreBuffer::new(memory.regions, marking),
            unmovable: Default::default(),
            frames: Frames::default(),
            stack_base: Cell::new(0),
            outer_stack: Mutex::default(),
            heap,
            regions: memory.regions,
            entered: AtomicBool::new(false),
            owner: Mutex::default(),
            local: UnsafeCell::default(),
            sampler,
        }
    }

    /// For the thread that has just registered with the record, which may be a departed one's.
    pub fn take_over(&self) {
        *self.owner.lock() = Some(current_thread());
        self.sampler.forget_site();
    }

    /// # Safety
    /// The caller has stopped the world, and keeps it so for as long as the result lives.
    pub unsafe fn stopped_stack(&self) -> StoppedStack<'_> {
        // SAFETY: the caller's promise.
        unsafe { StoppedStack::new(&self.frames, &self.local().stack_words) }
    }

    /// Adds the outer part of a blocked thread's stack to what it copied, and keeps only the words that lie in the heap.
    ///
    /// # Safety
    /// The caller has stopped the world, or is the thread and is running.
    pub unsafe fn finish_saving_stack(&self) {
        // SAFETY: the caller's promise.
        let Local { stack_words, stack_is_unfinished, .. } = unsafe { self.local() };
        if std::mem::take(stack_is_unfinished) {
            let (mut outer, in_heap) =
                (self.outer_stack.lock(), |word: &usize| self.regions.contain(*word).is_some());
            stack_words.retain(in_heap);
            // SAFETY: it is part of the thread's own stack, and the thread empties it before it ends.
            stack_words.extend(unsafe { read_stack(std::mem::take(&mut outer)) }.filter(in_heap));
        }
    }

    /// For a thread that is ending. It has passed the fork gate.
    pub fn forget_outer_stack(&self) {
        *self.outer_stack.lock() = 0..0;
    }

    #[inline(always)]
    pub fn unmovable_buffer(&self, descriptor: &TypeDescriptor) -> &UnmovableBuffer {
        &self.unmovable[usize::from(descriptor.special == Special::Conservative)]
    }

    /// Ends the thread's TLH and buffers, and leaves all that it has allocated valid and walkable.
    ///
    /// # Safety
    /// The caller has stopped the world.
    pub unsafe fn retire_buffers(&self, space: &Space, meters: &Meters, marking: bool) {
        self.sampler.reveal(&self.tlh);
        meters.refund(self.tlh.remaining());
        // SAFETY: the span is empty, and the thread is stopped or is this one.
        let local = unsafe {
            self.tlh.replace(Span::default());
            self.local()
        };
        for buffer in &self.unmovable {
            meters.refund(buffer.replace(Span::default(), &mut local.buffers, space, marking));
        }
        for used in local.buffers.drain(..) {
            space.settle_buffer(used);
            meters.count_buffered(used.len());
            local.log.born_old.push(used);
        }
    }

    /// # Safety
    /// The caller is this thread while running, or leads a pause. It holds no other result of this call.
    #[expect(clippy::mut_from_ref)]
    #[inline(always)]
    pub unsafe fn local(&self) -> &mut Local {
        // SAFETY: the caller has exclusive access.
        unsafe { &mut *self.local.get() }
    }

    /// If the thread is not the one that forked, forgets all that lay on its stack, which a new thread may reuse.
    pub fn forget_if_vanished(&self, _: &Child) -> bool {
        let vanished = *self.owner.lock() != Some(current_thread());
        if vanished {
            self.frames.forget();
            self.stack_base.set(0);
            *self.outer_stack.lock() = 0..0;
            self.sampler.forget_stack();
            // SAFETY: no other thread exists.
            let local = unsafe { self.local() };
            (local.stack_words, local.failed, local.ran_out, local.clearing) = (Vec::new(), None, false, 0);
        }
        vanished
    }
}

impl AsRef<Frames> for MutatorState {
    #[inline(always)]
    fn as_ref(&self) -> &Frames {
        &self.frames
    }
}

/// The calling thread's own record, while it is in the heap.
#[derive(Clone, Copy)]
pub(crate) struct Running<'a>(&'a MutatorThread, PhantomData<*const ()>);

impl std::ops::Deref for Running<'_> {
    type Target = MutatorThread;

    #[inline(always)]
    fn deref(&self) -> &MutatorThread {
        self.0
    }
}

impl<'a> Running<'a> {
    /// # Safety
    /// The record is the caller's, and the result is used only while that thread is in the heap. Or the caller leads
    /// a pause, and uses the result only within it.
    #[inline(always)]
    pub unsafe fn new(thread: &'a MutatorThread) -> Self {
        Self(thread, PhantomData)
    }

    #[inline(always)]
    pub fn record(self) -> &'a MutatorThread {
        self.0
    }

    /// Sets where conservative scanning of this thread's stack ends, or switches it off with zero. Returns
    /// the previous setting.
    ///
    /// # Safety
    /// At each safepoint until it is changed, `base` is in a caller's frame on the stack then in use.
    pub unsafe fn set_stack_base(self, base: usize) -> usize {
        if base == 0 {
            self.with_local(|local| (local.stack_words, local.stack_is_unfinished) = (Vec::new(), false));
        }
        self.0.stack_base.replace(base)
    }

    pub fn stack_base(self) -> usize {
        self.0.stack_base.get()
    }

    /// Called before stepping out. The outer frames are left for a pause to read, if one comes.
    #[inline(always)]
    pub fn start_saving_stack(self) {
        let base = self.0.stack_base.get();
        if base != 0 {
            let keep = |stack: Range<usize>| {
                if has_left_own_stack(stack.start, base) {
                    abort(
                        "a thread whose stack is scanned has reached a safepoint on another stack, such as an alternate \
                         signal stack; set the stack base there first, and keep the outer stack's objects in roots",
                    );
                }
                if stack.len() > INNER_STACK && !is_own_stack(&stack) { usize::MAX } else { INNER_STACK }
            };
            self.with_local(|local| {
                // SAFETY: `set_stack_base` demands it.
                let outer = unsafe { scan_stack(base, &mut local.stack_words, keep) };
                (*self.0.outer_stack.lock(), local.stack_is_unfinished) = (outer, true);
            });
        }
    }

    /// Called before stopping for a pause, so that the threads read their stacks side by side.
    #[inline(always)]
    pub fn save_stack(self) {
        self.start_saving_stack();
        // SAFETY: this is the thread, and it is running.
        unsafe { self.0.finish_saving_stack() };
    }

    /// `use_local` must not reach a safepoint or call this again.
    #[inline(always)]
    pub fn with_local<R>(self, use_local: impl FnOnce(&mut Local) -> R) -> R {
        // SAFETY: the thread is running, and the borrow ends with this call.
        use_local(unsafe { self.0.local() })
    }
}
