//! The region table: what each equal part of the reservation is used for.

use super::{Bias, MIN_HOLE};
use crate::object::{Address, HOSTED, ObjectRef, REFERENCE_OFFSET, Slot, Span, Tagging, WORD};
use crate::sync::{AtomicU8, AtomicU32, AtomicU64, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RegionIndex(pub u32);

impl RegionIndex {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline(always)]
    pub fn get(self) -> usize {
        self.0 as usize
    }
}

/// One of the two mark maps, with the remembered sets that the same mark built. They swap roles as a
/// mark ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Side(pub bool);

impl Side {
    pub fn other(self) -> Self {
        Self(!self.0)
    }

    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// A region's byte in the table: a set of flags, all clear when it is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct State(u8);

impl State {
    pub const FREE: Self = Self(0);
    pub const YOUNG: Self = Self(1);
    pub const OLD: Self = Self(2);
    /// With `YOUNG` or `OLD`: one large object starts here.
    pub const LARGE: Self = Self(4);
    /// A large object goes on here.
    pub const TAIL: Self = Self(8);
    /// In the collection set of the current pause.
    pub const EVACUATING: Self = Self(16);
    /// In the collection set, but it has pinned objects, and whatever stays in it stays young.
    pub const PINNED: Self = Self(32);

    /// Tracked on either side.
    pub const TRACKED: Self = Self(64 | 128);

    pub(super) fn bits(self) -> u8 {
        self.0
    }

    /// References into the region are recorded in this side's remembered set.
    pub fn tracked(side: Side) -> Self {
        Self(64 << side.index())
    }

    #[inline(always)]
    pub fn any(self, flags: Self) -> bool {
        self.0 & flags.0 != 0
    }

    /// Whether an object that is here now, and is not about to be copied, is young after the pause.
    #[inline(always)]
    pub fn stays_young(self) -> bool {
        self.any(Self::YOUNG) && (!self.any(Self::EVACUATING) || self.any(Self::PINNED))
    }

    /// An old region of small objects.
    pub fn is_old_small(self) -> bool {
        self.any(Self::OLD) && !self.any(Self::LARGE)
    }
}

impl std::ops::BitOr for State {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What kind of objects a region holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Usage {
    Movable,
    Unmovable,
    /// Unmovable too. Being apart is what lets the barrier tell an ambiguous word by its address.
    Conservative,
}

impl Usage {
    /// The shortest hole that is reused. Where nothing is ever compacted, every hole counts.
    pub fn min_hole(self) -> usize {
        if self == Self::Movable { MIN_HOLE } else { 2 * WORD }
    }
}

/// The rest of what is known of a region. All zeros is valid, so untouched entries cost no memory.
// Every access is relaxed: a region has one writer at a time, and changes hands under a lock or at a
// safepoint.
#[repr(C)]
pub(crate) struct RegionInfo {
    /// The allocation clock when its objects were born, averaged by size.
    birth: AtomicU64,
    /// The bytes behind that average. For a large object, the bytes that it was rounded up by.
    filled: AtomicU32,
    /// Bytes that are free but too small to reuse before the next sweep.
    dark_matter: AtomicU32,
    /// Counts evacuations, which is what makes remembered slots within the region stale.
    incarnation: AtomicU32,
    /// Counts the times that it has been emptied of objects whose identities are their addresses.
    uses: AtomicU32,
    /// For a large object's first region, its number of regions; for a tail, the first region; for a packed one, its
    /// overhang.
    link: AtomicU32,
    /// Which worker may forward its objects without atomics, while it is in a collection set.
    pub bias: Bias,
    /// Whether the running probe has found an object in it.
    probed: AtomicU8,
    /// Its compact group, while it is in a collection set.
    group: AtomicU8,
    usage: AtomicU8,
    /// Zero, [`PACKED`] or [`ANCHORED`].
    packing: AtomicU8,
}

const PACKED: u8 = 1;
/// Packed and movable, but it has been given an unmovable object.
const ANCHORED: u8 = 3;

impl RegionInfo {
    #[inline]
    pub fn birth(&self) -> u64 {
        self.birth.load(Ordering::Relaxed)
    }

    /// Averages in `bytes` of objects born at `birth`.
    pub fn add_objects(&self, bytes: usize, birth: u64) {
        let before = u128::from(self.filled.load(Ordering::Relaxed));
        let total = before + bytes as u128;
        let sum = before * u128::from(self.birth()) + bytes as u128 * u128::from(birth);
        self.birth.store((sum / total.max(1)) as u64, Ordering::Relaxed);
        self.set_filled(total as usize);
    }

