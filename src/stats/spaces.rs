/// Bytes of regions in use, by space. A region counts whole, however full it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "diagnostics", derive(serde::Serialize))]
#[non_exhaustive]
pub struct SpaceSizes {
    /// Both semi-spaces. Just after a scavenge, that is only the survivor space.
    pub nursery: usize,
    /// Old space, with the small objects that never move.
    pub old: usize,
    /// Objects over half a region, young or old.
    pub large: usize,
}

impl SpaceSizes {
    pub(crate) fn total(&self) -> usize {
        self.nursery + self.old + self.large
    }
}
