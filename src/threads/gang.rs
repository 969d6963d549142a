//! The threads that help the leader of a pause.
//!
//! Stopped mutators come first: they are awake and their cores are free. Helper threads fill the remaining
//! seats, and are started the first time one is needed.

use std::time::Duration;

use crate::sync::{self, AbortOnPanic, Arc, AtomicUsize, Child, Condvar, JoinHandle, Mutex, Ordering, Spin};

/// Helpers leave a job within microseconds of its leader, unless they have lost their core.
const SPIN: Duration = Duration::from_micros(200);

type Job = &'static (dyn Fn(usize) + Sync);

#[derive(Default)]
struct Board {
    job: Option<Job>,
    shut_down: bool,
}

#[derive(Default)]
struct Shared {
    board: Mutex<Board>,
    /// Seats of the job that nobody has taken. Changed under the lock, read without it as a hint.
    vacant: AtomicUsize,
    /// Helpers inside the job. Changed under the lock; the leader also spins on it.
    inside: AtomicUsize,
    posted: Condvar,
    emptied: Condvar,
}

impl Shared {
    fn help(&self) {
        // Relaxed, on both counters: the lock orders them.
        let (job, seat) = {
            let board = self.board.lock();
            let seat = self.vacant.load(Ordering::Relaxed);
            let Some(job) = board.job.filter(|_| seat != 0) else { return };
            self.vacant.store(seat - 1, Ordering::Relaxed);
            self.inside.fetch_add(1, Ordering::Relaxed);
            (job, seat)
        };
        delay!(TakeSeat);
        AbortOnPanic::run(|| job(seat));
        let _board = self.board.lock();
        if self.inside.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.emptied.notify_one();
        }
    }

    fn serve(&self) {
        loop {
            let mut board = self.board.lock();
            // Relaxed: the lock orders it.
            while self.vacant.load(Ordering::Relaxed) == 0 {
                if board.shut_down {
                    return;
                }
                board = self.posted.wait(board);
            }
            drop(board);
            self.help();
        }
    }
}

pub(crate) struct Gang {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// Stopped mutators that are watching for a job. A hint, so always relaxed.
    standing_by: AtomicUsize,
    size: usize,
}

impl Gang {
    pub fn new(size: usize) -> Self {
        let shared = Arc::new(Shared::default());
        Self { shared, threads: Mutex::default(), standing_by: AtomicUsize::new(0), size }
    }

    /// The most workers in a job, its leader included.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Runs `lead` here and `job(seat)` on each helper that arrives before `lead` ends, with seats from 1
    /// to `size() - 1`. Returns when all have finished. Only one thread may lead at a time.
    pub fn run(&self, job: &(dyn Fn(usize) + Sync), lead: impl FnOnce()) {
        let shared = &*self.shared;
        AbortOnPanic::run(|| {
            // SAFETY: the job is withdrawn, and every helper has left it, before this function returns.
            let job = unsafe { std::mem::transmute::<&(dyn Fn(usize) + Sync), Job>(job) };
            // Relaxed, on both counters: the lock orders them.
            let mut board = shared.board.lock();
            board.job = Some(job);
            shared.vacant.store(self.size - 1, Ordering::Relaxed);
            drop(board);
            self.wake((self.size - 1).saturating_sub(self.standing_by.load(Ordering::Relaxed)));

            lead();
            delay!(WithdrawJob);

            let mut board = shared.board.lock();
            board.job = None;
            shared.vacant.store(0, Ordering::Relaxed);
            drop(board);
            let mut spin = Spin::new(SPIN);
            while shared.inside.load(Ordering::Relaxed) != 0 && spin.again() {}
            let mut board = shared.board.lock();
            while shared.inside.load(Ordering::Relaxed) != 0 {
                board = shared.emptied.wait(board);
            }
        });
    }

    fn wake(&self, helpers: usize) {
        let mut threads = self.threads.lock();
        for _ in 0..helpers.min(threads.len()) {
            self.shared.posted.notify_one();
        }
        while threads.len() < helpers {
            let shared = Arc::clone(&self.shared);
            // The leader can do any job alone, so a thread that cannot start costs only time.
            let Ok(thread) = sync::spawn("coppice-worker", move || shared.serve()) else { break };
            threads.push(thread);
        }
    }

    /// Counts the caller as a helper for the length of `wait`, which should keep calling [`Self::help`].
    pub fn stand_by(&self, wait: impl FnOnce()) {
        self.standing_by.fetch_add(1, Ordering::Relaxed);
        wait();
        self.standing_by.fetch_sub(1, Ordering::Relaxed);
    }

    pub fn standing_by(&self) -> usize {
        self.standing_by.load(Ordering::Relaxed)
    }

    /// Takes a seat in the current job, if there is one.
    pub fn help(&self) {
        // Relaxed: checked again under the lock.
        if self.shared.vacant.load(Ordering::Relaxed) != 0 {
            self.shared.help();
        }
    }

    /// Calls `work` once with each number below `count`, in parallel.
    pub fn for_each(&self, count: usize, work: impl Fn(usize) + Sync) {
        let next = AtomicUsize::new(0);
        // Relaxed: the counter only hands out distinct numbers.
        let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < count);
        let parent = tracing::Span::current();
        let job = |worker: usize| {
            let _span = tracing::debug_span!(parent: &parent, "work", worker).entered();
            std::iter::from_fn(take).for_each(&work);
        };
        if count > 1 && self.size > 1 { self.run(&job, || job(0)) } else { job(0) }
    }

    /// Only while no job runs. The child starts new helpers when it needs them.
    pub fn hold_for_fork(&self) -> impl FnOnce(&Child) {
        let board = self.shared.board.lock();
        move |child| {
            self.threads.lock().drain(..).for_each(std::mem::forget);
            // Relaxed: there is no other thread.
            self.standing_by.store(0, Ordering::Relaxed);
            self.shared.posted.forget_waiters(child);
            drop(board);
        }
    }

    pub fn shut_down(&self) {
        self.shared.board.lock().shut_down = true;
        self.shared.posted.notify_all();
        for thread in std::mem::take(&mut *self.threads.lock()) {
            thread.join().expect("helpers abort rather than panic");
        }
    }
}
