//! The collector's `Space`, a few regions large, with side tables that loom can see.
//!
//! Each of loom's atomics is a one-word handle on a 64-bit value, whatever its type. So the shipped code can find
//! them by address, as it does real ones, in memory that has been filled with handles. It must not clear such
//! memory in bulk, and an object's header is either a plain word or a handle, never both.

use crate::config::Settings;
use crate::harness::Witness;
use crate::object::{Address, ObjectRef, Slot, Span, Tagging, WORD};
use crate::os::{GRANULE, Pages};
use crate::space::{RegionIndex, Space, State};
use crate::sync::{Arc, AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

pub(crate) const REGION: usize = GRANULE;

const _: () = assert!(size_of::<(AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize)>() == 5 * WORD);

pub(crate) struct Heap {
    space: Space,
    pages: Arc<Pages>,
}

impl std::ops::Deref for Heap {
    type Target = Space;

    fn deref(&self) -> &Space {
        &self.space
    }
}

impl Heap {
    pub fn new(regions: usize) -> Self {
        let settings = Settings { region_size: REGION, max_heap: regions * REGION, ..Settings::default() };
        let space = Space::new(&settings, Tagging::PLAIN).unwrap();
        let base = space.memory.regions.base();
        let region_table = Address::of(space.memory.regions.info(RegionIndex::new(0)));
        let tables = [space.memory.log_bits.word_address(base), region_table];
        for word in tables.into_iter().flat_map(|table| Pages::around(table.0).range.clone().step_by(WORD)) {
            // SAFETY: the tables are new, and hold nothing but atomics.
            unsafe { Address(word).as_ptr::<AtomicU64>().write(AtomicU64::new(0)) };
        }
        Self { space, pages: Pages::around(base.0) }
    }

    pub fn take(&self, state: State) -> Option<Span> {
        self.memory.take_region(state, 0).map(|region| self.memory.regions.span(region))
    }

    /// Takes a region, to stand for one object.
    pub fn object(&self, state: State) -> ObjectRef {
        // SAFETY: a model reads no header that it has not written.
        unsafe { ObjectRef::at(self.take(state).expect("there is a free region").start) }
    }

    /// What the region at `address` holds.
    pub fn contents(&self, address: Address) -> &Witness {
        self.pages.contents(address.0)
    }
}

/// The slot that `word` is. It must outlive the result.
pub(crate) fn slot(word: &AtomicUsize) -> Slot {
    // SAFETY: every model keeps its words until its threads have ended.
    unsafe { Slot::at(Address::of(word)) }
}
