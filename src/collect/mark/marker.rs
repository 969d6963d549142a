//! Tri-colour marking, for slices beside the mutators and for pauses alike.
//!
//! A grey object is one on a stack. [`Blocks`] marks it only when it is popped, and then marks
//! all its words. So the map alone gives each region's live bytes and holes, and tells whether
//! any slot's holder is marked. Two markers may blacken one object at once, which only repeats work.

use super::Marking;
use super::stack::MarkStack;
use super::types::TypeSearch;
use crate::collect::roots::Snapshot;
use crate::collect::trace::{BlockTracer, Blocks, ObjectStarts, SlotRange, hold_region};
use crate::collect::weak::{Discovered, Liveness};
use crate::object::{Address, ObjectRef, ReferenceObject, Slot, Span, Special, WORD};
use crate::space::{Bitmap, PendingMarks, Recorder, RegionIndex, Regions, State};
use crate::threads::Worker;

/// Elements in one step.
const QUANTUM: usize = 256;
/// Slots of settled roots that are taken at a time.
const ROOT_QUANTUM: usize = 1024;

pub(crate) enum Grey {
    Objects(Vec<ObjectRef>),
    /// The unscanned part of a marked array.
    Elements(SlotRange<ObjectRef>),
    /// The persistent roots of a region.
    Roots(RegionIndex),
    /// The settled parts of root stacks and the like, from where the last slice left off.
    Parts,
    /// Words that may point into objects.
    Ambiguous(Vec<usize>),
    /// Whatever is in the overflow set.
    Overflow,
    /// Pages whose marked objects a host has stored to.
    #[cfg(hosted)]
    Written(Vec<Address>),
}

impl Grey {
    pub fn of(Snapshot { objects, ambiguous }: Snapshot) -> impl Iterator<Item = Self> {
        let objects = (!objects.is_empty()).then_some(Self::Objects(objects));
        objects.into_iter().chain((!ambiguous.is_empty()).then_some(Self::Ambiguous(ambiguous)))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Objects(objects) => objects.len(),
            _ => 1,
        }
    }

    pub fn objects(&mut self) -> &mut [ObjectRef] {
        match self {
            Self::Objects(objects) => objects,
            Self::Elements(elements) => std::slice::from_mut(&mut elements.source),
            _ => &mut [],
        }
    }
}

pub(crate) struct Marker<'a> {
    parts: Marking<'a>,
    regions: Regions,
    marks: Bitmap,
    /// Empty between steps.
    pending: PendingMarks,
    blocks: Blocks,
    /// The regions whose objects are marked.
    traced: State,
    recorder: Recorder<'a>,
    stack: MarkStack<'a>,
    arrays: Vec<SlotRange<ObjectRef>>,
    /// Objects marked, and a fraction for each element scanned.
    pub work: usize,
    pub bytes: usize,
    /// See [`Marked::rounding`](crate::policy::Marked::rounding).
    pub rounding: usize,
    pub discovered: Discovered,
    /// In a full collection, the objects that conservative objects point into.
    pub pinned: Vec<ObjectRef>,
    starts: ObjectStarts,
    types: Option<TypeSearch<'a>>,
}

impl<'a> Marker<'a> {
    /// Marks old objects, and builds the next remembered sets.
    pub fn global(parts: Marking<'a>, discovered: Discovered) -> Self {
        Self::new(parts, discovered, State::OLD, true)
    }

    /// Marks young objects too, for a full collection.
    pub fn full(parts: Marking<'a>, discovered: Discovered) -> Self {
        Self::new(parts, discovered, State::OLD | State::YOUNG, false)
    }

