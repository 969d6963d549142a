//! Growable vectors of references and of values.

use std::fmt;

use coppice_gc_derive::Trace;

use super::object::{describe, sealed};
use super::word::Word;
use super::{Encoding, Field, Gc, Local, Mutator, NanBoxing, Value, ValueField};
use super::{Trace, Zeroed};
use crate::collect::AllocError;
use crate::object::{ObjectRef, TypeDescriptor, WORD};
use crate::sync::{AtomicBool, AtomicU32, AtomicUsize, Ordering, SpinGuard};

/// `F` is a type of field.
#[derive(Trace)]
struct Parts<F> {
    items: Field<[F]>,
    /// Release on store and acquire on load, so that a reader sees the items below it.
    len: AtomicUsize,
    /// Held by writers.
    locked: AtomicBool,
    /// Counts the changes to items that it already had. The lock orders it, so it is relaxed.
    edits: AtomicU32,
}

impl<F: Trace> Parts<F> {
    fn lock(&self) -> SpinGuard<'_> {
        SpinGuard::lock(&self.locked)
    }

    /// The same, for changing or removing items.
    fn lock_to_edit(&self) -> SpinGuard<'_> {
        let lock = self.lock();
        self.edits.store(self.edits().wrapping_add(1), Ordering::Relaxed);
        lock
    }

    fn edits(&self) -> u32 {
        self.edits.load(Ordering::Relaxed)
    }

    fn items<'m>(&self, m: &'m Mutator) -> &'m [F] {
        self.items.get(m).map_or(&[], Gc::to_ref)
    }

    /// Doubles the capacity. The caller holds the lock.
    #[cold]
    #[track_caller]
    fn grow<'m>(&self, m: &'m Mutator) -> Result<&'m [F], AllocError>
    where
        F: Zeroed,
    {
        let items = self.items(m);
        let grown = m.alloc_resized(items, (2 * items.len()).max(4))?;
        self.items.set(m, Some(grown));
        Ok(Gc::to_ref(grown))
    }

    fn len(&self) -> usize {
        self.len.load(Ordering::Acquire)
    }

    fn set_len(&self, len: usize) {
        self.len.store(len, Ordering::Release);
    }

    fn field<'m>(&self, m: &'m Mutator, index: usize) -> Option<&'m F> {
        if index < self.len() { self.items(m).get(index) } else { None }
    }
}

/// A growable vector of references to `T`s. It is an object itself, so its slots have the write barrier.
///
/// Any number of threads may use one at once. Each change is atomic, and reading a reference takes no lock. So a
/// reader may see an insertion or a removal that has moved only some of the items.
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
pub struct GcVec<T: ?Sized + 'static>(Parts<Field<T>>);

/// A [`GcVec`] of [`Value`]s: the list of a dynamically typed language.
///
/// ```
/// # use coppice_gc::{Value, ValueVec};
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let list = ValueVec::new(m)?;
/// list.push(m, Value::float(0.5))?;
/// list.push(m, list.into())?;
/// assert_eq!(list.get(m, 0), Some(Value::float(0.5)));
/// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
/// ```
#[repr(transparent)]
pub struct ValueVec<E: Encoding = NanBoxing>(Parts<ValueField<E>>);

