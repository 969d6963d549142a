//! Running a model, and observing happens-before.

use loom::cell::UnsafeCell;

use crate::sync::{Arc, Condvar, JoinHandle, Mutex, SPIN_ROUNDS, THREADS_LEFT, THREADS_RUNNING, YIELDS};

/// Explores every schedule with at most this many preemptions, or all of them for `None`.
pub(crate) fn check(preemptions: Option<usize>, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    // `LOOM_MAX_PREEMPTIONS` overrides the bound, for a deeper run.
    builder.preemption_bound = builder.preemption_bound.or(preemptions);
    builder.check(move || {
        YIELDS.set(0);
        THREADS_LEFT.set(usize::MAX);
        THREADS_RUNNING.set(0);
        model();
    });
}

/// Checks once with waiters that sleep at once, and once with waiters that spin first.
pub(crate) fn check_waits(preemptions: Option<usize>, model: impl Fn() + Copy + Send + Sync + 'static) {
    for rounds in [0, 2] {
        SPIN_ROUNDS.set(rounds);
        check(preemptions, model);
    }
}

pub(crate) fn spawn_with<S: Send + Sync + 'static, R: Send + 'static>(
    shared: &Arc<S>,
    body: impl FnOnce(&S) -> R + Send + 'static,
) -> JoinHandle<R> {
    let shared = Arc::clone(shared);
    loom::thread::spawn(move || body(&shared))
}

/// Plain memory. Loom fails the model unless each write is ordered with every other access.
#[derive(Default)]
pub(crate) struct Plain<T>(UnsafeCell<T>);

// SAFETY: loom runs one thread at a time, and panics before an access that would race.
unsafe impl<T: Send> Sync for Plain<T> {}

impl<T: Copy> Plain<T> {
    #[track_caller]
    pub fn get(&self) -> T {
        // SAFETY: as for `Sync`.
        self.0.with(|value| unsafe { *value })
    }

    #[track_caller]
    pub fn replace(&self, new: T) -> T {
        // SAFETY: as for `Sync`.
        self.0.with_mut(|value| unsafe { value.replace(new) })
    }
}

/// Counts its writes.
pub(crate) type Witness = Plain<usize>;

impl Witness {
    #[track_caller]
    pub fn bump(&self) {
        self.replace(self.get() + 1);
    }
}

/// Something to wait for. If it never comes, loom reports a deadlock.
#[derive(Default)]
pub(crate) struct Latch {
    open: Mutex<bool>,
    opened: Condvar,
}

impl Latch {
    pub fn open(&self) {
        *self.open.lock() = true;
        self.opened.notify_all();
    }

    pub fn is_open(&self) -> bool {
        *self.open.lock()
    }

    pub fn wait(&self) {
        let mut open = self.open.lock();
        while !*open {
            open = self.opened.wait(open);
        }
    }
}

/// How a model's schedules came out. It shows that they reach each side of the race that the model is about.
pub(crate) struct Outcomes<T>(Arc<std::sync::Mutex<Vec<T>>>);

impl<T: PartialEq + std::fmt::Debug> Outcomes<T> {
    /// Fails unless `explore` records all of these, and no others.
    pub fn expect(expected: impl Into<Vec<T>>, explore: impl FnOnce(Self)) {
        let (expected, seen) = (expected.into(), Arc::default());
        explore(Self(Arc::clone(&seen)));
        let seen = seen.lock().unwrap();
        let same = seen.len() == expected.len() && seen.iter().all(|outcome| expected.contains(outcome));
        assert!(same, "the schedules gave {seen:?}, not {expected:?}");
    }

    pub fn record(&self, outcome: T) {
        let mut seen = self.0.lock().unwrap();
        if !seen.contains(&outcome) {
            seen.push(outcome);
        }
    }
}
