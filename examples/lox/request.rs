//! Why the interpreter's loop returns.
//!
//! The loop borrows the mutator, so it holds plain pointers, and can neither collect nor wait. For those it
//! returns to the thread's driver, which has the mutator to itself.

use coppice_gc::{AllocError, Root, ValueRoot};

use crate::object::Thread;

pub enum Request {
    /// Pass a safepoint, and go on.
    Safepoint,
    /// Sleep until woken, and run the instruction again.
    Wait,
    Finish(ValueRoot),
    // Each of these completes the current instruction.
    Print(String),
    Collect,
    Spawn {
        function: ValueRoot,
        thread: Root<Thread>,
    },
}

/// The current instruction has failed, and has changed nothing.
pub enum Fault {
    Error(String),
    /// It may succeed after a collection.
    NoRoom(AllocError),
}

impl From<AllocError> for Fault {
    fn from(error: AllocError) -> Self {
        Self::NoRoom(error)
    }
}

impl From<&str> for Fault {
    #[cold]
    fn from(message: &str) -> Self {
        Self::Error(message.into())
    }
}

#[inline]
pub fn check_arity(expected: u8, given: usize) -> Result<(), Fault> {
    #[cold]
    fn mismatch(expected: u8, given: usize) -> Fault {
        Fault::Error(format!("Expected {expected} arguments but got {given}."))
    }
    if usize::from(expected) == given { Ok(()) } else { Err(mismatch(expected, given)) }
}
