//! The counts that allocation runs up, and the budgets that start collections.

use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

/// What mutators use up, and how much the policy allows. These steer and never guard memory, so every
/// access is relaxed.
#[derive(Default)]
pub(crate) struct Meters {
    /// Bytes ever handed out: the allocation clock.
    clock: AtomicU64,
    /// Bytes, on or off the heap, charged since the nursery was last emptied.
    charged: AtomicUsize,
    /// Bytes of objects born old since then.
    born_old: AtomicUsize,
    budget: AtomicUsize,
    /// Copies of the policy's figures, for readers that must not wait for its lock.
    target: AtomicUsize,
    live: AtomicUsize,
    /// The last full collection left too little room.
    starved: AtomicBool,
    /// It was one too many in a row, so the next allocation fails instead of thrashing.
    refusing: AtomicBool,
}

impl Meters {
    pub fn clock(&self) -> u64 {
        self.clock.load(Ordering::Relaxed)
    }

    pub fn charged(&self) -> usize {
        self.charged.load(Ordering::Relaxed)
    }

    pub fn budget(&self) -> usize {
        self.budget.load(Ordering::Relaxed)
    }

    pub fn is_over_budget(&self) -> bool {
        self.charged() >= self.budget()
    }

    pub fn set_budget(&self, bytes: usize) {
        self.budget.store(bytes, Ordering::Relaxed);
    }

    /// Takes back the unused part of a TLH.
    pub fn refund(&self, bytes: usize) {
        self.clock.fetch_sub(bytes as u64, Ordering::Relaxed);
        self.charged.fetch_sub(bytes, Ordering::Relaxed);
    }

    /// Starts a new nursery. Returns the bytes born old during the last.
    pub fn restart(&self) -> usize {
        self.charged.store(0, Ordering::Relaxed);
        self.born_old.swap(0, Ordering::Relaxed)
    }

    pub fn publish(&self, target: usize, live: usize, starved: bool) {
        self.target.store(target, Ordering::Relaxed);
        self.live.store(live, Ordering::Relaxed);
        self.starved.store(starved, Ordering::Relaxed);
        self.refusing.fetch_and(starved, Ordering::Relaxed);
    }

    pub fn target_and_live(&self) -> (usize, usize) {
        (self.target.load(Ordering::Relaxed), self.live.load(Ordering::Relaxed))
    }

    /// Counts bytes that were taken from the heap.
    pub fn advance_clock(&self, bytes: usize) {
        self.clock.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// Counts bytes toward the next scavenge, and returns whether that is now due.
    pub fn charge(&self, bytes: usize) -> bool {
        self.charged.fetch_add(bytes, Ordering::Relaxed) + bytes >= self.budget()
    }

    pub fn count_born_old(&self, bytes: usize) {
        self.born_old.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn is_starved(&self) -> bool {
        self.starved.load(Ordering::Relaxed)
    }

    /// Whether this allocation is the one that must fail.
    pub fn take_refusal(&self) -> bool {
        self.refusing.load(Ordering::Relaxed) && self.refusing.swap(false, Ordering::Relaxed)
    }

    pub fn refuse_next(&self) {
        self.refusing.store(true, Ordering::Relaxed);
    }
}
