//! A table of canonical objects that keeps none of them alive.

use std::collections::HashMap;

use super::{ObjectRef, RawMutator, RawWeakRoot};
use crate::sync::Mutex;

const SHARDS: usize = 32;

#[derive(Debug, Default)]
struct Shard {
    entries: HashMap<u64, Vec<RawWeakRoot>>,
    /// Insertions left before cleared entries are purged: as many as were alive at the last purge.
    credit: usize,
}

/// A weak set of objects, found by a hash and a comparison of the embedder's choosing. See
/// [`InternTable`](crate::InternTable).
///
/// It serves one heap, and its methods panic if `m` is in another. Comparisons run under a lock, so they must
/// not use the table.
#[derive(Debug, Default)]
pub struct RawInternTable {
    shards: [Mutex<Shard>; SHARDS],
}

fn search(
    entries: &[RawWeakRoot],
    m: &RawMutator,
    mut equal: impl FnMut(ObjectRef) -> bool,
) -> Option<ObjectRef> {
    entries.iter().filter_map(|entry| entry.get(m)).find(|&object| equal(object))
}

impl RawInternTable {
    fn shard(&self, hash: u64) -> &Mutex<Shard> {
        &self.shards[hash as usize % SHARDS]
    }

    /// The live object with this hash for which `equal` holds.
    pub fn find(&self, m: &RawMutator, hash: u64, equal: impl FnMut(ObjectRef) -> bool) -> Option<ObjectRef> {
        search(self.shard(hash).lock().entries.get(&hash)?, m, equal)
    }

    /// Adds `object`, unless [`Self::find`] would find another. Returns the one that is in the table.
    ///
    /// # Safety
    /// `object` is a valid object of `m`'s heap.
    pub unsafe fn insert(
        &self,
        m: &RawMutator,
        hash: u64,
        equal: impl FnMut(ObjectRef) -> bool,
        object: ObjectRef,
    ) -> ObjectRef {
        let shard = &mut *self.shard(hash).lock();
        if shard.credit == 0 {
            shard.entries.retain(|_, entries| {
                entries.retain(|entry| !entry.is_cleared());
                !entries.is_empty()
            });
            shard.credit = shard.entries.len().max(16);
            shard.entries.shrink_to(2 * shard.credit);
        }
        shard.credit -= 1;
        let entries = shard.entries.entry(hash).or_insert_with(|| Vec::with_capacity(1));
        search(entries, m, equal).unwrap_or_else(|| {
            // SAFETY: the caller's promise.
            entries.push(unsafe { m.weak_root(object) });
            object
        })
    }

    /// Counts the entries that no collection has cleared.
    pub fn len(&self) -> usize {
        let live = |shard: &Mutex<Shard>| {
            shard.lock().entries.values().flatten().filter(|entry| !entry.is_cleared()).count()
        };
        self.shards.iter().map(live).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
