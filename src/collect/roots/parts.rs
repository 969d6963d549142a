//! Roots that a pause reads only where they have changed: root stacks, tracked ranges and parted sources.
//!
//! Their slots are cut into *parts*, and the owner says which it changes.
//!
//! ```text
//!                      the owner changes it
//!      absent, settled --------------------> changed <---.
//!             ^   |                             | a scavenge | the owner changes it
//!             |   '-- a partial collection -.   v        |
//!             '------------------------------- quiet ----'
//!        a scavenge, if it refers to nothing young
//! ```
//!
//! Every pause reads the changed and quiet parts, which are *listed*. As a part settles, its references are copied
//! into a *shadow*. A mark reads the shadows, in slices, so it never touches the owner's memory and no store needs a
//! barrier. A shadow that is dropped before the mark has read it is greyed, which keeps the snapshot whole.
//!
//! For each region with a remembered set, the settled parts that refer into it are its *referrers*. A partial
//! collection lists those again.

use std::cell::UnsafeCell;
use std::ops::Range;

use super::outside::{PartedRootSource, RangeCell};
use super::release::Release;
use super::stacks::Stack;
use super::{Snapshot, is_dead};
use crate::collect::trace::{hold_region, points_to_young};
use crate::heap_id::HeapId;
use crate::object::{Slot, Tracer, WORD};
use crate::space::{RegionIndex, Side, Space, State};
use crate::sync::{Arc, Mutex};

/// Slots in a part of a stack or a range.
pub(crate) const PART: usize = 256;
/// No owner has more parts.
pub(crate) const MAX_PARTS: usize = 1 << 28;
/// What reading a part costs beside its slots, counted in slots.
pub(crate) const PART_OVERHEAD: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
enum PartState {
    Absent,
    Settled,
    Quiet,
    Changed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PartId {
    owner: u32,
    part: u32,
}

pub(crate) enum Slots {
    Stack(Stack),
    Range(RangeCell),
    Source(Arc<dyn PartedRootSource>),
}

/// What a handle shares with the heap.
pub(crate) struct PartedCell {
    pub heap: HeapId,
    pub slots: Slots,
    pub(super) release: Release,
    index: u32,
    states: UnsafeCell<Vec<PartState>>,
    /// Held for `change` where several threads may share the handle.
    pub changing: Mutex<()>,
}

// SAFETY: `states` is used by one thread in the heap at a time, or by the thread that has stopped the world.
unsafe impl Sync for PartedCell {}

impl PartedCell {
    /// Whether `change` would do nothing.
    ///
    /// # Safety
    /// As for [`Self::change`].
    #[inline(always)]
    pub unsafe fn has_changed(&self, parts: Range<usize>) -> bool {
        // SAFETY: the caller's promise.
        let states = unsafe { &*self.states.get() }.get(parts);
        states
            .is_some_and(|states| states.iter().fold(true, |all, &state| all & (state == PartState::Changed)))
    }

    /// Notes that `parts` change, and adds those that were not listed to `listed`.
    ///
    /// # Safety
    /// The caller is in the heap. It has the handle to itself, or holds `changing`.
    pub unsafe fn change(&self, parts: Range<usize>, listed: &mut Vec<PartId>) {
        assert!(parts.end <= MAX_PARTS, "roots have at most {MAX_PARTS} parts");
        // SAFETY: the caller's promise.
        let states = unsafe { &mut *self.states.get() };
        states.resize(states.len().max(parts.end), PartState::Absent);
        for part in parts {
            if matches!(
                std::mem::replace(&mut states[part], PartState::Changed),
                PartState::Absent | PartState::Settled
            ) {
                listed.push(PartId { owner: self.index, part: part as u32 });
            }
        }
    }

    pub(super) fn is_conservative(&self) -> bool {
        matches!(self.slots, Slots::Range(RangeCell { conservative: true, .. }))
    }

