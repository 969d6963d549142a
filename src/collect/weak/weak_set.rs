//! The hash table under an intern table: a set of objects, found by hash, that keeps none of them alive.
//!
//! It holds their addresses, so a collection must find the entry of each object that moves or dies. For that, each
//! entry has a one-word [`Member`], which is filed by place as any watch is. An entry takes 20 to 27 bytes of the
//! table, and its member 8 to 10.

use std::sync::OnceLock;

use crate::heap_id::HeapId;
use crate::object::{Address, CACHE_LINE, ObjectRef, WORD};
use crate::space::Regions;
use crate::sync::{AtomicUsize, Mutex, Ordering};

/// Each shard grows on its own, so no insertion moves over a 32nd of the entries.
const SHARD_BITS: u32 = 5;
/// The top bits of its hash that a member keeps. They say where to start looking for its entry.
const PREFIX_BITS: u32 = 24;
/// A scavenge shrinks no shard below this many entries, since the next nursery will fill it again.
const KEPT: usize = 2048;
/// How many entries ahead of the one being updated a miss is started.
const LOOKAHEAD: usize = 8;

#[derive(Clone, Copy, Default)]
struct Entry {
    hash: u64,
    object: Option<ObjectRef>,
}

/// An object's word index in the heap, over the prefix of its hash.
#[derive(Clone, Copy)]
pub(crate) struct Member(u64);

impl Member {
    fn new(regions: Regions, object: ObjectRef, hash: u64) -> Self {
        Self(
            (((object.address() - regions.base()) / WORD) as u64) << PREFIX_BITS | hash >> (64 - PREFIX_BITS),
        )
    }

    pub fn object(self, regions: Regions) -> ObjectRef {
        // SAFETY: it was made from an object, and follows its moves.
        unsafe { ObjectRef::at(regions.base() + (self.0 >> PREFIX_BITS) as usize * WORD) }
    }

    /// The lowest hash with its prefix.
    fn least_hash(self) -> u64 {
        self.0 << (64 - PREFIX_BITS)
    }
}

/// Linear probing. A hash's home is in proportion to its value, so any size will do.
#[derive(Default)]
struct Table {
    entries: Box<[Entry]>,
    len: usize,
}

impl Table {
    #[inline]
    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash << SHARD_BITS) * self.entries.len() as u128) >> 64) as usize
    }

    #[inline]
    fn next(&self, index: usize) -> usize {
        if index + 1 == self.entries.len() { 0 } else { index + 1 }
    }

    /// The first object with this hash that is not `rejected`, or else the vacant entry that the search ended at.
    #[inline]
    fn search(&self, hash: u64, rejected: &[ObjectRef]) -> Result<ObjectRef, usize> {
        let mut index = self.home(hash);
        while let Some(&Entry { hash: found, object: Some(object) }) = self.entries.get(index) {
            if found == hash && !rejected.contains(&object) {
                return Ok(object);
            }
            index = self.next(index);
        }
        Err(index)
    }

    /// Leaves it three fifths full, or with `least` entries.
    fn resize(&mut self, least: usize) {
        let entries = vec![Entry::default(); (self.len * 5).div_ceil(3).max(least)];
        for entry in
            std::mem::replace(&mut self.entries, entries.into()).into_iter().filter(|it| it.object.is_some())
        {
            let mut index = self.home(entry.hash);
            while self.entries[index].object.is_some() {
                index = self.next(index);
            }
            self.entries[index] = entry;
        }
    }

    fn index_of(&self, member: Member, object: ObjectRef) -> usize {
        let indices =
            std::iter::successors(Some(self.home(member.least_hash())), |&index| Some(self.next(index)));
        let is_it = |entry: Entry| {
            entry.object == Some(object) && (entry.hash ^ member.least_hash()) >> (64 - PREFIX_BITS) == 0
        };
        indices
            .take(self.entries.len())
            .find(|&index| is_it(self.entries[index]))
            .expect("a member has an entry")
    }

    /// Moves later entries back over the gap, so that no search ends early.
    fn remove(&mut self, mut gap: usize) {
        let mut index = self.next(gap);
        while self.entries[index].object.is_some() {
            let behind =
                |from: usize| if index >= from { index - from } else { index + self.entries.len() - from };
            if behind(self.home(self.entries[index].hash)) >= behind(gap) {
                (self.entries[gap], gap) = (self.entries[index], index);
            }
            index = self.next(index);
        }
        self.entries[gap] = Entry::default();
        self.len -= 1;
    }
}

#[derive(Default)]
struct Shard {
    table: Mutex<Table>,
    /// Copies for threads outside the heap, which may take no lock of it. Only reported, so relaxed.
    len: AtomicUsize,
    capacity: AtomicUsize,
}

impl Shard {
    fn publish(&self, table: &Table) {
        self.len.store(table.len, Ordering::Relaxed);
        self.capacity.store(table.entries.len(), Ordering::Relaxed);
    }
}

/// Hashes must be well mixed in their top bits. No other lock is taken under a shard's.
#[derive(Default)]
pub(crate) struct WeakSet {
    /// Set by the first insertion.
    pub heap: OnceLock<HeapId>,
    shards: Box<[Shard; 1 << SHARD_BITS]>,
}

impl WeakSet {
    #[inline]
    fn shard(&self, hash: u64) -> &Shard {
        &self.shards[(hash >> (64 - SHARD_BITS)) as usize]
    }

