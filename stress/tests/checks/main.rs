//! Each injected fault on its own, and a short run of the stress test.

#![cfg(feature = "hooks")]

mod faults;
mod graph;
mod runs;
