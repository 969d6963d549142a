//! A job borrows from its leader's stack, so all that helpers do must fall within `run`.

use crate::harness::{Latch, Witness, check_waits, spawn_with};
use crate::shipped::gang::Gang;
use crate::sync::Arc;

/// Bounds on preemptions: without them, the locks give more schedules than a test can run.
const TWO_THREADS: Option<usize> = Some(4);
const THREE_THREADS: Option<usize> = Some(2);

/// Runs a job that writes to its seat. The leader writes to every seat before and after, so a helper that
/// is early or late, or shares a seat, races.
fn run_job(gang: &Gang) {
    // Leaked, so that a late helper finds a witness and not freed memory.
    let seats: &'static [Witness] = Vec::leak((0..gang.size()).map(|_| Witness::default()).collect());
    let job = Box::leak(Box::new(move |seat: usize| seats[seat].bump()));
    seats.iter().for_each(Witness::bump);
    gang.run(job, || seats[0].bump());
    seats.iter().for_each(Witness::bump);
    assert!(seats.iter().all(|seat| seat.get() <= 3), "a seat was taken twice");
}

#[test]
fn a_helper_serves_two_jobs_and_shuts_down() {
    check_waits(TWO_THREADS, || {
        let gang = Gang::new(2);
        run_job(&gang);
        run_job(&gang);
        gang.shut_down();
    });
}

#[test]
fn two_helpers_take_different_seats_and_shut_down() {
    check_waits(THREE_THREADS, || {
        let gang = Gang::new(3);
        run_job(&gang);
        gang.shut_down();
    });
}

/// If the leader misses the mutator it also starts a thread, and the two compete for the one seat.
#[test]
fn a_stopped_mutator_stands_by() {
    check_waits(Some(3), || {
        let gang = Arc::new(Gang::new(2));
        let mutator = spawn_with(&gang, |gang| gang.stand_by(|| gang.help()));
        run_job(&gang);
        mutator.join().unwrap();
        assert_eq!(gang.standing_by(), 0);
        gang.shut_down();
    });
}

/// The leader needs its helper here, so a helper that sleeps through a job is a deadlock.
#[test]
fn a_sleeping_helper_is_woken() {
    check_waits(TWO_THREADS, || {
        let gang = Gang::new(2);
        for _ in 0..2 {
            let arrived = Latch::default();
            gang.run(&|_| arrived.open(), || arrived.wait());
        }
        gang.shut_down();
    });
}

#[test]
fn for_each_does_each_index_once() {
    check_waits(TWO_THREADS, || {
        let gang = Gang::new(2);
        let done: [Witness; 3] = Default::default();
        gang.for_each(done.len(), |index| done[index].bump());
        assert!(done.iter().all(|index| index.get() == 1));
        gang.shut_down();
    });
}
