//! The last handle may go on any thread, at any time. The heap is torn down once, after all that uses it, and
//! then every value is dropped and every thread ends. Loom reports a thread that stays as a deadlock.

use std::time::Duration;

use crate::harness::{EITHER, Latch, Witness, check, check_sequence};
use crate::observe::{ASLEEP, arrive, arrived_first};
use crate::shipped::daemon::Daemon;
use crate::shipped::executor::{Executor, Host, Mode};
use crate::shipped::gang::Gang;
use crate::shipped::shutdown::shut_down;
use crate::sync::{Arc, Mutex, THREADS_RUNNING, Weak};

/// A bound, since the locks of four threads give more schedules than a test can run.
const PREEMPTIONS: Option<usize> = Some(3);
const NAP: Duration = Duration::MAX;

type Finalizer = Box<dyn FnOnce(&Arc<Heap>) + Send>;

enum Job {
    /// It uses the heap, so it is discarded once that is closing.
    Finalize(Finalizer),
    Drop,
    DropTheRest,
}

struct Heap {
    finalizer: Executor<Self>,
    marker: Daemon,
    gang: Gang,
    /// Read by all that runs in the heap, and written as it is torn down.
    objects: Witness,
    drops: Witness,
    ended: Latch,
    /// Only one thread leads a pause at a time.
    pause: Mutex<()>,
}

impl Host for Heap {
    type Job = Job;

    fn run(heap: &Weak<Self>, job: Job, is_closing: &dyn Fn() -> bool) {
        let heap = heap.upgrade().unwrap();
        match job {
            Job::Finalize(_) if is_closing() => {}
            Job::Finalize(run) => {
                run(&heap);
                heap.touch();
            }
            Job::Drop => heap.drops.bump(),
            Job::DropTheRest => heap.ended.open(),
        }
    }

    fn shut_down(&self) {
        shut_down(&self.finalizer, &self.marker, &self.gang, || {
            self.touch();
            self.objects.bump();
            self.finalizer.push(Job::DropTheRest);
        });
    }
}

impl Heap {
    fn new(mode: Mode, workers: usize) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            finalizer: Executor::new(mode, this.clone()),
            marker: Daemon::default(),
            gang: Gang::new(workers),
            objects: Witness::default(),
            drops: Witness::default(),
            ended: Latch::default(),
            pause: Mutex::default(),
        })
    }

    fn touch(&self) {
        assert_eq!(self.objects.get(), 0, "the heap has been torn down");
    }

    fn collect(&self) {
        let _pause = self.pause.lock();
        self.gang.run(&|_| self.touch(), || self.touch());
    }

    /// The marker does `chore` on first waking, as it does the work that it was signalled for.
    fn wake_marker(self: &Arc<Self>, chore: impl FnOnce(&Self) + Send + 'static) {
        self.marker.signal("", || {
            let (heap, mut chore) = (Arc::clone(self), Some(chore));
            move || {
                while heap.marker.sleep(NAP) {
                    chore.take().into_iter().for_each(|chore| chore(&heap));
                }
            }
        });
    }

    /// For the thread that dropped the last handle from outside.
    fn assert_gone(&self) {
        assert!(self.ended.is_open());
        assert_eq!((self.objects.get(), THREADS_RUNNING.get()), (1, 0));
    }
}

/// Shuts the heap down when its last clone goes. It has loom's count, whose ordering the real one relies on too.
type Handle = loom::sync::Arc<Owner>;

struct Owner(Arc<Heap>);

impl Drop for Owner {
    fn drop(&mut self) {
        arrive();
        self.0.shut_down();
    }
}

#[test]
fn against_a_finalizer_that_collects_and_wakes_the_marker() {
    check(PREEMPTIONS, EITHER, || {
        let heap = Heap::new(Mode::Thread, 2);
        heap.finalizer.push(Job::Finalize(Box::new(|heap| {
            heap.collect();
            heap.wake_marker(Heap::touch);
        })));
        heap.finalizer.push(Job::Drop);
        heap.shut_down();
        heap.assert_gone();
        assert_eq!(heap.drops.get(), 1);
        heap.marker.has_started()
    });
}

/// The marker starts the gang's thread and the finalizer's, perhaps after the shutdown has begun.
#[test]
fn against_a_marker_that_collects_and_finds_the_dead() {
    check(PREEMPTIONS, [0, 1], || {
        let heap = Heap::new(Mode::Thread, 2);
        heap.wake_marker(|heap| {
            heap.collect();
            heap.finalizer.push(Job::Finalize(Box::new(|_| {})));
            heap.finalizer.push(Job::Drop);
        });
        heap.shut_down();
        heap.assert_gone();
        heap.drops.get()
    });
}

#[test]
fn what_nobody_asked_for_is_dropped_and_not_finalized() {
    check_sequence(|| {
        let heap = Heap::new(Mode::Manual, 1);
        heap.finalizer.push(Job::Finalize(Box::new(|_| unreachable!("the heap is closing"))));
        heap.finalizer.push(Job::Drop);
        heap.shut_down();
        heap.wake_marker(Heap::touch);
        heap.assert_gone();
        assert_eq!(heap.drops.get(), 1);
    });
}

/// `give` passes a handle to one of the heap's threads, and then either that or this one is the last.
fn race_to_drop(give: fn(&Arc<Heap>, Handle)) {
    check(PREEMPTIONS, EITHER, move || {
        let heap = Heap::new(Mode::Thread, 1);
        let handle = Handle::new(Owner(Arc::clone(&heap)));
        heap.finalizer.push(Job::Drop);
        give(&heap, Handle::clone(&handle));
        drop(handle);
        heap.ended.wait();
        assert_eq!((heap.objects.get(), heap.drops.get()), (1, 1));
        arrived_first()
    });
}

#[test]
fn a_finalizer_may_drop_the_last_handle() {
    race_to_drop(|heap, handle| {
        heap.wake_marker(Heap::touch);
        heap.finalizer.push(Job::Finalize(Box::new(|_| drop(handle))));
    });
}

/// A listener runs on the thread that led the pause.
#[test]
fn the_marker_may_drop_the_last_handle() {
    race_to_drop(|heap, handle| heap.wake_marker(|_| drop(handle)));
}

/// Nothing else would end its sleep, so a lost signal is a deadlock. The outcome is whether it was asleep
/// before the second.
#[test]
fn the_marker_hears_every_signal() {
    check(None, EITHER, || {
        let marker = Arc::new(Daemon::default());
        let (work, done) = (Arc::new(Mutex::new(0)), Arc::new(Latch::default()));
        let [_, asleep] = [(); 2].map(|()| {
            *work.lock() += 1;
            let asleep = ASLEEP.get() != 0;
            marker.signal("", || {
                let (marker, work, done) = (Arc::clone(&marker), Arc::clone(&work), Arc::clone(&done));
                move || {
                    while marker.sleep(NAP) {
                        if *work.lock() == 2 {
                            done.open();
                        }
                    }
                }
            });
            asleep
        });
        done.wait();
        shut_down(&Heap::new(Mode::Manual, 1).finalizer, &marker, &Gang::new(1), || {});
        assert_eq!(THREADS_RUNNING.get(), 0);
        asleep
    });
}
