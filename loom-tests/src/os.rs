//! The collector's `os` module, on ordinary allocations, with pages so small that a model's heap is tiny.

use std::cell::RefCell;
use std::ops::Range;

use crate::harness::Witness;
use crate::sync::{Arc, Weak};

/// Also the size of a small page, and of a model's regions.
pub(crate) const HUGE_PAGE: usize = 512;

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
        &self.contents[(address - self.range.start) / HUGE_PAGE]
    }
}

pub(crate) struct Mapping(Arc<Pages>);

impl Mapping {
    pub fn reserve(len: usize, align: usize) -> std::io::Result<Self> {
        let mut memory = vec![0; len + align];
        let base = memory.as_mut_ptr().expose_provenance().next_multiple_of(align);
        let contents = (0..len.div_ceil(HUGE_PAGE)).map(|_| Witness::default()).collect();
        let pages = Arc::new(Pages { range: base..base + len, contents, _memory: memory });
        MAPPED.with_borrow_mut(|mapped| {
            mapped.retain(|pages| pages.strong_count() != 0);
            mapped.push(Arc::downgrade(&pages));
        });
        Ok(Self(pages))
    }

    pub fn reserve_growable(len: usize, align: usize) -> std::io::Result<Self> {
        Self::reserve(len, align)
    }

    pub fn grow_to(&self, _: usize) -> std::io::Result<()> {
        Ok(())
    }

    pub fn base(&self) -> usize {
        self.0.range.start
    }

    pub fn prefer_huge_pages(&self, _: usize) {}

    pub unsafe fn touch(&self, _: Range<usize>) {}

    pub unsafe fn release(&self, range: Range<usize>) {
        let whole = range.start.next_multiple_of(HUGE_PAGE)..range.end / HUGE_PAGE * HUGE_PAGE;
        whole.step_by(HUGE_PAGE).for_each(|page| self.0.contents(page).bump());
    }
}
