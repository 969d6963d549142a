//! The collector's `sync` module, on loom: as much of it as the protocol files use.

mod deque;

use std::cell::Cell;
use std::time::Duration;

use crate::observe::{ASLEEP, Delay, note};

pub(crate) use deque::{Deque, Stealer};
pub(crate) use loom::sync::MutexGuard;
pub(crate) use loom::sync::atomic::{
    AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};
pub(crate) use loom::thread::{JoinHandle, ThreadId};
// Not loom's: no protocol may rely on a reference count for ordering, and counts multiply the schedules.
pub(crate) use std::sync::{Arc, Weak};

#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        note(Delay::Lock);
        self.0.lock().unwrap()
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap()
    }
}

#[derive(Default)]
pub(crate) struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        note(Delay::Wait);
        ASLEEP.set(ASLEEP.get() + 1);
        let guard = self.0.wait(guard).unwrap();
        ASLEEP.set(ASLEEP.get() - 1);
        guard
    }

    /// Never times out, so a lost wake-up shows as a deadlock rather than a delay.
    pub fn wait_for<'a, T>(&self, guard: MutexGuard<'a, T>, _: Duration) -> (MutexGuard<'a, T>, bool) {
        (self.wait(guard), false)
    }

    #[allow(dead_code, reason = "no model forks")]
    pub fn forget_waiters(&self, child: &Child) {
        match *child {}
    }

    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// No model forks.
pub(crate) enum Child {}

impl Child {
    #[allow(dead_code, reason = "no model forks")]
    pub fn forget(&self, _: &mut Option<JoinHandle<()>>) -> bool {
        match *self {}
    }
}

thread_local! {
    /// How long a `Spin` lasts. Loom runs all of a model's threads on the test's own, so they share this.
    pub(crate) static SPIN_ROUNDS: Cell<usize> = const { Cell::new(0) };
    /// Yields so far in the schedule being run.
    pub(crate) static YIELDS: Cell<usize> = const { Cell::new(0) };
    /// How many more of the heap's own threads the system will start, and how many have yet to end.
    pub(crate) static THREADS_LEFT: Cell<usize> = const { Cell::new(0) };
    pub(crate) static THREADS_RUNNING: Cell<usize> = const { Cell::new(0) };
}

/// Two idle workers can yield to each other for ever while a third holds the work, and loom would try every
/// length of that. So past this many yields a schedule runs to its end without branching.
const EXPLORED_YIELDS: usize = 6;

pub(crate) fn yield_now() {
    if YIELDS.replace(YIELDS.get() + 1) == EXPLORED_YIELDS {
        loom::skip_branch();
    }
    loom::thread::yield_now();
}

/// Counts rounds instead of time, since loom must be able to replay a schedule.
pub(crate) struct Spin(usize);

impl Spin {
    pub fn new(_: Duration) -> Self {
        Self(SPIN_ROUNDS.get())
    }

    pub fn again(&mut self) -> bool {
        if self.0 == 0 {
            return false;
        }
        self.0 -= 1;
        note(Delay::Wait);
        loom::thread::yield_now();
        true
    }
}

pub(crate) fn spawn(_: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    THREADS_LEFT.set(THREADS_LEFT.get().checked_sub(1).ok_or(std::io::ErrorKind::WouldBlock)?);
    THREADS_RUNNING.set(THREADS_RUNNING.get() + 1);
    Ok(loom::thread::spawn(|| {
        body();
        THREADS_RUNNING.set(THREADS_RUNNING.get() - 1);
    }))
}

pub(crate) fn current_thread() -> ThreadId {
    loom::thread::current().id()
}

pub(crate) fn join_unless_current(thread: JoinHandle<()>) {
    if thread.thread().id() != current_thread() {
        thread.join().unwrap();
    }
}

/// Lets the panic through, so that it fails one model and not the whole run.
pub(crate) struct AbortOnPanic;

impl AbortOnPanic {
    pub fn run<R>(body: impl FnOnce() -> R) -> R {
        body()
    }
}
