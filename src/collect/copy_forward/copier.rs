//! One worker of a scavenge or a partial collection.
//!
//! It copies depth-first from a stack of slots, so that an object lands beside its children. A slot is
//! pushed only if it refers into the collection set, and its referent is prefetched then.

use std::ops::Range;

use super::Plan;
use super::compact_group::CompactGroup;
use crate::collect::mark::split_range;
use crate::collect::references::{Discovered, Liveness};
use crate::object::{
    ADDRESS_BITS, Address, Header, ObjectRef, ReferenceObject, Slot, Span, Special, TypeDescriptor, WORD,
};
use crate::space::{GROUPS, Regions, SURVIVOR, State, TENURE};
use crate::stats::ScavengerStats;
use crate::sync::Ordering;
use crate::threads::Worker;

/// Objects or slots in one step.
const QUANTUM: usize = 128;
/// How many slots ahead of the one being updated a miss is started.
const LOOKAHEAD: usize = 8;
/// How far ahead of the copies their cache is fetched.
const WRITE_AHEAD: usize = 512;
/// Slots of a list that are updated before their referents' children are. Meanwhile those arrive in the
/// cache, and they still land close to their parents.
const RUN: usize = 16;

/// A slot of a copy that refers into the collection set. The low bit says that the copy is old.
#[derive(Clone, Copy)]
pub(super) struct Pending(usize);

pub(super) enum Task {
    Stack(Vec<Pending>),
    /// Parts of the plan's lists of slots.
    Roots(Range<usize>),
    Logged(Range<usize>),
    Remembered(Range<usize>),
    /// Parts of arrays, which are `old` or else survivors. A `dirty` one is outside the collection set.
    Elements {
        array: ObjectRef,
        range: Range<usize>,
        old: bool,
        dirty: bool,
    },
    /// Word indices into a span of old slots.
    DirtySlots(Address, Range<usize>),
}

impl Task {
    /// The same kind of task on the part of the range that `cut` removes from this one.
    fn part(&mut self, cut: impl FnOnce(&mut Range<usize>) -> Option<Range<usize>>) -> Option<Self> {
        Some(match self {
            Self::Stack(_) => return None,
            Self::Roots(range) => Self::Roots(cut(range)?),
            Self::Logged(range) => Self::Logged(cut(range)?),
            Self::Remembered(range) => Self::Remembered(cut(range)?),
            &mut Self::Elements { array, ref mut range, old, dirty } => {
                Self::Elements { array, range: cut(range)?, old, dirty }
            }
            Self::DirtySlots(base, range) => Self::DirtySlots(*base, cut(range)?),
        })
    }
}

pub(super) struct Copier<'a> {
    plan: &'a Plan<'a>,
    regions: Regions,
    shared: bool,
    tenure_age: u8,
    stack: Vec<Pending>,
    tasks: Vec<Task>,
    pub groups: [CompactGroup; GROUPS],
    /// Old slots that now refer into other regions that are tracked.
    pub old_edges: Vec<Slot>,
    /// Old slots that now refer to survivors.
    pub young_edges: Vec<Slot>,
    /// Objects that stay where they are.
    pub retained: Vec<ObjectRef>,
    /// Old objects that the running mark must visit.
    pub grey: Vec<ObjectRef>,
    /// Only the failures and the bytes by age: the rest comes from the groups.
    pub stats: ScavengerStats,
    /// Elements and roots looked at.
    pub slots_scanned: usize,
    discovered: Discovered,
}

