//! The calls behind a `Reservation` on Unix, which documents them. Each range is whole pages of one.

use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;
use std::ptr::{null_mut, with_exposed_provenance_mut};

pub(super) fn size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// # Safety
/// The advice changes no contents that anyone needs.
unsafe fn advise(range: &Range<usize>, advice: c_int) {
    // SAFETY: the caller's promise. A refusal does no harm.
    unsafe { libc::madvise(with_exposed_provenance_mut(range.start), range.len(), advice) };
}

/// # Safety
/// With `MAP_FIXED`, the range is ours and nobody uses it.
unsafe fn map(start: *mut c_void, len: usize, flags: c_int) -> io::Result<usize> {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    let flags = flags | libc::MAP_NORESERVE;
    // SAFETY: the caller's promise.
    let start =
        unsafe { libc::mmap(start, len, libc::PROT_NONE, flags | libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    let range = start.expose_provenance()..start.addr() + len;
    #[cfg(target_os = "linux")]
    // SAFETY: it changes no contents.
    unsafe {
        advise(&range, libc::MADV_DONTDUMP)
    };
    advise_huge(range.clone(), false);
    Ok(range.start)
}

pub(super) fn reserve(len: usize) -> io::Result<usize> {
    // SAFETY: the system picks unused addresses.
    unsafe { map(null_mut(), len, 0) }
}

/// # Safety
/// Nobody uses the pages.
pub(super) unsafe fn unreserve(range: Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(with_exposed_provenance_mut(range.start), range.len()) };
}

/// # Safety
/// The pages are ours.
pub(super) unsafe fn open(range: Range<usize>) -> io::Result<()> {
    // SAFETY: the caller's promise, and neither call changes any contents.
    unsafe {
        if libc::mprotect(
            with_exposed_provenance_mut(range.start),
            range.len(),
            libc::PROT_READ | libc::PROT_WRITE,
        ) != 0
        {
            return Err(io::Error::last_os_error());
        }
        #[cfg(target_os = "linux")]
        advise(&range, libc::MADV_DODUMP);
    }
    Ok(())
}

/// # Safety
/// Nobody uses the pages.
pub(super) unsafe fn close(range: Range<usize>) {
    // Only a new mapping ends their charge against the commit limit. After a refusal they stay open.
    // SAFETY: the caller's promise.
    let _ = unsafe { map(with_exposed_provenance_mut(range.start), range.len(), libc::MAP_FIXED) };
}

/// # Safety
/// Nobody needs the contents.
pub(super) unsafe fn release(range: Range<usize>) {
    // On Apple's systems no other advice lowers the footprint.
    #[cfg(target_vendor = "apple")]
    let advice = libc::MADV_FREE_REUSABLE;
    #[cfg(not(target_vendor = "apple"))]
    let advice = libc::MADV_DONTNEED;
    // SAFETY: the caller's promise.
    unsafe { advise(&range, advice) };
}

/// # Safety
/// As for [`release`].
#[cfg(all(hosted, target_os = "linux"))]
pub(super) unsafe fn discard(range: Range<usize>) -> bool {
    // SAFETY: the caller's promise. It is refused for locked pages.
    unsafe { libc::madvise(with_exposed_provenance_mut(range.start), range.len(), libc::MADV_DONTNEED) == 0 }
}

pub(super) fn reuse(_range: Range<usize>) {
    #[cfg(target_vendor = "apple")]
    // SAFETY: it changes no contents.
    unsafe {
        advise(&_range, libc::MADV_FREE_REUSE)
    };
}

pub(super) fn advise_huge(_range: Range<usize>, _is_wanted: bool) {
    #[cfg(target_os = "linux")]
    // SAFETY: it changes no contents.
    unsafe {
        advise(&_range, if _is_wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE })
    };
}
