//! When to collect, and how much: everything that affects speed and nothing that affects safety.

mod candidates;
mod costs;
mod external;
mod nursery;
mod sizing;
mod stretch;

use std::time::Duration;

use candidates::{Candidates, Chosen, Sparseness};
use costs::Costs;
pub(super) use costs::work;
pub(crate) use external::ExternalBytes;
pub(super) use nursery::Copied;
use nursery::{HIGH_SURVIVAL, NurseryPolicy};
use sizing::Sizing;

use super::Collector;
use crate::collect::mark::Marked;
use crate::collect::remembered::{Candidate, SCAN_WORK};
use crate::collect::trace::CyclePhase;
use crate::collect::weak::Place;
use crate::collect::young::Survivors;
use crate::config::Settings;
use crate::object::WORD;
use crate::space::{GROUPS, State, TENURE};

/// Pauses are planned to take this much of the target. The rest absorbs errors of prediction.
const PLANNED: f64 = 0.45;
const PROBED: f64 = 0.65;
/// The most of a steady nursery that is copied unprobed, in bytes for each nanosecond of a planned pause. If all of
/// it survived as small objects, that would take about the pause target.
const UNPROBED_RATE: f64 = 3.5;
/// A partial collection is planned shorter still, since no probe checks its old part beforehand.
const PARTIAL_SHARE: f64 = 0.75;
/// The nursery's part of a pause that also evacuates old regions, and of one that does not.
const YOUNG_SHARE_OF_PARTIAL: f64 = 0.25;
const YOUNG_SHARE: f64 = 0.6;
/// Past this, survival seldom falls further, and more is promoted at once when it jumps.
const MAX_NURSERY: usize = 32 << 20;
/// Unless the survivors are many, and would be no more in a larger one.
const MAX_STRETCHED_NURSERY: usize = 256 << 20;
/// Without promotion in place, only the nursery's size bounds a sudden rise in survival.
const MAX_COPIED_NURSERY: usize = 4 << 20;
/// Candidates that are ranked for one collection set.
const SHORTLIST: usize = 256;
/// Scanning this many promoted bytes costs about as much as a mark spends to free one.
const SCANNED_PER_FREED: usize = 4;
/// The work of freeing a region.
const REGION_WORK: f64 = 100.0;
/// What a byte of allocation pays toward sweeping and other short chores.
const CHORE_RATE: f64 = 0.1;

/// How to empty the nursery.
pub(super) enum Method {
    Copy,
    Promote,
    /// Copy if that is no more than `work`. A `patient` probe may go on past that: see `probe::Limit`.
    Probe {
        work: usize,
        patient: bool,
    },
}

pub(super) struct Policy {
    pub costs: Costs,
    pub nursery: NurseryPolicy,
    pub sizing: Sizing,
    pub candidates: Candidates,
    /// Nanoseconds that a pause is planned to take.
    budget: f64,
    promote_in_place: bool,
    region_size: usize,
    /// More room is left in holes than in free regions, and only copying can use holes.
    short_of_regions: bool,
    /// Allocation has filled a nursery since the last mark.
    pub wants_holes: bool,
}

impl Policy {
    pub fn new(settings: &Settings, limit: usize) -> Self {
        Self {
            costs: Costs::default(),
            nursery: NurseryPolicy::new(settings),
            sizing: Sizing::new(settings, limit),
            candidates: Candidates::new(settings.region_size),
            budget: settings.pause_target.as_nanos() as f64 * PLANNED,
            promote_in_place: settings.promote_in_place,
            region_size: settings.region_size,
            short_of_regions: false,
            wants_holes: false,
        }
    }

    pub fn pause_budget(&self) -> Duration {
        Duration::from_nanos(self.budget as u64)
    }

    /// A probe can stop at any time, so it needs no margin for error.
    pub fn probe_budget(&self) -> Duration {
        self.pause_budget().mul_f64(PROBED / PLANNED)
    }

    pub fn is_short_of_regions(&self) -> bool {
        self.short_of_regions
    }

    /// The work of the most survivors that a scavenge can handle.
    fn capacity(&self) -> usize {
        let probe = if self.promote_in_place { self.costs.probe.nanos() } else { 0.0 };
        (self.budget / (self.costs.copy.nanos() + probe)) as usize
    }

