//! Cooperative safepoints.
//!
//! Each thread has a status byte, and every transition is one read-modify-write on it:
//!
//! ```text
//!                     enter                        the leader of a pause sets STOP
//!   outside (0)  <------------->  RUNNING  ---------------------------------------> RUNNING | STOP
//!      ^  |           leave                                                              |
//!      |  v  the leader sets STOP, and later clears it                                   | leave, which
//!      STOP  <---------------------------------------------------------------------------+ checks in
//! ```
//!
//! The leader waits for exactly the threads that were `RUNNING` when it set `STOP`. A thread cannot enter
//! while `STOP` is set. To stop at a safepoint is to leave and enter again. `POLL` is a note to a
//! thread that its next safepoint has something to do, kept here so that a poll is one load.

use std::ops::Deref;
use std::time::Duration;

use crate::sync::{Arc, AtomicU8, AtomicUsize, Child, Condvar, Mutex, Ordering, Spin};

const RUNNING: u8 = 1;
const STOP: u8 = 2;
const POLL: u8 = 4;

/// Longer than most pauses, so that a stopped thread is there to help and resumes at once.
const SPIN: Duration = Duration::from_millis(3);
/// No healthy mutator takes this long between safepoints.
const PATIENCE: Duration = Duration::from_secs(2);

/// A registered thread. Its `data` belongs to it while it runs, and to the leader during a pause.
// Aligned so that two threads' bump pointers never share a cache line.
#[repr(C, align(128))]
pub(crate) struct Thread<T> {
    /// First, so that its offset does not depend on `T`.
    status: AtomicU8,
    data: T,
}

impl<T> Deref for Thread<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T> Thread<T> {
    /// For compiled code that polls: the offsets of the two fields, and the status that asks for nothing.
    pub const STATUS_OFFSET: usize = std::mem::offset_of!(Self, status);
    pub const DATA_OFFSET: usize = std::mem::offset_of!(Self, data);
    pub const UNDISTURBED: u8 = RUNNING;

    // The loads here are relaxed: they are hints, and whoever acts on one goes through `enter`.

    #[inline(always)]
    pub fn needs_safepoint(&self) -> bool {
        self.status.load(Ordering::Relaxed) != RUNNING
    }

    #[inline]
    pub fn must_stop(&self) -> bool {
        self.status.load(Ordering::Relaxed) & STOP != 0
    }

    pub fn is_running(&self) -> bool {
        self.status.load(Ordering::Relaxed) & RUNNING != 0
    }

    pub fn request_poll(&self) {
        // Relaxed: it publishes nothing, and one that comes late only delays work.
        self.status.fetch_or(POLL, Ordering::Relaxed);
    }

    pub fn take_poll(&self) -> bool {
        // Relaxed: as in `request_poll`.
        self.status.fetch_and(!POLL, Ordering::Relaxed) & POLL != 0
    }

    /// Enters if nothing is asked of this thread.
    #[inline(always)]
    pub fn try_enter(&self) -> bool {
        // Acquire: pairs with the leader's clearing of STOP, to see the moved heap.
        self.status.compare_exchange(0, RUNNING, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }
}

struct Member<T> {
    thread: Arc<Thread<T>>,
    /// `None` once the thread has departed. Its record then waits for the next thread to register, so
    /// that pauses still find what it left behind.
    name: Option<String>,
}

struct Registry<T> {
    members: Vec<Member<T>>,
    paused: bool,
}

pub(crate) struct World<T> {
    registry: Mutex<Registry<T>>,
    /// Threads that the leader still waits for. Changed under the lock; the leader also spins on it.
    awaited: AtomicUsize,
    all_stopped: Condvar,
    resumed: Condvar,
}

impl<T> World<T> {
    pub fn new() -> Self {
        Self {
            registry: Mutex::new(Registry { members: Vec::new(), paused: false }),
            awaited: AtomicUsize::new(0),
            all_stopped: Condvar::default(),
            resumed: Condvar::default(),
        }
    }

    /// Adds a thread, outside the heap.
    pub fn register(&self, name: String, data: impl FnOnce() -> T) -> Arc<Thread<T>> {
        let mut registry = self.registry.lock();
        if let Some(member) = registry.members.iter_mut().find(|member| member.name.is_none()) {
            rare!(RecordReused);
            member.name = Some(name);
            return Arc::clone(&member.thread);
        }
        rare!(RegisteredDuringPause, registry.paused);
        let status = AtomicU8::new(if registry.paused { STOP } else { 0 });
        let thread = Arc::new(Thread { data: data(), status });
        registry.members.push(Member { thread: Arc::clone(&thread), name: Some(name) });
        thread
    }

    /// The thread is outside, and will not use this record again.
    pub fn depart(&self, thread: &Thread<T>) {
        let mut registry = self.registry.lock();
        let member = registry.members.iter_mut().find(|member| std::ptr::eq(&*member.thread, thread));
        member.expect("the thread is registered").name = None;
    }

