//! The collector. `docs/design.md` has a diagram of the cycle, and a glossary.
//!
//! # The cycle
//!
//! 1. A [`mutator`] bump-allocates in the nursery, and its barrier logs the first store to each old slot
//!    ([`remembered`]). When the nursery's budget or the log is used up, its next safepoint leads a pause
//!    ([`driver`]).
//! 2. That *scavenge* empties the nursery. [`copy_forward`] copies the survivors out, or else [`young`] promotes
//!    their regions in place.
//! 3. When old space will soon reach its target size, a scavenge tenures everything and greys the [`roots`]. From
//!    then on, whatever becomes old is black.
//! 4. The [`mark`] runs beside the mutators in slices, on the background thread and on threads that allocate or
//!    store. It also builds the inter-region remembered sets.
//! 5. A short pause closes the mark, and swaps the two mark maps. If there are many [`weak`] references or
//!    finalizers to deal with first, that too is done in slices, between a few such pauses.
//! 6. The sweep, again in slices, frees empty regions, puts the holes of dense ones on free lists, and offers sparse
//!    ones as candidates.
//! 7. While candidates are worth it, each scavenge is a *partial collection*, which evacuates some of them too.
//!    These go on during the next mark.
//! 8. If all that leaves no room, a [`full`] collection marks and compacts in one pause.
//!
//! When each step happens, and how much it does, is for the policy to say. The driver alone asks it.
//!
//! # The invariant
//!
//! An object is *valid* if it is young, or if it is old and the finished mark map covers it. Every slot of
//! every valid object, dead or alive, refers to a valid object. So any valid object may be scanned, moved
//! or marked at any time.
//!
//! # The lock order
//!
//! A thread that holds one of these takes only later ones. None but the first two is held across a safepoint.
//!
//! 1. The stopped world.
//! 2. The fork gate, which is for threads outside the heap.
//! 3. The policy.
//! 4. The mark's references.
//! 5. The watches, then the roots, then a shard of the monitors or of an intern table; or a weak map; or a container.
//! 6. The mark's grey queue, then its unswept regions, then its overflow set.
//! 7. The candidates, the backlog, the log, and the mark's object starts and types.
//! 8. In `space`: the mutators' free lists; then the nursery, the old or the packed free lists; then a side of the remembered sets, or the pool.
//! 9. Those that threads sleep on, in `threads` and `sync`. A fork alone holds several, in the order of
//!    `Collector::freeze`.

// Each uses only those above it.
mod trace;

#[cfg(hosted)]
pub(crate) mod host;

mod remembered;

mod roots;

mod weak;

mod mark;

mod copy_forward;

mod young;

mod full;

mod mutator;

mod driver;

#[cfg(hosted)]
pub use driver::hosted::Allocation;
pub(crate) use driver::{Collector, ExternalBytes, Frozen, Halt, Inside, Pause};
pub use mutator::{AllocError, AllocFigures};
pub(crate) use mutator::{MapTable, MutatorState, MutatorThread, Need};
pub(crate) use roots::{
    Frame, MAX_PARTS, PART, PartedCell, RangeCell, RootCell, RootGroup, RootScope, Slots, StackHandle,
};
pub use roots::{PartedRootSource, RootKind, RootSource};
pub(crate) use trace::CyclePhase;
pub(crate) use trace::points_to_young;
pub(crate) use weak::{MonitorEntry, MonitorState, WatchKind, WeakSet};
pub use weak::{Survivor, WeakSource};
