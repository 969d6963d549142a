//! Lets a worker forward a region's objects without an atomic operation for each.
//!
//! ```text
//!              enter             leave
//!   unvisited ------> held by W ------> left by W ------------------------------> shared
//!                         ^----------------'       enter, by another worker, or
//!                            enter, by W           by W if another has waited
//! ```
//!
//! Workers that trace different parts of a tree seldom meet in a region. Where they do meet, the region is
//! shared for the rest of the pause, and they race for each header. A worker holds one region at a time, for
//! microseconds, and leaves it before it enters another, so waiting for one cannot deadlock.

use crate::sync::{AtomicBool, AtomicU32, Ordering, yield_now};

const UNVISITED: u32 = 0;
const HELD: u32 = 1;
const SHARED: u32 = u32::MAX;

/// All zeros is unvisited.
#[derive(Default)]
pub(crate) struct Bias {
    state: AtomicU32,
    /// Another worker has found it held. A hint, so always relaxed.
    wanted: AtomicBool,
}

fn left_by(worker: u32) -> u32 {
    (worker + 1) << 1
}

impl Bias {
    /// Before the workers start.
    pub fn reset(&self) {
        // Relaxed: the gang's lock publishes it.
        self.state.store(UNVISITED, Ordering::Relaxed);
        self.wanted.store(false, Ordering::Relaxed);
    }

    /// True if the worker has the region to itself until it leaves, and false if the region is shared. Either
    /// way, headers must be read after this.
    #[inline(always)]
    pub fn enter(&self, worker: u32) -> bool {
        // Acquire: pairs with `leave`, through the exchange that made it shared.
        self.state.load(Ordering::Acquire) != SHARED && self.enter_unshared(worker)
    }

    #[inline(never)]
    fn enter_unshared(&self, worker: u32) -> bool {
        loop {
            // Acquire: as in `enter`.
            let state = self.state.load(Ordering::Acquire);
            if state == SHARED {
                return false;
            }
            if state & HELD != 0 {
                self.wanted.store(true, Ordering::Relaxed);
                yield_now();
                continue;
            }
            let mine =
                (state == UNVISITED || state == left_by(worker)) && !self.wanted.load(Ordering::Relaxed);
            let next = if mine { left_by(worker) | HELD } else { SHARED };
            // Acquire: pairs with a `leave` that came after the load above.
            if self.state.compare_exchange(state, next, Ordering::Acquire, Ordering::Relaxed).is_ok() {
                return mine;
            }
        }
    }

    /// After an `enter` that returned true.
    #[inline(always)]
    pub fn leave(&self, worker: u32) {
        // Release: pairs with `enter`, so that the next worker sees the headers that this one has claimed.
        self.state.store(left_by(worker), Ordering::Release);
    }
}
