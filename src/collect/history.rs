//! Totals that any thread can read without a lock, and listeners that hear of each pause.

use crossbeam_epoch::{self as epoch, Atomic, Owned};

use super::{Collector, Inside, Phase};
use crate::space::{BLOCK, State};
use crate::stats::{CollectionStats, HeapStats, SpaceSizes};
use crate::sync::{Arc, Mutex, Ordering, survive_panic};

type Listener = Arc<dyn Fn(&CollectionStats) + Send + Sync>;

#[derive(Default)]
pub(crate) struct History {
    /// Replaced whole by the leader of each pause, so that a slow reader never lengthens one. Null at first.
    totals: Atomic<HeapStats>,
    listeners: Mutex<Vec<Listener>>,
}

impl History {
    pub fn totals(&self) -> HeapStats {
        let guard = epoch::pin();
        // SAFETY: a replaced value is destroyed only after this guard. Acquire: pairs with `record`.
        unsafe { self.totals.load(Ordering::Acquire, &guard).as_ref() }.cloned().unwrap_or_default()
    }

    /// Numbers the pause and adds it in. Only its leader calls this.
    pub(super) fn record(&self, pause: &mut CollectionStats) {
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
}

impl Drop for History {
    fn drop(&mut self) {
        // SAFETY: `&mut self` means that there are no readers.
        drop(unsafe { std::mem::take(&mut self.totals).try_into_owned() });
    }
}

impl Collector {
    /// Exact in a pause. Beside other threads, the three counts that it starts from may be a moment apart.
    pub(super) fn space_sizes(&self) -> SpaceSizes {
        let (memory, regions) = (&self.space.memory, self.space.memory.regions);
        let young = self.space.nursery.regions();
        let small = young.into_iter().filter(|&region| !regions.state(region).any(State::LARGE)).count();
        let (large, used) = (memory.large(), memory.used());
        let large = large.min(used);
        let nursery = (small * regions.size()).min(used - large);
        SpaceSizes { nursery, old: used - large - nursery, large }
    }

    pub fn stats(&self) -> HeapStats {
        let (space, _no_fork) = (&self.space, self.fork_gate.pass());
        let (spaces, committed) = (self.space_sizes(), space.memory.committed());
        let (target, live) = self.meters.target_and_live();
        let bitmaps = space.memory.bitmaps().len() * (committed / BLOCK) * size_of::<u64>();
        HeapStats {
            allocated: self.meters.clock(),
            used: spaces.total(),
            spaces,
            committed,
            limit: space.memory.limit(),
            target,
            live,
            free_list_bytes: space.old.hole_bytes(),
            dark_matter: space.old.dark_matter(),
            side_tables: bitmaps + space.memory.regions.table_bytes(committed) + space.remembered.bytes(),
            external: self.external.outstanding(),
            marking: self.cycle.phase() == Phase::Marking,
            ..self.history.totals()
        }
    }
}

impl Inside<'_> {
    /// Reports a finished pause, from outside the heap, so that a slow listener holds up no other thread.
    pub(super) fn announce(self, stats: &CollectionStats) {
        let listeners = self.gc.history.listeners.lock().clone();
        if !self.gc.journal.is_on() && listeners.is_empty() {
            return;
        }
        let no_fork = self.gc.fork_gate.pass();
        self.outside(|| {
            self.gc.journal.write(stats);
            drop(no_fork);
            for listener in listeners {
                survive_panic(|| listener(stats));
            }
        });
    }
}
