//! The pauses that time asks for, and not allocation: see `policy::timer`.
//!
//! Whoever has time to spare looks for one a few times a second. It leads the pause itself only if no other thread is
//! in the heap, since one that allocates nothing may be far from a safepoint. Otherwise it asks those to.

use std::time::Duration;

use super::requests::{collect, start_mark};
use super::{Collector, Inside};
use crate::policy::Errand;
use crate::stats::CollectionKind;
use crate::sync::{AtomicBool, AtomicU64, Ordering};

/// The time between two looks.
pub(super) const TICK: Duration = Duration::from_millis(250);

/// They only steer, so they are relaxed.
#[derive(Default)]
pub(super) struct Errands {
    /// The next thread at a safepoint should look.
    requested: AtomicBool,
    /// Some thread has been in the heap since the last mark that an errand started.
    visited: AtomicBool,
    /// With no background thread: when allocation next has a look taken, in nanoseconds of the heap's age.
    next_look: AtomicU64,
}

impl Errands {
    pub fn look_now(&self) {
        self.next_look.store(0, Ordering::Relaxed);
    }

    pub fn take_request(&self) -> bool {
        self.requested.load(Ordering::Relaxed) && self.requested.swap(false, Ordering::Relaxed)
    }
}

impl Collector {
    /// `running` is the number of threads in the heap, other than one that is only there to collect.
    pub(super) fn find_errand(&self, on_spare_time: bool, running: usize) -> Option<Errand> {
        let visited = &self.pacing.errands.visited;
        let mut seen = running != 0;
        self.threads.world.for_each(|thread| seen |= thread.entered.swap(false, Ordering::Relaxed));
        let seen = visited.fetch_or(seen, Ordering::Relaxed) || seen;
        #[cfg(hosted)]
        if self.hosting.is_deferring_marks() {
            return None;
        }
        self.ask(|policy, heap| policy.errand(heap, on_spare_time, || seen || self.roots.any_dropped()))
    }

    /// Has the next thread in the heap that reaches a safepoint look for an errand.
    pub(super) fn request_errand(&self) {
        self.pacing.errands.requested.store(true, Ordering::Relaxed);
        self.threads.world.for_each(|thread| {
            if thread.is_running() {
                thread.request_poll();
            }
        });
    }

    /// For allocation's slow path, which keeps the time if no thread does.
    pub(super) fn keep_time(&self) {
        if !self.settings.concurrent {
            let (now, next_look) = (self.age(), &self.pacing.errands.next_look);
            if now.as_nanos() as u64 >= next_look.load(Ordering::Relaxed) {
                next_look.store((now + TICK).as_nanos() as u64, Ordering::Relaxed);
                if self.is_overdue() || self.find_errand(false, 1).is_some() {
                    self.request_errand();
                }
            }
        }
    }
}

pub(super) fn run(inside: Inside<'_>, errand: Errand) {
    match errand {
        Errand::Evacuate(cause) => collect(inside, CollectionKind::Partial, cause),
        Errand::StartMark(cause) => {
            inside.gc.pacing.errands.visited.store(false, Ordering::Relaxed);
            inside.gc.ask(|policy, heap| policy.before_errand(heap));
            start_mark(inside, cause);
        }
    }
}
