//! Each job runs once, in order and never beside another, and sees all that came before its hand-off.

use crate::harness::{EITHER, Latch, Witness, check, spawn_with};
use crate::observe::{ASLEEP, Delay, arrivals, arrive, arrived_first, meets};
use crate::shipped::executor::{Executor, Host, Mode};
use crate::shipped::gang::Gang;
use crate::shipped::shutdown::shut_down;
use crate::sync::{Arc, THREADS_LEFT, Weak, current_thread};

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

    /// Whoever finalizes object 0 arrives.
    fn doom(&self, object: usize) {
        self.objects[object].bump();
        self.finalizer.push(Box::new(move |heap| {
            heap.objects[object].bump();
            if object == 0 {
                arrive();
            }
        }));
    }

    fn is_finalized(&self, object: usize) -> bool {
        self.objects[object].get() == 2
    }
}

/// Nobody asks, so a thread that sleeps through a hand-off is a deadlock. The outcome is whether it was
/// asleep before the last one.
#[test]
fn the_thread_runs_each_job_unasked_and_in_order() {
    check(TWO_THREADS, EITHER, || {
        let heap = Heap::new(Mode::Thread);
        let done = Arc::new(Latch::default());
        heap.doom(0);
        heap.doom(1);
        let asleep = ASLEEP.get() != 0;
        let opener = Arc::clone(&done);
        heap.finalizer.push(Box::new(move |heap| {
            assert!(heap.is_finalized(0) && heap.is_finalized(1));
            opener.open();
        }));
        done.wait();
        heap.shut_down();
        assert_eq!(heap.runs.get(), 3);
        asleep
    });
}

/// Who ran a thread's job.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Runner {
    Itself,
    OtherAsker,
    Finalizer,
}

const ASKERS: &[Runner] = &[Runner::Itself, Runner::OtherAsker];

/// Each of the `runners` must get to run the first thread's job, both with that thread waiting and without.
fn two_threads_ask(
    preemptions: Option<usize>,
    mode: Mode,
    threads: usize,
    runners: &[Runner],
    ask: fn(&Executor<Heap>),
) {
    let expected = runners.iter().flat_map(|&runner| EITHER.map(|waited| (runner, waited)));
    check(preemptions, expected, move || {
        THREADS_LEFT.set(threads);
        let heap = Heap::new(mode);
        let finalize = move |heap: &Heap, object| {
            heap.doom(object);
            let waited = meets(Delay::Wait, || ask(&heap.finalizer));
            assert!(heap.is_finalized(object));
            waited
        };
        let other = spawn_with(&heap, move |heap| finalize(heap, 1));
        let waited = finalize(&heap, 0);
        let runner = match arrivals()[0] {
            thread if thread == current_thread() => Runner::Itself,
            thread if thread == other.thread().id() => Runner::OtherAsker,
            _ => Runner::Finalizer,
        };
        other.join().unwrap();
        heap.shut_down();
        assert_eq!(heap.runs.get(), 2);
        (runner, waited)
    });
}

#[test]
fn two_threads_ask_for_their_jobs() {
    two_threads_ask(None, Mode::Manual, 0, ASKERS, Executor::run_pending);
}

#[test]
fn two_threads_ask_beside_the_finalizer_thread() {
    let runners = &[Runner::Itself, Runner::OtherAsker, Runner::Finalizer];
    two_threads_ask(THREE_THREADS, Mode::Thread, 1, runners, Executor::run_pending);
}

#[test]
fn two_threads_wait_for_the_finalizer_thread() {
    two_threads_ask(THREE_THREADS, Mode::Thread, 1, &[Runner::Finalizer], |finalizer| {
        _ = finalizer.catch_up()
    });
}

/// A job that comes while the other thread is the runner is left for whoever waited.
#[test]
fn two_threads_catch_up_with_no_finalizer_thread() {
    two_threads_ask(None, Mode::Safepoints, 0, ASKERS, |finalizer| _ = finalizer.catch_up());
}

#[test]
fn two_threads_catch_up_when_the_thread_cannot_start() {
    two_threads_ask(None, Mode::Thread, 0, ASKERS, |finalizer| _ = finalizer.catch_up());
}

/// The outcome is whether the first job ran on the thread that asked.
#[test]
fn a_job_that_causes_another_does_not_nest_it() {
    check(TWO_THREADS, EITHER, || {
        let heap = Heap::new(Mode::Thread);
        heap.finalizer.push(Box::new(|heap| {
            arrive();
            heap.doom(0);
            heap.finalizer.run_pending();
            assert!(!heap.finalizer.catch_up() && !heap.is_finalized(0));
        }));
        heap.finalizer.run_pending();
        heap.finalizer.run_pending();
        assert!(heap.is_finalized(0));
        heap.shut_down();
        arrived_first()
    });
}
