//! Where the calling thread's stack lies.

use std::cell::Cell;
use std::io::{self, ErrorKind};

use super::CAN_SCAN_STACK;

thread_local! {
    /// Kept, because glibc parses `/proc/self/maps` to answer for the main thread.
    static BOUNDS: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// Whether `part` is known to lie in the stack that the system gave this thread, and so lasts as long as it does.
pub(crate) fn is_own_stack(part: &std::ops::Range<usize>) -> bool {
    let (low, high) = BOUNDS.get().unwrap_or_else(|| bounds().unwrap_or_default());
    BOUNDS.set(Some((low, high)));
    low <= part.start && part.end <= high
}

/// Whether `base` lies in the thread's own stack although its stack `pointer` does not, as in a signal's handler.
pub(crate) fn has_left_own_stack(pointer: usize, base: usize) -> bool {
    let has_left = || !is_own_stack(&(pointer..pointer)) && is_own_stack(&(base..base));
    // The main thread's stack may have been allowed to grow since.
    has_left() && BOUNDS.take().is_some() && has_left()
}

/// The high end of the stack that the system gave this thread. It fails if the thread is now on another.
pub(crate) fn thread_stack_base() -> io::Result<usize> {
    if !CAN_SCAN_STACK {
        return Err(io::Error::new(ErrorKind::Unsupported, "this processor's registers cannot be scanned"));
    }
    let here = 0_u8;
    let holds_us = |&(low, high): &(usize, usize)| (low..high).contains(&(&raw const here).addr());
    // The main thread's stack may have been allowed to grow since.
    let (low, high) = BOUNDS.get().filter(holds_us).map_or_else(bounds, Ok)?;
    BOUNDS.set(Some((low, high)));
    match holds_us(&(low, high)) {
        true => Ok(high),
        false => Err(io::Error::new(ErrorKind::Unsupported, "the thread is not on its own stack")),
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn bounds() -> io::Result<(usize, usize)> {
    let check = |code| if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) };
    let (mut attributes, mut low, mut len) = (std::mem::MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the first call initializes the attributes, and the last is their last use.
    unsafe {
        check(libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()))?;
        let code = libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut len);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        check(code).map(|()| (low.addr(), low.addr() + len))
    }
}

#[cfg(target_vendor = "apple")]
fn bounds() -> io::Result<(usize, usize)> {
    // SAFETY: they only read the calling thread's own record.
    let (high, len) = unsafe {
        let me = libc::pthread_self();
        (libc::pthread_get_stackaddr_np(me).addr(), libc::pthread_get_stacksize_np(me))
    };
    Ok((high - len, high))
}

#[cfg(windows)]
fn bounds() -> io::Result<(usize, usize)> {
    let (mut low, mut high) = (0, 0);
    // SAFETY: it only writes the two words.
    unsafe { windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits(&mut low, &mut high) };
    Ok((low, high))
}

#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple", windows)))]
fn bounds() -> io::Result<(usize, usize)> {
    Err(io::Error::new(ErrorKind::Unsupported, "this system does not say where a thread's stack is"))
}
