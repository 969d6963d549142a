//! The counts that allocation runs up, and the budgets that start collections.

use crate::policy::Placement;
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

/// What mutators use up, and how much the policy allows. These steer and never guard memory, so every
/// access is relaxed.
#[derive(Default)]
pub(crate) struct Meters {
    /// Bytes ever handed out, and those that came back unused. Each pause also adds one to both.
    handed_out: AtomicU64,
    refunded: AtomicU64,
    /// The most that the allocation clock has been read as from outside.
    published: AtomicU64,
    /// Bytes, on or off the heap, charged since the nursery was last emptied.
    charged: AtomicUsize,
    /// Bytes of objects born old since then: in regions of their own, and in holes.
    born_old: AtomicUsize,
    buffered: AtomicUsize,
    /// The largest of the large objects since then.
    largest: AtomicUsize,
    budget: AtomicUsize,
    tlh_size: AtomicUsize,
    largest_young: AtomicUsize,
    holes_first: AtomicBool,
    packs_small: AtomicBool,
    packs_large: AtomicBool,
    most_rounding: AtomicUsize,
    /// Copies of the policy's figures, for readers that must not wait for its lock.
    target: AtomicUsize,
    live: AtomicUsize,
    /// The last full collection left too little room.
    starved: AtomicBool,
    /// It was one too many in a row, so the next allocation fails instead of thrashing.
    refusing: AtomicBool,
}

impl Meters {
    /// The allocation clock: bytes ever allocated. A pause sets it back by what is unused of the TLHs.
    pub fn clock(&self) -> u64 {
        self.soft_clock().saturating_sub(self.refunded.load(Ordering::Relaxed))
    }

    /// The same for users, who must never see it fall.
    pub fn allocated(&self) -> u64 {
        let clock = self.clock();
        self.published.fetch_max(clock, Ordering::Relaxed).max(clock)
    }

    /// The time that soft references are stamped with. It runs with allocation, and ticks at each pause.
    #[inline]
    pub fn soft_clock(&self) -> u64 {
        self.handed_out.load(Ordering::Relaxed)
    }

    pub fn tick(&self) {
        self.refunded.fetch_add(1, Ordering::Relaxed);
        self.advance_clock(1);
    }

    pub fn tlh_size(&self) -> usize {
        self.tlh_size.load(Ordering::Relaxed)
    }

    pub fn set_tlh_size(&self, bytes: usize) {
        self.tlh_size.store(bytes, Ordering::Relaxed);
    }

    /// The largest object with slots that is born young.
    pub fn largest_young(&self) -> usize {
        self.largest_young.load(Ordering::Relaxed)
    }

    pub fn set_largest_young(&self, bytes: usize) {
        self.largest_young.store(bytes, Ordering::Relaxed);
    }

    pub fn placement(&self) -> Placement {
        Placement {
            holes_first: self.holes_first.load(Ordering::Relaxed),
            packs_small: self.packs_small.load(Ordering::Relaxed),
            packs_large: self.packs_large.load(Ordering::Relaxed),
            most_rounding: self.most_rounding.load(Ordering::Relaxed),
        }
    }

    pub fn set_placement(&self, placement: Placement) {
        self.holes_first.store(placement.holes_first, Ordering::Relaxed);
        self.packs_small.store(placement.packs_small, Ordering::Relaxed);
        self.packs_large.store(placement.packs_large, Ordering::Relaxed);
        self.most_rounding.store(placement.most_rounding, Ordering::Relaxed);
    }

    /// Whether to pack a large object that would bring the rounding of all to `bytes`. Most of that may be of dead
    /// young ones, so a scavenge is asked for first.
    pub fn refuses_rounding(&self, bytes: usize) -> bool {
        let Placement { packs_large, most_rounding, .. } = self.placement();
        if !packs_large && bytes > most_rounding {
            self.set_budget(self.budget().min(self.charged()));
        }
        packs_large || bytes > most_rounding + most_rounding / 4
    }

    pub fn count_large(&self, bytes: usize) {
        self.largest.fetch_max(bytes, Ordering::Relaxed);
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
        self.refunded.fetch_add(bytes as u64, Ordering::Relaxed);
        self.charged.fetch_sub(bytes, Ordering::Relaxed);
    }

    /// Starts a new nursery. Returns the bytes born old during the last, in regions of their own and in holes, and its
    /// largest object.
    pub fn restart(&self) -> [usize; 3] {
        self.charged.store(0, Ordering::Relaxed);
        [&self.born_old, &self.buffered, &self.largest].map(|count| count.swap(0, Ordering::Relaxed))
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
        self.handed_out.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// Counts bytes toward the next scavenge, and returns whether that is now due.
    pub fn charge(&self, bytes: usize) -> bool {
        self.charged.fetch_add(bytes, Ordering::Relaxed) + bytes >= self.budget()
    }

    pub fn count_born_old(&self, bytes: usize) {
        self.born_old.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn count_buffered(&self, bytes: usize) {
        self.buffered.fetch_add(bytes, Ordering::Relaxed);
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
