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
use super::mark::Grey;
use super::{Dirty, Pause, Phase};
use crate::object::{ObjectRef, Slot, Span, WORD};
use crate::space::{Bitmap, FreeList, GROUPS, MIN_HOLE, RegionIndex, SURVIVOR, Space, State, TENURE};
use crate::stats::{CompactGroupStats, ScavengerStats};
use crate::threads::{Crew, Worker};

/// What to evacuate, and where young objects go.
pub(super) struct Evacuation {
    /// Old regions whose remembered sets are complete, and whose compact groups have been set.
    pub old: Vec<RegionIndex>,
    /// Every root that may refer into the collection set.
    pub roots: Vec<Slot>,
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
    maps: [Bitmap; 3],
}

impl Plan<'_> {
    /// The tables in which every word of an object that becomes old is set: it is armed, valid, and black.
    fn old_maps(&self) -> &[Bitmap] {
        &self.maps[..if self.marking { 3 } else { 2 }]
    }
}

pub(super) fn evacuate(pause: &mut Pause<'_>, evacuation: Evacuation) -> Outcome {
    let _span = tracing::debug_span!("evacuate").entered();
    let Evacuation { old, mut roots, remembered, tenure_age, survivor_bytes, fill_holes } = evacuation;
    let gc = pause.gc;
    let (space, memory, regions) = (&gc.space, &gc.space.memory, gc.space.memory.regions);
    let marking = gc.cycle.phase() == Phase::Marking;
    let shade = marking && !old.is_empty();

    let mut collection_set = space.nursery.flip();
    collection_set.extend(&old);
    let into_old = enter_collection_set(space, &collection_set, &old);
    // Grey objects belong to the snapshot, so they are roots even if nothing reaches them any more.
    let mut grey = if shade { gc.cycle.take_grey() } else { Vec::new() };
    grey.iter_mut().for_each(|grey| grey.visit(|slot| roots.push(slot)));
    space.old.open_survivor_space(survivor_bytes.div_ceil(regions.size()));

    let mut outcome = Outcome { slots: remembered.len() + into_old.len(), ..Outcome::default() };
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
        maps: [memory.log_bits, memory.finished_marks(), memory.next_marks()],
    };
    let make = || Copier::new(&plan);
    let mut crew = Crew::new(&gc.gang, &make);
    seed(&mut crew.leader, &plan, &remembered.dirty);
    crew.drain();
    gc.lifecycle.after_evacuation(gc, &old);

    let (mut young_edges, mut retained) = (Vec::new(), Vec::new());
    let scavenger = &mut pause.stats.scavenger;
    for (index, mut worker) in crew.into_workers().enumerate() {
        pause.stats.workers = index + 1;
        for (total, group) in outcome.groups.iter_mut().zip(worker.groups) {
            total.merge(&group.finish(&plan));
        }
        scavenger.merge(&worker.stats);
        outcome.aged_bytes += worker.aged_bytes;
        outcome.slots += worker.slots_scanned;
        young_edges.append(&mut worker.young_edges);
        retained.append(&mut worker.retained);
        grey.extend((!worker.grey.is_empty()).then_some(Grey::Objects(worker.grey)));
    }
    gc.cycle.push_grey(grey);
    space.old.close_survivor_space(memory);
    leave_collection_set(&plan, &collection_set, &retained);
    scavenger.caused_remembered_set_overflow = gc.log.keep(memory, young_edges);
    scavenger.tenure_age = plan.tenure_age;
    count_young(scavenger, &outcome.groups);
    outcome
}

/// Flags the regions, and returns the slots outside them that refer into the old ones.
fn enter_collection_set(space: &Space, all: &[RegionIndex], old: &[RegionIndex]) -> Vec<Slot> {
    let (regions, side) = (space.memory.regions, space.memory.finished_side());
    for &region in all {
        regions.add_flags(region, State::EVACUATING);
    }
    for &region in old {
        regions.info(region).reincarnate();
        space.remembered.take(regions, side.other(), region);
    }
    let sets = old.iter().flat_map(|&region| space.remembered.take(regions, side, region));
    sets.filter_map(|entry| entry.get(regions)).collect()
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

/// Frees the evacuated regions, and makes old ones of those where objects stayed.
fn leave_collection_set(plan: &Plan<'_>, collection_set: &[RegionIndex], retained: &[ObjectRef]) {
    let (space, memory, regions) = (plan.space, &plan.space.memory, plan.space.memory.regions);
    for object in retained {
        let region = regions.index_of(object.address());
        let state = regions.state(region);
        if !state.any(State::RETAINED) {
            regions.set_state(region, state | State::RETAINED);
            space.clear_tables(region);
        }
        object.set_header(object.header().settled());
        let marked = if state.any(State::LARGE) { Span::new(object.address(), WORD) } else { object.span() };
        plan.old_maps().iter().for_each(|map| map.set_span(marked));
    }
    for &region in collection_set {
        let state = regions.state(region);
        if !state.any(State::RETAINED) {
            // SAFETY: every live object has left, and every reference to it has been updated.
            unsafe { space.release(region) };
        } else if state.any(State::LARGE) {
            regions.set_state(region, State::OLD | State::LARGE);
        } else {
            regions.set_state(region, State::OLD);
            if state.any(State::YOUNG) {
                regions.info(region).add_objects(regions.size(), plan.clock);
            }
            let holes = space.measure_holes(region);
            space.old.recycle(
                (holes.usable >= MIN_HOLE)
                    .then(|| FreeList { span: memory.regions.span(region), bytes: holes.usable }),
            );
        }
    }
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
    stats.retained_count = tenure.eden_stats.scanned_objects;
    stats.retained_bytes = tenure.eden_stats.scanned_bytes;
}
