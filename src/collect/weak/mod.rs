//! All that depends on an object's death: reference objects, ephemerons, finalizers, `Drop`s and monitors.
//!
//! Nothing here runs the embedder's code. A collection gets an [`Aftermath`], which the driver delivers.

mod aftermath;
mod clean_up;
mod ephemerons;
#[cfg(hosted)]
mod hosted;
mod monitors;
mod references;
mod sources;
mod watches;
mod weak_set;

pub(super) use aftermath::{Aftermath, Finalization, PendingDrops, Values};
pub(super) use clean_up::CleanUp;
#[cfg(hosted)]
pub(super) use hosted::WeakPhases;
pub(crate) use monitors::{MonitorEntry, MonitorState};
pub(super) use references::{Discovered, Liveness, References};
pub use sources::{Survivor, WeakSource};
pub(crate) use watches::WatchKind;
pub(super) use watches::{DROP_WORK, MEMBER_WORK, Place, Watch, WatchList};
pub(crate) use weak_set::WeakSet;

use crate::sync::{Arc, Event};

#[derive(Default)]
pub(crate) struct WeakTables {
    pub watches: watches::Watches,
    pub monitors: monitors::Monitors,
    pub sources: sources::WeakSources,
    pub clean_up: Arc<CleanUp>,
    /// Signalled when references have been linked into queues.
    pub enqueued: Event,
}
