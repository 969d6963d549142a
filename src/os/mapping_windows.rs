//! Reserved address space on Windows. `mapping.rs` documents the methods.
//!
//! Windows has no overcommit: a page must be committed before its first touch, and from then on it counts
//! against the system's commit limit, resident or not. So a heap, which fills from the bottom, is committed up to
//! a high-water mark. Released pages stay committed, which keeps them readable, as they are on Unix.

use std::io;
use std::ops::Range;
use std::ptr::{null, with_exposed_provenance_mut};

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, MEM_RESET, PAGE_READWRITE, VirtualAlloc, VirtualFree, VirtualUnlock,
};

use super::{HUGE_PAGE, SMALL_PAGE};
use crate::sync::{AtomicUsize, Ordering};

pub(crate) struct Mapping {
    reservation: Range<usize>,
    base: usize,
    /// All from `base` up to here is committed.
    committed: AtomicUsize,
}

impl Mapping {
    pub fn reserve(len: usize, align: usize) -> io::Result<Self> {
        let mapping = Self::reserve_growable(len, align)?;
        mapping.grow_to(mapping.base + len)?;
        Ok(mapping)
    }

    pub fn reserve_growable(len: usize, align: usize) -> io::Result<Self> {
        // SAFETY: the system picks unused addresses.
        let start =
            unsafe { VirtualAlloc(null(), len + align, MEM_RESERVE, PAGE_READWRITE) }.expose_provenance();
        if start == 0 {
            return Err(io::Error::last_os_error());
        }
        let base = start.next_multiple_of(align);
        Ok(Self { reservation: start..start + len + align, base, committed: AtomicUsize::new(base) })
    }

    pub fn grow_to(&self, end: usize) -> io::Result<()> {
        // Acquire: pairs with the release below, so that pages are committed before they are used.
        let committed = self.committed.load(Ordering::Acquire);
        if end > committed {
            // A step beyond, to save calls.
            let end = (end + HUGE_PAGE).min(self.reservation.end);
            let start = with_exposed_provenance_mut(committed);
            // SAFETY: the range is reserved. Pages that another thread has committed meanwhile keep their contents.
            if unsafe { VirtualAlloc(start, end - committed, MEM_COMMIT, PAGE_READWRITE) }.is_null() {
                return Err(io::Error::last_os_error());
            }
            self.committed.fetch_max(end, Ordering::Release);
        }
        Ok(())
    }

    pub fn base(&self) -> usize {
        self.base
    }

    /// Large pages need a privilege here, and can never be given back.
    pub fn prefer_huge_pages(&self, _address: usize) {}

    /// # Safety
    /// As for [`Self::touch`].
    pub unsafe fn release(&self, range: Range<usize>) {
        let (start, end) = (range.start.next_multiple_of(SMALL_PAGE), range.end / SMALL_PAGE * SMALL_PAGE);
        if start < end {
            // SAFETY: the caller does not need the contents. A refusal only leaves the pages resident. Unlocking
            // pages that are not locked takes them out of the working set.
            unsafe {
                VirtualAlloc(with_exposed_provenance_mut(start), end - start, MEM_RESET, PAGE_READWRITE);
                VirtualUnlock(with_exposed_provenance_mut(start), end - start);
            }
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the reservation's own start, and nothing uses it any more.
        unsafe { VirtualFree(with_exposed_provenance_mut(self.reservation.start), 0, MEM_RELEASE) };
    }
}
