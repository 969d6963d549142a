//! Model checks of the collector's protocols. Run them with `scripts/loom`.
//!
//! `shipped` compiles the collector's own files. They reach atomics, locks and deques only through
//! `crate::sync`, which here is built on loom. `os` and `config` stand in for the little else that they use.
//! `models` has one file for each protocol.

#![cfg(test)]

#[macro_use]
#[path = "../../src/hooks/absent.rs"]
mod hooks;

mod config;
mod harness;
mod heap;
mod models;
mod observe;
mod os;
mod shipped;
mod sync;

use shipped::{object, space};
