//! The copying core. A scavenge gives it the nursery, and a partial collection some old regions too.
//!
//! An object that finds no room stays where it is and is scanned there, and its region becomes an old one
//! with holes. So running out of room, which is a scavenge's back-out or a copy-forward's abort, undoes
//! nothing and loses nothing.

mod compact_group;
mod copier;
mod copy_cache;

use copier::{Copier, Task};

use super::barrier::Remembered;
use super::conservative::points_to_young;
use super::lifecycle::Place;
use super::mark::Grey;
use super::phases::Step;
use super::references::{Liveness, References};
use super::roots::{PauseRoots, RootSet};
use super::unscanned::Unscanned;
use super::{Dirty, Pause, Phase};
use crate::object::{ObjectRef, Slot, Span, WORD, fill};
use crate::space::{GROUPS, RegionIndex, SURVIVOR, Space, State, TENURE};
use crate::stats::{CompactGroupStats, ScavengerStats};
use crate::sync::{AtomicBool, AtomicU32};
use crate::threads::{Crew, Worker};

/// What to evacuate, and where young objects go.
pub(super) struct Evacuation {
    /// Old regions whose remembered sets are complete, and whose compact groups have been set.
    pub old: Vec<RegionIndex>,
    /// Every root that may refer into the collection set.
    pub roots: RootSet,
    pub remembered: Remembered,
    pub tenure_age: u8,
    /// The survivor space's size. With zero, nothing is young afterwards.
    pub survivor_bytes: usize,
    /// Free regions are scarce, so every compact group fills holes first.
    pub fill_holes: bool,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub groups: [CompactGroupStats; GROUPS],
    pub aged_bytes: usize,
    /// Bytes that old space has gained from the nursery.
    pub grown: usize,
    /// Slots looked at apart from the fields of the objects copied.
    pub slots: usize,
}

/// What all workers of one evacuation read.
struct Plan<'a> {
    space: &'a Space,
    roots: Vec<Slot>,
    logged: Vec<Slot>,
    remembered: Vec<Slot>,
    tenure_age: u8,
    may_flip: bool,
    fill_holes: bool,
    marking: bool,
    /// Old objects are being copied during a mark, so their referents must turn grey.
    shade: bool,
    clock: u64,
    nursery_age: u64,
    soft_age: usize,
    /// See [`References::process`].
    watching: AtomicBool,
    /// Numbers the workers. Relaxed: only distinctness matters.
    workers: AtomicU32,
}

