//! Weak, soft and phantom references, their queues, ephemerons and weak roots.

use std::time::{Duration, Instant};

use super::{ObjectRef, RawMutator, TypeDescriptor};
use crate::collect::{AllocError, RootCell, WatchKind};
use crate::object::{Name, ReferenceObject, SlotMap, Special, WORD, first_slots_are};
use crate::sync::{Arc, Ordering};

/// How firmly a reference object holds its referent. `docs/lifecycle.md` has the order of clearing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strength {
    /// See [`Soft`](crate::Soft).
    Soft,
    /// See [`Weak`](crate::Weak).
    Weak,
    /// See [`Phantom`](crate::Phantom).
    Phantom,
}

static SOFT: TypeDescriptor = TypeDescriptor::reference(Name::Rust(|| "Soft"), Special::Soft);
static WEAK: TypeDescriptor = TypeDescriptor::reference(Name::Rust(|| "Weak"), Special::Weak);
static PHANTOM: TypeDescriptor = TypeDescriptor::reference(Name::Rust(|| "Phantom"), Special::Phantom);
pub(super) static EPHEMERON: TypeDescriptor =
    TypeDescriptor::reference(Name::Rust(|| "Ephemeron"), Special::Ephemeron);
static QUEUE: TypeDescriptor = queue_descriptor(Name::Rust(|| "ReferenceQueue"));

pub(crate) const fn queue_descriptor(name: Name) -> TypeDescriptor {
    TypeDescriptor::new(name, WORD, 0, SlotMap::new(1, None), SlotMap::new(0, None))
        .named_by(first_slots_are!("head"))
}

/// The types of object that the raw API defines itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Builtin {
    /// From [`RawMutator::alloc_reference`].
    Reference(Strength),
    /// From [`RawMutator::alloc_reference_queue`].
    Queue,
    /// From [`RawMutator::alloc_ephemeron`].
    Ephemeron,
    /// From [`RawMutator::alloc_weak_map`].
    WeakMap,
}

impl TypeDescriptor {
    /// Which of the raw API's own types this is, if any.
    pub fn builtin(&self) -> Option<Builtin> {
        let builtins = [
            (&WEAK, Builtin::Reference(Strength::Weak)),
            (&SOFT, Builtin::Reference(Strength::Soft)),
            (&PHANTOM, Builtin::Reference(Strength::Phantom)),
            (&QUEUE, Builtin::Queue),
            (&EPHEMERON, Builtin::Ephemeron),
            (&super::weak_map::MAP, Builtin::WeakMap),
        ];
        builtins.into_iter().find_map(|(descriptor, kind)| std::ptr::eq(descriptor, self).then_some(kind))
    }
}

/// Refers to an object from outside the heap, without keeping it alive. See [`WeakRoot`](crate::WeakRoot).
#[derive(Clone)]
pub struct RawWeakRoot(pub(super) Arc<RootCell>);

impl RawWeakRoot {
    /// The object, unless it has died.
    ///
    /// # Panics
    /// If `m` is in another heap.
    #[inline]
    #[track_caller]
    pub fn get(&self, m: &RawMutator) -> Option<ObjectRef> {
        m.check_heap(self.0.heap);
        m.inside().stores().read_weak(self.0.slot())
    }

    /// Whether a collection has cleared it. Unlike `get`, this keeps nothing alive and works anywhere.
    pub fn is_cleared(&self) -> bool {
        self.0.slot().load() == 0
    }
}

impl std::fmt::Debug for RawWeakRoot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WeakRoot").field("cleared", &self.is_cleared()).finish()
    }
}

/// The constructors here take objects, so unlike `alloc` they are not safepoints, and may fail with
/// `NeedsSafepoint`.
///
/// # Safety
/// For each `unsafe` method: every `ObjectRef` is a valid object of this heap, of the kind that its name says.
#[expect(clippy::missing_safety_doc, reason = "it is the same for all, and stands above")]
impl RawMutator {
    /// `slots` are the referent, the value or token, and the queue.
    #[track_caller]
    pub(crate) unsafe fn alloc_reference_as(
        &self,
        descriptor: &'static TypeDescriptor,
        slots: [Option<ObjectRef>; 3],
    ) -> Result<ObjectRef, AllocError> {
        // SAFETY: the descriptor is a reference's, and a new object takes initializing stores.
        let reference = unsafe { ReferenceObject::new(self.alloc_now(descriptor, 0)?) };
        for (slot, object) in
            [reference.referent(), reference.value(), reference.queue()].into_iter().zip(slots)
        {
            slot.store(self.word(object));
        }
        if descriptor.special == Special::Soft {
            self.note_use(reference);
        }
        Ok(reference.object())
    }

    #[inline]
    fn note_use(&self, soft: ReferenceObject) {
        // Relaxed: it only steers.
        soft.number().store(self.inside().gc.pacing.meters.soft_clock() as usize, Ordering::Relaxed);
    }

