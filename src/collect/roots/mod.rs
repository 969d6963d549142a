//! Where tracing starts: scopes, root stacks, persistent roots and the embedder's root sources.
//!
//! A handle shares its cell with the heap, and is dead once the heap's is the only share left. So dropping
//! a handle needs no lock, no mutator and no heap. Cells that refer only to old objects are kept apart, and
//! cost a scavenge nothing.

mod cells;
mod frames;
mod gather;
mod kind;
mod outside;
mod stacks;
mod survey;

use std::collections::HashMap;

use cells::Cells;
pub(crate) use cells::RootCell;
pub(crate) use frames::{Frame, Frames};
pub(crate) use gather::{PauseRoots, RootScope, RootSet, StoppedStack};
pub use kind::RootKind;
pub(crate) use outside::RangeCell;
pub use outside::RootSource;
pub(crate) use stacks::StackCell;
pub(crate) use survey::RootGroup;

use crate::heap_id::HeapId;
use crate::object::{Address, ObjectRef, Slot};
use crate::space::{RegionIndex, Regions, State};
use crate::sync::{Arc, Mutex, Ordering, fence};

#[inline(always)]
fn slot_of<T>(word: *const T) -> Slot {
    // SAFETY: every caller passes a root word that outlives the pause or the handle that asks.
    unsafe { Slot::at(Address::of(word)) }
}

/// Whether only the heap's `shares` of the cell are left.
fn is_dead<T>(cell: &Arc<T>, shares: usize) -> bool {
    let dead = Arc::strong_count(cell) <= shares;
    // Acquire: pairs with the last handle's drop, so that all use of its object comes before any reuse.
    fence(Ordering::Acquire);
    dead
}

/// Pushes, after dropping dead cells if the list would have to grow. The heap holds `shares` of each.
fn push_pruning<T>(cells: &mut Vec<Arc<T>>, cell: Arc<T>, shares: usize) {
    if cells.len() == cells.capacity() {
        cells.retain(|cell| !is_dead(cell, shares));
        cells.reserve(cells.len());
    }
    cells.push(cell);
}

/// The roots that one thread has made or changed since the last pause.
#[derive(Default)]
pub(crate) struct RootBuffer {
    cells: Vec<Arc<RootCell>>,
    stacks: Vec<Arc<StackCell>>,
}

impl RootBuffer {
    pub fn add_cell(&mut self, cell: &Arc<RootCell>) {
        push_pruning(&mut self.cells, Arc::clone(cell), 1);
    }

    pub fn add_stack(&mut self, stack: &Arc<StackCell>) {
        push_pruning(&mut self.stacks, Arc::clone(stack), 2);
    }
}

#[derive(Default)]
struct Lists {
    cells: Cells,
    /// These are in `stacks` as well.
    young_stacks: Vec<Arc<StackCell>>,
    stacks: Vec<Arc<StackCell>>,
    sources: Vec<Arc<dyn RootSource>>,
    ranges: Vec<Arc<RangeCell>>,
    /// The handles that keep the raw API's fixed objects alive.
    fixed: HashMap<ObjectRef, Arc<RootCell>>,
    permanent: Vec<Arc<RootCell>>,
    labels: survey::Labels,
}

/// The methods that add or remove roots are for threads inside the heap, so they never run beside a pause.
pub(crate) struct Roots {
    heap: HeapId,
    pub regions: Regions,
    lists: Mutex<Lists>,
}

impl Roots {
    pub fn new(heap: HeapId, regions: Regions) -> Self {
        Self { heap, regions, lists: Mutex::default() }
    }

    pub fn adopt(&self, buffer: &mut RootBuffer) {
        let mut lists = self.lists.lock();
        lists.cells.young.append(&mut buffer.cells);
        lists.young_stacks.append(&mut buffer.stacks);
    }

    /// Makes a root of a cell that was not one.
    pub fn add(&self, cell: &Arc<RootCell>) {
        self.lists.lock().cells.file(self.regions, Arc::clone(cell));
    }

    /// Has `gather` include the persistent roots of these regions, until `age` files them again.
    pub fn unfile(&self, regions: impl IntoIterator<Item = RegionIndex>) {
        let cells = &mut self.lists.lock().cells;
        regions.into_iter().for_each(|region| cells.unfile(region));
    }

    /// The regions that have persistent roots filed under them.
    pub fn rooted_regions(&self) -> Vec<RegionIndex> {
        let old = &self.lists.lock().cells.old;
        (0..old.len()).filter(|&region| !old[region].is_empty()).map(RegionIndex::new).collect()
    }

    pub fn count_in(&self, region: RegionIndex) -> usize {
        self.lists.lock().cells.old.get(region.get()).map_or(0, Vec::len)
    }

    /// The objects of one such region's live roots.
    pub fn objects_in(&self, region: RegionIndex) -> Vec<ObjectRef> {
        let cells = &mut self.lists.lock().cells.old[region.get()];
        cells.retain(|cell| !is_dead(cell, 1));
        cells.iter().filter_map(|cell| self.regions.decode(cell.slot().load())).collect()
    }

    /// Sets aside the cells that no longer refer to young objects. Only in a pause.
    pub fn age(&self) {
        let Lists { cells, young_stacks, .. } = &mut *self.lists.lock();
        cells.refile(self.regions);
        young_stacks.retain(|stack| {
            let mut objects = stack.slots().filter_map(|slot| self.regions.decode(slot.load()));
            let young = objects.any(|object| self.regions.state_at(object.address()).any(State::YOUNG));
            stack.young.store(young, Ordering::Relaxed);
            young
        });
    }

    /// Whether a handle has been dropped since the last mark started. It looks at a bounded number.
    pub fn any_dropped(&self) -> bool {
        const MOST: usize = 1 << 16;
        let lists = self.lists.lock();
        lists.cells.iter().take(MOST).any(|cell| is_dead(cell, 1))
            || lists.stacks.iter().take(MOST).any(|stack| is_dead(stack, 1))
    }

    pub fn new_stack(&self) -> Arc<StackCell> {
        let stack = Arc::new(StackCell::new(self.heap));
        push_pruning(&mut self.lists.lock().stacks, Arc::clone(&stack), 1);
        stack
    }

    /// Keeps the root of an object that never moves, under its address.
    pub fn add_fixed(&self, object: ObjectRef, cell: Arc<RootCell>) {
        self.lists.lock().fixed.insert(object, cell);
    }

    pub fn is_fixed(&self, object: ObjectRef) -> bool {
        self.lists.lock().fixed.contains_key(&object)
    }

    pub fn remove_fixed(&self, object: ObjectRef) -> Option<Arc<RootCell>> {
        self.lists.lock().fixed.remove(&object)
    }

    pub fn add_permanent(&self, cell: Arc<RootCell>) {
        self.lists.lock().permanent.push(cell);
    }

    pub fn attach(&self, range: Arc<RangeCell>) {
        self.lists.lock().ranges.push(range);
    }

    pub fn detach(&self, range: &Arc<RangeCell>) {
        self.lists.lock().ranges.retain(|known| !Arc::ptr_eq(known, range));
    }

    pub fn add_source(&self, source: Arc<dyn RootSource>) {
        self.lists.lock().sources.push(source);
    }

    pub fn remove_source(&self, source: *const ()) -> Option<Arc<dyn RootSource>> {
        let sources = &mut self.lists.lock().sources;
        let index = sources.iter().position(|known| std::ptr::addr_eq(Arc::as_ptr(known), source))?;
        Some(sources.swap_remove(index))
    }
}