pub(super) fn evacuate(pause: &mut Pause<'_>, evacuation: Evacuation) -> Outcome {
    pause.begin(Step::Copy);
    let Evacuation { old, roots, remembered, tenure_age, survivor_bytes, fill_holes } = evacuation;
    let RootSet { slots: mut roots, pinned } = roots;
    let gc = pause.gc;
    let (space, memory, regions) = (&gc.space, &gc.space.memory, gc.space.memory.regions);
    let marking = gc.cycle.phase() == Phase::Marking;
    let shade = marking && !old.is_empty();
    rare!(PartialDuringMark, shade);

    let marked_runs = old.iter().flat_map(|&region| memory.next_marks().runs(regions.span(region), true));
    let already_black: usize = marked_runs.map(Span::len).sum();
    let mut collection_set = space.nursery.flip();
    collection_set.extend(&old);
    let into_old = enter_collection_set(space, &collection_set, &old);
    // Grey objects belong to the snapshot, so they are roots even if nothing reaches them any more.
    let grey_roots = if shade { gc.cycle.grey_roots(regions) } else { PauseRoots::new(regions, []) };
    let mut grey = if shade { gc.cycle.take_grey() } else { Vec::new() };
    roots.extend(grey_roots.slots());
    space.old.open_survivor_space(survivor_bytes.div_ceil(regions.size()));

    let mut outcome = Outcome { slots: remembered.len() + into_old.len(), ..Outcome::default() };
    for &region in &old {
        outcome.groups[regions.info(region).group().min(GROUPS - 1)].collected_bytes += regions.size() as u64;
    }
    let plan = Plan {
        space,
        roots,
        logged: remembered.slots,
        remembered: into_old,
        tenure_age: if survivor_bytes == 0 { 0 } else { tenure_age },
        may_flip: survivor_bytes != 0,
        fill_holes,
        marking,
        shade,
        clock: gc.meters.clock(),
        nursery_age: gc.meters.charged() as u64 / 2,
        soft_age: gc.cycle.soft_age(),
        watching: AtomicBool::new(false),
        workers: AtomicU32::new(0),
    };
    let make = || Copier::new(&plan);
    let mut crew = Crew::new(&gc.gang, &make);
    pin(&mut crew.leader, &plan, &pinned.objects().collect::<Vec<_>>());
    seed(&mut crew.leader, &plan, &remembered.dirty);
    let places: Vec<_> =
        std::iter::once(Place::Nursery).chain(old.iter().copied().map(Place::Region)).collect();
    let mut references = References::new(places.clone(), !old.is_empty());
    crew.drain();
    pause.begin(Step::References);
    references.process(gc, &mut crew, &plan.watching);
    // SAFETY: what the trace did not reach is dead, and its region has not been freed yet.
    unsafe { gc.lifecycle.bury(gc, &places, |object| crew.leader.survivor(object)) };

    pause.begin(Step::Finish);
    grey.iter_mut().flat_map(Grey::objects).zip(grey_roots.objects()).for_each(|(was, now)| *was = now);
    let (mut young_edges, mut retained) = (Vec::new(), Vec::new());
    let scavenger = &mut pause.stats.scavenger;
    for (index, mut worker) in crew.into_workers().enumerate() {
        pause.stats.workers = index + 1;
        for (total, group) in outcome.groups.iter_mut().zip(worker.groups) {
            total.merge(&group.finish(&plan));
        }
        scavenger.merge(&worker.stats);
        outcome.aged_bytes += worker.stats.aged_bytes();
        outcome.slots += worker.slots_scanned;
        if !worker.old_edges.is_empty() {
            gc.cycle.push_unscanned(vec![Unscanned::List(worker.old_edges)]);
        }
        young_edges.append(&mut worker.young_edges);
        retained.append(&mut worker.retained);
        grey.extend((!worker.grey.is_empty()).then_some(Grey::Objects(worker.grey)));
    }
    gc.cycle.push_grey(grey);
    if shade {
        let black: u64 = outcome.groups.iter().map(|group| group.non_eden_stats.live_bytes).sum();
        gc.cycle.count_marked((black as usize).saturating_sub(already_black));
    }
    space.old.close_survivor_space(memory);
    outcome.grown = leave_collection_set(&plan, &collection_set, retained);
    young_edges.extend(remembered.ambiguous.iter().filter(|&&word| points_to_young(space, word)));
    scavenger.caused_remembered_set_overflow = gc.log.keep(memory, young_edges);
    scavenger.tenure_age = plan.tenure_age;
    count_young(scavenger, &outcome.groups);
    outcome.grown += scavenger.tenure_aggregate_bytes as usize;
    references.finish(pause);
    outcome
}

/// Flags the regions, and returns the slots outside them that refer into the old ones.
fn enter_collection_set(space: &Space, all: &[RegionIndex], old: &[RegionIndex]) -> Vec<Slot> {
    let (regions, side) = (space.memory.regions, space.memory.finished_side());
    for &region in all {
        regions.add_flags(region, State::EVACUATING);
        regions.info(region).bias.reset();
    }
    for &region in old {
        regions.info(region).reincarnate();
        space.remembered.take(regions, side.other(), region);
    }
    let sets = old.iter().flat_map(|&region| space.remembered.take(regions, side, region));
    sets.filter_map(|entry| entry.get(regions)).collect()
}

/// Claims the pinned objects before anything can be copied. A young region stays young with them, unless
/// one is old enough to tenure: as old objects they would keep their referents alive long after they died.
fn pin(leader: &mut Copier<'_>, plan: &Plan<'_>, pinned: &[ObjectRef]) {
    let regions = plan.space.memory.regions;
    let state = |object: &ObjectRef| regions.state_at(object.address());
    let pinned = || pinned.iter().filter(|object| state(object).any(State::EVACUATING));
    let young =
        || pinned().filter(|object| state(object).any(State::YOUNG) && !state(object).any(State::LARGE));
    young().for_each(|object| regions.add_flags(regions.index_of(object.address()), State::PINNED));
    for object in young().filter(|object| object.header().age() >= plan.tenure_age) {
        regions.remove_flags(regions.index_of(object.address()), State::PINNED);
    }
    pinned().for_each(|&object| leader.pin(object));
}

