//! The field-logging write barrier, past its inline test, and the log that it feeds.
//!
//! The log is the old-to-young remembered set, and the feed for the inter-region sets. While a mark runs,
//! the barrier also keeps each slot's first overwritten value, which preserves the mark's snapshot.

use super::mark::Grey;
use super::{Collector, Inside, Phase};
use crate::object::{ObjectRef, Slot, Span, WORD};
use crate::space::{Memory, State, Usage};
use crate::sync::{AtomicBool, AtomicUsize, Mutex, Ordering};

/// Entries that a thread logs for each look at shared state.
pub(super) const BATCH: usize = 256;
/// A bulk store of more slots is logged as one span. Fewer are logged singly, so that repeats are free.
const SHORT_RUN: usize = 128;

/// Old slots that were written without being logged one by one.
#[derive(Clone, Copy)]
pub(crate) enum Dirty {
    Slots(Span),
    Object(ObjectRef),
}

impl Dirty {
    /// An upper bound.
    pub fn slot_count(self) -> usize {
        match self {
            Self::Slots(span) => span.len() / WORD,
            Self::Object(object) => object.size() / WORD,
        }
    }

    pub fn visit(self, visit: impl FnMut(Slot)) {
        match self {
            // SAFETY: `store_all` made it from slots.
            Self::Slots(span) => unsafe { span.slots() }.for_each(visit),
            Self::Object(object) => object.visit_slots(visit),
        }
    }
}

/// The old slots that may refer to young objects.
#[derive(Default)]
pub(crate) struct Remembered {
    /// Exactly the disarmed slots, unless the log has overflowed.
    pub slots: Vec<Slot>,
    pub dirty: Vec<Dirty>,
    /// Words of conservative objects, which `take` moves here from the other two.
    pub ambiguous: Vec<Slot>,
}

impl Remembered {
    pub fn len(&self) -> usize {
        self.slots.len()
            + self.ambiguous.len()
            + self.dirty.iter().map(|dirty| dirty.slot_count()).sum::<usize>()
    }
}

/// The counters are relaxed: they steer, or are read after the safepoint handshake.
pub(crate) struct BarrierLog {
    /// What pauses have taken from the threads or kept from before.
    pub remembered: Mutex<Remembered>,
    /// Work logged since the nursery was last emptied, in entries.
    length: AtomicUsize,
    /// The length that asks for a scavenge.
    limit: AtomicUsize,
    /// The most slots that one list holds, which bounds its memory when no safepoint comes.
    capacity: usize,
    /// Some disarmed slots are on no list.
    overflowed: AtomicBool,
    /// A conservative object has been allocated.
    pub(super) any_ambiguous: AtomicBool,
}

impl BarrierLog {
    pub fn new(heap_limit: usize) -> Self {
        Self {
            remembered: Mutex::default(),
            length: AtomicUsize::new(0),
            limit: AtomicUsize::new(0),
            capacity: heap_limit / 32 / WORD,
            overflowed: AtomicBool::new(false),
            any_ambiguous: AtomicBool::new(false),
        }
    }

    pub fn is_long(&self) -> bool {
        self.length.load(Ordering::Relaxed) >= self.limit.load(Ordering::Relaxed)
    }

    pub fn set_limit(&self, entries: usize) {
        self.limit.store(entries.clamp(BATCH, self.capacity / 2), Ordering::Relaxed);
    }

    pub fn has_overflowed(&self) -> bool {
        self.overflowed.load(Ordering::Relaxed)
    }

    /// Empties the log, and arms its slots again. Only in a pause.
    pub fn take(&self, memory: &Memory) -> Remembered {
        let mut remembered = std::mem::take(&mut *self.remembered.lock());
        self.length.store(0, Ordering::Relaxed);
        if self.overflowed.swap(false, Ordering::Relaxed) {
            rare!(LogRebuilt);
            remembered.slots = disarmed_slots(memory);
        }
        // In a pass of its own, where the misses overlap and no atomic waits for a copy's stores.
        for (index, slot) in remembered.slots.iter().enumerate() {
            if let Some(later) = remembered.slots.get(index + 24) {
                memory.log_bits.word_address(later.address()).prefetch();
            }
            memory.log_bits.set_alone(slot.address());
        }
        if self.any_ambiguous.load(Ordering::Relaxed) {
            let Remembered { slots, dirty, ambiguous } = &mut remembered;
            let is_ambiguous = |address| memory.regions.usage_at(address) == Usage::Conservative;
            ambiguous.extend(slots.extract_if(.., |slot| is_ambiguous(slot.address())));
            dirty.retain(|dirty| {
                let words = match *dirty {
                    Dirty::Slots(span) => span,
                    Dirty::Object(object) => object.ambiguous_words(),
                };
                let conservative = !words.is_empty() && is_ambiguous(words.start);
                if conservative {
                    // SAFETY: any word of a conservative object is as good as a slot.
                    ambiguous.extend(
                        unsafe { words.slots() }.filter(|word| memory.regions.contain(word.load()).is_some()),
                    );
                }
                !conservative
            });
        }
        remembered
    }