    /// Only while the world is stopped.
    fn visit(&self, part: usize, mut visit: impl FnMut(Slot)) {
        match &self.slots {
            Slots::Stack(stack) => stack.slots(part * PART..(part + 1) * PART).for_each(visit),
            Slots::Range(range) => {
                let mut words = *range.words.lock();
                words.take_front(part * PART * WORD);
                // SAFETY: whoever attached the range vouches for it.
                unsafe { words.take_front(PART * WORD).slots() }.for_each(visit);
            }
            Slots::Source(source) => source.trace_part(part, &mut Tracer::new(&mut visit)),
        }
    }
}

#[derive(Default)]
struct Shadow {
    words: Box<[usize]>,
    /// The mark that has read it, or has no need to.
    mark: u64,
}

struct Owner {
    cell: Arc<PartedCell>,
    shadows: Vec<Shadow>,
}

impl Owner {
    /// # Safety
    /// The world is stopped, and no other result of this call is in use.
    #[expect(clippy::mut_from_ref)]
    unsafe fn states(&self) -> &mut [PartState] {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.cell.states.get() }
    }

    /// Only a stack's roots end with its handle.
    fn is_dead(&self) -> bool {
        matches!(self.cell.slots, Slots::Stack(_)) && is_dead(&self.cell)
    }

    /// Whether it is dead, and was so before the running mark began.
    fn is_gone(&self, mark: Option<u64>) -> bool {
        self.is_dead() && !self.cell.release.is_since(mark)
    }

    /// Drops a part's shadow, into `snapshot` if `mark` still needs it. Returns its length.
    fn retire(&mut self, part: usize, mark: Option<u64>, snapshot: &mut Snapshot) -> usize {
        let shadow = self.shadows.get_mut(part).map(std::mem::take).unwrap_or_default();
        if mark.is_some_and(|mark| mark != shadow.mark) && !self.is_gone(mark) {
            rare!(ShadowGreyed, !shadow.words.is_empty());
            snapshot.add(&shadow.words, self.cell.is_conservative());
        }
        shadow.words.len()
    }
}

#[derive(Default)]
struct Referrers {
    parts: Vec<PartId>,
    /// What reading them costs, in slots.
    slots: usize,
}

/// The methods that take a `mark` want the running one's number, if there is one.
#[derive(Default)]
pub(super) struct Parts {
    owners: Vec<Option<Owner>>,
    vacant: Vec<u32>,
    /// An entry may have outlived its owner. It then names some other part or none, which does no harm.
    listed: Vec<PartId>,
    /// For each side of the remembered sets, by region.
    referrers: [Vec<Referrers>; 2],
    /// The next owner and part for the running mark, and the next owner to check for death.
    unmarked: (usize, usize),
    unchecked: usize,
    shadow_words: usize,
}

