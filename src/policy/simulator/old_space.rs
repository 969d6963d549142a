//! A model of old space: cohorts of regions that are alike, each with so many live bytes.

use crate::policy::{Candidates, DENSE};

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Full,
    /// Its holes are on free lists.
    Listed,
    Candidate,
}

#[derive(Clone, Copy)]
struct Cohort {
    size: f64,
    live: f64,
    /// Bytes that are not holes, and those that the running mark will keep.
    valid: f64,
    marked: f64,
    usage: Use,
}

/// Oldest first.
#[derive(Default)]
pub struct OldSpace {
    cohorts: Vec<Cohort>,
    /// The size that a cohort grows to.
    pub grain: f64,
    /// The share of a region's free bytes that is in holes large enough to use.
    pub usable: f64,
}

impl OldSpace {
    fn sum(&self, figure: impl Fn(&Cohort) -> f64) -> f64 {
        self.cohorts.iter().map(figure).sum()
    }

    pub fn size(&self) -> f64 {
        self.sum(|cohort| cohort.size)
    }

    pub fn live(&self) -> f64 {
        self.sum(|cohort| cohort.live)
    }

    fn holes_of(&self, cohort: &Cohort) -> f64 {
        if cohort.usage == Use::Listed { (cohort.size - cohort.valid) * self.usable } else { 0.0 }
    }

    pub fn holes(&self) -> f64 {
        self.sum(|cohort| self.holes_of(cohort))
    }

    pub fn free(&self) -> f64 {
        self.sum(|cohort| cohort.size - cohort.valid)
    }

    pub fn candidates(&self, region: f64) -> Candidates {
        let all = || self.cohorts.iter().filter(|cohort| cohort.usage == Use::Candidate);
        let free: f64 = all().map(|cohort| cohort.size - cohort.valid).sum();
        Candidates {
            count: all().map(|cohort| (cohort.size / region).ceil() as usize).sum(),
            free: free as usize,
            usable: (free * self.usable) as usize,
            sparsest: all().map(|cohort| cohort.valid / cohort.size).min_by(f64::total_cmp),
        }
    }

    /// Takes new regions of `size` bytes, of which `live` are alive.
    pub fn append(&mut self, size: f64, live: f64) {
        match self.cohorts.last_mut().filter(|last| last.usage == Use::Full && last.size < self.grain) {
            Some(last) => {
                (last.size, last.live) = (last.size + size, last.live + live);
                (last.valid, last.marked) = (last.valid + size, last.marked + size);
            }
            None if size > 0.0 => {
                self.cohorts.push(Cohort { size, live, valid: size, marked: size, usage: Use::Full })
            }
            None => {}
        }
    }

    /// Copies in `bytes`, of which `live` stay alive for a while. They go in holes first.
    pub fn tenure(&mut self, mut bytes: f64, live: f64) {
        let alive = live / bytes.max(1.0);
        for index in 0..self.cohorts.len() {
            let holes = self.holes_of(&self.cohorts[index]);
            let (cohort, filled) = (&mut self.cohorts[index], holes.min(bytes));
            if filled > 0.0 {
                // The holes between those that are filled are passed over.
                (cohort.valid, cohort.marked) = (cohort.valid + filled / self.usable, cohort.marked + filled);
                cohort.live += filled * alive;
                bytes -= filled;
            }
        }
        self.append(bytes, bytes * alive);
    }

    /// Lets all but `live` bytes die: the oldest, or any.
    pub fn kill(&mut self, live: f64, oldest_first: bool) {
        let before = self.live();
        let mut excess = (before - live).max(0.0);
        let share = excess / before.max(1.0);
        for cohort in &mut self.cohorts {
            let dead = if oldest_first { cohort.live.min(excess) } else { cohort.live * share };
            (cohort.live, excess) = (cohort.live - dead, excess - dead);
        }
    }

    pub fn take_snapshot(&mut self) {
        self.cohorts.iter_mut().for_each(|cohort| cohort.marked = cohort.live);
    }

    pub fn sweep(&mut self) {
        self.cohorts.retain(|cohort| cohort.marked >= 1.0);
        for cohort in &mut self.cohorts {
            cohort.valid = cohort.marked.min(cohort.size);
            cohort.usage = if cohort.valid < DENSE * cohort.size { Use::Candidate } else { Use::Listed };
        }
        // Neighbours that are alike merge, so that their number stays bounded.
        let grain = self.grain;
        self.cohorts.dedup_by(|next, first| {
            let alike =
                (first.valid / first.size - next.valid / next.size).abs() < 0.1 && first.usage == next.usage;
            let merge = alike && first.size + next.size < grain;
            if merge {
                (first.size, first.live) = (first.size + next.size, first.live + next.live);
                (first.valid, first.marked) = (first.valid + next.valid, first.marked + next.marked);
            }
            merge
        });
    }

    pub fn release_candidates(&mut self) {
        self.cohorts.iter_mut().filter(|it| it.usage == Use::Candidate).for_each(|it| it.usage = Use::Listed);
    }

    /// The sparsest candidates' index, their bytes, and the share of those that is valid.
    pub fn sparsest(&self) -> Option<(usize, f64, f64)> {
        let all = self.cohorts.iter().enumerate().filter(|(_, cohort)| cohort.usage == Use::Candidate);
        all.map(|(index, it)| (index, it.size, it.valid / it.size)).min_by(|a, b| a.2.total_cmp(&b.2))
    }

    /// Empties `bytes` of a cohort, and returns the bytes copied.
    pub fn evacuate(&mut self, index: usize, bytes: f64) -> f64 {
        let cohort = self.cohorts[index];
        let share = (bytes / cohort.size).min(1.0);
        let [size, live, valid, marked] =
            [cohort.size, cohort.live, cohort.valid, cohort.marked].map(|figure| figure * (1.0 - share));
        self.cohorts[index] = Cohort { size, live, valid, marked, ..cohort };
        self.cohorts.retain(|cohort| cohort.size >= 1.0);
        self.append(cohort.valid * share, cohort.live * share);
        cohort.valid * share
    }

    pub fn compact(&mut self) {
        let live = self.live();
        self.cohorts.clear();
        self.append(live, live);
    }
}
