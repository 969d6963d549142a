//! A hash map and a hash set of values, which keep the order of insertion.
//!
//! Entries are appended to one array, and a second holds their numbers by hash. A removal leaves a gap, which lasts
//! until the entries run out and both arrays are made anew.

use std::fmt;
use std::hash::BuildHasher;

use coppice_gc_derive::Trace;
use foldhash::fast::RandomState;

use super::cell::granted;
use super::object::{describe, sealed};
use super::word::Word;
use super::{Encoding, Field, Gc, Mutator, NanBoxing, Plain, Value, ValueField};
use crate::collect::AllocError;
use crate::object::{ObjectRef, TypeDescriptor, WORD};
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicU32, AtomicU64, AtomicUsize};
use crate::threads::BorrowFlag;

/// The key, the value, the hash or else [`REMOVED`], and the position.
type Entry<E> = (ValueField<E>, ValueField<E>, AtomicU64, AtomicU64);

const REMOVED: u64 = 0;

/// The lock orders all the atomics, so they are relaxed.
#[derive(Trace)]
struct Table<E: Encoding> {
    entries: Field<[Entry<E>]>,
    /// Twice as long. Each is an entry's index plus one, or zero.
    buckets: Field<[AtomicU32]>,
    lock: Plain<BorrowFlag>,
    hasher: Plain<RandomState>,
    len: AtomicUsize,
    /// The entries outside this range are removed, or have never been used.
    first: AtomicUsize,
    end: AtomicUsize,
    next_position: AtomicU64,
}

impl<E: Encoding> Table<E> {
    fn empty<'m>() -> TableInit<'m, E> {
        TableInit {
            entries: None,
            buckets: None,
            lock: Plain::default(),
            hasher: Plain::default(),
            len: 0.into(),
            first: 0.into(),
            end: 0.into(),
            next_position: 0.into(),
        }
    }

    fn arrays<'m>(&self, m: &'m Mutator) -> (&'m [Entry<E>], &'m [AtomicU32]) {
        (self.entries.get(m).map_or(&[], Gc::to_ref), self.buckets.get(m).map_or(&[], Gc::to_ref))
    }

    fn mix(&self, hash: u64) -> u64 {
        self.hasher.hash_one(hash) | 1 << 63
    }

    /// All the buckets, from the one for `hash` on.
    fn probe(buckets: &[AtomicU32], hash: u64) -> impl Iterator<Item = &AtomicU32> {
        (0..buckets.len()).map(move |step| &buckets[(hash as usize).wrapping_add(step) & (buckets.len() - 1)])
    }

    fn find<'m>(
        &self,
        m: &'m Mutator,
        hash: u64,
        mut equal: impl FnMut(Value<'m, E>) -> bool,
    ) -> Option<&'m Entry<E>> {
        let (entries, buckets) = self.arrays(m);
        let indices = Self::probe(buckets, hash).map_while(|bucket| bucket.load(Relaxed).checked_sub(1));
        indices
            .map(|index| &entries[index as usize])
            .find(|entry| entry.2.load(Relaxed) == hash && equal(entry.0.get(m)))
    }

    /// There is an unused entry.
    fn append(&self, m: &Mutator, [key, value]: [Value<'_, E>; 2], hash: u64, position: u64) {
        let ((entries, buckets), end) = (self.arrays(m), self.end.load(Relaxed));
        // A removed entry's bucket is taken over, or one key that comes and goes would make a long run.
        let is_free = |bucket: &&AtomicU32| {
            bucket
                .load(Relaxed)
                .checked_sub(1)
                .is_none_or(|index| entries[index as usize].2.load(Relaxed) == REMOVED)
        };
        Self::probe(buckets, hash).find(is_free).expect("half are empty").store(end as u32 + 1, Relaxed);
        entries[end].0.set(m, key);
        entries[end].1.set(m, value);
        entries[end].2.store(hash, Relaxed);
        entries[end].3.store(position, Relaxed);
        self.end.store(end + 1, Relaxed);
    }

    fn used<'m>(&self, m: &'m Mutator) -> &'m [Entry<E>] {
        &self.arrays(m).0[self.first.load(Relaxed)..self.end.load(Relaxed)]
    }

    fn restart(
        &self,
        m: &Mutator,
        entries: Option<Gc<'_, [Entry<E>]>>,
        buckets: Option<Gc<'_, [AtomicU32]>>,
    ) {
        self.entries.set(m, entries);
        self.buckets.set(m, buckets);
        self.first.store(0, Relaxed);
        self.end.store(0, Relaxed);
    }

    /// Closes the gaps, in arrays that are sized for what is left. If that fails, nothing changes.
    #[cold]
    #[track_caller]
    fn rebuild(&self, m: &Mutator) -> Result<(), AllocError> {
        let capacity = (self.len.load(Relaxed) * 3 / 2).max(4).next_power_of_two();
        if capacity > u32::MAX as usize {
            return Err(AllocError::overflow());
        }
        let old = self.used(m);
        self.restart(m, Some(m.alloc_array(capacity)?), Some(m.alloc_array(2 * capacity)?));
        for (key, value, hash, position) in old.iter().filter(|entry| entry.2.load(Relaxed) != REMOVED) {
            self.append(m, [key.get(m), value.get(m)], hash.load(Relaxed), position.load(Relaxed));
        }
        Ok(())
    }
}

