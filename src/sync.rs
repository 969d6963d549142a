//! Atomics, locks and deques. All shared state goes through here, so that `loom-tests` can compile
//! the protocol files against its own version of this module.

use std::cell::UnsafeCell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

pub(crate) use crossbeam_deque::{Stealer, Worker as Deque};
pub(crate) use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};
pub(crate) use std::sync::{Arc, MutexGuard, PoisonError, RwLock, RwLockWriteGuard, Weak};
pub(crate) use std::thread::{JoinHandle, ThreadId, yield_now};

/// A mutex without poisoning: a panic inside the collector aborts, so no broken state is ever seen.
#[derive(Debug, Default)]
pub struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    /// It starts unlocked.
    pub fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    /// Waits until no other thread holds it.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Condvar(UnsafeCell<std::sync::Condvar>);

// SAFETY: only `forget_waiters` writes to the cell, in a process with one thread.
unsafe impl Sync for Condvar {}
impl std::panic::RefUnwindSafe for Condvar {}

impl Condvar {
    fn get(&self) -> &std::sync::Condvar {
        // SAFETY: see `Sync`.
        unsafe { &*self.0.get() }
    }

    /// Some systems would otherwise hand notifications to waiters that a fork left behind.
    pub fn forget_waiters(&self, _: &Child) {
        // SAFETY: no other thread exists, and this one is not waiting.
        unsafe { self.0.get().write(Default::default()) };
    }

    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.get().wait(guard).unwrap_or_else(PoisonError::into_inner)
    }

    /// Also says whether the time ran out.
    pub fn wait_for<'a, T>(&self, guard: MutexGuard<'a, T>, time: Duration) -> (MutexGuard<'a, T>, bool) {
        let (guard, result) = self.get().wait_timeout(guard, time).unwrap_or_else(PoisonError::into_inner);
        (guard, result.timed_out())
    }

    pub fn notify_one(&self) {
        self.get().notify_one();
    }

    pub fn notify_all(&self) {
        self.get().notify_all();
    }
}

/// Proof that this is the child of a fork, and that the thread that forked is still its only one.
pub(crate) struct Child(());

impl Child {
    /// # Safety
    /// That is so for as long as the result lives.
    pub unsafe fn new() -> Self {
        // Relaxed: there is no other thread.
        STARTING.store(0, Ordering::Relaxed);
        Self(())
    }

    /// Lets go of a thread that the fork left behind, and says whether there was one.
    pub fn forget(&self, thread: &mut Option<JoinHandle<()>>) -> bool {
        let gone = thread.take_if(|thread| thread.thread().id() != current_thread());
        // Joining or detaching it could hit a new thread that has reused its stack.
        gone.map(std::mem::forget).is_some()
    }
}

/// Holds a one-byte lock inside an object. It is never held across a safepoint, so never for long.
pub(crate) struct SpinGuard<'a>(&'a AtomicBool);

impl<'a> SpinGuard<'a> {
    #[inline]
    pub fn lock(locked: &'a AtomicBool) -> Self {
        // Acquire: pairs with the release in `drop`.
        while locked.swap(true, Ordering::Acquire) {
            yield_now();
        }
        Self(locked)
    }
}

impl Drop for SpinGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}

/// Counts occurrences, so that a waiter misses none that came after it last looked.
#[derive(Default)]
pub(crate) struct Event {
    count: Mutex<u64>,
    signalled: Condvar,
}

impl Event {
    pub fn count(&self) -> u64 {
        *self.count.lock()
    }

    pub fn signal(&self) {
        *self.count.lock() += 1;
        self.signalled.notify_all();
    }

    pub fn hold_for_fork(&self) -> impl FnOnce(&Child) {
        let count = self.count.lock();
        move |child| {
            self.signalled.forget_waiters(child);
            drop(count);
        }
    }

    /// Waits for the count to pass `seen`, for at most `time`. It may return early.
    pub fn wait(&self, seen: u64, time: Duration) {
        let count = self.count.lock();
        if *count == seen {
            drop(self.signalled.wait_for(count, time));
        }
    }
}

/// A bounded busy wait, for events that usually come sooner than a sleeping thread wakes.
pub(crate) struct Spin {
    started: Instant,
    limit: Duration,
}

impl Spin {
    /// Past this the wait naps. If the awaited thread shares this core, the scheduler may ignore yields for a
    /// whole time slice, which is several milliseconds.
    const YIELDING: Duration = Duration::from_micros(100);

    pub fn new(limit: Duration) -> Self {
        Self { started: Instant::now(), limit }
    }

    /// Lets other threads run for a moment. False when it is time to sleep until woken.
    pub fn again(&mut self) -> bool {
        let waited = self.started.elapsed();
        if waited < Self::YIELDING {
            yield_now()
        } else {
            std::thread::sleep(Duration::from_micros(1))
        }
        waited < self.limit
    }
}

/// Threads that have yet to reach their bodies. On the way they take a process-wide lock of the standard library,
/// and if a fork left that locked, the child could start no thread.
static STARTING: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn await_starts() {
    let mut spin = Spin::new(Duration::MAX);
    // Acquire: pairs with `spawn`.
    while STARTING.load(Ordering::Acquire) != 0 && spin.again() {}
}

pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    fault!(StartThread, return Err(std::io::ErrorKind::WouldBlock.into()));
    STARTING.fetch_add(1, Ordering::Relaxed);
    // Release: pairs with `await_starts`.
    let started = || _ = STARTING.fetch_sub(1, Ordering::Release);
    let run = move || {
        started();
        body();
    };
    let builder = std::thread::Builder::new().name(name.to_owned());
    crate::os::without_signals(|| builder.spawn(with_these_hooks!(run))).inspect_err(|_| started())
}

pub(crate) fn current_thread() -> ThreadId {
    std::thread::current().id()
}

/// User code on one of the heap's own threads may be what drops the heap.
pub(crate) fn join_unless_current(thread: JoinHandle<()>) {
    if thread.thread().id() != current_thread() {
        thread.join().expect("the heap's threads catch or abort on panics");
    }
}

/// Runs the embedder's code, whose panic the hook has reported and must not stop the collector.
pub(crate) fn survive_panic(body: impl FnOnce()) {
    let mut result = catch_unwind(AssertUnwindSafe(body));
    // Dropping a payload can panic too.
    while let Err(payload) = result {
        result = catch_unwind(AssertUnwindSafe(|| drop(payload)));
    }
}

/// Aborts the process if dropped by a panic. A half-moved heap cannot be unwound through, and other
/// threads would wait for ever on the one that panicked.
pub(crate) struct AbortOnPanic(());

impl AbortOnPanic {
    pub fn run<R>(body: impl FnOnce() -> R) -> R {
        let guard = Self(());
        let result = body();
        std::mem::forget(guard);
        result
    }
}

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        let _ = writeln!(
            std::io::stderr(),
            "coppice-gc: panic during a collection, so the heap is inconsistent: aborting"
        );
        std::process::abort();
    }
}