fn seed(leader: &mut Copier<'_>, plan: &Plan<'_>, dirty: &[Dirty]) {
    let regions = plan.space.memory.regions;
    leader.accept(Task::Remembered(0..plan.remembered.len()));
    leader.accept(Task::Logged(0..plan.logged.len()));
    for &dirty in dirty {
        match dirty {
            Dirty::Slots(span) if regions.state_at(span.start).any(State::EVACUATING) => {}
            Dirty::Slots(span) => leader.accept(Task::DirtySlots(span.start, 0..span.len() / WORD)),
            Dirty::Object(array) => {
                let range = array.visit_fields(array.descriptor(), |slot| leader.update_old(slot));
                leader.accept(Task::Elements { array, range, old: true, dirty: true });
            }
        }
    }
    leader.accept(Task::Roots(0..plan.roots.len()));
}

/// Frees the evacuated regions, and keeps those where objects stayed. Returns the bytes of regions that
/// became old.
fn leave_collection_set(
    plan: &Plan<'_>,
    collection_set: &[RegionIndex],
    mut retained: Vec<ObjectRef>,
) -> usize {
    let (space, regions) = (plan.space, plan.space.memory.regions);
    let mut grown = 0;
    retained.sort_unstable();
    for objects in retained.chunk_by(|a, b| regions.in_same_region(a.address(), b.address())) {
        objects.iter().for_each(|object| object.set_header(object.header().settled()));
        let region = regions.index_of(objects[0].address());
        if regions.state(region).any(State::PINNED) {
            rare!(PinnedRegionStayedYoung);
            keep_young(space, region, objects);
        } else {
            grown += if regions.state(region).any(State::YOUNG) { regions.extent(region).len() } else { 0 };
            keep_old(plan, region, objects);
        }
    }
    for &region in collection_set.iter().filter(|&&region| regions.state(region).any(State::EVACUATING)) {
        // SAFETY: every live object has left, and every reference to it has been updated.
        unsafe { space.release(region) };
    }
    grown
}

/// `objects` are in address order.
fn keep_young(space: &Space, region: RegionIndex, objects: &[ObjectRef]) {
    let mut rest = space.memory.regions.span(region);
    // SAFETY: whatever was between the objects has been copied or is dead.
    let abandon = |gap| unsafe {
        space.memory.poison(gap);
        fill(gap);
    };
    for object in objects {
        abandon(rest.take_front(object.address() - rest.start));
        rest.take_front(object.size());
        object.set_header(object.header().older());
    }
    abandon(rest);
    space.memory.regions.set_state(region, State::YOUNG);
    space.nursery.add(region);
}

fn keep_old(plan: &Plan<'_>, region: RegionIndex, objects: &[ObjectRef]) {
    let (space, memory, regions) = (plan.space, &plan.space.memory, plan.space.memory.regions);
    let state = regions.state(region);
    space.clear_tables(region);
    if state.any(State::LARGE) {
        memory.old_maps(plan.marking).for_each(|map| map.set(objects[0].address()));
        return regions.set_state(region, State::OLD | State::LARGE);
    }
    for map in memory.old_maps(plan.marking) {
        objects.iter().for_each(|object| map.set_span(object.span()));
    }
    regions.set_state(region, State::OLD);
    if state.any(State::YOUNG) {
        regions.info(region).add_objects(regions.size(), plan.clock);
    }
    space.list_holes(region, space.measure_holes(region).usable);
}

fn count_young(stats: &mut ScavengerStats, groups: &[CompactGroupStats; GROUPS]) {
    let (survivor, tenure) = (&groups[SURVIVOR], &groups[TENURE]);
    stats.flip_count = survivor.eden_stats.copied_objects;
    stats.flip_bytes = survivor.eden_stats.copied_bytes;
    stats.flip_discard_bytes = survivor.discarded_bytes;
    stats.survivor_tlh_remainder_count = survivor.tlh_remainder_count;
    stats.tenure_aggregate_count = tenure.eden_stats.copied_objects;
    stats.tenure_aggregate_bytes = tenure.eden_stats.copied_bytes;
    stats.tenure_discard_bytes = tenure.discarded_bytes;
    stats.tenure_tlh_remainder_count = tenure.tlh_remainder_count;
    stats.retained_count = survivor.eden_stats.scanned_objects + tenure.eden_stats.scanned_objects;
    stats.retained_bytes = survivor.eden_stats.scanned_bytes + tenure.eden_stats.scanned_bytes;
}
