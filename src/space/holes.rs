//! The free lists that mutators allocate old objects from: unmovable ones, and any that find no room in the nursery.
//!
//! A mutator takes a hole as a *buffer*, and bump-allocates in it. Until the next pause the buffer is not valid and not
//! armed, so no walk meets a half-made object and no store to it is logged. That pause *settles* it, and the next
//! scavenge reads it whole.

use std::collections::VecDeque;

use super::{Bitmap, FreeList, MIN_HOLE, Side, Space, State, Usage};
use crate::object::Span;
use crate::sync::Mutex;

/// Free lists that are searched before a free region is preferred.
const NEAR: usize = 16;

struct Entry {
    list: FreeList,
    /// It has no hole of this size.
    too_large: usize,
}

/// Next fit. Holes that are passed over go to the back, where a smaller object can find them.
#[derive(Default)]
struct Queue {
    entries: VecDeque<Entry>,
    bytes: usize,
}

impl Queue {
    fn push(&mut self, list: FreeList) {
        self.bytes += list.bytes;
        self.entries.push_front(Entry { list, too_large: usize::MAX });
    }

    /// Cuts between `min` and `max` bytes from one of the first `count` lists.
    fn take(&mut self, marks: Bitmap, min: usize, max: usize, count: usize) -> Option<Span> {
        for _ in 0..count.min(self.entries.len()) {
            let Entry { list, too_large } = self.entries.pop_front()?;
            if min >= too_large {
                self.entries.push_back(Entry { list, too_large });
                continue;
            }
            self.bytes -= list.bytes;
            let (mut rest, mut passed) = (list.span, 0);
            let found = loop {
                rest.start = marks.find(rest, false);
                let end = marks.find(Span::new(rest.start, max.min(rest.len())), true);
                let hole = rest.take_front(end - rest.start);
                if hole.len() >= min || hole.is_empty() {
                    break hole;
                }
                passed += hole.len();
            };
            if passed >= MIN_HOLE {
                let list = FreeList { span: Span { end: found.start, ..list.span }, bytes: passed };
                self.bytes += passed;
                self.entries.push_back(Entry { list, too_large: min });
            }
            if !rest.is_empty() {
                let list = FreeList { span: rest, bytes: list.bytes.saturating_sub(passed + found.len()) };
                self.bytes += list.bytes;
                self.entries.push_front(Entry { list, too_large });
            }
            if !found.is_empty() {
                return Some(found);
            }
        }
        None
    }
}

/// A queue for each [`Usage`]. That of movable regions borrows from old space's free lists, one at a time.
#[derive(Default)]
pub(crate) struct MutatorHoles(Mutex<[Queue; 3]>);

impl MutatorHoles {
    pub(super) fn recycle(&self, usage: Usage, list: FreeList) {
        self.0.lock()[usage as usize].push(list);
    }

    pub fn bytes(&self) -> usize {
        self.0.lock().iter().map(|queue| queue.bytes).sum()
    }

    pub(super) fn reset(&self) {
        *self.0.lock() = Default::default();
    }
}

impl Space {
    /// Takes between `min` and `max` bytes within one old region, for objects of this `usage`. Only those that may
    /// not move get a free region.
    pub fn take_hole(&self, usage: Usage, min: usize, max: usize) -> Option<Span> {
        let (memory, marks) = (&self.memory, self.memory.finished_marks());
        let queues = &mut *self.holes.0.lock();
        let mut search = |usage: Usage, count, more: &dyn Fn() -> Option<FreeList>| {
            let queue = &mut queues[usage as usize];
            let mut found = queue.take(marks, min, max, count);
            while found.is_none() {
                queue.push(more()?);
                found = queue.take(marks, min, max, 1);
            }
            found
        };
        let fresh = || {
            let region = memory.take_region(State::OLD, 0)?;
            memory.regions.info(region).set_usage(usage);
            Some(FreeList::whole(memory.regions.span(region)))
        };
        let packed = |usage| self.packed.take_front(memory.regions, usage, 2 * min).map(FreeList::whole);
        let (movable, all) = (|| self.old.take_free_list().or_else(|| packed(Usage::Movable)), usize::MAX);
        if usage == Usage::Movable {
            return search(usage, NEAR, &movable)
                .or_else(|| search(Usage::Unmovable, NEAR, &|| packed(Usage::Unmovable)));
        }
        let own = search(usage, NEAR, &fresh).or_else(|| search(usage, all, &|| packed(usage)));
        if own.is_some() || usage == Usage::Conservative {
            return own;
        }
        let hole = search(Usage::Movable, all, &movable)?;
        self.immobilize(hole);
        Some(hole)
    }

    /// Whether a movable object of `size` bytes would find a hole.
    pub fn has_hole(&self, size: usize) -> bool {
        self.take_hole(Usage::Movable, size, size.max(MIN_HOLE))
            .inspect(|&hole| self.return_buffer(hole, false))
            .is_some()
    }

    /// Keeps every object of the regions under `hole` where it is, until they are empty.
    fn immobilize(&self, hole: Span) {
        let (regions, region) = (self.memory.regions, self.memory.regions.index_of(hole.start));
        if regions.info(region).is_packed() {
            // Its neighbours must have the same usage, so compaction is told in another way.
            return regions.info(region).set_anchored();
        }
        regions.info(region).set_usage(Usage::Unmovable);
        self.untrack(hole);
    }

    /// Keeps partial collections away from the region of `hole`, which is on no list of candidates.
    pub(super) fn untrack(&self, hole: Span) {
        let regions = self.memory.regions;
        for side in [Side(false), Side(true)] {
            self.remembered.take(regions, side, regions.index_of(hole.start));
        }
    }

    /// Readies a hole for a mutator's objects, which are black if a mark is running.
    pub fn open_buffer(&self, buffer: Span, marking: bool) {
        // Dead objects were armed.
        self.memory.log_bits.fill(buffer, false);
        if marking {
            self.memory.next_marks().fill(buffer, true);
        }
    }

    /// Takes back the part of a buffer that was not used. No mark has started or ended since it was opened.
    pub fn return_buffer(&self, unused: Span, marking: bool) {
        if marking {
            self.memory.next_marks().fill(unused, false);
        }
        if unused.len() >= MIN_HOLE {
            self.holes.recycle(self.memory.regions.usage_at(unused.start), FreeList::whole(unused));
        }
    }

    /// Makes the objects that tile `used` valid, and arms them. Only while the world is stopped.
    pub fn settle_buffer(&self, used: Span) {
        self.memory.old_maps(false).for_each(|map| map.fill(used, true));
    }
}
