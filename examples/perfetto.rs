//! Writes the collector's `tracing` spans as a trace that Perfetto opens, with a track for each thread.
//!
//! ```sh
//! cargo run --release --example perfetto -- trace.json
//! ```

use std::error::Error;
use std::fs::File;

use coppice_gc::{AllocError, CollectionKind, Config, Field, Gc, Heap, Mutator, Trace};
use tracing_chrome::ChromeLayerBuilder;
use tracing_subscriber::prelude::*;

#[derive(Trace)]
struct Tree {
    left: Field<Tree>,
    right: Field<Tree>,
}

fn tree(m: &Mutator, depth: u32) -> Result<Option<Gc<'_, Tree>>, AllocError> {
    let Some(depth) = depth.checked_sub(1) else { return Ok(None) };
    m.alloc(TreeInit { left: tree(m, depth)?, right: tree(m, depth)? }).map(Some)
}

/// Replaces the trees of a forest at random, so that old space keeps filling with garbage.
fn work(m: &mut Mutator) -> Result<(), AllocError> {
    let forest = m.root(m.alloc_array::<Field<Tree>>(1000)?);
    for round in 0..20_000 {
        m.retry(|m| {
            let tree = tree(m, 8)?;
            if round % 4 == 0 {
                forest.get(m)[fastrand::usize(..1000)].set(m, tree);
            }
            Ok(())
        })?;
        m.safepoint();
    }
    m.collect(CollectionKind::Full);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: perfetto TRACE.json")?;
    let file = File::create(&path).map_err(|error| format!("cannot write to {path}: {error}"))?;
    // The subscriber must be global, since the heap's own threads make spans too.
    let (layer, _flush_on_drop) = ChromeLayerBuilder::new().writer(file).include_args(true).build();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))?;

    let heap = Heap::new(Config::default())?;
    heap.enter(work)?;
    println!("{} pauses are in {path}; open it at https://ui.perfetto.dev", heap.stats().pauses.count());
    Ok(())
}
