//! Persistent roots and pins, filed by where their objects are, so that no pause but a full one reads them all.
//!
//! A mark reads the old ones in slices. One may be dropped before that, on any thread, so reading a root
//! during a mark greys its object. A pin is read with no mutator, so it counts until the end of the mark in which it
//! is [released](super::release).

use super::release::Release;
use super::{RootBuffer, Roots, is_dead, slot_of};
use crate::collect::remembered::BATCH;
use crate::heap_id::HeapId;
use crate::object::{Address, ObjectRef, Slot, WORD};
use crate::space::{RegionIndex, Regions, State};
use crate::sync::{Arc, AtomicUsize};

const PINS: u64 = 1;
const FINALIZING: u64 = 2;

/// A persistent root, or a weak one. Only the collector changes it.
pub(crate) struct RootCell {
    word: AtomicUsize,
    release: Release,
    pub heap: HeapId,
}

impl Roots {
    /// A cell that is no root until it is added to a list.
    pub fn cell(&self, object: ObjectRef) -> Arc<RootCell> {
        Arc::new(self.contents(object, 0))
    }

    /// The same, for a dead object whose finalizer is due.
    pub fn cell_for_finalizer(&self, object: ObjectRef) -> Arc<RootCell> {
        Arc::new(self.contents(object, FINALIZING))
    }

    /// A root, in a thread's buffer. Also returns how many that holds, if it is more than ever since the last pause.
    /// So roots that are soon dropped do not add up.
    #[inline]
    pub fn new_root(
        &self,
        buffer: &mut RootBuffer,
        object: ObjectRef,
        pins: bool,
    ) -> (Arc<RootCell>, Option<usize>) {
        let RootBuffer { cells, most, spare, .. } = buffer;
        if cells.len() == cells.capacity() {
            spare.take_from(cells, is_dead);
            cells.reserve(cells.len());
        }
        let cell = spare.reuse(self.contents(object, if pins { PINS } else { 0 }));
        cells.push(Arc::clone(&cell));
        (cell, (cells.len() > *most).then_some(cells.len()).inspect(|&len| *most = len))
    }

    #[inline]
    fn contents(&self, object: ObjectRef, tag: u64) -> RootCell {
        let word = AtomicUsize::new(self.regions.encode(object));
        RootCell { word, release: Release::with_tag(tag), heap: self.heap }
    }
}

impl RootCell {
    /// With the counts of its `Arc`.
    pub const BYTES: usize = size_of::<Self>() + 2 * WORD;

    /// Tells a weak cell where its object has moved to.
    pub fn follow(&self, object: ObjectRef) {
        self.slot().redirect(self.slot().load(), object);
    }

    #[inline]
    pub fn slot(&self) -> Slot {
        slot_of(&self.word)
    }

    pub(super) fn pins(&self) -> bool {
        self.release.tag() == PINS
    }

    pub(super) fn is_finalizing(&self) -> bool {
        self.release.tag() == FINALIZING
    }

    /// Comes before a pin's handle is dropped.
    pub fn release_pin(&self) {
        self.release.note();
    }
}

/// Whether a cell is dead, and the running `mark`, if any, does not need it.
pub(super) fn is_gone(regions: Regions, mark: Option<u64>, cell: &Arc<RootCell>) -> bool {
    let is_old = |object: ObjectRef| regions.state_at(object.address()).any(State::OLD);
    is_dead(cell) && !(cell.release.is_since(mark) && regions.decode(cell.slot().load()).is_some_and(is_old))
}

pub(super) type CellList = Vec<Arc<RootCell>>;

/// How many cells ahead of the one being read a miss is started.
const LOOKAHEAD: usize = 12;

#[inline(always)]
fn prefetch(cells: &[Arc<RootCell>], index: usize) {
    // Its counts lie just before it.
    cells.get(index + LOOKAHEAD).inspect(|cell| Address(Arc::as_ptr(cell).addr() - WORD).prefetch());
}

/// Dead cells that are kept for new roots, up to `MOST`. Freeing scattered cells makes the allocator's next large
/// request slow, and that is often a pause's.
#[derive(Default)]
pub(super) struct Spare<const MOST: usize>(CellList);

impl<const MOST: usize> Spare<MOST> {
    fn keep(&mut self, cell: Arc<RootCell>) {
        if self.0.len() < MOST {
            self.0.push(cell);
        }
    }

