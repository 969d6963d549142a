//! Reserved address space on Unix, whose pages are committed by first touch.

use std::io;
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};

/// Zeroed anonymous memory, unmapped on drop.
pub(crate) struct Mapping {
    map: MmapRaw,
    base: usize,
}

impl Mapping {
    /// Reserves `len` bytes at a multiple of `align`, in small pages until told otherwise.
    pub fn reserve(len: usize, align: usize) -> io::Result<Self> {
        fault!(Map, return Err(io::ErrorKind::OutOfMemory.into()));
        let map = MmapRaw::from(MmapOptions::new().len(len + align).no_reserve_swap().map_anon()?);
        // A kernel without transparent huge pages refuses, which is as good.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::NoHugePage);
        let base = map.as_mut_ptr().expose_provenance().next_multiple_of(align);
        Ok(Self { map, base })
    }

    /// Like [`Self::reserve`], but only what [`Self::grow_to`] has covered may be used.
    pub fn reserve_growable(len: usize, align: usize) -> io::Result<Self> {
        Self::reserve(len, align)
    }

    /// Makes all below `end` usable. Here it already is.
    #[inline(always)]
    pub fn grow_to(&self, _end: usize) -> io::Result<()> {
        Ok(())
    }

    pub fn base(&self) -> usize {
        self.base
    }

    fn offset(&self, address: usize) -> usize {
        address - self.map.as_ptr().addr()
    }

    /// Asks for huge pages from `address` on. Only advice: a refusal costs speed alone.
    pub fn prefer_huge_pages(&self, address: usize) {
        let offset = self.offset(address);
        #[cfg(target_os = "linux")]
        if offset < self.map.len() {
            let _ = self.map.advise_range(memmap2::Advice::HugePage, offset, self.map.len() - offset);
        }
        let _ = offset;
    }

    /// Gives the whole pages within `range` back. They keep their contents or become zero. The mapping
    /// is not split, so the kernel's count of mappings stays the same.
    ///
    /// # Safety
    /// As for [`Self::touch`].
    pub unsafe fn release(&self, range: Range<usize>) {
        // On Apple's systems `DontNeed` only lowers the pages' priority.
        #[cfg(target_vendor = "apple")]
        let advice = UncheckedAdvice::Free;
        #[cfg(not(target_vendor = "apple"))]
        let advice = UncheckedAdvice::DontNeed;
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let (start, end) = (range.start.next_multiple_of(page), range.end / page * page);
        if start < end {
            // SAFETY: the caller does not need the contents. A refusal only leaves the pages resident.
            let _ = unsafe { self.map.unchecked_advise_range(advice, self.offset(start), end - start) };
        }
    }
}
