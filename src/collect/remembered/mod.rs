//! Which old slots a pause must read, so that it need not read old space.
//!
//! The barrier's [`log`] lists the slots that have changed since the last pause. Those are all the references from
//! old space to the nursery. From there they pass through the [`backlog`] into the inter-region sets of
//! `space::RememberedSets`, which let a partial collection evacuate the [`candidates`].

mod backlog;
mod candidates;
mod log;

pub(super) use backlog::{Backlog, SCAN_WORK, Unscanned};
pub(super) use candidates::Candidate;
pub(super) use log::{BATCH, BarrierLog, Changes, LogBuffer};

pub(crate) struct Remembered {
    pub log: BarrierLog,
    pub backlog: Backlog,
}

impl Remembered {
    pub fn new(heap_limit: usize) -> Self {
        Self { log: BarrierLog::new(heap_limit), backlog: Backlog::default() }
    }
}
