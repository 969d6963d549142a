//! The reservation and its side tables: handing regions out, taking them back, returning pages.

use std::io;
use std::ops::Range;

use super::backing::Backing;
use super::huge_pages::HugePages;
use super::pool::RegionPool;
use super::region::RegionInfo;
use super::{Bitmap, RegionIndex, Regions, Side, State, Usage};
use crate::config::Settings;
use crate::object::{Address, HOSTED, Span, Tagging, WORD};
use crate::os::{GRANULE, Mapping, Reservation, huge_page_size};
use crate::sync::{Arc, AtomicBool, AtomicU8, AtomicUsize, Mutex, Ordering, fence};

/// Fills freed memory under `COPPICE_VERIFY`. As a header or a reference it faults.
const POISON: u64 = 0xDEAD_DEAD_DEAD_DEA0;

/// A free region has no bit set in any of the three bitmaps.
pub(crate) struct Memory {
    pub regions: Regions,
    /// Set for each slot of an old object that the write barrier has yet to log.
    pub log_bits: Bitmap,
    marks: [Bitmap; 2],
    /// Changes only in a pause, so always relaxed.
    finished_side: AtomicBool,
    pool: Mutex<RegionPool>,
    /// Bytes of regions that hold large objects. Only reported, so always relaxed.
    large: AtomicUsize,
    /// The part of those that the objects leave unused. It only steers, so it is relaxed.
    rounding: AtomicUsize,
    limit: usize,
    /// The most bytes that taking a run leaves committed. A hint, so always relaxed.
    retained: AtomicUsize,
    poison: bool,
    huge_pages: Option<HugePages>,
    backing: Backing,
    _tables: Mapping,
}

impl Memory {
    pub fn new(settings: &Settings, tagging: Tagging) -> io::Result<Self> {
        let size = settings.region_size;
        let limit = settings.max_heap / size * size;
        let huge_page = huge_page_size().filter(|_| settings.huge_pages);
        let backing = Backing::reserve(limit, size, size.max(GRANULE).max(huge_page.unwrap_or(0)))?;
        let (span, count) = (backing.span, backing.span.len() / size);
        // A barrier reads the state of any region, so these are all mapped. A hosted heap's ranks follow the states.
        let tables =
            Mapping::new(count * (size_of::<RegionInfo>() + size_of::<AtomicU8>() + usize::from(HOSTED)))?;
        let infos = Address(tables.base());
        // SAFETY: these are disjoint tables, sized for `span`, and `Self` owns their memory.
        let (regions, [log_bits, even, odd]) = unsafe {
            let regions = Regions::new(span, size, tagging, infos + count * size_of::<RegionInfo>(), infos);
            (regions, [0, 1, 2].map(|index| Bitmap::new(backing.bitmap(index), span.start)))
        };
        if huge_page.is_some() && settings.pretouch {
            backing.advise_huge_bitmaps();
        }
        let warm = Span::new(span.start, if settings.pretouch { limit } else { 0 });
        let memory = Self {
            regions,
            log_bits,
            marks: [even, odd],
            finished_side: AtomicBool::new(false),
            pool: Mutex::new(RegionPool::new(limit / size, count, warm.len() / size)),
            large: AtomicUsize::new(0),
            rounding: AtomicUsize::new(0),
            limit,
            retained: AtomicUsize::new(limit),
            poison: settings.verify,
            huge_pages: huge_page.map(|page| HugePages::new(span, page, settings.pretouch)),
            backing,
            _tables: tables,
        };
        memory.open_to(warm.end)?;
        // SAFETY: nothing uses the heap yet.
        memory.backing.for_pages_of(warm, |pages, range| unsafe { pages.touch(range) });
        Ok(memory)
    }

    fn open_to(&self, end: Address) -> io::Result<()> {
        let advise = |opened| self.huge_pages.iter().for_each(|it| it.advise(&self.backing.heap, opened));
        self.backing.open_to(end, advise)
    }

    /// Closes the address space that the heap has shrunk out of.
    ///
    /// # Safety
    /// No other thread is in the heap, and nothing will read a region that is free now, or its bits, before it is taken.
    pub unsafe fn close_unused(&self) {
        let top = self.pool.lock().top();
        // SAFETY: the caller's promise, and only a thread in the heap takes regions.
        unsafe { self.backing.close_above(self.regions.base() + top * self.regions.size()) };
    }

    /// A fourth bitmap, all clear, with what keeps it mapped. It is open wherever the others are.
    pub(super) fn overflow_bitmap(&self) -> (Address, Arc<Reservation>) {
        self.backing.overflow_bitmap()
    }

    /// `changed` is taken, and is about to be released or has just been cold.
    fn update_huge_pages(&self, changed: Span, is_release: bool) {
        let cold = |page: Span| {
            let overlap = page.end.min(changed.end).0.saturating_sub(page.start.max(changed.start).0);
            self.pool.lock().count_cold(self.indices(page)) * self.regions.size()
                + overlap * usize::from(is_release)
        };
        self.huge_pages.iter().for_each(|it| it.update(&self.backing.heap, changed, is_release, cold));
    }

