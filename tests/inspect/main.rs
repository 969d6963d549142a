//! The walker, and the census, `why_alive` and snapshots that are built on it.

#[path = "../common/mod.rs"]
mod common;

mod census;
mod chains;
mod conditions;
mod fields;
mod graphs;
#[cfg(feature = "diagnostics")]
mod out_of_memory;
mod roots;
#[cfg(feature = "diagnostics")]
mod snapshot;
mod support;

#[test]
#[cfg(not(feature = "diagnostics"))]
fn a_snapshot_on_out_of_memory_needs_the_feature() {
    let error = coppice_gc::Heap::new(common::config().snapshot_on_oom("unused")).unwrap_err();
    assert!(error.to_string().contains("`diagnostics` feature"), "{error}");
}
