//! An identity-keyed weak map: a chained hash table of ephemerons, all in the heap.
//!
//! Each entry keeps its key's identity hash, so moves disturb nothing. Cleared entries are unlinked when
//! the table would otherwise grow.

use super::references::EPHEMERON;
use super::{ObjectRef, RawMutator, Slot, TypeDescriptor};
use crate::collect::AllocError;
use crate::object::{Name, ReferenceObject, SlotMap, WORD, first_slot_is};
use crate::sync::{AtomicBool, AtomicUsize, Ordering, SpinGuard};

pub(super) static MAP: TypeDescriptor = map_descriptor(Name::Rust(|| "WeakMap"));
static BUCKETS: TypeDescriptor = TypeDescriptor::new(
    Name::Rust(|| "[WeakMap bucket]"),
    0,
    WORD,
    SlotMap::new(0, None),
    SlotMap::new(1, None),
);

/// The buckets, the number of linked entries, and a lock.
pub(crate) const fn map_descriptor(name: Name) -> TypeDescriptor {
    TypeDescriptor::new(name, 3 * WORD, 0, SlotMap::new(1, None), SlotMap::new(0, None))
        .named_by(first_slot_is!("buckets"))
}

/// A map under its lock, which orders the relaxed accesses here. No safepoint comes while it is held.
struct Locked<'m> {
    m: &'m RawMutator,
    buckets: Slot,
    linked: &'m AtomicUsize,
    _guard: SpinGuard<'m>,
}

fn entry_in(link: Slot) -> Option<ReferenceObject> {
    // SAFETY: buckets and links hold only ephemerons.
    unsafe { link.read().map(|entry| ReferenceObject::new(entry)) }
}

/// Each entry's successor is read before the entry is yielded, so it may then be relinked.
fn chain(first: Slot) -> impl Iterator<Item = ReferenceObject> {
    std::iter::successors(entry_in(first), |entry| entry_in(entry.next()))
}

/// The number of buckets is a power of two.
fn bucket(buckets: ObjectRef, hash: usize) -> Slot {
    // SAFETY: the index is within the array.
    unsafe { buckets.slot(BUCKETS.elements_offset() + (hash & (buckets.len() - 1)) * WORD) }
}

impl<'m> Locked<'m> {
    /// # Safety
    /// `map` is a valid weak map of `m`'s heap.
    unsafe fn new(m: &'m RawMutator, map: ObjectRef) -> Self {
        // SAFETY: this is the layout that `map_descriptor` describes.
        unsafe {
            let _guard = SpinGuard::lock(&*map.as_ptr(3 * WORD).cast::<AtomicBool>());
            Self { m, buckets: map.slot(WORD), linked: &*map.as_ptr(2 * WORD).cast(), _guard }
        }
    }

    fn buckets(&self) -> Option<ObjectRef> {
        // SAFETY: the slot holds the array or null.
        unsafe { self.buckets.read() }
    }

    fn hash(&self, key: ObjectRef) -> usize {
        // SAFETY: every caller's key is valid.
        unsafe { self.m.identity_hash(key) as usize }
    }

    fn link(&self, link: Slot, entry: Option<ReferenceObject>) {
        // SAFETY: both are part of the map.
        unsafe { self.m.write(link, entry.map(ReferenceObject::object)) };
    }

    fn entries(&self) -> impl Iterator<Item = ReferenceObject> + use<> {
        self.buckets()
            .into_iter()
            .flat_map(|buckets| (0..buckets.len()).flat_map(move |index| chain(bucket(buckets, index))))
    }

    /// The entry for `key`, and the slot that links it. Comparing addresses revives no other key.
    fn find(&self, key: ObjectRef) -> Option<(Slot, ReferenceObject)> {
        let mut link = bucket(self.buckets().filter(|_| key.header().is_hashed())?, self.hash(key));
        loop {
            let entry = entry_in(link)?;
            if entry.referent().load() == self.m.word(Some(key)) {
                return Some((link, entry));
            }
            link = entry.next();
        }
    }

    fn push(&self, buckets: ObjectRef, entry: ReferenceObject) {
        let first = bucket(buckets, entry.number().load(Ordering::Relaxed));
        self.link(entry.next(), entry_in(first));
        self.link(first, Some(entry));
        self.linked.fetch_add(1, Ordering::Relaxed);
    }

