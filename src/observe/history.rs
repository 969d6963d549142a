//! Totals that any thread can read without a lock, and listeners that hear of each pause.

use crossbeam_epoch::{self as epoch, Atomic, Owned};

use crate::output::Journal;
use crate::stats::{CollectionStats, HeapStats};
use crate::sync::{Arc, Mutex, Ordering, survive_panic};

type Listener = Arc<dyn Fn(&CollectionStats) + Send + Sync>;

pub(crate) struct History {
    /// Replaced whole by the leader of each pause, so that a slow reader never lengthens one. Null at first.
    totals: Atomic<HeapStats>,
    listeners: Mutex<Vec<Listener>>,
    journal: Journal,
}

impl History {
    pub fn new(journal: Journal) -> Self {
        Self { totals: Atomic::null(), listeners: Mutex::default(), journal }
    }

    pub fn totals(&self) -> HeapStats {
        let guard = epoch::pin();
        // SAFETY: a replaced value is destroyed only after this guard. Acquire: pairs with `record`.
        unsafe { self.totals.load(Ordering::Acquire, &guard).as_ref() }.cloned().unwrap_or_default()
    }

    /// Numbers the pause and adds it in. Only its leader calls this.
    pub fn record(&self, pause: &mut CollectionStats) {
        let mut totals = self.totals();
        pause.id = totals.last.as_ref().map_or(0, |last| last.id + 1);
        totals.add(pause);
        let guard = epoch::pin();
        // Release: pairs with `totals`.
        let replaced = self.totals.swap(Owned::new(totals), Ordering::Release, &guard);
        if !replaced.is_null() {
            // SAFETY: no new reader can find it.
            unsafe { guard.defer_destroy(replaced) };
        }
    }

    pub fn listen(&self, listener: Listener) {
        self.listeners.lock().push(listener);
    }

    /// What reports a finished pause, unless nobody listens. It drops its argument once the files are written, and
    /// before it runs the embedder's listeners.
    pub fn announcement<G>(&self, stats: &CollectionStats) -> Option<impl FnOnce(G)> {
        let listeners = self.listeners.lock().clone();
        (self.journal.is_on() || !listeners.is_empty()).then_some(move |guard| {
            self.journal.write(stats);
            drop(guard);
            listeners.into_iter().for_each(|listener| survive_panic(|| listener(stats)));
        })
    }
}

impl Drop for History {
    fn drop(&mut self) {
        // SAFETY: `&mut self` means that there are no readers.
        drop(unsafe { std::mem::take(&mut self.totals).try_into_owned() });
    }
}
