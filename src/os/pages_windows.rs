//! The calls behind a `Reservation` on Windows. `pages.rs` has their contracts.
//!
//! Windows has no overcommit: an open page counts against the system's commit limit, resident or not. Released pages stay
//! open, which keeps them readable, as they are on Unix.

#![allow(clippy::missing_safety_doc, reason = "see above")]

use std::io;
use std::ops::Range;
use std::ptr::{null, with_exposed_provenance_mut};

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_DECOMMIT, MEM_RELEASE, MEM_RESERVE, MEM_RESET, PAGE_READWRITE, VirtualAlloc, VirtualFree,
    VirtualUnlock,
};

pub(super) fn size() -> usize {
    4096
}

pub(super) fn reserve(len: usize) -> io::Result<usize> {
    // SAFETY: the system picks unused addresses.
    let start = unsafe { VirtualAlloc(null(), len, MEM_RESERVE, PAGE_READWRITE) };
    if start.is_null() { Err(io::Error::last_os_error()) } else { Ok(start.expose_provenance()) }
}

pub(super) unsafe fn unreserve(range: Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe { VirtualFree(with_exposed_provenance_mut(range.start), 0, MEM_RELEASE) };
}

pub(super) unsafe fn open(range: Range<usize>) -> io::Result<()> {
    // SAFETY: the caller's promise. Pages that are open already keep their contents.
    let start = unsafe {
        VirtualAlloc(with_exposed_provenance_mut(range.start), range.len(), MEM_COMMIT, PAGE_READWRITE)
    };
    if start.is_null() { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) unsafe fn close(range: Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe { VirtualFree(with_exposed_provenance_mut(range.start), range.len(), MEM_DECOMMIT) };
}

pub(super) unsafe fn release(range: Range<usize>) {
    // SAFETY: the caller's promise. Unlocking pages that are not locked takes them out of the working set.
    unsafe {
        VirtualAlloc(with_exposed_provenance_mut(range.start), range.len(), MEM_RESET, PAGE_READWRITE);
        VirtualUnlock(with_exposed_provenance_mut(range.start), range.len());
    }
}

pub(super) fn reuse(_: Range<usize>) {}

/// Large pages need a privilege here, and can never be given back.
pub(super) fn advise_huge(_: Range<usize>, _: bool) {}