    /// Disarms `slots`, which refer to survivors, and keeps them for the next pause. They need no snapshot
    /// value, since a mark never traces young objects. Returns whether that overflowed the log.
    pub fn keep(&self, memory: &Memory, mut slots: Vec<Slot>) -> bool {
        slots.retain(|&slot| memory.log_bits.disarm(slot).is_some());
        let overflowed = slots.len() > self.capacity || fault!(BarrierLog);
        self.overflowed.store(overflowed, Ordering::Relaxed);
        self.remembered.lock().slots = if overflowed { Vec::new() } else { slots };
        overflowed
    }
}

/// Rebuilds an overflowed log. Every word of a valid old object is armed unless it is a logged slot.
fn disarmed_slots(memory: &Memory) -> Vec<Slot> {
    let (regions, marks) = (memory.regions, memory.finished_marks());
    let mut slots = Vec::new();
    let mut search = |valid| {
        // SAFETY: only slots are ever disarmed.
        slots.extend(memory.log_bits.runs(valid, false).flat_map(|run| unsafe { run.slots() }));
    };
    for region in memory.regions_with(State::OLD) {
        let extent = regions.extent(region);
        if !regions.state(region).any(State::LARGE) {
            marks.runs(extent, true).for_each(&mut search);
        // SAFETY: a marked large region starts with a valid object.
        } else if marks.get(extent.start) && unsafe { ObjectRef::at(extent.start) }.descriptor().has_slots() {
            search(extent);
        }
    }
    slots
}

impl Inside<'_> {
    /// Call before every store to a slot of an object, other than an initializing one.
    #[inline(always)]
    pub fn barrier(self, slot: Slot) {
        if self.thread.log_bits.is_armed(slot) {
            self.log_slot(slot);
        }
    }

    #[cold]
    #[inline(never)]
    fn log_slot(self, slot: Slot) {
        let Some(previous) = self.thread.log_bits.disarm(slot) else {
            rare!(BarrierRaceLost);
            return;
        };
        delay!(Snapshot);
        self.keep_snapshot(slot, previous);
        let log = &self.gc.log;
        let length = self.with_local(|local| {
            local.logged.push(slot);
            local.logged.len()
        });
        if length.is_multiple_of(BATCH) {
            if length > log.capacity || fault!(BarrierLog) {
                log.overflowed.store(true, Ordering::Relaxed);
                self.with_local(|local| local.logged.clear());
            }
            self.lengthen_log(BATCH);
        }
    }

    /// Counts `entries` of work for the next scavenge.
    pub(super) fn lengthen_log(self, entries: usize) {
        self.gc.log.length.fetch_add(entries, Ordering::Relaxed);
        if self.gc.log.is_long() {
            self.thread.request_poll();
        }
    }

    pub(super) fn log_dirty(self, dirty: Dirty) {
        self.with_local(|local| local.dirty.push(dirty));
        self.lengthen_log(dirty.slot_count());
    }

    /// Keeps what `slot` held alive through the running mark, if there is one.
    #[inline]
    fn keep_snapshot(self, slot: Slot, word: usize) {
        let Collector { space, cycle, .. } = self.gc;
        if cycle.phase() != Phase::Marking {
            return;
        }
        let previous = match self.thread.regions.usage_at(slot.address()) {
            Usage::Conservative => {
                let hit = cycle.resolve_unmarked(space, word);
                rare!(AmbiguousSnapshot, hit.is_some());
                hit
            }
            _ => self.thread.regions.decode(word),
        };
        if let Some(object) = previous {
            self.shade(object);
        }
    }

    /// Keeps `object` alive through the running mark, if there is one.
    #[inline]
    pub fn shade(self, object: ObjectRef) {
        if self.gc.cycle.progress.is_white(&self.gc.space.memory, object) {
            self.grey(object);
        }
    }

    #[inline]
    pub(super) fn grey(self, object: ObjectRef) {
        self.with_local(|local| {
            local.snapshot.push(object);
            if local.snapshot.len() == BATCH {
                let batch = std::mem::replace(&mut local.snapshot, Vec::with_capacity(BATCH));
                self.gc.cycle.push_grey([Grey::Objects(batch)]);
            }
        });
    }

    /// Stores `value(index)` into each slot of `slots`, with the barrier; from the last if `backwards`.
    ///
    /// # Safety
    /// The span is all slots of one object, and the values are fit for them.
    #[inline]
    pub unsafe fn store_all(self, slots: Span, backwards: bool, value: impl Fn(usize) -> usize) {
        if slots.is_empty() {
            return;
        }
        // SAFETY: the caller's promise.
        let each = || unsafe { slots.slots() };
        let old = !self.thread.regions.state_at(slots.start).any(State::YOUNG);
        let short = slots.len() <= SHORT_RUN * WORD;
        if old && short {
            each().for_each(|slot| self.barrier(slot));
        } else if old && self.gc.cycle.phase() == Phase::Marking {
            rare!(BulkStoreDuringMark);
            each().for_each(|slot| self.keep_snapshot(slot, slot.load()));
        }
        let mut stored = 0;
        let store = |(index, slot): (usize, Slot)| {
            let word = value(index);
            stored |= word;
            slot.store(word);
        };
        if backwards {
            each().enumerate().rev().for_each(store)
        } else {
            each().enumerate().for_each(store)
        }
        if old && !short && stored != 0 {
            self.log_dirty(Dirty::Slots(slots));
        }
    }
}
