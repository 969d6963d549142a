//! A job borrows from its leader's stack, so all that helpers do must fall within `run`.

use crate::harness::{EITHER, Latch, Witness, check_waits, combinations, spawn_with};
use crate::observe::{ASLEEP, arrivals, arrive};
use crate::shipped::gang::Gang;
use crate::sync::{Arc, THREADS_RUNNING, ThreadId, current_thread};

/// Bounds on preemptions: without them, the locks give more schedules than a test can run.
const TWO_THREADS: Option<usize> = Some(4);
const THREE_THREADS: Option<usize> = Some(2);

/// Runs a job that writes to its seat. The leader writes to every seat before and after, so a helper that
/// is early or late, or shares a seat, races. Returns the helpers that came.
fn run_job(gang: &Gang) -> Vec<ThreadId> {
    // Leaked, so that a late helper finds a witness and not freed memory.
    let seats: &'static [Witness] = Vec::leak((0..gang.size()).map(|_| Witness::default()).collect());
    let job = Box::leak(Box::new(move |seat: usize| {
        seats[seat].bump();
        arrive();
    }));
    seats.iter().for_each(Witness::bump);
    gang.run(job, || seats[0].bump());
    seats.iter().for_each(Witness::bump);
    assert!(seats.iter().all(|seat| seat.get() <= 3), "a seat was taken twice");
    arrivals()
}

#[test]
fn a_helper_serves_two_jobs_and_shuts_down() {
    check_waits(TWO_THREADS, combinations(&[0, 1]), || {
        let gang = Gang::new(2);
        let helpers = [run_job(&gang).len(), run_job(&gang).len()];
        gang.shut_down();
        helpers
    });
}

#[test]
fn two_helpers_take_different_seats_and_shut_down() {
    #[derive(Clone, Debug, PartialEq)]
    enum Seated {
        Nobody,
        One,
        OneTwice,
        Both,
    }

    check_waits(THREE_THREADS, [Seated::Nobody, Seated::One, Seated::OneTwice, Seated::Both], || {
        let gang = Gang::new(3);
        let helpers = run_job(&gang);
        gang.shut_down();
        match helpers[..] {
            [] => Seated::Nobody,
            [_] => Seated::One,
            [first, second] if first == second => Seated::OneTwice,
            _ => Seated::Both,
        }
    });
}

/// If the leader misses the mutator it also starts a thread, and the two compete for the one seat.
#[test]
fn a_stopped_mutator_stands_by() {
    // Whether a thread was started, and whether the seat, if anybody took it, went to the mutator.
    let expected =
        [(false, None), (false, Some(true)), (true, None), (true, Some(true)), (true, Some(false))];
    check_waits(Some(3), expected, || {
        let gang = Arc::new(Gang::new(2));
        let mutator = spawn_with(&gang, |gang| gang.stand_by(|| gang.help()));
        let seated = run_job(&gang).first().map(|&helper| helper == mutator.thread().id());
        mutator.join().unwrap();
        assert_eq!(gang.standing_by(), 0);
        let started = THREADS_RUNNING.get() != 0;
        gang.shut_down();
        (started, seated)
    });
}

/// The leader needs its helper here, so a helper that sleeps through a job is a deadlock. The outcome is
/// whether it was asleep before the second.
#[test]
fn a_sleeping_helper_is_woken() {
    check_waits(TWO_THREADS, EITHER, || {
        let gang = Gang::new(2);
        let [_, asleep] = [(); 2].map(|()| {
            let asleep = ASLEEP.get() != 0;
            let arrived = Latch::default();
            gang.run(&|_| arrived.open(), || arrived.wait());
            asleep
        });
        gang.shut_down();
        asleep
    });
}

/// The outcome is how many the leader did.
#[test]
fn for_each_does_each_index_once() {
    check_waits(TWO_THREADS, 0..=3, || {
        let gang = Gang::new(2);
        let done: [Witness; 3] = Default::default();
        gang.for_each(done.len(), |index| {
            done[index].bump();
            arrive();
        });
        assert!(done.iter().all(|index| index.get() == 1));
        gang.shut_down();
        arrivals().into_iter().filter(|&thread| thread == current_thread()).count()
    });
}
