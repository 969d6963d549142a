//! Where tracing starts: scopes, root stacks, persistent roots and the embedder's root sources.
//!
//! A handle shares its cell with the heap, and is dead once the heap's is the only share left. So dropping
//! a handle needs no lock, no mutator and no heap. Cells that refer only to old objects are kept apart, and
//! cost a scavenge nothing. So are the [`parts`] of stacks that have not changed.

mod cells;
mod frames;
mod gather;
#[cfg(hosted)]
mod hosted;
mod kind;
mod outside;
mod parts;
mod release;
mod stacks;
mod survey;

use std::collections::{BTreeMap, HashMap};

pub(crate) use cells::RootCell;
use cells::{Cells, ThreadSpare};
pub(crate) use frames::{Frame, Frames};
pub(crate) use gather::{PauseRoots, RootScope, RootSet, StoppedStack};
pub use kind::RootKind;
pub(crate) use outside::RangeCell;
pub use outside::{PartedRootSource, RootSource};
use parts::Parts;
pub(crate) use parts::{MAX_PARTS, PART, PART_OVERHEAD, PartId, PartedCell, Slots};
pub(crate) use stacks::StackHandle;
pub(crate) use survey::RootGroup;

use crate::heap_id::HeapId;
use crate::object::{Address, ObjectRef, Slot};
use crate::space::{RegionIndex, Regions, Side, Space};
use crate::sync::{Arc, Mutex, Ordering, fence};

/// The work that a persistent root is for a pause that moves its object: it is read, updated and filed again.
pub(crate) const ROOT_WORK: usize = 4;

#[inline(always)]
fn slot_of<T>(word: *const T) -> Slot {
    // SAFETY: every caller passes a root word that outlives the pause or the handle that asks.
    unsafe { Slot::at(Address::of(word)) }
}

/// Whether only the heap's share of the cell is left.
fn is_dead<T>(cell: &Arc<T>) -> bool {
    let dead = Arc::strong_count(cell) == 1;
    // Acquire: pairs with the last handle's drop, so that all use of its object comes before any reuse.
    fence(Ordering::Acquire);
    dead
}

/// The roots that one thread has made or changed since the last pause.
#[derive(Default)]
pub(crate) struct RootBuffer {
    cells: Vec<Arc<RootCell>>,
    /// The most cells that it has had.
    most: usize,
    spare: ThreadSpare,
    pub parts: Vec<PartId>,
}

/// What roots held as the running mark began, for the caller to grey.
#[derive(Default)]
#[must_use]
pub(crate) struct Snapshot {
    pub objects: Vec<ObjectRef>,
    pub ambiguous: Vec<usize>,
}

impl Snapshot {
    fn add(&mut self, words: &[usize], conservative: bool) {
        match conservative {
            true => self.ambiguous.extend_from_slice(words),
            // SAFETY: a precise shadow holds the addresses of valid objects.
            false => self.objects.extend(words.iter().map(|&word| unsafe { ObjectRef::at(Address(word)) })),
        }
    }
}

#[derive(Default)]
struct Lists {
    /// The number of the running mark.
    mark: Option<u64>,
    cells: Cells,
    parts: Parts,
    /// By address, each with the number of times that it has been added.
    sources: BTreeMap<usize, (Arc<dyn RootSource>, usize)>,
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

    pub fn adopt(&self, buffer: &mut RootBuffer, snapshot: &mut Snapshot) {
        let Lists { mark, cells, parts, .. } = &mut *self.lists.lock();
        cells.young.extend(std::mem::take(&mut buffer.cells));
        buffer.most = 0;
        parts.list(std::mem::take(&mut buffer.parts).into_iter(), false, *mark, snapshot);
    }

    /// Makes a root of a cell that was not one.
    pub fn add(&self, cell: &Arc<RootCell>) {
        self.lists.lock().cells.file(self.regions, Arc::clone(cell));
    }

    /// Takes out the dead among the next `count` old cells, for `buffer` to reuse.
    pub fn prune(&self, count: usize, buffer: &mut RootBuffer) {
        let Lists { mark, cells, .. } = &mut *self.lists.lock();
        cells.prune(self.regions, *mark, count, &mut buffer.spare);
    }

    /// Has `gather` include the roots that refer into these regions, until `age` files them again. Their remembered
    /// sets are on `side`.
    pub fn unfile(&self, side: Side, regions: &[RegionIndex]) -> Snapshot {
        let (Lists { mark, cells, parts, .. }, mut snapshot) = (&mut *self.lists.lock(), Snapshot::default());
        for &region in regions {
            cells.unfile(region);
            parts.list_referrers(side, region, *mark, &mut snapshot);
        }
        snapshot
    }

    /// The same for all regions, in a full collection.
    pub fn unfile_all(&self) {
        let Lists { cells, parts, .. } = &mut *self.lists.lock();
        (0..cells.old.len() / 2).for_each(|region| cells.unfile(RegionIndex::new(region)));
        parts.list_all();
    }

