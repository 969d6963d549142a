//! A thread's data is its own while it runs, and the leader's during a pause. Both write to it, so a
//! missing edge in either direction is a race. A lost wake-up is a deadlock.

use crate::harness::{Witness, check_waits, spawn_with};
use crate::shipped::safepoint::{Thread, World};
use crate::sync::{Arc, yield_now};

/// Bounds on preemptions: without them, the locks give more schedules than a test can run.
const TWO_THREADS: Option<usize> = Some(5);
const THREE_THREADS: Option<usize> = Some(2);

struct Heap {
    world: World<Witness>,
    /// Read by running threads and written by pauses, as an object is.
    pauses: Witness,
}

type Record = Arc<Thread<Witness>>;

impl Heap {
    fn new() -> Arc<Self> {
        Arc::new(Self { world: World::new(), pauses: Witness::default() })
    }

    fn register(&self) -> Record {
        self.world.register(String::new(), Witness::default)
    }

    fn running(&self) -> Record {
        let me = self.register();
        self.enter(&me);
        me
    }

    fn enter(&self, me: &Record) {
        if !me.try_enter() {
            self.world.enter(me, || {});
        }
    }

    fn mutate(&self, me: &Record) {
        me.bump();
        self.pauses.get();
    }

    fn visit(&self, me: &Record) {
        self.enter(me);
        self.mutate(me);
        self.world.leave(me);
    }

    fn step_out(&self, me: &Record) {
        self.world.leave(me);
        self.enter(me);
    }

    fn try_pause(&self, me: &Record) -> bool {
        let Some(stopped) = self.world.try_stop(me, |_| {}) else { return false };
        stopped.threads().for_each(|thread| thread.bump());
        self.pauses.bump();
        true
    }

    fn pause(&self, me: &Record) {
        assert!(self.try_pause(me));
    }
}

#[test]
fn pause_against_entering() {
    check_waits(TWO_THREADS, || {
        let heap = Heap::new();
        let (leader, other) = (heap.running(), heap.register());
        let other = spawn_with(&heap, move |heap| heap.visit(&other));
        heap.pause(&leader);
        other.join().unwrap();
    });
}

#[test]
fn pause_against_leaving() {
    check_waits(None, || {
        let heap = Heap::new();
        let (leader, other) = (heap.running(), heap.running());
        let other = spawn_with(&heap, move |heap| {
            heap.mutate(&other);
            heap.world.leave(&other);
        });
        heap.pause(&leader);
        other.join().unwrap();
    });
}

#[test]
fn two_pauses_against_blocking_and_reentering() {
    check_waits(TWO_THREADS, || {
        let heap = Heap::new();
        let (leader, other) = (heap.running(), heap.running());
        let other = spawn_with(&heap, move |heap| {
            heap.mutate(&other);
            heap.world.leave(&other);
            heap.visit(&other);
        });
        heap.pause(&leader);
        heap.pause(&leader);
        other.join().unwrap();
    });
}

#[test]
fn a_polling_thread_stops_and_resumes_after_the_pause() {
    check_waits(TWO_THREADS, || {
        let heap = Heap::new();
        let (leader, other) = (heap.running(), heap.running());
        let other = spawn_with(&heap, move |heap| {
            while !other.needs_safepoint() {
                yield_now();
            }
            heap.mutate(&other);
            heap.step_out(&other);
            assert_eq!((heap.pauses.get(), other.get()), (1, 2));
        });
        heap.pause(&leader);
        other.join().unwrap();
    });
}

#[test]
fn the_leader_waits_for_both_of_two_threads() {
    check_waits(THREE_THREADS, || {
        let heap = Heap::new();
        let leader = heap.running();
        let others = [heap.running(), heap.running()].map(|other| {
            spawn_with(&heap, move |heap| {
                heap.mutate(&other);
                heap.world.leave(&other);
                heap.visit(&other);
            })
        });
        heap.pause(&leader);
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

#[test]
fn pause_against_registering_and_departing() {
    check_waits(TWO_THREADS, || {
        let heap = Heap::new();
        let leader = heap.running();
        let other = spawn_with(&heap, |heap| {
            let [first, second] = [(); 2].map(|()| {
                let me = heap.register();
                heap.visit(&me);
                heap.world.depart(&me);
                me
            });
            assert!(Arc::ptr_eq(&first, &second), "a departed thread's record is reused");
        });
        heap.pause(&leader);
        other.join().unwrap();
    });
}

#[test]
fn a_poll_request_and_a_pause_keep_each_others_bits() {
    check_waits(TWO_THREADS, || {
        let heap = Heap::new();
        let (leader, other) = (heap.running(), heap.running());
        let other = spawn_with(&heap, move |heap| {
            other.request_poll();
            assert!(other.needs_safepoint());
            heap.step_out(&other);
            heap.mutate(&other);
            assert!(other.take_poll());
            assert!(!other.take_poll());
            heap.world.leave(&other);
        });
        heap.pause(&leader);
        other.join().unwrap();
    });
}

#[test]
fn two_simultaneous_requests() {
    fn request(heap: &Heap, me: &Record) -> usize {
        heap.mutate(me);
        let led = heap.try_pause(me);
        if !led {
            assert!(me.must_stop(), "the loser has been asked to stop");
            heap.step_out(me);
            assert_eq!(heap.pauses.get(), 1);
        }
        heap.mutate(me);
        heap.world.leave(me);
        usize::from(led)
    }

    check_waits(TWO_THREADS, || {
        let heap = Heap::new();
        let (first, second) = (heap.running(), heap.running());
        let second = spawn_with(&heap, move |heap| request(heap, &second));
        let led = request(&heap, &first) + second.join().unwrap();
        assert_ne!(led, 0);
        assert_eq!(heap.pauses.get(), led);
    });
}
