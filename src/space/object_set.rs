//! A set of objects outside the heap, whose pages are committed only where it has members.
//!
//! It has a bit for each word, since an object may be just one. Above those bits is a tree, in which a bit says
//! that a word of the level below is not zero. So finding a member takes a few loads, however sparse the set.

use std::io;

use super::Memory;
use crate::object::{Address, ObjectRef, Span, WORD};
use crate::os::Mapping;

pub(crate) struct ObjectSet {
    base: Address,
    /// Where each level starts in the mapping, in words, from the bottom. The top one is a single word.
    levels: Vec<usize>,
    len: usize,
    mapping: Mapping,
}

impl ObjectSet {
    /// It can hold any object that exists now.
    pub fn new(memory: &Memory) -> io::Result<Self> {
        Self::within(Span::new(memory.regions.base(), memory.all_regions().count() * memory.regions.size()))
    }

    /// It can hold any object that starts in `span`.
    pub fn within(span: Span) -> io::Result<Self> {
        let mut bits = (span.len() / WORD).max(2);
        let (mut levels, mut len) = (Vec::new(), 0);
        while bits > 1 {
            levels.push(len);
            bits = bits.div_ceil(64);
            len += bits;
        }
        Ok(Self { base: span.start, levels, len, mapping: Mapping::reserve(len * WORD, WORD)? })
    }

    fn words(&self) -> &[u64] {
        // SAFETY: the mapping is this set's own, starts zeroed, and has `len` aligned words.
        unsafe { std::slice::from_raw_parts(Address(self.mapping.base()).as_ptr(), self.len) }
    }

    fn parts_mut(&mut self) -> (&mut [u64], &[usize]) {
        // SAFETY: as in `words`, and the set is borrowed uniquely.
        (
            unsafe { std::slice::from_raw_parts_mut(Address(self.mapping.base()).as_ptr(), self.len) },
            &self.levels,
        )
    }

    fn bit_of(&self, object: ObjectRef) -> usize {
        (object.address() - self.base) / WORD
    }

    /// # Safety
    /// `insert` set the bit.
    unsafe fn object_at(&self, bit: usize) -> ObjectRef {
        // SAFETY: the caller's promise, and no object moves while it is in a set.
        unsafe { ObjectRef::at(self.base + bit * WORD) }
    }

    pub fn is_empty(&self) -> bool {
        self.words()[self.len - 1] == 0
    }

    #[inline]
    pub fn contains(&self, object: ObjectRef) -> bool {
        let bit = self.bit_of(object);
        self.words()[bit / 64] >> (bit % 64) & 1 != 0
    }

    #[inline]
    pub fn insert(&mut self, object: ObjectRef) {
        let mut bit = self.bit_of(object);
        let (words, levels) = self.parts_mut();
        for level in levels {
            let word = &mut words[level + bit / 64];
            if std::mem::replace(word, *word | 1 << (bit % 64)) != 0 {
                return;
            }
            bit /= 64;
        }
    }

    /// Removes every member, and gives the pages back.
    pub fn clear(&mut self) {
        while self.pop().is_some() {}
        // SAFETY: the mapping is this set's own, and it is all zeros whether or not the pages are kept.
        unsafe { self.mapping.release(self.mapping.base()..self.mapping.base() + self.len * WORD) };
    }

    /// Removes the member with the lowest address.
    pub fn pop(&mut self) -> Option<ObjectRef> {
        if self.is_empty() {
            return None;
        }
        let (words, levels) = self.parts_mut();
        let first = levels.iter().rfold(0, |at, level| at * 64 + words[level + at].trailing_zeros() as usize);
        let mut bit = first;
        for level in levels {
            let word = &mut words[level + bit / 64];
            *word &= !(1 << (bit % 64));
            if *word != 0 {
                break;
            }
            bit /= 64;
        }
        // SAFETY: the bit was set.
        Some(unsafe { self.object_at(first) })
    }
}

/// A finished set, whose members are numbered from zero in address order.
#[cfg(feature = "diagnostics")]
pub(crate) struct NumberedSet {
    set: ObjectSet,
    /// For each word of the bottom level, the members before it.
    before: Vec<usize>,
    pub count: usize,
}

#[cfg(feature = "diagnostics")]
impl NumberedSet {
    pub fn new(set: ObjectSet) -> io::Result<Self> {
        let bottom = &set.words()[..set.levels.get(1).copied().unwrap_or(set.len)];
        let (mut before, mut count) = (Vec::new(), 0);
        before.try_reserve_exact(bottom.len())?;
        for word in bottom {
            before.push(count);
            count += word.count_ones() as usize;
        }
        Ok(Self { set, before, count })
    }

    pub fn number_of(&self, object: ObjectRef) -> Option<usize> {
        let bit = self.set.bit_of(object);
        let below = self.set.words()[bit / 64] & ((1 << (bit % 64)) - 1);
        self.set.contains(object).then(|| self.before[bit / 64] + below.count_ones() as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = ObjectRef> {
        let bits = self.set.words()[..self.before.len()].iter().enumerate().flat_map(|(index, &word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|&rest| rest != 0).map(move |rest| index * 64 + rest.trailing_zeros() as usize)
        });
        // SAFETY: these are the bits that are set.
        bits.map(|bit| unsafe { self.set.object_at(bit) })
    }
}