fn identity<E: Encoding>(m: &Mutator, key: Value<'_, E>) -> u64 {
    key.as_object().map_or(key.to_word() as u64, |object| m.identity_hash(object))
}

/// A hash map from [`Value`]s to values that keeps the order of insertion: the dictionary of a dynamically typed
/// language. It is an object itself, so however large it is, a pause reads only the entries that have changed.
///
/// Keys are compared by identity. The methods that end in `_by` take the language's own hash and comparison instead.
/// A key must be found in the way that it was inserted.
///
/// Any number of threads may use one at once, and each operation is atomic. A comparison runs under the map's lock, as
/// a borrow of a [`GcCell`](crate::GcCell) would, so it panics if it makes a conflicting use of the same map.
///
/// ```
/// # use coppice_gc::{Value, ValueMap};
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let map = ValueMap::new(m)?;
/// map.insert(m, Value::float(0.5), map.into())?;
///
/// let is_name = |key: Value| key.downcast::<str>().as_deref() == Some("name");
/// map.insert_by(m, 77, is_name, m.alloc_str("name")?.into(), Value::int(1))?;
/// assert_eq!(map.get_by(m, 77, is_name), Some(Value::int(1)));
/// assert_eq!(map.iter(m).next(), Some((Value::float(0.5), map.into())));
/// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
/// ```
#[repr(transparent)]
pub struct ValueMap<E: Encoding = NanBoxing>(Table<E>);

/// A [`ValueMap`] that has only keys.
#[repr(transparent)]
pub struct ValueSet<E: Encoding = NanBoxing>(ValueMap<E>);

macro_rules! tables {
    ($($table:ident),*) => {$(
        impl<E: Encoding> sealed::Layout for $table<E> {
            const DESCRIPTOR: &'static TypeDescriptor = &describe::<Self, Table<E>>(false);

            #[inline(always)]
            unsafe fn view<'a>(object: ObjectRef) -> &'a Self {
                // SAFETY: the value follows the header.
                unsafe { &*object.as_ptr(WORD).cast() }
            }
        }

        impl<E: Encoding> $table<E> {
            /// Allocates an empty one.
            #[track_caller]
            pub fn new(m: &Mutator) -> Result<Gc<'_, Self>, AllocError> {
                // SAFETY: `Self` is a transparent wrapper, and the descriptor is its own.
                unsafe { m.alloc_described(<Self as sealed::Layout>::DESCRIPTOR, Table::<E>::empty()) }
            }

            /// Whether it has no keys.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }
        }

        impl<E: Encoding> fmt::Debug for $table<E> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($table)).field("len", &self.len()).finish_non_exhaustive()
            }
        }
    )*};
}

