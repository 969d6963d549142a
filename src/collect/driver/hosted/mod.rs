//! What the driver does differently for a [host](crate::collect::host).

mod calls;
mod cards;
mod closing;

pub use calls::Allocation;
pub(super) use cards::{DirtyCards, add_regions_passed_over, forget_cards};
pub(super) use closing::finish_trace;

use std::ops::Range;

use super::Collector;
use crate::collect::host::{Host, Scope};
use crate::object::{Address, ObjectRef, Span, WORD, fill};
use crate::space::State;
use crate::stats::{CollectionKind, CollectionStats};
use crate::sync::{AtomicBool, Mutex, Ordering};
use crate::threads::Hold;

pub(crate) struct Hosting {
    pub host: Box<dyn Host>,
    pub hold: Hold,
    /// Marks start only on request, or for want of memory. It guards no memory, so it is relaxed.
    pub defers_marks: AtomicBool,
    closing: Mutex<closing::Attempts>,
    census: Mutex<Census>,
}

/// What the last pause left, for `object_bytes`.
#[derive(Default)]
struct Census {
    /// The bytes of small old objects, once somebody has asked.
    old: Option<usize>,
    /// The bytes of fillers among the survivors.
    young_waste: usize,
    /// The bytes that have been allocated in holes of old space since.
    born_old: usize,
}

impl Hosting {
    pub(super) fn new(host: Box<dyn Host>) -> Self {
        Self {
            host,
            hold: Hold::default(),
            defers_marks: AtomicBool::new(false),
            closing: Mutex::default(),
            census: Mutex::default(),
        }
    }

    pub(in crate::collect::driver) fn is_deferring_marks(&self) -> bool {
        self.defers_marks.load(Ordering::Relaxed)
    }
}

fn span_of(range: Range<usize>) -> Span {
    Span { start: Address(range.start), end: Address(range.end) }
}

impl Collector {
    /// Every other thread in the collector has stopped.
    pub(super) fn suspend_host(&self, kind: CollectionKind) {
        self.hosting.host.suspend(kind, &mut |unused| {
            self.pacing.meters.refund(unused.len());
            // SAFETY: the host has given it up.
            unsafe { self.abandon_tlh(unused) };
        });
    }

    /// # Safety
    /// It is what is left of a TLH, and the host is not suspended meanwhile unless the caller has done that.
    pub unsafe fn abandon_tlh(&self, unused: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe { fill(span_of(unused)) };
    }

    pub(super) fn resume_host(&self, stats: &CollectionStats) {
        let mut census = self.hosting.census.lock();
        (census.old, census.born_old) = (None, 0);
        // Only an attempt to close a mark may leave the nursery as it was.
        if !stats.overran || self.space.nursery.bytes() == 0 {
            let survivors = stats.scavenger.flip_bytes + stats.scavenger.retained_bytes;
            census.young_waste = self.space.nursery.small_bytes_taken().saturating_sub(survivors as usize);
        }
        drop(census);
        self.hosting.host.resume(stats);
    }

    /// The young objects that the host holds in any way. Promotion in place finds none of them dead.
    pub(super) fn young_objects_of_host(&self) -> Vec<ObjectRef> {
        let mut held = Vec::new();
        self.marking().weak_phases(Scope::Young).update(|object| {
            held.push(object);
            Some(object)
        });
        held
    }

    /// The bytes of the objects that no collection has found dead, and of the TLHs. Those of old space are counted at most
    /// once between two pauses. The host is not suspended meanwhile.
    pub fn object_bytes(&self) -> usize {
        let (memory, regions) = (&self.space.memory, self.space.memory.regions);
        let count = || {
            let small =
                memory.regions_with(State::OLD).filter(|&region| regions.state(region).is_old_small());
            small.map(|region| memory.finished_marks().count(regions.span(region)) * WORD).sum()
        };
        let census = &mut *self.hosting.census.lock();
        let young = self.space.nursery.small_bytes_taken().saturating_sub(census.young_waste);
        let large = memory.large().saturating_sub(memory.rounding());
        *census.old.get_or_insert_with(count) + young + large + census.born_old
    }
}
