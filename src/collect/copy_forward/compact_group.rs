//! One worker's state for one destination: its copy cache, its TLH remainder and its counters.

use super::Plan;
use super::copy_cache::{CachedMarks, CopyCache};
use crate::object::{Span, fill};
use crate::space::{FreeList, MIN_HOLE, MIN_RECYCLED, RegionIndex, SURVIVOR, TENURE};
use crate::stats::CompactGroupStats;

/// A shorter tail is discarded: it would seldom fit the object that retires the next cache.
const MIN_REMAINDER: usize = 768;
/// Caches start small, so that a small collection wastes little, and grow with the bytes copied.
const MIN_CACHE: usize = 4 << 10;
const MAX_CACHE: usize = 64 << 10;
/// A larger object does not pass over holes in search of one that fits.
const MAX_SEEKER: usize = 2 * MIN_HOLE;

/// What this worker has put in one old region.
struct Tally {
    region: RegionIndex,
    filled: usize,
    dark_matter: usize,
}

pub(super) struct CompactGroup {
    pub cache: CopyCache,
    pub stats: CompactGroupStats,
    /// The sum of size times allocation age, over the objects copied from old regions.
    pub age_product: u128,
    index: usize,
    remainder: Span,
    marks: CachedMarks,
    holes: FreeList,
    /// The shared free lists have run out.
    holes_exhausted: bool,
    /// The smallest request that found no room. Nothing frees room in a pause, so larger ones do not try.
    failed_allocate_size: usize,
    tallies: Vec<Tally>,
}

impl CompactGroup {
    pub fn new(index: usize) -> Self {
        Self {
            cache: CopyCache::default(),
            stats: CompactGroupStats::default(),
            age_product: 0,
            index,
            remainder: Span::default(),
            marks: CachedMarks::default(),
            holes: FreeList::default(),
            holes_exhausted: index == SURVIVOR,
            failed_allocate_size: usize::MAX,
            tallies: Vec::new(),
        }
    }

    fn copied_bytes(&self) -> u64 {
        self.stats.eden_stats.copied_bytes + self.stats.non_eden_stats.copied_bytes
    }

    /// Makes the cache hold at least `size` bytes, or returns false and leaves it as it is.
    pub fn make_room(&mut self, plan: &Plan<'_>, size: usize) -> bool {
        if self.cache.free.len() >= size {
            return true;
        }
        if size >= self.failed_allocate_size {
            return false;
        }
        fault!(CopySpace, return false);
        let span = if self.remainder.len() >= size {
            rare!(RemainderReused);
            Some(std::mem::take(&mut self.remainder))
        } else {
            // Mixing ages spoils the groups, so only tenuring fills holes by choice.
            let holes_first = self.index == TENURE || plan.fill_holes;
            (holes_first.then(|| self.next_hole(plan, size, size <= MAX_SEEKER)).flatten())
                .or_else(|| self.fresh(plan, size))
                .or_else(|| self.next_hole(plan, size, size <= MIN_RECYCLED))
        };
        match span {
            Some(span) => self.replace_cache(plan, span),
            None => self.failed_allocate_size = size,
        }
        span.is_some()
    }

    fn fresh(&mut self, plan: &Plan<'_>, size: usize) -> Option<Span> {
        let space = plan.space;
        let usual = (self.copied_bytes() as usize / 80 * 8)
            .clamp(MIN_CACHE, MAX_CACHE)
            .min(space.memory.regions.size() / 4);
        // An object that would leave a long tail, or that interrupts the filling of holes, is placed exactly.
        let exact = size > usual / 4 || !self.holes.span.is_empty();
        let reserved =
            space.old.reserve(&space.memory, self.index, size, if exact { size } else { usual })?;
        if let Some(region) = reserved.opened.filter(|_| self.index == SURVIVOR) {
            space.nursery.add(space.memory.regions, region);
        }
        Some(reserved.span)
    }

