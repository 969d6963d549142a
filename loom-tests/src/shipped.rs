//! The files under test, straight from the collector's source.

// The collector uses more of them than the models do.
#![allow(dead_code, unused_imports, unused_macros, clippy::wrong_self_convention)]
// They name the collector's features, which are all off here.
#![allow(unexpected_cfgs)]

#[path = "../../src/object/mod.rs"]
pub(crate) mod object;
#[path = "../../src/space/mod.rs"]
pub(crate) mod space;

#[path = "../../src/threads/borrow.rs"]
pub(crate) mod borrow;
#[path = "../../src/threads/crew.rs"]
pub(crate) mod crew;
#[path = "../../src/threads/daemon.rs"]
pub(crate) mod daemon;
#[path = "../../src/threads/executor.rs"]
pub(crate) mod executor;
#[path = "../../src/threads/gang.rs"]
pub(crate) mod gang;
#[path = "../../src/threads/hold.rs"]
pub(crate) mod hold;
#[path = "../../src/threads/safepoint.rs"]
pub(crate) mod safepoint;
#[path = "../../src/threads/shutdown.rs"]
pub(crate) mod shutdown;
#[path = "../../src/threads/termination.rs"]
pub(crate) mod termination;

#[path = "../../src/collect/trace/progress.rs"]
pub(crate) mod progress;

// The files of `threads` look for these in their parent.
use daemon::Daemon;
use executor::{Executor, Host};
use gang::Gang;
