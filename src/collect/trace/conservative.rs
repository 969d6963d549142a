//! Words that may or may not be pointers: finding the valid object, if any, that one points into.

use std::collections::HashMap;

use crate::object::{Address, ObjectRef, Slot};
use crate::space::{RegionIndex, Space, State};

/// The objects of each region that has been asked about. It stays right for those objects for as long as
/// none of them moves or is swept.
#[derive(Default)]
pub(crate) struct ObjectStarts(HashMap<RegionIndex, Vec<u32>>);

impl ObjectStarts {
    /// The valid object of one of the `generations` that `word` points into. A dead object that a sweep has
    /// yet to free is not valid, so its dangling fields are never followed. Young regions need a pause.
    pub fn resolve(&mut self, space: &Space, word: usize, generations: State) -> Option<ObjectRef> {
        let regions = space.memory.regions;
        let address = regions.contain(word)?;
        let marked = regions.mark_address(address);
        let (mut region, state) = (regions.index_of(marked), regions.state_at(marked));
        if !state.any(generations) || (state.any(State::OLD) && !space.memory.finished_marks().get(marked)) {
            return None;
        }
        if let Some(pinned) = state.any(State::YOUNG).then(|| space.nursery.pinned_at(address)).flatten() {
            return Some(pinned);
        }
        if address < regions.own_span(region).start {
            // It is part of a packed object, which starts in the last region that it does not cover.
            let mut earlier = (0..region.get()).rev().map(RegionIndex::new);
            region = earlier.find(|&region| !regions.own_span(region).is_empty())?;
        }
        let base = regions.span(region).start;
        let starts = self.0.entry(region).or_insert_with(|| {
            space.objects_in(region).map(|object| (object.address() - base) as u32).collect()
        });
        let before = starts.partition_point(|&start| base + start as usize <= address).checked_sub(1)?;
        // SAFETY: the walk found an object there.
        let object = unsafe { ObjectRef::at(base + starts[before] as usize) };
        (address < object.span().end).then_some(object)
    }
}

/// Keeps partial collections away from the region that a conservative object's `word` points into, until a
/// later mark finds no such word.
pub(crate) fn hold_region(space: &Space, word: usize) {
    let (regions, side) = (space.memory.regions, space.memory.finished_side());
    let Some(region) = regions.contain(word).map(|address: Address| regions.index_of(address)) else {
        return;
    };
    for side in [side, side.other()] {
        if regions.state(region).any(State::tracked(side)) {
            rare!(RegionHeld);
            space.remembered.take(regions, side, region);
        }
    }
}

/// Whether an ambiguous word points into a region or a large object that is young.
pub(crate) fn points_to_young(space: &Space, slot: Slot) -> bool {
    let regions = space.memory.regions;
    regions
        .contain(slot.load())
        .is_some_and(|address| regions.state_at(regions.mark_address(address)).any(State::YOUNG))
}
