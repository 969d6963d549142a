//! The full collection: mark, then slide every small object down. It needs no free region.
//!
//! Regions are dealt into lanes that compact independently. A first pass plans each lane. After it, any
//! object's new address follows from side tables alone, so a second pass can move objects and update their
//! slots in one go:
//!
//! - the new mark map has a bit for each live word;
//! - the old mark map gets a bit for each object that grows by a hash word;
//! - the log bits' word for each block holds where the block's live words go.

use super::mark::{Grey, Marker};
use super::{Pause, RootScope};
use crate::object::{Address, ObjectRef, Slot, Span, WORD};
use crate::space::{BLOCK, Bitmap, FreeList, MIN_RECYCLED, RegionIndex, Regions, Space, State};
use crate::sync::{Mutex, Ordering};
use crate::threads::{Crew, Worker};

/// A lane ends in a partly filled region, so each gets enough regions to make that negligible.
const MIN_LANE: usize = 128;

/// The plan of a compaction.
#[derive(Clone, Copy)]
pub(super) struct Slide {
    regions: Regions,
    live: Bitmap,
    grows: Bitmap,
    bases: Bitmap,
}

impl Slide {
    pub fn is_live(self, object: ObjectRef) -> bool {
        self.live.get(object.address())
    }

    /// Where a live object goes.
    #[inline]
    pub fn destination(self, object: ObjectRef) -> ObjectRef {
        let from = object.address();
        if !self.regions.state_at(from).any(State::EVACUATING) {
            return object;
        }
        // Relaxed: the end of the planning job published it.
        let base = Address(self.bases.word(from).load(Ordering::Relaxed) as usize);
        // SAFETY: the second pass puts the object there.
        unsafe { ObjectRef::at(base + self.live.bytes_before(from) + self.grows.bytes_before(from)) }
    }

    #[inline]
    fn update(self, slot: Slot) {
        if let Some(target) = self.regions.decode(slot.load()) {
            slot.store(self.destination(target).to_word());
        }
    }

    /// A region's live objects. Each one's size is read before it is yielded, so it may then be moved.
    fn objects(self, region: RegionIndex) -> impl Iterator<Item = ObjectRef> {
        // SAFETY: live objects tile each marked run, and a move overwrites only those already passed.
        self.live.runs(self.regions.span(region), true).flat_map(|run| unsafe { run.objects() })
    }

    /// Plans a lane, and returns how full each of its regions will be.
    fn plan(self, lane: &[RegionIndex]) -> Vec<Span> {
        let mut filled = vec![Span::new(self.regions.span(lane[0]).start, 0)];
        let mut block = Vec::new();
        for &region in lane {
            let mut objects = self.objects(region).peekable();
            // The objects that start in one block move together, since the block has one base.
            while let Some(&first) = objects.peek() {
                block.clear();
                block.extend(std::iter::from_fn(|| {
                    objects.next_if(|next| next.to_word() / BLOCK == first.to_word() / BLOCK)
                }));
                let most: usize = block.iter().map(|object| object.size() + growth(*object)).sum();
                let into = filled.len() - 1;
                if lane[into] != region && filled[into].len() + most > self.regions.size() {
                    filled.push(Span::new(self.regions.span(lane[into + 1]).start, 0));
                }
                let to = &mut filled.last_mut().expect("never empty").end;
                let base = to.0 - self.live.bytes_before(first.address());
                // Relaxed: see `destination`.
                self.bases.word(first.address()).store(base as u64, Ordering::Relaxed);
                for &object in &block {
                    // An object that moves goes at least a word down, so growing cannot reach the next.
                    let grows = *to != object.address() && growth(object) != 0;
                    if grows {
                        self.grows.set(object.address());
                    }
                    *to += object.size() + usize::from(grows) * WORD;
                }
            }
        }
        filled
    }

    fn slide(self, lane: &[RegionIndex]) {
        for object in lane.iter().flat_map(|&region| self.objects(region)) {
            let (moved, size) = (self.destination(object), object.size());
            if moved != object {
                // SAFETY: the plan gave the object this room, which holds only dead or already moved ones.
                unsafe {
                    std::ptr::copy(object.as_ptr(0), moved.as_ptr(0), size);
                    if self.grows.get(object.address()) {
                        moved.append_hash(size, object.address());
                    }
                }
            }
            moved.visit_slots(|slot| self.update(slot));
        }
    }
}

