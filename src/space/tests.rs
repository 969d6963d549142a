//! Seeded property tests: each structure against a plain model.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::object::{Address, Slot, WORD};

const REGION: usize = 32 << 10;

fn words(space: &Space, words: std::ops::Range<usize>) -> Span {
    Span::new(space.dummy(words.start).address(), words.len() * WORD)
}

/// Spans that have been handed out, by their starts.
#[derive(Default)]
struct Claims(BTreeMap<Address, Address>);

impl Claims {
    #[track_caller]
    fn add(&mut self, span: Span) {
        let before = self.0.range(..span.end).next_back();
        assert!(before.is_none_or(|(_, &end)| end <= span.start), "{span:?} overlaps {before:?}");
        self.0.insert(span.start, span.end);
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|(&start, &end)| end - start).sum()
    }
}

#[test]
fn a_bitmap_agrees_with_a_vector_of_flags() {
    const LEN: usize = 64 * 12;
    let (space, mut rng, mut model) = (Space::for_tests(), Rng::with_seed(1), [false; LEN]);
    let map = space.memory.next_marks();
    for _ in 0..20_000 {
        // Often at a word's edge, and often within one word.
        let start = if rng.bool() { rng.usize(..LEN) } else { (rng.usize(..LEN) | 63) - rng.usize(..2) * 63 };
        let longest = if rng.bool() { 65 } else { LEN };
        let (bits, value) = (start..LEN.min(start + rng.usize(..=longest)), rng.bool());
        let span = words(&space, bits.clone());
        match rng.u8(..6) {
            0 => {
                map.fill(span, value);
                model[bits].fill(value);
            }
            1 => {
                map.set_span(span);
                model[bits].fill(true);
            }
            2 => {
                let blocks = start / 64 * 64..bits.end.next_multiple_of(64);
                map.fill_blocks(words(&space, blocks.clone()), false);
                model[blocks].fill(false);
            }
            3 => {
                let was_clear = if value { map.test_and_set(span.start) } else { map.set_alone(span.start) };
                assert_eq!(was_clear, !std::mem::replace(&mut model[start], true));
            }
            _ => {
                let first = bits.clone().find(|&bit| model[bit] == value).unwrap_or(bits.end);
                assert_eq!(map.find(span, value), space.dummy(first).address());
                let wanted: Vec<_> = bits.filter(|&bit| model[bit] == value).collect();
                let runs =
                    wanted.chunk_by(|a, b| a + 1 == *b).map(|run| words(&space, run[0]..run[0] + run.len()));
                assert!(map.runs(span, value).eq(runs));
                let before = model[start / 64 * 64..start].iter().filter(|&&set| set).count();
                assert_eq!(map.bytes_before(span.start), before * WORD);
            }
        }
        assert!((0..LEN).all(|bit| map.get(space.dummy(bit).address()) == model[bit]));
    }
}

#[test]
fn an_object_set_agrees_with_a_sorted_set() {
    let (space, mut rng) = (Space::for_tests(), Rng::with_seed(2));
    // On each side of the sizes at which the tree gains a level.
    for len in [1, 64, 65, 4096, 4097, 1 << 18, (1 << 18) + 1] {
        let (mut set, mut model) = (ObjectSet::within(words(&space, 0..len)).unwrap(), BTreeSet::new());
        for step in 0..6000 {
            let object =
                space.dummy(if rng.bool() { rng.usize(..len) } else { len - 1 - rng.usize(..len.min(70)) });
            assert_eq!((set.contains(object), set.is_empty()), (model.contains(&object), model.is_empty()));
            if step == 3000 {
                set.clear();
                model.clear();
            } else if rng.u8(..5) < 2 {
                assert_eq!(set.pop(), model.pop_first());
            } else {
                set.insert(object);
                model.insert(object);
            }
        }
        #[cfg(feature = "diagnostics")]
        {
            let numbered = NumberedSet::new(set).unwrap();
            assert!(numbered.count == model.len() && numbered.iter().eq(model.iter().copied()));
            assert!(model.iter().enumerate().all(|(number, &it)| numbered.number_of(it) == Some(number)));
        }
    }
}

#[test]
fn the_nursery_and_the_compact_groups_share_out_the_limit() {
    let (space, mut rng, mut claims) = (Space::for_tests(), Rng::with_seed(3), Claims::default());
    let (memory, regions) = (&space.memory, space.memory.regions);
    let (mut users, mut old_bytes) = (BTreeMap::new(), 0);
    while memory.free() != 0 {
        let (group, min) = (rng.usize(..GROUPS), WORD * rng.usize(1..600));
        let max = min + WORD * rng.usize(..600);
        let span = match group {
            SURVIVOR => space.nursery.take(memory, min, max).unwrap(),
            _ => space.old.reserve(memory, group, min, max).unwrap().span,
        };
        assert!(
            (min..=max).contains(&span.len())
                && regions.in_same_region(span.start, span.start + (span.len() - 1))
        );
        assert_eq!(*users.entry(regions.index_of(span.start)).or_insert(group), group);
        old_bytes += if group == SURVIVOR { 0 } else { span.len() };
        claims.add(span);
    }
    // What is left of an old region is still open, on a free list, or dark matter.
    for group in TENURE..GROUPS {
        space.old.reserve(memory, group, WORD, REGION).inspect(|rest| old_bytes += rest.span.len());
    }
    let (holes, before) = (space.old.hole_bytes(), claims.bytes());
    std::iter::from_fn(|| space.old.take_free_list()).for_each(|list| claims.add(list.span));
    assert_eq!((claims.bytes() - before, space.old.hole_bytes()), (holes, 0));
    assert_eq!(old_bytes + holes + space.old.dark_matter(), memory.regions_with(State::OLD).count() * REGION);
}

