//! What the collector records for people to read: pauses, totals and allocation profiles. Nothing here steers it.

mod history;
mod pause_record;
mod profiler;
mod sampler;

pub(crate) use history::History;
pub(crate) use pause_record::{PausePhase, PauseRecord};
pub(crate) use profiler::Profiler;
pub use profiler::Site;
pub(crate) use sampler::{Sampler, StackCallback, StackFn};
