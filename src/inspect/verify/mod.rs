//! `COPPICE_VERIFY`: the heap's invariants, checked before and after each pause. A fault aborts.

mod mistakes;

use std::collections::{HashMap, HashSet};

use crate::collect::{Collector, CyclePhase, Pause, RootScope};
use crate::object::{Address, HOSTED, ObjectRef, Slot, Span, Special, WORD};
use crate::space::{BLOCK, RegionIndex, Regions, RememberedSlot, State};

struct Verifier<'a> {
    gc: &'a Collector,
    regions: Regions,
    /// An address on the stack, above the frames of all callbacks.
    frame: usize,
    /// A bit for the first word of each valid object.
    starts: Vec<u64>,
    logged: HashSet<Slot>,
    /// Slots written in bulk.
    dirty: HashSet<Slot>,
    /// The containers that the next pause will read.
    containers: HashSet<ObjectRef>,
    /// The finished side's sets. `None` while unscanned memory leaves them incomplete.
    remembered: Option<HashMap<RegionIndex, HashSet<RememberedSlot>>>,
}

pub(crate) fn verify(pause: &Pause<'_>) {
    let gc = pause.gc;
    let (space, memory, regions) = (&gc.space, &gc.space.memory, gc.space.memory.regions);
    let in_use: Vec<_> = memory.regions_with(State::YOUNG | State::OLD).collect();
    let mut verifier = Verifier::new(gc, (&raw const in_use).addr());
    verifier.check_regions(&in_use);
    for &region in &in_use {
        space.objects_in(region).for_each(|object| verifier.add_object(region, object));
    }
    let ambiguous = &mut *gc.diagnostics.ambiguous_words.lock();
    let before = std::mem::take(ambiguous);
    for object in in_use.iter().flat_map(|&region| space.objects_in(region)) {
        let old = regions.state_at(object.address()).any(State::OLD);
        object.visit_slots(|slot| verifier.check_slot(object, slot, old));
        if object.descriptor().special == Special::Conservative {
            verifier.check_ambiguous(object, &before, ambiguous);
        }
    }
    gc.roots.for_each_slot(|slot| verifier.check_reported(slot, &"a root source or range"));
    for object in gc.weak.sources.objects(regions) {
        assert!(verifier.is_valid(object), "a weak source holds {object:?}, which is not a valid object");
    }

    if let Some(part) = gc.roots.find_unannounced(space) {
        panic!(
            "part {part} of a tracked range or a parted root source has changed, and that was not announced"
        );
    }
    // A host gives its roots by value.
    let identity = |slot: Slot| if HOSTED { slot.load() } else { slot.address().0 };
    let young = pause.world.gather_roots(RootScope::Young, &[]);
    let young_roots: HashSet<_> = young.slots.iter().copied().map(identity).collect();
    let roots = pause.world.gather_roots(RootScope::All, &[]);
    for &slot in &roots.slots[..roots.slots.len() - roots.pinned.slots().count()] {
        if let Some((target, state)) = verifier.referent(slot, &"a root") {
            assert!(
                state.any(State::OLD) || young_roots.contains(&identity(slot)),
                "a scavenge would miss the root of {target:?}"
            );
        }
    }
    gc.weak.watches.verify(regions, |object, well_filed| {
        // Until its region is swept, a dead object still waits to be dropped.
        let dead =
            gc.mark.phase() == CyclePhase::Sweeping && regions.state_at(object.address()).any(State::OLD);
        assert!(well_filed && (verifier.is_valid(object) || dead), "the watch of {object:?} is stale");
    });
    gc.mark.grey_roots(regions).slots().for_each(|slot| {
        let old = verifier.referent(slot, &"the mark stack").is_some_and(|(_, state)| state.any(State::OLD));
        assert!(old, "a grey object is not old");
    });
}

impl<'a> Verifier<'a> {
    fn new(gc: &'a Collector, frame: usize) -> Self {
        let (space, memory) = (&gc.space, &gc.space.memory);
        let (regions, side) = (memory.regions, memory.finished_side());
        let (mut dirty, mut logged, mut containers) = (HashSet::new(), HashSet::new(), HashSet::new());
        gc.remembered.log.inspect(|log| {
            log.containers
                .iter()
                .for_each(|&it| assert!(containers.insert(it), "a container is logged twice"));
            log.ranges.iter().for_each(|range| range.visit(|slot| _ = dirty.insert(slot)));
            // SAFETY: objects tile each run.
            let born_old = log.born_old.iter().flat_map(|run| unsafe { run.objects() });
            for object in born_old {
                object.visit_slots(|slot| _ = dirty.insert(slot));
                if object.descriptor().special == Special::Conservative {
                    // SAFETY: they are the object's own words.
                    dirty.extend(unsafe { object.ambiguous_words().slots() });
                }
            }
            log.slots.iter().for_each(|&slot| assert!(logged.insert(slot), "a slot is logged twice"));
        });
        let set =
            |region| (region, space.remembered.inspect(side, region, |set| set.iter().copied().collect()));
        let is_complete = gc.remembered.backlog.is_empty();
        #[cfg(hosted)]
        let is_complete = is_complete && !gc.remembered.ranks.is_empty();
        let remembered = is_complete.then(|| memory.regions_with(State::tracked(side)).map(set).collect());
        let starts = vec![0; memory.all_regions().count() * regions.size() / BLOCK];
        Self { gc, regions, frame, starts, logged, dirty, containers, remembered }
    }

