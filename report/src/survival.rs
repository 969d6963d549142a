//! How much of what was collected survived, over a whole run.

use std::collections::BTreeMap;

use crate::read::{Pause, Spaces};

/// In bytes.
#[derive(Clone, Copy, Default)]
pub struct Survival {
    pub collected: f64,
    pub survived: f64,
}

impl Survival {
    /// A hashed object grows when it moves, so the bare ratio can pass 100.
    pub fn percent(self) -> f64 {
        (100.0 * self.survived / self.collected).min(100.0)
    }
}

/// By age or by group. Those of which nothing was collected are left out.
pub type Rates = BTreeMap<usize, Survival>;

fn add(rates: &mut Rates, index: usize, collected: u64, survived: u64) {
    if collected != 0 {
        let rate = rates.entry(index).or_default();
        rate.collected += collected as f64;
        rate.survived += survived as f64;
    }
}

/// Of the pauses that copied the nursery. What one flips at some age is what the next collects at the next age.
pub fn by_age(pauses: &[Pause]) -> Rates {
    let mut rates = Rates::new();
    // What the last scavenge left: its spaces, the allocation clock, and the bytes by age. Unknown after a missing line.
    let mut left: Option<(Spaces, u64, &[u64])> = Some((Spaces::default(), 0, &[]));
    let mut next_id = 0;
    for pause in pauses {
        if std::mem::replace(&mut next_id, pause.id.wrapping_add(1)) != pause.id {
            left = None;
        }
        let (kind, scavenger) = (pause.kind.as_str(), &pause.scavenger);
        let copied = matches!(kind, "scavenge" | "partial") && scavenger.promoted_in_place_bytes == 0;
        if let Some((spaces, clock, flipped)) = left.filter(|_| copied) {
            // Spaces are whole regions, and the clock also counts what was not born in the nursery. Each is a bound.
            let large = pause.spaces_before.large.saturating_sub(spaces.large);
            let regions = pause.spaces_before.nursery.saturating_sub(spaces.nursery);
            let new = pause.allocated.saturating_sub(clock).saturating_sub(large).min(regions);
            let collected = std::iter::once(&new).chain(flipped);
            let survived = scavenger.flip_bytes_by_age.iter().zip(&scavenger.tenure_bytes_by_age);
            for (age, (&collected, (&flipped, &tenured))) in collected.zip(survived).enumerate() {
                add(&mut rates, age, collected, flipped.saturating_add(tenured));
            }
        }
        if matches!(kind, "scavenge" | "partial" | "full") {
            left = Some((pause.spaces_after, pause.allocated, &scavenger.flip_bytes_by_age));
        }
    }
    rates
}

/// Of the old regions that partial collections took.
pub fn by_group(pauses: &[Pause]) -> Rates {
    let mut rates = Rates::new();
    for (index, group) in pauses.iter().flat_map(|pause| pause.compact_groups.iter().enumerate()) {
        add(&mut rates, index, group.collected_bytes, group.non_eden_stats.live_bytes);
    }
    rates
}
