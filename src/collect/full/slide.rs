//! Sliding compaction, around whatever may not move.
//!
//! Regions are dealt into lanes that compact independently. A first pass plans each lane. After it, any
//! object's new address follows from side tables alone, so a second pass can move objects and update their
//! slots in one go:
//!
//! - the new mark map has a bit for each live word;
//! - the old mark map gets a bit for each object that grows by a hash word;
//! - the log bits' word for each block holds where the block's live words go, or zero if they stay.
//!
//! The objects that start in one block move together, since the block has one base. None moves up, and nothing is
//! written that does not change.

use std::collections::{HashSet, VecDeque};

use crate::object::{Address, ObjectRef, Slot, Span, Special, WORD};
use crate::space::{BLOCK, Bitmap, Memory, RegionIndex, Regions, State};
use crate::sync::Ordering;

/// What the planned regions will hold.
#[derive(Default)]
pub(super) struct Layout {
    /// Runs of objects.
    pub filled: Vec<Span>,
    /// The objects that make their regions packed.
    pub packed: Vec<Span>,
}

impl Layout {
    fn add(&mut self, regions: Regions, object: Span, is_large: bool) {
        match self.filled.last_mut() {
            Some(last) if last.end == object.start => last.end = object.end,
            _ => self.filled.push(object),
        }
        if is_large || !regions.in_same_region(object.start, Address(object.end.0 - WORD)) {
            rare!(CompactedAcrossRegions, !is_large);
            self.packed.push(object);
        }
    }
}

/// The parts of a lane that objects can still be moved to, in address order. The last has the objects being planned.
#[derive(Default)]
struct Room(VecDeque<Span>);

impl Room {
    /// Adds whatever of `region` it has not had yet.
    fn extend(&mut self, region: Span) {
        match self.0.back_mut() {
            Some(last) if last.end >= region.start => last.end = last.end.max(region.end),
            _ => self.0.push_back(region),
        }
    }

    fn keep_out(&mut self, fixed: Span) {
        let last = self.0.back_mut().expect("its region has been added");
        let after = Span { start: fixed.end, end: std::mem::replace(&mut last.end, fixed.start) };
        self.0.push_back(after);
    }

    /// The lowest place for `bytes` of objects that are at `from`. The first `whole` bytes must lie in one region.
    fn find(&mut self, regions: Regions, from: Address, bytes: usize, whole: usize) -> &mut Address {
        loop {
            let (is_last, first) = (self.0.len() == 1, &mut self.0[0]);
            if is_last && regions.in_same_region(first.start, from) {
                break;
            }
            if !regions.in_same_region(first.start, first.start + (whole - WORD)) {
                first.start = Address(first.start.0.next_multiple_of(regions.size())).min(first.end);
            }
            if is_last || first.len() >= bytes {
                break;
            }
            self.0.pop_front();
        }
        &mut self.0[0].start
    }
}

/// The plan of a compaction.
#[derive(Clone, Copy)]
pub(super) struct Slide<'a> {
    regions: Regions,
    live: Bitmap,
    grows: Bitmap,
    bases: Bitmap,
    /// The blocks in which pinned objects start.
    pinned: &'a HashSet<usize>,
    packs: bool,
}

impl<'a> Slide<'a> {
    /// With `packs`, any medium object may be laid across the end of a region. Otherwise only a packed one may.
    pub fn new(memory: &Memory, pinned: &'a HashSet<usize>, packs: bool) -> Self {
        let (live, grows, bases) = (memory.next_marks(), memory.finished_marks(), memory.log_bits);
        Self { regions: memory.regions, live, grows, bases, pinned, packs }
    }

    /// Where a live object goes.
    #[inline]
    pub fn destination(self, object: ObjectRef) -> ObjectRef {
        let from = object.address();
        if !self.regions.state_at(from).any(State::EVACUATING) {
            return object;
        }
        // Relaxed: the end of the planning job published it.
        match Address(self.bases.word(from).load(Ordering::Relaxed) as usize) {
            Address(0) => object,
            // SAFETY: the second pass puts the object there.
            base => unsafe {
                ObjectRef::at(base + self.live.bytes_before(from) + self.grows.bytes_before(from))
            },
        }
    }

