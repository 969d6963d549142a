//! Words that may or may not be pointers: finding the valid object, if any, that one points into.

use std::collections::HashMap;

use crate::object::{Address, ObjectRef, Slot};
use crate::space::{RegionIndex, Space, State};

/// The objects that have been walked over, by where the walk began. It stays right for those objects for as long as
/// none of them moves or is swept.
#[derive(Default)]
pub(crate) struct ObjectStarts(HashMap<Address, Walk>);

struct Walk {
    /// Offsets in the region.
    starts: Vec<u32>,
    /// Where the last of them ends.
    end: Address,
}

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
        if address < regions.own_span(region).start {
            // It is part of a packed object, which starts in the last region that it does not cover.
            let mut earlier = (0..region.get()).rev().map(RegionIndex::new);
            region = earlier.find(|&region| !regions.own_span(region).is_empty())?;
        }
        let base = regions.span(region).start;
        // A TLH is a small part of its region, and most words point into recent ones.
        let from = match state.any(State::YOUNG) {
            true => space.nursery.start_before(marked).map_or(base, |start| start.max(base)),
            false => base,
        };
        let first = Walk { starts: Vec::new(), end: from.max(regions.own_span(region).start) };
        let Walk { starts, end } = self.0.entry(from).or_insert(first);
        let mut objects = space.objects_from(region, *end);
        while *end <= address
            && let Some(object) = objects.next()
        {
            starts.push((object.address() - base) as u32);
            *end = object.span().end;
        }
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
