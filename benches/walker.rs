//! Shows that a walk takes linear time: on a list, which is as deep as a graph can be, and on an array of
//! objects, which is as wide and overflows the queue.
//!
//! Fails if ten times the objects take over three times as long each.

use std::error::Error;
use std::time::{Duration, Instant};

use coppice_gc::inspect::{Visit, WalkOptions};
use coppice_gc::{AllocError, Config, Field, Gc, Heap, Mutator, Trace, Untyped};

const SIZES: [usize; 2] = [1_000_000, 10_000_000];
const RUNS: usize = 3;
const MOST_GROWTH: f64 = 3.0;

#[derive(Trace)]
struct Node {
    next: Field<Node>,
}

/// Makes a graph of `len` objects and as many edges, below the one returned.
type Shape = fn(&Mutator, usize) -> Result<Gc<'_, Untyped>, AllocError>;

fn list(m: &Mutator, len: usize) -> Result<Gc<'_, Untyped>, AllocError> {
    let last = m.alloc(NodeInit { next: None })?;
    (0..len).try_fold(last, |next, _| m.alloc(NodeInit { next: Some(next) })).map(Gc::erase)
}

fn array(m: &Mutator, len: usize) -> Result<Gc<'_, Untyped>, AllocError> {
    m.alloc_array_from_fn(len, |_| m.alloc(NodeInit { next: None }).map(Some)).map(Gc::erase)
}

/// The best of a few walks.
fn measure(shape: Shape, len: usize, options: &WalkOptions) -> Result<Duration, Box<dyn Error>> {
    Heap::new(Config::default().max_heap(1 << 30))?.enter(|m| {
        let _root = m.root(shape(m, len)?);
        let mut best = Duration::MAX;
        for _ in 0..RUNS {
            let (started, mut edges) = (Instant::now(), 0);
            m.walk(options.clone(), |_| {
                edges += 1;
                Visit::Follow
            })?;
            best = best.min(started.elapsed());
            assert_eq!(edges, len + 1);
        }
        Ok(best)
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("shape  queue     objects        ms  ns/object");
    for (name, shape) in [("list", list as Shape), ("array", array)] {
        for (queue, options) in
            [("default", WalkOptions::default()), ("2", WalkOptions::default().queue_slots(2))]
        {
            let mut costs = Vec::new();
            for len in SIZES {
                let seconds = measure(shape, len, &options)?.as_secs_f64();
                let cost = seconds * 1e9 / len as f64;
                println!("{name:6} {queue:7} {len:9} {:9.1} {cost:10.1}", seconds * 1e3);
                costs.push(cost);
            }
            if costs[1] > MOST_GROWTH * costs[0] {
                return Err(format!("the walk of the {name} is not linear").into());
            }
        }
    }
    Ok(())
}
