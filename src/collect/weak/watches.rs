//! Objects whose death must be noticed. Each is filed under the nursery or under its old region, so that a
//! collection looks only at those that it collects.

use std::collections::BTreeMap;

use super::aftermath::{FinalizeFn, PendingDrops};
use super::monitors::MonitorEntry;
use super::weak_set::{Member, WeakSet};
use crate::collect::roots::RootCell;
use crate::object::{ObjectRef, WORD};
use crate::space::{RegionIndex, Regions};
use crate::sync::{Arc, Mutex, Weak, survive_panic};

/// The work that a value with a `Drop`, and an entry of an intern table, are for a collection.
pub(crate) const DROP_WORK: usize = 1;
pub(crate) const MEMBER_WORK: usize = 3;

pub(crate) enum WatchKind {
    WeakRoot(Arc<RootCell>),
    Finalizer(FinalizeFn),
    Monitor(Arc<MonitorEntry>),
    Synchronizer,
}

impl WatchKind {
    /// The work of acting on its object's death, which is mostly calls of the allocator.
    pub fn work(&self) -> usize {
        match self {
            Self::Synchronizer => 2,
            Self::WeakRoot(_) => 3,
            Self::Finalizer(_) => 8,
            Self::Monitor(_) => 16,
        }
    }

    /// Whether nobody could tell any more if its object died.
    pub fn is_abandoned(&self) -> bool {
        matches!(self, Self::WeakRoot(cell) if Arc::strong_count(cell) == 1)
    }
}

/// When the death of a watched object is acted on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    /// Before finalizable objects are revived.
    Early,
    /// After that.
    Late,
}

pub(crate) struct Watch {
    pub object: ObjectRef,
    pub kind: WatchKind,
}

impl Watch {
    /// The watch of an object that is now at `object`, unless nobody cares any more.
    pub fn moved(object: ObjectRef, kind: WatchKind) -> Option<Self> {
        match &kind {
            _ if kind.is_abandoned() => return None,
            WatchKind::WeakRoot(cell) => cell.follow(object),
            WatchKind::Monitor(monitor) => monitor.object.follow(object),
            WatchKind::Finalizer(_) | WatchKind::Synchronizer => {}
        }
        Some(Self { object, kind })
    }

