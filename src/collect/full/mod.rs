//! The full collection: mark, then slide every small object down. It needs no free region.

mod slide;

use std::collections::HashSet;

use slide::{Layout, Slide};

use super::mark::{Grey, Marker, Marking};
use super::roots::{PauseRoots, RootSet};
use super::weak::{Aftermath, Discovered, Liveness, PendingDrops, Place, References};
use crate::object::{ObjectRef, Slot, Span};
use crate::observe::{PausePhase, PauseRecord};
use crate::policy::Marked;
use crate::space::{BLOCK, RegionIndex, Space, State, Usage, Valid};
use crate::sync::{AtomicBool, Mutex, Ordering};
use crate::threads::{Crew, Gang, Worker};

/// A lane ends in a partly filled region, so each gets enough regions to make that negligible.
const MIN_LANE: usize = 128;
/// Lanes take this many regions at a turn, so that packed objects seldom meet the end of a stretch.
const STRETCH: usize = 32;

/// What a full collection found alive.
pub(super) struct Compacted {
    pub marked: Marked,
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
    /// Regions that are nearly full stay as they are, since another process may share their pages.
    pub spares_pages: bool,
    /// Medium objects may be laid across the ends of regions.
    pub packs: bool,
    /// Holes between packed objects keep their empty regions.
    pub keeps_holes: bool,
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

    parts.state.types.start_search();
    #[cfg(hosted)]
    let host = parts.weak_phases(super::host::Scope::Whole);
    #[cfg(hosted)]
    host.start();
    let RootSet { slots, pinned: pins, held: _held, read } = (full.roots)();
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
    #[cfg(hosted)]
    host.run(&mut crew);
    references.process(weak, parts.roots, &mut crew, &watching);
    let places: Vec<_> = in_use.iter().copied().map(Place::Region).chain([Place::Nursery]).collect();
    let mut drops = PendingDrops::default();
    // SAFETY: what the mark did not reach is dead, and nothing has moved yet.
    unsafe {
        weak.watches.take_dead_values(regions, &places, |object| crew.leader.survivor(object), &mut drops)
    };
    let mut marked = Marked::default();
    for (index, mut marker) in crew.into_workers().enumerate() {
        record.stats.workers = index + 1;
        marked.work += marker.work;
        marked.bytes += marker.bytes;
        marked.rounding += marker.rounding;
        pinned.append(&mut marker.pinned);
    }

    parts.state.overflow.clear();
    parts.state.types.end_search();
    record.begin(PausePhase::Compact);
    // Again, for the objects that were kept for their finalizers.
    parts.roots.unfile_all();
    let mut roots = (full.roots)();
    record.stats.roots += read + roots.read;
    let to_enqueue = PauseRoots::new(regions, references.to_enqueue.drain(..));
    roots.slots.extend(to_enqueue.slots());
    compact(parts, full, &in_use, roots.slots, &pinned);
    references.to_enqueue.extend(to_enqueue.objects());
    record.begin(PausePhase::Finish);
    parts.roots.age(space);
    references.stats.ownable_synchronizer_nursery_survived = 0;
    Compacted { marked, aftermath: Aftermath { drops, ..references.finish() } }
}

/// Whether sliding a region's objects would free nothing, or too little to be worth writing pages that are shared. Its
/// tail may be a little longer than its other holes, since the objects that would follow may fit no better.
fn is_dense(space: &Space, region: RegionIndex, spares_pages: bool) -> bool {
    let span = space.memory.regions.span(region);
    let (mut inner, mut tail) = (0, 0);
    for hole in space.memory.next_marks().runs(span, false) {
        *if hole.end == span.end { &mut tail } else { &mut inner } += hole.len();
        if !spares_pages || inner > span.len() / 64 {
            return false;
        }
    }
    tail <= span.len() / 8
}

/// Deals regions into `count` lanes in turn, so that all fill the bottom of the heap. No object is in two.
fn deal(space: &Space, moving: &[RegionIndex], count: usize) -> Vec<Vec<RegionIndex>> {
    let (mut lanes, mut turn, mut dealt) = (vec![Vec::new(); count], 0, 0);
    for &region in moving {
        if dealt >= STRETCH && space.memory.regions.info(region).overhang() == 0 {
            (turn, dealt) = ((turn + 1) % count, 0);
        }
        lanes[turn].push(region);
        dealt += 1;
    }
    lanes
}

