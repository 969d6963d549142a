//! Every change of a region's state, with the changes to the side tables that must go with it.
//!
//! ```text
//!            a TLH, a survivor cache,         enter_collection_set
//!            or new_large                   .---------------------> evacuating --.
//!   free ---------------------------> young <---------------------------'    |   |
//!    ^ |                                |            keep_young              |   |
//!    | |   a copy cache, a buffer, a    | make_old                  make_old |   | release
//!    | |   packed run, or new_large     v                                    |   |
//!    | '-----------------------------> old <---------------------------------'   |
//!    |              release             | '-- enter_collection_set: as above     |
//!    '----------------------------------'----------------------------------------'
//! ```
//!
//! A free region has no bit set in any table, and neither has a young one outside a pause. In an old one, each word
//! of each valid object is set in the log bits and the finished mark map, and during a mark in the next map too if
//! the object became old after the snapshot. A large object in regions of its own has only its first word marked.

use super::{BLOCK, Referrers, RegionIndex, Side, Space, State, Usage};
use crate::object::{ObjectRef, Span};

/// Which objects of a region are valid once it is old.
#[derive(Clone, Copy)]
pub(crate) enum Valid<'a> {
    /// All of a young region's, dead or alive.
    All,
    /// Those of a young region that a probe has set in the finished map.
    Probed,
    /// Those that tile these spans. The rest is put on a free list, unless the region is packed.
    Within(&'a [Span]),
}

impl Space {
    /// Makes `extent`, which was just taken, the home of a young large object of `size` bytes.
    pub fn new_young_large(&self, extent: Span, size: usize, has_slots: bool) {
        let region = self.new_large(extent, size, State::YOUNG, Usage::Unmovable);
        self.nursery.add_large(self.memory.regions, region, has_slots);
    }

    /// The same for one that is born old, and black if a mark is running. Its log bits must be set already.
    pub fn new_old_large(&self, extent: Span, size: usize, usage: Usage, marking: bool) {
        self.new_large(extent, size, State::OLD, usage);
        self.memory.make_large_valid(extent.start, marking);
    }

    fn new_large(&self, extent: Span, size: usize, generation: State, usage: Usage) -> RegionIndex {
        let regions = self.memory.regions;
        let first = regions.index_of(extent.start);
        self.memory.count_large(extent, size);
        regions.set_large(first, extent.len() / regions.size(), generation, usage);
        first
    }

    /// Flags a region whose objects are about to move.
    pub fn enter_collection_set(&self, region: RegionIndex) {
        let regions = self.memory.regions;
        regions.add_flags(region, State::EVACUATING);
        regions.info(region).bias.reset();
    }

    /// Makes the remembered slots that lie in these old regions stale, and returns what refers into them from
    /// elsewhere.
    pub fn take_remembered_sets(&self, old: &[RegionIndex]) -> Referrers {
        let (regions, side) = (self.memory.regions, self.memory.finished_side());
        for &region in old {
            regions.info(region).reincarnate();
            self.remembered.take(regions, side.other(), region);
        }
        let sets = old.iter().flat_map(|&region| self.remembered.take(regions, side, region));
        let mut referrers = Referrers::default();
        sets.for_each(|entry| entry.add_to(regions, &mut referrers));
        referrers
    }

    /// Says whether what stays in a young region of the collection set is to stay young.
    pub fn set_stays_young(&self, region: RegionIndex, stays: bool) {
        match stays {
            true => self.memory.regions.add_flags(region, State::PINNED),
            false => self.memory.regions.remove_flags(region, State::PINNED),
        }
    }

    /// Returns an evacuated region to the nursery, which allocates between its `objects`.
    ///
    /// # Safety
    /// `objects` are in address order, and are all that is valid in it.
    pub unsafe fn keep_young(&self, region: RegionIndex, objects: &[ObjectRef]) {
        let regions = self.memory.regions;
        if regions.state(region).any(State::LARGE) {
            regions.set_state(region, State::YOUNG | State::LARGE);
            return self.nursery.add_large(regions, region, objects[0].descriptor().has_slots());
        }
        let mut rest = regions.span(region);
        // SAFETY: whatever was between the objects has been copied or is dead.
        let abandon = |gap| unsafe {
            self.memory.poison(gap);
            self.nursery.add_gap(gap);
        };
        for object in objects {
            abandon(rest.take_front(object.address() - rest.start));
            rest.take_front(object.size());
        }
        abandon(rest);
        self.nursery.add_pinned(objects);
        if !objects.iter().any(|object| object.header().grows_on_move()) {
            regions.info(region).count_use();
        }
        self.memory.regions.set_state(region, State::YOUNG);
        self.nursery.add(self.memory.regions, region);
    }

    /// Makes a young region, or one of a collection set, old where it is. Its objects are black if a mark is
    /// running, and were born at `birth` on the allocation clock if they were young. Only in a pause.
    pub fn make_old(&self, region: RegionIndex, valid: Valid<'_>, marking: bool, birth: u64) {
        let (memory, regions) = (&self.memory, self.memory.regions);
        let (state, extent, finished) =
            (regions.state(region), regions.extent(region), memory.finished_marks());
        let next = marking.then(|| memory.next_marks());
        if let Valid::Within(_) = valid {
            self.clear_tables(region);
        }
        if state.any(State::LARGE) {
            next.into_iter().chain([finished]).for_each(|map| map.set(extent.start));
            // SAFETY: a large region starts with its object.
            if unsafe { ObjectRef::at(extent.start) }.descriptor().has_slots() {
                memory.log_bits.fill_blocks(extent, true);
            }
            return regions.set_state(region, State::OLD | State::LARGE);
        }
        regions.set_state(region, State::OLD);
        if state.any(State::YOUNG) {
            regions.info(region).add_objects(extent.len(), birth);
        }
        match valid {
            Valid::All => finished.fill_blocks(extent, true),
            // SAFETY: unmarked memory holds no valid object.
            Valid::Probed => unsafe { memory.poison_holes(extent) },
            Valid::Within(spans) => {
                spans.iter().for_each(|&span| finished.fill(span, true));
                if !regions.info(region).is_packed() {
                    self.list_holes(region, self.measure_holes(region).usable);
                }
            }
        }
        next.into_iter().chain([memory.log_bits]).for_each(|map| map.copy_blocks(finished, extent));
    }

    /// Forgets all that the side tables say of a region, or of a large object.
    pub fn clear_tables(&self, region: RegionIndex) {
        let Self { memory, old, remembered, .. } = self;
        let (regions, state) = (memory.regions, memory.regions.state(region));
        let marked = if state.any(State::LARGE) { BLOCK } else { regions.size() };
        for marks in [memory.finished_marks(), memory.next_marks()] {
            marks.fill_blocks(Span::new(regions.span(region).start, marked), false);
        }
        memory.log_bits.fill_blocks(regions.extent(region), false);
        for side in [Side(false), Side(true)].into_iter().filter(|&side| state.any(State::tracked(side))) {
            remembered.take(regions, side, region);
        }
        old.clear_dark_matter(memory, region);
    }

    /// Frees a region, or a large object.
    ///
    /// # Safety
    /// Nothing valid refers into it, and it is on no list.
    pub unsafe fn release(&self, region: RegionIndex) {
        let regions = self.memory.regions;
        if regions.state(region).any(State::OLD | State::LARGE) {
            self.clear_tables(region);
        }
        // SAFETY: the caller's promise; a young region of small objects has no bits set.
        unsafe { self.memory.give_back(regions.extent(region)) };
    }
}
