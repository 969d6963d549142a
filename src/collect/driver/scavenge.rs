//! The pause that empties the nursery: by copying, with or without old regions, or by promotion in place.

use std::time::Instant;

use super::Pause;
use super::policy::{Copied, Method, Policy, work};
use crate::collect::copy_forward::{Evacuation, evacuate};
use crate::collect::remembered::{Changes, Unscanned};
use crate::collect::roots::RootScope;
use crate::collect::trace::{CyclePhase, hold_region};
use crate::collect::young::{Limit, Probe, Promotion, promote_in_place};
use crate::observe::PausePhase;
use crate::space::{RegionIndex, State};
use crate::stats::CollectionKind;

/// What the leader wants of the pause. The policy decides the rest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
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

pub(super) fn collect_young(pause: &mut Pause<'_>, request: Request) {
    let gc = pause.gc;
    let (space, memory, regions) = (&gc.space, &gc.space.memory, gc.space.memory.regions);
    let policy = &mut *gc.pacing.policy.lock();
    let filled =
        space.nursery.regions().iter().filter(|&&region| regions.state(region) == State::YOUNG).count();
    let nursery_bytes = filled * regions.size() - space.nursery.unused();

    pause.record.stats.scavenger.remembered_set_overflow = gc.remembered.log.has_overflowed();
    let started = Instant::now();
    let changes = gc.remembered.log.take(memory);
    policy.costs.rearm.observe(changes.slots.len(), started.elapsed());
    pause.record.stats.scavenger.remembered_set_size = changes.len() as u64;

    for &word in &changes.ambiguous {
        hold_region(space, word.load());
    }

    let automatic = request == Request::AsNeeded;
    policy.wants_holes |= automatic;
    let mut start_mark =
        request == Request::StartMark || (automatic && gc.is_mark_due(policy, nursery_bytes));
    if request == Request::Partial {
        gc.remembered.backlog.schedule_deferred();
        while gc.remembered.backlog.scan_some(space, gc.mark.is_running()).is_some() {}
    }
    // A mark's start has work of its own, and the candidates can wait for the next pause.
    let partial = request == Request::Partial || (automatic && !start_mark && gc.is_partial_due(policy));
    start_mark &= gc.mark.phase() == CyclePhase::Idle;

    let mut roots = pause.world.gather_roots(RootScope::Young, &changes.ambiguous);
    pause.record.stats.roots += roots.slots.len();
    let (mut predicted, mut occupied) = (None, None);
    let method = match request {
        Request::Promote if gc.settings.promote_in_place => Method::Promote,
        Request::PromoteSurvivors if gc.settings.promote_in_place => {
            Method::Probe { work: usize::MAX, patient: false }
        }
        Request::AsNeeded | Request::StartMark => policy.method(nursery_bytes, changes.len(), partial),
        _ => Method::Copy,
    };
    let promote = match method {
        Method::Promote => true,
        Method::Copy => false,
        Method::Probe { work, patient } => {
            pause.record.begin(PausePhase::Probe);
            let started = Instant::now();
            let deadline = patient.then(|| pause.record.started() + policy.probe_budget());
            let probe = Probe::run(space, &roots.slots, &changes, Limit { work, deadline });
            let survivors = probe.found;
            predicted = Some(survivors.work());
            let promote = policy.after_probe(nursery_bytes, &survivors, started.elapsed(), partial)
                || request == Request::PromoteSurvivors;
            if promote {
                occupied = probe.into_occupied(space, gc.weak.watches.young_objects());
            } else {
                probe.discard();
            }
            promote
        }
    };

    let promoted = if promote {
        self::promote(pause, policy, changes, occupied.as_deref())
    } else {
        let young_work = predicted.unwrap_or_else(|| policy.nursery.predict_work(nursery_bytes));
        let old = if partial {
            pause.record.begin(PausePhase::Roots);
            gc.choose_collection_set(policy, young_work, pause.record.started().elapsed())
        } else {
            Vec::new()
        };
        if !old.is_empty() {
            gc.roots.unfile(old.iter().map(|candidate| candidate.region));
            roots = pause.world.gather_roots(RootScope::Unfiled, &changes.ambiguous);
            pause.record.stats.roots += roots.slots.len();
        }
        let evacuation = Evacuation {
            old: old.iter().map(|candidate| candidate.region).collect(),
            roots,
            changes,
            tenure_age: policy.nursery.tenure_age(),
            // A mark never traces young objects, so none may be older than its snapshot.
            survivor_bytes: if start_mark { 0 } else { policy.nursery.survivor_bytes() },
            fill_holes: policy.is_short_of_regions(),
            clock: gc.pacing.meters.clock(),
            nursery_age: gc.pacing.meters.charged() as u64 / 2,
        };
        let started = Instant::now();
        let mut outcome =
            evacuate(gc.marking(), &gc.remembered.log, &gc.threads.gang, &mut pause.record, evacuation);
        pause.deliver(std::mem::take(&mut outcome.aftermath));
        let (mut objects, mut bytes) = (0, 0);
        for stats in outcome.groups.iter().flat_map(|group| [group.eden_stats, group.non_eden_stats]) {
            objects += stats.copied_objects as usize;
            bytes += stats.copied_bytes as usize;
        }
        let cost = if old.is_empty() { &mut policy.costs.copy } else { &mut policy.costs.evacuate };
        cost.observe(work(objects, bytes, outcome.slots), started.elapsed());
        let stats = &pause.record.stats.scavenger;
        policy.after_copy(&Copied { nursery_bytes, aged_bytes: outcome.aged_bytes, stats });
        policy.candidates.observe(&old, &outcome.groups);
        if partial {
            pause.record.stats.kind = CollectionKind::Partial;
            pause.record.stats.old_regions = old.len();
            pause.record.stats.aborted = outcome.groups.iter().any(|group| group.failed_copied_objects != 0);
            pause.record.stats.compact_groups = outcome.groups.to_vec();
        }
        outcome.grown
    };

    gc.roots.age();
    let (charged, budget) = (gc.pacing.meters.charged(), gc.pacing.meters.budget());
    policy.after_young(charged, budget, promoted + gc.pacing.meters.restart());
    pause.record.stats.scavenger.tilt_ratio = policy.nursery.tilt_ratio();
    if start_mark {
        pause.record.begin(PausePhase::Roots);
        rearm_queue_links(pause);
        let roots = pause.world.gather_roots(RootScope::Unfiled, &[]);
        pause.record.stats.roots += roots.slots.len();
        gc.marking().start(&roots.slots, policy.sizing.start_mark(memory.used()));
        pause.record.stats.started_mark = true;
        // What was allocated before the mark owes it nothing. For a huge array that would be one long stall.
        // SAFETY: this thread leads the pause.
        pause.world.threads().for_each(|thread| unsafe { thread.local() }.unpaid = 0);
    }
}

