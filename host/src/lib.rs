//! The collector of `coppice-gc`, compiled from the same files for a runtime that has its own objects.
//!
//! `src/collect/host.rs` says what such a *host* supplies, and [`Heap`] is what it calls. None of this is public API.

// The shared files serve the native APIs too, which this crate leaves out.
#![allow(dead_code, unused_imports, unused_macros, clippy::wrong_self_convention)]
// Their unit tests make native objects.
#![cfg(not(test))]

#[cfg(feature = "__hooks")]
#[doc(hidden)]
#[macro_use]
#[path = "../../src/hooks/mod.rs"]
pub mod hooks;
#[cfg(not(feature = "__hooks"))]
#[macro_use]
#[path = "../../src/hooks/absent.rs"]
mod hooks;

#[path = "../../src/collect/mod.rs"]
mod collect;
#[path = "../../src/config/mod.rs"]
mod config;
#[path = "../../src/heap_id.rs"]
mod heap_id;
#[path = "../../src/object/mod.rs"]
mod object;
#[path = "../../src/observe/mod.rs"]
mod observe;
#[path = "../../src/os/mod.rs"]
mod os;
#[path = "../../src/output/mod.rs"]
mod output;
#[path = "../../src/policy/mod.rs"]
mod policy;
#[path = "../../src/space/mod.rs"]
mod space;
#[path = "../../src/stats/mod.rs"]
pub mod stats;
#[path = "../../src/sync.rs"]
mod sync;
#[path = "../../src/threads/mod.rs"]
mod threads;
#[path = "../../src/inspect/verify/mod.rs"]
mod verify;

mod heap;

pub use collect::host::{Barrier, Host, Layout, Reference, Roots, Scope, Tlh, Trace, forget_type};
pub use collect::{AllocError, Allocation};
pub use config::Config;
pub use heap::{Age, Heap, Mutator, Request};
pub use sync::Mutex;

/// The smaller of physical memory and the limit of this process's container, in bytes.
pub fn memory_limit() -> usize {
    os::memory_limit()
}
