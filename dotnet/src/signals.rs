//! What the runtime's threads wait for.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A value, and a way to wait until it changes.
#[derive(Default)]
struct Watched<T>(Mutex<T>, Condvar);

impl<T> Watched<T> {
    fn change(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
        self.1.notify_all();
    }

    fn wait_while(&self, timeout: Duration, is_waiting: impl FnMut(&mut T) -> bool) -> MutexGuard<'_, T> {
        let value = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        self.1.wait_timeout_while(value, timeout, is_waiting).unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Where suspended threads wait. The runtime closes and opens it.
#[derive(Default)]
pub struct Gate(Watched<bool>);

impl Gate {
    pub fn set_closed(&self, is_closed: bool) {
        self.0.change(|value| *value = is_closed);
    }

    pub fn wait(&self) {
        drop(self.0.wait_while(Duration::MAX, |is_closed| *is_closed));
    }
}

/// The start or the end of a collection of the whole heap.
#[derive(Clone, Copy)]
pub enum Notice {
    Approach,
    Complete,
}

/// `GCNotificationStatus`.
#[repr(i32)]
pub enum NoticeStatus {
    Succeeded = 0,
    Canceled = 2,
    Timeout = 3,
    NotApplicable = 4,
}

/// `GC.RegisterForFullGCNotification`: for each notice whether it is waiting to be taken, if anyone has registered.
#[derive(Default)]
pub struct Notices(Watched<Option<[bool; 2]>>);

impl Notices {
    pub fn set_registered(&self, is_registered: bool) {
        self.0.change(|pending| *pending = is_registered.then_some([false; 2]));
    }

    pub fn give(&self, notice: Notice) {
        self.0.change(|pending| pending.iter_mut().for_each(|pending| pending[notice as usize] = true));
    }

    pub fn take(&self, notice: Notice, timeout: Duration) -> NoticeStatus {
        let mut was_registered = false;
        let mut pending = self.0.wait_while(timeout, |pending| {
            was_registered |= pending.is_some();
            pending.is_some_and(|pending| !pending[notice as usize])
        });
        match pending.as_mut().map(|pending| std::mem::take(&mut pending[notice as usize])) {
            Some(true) => NoticeStatus::Succeeded,
            Some(false) => NoticeStatus::Timeout,
            None if was_registered => NoticeStatus::Canceled,
            None => NoticeStatus::NotApplicable,
        }
    }
}
