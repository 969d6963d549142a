//! Persistent roots, filed by where their objects are, so that no pause but a full one reads them all.
//!
//! A mark reads the old ones in slices. One may be dropped before that, on any thread, so reading a root
//! during a mark greys its object. A pin is read with no mutator, so pins are read in the mark's first pause.

use super::{Roots, is_dead, push_pruning, slot_of};
use crate::heap_id::HeapId;
use crate::object::{ObjectRef, Slot};
use crate::space::{RegionIndex, Regions, State};
use crate::sync::{Arc, AtomicUsize};

/// A persistent root, or a weak one. Only the collector changes it.
pub(crate) struct RootCell {
    word: AtomicUsize,
    pub(super) pins: bool,
    pub(super) finalizing: bool,
    pub heap: HeapId,
}

impl Roots {
    /// A cell that is no root until it is added to a list.
    pub fn cell(&self, object: ObjectRef, pins: bool) -> Arc<RootCell> {
        let word = AtomicUsize::new(self.regions.encode(object));
        Arc::new(RootCell { word, pins, finalizing: false, heap: self.heap })
    }

    /// The same, for a dead object whose finalizer is due.
    pub fn cell_for_finalizer(&self, object: ObjectRef) -> Arc<RootCell> {
        let word = AtomicUsize::new(self.regions.encode(object));
        Arc::new(RootCell { word, pins: false, finalizing: true, heap: self.heap })
    }
}

impl RootCell {
    /// Tells a weak cell where its object has moved to.
    pub fn follow(&self, object: ObjectRef) {
        self.slot().redirect(self.slot().load(), object);
    }

    #[inline]
    pub fn slot(&self) -> Slot {
        slot_of(&self.word)
    }
}

pub(super) type CellList = Vec<Arc<RootCell>>;

#[derive(Default)]
pub(super) struct Cells {
    pub young: CellList,
    pub old_pins: CellList,
    /// By region. A dead cell may outlast its object here, and is never read.
    pub old: Vec<CellList>,
}

impl Cells {
    pub fn file(&mut self, regions: Regions, cell: Arc<RootCell>) {
        let object = regions.decode(cell.slot().load()).expect("a strong root has an object");
        // An object that is about to move is filed once it has.
        let list = if regions.state_at(object.address()).any(State::YOUNG | State::EVACUATING) {
            &mut self.young
        } else if cell.pins {
            &mut self.old_pins
        } else {
            let region = regions.index_of(object.address()).get();
            if region >= self.old.len() {
                self.old.resize_with(region + 1, Vec::new);
            }
            &mut self.old[region]
        };
        push_pruning(list, cell, 1);
    }

    /// Files the young list again, after a pause has moved its objects.
    pub fn refile(&mut self, regions: Regions) {
        for cell in std::mem::take(&mut self.young).into_iter().filter(|cell| !is_dead(cell, 1)) {
            self.file(regions, cell);
        }
    }

    /// Moves a region's cells to the young list, because its objects are about to move.
    pub fn unfile(&mut self, region: RegionIndex) {
        self.young.extend(self.old.get_mut(region.get()).map(std::mem::take).unwrap_or_default());
    }

    /// Dead ones too.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<RootCell>> {
        self.young.iter().chain(&self.old_pins).chain(self.old.iter().flatten())
    }
}
