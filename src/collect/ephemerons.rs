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

type Keys = HashMap<u32, usize, BuildHasherDefault<OffsetHasher>>;

#[derive(Default)]
pub(super) struct WaitingEphemerons {
    /// For each region, from a key's word offset to its latest entry. One map each, so that none grows large
    /// enough for its rehash to delay a safepoint.
    keys: Vec<Keys>,
    /// An ephemeron, until it is woken, and the previous entry with the same key.
    entries: Vec<(Option<ReferenceObject>, Option<usize>)>,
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

    pub fn insert(&mut self, regions: Regions, key: ObjectRef, ephemeron: ReferenceObject) {
        let (region, offset) = locate(regions, key);
        if region >= self.keys.len() {
            self.keys.resize_with(region + 1, Keys::default);
        }
        let previous = self.keys[region].insert(offset, self.entries.len());
        self.entries.push((Some(ephemeron), previous));
        self.count += 1;
    }

    /// Removes the ephemerons that wait for `key`.
    pub fn wake(&mut self, regions: Regions, key: ObjectRef, mut each: impl FnMut(ReferenceObject)) {
        let (region, offset) = locate(regions, key);
        let mut next = self.keys.get_mut(region).and_then(|keys| keys.remove(&offset));
        while let Some(index) = next {
            let ephemeron;
            (ephemeron, next) = std::mem::take(&mut self.entries[index]);
            self.count -= 1;
            each(ephemeron.expect("an entry is woken once"));
        }
    }

    /// Removes any one, for clearing. None may be woken until all are gone.
    pub fn pop(&mut self) -> Option<ReferenceObject> {
        while self.count != 0 {
            if let (Some(ephemeron), _) = self.entries.pop()? {
                self.count -= 1;
                if self.count == 0 {
                    *self = Self::default();
                }
                return Some(ephemeron);
            }
        }
        None
    }
}
