//! Locking, waiting and notifying on any object.

use std::fmt;
use std::time::{Duration, Instant};

use super::{ObjectRef, RawMutator};
use crate::collect::{MonitorEntry, MonitorState, RootCell};
use crate::sync::{Arc, MutexGuard};

/// The calling thread does not hold the monitor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NotOwner;

impl fmt::Display for NotOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this thread does not hold the monitor")
    }
}

impl std::error::Error for NotOwner {}

/// An object's reentrant lock and wait set, as in Java. Every handle for one object is the same monitor.
///
/// A handle keeps its object alive. The monitor, locked or not, goes when the object dies. A thread that
/// waits does so outside the heap, so it never holds up a collection.
///
/// ```
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let monitor = m.monitor(m.alloc_str("any object").unwrap());
/// let notified = monitor.with(m, |m| monitor.wait(m, Some(std::time::Duration::ZERO)));
/// assert_eq!(notified, Ok(false));
/// assert!(monitor.notify_all().is_err());
/// # });
/// ```
#[derive(Clone)]
pub struct Monitor {
    entry: Arc<MonitorEntry>,
    _object: Arc<RootCell>,
}

impl RawMutator {
    /// The object's monitor.
    ///
    /// # Safety
    /// `object` is a valid object of this heap.
    pub unsafe fn monitor(&self, object: ObjectRef) -> Monitor {
        Monitor {
            entry: self.inside().handles().monitor(object),
            _object: self.inside().handles().new_root(object, false),
        }
    }
}

impl Monitor {
    fn owned(&self) -> Result<MutexGuard<'_, MonitorState>, NotOwner> {
        Some(self.entry.state.lock())
            .filter(|state| state.owner == Some(std::thread::current().id()))
            .ok_or(NotOwner)
    }

    fn acquire(&self, mut state: MutexGuard<'_, MonitorState>, depth: usize) {
        while state.owner.is_some() {
            state = self.entry.released.wait(state);
        }
        (state.owner, state.depth) = (Some(std::thread::current().id()), depth);
    }

    /// Locks it if that takes no waiting, and says whether it did.
    pub fn try_lock(&self) -> bool {
        let (mut state, me) = (self.entry.state.lock(), std::thread::current().id());
        let available = *state.owner.get_or_insert(me) == me;
        state.depth += usize::from(available);
        available
    }

    /// Locks it, once more if this thread already holds it. If that means waiting, this is a safepoint.
    pub fn lock(&self, m: &mut impl AsMut<RawMutator>) {
        if !self.try_lock() {
            m.as_mut().blocking(|| self.acquire(self.entry.state.lock(), 1));
        }
    }

    /// Undoes one `lock`.
    pub fn unlock(&self) -> Result<(), NotOwner> {
        let mut state = self.owned()?;
        state.depth -= 1;
        if state.depth == 0 {
            state.owner = None;
            self.entry.released.notify_one();
        }
        Ok(())
    }

    /// Runs `body` with it locked, and unlocks it even after a panic.
    pub fn with<M: AsMut<RawMutator>, R>(&self, m: &mut M, body: impl FnOnce(&mut M) -> R) -> R {
        struct Unlock<'a>(&'a Monitor);
        impl Drop for Unlock<'_> {
            fn drop(&mut self) {
                // `body` may have unlocked it already.
                let _ = self.0.unlock();
            }
        }
        self.lock(m);
        let _unlock = Unlock(self);
        body(m)
    }

    /// Releases it wholly, waits to be notified or for `timeout`, and takes it back. Returns whether the
    /// thread was notified. It never wakes spuriously. This is a safepoint.
    pub fn wait(&self, m: &mut impl AsMut<RawMutator>, timeout: Option<Duration>) -> Result<bool, NotOwner> {
        m.as_mut().blocking(|| {
            let (mut state, me, started) = (self.owned()?, std::thread::current().id(), Instant::now());
            let depth = std::mem::take(&mut state.depth);
            state.owner = None;
            state.waiters.push_back(me);
            self.entry.released.notify_one();
            let left = || timeout.map(|timeout| timeout.saturating_sub(started.elapsed()));
            while state.waiters.contains(&me) && left() != Some(Duration::ZERO) {
                state = match left() {
                    Some(left) => self.entry.notified.wait_for(state, left).0,
                    None => self.entry.notified.wait(state),
                };
            }
            let notified = !state.waiters.contains(&me);
            state.waiters.retain(|&waiter| waiter != me);
            self.acquire(state, depth);
            Ok(notified)
        })
    }

    /// Wakes the thread that has waited longest, if any.
    pub fn notify_one(&self) -> Result<(), NotOwner> {
        self.owned()?.waiters.pop_front();
        self.entry.notified.notify_all();
        Ok(())
    }

    /// Wakes every waiting thread.
    pub fn notify_all(&self) -> Result<(), NotOwner> {
        self.owned()?.waiters.clear();
        self.entry.notified.notify_all();
        Ok(())
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").field("owner", &self.entry.state.lock().owner).finish_non_exhaustive()
    }
}