impl<'a> Copier<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        Self {
            plan,
            regions: plan.space.memory.regions,
            shared: false,
            tenure_age: plan.tenure_age,
            stack: Vec::with_capacity(1024),
            tasks: Vec::new(),
            groups: std::array::from_fn(CompactGroup::new),
            old_edges: Vec::new(),
            young_edges: Vec::new(),
            retained: Vec::new(),
            grey: Vec::new(),
            stats: ScavengerStats::default(),
            slots_scanned: 0,
            // Relaxed: the gang's lock published it.
            discovered: Discovered::new(plan.soft_age, plan.watching.load(Ordering::Relaxed)),
        }
    }

    /// Where `object`, of the collection set, is after this pause. The first worker to ask moves it.
    #[inline(always)]
    fn forward(&mut self, object: ObjectRef) -> ObjectRef {
        let header = object.header();
        if let Some(word) = header.destination(object.to_word()) {
            // SAFETY: a claimed header names the object's copy or the object itself.
            return unsafe { ObjectRef::at(Address(word)) };
        }
        let size = object.size_in(header);
        let region = self.regions.index_of(object.address());
        let state = self.regions.state(region);
        let young = state.any(State::YOUNG);
        let group = if !young {
            self.regions.info(region).group().min(GROUPS - 1)
        } else if header.age() < self.tenure_age {
            SURVIVOR
        } else {
            TENURE
        };
        if self.groups[group].cache.free.len() < size || header.grows_on_move() || state.any(State::LARGE) {
            return self.forward_slowly(object, header, size, group, young);
        }
        self.copy::<false>(object, header, size, group, young)
    }

    #[inline(never)]
    fn forward_slowly(
        &mut self,
        object: ObjectRef,
        header: Header,
        size: usize,
        group: usize,
        young: bool,
    ) -> ObjectRef {
        let home = if young { TENURE } else { group };
        if self.regions.state_at(object.address()).any(State::LARGE) {
            return self.retain(object, header, home, young);
        }
        let needed = size + if header.grows_on_move() { WORD } else { 0 };
        let other = (young && self.plan.may_flip).then_some(SURVIVOR + TENURE - group.min(TENURE));
        for group in std::iter::once(group).chain(other) {
            if self.groups[group].make_room(self.plan, needed) {
                rare!(CopiedToOtherSpace, young && (group == SURVIVOR) != (header.age() < self.tenure_age));
                rare!(HashAppendedByCopy, header.grows_on_move());
                return match header.grows_on_move() {
                    true => self.copy::<true>(object, header, size, group, young),
                    false => self.copy::<false>(object, header, size, group, young),
                };
            }
            let stats = &mut self.stats;
            if group == SURVIVOR {
                stats.failed_flip_count += 1;
                stats.failed_flip_bytes += needed as u64;
            } else if young {
                stats.failed_tenure_count += 1;
                stats.failed_tenure_bytes += needed as u64;
                stats.failed_tenure_largest = stats.failed_tenure_largest.max(needed as u64);
            }
        }
        rare!(ScavengeBackedOut, young);
        rare!(EvacuationAborted, !young);
        self.stats.backout |= young;
        self.groups[home].stats.failed_copied_objects += 1;
        self.groups[home].stats.failed_copied_bytes += needed as u64;
        self.retain(object, header, home, young)
    }

    /// The group's cache has room for `size` bytes, and for a hash word if the object `GROWS`.
    #[inline(always)]
    fn copy<const GROWS: bool>(
        &mut self,
        object: ObjectRef,
        header: Header,
        size: usize,
        group: usize,
        young: bool,
    ) -> ObjectRef {
        let to = &mut self.groups[group];
        let address = to.cache.free.start;
        let claim = header.claim(
            object.header_word(),
            object.to_word(),
            Header::forwarded_to(address.0),
            self.shared,
        );
        // SAFETY: the winner of the claim, this worker or another, writes the object there.
        let copy = unsafe { ObjectRef::at(claim.map_or_else(Address, |()| address)) };
        if claim.is_err() {
            return copy;
        }
        (address + WRITE_AHEAD).prefetch();
        to.cache.free.start = address + size + if GROWS { WORD } else { 0 };
        copy.set_header(if group == SURVIVOR { header.older() } else { header });
        // SAFETY: the cache had room, and nobody writes the original once it is claimed.
        unsafe {
            copy_body(object.address(), address, size);
            if GROWS {
                copy.append_hash(size, object.address());
            }
        }
        let stats = if young {
            let ScavengerStats { flip_bytes_by_age, tenure_bytes_by_age, .. } = &mut self.stats;
            let by_age = if group == SURVIVOR { flip_bytes_by_age } else { tenure_bytes_by_age };
            by_age[usize::from(header.age())] += size as u64;
            &mut to.stats.eden_stats
        } else {
            let birth = self.regions.info(self.regions.index_of(object.address())).birth();
            to.age_product += size as u128 * u128::from(self.plan.clock.saturating_sub(birth));
            &mut to.stats.non_eden_stats
        };
        stats.copied_objects += 1;
        stats.copied_bytes += size as u64;
        if self.discovered.watching {
            self.discovered.reached.push(object);
        }
        self.scan(copy, object.descriptor_in(header), group != SURVIVOR);
        copy
    }

    pub fn pin(&mut self, object: ObjectRef) {
        if object.destination().is_none() {
            let young = self.regions.state_at(object.address()).any(State::YOUNG);
            let group = if young {
                TENURE
            } else {
                self.regions.info(self.regions.index_of(object.address())).group()
            };
            self.retain(object, object.header(), group, young);
        }
    }

    /// Leaves the object where it is. Nothing that was already copied has to be undone.
    #[cold]
    fn retain(&mut self, object: ObjectRef, header: Header, group: usize, young: bool) -> ObjectRef {
        if let Err(word) = header.claim(object.header_word(), object.to_word(), header.staying(), self.shared)
        {
            // SAFETY: a claimed header names the object's copy or the object itself.
            return unsafe { ObjectRef::at(Address(word)) };
        }
        self.retained.push(object);
        if self.discovered.watching {
            self.discovered.reached.push(object);
        }
        let old = !self.regions.state_at(object.address()).stays_young();
        let group = if old { group } else { SURVIVOR };
        let (stats, size) = (&mut self.groups[group].stats, object.size_in(header) as u64);
        let stats = if young { &mut stats.eden_stats } else { &mut stats.non_eden_stats };
        stats.live_objects += 1;
        stats.live_bytes += size;
        stats.scanned_objects += 1;
        stats.scanned_bytes += size;
        self.scan(object, object.descriptor_in(header), old);
        object
    }

    #[inline(always)]
    fn scan(&mut self, object: ObjectRef, descriptor: &TypeDescriptor, old: bool) {
        if descriptor.irregular {
            self.scan_irregular(object, descriptor, old);
        } else {
            object.visit_simple(descriptor, |slot| self.discover(slot, old));
        }
    }

    #[inline(never)]
    fn scan_irregular(&mut self, object: ObjectRef, descriptor: &TypeDescriptor, old: bool) {
        if descriptor.special != Special::None {
            // SAFETY: conservative objects are never in a collection set, and the other kinds are references.
            let strong = self.discovered.add(self.regions, unsafe { ReferenceObject::new(object) });
            return strong.for_each(|slot| self.discover(slot, old));
        }
        let range = object.visit_fields(descriptor, |slot| self.discover(slot, old));
        if range.len() > QUANTUM {
            self.tasks.push(Task::Elements { array: object, range, old, dirty: false });
        } else {
            self.slots_scanned += range.len();
            object.visit_elements(range, |slot| self.discover(slot, old));
        }
    }

    /// Handles a slot of an object that this worker has copied or retained.
    #[inline(always)]
    fn discover(&mut self, slot: Slot, old: bool) {
        let Some(target) = self.regions.decode(slot.load()) else { return };
        let state = self.regions.state_at(target.address());
        if state.any(State::EVACUATING) {
            target.address().prefetch();
            self.stack.push(Pending(slot.address().0 | usize::from(old)));
        } else if old {
            self.record(slot, target, state);
            // The copy is black, whatever colour the original had.
            if self.plan.shade && !self.plan.space.memory.next_marks().get(target.address()) {
                self.grey.push(target);
            }
        }
    }

    #[inline(always)]
    fn record(&mut self, slot: Slot, target: ObjectRef, state: State) {
        if state.any(State::TRACKED) && !self.regions.in_same_region(slot.address(), target.address()) {
            self.old_edges.push(slot);
        }
    }

    /// Notes an old slot whose referent is settled.
    #[inline(always)]
    fn remember(&mut self, slot: Slot, target: ObjectRef) {
        let state = self.regions.state_at(target.address());
        if state.stays_young() {
            self.young_edges.push(slot);
        } else {
            self.record(slot, target, state);
        }
    }

    /// Updates a slot outside the collection set, which another worker may be updating too. Returns its
    /// referent, and whether that was in the collection set.
    #[inline(always)]
    fn update(&mut self, slot: Slot) -> Option<(ObjectRef, bool)> {
        let word = slot.load();
        let target = self.regions.decode(word)?;
        if !self.regions.state_at(target.address()).any(State::EVACUATING) {
            return Some((target, false));
        }
        let moved = self.forward(target);
        slot.redirect(word, moved);
        Some((moved, true))
    }

    #[inline(never)]
    pub fn update_old(&mut self, slot: Slot) {
        if let Some((target, _)) = self.update(slot) {
            self.remember(slot, target);
        }
    }

    /// Before each entry of a list: starts the two misses that lie between a later one and its referent.
    #[inline(always)]
    fn look_ahead(&mut self, slots: &[Slot], index: usize) {
        if index.is_multiple_of(RUN) {
            self.drain_stack(2 * RUN);
        }
        if let Some(far) = slots.get(index + 2 * LOOKAHEAD) {
            far.address().prefetch();
            Address(slots[index + LOOKAHEAD].load() & ADDRESS_BITS).prefetch();
        }
    }

    #[inline(never)]
    fn drain_stack(&mut self, most: usize) {
        for _ in 0..most {
            let Some(Pending(bits)) = self.stack.pop() else { return };
            // SAFETY: `discover` pushed a slot that refers to an object, and only this worker has it.
            let (slot, word, target) = unsafe {
                let slot = Slot::at(Address(bits & !1));
                let word = slot.load();
                (slot, word, ObjectRef::at(Address(word & ADDRESS_BITS)))
            };
            let moved = self.forward(target);
            slot.redirect(word, moved);
            if bits & 1 != 0 {
                self.remember(slot, moved);
            }
        }
    }

    fn run(&mut self, task: Task) {
        let plan = self.plan;
        match task {
            Task::Stack(stack) => self.stack.extend(stack),
            Task::Roots(range) => {
                self.slots_scanned += range.len();
                for index in range {
                    self.look_ahead(&plan.roots, index);
                    self.update(plan.roots[index]);
                }
            }
            Task::Logged(range) => {
                for index in range {
                    self.look_ahead(&plan.logged, index);
                    let slot = plan.logged[index];
                    // A holder in the collection set is scanned if it turns out to be alive.
                    if !self.regions.state_at(slot.address()).any(State::EVACUATING) {
                        self.update_old(slot);
                    }
                }
            }
            Task::Remembered(range) => {
                for index in range {
                    self.look_ahead(&plan.remembered, index);
                    let slot = plan.remembered[index];
                    if let Some((target, true)) = self.update(slot) {
                        self.remember(slot, target);
                    }
                }
            }
            Task::Elements { array, range, dirty: true, .. } => {
                array.visit_elements(range, |slot| self.update_old(slot))
            }
            Task::Elements { array, range, old, .. } => {
                self.slots_scanned += range.len();
                array.visit_elements(range, |slot| self.discover(slot, old));
                // So that the elements' referents are laid out in the order of the elements.
                self.stack.reverse();
            }
            Task::DirtySlots(base, range) => {
                let span = Span::new(base + range.start * WORD, range.len() * WORD);
                // SAFETY: it is part of a logged span of slots.
                unsafe { span.slots() }.for_each(|slot| self.update_old(slot));
            }
        }
    }
}

