//! Running finalizers, and dropping the Rust values of dead objects, outside pauses.
//!
//! Such code may take locks that a mutator holds across a safepoint, so by default it gets its own thread.

use std::collections::VecDeque;

use super::{Collector, Inside, RootCell};
use crate::config::Settings;
use crate::object::{DropFn, ObjectRef, Slot, WORD};
use crate::sync::{Arc, Child, Mutex, Weak, survive_panic};
use crate::threads::{Executor, Host, Mode};

/// Runs in the heap, with the root that holds its object.
pub(crate) type FinalizeFn = Box<dyn FnOnce(Inside<'_>, Slot) + Send>;

/// A finalizer that is due.
pub(super) struct Finalization {
    pub root: Arc<RootCell>,
    pub run: FinalizeFn,
}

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

pub(crate) struct Job(Work);

enum Work {
    Drop(Remains),
    /// The first batch that is due, if there is one.
    Finalize,
}

impl Host for Collector {
    type Job = Job;

    fn run(gc: &Weak<Self>, job: Job, is_closing: &dyn Fn() -> bool) {
        match job.0 {
            Work::Drop(remains) => remains.run(),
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
    while let Some(Finalization { root, run }) = gc.due.next() {
        survive_panic(|| {
            if !is_closing() {
                // SAFETY: the record is this thread's, and the heap waits for the runner to shut down.
                unsafe {
                    gc.stay(&thread, |inside| {
                        survive_panic(|| run(inside, root.slot()));
                        // It read the slot directly, perhaps after a mark began.
                        root.read(inside);
                    });
                }
            }
        });
    }
    gc.world.depart(&thread);
}

pub(crate) type Finalizer = Executor<Collector>;

impl Finalizer {
    pub(super) fn with_settings(settings: &Settings, gc: Weak<Collector>) -> Self {
        let automatic = if settings.concurrent { Mode::Thread } else { Mode::Safepoints };
        Self::new(if settings.manual_finalizers { Mode::Manual } else { automatic }, gc)
    }

    pub(super) fn drop_later(&self, remains: Remains) {
        if !remains.values.is_empty() {
            self.push(Job(Work::Drop(remains)));
        }
    }
}

impl Collector {
    pub(super) fn finalize_later(&self, finalizations: Vec<Finalization>) {
        if !finalizations.is_empty() {
            self.due.0.lock().push_back(finalizations.into_iter());
            self.finalizer.push(Job(Work::Finalize));
        }
    }

    /// For the child of a fork, where the jobs that the runner had taken are gone.
    pub(super) fn restart_finalizers(&self) {
        let batches = self.due.0.lock().len();
        self.finalizer.extend((0..batches).map(|_| Job(Work::Finalize)));
    }
}

impl Inside<'_> {
    // Jobs that come while a thread is the runner make no other thread poll, so each of these polls afterwards.

    pub fn run_finalizers(self) {
        self.outside(|| self.gc.finalizer.run_pending());
        self.poll_for_finalizers();
    }

    pub(super) fn catch_up_with_finalizers(self) {
        self.outside(|| self.gc.finalizer.catch_up());
        self.poll_for_finalizers();
    }

    pub(super) fn run_finalizers_if_threadless(self) {
        if self.gc.finalizer.is_left_to_safepoints() {
            self.run_finalizers();
        }
    }

    /// For work done outside a safepoint's slow path, which might otherwise never be taken again.
    pub fn poll_for_finalizers(self) {
        if self.gc.finalizer.is_left_to_safepoints() {
            self.thread.request_poll();
        }
    }
}
