//! Where copies go: each compact group's open region, and the free lists of swept regions.
//!
//! A region's free list is not stored in its holes. It is the runs of clear bits in the finished mark map,
//! so sweeping touches no heap memory.

use super::{Memory, RegionIndex, State};
use crate::object::{Span, fill};
use crate::sync::{AtomicUsize, Mutex, Ordering};

/// Compact groups: the survivor space, then old objects in bands of doubling age.
pub(crate) const GROUPS: usize = 7;
pub(crate) const SURVIVOR: usize = 0;
pub(crate) const TENURE: usize = 1;

/// A smaller hole is dark matter: taking it as a copy cache would cost more than it saves.
pub(crate) const MIN_HOLE: usize = 128;
/// A smaller leftover is not worth a free-list entry of its own.
pub(crate) const MIN_RECYCLED: usize = 2048;

/// Part of a region's free list: the unmarked runs within `span`. One worker holds it at a time.
#[derive(Clone, Copy, Default)]
pub(crate) struct FreeList {
    pub span: Span,
    /// The total of its holes that are not dark matter.
    pub bytes: usize,
}

impl FreeList {
    /// A list of one hole.
    pub fn whole(span: Span) -> Self {
        Self { span, bytes: span.len() }
    }
}

#[derive(Default)]
struct Lists {
    open: [Span; GROUPS],
    free: Vec<FreeList>,
    hole_bytes: usize,
    /// Of those, what the sweep found in regions with pins.
    pinned_bytes: usize,
    /// Regions that the survivor space may still take in this pause.
    survivor_room: usize,
}

/// What [`OldSpace::reserve`] found.
pub(crate) struct Reserved {
    pub span: Span,
    /// Set if this opened a region.
    pub opened: Option<RegionIndex>,
}

#[derive(Default)]
pub(crate) struct OldSpace {
    lists: Mutex<Lists>,
    /// Only reported, so always relaxed.
    dark_matter: AtomicUsize,
}

impl OldSpace {
    /// Cuts between `min` and `max` bytes from the group's open region, or from a new one.
    pub fn reserve(&self, memory: &Memory, group: usize, min: usize, max: usize) -> Option<Reserved> {
        let mut lists = self.lists.lock();
        let mut opened = None;
        if lists.open[group].len() < min {
            let region = if group == SURVIVOR {
                lists.survivor_room = lists.survivor_room.checked_sub(1)?;
                memory.take_region(State::YOUNG, 0)?
            } else {
                memory.take_region(State::OLD, 0)?
            };
            self.close(memory, &mut lists, group);
            lists.open[group] = memory.regions.span(region);
            opened = Some(region);
        }
        Some(Reserved { span: lists.open[group].take_front(max), opened })
    }

    fn close(&self, memory: &Memory, lists: &mut Lists, group: usize) {
        let rest = std::mem::take(&mut lists.open[group]);
        if group == SURVIVOR {
            // SAFETY: nobody was given the open part.
            unsafe { fill(rest) };
        } else if rest.len() >= MIN_RECYCLED {
            lists.hole_bytes += rest.len();
            lists.free.push(FreeList::whole(rest));
        } else if !rest.is_empty() {
            self.add_dark_matter(memory, memory.regions.index_of(rest.start), rest.len());
        }
    }

    pub fn open_survivor_space(&self, regions: usize) {
        self.lists.lock().survivor_room = regions;
    }

    pub fn close_survivor_space(&self, memory: &Memory) {
        self.close(memory, &mut self.lists.lock(), SURVIVOR);
    }

    pub fn take_free_list(&self) -> Option<FreeList> {
        let mut lists = self.lists.lock();
        let list = lists.free.pop()?;
        lists.hole_bytes -= list.bytes;
        Some(list)
    }

    pub fn recycle(&self, free: impl IntoIterator<Item = FreeList>) {
        let mut lists = self.lists.lock();
        for list in free {
            lists.hole_bytes += list.bytes;
            lists.free.push(list);
        }
    }

    /// Bytes on free lists.
    pub fn hole_bytes(&self) -> usize {
        self.lists.lock().hole_bytes
    }

    pub fn count_pinned_holes(&self, bytes: usize) {
        self.lists.lock().pinned_bytes += bytes;
    }

    /// About how many bytes on free lists lie around pins.
    pub(super) fn pinned_hole_bytes(&self) -> usize {
        let lists = self.lists.lock();
        lists.pinned_bytes.min(lists.hole_bytes)
    }

    pub(super) fn reset(&self) {
        *self.lists.lock() = Lists::default();
    }

    pub fn dark_matter(&self) -> usize {
        self.dark_matter.load(Ordering::Relaxed)
    }

    pub fn add_dark_matter(&self, memory: &Memory, region: RegionIndex, bytes: usize) {
        memory.regions.info(region).add_dark_matter(bytes);
        self.dark_matter.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn clear_dark_matter(&self, memory: &Memory, region: RegionIndex) {
        self.dark_matter.fetch_sub(memory.regions.info(region).take_dark_matter(), Ordering::Relaxed);
    }
}