    fn new(parts: Marking<'a>, discovered: Discovered, traced: State, record: bool) -> Self {
        let (space, memory) = (parts.space, &parts.space.memory);
        Self {
            parts,
            discovered,
            pinned: Vec::new(),
            starts: ObjectStarts::default(),
            types: parts.state.types.search(),
            regions: memory.regions,
            marks: memory.next_marks(),
            pending: PendingMarks::new(memory.next_marks()),
            blocks: Blocks::new(memory.regions),
            traced,
            recorder: Recorder::new(&space.remembered, memory, false, record),
            stack: MarkStack::new(&parts.state.overflow),
            arrays: Vec::new(),
            work: 0,
            bytes: 0,
            rounding: 0,
        }
    }

    fn scan_elements(&mut self, array: ObjectRef, range: std::ops::Range<usize>) {
        self.work += range.len().div_ceil(4);
        if array.descriptor().special != Special::Conservative {
            return array.visit_elements(range, |slot| self.visit(slot));
        }
        let words = Span::new(array.ambiguous_words().start + range.start * WORD, range.len() * WORD);
        let Marking { space, state, .. } = self.parts;
        // SAFETY: they are words of the object.
        for word in unsafe { words.slots() }.map(Slot::load) {
            if self.traced.any(State::YOUNG) {
                let hit = self.starts.resolve(space, word, self.traced);
                self.pinned.extend(hit);
                self.stack.extend(hit);
            } else {
                hold_region(space, word);
                self.stack.extend(state.resolve_unmarked(space, word));
            }
        }
    }

    fn scan_container(&mut self, container: ObjectRef) {
        let (space, traced, mut slots) = (self.parts.space, self.traced, 0_usize);
        let mut scan = || {
            self.recorder.record_container(container, true, |target, state| {
                slots += 1;
                if state.any(traced) && !self.marks.get(target.address()) {
                    self.stack.push(target);
                }
            });
        };
        // A full collection has the world to itself, and meets young containers, which are never clean.
        if traced.any(State::YOUNG) {
            scan();
        } else {
            space.containers.read_if_clean(space.memory.log_bits, container, scan);
        }
        self.work += slots.div_ceil(4);
    }

    /// Gives up all that is still grey.
    pub fn surrender(&mut self) -> impl Iterator<Item = Grey> {
        let (objects, overflowed) = self.stack.take();
        let objects = overflowed.then_some(Grey::Overflow).into_iter().chain(objects.map(Grey::Objects));
        self.arrays.drain(..).map(Grey::Elements).chain(objects)
    }
}

impl BlockTracer for Marker<'_> {
    #[inline(always)]
    fn pop(&mut self) -> Option<ObjectRef> {
        self.stack.pop()
    }

    #[inline(always)]
    fn visit(&mut self, slot: Slot) {
        let Some(target) = self.regions.decode(slot.load()) else { return };
        let state = self.regions.state_at(target.address());
        if state.any(self.traced) {
            self.recorder.record_marked(slot, target, state);
            if !self.marks.get(target.address()) {
                self.stack.push(target);
            }
        }
    }

    #[inline(always)]
    fn found(&mut self, object: ObjectRef) {
        if self.discovered.watching {
            std::hint::cold_path();
            self.discovered.reached.push(object);
        }
        if let Some(types) = &mut self.types {
            std::hint::cold_path();
            types.meet(object);
        }
    }

    #[inline(never)]
    fn scan_irregular(&mut self, object: ObjectRef) {
        #[cfg(hosted)]
        object.descriptor().note_reached();
        let range = match object.descriptor().special {
            Special::None => object.visit_fields(object.descriptor(), |slot| self.visit(slot)),
            Special::Container => return self.scan_container(object),
            Special::Conservative => 0..object.ambiguous_words().len() / WORD,
            // References are counted, so of two markers that race for one, only one goes on.
            _ if !self.marks.test_and_set(object.address()) => return,
            _ => {
                // SAFETY: the other kinds are references.
                let strong = self.discovered.add(self.regions, unsafe { ReferenceObject::new(object) });
                return strong.for_each(|slot| self.visit(slot));
            }
        };
        if range.len() > QUANTUM / 8 && !fault!(MarkStack) && self.arrays.try_reserve(1).is_ok() {
            self.arrays.push(SlotRange::new(object, range));
        } else {
            self.scan_elements(object, range);
        }
    }

    #[inline(never)]
    fn overhang(&mut self, object: Span) -> bool {
        // A hash word can take a small object past the limit, so the state decides.
        let large =
            object.len() > self.regions.max_small() && self.regions.state_at(object.start).any(State::LARGE);
        if self.regions.is_medium(object.len()) && object.len() <= self.regions.max_small() {
            self.rounding += self.regions.rounding(object.len());
        }
        if !large {
            self.pending.set_overhang(object);
        }
        !large
    }

    #[inline(always)]
    fn mark(&mut self, block: Address, bits: u64) {
        delay!(Blacken);
        self.pending.set(block, bits);
    }

    #[inline(always)]
    fn marked(&self, block: Address) -> u64 {
        self.pending.word(block)
    }
}

