//! Copying and marking a tree of two million nodes, by the number of workers.

use std::time::Duration;

use coppice_gc::{CollectionKind, Config, Heap};
use divan::Bencher;
use divan::counter::ItemsCount;

use crate::tree::build;

const DEPTH: u32 = 20;
const WORKERS: [usize; 3] = [1, 2, 8];

fn heap(workers: usize) -> Heap {
    let config = Config::default().ignore_env().max_heap(512 << 20).nursery(256 << 20).pretouch(true);
    Heap::new(config.threads(workers).concurrent(false).pause_target(Duration::from_secs(10))).unwrap()
}

#[divan::bench(args = WORKERS, sample_count = 20, sample_size = 1)]
fn copy(bencher: Bencher, workers: usize) {
    let heap = heap(workers);
    let tree = || {
        heap.collect(CollectionKind::Scavenge);
        heap.enter(|m| m.root(build(m, DEPTH)))
    };
    bencher.counter(ItemsCount::new(2_u64 << DEPTH)).with_inputs(tree).bench_local_refs(|_| {
        heap.collect(CollectionKind::Scavenge);
    });
}

/// The threads that mark beside the mutators are those that donate time, so this starts them.
#[divan::bench(args = WORKERS, sample_count = 20, sample_size = 1)]
fn mark(bencher: Bencher, workers: usize) {
    let heap = heap(workers);
    let _tree = heap.enter(|m| m.root(build(m, DEPTH)));
    heap.collect(CollectionKind::Full);
    let start = || heap.enter(|m| m.start_mark());
    let donate = || {
        while heap.idle(std::time::Instant::now() + Duration::from_secs(1)) {
            std::thread::yield_now()
        }
    };
    bencher.counter(ItemsCount::new(2_u64 << DEPTH)).with_inputs(start).bench_local_values(|()| {
        std::thread::scope(|threads| {
            (1..workers).for_each(|_| _ = threads.spawn(donate));
            donate();
        });
    });
}
