//! The collector's `os` module, on ordinary allocations, with pages so small that a model's heap is tiny.

use std::cell::RefCell;
use std::ops::Range;

use crate::harness::Witness;
use crate::sync::{Arc, Weak};

/// Also the size of a small page, and of a model's regions.
pub(crate) const GRANULE: usize = 512;

pub(crate) fn prefetch(_: usize) {}

pub(crate) struct Pages {
    pub range: Range<usize>,
    /// What each page holds. Returning a page to the system writes it.
    contents: Vec<Witness>,
    _memory: Vec<u8>,
}

thread_local! {
    static MAPPED: RefCell<Vec<Weak<Pages>>> = const { RefCell::new(Vec::new()) };
}

impl Pages {
    /// The mapping that holds `address`.
    pub fn around(address: usize) -> Arc<Self> {
        MAPPED.with_borrow(|mapped| {
            let mut live = mapped.iter().filter_map(Weak::upgrade);
            live.find(|pages| pages.range.contains(&address)).expect("the address is mapped")
        })
    }

    pub fn contents(&self, address: usize) -> &Witness {
        &self.contents[(address - self.range.start) / GRANULE]
    }
}

pub(crate) fn huge_page_size() -> Option<usize> {
    None
}

pub(crate) fn address_space_limit() -> usize {
    usize::MAX
}

pub(crate) struct Mapping(Reservation);

impl Mapping {
    pub fn new(len: usize) -> std::io::Result<Self> {
        Reservation::new(len, GRANULE).map(Self)
    }

    pub fn base(&self) -> usize {
        self.0.base()
    }
}

pub(crate) struct Reservation(Arc<Pages>);

impl Reservation {
    pub fn new(len: usize, align: usize) -> std::io::Result<Self> {
        let mut memory = vec![0; len + align];
        let base = memory.as_mut_ptr().expose_provenance().next_multiple_of(align);
        let contents = (0..len.div_ceil(GRANULE)).map(|_| Witness::default()).collect();
        let pages = Arc::new(Pages { range: base..base + len, contents, _memory: memory });
        MAPPED.with_borrow_mut(|mapped| {
            mapped.retain(|pages| pages.strong_count() != 0);
            mapped.push(Arc::downgrade(&pages));
        });
        Ok(Self(pages))
    }

    pub fn open(&self, _: Range<usize>) -> std::io::Result<()> {
        Ok(())
    }

    pub unsafe fn close(&self, _: Range<usize>) {}

    pub fn reuse(&self, _: Range<usize>) {}

    pub fn base(&self) -> usize {
        self.0.range.start
    }

    pub fn advise_huge_pages(&self, _: Range<usize>, _: bool) {}

    pub unsafe fn touch(&self, _: Range<usize>) {}

    pub unsafe fn release(&self, range: Range<usize>) {
        let whole = range.start.next_multiple_of(GRANULE)..range.end / GRANULE * GRANULE;
        whole.step_by(GRANULE).for_each(|page| self.0.contents(page).bump());
    }
}
