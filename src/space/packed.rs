//! Packed regions: old ones whose objects may run on into the next region.
//!
//! An ordinary region ends in a tail that the next object did not fit, and a large object is rounded up to whole
//! regions. For *medium* objects, from a sixteenth of a region to sixteen, either can waste up to half. When the heap
//! cannot afford that, they are born old and laid end to end, and their holes are merged across regions.
//!
//! Partial collections leave packed regions alone. A full one slides their objects, apart from the large ones.

use std::collections::{BTreeMap, BTreeSet};

use super::{FreeList, RegionIndex, Regions, Space, State, Usage};
use crate::object::{Address, Span};
use crate::sync::Mutex;

/// Regions that are taken at a time, at most. A run's end wastes under one of them.
const RUN: usize = 32;

/// The holes of one [`Usage`], none of them next to another.
#[derive(Default)]
struct Holes {
    ends: BTreeMap<Address, Address>,
    by_size: BTreeSet<(usize, Address)>,
    bytes: usize,
}

impl Holes {
    fn remove(&mut self, start: Address) -> Option<Span> {
        let hole = Span { start, end: self.ends.remove(&start)? };
        self.by_size.remove(&(hole.len(), start));
        self.bytes -= hole.len();
        Some(hole)
    }

    fn insert(&mut self, mut hole: Span) {
        if hole.is_empty() {
            return;
        }
        if let Some((&start, _)) = self.ends.range(..hole.start).next_back().filter(|it| *it.1 == hole.start)
        {
            self.remove(start);
            hole.start = start;
        }
        hole.end = self.remove(hole.end).map_or(hole.end, |next| next.end);
        self.ends.insert(hole.start, hole.end);
        self.by_size.insert((hole.len(), hole.start));
        self.bytes += hole.len();
    }

    /// Cuts `len(hole)` bytes from the front of the smallest hole that has `min`.
    fn best_fit(&mut self, min: usize, len: impl FnOnce(Span) -> usize) -> Option<Span> {
        let &(_, start) = self.by_size.range((min, Address(0))..).next()?;
        let mut hole = self.remove(start)?;
        let taken = hole.take_front(len(hole));
        self.insert(hole);
        Some(taken)
    }
}

#[derive(Default)]
struct Lists {
    holes: [Holes; 3],
    /// Regions in the next run. It starts small and doubles, so that a few such objects cost little.
    run: usize,
}

#[derive(Default)]
pub(crate) struct PackedSpace(Mutex<Lists>);

impl PackedSpace {
    pub fn hole_bytes(&self) -> usize {
        self.0.lock().holes.iter().map(|holes| holes.bytes).sum()
    }

    /// Of `usage`, or else of any.
    pub fn largest_hole(&self, usage: Option<Usage>) -> usize {
        let all = &self.0.lock().holes;
        let lists = usage.map_or(&all[..], |usage| std::slice::from_ref(&all[usage as usize]));
        lists.iter().filter_map(|holes| holes.by_size.last()).max().map_or(0, |hole| hole.0)
    }

    /// Takes the smallest hole that has `min` bytes, up to the end of its first region.
    pub(super) fn take_front(&self, regions: Regions, usage: Usage, min: usize) -> Option<Span> {
        let to_end = |hole: Span| regions.span(regions.index_of(hole.start)).end - hole.start;
        self.0.lock().holes[usage as usize].best_fit(min, to_end)
    }

    pub(super) fn reset(&self) {
        self.0.lock().holes = Default::default();
    }
}

/// The bytes of up to `most` regions that leave the least over when they are filled with objects of `size`.
fn best_run(regions: Regions, size: usize, most: usize) -> usize {
    let least = size.div_ceil(regions.size());
    let runs = (least..=most.max(least)).map(|count| count * regions.size());
    runs.min_by_key(|&bytes| (bytes % size * 1024 / bytes, usize::MAX - bytes)).expect("there is one")
}

impl Space {
    /// Finds room for one object in packed regions.
    pub fn take_packed(&self, usage: Usage, size: usize) -> Option<Span> {
        let (memory, regions) = (&self.memory, self.memory.regions);
        let Lists { holes, run } = &mut *self.packed.0.lock();
        let holes = &mut holes[usage as usize];
        let object = holes.best_fit(size, |_| size).or_else(|| {
            let most = (2 * *run).min(RUN).min(memory.free() / 2 / regions.size());
            let taken = memory.take_run(best_run(regions, size, most))?;
            *run = most.max(taken.len() / regions.size());
            for region in regions.under(taken) {
                regions.info(region).set_usage(usage);
                regions.info(region).set_packed(true);
                regions.set_state(region, State::OLD);
            }
            holes.insert(taken);
            holes.best_fit(size, |_| size)
        })?;
        regions.note_packed(object);
        Some(object)
    }

