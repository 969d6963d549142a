//! Hundreds of MiB of checked data, so that the policy has decisions to make.

use coppice_gc::{Heap, Mutator};
use fastrand::Rng;

use super::{KIB, MIB, SANITIZED, Table, churn};

const BYTES: usize = if SANITIZED { 16 * MIB } else { 256 * MIB };
const ITEMS: usize = BYTES / KIB;

pub struct Ballast {
    table: Table,
    rng: Rng,
}

impl Ballast {
    /// Asks for no collection, and churns until the policy has begun a mark.
    pub fn new(heap: &Heap, m: &mut Mutator) -> Self {
        let mut ballast = Self { table: Table::empty(m, ITEMS), rng: Rng::with_seed(0) };
        (0..ITEMS).for_each(|index| ballast.replace(m, index));
        let before = heap.stats().marks;
        loop {
            ballast.churn(m);
            let stats = heap.stats();
            if stats.marking || stats.marks > before {
                return ballast;
            }
            assert!(stats.used < 8 * BYTES + 256 * MIB, "no mark has begun: {stats:?}");
        }
    }

    fn replace(&mut self, m: &mut Mutator, index: usize) {
        self.table.put(m, index, 8 * self.rng.usize(3..KIB / 4));
        m.safepoint();
    }

    /// Replaces a few items at random, which leaves old regions sparse and never empty.
    pub fn churn(&mut self, m: &mut Mutator) {
        for _ in 0..64 {
            let index = self.rng.usize(..ITEMS);
            self.replace(m, index);
        }
        churn(m, 32 * KIB);
    }

    #[track_caller]
    pub fn check(&self, m: &Mutator) {
        self.table.check(m);
    }
}
