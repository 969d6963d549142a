//! What a seed decides before the run starts.

use std::ops::Range;
use std::time::Duration;

use coppice_gc::Config;
use coppice_gc::hooks::{Fault, Step};
use coppice_gc::raw::Tagging;
use fastrand::Rng;

const K: usize = 1 << 10;
const M: usize = 1 << 20;

/// Built by `scripts/sanitize`, which makes everything dozens of times slower.
pub const SANITIZED: bool = option_env!("TESTS_ARE_SANITIZED").is_some();

/// Who makes the collector's decisions, and in how large a heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Random settings in a small heap, and threads that often ask for collections.
    Tuned,
    /// The nursery, the regions, the tenure age and the pause target are left alone, and no actor asks for a
    /// collection.
    Defaults,
    /// The same, with hundreds of MiB alive.
    Large,
}

/// A fault that fails one in `one_in` of these `calls`, counted from the start of each round.
#[derive(Clone, Debug)]
#[expect(missing_docs)]
pub struct Injection {
    pub fault: Fault,
    pub calls: Range<u64>,
    pub one_in: u64,
}

/// One run. The seed also decides each thread's random numbers, but not how the threads interleave.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Where the random numbers start.
    pub seed: u64,
    /// It follows from the seed's last three bits, so any eight seeds in a row have every style.
    pub style: Style,
    /// Bytes of long-lived data that a thread of its own keeps replacing.
    pub churned: usize,
    /// Bytes that this thread allocates in each round.
    pub turnover: usize,
    /// The heap's settings, apart from the two sizes below.
    pub config: Config,
    /// The heap's limit.
    pub max_heap: usize,
    /// The size of its regions, which only a tuned plan sets.
    pub region_size: usize,
    /// Unless it is plain, only the raw API is used.
    pub tagging: Tagging,
    /// Threads in each round.
    pub mutators: usize,
    /// Rounds, with a check after each.
    pub rounds: usize,
    /// The work of a round, over all threads, in simple operations.
    pub fuel: usize,
    /// A round ends early after this long, since some settings make each operation very slow.
    pub round_time: Duration,
    /// Whether a listener hears of each collection, which makes its leader step out of the heap.
    pub listener: bool,
    /// Slots for long-lived objects, over all threads.
    pub table_slots: usize,
    /// The faults.
    pub faults: Vec<Injection>,
    /// One in how many threads is held up at each step.
    pub delays: Vec<(Step, u64)>,
}

pub(crate) fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub(crate) fn one_in(rng: &mut Rng, count: usize) -> bool {
    rng.usize(..count) == 0
}

/// Up to `most`, with each power of two as likely as any other.
pub(crate) fn scaled(rng: &mut Rng, most: usize) -> usize {
    let bits = rng.u32(..=most.max(1).ilog2() + 1);
    rng.usize(..=most.min(1 << bits))
}

impl Plan {
    /// The plan of a seed.
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(crate::id::mix(seed));
        let tuned = Self::tuned(seed, rng);
        match seed % 8 {
            2 | 6 => tuned.with_defaults(rng),
            4 => tuned.with_defaults(rng).enlarged(rng),
            _ => tuned,
        }
    }

    fn with_defaults(self, rng: &mut Rng) -> Self {
        let max_heap = one_of(rng, if SANITIZED { &[16, 24, 32] } else { &[16, 32, 64, 128] }) * M;
        // The churn has no deadline, and under ThreadSanitizer the verifier would stretch it to minutes.
        let verify = max_heap <= 32 * M && rng.bool() && !SANITIZED;
        let mut config = Config::default().ignore_env().verify(verify);
        if rng.bool() {
            config = config.threads(one_of(rng, &[1, 4, 8])).concurrent(rng.bool());
        }
        let (churned, region_size) = (max_heap / one_of(rng, &[3, 4, 8]), default_region_size(max_heap));
        Self {
            style: Style::Defaults,
            churned,
            turnover: max_heap / 2,
            config,
            max_heap,
            region_size,
            ..self
        }
    }

    fn enlarged(mut self, rng: &mut Rng) -> Self {
        let churned = rng.usize(200..=320) * M / if SANITIZED { 8 } else { 1 };
        // From a limit that presses on the policy to one that it never comes near.
        let max_heap = (churned * one_of(rng, &[3, 4, 8]) / 2).next_multiple_of(M);
        // The others come once for each object or store.
        self.delays.retain(|&(step, _)| least_period(step) == 2);
        // Each refusal costs a full collection, which would leave the policy nothing to do.
        self.faults.retain(|injection| !matches!(injection.fault, Fault::Commit));
        Self {
            style: Style::Large,
            churned,
            turnover: churned,
            config: self.config.verify(false),
            max_heap,
            region_size: default_region_size(max_heap),
            rounds: self.rounds.min(4),
            // So that the actors go on for as long as the churn does.
            fuel: 4 * self.fuel,
            round_time: 2 * self.round_time,
            ..self
        }
    }

    fn tuned(seed: u64, rng: &mut Rng) -> Self {
        let max_heap = one_of(rng, &[4, 4, 5, 6, 8, 8, 12, 16, 24, 48]) * M;
        let region_size = one_of(rng, &[32, 32, 32, 64, 128, 256]) * K;
        let (tag, ignored) = match one_in(rng, 4) {
            true => one_of(rng, &[(1, 0), (1, 6), (0xFFFC << 48, 0), (0, 0xFF << 56), (0x7FF8 << 48, 7)]),
            false => (0, 0),
        };
        let (faulty, slow) = (!one_in(rng, 3), rng.bool());
        Self {
            seed,
            style: Style::Tuned,
            churned: 0,
            turnover: 0,
            config: config(rng, max_heap, region_size),
            max_heap,
            region_size,
            tagging: Tagging::new(tag, ignored).expect("the tags leave the address alone"),
            mutators: one_of(rng, &[1, 2, 2, 3, 4, 4, 6, 8, 16, 32]),
            rounds: rng.usize(3..=8),
            fuel: rng.usize(5_000..30_000),
            round_time: Duration::from_millis(600),
            table_slots: (max_heap / one_of(rng, &[200, 400, 1000, 10_000])).min(40_000),
            faults: Fault::ALL.iter().filter_map(|&fault| injection(rng, fault)).filter(|_| faulty).collect(),
            delays: Step::ALL.iter().filter_map(|&step| delay(rng, step)).filter(|_| slow).collect(),
            listener: one_in(rng, 3),
        }
    }
}

