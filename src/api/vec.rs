//! A growable vector of references.

use std::fmt;

use super::object::{describe, sealed};
use super::{Field, Gc, Mutator};
use crate::Trace;
use crate::collect::AllocError;
use crate::object::{ObjectRef, TypeDescriptor, WORD};
use crate::sync::{AtomicBool, AtomicUsize, Ordering, SpinGuard};

#[derive(Trace)]
struct Parts<T: ?Sized> {
    items: Field<[Field<T>]>,
    /// Release on store and acquire on load, so that a reader sees the items below it.
    len: AtomicUsize,
    /// Held by writers.
    locked: AtomicBool,
}

/// A growable vector of references to `T`s. It is an object itself, so its slots have the write barrier.
///
/// Any number of threads may use one at once. Each change is atomic, and reading takes no lock.
///
/// ```
/// # use coppice_gc::GcVec;
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let words = GcVec::<str>::new(m)?;
/// for word in ["grows", "as", "needed"] {
///     words.push(m, m.alloc_str(word)?)?;
/// }
/// assert_eq!(words.iter(m).map(|word| word.len()).collect::<Vec<_>>(), [5, 2, 6]);
/// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
/// ```
#[repr(transparent)]
pub struct GcVec<T: ?Sized + 'static>(Parts<T>);

impl<T: ?Sized> sealed::Layout for GcVec<T> {
    const DESCRIPTOR: &'static TypeDescriptor = &describe::<Self, Parts<T>>(false);

    #[inline(always)]
    unsafe fn view<'a>(object: ObjectRef) -> &'a Self {
        // SAFETY: the value follows the header.
        unsafe { &*object.as_ptr(WORD).cast() }
    }
}

impl<T: ?Sized> GcVec<T> {
    /// Allocates an empty vector.
    #[track_caller]
    pub fn new(m: &Mutator) -> Result<Gc<'_, Self>, AllocError> {
        Self::with_capacity(m, 0)
    }

    /// Allocates an empty vector that can take `capacity` items without allocating again.
    #[track_caller]
    pub fn with_capacity(m: &Mutator, capacity: usize) -> Result<Gc<'_, Self>, AllocError> {
        let items = if capacity == 0 { None } else { Some(m.alloc_array(capacity)?) };
        // SAFETY: `Self` is a transparent wrapper.
        unsafe {
            m.alloc_as(PartsInit::<T> { items, len: AtomicUsize::new(0), locked: AtomicBool::new(false) })
        }
    }

    fn lock(&self) -> SpinGuard<'_> {
        SpinGuard::lock(&self.0.locked)
    }

    fn items<'m>(&self, m: &'m Mutator) -> &'m [Field<T>] {
        self.0.items.get(m).map_or(&[], Gc::to_ref)
    }

    fn set_len(&self, len: usize) {
        self.0.len.store(len, Ordering::Release);
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.0.len.load(Ordering::Acquire)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The item at `index`, if there is one.
    pub fn get<'m>(&self, m: &'m Mutator, index: usize) -> Option<Gc<'m, T>> {
        if index < self.len() { self.items(m).get(index)?.get(m) } else { None }
    }

    /// The items in order. If another thread changes the vector meanwhile, each is read when it is reached.
    pub fn iter<'m>(&self, m: &'m Mutator) -> impl Iterator<Item = Gc<'m, T>> {
        (0..).map_while(move |index| self.get(m, index))
    }

    /// Replaces the item at `index` and returns it. If there is none, nothing changes.
    pub fn replace<'m>(&self, m: &'m Mutator, index: usize, item: Gc<'_, T>) -> Option<Gc<'m, T>> {
        let _lock = self.lock();
        let previous = self.get(m, index)?;
        self.items(m)[index].set(m, Some(item));
        Some(previous)
    }

    /// Appends an item. If the vector cannot grow, nothing changes.
    #[track_caller]
    pub fn push(&self, m: &Mutator, item: Gc<'_, T>) -> Result<(), AllocError> {
        let _lock = self.lock();
        let (len, mut items) = (self.len(), self.items(m));
        if len == items.len() {
            let grown = m.alloc_array((2 * len).max(4))?;
            Field::copy(m, items, &grown[..len]);
            self.0.items.set(m, Some(grown));
            items = Gc::to_ref(grown);
        }
        items[len].set(m, Some(item));
        self.set_len(len + 1);
        Ok(())
    }

    /// Removes the last item.
    pub fn pop<'m>(&self, m: &'m Mutator) -> Option<Gc<'m, T>> {
        let _lock = self.lock();
        let last = self.len().checked_sub(1)?;
        self.set_len(last);
        let field = &self.items(m)[last];
        let item = field.get(m);
        field.set(m, None);
        item
    }

    /// Removes all but the first `len` items.
    pub fn truncate(&self, m: &Mutator, len: usize) {
        let _lock = self.lock();
        let before = self.len();
        if len < before {
            self.set_len(len);
            Field::fill(m, &self.items(m)[len..before], None);
        }
    }
}

impl<T: ?Sized> fmt::Debug for GcVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GcVec").field("len", &self.len()).finish_non_exhaustive()
    }
}
