//! A small host of its own drives the seam of `src/collect/host.rs`, so that faults there are found without .NET.

mod objects;

mod runtime;

mod actor;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use coppice_host::hooks::{Fault, Hooks, Step};
use coppice_host::{Config, Heap};
use fastrand::Rng;

use crate::counts::{Counts, add};
use crate::plan::{Plan, SANITIZED, one_in, one_of};
use actor::Actor;
use runtime::{Runtime, SmallHost};

const ROUNDS: usize = 4;
const GROUP: &str = "the small host";

fn config(rng: &mut Rng, is_verified: bool) -> Config {
    let config = Config::default().ignore_env().verify(is_verified).max_heap(one_of(rng, &[8, 16, 64]) << 20);
    if one_in(rng, 4) {
        return config;
    }
    let config = if rng.bool() { config.nursery(2 << 20) } else { config };
    config
        .region_size(one_of(rng, &[64, 64, 256]) << 10)
        .threads(rng.usize(1..5))
        .pause_target(Duration::from_micros(one_of(rng, &[200, 1000, 5000])))
        .concurrent(!one_in(rng, 4))
        .promote_in_place(!one_in(rng, 4))
}

/// Takes the plan's seed, faults and delays.
pub fn run(plan: &Plan, progress: &AtomicU64) -> Counts {
    let (mut rng, hooks) = (Rng::with_seed(plan.seed), Hooks::new(plan.seed));
    let (threads, is_verified) = (one_of(&mut rng, &[1, 1, 2, 3, 6]), one_in(&mut rng, 3));
    let steps = if is_verified || SANITIZED { 10_000 } else { 100_000 } / threads;
    let (table, requests) =
        (one_of(&mut rng, &[50, 2000, 20_000]) / threads, one_of(&mut rng, &[500, 5000, 1 << 30]));
    let runtime = Runtime::new(threads);
    hooks.install();
    let heap = Heap::new(config(&mut rng, is_verified), SmallHost(Arc::clone(&runtime)))
        .expect("the settings are sound");
    // The second build of the collector has its own copies of these types.
    plan.delays.iter().for_each(|&(step, one_in)| hooks.delay(Step::ALL[step as usize], one_in));
    plan.faults
        .iter()
        .for_each(|it| hooks.inject(Fault::ALL[it.fault as usize], it.calls.clone(), it.one_in));

    let play = |index: usize, mut rng: Rng| {
        hooks.install();
        runtime.start_running();
        let mut actor = Actor::new(&heap, &runtime, index, rng.fork(), table);
        for _ in 0..ROUNDS {
            for _ in 0..steps {
                actor.step(requests);
                progress.fetch_add(1, Relaxed);
            }
            actor.check(rng.bool());
            // Another thread's request, or a refusal of memory, would end it.
            if threads == 1 && plan.faults.is_empty() {
                actor.hold();
            }
        }
        // SAFETY: the thread is ending, and a suspension waits for it.
        unsafe { heap.abandon(coppice_host::Tlh::take(&runtime.threads[index])) };
        runtime.stop_running();
        actor.counts
    };
    let mut counts = Counts::new();
    Actor::COUNTED.into_iter().for_each(|name| add(&mut counts, GROUP, name, 0));
    std::thread::scope(|scope| {
        let rngs = (0..threads).map(|index| (index, rng.fork()));
        for thread in Vec::from_iter(rngs.map(|(index, rng)| scope.spawn(move || play(index, rng)))) {
            thread.join().unwrap().into_iter().for_each(|(name, count)| add(&mut counts, GROUP, name, count));
        }
    });
    let stats = heap.stats();
    let kinds = [
        ("scavenges", stats.scavenges),
        ("partials", stats.partials),
        ("marks", stats.marks),
        ("fulls", stats.fulls),
    ];
    kinds
        .into_iter()
        .for_each(|(name, count)| add(&mut counts, "collections of the small host", name, count));
    add(&mut counts, GROUP, "KiB promoted in place", stats.scavenger.promoted_in_place_bytes >> 10);
    counts
}