    /// Allocates a reference object. If it is still reachable when a collection clears it, it is added to
    /// `queue`. It holds `token` strongly, for whoever polls the queue.
    #[track_caller]
    pub unsafe fn alloc_reference(
        &self,
        strength: Strength,
        referent: ObjectRef,
        queue: Option<ObjectRef>,
        token: Option<ObjectRef>,
    ) -> Result<ObjectRef, AllocError> {
        let descriptor = match strength {
            Strength::Soft => &SOFT,
            Strength::Weak => &WEAK,
            Strength::Phantom => &PHANTOM,
        };
        // SAFETY: the caller's promise.
        unsafe { self.alloc_reference_as(descriptor, [Some(referent), token, queue]) }
    }

    /// The referent of a weak or soft reference, or the key of an ephemeron, unless it has been cleared. A
    /// phantom reference gives none.
    #[inline]
    pub unsafe fn referent(&self, reference: ObjectRef) -> Option<ObjectRef> {
        // SAFETY: the caller's promise.
        let reference = unsafe { ReferenceObject::new(reference) };
        match reference.kind() {
            Special::Phantom => return None,
            Special::Soft => self.note_use(reference),
            _ => {}
        }
        self.inside().stores().read_weak(reference.referent())
    }

    /// Whether a reference or an ephemeron has been cleared. This keeps nothing alive.
    #[inline]
    pub unsafe fn is_cleared(&self, reference: ObjectRef) -> bool {
        // SAFETY: the caller's promise.
        let word = unsafe { ReferenceObject::new(reference) }.referent().load();
        word == 0
    }

    /// Clears a weak, soft or phantom reference, without adding it to its queue.
    pub unsafe fn clear_reference(&self, reference: ObjectRef) {
        // SAFETY: the caller's promise.
        unsafe { ReferenceObject::new(reference) }.referent().store(0);
    }

    /// The token of a weak, soft or phantom reference.
    pub unsafe fn reference_token(&self, reference: ObjectRef) -> Option<ObjectRef> {
        // SAFETY: the caller's promise.
        unsafe { ReferenceObject::new(reference).value().read() }
    }

    /// Allocates an empty reference queue.
    #[track_caller]
    pub fn alloc_reference_queue(&self) -> Result<ObjectRef, AllocError> {
        // SAFETY: the descriptor is static, and zero is an empty queue.
        unsafe { self.alloc_now(&QUEUE, 0) }
    }

    /// Removes a cleared reference from the queue, in no particular order.
    pub unsafe fn poll_queue(&self, queue: ObjectRef) -> Option<ObjectRef> {
        // SAFETY: the caller's promise; a queue links only reference objects.
        unsafe {
            let head = ReferenceObject::head_of(queue);
            // A reference joins a queue at most once, so a head that looks unchanged is.
            loop {
                let first = head.read()?;
                let next = ReferenceObject::new(first).next();
                if self.compare_exchange(head, Some(first), next.read()).is_ok() {
                    self.write(next, None);
                    return Some(first);
                }
            }
        }
    }

    /// Like [`Self::poll_queue`], but waits outside the heap for up to `timeout`. This is a safepoint.
    pub unsafe fn wait_for_queue(&mut self, queue: ObjectRef, timeout: Duration) -> Option<ObjectRef> {
        let inside = self.inside();
        let (queue, started) = (inside.handles().new_root(queue, false), Instant::now());
        loop {
            let seen = inside.gc.weak.enqueued.count();
            // SAFETY: the root keeps the queue valid.
            let polled = unsafe { self.poll_queue(inside.handles().read_root(&queue)) };
            let left = timeout.saturating_sub(started.elapsed());
            if polled.is_some() || left.is_zero() {
                return polled;
            }
            inside.outside(|| inside.gc.weak.enqueued.wait(seen, left));
        }
    }

    /// Allocates an ephemeron, which holds `value` only for as long as something else holds `key`.
    #[track_caller]
    pub unsafe fn alloc_ephemeron(
        &self,
        key: ObjectRef,
        value: Option<ObjectRef>,
    ) -> Result<ObjectRef, AllocError> {
        // SAFETY: the caller's promise.
        unsafe { self.alloc_reference_as(&EPHEMERON, [Some(key), value, None]) }
    }

    /// An ephemeron's value, unless it has been cleared.
    #[inline]
    pub unsafe fn ephemeron_value(&self, ephemeron: ObjectRef) -> Option<ObjectRef> {
        // SAFETY: the caller's promise.
        let ephemeron = unsafe { ReferenceObject::new(ephemeron) };
        self.inside().stores().read_weak(ephemeron.referent())?;
        self.inside().stores().read_weak(ephemeron.value())
    }

    /// Replaces an ephemeron's value. Returns false, and does nothing, if it has been cleared.
    pub unsafe fn set_ephemeron_value(&self, ephemeron: ObjectRef, value: Option<ObjectRef>) -> bool {
        // SAFETY: the caller's promise. Having read the key, this thread keeps it from being cleared.
        unsafe {
            let alive = self.referent(ephemeron).is_some();
            if alive {
                self.write(ReferenceObject::new(ephemeron).value(), value);
            }
            alive
        }
    }

    /// Makes a weak root.
    pub unsafe fn weak_root(&self, object: ObjectRef) -> RawWeakRoot {
        let cell = self.inside().gc.roots.cell(object);
        self.inside().handles().watch(object, WatchKind::WeakRoot(Arc::clone(&cell)));
        RawWeakRoot(cell)
    }
}
