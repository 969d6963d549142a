//! What happened in the schedule being run, for a model to give as its outcome.
//!
//! Loom sees none of this, so looking adds no ordering and no schedule. It switches threads only just before an
//! operation of its own, so whatever is noted here is one step with the operation before it.

use std::cell::{Cell, RefCell};

use crate::sync::{ThreadId, current_thread};

/// What held a thread up.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Delay {
    Lock,
    /// It spun or slept.
    Wait,
}

// Loom runs all of a model's threads on the test's own, so they share these.
thread_local! {
    static ARRIVALS: RefCell<Vec<ThreadId>> = const { RefCell::new(Vec::new()) };
    static DELAYS: RefCell<Vec<(ThreadId, Delay)>> = const { RefCell::new(Vec::new()) };
    /// Threads that are waiting on a condition variable.
    pub(crate) static ASLEEP: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn reset() {
    ARRIVALS.with_borrow_mut(Vec::clear);
    DELAYS.with_borrow_mut(Vec::clear);
    ASLEEP.set(0);
}

/// Notes that this thread has come to the point that the model is about.
pub(crate) fn arrive() {
    ARRIVALS.with_borrow_mut(|arrivals| arrivals.push(current_thread()));
}

/// Who has arrived since the last call, in order.
pub(crate) fn arrivals() -> Vec<ThreadId> {
    ARRIVALS.take()
}

/// Whether this thread was the first of the [`arrivals`].
pub(crate) fn arrived_first() -> bool {
    arrivals()[0] == current_thread()
}

pub(crate) fn note(delay: Delay) {
    DELAYS.with_borrow_mut(|delays| delays.push((current_thread(), delay)));
}

/// Whether this thread meets with `delay` in `body`.
pub(crate) fn meets(delay: Delay, body: impl FnOnce()) -> bool {
    let before = DELAYS.with_borrow(Vec::len);
    body();
    DELAYS.with_borrow(|delays| delays[before..].contains(&(current_thread(), delay)))
}