    #[inline]
    pub fn update(self, slot: Slot) {
        let word = slot.load();
        if let Some(target) = self.regions.decode(word)
            && let moved = self.destination(target)
            && moved != target
        {
            slot.redirect(word, moved);
        }
    }

    /// The live objects that start in a region. Each one's size is read before it is yielded, so it may then be moved.
    fn objects(self, region: RegionIndex) -> impl Iterator<Item = ObjectRef> {
        // SAFETY: live objects tile each marked run, and a move overwrites only those already passed.
        self.live.runs(self.regions.own_span(region), true).flat_map(|run| unsafe { run.objects() })
    }

    pub fn plan(self, lane: &[RegionIndex]) -> Layout {
        let (mut room, mut layout, mut block) = (Room::default(), Layout::default(), Vec::new());
        for &region in lane {
            room.extend(self.regions.span(region));
            let mut objects = self.objects(region).peekable();
            while let Some(&first) = objects.peek() {
                block.clear();
                block.extend(std::iter::from_fn(|| {
                    objects.next_if(|next| next.to_word() / BLOCK == first.to_word() / BLOCK)
                }));
                self.plan_block(&block, &mut room, &mut layout);
            }
        }
        layout
    }

    fn plan_block(self, block: &[ObjectRef], room: &mut Room, layout: &mut Layout) {
        let (regions, from, last) = (self.regions, block[0].address(), block[block.len() - 1].span());
        let (info, base) = (regions.info(regions.index_of(from)), self.bases.word(from));
        let is_large = info.is_packed() && last.len() > regions.max_small();
        if info.is_packed() {
            regions.under(last).for_each(|region| room.extend(regions.span(region)));
        }
        let is_pinned = !self.pinned.is_empty() && self.pinned.contains(&(from.0 / BLOCK));
        if is_large || is_pinned || info.is_anchored() {
            rare!(CompactedAroundPins, is_pinned);
            // Relaxed: see `destination`.
            base.store(0, Ordering::Relaxed);
            room.keep_out(Span { start: from, end: last.end });
            return block.iter().for_each(|it| layout.add(regions, it.span(), is_large && it.span() == last));
        }
        let most: usize = block.iter().map(|object| object.size() + growth(*object)).sum();
        let may_cross = (self.packs || info.is_packed()) && regions.is_medium(last.len());
        let to = room.find(regions, from, most, if may_cross { most - last.len() + WORD } else { most });
        // Relaxed: see `destination`.
        base.store((to.0 - self.live.bytes_before(from)) as u64, Ordering::Relaxed);
        for &object in block {
            // An object that moves goes at least a word down, so growing cannot reach the next.
            let grows = *to != object.address() && growth(object) != 0;
            if grows {
                rare!(HashAppendedByCompaction);
                self.grows.set(object.address());
            }
            let placed = Span::new(*to, object.size() + usize::from(grows) * WORD);
            layout.add(regions, placed, false);
            *to = placed.end;
        }
    }

    pub fn slide(self, lane: &[RegionIndex]) {
        let mut slots = Vec::new();
        for object in lane.iter().flat_map(|&region| self.objects(region)) {
            let (moved, size) = (self.destination(object), object.size());
            if moved != object {
                // SAFETY: the plan gave the object this room, which holds only dead or already moved ones.
                unsafe {
                    std::ptr::copy(object.as_ptr(0), moved.as_ptr(0), size);
                    if self.grows.get(object.address()) {
                        moved.append_hash(size, self.regions.identity_at(object.address()));
                    }
                }
            }
            #[cfg(hosted)]
            moved.note_full_collection(self.regions.state_at(object.address()).any(State::YOUNG));
            if moved.descriptor().special == Special::Container {
                // Its trace callback may hold shared references to the slots, so they are written after it.
                moved.visit_slots(|slot| slots.push(slot));
                slots.drain(..).for_each(|slot| self.update(slot));
            } else {
                moved.visit_slots(|slot| self.update(slot));
            }
        }
    }
}

fn growth(object: ObjectRef) -> usize {
    if object.header().grows_on_move() { WORD } else { 0 }
}
