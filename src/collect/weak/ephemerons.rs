//! Ephemerons that wait for their keys. A tracer reports each object that it reaches while any wait, and
//! the table answers in constant time, so a chain costs time in proportion to its length, in any order.
//!
//! The table is laid out like the heap: a row for each block that has a key, and a cell in it for each word.
//! So it needs no hashing and never moves, and keys that lie together are looked up together.

use crate::object::{Address, ObjectRef, ReferenceObject, WORD};
use crate::space::Regions;

/// Heap bytes to a row, which is then one cache line.
const BLOCK: usize = 16 * WORD;

/// How many rows after a key's the entry that is prefetched lies.
const LOOKAHEAD: usize = 2;

/// An ephemeron, with its value if that has not been reached. Having the value here keeps the ephemeron's
/// own cache miss off the path from one link of a chain to the next.
#[derive(Clone, Copy)]
pub(super) struct Waiter {
    pub ephemeron: ReferenceObject,
    pub value: Option<ObjectRef>,
}

/// Counts from one, so that zero is none.
type Link = u32;

/// Grows in chunks, so that no growth copies much or delays a safepoint.
struct Arena<T>(Vec<Vec<T>>);

impl<T> Default for Arena<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Arena<T> {
    const CHUNK: usize = 256;

    fn push(&mut self, item: T) -> Link {
        if self.0.last().is_none_or(|chunk| chunk.len() == Self::CHUNK) {
            self.0.push(Vec::with_capacity(Self::CHUNK));
        }
        let last = self.0.len() - 1;
        self.0[last].push(item);
        Link::try_from(last * Self::CHUNK + self.0[last].len()).expect("fewer than 2^32 ephemerons wait")
    }

    fn get(&mut self, link: Link) -> Option<&mut T> {
        let index = (link as usize).checked_sub(1)?;
        Some(&mut self.0[index / Self::CHUNK][index % Self::CHUNK])
    }
}

#[derive(Default)]
pub(super) struct WaitingEphemerons {
    /// For each region that has a key, each block's row.
    blocks: Vec<Vec<Link>>,
    /// For each word of a block, its latest entry.
    rows: Arena<[Link; BLOCK / WORD]>,
    /// A waiter, until it is woken, and the previous entry with the same key.
    entries: Arena<(Option<Waiter>, Link)>,
    count: usize,
}

/// The key's region, its block in that, and its word in that.
fn locate(regions: Regions, key: ObjectRef) -> (usize, usize, usize) {
    let region = regions.index_of(key.address());
    let offset = key.address() - regions.span(region).start;
    (region.get(), offset / BLOCK, offset % BLOCK / WORD)
}

impl WaitingEphemerons {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn insert(&mut self, regions: Regions, key: ObjectRef, waiter: Waiter) {
        let (region, block, word) = locate(regions, key);
        if region >= self.blocks.len() {
            self.blocks.resize_with(region + 1, Vec::new);
        }
        self.blocks[region].resize(regions.size() / BLOCK, 0);
        let row = &mut self.blocks[region][block];
        if *row == 0 {
            *row = self.rows.push([0; _]);
        }
        let latest = &mut self.rows.get(*row).expect("the row exists")[word];
        *latest = self.entries.push((Some(waiter), *latest));
        self.count += 1;
    }

    /// Removes the ephemerons that wait for `key`.
    pub fn wake(&mut self, regions: Regions, key: ObjectRef, mut each: impl FnMut(Waiter)) {
        let (region, block, word) = locate(regions, key);
        let Some(blocks) = self.blocks.get(region) else { return };
        let row = |block: usize| blocks.get(block).copied().unwrap_or(0);
        // What is reached soon often lies just ahead, and its entry may be anywhere.
        let ahead = self.rows.get(row(block + LOOKAHEAD)).and_then(|row| self.entries.get(row[word]));
        ahead.inspect(|entry| Address::of::<(_, _)>(&**entry).prefetch());
        let mut next = self.rows.get(row(block)).map_or(0, |row| std::mem::take(&mut row[word]));
        while let Some(entry) = self.entries.get(next) {
            let waiter;
            (waiter, next) = std::mem::take(entry);
            self.count -= 1;
            each(waiter.expect("an entry is woken once"));
        }
    }

    /// Removes a few, for clearing. None may be woken until all are gone.
    pub fn take_some(&mut self, mut each: impl FnMut(Waiter)) {
        let chunk = self.entries.0.pop().unwrap_or_default();
        for waiter in chunk.into_iter().filter_map(|(waiter, _)| waiter) {
            self.count -= 1;
            each(waiter);
        }
        if self.count == 0 {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::space::Space;

    #[test]
    fn agrees_with_a_map_of_lists() {
        let (space, mut rng) = (Space::for_tests(), fastrand::Rng::with_seed(1));
        let (regions, mut table) = (space.memory.regions, WaitingEphemerons::default());
        // SAFETY: the header is written to a region that nothing else uses.
        let ephemeron = unsafe {
            use crate::object::{Name, Special, TypeDescriptor};
            static TYPE: TypeDescriptor =
                TypeDescriptor::reference(Name::Rust(|| "Ephemeron"), Special::Ephemeron);
            let region = space.memory.take_region(crate::space::State::OLD, 0).unwrap();
            ReferenceObject::new(ObjectRef::create(regions.span(region).start, &TYPE, 0))
        };
        // From keys that share rows to keys that seldom share regions, and the table is used again once empty.
        for spread in [20, 5000, 500_000] {
            let (mut model, mut keys) = (HashMap::<_, Vec<_>>::new(), vec![space.dummy(0)]);
            for serial in 0..10_000 {
                keys.push(space.dummy(rng.usize(..spread)));
                let (key, value) =
                    (keys[keys.len() - 1 - rng.usize(..keys.len().min(50))], Some(space.dummy(serial)));
                if rng.u8(..3) != 0 {
                    table.insert(regions, key, Waiter { ephemeron, value });
                    model.entry(key).or_default().push(value);
                } else {
                    let mut woken = Vec::new();
                    table.wake(regions, key, |waiter| woken.push(waiter.value));
                    woken.sort_unstable();
                    assert_eq!(woken, model.remove(&key).unwrap_or_default());
                }
                assert_eq!(table.is_empty(), model.is_empty());
            }
            let (mut left, mut expected) = (Vec::new(), Vec::from_iter(model.into_values().flatten()));
            while !table.is_empty() {
                table.take_some(|waiter| left.push(waiter.value));
            }
            left.sort_unstable();
            expected.sort_unstable();
            assert_eq!(left, expected);
        }
    }
}
