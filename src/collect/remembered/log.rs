//! The log that the write barrier feeds: the old slots that have changed since the last pause.
//!
//! Each old slot has a *log bit*, and is *armed* while that is set. The first store to an armed slot disarms it and
//! lists it. The bits are the truth, so a list that grows too long is dropped, and rebuilt from them.

use crate::collect::trace::SlotRange;
use crate::object::{HOSTED, ObjectRef, Slot, Span, Special, WORD};
use crate::policy::Traced;
use crate::space::{Memory, State, Usage};
use crate::sync::{AtomicBool, AtomicUsize, Mutex, Ordering};

/// Entries that a thread logs for each look at shared state.
pub(crate) const BATCH: usize = 256;
/// More adjacent slots are logged as one range. Fewer are logged singly, so that repeats are free.
pub(crate) const SHORT_RUN: usize = 128;
/// The entries that a container counts for, whose size is not known before it is read.
pub(crate) const CONTAINER_WORK: usize = 8;

/// What one thread has logged, or what pauses have taken from all.
#[derive(Default)]
pub(crate) struct LogBuffer {
    /// Disarmed slots.
    pub slots: Vec<Slot>,
    /// Slots written in bulk, which stay armed.
    pub ranges: Vec<SlotRange>,
    /// Runs of objects that were born old, and filled by initializing stores, which have no barrier.
    pub born_old: Vec<Span>,
    /// Dirty containers. Each is listed once, so this list is never dropped.
    pub containers: Vec<ObjectRef>,
}

/// The old slots that may refer to young objects, all armed again.
#[derive(Default)]
pub(crate) struct Changes {
    pub slots: Vec<Slot>,
    pub ranges: Vec<SlotRange>,
    /// Words of conservative objects.
    pub ambiguous: Vec<Slot>,
    /// It may have repeats.
    pub containers: Vec<ObjectRef>,
}

impl LogBuffer {
    /// Logs a bulk store, and returns how many of its slots are new. One that overlaps a recent one is merged with
    /// it, so that moving an array's elements again and again costs a pause what once would.
    ///
    /// # Safety
    /// The span is all slots of one old object.
    pub unsafe fn add_words(&mut self, span: Span) -> usize {
        const RECENT: usize = 4;
        for range in self.ranges.iter_mut().rev().take(RECENT) {
            let (start, before) = (range.address(), range.len());
            let end = start + before * WORD;
            if start < span.end && span.start < end {
                // SAFETY: the two overlap, so they are slots of the same object.
                *range = unsafe {
                    SlotRange::of_words(Span { start: start.min(span.start), end: end.max(span.end) })
                };
                return range.len() - before;
            }
        }
        // SAFETY: the caller's promise, and the object is valid until the next pause takes the log.
        self.ranges.push(unsafe { SlotRange::of_words(span) });
        span.len() / WORD
    }
}

impl Changes {
    pub fn work(&self) -> usize {
        let singles = self.slots.len() + self.ambiguous.len();
        let elements = self.ranges.iter().map(SlotRange::len).sum();
        singles + Traced::work_of_elements(elements) + CONTAINER_WORK * self.containers.len()
    }

    pub fn len(&self) -> usize {
        self.slots.len()
            + self.ambiguous.len()
            + self.containers.len()
            + self.ranges.iter().map(SlotRange::len).sum::<usize>()
    }
}

/// The counters are relaxed: they steer, or are read after the safepoint handshake.
#[derive(Default)]
pub(crate) struct BarrierLog {
    /// What pauses have taken from the threads or kept from before.
    adopted: Mutex<LogBuffer>,
    /// Work logged since the nursery was last emptied, in entries.
    length: AtomicUsize,
    /// The length that asks for a scavenge.
    limit: AtomicUsize,
    /// The work of roots and watches that does so. Promotion in place makes the slots cheaper, but not those.
    handle_limit: AtomicUsize,
    /// The most slots that one list holds, which bounds its memory when no safepoint comes.
    capacity: AtomicUsize,
    /// Some disarmed slots are on no list.
    overflowed: AtomicBool,
    /// A conservative object has been allocated.
    any_ambiguous: AtomicBool,
}

impl BarrierLog {
    pub fn is_long(&self) -> bool {
        self.length.load(Ordering::Relaxed) >= self.limit.load(Ordering::Relaxed)
    }

    /// `entries` of work ask for a scavenge, or `handles` of that kind, and a list is dropped when it is twice `bytes`.
    pub fn set_limits(&self, entries: usize, handles: usize, bytes: usize) {
        self.handle_limit.store(handles.max(BATCH), Ordering::Relaxed);
        self.limit.store(entries.min(bytes / WORD).max(BATCH), Ordering::Relaxed);
        self.capacity.store(2 * bytes / WORD, Ordering::Relaxed);
    }

    pub fn has_overflowed(&self) -> bool {
        self.overflowed.load(Ordering::Relaxed)
    }

    /// Counts `entries` of work for the next scavenge, and returns whether that is now due.
    pub fn lengthen(&self, entries: usize) -> bool {
        self.length.fetch_add(entries, Ordering::Relaxed);
        self.is_long()
    }

    /// What this much work of roots and watches counts for.
    pub fn weigh_handles(&self, work: usize) -> usize {
        let limits = [&self.limit, &self.handle_limit].map(|limit| limit.load(Ordering::Relaxed));
        self.weigh_run(work.saturating_mul(limits[0]).div_ceil(limits[1]))
    }

    /// What a run of slots with this much work counts for. A scavenge at once would be no shorter for one long run,
    /// so it takes two to fill the log.
    pub fn weigh_run(&self, work: usize) -> usize {
        work.min(self.limit.load(Ordering::Relaxed) * 2 / 3)
    }