    /// The cells and the other root slots that evacuating the region would read.
    pub fn count_in(&self, side: Side, region: RegionIndex) -> (usize, usize) {
        let Lists { cells, parts, .. } = &mut *self.lists.lock();
        (cells.of(region).iter().map(Vec::len).sum(), parts.referrer_slots(side, region))
    }

    pub fn has_pins(&self, region: RegionIndex) -> bool {
        self.lists.lock().cells.of(region).last().is_some_and(|pins| !pins.iter().all(is_dead))
    }

    /// For the pause that starts a mark, whose remembered sets are on `side`. Returns the regions that have
    /// persistent roots filed under them.
    pub fn start_mark(&self, side: Side) -> Vec<RegionIndex> {
        let Lists { mark, cells, parts, .. } = &mut *self.lists.lock();
        *mark = Some(release::number_mark());
        parts.start_mark(side);
        let rooted =
            cells.old.chunks(2).enumerate().filter(|(_, lists)| lists.iter().any(|list| !list.is_empty()));
        rooted.map(|(region, _)| RegionIndex::new(region)).collect()
    }

    pub fn end_mark(&self) {
        self.lists.lock().mark = None;
    }

    /// The objects of the persistent roots in one such region.
    pub fn objects_in(&self, region: RegionIndex) -> Vec<ObjectRef> {
        let Lists { mark, cells, .. } = &mut *self.lists.lock();
        cells.objects_in(self.regions, *mark, region)
    }

    /// About `budget` more slots of the settled parts for the running mark, and whether any are left.
    pub fn mark_parts(&self, space: &Space, budget: usize) -> (Snapshot, bool) {
        let (Lists { mark, parts, .. }, mut snapshot) = (&mut *self.lists.lock(), Snapshot::default());
        let more = mark.is_some_and(|mark| parts.mark_some(space, mark, budget, &mut snapshot));
        (snapshot, more)
    }

    /// Sets aside the roots that no longer refer to young objects, and returns the work of the cells that still do.
    /// Only in a pause.
    pub fn age(&self, space: &Space) -> usize {
        let Lists { mark, cells, parts, .. } = &mut *self.lists.lock();
        cells.refile(self.regions, *mark);
        parts.age(space, *mark);
        ROOT_WORK * cells.young.len()
    }

    /// Whether a handle has been dropped since the last mark started. It looks at a bounded number.
    pub fn any_dropped(&self) -> bool {
        const MOST: usize = 1 << 16;
        let lists = self.lists.lock();
        lists.cells.iter().take(MOST).any(is_dead) || lists.parts.any_dropped(MOST)
    }

    pub fn add_parted(&self, slots: Slots) -> (Arc<PartedCell>, Snapshot) {
        let (Lists { mark, parts, .. }, mut snapshot) = (&mut *self.lists.lock(), Snapshot::default());
        (parts.add(self.heap, slots, *mark, &mut snapshot), snapshot)
    }

    pub fn new_stack(&self) -> (StackHandle, Snapshot) {
        let (cell, snapshot) = self.add_parted(Slots::Stack(Default::default()));
        // SAFETY: it is a new stack.
        (unsafe { StackHandle::new(cell) }, snapshot)
    }

    pub fn remove_parted(&self, cell: &PartedCell) -> Snapshot {
        let (Lists { mark, parts, .. }, mut snapshot) = (&mut *self.lists.lock(), Snapshot::default());
        parts.remove(cell, *mark, &mut snapshot);
        snapshot
    }

    /// The number of a part that has changed although its owner did not say so. Only in a pause.
    pub fn find_unannounced(&self, space: &Space) -> Option<usize> {
        self.lists.lock().parts.find_unannounced(space)
    }

    /// What its lists take, apart from the threads' buffers and the stacks' own slots.
    pub fn bytes(&self) -> usize {
        let lists = self.lists.lock();
        let fixed = lists.fixed.capacity() * size_of::<(ObjectRef, Arc<RootCell>)>();
        lists.cells.bytes() + lists.parts.bytes() + lists.ranges.len() * (size_of::<RangeCell>() + 24) + fixed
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
        let ranges = &mut self.lists.lock().ranges;
        range.index.store(ranges.len(), Ordering::Relaxed);
        ranges.push(range);
    }

    pub fn detach(&self, range: &RangeCell) {
        let ranges = &mut self.lists.lock().ranges;
        let index = range.index.load(Ordering::Relaxed);
        ranges.swap_remove(index);
        ranges.get(index).inspect(|moved| moved.index.store(index, Ordering::Relaxed));
    }

    pub fn add_source(&self, source: Arc<dyn RootSource>) {
        self.lists.lock().sources.entry(Arc::as_ptr(&source).addr()).or_insert((source, 0)).1 += 1;
    }

    /// The caller drops the result, since that may run the embedder's code.
    pub fn remove_source(&self, source: *const ()) -> Option<Arc<dyn RootSource>> {
        let sources = &mut self.lists.lock().sources;
        let (found, count) = sources.remove(&source.addr())?;
        sources.extend((count > 1).then(|| (source.addr(), (Arc::clone(&found), count - 1))));
        Some(found)
    }
}
