//! Making heaps, driving them, and hearing what they did.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use coppice_gc::CollectionKind::{self, Full, Mark, Partial, Scavenge};
use coppice_gc::stats::CollectionStats;
use coppice_gc::{Config, Heap, Mutator};

use super::{KIB, MIB, REGION, SANITIZED, watchdog};

pub const KINDS: [CollectionKind; 4] = [Scavenge, Mark, Partial, Full];

/// Leaves every decision to the policy. The verifier runs alone, so under ThreadSanitizer it would only take most
/// of the time.
pub fn defaults() -> Config {
    Config::default().ignore_env().verify(!SANITIZED)
}

/// A small, verified heap.
pub fn config() -> Config {
    defaults().max_heap(32 * MIB).region_size(REGION).nursery(2 * MIB)
}

/// With a pause target so long that no decision depends on the machine's speed.
pub fn unhurried() -> Config {
    config().pause_target(Duration::from_secs(10))
}

/// With no other thread either, so that counters are exact and a mark advances only when driven.
pub fn serial() -> Config {
    unhurried().concurrent(false).threads(1)
}

/// Runs `test`, under the watchdog, with each mix of promotion in place, concurrency and 1 or 8 workers.
/// Its second argument is a seed.
#[track_caller]
pub fn each_config(base: Config, test: impl Fn(Config, u64)) {
    for seed in 0..8 {
        let (promote, concurrent, threads) =
            (seed & 1 != 0, seed & 2 != 0, if seed & 4 != 0 { 8 } else { 1 });
        println!("seed {seed}: promote_in_place {promote}, concurrent {concurrent}, threads {threads}");
        let _watchdog = watchdog();
        test(base.clone().promote_in_place(promote).concurrent(concurrent).threads(threads), seed);
    }
}

/// Runs `body` in a new heap, under the watchdog.
#[track_caller]
pub fn with_heap<R>(config: Config, body: impl FnOnce(&Heap, &mut Mutator) -> R) -> R {
    let _watchdog = watchdog();
    let heap = Heap::new(config).unwrap();
    heap.enter(|m| body(&heap, m))
}

/// The latest pause.
pub fn last(heap: &Heap) -> CollectionStats {
    heap.stats().last.expect("there has been a pause")
}

/// Allocates about `bytes` of garbage, with safepoints.
pub fn churn(m: &mut Mutator, bytes: usize) {
    for _ in 0..bytes / KIB {
        m.retry(|m| m.alloc_filled(KIB - 16, 0xAB_u8).map(drop)).unwrap();
        m.safepoint();
    }
}

/// Ends the running mark and its sweep, without starting another.
pub fn finish_cycle(m: &mut Mutator) {
    while m.idle(Instant::now() + Duration::from_millis(10)) {}
}

/// Records a heap's pauses. One that another thread led may arrive a little after its end.
pub struct Pauses(Arc<Mutex<Vec<CollectionStats>>>);

impl Pauses {
    pub fn of(heap: &Heap) -> Self {
        let pauses = Arc::<Mutex<Vec<_>>>::default();
        let shared = Arc::clone(&pauses);
        heap.on_collection(move |pause| shared.lock().unwrap().push(pause.clone()));
        Self(pauses)
    }

    /// Those since the last call, in order.
    pub fn take(&self) -> Vec<CollectionStats> {
        let mut pauses = std::mem::take(&mut *self.0.lock().unwrap());
        pauses.sort_by_key(|pause| pause.id);
        pauses
    }
}

/// Does one slice of a mark or leads one pause, or now and then nothing.
pub fn step(m: &mut Mutator) {
    m.idle(Instant::now() + Duration::from_micros(if SANITIZED { 100 } else { 2 }));
}
