//! Objects whose death must be noticed, filed so that a collection looks only at those it collects.

use std::collections::HashMap;

use super::compact::Slide;
use super::finalizer::Remains;
use super::{Collector, Inside};
use crate::object::ObjectRef;
use crate::space::{RegionIndex, Regions, State};
use crate::sync::Mutex;

#[derive(Default)]
struct Lists {
    young: Vec<ObjectRef>,
    old: HashMap<RegionIndex, Vec<ObjectRef>>,
}

impl Lists {
    fn file(&mut self, regions: Regions, object: ObjectRef, old: bool) {
        match old {
            true => self.old.entry(regions.index_of(object.address())).or_default().push(object),
            false => self.young.push(object),
        }
    }

    fn take_all(&mut self) -> impl Iterator<Item = ObjectRef> + use<> {
        let Self { young, old } = std::mem::take(self);
        young.into_iter().chain(old.into_values().flatten())
    }
}

#[derive(Default)]
pub(crate) struct Lifecycle(Mutex<Lists>);

impl Lifecycle {
    pub(super) fn adopt(&self, watched: &mut Vec<ObjectRef>) {
        self.0.lock().young.append(watched);
    }

    pub(super) fn after_evacuation(&self, gc: &Collector, old: &[RegionIndex]) {
        let (lists, regions) = (&mut *self.0.lock(), gc.space.memory.regions);
        let mut watched = std::mem::take(&mut lists.young);
        watched.extend(old.iter().filter_map(|region| lists.old.remove(region)).flatten());
        let mut remains = Remains::default();
        for object in watched {
            match object.destination() {
                Some(moved) => lists.file(regions, moved, regions.state_at(moved.address()) != State::YOUNG),
                // SAFETY: the evacuation did not reach it, and it has left the lists.
                None => unsafe { remains.take(object) },
            }
        }
        gc.finalizer.enqueue(remains, gc.settings.concurrent);
    }

    pub(super) fn after_promotion(&self, gc: &Collector) {
        let lists = &mut *self.0.lock();
        for object in std::mem::take(&mut lists.young) {
            lists.file(gc.space.memory.regions, object, true);
        }
    }

    /// Returns the work done.
    pub(super) fn sweep(&self, gc: &Collector, region: RegionIndex) -> usize {
        let (mut lists, marks) = (self.0.lock(), gc.space.memory.finished_marks());
        let Some(watched) = lists.old.get_mut(&region) else { return 0 };
        let (work, mut remains) = (watched.len(), Remains::default());
        for object in watched.extract_if(.., |object| !marks.get(object.address())) {
            // SAFETY: the mark did not reach it, and it has left the lists.
            unsafe { remains.take(object) };
        }
        if watched.is_empty() {
            lists.old.remove(&region);
        }
        gc.finalizer.enqueue(remains, gc.settings.concurrent);
        work
    }

    pub(super) fn before_slide(&self, gc: &Collector, slide: Slide) {
        let (lists, mut remains) = (&mut *self.0.lock(), Remains::default());
        for object in lists.take_all() {
            if slide.is_live(object) {
                lists.file(gc.space.memory.regions, slide.destination(object), true);
            } else {
                // SAFETY: the mark did not reach it, and it has left the lists.
                unsafe { remains.take(object) };
            }
        }
        gc.finalizer.enqueue(remains, gc.settings.concurrent);
    }

    pub(super) fn bury_all(&self, gc: &Collector) {
        let mut remains = Remains::default();
        // SAFETY: the heap is gone, and every object with it.
        self.0.lock().take_all().for_each(|object| unsafe { remains.take(object) });
        gc.finalizer.enqueue(remains, false);
    }
}

impl Inside<'_> {
    /// Arranges for a new object's values to be dropped after it dies.
    pub fn watch_for_drop(self, object: ObjectRef) {
        let regions = self.thread.regions;
        if regions.state_at(object.address()).any(State::OLD) {
            return self.gc.lifecycle.0.lock().file(regions, object, true);
        }
        let count = self.with_local(|local| {
            local.watched.push(object);
            local.watched.len()
        });
        if count.is_multiple_of(super::barrier::BATCH) {
            self.lengthen_log(super::barrier::BATCH);
        }
    }
}
