//! Whoever is told that the work is over sees every task done exactly once, whenever helpers arrive.

use crate::harness::{Witness, check, check_waits, spawn_with};
use crate::shipped::crew::{Crew, Worker};
use crate::shipped::gang::Gang;
use crate::shipped::termination::{Seat, WorkPool};
use crate::sync::Arc;

/// For each task, the tasks that it makes. Task 0 is the root.
type Graph = &'static [&'static [usize]];

const CHAIN: Graph = &[&[1], &[]];
const TREE: Graph = &[&[1, 2], &[3], &[], &[]];

struct Trace {
    graph: Graph,
    pool: WorkPool<usize>,
    /// Written when a task is made, and again when it is done.
    tasks: Vec<Witness>,
}

impl Trace {
    fn new(graph: Graph, seats: usize) -> Arc<Self> {
        let tasks = graph.iter().map(|_| Witness::default()).collect();
        Arc::new(Self { graph, pool: WorkPool::new(seats), tasks })
    }

    fn offer(&self, seat: &Seat<'_, usize>, task: usize) {
        self.tasks[task].bump();
        seat.offer(task);
    }

    fn work(&self, index: usize) {
        let mut seat = self.pool.seat(index);
        if index == 0 {
            self.offer(&seat, 0);
        }
        while let Some(task) = seat.next() {
            self.tasks[task].bump();
            self.graph[task].iter().for_each(|&child| self.offer(&seat, child));
        }
        // Before any join, so that only the protocol orders these reads.
        assert!(self.tasks.iter().all(|task| task.get() == 2));
    }
}

// Idle workers spin, so every model with a helper needs a bound on preemptions.
fn trace(preemptions: usize, graph: Graph, seats: usize, helpers: usize) {
    check(Some(preemptions), move || {
        let trace = Trace::new(graph, seats);
        let helpers: Vec<_> = (1..=helpers).map(|seat| spawn_with(&trace, move |t| t.work(seat))).collect();
        trace.work(0);
        helpers.into_iter().for_each(|helper| helper.join().unwrap());
    });
}

#[test]
fn one_thief() {
    trace(3, TREE, 2, 1);
}

#[test]
fn two_thieves() {
    // The switches at yields are free, so even one preemption gives many schedules.
    trace(1, TREE, 3, 2);
}

#[test]
fn one_helper_of_two_is_absent() {
    trace(4, CHAIN, 3, 1);
}

#[test]
fn a_helper_arrives_after_the_end() {
    check(None, || {
        let trace = Trace::new(TREE, 2);
        trace.work(0);
        spawn_with(&trace, |trace| trace.work(1)).join().unwrap();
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

#[test]
fn a_crew_drains_alone_and_then_with_the_gang() {
    check_waits(Some(3), || {
        let gang = Gang::new(2);
        let items: [Witness; ITEMS] = Default::default();
        let make = || Counter { items: &items, held: Vec::new(), shared: false, done_shared: 0 };
        let mut crew = Crew::new(&gang, &make);
        crew.leader.accept((0..ITEMS).collect());
        crew.drain();
        assert!(items.iter().all(|item| item.get() == 1));
        let done_shared: usize = crew.into_workers().map(|worker| worker.done_shared).sum();
        assert_ne!(done_shared, 0, "the leader never called the gang: raise ITEMS");
        gang.shut_down();
    });
}
