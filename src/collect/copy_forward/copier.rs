//! One worker of a scavenge or a partial collection.
//!
//! It copies depth-first from a stack of slots, so that an object lands beside its children. A slot is
//! pushed only if it refers into the collection set, and its referent is prefetched then.

mod containers;
mod runs;
mod tasks;

pub(super) use tasks::{Source, Task};

use super::Plan;
use super::compact_group::CompactGroup;
use crate::collect::trace::SlotRange;
use crate::collect::weak::{Discovered, Liveness};
use crate::object::{
    ADDRESS_BITS, ARRAY_HEADER, Address, Header, ObjectRef, REFERENCE_OFFSET, ReferenceObject, Slot, Special,
    TypeDescriptor, WORD,
};
use crate::space::{GROUPS, MIN_HOLE, RegionIndex, Regions, SURVIVOR, State, TENURE};
use crate::stats::ScavengerStats;
use crate::sync::Ordering;

/// Objects in one step, and the most elements that are scanned with their array.
const QUANTUM: usize = 256;

/// A slot of a copy that refers into the collection set. Only the worker that holds this uses the slot.
#[derive(Clone, Copy)]
pub(in crate::collect) struct Pending {
    /// The slot's address. The low bit says that the copy is old.
    place: usize,
    /// What it holds.
    word: usize,
}

impl Pending {
    #[inline(always)]
    fn slot(self) -> Slot {
        // SAFETY: it was made from a slot.
        unsafe { Slot::at(Address(self.place & !1)) }
    }

    #[inline(always)]
    fn is_old(self) -> bool {
        self.place & 1 != 0
    }

    #[inline(always)]
    fn target(self) -> ObjectRef {
        // SAFETY: it was made from a slot that refers to an object.
        unsafe { ObjectRef::at(Address((self.word & ADDRESS_BITS) - REFERENCE_OFFSET)) }
    }
}

pub(super) struct Copier<'a> {
    plan: &'a Plan<'a>,
    regions: Regions,
    number: u32,
    /// Other workers may be running.
    shared: bool,
    /// The region whose bias this worker holds.
    held: Option<RegionIndex>,
    /// Other workers may be claiming objects of the region last entered.
    racing: bool,
    /// The plan's, or zero once the survivor space is full, so that the rest of the copies keep to the fast path.
    tenure_age: u8,
    /// Where to prefetch, counted from an original. A long run mostly goes on through memory the way it was going.
    drift: isize,
    stack: Vec<Pending>,
    tasks: Vec<Task>,
    pub groups: [CompactGroup; GROUPS],
    /// Old slots that now refer into other regions that are tracked.
    pub old_edges: Vec<Slot>,
    /// Old slots that now refer to survivors.
    pub young_edges: Vec<Slot>,
    /// The same two for old containers, which only may.
    pub old_containers: Vec<ObjectRef>,
    pub young_containers: Vec<ObjectRef>,
    /// Objects that stay where they are.
    pub retained: Vec<ObjectRef>,
    /// Old objects that the running mark must visit.
    pub grey: Vec<ObjectRef>,
    /// Only the failures and the bytes by age: the rest comes from the groups.
    pub stats: ScavengerStats,
    /// Elements of copies that it has looked at.
    pub slots_scanned: usize,
    discovered: Discovered,
}

