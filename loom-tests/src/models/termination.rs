//! Whoever is told that the work is over sees every task done exactly once, whenever helpers arrive.

use crate::harness::{EITHER, Witness, check, check_sequence, check_waits, combinations, spawn_with};
use crate::shipped::crew::{Crew, Worker};
use crate::shipped::gang::Gang;
use crate::shipped::termination::{Seat, WorkPool};
use crate::sync::{Arc, yield_now};

/// For each task, the tasks that it makes. Task 0 is the root.
type Graph = &'static [&'static [usize]];

const CHAIN: Graph = &[&[1], &[]];
const TREE: Graph = &[&[1, 2], &[3], &[], &[]];

struct Trace {
    graph: Graph,
    pool: WorkPool<usize>,
    /// Written when a task is made, and again when it is done.
    tasks: Vec<Witness>,
    /// This worker yields after its first task, while what that made is there to steal.
    slow_seat: Option<usize>,
}

impl Trace {
    fn new(graph: Graph, seats: usize) -> Self {
        let tasks = graph.iter().map(|_| Witness::default()).collect();
        Self { graph, pool: WorkPool::new(seats), tasks, slow_seat: None }
    }

    fn offer(&self, seat: &Seat<'_, usize>, task: usize) {
        self.tasks[task].bump();
        seat.offer(task);
    }

    /// Returns how many tasks it did.
    fn work(&self, index: usize) -> usize {
        let mut done = 0;
        let mut seat = self.pool.seat(index);
        if index == 0 {
            self.offer(&seat, 0);
        }
        while let Some(task) = seat.next() {
            done += 1;
            self.tasks[task].bump();
            self.graph[task].iter().for_each(|&child| self.offer(&seat, child));
            if self.slow_seat == Some(index) && done == 1 {
                yield_now();
            }
        }
        // Before any join, so that only the protocol orders these reads.
        assert!(self.tasks.iter().all(|task| task.get() == 2));
        done
    }
}

/// Returns how many tasks each helper did. Idle workers spin, so a model of this needs a bound on preemptions.
fn trace<const HELPERS: usize>(trace: Trace) -> [usize; HELPERS] {
    let trace = Arc::new(trace);
    let helpers = std::array::from_fn(|index| spawn_with(&trace, move |trace| trace.work(index + 1)));
    trace.work(0);
    helpers.map(|helper| helper.join().unwrap())
}

#[test]
fn one_thief() {
    check(Some(3), 0..=TREE.len(), || trace::<1>(Trace::new(TREE, 2))[0]);
}

#[test]
fn two_thieves() {
    // The switches at yields are free, so even one preemption gives many schedules.
    check(Some(1), [None, Some(0), Some(1)], || {
        trace::<2>(Trace::new(TREE, 3)).iter().position(|&stolen| stolen != 0)
    });
}

/// With one preemption and no slow worker, two thieves never both get a task.
#[test]
fn a_thief_is_robbed() {
    check(Some(1), combinations(&EITHER), || {
        trace::<2>(Trace { slow_seat: Some(2), ..Trace::new(CHAIN, 3) }).map(|stolen| stolen != 0)
    });
}

#[test]
fn one_helper_of_two_is_absent() {
    check(Some(4), 0..=CHAIN.len(), || trace::<1>(Trace::new(CHAIN, 3))[0]);
}

#[test]
fn a_helper_arrives_after_the_end() {
    check_sequence(|| {
        let trace = Arc::new(Trace::new(TREE, 2));
        trace.work(0);
        assert_eq!(spawn_with(&trace, |trace| trace.work(1)).join().unwrap(), 0);
    });
}

/// Enough to outlast the steps that the leader takes alone.
const ITEMS: usize = 28;

struct Counter<'a> {
    items: &'a [Witness],
    held: Vec<usize>,
    shared: bool,
    done_shared: usize,
}

impl Worker for Counter<'_> {
    type Task = Vec<usize>;
    const PHASE: &'static str = "model";

    fn accept(&mut self, task: Vec<usize>) {
        self.held.extend(task);
    }

    fn step(&mut self) -> bool {
        let Some(item) = self.held.pop() else { return false };
        self.items[item].bump();
        self.done_shared += usize::from(self.shared);
        true
    }

    fn split(&mut self) -> Option<Vec<usize>> {
        (self.held.len() > 1).then(|| self.held.split_off(self.held.len() / 2))
    }

    fn set_shared(&mut self, shared: bool) {
        self.shared = shared;
    }
}

/// The outcome is whether the helper did any item.
#[test]
fn a_crew_drains_alone_and_then_with_the_gang() {
    check_waits(Some(3), EITHER, || {
        let gang = Gang::new(2);
        let items: [Witness; ITEMS] = Default::default();
        let make = || Counter { items: &items, held: Vec::new(), shared: false, done_shared: 0 };
        let mut crew = Crew::new(&gang, &make);
        crew.leader.accept((0..ITEMS).collect());
        crew.drain();
        assert!(items.iter().all(|item| item.get() == 1));
        let done_shared: Vec<_> = crew.into_workers().map(|worker| worker.done_shared).collect();
        assert_ne!(done_shared.iter().sum::<usize>(), 0, "the leader never called the gang: raise ITEMS");
        gang.shut_down();
        done_shared[1..].iter().any(|&done| done != 0)
    });
}
