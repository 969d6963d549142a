//! The table of a weak map: chains of ephemerons, all in the heap.
//!
//! It grows and shrinks by *linear hashing*, one bucket at a time, and its buckets lie in short segments. So no
//! operation takes time in proportion to its size. Each entry keeps its key's identity hash, so moves disturb nothing.
//! It also refers to its map, so that the collection which clears it can unlink it.

use super::Barrier;
use crate::object::{ObjectRef, ReferenceObject, Slot, WORD};
use crate::sync::{AtomicBool, AtomicUsize, Ordering, SpinGuard};

/// Buckets in a segment. The first one starts with the fewer, and doubles.
const SEGMENT: usize = 512;
const LEAST: usize = 8;
/// Buckets are merged while there are over this many for each entry.
const MOST_PER_ENTRY: usize = 3;

/// What the table needs to grow. Both are arrays of null slots.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Segment(usize),
    Directory(usize),
}

/// A map under its lock, which orders the relaxed accesses here. Nothing is allocated while it is held, since an
/// allocation may work on a mark, which may unlink entries.
pub(crate) struct MapTable<'a> {
    barrier: Barrier<'a>,
    /// The first segment, and the array of all the later ones.
    first: Slot,
    directory: Slot,
    len: &'a AtomicUsize,
    buckets: &'a AtomicUsize,
    _guard: SpinGuard<'a>,
}

fn array_in(slot: Slot) -> Option<ObjectRef> {
    // SAFETY: the slots of a table hold references or null.
    unsafe { slot.read() }
}

fn entry_in(link: Slot) -> Option<ReferenceObject> {
    // SAFETY: buckets and links hold only ephemerons.
    array_in(link).map(|entry| unsafe { ReferenceObject::new(entry) })
}

/// Each entry's successor is read before the entry is yielded, so it may then be relinked.
fn chain(first: Slot) -> impl Iterator<Item = ReferenceObject> {
    std::iter::successors(entry_in(first), |entry| entry_in(entry.next()))
}

fn element(array: Option<ObjectRef>, index: usize) -> Option<Slot> {
    // SAFETY: the index is within an array of slots.
    array.filter(|array| index < array.len()).map(|array| unsafe { array.slot((2 + index) * WORD) })
}

fn hash_of(entry: ReferenceObject) -> usize {
    entry.number().load(Ordering::Relaxed)
}

/// The bucket that `bucket` is split from, and merged into.
fn parent(bucket: usize) -> usize {
    bucket - (1 << bucket.ilog2())
}

impl<'a> MapTable<'a> {
    /// A map's fields, of which the first two are slots. Zero is an empty map.
    pub const FIELD_BYTES: usize = 5 * WORD;
    /// The work that a new entry is for a scavenge, which decides on it and unlinks it with one worker.
    pub const ENTRY_WORK: usize = 6;

    /// # Safety
    /// `map` is a valid weak map of the barrier's heap.
    pub unsafe fn lock(barrier: Barrier<'a>, map: ObjectRef) -> Self {
        // SAFETY: these are its fields.
        unsafe {
            let _guard = SpinGuard::lock(&*map.as_ptr(5 * WORD).cast::<AtomicBool>());
            let [len, buckets] = [3, 4].map(|field| &*map.as_ptr(field * WORD).cast());
            Self { barrier, first: map.slot(WORD), directory: map.slot(2 * WORD), len, buckets, _guard }
        }
    }

    pub fn len(&self) -> usize {
        self.len.load(Ordering::Relaxed)
    }

    fn buckets(&self) -> usize {
        self.buckets.load(Ordering::Relaxed)
    }

    fn write(&self, slot: Slot, object: Option<ObjectRef>) {
        let Barrier { thread, .. } = self.barrier;
        let word = object.map_or(0, |object| thread.regions.encode(object));
        if slot.load() != word {
            Barrier::before_store(thread, slot, word, || self.barrier.log_slot(slot));
            slot.store(word);
        }
    }

    /// The slot that holds the segment of `bucket`, if there is one yet.
    fn segment(&self, bucket: usize) -> Option<Slot> {
        if bucket < SEGMENT {
            Some(self.first)
        } else {
            element(array_in(self.directory), bucket / SEGMENT - 1)
        }
    }

