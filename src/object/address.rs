//! Untyped addresses, and spans of them.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};

/// Bytes in a header, in a slot, and in the unit of object alignment.
pub(crate) const WORD: usize = 8;
pub(crate) const CACHE_LINE: usize = 64;
/// How far ahead of a stream of objects its memory is fetched: what the fastest covers during one miss.
pub(crate) const STREAM_AHEAD: usize = 2048;

/// A place in memory, with no promise about what is there.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub(crate) struct Address(pub usize);

impl Address {
    #[inline(always)]
    pub fn of<T>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance())
    }

    #[inline(always)]
    pub fn as_ptr<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    #[inline(always)]
    pub fn prefetch(self) {
        crate::os::prefetch(self.0);
    }

    /// Call for each object that a bump pointer hands out. The processor's own prefetcher runs too close behind a
    /// stream of stores, and stops at every page.
    #[inline(always)]
    pub fn prefetch_ahead(self, size: usize) {
        (self + STREAM_AHEAD).prefetch();
        let mut offset = CACHE_LINE;
        while offset < size.min(STREAM_AHEAD) {
            (self + STREAM_AHEAD + offset).prefetch();
            offset += CACHE_LINE;
        }
    }
}

impl Add<usize> for Address {
    type Output = Self;

    #[inline(always)]
    fn add(self, bytes: usize) -> Self {
        Self(self.0 + bytes)
    }
}

impl AddAssign<usize> for Address {
    #[inline(always)]
    fn add_assign(&mut self, bytes: usize) {
        self.0 += bytes;
    }
}

impl Sub for Address {
    type Output = usize;

    #[inline(always)]
    fn sub(self, lower: Self) -> usize {
        self.0 - lower.0
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// The addresses from `start` up to `end`. Taking from its front is bump allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Span {
    pub start: Address,
    pub end: Address,
}

impl Span {
    #[inline(always)]
    pub fn new(start: Address, len: usize) -> Self {
        Self { start, end: start + len }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.end - self.start
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// Removes and returns the first `len` bytes, or all if there are fewer.
    #[inline(always)]
    pub fn take_front(&mut self, len: usize) -> Self {
        debug_assert!(len.is_multiple_of(WORD), "every cut of the heap is whole words");
        let front = Self::new(self.start, len.min(self.len()));
        self.start = front.end;
        front
    }
}
