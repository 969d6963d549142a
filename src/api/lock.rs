//! A lock that can be held across safepoints.

use std::sync::{MutexGuard, PoisonError, TryLockError};

use super::Mutator;

/// A mutex whose waiters step out of the heap.
///
/// With an ordinary mutex, a holder that reaches a safepoint waits for threads that wait for the holder. Use
/// this one for any lock that is held across a safepoint. It is not poisoned by a panic. Keep it outside the
/// heap; an object can own one through an `Arc`, or use its [`Monitor`](crate::Monitor).
///
/// ```
/// use coppice_gc::{Mutex, Root};
///
/// static NAMES: Mutex<Vec<Root<str>>> = Mutex::new(Vec::new());
///
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let mut names = NAMES.lock(m);
/// names.push(m.root(m.alloc_str("interned").unwrap()));
/// m.safepoint();
/// # });
/// ```
#[derive(Debug, Default)]
pub struct Mutex<T: ?Sized>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Locks it. If that means waiting, this is a safepoint.
    pub fn lock(&self, m: &mut Mutator) -> MutexGuard<'_, T> {
        match self.0.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => {
                m.blocking(|| self.0.lock().unwrap_or_else(PoisonError::into_inner))
            }
        }
    }
}
