//! Running finalizers, and dropping the Rust values of dead objects, outside pauses.
//!
//! Such code may take locks that a mutator holds across a safepoint, so by default it gets its own thread.

use std::collections::VecDeque;

use super::{Collector, Inside};
use crate::collect::remembered::BATCH;
use crate::collect::roots::RootCell;
use crate::collect::trace::CyclePhase;
use crate::collect::weak::{CleanUp, Finalization, PendingDrops, Values};
use crate::config::Settings;
use crate::object::{Address, ObjectRef, TypeDescriptor};
use crate::sync::{Arc, Child, Mutex, Weak, survive_panic};
use crate::threads::{Executor, Host, Mode};

/// The finalizers that are due, in a batch for each collection, so that queueing them costs a pause nothing. Each
/// stays here until its turn, so that the child of a fork inherits it.
#[derive(Default)]
pub(super) struct Due(Mutex<VecDeque<Batch>>);

struct Batch {
    finalizations: std::vec::IntoIter<Finalization>,
    /// What each takes on average, with the objects that are kept for it.
    bytes: usize,
}

impl Due {
    /// The next of the first batch, which is removed once it has none left, and its bytes.
    fn next(&self) -> Option<(Finalization, usize)> {
        let batches = &mut *self.0.lock();
        let Batch { finalizations, bytes } = batches.front_mut()?;
        finalizations.next().zip(Some(*bytes)).or_else(|| batches.pop_front().and(None))
    }

    pub fn hold_for_fork(&self) -> impl FnOnce(&Child) {
        let batches = self.0.lock();
        move |_| drop(batches)
    }
}

pub(crate) struct Job(Work);

enum Work {
    /// It does not keep the heap alive, since a value may hold the heap's last handle.
    Drop(Values, Arc<CleanUp>),
    /// The first batch that is due, if there is one.
    Finalize,
    /// Types that no object has. Their data is the embedder's.
    #[expect(clippy::vec_box, reason = "they are not moved for nothing")]
    Unload(Vec<Box<TypeDescriptor>>),
}

impl Host for Collector {
    type Job = Job;

    fn run(gc: &Weak<Self>, job: Job, is_closing: &dyn Fn() -> bool) {
        match job.0 {
            Work::Drop(drops, clean_up) => drops.run(|bytes| clean_up.finish(bytes)),
            Work::Unload(types) => types.into_iter().for_each(|it| survive_panic(|| drop(it))),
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
    while let Some((Finalization { root, run }, bytes)) = gc.threads.finalizer.due.next() {
        survive_panic(|| {
            if !is_closing() {
                // SAFETY: the record is this thread's, and the heap waits for the runner to shut down.
                unsafe {
                    gc.stay(&thread, |inside| {
                        survive_panic(|| run(root.slot()));
                        // It read the slot directly, perhaps after a mark began.
                        inside.handles().read_root(&root);
                        if gc.weak.clean_up.finished().is_multiple_of(BATCH as u64) {
                            inside.handles().prune_roots(BATCH);
                        }
                    });
                }
            }
        });
        gc.weak.clean_up.finish(bytes);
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
}

impl Collector {
    /// Has a type unloaded once no object has it. False if it is not this heap's, or has been released before.
    pub fn release_type(&self, descriptor: Address) -> bool {
        let released = self.mark.types.release(descriptor);
        // So that enough of them start a mark.
        self.pacing.external.change_owned(if released { size_of::<TypeDescriptor>() as isize } else { 0 });
        released
    }

    /// For a thread in the heap, after a step that may have ended a cycle.
    pub(super) fn unload_types(&self) {
        let unused =
            if self.mark.phase() == CyclePhase::Idle { self.mark.types.take_unused() } else { Vec::new() };
        if !unused.is_empty() {
            self.pacing.external.change_owned(-((unused.len() * size_of::<TypeDescriptor>()) as isize));
            self.threads.finalizer.executor.push(Job(Work::Unload(unused)));
        }
    }

    pub(super) fn drop_later(&self, drops: PendingDrops) {
        self.pacing.external.change_owned(-(drops.owned as isize));
        for values in [drops.values, drops.frees] {
            let (count, bytes) = values.measure();
            if count != 0 {
                self.weak.clean_up.queue(count, bytes);
                self.threads
                    .finalizer
                    .executor
                    .push(Job(Work::Drop(values, Arc::clone(&self.weak.clean_up))));
            }
        }
    }

    /// `revived` bytes of objects are kept for them.
    pub(super) fn finalize_later(&self, finalizations: Vec<Finalization>, revived: usize) {
        let (Finalizer { executor, due }, count) = (&self.threads.finalizer, finalizations.len());
        if let Some(kept) = revived.checked_div(count) {
            let bytes = kept + size_of::<Finalization>() + RootCell::BYTES;
            self.weak.clean_up.queue(count, count * bytes);
            due.0.lock().push_back(Batch { finalizations: finalizations.into_iter(), bytes });
            executor.push(Job(Work::Finalize));
        }
    }

    /// For the child of a fork, where the jobs that the runner had taken are gone.
    pub(super) fn restart_finalizers(&self) {
        let Finalizer { executor, due } = &self.threads.finalizer;
        let batches =
            Vec::from_iter(due.0.lock().iter().map(|batch| (batch.finalizations.len(), batch.bytes)));
        self.weak
            .clean_up
            .restart(batches.iter().map(|it| it.0).sum(), batches.iter().map(|it| it.0 * it.1).sum());
        executor.extend(batches.iter().map(|_| Job(Work::Finalize)));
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

/// Waits for the share of clean-up that the thread owes, if that is behind.
pub(super) fn keep_pace(inside: Inside<'_>) {
    let (gc, items) = (inside.gc, inside.thread.with_local(|local| std::mem::take(&mut local.unpaced)));
    if items != 0
        && let Some(goal) = gc.weak.clean_up.charge(items)
        && gc.threads.finalizer.executor.runs_elsewhere()
    {
        rare!(PacedByCleanUp);
        inside.outside(|| gc.weak.clean_up.wait_for(goal));
    }
}

/// Waits for all that is due now, for as long as the runner gets on.
pub(super) fn catch_up(inside: Inside<'_>) {
    let (executor, clean_up) = (&inside.gc.threads.finalizer.executor, &inside.gc.weak.clean_up);
    let (goal, mut seen) = (clean_up.queued(), clean_up.finished());
    inside.outside(|| {
        while executor.catch_up() && clean_up.finished() < goal && clean_up.finished() != seen {
            seen = clean_up.finished();
        }
    });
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
