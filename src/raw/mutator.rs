//! A thread's access to the heap: allocation, the write barrier, safepoints and root sources.

use std::fmt;
use std::panic::Location;
use std::time::Instant;

use super::{ObjectRef, RootSource, Slot, Tagging, TypeDescriptor, WeakSource};
use crate::collect::{AllocError, Inside};
use crate::heap_id::HeapId;
use crate::object::{ADDRESS_BITS, Span, WORD};
use crate::space::State;
use crate::stats::CollectionKind;
use crate::sync::{Arc, Ordering};

/// The calling thread, while it is in a heap. Each method that [`Mutator`](crate::Mutator) also has is
/// documented there. Those that take `&mut self` are safepoints.
// The lifetime is really that of the `enter` call, which lends the mutator out and never gives it away.
pub struct RawMutator(pub(super) Inside<'static>);

impl RawMutator {
    #[inline(always)]
    pub(super) fn arrive(inside: Inside<'_>) -> Self {
        // SAFETY: both callers only lend the mutator out, and drop it before the stay ends. `inside()` shortens
        // the lifetime again.
        let mutator = Self(unsafe { std::mem::transmute::<Inside<'_>, Inside<'static>>(inside) });
        mutator.resume();
        mutator
    }

    #[inline(always)]
    pub(super) fn resume(&self) {
        self.0.thread.entered.store(true, Ordering::Relaxed);
        self.0.poll();
    }

    #[inline(always)]
    pub(crate) fn inside(&self) -> Inside<'_> {
        self.0
    }

    /// Lends out the proof of being inside along with the mutator itself.
    pub(super) fn lend<R>(&mut self, body: impl FnOnce(Inside<'_>, &mut Self) -> R) -> R {
        body(self.0, self)
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn check_heap(&self, heap: HeapId) {
        assert!(self.0.thread.heap == heap, "a root was used with another heap");
    }

    /// The [`id`](super::RawHeap::id) of the heap that the thread is in.
    pub fn heap_id(&self) -> u64 {
        self.0.thread.heap.0
    }

    /// Whether `address` is aligned and lies in a part of this heap that is in use, as every valid reference
    /// does. It catches many bad references, and proves none good.
    #[inline]
    pub fn contains(&self, address: usize) -> bool {
        let regions = self.0.thread.regions;
        regions.contain(address).is_some_and(|at| at.0 == address && regions.state_at(at) != State::FREE)
    }

    /// Allocates an object with `len` elements, all zero. For a record, `len` is ignored.
    ///
    /// This is a safepoint. It collects as much as it must, and never fails with `NeedsSafepoint`.
    ///
    /// # Safety
    /// The descriptor was built by the embedder, not taken from an object of the safe API. It outlives the
    /// heap, as those from [`RawHeap::define`](super::RawHeap::define) do. Its trace callback, if any, is right
    /// for the object from the next safepoint on.
    #[inline]
    #[track_caller]
    pub unsafe fn alloc(&mut self, descriptor: &TypeDescriptor, len: usize) -> Result<ObjectRef, AllocError> {
        let inside = self.0;
        // SAFETY: the caller's promise.
        unsafe {
            if descriptor.is_unmovable() {
                return self.alloc_unmovable(descriptor, len);
            }
            let size = descriptor.size_for(len).ok_or_else(AllocError::overflow)?;
            inside.prepare(size)?;
            let object = match self.alloc_in_tlh(descriptor, len, size) {
                Some(object) => object,
                None => {
                    let caller = Location::caller();
                    inside.retry(move || Self::alloc_slowly(inside, descriptor, len, size, caller))?
                }
            };
            self.add_type_finalizer(object, descriptor);
            Ok(object)
        }
    }

    /// Allocates a zeroed object without a safepoint.
    ///
    /// # Safety
    /// As for [`Self::alloc`], and the type is neither conservative nor aligned.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn alloc_now(
        &self,
        descriptor: &TypeDescriptor,
        len: usize,
    ) -> Result<ObjectRef, AllocError> {
        let size = descriptor.size_for(len).ok_or_else(AllocError::overflow)?;
        // SAFETY: the caller's promise.
        unsafe {
            match self.alloc_in_tlh(descriptor, len, size) {
                Some(object) => Ok(object),
                None => Self::alloc_slowly(self.0, descriptor, len, size, Location::caller()),
            }
        }
    }

    /// # Safety
    /// As for [`Self::alloc_now`], and `size` is the object's.
    #[inline(always)]
    unsafe fn alloc_in_tlh(&self, descriptor: &TypeDescriptor, len: usize, size: usize) -> Option<ObjectRef> {
        let address = self.0.thread.tlh.bump(size)?;
        // SAFETY: the TLH is this thread's.
        unsafe {
            address.as_ptr::<u8>().write_bytes(0, size);
            Some(ObjectRef::create(address, descriptor, len))
        }
    }

    /// # Safety
    /// As for [`Self::alloc_in_tlh`].
    #[cold]
    unsafe fn alloc_slowly(
        inside: Inside<'_>,
        descriptor: &TypeDescriptor,
        len: usize,
        size: usize,
        caller: &'static Location<'static>,
    ) -> Result<ObjectRef, AllocError> {
        // SAFETY: the memory is this thread's.
        let object =
            unsafe { ObjectRef::create(inside.allocate(size, descriptor, true, caller)?, descriptor, len) };
        if inside.gc.is_large(size) {
            inside.stores().initialized_old(object);
        }
        Ok(object)
    }

    /// How this heap's slots hold references.
    #[inline(always)]
    pub fn tagging(&self) -> Tagging {
        self.0.thread.regions.tagging()
    }

    #[inline(always)]
    pub(super) fn word(&self, value: Option<ObjectRef>) -> usize {
        value.map_or(0, |object| self.tagging().encode(object))
    }

    /// The write barrier alone. Call it before storing any word to `slot` yourself, with a release store.
    ///
    /// # Safety
    /// `slot` is a slot of a valid object of this heap, and no safepoint comes before the store.
    #[inline(always)]
    pub unsafe fn barrier(&self, slot: Slot) {
        self.0.before_any_store(slot);
    }

    /// Stores a reference, with the heap's tag and the barrier. For a [plain](Tagging::or_plain) one use [`Self::write_word`].
    ///
    /// # Safety
    /// `slot` is a slot of a valid object of this heap, and `value` is valid.
    #[inline(always)]
    pub unsafe fn write(&self, slot: Slot, value: Option<ObjectRef>) {
        // SAFETY: the caller's promise.
        unsafe { self.write_word(slot, self.word(value)) };
    }

    /// Stores a tagged value, with the barrier.
    ///
    /// # Safety
    /// `slot` is a slot of a valid object of this heap. If `word` is a reference by the heap's [`Tagging`], its
    /// object is valid.
    #[inline(always)]
    pub unsafe fn write_word(&self, slot: Slot, word: usize) {
        self.0.before_store(slot, word);
        slot.store(word);
    }

    /// Stores `new` if the slot holds `current`. Either way it returns what the slot held.
    ///
    /// # Safety
    /// As for [`Self::write`], and the slot holds null or a reference with no ignored bit set.
    #[inline]
    pub unsafe fn compare_exchange(
        &self,
        slot: Slot,
        current: Option<ObjectRef>,
        new: Option<ObjectRef>,
    ) -> Result<Option<ObjectRef>, Option<ObjectRef>> {
        // SAFETY: the caller's promise, which covers the slot's contents too.
        unsafe {
            let reference = |word| ObjectRef::from_word(word & ADDRESS_BITS);
            let mut result = self.compare_exchange_word(slot, self.word(current), self.word(new));
            if let Some(plain) = current.map(ObjectRef::to_word)
                && result == Err(plain)
                && self.tagging().other_tag() == 0
            {
                result = self.compare_exchange_word(slot, plain, new.map_or(0, ObjectRef::to_word));
            }
            result.map(reference).map_err(reference)
        }
    }

    /// [`Self::compare_exchange`] for tagged values.
    ///
    /// # Safety
    /// As for [`Self::write_word`].
    #[inline]
    pub unsafe fn compare_exchange_word(
        &self,
        slot: Slot,
        current: usize,
        new: usize,
    ) -> Result<usize, usize> {
        self.0.before_store(slot, new);
        slot.compare_exchange(current, new)
    }

    /// Stores `value` in `count` slots, with the barrier.
    ///
    /// # Safety
    /// They are adjacent slots of one valid object of this heap, and `value` is valid.
    pub unsafe fn fill(&self, first: Slot, count: usize, value: Option<ObjectRef>) {
        // SAFETY: the caller's promise.
        unsafe { self.fill_word(first, count, self.word(value)) };
    }

    /// [`Self::fill`] with a tagged value.
    ///
    /// # Safety
    /// They are adjacent slots of one valid object of this heap, and `word` is as for [`Self::write_word`].
    pub unsafe fn fill_word(&self, first: Slot, count: usize, word: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.0.stores().fill(Span::new(first.address(), count * WORD), word) };
    }

    /// Copies `count` slots, with the barrier. The two runs may overlap.
    ///
    /// # Safety
    /// Each run is adjacent slots of one valid object of this heap.
    #[inline]
    pub unsafe fn copy(&self, from: Slot, to: Slot, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.0.stores().copy(from.address(), Span::new(to.address(), count * WORD)) };
    }

    /// See [`Mutator::identity_hash`](crate::Mutator::identity_hash).
    ///
    /// # Safety
    /// `object` is a valid object of this heap.
    #[inline]
    pub unsafe fn identity_hash(&self, object: ObjectRef) -> u64 {
        // Addresses differ only in their middle bits. The product spreads those up, and the shift back down.
        let spread = (self.0.thread.regions.identity(object) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        spread ^ spread >> 32
    }

    /// Adds a source of roots, until it is removed or the heap is dropped.
    pub fn add_root_source(&self, source: Arc<dyn RootSource>) {
        self.0.gc.roots.add_source(source);
    }

    /// Removes a source of roots. Returns whether it had been added.
    pub fn remove_root_source<S: RootSource + ?Sized>(&self, source: &Arc<S>) -> bool {
        self.0.gc.roots.remove_source(Arc::as_ptr(source).cast()).is_some()
    }

    /// Has pauses sweep a weak table of the embedder's, until it is removed or the heap is dropped. Adding it again
    /// does nothing.
    ///
    /// # Safety
    /// It serves no other heap, and each of its references into this one is valid.
    pub unsafe fn add_weak_source(&self, source: Arc<dyn WeakSource>) {
        self.0.gc.weak.sources.add(source);
    }

    /// Ends that. Returns whether it had been added.
    pub fn remove_weak_source<S: WeakSource + ?Sized>(&self, source: &Arc<S>) -> bool {
        self.0.gc.weak.sources.remove(Arc::as_ptr(source).cast()).is_some()
    }

    /// Tells a running mark that an object from a [`WeakSource`] is in use again.
    ///
    /// # Safety
    /// The thread has read it from such a table since its last safepoint.
    #[inline]
    pub unsafe fn keep_alive(&self, object: ObjectRef) {
        // None is refused: the table was swept in the pause in which the mark began to clear.
        if self.0.thread.regions.contain(object.to_word()).is_some() {
            self.0.stores().revive(object);
        }
    }

    /// See [`Mutator::safepoint`](crate::Mutator::safepoint).
    #[inline(always)]
    pub fn safepoint(&mut self) {
        self.0.poll();
    }

    /// See [`Mutator::blocking`](crate::Mutator::blocking).
    #[inline]
    pub fn blocking<R>(&mut self, body: impl FnOnce() -> R) -> R {
        let result = self.0.outside(body);
        self.resume();
        result
    }

    /// See [`Mutator::collect`](crate::Mutator::collect).
    pub fn collect(&mut self, kind: CollectionKind) {
        self.0.collect(kind);
    }

    /// See [`Mutator::start_mark`](crate::Mutator::start_mark).
    pub fn start_mark(&mut self) {
        self.0.start_mark();
    }

    /// See [`Heap::idle`](crate::Heap::idle).
    pub fn idle(&mut self, deadline: Instant) -> bool {
        let more = self.0.donate(deadline);
        self.0.thread.entered.store(true, Ordering::Relaxed);
        more
    }
}

impl AsMut<Self> for RawMutator {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl fmt::Debug for RawMutator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mutator").finish_non_exhaustive()
    }
}
