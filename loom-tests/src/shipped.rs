//! The files under test, straight from the collector's source.

// The collector uses more of them than the models do.
#![allow(dead_code)]

#[path = "../../src/space/bits.rs"]
pub(crate) mod bits;
#[path = "../../src/threads/crew.rs"]
pub(crate) mod crew;
#[path = "../../src/threads/gang.rs"]
pub(crate) mod gang;
#[path = "../../src/object/header.rs"]
pub(crate) mod header;
#[path = "../../src/threads/safepoint.rs"]
pub(crate) mod safepoint;
#[path = "../../src/threads/termination.rs"]
pub(crate) mod termination;

// `crew` looks for it in its parent.
use gang::Gang;