    /// Takes the cells that are `gone` out of `cells`.
    pub fn take_from(&mut self, cells: &mut CellList, gone: impl Fn(&Arc<RootCell>) -> bool) {
        let mut kept = 0;
        for index in 0..cells.len() {
            prefetch(cells, index);
            if !gone(&cells[index]) {
                cells.swap(kept, index);
                kept += 1;
            }
        }
        cells.drain(kept..).for_each(|cell| self.keep(cell));
    }

    #[inline]
    pub fn reuse(&mut self, new: RootCell) -> Arc<RootCell> {
        // One that has had a label is still weakly shared.
        if let Some(mut cell) = self.0.pop()
            && let Some(contents) = Arc::get_mut(&mut cell)
        {
            *contents = new;
            return cell;
        }
        Arc::new(new)
    }
}

pub(super) type ThreadSpare = Spare<512>;

#[derive(Default)]
pub(super) struct Cells {
    pub young: CellList,
    /// For each region, its roots and then its pins. A cell that is gone may outlast its object here, and is never
    /// read.
    pub old: Vec<CellList>,
    /// Enough for the roots that one nursery can have.
    pub spare: Spare<{ 16 << 10 }>,
    /// The next list and cell to check for death.
    unchecked: (usize, usize),
}

impl Cells {
    pub fn file(&mut self, regions: Regions, cell: Arc<RootCell>) {
        let object = regions.decode(cell.slot().load()).expect("a strong root has an object");
        // An object that is about to move is filed once it has.
        if regions.state_at(object.address()).any(State::YOUNG | State::EVACUATING) {
            return self.young.push(cell);
        }
        let first = 2 * regions.index_of(object.address()).get();
        if first >= self.old.len() {
            self.old.resize_with(first + 2, Vec::new);
        }
        self.old[first + usize::from(cell.pins())].push(cell);
    }

    /// The objects of a region's roots and pins. Those that are gone are dropped.
    pub fn objects_in(&mut self, regions: Regions, mark: Option<u64>, region: RegionIndex) -> Vec<ObjectRef> {
        let mut objects = Vec::new();
        for cells in &mut self.old[2 * region.get()..2 * region.get() + 2] {
            self.spare.take_from(cells, |cell| is_gone(regions, mark, cell));
            cells.shrink_to(2 * cells.len());
            objects.extend(cells.iter().filter_map(|cell| regions.decode(cell.slot().load())));
        }
        objects
    }

    /// A region's roots and its pins, or nothing.
    pub fn of(&mut self, region: RegionIndex) -> &mut [CellList] {
        self.old.get_mut(2 * region.get()..2 * region.get() + 2).unwrap_or_default()
    }

    /// Files the young list again, after a pause has moved its objects.
    pub fn refile(&mut self, regions: Regions, mark: Option<u64>) {
        let mut young = std::mem::take(&mut self.young);
        self.spare.take_from(&mut young, |cell| is_gone(regions, mark, cell));
        young.into_iter().for_each(|cell| self.file(regions, cell));
    }

    /// Moves a region's cells to the young list, because its objects are about to move.
    pub fn unfile(&mut self, region: RegionIndex) {
        let lists = Vec::from_iter(self.of(region).iter_mut().map(std::mem::take));
        self.young.extend(lists.into_iter().flatten());
    }

    /// Looks at the next `count` old cells in turn, for those that are gone, and fills up a thread's spare cells.
    pub fn prune(&mut self, regions: Regions, mark: Option<u64>, count: usize, own: &mut ThreadSpare) {
        let (list, index) = &mut self.unchecked;
        for _ in 0..if self.old.is_empty() { 0 } else { count } {
            let cells = &mut self.old[*list];
            prefetch(cells, *index);
            match cells.get(*index) {
                Some(cell) if is_gone(regions, mark, cell) => self.spare.keep(cells.swap_remove(*index)),
                Some(_) => *index += 1,
                None => {
                    cells.shrink_to(2 * cells.len());
                    (*list, *index) = ((*list + 1) % self.old.len(), 0);
                }
            }
        }
        let wanted = BATCH.saturating_sub(own.0.len());
        own.0.extend(self.spare.0.drain(self.spare.0.len().saturating_sub(wanted)..));
    }

    /// Dead ones too.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<RootCell>> {
        self.young.iter().chain(self.old.iter().flatten())
    }

    pub fn bytes(&self) -> usize {
        let bytes = |list: &CellList| list.len() * RootCell::BYTES + list.capacity() * WORD;
        self.old.iter().chain([&self.young, &self.spare.0]).map(bytes).sum()
    }
}
