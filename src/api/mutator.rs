//! A thread's presence in the heap, and its safepoints.

use std::ops::Range;
use std::time::Instant;

use super::Gc;
use crate::collect::{AllocError, Inside};
use crate::object::WORD;
use crate::raw::{ExternalMemory, RawMutator, Tagging, steps};
use crate::stats::CollectionKind;

/// The calling thread, while it is in a heap. [`Heap::enter`](crate::Heap::enter) lends it out.
///
/// Methods that take `&self`, allocation among them, never move or free an object. Methods that take
/// `&mut self` are safepoints, where a collection may run. So no [`Gc`](crate::Gc) outlives a safepoint, and
/// code between two safepoints needs no roots.
#[derive(Debug)]
#[repr(transparent)]
pub struct Mutator(RawMutator);

impl Mutator {
    /// The safe view of a raw mutator.
    ///
    /// # Panics
    /// If its heap was made with a [`Tagging`] other than the plain one.
    #[inline(always)]
    pub fn from_raw(raw: &mut RawMutator) -> &mut Self {
        assert!(raw.tagging() == Tagging::PLAIN, "the safe API needs a heap whose references have no tag");
        // SAFETY: `Self` is a transparent wrapper.
        unsafe { &mut *std::ptr::from_mut(raw).cast() }
    }

    /// The same mutator in the raw API.
    #[inline(always)]
    pub fn as_raw(&self) -> &RawMutator {
        &self.0
    }

    /// The same mutator in the raw API, with its safepoints.
    #[inline(always)]
    pub fn as_raw_mut(&mut self) -> &mut RawMutator {
        &mut self.0
    }

