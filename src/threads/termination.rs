//! Work stealing, and knowing when it is over.
//!
//! A worker is *active* while it may hold or make work. Only an active worker pushes, only onto its own
//! deque, and it stays active until that deque is empty. A thief becomes active before it steals, and only
//! while some other worker is. So once the count of active workers is zero, all work is done and the count
//! stays zero. Helpers may therefore join at any time, or never.

use std::time::Duration;

use crate::sync::{AtomicUsize, Deque, Mutex, Ordering, Spin, Stealer, yield_now};

pub(crate) struct WorkPool<T> {
    stealers: Vec<Stealer<T>>,
    unclaimed: Vec<Mutex<Option<Deque<T>>>>,
    active: AtomicUsize,
}

impl<T> WorkPool<T> {
    /// Seat 0 is the leader's. It starts active, and must be worked until `next` gives `None`.
    pub fn new(seats: usize) -> Self {
        let deques: Vec<_> = (0..seats).map(|_| Deque::new_lifo()).collect();
        Self {
            stealers: deques.iter().map(Deque::stealer).collect(),
            unclaimed: deques.into_iter().map(|deque| Mutex::new(Some(deque))).collect(),
            active: AtomicUsize::new(1),
        }
    }

    pub fn seat(&self, index: usize) -> Seat<'_, T> {
        let deque = self.unclaimed[index].lock().take().expect("each seat is taken once");
        Seat { pool: self, deque, index, active: index == 0 }
    }
}

pub(crate) struct Seat<'a, T> {
    pool: &'a WorkPool<T>,
    deque: Deque<T>,
    index: usize,
    active: bool,
}

impl<T> Seat<'_, T> {
    /// Whether a thief would find nothing here.
    pub fn is_bare(&self) -> bool {
        self.deque.is_empty()
    }

    pub fn offer(&self, task: T) {
        debug_assert!(self.active);
        self.deque.push(task);
    }

    /// The next task for a worker that has finished all it held, or `None` when every worker has.
    pub fn next(&mut self) -> Option<T> {
        if let Some(task) = self.deque.pop() {
            return Some(task);
        }
        let WorkPool { stealers, active, .. } = self.pool;
        let mut spin = Spin::new(Duration::MAX);
        loop {
            if std::mem::take(&mut self.active) {
                delay!(GoIdle);
                // Release: pairs with the load below, so that whoever sees zero sees all the work done.
                active.fetch_sub(1, Ordering::Release);
            }
            if active.load(Ordering::Acquire) == 0 {
                return None;
            }
            let mut victims = stealers[self.index + 1..].iter().chain(&stealers[..self.index]);
            if let Some(victim) = victims.find(|victim| !victim.is_empty()) {
                let join = |count| (count != 0).then_some(count + 1);
                // Relaxed: the deque publishes the task, and orders this before its owner sees it gone.
                self.active = active.fetch_update(Ordering::Relaxed, Ordering::Relaxed, join).is_ok();
                delay!(Steal);
                if self.active
                    && let Some(task) = victim.steal().success()
                {
                    rare!(WorkStolen);
                    return Some(task);
                }
            } else if !spin.again() {
                yield_now();
            }
        }
    }
}
