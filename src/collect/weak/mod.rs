//! All that depends on an object's death: reference objects, ephemerons, finalizers, `Drop`s and monitors.
//!
//! Nothing here runs the embedder's code. A collection gets an [`Aftermath`], which the driver delivers.

mod aftermath;
mod ephemerons;
mod monitors;
mod references;
mod watches;

pub(super) use aftermath::{Aftermath, Finalization, PendingDrops};
pub(crate) use monitors::{MonitorEntry, MonitorState};
pub(super) use references::{Discovered, Liveness, References};
pub(crate) use watches::WatchKind;
pub(super) use watches::{Place, Watch};

use crate::sync::Event;

#[derive(Default)]
pub(crate) struct WeakTables {
    pub watches: watches::Watches,
    pub monitors: monitors::Monitors,
    /// Signalled when references have been linked into queues.
    pub enqueued: Event,
}