impl<'a> Copier<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        Self {
            plan,
            regions: plan.space.memory.regions,
            number: plan.workers.fetch_add(1, Ordering::Relaxed),
            shared: false,
            held: None,
            racing: false,
            tenure_age: plan.tenure_age,
            drift: 0,
            stack: Vec::with_capacity(1024),
            tasks: Vec::new(),
            groups: std::array::from_fn(CompactGroup::new),
            old_edges: Vec::new(),
            young_edges: Vec::new(),
            old_containers: Vec::new(),
            young_containers: Vec::new(),
            retained: Vec::new(),
            grey: Vec::new(),
            stats: ScavengerStats::default(),
            slots_scanned: 0,
            // Relaxed: the gang's lock published it.
            discovered: Discovered::new(plan.soft_cutoff, plan.watching.load(Ordering::Relaxed)),
        }
    }

    /// Comes before reading a header that this worker may then claim.
    #[inline(always)]
    fn enter(&mut self, region: RegionIndex) {
        if self.shared && self.held != Some(region) {
            self.leave();
            self.racing = !self.regions.info(region).bias.enter(self.number);
            self.held = (!self.racing).then_some(region);
        }
    }

    #[inline(always)]
    fn leave(&mut self) {
        if let Some(region) = self.held.take() {
            self.regions.info(region).bias.leave(self.number);
        }
    }

    /// Where `object`, of the collection set, is after this pause. The first worker to ask moves it.
    #[inline(always)]
    fn forward(&mut self, object: ObjectRef) -> ObjectRef {
        let region = self.regions.index_of(object.address());
        self.enter(region);
        let header = object.header();
        if let Some(word) = header.destination(object.to_word()) {
            // SAFETY: a claimed header names the object's copy or the object itself.
            return unsafe { ObjectRef::at(Address(word)) };
        }
        let size = object.size_in(header);
        let state = self.regions.state(region);
        let (young, group) = (state.any(State::YOUNG), self.group_for(header, region, state));
        if self.groups[group].cache.free.len() < size || header.grows_on_move() || state.any(State::LARGE) {
            return self.forward_slowly(object, header, size, group, young);
        }
        self.copy::<false>(object, header, size, group, young)
    }

    #[inline(always)]
    fn group_for(&self, header: Header, region: RegionIndex, state: State) -> usize {
        if !state.any(State::YOUNG) {
            self.regions.info(region).group().min(GROUPS - 1)
        } else if header.age() < self.tenure_age {
            SURVIVOR
        } else {
            TENURE
        }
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
                rare!(
                    CopiedToOtherSpace,
                    young && (group == SURVIVOR) != (header.age() < self.plan.tenure_age)
                );
                rare!(HashAppendedByCopy, header.grows_on_move());
                return match header.grows_on_move() {
                    true => self.copy::<true>(object, header, size, group, young),
                    false => self.copy::<false>(object, header, size, group, young),
                };
            }
            let stats = &mut self.stats;
            if group == SURVIVOR {
                if needed <= MIN_HOLE {
                    self.tenure_age = 0;
                }
            } else if young {
                stats.failed_tenure_count += 1;
                stats.failed_tenure_bytes += needed as u64;
                stats.failed_tenure_largest = stats.failed_tenure_largest.max(needed as u64);
            }
        }
        rare!(ScavengeBackedOut, young);
        rare!(EvacuationAborted, !young);
        self.stats.backout |= young;
        if other.is_some() {
            self.stats.failed_flip_count += 1;
            self.stats.failed_flip_bytes += needed as u64;
        }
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
            self.racing,
        );
        // SAFETY: the winner of the claim, this worker or another, writes the object there.
        let copy = unsafe { ObjectRef::at(claim.map_or_else(Address, |()| address)) };
        if claim.is_err() {
            return copy;
        }
        address.prefetch_ahead(size);
        to.cache.free.start = address + size + if GROWS { WORD } else { 0 };
        copy.set_header(if group == SURVIVOR { header.older() } else { header });
        // SAFETY: the cache had room, and nobody writes the original once it is claimed.
        unsafe {
            copy_body(object.address(), address, size);
            if GROWS {
                copy.append_hash(size, self.regions.identity_at(object.address()));
            }
        }
        self.count(object, header, group, young, 1, size);
        if self.discovered.watching {
            self.discovered.reached.push(object);
        }
        self.scan(copy, object, object.descriptor_in(header), group != SURVIVOR);
        copy
    }

    /// Counts copies of objects that had this header, and were in the region of `from`.
    #[inline(always)]
    fn count(
        &mut self,
        from: ObjectRef,
        header: Header,
        group: usize,
        young: bool,
        objects: usize,
        bytes: usize,
    ) {
        let to = &mut self.groups[group];
        let stats = if young {
            let ScavengerStats { flip_bytes_by_age, tenure_bytes_by_age, .. } = &mut self.stats;
            let by_age = if group == SURVIVOR { flip_bytes_by_age } else { tenure_bytes_by_age };
            by_age[usize::from(header.age())] += bytes as u64;
            if group != SURVIVOR && header.age() < self.plan.tenure_age {
                self.stats.failed_flip_count += objects as u64;
                self.stats.failed_flip_bytes += bytes as u64;
            }
            &mut to.stats.eden_stats
        } else {
            let birth = self.regions.info(self.regions.index_of(from.address())).birth();
            to.age_product += bytes as u128 * u128::from(self.plan.clock.saturating_sub(birth));
            &mut to.stats.non_eden_stats
        };
        stats.copied_objects += objects as u64;
        stats.copied_bytes += bytes as u64;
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
        if let Err(word) = header.claim(object.header_word(), object.to_word(), header.staying(), self.racing)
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
        self.scan(object, object, object.descriptor_in(header), old);
        object
    }

    #[inline(always)]
    fn scan(&mut self, object: ObjectRef, original: ObjectRef, descriptor: &TypeDescriptor, old: bool) {
        if descriptor.slot_array {
            self.scan_array(object, original, old);
        } else if descriptor.irregular {
            self.scan_irregular(object, descriptor, old);
        } else {
            object.visit_simple(
                descriptor,
                #[inline(always)]
                |slot| self.discover(slot, old),
            );
        }
    }

    /// For an array of nothing but slots. It reads the `original`, since the copy is still on its way to the cache.
    #[inline(never)]
    fn scan_array(&mut self, array: ObjectRef, original: ObjectRef, old: bool) {
        let len = original.len();
        if len > u64::BITS as usize {
            return self.scan_irregular(array, array.descriptor(), old);
        }
        self.slots_scanned += len;
        let flags = match (old, self.plan.shade) {
            (false, _) => State::EVACUATING,
            (true, false) => State::EVACUATING | State::TRACKED,
            (true, true) => State::EVACUATING | State::OLD,
        };
        let mut selected = self.regions.select(original.slot_elements(), flags);
        while selected != 0 {
            let offset = ARRAY_HEADER + selected.trailing_zeros() as usize * WORD;
            selected &= selected - 1;
            // SAFETY: both objects have an element there.
            let (slot, word) = unsafe { (array.slot(offset), original.slot(offset).load()) };
            self.discover_word(slot, word, old);
        }
    }

    #[inline(never)]
    fn scan_irregular(&mut self, object: ObjectRef, descriptor: &TypeDescriptor, old: bool) {
        if descriptor.special == Special::Container {
            return self.scan_container(object, old, old && self.plan.shade);
        } else if descriptor.special != Special::None {
            // SAFETY: conservative objects are never in a collection set, and the other kinds are references.
            let strong = self.discovered.add(self.regions, unsafe { ReferenceObject::new(object) });
            return strong.for_each(|slot| self.discover(slot, old));
        }
        let range = object.visit_fields(descriptor, |slot| self.discover(slot, old));
        if range.len() > QUANTUM {
            self.tasks.push(Task::Slots(SlotRange::new(Source::Copied { array: object, old }, range)));
        } else {
            self.slots_scanned += range.len();
            object.visit_elements(range, |slot| self.discover(slot, old));
        }
    }

    /// Handles a slot of an object that this worker has copied or retained.
    #[inline(always)]
    fn discover(&mut self, slot: Slot, old: bool) {
        self.discover_word(slot, slot.load(), old);
    }

    #[inline(always)]
    fn discover_word(&mut self, slot: Slot, word: usize, old: bool) {
        let Some(target) = self.regions.decode(word) else { return };
        let state = self.regions.state_at(target.address());
        if state.any(State::EVACUATING) {
            self.push(slot, word, old);
        } else if old {
            self.record(slot, target, state);
            // The copy is black, whatever colour the original had.
            if self.plan.shade && !self.plan.space.memory.next_marks().get(target.address()) {
                self.grey.push(target);
            }
        }
    }

    #[inline(always)]
    fn push(&mut self, slot: Slot, word: usize, old: bool) {
        let pending = Pending { place: slot.address().0 | usize::from(old), word };
        pending.target().address().prefetch();
        self.stack.push(pending);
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
    fn update_old(&mut self, slot: Slot) {
        if let Some((target, _)) = self.update(slot) {
            self.remember(slot, target);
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
        80..=136 => {
            part(WORD, 64);
            part(size - 64, 64);
        }
        144..=200 => {
            part(WORD, 128);
            part(size - 64, 64);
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

    fn traced_bytes(&self) -> usize {
        let stats =
            self.groups.iter().flat_map(|group| [&group.stats.eden_stats, &group.stats.non_eden_stats]);
        stats.map(|stats| (stats.copied_bytes + stats.scanned_bytes) as usize).sum()
    }
}
