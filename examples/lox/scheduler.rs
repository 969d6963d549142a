//! Putting threads to sleep, waking them, and stopping them all. None of this touches the heap.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread, ThreadId};

/// The threads that wait for one channel or thread.
pub type Waiters = VecDeque<Thread>;

/// The atomics are relaxed: they guard no data, and unparking orders what a sleeper must see.
#[derive(Default)]
pub struct Scheduler {
    threads: Mutex<HashMap<ThreadId, Thread>>,
    /// The threads that are on no list of waiters.
    awake: AtomicUsize,
    halted: AtomicBool,
    ending: OnceLock<Result<(), String>>,
}

impl Scheduler {
    /// Counts a thread before it starts, so that waiting for it is no deadlock.
    pub fn expect_thread(&self) {
        self.awake.fetch_add(1, Relaxed);
    }

    /// Runs an expected thread's `body`. An error ends the program.
    pub fn attend(&self, body: impl FnOnce() -> Result<(), String>) {
        let me = thread::current();
        self.threads.lock().unwrap().insert(me.id(), me.clone());
        // Others may be waiting for this thread, so even a panic must halt them.
        let panicked = |_| Err("The interpreter failed.".into());
        if let Err(report) = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked) {
            self.halt(Err(report));
        }
        self.threads.lock().unwrap().remove(&me.id());
        if self.awake.fetch_sub(1, Relaxed) == 1 {
            // Any others wait in vain. The last to go back to sleep finds that out.
            self.unpark_all();
        }
    }

    /// Lists this thread, which then parks, and calls `stop_waiting` before it looks again.
    pub fn wait(&self, waiters: &mut Waiters) -> Result<(), &'static str> {
        waiters.push_back(thread::current());
        if self.awake.fetch_sub(1, Relaxed) == 1 { Err("Deadlock: every thread is waiting.") } else { Ok(()) }
    }

    /// Unlists this thread, in case it woke without being asked to.
    pub fn stop_waiting(&self, waiters: &mut Waiters) {
        let me = thread::current().id();
        if let Some(index) = waiters.iter().position(|waiter| waiter.id() == me) {
            waiters.remove(index);
            self.awake.fetch_add(1, Relaxed);
        }
    }

    /// Wakes threads that have been taken off their list, which is still locked.
    pub fn wake(&self, waiters: impl IntoIterator<Item = Thread>) {
        for waiter in waiters {
            self.awake.fetch_add(1, Relaxed);
            waiter.unpark();
        }
    }

    /// Asks every thread to end. The first reason given is the program's.
    pub fn halt(&self, ending: Result<(), String>) {
        if self.ending.set(ending).is_ok() {
            self.halted.store(true, Relaxed);
            self.unpark_all();
        }
    }

    #[inline]
    pub fn is_halted(&self) -> bool {
        self.halted.load(Relaxed)
    }

    pub fn into_ending(self) -> Result<(), String> {
        self.ending.into_inner().expect("the script's end halts the program")
    }

    fn unpark_all(&self) {
        self.threads.lock().unwrap().values().for_each(Thread::unpark);
    }
}
