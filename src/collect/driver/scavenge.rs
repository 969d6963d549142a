//! The pause that empties the nursery: by copying, with or without old regions, or by promotion in place.

use std::time::Duration;

use super::{Collector, Pause};
use crate::collect::copy_forward::{Evacuation, evacuate};
use crate::collect::mark::Grey;
use crate::collect::remembered::{Candidate, Changes, Unscanned};
use crate::collect::roots::{ROOT_WORK, RootScope, RootSet};
use crate::collect::trace::{CyclePhase, hold_region};
use crate::collect::weak::Place;
use crate::collect::young::{Probe, Promotion, promote_in_place};
use crate::object::HOSTED;
use crate::observe::PausePhase;
use crate::os::CpuTimer;
use crate::policy::{self, Copied, HeapView, Method, Policy, Scavenged, Traced, Young};
use crate::space::{GROUPS, RegionIndex, State, TENURE};
use crate::stats::{CollectionKind, LongPause};

/// Candidates that are ranked for one collection set, for each worker.
const SHORTLIST: usize = 128;
/// The roots and watches of old objects are this many times dearer than new ones, which are still in the cache.
const COLD: usize = 3;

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
    /// Leave nothing young, so that a mark can end.
    #[cfg(hosted)]
    Empty,
    /// Copy it, and tenure only from this age on.
    #[cfg(hosted)]
    TenureFrom(u8),
}

impl Request {
    /// The tenure age that it asks for.
    fn tenure_age(self) -> Option<u8> {
        match self {
            #[cfg(hosted)]
            Self::Empty => Some(0),
            #[cfg(hosted)]
            Self::TenureFrom(age) => Some(age),
            _ => None,
        }
    }
}

/// One such pause, from when it has its roots and its log.
struct Scavenge<'p, 'a> {
    pause: &'p mut Pause<'a>,
    policy: &'p mut Policy,
    /// As the pause found it.
    heap: HeapView,
    young: Young,
    /// Processor time for finding roots, so far.
    root_time: Duration,
    /// The same for finding the slots in a host's cards, which counts as part of a copy.
    card_time: Duration,
    tenure_age: Option<u8>,
}

