//! The full collection: mark, then slide every small object down. It needs no free region.
//!
//! Regions are dealt into lanes that compact independently. A first pass plans each lane. After it, any
//! object's new address follows from side tables alone, so a second pass can move objects and update their
//! slots in one go:
//!
//! - the new mark map has a bit for each live word;
//! - the old mark map gets a bit for each object that grows by a hash word;
//! - the log bits' word for each block holds where the block's live words go.

use std::collections::HashSet;

use super::mark::{Grey, Marker, Marking};
use super::roots::{PauseRoots, RootSet};
use super::weak::{Aftermath, Discovered, Liveness, PendingDrops, Place, References};
use crate::object::{Address, ObjectRef, Slot, Span, WORD};
use crate::observe::{PausePhase, PauseRecord};
use crate::space::{BLOCK, Bitmap, RegionIndex, Regions, State, Usage, Valid};
use crate::sync::{AtomicBool, Mutex, Ordering};
use crate::threads::{Crew, Gang, Worker};

/// A lane ends in a partly filled region, so each gets enough regions to make that negligible.
const MIN_LANE: usize = 128;

/// The plan of a compaction.
#[derive(Clone, Copy)]
struct Slide {
    regions: Regions,
    live: Bitmap,
    grows: Bitmap,
    bases: Bitmap,
}

impl Slide {
    /// Where a live object goes.
    #[inline]
    fn destination(self, object: ObjectRef) -> ObjectRef {
        let from = object.address();
        if !self.regions.state_at(from).any(State::EVACUATING) {
            return object;
        }
        // Relaxed: the end of the planning job published it.
        let base = Address(self.bases.word(from).load(Ordering::Relaxed) as usize);
        // SAFETY: the second pass puts the object there.
        unsafe { ObjectRef::at(base + self.live.bytes_before(from) + self.grows.bytes_before(from)) }
    }

    #[inline]
    fn update(self, slot: Slot) {
        let word = slot.load();
        if let Some(target) = self.regions.decode(word) {
            slot.redirect(word, self.destination(target));
        }
    }

    /// A region's live objects. Each one's size is read before it is yielded, so it may then be moved.
    fn objects(self, region: RegionIndex) -> impl Iterator<Item = ObjectRef> {
        // SAFETY: live objects tile each marked run, and a move overwrites only those already passed.
        self.live.runs(self.regions.span(region), true).flat_map(|run| unsafe { run.objects() })
    }

    /// Plans a lane, and returns how full each of its regions will be.
    fn plan(self, lane: &[RegionIndex]) -> Vec<Span> {
        let mut filled = vec![Span::new(self.regions.span(lane[0]).start, 0)];
        let mut block = Vec::new();
        for &region in lane {
            let mut objects = self.objects(region).peekable();
            // The objects that start in one block move together, since the block has one base.
            while let Some(&first) = objects.peek() {
                block.clear();
                block.extend(std::iter::from_fn(|| {
                    objects.next_if(|next| next.to_word() / BLOCK == first.to_word() / BLOCK)
                }));
                let most: usize = block.iter().map(|object| object.size() + growth(*object)).sum();
                let into = filled.len() - 1;
                if lane[into] != region && filled[into].len() + most > self.regions.size() {
                    filled.push(Span::new(self.regions.span(lane[into + 1]).start, 0));
                }
                let to = &mut filled.last_mut().expect("never empty").end;
                let base = to.0 - self.live.bytes_before(first.address());
                // Relaxed: see `destination`.
                self.bases.word(first.address()).store(base as u64, Ordering::Relaxed);
                for &object in &block {
                    // An object that moves goes at least a word down, so growing cannot reach the next.
                    let grows = *to != object.address() && growth(object) != 0;
                    if grows {
                        rare!(HashAppendedByCompaction);
                        self.grows.set(object.address());
                    }
                    *to += object.size() + usize::from(grows) * WORD;
                }
            }
        }
        filled
    }

    fn slide(self, lane: &[RegionIndex]) {
        for object in lane.iter().flat_map(|&region| self.objects(region)) {
            let (moved, size) = (self.destination(object), object.size());
            if moved != object {
                // SAFETY: the plan gave the object this room, which holds only dead or already moved ones.
                unsafe {
                    std::ptr::copy(object.as_ptr(0), moved.as_ptr(0), size);
                    if self.grows.get(object.address()) {
                        moved.append_hash(size, object.address());
                    }
                }
            }
            moved.visit_slots(|slot| self.update(slot));
        }
    }
}

fn growth(object: ObjectRef) -> usize {
    if object.header().grows_on_move() { WORD } else { 0 }
}

/// What a full collection found alive.
pub(super) struct Compacted {
    pub work: usize,
    pub bytes: usize,
    pub aftermath: Aftermath,
}

/// What the leader of the pause supplies.
pub(super) struct Full<'a> {
    pub gang: &'a Gang,
    /// Gathers all roots.
    pub roots: &'a dyn Fn() -> RootSet,
    /// Soft references that were last used before this time are weak.
    pub soft_cutoff: u64,
    pub clock: u64,
}

