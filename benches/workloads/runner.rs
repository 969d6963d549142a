//! What the workloads share: each thread's random numbers, hash and gap clock.

use std::time::{Duration, Instant};

use coppice_gc::{AllocError, Heap, Mutator, Root, Zeroed};

pub type Outcome<T> = Result<T, AllocError>;

const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

pub fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(GOLDEN)
}

#[derive(Clone, Copy)]
pub enum Size {
    Quick,
    /// With a multiplier, for the workloads that take one.
    Full(usize),
}

impl Size {
    pub fn pick<T>(self, full: T, quick: T) -> T {
        match self {
            Self::Quick => quick,
            Self::Full(_) => full,
        }
    }

    pub fn scaled(self, full: usize, quick: usize) -> usize {
        match self {
            Self::Quick => quick,
            Self::Full(scale) => full * scale,
        }
    }
}

pub struct Runner {
    state: u64,
    pub hash: u64,
    last_tick: Instant,
    pub gaps: Vec<Duration>,
}

impl Runner {
    /// Starts the gap clock.
    pub fn new(seed: u64) -> Self {
        Self { state: seed, hash: 0, gaps: Vec::with_capacity(1 << 16), last_tick: Instant::now() }
    }

    /// SplitMix64.
    pub fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_add(GOLDEN);
        let z = (self.state ^ (self.state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ (z >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (((self.next() >> 32) * bound as u64) >> 32) as usize
    }

    pub fn fold(&mut self, value: u64) {
        self.hash = mix(self.hash, value);
    }

    /// A safepoint, and the end of a gap.
    pub fn tick(&mut self, m: &mut Mutator) {
        m.safepoint();
        let now = Instant::now();
        self.gaps.push(now - std::mem::replace(&mut self.last_tick, now));
    }

    /// Runs `step` for each index below `count`, with a safepoint after each and a tick after every `batch`.
    pub fn repeat(
        &mut self,
        m: &mut Mutator,
        count: usize,
        batch: usize,
        mut step: impl FnMut(&mut Self, &mut Mutator, usize) -> Outcome<()>,
    ) -> Outcome<()> {
        for first in (0..count).step_by(batch) {
            for index in first..count.min(first + batch) {
                step(self, m, index)?;
                m.safepoint();
            }
            self.tick(m);
        }
        Ok(())
    }
}

pub fn large_array<T: Zeroed>(m: &mut Mutator, len: usize) -> Outcome<Root<[T]>> {
    m.reserve(len * size_of::<T>())?;
    Ok(m.root(m.alloc_array(len)?))
}

/// Runs `body` in the heap on `count` threads, the first being this one.
pub fn on_threads(
    heap: &Heap,
    count: usize,
    body: impl Fn(&mut Mutator, usize) -> Outcome<Runner> + Sync,
) -> Outcome<Vec<Runner>> {
    let run = &|index| heap.enter(|m| body(m, index));
    std::thread::scope(|threads| {
        let others: Vec<_> = (1..count).map(|index| threads.spawn(move || run(index))).collect();
        let first = run(0);
        std::iter::once(first).chain(others.into_iter().map(|thread| thread.join().unwrap())).collect()
    })
}
