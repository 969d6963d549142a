//! The hand-off of due finalizers to whoever runs them, and its end when the heap is dropped.
//!
//! One thread at a time is the *runner*: the executor's own thread, or one that asks. It runs jobs in order, and
//! without the lock, since they are the embedder's code. That code may push more jobs, ask for them to be run,
//! or drop the heap's last handle.

use std::collections::VecDeque;
use std::time::Duration;

use crate::sync::{self, Arc, Child, Condvar, JoinHandle, Mutex, ThreadId, Weak, current_thread};

/// The runner may need a lock that the waiting thread holds, so a wait for it ends after this.
const PATIENCE: Duration = Duration::from_millis(100);

/// What an executor belongs to.
pub(crate) trait Host: Send + Sync + Sized + 'static {
    type Job: Send;

    /// Runs a job, and lets no panic out. While `is_closing` is false, the host waits for this to return
    /// before it tears anything down.
    fn run(host: &Weak<Self>, job: Self::Job, is_closing: &dyn Fn() -> bool);

    /// Tries again to shut down, after the job that first tried has ended.
    fn shut_down(&self);
}

/// Who runs the jobs that nobody asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Thread,
    Safepoints,
    Manual,
}

struct Queue<H: Host> {
    mode: Mode,
    jobs: VecDeque<H::Job>,
    runner: Option<ThreadId>,
    thread: Option<JoinHandle<()>>,
    closing: bool,
    /// The runner dropped the heap's last handle, and shuts the heap down when its jobs are over.
    orphan: Option<Arc<H>>,
    closed: bool,
}

impl<H: Host> Queue<H> {
    fn is_left_to_safepoints(&self) -> bool {
        self.mode == Mode::Safepoints && self.runner.is_none() && !self.jobs.is_empty()
    }
}

struct Shared<H: Host> {
    queue: Mutex<Queue<H>>,
    changed: Condvar,
    host: Weak<H>,
}

impl<H: Host> Shared<H> {
    fn run_pending(&self) {
        let me = current_thread();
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
            H::run(&self.host, job, &|| self.queue.lock().closing);
        }
        let mut queue = self.queue.lock();
        queue.runner = None;
        let orphan = queue.orphan.take();
        drop(queue);
        self.changed.notify_all();
        orphan.inspect(|host| host.shut_down());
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

pub(crate) struct Executor<H: Host>(Arc<Shared<H>>);

impl<H: Host> Executor<H> {
    pub fn new(mode: Mode, host: Weak<H>) -> Self {
        let jobs = VecDeque::new();
        let queue =
            Queue { mode, jobs, runner: None, thread: None, closing: false, orphan: None, closed: false };
        Self(Arc::new(Shared { queue: Mutex::new(queue), changed: Condvar::default(), host }))
    }

    pub fn push(&self, job: H::Job) {
        self.extend([job]);
    }

    /// Also starts the thread, if any jobs wait for it.
    pub fn extend(&self, jobs: impl IntoIterator<Item = H::Job>) {
        let mut queue = self.0.queue.lock();
        queue.jobs.extend(jobs);
        if queue.mode == Mode::Thread && queue.thread.is_none() && !queue.closing && !queue.jobs.is_empty() {
            let shared = Arc::clone(&self.0);
            queue.thread = sync::spawn("coppice-finalizer", move || shared.serve()).ok();
            if queue.thread.is_none() {
                queue.mode = Mode::Safepoints;
            }
        }
        self.0.changed.notify_all();
    }

    /// Returns when all that was pending has run, here or on another thread, or at once if the caller is
    /// the runner. The caller is outside the heap.
    pub fn run_pending(&self) {
        self.0.run_pending();
    }

    /// Whether jobs wait that no thread will run unasked.
    pub fn is_left_to_safepoints(&self) -> bool {
        self.0.queue.lock().is_left_to_safepoints()
    }

    /// Whether another thread runs the jobs unasked, so that the caller can wait for it.
    pub fn runs_elsewhere(&self) -> bool {
        let queue = self.0.queue.lock();
        queue.runner.map_or(queue.mode == Mode::Thread, |runner| {
            runner != current_thread() && queue.mode != Mode::Manual
        })
    }

    /// Lets automatic finalization catch up, and returns whether it had to. The caller is outside the heap.
    pub fn catch_up(&self) -> bool {
        let mut queue = self.0.queue.lock();
        let behind = |queue: &Queue<H>| queue.runner.is_some() || !queue.jobs.is_empty();
        if !behind(&queue) || queue.mode == Mode::Manual || queue.runner == Some(current_thread()) {
            return false;
        }
        rare!(WaitedForFinalizers);
        let mut timed_out = false;
        while !timed_out && behind(&queue) {
            // Checked after each wait too: a runner leaves behind the jobs that came while it ran.
            if queue.is_left_to_safepoints() {
                drop(queue);
                self.run_pending();
                break;
            }
            (queue, timed_out) = self.0.changed.wait_for(queue, PATIENCE);
        }
        true
    }

    /// It does not wait for the runner, which may need a lock that the caller holds. If the runner vanishes, so
    /// do the jobs that it had taken.
    pub fn hold_for_fork(&self) -> impl FnOnce(&Child) {
        let mut queue = self.0.queue.lock();
        move |child| {
            child.forget(&mut queue.thread);
            queue.runner.take_if(|runner| *runner != current_thread());
            self.0.changed.forget_waiters(child);
        }
    }

    /// Tells jobs that the heap is going, and waits for the runner. False if that is the caller.
    pub(super) fn start_closing(&self) -> bool {
        let mut queue = self.0.queue.lock();
        queue.closing = true;
        if queue.runner == Some(current_thread()) {
            queue.orphan = self.0.host.upgrade();
            return false;
        }
        while queue.runner.is_some() {
            queue = self.0.changed.wait(queue);
        }
        true
    }

    /// Ends the thread, and runs what is left.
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
