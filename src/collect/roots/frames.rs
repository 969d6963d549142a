//! Scopes of local roots, which lie on the native stack and are linked from their thread.

use std::cell::{Cell, OnceCell, UnsafeCell};

use super::slot_of;
use crate::object::Slot;
use crate::sync::AtomicUsize;
use crate::threads::Thread;

/// A thread's innermost frame.
#[derive(Default)]
pub(crate) struct Frames(Cell<*const Frame>);

impl Frames {
    /// For a thread that has vanished in a fork.
    pub fn forget(&self) {
        self.0.set(std::ptr::null());
    }

    /// Innermost first.
    ///
    /// # Safety
    /// The caller is their thread while it runs, or has stopped it. No frame ends while the result is in use.
    pub(super) unsafe fn iter(&self) -> impl Iterator<Item = &Frame> {
        // SAFETY: a frame is linked only while it lives.
        let frame = |link: &Cell<*const Frame>| unsafe { link.get().as_ref() };
        std::iter::successors(frame(&self.0), move |inner| frame(&inner.parent))
    }
}

const CHUNK: usize = 8;

/// A scope's roots. They never move, so that handles can point straight at them.
#[derive(Default)]
struct Chunk {
    used: Cell<usize>,
    words: [AtomicUsize; CHUNK],
}

/// One scope of local roots, on the native stack.
pub(crate) struct Frame {
    parent: Cell<*const Frame>,
    first: Chunk,
    #[expect(clippy::vec_box, reason = "handles point into the chunks")]
    more: OnceCell<UnsafeCell<Vec<Box<Chunk>>>>,
}

impl Frame {
    pub const MAX_RUN: usize = CHUNK;

    /// Runs `body` with a new innermost frame. `thread` is the caller's, and is running.
    #[inline(always)]
    pub fn with<T: AsRef<Frames>, R>(thread: &Thread<T>, body: impl FnOnce(&Self) -> R) -> R {
        struct Unlink<'a, T: AsRef<Frames>>(&'a Thread<T>, &'a Frame);
        impl<T: AsRef<Frames>> Drop for Unlink<'_, T> {
            #[inline(always)]
            fn drop(&mut self) {
                let Self(thread, frame) = *self;
                if std::ptr::eq(thread.as_ref().0.get(), frame) && thread.is_running() {
                    thread.as_ref().0.set(frame.parent.get());
                } else {
                    frame.unlink_out_of_order(thread);
                }
            }
        }
        let frame =
            Self { parent: thread.as_ref().0.clone(), first: Chunk::default(), more: OnceCell::new() };
        thread.as_ref().0.set(&frame);
        let _unlink = Unlink(thread, &frame);
        body(&frame)
    }

    /// For stackful coroutines, whose scopes need not nest.
    #[cold]
    #[inline(never)]
    fn unlink_out_of_order(&self, thread: &Thread<impl AsRef<Frames>>) {
        if !thread.is_running() {
            crate::os::abort("a coroutine ended a scope while its mutator was outside the heap");
        }
        // SAFETY: this is the frames' thread, and it is running.
        let inner = unsafe { thread.as_ref().iter() }.find(|inner| std::ptr::eq(inner.parent.get(), self));
        inner.expect("a frame is linked until it ends").parent.set(self.parent.get());
    }

    /// Adds a root that lasts as long as the frame.
    ///
    /// # Safety
    /// The caller is inside the frame's heap, and `word` is fit for a slot of it.
    #[inline(always)]
    pub unsafe fn push(&self, word: usize) -> Slot {
        let chunk = if self.first.used.get() < CHUNK { &self.first } else { self.later_chunk(1) };
        let slot = slot_of(&chunk.words[chunk.used.replace(chunk.used.get() + 1) % CHUNK]);
        slot.store(word);
        slot
    }

    /// Adds `count` adjacent roots, which are null. There may be up to [`Self::MAX_RUN`].
    ///
    /// # Safety
    /// The caller is inside the frame's heap.
    #[inline(always)]
    pub unsafe fn push_run(&self, count: usize) -> &[AtomicUsize] {
        let chunk =
            if self.first.used.get() + count <= CHUNK { &self.first } else { self.later_chunk(count) };
        &chunk.words[chunk.used.replace(chunk.used.get() + count)..][..count]
    }

    #[cold]
    fn later_chunk(&self, count: usize) -> &Chunk {
        // SAFETY: only the frame's thread gets here, while no pause runs.
        let more = unsafe { &mut *self.more.get_or_init(UnsafeCell::default).get() };
        if more.last().is_none_or(|chunk| chunk.used.get() + count > CHUNK) {
            more.push(Box::default());
        }
        &more[more.len() - 1]
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        // SAFETY: only a thread that has stopped the world calls this, so `later_chunk` is not running.
        let more = self.more.get().into_iter().flat_map(|more| unsafe { &*more.get() });
        let chunks = std::iter::once(&self.first).chain(more.map(|chunk| &**chunk));
        chunks.flat_map(|chunk| &chunk.words[..chunk.used.get()]).map(|word| slot_of(word))
    }
}
