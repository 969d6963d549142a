//! The address space under the heap and under its bitmaps, which is opened from the bottom as the heap grows.

use std::io;
use std::ops::Range;

use super::BLOCK;
use crate::object::{ADDRESS_BITS, Address, Span, WORD};
use crate::os::{GRANULE, Reservation, address_space_limit};
use crate::sync::{Arc, AtomicUsize, Mutex, Ordering};

/// The log bits, the two mark maps, and the objects that overflow a mark stack.
const BITMAPS: usize = 4;
/// The heap's bytes to one of a bitmap.
const SCALE: usize = BLOCK / WORD;
/// A bitmap is open a little further than its heap, since a search may read the word after its span.
const MARGIN: usize = 2 * WORD;

pub(super) struct Backing {
    pub span: Span,
    pub heap: Reservation,
    bitmaps: Arc<Reservation>,
    /// From one bitmap to the next.
    stride: usize,
    /// The bytes of the heap that are open. It changes under the lock.
    open: AtomicUsize,
    growing: Mutex<()>,
}

impl Backing {
    /// Reserves more than the `limit` if it can, since large objects need adjacent regions.
    pub fn reserve(limit: usize, region_size: usize, align: usize) -> io::Result<Self> {
        // Ample for a small heap, yet a thousand heaps of the default size fit in 47 bits.
        let ample = (2 * limit).max((16 * limit).min(16 << 30));
        // Where address space is scarce, the rest of the program needs some too.
        let space = address_space_limit();
        let mut bytes = if ample <= space / 4 { ample } else { (2 * limit).min(space / 2) };
        loop {
            bytes = (bytes / region_size * region_size).max(limit);
            match Self::reserve_exactly(bytes, align) {
                Err(_) if bytes > limit => bytes /= 2,
                result => return result,
            }
        }
    }

    fn reserve_exactly(bytes: usize, align: usize) -> io::Result<Self> {
        let heap = Reservation::new(bytes, align)?;
        if heap.base() + bytes > ADDRESS_BITS {
            return Err(io::Error::other("it was mapped above 2^48, where tagged values cannot point"));
        }
        let stride = (bytes / SCALE + MARGIN).next_multiple_of(GRANULE);
        let bitmaps = Arc::new(Reservation::new(BITMAPS * stride, GRANULE)?);
        let span = Span::new(Address(heap.base()), bytes);
        Ok(Self { span, heap, bitmaps, stride, open: AtomicUsize::new(0), growing: Mutex::default() })
    }

    pub fn bitmap(&self, index: usize) -> Address {
        Address(self.bitmaps.base() + index * self.stride)
    }

    /// The last bitmap, with what keeps it mapped.
    pub fn overflow_bitmap(&self) -> (Address, Arc<Reservation>) {
        (self.bitmap(BITMAPS - 1), Arc::clone(&self.bitmaps))
    }

    /// Shows the pages of a span, and of its parts of the first three bitmaps.
    pub fn for_pages_of(&self, span: Span, act: impl Fn(&Reservation, Range<usize>)) {
        act(&self.heap, span.start.0..span.end.0);
        let [start, end] = [span.start, span.end].map(|address| (address - self.span.start) / SCALE);
        (0..BITMAPS - 1)
            .map(|index| self.bitmap(index).0)
            .for_each(|map| act(&self.bitmaps, map + start..map + end));
    }

    /// The parts of all four bitmaps that go with these bytes of the heap.
    fn margined(&self, bytes: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        (0..BITMAPS).map(|index| self.bitmap(index).0).map(move |map| {
            map + bytes.start / SCALE + if bytes.start == 0 { 0 } else { MARGIN }
                ..map + bytes.end / SCALE + MARGIN
        })
    }

    /// Whether the heap and its bitmaps may be read at `address`. That stays so until the next pause.
    #[inline]
    pub fn is_open(&self, address: Address) -> bool {
        // Acquire: pairs with `open_to`.
        address - self.span.start < self.open.load(Ordering::Acquire)
    }

    /// Opens all below `end`, and shows what it has opened.
    pub fn open_to(&self, end: Address, opened: impl FnOnce(Span)) -> io::Result<()> {
        if end == self.span.start || self.is_open(Address(end.0 - 1)) {
            return Ok(());
        }
        let _growing = self.growing.lock();
        // Relaxed: the lock orders it.
        let (before, needed) = (self.open.load(Ordering::Relaxed), end - self.span.start);
        let open = |bytes: usize| {
            let new = Span { start: self.span.start + before, end: self.span.start + bytes };
            self.margined(before..bytes).try_for_each(|part| self.bitmaps.open(part))?;
            self.heap.open(new.start.0..new.end.0).map(|()| new)
        };
        if needed > before {
            // A step beyond saves calls, unless the system has only just enough.
            let new = open(self.with_step(needed)).or_else(|_| open(needed))?;
            opened(new);
            // Release: pairs with `is_open`.
            self.open.store(new.end - self.span.start, Ordering::Release);
        }
        Ok(())
    }

    fn with_step(&self, bytes: usize) -> usize {
        (bytes + bytes / 8).next_multiple_of(GRANULE).min(self.span.len())
    }

    /// Closes what lies well above `end`.
    ///
    /// # Safety
    /// No region there is taken, and no other thread is in the heap.
    pub unsafe fn close_above(&self, end: Address) {
        // Relaxed, as is the store: the pause orders both.
        let (open, kept) =
            (self.open.load(Ordering::Relaxed), self.with_step((end - self.span.start).max(GRANULE)));
        if open > self.with_step(kept) + 4 * GRANULE {
            self.open.store(kept, Ordering::Relaxed);
            // SAFETY: the caller's promise. A free region's bits are all clear.
            unsafe {
                self.heap.close(self.span.start.0 + kept..self.span.start.0 + open);
                self.margined(kept..open).for_each(|part| self.bitmaps.close(part));
            }
        }
    }

    pub fn advise_huge_bitmaps(&self) {
        self.bitmaps.advise_huge_pages(self.bitmap(0).0..self.bitmap(BITMAPS - 1).0, true);
    }
}
