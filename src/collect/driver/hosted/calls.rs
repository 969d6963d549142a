//! A host's calls: allocating, and asking for collections.

use std::cell::Cell;
use std::ops::Range;

use super::super::allocation::place;
use super::super::requests::{collect, finish_cycle, scavenge};
use super::super::safepoint::yield_to_pause;
use super::super::scavenge::Request;
use super::super::{Collector, Inside};
use super::span_of;
use crate::collect::host::{Reference, Tlh};
use crate::collect::mutator::{AllocError, MutatorThread};
use crate::object::{Name, SlotMap, Span, TypeDescriptor, WORD};
use crate::space::State;
use crate::stats::{Cause, CollectionKind};
use crate::sync::{Ordering, yield_now};

/// All that is known of an object as it is allocated.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    /// In bytes, which are whole words.
    pub size: usize,
    /// Whether it may have slots.
    pub has_slots: bool,
    /// Whether it must never move.
    pub is_unmovable: bool,
    /// Whether all of it must be zero, and not only its first three words.
    pub is_zeroed: bool,
}

/// Stands in for the type that the host writes later.
const fn untyped(slots: u64) -> TypeDescriptor {
    TypeDescriptor::new(Name::Rust(|| "(untyped)"), 0, WORD, SlotMap::new(0, None), SlotMap::new(slots, None))
}

static UNTYPED: [TypeDescriptor; 2] = [untyped(0), untyped(1)];

impl Collector {
    /// Runs `body` in the collector, where it may wait for pauses and lead them. No pause comes between its end and the
    /// return, so what it has allocated stays where it is.
    ///
    /// # Safety
    /// `thread` was registered for the calling thread.
    pub unsafe fn call<R>(&self, thread: &MutatorThread, body: impl FnOnce(Inside<'_>) -> R) -> R {
        let begun = self.hosting.host.begin_wait();
        // SAFETY: the caller's promise.
        unsafe {
            self.stay(thread, |inside| {
                let result = body(inside);
                self.hosting.host.end_wait(begun);
                result
            })
        }
    }

    /// Finds memory for an object that does not fit `tlh`, which it may replace. It collects if that is due.
    ///
    /// # Safety
    /// As for [`Self::call`], and `tlh` is that thread's.
    pub unsafe fn allocate(
        &self,
        thread: &MutatorThread,
        tlh: &impl Tlh,
        wanted: Allocation,
    ) -> Result<Reference, AllocError> {
        thread.entered.store(true, Ordering::Relaxed);
        let mut refusal = None;
        // The usual case waits for nothing, so the host need not hear of it.
        if !self.is_large(wanted.size)
            // SAFETY: the caller's promise.
            && let Some(inside) = unsafe { self.try_enter(thread) }
        {
            let result = inside.allocate_untyped(tlh, wanted);
            inside.leave();
            match result {
                Ok(object) => return Ok(object),
                Err(error) => refusal = Some(error),
            }
        }
        // The host may stop its threads for reasons of its own, and read their TLHs. It does not wait for one in a call.
        // SAFETY: the caller's promise, and a suspension still waits for this thread.
        unsafe { self.abandon_tlh(tlh.take()) };
        let next = Cell::new(0..0);
        let mut attempt = |inside: Inside<'_>| {
            if refusal.is_none()
                && let Some(_pass) = self.hosting.hold.pass()
            {
                inside.prepare(wanted.size)?;
            }
            inside.retry(|| refusal.take().map_or_else(|| inside.allocate_untyped(&next, wanted), Err))
        };
        let release = |_: &AllocError| self.hosting.spare.release(&self.space.memory);
        // SAFETY: the caller's promise.
        let result = unsafe { self.call(thread, |inside| attempt(inside).inspect_err(release)) };
        result.inspect(|_| tlh.set(next.into_inner()))
    }
}

impl Tlh for Cell<Range<usize>> {
    fn take(&self) -> Range<usize> {
        self.replace(0..0)
    }

    fn set(&self, free: Range<usize>) {
        self.replace(free);
    }
}

impl Inside<'_> {
    fn allocate_untyped(self, tlh: &impl Tlh, wanted: Allocation) -> Result<Reference, AllocError> {
        let Allocation { size, has_slots, is_unmovable, is_zeroed } = wanted;
        let descriptor = &UNTYPED[usize::from(has_slots)];
        let start = if is_unmovable {
            let found = self.thread.unmovable_buffer(descriptor).free.bump(size);
            found.map_or_else(|| place(self, size, descriptor, true, false), Ok)?
        } else {
            let before = span_of(tlh.take());
            self.thread.tlh.swap(before);
            let found = place(self, size, descriptor, is_zeroed, true);
            let after = self.thread.tlh.swap(Span::default());
            tlh.set(after.start.0..after.end.0);
            self.gc.count_used(after);
            self.gc.count_unused(before);
            found?
        };
        // SAFETY: the memory is this thread's, and no object is smaller.
        unsafe { start.as_ptr::<[usize; 3]>().write([0; 3]) };
        let (object, state) = (Span::new(start, size), self.thread.regions.state_at(start));
        self.gc.count_used(object);
        if state.any(State::OLD) && state.any(State::LARGE) {
            self.thread.with_local(|local| local.log.born_old.push(object));
        }
        if state.any(State::OLD | State::LARGE) {
            self.gc.watch_old_space();
        }
        Ok(Reference::at(start))
    }

    /// Copies the nursery, and tenures the objects that have survived `age` scavenges before.
    pub fn scavenge_tenuring_from(self, age: u8) {
        while !scavenge(self, Request::TenureFrom(age), Cause::Explicit) {}
    }

    /// Collects, so that `bytes` can be allocated with no pause until the hold ends. False, with no hold, if they do not
    /// fit, or would only after a full collection that is not allowed.
    pub fn begin_hold(self, bytes: usize, may_compact: bool) -> bool {
        let gc = self.gc;
        gc.hosting.hold.begin(|| {
            yield_to_pause(self);
            yield_now();
        });
        // An object just over half a region takes a whole one.
        let fits = || gc.ask(|policy, heap| policy.has_room(heap, bytes.saturating_mul(2), false));
        finish_cycle(self);
        collect(self, CollectionKind::Scavenge, Cause::Explicit);
        if !fits() && may_compact {
            collect(self, CollectionKind::Full, Cause::Explicit);
        }
        let is_held = fits();
        if !is_held {
            gc.hosting.hold.end();
        }
        is_held
    }
}