    pub fn set_filled(&self, bytes: usize) {
        self.filled.store(bytes as u32, Ordering::Relaxed);
    }

    pub(super) fn filled(&self) -> usize {
        self.filled.load(Ordering::Relaxed) as usize
    }

    /// Whether it may hold a large object, or part of an object that lies in its neighbour too.
    #[inline]
    pub fn is_packed(&self) -> bool {
        self.packing.load(Ordering::Relaxed) != 0
    }

    /// With `false`, it also has no overhang.
    pub fn set_packed(&self, packed: bool) {
        if packed {
            self.packing.fetch_or(PACKED, Ordering::Relaxed);
        } else {
            self.packing.store(0, Ordering::Relaxed);
            self.set_overhang(0);
        }
    }

    pub fn is_anchored(&self) -> bool {
        self.packing.load(Ordering::Relaxed) == ANCHORED
    }

    pub fn set_anchored(&self) {
        self.packing.store(ANCHORED, Ordering::Relaxed);
    }

    /// The bytes at its start that belong to an object of an earlier region. After that object's death it is stale
    /// until the sweep, which does no harm, since nothing else starts there.
    pub fn overhang(&self) -> usize {
        if self.is_packed() { self.link.load(Ordering::Relaxed) as usize } else { 0 }
    }

    pub(super) fn set_overhang(&self, bytes: usize) {
        self.link.store(bytes as u32, Ordering::Relaxed);
    }

    pub(super) fn add_dark_matter(&self, bytes: usize) {
        self.dark_matter.fetch_add(bytes as u32, Ordering::Relaxed);
    }

    pub(super) fn take_dark_matter(&self) -> usize {
        self.dark_matter.swap(0, Ordering::Relaxed) as usize
    }

    #[inline(always)]
    pub fn set_probed(&self) {
        self.probed.store(1, Ordering::Relaxed);
    }

    pub fn take_probed(&self) -> bool {
        self.probed.swap(0, Ordering::Relaxed) != 0
    }

    #[inline]
    pub fn incarnation(&self) -> u32 {
        self.incarnation.load(Ordering::Relaxed)
    }

    pub(super) fn count_use(&self) {
        self.uses.store(self.uses.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
    }

    pub(super) fn reincarnate(&self) {
        self.incarnation.fetch_add(1, Ordering::Relaxed);
    }

    #[inline]
    pub fn group(&self) -> usize {
        self.group.load(Ordering::Relaxed).into()
    }

    #[inline]
    pub fn usage(&self) -> Usage {
        [Usage::Movable, Usage::Unmovable, Usage::Conservative]
            [usize::from(self.usage.load(Ordering::Relaxed))]
    }

    pub fn set_usage(&self, usage: Usage) {
        self.usage.store(usage as u8, Ordering::Relaxed);
    }

    pub fn set_group(&self, group: usize) {
        self.group.store(group as u8, Ordering::Relaxed);
    }
}

/// See [`Regions::within`].
#[derive(Clone, Copy)]
pub(crate) struct Within {
    significant: usize,
    tagged_start: usize,
    words: usize,
}

impl Within {
    /// How many words into the span the object is that a slot's `word` refers to, if it is there.
    #[inline(always)]
    pub fn word_index(self, word: usize) -> Option<usize> {
        // As in `Regions::decode`.
        let index = (word & self.significant).wrapping_sub(self.tagged_start).rotate_right(3);
        (index < self.words).then_some(index)
    }
}

/// A view of the table that its [`Space`](super::Space) owns. Copy it into a hot loop.
#[derive(Clone, Copy)]
pub(crate) struct Regions {
    base: Address,
    words: usize,
    /// The bits of a word that say whether it is a reference, and a reference to `base`. They follow from the
    /// tagging, and are all that `decode` needs of it.
    significant: usize,
    tagged_base: usize,
    /// The same in a reference's second form.
    other_base: usize,
    shift: u32,
    states: Address,
    infos: Address,
}

impl Regions {
    /// # Safety
    /// `states` and `infos` are zeroed tables with an entry for each region of `heap`, and outlive every
    /// copy of the result.
    pub unsafe fn new(
        heap: Span,
        region_size: usize,
        tagging: Tagging,
        states: Address,
        infos: Address,
    ) -> Self {
        let (base, words, shift) = (heap.start, heap.len() / WORD, region_size.ilog2());
        let (significant, tagged_base) = (!tagging.ignored(), (base.0 | tagging.tag()) + REFERENCE_OFFSET);
        let other_base = (base.0 | tagging.other_tag()) + REFERENCE_OFFSET;
        Self { base, words, significant, tagged_base, other_base, shift, states, infos }
    }

