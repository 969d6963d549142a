//! Where tracing starts: scopes, root stacks, persistent roots and the embedder's root sources.
//!
//! A handle shares its cell with the heap, and is dead once the heap's is the only share left. So dropping
//! a handle needs no lock, no mutator and no heap. Cells that refer only to old objects are kept apart, and
//! cost a scavenge nothing.

mod cells;
mod survey;

use std::cell::{Cell, OnceCell, UnsafeCell};
use std::collections::HashMap;

use super::conservative::ObjectStarts;
use super::mutator::Local;
use super::{HeapId, Inside, MutatorThread, Pause};
use crate::object::{Address, ObjectRef, Slot, Span, Tracer};
use crate::space::{RegionIndex, Regions, State};
use crate::sync::{Arc, AtomicBool, AtomicUsize, Mutex, Ordering, fence};
use cells::Cells;
pub(crate) use cells::RootCell;
pub(crate) use survey::RootGroup;
pub use survey::RootKind;

/// Roots that the embedder keeps in its own memory, such as an interpreter's stack or its globals.
///
/// # Safety
/// Each slot reported holds a valid reference to this heap, or a word that the collector ignores (see
/// [`Slot`]). It stays where it is, and nobody else touches it, until the pause ends. So change such slots
/// only from inside the heap.
///
/// Adding and removing a source are safe. So one that holds references must be kept from code that could add it
/// to another heap, or remove it across a safepoint and add it again.
pub unsafe trait RootSource: Send + Sync + 'static {
    /// Reports every root. It is called in a pause, on any thread, perhaps several times. It must not use
    /// the heap, or wait for a lock that a mutator may hold at a safepoint. A panic aborts the process.
    fn trace(&self, tracer: &mut Tracer<'_>);

    /// What [`inspect`](crate::inspect) calls these roots: by default, the name of the type. It is called under
    /// the same rules as `trace`.
    fn label(&self) -> &str {
        std::any::type_name::<Self>()
    }
}

#[inline(always)]
fn slot_of<T>(word: *const T) -> Slot {
    // SAFETY: every caller passes a root word that outlives the pause or the handle that asks.
    unsafe { Slot::at(Address::of(word)) }
}

/// A growable stack of roots.
pub(crate) struct StackCell {
    words: UnsafeCell<Vec<AtomicUsize>>,
    /// On the list that scavenges scan. Relaxed: it changes hands with the stack.
    young: AtomicBool,
    pub heap: HeapId,
}

// SAFETY: the vector is changed only by its one handle, from inside the heap, so never during a pause.
unsafe impl Sync for StackCell {}

impl StackCell {
    /// # Safety
    /// The caller has stopped the world, or borrows the stack's handle.
    #[inline]
    pub unsafe fn words(&self) -> &[AtomicUsize] {
        // SAFETY: neither can overlap `words_mut`.
        unsafe { &*self.words.get() }
    }

    /// # Safety
    /// The caller has the stack's handle to itself, and `inside` is its heap.
    #[expect(clippy::mut_from_ref)]
    #[inline]
    pub unsafe fn words_mut<'a>(self: &'a Arc<Self>, inside: Inside<'_>) -> &'a mut Vec<AtomicUsize> {
        if !self.young.load(Ordering::Relaxed) {
            self.young.store(true, Ordering::Relaxed);
            inside.with_local(|local| push_pruning(&mut local.stacks, Arc::clone(self), 2));
        }
        // SAFETY: no pause runs while the caller is inside.
        unsafe { &mut *self.words.get() }
    }

    fn slots(&self) -> impl Iterator<Item = Slot> {
        // SAFETY: only a thread that has stopped the world calls this.
        unsafe { self.words() }.iter().map(|word| slot_of(word))
    }
}

/// Outside memory whose words are roots. It changes only from inside the heap, so never during a pause.
pub(crate) struct RangeCell {
    pub words: Mutex<Span>,
    pub conservative: bool,
}

/// The roots of one collection.
pub(crate) struct RootSet {
    /// They stay valid until roots are next gathered, or the pause ends. Some point into `pinned`.
    pub slots: Vec<Slot>,
    /// Objects that must not move.
    pub pinned: PauseRoots,
}

