//! Objects whose death must be noticed. Each is filed under the nursery or under its old region, so that a
//! collection looks only at those that it collects.

use super::aftermath::{FinalizeFn, PendingDrops};
use super::monitors::MonitorEntry;
use crate::collect::roots::RootCell;
use crate::object::ObjectRef;
use crate::space::{RegionIndex, Regions};
use crate::sync::{Arc, Mutex, survive_panic};

pub(crate) enum WatchKind {
    WeakRoot(Arc<RootCell>),
    Finalizer(FinalizeFn),
    Monitor(Arc<MonitorEntry>),
    Synchronizer,
    Drop,
}

/// When the death of a watched object is acted on.
#[derive(Clone, Copy)]
pub(crate) enum Timing {
    /// Before finalizable objects are revived.
    Early,
    /// After that.
    Late,
    /// Just before its memory is reused.
    Drop,
}

const TIMINGS: [Timing; 3] = [Timing::Early, Timing::Late, Timing::Drop];

pub(crate) struct Watch {
    pub object: ObjectRef,
    pub kind: WatchKind,
}

impl Watch {
    /// The watch of an object that is now at `object`, unless nobody cares any more.
    pub fn moved(object: ObjectRef, kind: WatchKind) -> Option<Self> {
        match &kind {
            WatchKind::WeakRoot(cell) if Arc::strong_count(cell) == 1 => return None,
            WatchKind::WeakRoot(cell) => cell.follow(object),
            WatchKind::Monitor(monitor) => monitor.object.follow(object),
            WatchKind::Finalizer(_) | WatchKind::Synchronizer | WatchKind::Drop => {}
        }
        Some(Self { object, kind })
    }

    fn timing(&self) -> Timing {
        match self.kind {
            WatchKind::WeakRoot(_) | WatchKind::Finalizer(_) => Timing::Early,
            WatchKind::Monitor(_) | WatchKind::Synchronizer => Timing::Late,
            WatchKind::Drop => Timing::Drop,
        }
    }
}

#[derive(Clone, Copy)]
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

    pub fn of(regions: Regions, object: ObjectRef) -> Self {
        let region = regions.index_of(object.address());
        if regions.state(region).stays_young() { Self::Nursery } else { Self::Region(region) }
    }
}

/// For each timing, a list for each place.
#[derive(Default)]
struct Lists([Vec<Vec<Watch>>; 3]);

impl Lists {
    fn file(&mut self, place: Place, watch: Watch) {
        let lists = &mut self.0[watch.timing() as usize];
        if place.index() >= lists.len() {
            lists.resize_with(place.index() + 1, Vec::new);
        }
        let list = &mut lists[place.index()];
        if list.len() == list.capacity() {
            // Weak roots to an object that never moves or dies would otherwise pile up.
            list.retain(
                |watch| !matches!(&watch.kind, WatchKind::WeakRoot(cell) if Arc::strong_count(cell) == 1),
            );
            list.reserve(list.len());
        }
        list.push(watch);
    }

    fn take(&mut self, timing: Timing, place: Place) -> Vec<Watch> {
        self.0[timing as usize].get_mut(place.index()).map(std::mem::take).unwrap_or_default()
    }

    fn len(&self, timing: Timing, place: Place) -> usize {
        self.0[timing as usize].get(place.index()).map_or(0, Vec::len)
    }
}

#[derive(Default)]
pub(crate) struct Watches(Mutex<Lists>);

impl Watches {
    pub fn adopt(&self, young: &mut Vec<Watch>) {
        let mut lists = self.0.lock();
        young.drain(..).for_each(|watch| lists.file(Place::Nursery, watch));
    }

    pub fn add(&self, place: Place, watch: Watch) {
        self.0.lock().file(place, watch);
    }

    /// Those of `places` that have watches with this timing.
    pub fn occupied(&self, timing: Timing, places: &[Place]) -> Vec<Place> {
        let lists = self.0.lock();
        places.iter().copied().filter(|&place| lists.len(timing, place) != 0).collect()
    }