    /// Finds room for one large object in a hole of an ordinary region, which then counts as packed.
    pub fn take_hole_for_large(&self, size: usize) -> Option<Span> {
        let hole = self.take_hole(Usage::Movable, size, size)?;
        self.memory.regions.note_packed(hole);
        self.untrack(hole);
        Some(hole)
    }

    /// Lists the short holes that lie within a packed region, and adds the others to `long`. A dead object may run
    /// through several regions, so those must wait until all have been swept.
    pub fn sweep_packed(&self, region: RegionIndex, long: &mut Vec<Span>) {
        let (memory, regions) = (&self.memory, self.memory.regions);
        let (span, marks) = (regions.span(region), memory.finished_marks());
        if !marks.get(span.start) {
            regions.info(region).set_overhang(0);
        }
        self.old.clear_dark_matter(memory, region);
        let mut list = FreeList { span: Span::new(span.start, 0), bytes: 0 };
        for hole in marks.runs(span, false) {
            if hole.start == span.start || hole.end == span.end || regions.is_medium(hole.len()) {
                self.list(std::mem::replace(&mut list, FreeList::whole(Span::new(hole.end, 0))));
                long.push(hole);
                continue;
            }
            // SAFETY: unmarked memory holds no valid object.
            unsafe { memory.poison(hole) };
            list.span.end = hole.end;
            match hole.len() >= regions.info(region).usage().min_hole() {
                true => list.bytes += hole.len(),
                false => self.old.add_dark_matter(memory, region, hole.len()),
            }
        }
        self.list(list);
    }

    /// Lists or frees the last of the `long` holes, which are in address order, and returns the regions freed. With
    /// `keep`, a hole that medium objects could fill keeps its empty regions.
    pub fn list_packed(&self, long: &mut Vec<Span>, keep: bool) -> usize {
        let regions = self.memory.regions;
        let Some(mut hole) = long.pop() else { return 0 };
        let usage = regions.usage_at(hole.start);
        while hole.len() < 2 * RUN * regions.size()
            && let Some(before) =
                long.pop_if(|before| before.end == hole.start && regions.usage_at(before.start) == usage)
        {
            hole.start = before.start;
        }
        // SAFETY: unmarked memory holds no valid object, and the values of the dead have been taken.
        unsafe { self.memory.poison(hole) };
        let whole = regions.whole_within(hole);
        if keep && whole != hole && whole.len() < RUN * regions.size() {
            self.packed.0.lock().holes[usage as usize].insert(hole);
            return 0;
        }
        self.free_within(&mut self.packed.0.lock().holes[usage as usize], hole)
    }

    /// Frees the regions that lie wholly in holes.
    pub fn release_packed_holes(&self) {
        let size = self.memory.regions.size();
        for holes in &mut self.packed.0.lock().holes {
            let long = Vec::from_iter(holes.by_size.range((size, Address(0))..).map(|hole| hole.1));
            for start in long {
                holes.remove(start).inspect(|&hole| _ = self.free_within(holes, hole));
            }
        }
    }

    /// Frees the whole regions of a hole that is on no list, and lists its ends.
    fn free_within(&self, holes: &mut Holes, hole: Span) -> usize {
        let (regions, whole) = (self.memory.regions, self.memory.regions.whole_within(hole));
        for end in [Span { end: whole.start, ..hole }, Span { start: whole.end, ..hole }] {
            holes.insert(end);
        }
        // SAFETY: they hold no object, and only this hole led to them.
        regions.under(whole).map(|region| unsafe { self.release(region) }).count()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn holes_merge_and_the_smallest_that_fits_is_cut() {
        let (mut holes, span) =
            (Holes::default(), |start: usize, len: usize| Span::new(Address(8 * start), 8 * len));
        [span(100, 50), span(400, 70), span(200, 40), span(150, 50)]
            .into_iter()
            .for_each(|it| holes.insert(it));
        assert_eq!((holes.bytes, holes.ends.len()), (8 * 210, 2));
        assert!(holes.best_fit(8 * 141, |_| 8 * 141).is_none());
        assert!(holes.best_fit(8 * 60, |_| 8 * 60) == Some(span(400, 60)));
        assert!(holes.best_fit(8 * 11, |_| 8 * 11) == Some(span(100, 11)));
        assert_eq!(holes.bytes, 8 * 139);
    }

    #[test]
    fn a_run_wastes_little_on_any_size() {
        let regions = Space::for_tests().memory.regions;
        for size in (regions.size() / 16..16 * regions.size()).step_by(1000) {
            let run = best_run(regions, size, RUN);
            assert!(run >= size && run % size <= run / 16, "{size} bytes in {run}");
        }
    }
}
