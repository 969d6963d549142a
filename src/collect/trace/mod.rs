//! What all tracers share: the block loop, ranges of slots, ambiguous words, and how far the global mark has got.

mod blocks;
mod conservative;
mod progress;
mod slot_range;

pub(super) use blocks::{BlockTracer, Blocks};
pub(crate) use conservative::points_to_young;
pub(super) use conservative::{ObjectStarts, hold_region};
pub(crate) use progress::CyclePhase;
pub(super) use progress::{Progress, ReferenceStage};
pub(crate) use slot_range::{Holder, SlotRange};
