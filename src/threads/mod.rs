//! Stopping mutators, sharing a pause's work, and the heap's own threads. Nothing here knows about objects.

mod borrow;
mod crew;
mod daemon;
mod executor;
mod gang;
#[cfg(hosted)]
mod hold;
mod safepoint;
mod shutdown;
mod termination;

pub(crate) use borrow::{BorrowFlag, Borrower, Conflict, Reading, Writing};
pub(crate) use crew::{Crew, Worker};
pub(crate) use daemon::Daemon;
pub(crate) use executor::{Executor, Host, Mode};
pub(crate) use gang::Gang;
#[cfg(hosted)]
pub(crate) use hold::Hold;
pub(crate) use safepoint::{Stopped, Thread, World};
pub(crate) use shutdown::shut_down;
