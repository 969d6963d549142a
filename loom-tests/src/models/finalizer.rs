//! Each job runs once, in order and never beside another, and sees all that came before its hand-off.

use crate::harness::{Latch, Witness, check, spawn_with};
use crate::shipped::executor::{Executor, Host, Mode};
use crate::shipped::gang::Gang;
use crate::shipped::shutdown::shut_down;
use crate::sync::{Arc, THREADS_LEFT, Weak};

/// Bounds on preemptions: without them, the locks give more schedules than a test can run.
const TWO_THREADS: Option<usize> = Some(6);
const THREE_THREADS: Option<usize> = Some(3);

struct Heap {
    finalizer: Executor<Self>,
    /// Every job writes it, so two that overlap race.
    runs: Witness,
    /// Written as an object is found dead, and again by its finalizer.
    objects: [Witness; 2],
}

impl Host for Heap {
    type Job = Box<dyn FnOnce(&Self) + Send>;

    fn run(heap: &Weak<Self>, job: Self::Job, is_closing: &dyn Fn() -> bool) {
        let heap = heap.upgrade().unwrap();
        assert!(!is_closing());
        job(&heap);
        heap.runs.bump();
    }

    fn shut_down(&self) {
        let (marker, gang) = (Default::default(), Gang::new(1));
        shut_down(&self.finalizer, &marker, &gang, || {});
    }
}

impl Heap {
    fn new(mode: Mode) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            finalizer: Executor::new(mode, this.clone()),
            runs: Witness::default(),
            objects: Default::default(),
        })
    }

    fn doom(&self, object: usize) {
        self.objects[object].bump();
        self.finalizer.push(Box::new(move |heap| heap.objects[object].bump()));
    }

    fn is_finalized(&self, object: usize) -> bool {
        self.objects[object].get() == 2
    }
}

/// Nobody asks, so a thread that sleeps through a hand-off is a deadlock.
#[test]
fn the_thread_runs_each_job_unasked_and_in_order() {
    check(TWO_THREADS, || {
        let heap = Heap::new(Mode::Thread);
        let done = Arc::new(Latch::default());
        heap.doom(0);
        heap.doom(1);
        let opener = Arc::clone(&done);
        heap.finalizer.push(Box::new(move |heap| {
            assert!(heap.is_finalized(0) && heap.is_finalized(1));
            opener.open();
        }));
        done.wait();
        heap.shut_down();
        assert_eq!(heap.runs.get(), 3);
    });
}

fn two_threads_ask(preemptions: Option<usize>, mode: Mode, threads: usize, ask: fn(&Executor<Heap>)) {
    check(preemptions, move || {
        THREADS_LEFT.set(threads);
        let heap = Heap::new(mode);
        let finalize = move |heap: &Heap, object| {
            heap.doom(object);
            ask(&heap.finalizer);
            assert!(heap.is_finalized(object));
        };
        let other = spawn_with(&heap, move |heap| finalize(heap, 1));
        finalize(&heap, 0);
        other.join().unwrap();
        heap.shut_down();
        assert_eq!(heap.runs.get(), 2);
    });
}

#[test]
fn two_threads_ask_for_their_jobs() {
    two_threads_ask(None, Mode::Manual, 0, Executor::run_pending);
}

#[test]
fn two_threads_ask_beside_the_finalizer_thread() {
    two_threads_ask(THREE_THREADS, Mode::Thread, 1, Executor::run_pending);
}

#[test]
fn two_threads_wait_for_the_finalizer_thread() {
    two_threads_ask(THREE_THREADS, Mode::Thread, 1, |finalizer| _ = finalizer.catch_up());
}

/// A job that comes while the other thread is the runner is left for whoever waited.
#[test]
fn two_threads_catch_up_with_no_finalizer_thread() {
    two_threads_ask(None, Mode::Safepoints, 0, |finalizer| _ = finalizer.catch_up());
}

#[test]
fn two_threads_catch_up_when_the_thread_cannot_start() {
    two_threads_ask(None, Mode::Thread, 0, |finalizer| _ = finalizer.catch_up());
}

#[test]
fn a_job_that_causes_another_does_not_nest_it() {
    check(TWO_THREADS, || {
        let heap = Heap::new(Mode::Thread);
        heap.finalizer.push(Box::new(|heap| {
            heap.doom(0);
            heap.finalizer.run_pending();
            assert!(!heap.finalizer.catch_up() && !heap.is_finalized(0));
        }));
        heap.finalizer.run_pending();
        heap.finalizer.run_pending();
        assert!(heap.is_finalized(0));
        heap.shut_down();
    });
}
