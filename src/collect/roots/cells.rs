//! Persistent roots and pins, filed by where their objects are, so that no pause but a full one reads them all.
//!
//! A mark reads the old ones in slices. One may be dropped before that, on any thread, so reading a root
//! during a mark greys its object. A pin is read with no mutator, so it counts until the end of the mark in which it
//! is [released](super::release).

use super::release::Release;
use super::{Roots, is_dead, slot_of};
use crate::heap_id::HeapId;
use crate::object::{ObjectRef, Slot, WORD};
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
    pub fn cell(&self, object: ObjectRef, pins: bool) -> Arc<RootCell> {
        self.tagged_cell(object, if pins { PINS } else { 0 })
    }

    /// The same, for a dead object whose finalizer is due.
    pub fn cell_for_finalizer(&self, object: ObjectRef) -> Arc<RootCell> {
        self.tagged_cell(object, FINALIZING)
    }

    fn tagged_cell(&self, object: ObjectRef, tag: u64) -> Arc<RootCell> {
        let word = AtomicUsize::new(self.regions.encode(object));
        Arc::new(RootCell { word, release: Release::with_tag(tag), heap: self.heap })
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

#[derive(Default)]
pub(super) struct Cells {
    pub young: CellList,
    /// For each region, its roots and then its pins. A cell that is gone may outlast its object here, and is never
    /// read.
    pub old: Vec<CellList>,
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

    /// A region's roots and its pins, or nothing.
    pub fn of(&mut self, region: RegionIndex) -> &mut [CellList] {
        self.old.get_mut(2 * region.get()..2 * region.get() + 2).unwrap_or_default()
    }

    /// Files the young list again, after a pause has moved its objects.
    pub fn refile(&mut self, regions: Regions, mark: Option<u64>) {
        for cell in std::mem::take(&mut self.young).into_iter().filter(|cell| !is_gone(regions, mark, cell)) {
            self.file(regions, cell);
        }
    }

    /// Moves a region's cells to the young list, because its objects are about to move.
    pub fn unfile(&mut self, region: RegionIndex) {
        let lists = Vec::from_iter(self.of(region).iter_mut().map(std::mem::take));
        self.young.extend(lists.into_iter().flatten());
    }

    /// Looks at the next `count` old cells in turn, and frees those that are gone.
    pub fn prune(&mut self, regions: Regions, mark: Option<u64>, count: usize) {
        let (list, index) = &mut self.unchecked;
        for _ in 0..if self.old.is_empty() { 0 } else { count } {
            let cells = &mut self.old[*list];
            match cells.get(*index) {
                Some(cell) if is_gone(regions, mark, cell) => drop(cells.swap_remove(*index)),
                Some(_) => *index += 1,
                None => {
                    cells.shrink_to(2 * cells.len());
                    (*list, *index) = ((*list + 1) % self.old.len(), 0);
                }
            }
        }
    }

    /// Dead ones too.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<RootCell>> {
        self.young.iter().chain(self.old.iter().flatten())
    }

    pub fn bytes(&self) -> usize {
        let bytes = |list: &CellList| list.len() * RootCell::BYTES + list.capacity() * WORD;
        self.old.iter().chain([&self.young]).map(bytes).sum()
    }
}
