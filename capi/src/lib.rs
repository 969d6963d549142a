//! The C API of coppice-gc, over its raw API. `include/coppice.h` is generated from this crate, and its comments
//! are written for C. Rust programs use `coppice-gc` itself.

#![allow(non_camel_case_types, reason = "the names are the header's")]
#![allow(
    clippy::missing_safety_doc,
    reason = "one contract, at the top of the header, covers every function's pointers"
)]

// Each module uses only those above it.
mod status;

mod args;

mod nesting;

mod heap;

mod threads;

mod finalizers;

mod tracked;
mod types;

mod objects;

mod roots;

mod references;

mod tables;
mod weak_sources;

mod monitors;

mod stats;

mod inspect;

mod sites;

mod fork;
