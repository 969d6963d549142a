//! Dropping the Rust values of dead objects, outside pauses.
//!
//! `Drop` code may take locks that a mutator holds across a safepoint, so it gets a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::ThreadId;
use std::time::Duration;

use super::Inside;
use crate::object::{DropFn, ObjectRef, WORD};
use crate::sync::{self, Arc, Condvar, JoinHandle, Mutex};

/// Values moved out of dead objects, so that their memory can be reused at once.
#[derive(Default)]
pub(super) struct Remains {
    words: Vec<std::mem::MaybeUninit<u64>>,
    /// How to drop them, where they start in `words`, and how many there are.
    values: Vec<(DropFn, usize, usize)>,
}

impl Remains {
    /// # Safety
    /// The object is dead, intact, of a type with `Drop`, and is given here once.
    pub unsafe fn take(&mut self, object: ObjectRef) {
        let descriptor = object.descriptor();
        let drop = descriptor.drop.expect("only objects with `Drop` are watched");
        let (offset, count) =
            (descriptor.fields_offset(), if descriptor.is_array() { object.len() } else { 1 });
        self.values.push((drop, self.words.len(), count));
        // SAFETY: these are the object's own words.
        self.words.extend_from_slice(unsafe {
            std::slice::from_raw_parts(object.as_ptr(offset).cast(), (object.size() - offset) / WORD)
        });
    }

    fn run(mut self) {
        for (drop, start, count) in self.values {
            // SAFETY: `take` moved the values here. The panic hook reports a panic, and the rest still run.
            let _ = catch_unwind(AssertUnwindSafe(|| unsafe {
                drop(self.words[start..].as_mut_ptr().cast(), count)
            }));
        }
    }
}

#[derive(Default)]
struct Queue {
    pending: Vec<Remains>,
    /// The one thread that is running them, so that they never nest or overlap.
    runner: Option<ThreadId>,
    thread: Option<JoinHandle<()>>,
    shut_down: bool,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

impl Shared {
    /// Returns when all that was pending has run, here or on another thread.
    fn run_pending(&self) {
        let me = std::thread::current().id();
        let mut queue = self.queue.lock();
        if queue.runner == Some(me) {
            return;
        }
        while queue.runner.is_some() {
            queue = self.changed.wait(queue);
        }
        queue.runner = Some(me);
        let pending = std::mem::take(&mut queue.pending);
        drop(queue);
        pending.into_iter().for_each(Remains::run);
        self.queue.lock().runner = None;
        self.changed.notify_all();
    }

    fn serve(&self) {
        loop {
            let mut queue = self.queue.lock();
            while queue.pending.is_empty() {
                if queue.shut_down {
                    return;
                }
                queue = self.changed.wait(queue);
            }
            drop(queue);
            self.run_pending();
        }
    }
}

#[derive(Default)]
pub(crate) struct Finalizer(Arc<Shared>);

impl Finalizer {
    pub(super) fn enqueue(&self, remains: Remains, use_thread: bool) {
        if remains.values.is_empty() {
            return;
        }
        let mut queue = self.0.queue.lock();
        queue.pending.push(remains);
        if use_thread && queue.thread.is_none() {
            let shared = Arc::clone(&self.0);
            // Without the thread, safepoints run them.
            queue.thread = sync::spawn("coppice-finalizer", move || shared.serve()).ok();
        }
        self.0.changed.notify_all();
    }

    /// The caller is outside the heap.
    pub fn run_pending(&self) {
        self.0.run_pending();
    }

    /// Gives the thread a moment to catch up. Only a moment, since it may need a lock that the caller holds.
    pub(super) fn wait_briefly(&self) {
        let mut queue = self.0.queue.lock();
        let mut timed_out = false;
        while !timed_out && queue.thread.is_some() && (queue.runner.is_some() || !queue.pending.is_empty()) {
            (queue, timed_out) = self.0.changed.wait_for(queue, Duration::from_millis(20));
        }
    }

    pub(super) fn shut_down(&self) {
        let mut queue = self.0.queue.lock();
        queue.shut_down = true;
        let thread = queue.thread.take();
        drop(queue);
        self.0.changed.notify_all();
        thread.into_iter().for_each(sync::join_unless_current);
        self.run_pending();
    }
}

impl Inside<'_> {
    pub(super) fn run_finalizers_if_threadless(self) {
        let finalizer = &self.gc.finalizer;
        let queue = finalizer.0.queue.lock();
        let due = queue.thread.is_none() && queue.runner.is_none() && !queue.pending.is_empty();
        drop(queue);
        if due {
            self.outside(|| finalizer.run_pending());
        }
    }
}
