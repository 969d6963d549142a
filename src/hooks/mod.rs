//! Hooks for this crate's own stress and fault tests. **Not part of the API**: they exist only with the
//! `__hooks` feature, and `absent.rs` stands in for them otherwise.
//!
//! | in the collector | does |
//! |---|---|
//! | `rare!(Path)`, `rare!(Path, taken)` | counts a [`RarePath`] |
//! | `fault!(Fault)`, `fault!(Fault, consequence)` | says whether to fail with a [`Fault`] |
//! | `delay!(Step)` | may hold the thread up at a protocol's [`Step`] |
//!
//! Each thread has its own [`Hooks`], or none, and a heap's threads inherit those of the thread that starts
//! them. So tests that run side by side do not disturb each other.
//!
//! Every atomic here is relaxed and nothing locks, so that the hooks hide no missing ordering.

mod points;

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub use points::{Fault, RarePath, Step};

macro_rules! rare {
    ($path:ident) => {
        $crate::hooks::count($crate::hooks::RarePath::$path)
    };
    ($path:ident, $taken:expr) => {
        if $taken {
            rare!($path)
        }
    };
}

macro_rules! fault {
    ($fault:ident) => {
        $crate::hooks::strikes($crate::hooks::Fault::$fault)
    };
    ($fault:ident, $consequence:expr) => {
        if fault!($fault) {
            $consequence
        }
    };
}

macro_rules! delay {
    ($step:ident) => {
        $crate::hooks::delay($crate::hooks::Step::$step)
    };
}

/// Wraps the body of a new thread.
macro_rules! with_these_hooks {
    ($body:expr) => {
        $crate::hooks::inherited_by($body)
    };
}

const LONGEST_DELAY_MICROS: u64 = 300;

/// When one fault or delay strikes.
#[derive(Debug, Default)]
struct Trigger {
    calls: AtomicU64,
    first: AtomicU64,
    end: AtomicU64,
    one_in: AtomicU64,
    strikes: AtomicU64,
}

impl Trigger {
    fn set(&self, calls: Range<u64>, one_in: u64) {
        let now = self.calls.load(Relaxed);
        self.first.store(now.saturating_add(calls.start), Relaxed);
        self.end.store(now.saturating_add(calls.end), Relaxed);
        self.one_in.store(one_in, Relaxed);
    }

    /// A random number, if this call is struck.
    fn pull(&self, salt: impl Hash) -> Option<u64> {
        let one_in = Some(self.one_in.load(Relaxed)).filter(|&one_in| one_in != 0)?;
        let call = self.calls.fetch_add(1, Relaxed);
        let mut hasher = DefaultHasher::new();
        (salt, call).hash(&mut hasher);
        let random = hasher.finish();
        let due = (self.first.load(Relaxed)..self.end.load(Relaxed)).contains(&call);
        (due && random.is_multiple_of(one_in)).then(|| {
            self.strikes.fetch_add(1, Relaxed);
            random / one_in
        })
    }
}

/// The counters, faults and delays of the threads that have it installed.
#[derive(Debug)]
pub struct Hooks {
    seed: u64,
    paths: [AtomicU64; RarePath::ALL.len()],
    faults: [Trigger; Fault::ALL.len()],
    delays: [Trigger; Step::ALL.len()],
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Hooks>>> = const { RefCell::new(None) };
}

impl Hooks {
    /// Only counts, so far. The seed decides which calls are struck.
    pub fn new(seed: u64) -> Arc<Self> {
        use std::array::from_fn;
        Arc::new(Self {
            seed,
            paths: from_fn(|_| AtomicU64::new(0)),
            faults: from_fn(|_| Trigger::default()),
            delays: from_fn(|_| Trigger::default()),
        })
    }

    /// Makes these the calling thread's hooks.
    pub fn install(self: &Arc<Self>) {
        CURRENT.set(Some(Arc::clone(self)));
    }

    /// Fails one in `one_in` of these `calls`, which count from zero and from now. With zero, none fails.
    pub fn inject(&self, fault: Fault, calls: Range<u64>, one_in: u64) {
        self.faults[fault as usize].set(calls, one_in);
    }

    /// Holds up one in `one_in` of the threads that reach `step`. With zero, none.
    pub fn delay(&self, step: Step, one_in: u64) {
        self.delays[step as usize].set(0..u64::MAX, one_in);
    }

    /// How often the path has run.
    pub fn runs(&self, path: RarePath) -> u64 {
        self.paths[path as usize].load(Relaxed)
    }

    /// How often the fault has struck.
    pub fn failures(&self, fault: Fault) -> u64 {
        self.faults[fault as usize].strikes.load(Relaxed)
    }

    /// How often a thread has been held up at the step.
    pub fn delays(&self, step: Step) -> u64 {
        self.delays[step as usize].strikes.load(Relaxed)
    }
}

/// `None` also while the thread's locals are being destroyed.
fn with_current<R>(act: impl FnOnce(&Arc<Hooks>) -> Option<R>) -> Option<R> {
    CURRENT.try_with(|current| current.borrow().as_ref().and_then(act)).ok().flatten()
}

pub(crate) fn count(path: RarePath) {
    with_current(|hooks| Some(hooks.paths[path as usize].fetch_add(1, Relaxed)));
}

pub(crate) fn strikes(fault: Fault) -> bool {
    with_current(|hooks| hooks.faults[fault as usize].pull((hooks.seed, fault))).is_some()
}

pub(crate) fn delay(step: Step) {
    match with_current(|hooks| hooks.delays[step as usize].pull((hooks.seed, step))) {
        Some(random) if random.is_multiple_of(2) => std::thread::yield_now(),
        Some(random) => std::thread::sleep(Duration::from_micros(random % LONGEST_DELAY_MICROS)),
        None => {}
    }
}

pub(crate) fn inherited_by(body: impl FnOnce() + Send) -> impl FnOnce() + Send {
    let hooks = with_current(|hooks| Some(Arc::clone(hooks)));
    move || {
        CURRENT.set(hooks);
        body();
    }
}
