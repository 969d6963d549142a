//! What makes the parts into a collector: it owns them, stops the world, and runs each when the policy says so.
//!
//! Only this folder sees a whole [`Collector`]. Its functions that take an [`Inside`] may be safepoints.

mod allocation;
mod background;
mod collector;
mod errands;
mod exhaustion;
mod external;
mod finalizer;
mod fork;
mod halt;
#[cfg(hosted)]
pub(super) mod hosted;
mod inside;
mod low_memory;
mod pause;
mod planning;
mod requests;
mod safepoint;
mod scavenge;
mod slices;
mod stress;

pub(crate) use collector::Collector;
pub(crate) use external::ExternalBytes;
pub(crate) use fork::Frozen;
pub(crate) use halt::Halt;
pub(crate) use inside::Inside;
pub(crate) use pause::Pause;
