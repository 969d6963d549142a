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

    /// The part that was filled, and the tail.
    pub fn retire(self) -> (Span, Span) {
        (Span { start: self.base, end: self.free.start }, self.free)
    }
}

/// The mark-map words of retired caches, not yet written.
///
/// Every word of an object is marked, so a cache's bits are always one run, and its bounds are all that has
/// to be cached. The words at a run's ends may be shared with a neighbouring cache and are written
/// atomically. Those between are plain stores.
#[derive(Default)]
pub(super) struct CachedMarks(Vec<Span>);

impl CachedMarks {
    /// An atomic write waits for every copy before it to reach the cache, so they are made in batches.
    const BATCH: usize = 64;

    pub fn add(&mut self, run: Span, maps: impl Iterator<Item = Bitmap> + Clone) {
        maps.clone().for_each(|map| map.word_address(run.start).prefetch());
        match self.0.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => self.0.push(run),
        }
        if self.0.len() == Self::BATCH {
            self.flush(maps);
        }
    }

    pub fn flush(&mut self, maps: impl Iterator<Item = Bitmap>) {
        maps.for_each(|map| self.0.iter().for_each(|&run| map.fill(run, true)));
        self.0.clear();
    }
}
