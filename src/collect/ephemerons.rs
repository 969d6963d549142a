//! Ephemerons that wait for their keys. A tracer reports each object that it reaches while any wait, and
//! the table answers in constant time, so a chain costs time in proportion to its length, in any order.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use crate::object::{ObjectRef, ReferenceObject};
use crate::space::Regions;

/// Keeps neighbouring objects in neighbouring buckets, and mixes only the top bits, which the map uses as
/// a tag.
#[derive(Default)]
struct OffsetHasher(u64);

impl Hasher for OffsetHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("keys are `u32`");
    }

    fn write_u32(&mut self, key: u32) {
        let mixed = u64::from(key).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        self.0 = (mixed & 0xFE << 56) | u64::from(key ^ key >> 6);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// An ephemeron, with its value if that has not been reached. Having the value here keeps the ephemeron's
/// own cache miss off the path from one link of a chain to the next.
#[derive(Clone, Copy)]
pub(super) struct Waiter {
    pub ephemeron: ReferenceObject,
    pub value: Option<ObjectRef>,
}

/// A waiter, and where in `displaced` the previous one with the same key is.
type Entry = (Waiter, Option<u32>);
type Keys = HashMap<u32, Entry, BuildHasherDefault<OffsetHasher>>;

#[derive(Default)]
pub(super) struct WaitingEphemerons {
    /// For each region, from a key's word offset to its latest entry. One map each, so that none grows large
    /// enough for its rehash to delay a safepoint.
    keys: Vec<Keys>,
    displaced: Vec<Entry>,
    count: usize,
}

fn locate(regions: Regions, key: ObjectRef) -> (usize, u32) {
    let region = regions.index_of(key.address());
    (region.get(), ((key.address() - regions.span(region).start) / 8) as u32)
}

impl WaitingEphemerons {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn insert(&mut self, regions: Regions, key: ObjectRef, waiter: Waiter) {
        let (region, offset) = locate(regions, key);
        if region >= self.keys.len() {
            self.keys.resize_with(region + 1, Keys::default);
        }
        let displace = |entry: &mut Entry| {
            let index = u32::try_from(self.displaced.len()).expect("fewer than 2^32 ephemerons share keys");
            self.displaced.push(std::mem::replace(entry, (waiter, Some(index))));
        };
        self.keys[region].entry(offset).and_modify(displace).or_insert((waiter, None));
        self.count += 1;
    }

    fn release(&mut self, latest: Option<Entry>, each: &mut impl FnMut(Waiter)) {
        let displaced = &self.displaced;
        for (waiter, _) in
            std::iter::successors(latest, |entry| entry.1.map(|index| displaced[index as usize]))
        {
            self.count -= 1;
            each(waiter);
        }
    }

    /// Removes the ephemerons that wait for `key`.
    pub fn wake(&mut self, regions: Regions, key: ObjectRef, mut each: impl FnMut(Waiter)) {
        let (region, offset) = locate(regions, key);
        let latest = self.keys.get_mut(region).and_then(|keys| keys.remove(&offset));
        self.release(latest, &mut each);
    }

    /// Removes those whose keys are in one region.
    pub fn take_some(&mut self, mut each: impl FnMut(Waiter)) {
        for entry in self.keys.pop().into_iter().flat_map(Keys::into_values) {
            self.release(Some(entry), &mut each);
        }
    }
}
