//! Reserved address space whose pages are committed by first touch.

use std::io;
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw};

pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// The smallest page of any supported system, so touching at this stride misses none.
const SMALL_PAGE: usize = 4096;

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

    /// Faults pages in now, by writing a zero to each.
    ///
    /// # Safety
    /// The range lies in this mapping, and nobody else uses it or needs its contents.
    pub unsafe fn touch(&self, range: Range<usize>) {
        for page in range.step_by(SMALL_PAGE) {
            // SAFETY: the caller owns the range.
            unsafe { self.map.as_mut_ptr().add(self.offset(page)).write_volatile(0) };
        }
    }

    /// Gives the whole pages within `range` back. They keep their contents or become zero. The mapping
    /// is not split, so the kernel's count of mappings stays the same.
    ///
    /// # Safety
    /// As for [`Self::touch`].
    pub unsafe fn release(&self, range: Range<usize>) {
        #[cfg(unix)]
        {
            // SAFETY: `sysconf` has no preconditions.
            let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
            let (start, end) = (range.start.next_multiple_of(page), range.end / page * page);
            if start < end {
                let advice = memmap2::UncheckedAdvice::DontNeed;
                // SAFETY: the caller does not need the contents. A refusal only leaves the pages resident.
                let _ = unsafe { self.map.unchecked_advise_range(advice, self.offset(start), end - start) };
            }
        }
        let _ = range;
    }
}