    /// The old regions that may have watches that are not `Drop`s.
    pub fn old_places(&self) -> Vec<Place> {
        let [early, late, _] = &self.0.lock().0;
        (1..early.len().max(late.len())).map(|index| Place::Region(RegionIndex::new(index - 1))).collect()
    }

    pub fn count(&self, place: Place) -> usize {
        let lists = self.0.lock();
        TIMINGS.iter().map(|&timing| lists.len(timing, place)).sum()
    }

    /// Passes one list through `keep`, and files what is left by where it now is. Returns the list's length.
    pub fn refile(
        &self,
        regions: Regions,
        timing: Timing,
        place: Place,
        keep: impl FnMut(Watch) -> Option<Watch>,
    ) -> usize {
        let mut lists = self.0.lock();
        let watches = lists.take(timing, place);
        let count = watches.len();
        watches
            .into_iter()
            .filter_map(keep)
            .for_each(|watch| lists.file(Place::of(regions, watch.object), watch));
        count
    }

    pub fn young_objects(&self) -> Vec<ObjectRef> {
        let lists = self.0.lock();
        let young = lists.0.iter().filter_map(|places| places.get(Place::Nursery.index()));
        young.flatten().map(|watch| watch.object).collect()
    }

    pub fn after_promotion(&self, regions: Regions) {
        TIMINGS.into_iter().for_each(|timing| _ = self.refile(regions, timing, Place::Nursery, Some));
    }

    /// Moves the values of the dead in `places` to `drops`. Returns the watches looked at.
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
        let mut keep = |Watch { object, kind }| {
            let moved = survivor(object);
            if moved.is_none() {
                // SAFETY: the caller's promise, and its watch ends here.
                unsafe { drops.take(object) };
            }
            Watch::moved(moved?, kind)
        };
        places.iter().map(|&place| self.refile(regions, Timing::Drop, place, &mut keep)).sum()
    }

    /// Refiles every watch under the old region that a compaction moves its object to.
    pub fn relocate(&self, regions: Regions, destination: impl Fn(ObjectRef) -> ObjectRef) {
        let lists = &mut *self.0.lock();
        for Watch { object, kind } in std::mem::take(lists).0.into_iter().flatten().flatten() {
            if let Some(watch) = Watch::moved(destination(object), kind) {
                lists.file(Place::Region(regions.index_of(watch.object.address())), watch);
            }
        }
    }

    /// Ends every watch. Finalizers do not run.
    ///
    /// # Safety
    /// No thread will use any object again.
    pub unsafe fn take_all_values(&self) -> PendingDrops {
        let (lists, mut drops) = (std::mem::take(&mut *self.0.lock()), PendingDrops::default());
        for Watch { object, kind } in lists.0.into_iter().flatten().flatten() {
            match kind {
                // SAFETY: the caller's promise, and its watch ends here.
                WatchKind::Drop => unsafe { drops.take(object) },
                // What a finalizer has captured is the embedder's.
                kind => survive_panic(|| drop(kind)),
            }
        }
        drops
    }

    pub fn for_each(&self, mut visit: impl FnMut(ObjectRef, &WatchKind)) {
        self.0.lock().0.iter().flatten().flatten().for_each(|watch| visit(watch.object, &watch.kind));
    }

    /// The objects that are registered as synchronizers, each once.
    pub fn synchronizers(&self) -> Vec<ObjectRef> {
        let lists = self.0.lock();
        let late = lists.0[Timing::Late as usize].iter().flatten();
        let mut objects: Vec<_> = late
            .filter(|watch| matches!(watch.kind, WatchKind::Synchronizer))
            .map(|watch| watch.object)
            .collect();
        drop(lists);
        objects.sort_unstable();
        objects.dedup();
        objects
    }

    /// Calls `check` with each watched object, and whether it is filed where it is.
    pub fn verify(&self, regions: Regions, mut check: impl FnMut(ObjectRef, bool)) {
        for (index, list) in self.0.lock().0.iter().flat_map(|lists| lists.iter().enumerate()) {
            list.iter()
                .for_each(|watch| check(watch.object, Place::of(regions, watch.object).index() == index));
        }
    }
}
