//! Keeps the remembered sets complete in a hosted heap, whose barrier only marks a store into a region of lower rank.
//!
//! Marks build no sets there, since they read a written page again and again. Once a sweep has found the candidates, a
//! pause ranks them in the order of their evacuation, and puts all of old space on the backlog. From then on a store into
//! a candidate marks a card, unless its holder is in a region that ranks no higher. That one goes first, and the reference
//! is recorded when its holder is copied. If it does not go after all, it is scanned.

use super::Remembered;
use crate::object::Address;
use crate::space::cards::{CARD, LAST_RANK};
use crate::space::{RegionIndex, Space, State};
use crate::sync::Mutex;

/// The regions that rank below the rest of old space, in order. It changes only in pauses.
#[derive(Default)]
pub(crate) struct Ranks(Mutex<Vec<RegionIndex>>);

impl Ranks {
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }
}

/// Each method is for a pause.
impl Remembered {
    /// For the start of a scavenge. `is_swept` says that no more candidates will be found. Returns whether it has
    /// put old space on the backlog.
    pub fn update_ranks(&self, space: &Space, is_swept: bool) -> bool {
        let (regions, ranked) = (space.memory.regions, &mut *self.ranks.0.lock());
        let tracked = State::tracked(space.memory.finished_side());
        let is_ranked = |&region: &RegionIndex| {
            regions.state(region).any(State::OLD) && regions.rank(region) != LAST_RANK
        };
        ranked.retain(is_ranked);
        let is_wanted = !self.candidates.is_empty();
        if is_wanted && is_swept && ranked.is_empty() {
            let mut candidates = self.candidates.take(usize::MAX, 1.0);
            // Their sets have overflowed.
            candidates
                .extract_if(.., |it| !regions.state(it.region).any(tracked))
                .for_each(|it| it.reuse_holes(space));
            if candidates.is_empty() {
                return false;
            }
            candidates.sort_unstable_by_key(|candidate| candidate.live);
            let share = candidates.len().div_ceil(usize::from(LAST_RANK) - 1);
            for (index, candidate) in candidates.iter().enumerate() {
                regions.set_rank(candidate.region, (1 + index / share) as u8);
                ranked.push(candidate.region);
            }
            // The last of a bucket is the first to be taken.
            self.candidates.extend(candidates.into_iter().rev());
            self.backlog.defer(space.memory.regions_with(State::OLD));
            return true;
        }
        for region in ranked.extract_if(.., |&mut region| !is_wanted || !regions.state(region).any(tracked)) {
            regions.set_rank(region, LAST_RANK);
            self.backlog.defer(is_wanted.then_some(region));
        }
        false
    }

    /// The cards of the regions that rank no higher than the last of `chosen`, and are not among those.
    pub fn cards_passed_over(&self, space: &Space, chosen: &[RegionIndex]) -> Vec<Address> {
        let (regions, ranked) = (space.memory.regions, self.ranks.0.lock());
        let last = chosen.iter().map(|&region| regions.rank(region)).max().unwrap_or(0);
        let passed =
            ranked.iter().take_while(|&&it| regions.rank(it) <= last).filter(|it| !chosen.contains(it));
        passed
            .flat_map(|&it| (regions.span(it).start.0..regions.span(it).end.0).step_by(CARD))
            .map(Address)
            .collect()
    }

    /// For the start of a mark, during which nothing is evacuated.
    pub fn give_up_candidates(&self, space: &Space) {
        self.candidates.take(usize::MAX, 1.0).into_iter().for_each(|candidate| candidate.reuse_holes(space));
        self.update_ranks(space, false);
        self.backlog.clear();
    }
}