    pub fn method(&self, nursery_bytes: usize, remembered: usize, partial: bool) -> Method {
        let limit = self.capacity();
        let would_copy =
            (partial || self.short_of_regions) && self.nursery.predict_work(nursery_bytes) <= limit;
        // Promoting a nursery of a few regions would waste much of the last.
        let substantial = nursery_bytes >= 4 * self.region_size;
        let surely_fits = work(nursery_bytes / WORD, nursery_bytes, remembered) <= limit;
        let likely_fits = self.nursery.is_steady()
            && remembered <= limit
            && nursery_bytes as f64 <= UNPROBED_RATE * self.budget;
        if !self.promote_in_place {
            Method::Copy
        } else if self.nursery.is_blind() && substantial && !would_copy {
            Method::Promote
        } else if surely_fits || likely_fits {
            Method::Copy
        } else {
            Method::Probe { work: limit, patient: self.nursery.is_stretched() }
        }
    }

    /// Returns whether to promote in place.
    pub fn after_probe(
        &mut self,
        nursery_bytes: usize,
        found: &Survivors,
        time: Duration,
        partial: bool,
    ) -> bool {
        let survival = found.bytes as f64 / nursery_bytes.max(1) as f64;
        let wasteful = survival > HIGH_SURVIVAL && !partial && !self.short_of_regions;
        let promote = !found.complete || found.work() > self.capacity() || wasteful;
        self.nursery.after_probe(found, promote);
        // With no objects, it was the barrier's log that was too long, and nothing was traced.
        if found.objects != 0 {
            self.costs.probe.observe(found.work(), time);
            if promote {
                self.nursery.observe_density(found.work(), found.bytes);
                self.nursery.observe_survival(survival, found.complete);
            }
        }
        promote
    }

    pub fn after_copy(&mut self, copied: &Copied<'_>) {
        self.nursery.after_copy(copied);
    }

    /// `charged` bytes were allocated against `budget`, and `grown` became old.
    pub fn after_young(&mut self, charged: usize, budget: usize, grown: usize) {
        self.sizing.after_young(charged, budget, grown, self.nursery.predict_mark_work(grown));
    }

    pub fn after_mark(&mut self, marked: Marked, external: usize) {
        self.costs.mark.observe(marked.work, marked.time);
        self.sizing.after_mark(marked, external);
        self.wants_holes = false;
        self.candidates.clear();
    }

    /// A `thorough` collection left nothing that another could free.
    pub fn after_full(&mut self, work: usize, bytes: usize, external: usize, thorough: bool) {
        self.sizing.after_mark(Marked { work, bytes, time: Duration::ZERO }, external);
        self.candidates.clear();
        // Until `replan` sees that there is room.
        self.sizing.fruitless += u32::from(thorough);
    }
}

impl Collector {
    /// Bytes in use, less the half of `holes` that copying can be expected to fill.
    fn occupied(&self, policy: &Policy, holes: usize) -> usize {
        self.space.memory.used().saturating_sub(if policy.nursery.is_blind() { 0 } else { holes / 2 })
    }

    fn sparseness(&self, policy: &Policy) -> Sparseness {
        let holes = self.space.old.hole_bytes() + policy.candidates.usable;
        if self.settings.stress != 0 || policy.sizing.is_pressed(self.occupied(policy, holes)) {
            Sparseness::Any
        } else if policy.nursery.is_blind() {
            Sparseness::HalfEmpty
        } else {
            Sparseness::NearlyEmpty
        }
    }

    pub(super) fn is_mark_due(&self, policy: &mut Policy, nursery_bytes: usize) -> bool {
        // A stretched nursery has only borrowed the room, and shrinks as old space grows.
        let reclaimable = policy.candidates.free + nursery_bytes.saturating_sub(MAX_NURSERY);
        let occupied = self.occupied(policy, self.space.old.hole_bytes()).saturating_sub(reclaimable);
        // Those that stand by in this pause were running before it, as its leader was.
        let spare_core =
            self.settings.concurrent && self.threads.gang.standing_by() + 1 < self.settings.cores;
        let nanos = spare_core.then(|| policy.costs.mark.nanos());
        let external = policy.sizing.external_allowances(self.pacing.external.outstanding()) >= 1;
        self.mark.phase() == CyclePhase::Idle && (external || policy.sizing.is_mark_due(occupied, nanos))
    }

