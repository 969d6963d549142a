//! The field-logging write barrier past its inline test, and the reads that a running mark must hear of.
//!
//! The first store to each old slot after a pause logs the slot. While a mark runs, it also greys the overwritten
//! value, which keeps the mark's snapshot whole.

use super::Running;
use crate::collect::mark::GlobalMark;
use crate::collect::remembered::{BATCH, BarrierLog};
use crate::object::{ObjectRef, ReferenceObject, Slot, Span, WORD};
use crate::policy::Traced;
use crate::space::{Space, State, Usage};
use crate::sync::Ordering;

/// A bulk store of more slots is logged as one range. Fewer are logged singly, so that repeats are free.
const SHORT_RUN: usize = 128;
/// The work of stores that is worth a safepoint's slow path.
const PAYABLE: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Barrier<'a> {
    pub(in crate::collect) thread: Running<'a>,
    pub(in crate::collect) space: &'a Space,
    pub(in crate::collect) log: &'a BarrierLog,
    pub(in crate::collect) mark: &'a GlobalMark,
}

impl Barrier<'_> {
    /// Call before every store to a slot of an object, other than an initializing one.
    #[inline(always)]
    pub fn before_store(self, slot: Slot) {
        if self.thread.log_bits.is_armed(slot) {
            self.log_slot(slot);
        }
    }

    /// The slow path, for a slot that was armed.
    #[inline]
    pub fn log_slot(self, slot: Slot) {
        let Some(previous) = self.thread.log_bits.disarm(slot) else {
            rare!(BarrierRaceLost);
            return;
        };
        delay!(Snapshot);
        self.keep_snapshot(slot, previous);
        let length = self.thread.with_local(|local| {
            local.log.slots.push(slot);
            local.log.slots.len()
        });
        if length.is_multiple_of(BATCH) {
            self.thread.with_local(|local| self.log.bound(&mut local.log));
            self.lengthen_log(BATCH);
        }
    }

    /// Counts `entries` of work for the next scavenge.
    pub(super) fn lengthen_log(self, entries: usize) {
        if self.log.lengthen(entries) {
            self.thread.request_poll();
        }
        self.owe(entries);
    }

    /// The same for `slots` adjacent ones.
    fn log_bulk(self, slots: usize) {
        if slots != 0 {
            self.lengthen_log(self.log.weigh_run(Traced::work_of_elements(slots)));
        }
    }

    /// Has the next safepoint pay for `work`, once there is enough. So a program that only stores keeps up with the
    /// work that it makes.
    fn owe(self, work: usize) {
        let owed = self.thread.with_local(|local| {
            local.unpaid_stores += work;
            local.unpaid_stores
        });
        if owed >= PAYABLE {
            self.thread.request_poll();
        }
    }

    /// Says that an object that was born old gets references by initializing stores, which have no barrier.
    pub fn initialized_old(self, object: ObjectRef) {
        if object.descriptor().has_slots() {
            self.thread.with_local(|local| local.log.born_old.push(object));
            self.log_bulk(object.size() / WORD);
        }
    }

    /// Keeps what `slot` held alive through the running mark, if there is one.
    #[inline]
    fn keep_snapshot(self, slot: Slot, word: usize) {
        if !self.mark.is_running() {
            return;
        }
        let previous = match self.thread.regions.usage_at(slot.address()) {
            Usage::Conservative => {
                let hit = self.mark.resolve_unmarked(self.space, word);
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
        if self.mark.progress.is_white(&self.space.memory, object) {
            self.grey(object);
        }
    }

    #[inline]
    fn grey(self, object: ObjectRef) {
        let full = self.thread.with_local(|local| {
            local.snapshot.push(object);
            (local.snapshot.len() == BATCH)
                .then(|| std::mem::replace(&mut local.snapshot, Vec::with_capacity(BATCH)))
        });
        if let Some(batch) = full {
            self.mark.push_batch(batch);
            self.owe(BATCH);
        }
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
            each().for_each(|slot| self.before_store(slot));
        } else if old && self.mark.is_running() {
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
            // SAFETY: the caller's promise.
            self.log_bulk(self.thread.with_local(|local| unsafe { local.log.add_words(slots) }));
        }
    }

    /// Reads a slot that does not keep its object alive, so that the result stays alive.
    #[inline]
    pub fn read_weak(self, slot: Slot) -> Option<ObjectRef> {
        self.revive(self.thread.regions.decode(slot.load())?)
    }

    /// Makes a valid object that was only weakly reachable safe to use, unless a mark has condemned it.
    #[inline]
    pub fn revive(self, object: ObjectRef) -> Option<ObjectRef> {
        self.mark.progress.revive(&self.space.memory, object, || self.grey(object))
    }

    /// Links cleared references into their queues.
    pub fn enqueue(self, references: Vec<ObjectRef>) {
        for object in references {
            // SAFETY: `decide` listed a reference object that has a queue.
            let (next, head) = unsafe {
                let reference = ReferenceObject::new(object);
                let queue = reference.queue().read().expect("a reference keeps its queue");
                (reference.next(), ReferenceObject::head_of(queue))
            };
            self.before_store(next);
            self.before_store(head);
            // Acquire and release: as for a slot's loads and stores.
            let _ = head.atomic().fetch_update(Ordering::AcqRel, Ordering::Acquire, |first| {
                next.store(first);
                Some(self.thread.regions.encode(object))
            });
        }
    }
}
