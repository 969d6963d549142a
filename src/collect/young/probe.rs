//! A bounded, non-moving trace of the nursery.
//!
//! A copying scavenge cannot stop halfway. The probe can, so it goes first whenever the nursery could hold
//! more than a pause can copy. It leaves the survivors in the cache for the copy that usually follows.
//!
//! Tracing is cheaper than copying, so a probe may find all the survivors of a nursery that is too much to copy.
//! Its marks then let promotion in place take just their regions.

use std::time::Duration;

use crate::collect::remembered::Changes;
use crate::collect::trace::{BlockTracer, Blocks, SlotRange};
use crate::object::{Address, ObjectRef, Slot, Span, WORD};
use crate::os::CpuTimer;
use crate::policy::{Probed, Traced};
use crate::space::{Bitmap, RegionIndex, Regions, Space, State};
use crate::sync::Ordering;

/// Slots that are read before what they lead to is traced.
const BATCH: usize = 128;

/// It writes to the finished mark map, so it must be discarded unless the nursery is then promoted in place.
pub(crate) struct Probe {
    regions: Regions,
    /// The finished mark map, which has no other use for young regions.
    seen: Bitmap,
    blocks: Blocks,
    stack: Vec<ObjectRef>,
    /// Large objects that are marked and not yet scanned, and runs of slots that are partly so.
    large: Vec<ObjectRef>,
    ranges: Vec<SlotRange>,
    array_bytes: usize,
    /// Objects whose marks stop at the end of their first block.
    overhanging: Vec<Span>,
    /// The regions that had marks at the last `tally`, some perhaps twice.
    occupied: Vec<RegionIndex>,
    timer: CpuTimer,
    limit: Duration,
    survivors: Traced,
    complete: bool,
}

impl Probe {
    /// Traces for up to `limit` of processor time.
    pub fn run(space: &Space, roots: &[Slot], changes: &Changes, limit: Duration) -> Self {
        let (regions, seen) = (space.memory.regions, space.memory.finished_marks());
        let mut probe = Self {
            regions,
            seen,
            blocks: Blocks::new(regions),
            stack: Vec::with_capacity(1024),
            large: Vec::new(),
            ranges: changes.ranges.clone(),
            array_bytes: 0,
            overhanging: Vec::new(),
            occupied: Vec::new(),
            timer: CpuTimer::start(),
            limit,
            survivors: Traced::default(),
            complete: false,
        };
        // A batch at a time, so that its misses overlap.
        let mut batches = roots.chunks(BATCH).chain(changes.slots.chunks(BATCH));
        probe.complete = probe.drain()
            && batches.all(|slots| {
                slots.iter().for_each(|slot| slot.address().prefetch());
                slots.iter().for_each(|&slot| probe.visit(slot));
                probe.drain()
            })
            && changes.containers.iter().all(|container| {
                container.visit_slots(|slot| probe.visit(slot));
                probe.drain()
            });
        probe.tally(space);
        probe
    }

    pub fn result(&self) -> Probed {
        let small =
            self.occupied.iter().filter(|&&region| self.regions.state(region) == State::YOUNG).count();
        let occupied = small * self.regions.size() + self.array_bytes;
        Probed { survivors: self.survivors, occupied, complete: self.complete, time: self.timer.elapsed() }
    }

    /// False if the time runs out first.
    #[inline(never)]
    fn drain(&mut self) -> bool {
        while !(self.stack.is_empty() && self.large.is_empty() && self.ranges.is_empty()) {
            if self.timer.exceeds(self.limit) {
                rare!(ProbeGaveUp);
                return false;
            }
            if !self.stack.is_empty() {
                let mut blocks = self.blocks;
                let traced = blocks.trace(self);
                self.blocks = blocks;
                self.survivors.objects += traced.objects;
                self.survivors.bytes += traced.bytes;
            } else if let Some(object) = self.large.pop() {
                self.open_large(object);
            } else {
                let front = self.ranges.last_mut().and_then(|range| range.split_front(8 * BATCH));
                front.or_else(|| self.ranges.pop()).inspect(|range| range.visit(|slot| self.visit(slot)));
            }
        }
        true
    }

    /// One that has no slots costs a scavenge nothing, so it does not count.
    fn open_large(&mut self, object: ObjectRef) {
        if object.descriptor().has_slots() {
            let elements = SlotRange::of_object(object, |slot| self.visit(slot));
            self.array_bytes += object.size();
            self.survivors.bytes += object.size();
            self.survivors.elements += elements.len();
            self.ranges.push(elements);
        }
    }

    #[inline(always)]
    fn reach(&mut self, object: ObjectRef) {
        let state = self.regions.state_at(object.address());
        if state == State::YOUNG {
            self.seen.word_address(object.address()).prefetch();
            self.stack.push(object);
        } else if state.any(State::YOUNG) {
            self.reach_large(object);
        }
    }

    #[inline(never)]
    fn reach_large(&mut self, object: ObjectRef) {
        if self.seen.set_alone(object.address()) {
            self.regions.info(self.regions.index_of(object.address())).set_probed();
            self.large.push(object);
        }
    }

    /// Notes the regions marked since the last call.
    fn tally(&mut self, space: &Space) {
        let nursery = space.nursery.regions().into_iter();
        self.occupied.extend(nursery.filter(|&region| self.regions.info(region).take_probed()));
    }

    pub fn discard(self) {
        self.occupied.iter().for_each(|&region| self.seen.fill_blocks(self.regions.span(region), false));
    }

    /// Also keeps `watched` alive. If all that can be traced in time, the finished map is left saying exactly
    /// which young objects are, and the result is their regions in order. If not, it is only partly marked.
    pub fn into_occupied(mut self, space: &Space, watched: Vec<ObjectRef>) -> Option<Vec<RegionIndex>> {
        if !self.complete {
            return None;
        }
        watched.into_iter().for_each(|object| self.reach(object));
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
        if let Some(target) = self.regions.decode(slot.load()) {
            self.reach(target);
        }
    }

    #[inline(always)]
    fn found(&mut self, _: ObjectRef) {}

    #[inline(never)]
    fn scan_irregular(&mut self, object: ObjectRef) {
        let mut slots = 0;
        object.visit_slots(|slot| {
            slots += 1;
            self.visit(slot);
        });
        // A container may have more slots than words.
        self.survivors.elements += slots.max(object.size() / WORD);
    }

    #[inline(always)]
    fn overhang(&mut self, object: Span) -> bool {
        self.overhanging.push(object);
        true
    }

    #[inline(always)]
    fn mark(&mut self, block: Address, bits: u64) {
        // Relaxed: only the leader is running.
        self.seen.word(block).store(self.marked(block) | bits, Ordering::Relaxed);
        self.regions.info(self.regions.index_of(block)).set_probed();
    }

    #[inline(always)]
    fn marked(&self, block: Address) -> u64 {
        // Relaxed: only the leader is running.
        self.seen.word(block).load(Ordering::Relaxed)
    }
}
