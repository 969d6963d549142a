//! Promotion in place: the nursery's regions are relabelled as old, and nothing moves.

use crate::collect::remembered::{Backlog, Changes, Unscanned};
use crate::space::{RegionIndex, Space, State, Valid};

pub(crate) struct Promotion<'a> {
    /// The regions in which a probe has marked all the survivors, in order. The others are freed. Without a
    /// probe, dead objects are promoted too.
    pub occupied: Option<&'a [RegionIndex]>,
    /// The log, and where it goes, if any region has a remembered set or is about to get one.
    pub tracking: Option<(Changes, &'a Backlog)>,
    pub marking: bool,
    /// The allocation clock when the objects were born, on average.
    pub birth: u64,
}

/// Returns the bytes promoted, in regions of small objects and of large ones. It takes the whole nursery, because a
/// part would have unrecorded references to the rest.
pub(crate) fn promote_in_place(space: &Space, promotion: Promotion<'_>) -> (usize, usize) {
    let Promotion { occupied, tracking, marking, birth } = promotion;
    rare!(PromotedDuringMark, marking);
    let (regions, mut small, mut large, mut promoted) = (space.memory.regions, 0, 0, Vec::new());
    for region in space.nursery.flip() {
        if occupied.is_some_and(|occupied| occupied.binary_search(&region).is_err()) {
            rare!(PromotionFreedRegion);
            // SAFETY: the probe reached nothing in it, and the dead objects that refer to it are not promoted.
            unsafe { space.release(region) };
            continue;
        }
        space.make_old(region, if occupied.is_some() { Valid::Probed } else { Valid::All }, marking, birth);
        *if regions.state(region).any(State::LARGE) { &mut large } else { &mut small } +=
            regions.extent(region).len();
        // The scan finds a large object by the mark of its first word.
        promoted.push(region);
    }
    if let Some((changes, backlog)) = tracking {
        backlog
            .extend(changes.ranges.into_iter().map(Unscanned::Range).chain([Unscanned::List(changes.slots)]));
        backlog.extend((!changes.containers.is_empty()).then_some(Unscanned::Containers(changes.containers)));
        backlog.defer(promoted);
    }
    (small, large)
}
