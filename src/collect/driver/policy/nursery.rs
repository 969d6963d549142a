//! The nursery's size, its tilt, the tenure age, and when not to look at it at all.

use super::costs::{blend, work};
use super::stretch::Stretch;
use crate::collect::young::Survivors;
use crate::config::Settings;
use crate::stats::ScavengerStats;

/// Past this survival rate, copying frees too little to pay.
pub(super) const HIGH_SURVIVAL: f64 = 0.7;
/// The most steps in a row that are promoted unseen, and so the most garbage that a change in the program's
/// behaviour can put in old space.
const MAX_BLIND: u8 = 15;
/// The size of a step, at most.
const BLIND_SIZE: usize = 8 << 20;
/// Where there is room, one nursery is up to this many steps. Each pause arms the barrier again, so fewer
/// pauses also mean fewer stores that are logged.
const MAX_STRIDE: u8 = 4;
/// The most scavenges in a row that trust the last probe.
const MAX_UNPROBED: u8 = 15;
/// Scavenges in a row that tenure at once. Each trial of aging between them copies a nursery's survivors twice.
const MIN_EAGER: u8 = 16;
const MAX_EAGER: u8 = 127;
const MIN_SIZE: usize = 64 << 10;
const MAX_TENURE_AGE: u8 = 14;

/// What a copying pause found in the nursery.
pub(in crate::collect) struct Copied<'a> {
    pub nursery_bytes: usize,
    /// Bytes of survivors that had survived before.
    pub aged_bytes: usize,
    pub stats: &'a ScavengerStats,
}

pub(in crate::collect) struct NurseryPolicy {
    /// Both semi-spaces, if the settings fix that.
    fixed_size: Option<usize>,
    fixed_tenure_age: Option<u8>,
    /// The allocate space.
    size: usize,
    /// The fraction of the nursery's bytes that survives.
    survival: f64,
    /// The work of copying a surviving byte.
    density: f64,
    stretch: Stretch,
    /// The allocate space is larger than `size` this time, because `stretch` wants that.
    stretched: bool,
    /// Scavenges that may still copy without a probe.
    unprobed: u8,
    /// The survivor space's fraction of the nursery.
    survivor_share: f64,
    /// The average need for survivor space, and its average change.
    demand: f64,
    demand_change: f64,
    headroom_factor: f64,
    /// Bytes that the last pause left in the survivor space.
    survivors: usize,
    tenure_age: u8,
    /// Scavenges that will still tenure at once, since survivors kept surviving, and how many did last time.
    eager: u8,
    eager_streak: u8,
    /// Steps that will still be promoted unseen, how many were last time, and how many this nursery is.
    blind: u8,
    streak: u8,
    stride: u8,
}

impl NurseryPolicy {
    pub fn new(settings: &Settings) -> Self {
        Self {
            fixed_size: settings.nursery,
            fixed_tenure_age: settings.tenure_age,
            size: 2 << 20,
            survival: 0.25,
            density: 1.0 / 24.0,
            stretch: Stretch::default(),
            stretched: false,
            unprobed: 0,
            survivor_share: 0.5,
            demand: 0.0,
            demand_change: 0.0,
            headroom_factor: 1.04 + settings.threads as f64 / 100.0,
            survivors: 0,
            tenure_age: 4,
            eager: 0,
            eager_streak: 0,
            blind: 0,
            streak: 0,
            stride: 1,
        }
    }

    pub fn tenure_age(&self) -> u8 {
        self.fixed_tenure_age.unwrap_or(if self.eager > 0 { 0 } else { self.tenure_age })
    }

    /// Both semi-spaces.
    fn total(&self) -> f64 {
        self.fixed_size.map_or(self.size as f64 / (1.0 - self.survivor_share), |size| size as f64)
    }

    pub fn survivor_bytes(&self) -> usize {
        (self.total() * self.survivor_share) as usize
    }

    pub fn tilt_ratio(&self) -> u8 {
        (100.0 * (1.0 - self.survivor_share)).round() as u8
    }

    pub fn is_blind(&self) -> bool {
        self.blind > 0
    }

    pub fn predict_survivors(&self, nursery_bytes: usize) -> usize {
        (nursery_bytes as f64 * self.survival) as usize
    }

    pub fn predict_work(&self, nursery_bytes: usize) -> usize {
        (self.predict_survivors(nursery_bytes) as f64 * self.density) as usize
    }

    /// The work of marking `bytes` of such objects as survive now. Unlike copying, it does not pay by size.
    pub fn predict_mark_work(&self, bytes: usize) -> usize {
        ((bytes as f64 * self.density) as usize).saturating_sub(work(0, bytes, 0))
    }

