//! Model checks of the collector's protocols. Run them with `scripts/loom`.
//!
//! `shipped` compiles the collector's own files. They reach atomics, locks and deques only through
//! `crate::sync`, which here is built on loom. `models` has one file for each protocol.

#![cfg(test)]

#[macro_use]
#[path = "../../src/hooks/absent.rs"]
mod hooks;

mod harness;
mod models;
mod shipped;
mod sync;
