//! Inter-region remembered sets: for each tracked old region, the old slots elsewhere that refer into it.
//!
//! Each global mark builds a new side of sets, and the old side is dropped when it ends. A slot enters the
//! new side only if its holder is marked. So no set names a slot in memory that a sweep has freed, and the
//! only stale entries are those whose holder's region was evacuated, which its incarnation reveals.

use super::{Bitmap, Memory, RegionIndex, Regions, Side, State};
use crate::object::{Address, ObjectRef, Slot, WORD};
use crate::sync::Mutex;

const INDEX_BITS: u32 = 40;
/// The entry is for a container, and has the index of its header.
const WHOLE: u64 = 1 << INDEX_BITS;
/// Entries that a worker gathers for one turn at the lock.
const BATCH: usize = 512;

/// A slot's word index in the heap, under the incarnation of its region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RememberedSlot(u64);

impl RememberedSlot {
    #[inline]
    pub fn new(regions: Regions, slot: Slot) -> Self {
        Self::at(regions, slot.address())
    }

    /// Stands for all the slots of a container.
    pub fn whole(regions: Regions, container: ObjectRef) -> Self {
        Self(Self::at(regions, container.address()).0 | WHOLE)
    }

    #[inline]
    fn at(regions: Regions, address: Address) -> Self {
        let incarnation = regions.info(regions.index_of(address)).incarnation();
        Self(u64::from(incarnation) << (INDEX_BITS + 1) | ((address - regions.base()) / WORD) as u64)
    }

    #[inline]
    pub fn address(self, regions: Regions) -> Address {
        regions.base() + (self.0 & ((1 << INDEX_BITS) - 1)) as usize * WORD
    }

    /// The slot, or a container's header, unless its region has been evacuated since, or is being evacuated now.
    #[inline]
    pub fn get(self, regions: Regions) -> Option<Slot> {
        // SAFETY: it was a slot, and it escapes only if its holder is still there.
        let slot = unsafe { Slot::at(self.address(regions)) };
        let is_stale = Self::new(regions, slot).0 != self.0 & !WHOLE;
        rare!(StaleRememberedSlot, is_stale);
        (!is_stale).then_some(slot)
    }

    /// Adds it to `referrers`, unless it is stale.
    #[inline]
    pub fn add_to(self, regions: Regions, referrers: &mut Referrers) {
        match self.get(regions) {
            Some(slot) if self.0 & WHOLE == 0 => referrers.slots.push(slot),
            // SAFETY: it was made from a container, which is still there.
            Some(header) => referrers.containers.push(unsafe { ObjectRef::at(header.address()) }),
            None => {}
        }
    }
}

/// What refers into some regions. Either list may have repeats.
#[derive(Default)]
pub(crate) struct Referrers {
    pub slots: Vec<Slot>,
    pub containers: Vec<ObjectRef>,
}

#[derive(Default)]
struct Table {
    sets: Vec<Vec<RememberedSlot>>,
    /// Entries allocated in all sets together.
    capacity: usize,
    budget: usize,
}

impl Table {
    fn take(&mut self, region: RegionIndex) -> Vec<RememberedSlot> {
        let set = self.sets.get_mut(region.get()).map(std::mem::take).unwrap_or_default();
        self.capacity -= set.capacity();
        set
    }
}

#[derive(Default)]
pub(crate) struct RememberedSets {
    sides: [Mutex<Table>; 2],
}

impl RememberedSets {
    /// Starts a side's sets for `tracked`, within `budget` bytes. The side must be empty.
    pub fn track(&self, regions: Regions, side: Side, tracked: &[RegionIndex], budget: usize) {
        for &region in tracked {
            regions.set_state(region, regions.state(region) | State::tracked(side));
        }
        self.sides[side.index()].lock().budget = budget / size_of::<RememberedSlot>();
    }

    /// Stops tracking the region on this side, and returns what was recorded.
    pub fn take(&self, regions: Regions, side: Side, region: RegionIndex) -> Vec<RememberedSlot> {
        let mut table = self.sides[side.index()].lock();
        regions.remove_flags(region, State::tracked(side));
        table.take(region)
    }

    pub fn inspect<R>(
        &self,
        side: Side,
        region: RegionIndex,
        look: impl FnOnce(&[RememberedSlot]) -> R,
    ) -> R {
        look(self.sides[side.index()].lock().sets.get(region.get()).map_or(&[], Vec::as_slice))
    }

    pub fn bytes(&self) -> usize {
        self.sides.iter().map(|table| table.lock().capacity * size_of::<RememberedSlot>()).sum()
    }