    /// Buckets with room for one more entry: these, or new ones with only the entries that are not cleared.
    #[track_caller]
    fn make_room(&self) -> Result<ObjectRef, AllocError> {
        if let Some(buckets) =
            self.buckets().filter(|buckets| self.linked.load(Ordering::Relaxed) < buckets.len())
        {
            return Ok(buckets);
        }
        let is_live = |entry: &ReferenceObject| entry.referent().load() != 0;
        let len = (self.entries().filter(is_live).count() * 3 / 2).next_power_of_two().max(8);
        // SAFETY: the descriptor is static, and the slot is the map's.
        let buckets = unsafe { self.m.alloc_now(&BUCKETS, len)? };
        self.linked.store(0, Ordering::Relaxed);
        self.entries().filter(is_live).for_each(|entry| self.push(buckets, entry));
        // SAFETY: as above.
        unsafe { self.m.write(self.buckets, Some(buckets)) };
        Ok(buckets)
    }
}

/// See [`WeakMap`](crate::WeakMap). None of these is a safepoint.
///
/// # Safety
/// For each `unsafe` method: every `ObjectRef` is a valid object of this heap, and `map` is a weak map.
#[expect(clippy::missing_safety_doc, reason = "it is the same for all, and stands above")]
impl RawMutator {
    /// Allocates an empty weak map.
    #[track_caller]
    pub fn alloc_weak_map(&self) -> Result<ObjectRef, AllocError> {
        // SAFETY: the descriptor is static, and zero is an empty map.
        unsafe { self.alloc_now(&MAP, 0) }
    }

    /// The value for `key`.
    pub unsafe fn weak_map_get(&self, map: ObjectRef, key: ObjectRef) -> Option<ObjectRef> {
        // SAFETY: the caller's promise.
        unsafe { self.ephemeron_value(Locked::new(self, map).find(key)?.1.object()) }
    }

    /// Sets the value for `key`, and returns the previous one. If that fails, nothing changes.
    #[track_caller]
    pub unsafe fn weak_map_insert(
        &self,
        map: ObjectRef,
        key: ObjectRef,
        value: ObjectRef,
    ) -> Result<Option<ObjectRef>, AllocError> {
        // SAFETY: the caller's promise.
        unsafe {
            let map = Locked::new(self, map);
            if let Some((_, entry)) = map.find(key) {
                let previous = self.ephemeron_value(entry.object());
                self.set_ephemeron_value(entry.object(), Some(value));
                return Ok(previous);
            }
            let entry =
                ReferenceObject::new(self.alloc_reference_as(&EPHEMERON, [Some(key), Some(value), None])?);
            entry.number().store(map.hash(key), Ordering::Relaxed);
            map.push(map.make_room()?, entry);
        }
        Ok(None)
    }

    /// Removes the entry for `key`, and returns its value.
    pub unsafe fn weak_map_remove(&self, map: ObjectRef, key: ObjectRef) -> Option<ObjectRef> {
        // SAFETY: the caller's promise.
        unsafe {
            let map = Locked::new(self, map);
            let (link, entry) = map.find(key)?;
            map.link(link, entry_in(entry.next()));
            map.linked.fetch_sub(1, Ordering::Relaxed);
            self.ephemeron_value(entry.object())
        }
    }

    /// Counts the entries that have not been cleared. This keeps none alive.
    pub unsafe fn weak_map_len(&self, map: ObjectRef) -> usize {
        // SAFETY: the caller's promise.
        let map = unsafe { Locked::new(self, map) };
        map.entries().filter(|entry| entry.referent().load() != 0).count()
    }

    /// Every key and value, in no particular order.
    pub unsafe fn weak_map_entries(&self, map: ObjectRef) -> Vec<(ObjectRef, ObjectRef)> {
        // SAFETY: the caller's promise.
        unsafe {
            let (map, pair) =
                (Locked::new(self, map), |entry| self.referent(entry).zip(self.ephemeron_value(entry)));
            map.entries().filter_map(|entry| pair(entry.object())).collect()
        }
    }
}