    fn is_evacuating(&self, policy: &Policy) -> bool {
        let repays_scanning = || {
            let deferred = self.remembered.backlog.deferred_bytes();
            policy.candidates.free * SCANNED_PER_FREED >= deferred
                || policy.sizing.shrinking
                || self.settings.stress != 0
        };
        self.mark.allows_evacuation() && policy.candidates.has(self.sparseness(policy)) && repays_scanning()
    }

    /// Has promoted regions scanned if a partial collection is waiting for that, and then returns true.
    pub(super) fn plan_scanning(&self, policy: &Policy) -> bool {
        self.is_evacuating(policy) && self.remembered.backlog.schedule_deferred()
    }

    pub(super) fn is_partial_due(&self, policy: &Policy) -> bool {
        // Every grey object is a root of a partial collection.
        self.is_evacuating(policy)
            && self.remembered.backlog.is_empty()
            && self.mark.grey_count() < policy.capacity() / 2
    }

    /// Some candidates, if none is worth evacuating any more. Half-empty ones are kept until tenuring wants
    /// their holes, for an embedder who follows a mark with a partial collection.
    pub(super) fn take_unwanted_candidates(&self, policy: &mut Policy) -> Vec<Candidate> {
        let kept = !policy.wants_holes && policy.candidates.has(Sparseness::HalfEmpty);
        if kept || self.is_evacuating(policy) {
            Vec::new()
        } else {
            policy.candidates.take(SHORTLIST, Sparseness::Any)
        }
    }

