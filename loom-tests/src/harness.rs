//! Running a model, and observing happens-before.

use loom::cell::UnsafeCell;

use crate::sync::{Arc, JoinHandle, SPIN_ROUNDS, YIELDS};

/// Explores every schedule with at most this many preemptions, or all of them for `None`.
pub(crate) fn check(preemptions: Option<usize>, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    // `LOOM_MAX_PREEMPTIONS` overrides the bound, for a deeper run.
    builder.preemption_bound = builder.preemption_bound.or(preemptions);
    builder.check(move || {
        YIELDS.set(0);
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
pub(crate) struct Witness(UnsafeCell<usize>);

// SAFETY: loom runs one thread at a time, and panics before an access that would race.
unsafe impl Sync for Witness {}

impl Witness {
    #[track_caller]
    pub fn get(&self) -> usize {
        // SAFETY: as for `Sync`.
        self.0.with(|value| unsafe { *value })
    }

    #[track_caller]
    pub fn bump(&self) {
        // SAFETY: as for `Sync`.
        self.0.with_mut(|value| unsafe { *value += 1 });
    }
}
