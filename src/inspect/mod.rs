//! Looking at the heap without changing it.

mod verify;

pub(crate) use verify::verify;
