//! Errors as codes with messages, and the guard that keeps panics from reaching C.

use std::cell::RefCell;
use std::ffi::c_char;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use coppice_gc::raw::DescriptorError;
use coppice_gc::{AllocError, ConfigError, HeapError, NotOwner};

/// How a call ended. Later versions may add codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum coppice_status {
    COPPICE_OK,
    /// An argument is null, out of range, of the wrong kind, or of another heap.
    COPPICE_BAD_ARGUMENT,
    /// The calling thread may not do this now. For example, it is blocking, or the mutator is another thread's.
    COPPICE_BAD_STATE,
    /// A setting or a `COPPICE_` variable is unknown, malformed, or in conflict with another.
    COPPICE_BAD_SETTING,
    /// The program was compiled against a header that this library cannot serve.
    COPPICE_BAD_VERSION,
    /// Live objects fill the heap, even after a full collection. The heap goes on working.
    COPPICE_OUT_OF_MEMORY,
    /// The object is larger than the heap's limit.
    COPPICE_TOO_LARGE,
    /// The calling thread does not hold the monitor.
    COPPICE_NOT_OWNER,
    /// The system refused memory or a file, or lacks a feature.
    COPPICE_SYSTEM_ERROR,
    /// A fault in the library.
    COPPICE_INTERNAL_ERROR,
}

pub use coppice_status::*;

pub(crate) struct Error(coppice_status, String);

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl coppice_status {
    pub(crate) fn because(self, message: impl Display) -> Error {
        Error(self, message.to_string())
    }
}

macro_rules! errors {
    ($($type:ty: $pattern:pat => $status:expr,)*) => {$(
        impl From<$type> for Error {
            fn from(error: $type) -> Self {
                let $pattern = &error;
                $status.because(error)
            }
        }
    )*};
}

errors! {
    AllocError: it => if *it == AllocError::TooLarge { COPPICE_TOO_LARGE } else { COPPICE_OUT_OF_MEMORY },
    HeapError: it => if matches!(it, HeapError::Config(_)) { COPPICE_BAD_SETTING } else { COPPICE_SYSTEM_ERROR },
    ConfigError: _ => COPPICE_BAD_SETTING,
    DescriptorError: _ => COPPICE_BAD_ARGUMENT,
    NotOwner: _ => COPPICE_NOT_OWNER,
    std::io::Error: _ => COPPICE_SYSTEM_ERROR,
}

const MESSAGE_BYTES: usize = 1024;

thread_local! {
    /// It needs no destructor, so it still works in an `atexit` handler.
    static LAST: RefCell<(coppice_status, [u8; MESSAGE_BYTES])> =
        const { RefCell::new((COPPICE_OK, [0; MESSAGE_BYTES])) };
}

#[inline]
fn record(status: coppice_status, message: &str) {
    let len = message.floor_char_boundary(MESSAGE_BYTES - 1);
    LAST.with_borrow_mut(|(last, text)| {
        text[..len].copy_from_slice(&message.as_bytes()[..len]);
        (*last, text[len]) = (status, 0);
    });
}

/// Runs the body of a function that returns a value. After a failure that is null, zero or false.
pub(crate) fn value<T: Default>(body: impl FnOnce() -> Result<T>) -> T {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref().map(String::as_str));
        Err(COPPICE_INTERNAL_ERROR.because(text.unwrap_or("a panic with no message")))
    });
    match &result {
        Ok(_) => record(COPPICE_OK, ""),
        Err(Error(status, message)) => record(*status, message),
    }
    result.unwrap_or_default()
}

/// Runs the body of a function that returns only a status.
pub(crate) fn status(body: impl FnOnce() -> Result<()>) -> coppice_status {
    value(body);
    coppice_last_status()
}

/// How this thread's latest call into the library ended. The inline paths make no call while they succeed, and
/// these two functions do not count.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_last_status() -> coppice_status {
    LAST.with_borrow(|last| last.0)
}

/// One line on why that call failed, or an empty string. It lasts until this thread's next call.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_last_message() -> *const c_char {
    LAST.with_borrow(|last| last.1.as_ptr().cast())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message() -> String {
        // SAFETY: `record` ends it with a zero.
        unsafe { std::ffi::CStr::from_ptr(coppice_last_message()) }.to_str().unwrap().to_owned()
    }

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!((status(|| panic!("plain")), message()), (COPPICE_INTERNAL_ERROR, "plain".to_owned()));
        assert_eq!(value::<usize>(|| panic!("{}", "é".repeat(MESSAGE_BYTES))), 0);
        assert_eq!(message(), "é".repeat(MESSAGE_BYTES / 2 - 1));
        assert_eq!((status(|| Ok(())), message()), (COPPICE_OK, String::new()));
    }
}
