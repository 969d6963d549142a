//! Holding a heap still across `fork`, so that the child gets a consistent copy.
//!
//! The child has only the thread that forked. So at that moment no other thread may hold a lock of the heap, or be
//! halfway through changing it. Three steps see to that:
//!
//! 1. The world stops. That covers all work done in the heap, a running mark included, since slices return what
//!    they hold before a safepoint.
//! 2. The [`Gate`] closes on the short operations that threads do outside the heap.
//! 3. The locks that threads sleep on are taken. Each `hold_for_fork` returns a closure that owns the guard. The
//!    parent drops it. The child calls it, which forgets the threads that have vanished.

use super::Collector;
use super::safepoint::{persist, try_stop_from_outside};
use crate::collect::mutator::{MutatorState, MutatorThread};
use crate::sync::{Child, Ordering, PoisonError, RwLock, RwLockWriteGuard};
use crate::threads::Stopped;

/// It closes only while the world is stopped, so a thread in the heap never waits at it.
#[derive(Default)]
pub(crate) struct Gate(RwLock<()>);

impl Gate {
    /// Puts off forks until the result is dropped. Meanwhile the caller must not enter the heap, run the
    /// embedder's code, or pass again.
    #[must_use]
    pub fn pass(&self) -> impl Sized {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

type Hold<'a> = Box<dyn FnOnce(&Child) + 'a>;

/// A heap that is ready for a fork. Dropping this lets it go on as it was.
pub(crate) struct Frozen<'a> {
    gc: &'a Collector,
    // Released in this order. Resuming the world takes one of the locks that are held.
    holds: [Hold<'a>; 7],
    gate: RwLockWriteGuard<'a, ()>,
    stopped: Stopped<'a, MutatorState>,
}

impl Collector {
    /// The first step. `me` is a record of the calling thread, which is in no heap. It alone can enter until the
    /// result is gone.
    pub fn stop_for_fork(&self, me: &MutatorThread) -> Stopped<'_, MutatorState> {
        persist(|| try_stop_from_outside(self, me))
    }

    /// The other two. Every heap of the fork has stopped by now, or a thread that is in one could wait at
    /// another's gate, and never stop.
    pub fn freeze<'a>(&'a self, stopped: Stopped<'a, MutatorState>) -> Frozen<'a> {
        let gate = self.threads.fork_gate.0.write().unwrap_or_else(PoisonError::into_inner);
        self.pacing.has_forked.store(true, Ordering::Relaxed);
        let holds: [Hold<'_>; 7] = [
            Box::new(self.threads.world.hold_for_fork(MutatorState::forget_if_vanished)),
            Box::new(self.threads.gang.hold_for_fork()),
            Box::new(self.hold_background_for_fork()),
            Box::new(self.threads.finalizer.executor.hold_for_fork()),
            Box::new(self.threads.finalizer.due.hold_for_fork()),
            Box::new(self.weak.enqueued.hold_for_fork()),
            Box::new(self.weak.monitors.hold_for_fork()),
        ];
        Frozen { gc: self, holds, gate, stopped }
    }
}

impl<'a> Frozen<'a> {
    /// Lets the heap go on without the other threads. The result restarts those of its own that had work.
    pub fn thaw_in(self, child: &Child) -> impl FnOnce() + use<'a> {
        let Self { gc, holds, gate, stopped } = self;
        holds.into_iter().for_each(|hold| hold(child));
        drop((gate, stopped));
        move || {
            gc.wake_background();
            gc.watch_old_space();
            gc.restart_finalizers();
        }
    }
}
