//! What a thread does in the heap between two safepoints. Nothing here can pause, or move an object.
//!
//! Each job has a small view, which names the parts of the heap that it may touch.

mod allocate;
mod barrier;
mod failure;
mod handles;
mod meters;
mod thread;
mod weak_map;

pub(super) use allocate::{Allocator, Reserved};
pub(crate) use barrier::Barrier;
pub use failure::{AllocError, AllocFigures};
pub(crate) use handles::Handles;
pub(super) use meters::Meters;
pub(crate) use thread::{MutatorState, MutatorThread, Running};
pub(crate) use weak_map::{MapTable, Need};
