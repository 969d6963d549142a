//! The write barrier past its inline tests, and the reads that a running mark must hear of.
//!
//! The barrier logs old slots that have changed, each once between two pauses. While a mark runs, it also greys the
//! overwritten values, which keeps the mark's snapshot whole. It has two forms, which mix freely:
//!
//! - One knows the value that is stored, and buffers the slot only if that matters: see `space::StoreBuffer`.
//! - The other knows only the slot, and logs it at its first store. It is also the slow path of the first.

use super::{MapTable, Running};
use crate::collect::mark::GlobalMark;
use crate::collect::remembered::{BATCH, BarrierLog, CONTAINER_WORK, SHORT_RUN};
use crate::object::{Address, ObjectRef, ReferenceObject, Slot, Span, Special, WORD, copy_slots};
use crate::policy::Traced;
use crate::space::{Space, State, Usage};
use crate::sync::{AbortOnPanic, Ordering};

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
    /// Call before every store of `word` to a slot of an object, other than an initializing one. It calls `slow`,
    /// which must call [`Self::log_slot`], if it cannot do all itself.
    #[inline(always)]
    pub fn before_store(thread: Running<'_>, slot: Slot, word: usize, slow: impl FnOnce()) {
        if thread.log_bits.is_armed(slot)
            && thread.store_buffer.matters(word)
            && !thread.store_buffer.push(slot)
        {
            slow();
        }
    }

    /// Logs the slots in the thread's store buffer.
    #[inline(never)]
    pub fn drain_buffer(self) {
        let (mut slots, marking) =
            (self.thread.with_local(|local| std::mem::take(&mut local.log.slots)), self.mark.is_running());
        let before = slots.len();
        let overwritten = |slot, word| {
            if marking {
                delay!(Snapshot);
                self.keep_snapshot(slot, word);
            }
        };
        self.thread.store_buffer.drain(self.thread.log_bits, overwritten, |slot| slots.push(slot));
        let added = slots.len() - before;
        self.thread.with_local(|local| {
            local.log.slots = slots;
            self.log.bound(&mut local.log);
        });
        self.lengthen_log(added);
    }

    /// The slow path, for a slot that was armed.
    #[inline]
    pub fn log_slot(self, slot: Slot) {
        if self.thread.store_buffer.is_full() {
            self.drain_buffer();
        }
        let Some(previous) = self.thread.log_bits.disarm(slot) else {
            rare!(BarrierRaceLost);
            return;
        };
        delay!(Snapshot);
        self.keep_snapshot(slot, previous);
        let is_batch = self.thread.with_local(|local| {
            local.log.slots.push(slot);
            local.logged_singly = (local.logged_singly + 1) % BATCH;
            local.logged_singly == 0
        });
        if is_batch {
            self.thread.with_local(|local| self.log.bound(&mut local.log));
            self.lengthen_log(BATCH);
        }
    }

    /// The slow path before a change to a container that was clean.
    pub fn log_container(self, container: ObjectRef) {
        let keep_snapshot = || {
            // A black one has been scanned, or is newer than the snapshot.
            if self.mark.progress.is_white(&self.space.memory, container) {
                rare!(ContainerChangedWhileWhite);
                AbortOnPanic::run(|| {
                    container.visit_slots(|slot| {
                        self.thread.regions.decode(slot.load()).into_iter().for_each(|it| self.shade(it))
                    });
                });
            }
        };
        if self.space.containers.begin_change(self.thread.log_bits, container, keep_snapshot) {
            let listed = self.thread.with_local(|local| {
                local.log.containers.push(container);
                local.log.containers.len()
            });
            if listed.is_multiple_of(BATCH / CONTAINER_WORK) {
                self.lengthen_log(BATCH);
            }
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
    pub(super) fn log_bulk(self, slots: usize) {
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

    /// Says that a new large object gets references by initializing stores, which have no barrier. That matters if it
    /// was born old in regions of its own.
    pub fn initialized_old(self, object: ObjectRef) {
        let state = self.thread.regions.state_at(object.address());
        if object.descriptor().has_slots() && state.any(State::OLD) && state.any(State::LARGE) {
            self.thread.with_local(|local| local.log.born_old.push(object.span()));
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

    /// Stores `word` into each of `slots`, with the barrier.
    ///
    /// # Safety
    /// The span is all slots of one object, and the word is fit for them.
    #[inline]
    pub unsafe fn fill(self, slots: Span, word: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_old(slots) && self.thread.store_buffer.matters(word) {
                self.before_bulk_store(slots);
            }
            slots.slots().for_each(|slot| slot.store(word));
        }
    }

    /// Copies the slots from `from` on into `to`, with the barrier. The two may overlap.
    ///
    /// # Safety
    /// Each run is all slots of one object.
    #[inline]
    pub unsafe fn copy(self, from: Address, to: Span) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_old(to) {
                self.before_bulk_store(to);
            }
            copy_slots(from, to);
        }
    }

    /// Also false if there are none.
    #[inline(always)]
    fn is_old(self, slots: Span) -> bool {
        let regions = self.thread.regions;
        !slots.is_empty() && !regions.state_at(regions.mark_address(slots.start)).any(State::YOUNG)
    }

    /// # Safety
    /// The span is all slots of one old object.
    #[inline(never)]
    unsafe fn before_bulk_store(self, slots: Span) {
        // SAFETY: the caller's promise.
        let each = unsafe { slots.slots() };
        if slots.len() <= SHORT_RUN * WORD {
            return each.for_each(|slot| self.before_any_store(slot));
        }
        if self.mark.is_running() {
            rare!(BulkStoreDuringMark);
            each.for_each(|slot| self.keep_snapshot(slot, slot.load()));
        }
        // SAFETY: the caller's promise.
        self.log_bulk(self.thread.with_local(|local| unsafe { local.log.add_words(slots) }));
    }

    /// The barrier for a store whose value is not known yet.
    fn before_any_store(self, slot: Slot) {
        if self.thread.log_bits.is_armed(slot) && !self.thread.store_buffer.push(slot) {
            self.log_slot(slot);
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

    /// Links cleared references into their queues, and unlinks cleared entries from their maps.
    pub fn enqueue(self, references: Vec<ObjectRef>) {
        for object in references {
            // SAFETY: a reference object was listed for its queue, which for an ephemeron is its map.
            let (next, head) = unsafe {
                let reference = ReferenceObject::new(object);
                let queue = reference.queue().read().expect("a reference keeps its queue");
                if reference.kind() == Special::Ephemeron {
                    MapTable::lock(self, queue).unlink(reference);
                    continue;
                }
                (reference.next(), ReferenceObject::head_of(queue))
            };
            self.before_any_store(next);
            self.before_any_store(head);
            // Acquire and release: as for a slot's loads and stores.
            let _ = head.atomic().fetch_update(Ordering::AcqRel, Ordering::Acquire, |first| {
                next.store(first);
                Some(self.thread.regions.encode(object))
            });
        }
    }
}