    fn bucket(&self, bucket: usize) -> Option<Slot> {
        element(array_in(self.segment(bucket)?), bucket % SEGMENT)
    }

    fn bucket_for(&self, hash: usize) -> Option<Slot> {
        let bucket = hash & (self.buckets().next_power_of_two() - 1);
        self.bucket(if bucket != 0 && bucket >= self.buckets() { parent(bucket) } else { bucket })
    }

    pub fn entries(&self) -> impl Iterator<Item = ReferenceObject> {
        (0..self.buckets()).filter_map(|bucket| self.bucket(bucket)).flat_map(chain)
    }

    /// The first such entry with this hash, and the slot that links it.
    pub fn find(
        &self,
        hash: usize,
        is_it: impl Fn(ReferenceObject) -> bool,
    ) -> Option<(Slot, ReferenceObject)> {
        let mut link = self.bucket_for(hash)?;
        loop {
            let entry = entry_in(link)?;
            if is_it(entry) {
                return Some((link, entry));
            }
            link = entry.next();
        }
    }

    fn push(&self, first: Slot, entry: ReferenceObject) {
        self.write(entry.next(), array_in(first));
        self.write(first, Some(entry.object()));
    }

    /// What it lacks for taking one more entry without longer chains.
    pub fn need(&self) -> Option<Need> {
        let bucket = self.buckets();
        if self.len() < bucket || self.bucket(bucket).is_some() {
            return None;
        }
        Some(match self.segment(bucket) {
            Some(_) => Need::Segment((2 * bucket).clamp(LEAST, SEGMENT)),
            None => Need::Directory(2 * bucket / SEGMENT),
        })
    }

    /// Puts a new `array` in place of the shorter one that it has, if that is still what it needs.
    pub fn supply(&self, need: Need, array: ObjectRef) {
        if self.need() != Some(need) {
            return;
        }
        let slot = match need {
            Need::Segment(_) => self.segment(self.buckets()).expect("or it would need a directory"),
            Need::Directory(_) => self.directory,
        };
        let elements = |array| (0..).map_while(move |index| element(array, index));
        elements(array_in(slot))
            .zip(elements(Some(array)))
            .for_each(|(from, to)| self.write(to, array_in(from)));
        self.write(slot, Some(array));
    }

    /// Adds an entry, and a bucket if it has none to spare. It [needs](Self::need) nothing.
    pub fn insert(&self, entry: ReferenceObject) {
        let added = self.buckets();
        if self.len() >= added {
            let new = self.bucket(added).expect("it has been supplied");
            self.buckets.store(added + 1, Ordering::Relaxed);
            let mut link =
                self.bucket(if added == 0 { 0 } else { parent(added) }).expect("it is a lower one");
            for entry in chain(link) {
                if self.bucket_for(hash_of(entry)) == Some(new) {
                    self.write(link, array_in(entry.next()));
                    self.push(new, entry);
                } else {
                    link = entry.next();
                }
            }
        }
        self.push(self.bucket_for(hash_of(entry)).expect("there is a bucket"), entry);
        self.len.store(self.len() + 1, Ordering::Relaxed);
    }

    /// Removes the entry that `link` holds, and the buckets that are then too many.
    pub fn remove(&self, link: Slot, entry: ReferenceObject) {
        self.write(link, array_in(entry.next()));
        self.len.store(self.len() - 1, Ordering::Relaxed);
        while self.buckets() > LEAST.max(MOST_PER_ENTRY * self.len()) {
            let last = self.buckets() - 1;
            let [from, into] = [last, parent(last)].map(|bucket| self.bucket(bucket).expect("it is in use"));
            chain(from).for_each(|entry| self.push(into, entry));
            self.write(from, None);
            self.buckets.store(last, Ordering::Relaxed);
            if last.is_multiple_of(SEGMENT) {
                let segment = self.segment(last).expect("it was in use");
                self.write(if last == SEGMENT { self.directory } else { segment }, None);
            }
        }
    }

    /// Removes an entry that a collection has cleared, unless it is gone already.
    pub fn unlink(&self, cleared: ReferenceObject) {
        if let Some((link, entry)) = self.find(hash_of(cleared), |entry| entry == cleared) {
            self.remove(link, entry);
        }
    }
}
