//! The pause that empties the nursery: by copying, with or without old regions, or by promotion in place.

use std::time::Instant;

use super::barrier::Remembered;
use super::conservative::hold_region;
use super::copy_forward::{Evacuation, evacuate};
use super::phases::Step;
use super::policy::{Copied, Method, Policy, work};
use super::probe::{Limit, Probe};
use super::unscanned::Unscanned;
use super::{Dirty, Pause, Phase, RootScope};
use crate::space::{RegionIndex, State};
use crate::stats::CollectionKind;

/// What the leader wants of the pause. The policy decides the rest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Young {
    /// Whatever is due.
    AsNeeded,
    /// Copy the nursery, and no more.
    Copy,
    /// Promote it in place, if the settings allow that.
    Promote,
    /// The same, but only the regions in which a probe finds survivors.
    PromoteSurvivors,
    /// Copy it with the best candidates, even if they are hardly worth it.
    Partial,
    /// Start a global mark. None may be running.
    StartMark,
}

pub(super) fn collect_young(pause: &mut Pause<'_>, request: Young) {
    let gc = pause.gc;
    let (space, memory, regions) = (&gc.space, &gc.space.memory, gc.space.memory.regions);
    let policy = &mut *gc.policy.lock();
    let filled =
        space.nursery.regions().iter().filter(|&&region| regions.state(region) == State::YOUNG).count();
    let nursery_bytes = filled * regions.size() - space.nursery.unused();

    pause.stats.scavenger.remembered_set_overflow = gc.log.has_overflowed();
    let started = Instant::now();
    let remembered = gc.log.take(memory);
    policy.costs.rearm.observe(remembered.slots.len(), started.elapsed());
    pause.stats.scavenger.remembered_set_size = remembered.len() as u64;

    for &word in &remembered.ambiguous {
        hold_region(space, word.load());
    }

    let automatic = request == Young::AsNeeded;
    policy.wants_holes |= automatic;
    let mut start_mark = request == Young::StartMark || (automatic && gc.is_mark_due(policy, nursery_bytes));
    if request == Young::Partial {
        gc.cycle.scan_all_unscanned(space);
    }
    // A mark's start has work of its own, and the candidates can wait for the next pause.
    let partial = request == Young::Partial || (automatic && !start_mark && gc.is_partial_due(policy));
    start_mark &= gc.cycle.phase() == Phase::Idle;

    let mut roots = gc.roots.gather(pause, RootScope::Young, &remembered.ambiguous);
    pause.stats.roots += roots.slots.len();
    let (mut predicted, mut occupied) = (None, None);
    let method = match request {
        Young::Promote if gc.settings.promote_in_place => Method::Promote,
        Young::PromoteSurvivors if gc.settings.promote_in_place => {
            Method::Probe { work: usize::MAX, patient: false }
        }
        Young::AsNeeded | Young::StartMark => policy.method(nursery_bytes, remembered.len(), partial),
        _ => Method::Copy,
    };
    let promote = match method {
        Method::Promote => true,
        Method::Copy => false,
        Method::Probe { work, patient } => {
            pause.begin(Step::Probe);
            let started = Instant::now();
            let deadline = patient.then(|| pause.started + policy.probe_budget());
            let probe = Probe::run(space, &roots.slots, &remembered, Limit { work, deadline });
            let survivors = probe.found;
            predicted = Some(survivors.work());
            let promote = policy.after_probe(nursery_bytes, &survivors, started.elapsed(), partial)
                || request == Young::PromoteSurvivors;
            if promote {
                occupied = probe.into_occupied(space, gc.lifecycle.young_objects());
            } else {
                probe.discard();
            }
            promote
        }
    };

    let promoted = if promote {
        promote_in_place(pause, policy, remembered, occupied.as_deref())
    } else {
        let young_work = predicted.unwrap_or_else(|| policy.nursery.predict_work(nursery_bytes));
        let old = if partial {
            pause.begin(Step::Roots);
            gc.choose_collection_set(policy, young_work, pause.started.elapsed())
        } else {
            Vec::new()
        };
        if !old.is_empty() {
            gc.roots.unfile(old.iter().map(|candidate| candidate.region));
            roots = gc.roots.gather(pause, RootScope::Unfiled, &remembered.ambiguous);
            pause.stats.roots += roots.slots.len();
        }
        let evacuation = Evacuation {
            old: old.iter().map(|candidate| candidate.region).collect(),
            roots,
            remembered,
            tenure_age: policy.nursery.tenure_age(),
            // A mark never traces young objects, so none may be older than its snapshot.
            survivor_bytes: if start_mark { 0 } else { policy.nursery.survivor_bytes() },
            fill_holes: policy.is_short_of_regions(),
        };
        let started = Instant::now();
        let outcome = evacuate(pause, evacuation);
        let (mut objects, mut bytes) = (0, 0);
        for stats in outcome.groups.iter().flat_map(|group| [group.eden_stats, group.non_eden_stats]) {
            objects += stats.copied_objects as usize;
            bytes += stats.copied_bytes as usize;
        }
        let cost = if old.is_empty() { &mut policy.costs.copy } else { &mut policy.costs.evacuate };
        cost.observe(work(objects, bytes, outcome.slots), started.elapsed());
        let stats = &pause.stats.scavenger;
        policy.after_copy(&Copied { nursery_bytes, aged_bytes: outcome.aged_bytes, stats });
        policy.candidates.observe(&old, &outcome.groups);
        if partial {
            pause.stats.kind = CollectionKind::Partial;
            pause.stats.old_regions = old.len();
            pause.stats.aborted = outcome.groups.iter().any(|group| group.failed_copied_objects != 0);
            pause.stats.compact_groups = outcome.groups.to_vec();
        }
        outcome.grown
    };

    gc.roots.age(regions);
    let (charged, budget) = (gc.meters.charged(), gc.meters.budget());
    policy.after_young(charged, budget, promoted + gc.meters.restart());
    pause.stats.scavenger.tilt_ratio = policy.nursery.tilt_ratio();
    if start_mark {
        pause.begin(Step::Roots);
        rearm_queue_links(pause);
        gc.cycle.start(pause, policy);
    }
}

