//! The copying core. A scavenge gives it the nursery, and a partial collection some old regions too.
//!
//! An object that finds no room stays where it is and is scanned there, and its region becomes an old one
//! with holes. So running out of room, which is a scavenge's back-out or a copy-forward's abort, undoes
//! nothing and loses nothing.

mod compact_group;
mod copier;
mod copy_cache;

use copier::{Copier, Source, Task};

use super::mark::{Grey, Marking};
use super::remembered::{Changes, Unscanned};
use super::roots::{PauseRoots, RootSet};
use super::trace::{SlotRange, points_to_young};
use super::weak::{Aftermath, Liveness, PendingDrops, Place, References};
use crate::object::{ObjectRef, Slot, Span};
use crate::observe::{PausePhase, PauseRecord};
use crate::space::{GROUPS, Referrers, RegionIndex, SURVIVOR, Space, State, TENURE, Valid};
use crate::stats::{CompactGroupStats, ScavengerStats};
use crate::sync::{AtomicBool, AtomicU32};
use crate::threads::{Crew, Gang, Worker};

/// What to evacuate, and where young objects go.
pub(super) struct Evacuation {
    /// Old regions whose remembered sets are complete, and whose compact groups have been set.
    pub old: Vec<RegionIndex>,
    /// Every root that may refer into the collection set.
    pub roots: RootSet,
    pub changes: Changes,
    pub tenure_age: u8,
    /// Pinned objects of that age become old, however much of their regions is free.
    pub tenure_pins: bool,
    /// The survivor space's size. With zero, nothing is young afterwards.
    pub survivor_bytes: usize,
    /// Free regions are scarce, so every compact group fills holes first.
    pub fill_holes: bool,
    /// The allocation clock, and how far it has run on average since a young object was born.
    pub clock: u64,
    pub nursery_age: u64,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub groups: [CompactGroupStats; GROUPS],
    /// Bytes of young regions that became old, for the objects that stayed in them.
    pub grown: usize,
    /// The work of the slots that led into the collection set, and the elements of the arrays in it.
    pub slots: usize,
    pub elements: usize,
    /// Bytes of the large young objects with slots that it reached.
    pub array_bytes: usize,
    pub aftermath: Aftermath,
}

/// What all workers of one evacuation read.
struct Plan<'a> {
    space: &'a Space,
    roots: Vec<Slot>,
    logged: Vec<Slot>,
    remembered: Vec<Slot>,
    /// The logged and the remembered ones outside the collection set, each once.
    containers: Vec<ObjectRef>,
    tenure_age: u8,
    may_flip: bool,
    fill_holes: bool,
    marking: bool,
    /// Old objects are being copied during a mark, so their referents must turn grey.
    shade: bool,
    clock: u64,
    nursery_age: u64,
    soft_cutoff: u64,
    /// See [`References::process`].
    watching: AtomicBool,
    /// Numbers the workers. Relaxed: only distinctness matters.
    workers: AtomicU32,
}

