//! A bounded, non-moving trace of the nursery.
//!
//! A copying scavenge cannot stop halfway. The probe can, so it goes first whenever the nursery could hold
//! more than a pause can copy. It leaves the survivors in the cache for the copy that usually follows.
//!
//! Tracing is cheaper than copying, so a probe may find all the survivors of a nursery that is too much to copy.
//! Its marks then let promotion in place take just their regions.

use std::time::Instant;

use crate::collect::remembered::Changes;
use crate::collect::trace::{BlockTracer, Blocks};
use crate::object::{Address, ObjectRef, Slot, Span, WORD};
use crate::space::{Bitmap, RegionIndex, Regions, Space, State};
use crate::sync::Ordering;

/// What is alive in the nursery, or a lower bound if the probe gave up.
#[derive(Clone, Copy, Default)]
pub(crate) struct Survivors {
    pub objects: usize,
    pub bytes: usize,
    pub slots: usize,
    /// Those of the objects that are in the oldest third of the nursery.
    early_objects: usize,
    pub complete: bool,
}

impl Survivors {
    pub fn work(&self) -> usize {
        self.objects + self.bytes / 128 + self.slots
    }

    /// Whether next to none are from the start of the nursery.
    pub fn are_newest(&self) -> bool {
        self.early_objects <= self.objects / 6
    }
}

/// When a probe gives up.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    /// The most work that copying may be.
    pub work: usize,
    /// If there is one, the probe goes on past that work until then, if it is finding the newest objects.
    pub deadline: Option<Instant>,
}

/// It writes to the finished mark map, so it must be discarded unless the nursery is then promoted in place.
pub(crate) struct Probe {
    regions: Regions,
    /// The finished mark map, which has no other use for young regions.
    seen: Bitmap,
    blocks: Blocks,
    stack: Vec<ObjectRef>,
    /// Objects whose marks stop at the end of their first block.
    overhanging: Vec<Span>,
    /// The regions that had marks at the last `tally`, some perhaps twice.
    occupied: Vec<RegionIndex>,
    limit: Limit,
    pub found: Survivors,
}

impl Probe {
    pub fn run(space: &Space, roots: &[Slot], changes: &Changes, limit: Limit) -> Self {
        let (regions, seen) = (space.memory.regions, space.memory.finished_marks());
        let mut probe = Self {
            regions,
            seen,
            blocks: Blocks::new(regions),
            stack: Vec::with_capacity(1024),
            overhanging: Vec::new(),
            occupied: Vec::new(),
            limit: Limit { deadline: None, ..limit },
            found: Survivors { slots: changes.len(), ..Survivors::default() },
        };
        if probe.found.work() > limit.work {
            return probe;
        }
        changes.ranges.iter().for_each(|range| range.visit(|slot| probe.visit(slot)));
        // A batch at a time, so that its misses overlap.
        let mut batches = roots.chunks(128).chain(changes.slots.chunks(128));
        probe.trace(space, &mut batches);
        probe.limit = limit;
        // Survivors from all over the nursery would leave no region to free.
        if !probe.found.complete && limit.deadline.is_some() && probe.found.are_newest() {
            probe.trace(space, &mut batches);
        }
        probe
    }

    /// Goes on from where it last stopped, until the limit.
    fn trace<'a>(&mut self, space: &Space, batches: &mut impl Iterator<Item = &'a [Slot]>) {
        self.found.complete = self.drain()
            && batches.all(|slots| {
                slots.iter().for_each(|slot| slot.address().prefetch());
                slots.iter().for_each(|&slot| self.visit(slot));
                self.drain()
            });
        self.found.early_objects += self.tally(space);
    }

    #[inline(never)]
    fn drain(&mut self) -> bool {
        let Limit { work, deadline } = self.limit;
        while !self.stack.is_empty() {
            if self.found.work() > work && deadline.is_none_or(|deadline| Instant::now() > deadline) {
                rare!(ProbeGaveUp);
                return false;
            }
            let mut blocks = self.blocks;
            let traced = blocks.trace(self);
            self.blocks = blocks;
            self.found.objects += traced.objects;
            self.found.bytes += traced.bytes;
        }
        true
    }

    /// Notes the regions marked since the last call, and returns how many of their objects are early ones.
    fn tally(&mut self, space: &Space) -> usize {
        let (nursery, mut early) = (space.nursery.regions(), 0);
        for (index, &region) in nursery.iter().enumerate() {
            let objects = self.regions.info(region).take_probed();
            self.occupied.extend((objects != 0).then_some(region));
            early += if index < nursery.len() / 3 { objects } else { 0 };
        }
        early
    }

    pub fn discard(self) {
        self.occupied.iter().for_each(|&region| self.seen.fill_blocks(self.regions.span(region), false));
    }

    /// Also keeps `watched` alive. If all that can be traced in time, the finished map is left saying exactly
    /// which small young objects are, and the result is their regions in order. If not, it is only partly marked.
    pub fn into_occupied(mut self, space: &Space, watched: Vec<ObjectRef>) -> Option<Vec<RegionIndex>> {
        if !self.found.complete {
            return None;
        }
        let small = |object: &ObjectRef| self.regions.state_at(object.address()) == State::YOUNG;
        self.stack = watched.into_iter().filter(small).collect();
        let complete = self.drain();
        self.tally(space);
        complete.then(|| {
            self.overhanging.iter().for_each(|&object| self.seen.set_span(object));
            self.occupied.sort_unstable();
            self.occupied
        })
    }
}

impl BlockTracer for Probe {
    #[inline(always)]
    fn pop(&mut self) -> Option<ObjectRef> {
        self.stack.pop()
    }

    #[inline(always)]
    fn visit(&mut self, slot: Slot) {
        // A young large object has no slots and is never copied, so it costs nothing.
        if let Some(target) = self.regions.decode(slot.load())
            && self.regions.state_at(target.address()) == State::YOUNG
        {
            self.seen.word_address(target.address()).prefetch();
            self.stack.push(target);
        }
    }

    #[inline(always)]
    fn found(&mut self, _: ObjectRef) {}

    #[inline(never)]
    fn scan_irregular(&mut self, object: ObjectRef) {
        self.found.slots += object.size() / WORD;
        object.visit_slots(|slot| self.visit(slot));
    }

    #[inline(always)]
    fn overhang(&mut self, object: Span) -> bool {
        self.overhanging.push(object);
        true
    }

    #[inline(always)]
    fn mark(&mut self, block: Address, bits: u64, objects: usize) {
        // Relaxed: only the leader is running.
        self.seen.word(block).store(self.marked(block) | bits, Ordering::Relaxed);
        self.regions.info(self.regions.index_of(block)).count_probed(objects);
    }

    #[inline(always)]
    fn marked(&self, block: Address) -> u64 {
        // Relaxed: only the leader is running.
        self.seen.word(block).load(Ordering::Relaxed)
    }
}
