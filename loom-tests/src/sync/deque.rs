//! A model of `crossbeam-deque`, which loom cannot see into.
//!
//! It promises only that each task is taken once, and that a push happens before the steal of its task.
//! Emptiness may be stale, a steal may fail under contention, and an owner learns nothing from its thieves.
//!
//! Loom sees only `len`. It switches threads just before an atomic operation and nowhere else here, so a
//! change to `len` and the change to `tasks` after it are one step, and the lock adds no ordering.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::{AtomicUsize, Ordering};

struct Shared<T> {
    len: AtomicUsize,
    tasks: Mutex<VecDeque<T>>,
}

pub(crate) struct Deque<T>(Arc<Shared<T>>);

impl<T> Deque<T> {
    pub fn new_lifo() -> Self {
        Self(Arc::new(Shared { len: AtomicUsize::new(0), tasks: Mutex::default() }))
    }

    pub fn stealer(&self) -> Stealer<T> {
        Stealer(Arc::clone(&self.0))
    }

    pub fn is_empty(&self) -> bool {
        self.0.len.load(Ordering::Relaxed) == 0
    }

    pub fn push(&self, task: T) {
        self.0.len.fetch_add(1, Ordering::Release);
        self.0.tasks.lock().unwrap().push_back(task);
    }

    pub fn pop(&self) -> Option<T> {
        self.0.len.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |len| len.checked_sub(1)).ok()?;
        self.0.tasks.lock().unwrap().pop_back()
    }
}

pub(crate) struct Stealer<T>(Arc<Shared<T>>);

impl<T> Stealer<T> {
    pub fn is_empty(&self) -> bool {
        self.0.len.load(Ordering::Relaxed) == 0
    }

    pub fn steal(&self) -> Steal<T> {
        let Shared { len, tasks } = &*self.0;
        let seen = len.load(Ordering::Relaxed);
        let won =
            seen != 0 && len.compare_exchange(seen, seen - 1, Ordering::Acquire, Ordering::Relaxed).is_ok();
        Steal(won.then(|| tasks.lock().unwrap().pop_front().expect("`len` counts the tasks")))
    }
}

pub(crate) struct Steal<T>(Option<T>);

impl<T> Steal<T> {
    pub fn success(self) -> Option<T> {
        self.0
    }
}
