//! A thread's data is its own while it runs, and the leader's during a pause. Both write to it, so a
//! missing edge in either direction is a race. A lost wake-up is a deadlock.

use crate::harness::{EITHER, Witness, check_waits, combinations, spawn_with};
use crate::observe::{Delay, meets};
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

    /// Returns whether it had to wait.
    fn enter(&self, me: &Record) -> bool {
        !me.try_enter() && meets(Delay::Wait, || self.world.enter(me, || {}))
    }

    /// Returns whether a leader had counted on it, so that it checked in.
    fn leave(&self, me: &Record) -> bool {
        meets(Delay::Lock, || self.world.leave(me))
    }

    /// Returns the number of pauses so far.
    fn mutate(&self, me: &Record) -> usize {
        me.bump();
        self.pauses.get()
    }

    /// Returns the number of pauses that came before it.
    fn visit(&self, me: &Record) -> usize {
        self.enter(me);
        let pauses = self.mutate(me);
        self.leave(me);
        pauses
    }

    /// Returns whether it had to wait.
    fn step_out(&self, me: &Record) -> bool {
        self.leave(me);
        self.enter(me)
    }

    fn try_pause(&self, me: &Record) -> bool {
        let Some(stopped) = self.world.try_stop(me, |_| {}) else { return false };
        stopped.threads().for_each(|thread| thread.bump());
        self.pauses.bump();
        true
    }

    /// Returns whether it had to wait.
    fn pause(&self, me: &Record) -> bool {
        meets(Delay::Wait, || assert!(self.try_pause(me)))
    }
}

#[test]
fn pause_against_entering() {
    #[derive(Clone, Debug, PartialEq)]
    enum Visit {
        Before,
        HoldsThePauseUp,
        WaitsForItsEnd,
        After,
    }

    check_waits(
        TWO_THREADS,
        [Visit::Before, Visit::HoldsThePauseUp, Visit::WaitsForItsEnd, Visit::After],
        || {
            let heap = Heap::new();
            let (leader, other) = (heap.running(), heap.register());
            let other = spawn_with(&heap, move |heap| {
                match (heap.enter(&other), heap.mutate(&other), heap.leave(&other)) {
                    (false, 0, false) => Visit::Before,
                    (false, 0, true) => Visit::HoldsThePauseUp,
                    (true, 1, false) => Visit::WaitsForItsEnd,
                    (false, 1, false) => Visit::After,
                    other => panic!("the visit went {other:?}"),
                }
            });
            heap.pause(&leader);
            other.join().unwrap()
        },
    );
}

#[test]
fn pause_against_leaving() {
    // Whether the leader waited, and whether the other checked in.
    check_waits(None, [(false, false), (false, true), (true, true)], || {
        let heap = Heap::new();
        let (leader, other) = (heap.running(), heap.running());
        let other = spawn_with(&heap, move |heap| {
            heap.mutate(&other);
            heap.leave(&other)
        });
        (heap.pause(&leader), other.join().unwrap())
    });
}

#[test]
fn two_pauses_against_blocking_and_reentering() {
    check_waits(TWO_THREADS, 0..=2, || {
        let heap = Heap::new();
        let (leader, other) = (heap.running(), heap.running());
        let other = spawn_with(&heap, move |heap| {
            heap.mutate(&other);
            heap.world.leave(&other);
            heap.visit(&other)
        });
        heap.pause(&leader);
        heap.pause(&leader);
        other.join().unwrap()
    });
}

#[test]
fn a_polling_thread_stops_and_resumes_after_the_pause() {
    check_waits(TWO_THREADS, EITHER, || {
        let heap = Heap::new();
        let (leader, other) = (heap.running(), heap.running());
        let other = spawn_with(&heap, move |heap| {
            while !other.needs_safepoint() {
                yield_now();
            }
            heap.mutate(&other);
            let waited = heap.step_out(&other);
            assert_eq!((heap.pauses.get(), other.get()), (1, 2));
            waited
        });
        heap.pause(&leader);
        other.join().unwrap()
    });
}

#[test]
fn the_leader_waits_for_both_of_two_threads() {
    // Which of them the leader counted on.
    check_waits(THREE_THREADS, combinations(&EITHER), || {
        let heap = Heap::new();
        let leader = heap.running();
        let others = [heap.running(), heap.running()].map(|other| {
            spawn_with(&heap, move |heap| {
                heap.mutate(&other);
                let checked_in = heap.leave(&other);
                heap.visit(&other);
                checked_in
            })
        });
        heap.pause(&leader);
        others.map(|other| other.join().unwrap())
    });
}

#[test]
fn pause_against_registering_and_departing() {
    check_waits(TWO_THREADS, [[0, 0], [0, 1], [1, 1]], || {
        let heap = Heap::new();
        let leader = heap.running();
        let other = spawn_with(&heap, |heap| {
            let [(first, before_first), (second, before_second)] = [(); 2].map(|()| {
                let me = heap.register();
                let pauses = heap.visit(&me);
                heap.world.depart(&me);
                (me, pauses)
            });
            assert!(Arc::ptr_eq(&first, &second), "a departed thread's record is reused");
            [before_first, before_second]
        });
        heap.pause(&leader);
        other.join().unwrap()
    });
}

#[test]
fn a_poll_request_and_a_pause_keep_each_others_bits() {
    // The pauses before it takes the poll, and whether one was asked for by the time it left.
    check_waits(TWO_THREADS, [(0, false), (0, true), (1, false)], || {
        let heap = Heap::new();
        let (leader, other) = (heap.running(), heap.running());
        let other = spawn_with(&heap, move |heap| {
            other.request_poll();
            assert!(other.needs_safepoint());
            heap.step_out(&other);
            let pauses = heap.mutate(&other);
            assert!(other.take_poll());
            assert!(!other.take_poll());
            (pauses, heap.leave(&other))
        });
        heap.pause(&leader);
        other.join().unwrap()
    });
}

#[test]
fn two_simultaneous_requests() {
    fn request(heap: &Heap, me: &Record) -> bool {
        heap.mutate(me);
        let led = heap.try_pause(me);
        if !led {
            assert!(me.must_stop(), "the loser has been asked to stop");
            heap.step_out(me);
            assert_eq!(heap.pauses.get(), 1);
        }
        heap.mutate(me);
        heap.world.leave(me);
        led
    }

    // Never both: the leader waits for the other, which leaves only once its own request has failed.
    check_waits(TWO_THREADS, [[true, false], [false, true]], || {
        let heap = Heap::new();
        let (first, second) = (heap.running(), heap.running());
        let second = spawn_with(&heap, move |heap| request(heap, &second));
        let led = [request(&heap, &first), second.join().unwrap()];
        assert_eq!(heap.pauses.get(), 1);
        led
    });
}
