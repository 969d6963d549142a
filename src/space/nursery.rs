//! The nursery's allocate space: the young regions, and the parts of them that are being cut into TLHs.

use std::collections::BinaryHeap;

use super::{Memory, RegionIndex, Regions, State};
use crate::object::{Address, ObjectRef, Span, fill};
use crate::sync::{AtomicUsize, Mutex, Ordering};

/// A shorter gap between pinned objects is not worth a refill.
const MIN_GAP: usize = 512;

#[derive(Default)]
struct Young {
    /// Survivors of the last scavenge, regions filled since, and young large objects.
    regions: Vec<RegionIndex>,
    /// What is left of the newest region.
    open: Span,
    /// The lengths and starts of the fillers between pinned objects, and their total.
    gaps: BinaryHeap<(usize, Address)>,
    gap_bytes: usize,
    /// Addresses at which an object is known to start, beside those of regions. In order once it is sealed.
    starts: Vec<Address>,
    /// The size of all of them, of those that hold small objects, and of the large objects that have slots.
    bytes: usize,
    small_bytes: usize,
    array_bytes: usize,
}

impl Young {
    fn add(&mut self, regions: Regions, region: RegionIndex) {
        self.regions.push(region);
        self.bytes += regions.extent(region).len();
        self.small_bytes += if regions.state(region).any(State::LARGE) { 0 } else { regions.size() };
    }

    fn cut_open(&mut self, max: usize) -> Span {
        self.starts.push(self.open.start);
        self.open.take_front(max)
    }

    /// # Safety
    /// The span is part of a young region, and holds no valid object.
    unsafe fn add_gap(&mut self, gap: Span) {
        // SAFETY: the caller's promise.
        unsafe { fill(gap) };
        if gap.len() >= MIN_GAP {
            self.gaps.push((gap.len(), gap.start));
            self.gap_bytes += gap.len();
        }
    }
}

#[derive(Default)]
pub(crate) struct Nursery {
    young: Mutex<Young>,
    /// Committed bytes to leave for the next pause to copy into, so that it takes no page faults.
    /// A hint, so always relaxed.
    spare: AtomicUsize,
}

impl Nursery {
    /// Cuts between `min` and `max` bytes. The caller must leave them walkable by the next pause.
    pub fn take(&self, memory: &Memory, min: usize, max: usize) -> Option<Span> {
        let mut young = self.young.lock();
        if let Some(&(len, start)) = young.gaps.peek().filter(|gap| gap.0 >= min) {
            rare!(AllocatedBetweenPins);
            young.gaps.pop();
            young.gap_bytes -= len;
            let mut gap = Span::new(start, len);
            let taken = gap.take_front(max);
            young.starts.push(start);
            // SAFETY: it is the rest of a gap.
            unsafe { young.add_gap(gap) };
            return Some(taken);
        }
        if young.open.len() >= min {
            return Some(young.cut_open(max));
        }
        let spare = self.spare.load(Ordering::Relaxed);
        let region = memory.take_region(State::YOUNG, spare)?;
        young.add(memory.regions, region);
        // SAFETY: nobody was given the open part.
        unsafe { fill(std::mem::replace(&mut young.open, memory.regions.span(region))) };
        let taken = young.cut_open(max);
        drop(young);
        memory.warm_up(spare);
        Some(taken)
    }

    pub fn set_spare(&self, bytes: usize) {
        self.spare.store(bytes, Ordering::Relaxed);
    }

    pub fn add(&self, regions: Regions, region: RegionIndex) {
        self.young.lock().add(regions, region);
    }

    /// # Safety
    /// The span is part of a region that is being added, and holds no valid object.
    pub(super) unsafe fn add_gap(&self, gap: Span) {
        // SAFETY: the caller's promise.
        unsafe { self.young.lock().add_gap(gap) };
    }

    /// Notes the objects that stay in a region, which is above all that have been added since the flip.
    pub(super) fn add_pinned(&self, objects: &[ObjectRef]) {
        self.young.lock().starts.extend(objects.iter().map(|object| object.address()));
    }

    /// The start of the last TLH or pinned object that is not above `address`. Only in a pause.
    pub fn start_before(&self, address: Address) -> Option<Address> {
        let starts = &self.young.lock().starts;
        starts[..starts.partition_point(|&start| start <= address)].last().copied()
    }

    pub fn add_large(&self, regions: Regions, region: RegionIndex, has_slots: bool) {
        let mut young = self.young.lock();
        young.add(regions, region);
        young.array_bytes += if has_slots { regions.extent(region).len() } else { 0 };
    }

    /// Makes the open region walkable, and keeps it open. Only in a pause.
    pub fn seal(&self) {
        let young = &mut *self.young.lock();
        young.starts.sort_unstable();
        // SAFETY: nobody was given the open part, and `take` overwrites the filler.
        unsafe { fill(young.open) };
    }

    /// Bytes that a trace of it could have to read: all that was handed out, but for large objects with no slots.
    pub fn traceable_bytes(&self) -> usize {
        let young = self.young.lock();
        young.small_bytes - young.open.len() - young.gap_bytes + young.array_bytes
    }

    /// The same without any large objects.
    #[cfg(hosted)]
    pub fn small_bytes_taken(&self) -> usize {
        let young = self.young.lock();
        young.small_bytes - young.open.len() - young.gap_bytes
    }

    /// Bytes of its regions.
    pub fn bytes(&self) -> usize {
        self.young.lock().bytes
    }

    /// Bytes of those that hold small objects.
    pub fn small_bytes(&self) -> usize {
        self.young.lock().small_bytes
    }

    pub fn regions(&self) -> Vec<RegionIndex> {
        self.young.lock().regions.clone()
    }

    /// Hands all young regions to a collection. What it adds afterwards is the survivor space.
    pub fn flip(&self) -> Vec<RegionIndex> {
        std::mem::take(&mut *self.young.lock()).regions
    }
}
