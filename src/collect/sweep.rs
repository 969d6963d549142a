//! Acting on a finished mark, region by region, outside pauses.

use super::lifecycle::Place;
use super::policy::Candidate;
use super::{Collector, Phase};
use crate::object::{ObjectRef, Span};
use crate::space::{BLOCK, RegionIndex, State};

/// The work of sweeping one bitmap word's worth of heap, in sixteenths.
const BLOCK_WORK: usize = 4;
/// The work of giving a huge page's worth of memory back.
const TRIM_WORK: usize = 16 << 10;

impl Collector {
    /// Frees each region, or lists its holes, or offers it for evacuation. Returns the work done.
    pub(super) fn sweep(&self, unswept: &[RegionIndex]) -> usize {
        let (space, memory, regions) = (&self.space, &self.space.memory, self.space.memory.regions);
        let side = memory.finished_side();
        let (mut work, mut candidates) = (0, Vec::new());
        for &region in unswept {
            let (span, large) = (regions.span(region), regions.state(region).any(State::LARGE));
            let survivor =
                |object: ObjectRef| memory.finished_marks().get(object.address()).then_some(object);
            // SAFETY: what the mark did not reach is dead, and its memory is not reused before this.
            work += unsafe { self.lifecycle.bury(self, &[Place::Region(region)], survivor) };
            work += span.len() / BLOCK * BLOCK_WORK / 16;
            let marked = if large { Span::new(span.start, BLOCK) } else { span };
            if memory.finished_marks().find(marked, true) == marked.end {
                // SAFETY: the mark reached nothing here, and no remembered set names an unmarked holder.
                unsafe { space.release(region) };
                continue;
            }
            // What the mark before last left, so that the next one starts clean.
            memory.next_marks().fill_blocks(marked, false);
            if large {
                continue;
            }
            space.remembered.take(regions, side.other(), region);
            let holes = space.measure_holes(region);
            let candidate = Candidate { region, live: span.len() - holes.total, usable: holes.usable };
            if regions.state(region).any(State::tracked(side))
                && candidate.is_sparse(span.len(), &self.settings)
            {
                candidates.push(candidate);
            } else {
                self.reuse_holes(&candidate);
            }
        }
        if !candidates.is_empty() {
            self.policy.lock().candidates.extend(candidates);
        }
        work
    }

    /// Gives up on evacuating a region, and puts its holes on a free list instead.
    pub(super) fn reuse_holes(&self, candidate: &Candidate) {
        let (space, memory) = (&self.space, &self.space.memory);
        space.remembered.take(memory.regions, memory.finished_side(), candidate.region);
        space.list_holes(candidate.region, candidate.usable);
    }

    /// Does one of the chores that follow a sweep. Returns the work done, if there was any.
    pub(super) fn tidy(&self) -> Option<usize> {
        if self.cycle.phase() == Phase::Sweeping {
            return None;
        }
        let mut policy = self.policy.lock();
        if self.plan_scanning(&policy) {
            return Some(1);
        }
        let (unwanted, keep) = (self.take_unwanted_candidates(&mut policy), policy.sizing.committed_goal());
        drop(policy);
        unwanted.iter().for_each(|candidate| self.reuse_holes(candidate));
        if !unwanted.is_empty() {
            return Some(16 * unwanted.len());
        }
        self.space.memory.trim(keep).then_some(TRIM_WORK)
    }
}