impl Parts {
    /// Each new owner pays for finding two dead ones.
    pub fn add(
        &mut self,
        heap: HeapId,
        slots: Slots,
        mark: Option<u64>,
        snapshot: &mut Snapshot,
    ) -> Arc<PartedCell> {
        for _ in 0..self.owners.len().min(2) {
            self.unchecked = (self.unchecked + 1) % self.owners.len();
            if self.owners[self.unchecked].as_ref().is_some_and(Owner::is_dead) {
                self.remove_at(self.unchecked, mark, snapshot);
            }
        }
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.owners.push(None);
            u32::try_from(self.owners.len() - 1).expect("a heap has under 2^32 stacks")
        });
        let (release, states, changing) = Default::default();
        let cell = Arc::new(PartedCell { heap, slots, release, index, states, changing });
        self.owners[index as usize] = Some(Owner { cell: Arc::clone(&cell), shadows: Vec::new() });
        cell
    }

    pub fn remove(&mut self, cell: &PartedCell, mark: Option<u64>, snapshot: &mut Snapshot) {
        self.remove_at(cell.index as usize, mark, snapshot);
    }

    fn remove_at(&mut self, index: usize, mark: Option<u64>, snapshot: &mut Snapshot) {
        let mut owner = self.owners[index].take().expect("an owner is removed once");
        self.shadow_words -=
            (0..owner.shadows.len()).map(|part| owner.retire(part, mark, snapshot)).sum::<usize>();
        self.vacant.push(index as u32);
    }

    /// Lists parts that have changed, or that must be read although they have `settled`. The world is stopped.
    pub fn list(
        &mut self,
        parts: impl Iterator<Item = PartId>,
        settled: bool,
        mark: Option<u64>,
        snapshot: &mut Snapshot,
    ) {
        for id in parts {
            let Some(owner) = &mut self.owners[id.owner as usize] else { continue };
            // SAFETY: the world is stopped.
            match unsafe { owner.states() }.get_mut(id.part as usize) {
                Some(state @ PartState::Settled) if settled => *state = PartState::Quiet,
                Some(PartState::Changed) if !settled => {}
                _ => continue,
            }
            self.shadow_words -= owner.retire(id.part as usize, mark, snapshot);
            self.listed.push(id);
        }
    }

    pub fn list_referrers(
        &mut self,
        side: Side,
        region: RegionIndex,
        mark: Option<u64>,
        snapshot: &mut Snapshot,
    ) {
        let referrers =
            self.referrers[side.index()].get_mut(region.get()).map(std::mem::take).unwrap_or_default();
        rare!(PartsListedAgain, !referrers.parts.is_empty());
        self.list(referrers.parts.into_iter(), true, mark, snapshot);
    }

    /// For a full collection, which no mark runs beside.
    pub fn list_all(&mut self) {
        for index in 0..self.owners.len() {
            let Some(owner) = &self.owners[index] else { continue };
            // SAFETY: the world is stopped.
            let count = unsafe { owner.states() }.len() as u32;
            let parts = (0..count).map(|part| PartId { owner: index as u32, part });
            match owner.is_dead() {
                true => self.remove_at(index, None, &mut Snapshot::default()),
                false => self.list(parts, true, None, &mut Snapshot::default()),
            }
        }
        self.referrers = Default::default();
    }

    /// What a partial collection would read to evacuate the region, in slots.
    pub fn referrer_slots(&self, side: Side, region: RegionIndex) -> usize {
        self.referrers[side.index()].get(region.get()).map_or(0, |referrers| referrers.slots)
    }

    /// Visits the listed parts, or `all`. The world is stopped.
    pub fn visit<V>(
        &self,
        all: bool,
        visitor: &mut V,
        begin: impl Fn(&mut V, &Arc<PartedCell>),
        slot: impl Fn(&mut V, Slot, bool),
    ) {
        let mut visit = |owner: &Owner, parts: Range<usize>| {
            begin(visitor, &owner.cell);
            let conservative = owner.cell.is_conservative();
            for part in parts {
                // SAFETY: the world is stopped.
                if unsafe { owner.states() }.get(part).is_some_and(|&state| state != PartState::Absent) {
                    owner.cell.visit(part, |found| slot(visitor, found, conservative));
                }
            }
        };
        if all {
            // SAFETY: the world is stopped.
            return self.live().for_each(|owner| visit(owner, 0..unsafe { owner.states() }.len()));
        }
        for &PartId { owner, part } in &self.listed {
            let owner = self.owners[owner as usize].as_ref().filter(|owner| !owner.is_dead());
            owner.inspect(|owner| visit(owner, part as usize..part as usize + 1));
        }
    }

    fn live(&self) -> impl Iterator<Item = &Owner> {
        self.owners.iter().flatten().filter(|owner| !owner.is_dead())
    }

    /// Takes each listed part a step toward settling, after a pause has moved its objects.
    pub fn age(&mut self, space: &Space, mark: Option<u64>) {
        let (mut listed, mut words) = (std::mem::take(&mut self.listed), Vec::new());
        listed.retain(|&id| {
            let Some(owner) = self.owners[id.owner as usize].as_mut().filter(|owner| !owner.is_dead()) else {
                return false;
            };
            let part = id.part as usize;
            // SAFETY: the world is stopped.
            let Some(state) = unsafe { owner.states() }.get_mut(part) else { return false };
            match state {
                PartState::Absent | PartState::Settled => return false,
                PartState::Changed => *state = PartState::Quiet,
                PartState::Quiet if read(space, &owner.cell, part, &mut words) => {}
                PartState::Quiet => {
                    *state = PartState::Settled;
                    owner.shadows.resize_with(owner.shadows.len().max(part + 1), Shadow::default);
                    owner.shadows[part] = Shadow { words: words.as_slice().into(), mark: mark.unwrap_or(0) };
                    self.shadow_words += words.len();
                    let (finished, conservative) =
                        (space.memory.finished_side(), owner.cell.is_conservative());
                    for side in [Some(finished), mark.map(|_| finished.other())].into_iter().flatten() {
                        file(space, side, &mut self.referrers[side.index()], id, &words, conservative);
                    }
                    return false;
                }
            }
            true
        });
        listed.shrink_to(4 * listed.len().max(PART));
        self.listed = listed;
    }

    pub fn start_mark(&mut self, side: Side) {
        (self.unmarked, self.referrers[side.index()]) = Default::default();
    }

    /// Adds about `budget` slots of shadows that the mark has not read to `snapshot`. Returns whether more are left.
    pub fn mark_some(
        &mut self,
        space: &Space,
        mark: u64,
        mut budget: usize,
        snapshot: &mut Snapshot,
    ) -> bool {
        let side = space.memory.finished_side().other();
        while budget != 0 && self.unmarked.0 < self.owners.len() {
            let (index, part) = self.unmarked;
            budget = budget.saturating_sub(PART_OVERHEAD);
            self.unmarked = (index + 1, 0);
            let Some(owner) = &mut self.owners[index] else { continue };
            if owner.is_gone(Some(mark)) {
                self.remove_at(index, Some(mark), snapshot);
            } else if let Some(shadow) = owner.shadows.get_mut(part) {
                self.unmarked = (index, part + 1);
                if std::mem::replace(&mut shadow.mark, mark) != mark {
                    let (id, conservative) =
                        (PartId { owner: index as u32, part: part as u32 }, owner.cell.is_conservative());
                    file(space, side, &mut self.referrers[side.index()], id, &shadow.words, conservative);
                    snapshot.add(&shadow.words, conservative);
                    budget = budget.saturating_sub(shadow.words.len());
                }
            }
        }
        self.unmarked.0 < self.owners.len()
    }

    /// Whether a stack has been dropped, among the first `most`.
    pub fn any_dropped(&self, most: usize) -> bool {
        self.owners.iter().take(most).flatten().any(Owner::is_dead)
    }

    pub fn bytes(&self) -> usize {
        let referrers = self.referrers.iter().flatten().map(|referrers| referrers.parts.capacity());
        let cells = (self.owners.len() - self.vacant.len()) * (size_of::<PartedCell>() + size_of::<Shadow>());
        (self.shadow_words + referrers.sum::<usize>() + self.listed.capacity()) * WORD
            + cells
            + self.owners.capacity() * size_of::<Owner>()
    }

    /// A settled part that has changed although its owner did not say so. The world is stopped.
    pub fn find_unannounced(&self, space: &Space) -> Option<usize> {
        let mut words = Vec::new();
        self.live().find_map(|owner| {
            // SAFETY: the world is stopped.
            let states = unsafe { owner.states() };
            let parts = match &owner.cell.slots {
                Slots::Range(range) => range.words.lock().len().div_ceil(PART * WORD),
                _ => states.len(),
            };
            (0..parts).find(|&part| {
                let is_known = match states.get(part) {
                    Some(PartState::Absent) | None => !matches!(owner.cell.slots, Slots::Source(_)),
                    state => state == Some(&PartState::Settled),
                };
                is_known && {
                    read(space, &owner.cell, part, &mut words);
                    *words != *owner.shadows.get(part).map_or(&[][..], |shadow| &shadow.words)
                }
            })
        })
    }
}

