//! An object's life: weak references, finalizers, monitors, pins and conservative roots.

#[path = "../common/mod.rs"]
mod common;

mod census;
mod conservative;
mod finalizers;
mod load;
mod monitors;
mod owned;
mod parts;
mod placement;
mod references;
mod side;
mod tables;
mod ways;
