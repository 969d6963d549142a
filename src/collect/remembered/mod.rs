//! Which old slots a pause must read, so that it need not read old space.
//!
//! The barrier's [`log`] lists the slots that have changed since the last pause. Those are all the references from
//! old space to the nursery. From there they pass through the [`backlog`] into the inter-region sets of
//! `space::RememberedSets`, which let a partial collection evacuate the [`candidates`].

mod backlog;
mod candidates;
mod log;
#[cfg(hosted)]
mod ranks;

pub(super) use backlog::{Backlog, Unscanned};
pub(super) use candidates::Candidate;
use candidates::Candidates;
pub(super) use log::{BATCH, BarrierLog, CONTAINER_WORK, Changes, LogBuffer, SHORT_RUN};

pub(crate) struct Remembered {
    pub log: BarrierLog,
    pub backlog: Backlog,
    pub candidates: Candidates,
    #[cfg(hosted)]
    pub ranks: ranks::Ranks,
}

impl Remembered {
    pub fn new(region_size: usize) -> Self {
        Self {
            log: BarrierLog::default(),
            backlog: Backlog::default(),
            candidates: Candidates::new(region_size),
            #[cfg(hosted)]
            ranks: ranks::Ranks::default(),
        }
    }
}