/// Empties the log of the stores that put cleared references in their queues. The barrier keeps only the
/// values of armed slots, so all must be armed at a snapshot. Nothing may be young.
fn rearm_queue_links(pause: &Pause<'_>) {
    let (space, stats) = (&pause.gc.space, &pause.record.stats.references);
    let kinds = [stats.weak_reference_stats, stats.soft_reference_stats, stats.phantom_reference_stats];
    if kinds.iter().all(|counts| counts.enqueued == 0) {
        return;
    }
    rare!(QueueLinksRearmed);
    pause.take_from_threads();
    pause.gc.remembered.backlog.extend([Unscanned::List(pause.gc.remembered.log.take(&space.memory).slots)]);
}

fn promote(
    pause: &mut Pause<'_>,
    policy: &mut Policy,
    changes: Changes,
    occupied: Option<&[RegionIndex]>,
) -> usize {
    pause.record.begin(PausePhase::Promote);
    let (gc, meters) = (pause.gc, &pause.gc.pacing.meters);
    let tracking = gc.mark.phase() != CyclePhase::Idle || !policy.candidates.is_empty();
    let promotion = Promotion {
        occupied,
        tracking: tracking.then_some((changes, &gc.remembered.backlog)),
        marking: gc.mark.is_running(),
        birth: meters.clock().saturating_sub(meters.charged() as u64 / 2),
    };
    let bytes = promote_in_place(&gc.space, promotion);
    gc.weak.watches.after_promotion(gc.space.memory.regions);
    policy.nursery.after_promotion();
    pause.record.stats.scavenger.promoted_in_place_bytes = bytes as u64;
    bytes
}
