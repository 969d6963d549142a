//! Each thread's record with each heap that it has entered, found again without a lock.

use std::cell::{Cell, RefCell};

use crate::collect::{Collector, HeapId, Inside, MutatorThread};
use crate::sync::{Arc, Weak};

/// Departs when dropped, which is usually when the thread ends.
struct Attachment {
    gc: Weak<Collector>,
    thread: Arc<MutatorThread>,
}

impl Attachment {
    fn new(gc: &Arc<Collector>) -> Self {
        let current = std::thread::current();
        let name =
            current.name().map_or_else(|| format!("{:?}", current.id()), |name| format!("thread {name:?}"));
        let thread = gc.register(name);
        Self { gc: Arc::downgrade(gc), thread }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        LATEST.set((HeapId::NONE, std::ptr::null()));
        if let Some(gc) = self.gc.upgrade() {
            gc.world.depart(&self.thread);
        }
    }
}

thread_local! {
    /// The last one used of `ATTACHMENTS`.
    static LATEST: Cell<(HeapId, *const MutatorThread)> = const { Cell::new((HeapId::NONE, std::ptr::null())) };
    static ATTACHMENTS: RefCell<Vec<Attachment>> = const { RefCell::new(Vec::new()) };
}

/// Returns the record, with its attachment if the thread is ending and has nowhere left to keep one.
#[cold]
fn look_up(gc: &Arc<Collector>) -> (*const MutatorThread, Option<Attachment>) {
    let kept = ATTACHMENTS.try_with(|attachments| {
        let attachments = &mut *attachments.borrow_mut();
        let index = attachments.iter().position(|known| known.thread.heap == gc.id).unwrap_or_else(|| {
            attachments.retain(|known| known.gc.strong_count() != 0);
            attachments.push(Attachment::new(gc));
            attachments.len() - 1
        });
        let thread = Arc::as_ptr(&attachments[index].thread);
        LATEST.set((gc.id, thread));
        (thread, None)
    });
    kept.unwrap_or_else(|_| {
        let attachment = Attachment::new(gc);
        (Arc::as_ptr(&attachment.thread), Some(attachment))
    })
}

/// Runs `body` inside the heap. It must not let the `Inside` escape.
#[inline(always)]
pub(super) fn inside<R>(gc: &Arc<Collector>, body: impl FnOnce(Inside<'_>) -> R) -> R {
    let (thread, _attachment) = match LATEST.get() {
        (heap, thread) if heap == gc.id => (thread, None),
        _ => look_up(gc),
    };
    // SAFETY: the heap keeps its records alive, and this one is the calling thread's.
    unsafe { gc.stay(&*thread, body) }
}
