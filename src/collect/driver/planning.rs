//! Showing the heap to the policy, and putting its plans into effect.

use super::Collector;
use crate::collect::trace::CyclePhase;
use crate::policy::{Cycle, HeapView, Policy};

impl Collector {
    /// Exact in a pause. Beside other threads, its figures may be a moment apart.
    pub(super) fn view(&self, policy: &Policy) -> HeapView {
        let Self { space, mark, remembered, pacing, .. } = self;
        let mut candidates = remembered.candidates.summary();
        candidates.sparsest.take_if(|_| !mark.allows_evacuation());
        let (young, used) = (space.nursery.bytes(), space.memory.used());
        policy.see(HeapView {
            now: self.age(),
            allocated: pacing.meters.clock(),
            soft_clock: pacing.meters.soft_clock(),
            cycle: match mark.phase() {
                CyclePhase::Idle => Cycle::Idle,
                CyclePhase::Marking => Cycle::Marking(mark.marked()),
                CyclePhase::Sweeping => Cycle::Sweeping,
            },
            young: young.min(used),
            old: used.saturating_sub(young),
            committed: space.memory.committed(),
            charged: pacing.meters.charged(),
            holes: space.old.hole_bytes(),
            mutator_holes: space.mutator_hole_bytes(),
            lent: 0,
            rounding: space.memory.rounding(),
            candidates,
            unscanned: remembered.backlog.deferred_regions() * space.memory.regions.size(),
            scanning: remembered.backlog.has_work(),
            grey: mark.grey_count(),
        })
    }

    /// Asks the policy about the heap as it is now.
    pub(super) fn ask<R>(&self, question: impl FnOnce(&mut Policy, &HeapView) -> R) -> R {
        let policy = &mut *self.pacing.policy.lock();
        let heap = self.view(policy);
        question(policy, &heap)
    }

    /// Sets the mutators' allowances until the next pause.
    pub(super) fn replan(&self) {
        let Self { space, mark, remembered, pacing, .. } = self;
        self.ask(|policy, heap| {
            if heap.unscanned != 0 && policy.is_evacuating(heap) {
                remembered.backlog.schedule_deferred();
            }
            let allowance = policy.plan(heap);
            pacing.meters.publish(policy.target(), policy.live(), policy.fruitless() != 0);
            pacing.meters.set_budget(allowance.nursery);
            pacing.meters.set_tlh_size(allowance.tlh);
            pacing.meters.set_largest_young(allowance.largest_young);
            pacing.meters.set_placement(allowance.placement);
            pacing.debt.set_rate(allowance.assist_rate);
            remembered.log.set_limits(allowance.log, allowance.handles, allowance.queue_bytes);
            mark.overflow.set_limit(allowance.queue_bytes);
            mark.set_soft_cutoff(allowance.soft_cutoff);
            space.nursery.set_spare(allowance.copy_reserve);
            space.memory.set_retained(allowance.committed);
        });
    }

    /// The caller has passed the fork gate.
    pub fn set_soft_limit(&self, bytes: usize) {
        self.ask(|policy, heap| {
            policy.set_soft_limit(heap, bytes);
            self.pacing.meters.publish(policy.target(), policy.live(), policy.fruitless() != 0);
        });
        self.pacing.errands.look_now();
        self.watch_old_space();
        self.nudge_background();
    }
}
