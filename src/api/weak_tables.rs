//! Tables that lose their entries as objects die.

use std::fmt;
use std::hash::BuildHasher;
use std::marker::PhantomData;

use foldhash::fast::RandomState;

use super::field::typed;
use super::object::{builtin, object_of, sealed};
use super::root::Marker;
use super::{Encoding, Gc, Mutator, Value, ValueField};
use crate::collect::AllocError;
use crate::raw::{ObjectRef, RawInternTable, map_descriptor};

builtin! {
    /// A map from the identity of a `K` to a `V`, whose entries are [`Ephemeron`](crate::Ephemeron)s: each lasts
    /// as long as its key.
    ///
    /// It is an object itself. Any number of threads may use one at once, and each operation is atomic. It grows a
    /// little at a time, and shrinks as its keys die.
    ///
    /// ```
    /// # use coppice_gc::{CollectionKind, WeakMap};
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let (notes, kept) = (m.root(WeakMap::<u64, str>::new(m)?), m.root(m.alloc(1_u64)?));
    /// notes.get(m).insert(m, kept.get(m), m.alloc_str("stays")?)?;
    /// notes.get(m).insert(m, m.alloc(2_u64)?, m.alloc_str("goes")?)?;
    /// m.collect(CollectionKind::Full);
    /// assert_eq!(notes.get(m).get(m, kept.get(m)).as_deref(), Some("stays"));
    /// assert_eq!(notes.get(m).count(m), 1);
    /// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
    /// ```
    WeakMap<K, V> = |name| map_descriptor(name)
}

// Each `unsafe` here holds because a borrowed map is valid, holds only `K`s and `V`s, and is in `m`'s heap.
impl<K: ?Sized, V: ?Sized> WeakMap<K, V> {
    /// Allocates an empty map.
    #[track_caller]
    pub fn new(m: &Mutator) -> Result<Gc<'_, Self>, AllocError> {
        // SAFETY: zero is an empty map.
        unsafe { Ok(Gc::from_raw(m.as_raw().alloc_now(<Self as sealed::Layout>::DESCRIPTOR, 0)?)) }
    }

    /// The value for `key`.
    pub fn get<'m>(&self, m: &'m Mutator, key: Gc<'_, K>) -> Option<Gc<'m, V>> {
        // SAFETY: see above.
        unsafe { typed(m, m.as_raw().weak_map_get(object_of(self), Gc::to_raw(key))) }
    }

    /// Sets the value for `key`, and returns the previous one. If that fails, nothing changes.
    #[track_caller]
    pub fn insert<'m>(
        &self,
        m: &'m Mutator,
        key: Gc<'_, K>,
        value: Gc<'_, V>,
    ) -> Result<Option<Gc<'m, V>>, AllocError> {
        // SAFETY: see above.
        unsafe {
            Ok(typed(m, m.as_raw().weak_map_insert(object_of(self), Gc::to_raw(key), Gc::to_raw(value))?))
        }
    }

    /// Removes the entry for `key`, and returns its value.
    pub fn remove<'m>(&self, m: &'m Mutator, key: Gc<'_, K>) -> Option<Gc<'m, V>> {
        // SAFETY: see above.
        unsafe { typed(m, m.as_raw().weak_map_remove(object_of(self), Gc::to_raw(key))) }
    }

    /// Counts the entries that have not been cleared. This keeps none alive.
    pub fn count(&self, m: &Mutator) -> usize {
        // SAFETY: see above.
        unsafe { m.as_raw().weak_map_len(object_of(self)) }
    }

    /// Every key and value, in no particular order.
    pub fn entries<'m>(&self, m: &'m Mutator) -> Vec<(Gc<'m, K>, Gc<'m, V>)> {
        // SAFETY: see above.
        unsafe {
            let entries = m.as_raw().weak_map_entries(object_of(self)).into_iter();
            entries.map(|(key, value)| (Gc::from_raw(key), Gc::from_raw(value))).collect()
        }
    }
}

/// A map to values keeps each in an object of its own, which is one [`ValueField`].
impl<K: ?Sized, E: Encoding> WeakMap<K, ValueField<E>> {
    /// The value for `key`.
    pub fn get_value<'m>(&self, m: &'m Mutator, key: Gc<'_, K>) -> Option<Value<'m, E>> {
        self.get(m, key).map(|field| field.get(m))
    }