/// Copies all of an object but its header.
///
/// # Safety
/// Both places hold `size` bytes, and do not overlap.
#[inline(always)]
unsafe fn copy_body(from: Address, to: Address, size: usize) {
    // SAFETY: each arm stays within the `size` bytes.
    let part = |offset: usize, len: usize| unsafe {
        std::ptr::copy_nonoverlapping((from + offset).as_ptr::<u8>(), (to + offset).as_ptr::<u8>(), len);
    };
    // Most objects are small, and two moves that may overlap cost less than a call.
    match size {
        24..=40 => {
            part(WORD, 16);
            part(size - 16, 16);
        }
        48..=72 => {
            part(WORD, 32);
            part(size - 32, 32);
        }
        16 => part(WORD, WORD),
        _ => part(WORD, size - WORD),
    }
}

impl Liveness for Copier<'_> {
    fn survivor(&self, object: ObjectRef) -> Option<ObjectRef> {
        if self.regions.state_at(object.address()).any(State::EVACUATING) {
            object.destination()
        } else {
            Some(object)
        }
    }

    fn keep(&mut self, holder: Option<ObjectRef>, slot: Slot) {
        let old = holder.is_some_and(|holder| !self.regions.state_at(holder.address()).stays_young());
        // A soft reference's slot may have been updated already.
        let target = self.regions.decode(slot.load());
        if target.is_none_or(|target| self.regions.state_at(target.address()) != State::YOUNG) {
            self.discover(slot, old);
        }
    }

    fn reach(&mut self, object: ObjectRef) {
        self.forward(object);
    }

    fn discovered(&mut self) -> &mut Discovered {
        &mut self.discovered
    }
}

