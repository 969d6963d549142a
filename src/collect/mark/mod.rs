//! The global mark, which runs beside the mutators, and the sweep that follows it.
//!
//! ```text
//!          a scavenge that starts a mark            a pause that finds nothing grey
//!   Idle -------------------------------> Marking --------------------------------> Sweeping
//!     ^------------------------- the slice that sweeps the last region -----------------'
//! ```
//!
//! It is a *snapshot-at-the-beginning* mark: it finds all that was reachable in its first pause, because the barrier
//! greys each reference that a store overwrites. What becomes old afterwards is black.
//!
//! Its work is done in *slices*. A slice runs inside the heap and returns all it holds before it ends. So a pause
//! finds every grey object in the queue, and never meets a half-swept region.

#[cfg(hosted)]
mod incremental;
mod marker;
mod slices;
mod stack;
mod state;
mod sweep;
mod types;

pub(super) use marker::{Grey, Marker};
pub(super) use slices::{MIN_SLICE, Marking};
pub(super) use state::GlobalMark;
