//! The one enumeration of roots, and the set that a collection makes of it.

use super::cells::{CellList, is_gone};
use super::{Frames, Lists, PartedCell, RangeCell, RootCell, RootSource, Roots, is_dead, slot_of};
use crate::collect::trace::ObjectStarts;
use crate::object::{ObjectRef, Slot, Tracer};
use crate::space::{Regions, Space, State};
use crate::sync::{Arc, AtomicUsize};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RootScope {
    /// Every root that may refer to a young object.
    Young,
    /// Those, and the old objects that they refer to as well. `Roots::unfile` adds to them.
    Unfiled,
    All,
}

/// The roots on the native stack of a thread that is stopped.
pub(crate) struct StoppedStack<'a> {
    frames: &'a Frames,
    words: &'a [usize],
}

impl<'a> StoppedStack<'a> {
    /// `words` are those that are scanned conservatively.
    ///
    /// # Safety
    /// The thread stays stopped for as long as the result lives, or is the caller and ends no scope meanwhile.
    pub unsafe fn new(frames: &'a Frames, words: &'a [usize]) -> Self {
        Self { frames, words }
    }
}

/// What holds a root.
#[derive(Clone, Copy)]
pub(super) enum Owner<'a> {
    /// A scope or the native stack of the thread with this index.
    Scope(usize),
    NativeStack(usize),
    Cell(&'a Arc<RootCell>),
    Parted(&'a Arc<PartedCell>),
    Source(&'a dyn RootSource),
    Range(&'a Arc<RangeCell>),
}

pub(super) trait RootVisitor {
    /// Comes before the roots that `owner` holds.
    fn begin(&mut self, _owner: Owner<'_>) {}

    fn precise(&mut self, slot: Slot);

    fn pinned(&mut self, slot: Slot);

    fn ambiguous(&mut self, word: usize);
}

impl Lists {
    /// Visits the roots of `scope`, and drops those whose handles are gone. The world is stopped, and the threads'
    /// new roots have been adopted.
    pub(super) fn visit<'a>(
        &mut self,
        regions: Regions,
        threads: impl Iterator<Item = StoppedStack<'a>>,
        scope: RootScope,
        visitor: &mut impl RootVisitor,
    ) {
        for (index, thread) in threads.enumerate() {
            visitor.begin(Owner::Scope(index));
            // SAFETY: the thread is stopped.
            unsafe { thread.frames.iter() }
                .flat_map(|frame| frame.slots())
                .for_each(|slot| visitor.precise(slot));
            visitor.begin(Owner::NativeStack(index));
            thread.words.iter().for_each(|&word| visitor.ambiguous(word));
        }
        let mut visit_cells = |cells: &mut CellList| {
            self.cells.spare.take_from(cells, |cell| is_gone(regions, self.mark, cell));
            // One that is kept only for the running mark is no root to those who look.
            for cell in cells.iter().filter(|cell| scope != RootScope::All || !is_dead(cell)) {
                visitor.begin(Owner::Cell(cell));
                if cell.pins() { visitor.pinned(cell.slot()) } else { visitor.precise(cell.slot()) }
            }
        };
        visit_cells(&mut self.cells.young);
        if scope == RootScope::All {
            self.cells.old.iter_mut().for_each(visit_cells);
        }
        self.parts.visit(
            scope == RootScope::All,
            visitor,
            |visitor, cell| visitor.begin(Owner::Parted(cell)),
            |visitor, slot, conservative| {
                if conservative { visitor.ambiguous(slot.load()) } else { visitor.precise(slot) }
            },
        );
        for (source, _) in self.sources.values() {
            visitor.begin(Owner::Source(&**source));
            let mut interior = Vec::new();
            source.trace(&mut Tracer::new(&mut |slot| visitor.precise(slot)).with_interior(&mut interior));
            interior.into_iter().for_each(|address| visitor.ambiguous(address));
        }
        for range in &self.ranges {
            visitor.begin(Owner::Range(range));
            // SAFETY: whoever attached the range vouches for it.
            for slot in unsafe { range.words.lock().slots() } {
                if range.conservative { visitor.ambiguous(slot.load()) } else { visitor.precise(slot) }
            }
        }
    }
}

/// The roots of one collection.
pub(crate) struct RootSet {
    /// They stay valid until roots are next gathered, or the pause ends. Some point into `pinned`.
    pub slots: Vec<Slot>,
    /// Objects that must not move.
    pub pinned: PauseRoots,
    /// A host's other roots, which it gives by value. Some slots point into these too.
    pub held: PauseRoots,
    /// The roots that were read to find these.
    pub read: usize,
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

struct Gatherer<'a> {
    space: &'a Space,
    only_young: bool,
    read: usize,
    starts: ObjectStarts,
    slots: Vec<Slot>,
    pinned: Vec<ObjectRef>,
}

impl RootVisitor for Gatherer<'_> {
    #[inline]
    fn precise(&mut self, slot: Slot) {
        let regions = self.space.memory.regions;
        let is_wanted =
            |object: ObjectRef| !self.only_young || regions.state_at(object.address()).any(State::YOUNG);
        self.read += 1;
        if regions.decode(slot.load()).is_some_and(is_wanted) {
            self.slots.push(slot);
        }
    }

    fn pinned(&mut self, slot: Slot) {
        self.pinned.extend(self.space.memory.regions.decode(slot.load()));
    }

    fn ambiguous(&mut self, word: usize) {
        let generations = if self.only_young { State::YOUNG } else { State::YOUNG | State::OLD };
        self.pinned.extend(self.starts.resolve(self.space, word, generations));
    }
}

struct PreciseSlots<F>(F);

impl<F: FnMut(Slot)> RootVisitor for PreciseSlots<F> {
    fn precise(&mut self, slot: Slot) {
        self.0(slot);
    }

    fn pinned(&mut self, _: Slot) {}

    fn ambiguous(&mut self, _: usize) {}
}

impl Roots {
    /// Shows each precise root outside the threads' scopes, whatever it holds, as its owner reports it.
    pub fn for_each_slot(&self, show: impl FnMut(Slot)) {
        self.lists.lock().visit(self.regions, std::iter::empty(), RootScope::All, &mut PreciseSlots(show));
    }

    /// `ambiguous` are further words to treat conservatively.
    pub fn gather<'a>(
        &self,
        space: &Space,
        threads: impl Iterator<Item = StoppedStack<'a>>,
        scope: RootScope,
        ambiguous: &[Slot],
    ) -> RootSet {
        let mut gatherer = Gatherer {
            space,
            only_young: scope == RootScope::Young,
            read: 0,
            starts: ObjectStarts::default(),
            slots: Vec::new(),
            pinned: Vec::new(),
        };
        ambiguous.iter().for_each(|word| gatherer.ambiguous(word.load()));
        self.lists.lock().visit(self.regions, threads, scope, &mut gatherer);
        let (mut slots, pinned) = (gatherer.slots, PauseRoots::new(self.regions, gatherer.pinned));
        slots.extend(pinned.slots());
        RootSet { read: gatherer.read + pinned.0.len(), slots, pinned, held: PauseRoots(Vec::new()) }
    }
}
