//! Stopping mutators, and sharing a pause's work. Nothing here knows about objects.

mod crew;
mod gang;
mod safepoint;
mod termination;

pub(crate) use crew::{Crew, Worker};
pub(crate) use gang::Gang;
pub(crate) use safepoint::{Stopped, Thread, World};