/// Empties the nursery and `evacuation.old`. It refills the log with the old slots that refer to survivors.
pub(super) fn evacuate(
    marking: Marking<'_>,
    gang: &Gang,
    record: &mut PauseRecord,
    evacuation: Evacuation,
) -> Outcome {
    record.begin(PausePhase::Copy);
    let Evacuation {
        old,
        roots,
        changes,
        tenure_age,
        tenure_pins,
        survivor_bytes,
        fill_holes,
        clock,
        nursery_age,
    } = evacuation;
    let RootSet { slots: mut roots, pinned, held: _held, .. } = roots;
    let Marking { state: mark, space, weak, remembered, .. } = marking;
    let (memory, regions) = (&space.memory, space.memory.regions);
    let shade = mark.is_running() && !old.is_empty();
    rare!(PartialDuringMark, shade);

    let marked_runs = old.iter().flat_map(|&region| memory.next_marks().runs(regions.span(region), true));
    let already_black: usize = marked_runs.map(Span::len).sum();
    // The mark will not meet what is blackened by being copied.
    if let Some(mut search) = mark.types.search() {
        old.iter().flat_map(|&region| space.objects_in(region)).for_each(|object| search.meet(object));
    }
    let mut collection_set = space.nursery.flip();
    collection_set.extend(&old);
    collection_set.iter().for_each(|&region| space.enter_collection_set(region));
    let Referrers { slots: into_old, mut containers } = space.take_remembered_sets(&old);
    rare!(ContainerRemembered, !containers.is_empty());
    containers.extend(
        changes.containers.iter().filter(|it| !regions.state_at(it.address()).any(State::EVACUATING)),
    );
    containers.sort_unstable();
    containers.dedup();
    // Grey objects belong to the snapshot, so they are roots even if nothing reaches them any more.
    let grey_roots = if shade { mark.grey_roots(regions) } else { PauseRoots::new(regions, []) };
    let mut grey = if shade { mark.take_grey() } else { Vec::new() };
    roots.extend(grey_roots.slots());
    space.old.open_survivor_space(survivor_bytes.div_ceil(regions.size()));

    let mut outcome = Outcome { slots: roots.len() + changes.work() + into_old.len(), ..Outcome::default() };
    for &region in &old {
        outcome.groups[regions.info(region).group().min(GROUPS - 1)].collected_bytes += regions.size() as u64;
    }
    let plan = Plan {
        space,
        roots,
        logged: changes.slots,
        remembered: into_old,
        containers,
        tenure_age: if survivor_bytes == 0 { 0 } else { tenure_age },
        may_flip: survivor_bytes != 0,
        fill_holes,
        marking: mark.blackens(),
        shade,
        clock,
        nursery_age,
        soft_cutoff: mark.soft_cutoff(),
        watching: AtomicBool::new(false),
        workers: AtomicU32::new(0),
    };
    let make = || Copier::new(&plan);
    let mut crew = Crew::new(gang, &make);
    age_arrays(&plan, &collection_set);
    pin(&mut crew.leader, &plan, pinned.objects().collect(), tenure_pins);
    seed(&mut crew.leader, &plan, changes.ranges);
    let places: Vec<_> =
        std::iter::once(Place::Nursery).chain(old.iter().copied().map(Place::Region)).collect();
    let mut references = References::new(places.clone());
    crew.drain();
    record.begin(PausePhase::References);
    #[cfg(hosted)]
    {
        use super::host::Scope;
        marking.weak_phases(if old.is_empty() { Scope::Young } else { Scope::Partial }).run(&mut crew);
    }
    references.process(weak, marking.roots, &mut crew, &plan.watching);
    let mut drops = PendingDrops::default();
    // SAFETY: what the trace did not reach is dead, and its region has not been freed yet.
    unsafe {
        weak.watches.take_dead_values(regions, &places, |object| crew.leader.survivor(object), &mut drops)
    };

    record.begin(PausePhase::Finish);
    grey.iter_mut().flat_map(Grey::objects).zip(grey_roots.objects()).for_each(|(was, now)| *was = now);
    let (mut young_edges, mut young_containers, mut retained) = (Vec::new(), Vec::new(), Vec::new());
    let scavenger = &mut record.stats.scavenger;
    for (index, mut worker) in crew.into_workers().enumerate() {
        record.stats.workers = index + 1;
        for (total, group) in outcome.groups.iter_mut().zip(worker.groups) {
            total.merge(&group.finish(&plan));
        }
        scavenger.merge(&worker.stats);
        outcome.elements += worker.slots_scanned;
        if !worker.old_edges.is_empty() {
            remembered.backlog.extend([Unscanned::List(worker.old_edges)]);
        }
        if !worker.old_containers.is_empty() && marking.is_tracking() {
            remembered.backlog.extend([Unscanned::Containers(worker.old_containers)]);
        }
        young_edges.append(&mut worker.young_edges);
        young_containers.append(&mut worker.young_containers);
        retained.append(&mut worker.retained);
        grey.extend((!worker.grey.is_empty()).then_some(Grey::Objects(worker.grey)));
    }
    mark.push_grey(grey);
    if shade {
        let black: u64 = outcome.groups.iter().map(|group| group.non_eden_stats.live_bytes).sum();
        mark.count_marked((black as usize).saturating_sub(already_black));
    }
    space.old.close_survivor_space(memory);
    let is_array = |object: &&ObjectRef| regions.state_at(object.address()).any(State::LARGE);
    // A claimed header still names the descriptor if its object stays.
    outcome.array_bytes =
        retained.iter().filter(is_array).filter(|it| it.descriptor().has_slots()).map(|it| it.size()).sum();
    outcome.grown = leave_collection_set(&plan, &collection_set, retained);
    young_edges.extend(changes.ambiguous.iter().filter(|&&word| points_to_young(space, word)));
    #[cfg(hosted)]
    // SAFETY: this is a pause.
    young_edges.drain(..).for_each(|slot| unsafe { space.mark_card(slot) });
    scavenger.caused_remembered_set_overflow = remembered.log.keep(memory, young_edges);
    remembered.log.keep_containers(memory, young_containers);
    scavenger.tenure_age = plan.tenure_age;
    count_young(scavenger, &outcome.groups);
    outcome.aftermath = Aftermath { drops, ..references.finish() };
    outcome
}

