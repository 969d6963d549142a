//! Where new objects go when whole regions would hold too little.
//!
//! Both remedies make objects old at birth, so that only a mark frees them. Neither is used before it has to be.
//!
//! | waste | remedy |
//! |---|---|
//! | the rounding of medium objects to regions | *pack* them end to end |
//! | holes around objects that cannot move | *lend* the holes to allocation, and count them as free |

use super::{HeapView, Marked, Policy, Young};

/// Large objects never move, so their rounding is lost for as long as they live. Old ones may lose the first of
/// these parts of the limit, and all the second. The rest of the 15% that a full heap may lack is for its slack.
const OLD_ROUNDING_PART: usize = 32;
const ROUNDING_PART: usize = 24;
/// Rounding may take this part of the room that is left, or else marks would come much more often.
const ROOM_PART: usize = 4;
/// Less than this is not worth a mark, where the limit allows.
const LEAST_ROUNDING: usize = 4 << 20;
/// The work that a young pin is for each scavenge, and the share of a pause that pins and the slots that refer to
/// them may take before they are tenured.
const PIN_WORK: usize = 4;
const PIN_SHARE: f64 = 0.25;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Placement {
    /// TLHs come from the holes of old space, for as long as there are any.
    pub holes_first: bool,
    /// Whether to pack medium objects: those that could move, and the large ones.
    pub packs_small: bool,
    pub packs_large: bool,
    /// The bytes that the rounding of large objects may reach before a scavenge.
    pub most_rounding: usize,
}

#[derive(Default)]
pub(super) struct Waste {
    lending: bool,
    /// What the last mark found.
    rounding: usize,
}

impl Waste {
    pub fn after_mark(&mut self, marked: Marked) {
        self.rounding = marked.rounding;
    }
}

impl Policy {
    /// The heap as all other questions take it.
    pub fn see(&self, heap: HeapView) -> HeapView {
        if !self.waste.lending {
            return heap;
        }
        let lent = (heap.holes + heap.mutator_holes).min(heap.old);
        HeapView { old: heap.old - lent, holes: 0, mutator_holes: 0, lent, ..heap }
    }

    /// Says that collecting has left `bytes` in holes. If they are worth it, they are lent until the heap is back
    /// under its target.
    pub fn lend_holes(&mut self, bytes: usize) {
        self.waste.lending |= bytes >= self.spare_room(true).min(self.sizing.headroom() / ROOM_PART);
    }

    /// For a heap that is to get `nursery` bytes.
    pub(super) fn plan_placement(&mut self, heap: &HeapView, nursery: usize) -> Placement {
        let (limit, old) = (self.sizing.limit(), heap.old + heap.lent);
        self.waste.lending &= old + self.nursery_reserve() > self.target();
        let tolerated = (self.sizing.headroom() / ROOM_PART).max(LEAST_ROUNDING);
        Placement {
            holes_first: self.waste.lending && old + nursery > self.sizing.ceiling(heap),
            // A full collection can still pack these, and they waste too little to break the memory bound.
            packs_small: self.waste.rounding > limit.saturating_sub(self.live()) / ROOM_PART,
            packs_large: heap.rounding > tolerated.min(limit / OLD_ROUNDING_PART),
            most_rounding: limit / ROUNDING_PART,
        }
    }

    /// Whether keeping `pins` objects young has become dearer than the room around them is worth.
    pub fn should_tenure_pins(&self, young: Young, pins: usize) -> bool {
        (PIN_WORK * pins + young.logged) as f64 > PIN_SHARE * self.copy_capacity()
    }
}
