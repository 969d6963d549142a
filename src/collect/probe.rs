//! A bounded, non-moving trace of the nursery.
//!
//! A copying scavenge cannot stop halfway. The probe can, so it goes first whenever the nursery could hold
//! more than a pause can copy. It leaves the survivors in the cache for the copy that usually follows.

use std::collections::VecDeque;

use super::barrier::Remembered;
use super::policy::work;
use crate::object::{ObjectRef, Slot, WORD};
use crate::space::{Bitmap, Regions, Space, State};

/// What is alive in the nursery, or a lower bound if the probe gave up.
#[derive(Clone, Copy, Default)]
pub(super) struct Survivors {
    pub objects: usize,
    pub bytes: usize,
    pub slots: usize,
    pub complete: bool,
}

impl Survivors {
    pub fn work(&self) -> usize {
        work(self.objects, self.bytes, self.slots)
    }
}

struct Probe {
    regions: Regions,
    /// The finished mark map, which has no other use for young regions.
    seen: Bitmap,
    /// Breadth-first, so that each prefetch has time to arrive.
    queue: VecDeque<ObjectRef>,
    found: Survivors,
    limit: usize,
}

impl Probe {
    #[inline(always)]
    fn visit(&mut self, slot: Slot) {
        // A young large object has no slots and is never copied, so it costs nothing.
        if let Some(target) = self.regions.decode(slot.load())
            && self.regions.state_at(target.address()) == State::YOUNG
            && self.seen.set_alone(target.address())
        {
            target.address().prefetch();
            self.queue.push_back(target);
        }
    }

    fn drain(&mut self) -> bool {
        while self.found.work() <= self.limit {
            let Some(object) = self.queue.pop_front() else { return true };
            let size = object.size();
            self.found.objects += 1;
            self.found.bytes += size;
            self.found.slots += if object.descriptor().irregular { size / WORD } else { 0 };
            object.visit_slots(|slot| self.visit(slot));
        }
        false
    }
}

/// Gives up once copying the survivors would be more than `limit` of work.
pub(super) fn probe(space: &Space, roots: &[Slot], remembered: &Remembered, limit: usize) -> Survivors {
    let (regions, seen) = (space.memory.regions, space.memory.finished_marks());
    let found = Survivors { slots: remembered.len(), ..Survivors::default() };
    if found.work() > limit {
        return found;
    }
    let mut probe = Probe { regions, seen, queue: VecDeque::with_capacity(1024), found, limit };
    remembered.dirty.iter().for_each(|dirty| dirty.visit(|slot| probe.visit(slot)));
    // A batch at a time, so that its misses overlap and its referents are still cached when they are used.
    let complete = probe.drain()
        && roots.chunks(64).chain(remembered.slots.chunks(64)).all(|slots| {
            slots.iter().for_each(|slot| slot.address().prefetch());
            slots.iter().for_each(|&slot| probe.visit(slot));
            probe.drain()
        });
    for region in space.nursery.regions() {
        seen.fill_blocks(regions.span(region), false);
    }
    Survivors { complete, ..probe.found }
}