    #[inline(always)]
    pub(super) fn inside(&self) -> Inside<'_> {
        self.0.inside()
    }

    /// Collects if that is due, and stops for another thread's collection. Otherwise it costs one load and one
    /// branch. Call it in every loop that runs or allocates for long: about every 100 µs or 100 KiB is ideal.
    #[inline(always)]
    pub fn safepoint(&mut self) {
        self.0.safepoint();
    }

    /// Whether [`Self::safepoint`] has work to do. A loop that holds many [`Gc`]s can poll with this, at the
    /// same cost, and put them away only when it must.
    #[inline(always)]
    pub fn is_safepoint_due(&self) -> bool {
        self.inside().thread.needs_safepoint()
    }

    /// Runs `body` outside the heap, so that collections need not wait for it. Use it for I/O, sleeping,
    /// joining and waiting for locks. `body` may enter this or another heap. A stackful coroutine suspends within it.
    ///
    /// ```
    /// # let heap = coppice_gc::Heap::new(Default::default()).unwrap();
    /// heap.enter(|m| {
    ///     let other = heap.clone();
    ///     let worker = std::thread::spawn(move || other.collect(coppice_gc::CollectionKind::Full));
    ///     m.blocking(|| worker.join()).unwrap();
    /// });
    /// ```
    #[inline]
    pub fn blocking<R>(&mut self, body: impl FnOnce() -> R) -> R {
        self.0.blocking(body)
    }

    /// Collects until `bytes` can be allocated, or reports that they cannot.
    ///
    /// Call it just before allocating a large array. Over 8 MiB, the memory is then also cleared outside the heap, so
    /// that no other thread's collection waits for that.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), AllocError> {
        self.inside().reserve(bytes.saturating_add(2 * WORD))
    }

    /// Runs `attempt`, and if it finds no room, collects and runs it again, up to three times in all, and
    /// more only if other threads take the room first. So the error is never [`AllocError::NeedsSafepoint`].
    ///
    /// A step must allocate before it changes anything. To show up one that does not, `COPPICE_STRESS` makes an
    /// allocation of the first attempt fail.
    ///
    /// ```
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let buffer = m.retry(|m| Ok(m.root(m.alloc_filled(1 << 20, 7_u8)?))).unwrap();
    /// assert_eq!(buffer.get(m)[1000], 7);
    /// # });
    /// ```
    #[inline]
    pub fn retry<R>(
        &mut self,
        mut attempt: impl FnMut(&Self) -> Result<R, AllocError>,
    ) -> Result<R, AllocError> {
        self.inside().retry_step(|| attempt(self))
    }

    /// Like [`Self::retry`], for a step with an error type of its own. It is repeated if it fails after an allocation
    /// in it has, and any other error is returned at once.
    #[inline]
    pub fn retry_or<R, E: From<AllocError>>(
        &mut self,
        mut attempt: impl FnMut(&Self) -> Result<R, E>,
    ) -> Result<R, E> {
        self.retry(|m| m.inside().sort_failure(|| attempt(m)))?
    }

    /// Like [`Self::retry_or`], for a step whose result is an object. For a value, the step can return it
    /// [held](crate::Scope::hold).
    ///
    /// ```
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let text = m.retry_object(|m| m.alloc_str("made")).unwrap();
    /// assert_eq!(&*text, "made");
    /// # });
    /// ```
    #[inline]
    pub fn retry_object<T: ?Sized, E: From<AllocError>>(
        &mut self,
        mut attempt: impl FnMut(&Self) -> Result<Gc<'_, T>, E>,
    ) -> Result<Gc<'_, T>, E> {
        let object = self.retry_or(|m| attempt(m).map(Gc::to_raw))?;
        // SAFETY: no safepoint follows the attempt that succeeds, and the result borrows the mutator.
        Ok(unsafe { Gc::from_raw(object) })
    }

    /// Calls `step` with a few thousand of `indices` at a time, lowest first, and passes a safepoint after each call.
    /// It turns a fill, a copy or any loop over a long array into one that holds up no collection.
    ///
    /// ```
    /// # use coppice_gc::Field;
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// m.reserve(8 << 20)?;
    /// let (rows, blank) = (m.root(m.alloc_array::<Field<str>>(1 << 20)?), m.root(m.alloc_str("")?));
    /// m.in_steps(0..1 << 20, |m, part| Field::fill(m, &rows.get(m)[part], Some(blank.get(m))));
    /// assert!(rows.get(m).iter().all(|row| row.get(m).is_some()));
    /// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
    /// ```
    pub fn in_steps(&mut self, indices: Range<usize>, step: impl FnMut(&Self, Range<usize>)) {
        self.take_steps(steps(indices), step);
    }

    /// The same, highest first: the order in which to move elements up within one array.
    pub fn in_steps_rev(&mut self, indices: Range<usize>, step: impl FnMut(&Self, Range<usize>)) {
        self.take_steps(steps(indices).rev(), step);
    }

    fn take_steps(
        &mut self,
        steps: impl Iterator<Item = Range<usize>>,
        mut step: impl FnMut(&Self, Range<usize>),
    ) {
        for indices in steps {
            step(self, indices);
            self.safepoint();
        }
    }

    /// Runs a collection that starts after this call, and waits for its end.
    ///
    /// A [`Mark`](CollectionKind::Mark) is done by this thread beside the others, and includes the sweep. A
    /// [`Partial`](CollectionKind::Partial) takes old regions only if a mark has left some that are sparse.
    pub fn collect(&mut self, kind: CollectionKind) {
        self.0.collect(kind);
    }

    /// Starts a global mark, unless one is running, and does not wait for it.
    pub fn start_mark(&mut self) {
        self.0.start_mark();
    }

    /// [`Heap::idle`](crate::Heap::idle), for a thread that is in the heap.
    pub fn idle(&mut self, deadline: Instant) -> bool {
        self.0.idle(deadline)
    }

    /// A well-mixed hash of the object's identity, which never changes. Two objects may have the same one.
    ///
    /// It does not pin the object. A hashed object grows by a word when it next moves, and others pay nothing.
    #[inline]
    pub fn identity_hash<T: ?Sized>(&self, object: Gc<'_, T>) -> u64 {
        // SAFETY: a `Gc` is a valid object of the heap that this thread is in.
        unsafe { self.0.identity_hash(Gc::to_raw(object)) }
    }

    /// Counts `bytes` of memory outside the heap toward starting collections, until the result is dropped.
    pub fn declare_external(&self, bytes: usize) -> ExternalMemory {
        self.0.declare_external(bytes)
    }
}

impl AsMut<RawMutator> for Mutator {
    fn as_mut(&mut self) -> &mut RawMutator {
        &mut self.0
    }
}

impl AsRef<RawMutator> for Mutator {
    fn as_ref(&self) -> &RawMutator {
        &self.0
    }
}
