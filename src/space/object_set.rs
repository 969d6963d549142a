//! A set of objects outside the heap, whose pages are committed only where it has members.
//!
//! It has a bit for each word, since an object may be just one. Above those bits is a tree, in which a bit says
//! that a word of the level below is not zero. So finding a member takes a few loads, however sparse the set.

use std::io;

use super::Memory;
use crate::object::{Address, ObjectRef, Span, WORD};
use crate::os::{Mapping, Reservation};
use crate::sync::Arc;

pub(crate) struct ObjectSet {
    base: Address,
    /// Where each level starts, from the bottom. The top one is a single word.
    levels: Vec<Address>,
    /// The words of the bottom level.
    len: usize,
    bottom: Arc<Reservation>,
    _upper: Mapping,
}

impl ObjectSet {
    /// It can hold any object that exists now.
    pub fn new(memory: &Memory) -> io::Result<Self> {
        Self::within(Span::new(memory.regions.base(), memory.all_regions().count() * memory.regions.size()))
    }

    /// It can hold any object that starts in `span`.
    pub fn within(span: Span) -> io::Result<Self> {
        let bottom = Reservation::new(bottom_words(span) * WORD, WORD)?;
        bottom.open(bottom.base()..bottom.base() + bottom_words(span) * WORD)?;
        Self::over(span, (Address(bottom.base()), Arc::new(bottom)))
    }

    /// It can hold any object that will ever exist, and so never fails to grow.
    ///
    /// # Safety
    /// A heap has only one such set, which only threads in that heap use, and which is never numbered.
    pub unsafe fn for_overflow(memory: &Memory) -> io::Result<Self> {
        Self::over(memory.regions.reservation(), memory.overflow_bitmap())
    }

    fn over(span: Span, (start, bottom): (Address, Arc<Reservation>)) -> io::Result<Self> {
        let (mut offsets, mut words, mut total) = (Vec::new(), bottom_words(span), 0);
        while words > 1 {
            offsets.push(total * WORD);
            words = words.div_ceil(64);
            total += words;
        }
        let upper = Mapping::new(total.max(1) * WORD)?;
        let levels =
            [start].into_iter().chain(offsets.into_iter().map(|at| Address(upper.base() + at))).collect();
        Ok(Self { base: span.start, levels, len: bottom_words(span), bottom, _upper: upper })
    }

    /// The word of a level that has `bit`.
    #[inline]
    fn word(level: Address, bit: usize) -> *mut u64 {
        (level + bit / 64 * WORD).as_ptr()
    }

    fn bit_of(&self, object: ObjectRef) -> usize {
        let bit = (object.address() - self.base) / WORD;
        assert!(bit / 64 < self.len, "{object:?} lies beyond the set");
        bit
    }

    /// # Safety
    /// `insert` set the bit.
    unsafe fn object_at(&self, bit: usize) -> ObjectRef {
        // SAFETY: the caller's promise, and no object moves while it is in a set.
        unsafe { ObjectRef::at(self.base + bit * WORD) }
    }

    pub fn is_empty(&self) -> bool {
        // SAFETY: the levels are this set's own, and start zeroed.
        self.levels.last().is_none_or(|&top| unsafe { *Self::word(top, 0) } == 0)
    }

    #[inline]
    pub fn contains(&self, object: ObjectRef) -> bool {
        let bit = self.bit_of(object);
        // SAFETY: as in `is_empty`, and they are open wherever an object is.
        (unsafe { *Self::word(self.levels[0], bit) }) >> (bit % 64) & 1 != 0
    }

    #[inline]
    pub fn insert(&mut self, object: ObjectRef) {
        let mut bit = self.bit_of(object);
        for &level in &self.levels {
            // SAFETY: as in `contains`, and the set is borrowed uniquely.
            let word = unsafe { &mut *Self::word(level, bit) };
            if std::mem::replace(word, *word | 1 << (bit % 64)) != 0 {
                return;
            }
            bit /= 64;
        }
    }

    /// Removes every member, and gives the pages back.
    pub fn clear(&mut self) {
        while self.pop().is_some() {}
        let used = self.levels[0].0..self.levels[0].0 + self.len * WORD;
        // SAFETY: the level is this set's own, and it is all zeros whether or not the pages are kept.
        unsafe { self.bottom.release(used) };
    }

    /// Removes the member with the lowest address.
    pub fn pop(&mut self) -> Option<ObjectRef> {
        if self.is_empty() {
            return None;
        }
        // SAFETY: as in `insert`, since a bit of each level leads only to a word that has a member's.
        unsafe {
            let lowest = |at: usize, &level: &Address| {
                at * 64 + (*Self::word(level, at * 64)).trailing_zeros() as usize
            };
            let first = self.levels.iter().rfold(0, lowest);
            let mut bit = first;
            for &level in &self.levels {
                let word = &mut *Self::word(level, bit);
                *word &= !(1 << (bit % 64));
                if *word != 0 {
                    break;
                }
                bit /= 64;
            }
            Some(self.object_at(first))
        }
    }
}

fn bottom_words(span: Span) -> usize {
    (span.len() / WORD).div_ceil(64).max(1)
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
    fn words(set: &ObjectSet) -> &[u64] {
        // SAFETY: only the overflow set's bottom level is not all open, and that set is never numbered.
        unsafe { std::slice::from_raw_parts(set.levels[0].as_ptr(), set.len) }
    }

    pub fn new(set: ObjectSet) -> io::Result<Self> {
        let bottom = Self::words(&set);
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
        let below = Self::words(&self.set)[bit / 64] & ((1 << (bit % 64)) - 1);
        self.set.contains(object).then(|| self.before[bit / 64] + below.count_ones() as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = ObjectRef> {
        let bits = Self::words(&self.set).iter().enumerate().flat_map(|(index, &word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|&rest| rest != 0).map(move |rest| index * 64 + rest.trailing_zeros() as usize)
        });
        // SAFETY: these are the bits that are set.
        bits.map(|bit| unsafe { self.set.object_at(bit) })
    }
}