    pub fn bitmaps(&self) -> [Bitmap; 3] {
        [self.log_bits, self.marks[0], self.marks[1]]
    }

    pub fn finished_side(&self) -> Side {
        Side(self.finished_side.load(Ordering::Relaxed))
    }

    /// The last finished mark, plus every object that has become old since. It says which old objects are
    /// valid; the rest of an old region is holes.
    pub fn finished_marks(&self) -> Bitmap {
        self.marks[self.finished_side().index()]
    }

    /// The mark being built.
    pub fn next_marks(&self) -> Bitmap {
        self.marks[self.finished_side().other().index()]
    }

    /// The tables in which every word of an object that becomes old is set: it is armed, valid, and black.
    pub fn old_maps(&self, marking: bool) -> impl Iterator<Item = Bitmap> + Clone + use<> {
        [self.log_bits, self.finished_marks(), self.next_marks()].into_iter().take(2 + usize::from(marking))
    }

    /// Makes a large object that a mutator is creating valid, and black if a mark is running. It has no header
    /// yet, so [`Self::is_valid_and_unmarked`] must never hold for it.
    pub fn make_large_valid(&self, start: Address, marking: bool) {
        if marking {
            rare!(LargeBornDuringMark);
            self.next_marks().set(start);
        }
        delay!(PublishLarge);
        // Release: pairs with `is_valid_and_unmarked`.
        fence(Ordering::Release);
        self.finished_marks().set(start);
    }

    /// Whether a running mark has yet to reach a valid old object at `address`, which may be any word.
    pub fn is_valid_and_unmarked(&self, address: Address) -> bool {
        let valid = self.backing.is_open(address) && self.finished_marks().get(address);
        // Acquire: pairs with `make_large_valid`.
        fence(Ordering::Acquire);
        valid && !self.next_marks().get(address)
    }

