//! An identity-keyed weak map. Its table is `collect`'s, and this allocates for that.

use super::references::EPHEMERON;
use super::{ObjectRef, RawMutator, Slot, TypeDescriptor};
use crate::collect::{AllocError, MapTable, Need};
use crate::object::{Name, ReferenceObject, SlotMap, WORD, first_slots_are};
use crate::sync::Ordering;

const fn slot_array(name: fn() -> &'static str) -> TypeDescriptor {
    TypeDescriptor::new(Name::Rust(name), 0, WORD, SlotMap::new(0, None), SlotMap::new(1, None))
}

pub(super) static MAP: TypeDescriptor = map_descriptor(Name::Rust(|| "WeakMap"));
static BUCKETS: TypeDescriptor = slot_array(|| "[WeakMap bucket]");
static SEGMENTS: TypeDescriptor = slot_array(|| "[WeakMap segment]");

pub(crate) const fn map_descriptor(name: Name) -> TypeDescriptor {
    TypeDescriptor::new(name, MapTable::FIELD_BYTES, 0, SlotMap::new(0b11, None), SlotMap::new(0, None))
        .named_by(first_slots_are!("buckets", "segments"))
}

impl RawMutator {
    /// # Safety
    /// `map` is a valid weak map of this heap.
    unsafe fn lock_map(&self, map: ObjectRef) -> MapTable<'_> {
        // SAFETY: the caller's promise.
        unsafe { MapTable::lock(self.inside().stores(), map) }
    }

    /// The entry for `key`, and the slot that links it. Comparing addresses revives no other key.
    ///
    /// # Safety
    /// `key` is a valid object of this heap.
    unsafe fn entry(&self, table: &MapTable<'_>, key: ObjectRef) -> Option<(Slot, ReferenceObject)> {
        // SAFETY: the caller's promise.
        let hash = key.header().is_hashed().then(|| unsafe { self.identity_hash(key) })?;
        table.find(hash as usize, |entry| entry.referent().load() == self.word(Some(key)))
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
        unsafe { self.ephemeron_value(self.entry(&self.lock_map(map), key)?.1.object()) }
    }

    /// Sets the value for `key`, and returns the previous one. If that fails, nothing changes.
    #[track_caller]
    pub unsafe fn weak_map_insert(
        &self,
        map: ObjectRef,
        key: ObjectRef,
        value: ObjectRef,
    ) -> Result<Option<ObjectRef>, AllocError> {
        let (mut new, mut supply) = (None, None);
        // SAFETY: the caller's promise, and the descriptors are static.
        unsafe {
            // Whatever is missing is allocated between two looks, since the lock cannot be held for that.
            loop {
                if new.is_none() && !key.header().is_hashed() {
                    new = Some(self.alloc_reference_as(&EPHEMERON, [Some(key), Some(value), Some(map)])?);
                }
                let table = self.lock_map(map);
                if let Some((_, entry)) = self.entry(&table, key) {
                    let previous = self.ephemeron_value(entry.object());
                    self.set_ephemeron_value(entry.object(), Some(value));
                    return Ok(previous);
                }
                supply.take().inspect(|&(need, array)| table.supply(need, array));
                let need = table.need();
                if let (Some(entry), None) = (new.map(|new| ReferenceObject::new(new)), need) {
                    entry.number().store(self.identity_hash(key) as usize, Ordering::Relaxed);
                    table.insert(entry);
                    self.inside().handles().count_work(MapTable::ENTRY_WORK);
                    return Ok(None);
                }
                drop(table);
                match need {
                    Some(Need::Segment(len)) => supply = need.zip(Some(self.alloc_now(&BUCKETS, len)?)),
                    Some(Need::Directory(len)) => supply = need.zip(Some(self.alloc_now(&SEGMENTS, len)?)),
                    None => {
                        new = Some(self.alloc_reference_as(&EPHEMERON, [Some(key), Some(value), Some(map)])?)
                    }
                }
            }
        }
    }

    /// Removes the entry for `key`, and returns its value.
    pub unsafe fn weak_map_remove(&self, map: ObjectRef, key: ObjectRef) -> Option<ObjectRef> {
        // SAFETY: the caller's promise.
        unsafe {
            let table = self.lock_map(map);
            let (link, entry) = self.entry(&table, key)?;
            table.remove(link, entry);
            self.ephemeron_value(entry.object())
        }
    }

    /// Counts the entries that have not been cleared. This keeps none alive.
    pub unsafe fn weak_map_len(&self, map: ObjectRef) -> usize {
        // SAFETY: the caller's promise.
        unsafe { self.lock_map(map) }.len()
    }

    /// Every key and value, in no particular order.
    pub unsafe fn weak_map_entries(&self, map: ObjectRef) -> Vec<(ObjectRef, ObjectRef)> {
        // SAFETY: the caller's promise.
        unsafe {
            let (map, pair) =
                (self.lock_map(map), |entry| self.referent(entry).zip(self.ephemeron_value(entry)));
            map.entries().filter_map(|entry| pair(entry.object())).collect()
        }
    }
}
