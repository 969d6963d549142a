//! What the calling thread has begun and not ended. C has no closures to make these nest, so they are checked.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use coppice_gc::raw::{PushedStack, RawMutator, Stay};

use crate::status::*;

/// A thread, while it is in a heap. Only that thread may use it.
pub struct coppice_mutator {
    _thread_record: (),
}

pub(crate) enum Frame {
    Entered(*mut coppice_mutator, Stay),
    Blocking(RawMutator),
    Stack(PushedStack),
    /// The embedder's code has been called, and must not end what was begun before.
    Callback,
}

impl Frame {
    /// # Safety
    /// It was the innermost.
    pub unsafe fn end(self) {
        match self {
            Self::Entered(_, stay) => drop(stay),
            // SAFETY: it holds the mutator that began to block.
            Self::Blocking(mut m) => unsafe { m.end_blocking() },
            Self::Stack(stack) => drop(stack),
            Self::Callback => {}
        }
    }
}

/// Leaves for a thread that ends in a heap, which would otherwise hold up every collection.
struct LeaveAtExit;

impl Drop for LeaveAtExit {
    fn drop(&mut self) {
        // `exit` may have been called from a callback, in the middle of anything.
        let in_callback = FRAMES.with_borrow(|frames| frames.iter().any(|it| matches!(it, Frame::Callback)));
        if !in_callback && FORBIDDEN.get().is_none() {
            value(|| {
                end_all();
                Ok(())
            });
            FRAMES.with_borrow_mut(|frames| frames.shrink_to_fit());
        }
    }
}

thread_local! {
    /// With no destructor, so that an `atexit` handler can still enter.
    static FRAMES: RefCell<ManuallyDrop<Vec<Frame>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
    static LEAVE_AT_EXIT: LeaveAtExit = const { LeaveAtExit };
    /// When it is that the thread may use no heap.
    pub(crate) static FORBIDDEN: Cell<Option<&'static str>> = const { Cell::new(None) };
}

pub(crate) fn begin(frame: Frame) {
    let _ = LEAVE_AT_EXIT.try_with(|_| {});
    FRAMES.with_borrow_mut(|frames| frames.push(frame));
}

/// Ends the innermost frame, if it is as `expected`.
pub(crate) fn end_if(expected: impl FnOnce(&Frame) -> bool) -> bool {
    let frame = FRAMES.with_borrow_mut(|frames| frames.pop_if(|frame| expected(frame)));
    // SAFETY: it was the innermost.
    frame.map(|frame| unsafe { frame.end() }).is_some()
}

pub(crate) fn depth() -> usize {
    FRAMES.with_borrow(|frames| frames.len())
}

/// Ends the frames from this `depth` on, if there are any and all are pushed stacks.
pub(crate) fn pop_stacks_from(depth: usize) -> bool {
    let are_stacks =
        |frames: &[Frame]| !frames.is_empty() && frames.iter().all(|it| matches!(it, Frame::Stack(_)));
    let may = FRAMES.with_borrow(|frames| frames.get(depth.wrapping_sub(1)..).is_some_and(are_stacks));
    while may && self::depth() >= depth && end_if(|_| true) {}
    may
}

/// Ends the stay of `m`, with the stacks that were pushed in it, if it is the innermost.
pub(crate) fn leave(m: *mut coppice_mutator) -> bool {
    let last = FRAMES.with_borrow(|frames| {
        let index = frames.iter().rposition(|it| !matches!(it, Frame::Stack(_)))?;
        matches!(frames[index], Frame::Entered(entered, _) if entered == m).then_some(index)
    });
    while last.is_some_and(|index| depth() > index) && end_if(|_| true) {}
    last.is_some()
}

/// Ends all that was begun since the innermost callback.
fn end_all() {
    while end_if(|frame| !matches!(frame, Frame::Callback)) {}
}

/// Calls the embedder's code, and ends whatever it leaves open.
pub(crate) fn call_back<R>(body: impl FnOnce() -> R) -> R {
    begin(Frame::Callback);
    let result = body();
    end_all();
    end_if(|_| true);
    result
}

/// Calls the embedder's code at a time `when` it may use no heap.
pub(crate) fn forbidding<R>(when: &'static str, body: impl FnOnce() -> R) -> R {
    let outer = FORBIDDEN.replace(Some(when));
    let result = body();
    FORBIDDEN.set(outer);
    result
}

pub(crate) fn check_allowed() -> Result<()> {
    let refuse = |when| Err(COPPICE_BAD_STATE.because(format_args!("a heap cannot be used {when}")));
    FORBIDDEN.get().map_or(Ok(()), refuse)
}

pub(crate) fn pointer_to(m: &RawMutator) -> *mut coppice_mutator {
    m.as_ptr().cast()
}

/// The thread's mutator, for the length of one call from C.
pub(crate) fn current() -> Option<RawMutator> {
    // SAFETY: C holds no borrow of the mutator, and the header says which calls are safepoints.
    unsafe { RawMutator::current() }
}

/// Checks `m` without reading through it, so a stale one or another thread's is an error too.
#[inline]
pub(crate) fn mutator(m: *mut coppice_mutator) -> Result<RawMutator> {
    crate::args::demand(!m.is_null(), "the mutator is null")?;
    check_allowed()?;
    current().filter(|current| pointer_to(current) == m).ok_or_else(|| {
        COPPICE_BAD_STATE.because("the mutator is blocking, has left the heap, or is another thread's")
    })
}