    fn timing(&self) -> Timing {
        match self.kind {
            WatchKind::WeakRoot(_) | WatchKind::Finalizer(_) => Timing::Early,
            WatchKind::Monitor(_) | WatchKind::Synchronizer => Timing::Late,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Nursery,
    Region(RegionIndex),
}

impl Place {
    fn index(self) -> usize {
        match self {
            Self::Nursery => 0,
            Self::Region(region) => 1 + region.get(),
        }
    }

    #[inline]
    pub fn of(regions: Regions, object: ObjectRef) -> Self {
        let region = regions.index_of(object.address());
        if regions.state(region).stays_young() { Self::Nursery } else { Self::Region(region) }
    }

    /// Where an object is filed once a compaction has made it old.
    fn after_compaction(regions: Regions, object: ObjectRef) -> Self {
        Self::Region(regions.index_of(object.address()))
    }
}

/// The watches of one place, or those that one thread has made since the last pause.
#[derive(Default)]
pub(crate) struct WatchList {
    /// For each timing.
    watches: [Vec<Watch>; 2],
    /// Objects whose values are dropped just before their memory is reused.
    drops: Vec<ObjectRef>,
    /// By the address of their set. They are acted on early. New ones go to the nursery's list, old objects too.
    members: BTreeMap<usize, (Weak<WeakSet>, Vec<Member>)>,
}

impl WatchList {
    pub fn add(&mut self, watch: Watch) {
        let list = &mut self.watches[watch.timing() as usize];
        if list.len() == list.capacity() {
            // Weak roots to an object that never moves or dies would otherwise pile up.
            list.retain(|watch| !watch.kind.is_abandoned());
            list.reserve(list.len());
        }
        list.push(watch);
    }

    #[inline]
    pub fn add_drop(&mut self, object: ObjectRef) {
        self.drops.push(object);
    }

    #[inline]
    pub fn add_member(&mut self, set: &Arc<WeakSet>, member: Member) {
        let entry = self.members.entry(Arc::as_ptr(set).addr());
        let (_, members) = entry.or_insert_with(|| (Arc::downgrade(set), Vec::new()));
        if members.len() == members.capacity() {
            // Doubling would waste up to a word for each.
            members.reserve_exact(members.len() / 4 + 4);
        }
        members.push(member);
    }

    fn member_objects(&self, regions: Regions) -> impl Iterator<Item = ObjectRef> {
        let lists = self.members.values().filter(|(set, _)| set.strong_count() != 0);
        lists.flat_map(|(_, members)| members).map(move |member| member.object(regions))
    }

    /// But for members.
    fn objects(&self) -> impl Iterator<Item = ObjectRef> {
        self.watches.iter().flatten().map(|watch| watch.object).chain(self.drops.iter().copied())
    }

    fn has(&self, timing: Timing) -> bool {
        !self.watches[timing as usize].is_empty() || (timing == Timing::Early && !self.members.is_empty())
    }
}

#[derive(Default)]
struct Lists {
    places: Vec<WatchList>,
    sets: Vec<Weak<WeakSet>>,
}

impl Lists {
    fn at(&mut self, place: Place) -> &mut WatchList {
        if place.index() >= self.places.len() {
            self.places.resize_with(place.index() + 1, WatchList::default);
        }
        &mut self.places[place.index()]
    }

    fn follow_members(
        &mut self,
        regions: Regions,
        place: Place,
        survivor: impl Fn(ObjectRef) -> Option<ObjectRef>,
    ) -> usize {
        let mut count = 0;
        for (set, members) in std::mem::take(&mut self.at(place).members).into_values() {
            let Some(set) = set.upgrade() else { continue };
            count += members.len();
            set.follow(regions, members, place == Place::Nursery, &survivor, |moved| {
                self.at(Place::of(regions, moved.object(regions))).add_member(&set, moved);
            });
        }
        count
    }

    /// Passes the objects with a `Drop` through `keep`, and files what is left by where it now is.
    #[inline]
    fn follow_drops(
        &mut self,
        regions: Regions,
        place: Place,
        mut keep: impl FnMut(ObjectRef) -> Option<ObjectRef>,
    ) -> usize {
        let list = self
            .places
            .get_mut(place.index())
            .map(|list| std::mem::take(&mut list.drops))
            .unwrap_or_default();
        for (index, &object) in list.iter().enumerate() {
            list.get(index + 16).inspect(|later| later.address().prefetch());
            keep(object).inspect(|&moved| self.at(Place::of(regions, moved)).add_drop(moved));
        }
        list.len()
    }
}

#[derive(Default)]
pub(crate) struct Watches(Mutex<Lists>);

impl Watches {
    pub fn adopt(&self, young: &mut WatchList) {
        fn append<T>(list: &mut Vec<T>, mut more: Vec<T>) {
            if more.len() > list.len() {
                std::mem::swap(list, &mut more);
            }
            list.append(&mut more);
        }
        let (mut lists, WatchList { watches, drops, members }) = (self.0.lock(), std::mem::take(young));
        let nursery = lists.at(Place::Nursery);
        nursery.watches.iter_mut().zip(watches).for_each(|(list, more)| append(list, more));
        append(&mut nursery.drops, drops);
        for (key, (set, more)) in members {
            append(&mut nursery.members.entry(key).or_insert((set, Vec::new())).1, more);
        }
    }

    pub fn add(&self, place: Place, add: impl FnOnce(&mut WatchList)) {
        add(self.0.lock().at(place));
    }

    /// Comes before the set's first member.
    pub fn add_set(&self, set: &Arc<WeakSet>) {
        let sets = &mut self.0.lock().sets;
        if sets.len() == sets.capacity() {
            sets.retain(|set| set.strong_count() != 0);
            sets.reserve(sets.len());
        }
        sets.push(Arc::downgrade(set));
    }

    /// Those of `places` that have watches with this timing.
    pub fn occupied(&self, timing: Timing, places: &[Place]) -> Vec<Place> {
        let lists = &self.0.lock().places;
        places
            .iter()
            .copied()
            .filter(|place| lists.get(place.index()).is_some_and(|list| list.has(timing)))
            .collect()
    }

    /// The old regions that may have watches.
    pub fn old_places(&self) -> Vec<Place> {
        (1..self.0.lock().places.len()).map(|index| Place::Region(RegionIndex::new(index - 1))).collect()
    }

    /// About the work that the watches of a place are for a collection. Those of one timing are taken to be alike.
    pub fn work_in(&self, place: Place) -> usize {
        self.0.lock().places.get(place.index()).map_or(0, |list| {
            let watches =
                list.watches.iter().filter_map(|watches| Some(watches.len() * watches.last()?.kind.work()));
            let members: usize = list.members.values().map(|(_, members)| members.len()).sum();
            watches.sum::<usize>() + DROP_WORK * list.drops.len() + MEMBER_WORK * members
        })
    }

    /// Passes the first `left` watches of a list through `keep`, from the last of them down, until `budget` of work is
    /// done. Those that it returns are filed by where they now are. Returns the work and the watches that are left.
    pub fn refile(
        &self,
        regions: Regions,
        (timing, place): (Timing, Place),
        mut left: usize,
        budget: usize,
        mut keep: impl FnMut(Watch) -> Option<Watch>,
    ) -> (usize, usize) {
        let (mut lists, mut work) = (self.0.lock(), 0);
        let mut list = std::mem::take(&mut lists.at(place).watches[timing as usize]);
        left = left.min(list.len());
        while left != 0 && work < budget {
            left -= 1;
            let watch = list.swap_remove(left);
            work += watch.kind.work();
            match keep(watch).map(|watch| (Place::of(regions, watch.object), watch)) {
                Some((now, watch)) if now == place => list.push(watch),
                Some((now, watch)) => lists.at(now).add(watch),
                None => {}
            }
        }
        if left == 0 {
            list.shrink_to(2 * list.len());
        }
        lists.at(place).watches[timing as usize] = list;
        (work, left)
    }

    /// Tells the sets where the members of a place now are. Returns how many there were.
    pub fn follow_members(
        &self,
        regions: Regions,
        place: Place,
        survivor: impl Fn(ObjectRef) -> Option<ObjectRef>,
    ) -> usize {
        self.0.lock().follow_members(regions, place, survivor)
    }

    pub fn young_objects(&self, regions: Regions) -> Vec<ObjectRef> {
        let lists = &mut *self.0.lock();
        let nursery = lists.at(Place::Nursery);
        nursery.objects().chain(nursery.member_objects(regions)).collect()
    }

    pub fn after_promotion(&self, regions: Regions) {
        for timing in [Timing::Early, Timing::Late] {
            self.refile(regions, (timing, Place::Nursery), usize::MAX, usize::MAX, Some);
        }
        let lists = &mut *self.0.lock();
        lists.follow_members(regions, Place::Nursery, Some);
        lists.follow_drops(regions, Place::Nursery, Some);
    }

    /// Moves the values of the dead in `places` to `drops`. Returns the objects looked at.
    ///
    /// # Safety
    /// An object for which `survivor` gives `None` is dead for good, and still intact.
    pub unsafe fn take_dead_values(
        &self,
        regions: Regions,
        places: &[Place],
        survivor: impl Fn(ObjectRef) -> Option<ObjectRef>,
        drops: &mut PendingDrops,
    ) -> usize {
        let mut keep = |object| {
            let moved = survivor(object);
            if moved.is_none() {
                // SAFETY: the caller's promise, and its watch ends here.
                unsafe { drops.take(object) };
            }
            moved
        };
        let lists = &mut *self.0.lock();
        places.iter().map(|&place| lists.follow_drops(regions, place, &mut keep)).sum()
    }

    /// Refiles every watch under the old region that a compaction moves its object to.
    pub fn relocate(&self, regions: Regions, destination: impl Fn(ObjectRef) -> ObjectRef) {
        let lists = &mut *self.0.lock();
        let place = |object| Place::after_compaction(regions, object);
        for WatchList { watches, drops, .. } in std::mem::take(&mut lists.places) {
            let moved =
                watches.into_iter().flatten().filter_map(|it| Watch::moved(destination(it.object), it.kind));
            moved.for_each(|watch| lists.at(place(watch.object)).add(watch));
            drops.into_iter().map(&destination).for_each(|object| lists.at(place(object)).add_drop(object));
        }
        // From the sets' side, since one member's new address may be another's old one.
        for set in Vec::from_iter(lists.sets.iter().filter_map(Weak::upgrade)) {
            set.relocate(regions, &destination, |member| {
                lists.at(place(member.object(regions))).add_member(&set, member)
            });
        }
    }

    /// Ends every watch. Finalizers do not run.
    ///
    /// # Safety
    /// No thread will use any object again.
    pub unsafe fn take_all_values(&self) -> PendingDrops {
        let (lists, mut pending) = (std::mem::take(&mut *self.0.lock()), PendingDrops::default());
        for WatchList { watches, drops, .. } in lists.places {
            // SAFETY: the caller's promise, and its watch ends here.
            drops.into_iter().for_each(|object| unsafe { pending.take(object) });
            // What a finalizer has captured is the embedder's.
            watches.into_iter().flatten().for_each(|watch| survive_panic(|| drop(watch)));
        }
        pending
    }

    /// Visits the watches, and with no kind the members of sets.
    pub fn for_each(&self, regions: Regions, mut visit: impl FnMut(ObjectRef, Option<&WatchKind>)) {
        for list in &self.0.lock().places {
            list.watches.iter().flatten().for_each(|watch| visit(watch.object, Some(&watch.kind)));
            list.member_objects(regions).for_each(|object| visit(object, None));
        }
    }

    /// The objects that are registered as synchronizers, each once.
    pub fn synchronizers(&self) -> Vec<ObjectRef> {
        let lists = self.0.lock();
        let late = lists.places.iter().flat_map(|list| &list.watches[Timing::Late as usize]);
        let mut objects: Vec<_> = late
            .filter(|watch| matches!(watch.kind, WatchKind::Synchronizer))
            .map(|watch| watch.object)
            .collect();
        drop(lists);
        objects.sort_unstable();
        objects.dedup();
        objects
    }

    /// The bytes of the watches, and those of the sets with their members. The threads' lists are left out.
    pub fn bytes(&self) -> (usize, usize) {
        let lists = self.0.lock();
        let mut sets = lists.sets.iter().filter_map(Weak::upgrade).map(|set| set.bytes()).sum();
        let mut watches = lists.places.capacity() * size_of::<WatchList>();
        for list in &lists.places {
            // Most own a cell, or a closure of about that size.
            let bytes =
                |list: &Vec<Watch>| list.capacity() * size_of::<Watch>() + list.len() * RootCell::BYTES;
            watches += list.watches.iter().map(bytes).sum::<usize>() + list.drops.capacity() * WORD;
            sets += list.members.values().map(|(_, members)| members.capacity() * WORD).sum::<usize>();
        }
        (watches, sets)
    }

    /// Calls `check` with each watched object, and whether it is filed where it is.
    pub fn verify(&self, regions: Regions, mut check: impl FnMut(ObjectRef, bool)) {
        for (index, list) in self.0.lock().places.iter().enumerate() {
            let is_here = |object| Place::of(regions, object).index() == index;
            list.objects().for_each(|object| check(object, is_here(object)));
            list.member_objects(regions).for_each(|object| check(object, index == 0 || is_here(object)));
        }
    }
}