    pub fn for_each(&self, mut visit: impl FnMut(&Thread<T>)) {
        self.registry.lock().members.iter().for_each(|member| visit(&member.thread));
    }

    /// In the order of [`Stopped::threads`]. A departed thread has none.
    pub fn names(&self) -> Vec<Option<String>> {
        self.registry.lock().members.iter().map(|member| member.name.clone()).collect()
    }

    /// Enters the heap. During a pause it waits, and calls `help` for as long as it spins.
    pub fn enter(&self, me: &Thread<T>, mut help: impl FnMut()) {
        delay!(Enter);
        let may_run = |status| (status & STOP == 0).then_some(status | RUNNING);
        // Acquire: as in `try_enter`.
        while me.status.fetch_update(Ordering::Acquire, Ordering::Relaxed, may_run).is_err() {
            let mut spin = Spin::new(SPIN);
            while me.must_stop() && spin.again() {
                help();
            }
            if me.must_stop() {
                let mut registry = self.registry.lock();
                while me.must_stop() {
                    registry = self.resumed.wait(registry);
                }
            }
        }
    }

    #[inline(always)]
    pub fn leave(&self, me: &Thread<T>) {
        // Release: pairs with the leader's setting of STOP, which then owns this thread's data.
        if me.status.fetch_sub(RUNNING, Ordering::Release) & STOP != 0 {
            self.check_in();
        }
    }

    #[cold]
    fn check_in(&self) {
        delay!(CheckIn);
        // The lock orders this after the leader's count.
        let _registry = self.registry.lock();
        // Release: pairs with the leader's load in `try_stop`.
        if self.awaited.fetch_sub(1, Ordering::Release) == 1 {
            self.all_stopped.notify_one();
        }
    }

    /// Only while the world is stopped. In the child, each thread for which `has_vanished` holds departs.
    pub fn hold_for_fork(&self, has_vanished: impl Fn(&T, &Child) -> bool) -> impl FnOnce(&Child) {
        let mut registry = self.registry.lock();
        move |child| {
            let vanished = registry.members.iter_mut().filter(|member| has_vanished(&member.thread, child));
            vanished.for_each(|member| member.name = None);
            self.resumed.forget_waiters(child);
        }
    }

    /// Stops every thread but `me`, which is the caller. If another thread already leads a pause, the result
    /// is `None` and `me` must stop for that one. `complain` hears the names of threads that take too long.
    pub fn try_stop(&self, me: &Thread<T>, complain: impl FnOnce(Vec<String>)) -> Option<Stopped<'_, T>> {
        let mut registry = self.registry.lock();
        if registry.paused {
            rare!(PauseRequestLost);
            return None;
        }
        registry.paused = true;
        let threads: Vec<_> = registry.members.iter().map(|member| Arc::clone(&member.thread)).collect();
        let others = threads.iter().filter(|thread| !std::ptr::eq(&***thread, me));
        // Acquire: pairs with `leave`, for threads that are already outside.
        let running = others.filter(|thread| thread.status.fetch_or(STOP, Ordering::Acquire) & RUNNING != 0);
        // Relaxed: `check_in` takes the lock first.
        self.awaited.store(running.count(), Ordering::Relaxed);
        drop(registry);

        delay!(Stop);
        // Acquire: pairs with `check_in`.
        let waiting = || self.awaited.load(Ordering::Acquire) != 0;
        let mut spin = Spin::new(SPIN);
        while waiting() && spin.again() {}
        let mut complain = Some(complain);
        let mut registry = self.registry.lock();
        while waiting() {
            let timed_out;
            (registry, timed_out) = self.all_stopped.wait_for(registry, PATIENCE);
            if let Some(complain) = complain.take_if(|_| timed_out && waiting()) {
                let late = registry.members.iter().filter(|m| m.thread.is_running() && m.thread.must_stop());
                complain(late.filter_map(|member| member.name.clone()).collect());
            }
        }
        Some(Stopped { world: self, threads })
    }
}

/// Proof that no other thread is in the heap. Dropping it resumes them.
pub(crate) struct Stopped<'a, T> {
    world: &'a World<T>,
    threads: Vec<Arc<Thread<T>>>,
}

impl<T> Stopped<'_, T> {
    /// Every thread that has ever entered, the leader and departed ones included.
    pub fn threads(&self) -> impl Iterator<Item = &Thread<T>> {
        self.threads.iter().map(|thread| &**thread)
    }
}

impl<T> Drop for Stopped<'_, T> {
    fn drop(&mut self) {
        delay!(Resume);
        let mut registry = self.world.registry.lock();
        registry.paused = false;
        for member in &registry.members {
            // Release: pairs with `enter` and `try_enter`.
            member.thread.status.fetch_and(!STOP, Ordering::Release);
        }
        drop(registry);
        self.world.resumed.notify_all();
    }
}
