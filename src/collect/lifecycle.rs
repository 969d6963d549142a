//! Objects whose death must be noticed. Each is filed under the nursery or under its old region, so that a
//! collection looks only at those that it collects.

use super::barrier::BATCH;
use super::finalizer::{FinalizeFn, Remains};
use super::monitors::MonitorEntry;
use super::progress::Stage;
use super::{Collector, Inside, RootCell};
use crate::object::ObjectRef;
use crate::space::{RegionIndex, Regions};
use crate::sync::{Arc, Mutex, survive_panic};

pub(crate) enum What {
    WeakRoot(Arc<RootCell>),
    Finalizer(FinalizeFn),
    Monitor(Arc<MonitorEntry>),
    Synchronizer,
    Drop,
}

/// When the death of a watched object is acted on.
#[derive(Clone, Copy)]
pub(super) enum Class {
    /// Before finalizable objects are revived.
    Early,
    /// After that.
    Late,
    /// Just before its memory is reused.
    Drop,
}

const CLASSES: [Class; 3] = [Class::Early, Class::Late, Class::Drop];

pub(crate) struct Watch {
    pub(super) object: ObjectRef,
    pub(super) what: What,
}

impl Watch {
    /// The watch of an object that is now at `object`, unless nobody cares any more.
    pub(super) fn moved(object: ObjectRef, what: What) -> Option<Self> {
        match &what {
            What::WeakRoot(cell) if Arc::strong_count(cell) == 1 => return None,
            What::WeakRoot(cell) => cell.follow(object),
            What::Monitor(monitor) => monitor.object.follow(object),
            What::Finalizer(_) | What::Synchronizer | What::Drop => {}
        }
        Some(Self { object, what })
    }