/// No mark or sweep may be running, and the barrier's log must be empty.
pub(super) fn collect_full(parts: Marking<'_>, record: &mut PauseRecord, full: &Full<'_>) -> Compacted {
    let Marking { space, weak, .. } = parts;
    let (memory, regions) = (&space.memory, space.memory.regions);
    space.reset_free_lists();
    space.nursery.flip();
    let in_use: Vec<_> = memory.regions_with(State::OLD | State::YOUNG).collect();
    full.gang
        .for_each(in_use.len(), |index| memory.next_marks().fill_blocks(regions.span(in_use[index]), false));

    let RootSet { slots, pinned: pins } = (full.roots)();
    let mut pinned: Vec<_> = pins.objects().collect();
    let (soft_cutoff, watching) = (full.soft_cutoff, AtomicBool::new(false));
    // Relaxed: the gang's lock publishes it.
    let make = || Marker::full(parts, Discovered::new(soft_cutoff, watching.load(Ordering::Relaxed)));
    let mut crew = Crew::new(full.gang, &make);
    crew.leader.accept(Grey::Objects(slots.iter().filter_map(|slot| regions.decode(slot.load())).collect()));
    let places = [weak.watches.old_places(), vec![Place::Nursery]].concat();
    let mut references = References::new(places);
    record.begin(PausePhase::Mark);
    crew.drain();
    record.begin(PausePhase::References);
    references.process(weak, parts.roots, &mut crew, &watching);
    let places: Vec<_> = in_use.iter().copied().map(Place::Region).chain([Place::Nursery]).collect();
    let mut drops = PendingDrops::default();
    // SAFETY: what the mark did not reach is dead, and nothing has moved yet.
    unsafe {
        weak.watches.take_dead_values(regions, &places, |object| crew.leader.survivor(object), &mut drops)
    };
    let (mut work, mut bytes) = (0, 0);
    for (index, mut marker) in crew.into_workers().enumerate() {
        record.stats.workers = index + 1;
        (work, bytes) = (work + marker.work, bytes + marker.bytes);
        pinned.append(&mut marker.pinned);
    }

    parts.state.overflow.clear();
    record.begin(PausePhase::Compact);
    // Again, for the objects that were kept for their finalizers.
    parts.roots.unfile(parts.roots.rooted_regions());
    let mut roots = (full.roots)();
    record.stats.roots += slots.len() + roots.slots.len();
    let to_enqueue = PauseRoots::new(regions, references.to_enqueue.drain(..));
    roots.slots.extend(to_enqueue.slots());
    compact(parts, full, &in_use, roots.slots, &pinned);
    references.to_enqueue.extend(to_enqueue.objects());
    record.begin(PausePhase::Finish);
    parts.roots.age();
    references.stats.ownable_synchronizer_nursery_survived = 0;
    Compacted { work, bytes, aftermath: Aftermath { drops, ..references.finish() } }
}

/// Slides the marked objects, and leaves every region of `in_use` old or free.
fn compact(
    parts: Marking<'_>,
    full: &Full<'_>,
    in_use: &[RegionIndex],
    mut roots: Vec<Slot>,
    pinned: &[ObjectRef],
) {
    let (space, memory, regions) = (parts.space, &parts.space.memory, parts.space.memory.regions);
    let slide =
        Slide { regions, live: memory.next_marks(), grows: memory.finished_marks(), bases: memory.log_bits };
    let pinned: HashSet<_> = pinned.iter().map(|object| regions.index_of(object.address())).collect();
    rare!(CompactedAroundPins, pinned.iter().any(|&region| regions.info(region).usage() == Usage::Movable));
    let (moving, staying): (Vec<_>, Vec<_>) = in_use
        .iter()
        .partition(|&region| regions.info(*region).usage() == Usage::Movable && !pinned.contains(region));
    for &region in &moving {
        space.enter_collection_set(region);
        slide.grows.fill_blocks(regions.span(region), false);
    }
    // Dealt in turn, so that all lanes fill the bottom of the heap.
    let count = (moving.len() / MIN_LANE).clamp(1, full.gang.size()).min(moving.len());
    rare!(CompactedInLanes, count > 1);
    let lanes: Vec<Vec<_>> =
        (0..count).map(|lane| moving.iter().copied().skip(lane).step_by(count).collect()).collect();
    let filled = Mutex::new(Vec::new());
    full.gang.for_each(count, |lane| {
        let planned = slide.plan(&lanes[lane]);
        filled.lock().extend(planned);
    });
    parts.weak.watches.relocate(regions, |object| slide.destination(object));

    full.gang.for_each(count + staying.len(), |job| match lanes.get(job) {
        Some(lane) => slide.slide(lane),
        None => slide.slide(&[staying[job - count]]),
    });
    // Updating a slot twice would move its referent twice.
    roots.sort_unstable();
    roots.dedup();
    roots.iter().for_each(|&slot| slide.update(slot));

    let settle = |region, live: &[Span]| space.make_old(region, Valid::Within(live), false, full.clock);
    // The plan has written to the tables of young regions too, which `release` takes to be clear.
    moving.iter().for_each(|&region| space.clear_tables(region));
    for filled in filled.into_inner().into_iter().filter(|filled| !filled.is_empty()) {
        settle(regions.index_of(filled.start), &[filled]);
    }
    let mut empty: Vec<_> =
        moving.into_iter().filter(|&region| regions.state(region).any(State::EVACUATING)).collect();
    for region in staying {
        let live: Vec<_> = slide.live.runs(regions.span(region), true).collect();
        if live.is_empty() { empty.push(region) } else { settle(region, &live) }
    }
    // SAFETY: whatever lived there has moved, and every reference to it has been updated.
    empty.into_iter().for_each(|region| unsafe { space.release(region) });
}