impl Worker for Copier<'_> {
    type Task = Task;
    const PHASE: &'static str = "copy";

    fn accept(&mut self, task: Task) {
        self.tasks.push(task);
    }

    fn step(&mut self) -> bool {
        if self.stack.is_empty() {
            let Some(top) = self.tasks.last_mut() else { return false };
            let front = top.part(|range| {
                let middle = range.start + QUANTUM;
                (middle < range.end).then(|| std::mem::replace(&mut range.start, middle)..middle)
            });
            let task = front.or_else(|| self.tasks.pop()).expect("there is a task");
            self.run(task);
        }
        self.drain_stack(QUANTUM);
        true
    }

    fn split(&mut self) -> Option<Task> {
        if let Some(half) =
            self.tasks.first_mut().and_then(|task| task.part(|range| split_range(range, QUANTUM)))
        {
            return Some(half);
        }
        if self.tasks.len() > 1 || (self.tasks.len() == 1 && !self.stack.is_empty()) {
            return Some(self.tasks.swap_remove(0));
        }
        // The bottom of the stack is nearest the roots, so it leads to the most work.
        let half = self.stack.len() / 2;
        (half > 1).then(|| Task::Stack(self.stack.drain(..half).collect()))
    }

    fn set_shared(&mut self, shared: bool) {
        self.shared = shared;
    }
}