pub(super) fn collect_young(pause: &mut Pause<'_>, request: Request) {
    let (gc, timer) = (pause.gc, CpuTimer::start());
    // That is how long a host has taken to stop its threads.
    let root_time = if HOSTED { pause.record.started().elapsed() } else { Duration::ZERO };
    let (space, meters, policy) = (&gc.space, &gc.pacing.meters, &mut *gc.pacing.policy.lock());
    pause.record.stats.scavenger.remembered_set_overflow = gc.remembered.log.has_overflowed();
    let changes = gc.remembered.log.take(&space.memory);
    pause.record.stats.scavenger.remembered_set_size = changes.len() as u64;
    #[cfg(hosted)]
    let cards = super::hosted::DirtyCards::take(pause);
    let rearm_time = timer.elapsed();
    changes.ambiguous.iter().for_each(|word| hold_region(space, word.load()));
    #[cfg(not(hosted))]
    let may_scan = true;
    // All of old space is too much for a pause, so the evacuation is left to the next.
    #[cfg(hosted)]
    let may_scan = !gc.remembered.update_ranks(space, gc.mark.phase() == CyclePhase::Idle);
    if request == Request::Partial && may_scan {
        gc.remembered.backlog.schedule_deferred();
        while gc.remembered.backlog.scan_some(space, gc.mark.is_running()).is_some() {}
    }

    let young = Young { bytes: space.nursery.traceable_bytes(), logged: changes.work() };
    #[cfg(hosted)]
    let young = Young { logged: cards.work(), ..young };
    let (heap, automatic) = (gc.view(policy), request == Request::AsNeeded);
    let plan = policy.plan_scavenge(&heap, young);
    let wants_mark = automatic && plan.start_mark;
    #[cfg(hosted)]
    let wants_mark = wants_mark && !gc.hosting.is_deferring_marks();
    // The policy only proposes. These are the conditions that safety sets.
    let start_mark = (request == Request::StartMark || wants_mark) && gc.mark.phase() == CyclePhase::Idle;
    // The live share under which a candidate may be evacuated, if any may.
    let partial = match request {
        Request::Partial => Some(1.0),
        _ => (automatic && plan.partial && gc.marking().may_evacuate())
            .then(|| policy.evacuation_threshold(&heap)),
    };
    let method = match request {
        Request::Promote if gc.settings.promote_in_place => Method::Promote,
        Request::PromoteSurvivors if gc.settings.promote_in_place => Method::Probe(Duration::MAX),
        Request::AsNeeded | Request::StartMark => plan.method,
        #[cfg(hosted)]
        Request::Empty => plan.method,
        _ => Method::Copy,
    };

    let (card_time, tenure_age) = (Duration::ZERO, request.tenure_age());
    let mut scavenge = Scavenge { pause, policy, heap, young, root_time, card_time, tenure_age };
    #[cfg(hosted)]
    let (changes, black) = cards.into_changes(scavenge.pause, method, &mut scavenge.card_time);
    let (tenured, retained) = match method {
        Method::Promote => scavenge.promote(changes, None),
        Method::Copy => scavenge.copy(changes, None, partial, start_mark),
        Method::Probe(limit) => {
            let roots = scavenge.gather_roots(RootScope::Young, &changes);
            scavenge.pause.record.begin(PausePhase::Probe);
            let probe = Probe::run(space, &roots.slots, &changes, limit);
            if scavenge.policy.after_probe(&heap, young, &probe.result())
                || request == Request::PromoteSurvivors
            {
                scavenge.promote(changes, Some(probe))
            } else {
                probe.discard();
                scavenge.copy(changes, Some(roots), partial, start_mark)
            }
        }
    };

    #[cfg(hosted)]
    gc.marking().grey_referents(black.into_iter());
    let Scavenge { pause, policy, root_time, .. } = scavenge;
    let timer = CpuTimer::start();
    let young_handles = gc.roots.age(space) + gc.weak.watches.work_in(Place::Nursery);
    // SAFETY: this thread leads the pause.
    let allocating =
        pause.world.threads().filter(|thread| std::mem::take(&mut unsafe { thread.local() }.allocated) != 0);
    let (charged, budget, [born_old, buffered, largest]) =
        (meters.charged(), meters.budget(), meters.restart());
    policy.after_scavenge(&Scavenged {
        now: heap.now,
        soft_clock: heap.soft_clock,
        automatic,
        young,
        charged,
        budget,
        tenured,
        immobile: retained + born_old,
        buffered,
        young_handles,
        largest,
        threads: allocating.count(),
        // Those that stand by in this pause were running before it, as its leader was.
        running: gc.threads.gang.standing_by() + 1,
        root_time: root_time + timer.elapsed(),
        rearm_time,
    });
    pause.record.stats.scavenger.tilt_ratio = policy.tilt_ratio();
    // Survivors count toward the next scavenge as new ones do.
    gc.remembered.log.lengthen(gc.remembered.log.weigh_handles(young_handles));
    if start_mark {
        policy.before_mark(&gc.view(policy));
        take_snapshot(pause);
    }
}

/// `promote` and `copy` return the bytes that became old: of small objects, and of those that stayed where they were.
impl Scavenge<'_, '_> {
    /// Those of the roots that can lead into the collection set: with `RootScope::Young`, only into the nursery.
    fn gather_roots(&mut self, scope: RootScope, changes: &Changes) -> RootSet {
        let timer = CpuTimer::start();
        self.pause.record.begin(PausePhase::Roots);
        let roots = self.pause.world.gather_roots(scope, &changes.ambiguous);
        self.pause.record.stats.roots += roots.read;
        self.root_time += timer.elapsed();
        roots
    }

