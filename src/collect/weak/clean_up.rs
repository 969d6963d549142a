//! How far finalizers and drops lag behind the collections that find them, and the pace that this sets.
//!
//! While over [`ALLOWED`] bytes wait, a thread that makes objects which will need cleaning up must wait until twice as
//! many have been. So the queue shrinks, a little at a time, and threads that add nothing to it never wait.
//!
//! The runner may need a lock that the waiting thread holds. So a wait ends if nothing finishes for [`PATIENCE`], and
//! the threads may then add another [`ALLOWED`] bytes.

use std::time::{Duration, Instant};

use crate::sync::{AtomicU64, AtomicUsize, Ordering, Spin};

/// About what one scavenge finds, so that a runner which keeps up holds no thread back.
const ALLOWED: u64 = 2 << 20;
const PATIENCE: Duration = Duration::from_millis(100);
/// A thread waits after making about this many bytes of such objects, or this many objects.
const STEP_BYTES: u64 = 16 << 10;
const STEP_ITEMS: u64 = 256;

#[derive(Default)]
struct Tally {
    items: AtomicU64,
    bytes: AtomicU64,
}

/// It only steers, so every access is relaxed.
#[derive(Default)]
pub(crate) struct CleanUp {
    queued: Tally,
    /// The objects that a thread may make between two waits, or zero if the queue is short.
    step: AtomicUsize,
    /// What `finished.items` must reach for all the threads that wait.
    goal: AtomicU64,
    /// Objects that may be made without waiting, because the runner was stuck.
    excused: AtomicU64,
    /// Only the runner writes it, so it has a cache line to itself.
    finished: Apart<Tally>,
}

#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

impl CleanUp {
    pub fn queue(&self, items: usize, bytes: usize) {
        self.queued.items.fetch_add(items as u64, Ordering::Relaxed);
        self.queued.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        if self.pending_bytes() > ALLOWED {
            self.step.store(self.items_in(STEP_BYTES).min(STEP_ITEMS) as usize, Ordering::Relaxed);
        }
    }

    /// For the runner, after each item.
    #[inline]
    pub fn finish(&self, bytes: usize) {
        for (count, added) in [(&self.finished.0.items, 1), (&self.finished.0.bytes, bytes as u64)] {
            count.store(count.load(Ordering::Relaxed) + added, Ordering::Relaxed);
        }
    }

    /// For the child of a fork, where the items that the runner had taken are gone. `items` and `bytes` are left.
    pub fn restart(&self, items: usize, bytes: usize) {
        self.queued.items.store(self.finished() + items as u64, Ordering::Relaxed);
        self.queued
            .bytes
            .store(self.finished.0.bytes.load(Ordering::Relaxed) + bytes as u64, Ordering::Relaxed);
    }

    pub fn queued(&self) -> u64 {
        self.queued.items.load(Ordering::Relaxed)
    }

    pub fn finished(&self) -> u64 {
        self.finished.0.items.load(Ordering::Relaxed)
    }

    pub fn pending_bytes(&self) -> u64 {
        self.queued
            .bytes
            .load(Ordering::Relaxed)
            .saturating_sub(self.finished.0.bytes.load(Ordering::Relaxed))
    }

    /// How many of the pending items take `bytes`. At least one.
    fn items_in(&self, bytes: u64) -> u64 {
        (bytes * self.queued().saturating_sub(self.finished()) / self.pending_bytes().max(1)).max(1)
    }

    #[inline]
    pub fn step(&self) -> usize {
        self.step.load(Ordering::Relaxed)
    }

    /// For a thread that has made `items` while the queue was long. Returns the count that it must wait for, if any.
    pub fn charge(&self, items: usize) -> Option<u64> {
        let items = items as u64;
        if self.pending_bytes() <= ALLOWED {
            self.step.store(0, Ordering::Relaxed);
            self.goal.store(0, Ordering::Relaxed);
            return None;
        }
        let excuse = |left: u64| (left != 0).then(|| left.saturating_sub(items));
        self.excused.try_update(Ordering::Relaxed, Ordering::Relaxed, excuse).err()?;
        let raised = |goal: u64| goal.max(self.finished()) + 2 * items;
        Some(raised(self.goal.update(Ordering::Relaxed, Ordering::Relaxed, raised)))
    }

    /// The caller is outside the heap.
    pub fn wait_for(&self, goal: u64) {
        let (mut seen, mut since, mut spin) = (self.finished(), Instant::now(), Spin::new(Duration::MAX));
        while seen < goal && self.pending_bytes() > ALLOWED && spin.again() {
            if seen != self.finished() {
                (seen, since) = (self.finished(), Instant::now());
            } else if since.elapsed() > PATIENCE {
                self.excused.store(self.items_in(ALLOWED), Ordering::Relaxed);
                return self.goal.store(0, Ordering::Relaxed);
            }
        }
    }
}
