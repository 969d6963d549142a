//! Each thread's record with each heap that it has entered, found again without a lock.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::collect::{Collector, Inside, MutatorThread};
use crate::heap_id::HeapId;
use crate::sync::{Arc, Weak};

/// Departs when dropped, which is usually when the thread ends.
pub(super) struct Attachment {
    gc: Weak<Collector>,
    pub thread: Arc<MutatorThread>,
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
        // `process::exit` runs this without unwinding. A thread that exits from inside may have lent objects to
        // others, so it keeps its record and goes on holding up collections.
        if let Some(gc) = self.gc.upgrade().filter(|_| !self.thread.is_running()) {
            let _no_fork = gc.threads.fork_gate.pass();
            self.thread.forget_outer_stack();
            gc.threads.world.depart(&self.thread);
        }
    }
}

thread_local! {
    /// The last one used of `ATTACHMENTS`.
    static LATEST: Cell<(HeapId, *const MutatorThread)> = const { Cell::new((HeapId::NONE, std::ptr::null())) };
    static ATTACHMENTS: RefCell<Vec<Rc<Attachment>>> = const { RefCell::new(Vec::new()) };
}

/// The calling thread's attachment. If the thread is ending and has nowhere left to keep one, it is new.
#[cold]
pub(super) fn look_up(gc: &Arc<Collector>) -> Rc<Attachment> {
    let kept = ATTACHMENTS.try_with(|attachments| {
        let attachments = &mut *attachments.borrow_mut();
        let index = attachments.iter().position(|known| known.thread.heap == gc.id).unwrap_or_else(|| {
            attachments.retain(|known| known.gc.strong_count() != 0);
            attachments.push(Rc::new(Attachment::new(gc)));
            attachments.len() - 1
        });
        LATEST.set((gc.id, Arc::as_ptr(&attachments[index].thread)));
        Rc::clone(&attachments[index])
    });
    kept.unwrap_or_else(|_| Rc::new(Attachment::new(gc)))
}

/// Runs `body` inside the heap. It must not let the `Inside` escape.
#[inline(always)]
pub(super) fn inside<R>(gc: &Arc<Collector>, body: impl FnOnce(Inside<'_>) -> R) -> R {
    let (thread, _attachment) = match LATEST.get() {
        (heap, thread) if heap == gc.id => (thread, None),
        _ => {
            let attachment = look_up(gc);
            (Arc::as_ptr(&attachment.thread), Some(attachment))
        }
    };
    // SAFETY: the heap keeps its records alive, and this one is the calling thread's.
    unsafe { gc.stay(&*thread, body) }
}