    fn promote(&mut self, changes: Changes, probe: Option<Probe>) -> (usize, usize) {
        let (gc, record) = (self.pause.gc, &mut self.pause.record);
        self.policy.after_promotion(self.young, probe.is_none());
        let occupied = probe.and_then(|probe| {
            #[cfg(not(hosted))]
            let watched = {
                let regions = gc.space.memory.regions;
                [gc.weak.watches.young_objects(regions), gc.weak.sources.objects(regions)].concat()
            };
            #[cfg(hosted)]
            let watched = gc.young_objects_of_host();
            probe.into_occupied(&gc.space, watched)
        });
        record.begin(PausePhase::Promote);
        let promotion = Promotion {
            occupied: occupied.as_deref(),
            tracking: gc.marking().is_tracking().then_some((changes, &gc.remembered.backlog)),
            marking: gc.mark.blackens(),
            birth: self.heap.allocated.saturating_sub(self.heap.charged as u64 / 2),
        };
        let (small, large) = promote_in_place(&gc.space, promotion);
        gc.weak.watches.after_promotion(gc.space.memory.regions);
        record.stats.scavenger.promoted_in_place_bytes = (small + large) as u64;
        (small, large)
    }

    /// `roots` are the nursery's, if they have been gathered.
    fn copy(
        &mut self,
        changes: Changes,
        roots: Option<RootSet>,
        partial: Option<f64>,
        start_mark: bool,
    ) -> (usize, usize) {
        let gc = self.pause.gc;
        let (old, chosen) =
            partial.map(|threshold| self.choose_collection_set(threshold)).unwrap_or_default();
        #[cfg(hosted)]
        let changes = super::hosted::add_regions_passed_over(gc, changes, &old);
        let roots = if old.is_empty() {
            roots.unwrap_or_else(|| self.gather_roots(RootScope::Young, &changes))
        } else {
            gc.mark.push_grey(Grey::of(gc.roots.unfile(gc.space.memory.finished_side(), &old)));
            self.gather_roots(RootScope::Unfiled, &changes)
        };
        let (pause, policy) = (&mut *self.pause, &mut *self.policy);
        if policy.is_lengthened(&self.heap, self.young, !old.is_empty()) {
            let forced = !gc.settings.promote_in_place && old.is_empty();
            pause.lengthened = Some(if forced { LongPause::Requested } else { LongPause::MemoryBound });
        }
        let evacuation = Evacuation {
            old,
            tenure_pins: policy.should_tenure_pins(self.young, roots.pinned.slots().count()),
            roots,
            changes,
            tenure_age: self.tenure_age.unwrap_or(policy.tenure_age()),
            // A mark never traces young objects, so none may be older than its snapshot.
            survivor_bytes: match self.tenure_age {
                _ if start_mark => 0,
                Some(0) => 0,
                Some(_) => self.heap.young,
                None => policy.survivor_bytes(),
            },
            fill_holes: policy.must_fill_holes(&self.heap),
            clock: self.heap.allocated,
            nursery_age: self.heap.charged as u64 / 2,
        };
        let timer = CpuTimer::start();
        let outcome = evacuate(gc.marking(), &gc.threads.gang, &mut pause.record, evacuation);
        pause.deliver(outcome.aftermath);
        let time = timer.elapsed() + self.card_time;

        let (mut survivors, mut all) =
            (Traced::default(), Traced { elements: outcome.elements, ..Traced::default() });
        for group in &outcome.groups {
            survivors.objects += group.eden_stats.copied_objects as usize;
            survivors.bytes += group.eden_stats.copied_bytes as usize;
            all.objects += (group.eden_stats.copied_objects + group.non_eden_stats.copied_objects) as usize;
            all.bytes += (group.eden_stats.copied_bytes + group.non_eden_stats.copied_bytes) as usize;
        }
        survivors.bytes += outcome.array_bytes;
        all.bytes += outcome.array_bytes;
        survivors.elements =
            (all.elements as f64 * survivors.bytes as f64 / all.bytes.max(1) as f64) as usize;
        let stats = &mut pause.record.stats;
        let (work, evacuated) = (all.work() + outcome.slots, !chosen.is_empty());
        policy.after_copy(
            self.young,
            &Copied { survivors, work, time, partial: evacuated, stats: &stats.scavenger },
        );
        if partial.is_some() {
            policy.after_evacuation(&chosen, &outcome.groups);
            stats.kind = CollectionKind::Partial;
            stats.old_regions = chosen.len();
            stats.aborted = outcome.groups.iter().any(|group| group.failed_copied_objects != 0);
            stats.compact_groups = outcome.groups.to_vec();
        }
        (stats.scavenger.tenure_aggregate_bytes as usize, outcome.grown)
    }