    fn check_regions(&self, in_use: &[RegionIndex]) {
        let (space, memory, regions) = (&self.gc.space, &self.gc.space.memory, self.regions);
        let mut nursery = space.nursery.regions();
        nursery.sort_unstable();
        assert!(nursery.into_iter().eq(memory.regions_with(State::YOUNG)), "the nursery's list is wrong");
        let bytes: usize = in_use.iter().map(|&region| regions.extent(region).len()).sum();
        // A thread outside the heap may be preparing regions for a large object.
        assert!(bytes <= memory.used(), "{bytes} bytes hold objects, but {} are counted", memory.used());
        for &region in in_use {
            let (state, span) = (regions.state(region), regions.span(region));
            assert!(!state.any(State::EVACUATING | State::PINNED), "{region:?} is still in a collection set");
            let is_clear = |map: crate::space::Bitmap| map.find(span, true) == span.end;
            assert!(
                !state.any(State::YOUNG) || memory.bitmaps().into_iter().all(is_clear),
                "young {region:?} has bits set"
            );
            let idle = self.gc.mark.phase() == CyclePhase::Idle;
            assert!(!idle || is_clear(memory.next_marks()), "{region:?} has stale mark bits");
        }
    }

    fn bit(&self, address: Address) -> (usize, u64) {
        let word = (address - self.regions.base()) / WORD;
        (word / 64, 1 << (word % 64))
    }

    fn add_object(&mut self, region: RegionIndex, object: ObjectRef) {
        let (span, state) = (object.span(), self.regions.state(region));
        assert!(object.destination().is_none(), "{object:?} is still forwarded");
        for later in self.regions.under(span).skip(self.regions.extent(region).len() / self.regions.size()) {
            let overhang = (span.end - self.regions.span(later).start).min(self.regions.size());
            let packed =
                self.regions.info(region).is_packed() && self.regions.info(later).overhang() == overhang;
            assert!(packed, "{object:?} overruns its region");
        }
        let marks = self.gc.space.memory.finished_marks();
        let marked = if state.is_old_small() { span } else { Span::new(span.start, 0) };
        assert!(marks.find(marked, false) == marked.end, "{object:?} is partly in a hole");
        let (word, mask) = self.bit(span.start);
        self.starts[word] |= mask;
        if HOSTED && state.is_old_small() {
            let rest = Span { start: span.start + WORD, ..span };
            assert!(
                self.gc.space.memory.log_bits.find(rest, false) == rest.end,
                "{object:?} has a false start"
            );
        }
    }

    fn is_valid(&self, object: ObjectRef) -> bool {
        let (word, mask) = self.bit(object.address());
        self.starts.get(word).is_some_and(|bits| bits & mask != 0)
    }

    /// What the slot refers to, which must be a valid object.
    fn referent(&self, slot: Slot, holder: &dyn std::fmt::Debug) -> Option<(ObjectRef, State)> {
        let target = self.regions.decode(slot.load())?;
        let valid = self.is_valid(target);
        let state = self.regions.state_at(target.address());
        assert!(
            valid || !self.is_interior(target),
            "{slot:?} of {holder:?} points into the middle of an object, and a slot must hold the start of one"
        );
        assert!(
            valid,
            "{slot:?} of {holder:?} refers to {target:?}, which is not a valid object ({state:?})"
        );
        Some((target, state))
    }

    fn check_slot(&self, object: ObjectRef, slot: Slot, old: bool) {
        let holder = (object.descriptor().name(), object);
        self.check_reported(slot, &holder);
        self.check_is_within(object, slot);
        let referent = self.referent(slot, &holder);
        if !old {
            return;
        }
        let (log_bits, whole) =
            (self.gc.space.memory.log_bits, object.descriptor().special == Special::Container);
        let (armed, entry) = match whole {
            true => (log_bits.is_clean(object), RememberedSlot::whole(self.regions, object)),
            false => (log_bits.is_armed(slot), RememberedSlot::new(self.regions, slot)),
        };
        let listed = !armed
            && match whole {
                true => self.containers.contains(&object),
                false => self.gc.remembered.log.has_overflowed() || self.logged.contains(&slot),
            };
        assert!(armed || listed, "{slot:?} of {holder:?} is disarmed but not logged");
        let Some((target, state)) = referent else { return };
        #[cfg(not(hosted))]
        let pending = || listed || self.dirty.contains(&slot);
        #[cfg(hosted)]
        let pending = || {
            let [from, to] =
                [slot.address(), target.address()].map(|at| self.regions.rank(self.regions.index_of(at)));
            // SAFETY: this is a pause.
            (state.any(State::OLD) && from <= to) || unsafe { self.gc.space.has_dirty_card(slot) }
        };
        assert!(
            state.any(State::OLD) || pending(),
            "{slot:?} of {holder:?} refers to young {target:?} unlogged: it was stored without the barrier"
        );
        if state.any(State::tracked(self.gc.space.memory.finished_side()))
            && !self.regions.in_same_region(entry.address(self.regions), target.address())
            && let Some(remembered) = &self.remembered
        {
            let set = &remembered[&self.regions.index_of(target.address())];
            let known = set.contains(&entry) || pending();
            assert!(known, "{slot:?} of {holder:?} is missing from the remembered set for {target:?}");
        }
    }
}
