//! Draining a graph of work: alone while it is small, then with the gang.

use super::Gang;
use super::termination::{Seat, WorkPool};
use crate::sync::Mutex;

/// Steps that the leader takes alone: about as long as a sleeping helper takes to wake.
const SOLO_STEPS: usize = 12;

/// One thread's share of a trace. It keeps its work private, and gives some away when asked.
pub(crate) trait Worker: Send {
    type Task: Send;
    /// What the trace spans are called.
    const PHASE: &'static str;

    fn accept(&mut self, task: Self::Task);

    /// Does a few microseconds of work. False once none is left here.
    fn step(&mut self) -> bool;

    /// Gives away about half of the work held, if it can be divided.
    fn split(&mut self) -> Option<Self::Task>;

    /// Says whether other workers may be running.
    fn set_shared(&mut self, shared: bool);
}

/// The workers of one pause. Helpers' state is made on demand and kept between drains.
pub(crate) struct Crew<'a, W> {
    pub leader: W,
    helpers: Vec<Mutex<Option<W>>>,
    make: &'a (dyn Fn() -> W + Sync),
    gang: &'a Gang,
}

impl<'a, W: Worker> Crew<'a, W> {
    pub fn new(gang: &'a Gang, make: &'a (dyn Fn() -> W + Sync)) -> Self {
        Self { leader: make(), helpers: Vec::new(), make, gang }
    }

    /// Works until all that the leader holds, and all that comes of it, is done.
    pub fn drain(&mut self) {
        let parent = tracing::Span::current();
        let _span = tracing::debug_span!("work", phase = W::PHASE, worker = 0).entered();
        self.leader.set_shared(false);
        let mut steps = 0;
        while self.leader.step() {
            steps += 1;
            if steps >= SOLO_STEPS
                && self.gang.size() > 1
                && let Some(task) = self.leader.split()
            {
                return self.drain_together(task, &parent);
            }
        }
    }

    fn drain_together(&mut self, first: W::Task, parent: &tracing::Span) {
        let Self { leader, helpers, make, gang } = self;
        helpers.resize_with(gang.size() - 1, || Mutex::new(None));
        let pool = WorkPool::new(gang.size());
        let seat = pool.seat(0);
        seat.offer(first);
        let help = |index: usize| {
            let _span =
                tracing::debug_span!(parent: parent, "work", phase = W::PHASE, worker = index).entered();
            work(helpers[index - 1].lock().get_or_insert_with(*make), pool.seat(index));
        };
        gang.run(&help, || work(leader, seat));
    }

    pub fn for_each(&mut self, mut visit: impl FnMut(&mut W)) {
        visit(&mut self.leader);
        self.helpers.iter().for_each(|helper| helper.lock().iter_mut().for_each(&mut visit));
    }

    /// The leader, then each helper that took part.
    pub fn into_workers(self) -> impl Iterator<Item = W> {
        std::iter::once(self.leader).chain(self.helpers.into_iter().filter_map(Mutex::into_inner))
    }
}

fn work<W: Worker>(worker: &mut W, mut seat: Seat<'_, W::Task>) {
    worker.set_shared(true);
    loop {
        while worker.step() {
            if seat.is_bare()
                && let Some(task) = worker.split()
            {
                seat.offer(task);
            }
        }
        match seat.next() {
            Some(task) => worker.accept(task),
            None => return,
        }
    }
}