/// Sets `words` to those of a part that lead into the heap, and returns whether any leads into the nursery.
fn read(space: &Space, cell: &PartedCell, part: usize, words: &mut Vec<usize>) -> bool {
    let (regions, conservative, mut young) = (space.memory.regions, cell.is_conservative(), false);
    words.clear();
    cell.visit(part, |slot| {
        if conservative {
            words.extend(regions.contain(slot.load()).map(|_| slot.load()));
            young |= points_to_young(space, slot);
        } else if let Some(object) = regions.decode(slot.load()) {
            words.push(object.to_word());
            young |= regions.state_at(object.address()).any(State::YOUNG);
        }
    });
    young
}

/// Makes a part a referrer of each region that its shadow leads into, and that is tracked on `side`.
fn file(
    space: &Space,
    side: Side,
    referrers: &mut Vec<Referrers>,
    id: PartId,
    words: &[usize],
    conservative: bool,
) {
    let regions = space.memory.regions;
    if conservative {
        return words.iter().for_each(|&word| hold_region(space, word));
    }
    for region in words.iter().map(|&word| regions.index_of(crate::object::Address(word))) {
        if !regions.state(region).any(State::tracked(side)) {
            continue;
        }
        referrers.resize_with(referrers.len().max(region.get() + 1), Referrers::default);
        let known = &mut referrers[region.get()];
        if known.parts.last() != Some(&id) {
            known.parts.push(id);
            known.slots += words.len() + PART_OVERHEAD;
        }
        // Reading twice as many slots as the region has words would outweigh evacuating it.
        if known.slots > 2 * regions.size() / WORD {
            *known = Referrers::default();
            space.remembered.take(regions, side, region);
        }
    }
}
