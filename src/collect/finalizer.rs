//! Running finalizers, and dropping the Rust values of dead objects, outside pauses.
//!
//! Such code may take locks that a mutator holds across a safepoint, so by default it gets its own thread.

use std::collections::VecDeque;
use std::thread::ThreadId;
use std::time::Duration;

use super::{Collector, Inside, MutatorThread, RootCell};
use crate::config::Settings;
use crate::object::{DropFn, ObjectRef, Slot, WORD};
use crate::sync::{self, Arc, Condvar, JoinHandle, Mutex, Weak, survive_panic};

/// Runs in the heap, with the root that holds its object.
pub(crate) type FinalizeFn = Box<dyn FnOnce(Inside<'_>, Slot) + Send>;

/// A finalizer that is due.
pub(super) struct Finalization {
    pub root: Arc<RootCell>,
    pub run: FinalizeFn,
}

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
        let words = unsafe {
            std::slice::from_raw_parts(object.as_ptr(offset).cast(), (object.size() - offset) / WORD)
        };
        self.words.extend_from_slice(words);
    }

    fn run(mut self) {
        for (drop, start, count) in self.values {
            // SAFETY: `take` moved the values here.
            survive_panic(|| unsafe { drop(self.words[start..].as_mut_ptr().cast(), count) });
        }
    }
}

enum Job {
    Drop(Remains),
    /// A whole collection's, so that queueing them costs a pause nothing.
    Finalize(std::vec::IntoIter<Finalization>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Thread,
    Safepoints,
    Manual,
}

struct Queue {
    mode: Mode,
    jobs: VecDeque<Job>,
    /// The one thread that is running jobs, so that they never nest or overlap.
    runner: Option<ThreadId>,
    thread: Option<JoinHandle<()>>,
    /// The heap is being dropped, so finalizers are discarded.
    closing: bool,
    /// The runner dropped the heap's last handle, and shuts the heap down when its job is over.
    orphan: Option<Arc<Collector>>,
    closed: bool,
}

struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    gc: Weak<Collector>,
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
        let jobs = std::mem::take(&mut queue.jobs);
        drop(queue);
        delay!(Finalize);
        for job in jobs {
            match job {
                Job::Drop(remains) => remains.run(),
                Job::Finalize(finalizations) => self.finalize(finalizations),
            }
        }
        let mut queue = self.queue.lock();
        queue.runner = None;
        let orphan = queue.orphan.take();
        drop(queue);
        self.changed.notify_all();
        orphan.inspect(|gc| gc.shut_down());
    }

    fn finalize(&self, finalizations: impl Iterator<Item = Finalization>) {
        let stay = self.gc.upgrade().map(|gc| (gc.register("a finalizer".to_owned()), gc));
        for Finalization { root, run } in finalizations {
            let stay = stay.as_ref().filter(|_| !self.queue.lock().closing);
            survive_panic(|| {
                if let Some((thread, gc)) = stay {
                    let thread: &MutatorThread = thread;
                    // SAFETY: the record is this thread's, and the heap waits for the runner to shut down.
                    unsafe {
                        gc.stay(thread, |inside| {
                            survive_panic(|| run(inside, root.slot()));
                            // It read the slot directly, perhaps after a mark began.
                            root.read(inside);
                        });
                    }
                }
            });
        }
        stay.inspect(|(thread, gc)| gc.world.depart(thread));
    }

    fn serve(&self) {
        loop {
            let mut queue = self.queue.lock();
            while queue.jobs.is_empty() {
                if queue.closed {
                    return;
                }
                queue = self.changed.wait(queue);
            }
            drop(queue);
            self.run_pending();
        }
    }
}

pub(crate) struct Finalizer(Arc<Shared>);

impl Finalizer {
    pub(super) fn new(settings: &Settings, gc: Weak<Collector>) -> Self {
        let automatic = if settings.concurrent { Mode::Thread } else { Mode::Safepoints };
        let mode = if settings.manual_finalizers { Mode::Manual } else { automatic };
        let queue = Queue {
            mode,
            jobs: VecDeque::new(),
            runner: None,
            thread: None,
            closing: false,
            orphan: None,
            closed: false,
        };
        Self(Arc::new(Shared { queue: Mutex::new(queue), changed: Condvar::default(), gc }))
    }

    pub(super) fn drop_later(&self, remains: Remains) {
        if !remains.values.is_empty() {
            self.push(Job::Drop(remains));
        }
    }

    pub(super) fn finalize_later(&self, finalizations: Vec<Finalization>) {
        if !finalizations.is_empty() {
            self.push(Job::Finalize(finalizations.into_iter()));
        }
    }

    fn push(&self, job: Job) {
        let mut queue = self.0.queue.lock();
        queue.jobs.push_back(job);
        if queue.mode == Mode::Thread && queue.thread.is_none() && !queue.closing {
            let shared = Arc::clone(&self.0);
            queue.thread = sync::spawn("coppice-finalizer", move || shared.serve()).ok();
            if queue.thread.is_none() {
                queue.mode = Mode::Safepoints;
            }
        }
        self.0.changed.notify_all();
    }

    /// The caller is outside the heap.
    pub fn run_pending(&self) {
        self.0.run_pending();
    }

    /// Lets automatic finalization catch up, and returns whether it had to. It waits only a moment for the
    /// thread, which may need a lock that the caller holds. The caller is outside the heap.
    pub(super) fn catch_up(&self) -> bool {
        let mut queue = self.0.queue.lock();
        let behind = |queue: &Queue| queue.runner.is_some() || !queue.jobs.is_empty();
        if !behind(&queue) || queue.mode == Mode::Manual || queue.runner == Some(std::thread::current().id())
        {
            return false;
        }
        rare!(WaitedForFinalizers);
        if queue.mode == Mode::Safepoints && queue.runner.is_none() {
            drop(queue);
            self.run_pending();
            return true;
        }
        let mut timed_out = false;
        while !timed_out && behind(&queue) {
            (queue, timed_out) = self.0.changed.wait_for(queue, Duration::from_millis(100));
        }
        true
    }

    /// Stops finalizers from starting, and waits for one that is running. False if that is the caller.
    pub(super) fn start_closing(&self) -> bool {
        let mut queue = self.0.queue.lock();
        queue.closing = true;
        if queue.runner == Some(std::thread::current().id()) {
            queue.orphan = self.0.gc.upgrade();
            return false;
        }
        while queue.runner.is_some() {
            queue = self.0.changed.wait(queue);
        }
        true
    }

    pub(super) fn close(&self) {
        let mut queue = self.0.queue.lock();
        queue.closed = true;
        let thread = queue.thread.take();
        drop(queue);
        self.0.changed.notify_all();
        thread.into_iter().for_each(sync::join_unless_current);
        self.run_pending();
    }
}

impl Inside<'_> {
    fn are_finalizers_left_to_safepoints(self) -> bool {
        let queue = self.gc.finalizer.0.queue.lock();
        queue.mode == Mode::Safepoints && queue.runner.is_none() && !queue.jobs.is_empty()
    }

    pub(super) fn run_finalizers_if_threadless(self) {
        if self.are_finalizers_left_to_safepoints() {
            self.outside(|| self.gc.finalizer.run_pending());
        }
        self.poll_for_finalizers();
    }

    /// For work done outside a safepoint's slow path, which might otherwise never be taken again.
    pub fn poll_for_finalizers(self) {
        if self.are_finalizers_left_to_safepoints() {
            self.thread.request_poll();
        }
    }
}