    /// Sets the value for `key`, and returns the previous one. If that fails, nothing changes.
    #[track_caller]
    pub fn insert_value<'m>(
        &self,
        m: &'m Mutator,
        key: Gc<'_, K>,
        value: Value<'_, E>,
    ) -> Result<Option<Value<'m, E>>, AllocError> {
        Ok(self.insert(m, key, m.alloc(value)?)?.map(|field| field.get(m)))
    }

    /// Removes the entry for `key`, and returns its value.
    pub fn remove_value<'m>(&self, m: &'m Mutator, key: Gc<'_, K>) -> Option<Value<'m, E>> {
        self.remove(m, key).map(|field| field.get(m))
    }
}

/// An [`InternTable`] for objects of any type, such as tuples or shapes, by the embedder's own hash and comparison.
///
/// ```
/// # use coppice_gc::{Gc, Interner};
/// let pairs = Interner::<(u32, u32)>::new();
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let first = pairs.insert(m, 12, |other| *other == (1, 2), m.alloc((1_u32, 2_u32))?);
/// assert!(Gc::ptr_eq(first, pairs.get(m, 12, |other| *other == (1, 2)).unwrap()));
/// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
/// ```
pub struct Interner<T: ?Sized>(RawInternTable, Marker<T>);

// Each `unsafe` here holds because the table has only `T`s, and gives out only those of `m`'s heap.
impl<T: ?Sized> Interner<T> {
    /// An empty table.
    pub fn new() -> Self {
        Self(RawInternTable::default(), PhantomData)
    }

    /// The object with this hash for which `equal` holds.
    pub fn get<'m>(
        &self,
        m: &'m Mutator,
        hash: u64,
        mut equal: impl FnMut(Gc<'m, T>) -> bool,
    ) -> Option<Gc<'m, T>> {
        // SAFETY: see above.
        unsafe { typed(m, self.0.find(m.as_raw(), hash, |other| equal(Gc::from_raw(other)))) }
    }

    /// Adds `object`, unless [`Self::get`] would find another. Returns the one that is in the table.
    pub fn insert<'m>(
        &self,
        m: &'m Mutator,
        hash: u64,
        mut equal: impl FnMut(Gc<'m, T>) -> bool,
        object: Gc<'_, T>,
    ) -> Gc<'m, T> {
        // SAFETY: see above.
        unsafe {
            Gc::from_raw(self.0.insert(
                m.as_raw(),
                hash,
                |other| equal(Gc::from_raw(other)),
                Gc::to_raw(object),
            ))
        }
    }

    /// Counts the objects that no collection has found dead.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> fmt::Debug for Interner<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interner").field("len", &self.len()).finish_non_exhaustive()
    }
}

/// Gives equal strings one object, for as long as something else keeps that alive.
///
/// It lives outside the heap, and any number of threads may share it. It serves one heap: using it with
/// another panics. Each string takes under 40 bytes of it, and it shrinks as they die.
///
/// Its hash is seeded at random, but is not cryptographic. For a stronger one, use a [`RawInternTable`].
///
/// ```
/// # use coppice_gc::{Gc, InternTable};
/// let symbols = InternTable::new();
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// assert!(Gc::ptr_eq(symbols.intern(m, "name")?, symbols.intern(m, "name")?));
/// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
/// ```
#[derive(Debug, Default)]
pub struct InternTable {
    table: RawInternTable,
    hasher: RandomState,
}

/// Only for the table's objects.
fn equals(text: &str) -> impl Fn(ObjectRef) -> bool {
    // SAFETY: the table holds only strings, and gives out only those of the calling thread's heap.
    move |object| *unsafe { Gc::<str>::from_raw(object) } == *text
}

impl InternTable {
    /// An empty table.
    pub fn new() -> Self {
        Self::default()
    }

    /// The object for `text`, if there is one.
    pub fn get<'m>(&self, m: &'m Mutator, text: &str) -> Option<Gc<'m, str>> {
        // SAFETY: the table holds only strings.
        unsafe { typed(m, self.table.find(m.as_raw(), self.hasher.hash_one(text), equals(text))) }
    }

    /// The object for `text`, allocated if there is none.
    #[track_caller]
    pub fn intern<'m>(&self, m: &'m Mutator, text: &str) -> Result<Gc<'m, str>, AllocError> {
        let (raw, hash) = (m.as_raw(), self.hasher.hash_one(text));
        // SAFETY: the table holds only strings.
        unsafe {
            Ok(Gc::from_raw(match self.table.find(raw, hash, equals(text)) {
                Some(known) => known,
                None => self.table.insert(raw, hash, equals(text), Gc::to_raw(m.alloc_str(text)?)),
            }))
        }
    }

    /// Counts the strings that no collection has found dead.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }
}
