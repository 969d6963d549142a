//! Which soft references give way: those used least recently.
//!
//! Each is stamped, when it is made or read, with the *soft clock*, which runs with allocation and ticks at each
//! pause. It is weak once the heap has been under enough *pressure* since then. Pressure is old space's growth, so a
//! program that makes only short-lived garbage keeps its caches.

use std::collections::VecDeque;

/// An unused referent outlasts growth of this share of the bytes that are not alive. A cache of nothing but such
/// referents then settles at a third of the limit, which leaves the heap its usual headroom.
const PATIENCE: f64 = 0.5;
/// Each mark is pressure too, of this part of the limit. So with memory to spare, an unused referent outlasts 32
/// marks, as in OpenJ9.
const MARK_PART: usize = 64;
/// The most readings that are kept. Past that, every second one goes, which only keeps some referents longer.
const READINGS: usize = 512;

#[derive(Default)]
pub(super) struct SoftClock {
    /// All the pressure so far, in bytes.
    pressure: u64,
    /// Times on the soft clock with the pressure up to each, oldest first.
    readings: VecDeque<(u64, u64)>,
    cutoff: u64,
}

impl SoftClock {
    /// Takes in `pressure` that came before `now`.
    pub fn advance(&mut self, now: u64, pressure: usize) {
        if pressure != 0 {
            self.pressure += pressure as u64;
            self.read(now);
        }
    }

    fn read(&mut self, now: u64) {
        if self.readings.len() == READINGS {
            // By pressure rather than by position, so that old readings are not thinned again and again.
            let step = (self.pressure - self.readings[0].1) / (READINGS / 2) as u64 + 1;
            let mut last = None;
            self.readings.retain(|&(_, pressure)| last.replace(pressure / step) != Some(pressure / step));
        }
        self.readings.push_back((now, self.pressure));
    }

    pub fn after_mark(&mut self, now: u64, limit: usize) {
        self.read(now);
        self.pressure += (limit / MARK_PART) as u64;
    }

    /// The time before which a use no longer counts, when `unused` bytes of the limit are not alive.
    pub fn cutoff(&mut self, unused: usize) -> u64 {
        let patience = (unused as f64 * PATIENCE) as u64;
        while let Some((time, _)) = self.readings.pop_front_if(|(_, then)| self.pressure - *then > patience) {
            self.cutoff = time;
        }
        self.cutoff
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_counts_until_the_pressure_since_then_passes_the_patience() {
        let (mut rng, mut clock, mut history) = (fastrand::Rng::with_seed(1), SoftClock::default(), vec![0]);
        let unused = 1 << 20;
        for now in 1..20_000 {
            let pressure = if rng.bool() { 0 } else { rng.usize(..1000) };
            history.push(history[now - 1] + pressure);
            clock.advance(now as u64, pressure);
            let since_cutoff = history[now] - history[clock.cutoff(unused) as usize];
            assert!(clock.cutoff == 0 || since_cutoff > unused / 2);
            assert!(since_cutoff < unused / 2 + unused / 100 && clock.readings.len() <= READINGS);
        }
        assert_ne!(clock.cutoff, 0);
    }
}