    fn insert(&self, regions: Regions, side: Side, batch: &mut Vec<(RegionIndex, RememberedSlot)>) {
        // Past one entry in four words, updating the slots would outweigh evacuating the region.
        let most = regions.size() / WORD / 4;
        let table = &mut *self.sides[side.index()].lock();
        for (region, slot) in batch.drain(..) {
            if !regions.state(region).any(State::tracked(side)) {
                continue;
            }
            if region.get() >= table.sets.len() {
                table.sets.resize_with(region.get() + 1, Vec::new);
            }
            let set = &mut table.sets[region.get()];
            if set.len() == set.capacity() {
                let before = set.capacity();
                if before >= most || table.capacity > table.budget || fault!(RememberedSet) {
                    rare!(RememberedSetOverflowed);
                    // Overflow: the region cannot be evacuated until a later mark rebuilds its set.
                    regions.remove_flags(region, State::tracked(side));
                    table.take(region);
                    continue;
                }
                set.reserve_exact((before / 2).max(16));
                table.capacity += set.capacity() - before;
            }
            set.push(slot);
        }
    }
}

/// One worker's buffer of old-to-old references. Dropping it flushes it.
pub(crate) struct Recorder<'a> {
    sets: &'a RememberedSets,
    regions: Regions,
    next_marks: Bitmap,
    finished: Side,
    /// The `tracked` flags of the sides that this recorder feeds.
    sides: State,
    batches: [Vec<(RegionIndex, RememberedSlot)>; 2],
    /// Empty between containers, and kept for its room.
    targets: Vec<ObjectRef>,
}

impl<'a> Recorder<'a> {
    pub fn new(sets: &'a RememberedSets, memory: &Memory, feed_finished: bool, feed_next: bool) -> Self {
        let finished = memory.finished_side();
        let flag = |feed, side| if feed { State::tracked(side) } else { State::FREE };
        let sides = flag(feed_finished, finished) | flag(feed_next, finished.other());
        let (regions, next_marks) = (memory.regions, memory.next_marks());
        Self { sets, regions, next_marks, finished, sides, batches: Default::default(), targets: Vec::new() }
    }

    /// Notes that `slot`, of an object that the caller has just marked, refers to `target`, whose region has
    /// `state`.
    #[inline(always)]
    pub fn record_marked(&mut self, slot: Slot, target: ObjectRef, state: State) {
        self.record(slot, target, state, true);
    }

    #[inline(always)]
    fn record(&mut self, slot: Slot, target: ObjectRef, state: State, black: bool) {
        if state.any(self.sides) && !self.regions.in_same_region(slot.address(), target.address()) {
            self.push(RememberedSlot::new(self.regions, slot), target, state, black);
        }
    }

    /// Records an old container once for each region that it refers into, and shows `each` its referents. It must not
    /// change meanwhile. It is `black` if the caller is marking it.
    pub fn record_container(
        &mut self,
        container: ObjectRef,
        black: bool,
        mut each: impl FnMut(ObjectRef, State),
    ) {
        let (regions, sides, mut tracked) = (self.regions, self.sides, std::mem::take(&mut self.targets));
        let region = |target: &ObjectRef| regions.index_of(target.address());
        container.visit_slots(|slot| {
            let Some(target) = regions.decode(slot.load()) else { return };
            let state = regions.state_at(target.address());
            if state.any(sides)
                && region(&target) != region(&container)
                && tracked.last().map(region) != Some(region(&target))
            {
                tracked.push(target);
            }
            each(target, state);
        });
        tracked.sort_unstable();
        tracked.dedup_by_key(|target| region(target));
        for target in tracked.drain(..) {
            self.push(
                RememberedSlot::whole(regions, container),
                target,
                regions.state_at(target.address()),
                black,
            );
        }
        self.targets = tracked;
    }

    /// Records whatever the old `slot` refers to now.
    #[inline]
    pub fn record_current(&mut self, slot: Slot) {
        if let Some(target) = self.regions.decode(slot.load()) {
            self.record(slot, target, self.regions.state_at(target.address()), false);
        }
    }

    #[inline(never)]
    fn push(&mut self, slot: RememberedSlot, target: ObjectRef, state: State, black: bool) {
        let regions = self.regions;
        let entry = (regions.index_of(target.address()), slot);
        for side in [self.finished, self.finished.other()] {
            let flag = State::tracked(side);
            // The marker will record an unmarked holder's slots itself, if it turns out to be alive.
            let wanted = || {
                side == self.finished
                    || black
                    || self.next_marks.get(regions.mark_address(slot.address(regions)))
            };
            if state.any(flag) && self.sides.any(flag) && wanted() {
                let batch = &mut self.batches[side.index()];
                batch.push(entry);
                if batch.len() == BATCH {
                    self.sets.insert(regions, side, batch);
                }
            }
        }
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        for side in [Side(false), Side(true)] {
            if !self.batches[side.index()].is_empty() {
                self.sets.insert(self.regions, side, &mut self.batches[side.index()]);
            }
        }
    }
}
