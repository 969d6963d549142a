//! The safe API, used as an embedder would, and misused in every way that compiles. `tests/ui` has the rest.

// The derive must be usable under these.
#![deny(warnings, missing_docs, missing_debug_implementations)]

#[path = "../common/mod.rs"]
mod common;

mod aliases;
mod arrays;
mod cells;
mod coroutines;
pub mod derive;
mod drops;
mod layouts;
mod maps;
mod misuse;
mod reentry;
mod roots;
mod sources;
mod steps;
mod support;
mod threads;
mod unwinding;
mod values;
mod vec;
