//! Acting on a finished mark, region by region, outside pauses.

use super::Marking;
use crate::collect::remembered::Candidate;
use crate::collect::trace::CyclePhase;
use crate::collect::weak::{PendingDrops, Place};
use crate::object::{ObjectRef, Span};
use crate::space::{BLOCK, RegionIndex, State};

/// Bitmap words that are swept for one unit of work.
const BLOCKS_PER_WORK: usize = 4;
/// Regions in one slice.
const BATCH: usize = 8;

#[derive(Default)]
pub(super) struct Unswept {
    /// The lowest last, since that is the first to be reused.
    regions: Vec<RegionIndex>,
    /// Slices that hold some.
    sweepers: usize,
}

impl Marking<'_> {
    pub(super) fn start_sweep(self) {
        let mut regions: Vec<_> = self.space.memory.regions_with(State::OLD).collect();
        regions.reverse();
        self.state.progress.set_phase(CyclePhase::Sweeping);
        if regions.is_empty() {
            self.state.end_cycle();
        }
        self.state.unswept.lock().regions = regions;
    }

    /// Sweeps a few regions, of which those with under `sparse` live bytes may become candidates. The cycle does
    /// not end before `deliver` has returned. Returns the work done, if there was any.
    pub fn sweep_some(self, sparse: usize, deliver: impl FnOnce(PendingDrops)) -> Option<usize> {
        let mut unswept = self.state.unswept.lock();
        let keep = unswept.regions.len().checked_sub(1)?.saturating_sub(BATCH - 1);
        let regions = unswept.regions.split_off(keep);
        unswept.sweepers += 1;
        drop(unswept);
        delay!(Sweep);
        let mut drops = PendingDrops::default();
        let work = regions.into_iter().map(|region| self.sweep(region, sparse, &mut drops)).sum();
        deliver(drops);
        let mut unswept = self.state.unswept.lock();
        unswept.sweepers -= 1;
        if unswept.sweepers == 0 && unswept.regions.is_empty() {
            self.state.end_cycle();
        }
        Some(work)
    }

    /// Frees the region, or lists its holes, or offers it for evacuation. Returns the work done.
    fn sweep(self, region: RegionIndex, sparse: usize, drops: &mut PendingDrops) -> usize {
        let (space, memory, regions) = (self.space, &self.space.memory, self.space.memory.regions);
        let (span, large) = (regions.span(region), regions.state(region).any(State::LARGE));
        let survivor = |object: ObjectRef| memory.finished_marks().get(object.address()).then_some(object);
        // SAFETY: what the mark did not reach is dead, and its memory is not reused before this.
        let watches =
            unsafe { self.weak.watches.take_dead_values(regions, &[Place::Region(region)], survivor, drops) };
        let work = watches + span.len() / BLOCK / BLOCKS_PER_WORK;
        let marked = if large { Span::new(span.start, BLOCK) } else { span };
        if memory.finished_marks().find(marked, true) == marked.end {
            // SAFETY: the mark reached nothing here, and no remembered set names an unmarked holder.
            unsafe { space.release(region) };
            return work;
        }
        // What the mark before last left, so that the next one starts clean.
        memory.next_marks().fill_blocks(marked, false);
        if !large {
            let side = memory.finished_side();
            space.remembered.take(regions, side.other(), region);
            let holes = space.measure_holes(region);
            let candidate = Candidate { region, live: span.len() - holes.total, usable: holes.usable };
            if regions.state(region).any(State::tracked(side)) && candidate.live < sparse {
                self.remembered.candidates.extend([candidate]);
            } else {
                candidate.reuse_holes(space);
            }
        }
        work
    }
}