    /// An object with this hash, dead or alive, that is not among the `rejected`.
    #[inline]
    pub fn find(&self, hash: u64, rejected: &[ObjectRef]) -> Option<ObjectRef> {
        self.shard(hash).table.lock().search(hash, rejected).ok()
    }

    /// Adds `object` unless [`Self::find`] would find one. The caller files the member before its next safepoint.
    #[inline]
    pub fn add(
        &self,
        regions: Regions,
        hash: u64,
        rejected: &[ObjectRef],
        object: ObjectRef,
    ) -> Result<Member, ObjectRef> {
        let shard = self.shard(hash);
        let table = &mut *shard.table.lock();
        if table.len >= table.entries.len() * 4 / 5 {
            table.resize(table.len + 8);
        }
        let vacant = table.search(hash, rejected).map_or_else(Ok, Err)?;
        table.entries[vacant] = Entry { hash, object: Some(object) };
        table.len += 1;
        shard.publish(table);
        Ok(Member::new(regions, object, hash))
    }

    /// Tells the entries of `members` where their objects now are, or that they are dead, and gives out the members
    /// that are left. They are `young` if they were filed as such.
    pub(super) fn follow(
        &self,
        regions: Regions,
        members: Vec<Member>,
        young: bool,
        survivor: impl Fn(ObjectRef) -> Option<ObjectRef>,
        mut file: impl FnMut(Member),
    ) {
        // By shard, so that each is locked once, and its misses can overlap.
        let mut changes: [Vec<_>; 1 << SHARD_BITS] = Default::default();
        for member in members {
            let now = survivor(member.object(regions));
            now.inspect(|&object| file(Member::new(regions, object, member.least_hash())));
            if now != Some(member.object(regions)) {
                changes[(member.least_hash() >> (64 - SHARD_BITS)) as usize].push((member, now));
            }
        }
        for (shard, changes) in self.shards.iter().zip(changes).filter(|(_, changes)| !changes.is_empty()) {
            let table = &mut *shard.table.lock();
            let prefetch = |table: &Table, (member, _): &(Member, _)| {
                let home = Address::of(&table.entries[table.home(member.least_hash())]);
                [home, home + CACHE_LINE].into_iter().for_each(Address::prefetch);
            };
            changes.iter().take(LOOKAHEAD).for_each(|first| prefetch(table, first));
            for (number, &(member, now)) in changes.iter().enumerate() {
                changes.get(number + LOOKAHEAD).inspect(|later| prefetch(table, later));
                let index = table.index_of(member, member.object(regions));
                if now.is_some() { table.entries[index].object = now } else { table.remove(index) }
            }
            let least = if young { KEPT } else { 0 };
            if table.entries.len() > least.max(4 * table.len + 8) {
                table.resize(least);
            }
            shard.publish(table);
        }
    }

    /// Moves every object, as a compaction does, and gives out all members anew.
    pub(super) fn relocate(
        &self,
        regions: Regions,
        destination: impl Fn(ObjectRef) -> ObjectRef,
        mut file: impl FnMut(Member),
    ) {
        for shard in self.shards.iter() {
            let table = &mut *shard.table.lock();
            if table.entries.len() > 2 * table.len {
                table.resize(0);
                shard.publish(table);
            }
            for Entry { hash, object } in &mut table.entries {
                if let Some(object) = object {
                    *object = destination(*object);
                    file(Member::new(regions, *object, *hash));
                }
            }
        }
    }

    pub fn len(&self) -> usize {
        self.shards.iter().map(|shard| shard.len.load(Ordering::Relaxed)).sum()
    }

    pub(super) fn bytes(&self) -> usize {
        let entries: usize = self.shards.iter().map(|shard| shard.capacity.load(Ordering::Relaxed)).sum();
        size_of_val(&*self.shards) + entries * size_of::<Entry>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::space::Space;

    #[test]
    fn agrees_with_a_list_as_it_grows_and_shrinks() {
        let (space, mut rng, set) = (Space::for_tests(), fastrand::Rng::with_seed(1), WeakSet::default());
        let (regions, mut model, mut fresh) =
            (space.memory.regions, Vec::new(), (1..).map(|word| space.dummy(word)));
        for (steps, adding) in [(20_000, 0.7), (20_000, 0.2), (5_000, 0.5)] {
            for _ in 0..steps {
                if rng.f64() < adding || model.is_empty() {
                    // Many share a shard, a prefix or the whole hash.
                    let hash = rng.u64(..) & [!0, !0, 0xff00_0000_0000_00ff, 7 << 61][rng.usize(..4)];
                    let same = Vec::from_iter(
                        model
                            .iter()
                            .filter(|&&(it, _)| it == hash)
                            .map(|it: &(_, Member)| it.1.object(regions)),
                    );
                    assert_eq!(set.find(hash, &[]).is_some(), !same.is_empty());
                    if same.len() < 4 {
                        model.push((hash, set.add(regions, hash, &same, fresh.next().unwrap()).unwrap()));
                    }
                } else {
                    let (hash, member) = model.swap_remove(rng.usize(..model.len()));
                    let now = (rng.u8(..4) == 0).then(|| fresh.next().unwrap());
                    set.follow(regions, vec![member], false, |_| now, |moved| model.push((hash, moved)));
                }
            }
            assert_eq!(set.len(), model.len());
            for &(hash, member) in &model {
                let mut seen = Vec::new();
                while !seen.contains(&member.object(regions)) {
                    seen.push(set.find(hash, &seen).expect("it is still there"));
                }
            }
            assert!(set.bytes() <= 8192 + 4 * model.len() * size_of::<Entry>());
        }
    }
}