tables!(ValueMap, ValueSet);

impl<E: Encoding> ValueMap<E> {
    /// The number of keys.
    pub fn len(&self) -> usize {
        self.0.len.load(Relaxed)
    }

    /// The value for `key`.
    #[track_caller]
    pub fn get<'m>(&self, m: &'m Mutator, key: Value<'_, E>) -> Option<Value<'m, E>> {
        self.get_by(m, identity(m, key), |other| other == key)
    }

    /// Sets the value for `key`, and returns the previous one. A key keeps its place in the order. If the map cannot
    /// grow, nothing changes.
    #[track_caller]
    pub fn insert<'m>(
        &self,
        m: &'m Mutator,
        key: Value<'_, E>,
        value: Value<'_, E>,
    ) -> Result<Option<Value<'m, E>>, AllocError> {
        self.insert_by(m, identity(m, key), |other| other == key, key, value)
    }

    /// Removes `key`, and returns its value.
    #[track_caller]
    pub fn remove<'m>(&self, m: &'m Mutator, key: Value<'_, E>) -> Option<Value<'m, E>> {
        self.remove_by(m, identity(m, key), |other| other == key)
    }

    /// The value for the key with this hash for which `equal` holds.
    #[track_caller]
    pub fn get_by<'m>(
        &self,
        m: &'m Mutator,
        hash: u64,
        equal: impl FnMut(Value<'m, E>) -> bool,
    ) -> Option<Value<'m, E>> {
        let _lock = granted(self.0.lock.read(m.borrower()));
        self.0.find(m, self.0.mix(hash), equal).map(|entry| entry.1.get(m))
    }

    /// Like [`Self::insert`]. If there is an equal key, it stays.
    #[track_caller]
    pub fn insert_by<'m>(
        &self,
        m: &'m Mutator,
        hash: u64,
        equal: impl FnMut(Value<'m, E>) -> bool,
        key: Value<'_, E>,
        value: Value<'_, E>,
    ) -> Result<Option<Value<'m, E>>, AllocError> {
        let (table, hash) = (&self.0, self.0.mix(hash));
        let _lock = granted(table.lock.write(m.borrower()));
        if let Some(entry) = table.find(m, hash, equal) {
            let previous = entry.1.get(m);
            entry.1.set(m, value);
            return Ok(Some(previous));
        }
        if table.end.load(Relaxed) == table.arrays(m).0.len() {
            table.rebuild(m)?;
        }
        let position = table.next_position.load(Relaxed);
        table.append(m, [key, value], hash, position);
        table.next_position.store(position + 1, Relaxed);
        table.len.store(self.len() + 1, Relaxed);
        Ok(None)
    }

    /// Removes the key with this hash for which `equal` holds, and returns its value.
    #[track_caller]
    pub fn remove_by<'m>(
        &self,
        m: &'m Mutator,
        hash: u64,
        equal: impl FnMut(Value<'m, E>) -> bool,
    ) -> Option<Value<'m, E>> {
        let table = &self.0;
        let _lock = granted(table.lock.write(m.borrower()));
        let entry = table.find(m, table.mix(hash), equal)?;
        let value = entry.1.get(m);
        entry.0.set(m, Value::NULL);
        entry.1.set(m, Value::NULL);
        entry.2.store(REMOVED, Relaxed);
        table.len.store(self.len() - 1, Relaxed);
        // So that taking the oldest again and again does not pass the same gaps.
        let gaps = table.used(m).iter().take_while(|entry| entry.2.load(Relaxed) == REMOVED).count();
        table.first.store(table.first.load(Relaxed) + gaps, Relaxed);
        Some(value)
    }

    /// Removes every key, and lets the memory go.
    #[track_caller]
    pub fn clear(&self, m: &Mutator) {
        let _lock = granted(self.0.lock.write(m.borrower()));
        self.0.restart(m, None, None);
        self.0.len.store(0, Relaxed);
    }

    /// The first key and value from `cursor` on, which starts at zero and is moved past them. A cursor is a plain
    /// number, so it lasts across safepoints and any change: no key that stays is missed or repeated, and new ones are
    /// reached in their turn.
    #[track_caller]
    pub fn next<'m>(&self, m: &'m Mutator, cursor: &mut u64) -> Option<(Value<'m, E>, Value<'m, E>)> {
        let _lock = granted(self.0.lock.read(m.borrower()));
        let (used, position) = (self.0.used(m), |entry: &Entry<E>| entry.3.load(Relaxed));
        // Positions rise by one at least, and by exactly one if no gap has been closed.
        let most = (cursor.saturating_sub(position(used.first()?)) as usize).min(used.len());
        let from = match used[..most].last() {
            Some(before) if position(before) >= *cursor => {
                used[..most].partition_point(|entry| position(entry) < *cursor)
            }
            _ => most,
        };
        let entry = used[from..].iter().find(|entry| entry.2.load(Relaxed) != REMOVED)?;
        *cursor = position(entry) + 1;
        Some((entry.0.get(m), entry.1.get(m)))
    }

    /// The keys and values in order, as [`Self::next`] gives them.
    pub fn iter<'m>(&self, m: &'m Mutator) -> impl Iterator<Item = (Value<'m, E>, Value<'m, E>)> {
        let mut cursor = 0;
        std::iter::from_fn(move || self.next(m, &mut cursor))
    }
}

