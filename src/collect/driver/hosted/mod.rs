//! What the driver does differently for a [host](crate::collect::host).

mod calls;
mod cards;
mod census;
mod closing;
mod spare;

pub use calls::Allocation;
pub(super) use cards::{DirtyCards, add_regions_passed_over, forget_cards};
pub(super) use closing::finish_trace;

use std::ops::Range;

use super::Collector;
use crate::collect::host::{Host, Scope};
use crate::object::{Address, ObjectRef, Span, fill};
use crate::stats::{CollectionKind, CollectionStats};
use crate::sync::{AtomicBool, Mutex, Ordering};
use crate::threads::Hold;

pub(crate) struct Hosting {
    pub host: Box<dyn Host>,
    pub hold: Hold,
    /// Marks start only on request, or for want of memory. It guards no memory, so it is relaxed.
    pub defers_marks: AtomicBool,
    closing: Mutex<closing::Attempts>,
    census: census::Census,
    spare: spare::Spare,
}

impl Hosting {
    pub(super) fn new(host: Box<dyn Host>) -> Self {
        Self {
            host,
            hold: Hold::default(),
            defers_marks: AtomicBool::new(false),
            closing: Mutex::default(),
            census: census::Census::default(),
            spare: spare::Spare::default(),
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
        self.count_unused(span_of(unused.clone()));
        // SAFETY: the caller's promise.
        unsafe { fill(span_of(unused)) };
    }

    pub(super) fn resume_host(&self, stats: &CollectionStats) {
        self.hosting.census.restart(stats, self.space.nursery.bytes() == 0);
        self.hosting.spare.adjust(&self.space.memory);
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
}