    /// Takes the policy's choice of the candidates that may be evacuated, and sets their compact groups.
    fn choose_collection_set(&mut self, threshold: f64) -> (Vec<RegionIndex>, Vec<policy::Candidate>) {
        let Collector { space, remembered, roots, weak, threads, .. } = self.pause.gc;
        self.pause.record.begin(PausePhase::Roots);
        if !self.pause.gc.marking().may_evacuate() {
            return Default::default();
        }
        let (regions, side) = (space.memory.regions, space.memory.finished_side());
        let count = SHORTLIST * threads.gang.size();
        let mut shortlist = remembered.candidates.take(count, threshold);
        let overflowed =
            |candidate: &mut Candidate| !regions.state(candidate.region).any(State::tracked(side));
        shortlist.extract_if(.., overflowed).for_each(|candidate| candidate.reuse_holes(space));
        #[cfg(hosted)]
        shortlist.sort_by_key(|candidate| regions.rank(candidate.region));
        let describe = |&Candidate { region, live, .. }: &Candidate| policy::Candidate {
            live,
            referrers: {
                let (cells, slots) = roots.count_in(side, region);
                let handles = COLD * (weak.watches.work_in(Place::Region(region)) + ROOT_WORK * cells);
                space.remembered.inspect(side, region, <[_]>::len) + handles + slots / 2
            },
            compact_group: self.compact_group(regions.info(region).birth()),
        };
        let described: Vec<_> = shortlist.iter().map(describe).collect();
        #[cfg(not(hosted))]
        let indices = self.policy.choose_collection_set(&self.heap, &described, self.young);
        #[cfg(hosted)]
        let indices = {
            // In the order of their ranks, and each rank whole.
            let fitting = self.policy.count_fitting(&self.heap, described.iter(), self.young);
            let last = shortlist.get(fitting - 1).map(|candidate| regions.rank(candidate.region));
            0..shortlist.partition_point(|candidate| Some(regions.rank(candidate.region)) <= last)
        };
        let mut rest: Vec<_> = shortlist.into_iter().map(Some).collect();
        let chosen =
            indices.into_iter().filter_map(|index| Some((rest[index].take()?.region, described[index])));
        let chosen = chosen.inspect(|(region, it)| regions.info(*region).set_group(it.compact_group)).unzip();
        #[cfg(hosted)]
        rest.reverse();
        remembered.candidates.extend(rest.into_iter().flatten());
        chosen
    }

    /// The compact group of old objects born at `birth`: each is twice as old as the one before.
    fn compact_group(&self, birth: u64) -> usize {
        let first_band = (self.pause.gc.space.memory.limit() / 8).min(32 << 20) as u64;
        let bands = self.heap.allocated.saturating_sub(birth) / first_band;
        (TENURE + bands.checked_ilog2().map_or(0, |log| log as usize + 1)).min(GROUPS - 1)
    }
}

/// Starts a mark. Nothing may be young.
fn take_snapshot(pause: &mut Pause<'_>) {
    let gc = pause.gc;
    pause.record.begin(PausePhase::Roots);
    // Queueing or unlinking cleared references has disarmed slots, whose values the barrier would not keep.
    if pause.has_stored {
        rare!(QueueLinksRearmed);
        pause.take_from_threads();
        gc.remembered.backlog.extend([Unscanned::List(gc.remembered.log.take(&gc.space.memory).slots)]);
    }
    let roots = pause.world.gather_roots(RootScope::Unfiled, &[]);
    gc.marking().start(&roots.slots);
    pause.record.stats.roots += roots.read;
    pause.record.stats.started_mark = true;
    // What was allocated before the mark owes it nothing. For a huge array that would be one long stall.
    // SAFETY: this thread leads the pause.
    pause.world.threads().for_each(|thread| unsafe { thread.local() }.unpaid = 0);
}