    /// Drops a thread's list of slots if it is too long.
    pub fn bound(&self, buffer: &mut LogBuffer) {
        if buffer.slots.len() > self.capacity.load(Ordering::Relaxed) || fault!(BarrierLog) {
            self.overflowed.store(true, Ordering::Relaxed);
            buffer.slots.clear();
        }
    }

    /// Comes before the first conservative object.
    pub fn expect_ambiguous_words(&self) {
        self.any_ambiguous.store(true, Ordering::Relaxed);
    }

    pub fn expects_ambiguous_words(&self) -> bool {
        self.any_ambiguous.load(Ordering::Relaxed)
    }

    /// Takes all that a stopped thread has logged.
    pub fn adopt(&self, buffer: &mut LogBuffer) {
        let adopted = &mut *self.adopted.lock();
        // The longer list stays where it is.
        if buffer.slots.len() > adopted.slots.len() {
            std::mem::swap(&mut buffer.slots, &mut adopted.slots);
        }
        adopted.slots.append(&mut buffer.slots);
        adopted.ranges.append(&mut buffer.ranges);
        adopted.born_old.append(&mut buffer.born_old);
        adopted.containers.append(&mut buffer.containers);
    }

    pub fn bytes(&self) -> usize {
        let LogBuffer { slots, ranges, born_old, containers } = &*self.adopted.lock();
        (slots.capacity() + containers.capacity()) * WORD
            + size_of_val(&ranges[..])
            + size_of_val(&born_old[..])
    }

    pub fn inspect<R>(&self, look: impl FnOnce(&LogBuffer) -> R) -> R {
        look(&self.adopted.lock())
    }

    /// Empties the log, and arms its slots again. Only in a pause.
    pub fn take(&self, memory: &Memory) -> Changes {
        let LogBuffer { mut slots, mut ranges, born_old, mut containers } =
            std::mem::take(&mut *self.adopted.lock());
        self.length.store(0, Ordering::Relaxed);
        if self.overflowed.swap(false, Ordering::Relaxed) {
            rare!(LogRebuilt);
            slots = disarmed_slots(memory);
        }
        // In a pass of its own, where the misses overlap and no atomic waits for a copy's stores.
        for (index, slot) in slots.iter().enumerate() {
            if let Some(later) = slots.get(index + 24) {
                memory.log_bits.word_address(later.address()).prefetch();
            }
            memory.log_bits.set_alone(slot.address());
        }
        containers.iter().for_each(|container| _ = memory.log_bits.set_alone(container.address()));
        let is_ambiguous = |address| memory.regions.usage_at(address) == Usage::Conservative;
        let mut ambiguous = Vec::new();
        let regions = memory.regions;
        let matters = |address| regions.state_at(address).any(State::YOUNG | State::TRACKED);
        for run in born_old {
            if HOSTED {
                // Their stores have marked cards. The walk has their types described, before one can be unloaded.
                // SAFETY: objects tile the run, and none has moved.
                unsafe { run.objects() }.for_each(drop);
                continue;
            }
            if is_ambiguous(run.start) {
                let leads_on = |word: &Slot| {
                    regions.contain(word.load()).is_some_and(|at| matters(regions.mark_address(at)))
                };
                // SAFETY: any word of a conservative object is as good as a slot, and no header points into the heap.
                ambiguous.extend(unsafe { run.slots() }.filter(leads_on));
                continue;
            }
            // SAFETY: objects tile the run, and none has moved.
            for object in unsafe { run.objects() }.filter(|object| object.descriptor().has_slots()) {
                if object.descriptor().special == Special::Container {
                    containers.push(object);
                    continue;
                }
                let mut add = |slot: Slot| {
                    slots
                        .extend(regions.decode(slot.load()).filter(|it| matters(it.address())).map(|_| slot));
                };
                match SlotRange::of_object(object, &mut add) {
                    elements if elements.len() > SHORT_RUN => ranges.push(elements),
                    elements => elements.visit(add),
                }
            }
        }
        if self.any_ambiguous.load(Ordering::Relaxed) {
            ambiguous.extend(slots.extract_if(.., |slot| is_ambiguous(slot.address())));
            for range in ranges.extract_if(.., |range| is_ambiguous(range.address())) {
                range.visit(|word| ambiguous.extend(memory.regions.contain(word.load()).map(|_| word)));
            }
        }
        Changes { slots, ranges, ambiguous, containers }
    }

    /// Disarms `slots`, which refer to survivors, and keeps them for the next pause. They need no snapshot
    /// value, since a mark never traces young objects. Returns whether that overflowed the log.
    pub fn keep(&self, memory: &Memory, mut slots: Vec<Slot>) -> bool {
        slots.retain(|&slot| memory.log_bits.disarm(slot).is_some());
        let overflowed = slots.len() > self.capacity.load(Ordering::Relaxed) || fault!(BarrierLog);
        self.overflowed.store(overflowed, Ordering::Relaxed);
        self.adopted.lock().slots = if overflowed { Vec::new() } else { slots };
        overflowed
    }

    /// The same for containers.
    pub fn keep_containers(&self, memory: &Memory, containers: Vec<ObjectRef>) {
        containers.iter().for_each(|&container| memory.log_bits.set_dirty(container));
        self.adopted.lock().containers = containers;
    }
}

/// Rebuilds an overflowed log. Every word of a valid old object is armed unless it is a logged slot.
fn disarmed_slots(memory: &Memory) -> Vec<Slot> {
    let (regions, marks) = (memory.regions, memory.finished_marks());
    let mut slots = Vec::new();
    let mut search = |valid| {
        // SAFETY: only slots are ever disarmed, and the headers of containers, which refer to nothing in the heap.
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