/// An old region with objects and holes of random sizes. Returns the holes.
fn riddle(space: &Space, rng: &mut Rng, usage: Usage, claims: &mut Claims) -> (RegionIndex, Vec<Span>) {
    let region = space.memory.take_region(State::OLD, 0).unwrap();
    space.memory.regions.info(region).set_usage(usage);
    let (mut rest, mut holes, longest) = (space.memory.regions.span(region), Vec::new(), rng.usize(2..100));
    while !rest.is_empty() {
        holes.push(rest.take_front(WORD * rng.usize(1..longest)));
        let object = rest.take_front(WORD * rng.usize(1..100));
        if !object.is_empty() {
            space.memory.finished_marks().set_span(object);
            claims.add(object);
        }
    }
    (region, holes)
}

#[test]
fn every_hole_is_on_a_free_list_or_dark_matter() {
    let (space, mut rng) = (Space::for_tests(), Rng::with_seed(4));
    let (mut total, mut listed) = (0, 0);
    for _ in 0..100 {
        let (region, holes) = riddle(&space, &mut rng, Usage::Movable, &mut Claims::default());
        let sum = |least| holes.iter().map(|hole| hole.len()).filter(|&len| len >= least).sum::<usize>();
        let measured = space.measure_holes(region);
        assert_eq!((measured.total, measured.usable), (sum(0), sum(MIN_HOLE)));
        space.list_holes(region, measured.usable);
        total += measured.total;
        listed += if measured.usable >= MIN_RECYCLED { measured.usable } else { 0 };
        assert_eq!((space.old.hole_bytes(), space.old.dark_matter()), (listed, total - listed));
    }
}

#[test]
fn unmovable_objects_fill_holes_of_their_own_kind_and_overlap_nothing() {
    let (space, mut rng, mut claims) = (Space::for_tests(), Rng::with_seed(5), Claims::default());
    let (memory, usages) = (&space.memory, [Usage::Unmovable, Usage::Conservative]);
    for index in 0..64 {
        let (region, _) = riddle(&space, &mut rng, usages[index % 2], &mut claims);
        space.list_holes(region, space.measure_holes(region).usable);
    }
    let mut in_holes = 0;
    loop {
        let (usage, size) = (usages[rng.usize(..2)], WORD * rng.usize(1..40));
        let Some(span) = space.take_hole(usage, size, size) else { break };
        assert!(span.len() == size && memory.regions.in_same_region(span.start, span.start + (size - 1)));
        assert_eq!(memory.regions.usage_at(span.start), usage);
        claims.add(span);
        in_holes += usize::from(memory.regions.index_of(span.start).get() < 64);
    }
    assert!(memory.free() == 0 && in_holes > 500, "{in_holes} went into holes");
}

#[test]
fn a_remembered_set_is_complete_or_its_region_is_untracked() {
    const REGIONS: usize = 12;
    let (mut rng, mut kept, mut dropped) = (Rng::with_seed(6), 0, 0);
    for budget in [0, 1 << 10, 16 << 10, 1 << 20] {
        let space = Space::for_tests();
        let (memory, regions, side) = (&space.memory, space.memory.regions, space.memory.finished_side());
        let all: Vec<_> = (0..REGIONS).map(|_| memory.take_region(State::OLD, 0).unwrap()).collect();
        space.remembered.track(regions, side, &all[1..], budget);
        let mut model = vec![Vec::new(); REGIONS];
        let mut recorder = Recorder::new(&space.remembered, memory, true, false);
        for _ in 0..8000 {
            // SAFETY: it is a word of a region that nothing else uses.
            let slot = unsafe { Slot::at(space.dummy(rng.usize(..REGIONS * REGION / WORD)).address()) };
            // The low regions are popular.
            let spread = rng.usize(1..=REGIONS);
            let target = space.dummy(rng.usize(..spread * REGION / WORD));
            slot.store(target.to_word());
            recorder.record_current(slot);
            if !regions.in_same_region(slot.address(), target.address()) {
                model[regions.index_of(target.address()).get()].push(slot);
            }
        }
        drop(recorder);
        // One set may grow by half after the budget is used up.
        assert!(space.remembered.bytes() <= budget + REGION / 8);

        let evacuated = all[rng.usize(..REGIONS)];
        regions.info(evacuated).reincarnate();
        for (&region, mut expected) in all.iter().zip(model) {
            let tracked = regions.state(region).any(State::tracked(side));
            expected.retain(|slot| tracked && regions.index_of(slot.address()) != evacuated);
            let entries = space.remembered.take(regions, side, region);
            assert_eq!(Vec::from_iter(entries.iter().filter_map(|entry| entry.get(regions))), expected);
            *if tracked { &mut kept } else { &mut dropped } += 1;
        }
        assert_eq!(space.remembered.bytes(), 0);
    }
    assert!(kept > REGIONS / 2 && dropped > REGIONS / 2);
}