fn growth(object: ObjectRef) -> usize {
    if object.header().grows_on_move() { WORD } else { 0 }
}

pub(super) fn collect_full(pause: &mut Pause<'_>) {
    let gc = pause.gc;
    let (space, memory, regions) = (&gc.space, &gc.space.memory, gc.space.memory.regions);
    gc.cycle.abandon();
    gc.log.take(memory);
    gc.meters.restart();
    space.old.reset();
    space.nursery.flip();
    let in_use: Vec<_> = memory.regions_with(State::OLD | State::YOUNG).collect();
    gc.gang.for_each(in_use.len(), |index| space.clear_tables(in_use[index]));

    let mut roots = gc.roots.gather(pause, RootScope::All);
    // Updating a slot twice would move its referent twice.
    roots.sort_unstable();
    roots.dedup();
    let make = || Marker::full(space);
    let mut crew = Crew::new(&gc.gang, &make);
    crew.leader.accept(Grey::Objects(roots.iter().filter_map(|slot| regions.decode(slot.load())).collect()));
    crew.drain();
    let markers: Vec<_> = crew.into_workers().collect();
    pause.stats.workers = markers.len();
    let (work, bytes) =
        markers.iter().fold((0, 0), |(work, bytes), marker| (work + marker.work, bytes + marker.bytes));

    let _span = tracing::debug_span!("compact").entered();
    let slide =
        Slide { regions, live: memory.next_marks(), grows: memory.finished_marks(), bases: memory.log_bits };
    let (large, small): (Vec<_>, Vec<_>) =
        in_use.iter().partition(|&&region| regions.state(region).any(State::LARGE));
    small.iter().for_each(|&region| regions.add_flags(region, State::EVACUATING));
    // Dealt in turn, so that all lanes fill the bottom of the heap.
    let count = (small.len() / MIN_LANE).clamp(1, gc.gang.size()).min(small.len());
    let lanes: Vec<Vec<_>> =
        (0..count).map(|lane| small.iter().copied().skip(lane).step_by(count).collect()).collect();
    let filled = Mutex::new(Vec::new());
    gc.gang.for_each(count, |lane| {
        let planned = slide.plan(&lanes[lane]);
        filled.lock().extend(planned);
    });
    gc.lifecycle.before_slide(gc, slide);

    // SAFETY: a large region starts with its object.
    let large_object = |region| unsafe { ObjectRef::at(regions.span(region).start) };
    let (large, dead): (Vec<_>, Vec<_>) =
        large.into_iter().partition(|&region| slide.is_live(large_object(region)));
    gc.gang.for_each(count + large.len(), |job| match lanes.get(job) {
        Some(lane) => slide.slide(lane),
        None => large_object(large[job - count]).visit_slots(|slot| slide.update(slot)),
    });
    roots.iter().for_each(|&slot| slide.update(slot));

    for &region in small.iter().chain(&large) {
        space.clear_tables(region);
    }
    for region in large {
        regions.set_state(region, State::OLD | State::LARGE);
        memory.log_bits.fill_blocks(regions.extent(region), true);
        memory.finished_marks().set(regions.span(region).start);
    }
    for filled in filled.into_inner().into_iter().filter(|filled| !filled.is_empty()) {
        settle(space, filled, gc.meters.clock());
    }
    for region in small.into_iter().filter(|&region| regions.state(region).any(State::EVACUATING)).chain(dead)
    {
        // SAFETY: whatever lived there has moved, and every reference to it has been updated.
        unsafe { space.release(region) };
    }
    gc.roots.age(regions);
    gc.policy.lock().after_full(work, bytes, gc.external.outstanding());
}

/// Makes an old region of one whose front is `filled`.
fn settle(space: &Space, filled: Span, clock: u64) {
    let (memory, regions) = (&space.memory, space.memory.regions);
    let region = regions.index_of(filled.start);
    if regions.state(region).any(State::YOUNG) {
        regions.info(region).add_objects(filled.len(), clock);
    }
    regions.set_state(region, State::OLD);
    memory.finished_marks().fill(filled, true);
    memory.log_bits.fill(filled, true);
    let usable = space.measure_holes(region).usable;
    space
        .old
        .recycle((usable >= MIN_RECYCLED).then(|| FreeList { span: regions.span(region), bytes: usable }));
}
