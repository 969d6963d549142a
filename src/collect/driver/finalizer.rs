//! Running finalizers, and dropping the Rust values of dead objects, outside pauses.
//!
//! Such code may take locks that a mutator holds across a safepoint, so by default it gets its own thread.

use std::collections::VecDeque;

use super::{Collector, Inside};
use crate::collect::weak::{Finalization, PendingDrops};
use crate::config::Settings;
use crate::object::ObjectRef;
use crate::sync::{Child, Mutex, Weak, survive_panic};
use crate::threads::{Executor, Host, Mode};

/// The finalizers that are due, in a batch for each collection, so that queueing them costs a pause nothing. Each
/// stays here until its turn, so that the child of a fork inherits it.
#[derive(Default)]
pub(super) struct Due(Mutex<VecDeque<std::vec::IntoIter<Finalization>>>);

impl Due {
    /// The next of the first batch, which is removed once it has none left.
    fn next(&self) -> Option<Finalization> {
        let batches = &mut *self.0.lock();
        batches.front_mut()?.next().or_else(|| batches.pop_front().and(None))
    }

    pub fn hold_for_fork(&self) -> impl FnOnce(&Child) {
        let batches = self.0.lock();
        move |_| drop(batches)
    }
}

pub(crate) struct Job(Work);

enum Work {
    Drop(PendingDrops),
    /// The first batch that is due, if there is one.
    Finalize,
}

impl Host for Collector {
    type Job = Job;

    fn run(gc: &Weak<Self>, job: Job, is_closing: &dyn Fn() -> bool) {
        match job.0 {
            Work::Drop(drops) => drops.run(),
            Work::Finalize => gc.upgrade().into_iter().for_each(|gc| finalize(&gc, is_closing)),
        }
    }

    fn shut_down(&self) {
        Collector::shut_down(self);
    }
}

/// Once the heap is being dropped, finalizers are discarded.
fn finalize(gc: &Collector, is_closing: &dyn Fn() -> bool) {
    let thread = gc.register("a finalizer".to_owned());
    while let Some(Finalization { root, run }) = gc.threads.finalizer.due.next() {
        survive_panic(|| {
            if !is_closing() {
                // SAFETY: the record is this thread's, and the heap waits for the runner to shut down.
                unsafe {
                    gc.stay(&thread, |inside| {
                        survive_panic(|| run(root.slot()));
                        // It read the slot directly, perhaps after a mark began.
                        inside.handles().read_root(&root);
                    });
                }
            }
        });
    }
    gc.threads.world.depart(&thread);
}

pub(super) struct Finalizer {
    pub executor: Executor<Collector>,
    pub due: Due,
}

impl Finalizer {
    pub fn new(settings: &Settings, gc: Weak<Collector>) -> Self {
        let automatic = if settings.concurrent { Mode::Thread } else { Mode::Safepoints };
        let mode = if settings.manual_finalizers { Mode::Manual } else { automatic };
        Self { executor: Executor::new(mode, gc), due: Due::default() }
    }

    pub fn drop_later(&self, drops: PendingDrops) {
        if !drops.is_empty() {
            self.executor.push(Job(Work::Drop(drops)));
        }
    }

    pub fn finalize_later(&self, finalizations: Vec<Finalization>) {
        if !finalizations.is_empty() {
            self.due.0.lock().push_back(finalizations.into_iter());
            self.executor.push(Job(Work::Finalize));
        }
    }

    /// For the child of a fork, where the jobs that the runner had taken are gone.
    pub fn restart(&self) {
        let batches = self.due.0.lock().len();
        self.executor.extend((0..batches).map(|_| Job(Work::Finalize)));
    }
}

/// Links cleared references into their queues, and wakes the threads that wait for them.
pub(super) fn enqueue(inside: Inside<'_>, cleared: Vec<ObjectRef>) {
    if !cleared.is_empty() {
        inside.stores().enqueue(cleared);
        inside.gc.weak.enqueued.signal();
    }
}

// Jobs that come while a thread is the runner make no other thread poll, so each of these polls afterwards.

pub(super) fn run_pending(inside: Inside<'_>) {
    inside.outside(|| inside.gc.threads.finalizer.executor.run_pending());
    poll_if_threadless(inside);
}

pub(super) fn catch_up(inside: Inside<'_>) {
    inside.outside(|| inside.gc.threads.finalizer.executor.catch_up());
    poll_if_threadless(inside);
}

pub(super) fn run_if_threadless(inside: Inside<'_>) {
    if inside.gc.threads.finalizer.executor.is_left_to_safepoints() {
        run_pending(inside);
    }
}

/// For work done outside a safepoint's slow path, which might otherwise never be taken again.
pub(super) fn poll_if_threadless(inside: Inside<'_>) {
    if inside.gc.threads.finalizer.executor.is_left_to_safepoints() {
        inside.thread.request_poll();
    }
}
