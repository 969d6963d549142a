//! When the nursery should borrow the room that old space is not using.
//!
//! A program that keeps part of all it makes has more survivors in a larger nursery. One that is in the middle of
//! building something has the same, so a larger nursery means less work. A probe tells them apart by where the
//! survivors are: the second kind has next to none in the oldest third of the nursery.

use super::costs::blend;
use crate::collect::young::Survivors;

/// Stretched nurseries in a row that may be promoted whole before stretching stops.
const MAX_FAILURES: u8 = 3;
/// The most streaks of promotion unseen between two trials.
const MAX_BACKOFF: u8 = 63;

#[derive(Default)]
pub(super) struct Stretch {
    /// The average work of a scavenge, while its survivors are mostly its newest objects.
    building: Option<f64>,
    failures: u8,
    /// What is being built may not fit a nursery of the usual size, in which everything then survives. So a
    /// stretched one is tried now and then: when `streaks` passes `backoff`.
    streaks: u8,
    backoff: u8,
}

impl Stretch {
    pub fn is_building(&self) -> bool {
        self.building.is_some()
    }

    /// A pause can copy `capacity` of work. Scavenges that use little of it are left in a nursery that the cache holds.
    pub fn is_wanted(&self, capacity: usize) -> bool {
        self.streaks > self.backoff || self.building.is_some_and(|work| work > capacity as f64 / 8.0)
    }

    pub fn after_blind_streak(&mut self) {
        self.streaks = self.streaks.saturating_add(1);
    }

    pub fn observe(&mut self, found: &Survivors, stretched: bool) {
        let work = found.work() as f64;
        if found.complete && found.are_newest() {
            blend(self.building.get_or_insert(work), work, 0.5, 0.4);
            if stretched {
                (self.failures, self.streaks, self.backoff) = (0, 0, 0);
            }
        } else if !found.complete && self.is_building() && self.failures < MAX_FAILURES {
            self.building = Some(work);
            self.failures += 1;
        } else {
            (self.building, self.failures) = (None, 0);
            if stretched {
                (self.streaks, self.backoff) = (0, (4 * self.backoff + 3).min(MAX_BACKOFF));
            }
        }
    }
}