    /// The regions that free the most for their work, as many as fit the pause and the free space.
    pub(super) fn choose_collection_set(
        &self,
        policy: &mut Policy,
        young_work: usize,
        spent: Duration,
    ) -> Vec<Chosen> {
        let (memory, regions) = (&self.space.memory, self.space.memory.regions);
        if !self.mark.allows_evacuation() {
            return Vec::new();
        }
        let side = memory.finished_side();
        // One that was asked for takes what there is.
        let sparseness = Some(self.sparseness(policy).max(Sparseness::HalfEmpty))
            .filter(|&usual| policy.candidates.has(usual));
        let density = policy.sizing.density() + work(0, 1 << 20, 0) as f64 / f64::from(1 << 20);
        let mut ranked = Vec::new();
        for candidate in policy.candidates.take(SHORTLIST, sparseness.unwrap_or(Sparseness::Any)) {
            if !regions.state(candidate.region).any(State::tracked(side)) {
                // Its remembered set has overflowed.
                candidate.reuse_holes(&self.space);
                continue;
            }
            let group = self.compact_group(regions.info(candidate.region).birth());
            let live = candidate.live as f64 * policy.candidates.survival[group].min(1.0);
            let slots = self.space.remembered.inspect(side, candidate.region, <[_]>::len);
            let watches = self.weak.watches.count(Place::Region(candidate.region))
                + self.roots.count_in(candidate.region);
            let work = REGION_WORK + live * density + (slots + 2 * watches) as f64;
            ranked.push(((regions.size() as f64 - live) / work, work, group, candidate));
        }
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));

        let (planned, nanos) = (PARTIAL_SHARE * policy.budget, policy.costs.evacuate.cautious_nanos());
        // However slow the nursery is, old regions get their part, or evacuation would never end.
        let mut time = (planned - spent.as_nanos() as f64 - young_work as f64 * nanos).max(planned / 2.0);
        // Young survivors come first. Half of the rest is left for error, and for each group's last region.
        let young = policy.nursery.predict_survivors(self.space.nursery.regions().len() * regions.size());
        let mut room = (memory.free() + self.space.old.hole_bytes() / 2).saturating_sub(young) as f64 / 2.0;
        let mut chosen = Vec::new();
        for (_, work, group, candidate) in ranked {
            time -= work * nanos;
            room -= candidate.live as f64;
            if chosen.is_empty() || (time > 0.0 && room > 0.0) {
                regions.info(candidate.region).set_group(group);
                chosen.push(Chosen { region: candidate.region, live: candidate.live, group });
            } else {
                policy.candidates.extend([candidate]);
            }
        }
        chosen
    }

    /// The compact group of old objects born at `birth`: each is twice as old as the one before.
    fn compact_group(&self, birth: u64) -> usize {
        let first_band = (self.space.memory.limit() / 8).min(32 << 20) as u64;
        let bands = self.pacing.meters.clock().saturating_sub(birth) / first_band;
        (TENURE + bands.checked_ilog2().map_or(0, |log| log as usize + 1)).min(GROUPS - 1)
    }

    /// Sets the mutators' allowances until the next pause.
    pub(super) fn replan(&self) {
        let policy = &mut *self.pacing.policy.lock();
        let (memory, holes) = (&self.space.memory, self.space.old.hole_bytes());
        let (used, free, target) = (memory.used(), memory.free(), policy.sizing.target());
        if free >= policy.sizing.ample() {
            policy.sizing.fruitless = 0;
        }
        self.pacing.meters.publish(target, policy.sizing.live(), policy.sizing.fruitless != 0);
        policy.short_of_regions = holes > target.saturating_sub(used).max(target / 16);

        self.mark.set_soft_age(policy.sizing.soft_age());

        self.plan_scanning(policy);
        if self.mark.phase() == CyclePhase::Idle && policy.candidates.is_empty() {
            self.remembered.backlog.drop_deferred();
        }
        let evacuating = self.is_evacuating(policy);
        let may_promote = policy.promote_in_place && !evacuating && !policy.short_of_regions;
        let usual = (target / 6).min(if policy.promote_in_place { MAX_NURSERY } else { MAX_COPIED_NURSERY });
        let spare = (target.saturating_sub(used) / 2).min(MAX_STRETCHED_NURSERY);
        let (capacity, share) =
            (policy.capacity(), if evacuating { YOUNG_SHARE_OF_PARTIAL } else { YOUNG_SHARE });
        let stretched = may_promote && self.mark.phase() == CyclePhase::Idle;
        let wanted =
            policy.nursery.resize(capacity, share, may_promote, usual, if stretched { spare } else { 0 });
        // The rest is the copy reserve.
        let charged = self.pacing.meters.charged();
        // A partial collection, which a sweep may bring on, needs some of it for old objects.
        let thirds = if evacuating || self.mark.phase() == CyclePhase::Sweeping { 1 } else { 2 };
        let affordable = (free.saturating_sub(policy.sizing.slack()) * thirds / 3)
            .max(free.min(policy.sizing.scarce()) / 4);
        let budget = wanted.min(charged + affordable).max(1);
        self.pacing.meters.set_budget(budget);

        let blind = may_promote && policy.nursery.is_blind();
        let entries =
            if blind { policy.budget / policy.costs.rearm.cautious_nanos() } else { capacity as f64 * share };
        self.remembered.log.set_limit(entries as usize);
        let copied = policy.nursery.predict_survivors(budget) * 3 / 2 + if evacuating { 4 << 20 } else { 0 };
        self.space.nursery.set_spare(if blind { 0 } else { copied + 2 * memory.regions.size() });

        let chores = self.remembered.backlog.has_work()
            || (!evacuating && !policy.candidates.is_empty())
            || memory.committed() > policy.sizing.committed_goal().max(used);
        self.pacing.debt.set_rate(match self.mark.phase() {
            CyclePhase::Marking => {
                let rate = policy.sizing.mark_rate(
                    self.mark.marked().work,
                    used + budget,
                    policy.costs.mark.nanos(),
                );
                // Scanning what was promoted comes on top of the mark itself.
                let scan = policy.sizing.density() + SCAN_WORK as f64 / policy.region_size as f64;
                rate + if chores { scan } else { 0.0 }
            }
            CyclePhase::Idle if !chores => 0.0,
            _ => CHORE_RATE,
        });
    }

    pub fn set_soft_limit(&self, bytes: usize) {
        let mut policy = self.pacing.policy.lock();
        policy.sizing.set_soft_limit(bytes);
        self.pacing.meters.publish(
            policy.sizing.target(),
            policy.sizing.live(),
            policy.sizing.fruitless != 0,
        );
    }
}