/// Empties the log of the stores that put cleared references in their queues. The barrier keeps only the
/// values of armed slots, so all must be armed at a snapshot. Nothing may be young.
fn rearm_queue_links(pause: &Pause<'_>) {
    let (space, stats) = (&pause.gc.space, &pause.stats.references);
    let kinds = [stats.weak_reference_stats, stats.soft_reference_stats, stats.phantom_reference_stats];
    if kinds.iter().all(|counts| counts.enqueued == 0) {
        return;
    }
    rare!(QueueLinksRearmed);
    pause.take_from_threads();
    pause.gc.cycle.push_unscanned(vec![Unscanned::List(pause.gc.log.take(&space.memory).slots)]);
}

/// Relabels the nursery as old, and returns the bytes promoted. All at once, because a part would have
/// unrecorded references to the rest.
///
/// If a probe has marked the survivors and found their regions `occupied`, the other regions are freed.
/// Otherwise dead objects are promoted too.
fn promote_in_place(
    pause: &mut Pause<'_>,
    policy: &mut Policy,
    remembered: Remembered,
    occupied: Option<&[RegionIndex]>,
) -> usize {
    pause.begin(Step::Promote);
    let gc = pause.gc;
    let (space, memory, regions) = (&gc.space, &gc.space.memory, gc.space.memory.regions);
    let marking = gc.cycle.phase() == Phase::Marking;
    rare!(PromotedDuringMark, marking);
    let tracking = gc.cycle.phase() != Phase::Idle || !policy.candidates.is_empty();
    let birth = gc.meters.clock().saturating_sub(gc.meters.charged() as u64 / 2);
    let (mut bytes, mut promoted) = (0, Vec::new());
    for region in space.nursery.flip() {
        let extent = regions.extent(region);
        let (finished, next) = (memory.finished_marks(), marking.then(|| memory.next_marks()));
        if regions.state(region).any(State::LARGE) {
            regions.set_state(region, State::OLD | State::LARGE);
            next.into_iter().chain([finished]).for_each(|map| map.set(extent.start));
        } else if occupied.is_some_and(|occupied| occupied.binary_search(&region).is_err()) {
            rare!(PromotionFreedRegion);
            // SAFETY: the probe reached nothing in it, and the dead objects that refer to it are not promoted.
            unsafe { space.release(region) };
            continue;
        } else {
            regions.set_state(region, State::OLD);
            regions.info(region).add_objects(extent.len(), birth);
            if occupied.is_none() {
                finished.fill_blocks(extent, true);
            } else if gc.settings.verify {
                // SAFETY: unmarked memory holds no valid object.
                finished.runs(extent, false).for_each(|hole| unsafe { memory.poison(hole) });
            }
            next.into_iter().chain([memory.log_bits]).for_each(|map| map.copy_blocks(finished, extent));
            promoted.push(extent);
        }
        bytes += extent.len();
    }
    if tracking {
        let (mut slots, mut unscanned) = (remembered.slots, Vec::new());
        for dirty in remembered.dirty {
            unscanned.push(match dirty {
                Dirty::Slots(span) => Unscanned::Slots(span),
                Dirty::Object(array) => Unscanned::Elements(
                    array,
                    array.visit_fields(array.descriptor(), |slot| slots.push(slot)),
                ),
            });
        }
        unscanned.push(Unscanned::List(slots));
        gc.cycle.push_unscanned(unscanned);
        gc.cycle.unscanned(|backlog| backlog.defer(promoted));
    }
    gc.lifecycle.after_promotion(regions);
    policy.nursery.after_promotion();
    pause.stats.scavenger.promoted_in_place_bytes = bytes as u64;
    bytes
}
