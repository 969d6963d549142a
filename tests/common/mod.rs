//! Helpers that the test binaries share.
#![allow(dead_code, unused_imports, reason = "each binary uses only some of them")]

mod ballast;
mod graph;
mod heaps;
mod list;
mod process;
mod spans;
mod table;
mod watchdog;

pub use ballast::Ballast;
pub use graph::Graph;
pub use heaps::{
    KINDS, Pauses, churn, config, defaults, each_config, finish_cycle, last, serial, unhurried, with_heap,
};
pub use list::{CELL, Cell, CellInit, List};
pub use process::{in_subprocess, mapping_count, passes_in_subprocess, status};
pub use spans::{Span, Spans};
pub use table::Table;
pub use watchdog::{wait_until, watchdog};

/// Built by `scripts/sanitize`, which makes everything dozens of times slower.
pub const SANITIZED: bool = option_env!("TESTS_ARE_SANITIZED").is_some();

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
/// The region size of [`config`].
pub const REGION: usize = 32 * KIB;

mod clearing;

pub use clearing::{Clearing, SHORTEST_PAUSE};
pub use heaps::step;