    #[inline(always)]
    pub fn tagging(self) -> Tagging {
        let tag = self.tagged_base - self.base.0 - REFERENCE_OFFSET;
        Tagging::from_parts(tag, !self.significant, self.other_base != self.tagged_base)
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        1 << self.shift
    }

    /// Objects over this size are large: they never move, and get regions of their own unless they are packed.
    #[inline(always)]
    pub fn max_small(self) -> usize {
        self.size() / 2
    }

    /// Whether objects of this size can leave over a sixteenth of their regions unused, unless they are packed.
    #[inline(always)]
    pub fn is_medium(self, size: usize) -> bool {
        size > self.size() / 16
    }

    /// The bytes that each object of this size wastes among others like it, unless they are packed.
    pub fn rounding(self, size: usize) -> usize {
        match size > self.max_small() {
            true => size.next_multiple_of(self.size()) - size,
            false => self.size() % size / (self.size() / size),
        }
    }

    /// The table's size for `heap_bytes` of regions.
    pub fn table_bytes(self, heap_bytes: usize) -> usize {
        (heap_bytes >> self.shift) * (size_of::<RegionInfo>() + 1)
    }

    pub(super) fn state_table(self) -> Address {
        self.states
    }

    pub fn base(self) -> Address {
        self.base
    }

    /// The object that a slot's word refers to. Null, immediates and outside words refer to none.
    #[inline(always)]
    pub fn decode(self, word: usize) -> Option<ObjectRef> {
        // A wrong low tag rotates into a huge offset, as a wrong high tag is, so one comparison tests all.
        let offset = self.offset_of(word);
        // SAFETY: a slot's word that has the tag and lies in the heap is a reference.
        (offset.rotate_right(3) < self.words).then(|| unsafe { ObjectRef::at(self.base + offset) })
    }

    /// How far into the heap a reference leads. The offset in the wrong one of its two forms is huge.
    #[inline(always)]
    fn offset_of(self, word: usize) -> usize {
        let word = word & self.significant;
        let offset = word.wrapping_sub(self.tagged_base);
        if HOSTED { offset } else { offset.min(word.wrapping_sub(self.other_base)) }
    }

    /// A bit for each of up to 64 `slots` that refers into a region with any of `flags`. It has no branch that depends
    /// on a slot, since in an array nothing predicts one.
    #[inline(always)]
    pub fn select(self, slots: impl DoubleEndedIterator<Item = Slot>, flags: State) -> u64 {
        slots.rfold(0, |selected, slot| {
            let offset = self.offset_of(slot.load());
            let is_reference = offset.rotate_right(3) < self.words;
            let region =
                RegionIndex::new(std::hint::select_unpredictable(is_reference, offset, 0) >> self.shift);
            2 * selected + u64::from(is_reference & self.state(region).any(flags))
        })
    }

    /// A quick test for references into `span`, which is part of the heap. It misses those in their second form.
    #[inline(always)]
    pub fn within(self, span: Span) -> Within {
        let tagged_start = self.tagged_base + (span.start - self.base);
        Within { significant: self.significant, tagged_start, words: span.len() / WORD }
    }

    /// The word that a slot holds to refer to `object`.
    #[inline(always)]
    pub fn encode(self, object: ObjectRef) -> usize {
        self.tagging().encode(object) + REFERENCE_OFFSET
    }

    /// The word of the heap that an ambiguous `word` points at or into.
    #[inline(always)]
    pub fn contain(self, word: usize) -> Option<Address> {
        let address = self.tagging().untag_ambiguous(word);
        (address.0.wrapping_sub(self.base.0) / WORD < self.words).then_some(address)
    }

    /// The identity of an object that has been hashed at `address`. The nursery hands out the same few addresses again
    /// and again, so each use of a region gives them other identities.
    #[inline]
    pub fn identity_at(self, address: Address) -> usize {
        let uses = self.info(self.index_of(address)).uses.load(Ordering::Relaxed) as usize;
        address.0.wrapping_add(uses.wrapping_mul(0xD6E8_FEB8_6659_FD93))
    }

    /// A number that the object keeps for life, and that few others have.
    #[inline]
    pub fn identity(self, object: ObjectRef) -> usize {
        object.identity(|| self.identity_at(object.address()))
    }

    /// The whole reservation.
    pub fn reservation(self) -> Span {
        Span::new(self.base, self.words * WORD)
    }

    #[inline]
    pub fn usage_at(self, address: Address) -> Usage {
        self.info(self.index_of(address)).usage()
    }

