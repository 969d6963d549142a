//! A piece of to-space that one worker fills without synchronizing.

use crate::object::{Address, Span};
use crate::space::Bitmap;

#[derive(Default)]
pub(super) struct CopyCache {
    pub free: Span,
    /// Where the copies start. Those up to `free.start` have no mark bits yet.
    base: Address,
}

impl CopyCache {
    pub fn new(span: Span) -> Self {
        Self { free: span, base: span.start }
    }

    /// Writes the cached mark-map words, and returns the part that was filled and the tail.
    ///
    /// Every word of an object is marked, so a cache's pending bits are always one run, and its bounds are
    /// all that has to be cached. The words at the run's ends may be shared with a neighbouring cache and
    /// are written atomically. Those between are plain stores.
    pub fn retire(self, maps: impl Iterator<Item = Bitmap>) -> (Span, Span) {
        let filled = Span { start: self.base, end: self.free.start };
        for map in maps {
            map.fill(filled, true);
        }
        (filled, self.free)
    }
}
