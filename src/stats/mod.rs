//! Counters. The scavenger's and the compact groups' have the names and meanings of OpenJ9's.
//!
//! Each worker counts for itself, and the counts are merged at the end of the pause.

mod allocation;
mod collection;
mod compact_group;
mod heap;
mod histogram;
mod phases;
mod references;
mod scavenger;
mod side;
mod spaces;

pub use allocation::SiteStats;
pub(crate) use allocation::{SiteName, StackStats};
pub use collection::{Cause, CollectionKind, CollectionStats, LongPause};
pub use compact_group::{CompactGroupStats, CopyStats};
pub use heap::HeapStats;
pub use histogram::PauseHistogram;
pub use phases::PhaseTimes;
pub use references::{ReferenceCounts, ReferenceStats};
pub use scavenger::ScavengerStats;
pub use side::SideMemory;
pub use spaces::SpaceSizes;