    /// The next hole on a free list, if it fits. With `seek`, holes that do not are passed over.
    fn next_hole(&mut self, plan: &Plan<'_>, size: usize, seek: bool) -> Option<Span> {
        let marks = plan.space.memory.finished_marks();
        loop {
            let Some(mut hole) = marks.runs(self.holes.span, false).find(|hole| hole.len() >= MIN_HOLE)
            else {
                let next = (!self.holes_exhausted).then(|| plan.space.old.take_free_list()).flatten();
                self.holes_exhausted = next.is_none();
                self.holes = next.unwrap_or_default();
                next?;
                continue;
            };
            self.holes.span.start = hole.start;
            if hole.len() < size && !seek {
                return None;
            }
            let hole = hole.take_front(MAX_CACHE.max(size));
            self.holes.span.start = hole.end;
            self.holes.bytes = self.holes.bytes.saturating_sub(hole.len());
            if hole.len() >= size {
                rare!(HoleFilled);
                return Some(hole);
            }
            self.stats.free_memory_measured += hole.len() as u64;
            self.tally(plan, hole).dark_matter += hole.len();
        }
    }

    fn replace_cache(&mut self, plan: &Plan<'_>, span: Span) {
        let (filled, tail) = std::mem::replace(&mut self.cache, CopyCache::new(span)).retire();
        if self.index != SURVIVOR && !filled.is_empty() {
            self.marks.add(filled, plan.space.memory.old_maps(plan.marking));
            self.tally(plan, filled).filled += filled.len();
        }
        if tail.len() >= MIN_REMAINDER && tail.len() > self.remainder.len() {
            self.stats.tlh_remainder_count += 1;
            let older = std::mem::replace(&mut self.remainder, tail);
            self.discard(plan, older);
        } else {
            self.discard(plan, tail);
        }
    }

    fn discard(&mut self, plan: &Plan<'_>, span: Span) {
        // SAFETY: the span is an unused part of one of this worker's caches.
        unsafe { fill(span) };
        self.stats.discarded_bytes += span.len() as u64;
        if self.index != SURVIVOR && !span.is_empty() {
            self.tally(plan, span).dark_matter += span.len();
        }
    }

    fn tally(&mut self, plan: &Plan<'_>, span: Span) -> &mut Tally {
        let region = plan.space.memory.regions.index_of(span.start);
        // Two regions take turns when large objects interrupt the filling of holes.
        let recent = self.tallies.iter().rev().take(2).position(|tally| tally.region == region);
        if recent.is_none() {
            self.tallies.push(Tally { region, filled: 0, dark_matter: 0 });
        }
        let index = self.tallies.len() - 1 - recent.unwrap_or(0);
        &mut self.tallies[index]
    }

    /// Gives back all that the group holds. The leader calls this, after the workers have joined.
    pub fn finish(mut self, plan: &Plan<'_>) -> CompactGroupStats {
        let (memory, old) = (&plan.space.memory, &plan.space.old);
        self.replace_cache(plan, Span::default());
        self.marks.flush(memory.old_maps(plan.marking));
        let remainder = std::mem::take(&mut self.remainder);
        if self.index != SURVIVOR && remainder.len() >= MIN_RECYCLED {
            self.stats.recycled_bytes += remainder.len() as u64;
            old.recycle([FreeList::whole(remainder)]);
        } else {
            self.discard(plan, remainder);
        }
        if self.holes.bytes >= MIN_HOLE {
            old.recycle([self.holes]);
        }

        let eden_product = u128::from(self.stats.eden_stats.copied_bytes) * u128::from(plan.nursery_age);
        self.stats.allocation_age =
            ((self.age_product + eden_product) / u128::from(self.copied_bytes().max(1))) as u64;
        for Tally { region, filled, dark_matter } in self.tallies {
            memory
                .regions
                .info(region)
                .add_objects(filled, plan.clock.saturating_sub(self.stats.allocation_age));
            old.add_dark_matter(memory, region, dark_matter);
        }
        for stats in [&mut self.stats.eden_stats, &mut self.stats.non_eden_stats] {
            // A copy stays in its source's group, so one count in the inner loop serves both.
            stats.live_objects += stats.copied_objects;
            stats.live_bytes += stats.copied_bytes;
        }
        self.stats
    }
}