    #[inline(always)]
    pub fn index_of(self, address: Address) -> RegionIndex {
        debug_assert!((address - self.base) / WORD < self.words);
        RegionIndex::new((address - self.base) >> self.shift)
    }

    #[inline(always)]
    pub fn in_same_region(self, a: Address, b: Address) -> bool {
        (a.0 ^ b.0) >> self.shift == 0
    }

    #[inline(always)]
    pub fn span(self, region: RegionIndex) -> Span {
        Span::new(self.base + (region.get() << self.shift), self.size())
    }

    /// The part of a region in which its own objects start.
    pub fn own_span(self, region: RegionIndex) -> Span {
        let span = self.span(region);
        Span { start: span.start + self.info(region).overhang(), ..span }
    }

    /// The regions that `span` lies in.
    pub fn under(self, span: Span) -> impl Iterator<Item = RegionIndex> {
        let first = (span.start - self.base) >> self.shift;
        let end = if span.is_empty() { first } else { (span.end - self.base).div_ceil(self.size()) };
        (first..end).map(RegionIndex::new)
    }

    /// The whole regions within `span`. If there are none, the result is empty, and at its end.
    pub fn whole_within(self, span: Span) -> Span {
        let (start, end) =
            (span.start.0.next_multiple_of(self.size()), span.end.0 >> self.shift << self.shift);
        if start < end { Span { start: Address(start), end: Address(end) } } else { Span::new(span.end, 0) }
    }

    /// Notes that `object` is packed, in the regions that it lies in.
    pub fn note_packed(self, object: Span) {
        for (index, region) in self.under(object).enumerate() {
            self.info(region).set_packed(true);
            if index != 0 {
                self.info(region).set_overhang((object.end - self.span(region).start).min(self.size()));
            }
        }
    }

    #[inline(always)]
    fn state_byte<'a>(self, region: RegionIndex) -> &'a AtomicU8 {
        // SAFETY: every index is that of a region of the reservation.
        unsafe { &*self.states.as_ptr::<AtomicU8>().add(region.get()) }
    }

    #[inline(always)]
    pub fn info<'a>(self, region: RegionIndex) -> &'a RegionInfo {
        // SAFETY: every index is that of a region of the reservation.
        unsafe { &*self.infos.as_ptr::<RegionInfo>().add(region.get()) }
    }

    // States are relaxed: one is set before any reference into its region is published, by `Slot::store`
    // or `Header::claim`, and flags that change later are either hints or change in a pause.

    #[inline(always)]
    pub fn state(self, region: RegionIndex) -> State {
        State(self.state_byte(region).load(Ordering::Relaxed))
    }

    #[inline(always)]
    pub fn state_at(self, address: Address) -> State {
        self.state(self.index_of(address))
    }

    /// For a thread that has the region to itself.
    pub(super) fn set_state(self, region: RegionIndex, state: State) {
        self.state_byte(region).store(state.0, Ordering::Relaxed);
        #[cfg(hosted)]
        self.reset_rank(region);
    }

    pub(super) fn add_flags(self, region: RegionIndex, flags: State) {
        self.state_byte(region).fetch_or(flags.0, Ordering::Relaxed);
    }

    pub(super) fn remove_flags(self, region: RegionIndex, flags: State) {
        self.state_byte(region).fetch_and(!flags.0, Ordering::Relaxed);
    }

    /// Makes `count` regions the home of one large object.
    pub fn set_large(self, first: RegionIndex, count: usize, generation: State, usage: Usage) {
        for tail in (first.get() + 1..first.get() + count).map(RegionIndex::new) {
            self.info(tail).link.store(first.0, Ordering::Relaxed);
            self.info(tail).set_usage(usage);
            self.set_state(tail, State::TAIL);
        }
        self.info(first).link.store(count as u32, Ordering::Relaxed);
        self.info(first).set_usage(usage);
        self.set_state(first, generation | State::LARGE);
    }

    /// The region, with its tails if it starts a large object.
    pub fn extent(self, region: RegionIndex) -> Span {
        let large = self.state(region).any(State::LARGE);
        let count = if large { self.info(region).link.load(Ordering::Relaxed) as usize } else { 1 };
        Span::new(self.span(region).start, count << self.shift)
    }

    /// The address whose mark bit says whether the object around `address` is marked. A small object has
    /// all its words marked, a large one only the first.
    #[inline]
    pub fn mark_address(self, address: Address) -> Address {
        let region = self.index_of(address);
        match self.state(region) {
            State::TAIL => self.span(RegionIndex(self.info(region).link.load(Ordering::Relaxed))).start,
            state if state.any(State::LARGE) => self.span(region).start,
            _ => address,
        }
    }
}
