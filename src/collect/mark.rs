//! Tri-colour marking, for slices beside the mutators and for pauses alike.
//!
//! A grey object is one on a stack. It is tested and marked only when popped, after a prefetch, and then
//! all its words are marked. So the map alone gives each region's live bytes and holes, and tells whether
//! any slot's holder is marked. Two markers may blacken one object at once, which only repeats work.

use std::ops::Range;

use crate::object::{Address, ObjectRef, Slot};
use crate::space::{Bitmap, Recorder, Regions, Space, State};
use crate::threads::Worker;

/// Objects or elements in one step.
const QUANTUM: usize = 256;
/// Objects between a prefetch and its use.
const WINDOW: usize = 8;

pub(crate) enum Grey {
    Objects(Vec<ObjectRef>),
    /// The unscanned part of a marked array.
    Elements(ObjectRef, Range<usize>),
}

impl Grey {
    pub fn len(&self) -> usize {
        match self {
            Self::Objects(objects) => objects.len(),
            Self::Elements(..) => 1,
        }
    }

    /// Its references, as slots that last until it is moved or changed.
    pub fn visit(&mut self, mut visit: impl FnMut(Slot)) {
        let objects = match self {
            Self::Objects(objects) => objects,
            Self::Elements(array, _) => std::slice::from_mut(array),
        };
        // SAFETY: an `ObjectRef` is one word that holds a reference.
        objects.iter_mut().for_each(|object| visit(unsafe { Slot::at(Address::of(&raw mut *object)) }));
    }
}

/// Removes the upper half of a range that is longer than two `quantum`s.
pub(super) fn split_range(range: &mut Range<usize>, quantum: usize) -> Option<Range<usize>> {
    let middle = range.start + range.len() / 2;
    (range.len() > 2 * quantum).then(|| middle..std::mem::replace(&mut range.end, middle))
}

pub(super) struct Marker<'a> {
    regions: Regions,
    marks: Bitmap,
    /// The regions whose objects are marked.
    traced: State,
    recorder: Recorder<'a>,
    stack: Vec<ObjectRef>,
    arrays: Vec<(ObjectRef, Range<usize>)>,
    /// Objects marked, and a fraction for each element scanned.
    pub work: usize,
    pub bytes: usize,
}

impl<'a> Marker<'a> {
    /// Marks old objects, and builds the next remembered sets.
    pub fn global(space: &'a Space) -> Self {
        Self::new(space, State::OLD, true)
    }

    /// Marks young objects too, for a full collection.
    pub fn full(space: &'a Space) -> Self {
        Self::new(space, State::OLD | State::YOUNG, false)
    }

    fn new(space: &'a Space, traced: State, record: bool) -> Self {
        let memory = &space.memory;
        Self {
            regions: memory.regions,
            marks: memory.next_marks(),
            traced,
            recorder: Recorder::new(&space.remembered, memory, false, record),
            stack: Vec::new(),
            arrays: Vec::new(),
            work: 0,
            bytes: 0,
        }
    }

    #[inline(always)]
    fn visit(&mut self, slot: Slot) {
        let Some(target) = self.regions.decode(slot.load()) else { return };
        let state = self.regions.state_at(target.address());
        if state.any(self.traced) {
            self.recorder.record(slot, target, state, true);
            if !self.marks.get(target.address()) {
                self.stack.push(target);
            }
        }
    }

    #[inline(always)]
    fn blacken(&mut self, object: ObjectRef) {
        if self.marks.get(object.address()) {
            return;
        }
        let (span, descriptor) = (object.span(), object.descriptor());
        // A hash word can take a small object past the limit, so the state decides.
        if span.len() > self.regions.max_small() && self.regions.state_at(span.start).any(State::LARGE) {
            self.marks.set(span.start);
        } else {
            self.marks.set_span(span);
        }
        self.work += 1;
        self.bytes += span.len();
        if descriptor.irregular {
            self.scan_irregular(object);
        } else {
            object.visit_simple(descriptor, |slot| self.visit(slot));
        }
    }

    #[inline(never)]
    fn scan_irregular(&mut self, object: ObjectRef) {
        let range = object.visit_fields(object.descriptor(), |slot| self.visit(slot));
        if range.len() > QUANTUM / 8 {
            self.arrays.push((object, range));
        } else {
            self.scan_elements(object, range);
        }
    }

    fn scan_elements(&mut self, array: ObjectRef, range: Range<usize>) {
        self.work += range.len().div_ceil(4);
        array.visit_elements(range, |slot| self.visit(slot));
    }

    /// Gives up all that is still grey.
    pub fn surrender(&mut self) -> impl Iterator<Item = Grey> {
        let objects = (!self.stack.is_empty()).then(|| Grey::Objects(std::mem::take(&mut self.stack)));
        self.arrays.drain(..).map(|(array, range)| Grey::Elements(array, range)).chain(objects)
    }
}

impl Worker for Marker<'_> {
    type Task = Grey;
    const PHASE: &'static str = "mark";

    fn accept(&mut self, task: Grey) {
        match task {
            Grey::Objects(objects) if self.stack.is_empty() => self.stack = objects,
            Grey::Objects(objects) => self.stack.extend(objects),
            Grey::Elements(array, range) => self.arrays.push((array, range)),
        }
    }

    fn step(&mut self) -> bool {
        if self.stack.is_empty() {
            let Some((array, range)) = self.arrays.pop() else { return false };
            let end = range.end.min(range.start + QUANTUM);
            if end < range.end {
                self.arrays.push((array, end..range.end));
            }
            self.scan_elements(array, range.start..end);
        }
        let mut window = [None; WINDOW];
        let (mut taken, mut done) = (0, 0);
        loop {
            while taken - done < WINDOW
                && taken < QUANTUM
                && let Some(object) = self.stack.pop()
            {
                object.address().prefetch();
                window[taken % WINDOW] = Some(object);
                taken += 1;
            }
            let Some(object) = window[done % WINDOW].take() else { return true };
            done += 1;
            self.blacken(object);
        }
    }

    fn split(&mut self) -> Option<Grey> {
        if let Some((array, range)) = self.arrays.first_mut()
            && let Some(half) = split_range(range, QUANTUM)
        {
            return Some(Grey::Elements(*array, half));
        }
        if self.arrays.len() > 1 {
            let (array, range) = self.arrays.swap_remove(0);
            return Some(Grey::Elements(array, range));
        }
        // The bottom of the stack is nearest the roots, so it leads to the most work.
        let half = self.stack.len() / 2;
        (half > 1).then(|| Grey::Objects(self.stack.drain(..half).collect()))
    }

    fn set_shared(&mut self, _: bool) {}
}