    /// Chooses how much may be allocated before the next scavenge: up to `most`, or `spare` if that would save work.
    ///
    /// A pause can copy `capacity` of work, and survivors should take `share` of that. If the nursery
    /// `may_promote`, it never gets so small that it would all fit: survival would look high merely because
    /// objects had no time to die.
    pub fn resize(
        &mut self,
        capacity: usize,
        share: f64,
        may_promote: bool,
        most: usize,
        spare: usize,
    ) -> usize {
        if self.fixed_size.is_some() {
            self.size = self.total() as usize - self.survivor_bytes();
            // The last survivors live in the allocate space.
            return self.size.saturating_sub(self.survivors).max(self.size / 4);
        }
        self.stretched = spare > most && !self.is_blind() && self.stretch.is_wanted(capacity);
        let capacity = capacity as f64 / self.density;
        let least = capacity * if may_promote { 1.6 } else { share };
        let proportional = if self.stretch.is_building() { 0.0 } else { self.survival };
        let fitting = (share * capacity / proportional.max(1e-3)).min(1.5 * self.size as f64);
        self.size = (fitting.max(least) as usize).max(MIN_SIZE).min(most);
        if self.stretched {
            spare
        } else if may_promote && self.is_blind() {
            let step = self.size.max(BLIND_SIZE.min(most / 2));
            self.stride = ((spare / 2 / step).min(self.blind.min(MAX_STRIDE).into()) as u8).max(1);
            step * usize::from(self.stride)
        } else {
            self.size
        }
    }

    pub fn is_stretched(&self) -> bool {
        self.stretched
    }

    /// Whether a steady part of each nursery has been surviving, so that the last pause predicts the next.
    pub fn is_steady(&self) -> bool {
        self.unprobed > 0 && !self.stretched
    }

    pub fn after_probe(&mut self, found: &Survivors, promote: bool) {
        self.stretch.observe(found, self.stretched);
        self.unprobed = if promote || self.stretch.is_building() { 0 } else { MAX_UNPROBED + 1 };
    }

    pub fn observe_density(&mut self, work: usize, bytes: usize) {
        if bytes >= 32 << 10 {
            blend(&mut self.density, work as f64 / bytes as f64, 0.7, 0.3);
        }
    }

    /// Takes in that `survival` of a nursery was alive, or at least that much if not `exact`.
    pub fn observe_survival(&mut self, survival: f64, exact: bool) {
        // An unfinished probe of a nursery of the least size has seen a little over half of it.
        if survival > if exact { HIGH_SURVIVAL } else { 0.5 } {
            self.streak = (2 * self.streak + 1).min(MAX_BLIND);
            self.blind = self.streak + 1;
        } else {
            (self.blind, self.streak) = (0, 0);
        }
        blend(&mut self.survival, if exact { survival.min(1.0) } else { 1.0 }, 1.0, 0.4);
    }

    pub fn after_promotion(&mut self) {
        let steps = std::mem::replace(&mut self.stride, 1);
        if (1..=steps).contains(&self.blind) {
            self.stretch.after_blind_streak();
        }
        self.blind = self.blind.saturating_sub(steps);
        self.survivors = 0;
    }

    pub fn after_copy(&mut self, copied: &Copied<'_>) {
        let stats = copied.stats;
        let (objects, bytes) = (
            stats.flip_count + stats.tenure_aggregate_count,
            stats.flip_bytes + stats.tenure_aggregate_bytes,
        );
        self.observe_density(
            work(objects as usize, bytes as usize, stats.remembered_set_size as usize),
            bytes as usize,
        );
        // A nursery that was collected early is no sample.
        if copied.nursery_bytes >= (self.size / 2).max(1) {
            self.observe_survival(bytes as f64 / copied.nursery_bytes as f64, true);
        }
        self.tilt(stats);
        self.unprobed = if self.is_blind() { 0 } else { self.unprobed.saturating_sub(1) };

        let flipped = stats.flip_bytes as usize;
        let before = std::mem::replace(&mut self.survivors, flipped);
        self.eager = self.eager.saturating_sub(1);
        if before > self.size / 32 {
            let again = copied.aged_bytes as f64 > 0.8 * before as f64;
            self.eager_streak = if again { (2 * self.eager_streak).clamp(MIN_EAGER, MAX_EAGER) } else { 0 };
            self.eager = self.eager_streak;
        }
        if flipped < self.size / 10 {
            self.tenure_age = (self.tenure_age + 1).min(MAX_TENURE_AGE);
        } else if flipped > self.size * 3 / 10 {
            self.tenure_age = (self.tenure_age - 1).max(1);
        }
    }

    /// OpenJ9's rule: room for the average demand and its average change, in 10% to 50% of the nursery.
    fn tilt(&mut self, stats: &ScavengerStats) {
        let demand = (stats.flip_bytes + stats.failed_flip_bytes) as f64;
        let (rising, falling) = if stats.failed_flip_count != 0 { (1.0, 1.0) } else { (0.8, 0.2) };
        blend(&mut self.demand_change, (demand - self.demand).abs(), rising, falling);
        blend(&mut self.demand, demand, rising, falling);
        let wanted = (self.demand + self.demand_change) * self.headroom_factor / self.total();
        self.survivor_share = wanted.max(self.survivor_share - 0.1).clamp(0.1, 0.5);
    }
}
