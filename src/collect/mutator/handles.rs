//! Making and reading the references that live outside the heap: roots, watches and monitors.

use super::Barrier;
use crate::collect::remembered::BATCH;
use crate::collect::roots::{RootCell, Roots, StackCell};
use crate::collect::trace::ReferenceStage;
use crate::collect::weak::{MonitorEntry, Place, Watch, WatchKind, WeakTables};
use crate::object::ObjectRef;
use crate::sync::{Arc, AtomicUsize};

#[derive(Clone, Copy)]
pub(crate) struct Handles<'a> {
    pub(in crate::collect) barrier: Barrier<'a>,
    pub roots: &'a Roots,
    pub(in crate::collect) weak: &'a WeakTables,
}

impl Handles<'_> {
    pub fn new_root(self, object: ObjectRef, pins: bool) -> Arc<RootCell> {
        let cell = self.roots.cell(object, pins);
        self.barrier.thread.with_local(|local| local.roots.add_cell(&cell));
        cell
    }

    /// The object of a strong root of this heap.
    #[inline]
    pub fn read_root(self, cell: &RootCell) -> ObjectRef {
        // SAFETY: a strong root is made with an object, which the collector keeps valid.
        let object = unsafe { cell.slot().read().unwrap_unchecked() };
        // The root may be dropped before a running mark gets to it.
        self.barrier.shade(object);
        object
    }

    /// # Safety
    /// The caller has the stack's handle to itself, and the stack is of this heap.
    #[expect(clippy::mut_from_ref)]
    #[inline]
    pub unsafe fn stack_words_mut(self, stack: &Arc<StackCell>) -> &mut Vec<AtomicUsize> {
        // SAFETY: the caller's promise.
        unsafe { stack.words_mut(|| self.barrier.thread.with_local(|local| local.roots.add_stack(stack))) }
    }

    /// Roots an object that never moves, under its address.
    pub fn add_fixed(self, object: ObjectRef) {
        self.roots.add_fixed(object, self.new_root(object, false));
    }

    pub fn remove_fixed(self, object: ObjectRef) -> bool {
        // The embedder reads a fixed object without its cell.
        self.roots.remove_fixed(object).inspect(|cell| _ = self.read_root(cell)).is_some()
    }

    pub fn add_permanent(self, object: ObjectRef) {
        self.roots.add_permanent(self.new_root(object, false));
    }

    /// Arranges for the watch to follow the object's moves, and to be acted on after it dies.
    pub fn watch(self, object: ObjectRef, kind: WatchKind) {
        let place = Place::of(self.roots.regions, object);
        let watch = Watch { object, kind };
        // Synchronizers are filed at once, since any thread may list them.
        if matches!(place, Place::Region(_)) || matches!(watch.kind, WatchKind::Synchronizer) {
            self.weak.watches.add(place, watch);
            return self.barrier.lengthen_log(usize::from(matches!(place, Place::Nursery)));
        }
        let count = self.barrier.thread.with_local(|local| {
            local.watched.push(watch);
            local.watched.len()
        });
        if count.is_multiple_of(BATCH) {
            // Each costs a scavenge about as much as two logged slots.
            self.barrier.lengthen_log(2 * BATCH);
        }
    }

    /// The object's monitor, made on first use.
    pub fn monitor(self, object: ObjectRef) -> Arc<MonitorEntry> {
        let (entry, is_new) = self.weak.monitors.get_or_add(self.roots.regions, self.roots, object);
        if is_new {
            self.watch(object, WatchKind::Monitor(Arc::clone(&entry)));
        }
        entry
    }

    /// The registered synchronizers that no collection has found dead, each once.
    pub fn synchronizers(self) -> Vec<ObjectRef> {
        let Barrier { mark, space, .. } = self.barrier;
        // One that a mark is reviving, or is about to, is left out until the mark has ended.
        let condemned = |object| {
            mark.progress.is_white(&space.memory, object) && mark.stage() > ReferenceStage::Ephemerons
        };
        let objects = self.weak.watches.synchronizers().into_iter();
        objects
            .filter(|&object| !condemned(object))
            .filter_map(|object| self.barrier.revive(object))
            .collect()
    }
}