    pub fn swap_sides(&self) {
        self.finished_side.fetch_xor(true, Ordering::Relaxed);
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn set_retained(&self, bytes: usize) {
        self.retained.store(bytes.min(self.limit), Ordering::Relaxed);
    }

    pub fn used(&self) -> usize {
        self.pool.lock().used() * self.regions.size()
    }

    pub fn large(&self) -> usize {
        self.large.load(Ordering::Relaxed)
    }

    pub fn rounding(&self) -> usize {
        self.rounding.load(Ordering::Relaxed)
    }

    /// Counts the regions of a new large object of `size` bytes, until they are given back.
    pub(super) fn count_large(&self, extent: Span, size: usize) {
        self.large.fetch_add(extent.len(), Ordering::Relaxed);
        self.rounding.fetch_add(extent.len() - size, Ordering::Relaxed);
        self.regions.info(self.regions.index_of(extent.start)).set_filled(extent.len() - size);
    }

    pub fn free(&self) -> usize {
        self.limit - self.used()
    }

    pub fn committed(&self) -> usize {
        self.pool.lock().committed() * self.regions.size()
    }

    /// Every region that may be in use.
    pub fn all_regions(&self) -> impl Iterator<Item = RegionIndex> + use<> {
        (0..self.pool.lock().high_water()).map(RegionIndex::new)
    }

    /// The regions whose state has any of `flags`.
    pub fn regions_with(&self, flags: State) -> impl Iterator<Item = RegionIndex> + use<> {
        let regions = self.regions;
        self.all_regions().filter(move |&region| regions.state(region).any(flags))
    }

    /// Takes a region, leaving `spare` bytes of committed ones if it can.
    pub fn take_region(&self, state: State, spare: usize) -> Option<RegionIndex> {
        fault!(Commit, return None);
        let region = self.pool.lock().take(spare.div_ceil(self.regions.size()))?;
        self.make_usable(self.regions.span(region))?;
        self.regions.set_state(region, state);
        self.regions.info(region).set_filled(0);
        Some(region)
    }

    /// Gives two more free regions their pages, if under `spare` bytes of them have any. A first touch can take longer
    /// than a whole pause should, so the room for the next copy is made ready between pauses.
    pub fn warm_up(&self, spare: usize) {
        let (size, most) = (self.regions.size(), self.retained.load(Ordering::Relaxed));
        let cold = || self.pool.lock().take_to_warm(spare / size, most / size);
        for span in (0..2).map_while(|_| self.make_usable(self.regions.span(cold()?))) {
            // SAFETY: the region is ours, and holds no object.
            unsafe { self.backing.heap.touch(span.start.0..span.end.0) };
            self.pool.lock().give_back(self.regions.index_of(span.start));
        }
    }

    /// Takes adjacent regions for `bytes`. Their state stays free until they hold an object.
    pub fn take_run(&self, bytes: usize) -> Option<Span> {
        fault!(Commit, return None);
        let count = bytes.div_ceil(self.regions.size());
        let first = self.pool.lock().take_run(count)?;
        self.make_usable(self.ready_run(first, count))
    }

    fn ready_run(&self, first: RegionIndex, count: usize) -> Span {
        // The run may be cold, however many warm regions lie scattered.
        while self.trim(self.retained.load(Ordering::Relaxed)) {}
        self.run(first, count)
    }

    fn run(&self, first: RegionIndex, count: usize) -> Span {
        Span::new(self.regions.span(first).start, count * self.regions.size())
    }

    fn indices(&self, run: Span) -> Range<usize> {
        let first = self.regions.index_of(run.start).get();
        first..first + run.len() / self.regions.size()
    }

    /// Makes sure that runs of `bytes` in all can be had, by holding one that has no pages. That leaves the warm
    /// regions to fit the objects as they come.
    pub fn hold_run(&self, bytes: usize) -> Option<Span> {
        fault!(Commit, return None);
        let count = bytes.div_ceil(self.regions.size());
        let first = self.pool.lock().hold(count)?;
        let held = self.run(first, count);
        self.open_to(held.end).inspect_err(|_| self.let_go(held)).ok().map(|()| held)
    }

    /// Gives up regions that were held.
    pub fn let_go(&self, held: Span) {
        self.pool.lock().let_go(self.indices(held));
    }

    /// Gives up regions that were held, and takes a run of their size: a warm one, or one that is no higher.
    pub fn redeem(&self, held: Span) -> Span {
        let (held, mut pool) = (self.indices(held), self.pool.lock());
        pool.let_go(held.clone());
        let first = pool.take_run(held.len()).expect("the held regions are free");
        drop(pool);
        self.make_usable(self.ready_run(first, held.len())).expect("all up to the held regions is open")
    }

    /// Has the system back regions that were just taken. If it refuses, they are free again.
    fn make_usable(&self, extent: Span) -> Option<Span> {
        if self.open_to(extent.end).is_ok() {
            self.backing.for_pages_of(extent, Reservation::reuse);
            self.update_huge_pages(extent, false);
            return Some(extent);
        }
        self.pool.lock().refuse(self.indices(extent));
        None
    }

    /// Frees whole regions whose bits are all clear.
    ///
    /// # Safety
    /// The caller took them, and nothing refers into them.
    pub unsafe fn give_back(&self, extent: Span) {
        // SAFETY: the caller's promise.
        unsafe { self.poison(extent) };
        if self.regions.state_at(extent.start).any(State::LARGE) {
            self.large.fetch_sub(extent.len(), Ordering::Relaxed);
            let rounding = self.regions.info(self.regions.index_of(extent.start)).filled();
            self.rounding.fetch_sub(rounding, Ordering::Relaxed);
        }
        let mut pool = self.pool.lock();
        for region in self.indices(extent).map(RegionIndex::new) {
            self.regions.set_state(region, State::FREE);
            self.regions.info(region).set_usage(Usage::Movable);
            self.regions.info(region).set_packed(false);
            self.regions.info(region).count_use();
            pool.give_back(region);
        }
    }

    /// # Safety
    /// The span holds no valid object.
    pub unsafe fn poison(&self, span: Span) {
        if self.poison {
            // SAFETY: nothing valid is there.
            unsafe { std::slice::from_raw_parts_mut(span.start.as_ptr(), span.len() / WORD).fill(POISON) };
        }
    }

    /// # Safety
    /// What the finished map leaves unmarked in the span holds no valid object.
    pub unsafe fn poison_holes(&self, span: Span) {
        if self.poison {
            // SAFETY: the caller's promise.
            self.finished_marks().runs(span, false).for_each(|hole| unsafe { self.poison(hole) });
        }
    }

    /// Makes `span` zero with no writes, so that its pages take no memory until they are used. False if it cannot.
    ///
    /// # Safety
    /// The caller took its regions, and nothing is in them.
    #[cfg(all(hosted, target_os = "linux"))]
    pub unsafe fn discard(&self, span: Span) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.backing.heap.discard(span.start.0..span.end.0) }
    }

    /// Returns some free pages to the system if over `keep` bytes are committed. False if there are none.
    pub fn trim(&self, keep: usize) -> bool {
        let size = self.regions.size();
        let Some(run) = self.pool.lock().withdraw(keep / size, GRANULE.div_ceil(size)) else {
            return false;
        };
        let span = self.run(RegionIndex::new(run.start), run.len());
        rare!(PagesReturned);
        delay!(Trim);
        self.update_huge_pages(span, true);
        // SAFETY: the regions are free and withdrawn, and their table words are zero either way.
        self.backing.for_pages_of(span, |pages, range| unsafe { pages.release(range) });
        self.pool.lock().cooled(run);
        true
    }
}
