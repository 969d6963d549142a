//! Address space that costs nothing until it is opened: it counts against no limit on data or on committed memory, is not
//! locked by `mlockall`, and is left out of core files.

use std::io;
use std::ops::Range;

use super::pages;

/// The smallest page of any supported system, so touching at this stride misses none.
const SMALL_PAGE: usize = 4096;

/// Unmapped on drop. Each method's range lies within it.
pub(crate) struct Reservation {
    whole: Range<usize>,
    base: usize,
}

/// The whole pages within a range, if there are any.
fn inner_pages(range: Range<usize>) -> Option<Range<usize>> {
    let page = pages::size();
    Some(range.start.next_multiple_of(page)..range.end / page * page).filter(|it| !it.is_empty())
}

impl Reservation {
    /// Reserves `len` bytes at a multiple of `align`. None of them may be read or written yet.
    pub fn new(len: usize, align: usize) -> io::Result<Self> {
        fault!(Map, return Err(io::ErrorKind::OutOfMemory.into()));
        let len = (len + align).next_multiple_of(pages::size());
        let start = pages::reserve(len)?;
        Ok(Self { whole: start..start + len, base: start.next_multiple_of(align) })
    }

    pub fn base(&self) -> usize {
        self.base
    }

    fn check(&self, range: &Range<usize>) {
        assert!(self.whole.start <= range.start && range.end <= self.whole.end, "{range:x?} is not reserved");
    }

    /// Makes the pages of `range` usable. Those that were not are zero.
    pub fn open(&self, range: Range<usize>) -> io::Result<()> {
        let range = range.start / pages::size() * pages::size()..range.end.next_multiple_of(pages::size());
        self.check(&range);
        // SAFETY: the pages are ours.
        if range.is_empty() { Ok(()) } else { unsafe { pages::open(range) } }
    }

    /// Undoes that for the whole pages within `range`.
    ///
    /// # Safety
    /// Nobody uses them until they are opened again.
    pub unsafe fn close(&self, range: Range<usize>) {
        self.check(&range);
        // SAFETY: the caller's promise.
        inner_pages(range).into_iter().for_each(|range| unsafe { pages::close(range) });
    }

    /// Faults pages in now, by writing a zero to each.
    ///
    /// # Safety
    /// The range is open, and nobody else uses it or needs its contents.
    pub unsafe fn touch(&self, range: Range<usize>) {
        for page in range.step_by(SMALL_PAGE) {
            // SAFETY: the caller owns the range.
            unsafe { std::ptr::with_exposed_provenance_mut::<u8>(page).write_volatile(0) };
        }
    }

    /// Gives the whole pages within `range` back. Those that are open stay so, and keep their contents or become zero.
    ///
    /// # Safety
    /// Nobody else uses the range, or needs its contents.
    pub unsafe fn release(&self, range: Range<usize>) {
        // SAFETY: the caller's promise.
        inner_pages(range).into_iter().for_each(|range| unsafe { pages::release(range) });
    }

    /// Makes `range` zero by giving its pages back. False if that cannot be done.
    ///
    /// # Safety
    /// As for [`Self::release`].
    #[cfg(all(hosted, target_os = "linux"))]
    pub unsafe fn discard(&self, range: Range<usize>) -> bool {
        // SAFETY: the caller's promise.
        inner_pages(range.clone()).is_some_and(|whole| whole == range && unsafe { pages::discard(whole) })
    }

    /// Says that pages which may have been released are in use again.
    pub fn reuse(&self, range: Range<usize>) {
        if cfg!(target_vendor = "apple") {
            inner_pages(range).into_iter().for_each(pages::reuse);
        }
    }

    /// Asks for huge pages, or for small ones as at first. Only advice: a refusal costs speed or memory alone.
    pub fn advise_huge_pages(&self, range: Range<usize>, is_wanted: bool) {
        let range = range.start..range.end.min(self.whole.end);
        inner_pages(range).into_iter().for_each(|range| pages::advise_huge(range, is_wanted));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: this is what was reserved, and nothing uses it any more.
        unsafe { pages::unreserve(self.whole.clone()) };
    }
}
