//! Acting on a finished mark, region by region, outside pauses.

use super::Marking;
use crate::collect::remembered::Candidate;
use crate::collect::trace::CyclePhase;
use crate::collect::weak::{PendingDrops, Place};
use crate::object::{HOSTED, ObjectRef, Span};
use crate::space::{BLOCK, RegionIndex, State};

/// Bitmap words that are swept for one unit of work.
const BLOCKS_PER_WORK: usize = 4;
/// Regions in one slice.
const BATCH: usize = 8;
/// The work of listing one hole of packed regions.
const HOLE_WORK: usize = 32;

#[derive(Default)]
pub(super) struct Unswept {
    /// The lowest last, since that is the first to be reused.
    regions: Vec<RegionIndex>,
    /// Slices that hold some.
    sweepers: usize,
    /// The holes of packed regions that wait for the last region, and are then put in address order.
    packed: Vec<Span>,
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
    pub fn sweep_some(
        self,
        sparse: usize,
        keep_holes: bool,
        deliver: impl FnOnce(PendingDrops),
    ) -> Option<usize> {
        let mut unswept = self.state.unswept.lock();
        let work = if let Some(last) = unswept.regions.len().checked_sub(1) {
            let regions = unswept.regions.split_off(last.saturating_sub(BATCH - 1));
            unswept.sweepers += 1;
            drop(unswept);
            delay!(Sweep);
            let (mut drops, mut packed) = (PendingDrops::default(), Vec::new());
            let work =
                regions.into_iter().map(|region| self.sweep(region, sparse, &mut drops, &mut packed)).sum();
            deliver(drops);
            unswept = self.state.unswept.lock();
            unswept.sweepers -= 1;
            unswept.packed.append(&mut packed);
            if unswept.sweepers == 0 && unswept.regions.is_empty() {
                // It is made of sorted runs, which this sort merges.
                unswept.packed.sort_by_key(|hole| hole.start);
            }
            work
        } else if unswept.sweepers == 0 && !unswept.packed.is_empty() {
            HOLE_WORK + self.space.list_packed(&mut unswept.packed, keep_holes) * self.region_work()
        } else {
            return None;
        };
        if unswept.sweepers == 0 && unswept.regions.is_empty() && unswept.packed.is_empty() {
            self.state.end_cycle();
        }
        Some(work)
    }

    fn region_work(self) -> usize {
        self.space.memory.regions.size() / BLOCK / BLOCKS_PER_WORK
    }

    /// Frees the region, or lists its holes, or offers it for evacuation. Returns the work done.
    fn sweep(
        self,
        region: RegionIndex,
        sparse: usize,
        drops: &mut PendingDrops,
        packed: &mut Vec<Span>,
    ) -> usize {
        let (space, memory, regions) = (self.space, &self.space.memory, self.space.memory.regions);
        let (span, large) = (regions.span(region), regions.state(region).any(State::LARGE));
        let survivor = |object: ObjectRef| memory.finished_marks().get(object.address()).then_some(object);
        // SAFETY: what the mark did not reach is dead, and its memory is not reused before this.
        let watches =
            unsafe { self.weak.watches.take_dead_values(regions, &[Place::Region(region)], survivor, drops) };
        let work = watches + self.region_work();
        if regions.info(region).is_packed() {
            memory.next_marks().fill_blocks(span, false);
            space.sweep_packed(region, packed);
            return work;
        }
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
            if HOSTED && candidate.live < sparse {
                self.track(side, std::iter::once(region));
            }
            if self.roots.has_pins(region) {
                space.old.count_pinned_holes(holes.usable);
                candidate.reuse_holes(space);
            } else if regions.state(region).any(State::tracked(side)) && candidate.live < sparse {
                self.remembered.candidates.extend([candidate]);
            } else {
                candidate.reuse_holes(space);
            }
        }
        work
    }
}