/// Slides the marked objects, and leaves every region of `in_use` old or free.
fn compact(
    parts: Marking<'_>,
    full: &Full<'_>,
    in_use: &[RegionIndex],
    mut roots: Vec<Slot>,
    pinned: &[ObjectRef],
) {
    let (space, regions) = (parts.space, parts.space.memory.regions);
    let pinned: HashSet<_> = pinned.iter().map(|object| object.to_word() / BLOCK).collect();
    let slide = Slide::new(&space.memory, &pinned, full.packs);
    let (moving, staying): (Vec<_>, Vec<_>) = in_use.iter().partition(|&&region| {
        let info = regions.info(region);
        info.usage() == Usage::Movable && (info.is_packed() || !is_dense(space, region, full.spares_pages))
    });
    for &region in &moving {
        space.enter_collection_set(region);
        space.memory.finished_marks().fill_blocks(regions.span(region), false);
    }
    let lanes = deal(space, &moving, (moving.len() / MIN_LANE).clamp(1, full.gang.size()));
    rare!(CompactedInLanes, lanes.len() > 1);
    let layout = Mutex::new(Layout::default());
    full.gang.for_each(lanes.len(), |lane| {
        let mut planned = slide.plan(&lanes[lane]);
        let all = &mut *layout.lock();
        all.filled.append(&mut planned.filled);
        all.packed.append(&mut planned.packed);
    });
    parts.weak.watches.relocate(regions, |object| slide.destination(object));

    full.gang.for_each(lanes.len() + staying.len(), |job| match lanes.get(job) {
        Some(lane) => slide.slide(lane),
        None => slide.slide(&[staying[job - lanes.len()]]),
    });
    // Updating a slot twice would move its referent twice.
    roots.sort_unstable();
    roots.dedup();
    roots.iter().for_each(|&slot| slide.update(slot));
    parts.weak.sources.sweep(regions, |object| Some(slide.destination(object)));
    #[cfg(hosted)]
    parts.weak_phases(super::host::Scope::Whole).update(|object| Some(slide.destination(object)));
    settle(space, full, &moving, &staying, layout.into_inner());
}

/// Makes each region old, with what it now holds, or frees it.
fn settle(space: &Space, full: &Full<'_>, moved: &[RegionIndex], stayed: &[RegionIndex], mut layout: Layout) {
    let (regions, mut holes) = (space.memory.regions, Vec::new());
    let mut settle = |region, live: &[Span]| {
        let is_packed = regions.info(region).is_packed();
        if live.is_empty() && !is_packed {
            // The plan has written to the tables of young regions too, which `release` takes to be clear.
            space.clear_tables(region);
            // SAFETY: whatever lived there has moved, and every reference to it has been updated.
            return unsafe { space.release(region) };
        }
        space.make_old(region, Valid::Within(live), false, full.clock);
        if is_packed {
            space.sweep_packed(region, &mut holes);
        }
    };
    layout.filled.sort_unstable_by_key(|span| span.start);
    let filled_in = |region| {
        let (span, all) = (regions.span(region), &layout.filled);
        let from = &all[all.partition_point(|filled| filled.end <= span.start)..];
        let within = from.iter().take_while(|filled| filled.start < span.end);
        Vec::from_iter(
            within.map(|filled| Span { start: filled.start.max(span.start), end: filled.end.min(span.end) }),
        )
    };
    for &region in moved {
        let (info, is_empty) = (regions.info(region), filled_in(region).is_empty());
        // An empty one may be the middle of a hole between two packed objects.
        let (stays_packed, anchored) = (is_empty && info.is_packed(), !is_empty && info.is_anchored());
        info.set_packed(false);
        info.set_packed(stays_packed);
        if anchored {
            info.set_anchored();
        }
    }
    layout.packed.iter().for_each(|&object| regions.note_packed(object));
    moved.iter().for_each(|&region| settle(region, &filled_in(region)));
    for &region in stayed {
        settle(region, &Vec::from_iter(space.memory.next_marks().runs(regions.span(region), true)));
    }
    holes.sort_unstable_by_key(|hole| hole.start);
    while !holes.is_empty() {
        space.list_packed(&mut holes, full.keeps_holes);
    }
}