/// Implements a vector that keeps `$item`s in `$field`s.
macro_rules! vector {
    ($vector:ident<$parameter:ident: [$($bound:tt)*]>, $field:ident, $item:ident) => {
        impl<$parameter: $($bound)*> sealed::Layout for $vector<$parameter> {
            const DESCRIPTOR: &'static TypeDescriptor = &describe::<Self, Parts<$field<$parameter>>>(false);

            #[inline(always)]
            unsafe fn view<'a>(object: ObjectRef) -> &'a Self {
                // SAFETY: the value follows the header.
                unsafe { &*object.as_ptr(WORD).cast() }
            }
        }

        impl<$parameter: $($bound)*> $vector<$parameter> {
            /// Allocates an empty vector.
            #[track_caller]
            pub fn new(m: &Mutator) -> Result<Gc<'_, Self>, AllocError> {
                Self::with_capacity(m, 0)
            }

            /// Allocates an empty vector that can take `capacity` items without allocating again.
            #[track_caller]
            pub fn with_capacity(m: &Mutator, capacity: usize) -> Result<Gc<'_, Self>, AllocError> {
                let items = if capacity == 0 { None } else { Some(m.alloc_array(capacity)?) };
                let parts = PartsInit::<$field<$parameter>> { items, len: 0.into(), locked: false.into(), edits: 0.into() };
                // SAFETY: `Self` is a transparent wrapper, and the descriptor is its own.
                unsafe { m.alloc_described(<Self as sealed::Layout>::DESCRIPTOR, parts) }
            }

            /// The number of items.
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Whether there are none.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The item at `index`, if there is one.
            pub fn get<'m>(&self, m: &'m Mutator, index: usize) -> Option<$item<'m, $parameter>> {
                let mut held = self.0.field(m, index)?.get(m);
                if held.to_word() == 0 {
                    // It may be no item, but what a removal on another thread has just left behind.
                    let _lock = self.0.lock();
                    held = self.0.field(m, index)?.get(m);
                }
                held.into()
            }

            /// The items in order. If another thread changes the vector meanwhile, each is read when it is
            /// reached.
            pub fn iter<'m>(&self, m: &'m Mutator) -> impl Iterator<Item = $item<'m, $parameter>> {
                (0..).map_while(move |index| self.get(m, index))
            }

            /// Replaces the item at `index` and returns it. If there is none, nothing changes.
            pub fn replace<'m>(
                &self,
                m: &'m Mutator,
                index: usize,
                item: $item<'_, $parameter>,
            ) -> Option<$item<'m, $parameter>> {
                let _lock = self.0.lock_to_edit();
                let field = self.0.field(m, index)?;
                let previous = field.get(m);
                field.set(m, item.into());
                previous.into()
            }

            /// Makes room for `additional` more items. It passes safepoints as it copies, so unlike the growth within a
            /// `push` it holds up no collection, however long the vector is. If another thread replaces or removes an
            /// item meanwhile, the copy is done again at once.
            #[track_caller]
            pub fn reserve(m: &mut Mutator, this: Local<'_, Self>, additional: usize) -> Result<(), AllocError> {
                let (len, capacity, edits) = {
                    let parts = &Gc::to_ref(this.get(m)).0;
                    let _lock = parts.lock();
                    (parts.len(), parts.items(m).len(), parts.edits())
                };
                if len.saturating_add(additional) <= capacity {
                    return Ok(());
                }
                let capacity = len.saturating_add(additional).max(2 * capacity);
                m.reserve(capacity.saturating_mul(WORD))?;
                let grown = m.retry(|m| Ok(m.root(m.alloc_array::<$field<$parameter>>(capacity)?)))?;
                let copy = |m: &Mutator, part: std::ops::Range<usize>| {
                    $field::copy(m, &this.get(m).0.items(m)[part.clone()], &grown.get(m)[part]);
                };
                m.in_steps(0..len, copy);
                let parts = &Gc::to_ref(this.get(m)).0;
                let _lock = parts.lock();
                if parts.items(m).len() < capacity {
                    // What was removed is null by now, and is copied as such.
                    copy(m, if parts.edits() == edits { len..parts.len() } else { 0..len.max(parts.len()) });
                    parts.items.set(m, Some(grown.get(m)));
                }
                Ok(())
            }

            /// Appends an item. If the vector cannot grow, nothing changes.
            #[inline]
            #[track_caller]
            pub fn push(&self, m: &Mutator, item: $item<'_, $parameter>) -> Result<(), AllocError> {
                let _lock = self.0.lock();
                let len = self.len();
                let field = match self.0.items(m).get(len) {
                    Some(field) => field,
                    None => &self.0.grow(m)?[len],
                };
                field.set(m, item.into());
                self.0.set_len(len + 1);
                Ok(())
            }

            /// Puts an item at `index`, and moves the later ones up. If the vector cannot grow, nothing changes.
            ///
            /// # Panics
            /// If `index` is past the end.
            #[track_caller]
            pub fn insert(&self, m: &Mutator, index: usize, item: $item<'_, $parameter>) -> Result<(), AllocError> {
                let _lock = self.0.lock_to_edit();
                let len = self.len();
                assert!(index <= len, "cannot insert at {index} in a vector of {len}");
                let items = if len < self.0.items(m).len() { self.0.items(m) } else { self.0.grow(m)? };
                $field::copy(m, &items[index..len], &items[index + 1..=len]);
                items[index].set(m, item.into());
                self.0.set_len(len + 1);
                Ok(())
            }

            /// Removes the item at `index`, if there is one, and moves the later ones down.
            pub fn remove<'m>(&self, m: &'m Mutator, index: usize) -> Option<$item<'m, $parameter>> {
                let _lock = self.0.lock_to_edit();
                let (item, items, len) = (self.0.field(m, index)?.get(m), self.0.items(m), self.len());
                $field::copy(m, &items[index + 1..len], &items[index..len - 1]);
                self.0.set_len(len - 1);
                items[len - 1].set(m, Default::default());
                item.into()
            }

            /// The fields that hold the items, to read, store to, fill or copy as those of an array. Once the vector
            /// grows they are no longer its own, so a store that races with growth on another thread may be lost. Where
            /// null is stored in place of a reference, the vector's own methods find no item.
            pub fn as_slice<'m>(&self, m: &'m Mutator) -> &'m [$field<$parameter>] {
                let _lock = self.0.lock_to_edit();
                &self.0.items(m)[..self.len()]
            }

            /// Removes the last item.
            pub fn pop<'m>(&self, m: &'m Mutator) -> Option<$item<'m, $parameter>> {
                let _lock = self.0.lock_to_edit();
                let last = self.len().checked_sub(1)?;
                self.0.set_len(last);
                let field = &self.0.items(m)[last];
                let item = field.get(m);
                field.set(m, Default::default());
                item.into()
            }

            /// Removes all but the first `len` items.
            pub fn truncate(&self, m: &Mutator, len: usize) {
                let _lock = self.0.lock_to_edit();
                let before = self.len();
                if len < before {
                    self.0.set_len(len);
                    $field::fill(m, &self.0.items(m)[len..before], Default::default());
                }
            }
        }

        impl<$parameter: $($bound)*> fmt::Debug for $vector<$parameter> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($vector)).field("len", &self.len()).finish_non_exhaustive()
            }
        }
    };
}

vector!(GcVec<T: [?Sized]>, Field, Gc);
vector!(ValueVec<E: [Encoding]>, ValueField, Value);