/// As `docs/settings.md` gives it.
fn default_region_size(max_heap: usize) -> usize {
    (1 << (max_heap / 256).ilog2()).clamp(32 * K, 256 * K)
}

fn config(rng: &mut Rng, max_heap: usize, region_size: usize) -> Config {
    // In a full heap one allocation may take a pause for each region, and the verifier reads all regions in each.
    let verifiable = max_heap / region_size * max_heap <= 256 * 8 * M;
    let mut config = Config::default()
        .ignore_env()
        .threads(one_of(rng, &[1, 2, 2, 3, 4, 8, 16]))
        .pause_target(Duration::from_micros(one_of(rng, &[100, 100, 300, 1000, 5000, 100_000])))
        .concurrent(!one_in(rng, 3))
        .promote_in_place(!one_in(rng, 4))
        .huge_pages(one_in(rng, 4))
        .pretouch(one_in(rng, 10))
        .verify(one_in(rng, 3) && verifiable);
    if one_in(rng, 3) {
        config = config.nursery(2 * M);
    }
    if rng.bool() {
        config = config.tenure_age(one_of(rng, &[0, 1, 2, 14]));
    }
    if rng.bool() {
        config = config.tlh_size(rng.usize(K..=region_size));
    }
    if one_in(rng, 5) {
        config = config.soft_max_heap(rng.usize(4 * M..=max_heap));
    }
    if one_in(rng, 4) {
        config = config.stress(rng.u64(500..5000));
    }
    if one_in(rng, 6) {
        config = config.manual_finalizers();
    }
    match rng.u8(..10) {
        0 => config.sample_interval(rng.usize(K..64 * K)),
        1 => config.count_allocations(true),
        _ => config,
    }
}

fn injection(rng: &mut Rng, fault: Fault) -> Option<Injection> {
    let first = scaled(rng, 100) as u64;
    let (calls, one_in) = match (rng.u8(..8), fault) {
        (0, _) => (first..first + 1, 1),
        // Each refusal costs a full collection, so a round has a bounded number.
        (1, Fault::Commit) => (first..first + 40, 1),
        (2 | 3, Fault::Commit) => (0..2000, 50),
        (1, _) => (0..u64::MAX, 1),
        (2 | 3, _) => (0..u64::MAX, one_of(rng, &[2, 5, 50])),
        _ => return None,
    };
    Some(Injection { fault, calls, one_in })
}

fn delay(rng: &mut Rng, step: Step) -> Option<(Step, u64)> {
    rng.bool().then(|| (step, least_period(step) * rng.u64(1..5)))
}

/// One in how many threads a run can afford to hold up at a step, given how often that is reached.
pub fn least_period(step: Step) -> u64 {
    match step {
        Step::Blacken => 5000,
        Step::Claim => 100,
        Step::Disarm | Step::Snapshot | Step::WeakRead => 50,
        _ => 2,
    }
}
