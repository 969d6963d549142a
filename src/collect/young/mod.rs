//! Emptying the nursery without copying it: the [`probe`] that measures what is alive, and promotion in place.

mod probe;
mod promote;

pub(super) use probe::Probe;
pub(super) use promote::{Promotion, promote_in_place};
