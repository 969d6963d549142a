//! Four threads count into one shared table, and the heap prints each collection.
//!
//! Run it with `cargo run --release --example threads`.

#![forbid(unsafe_code)]

use std::error::Error;
use std::thread;

use coppice_gc::{AllocError, CollectionKind, Config, Field, Heap, Mutator, Root, Trace};

const THREADS: usize = 4;
const SLOTS: usize = 5_000;
const UPDATES: usize = 3_000_000;

/// Immutable, so each update makes a new one and leaves the last as garbage.
#[derive(Trace)]
struct Tally {
    count: usize,
}

type Table = [Field<Tally>];

/// Adds one to a slot without a lock. Nothing moves between safepoints, so nothing here needs a root.
fn increment(m: &Mutator, slot: &Field<Tally>) -> Result<(), AllocError> {
    let mut seen = slot.get(m);
    loop {
        let count = seen.map_or(0, |tally| tally.count) + 1;
        let next = m.alloc(TallyInit { count })?;
        match slot.compare_exchange(m, seen, Some(next)) {
            Ok(_) => return Ok(()),
            Err(current) => seen = current,
        }
    }
}

fn work(m: &mut Mutator, table: &Root<Table>, seed: u64) -> Result<(), AllocError> {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..UPDATES {
        let index = random.usize(..SLOTS);
        // If the heap is full, `retry` collects and calls the closure again.
        m.retry(|m| increment(m, &table.get(m)[index]))?;
        // Objects may move here, which is why the table is held by a root.
        m.safepoint();
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let heap = Heap::new(Config::default().max_heap(64 << 20).nursery(12 << 20).log(true))?;
    let table: Root<Table> = heap.enter(|m| m.alloc_array(SLOTS).map(|table| m.root(table)))?;

    thread::scope(|scope| {
        let (heap, table) = (&heap, &table);
        let workers: Vec<_> = (0..THREADS as u64)
            .map(|seed| scope.spawn(move || heap.enter(|m| work(m, table, seed))))
            .collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })?;

    // Any thread can also ask for a collection.
    heap.collect(CollectionKind::Mark);
    heap.collect(CollectionKind::Partial);
    heap.collect(CollectionKind::Full);

    let total: usize =
        heap.enter(|m| table.get(m).iter().filter_map(|slot| slot.get(m)).map(|tally| tally.count).sum());
    assert_eq!(total, THREADS * UPDATES, "an update was lost");

    let stats = heap.stats();
    println!("{THREADS} threads made {total} updates and lost none");
    println!("allocated {} MiB, of which {} KiB is alive", stats.allocated >> 20, stats.live >> 10);
    println!(
        "collections: {} scavenge, {} mark, {} partial, {} full",
        stats.scavenges, stats.marks, stats.partials, stats.fulls
    );
    println!("paused {:.1?} in all, {:.1?} at most", stats.total_pause, stats.max_pause);
    Ok(())
}