    fn class(&self) -> Class {
        match self.what {
            What::WeakRoot(_) | What::Finalizer(_) => Class::Early,
            What::Monitor(_) | What::Synchronizer => Class::Late,
            What::Drop => Class::Drop,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Place {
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

    fn of(regions: Regions, object: ObjectRef) -> Self {
        let region = regions.index_of(object.address());
        if regions.state(region).stays_young() { Self::Nursery } else { Self::Region(region) }
    }
}

/// For each class, a list for each place.
#[derive(Default)]
struct Lists([Vec<Vec<Watch>>; 3]);

impl Lists {
    fn file(&mut self, place: Place, watch: Watch) {
        let lists = &mut self.0[watch.class() as usize];
        if place.index() >= lists.len() {
            lists.resize_with(place.index() + 1, Vec::new);
        }
        let list = &mut lists[place.index()];
        if list.len() == list.capacity() {
            // Weak roots to an object that never moves or dies would otherwise pile up.
            list.retain(|watch| !matches!(&watch.what, What::WeakRoot(cell) if Arc::strong_count(cell) == 1));
            list.reserve(list.len());
        }
        list.push(watch);
    }

    fn take(&mut self, class: Class, place: Place) -> Vec<Watch> {
        self.0[class as usize].get_mut(place.index()).map(std::mem::take).unwrap_or_default()
    }

    fn len(&self, class: Class, place: Place) -> usize {
        self.0[class as usize].get(place.index()).map_or(0, Vec::len)
    }
}

#[derive(Default)]
pub(crate) struct Lifecycle(Mutex<Lists>);

impl Lifecycle {
    pub(super) fn adopt(&self, young: &mut Vec<Watch>) {
        let mut lists = self.0.lock();
        young.drain(..).for_each(|watch| lists.file(Place::Nursery, watch));
    }

    /// Those of `places` that have watches of this class.
    pub(super) fn occupied(&self, class: Class, places: &[Place]) -> Vec<Place> {
        let lists = self.0.lock();
        places.iter().copied().filter(|&place| lists.len(class, place) != 0).collect()
    }

    /// The old regions that may have watches that are not `Drop`s.
    pub(super) fn old_places(&self) -> Vec<Place> {
        let [early, late, _] = &self.0.lock().0;
        (1..early.len().max(late.len())).map(|index| Place::Region(RegionIndex::new(index - 1))).collect()
    }

    pub(super) fn count(&self, place: Place) -> usize {
        let lists = self.0.lock();
        CLASSES.iter().map(|&class| lists.len(class, place)).sum()
    }

    /// Passes one list through `keep`, and files what is left by where it now is. Returns the list's length.
    pub(super) fn sift(
        &self,
        regions: Regions,
        class: Class,
        place: Place,
        keep: impl FnMut(Watch) -> Option<Watch>,
    ) -> usize {
        let mut lists = self.0.lock();
        let watches = lists.take(class, place);
        let count = watches.len();
        watches
            .into_iter()
            .filter_map(keep)
            .for_each(|watch| lists.file(Place::of(regions, watch.object), watch));
        count
    }

    pub(super) fn young_objects(&self) -> Vec<ObjectRef> {
        let lists = self.0.lock();
        let young = lists.0.iter().filter_map(|places| places.get(Place::Nursery.index()));
        young.flatten().map(|watch| watch.object).collect()
    }

    pub(super) fn after_promotion(&self, regions: Regions) {
        CLASSES.into_iter().for_each(|class| _ = self.sift(regions, class, Place::Nursery, Some));
    }

    /// Hands the values of the dead in `places` to the finalizer. Returns the watches looked at.
    ///
    /// # Safety
    /// An object for which `survivor` gives `None` is dead for good, and still intact.
    pub(super) unsafe fn bury(
        &self,
        gc: &Collector,
        places: &[Place],
        survivor: impl Fn(ObjectRef) -> Option<ObjectRef>,
    ) -> usize {
        let mut remains = Remains::default();
        let mut keep = |Watch { object, what }| {
            let moved = survivor(object);
            if moved.is_none() {
                // SAFETY: the caller's promise, and its watch ends here.
                unsafe { remains.take(object) };
            }
            Watch::moved(moved?, what)
        };
        let count = places
            .iter()
            .map(|&place| self.sift(gc.space.memory.regions, Class::Drop, place, &mut keep))
            .sum();
        gc.finalizer.drop_later(remains);
        count
    }

    /// Refiles every watch under the old region that a compaction moves its object to.
    pub(super) fn relocate(&self, regions: Regions, destination: impl Fn(ObjectRef) -> ObjectRef) {
        let lists = &mut *self.0.lock();
        for Watch { object, what } in std::mem::take(lists).0.into_iter().flatten().flatten() {
            if let Some(watch) = Watch::moved(destination(object), what) {
                lists.file(Place::Region(regions.index_of(watch.object.address())), watch);
            }
        }
    }

    /// Ends every watch. Finalizers do not run.
    ///
    /// # Safety
    /// No thread will use any object again.
    pub(super) unsafe fn bury_all(&self, gc: &Collector) {
        let (lists, mut remains) = (std::mem::take(&mut *self.0.lock()), Remains::default());
        for Watch { object, what } in lists.0.into_iter().flatten().flatten() {
            match what {
                // SAFETY: the caller's promise, and its watch ends here.
                What::Drop => unsafe { remains.take(object) },
                // What a finalizer has captured is the embedder's.
                what => survive_panic(|| drop(what)),
            }
        }
        gc.finalizer.drop_later(remains);
    }

    pub(super) fn for_each(&self, mut visit: impl FnMut(ObjectRef, &What)) {
        self.0.lock().0.iter().flatten().flatten().for_each(|watch| visit(watch.object, &watch.what));
    }

    /// Calls `check` with each watched object, and whether it is filed where it is.
    pub fn verify(&self, regions: Regions, mut check: impl FnMut(ObjectRef, bool)) {
        for (index, list) in self.0.lock().0.iter().flat_map(|lists| lists.iter().enumerate()) {
            list.iter()
                .for_each(|watch| check(watch.object, Place::of(regions, watch.object).index() == index));
        }
    }
}

impl Inside<'_> {
    /// Arranges for `what` to follow the object's moves, and to be acted on after it dies.
    pub fn watch(self, object: ObjectRef, what: What) {
        let place = Place::of(self.thread.regions, object);
        let watch = Watch { object, what };
        // Synchronizers are filed at once, since any thread may list them.
        if matches!(place, Place::Region(_)) || matches!(watch.what, What::Synchronizer) {
            self.gc.lifecycle.0.lock().file(place, watch);
            return self.lengthen_log(usize::from(matches!(place, Place::Nursery)));
        }
        let count = self.with_local(|local| {
            local.watched.push(watch);
            local.watched.len()
        });
        if count.is_multiple_of(BATCH) {
            // Each costs a scavenge about as much as two logged slots.
            self.lengthen_log(2 * BATCH);
        }
    }

    /// The registered synchronizers that no collection has found dead, each once.
    pub fn synchronizers(self) -> Vec<ObjectRef> {
        let Collector { lifecycle, space, cycle, .. } = self.gc;
        let lists = lifecycle.0.lock();
        let watches = lists.0[Class::Late as usize].iter().flatten();
        let mut objects: Vec<_> = watches
            .filter(|watch| matches!(watch.what, What::Synchronizer))
            .map(|watch| watch.object)
            .collect();
        drop(lists);
        objects.sort_unstable();
        objects.dedup();
        // One that a mark is reviving, or is about to, is left out until the mark has ended.
        let condemned = |object: ObjectRef| {
            cycle.progress.is_white(&space.memory, object) && cycle.stage() > Stage::Ephemerons
        };
        objects
            .into_iter()
            .filter(|&object| !condemned(object))
            .filter_map(|object| self.revive(object))
            .collect()
    }
}