/// Each method is that of [`ValueMap`].
impl<E: Encoding> ValueSet<E> {
    /// The number of keys.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has `key`.
    #[track_caller]
    pub fn contains(&self, m: &Mutator, key: Value<'_, E>) -> bool {
        self.0.get(m, key).is_some()
    }

    /// Adds `key`, and returns whether it is new.
    #[track_caller]
    pub fn insert(&self, m: &Mutator, key: Value<'_, E>) -> Result<bool, AllocError> {
        Ok(self.0.insert(m, key, Value::NULL)?.is_none())
    }

    /// Removes `key`, and returns whether it was there.
    #[track_caller]
    pub fn remove(&self, m: &Mutator, key: Value<'_, E>) -> bool {
        self.0.remove(m, key).is_some()
    }

    /// Whether it has a key with this hash for which `equal` holds.
    #[track_caller]
    pub fn contains_by<'m>(
        &self,
        m: &'m Mutator,
        hash: u64,
        equal: impl FnMut(Value<'m, E>) -> bool,
    ) -> bool {
        self.0.get_by(m, hash, equal).is_some()
    }

    /// Adds `key` unless there is an equal one, and returns whether it did.
    #[track_caller]
    pub fn insert_by<'m>(
        &self,
        m: &'m Mutator,
        hash: u64,
        equal: impl FnMut(Value<'m, E>) -> bool,
        key: Value<'_, E>,
    ) -> Result<bool, AllocError> {
        Ok(self.0.insert_by(m, hash, equal, key, Value::NULL)?.is_none())
    }

    /// Removes the key with this hash for which `equal` holds, and returns whether there was one.
    #[track_caller]
    pub fn remove_by<'m>(&self, m: &'m Mutator, hash: u64, equal: impl FnMut(Value<'m, E>) -> bool) -> bool {
        self.0.remove_by(m, hash, equal).is_some()
    }

    /// Removes every key, and lets the memory go.
    #[track_caller]
    pub fn clear(&self, m: &Mutator) {
        self.0.clear(m);
    }

    /// The first key from `cursor` on.
    #[track_caller]
    pub fn next<'m>(&self, m: &'m Mutator, cursor: &mut u64) -> Option<Value<'m, E>> {
        self.0.next(m, cursor).map(|(key, _)| key)
    }

    /// The keys in order.
    pub fn iter<'m>(&self, m: &'m Mutator) -> impl Iterator<Item = Value<'m, E>> {
        self.0.iter(m).map(|(key, _)| key)
    }
}
