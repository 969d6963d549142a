//! The sparse regions that partial collections choose from.

use crate::space::{RegionIndex, Space};

/// An old region as the sweep found it. Nothing is allocated in it while it is a candidate.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub region: RegionIndex,
    pub live: usize,
    /// Bytes in holes that a free list could use.
    pub usable: usize,
}

impl Candidate {
    /// Gives up on evacuating the region, and puts its holes on a free list instead.
    pub fn reuse_holes(self, space: &Space) {
        space.remembered.take(space.memory.regions, space.memory.finished_side(), self.region);
        space.list_holes(self.region, self.usable);
    }
}
