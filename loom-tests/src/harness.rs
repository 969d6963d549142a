//! Running a model, and observing happens-before.

use std::fmt::Debug;

use loom::cell::UnsafeCell;

use crate::observe;
use crate::sync::{Arc, Condvar, JoinHandle, Mutex, SPIN_ROUNDS, THREADS_LEFT, THREADS_RUNNING, YIELDS};

/// What a model returns: how the race that it is about came out in one schedule.
pub(crate) trait Outcome: Clone + PartialEq + Debug + Send + 'static {}

impl<T: Clone + PartialEq + Debug + Send + 'static> Outcome for T {}

pub(crate) const EITHER: [bool; 2] = [false, true];

/// Every way to give each of `N` threads one of the `choices`.
pub(crate) fn combinations<T: Copy, const N: usize>(choices: &[T]) -> impl Iterator<Item = [T; N]> {
    let base = choices.len();
    (0..base.pow(N as u32))
        .map(move |number| std::array::from_fn(|at| choices[number / base.pow(at as u32) % base]))
}

/// Returns each schedule's outcome, once, and the number of schedules.
fn explore<T: Outcome>(
    preemptions: Option<usize>,
    model: impl Fn() -> T + Send + Sync + 'static,
) -> (Vec<T>, usize) {
    let mut builder = loom::model::Builder::new();
    // `LOOM_MAX_PREEMPTIONS` overrides the bound, for a deeper run.
    builder.preemption_bound = builder.preemption_bound.or(preemptions);
    let found = Arc::new(std::sync::Mutex::new((Vec::new(), 0)));
    let record = Arc::clone(&found);
    #[expect(clippy::disallowed_methods, reason = "this is the harness")]
    builder.check(move || {
        YIELDS.set(0);
        THREADS_LEFT.set(usize::MAX);
        THREADS_RUNNING.set(0);
        observe::reset();
        let outcome = model();
        let (outcomes, schedules) = &mut *record.lock().unwrap();
        *schedules += 1;
        if !outcomes.contains(&outcome) {
            outcomes.push(outcome);
        }
    });
    std::mem::take(&mut *found.lock().unwrap())
}

/// Explores every schedule with at most this many preemptions, or all of them for `None`. Fails unless they
/// give all of the `expected` outcomes, and no other.
///
/// Loom can leave a race out. It remembers only a word's last access, so a thread that loads a word and then
/// writes it hides an earlier load by another. Let the writer run first, on the model's own thread, or
/// use [`check_turns`].
#[track_caller]
pub(crate) fn check<T: Outcome>(
    preemptions: Option<usize>,
    expected: impl IntoIterator<Item = T>,
    model: impl Fn() -> T + Send + Sync + 'static,
) {
    compare(&explore(preemptions, model).0, &Vec::from_iter(expected));
}

/// For `N` threads that all load a word and then write it. The model is told which to start first, for [`race`],
/// and each gets a turn, since loom would never let that one's load come after the others' writes.
#[track_caller]
pub(crate) fn check_turns<T: Outcome, const N: usize>(
    preemptions: Option<usize>,
    expected: impl IntoIterator<Item = [T; N]>,
    model: impl Fn(usize) -> [T; N] + Copy + Send + Sync + 'static,
) {
    let seen: Vec<_> = (0..N).flat_map(|first| explore(preemptions, move || model(first)).0).collect();
    compare(&seen, &Vec::from_iter(expected));
}

#[track_caller]
fn compare<T: Outcome>(seen: &[T], expected: &[T]) {
    assert!(expected.iter().any(|outcome| *outcome != expected[0]), "a race has at least two outcomes");
    let missed: Vec<_> = expected.iter().filter(|outcome| !seen.contains(outcome)).collect();
    let others: Vec<_> = seen.iter().filter(|outcome| !expected.contains(outcome)).collect();
    assert!(missed.is_empty() && others.is_empty(), "never reached: {missed:?}; not expected: {others:?}");
}

/// Checks once with waiters that sleep at once, and once with waiters that spin first.
#[track_caller]
pub(crate) fn check_waits<T: Outcome>(
    preemptions: Option<usize>,
    expected: impl IntoIterator<Item = T>,
    model: impl Fn() -> T + Copy + Send + Sync + 'static,
) {
    let expected = Vec::from_iter(expected);
    for rounds in [0, 2] {
        println!("waiters spin for {rounds} rounds");
        SPIN_ROUNDS.set(rounds);
        check(preemptions, expected.clone(), model);
    }
}

/// For a model that has no race, and so no outcomes to name. Fails if it has a second schedule.
#[track_caller]
pub(crate) fn check_sequence(model: impl Fn() + Send + Sync + 'static) {
    assert_eq!(explore(None, model).1, 1, "the model has a race: name its outcomes to `check`");
}

pub(crate) fn spawn_with<S: Send + Sync + 'static, R: Send + 'static>(
    shared: &Arc<S>,
    body: impl FnOnce(&S) -> R + Send + 'static,
) -> JoinHandle<R> {
    let shared = Arc::clone(shared);
    loom::thread::spawn(move || body(&shared))
}

/// Runs `body` on `N` threads, with their numbers, and waits for all. They are started from the `first` on.
pub(crate) fn race<S: Send + Sync + 'static, R: Send + 'static, const N: usize>(
    first: usize,
    shared: &Arc<S>,
    body: impl Fn(&S, usize) -> R + Copy + Send + 'static,
) -> [R; N] {
    let mut threads =
        std::array::from_fn(|at| spawn_with(shared, move |shared| body(shared, (first + at) % N)));
    threads.rotate_right(first);
    threads.map(|thread| thread.join().unwrap())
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

#[test]
#[should_panic(expected = "never reached: [true]")]
fn an_outcome_that_no_schedule_gives_fails() {
    check(None, EITHER, || false);
}

#[test]
#[should_panic(expected = "at least two outcomes")]
fn one_outcome_is_too_few() {
    check(None, [(), ()], || {});
}

#[test]
#[should_panic(expected = "the model has a race")]
fn a_race_is_no_sequence() {
    check_sequence(|| {
        let latch = Arc::new(Latch::default());
        let opener = spawn_with(&latch, Latch::open);
        latch.wait();
        opener.join().unwrap();
    });
}