/// Lets each large young object with slots stay young through its first scavenge. One that is being filled is often
/// about to die, and as an old object it would keep all that it refers to alive until a mark.
fn age_arrays(plan: &Plan<'_>, collection_set: &[RegionIndex]) {
    let regions = plan.space.memory.regions;
    let is_young_large = |state: State| state.any(State::YOUNG) && state.any(State::LARGE);
    for &region in collection_set.iter().filter(|&&region| is_young_large(regions.state(region))) {
        // SAFETY: a large region starts with its object.
        let object = unsafe { ObjectRef::at(regions.span(region).start) };
        let stays = object.descriptor().has_slots() && object.header().age() == 0 && plan.tenure_age != 0;
        plan.space.set_stays_young(region, stays);
    }
}

/// Claims the pinned objects before anything can be copied. A young region stays young with them, since as old objects
/// they would keep their referents alive long after they died. When one is old enough to tenure, the region still
/// stays for as long as it is mostly free: only the nursery can make good use of that room.
fn pin(leader: &mut Copier<'_>, plan: &Plan<'_>, mut pinned: Vec<ObjectRef>, tenure: bool) {
    let regions = plan.space.memory.regions;
    pinned.retain(|object| regions.state_at(object.address()).any(State::EVACUATING));
    pinned.sort_unstable();
    pinned.dedup();
    for objects in pinned.chunk_by(|a, b| regions.in_same_region(a.address(), b.address())) {
        let (region, state) =
            (regions.index_of(objects[0].address()), regions.state_at(objects[0].address()));
        if state.any(State::YOUNG) && !state.any(State::LARGE) {
            let is_aged = objects.iter().any(|object| object.header().age() >= plan.tenure_age);
            let is_roomy = objects.iter().map(|object| object.size()).sum::<usize>() < regions.size() / 4;
            // While one is hashed by its address, new objects here would get the identities of earlier ones.
            let is_reusable = is_roomy && !objects.iter().any(|object| object.header().grows_on_move());
            plan.space.set_stays_young(region, !is_aged || (is_reusable && !tenure && plan.tenure_age != 0));
        }
    }
    pinned.into_iter().for_each(|object| leader.pin(object));
}

fn seed(leader: &mut Copier<'_>, plan: &Plan<'_>, ranges: Vec<SlotRange>) {
    let mut accept = |source, indices| leader.accept(Task::Slots(SlotRange::new(source, indices)));
    accept(Source::Remembered, 0..plan.remembered.len());
    accept(Source::Containers, 0..plan.containers.len());
    accept(Source::Logged, 0..plan.logged.len());
    for range in ranges {
        // A holder in the collection set is scanned if it turns out to be alive.
        if !plan.space.memory.regions.state_at(range.address()).any(State::EVACUATING) {
            accept(Source::Written(range.source), range.indices);
        }
    }
    accept(Source::Roots, 0..plan.roots.len());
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
            objects.iter().for_each(|object| object.set_header(object.header().older()));
            // SAFETY: they are sorted, and the rest of the region has been copied or is dead.
            unsafe { space.keep_young(region, objects) };
        } else {
            grown += if regions.state(region).any(State::YOUNG) { regions.extent(region).len() } else { 0 };
            let spans: Vec<_> = objects.iter().map(|object| object.span()).collect();
            space.make_old(region, Valid::Within(&spans), plan.marking, plan.clock);
        }
    }
    for &region in collection_set.iter().filter(|&&region| regions.state(region).any(State::EVACUATING)) {
        // SAFETY: every live object has left, and every reference to it has been updated.
        unsafe { space.release(region) };
    }
    grown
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
