//! The model-based stress test. Run it with `scripts/stress`.
//!
//! 1. A seed gives a `Plan`: the heap's settings, the number of threads, and the faults and delays.
//! 2. In each round, every `actor` runs random operations on a new thread, and keeps its part of the `model`.
//!    Only an object's maker stores to it, unless the object is *raced*. So the model needs no lock, which
//!    would hide the collector's own races.
//!    With default settings, one more thread churns checked data, and the policy starts the collections.
//! 3. Between rounds, `check` compares all that can be reached with the model. Often it first collects until
//!    nothing changes, and then the heap must hold exactly what the model says is alive.
//! 4. `containers` has threads change cells and maps that they share.
//! 5. Last, `hosted` runs a small runtime that has its own objects, on a heap of its own.
//!
//! A failed check panics.

#![cfg(feature = "hooks")]

// Each module uses only those above it.
mod counts;
mod id;

mod plan;

mod heap;

mod model;

mod actor;

mod check;

mod containers;

mod hosted;

mod run;

pub use counts::Counts;
pub use plan::{Injection, Plan, SANITIZED, Style, least_period};
pub use run::{run, run_hosted};
