//! Where the heap asks for transparent huge pages.
//!
//! The kernel fills in any huge page that has a small one resident, if the range is advised so. That would undo what
//! the heap has given back. So a huge page loses the advice while it is only partly released.

use std::collections::BTreeSet;

use crate::object::{Address, Span};
use crate::os::{GRANULE, Reservation};
use crate::sync::Mutex;

/// Each may split the mapping twice, and a process can have some 65,000 mappings. With more, none is advised.
const MOST_MIXED: usize = 4096;
/// Where a huge page is larger than a granule, only a heap of this many gets any.
const FIRST_OF_LARGE: usize = 16;

pub(super) struct HugePages {
    size: usize,
    /// All that may be advised.
    span: Span,
    /// Those that are partly released. `None` once there have been too many.
    mixed: Mutex<Option<BTreeSet<Address>>>,
}

impl HugePages {
    /// The `heap` is aligned to a page of this `size`.
    pub fn new(heap: Span, size: usize, is_pretouched: bool) -> Self {
        // A heap that stays small never pays for a huge page.
        let small = if size > GRANULE { FIRST_OF_LARGE * size } else { size } * usize::from(!is_pretouched);
        Self {
            size,
            span: Span { start: heap.end.min(heap.start + small), ..heap },
            mixed: Mutex::new(Some(BTreeSet::new())),
        }
    }

    /// For address space that has just been opened.
    pub fn advise(&self, heap: &Reservation, opened: Span) {
        if let Some(mixed) = &*self.mixed.lock() {
            let start = opened.start.max(self.span.start);
            heap.advise_huge_pages(start.0..opened.end.0, true);
            // One may straddle the old end.
            let first = Address(start.0 / self.size * self.size);
            mixed.range(first..).for_each(|page| heap.advise_huge_pages(page.0..page.0 + self.size, false));
        }
    }

    /// Follows a change to the pages of `changed`, which is about to be released or has been taken again. `cold` gives the
    /// bytes of a span that have no pages after that.
    pub fn update(&self, heap: &Reservation, changed: Span, is_release: bool, cold: impl Fn(Span) -> usize) {
        let all = &mut *self.mixed.lock();
        let Some(mixed) = all.as_mut().filter(|mixed| is_release || !mixed.is_empty()) else { return };
        let first = (changed.start.0 / self.size * self.size).max(self.span.start.0);
        for start in (first..changed.end.0).step_by(self.size).map(Address) {
            let page = Span { start, end: self.span.end.min(start + self.size) };
            let is_mixed = (1..page.len()).contains(&cold(page));
            if if is_mixed { is_release && mixed.insert(start) } else { mixed.remove(&start) } {
                heap.advise_huge_pages(page.start.0..page.end.0, !is_mixed);
            }
        }
        if mixed.len() > MOST_MIXED {
            heap.advise_huge_pages(self.span.start.0..self.span.end.0, false);
            *all = None;
        }
    }
}