impl Liveness for Marker<'_> {
    fn survivor(&self, object: ObjectRef) -> Option<ObjectRef> {
        let collected = self.regions.state_at(object.address()).any(self.traced);
        (!collected || self.marks.get(object.address())).then_some(object)
    }

    fn keep(&mut self, holder: Option<ObjectRef>, slot: Slot) {
        match holder {
            Some(_) => self.visit(slot),
            None => self.stack.extend(self.regions.decode(slot.load())),
        }
    }

    fn reach(&mut self, object: ObjectRef) {
        self.stack.push(object);
    }

    fn discovered(&mut self) -> &mut Discovered {
        &mut self.discovered
    }

    fn traced_bytes(&self) -> usize {
        self.bytes
    }
}

impl Worker for Marker<'_> {
    type Task = Grey;
    const PHASE: &'static str = "mark";

    fn accept(&mut self, task: Grey) {
        match task {
            Grey::Objects(objects) => self.stack.append(objects),
            Grey::Overflow => self.stack.adopt_overflow(),
            #[cfg(hosted)]
            Grey::Written(pages) => {
                self.work += super::incremental::rescan(self.parts.space, &pages, |it| self.stack.push(it));
            }
            Grey::Elements(elements) => self.arrays.push(elements),
            Grey::Roots(region) => self.stack.extend(self.parts.roots.objects_in(region)),
            Grey::Parts => {
                let (snapshot, more) = self.parts.roots.mark_parts(self.parts.space, ROOT_QUANTUM);
                self.parts.state.push_grey(more.then_some(Grey::Parts));
                self.work += ROOT_QUANTUM / 4;
                Grey::of(snapshot).for_each(|grey| self.accept(grey));
            }
            Grey::Ambiguous(words) => {
                let Marking { space, state, .. } = self.parts;
                self.stack.extend(words.into_iter().filter_map(|word| state.resolve_unmarked(space, word)));
            }
        }
    }

    fn step(&mut self) -> bool {
        if self.stack.is_empty() {
            let front = self.arrays.last_mut().and_then(|elements| elements.split_front(QUANTUM));
            let Some(elements) = front.or_else(|| self.arrays.pop()) else { return false };
            self.scan_elements(elements.source, elements.indices);
        }
        let mut blocks = self.blocks;
        let traced = blocks.trace(self);
        self.blocks = blocks;
        self.pending.flush();
        self.work += traced.objects;
        self.bytes += traced.bytes;
        true
    }

    fn split(&mut self) -> Option<Grey> {
        if let Some(half) = self.arrays.first_mut().and_then(|elements| elements.split_half(QUANTUM)) {
            return Some(Grey::Elements(half));
        }
        if self.arrays.len() > 1 {
            return Some(Grey::Elements(self.arrays.swap_remove(0)));
        }
        self.stack.split().map(Grey::Objects)
    }

    fn set_shared(&mut self, _: bool) {}
}
