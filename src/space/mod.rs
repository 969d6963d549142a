//! The heap's memory and its side tables. Nothing here decides when to collect.

mod backing;
mod bias;
mod bitmap;
mod bits;
#[cfg(hosted)]
pub(crate) mod cards;
mod containers;
mod holes;
mod huge_pages;
mod memory;
mod nursery;
mod object_set;
mod old;
mod packed;
mod pending_marks;
mod pool;
mod region;
mod remembered_sets;
#[cfg(hosted)]
mod starts;
mod store_buffer;
#[cfg(all(test, not(loom)))]
mod tests;
mod tlh;
mod transitions;

pub(crate) use bias::Bias;
pub(crate) use bitmap::{BLOCK, Bitmap};
pub(crate) use containers::ContainerLocks;
pub(crate) use memory::Memory;
#[cfg(feature = "diagnostics")]
pub(crate) use object_set::NumberedSet;
pub(crate) use object_set::ObjectSet;
pub(crate) use old::{FreeList, GROUPS, MIN_HOLE, MIN_RECYCLED, SURVIVOR, TENURE};
pub(crate) use pending_marks::PendingMarks;
pub(crate) use region::{RegionIndex, Regions, Side, State, Usage};
pub(crate) use remembered_sets::{Recorder, Referrers, RememberedSlot};
pub(crate) use store_buffer::StoreBuffer;
pub(crate) use tlh::Tlh;
pub(crate) use transitions::Valid;

use crate::config::Settings;
use crate::object::{Address, ObjectRef, STREAM_AHEAD, Span, Tagging, WORD};

/// The free bytes of an old region.
pub(crate) struct Holes {
    pub total: usize,
    /// In holes of at least [`Usage::min_hole`].
    pub usable: usize,
}

pub(crate) struct Space {
    pub memory: Memory,
    pub nursery: nursery::Nursery,
    pub old: old::OldSpace,
    pub holes: holes::MutatorHoles,
    pub packed: packed::PackedSpace,
    pub remembered: remembered_sets::RememberedSets,
    pub containers: ContainerLocks,
    #[cfg(hosted)]
    pub cards: cards::Cards,
}

impl Space {
    pub fn new(settings: &Settings, tagging: Tagging) -> std::io::Result<Self> {
        let memory = Memory::new(settings, tagging)?;
        Ok(Self {
            #[cfg(hosted)]
            cards: cards::Cards::new(memory.regions)?,
            memory,
            nursery: Default::default(),
            old: Default::default(),
            holes: Default::default(),
            containers: Default::default(),
            packed: Default::default(),
            remembered: Default::default(),
        })
    }

    /// The valid objects that start in a young or old region, without fillers. TLHs must have been retired, and no
    /// object may be forwarded.
    pub fn objects_in(&self, region: RegionIndex) -> impl Iterator<Item = ObjectRef> + use<> {
        self.objects_from(region, self.memory.regions.own_span(region).start)
    }

    /// The same from `start` on, which is not inside an object.
    pub fn objects_from(
        &self,
        region: RegionIndex,
        start: Address,
    ) -> impl Iterator<Item = ObjectRef> + use<> {
        let (regions, marks) = (self.memory.regions, self.memory.finished_marks());
        let (state, span) = (regions.state(region), regions.span(region));
        let mut rest =
            Span { start, end: if state.any(State::LARGE) { span.start + WORD } else { span.end } };
        let objects = std::iter::from_fn(move || {
            if state.any(State::OLD) && rest.start < rest.end && !marks.get(rest.start) {
                rest.start = marks.find(rest, true);
            }
            (rest.start < rest.end).then(|| {
                // SAFETY: objects tile a young region, and each marked run of an old one.
                let object = unsafe { ObjectRef::at(rest.start) };
                (rest.start + STREAM_AHEAD).prefetch();
                rest.start += object.size();
                object
            })
        });
        objects.filter(|object| !object.is_filler())
    }

    /// Sizes up the holes of an old region of small objects. Those too small to use are its dark matter.
    /// Nothing may be allocating in it.
    pub fn measure_holes(&self, region: RegionIndex) -> Holes {
        let memory = &self.memory;
        let (mut holes, least) =
            (Holes { total: 0, usable: 0 }, memory.regions.info(region).usage().min_hole());
        for hole in memory.finished_marks().runs(memory.regions.span(region), false) {
            holes.total += hole.len();
            holes.usable += if hole.len() >= least { hole.len() } else { 0 };
            // SAFETY: unmarked memory holds no valid object.
            unsafe { memory.poison(hole) };
        }
        memory.regions.info(region).set_filled(memory.regions.size() - holes.total);
        self.old.clear_dark_matter(memory, region);
        self.old.add_dark_matter(memory, region, holes.total - holes.usable);
        holes
    }

    /// Puts a region's `usable` holes on a free list, or writes them off if they are too few.
    pub fn list_holes(&self, region: RegionIndex, usable: usize) {
        self.list(FreeList { span: self.memory.regions.span(region), bytes: usable });
    }

    fn list(&self, list: FreeList) {
        if list.bytes == 0 {
            return;
        }
        let (regions, region) = (self.memory.regions, self.memory.regions.index_of(list.span.start));
        match regions.info(region).usage() {
            _ if list.bytes < MIN_RECYCLED => self.old.add_dark_matter(&self.memory, region, list.bytes),
            Usage::Movable => self.old.recycle([list]),
            usage => self.holes.recycle(usage, list),
        }
    }

    /// Forgets all open regions and free lists, because the mark map that they came from is replaced.
    pub fn reset_free_lists(&self) {
        self.old.reset();
        self.holes.reset();
        self.packed.reset();
    }

    /// Bytes in holes that no collection can be counted on to win back.
    pub fn immobile_hole_bytes(&self) -> usize {
        self.mutator_hole_bytes() + self.old.pinned_hole_bytes()
    }

    /// Bytes on the free lists that only mutators take from.
    pub fn mutator_hole_bytes(&self) -> usize {
        self.holes.bytes() + self.packed.hole_bytes()
    }
}

#[cfg(all(test, not(loom)))]
impl Space {
    /// 128 regions of 32 KiB.
    pub fn for_tests() -> Self {
        let config = crate::config::Config::default().ignore_env().max_heap(4 << 20).region_size(32 << 10);
        // So that it and its bitmaps are all open.
        Self::new(&config.pretouch(true).resolve().unwrap(), Tagging::PLAIN).unwrap()
    }

    /// A stand-in for an object at a word of the heap, for structures that only keep addresses.
    pub fn dummy(&self, word: usize) -> ObjectRef {
        // SAFETY: no test follows it.
        unsafe { ObjectRef::at(self.memory.regions.base() + word * WORD) }
    }
}
