//! Counts the bytes of objects exactly, where the heap's statistics count regions.

use super::super::Collector;
use crate::object::{Span, WORD};
use crate::space::State;
use crate::stats::CollectionStats;
use crate::sync::{AtomicUsize, Mutex, Ordering};

/// It guards no memory, so its atomics are relaxed.
#[derive(Default)]
pub(super) struct Census {
    /// The small old objects that the last pause left, once somebody has asked.
    old: Mutex<Option<usize>>,
    /// The small objects and TLHs in the nursery, and those that have been put in holes of old space since.
    added: [AtomicUsize; 2],
}

impl Census {
    /// For the end of a pause.
    pub fn restart(&self, stats: &CollectionStats, is_nursery_empty: bool) {
        let [young, born_old] = &self.added;
        *self.old.lock() = None;
        born_old.store(0, Ordering::Relaxed);
        if is_nursery_empty {
            young.store(0, Ordering::Relaxed);
        } else if !stats.overran {
            // Only an attempt to close a mark leaves the nursery as it was.
            young.store(
                (stats.scavenger.flip_bytes + stats.scavenger.retained_bytes) as usize,
                Ordering::Relaxed,
            );
        }
    }
}

impl Collector {
    fn counter(&self, span: Span) -> Option<&AtomicUsize> {
        let state = (!span.is_empty()).then(|| self.space.memory.regions.state_at(span.start))?;
        (!state.any(State::LARGE)).then(|| &self.hosting.census.added[usize::from(state.any(State::OLD))])
    }

    /// Counts a new object or TLH.
    pub(super) fn count_used(&self, span: Span) {
        self.counter(span).inspect(|it| _ = it.fetch_add(span.len(), Ordering::Relaxed));
    }

    pub(super) fn count_unused(&self, span: Span) {
        self.counter(span).inspect(|it| _ = it.fetch_sub(span.len(), Ordering::Relaxed));
    }

    /// The bytes of the objects that no collection has found dead, and of the TLHs. Those of old space are counted at most
    /// once between two pauses. The host is not suspended meanwhile.
    pub fn object_bytes(&self) -> usize {
        let (memory, regions, census) = (&self.space.memory, self.space.memory.regions, &self.hosting.census);
        let count = || {
            let small =
                memory.regions_with(State::OLD).filter(|&region| regions.state(region).is_old_small());
            small.map(|region| memory.finished_marks().count(regions.span(region)) * WORD).sum()
        };
        let added: usize = census.added.iter().map(|it| it.load(Ordering::Relaxed)).sum();
        *census.old.lock().get_or_insert_with(count)
            + added
            + memory.large().saturating_sub(memory.rounding())
    }
}