/// Slots for objects that the collector itself holds, so that a pause can treat them as any other roots.
pub(crate) struct PauseRoots(Vec<AtomicUsize>);

impl PauseRoots {
    pub fn new(regions: Regions, objects: impl IntoIterator<Item = ObjectRef>) -> Self {
        Self(objects.into_iter().map(|object| AtomicUsize::new(regions.encode(object))).collect())
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.0.iter().map(|word| slot_of(word))
    }

    /// The objects in order, wherever they are now.
    pub fn objects(&self) -> impl Iterator<Item = ObjectRef> {
        // SAFETY: each slot was made with an object, and a root is never cleared.
        self.slots().map(|slot| unsafe { slot.read().unwrap_unchecked() })
    }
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

const CHUNK: usize = 8;

/// A scope's roots. They never move, so that handles can point straight at them.
#[derive(Default)]
struct Chunk {
    used: Cell<usize>,
    words: [AtomicUsize; CHUNK],
}

/// One scope of local roots, on the native stack.
pub(crate) struct Frame {
    parent: Cell<*const Frame>,
    first: Chunk,
    #[expect(clippy::vec_box, reason = "handles point into the chunks")]
    more: OnceCell<UnsafeCell<Vec<Box<Chunk>>>>,
}

impl Frame {
    /// Runs `body` with a new innermost frame. `thread` is the caller's, and is running.
    #[inline(always)]
    pub fn with<R>(thread: &MutatorThread, body: impl FnOnce(&Self) -> R) -> R {
        struct Unlink<'a>(&'a MutatorThread, &'a Frame);
        impl Drop for Unlink<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                let Self(thread, frame) = *self;
                if std::ptr::eq(thread.frames.get(), frame) && thread.is_running() {
                    thread.frames.set(frame.parent.get());
                } else {
                    frame.unlink_out_of_order(thread);
                }
            }
        }
        let frame = Self { parent: thread.frames.clone(), first: Chunk::default(), more: OnceCell::new() };
        thread.frames.set(&frame);
        let _unlink = Unlink(thread, &frame);
        body(&frame)
    }

    /// For stackful coroutines, whose scopes need not nest.
    #[cold]
    #[inline(never)]
    fn unlink_out_of_order(&self, thread: &MutatorThread) {
        if !thread.is_running() {
            crate::os::abort("a coroutine ended a scope while its mutator was outside the heap");
        }
        // SAFETY: this is the frames' thread, and it is running.
        let inner = unsafe { Self::of(thread) }.find(|inner| std::ptr::eq(inner.parent.get(), self));
        inner.expect("a frame is linked until it ends").parent.set(self.parent.get());
    }

    /// A thread's frames, innermost first.
    ///
    /// # Safety
    /// The caller is that thread while it runs, or has stopped it. No frame ends while the result is in use.
    unsafe fn of(thread: &MutatorThread) -> impl Iterator<Item = &Self> {
        // SAFETY: a frame is linked only while it lives.
        let frame = |link: &Cell<*const Self>| unsafe { link.get().as_ref() };
        std::iter::successors(frame(&thread.frames), move |inner| frame(&inner.parent))
    }

    /// Adds a root that lasts as long as the frame.
    ///
    /// # Safety
    /// The caller is inside the frame's heap, and `word` is fit for a slot of it.
    #[inline(always)]
    pub unsafe fn push(&self, word: usize) -> Slot {
        let chunk = if self.first.used.get() < CHUNK { &self.first } else { self.later_chunk() };
        let slot = slot_of(&chunk.words[chunk.used.replace(chunk.used.get() + 1) % CHUNK]);
        slot.store(word);
        slot
    }

    #[cold]
    fn later_chunk(&self) -> &Chunk {
        // SAFETY: only the frame's thread gets here, while no pause runs.
        let more = unsafe { &mut *self.more.get_or_init(UnsafeCell::default).get() };
        if more.last().is_none_or(|chunk| chunk.used.get() == CHUNK) {
            more.push(Box::default());
        }
        &more[more.len() - 1]
    }

    fn slots(&self) -> impl Iterator<Item = Slot> {
        // SAFETY: only a thread that has stopped the world calls this, so `later_chunk` is not running.
        let more = self.more.get().into_iter().flat_map(|more| unsafe { &*more.get() });
        let chunks = std::iter::once(&self.first).chain(more.map(|chunk| &**chunk));
        chunks.flat_map(|chunk| &chunk.words[..chunk.used.get()]).map(|word| slot_of(word))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RootScope {
    /// Every root that may refer to a young object.
    Young,
    /// Those, and all others but the old persistent ones. `Roots::unfile` makes some of those young.
    Unfiled,
    All,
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

#[derive(Default)]
pub(crate) struct Roots(Mutex<Lists>);

fn is_young(regions: Regions, slot: Slot) -> bool {
    regions.decode(slot.load()).is_some_and(|object| regions.state_at(object.address()).any(State::YOUNG))
}

impl Roots {
    pub(super) fn adopt(&self, local: &mut Local) {
        let mut lists = self.0.lock();
        lists.cells.young.append(&mut local.roots);
        lists.young_stacks.append(&mut local.stacks);
    }

    /// Makes a root of a cell that was not one.
    pub(super) fn add(&self, regions: Regions, cell: &Arc<RootCell>) {
        self.0.lock().cells.file(regions, Arc::clone(cell));
    }

    /// Has `gather` include the persistent roots of these regions, until `age` files them again.
    pub(super) fn unfile(&self, regions: impl IntoIterator<Item = RegionIndex>) {
        let cells = &mut self.0.lock().cells;
        regions.into_iter().for_each(|region| cells.unfile(region));
    }

    /// The regions that have persistent roots filed under them.
    pub(super) fn rooted_regions(&self) -> Vec<RegionIndex> {
        let old = &self.0.lock().cells.old;
        (0..old.len()).filter(|&region| !old[region].is_empty()).map(RegionIndex::new).collect()
    }

    pub(super) fn count_in(&self, region: RegionIndex) -> usize {
        self.0.lock().cells.old.get(region.get()).map_or(0, Vec::len)
    }

    /// The objects of one such region's live roots.
    pub(super) fn objects_in(&self, regions: Regions, region: RegionIndex) -> Vec<ObjectRef> {
        let cells = &mut self.0.lock().cells.old[region.get()];
        cells.retain(|cell| !is_dead(cell, 1));
        cells.iter().filter_map(|cell| regions.decode(cell.slot().load())).collect()
    }

    /// `ambiguous` are further words to treat conservatively.
    pub fn gather(&self, pause: &Pause<'_>, scope: RootScope, ambiguous: &[Slot]) -> RootSet {
        let (lists, space) = (&mut *self.0.lock(), &pause.gc.space);
        let (mut slots, mut pinned) = (Vec::new(), Vec::new());
        let mut words: Vec<_> = ambiguous.iter().map(|slot| slot.load()).collect();
        for thread in pause.threads() {
            // SAFETY: this thread leads the pause.
            unsafe { Frame::of(thread) }.flat_map(Frame::slots).for_each(|slot| slots.push(slot));
            // SAFETY: this thread leads the pause.
            words.extend(&unsafe { thread.local() }.stack_words);
        }
        let mut gather_cells = |cells: &mut Vec<Arc<RootCell>>| {
            cells.retain(|cell| !is_dead(cell, 1));
            for cell in cells {
                match cell.pins {
                    true => pinned.extend(space.memory.regions.decode(cell.slot().load())),
                    false => slots.push(cell.slot()),
                }
            }
        };
        gather_cells(&mut lists.cells.young);
        lists.young_stacks.retain(|stack| !is_dead(stack, 2));
        if scope != RootScope::Young {
            gather_cells(&mut lists.cells.old_pins);
            lists.stacks.retain(|stack| !is_dead(stack, 1));
        }
        if scope == RootScope::All {
            lists.cells.old.iter_mut().for_each(gather_cells);
        }
        for stack in if scope == RootScope::Young { &lists.young_stacks } else { &lists.stacks } {
            slots.extend(stack.slots());
        }
        for source in &lists.sources {
            source.trace(&mut Tracer::new(&mut |slot| slots.push(slot)));
        }
        for range in &lists.ranges {
            // SAFETY: whoever attached the range vouches for it.
            let range_slots = unsafe { range.words.lock().slots() };
            if range.conservative {
                words.extend(range_slots.map(Slot::load))
            } else {
                slots.extend(range_slots)
            }
        }
        let generations = if scope == RootScope::Young { State::YOUNG } else { State::YOUNG | State::OLD };
        let mut starts = ObjectStarts::default();
        pinned.extend(words.into_iter().filter_map(|word| starts.resolve(space, word, generations)));
        let pinned = PauseRoots::new(space.memory.regions, pinned);
        slots.extend(pinned.slots());
        RootSet { slots, pinned }
    }

    /// Sets aside the cells that no longer refer to young objects. Only in a pause.
    pub fn age(&self, regions: Regions) {
        let Lists { cells, young_stacks, .. } = &mut *self.0.lock();
        cells.refile(regions);
        young_stacks.retain(|stack| {
            let young = stack.slots().any(|slot| is_young(regions, slot));
            stack.young.store(young, Ordering::Relaxed);
            young
        });
    }

    /// Whether a handle has been dropped since the last mark started. It looks at a bounded number.
    pub fn any_dropped(&self) -> bool {
        const MOST: usize = 1 << 16;
        let lists = self.0.lock();
        lists.cells.iter().take(MOST).any(|cell| is_dead(cell, 1))
            || lists.stacks.iter().take(MOST).any(|stack| is_dead(stack, 1))
    }
}

impl Inside<'_> {
    pub fn new_root(self, object: ObjectRef, pins: bool) -> Arc<RootCell> {
        let cell = RootCell::new(self.gc, object, pins);
        self.with_local(|local| push_pruning(&mut local.roots, Arc::clone(&cell), 1));
        cell
    }

    pub fn new_root_stack(self) -> Arc<StackCell> {
        let stack = Arc::new(StackCell {
            words: UnsafeCell::default(),
            young: AtomicBool::new(false),
            heap: self.gc.id,
        });
        push_pruning(&mut self.gc.roots.0.lock().stacks, Arc::clone(&stack), 1);
        stack
    }

    /// Roots an object that never moves, under its address.
    pub fn add_fixed(self, object: ObjectRef) {
        let cell = self.new_root(object, false);
        self.gc.roots.0.lock().fixed.insert(object, cell);
    }

    pub fn add_permanent(self, object: ObjectRef) {
        let cell = self.new_root(object, false);
        self.gc.roots.0.lock().permanent.push(cell);
    }

    pub fn is_fixed(self, object: ObjectRef) -> bool {
        self.gc.roots.0.lock().fixed.contains_key(&object)
    }

    pub fn remove_fixed(self, object: ObjectRef) -> bool {
        let cell = self.gc.roots.0.lock().fixed.remove(&object);
        // The embedder reads a fixed object without its cell.
        cell.inspect(|cell| _ = cell.read(self)).is_some()
    }

    pub fn attach(self, range: Arc<RangeCell>) {
        self.gc.roots.0.lock().ranges.push(range);
    }

    pub fn detach(self, range: &Arc<RangeCell>) {
        self.gc.roots.0.lock().ranges.retain(|known| !Arc::ptr_eq(known, range));
    }

    // Sources come and go only from inside the heap, so never while a pause is using their slots.

    pub fn add_root_source(self, source: Arc<dyn RootSource>) {
        self.gc.roots.0.lock().sources.push(source);
    }

    pub fn remove_root_source(self, source: *const ()) -> Option<Arc<dyn RootSource>> {
        let sources = &mut self.gc.roots.0.lock().sources;
        let index = sources.iter().position(|known| std::ptr::addr_eq(Arc::as_ptr(known), source))?;
        Some(sources.swap_remove(index))
    }
}
