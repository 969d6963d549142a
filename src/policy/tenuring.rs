//! The survivor space's size and the tenure age, by OpenJ9's rules.

use super::Policy;
use crate::stats::ScavengerStats;

/// The survivor space's least and greatest share of the nursery. It shrinks by at most the first in a scavenge.
const SURVIVOR_SHARE: (f64, f64) = (0.1, 0.5);
/// The weight of a demand for survivor space that is above the average. One that is below has the rest.
const RISING: f64 = 0.8;
/// The tenure age rises if less than the first share of the allocate space was flipped, and falls if over the second.
const FLIPPED: (f64, f64) = (0.1, 0.3);
/// What a header can count to, less one.
const MAX_AGE: u8 = 14;
/// Survivors under this share of the nursery cost too little to matter, and are too few to measure.
const NEGLIGIBLE: f64 = 1.0 / 32.0;
/// If more than this share of survivors survives again, aging copies four for each that it keeps out of old space.
const FUTILE: f64 = 0.8;
/// Then they are tenured at once for this many scavenges. The trial after that copies them twice, which adds 3%.
const EAGER_SCAVENGES: u8 = 32;

pub(super) struct Tenuring {
    survivor_share: f64,
    /// The average need for survivor space, and its average change.
    demand: f64,
    demand_change: f64,
    age: u8,
    /// Bytes that the last pause left in the survivor space.
    pub flipped: usize,
    /// The share of such bytes that survives the next pause too.
    pub persistence: f64,
    /// Scavenges that will still tenure at once.
    eager: u8,
    /// The survivors have so many roots and watches that none may stay young for a third pause.
    pub is_crowded: bool,
}

impl Default for Tenuring {
    fn default() -> Self {
        let survivor_share = SURVIVOR_SHARE.1;
        Self {
            survivor_share,
            demand: 0.0,
            demand_change: 0.0,
            age: 4,
            flipped: 0,
            persistence: 0.5,
            eager: 0,
            is_crowded: false,
        }
    }
}

impl Policy {
    pub fn tenure_age(&self) -> u8 {
        let Tenuring { eager, is_crowded, age, .. } = self.tenuring;
        self.settings.tenure_age.unwrap_or(if eager > 0 {
            0
        } else if is_crowded {
            1
        } else {
            age
        })
    }

    /// Both semi-spaces.
    fn nursery_total(&self) -> f64 {
        let adaptive = self.nursery.size() as f64 / (1.0 - self.tenuring.survivor_share);
        self.settings.nursery.map_or(adaptive, |size| size as f64)
    }

    pub fn survivor_bytes(&self) -> usize {
        (self.nursery_total() * self.tenuring.survivor_share) as usize
    }

    /// The allocate space as a percentage of the nursery.
    pub fn tilt_ratio(&self) -> u8 {
        (100.0 * (1.0 - self.tenuring.survivor_share)).round() as u8
    }

    pub(super) fn adapt_tenuring(&mut self, stats: &ScavengerStats) {
        let (total, size) = (self.nursery_total(), self.nursery.size() as f64);
        let tenuring = &mut self.tenuring;
        let demand = (stats.flip_bytes + stats.failed_flip_bytes) as f64;
        for (average, sample) in
            [(&mut tenuring.demand_change, (demand - tenuring.demand).abs()), (&mut tenuring.demand, demand)]
        {
            let weight = if sample > *average { RISING } else { 1.0 - RISING };
            *average += (sample - *average) * if stats.failed_flip_count != 0 { 1.0 } else { weight };
        }
        // Each worker may leave a copy cache unfilled.
        let margin = 1.04 + self.settings.threads as f64 / 100.0;
        let wanted = (tenuring.demand + tenuring.demand_change) * margin / total;
        tenuring.survivor_share =
            wanted.max(tenuring.survivor_share - SURVIVOR_SHARE.0).clamp(SURVIVOR_SHARE.0, SURVIVOR_SHARE.1);

        let before = std::mem::replace(&mut tenuring.flipped, stats.flip_bytes as usize) as f64;
        tenuring.eager = tenuring.eager.saturating_sub(1);
        if before > NEGLIGIBLE * size {
            tenuring.persistence = (stats.aged_bytes() as f64 / before).min(1.0);
            tenuring.eager = if tenuring.persistence > FUTILE { EAGER_SCAVENGES } else { 0 };
        } else if tenuring.persistence > FUTILE && tenuring.flipped as f64 > NEGLIGIBLE * size {
            // This was a trial, and the next scavenge gives its result whether or not it flips.
            tenuring.eager = 1;
        }
        if (tenuring.flipped as f64) < FLIPPED.0 * size {
            tenuring.age = (tenuring.age + 1).min(MAX_AGE);
        } else if tenuring.flipped as f64 > FLIPPED.1 * size {
            tenuring.age = (tenuring.age - 1).max(1);
        }
    }
}
