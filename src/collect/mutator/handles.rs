//! Making and reading the references that live outside the heap: roots, watches and monitors.

use std::ops::Range;

use super::Barrier;
use super::thread::Local;
use crate::collect::mark::Grey;
use crate::collect::remembered::BATCH;
use crate::collect::roots::{
    PART, PART_OVERHEAD, PartedCell, ROOT_WORK, RootCell, Roots, Slots, Snapshot, StackHandle,
};
use crate::collect::trace::ReferenceStage;
use crate::collect::weak::{
    DROP_WORK, MEMBER_WORK, MonitorEntry, Place, Watch, WatchKind, WatchList, WeakSet, WeakTables,
};
use crate::object::ObjectRef;
use crate::sync::{Arc, AtomicUsize};

/// Old roots that are checked for death for each new one that lasts. With three, at most a third of them are dead.
const CHECKS_PER_ROOT: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Handles<'a> {
    pub(in crate::collect) barrier: Barrier<'a>,
    pub roots: &'a Roots,
    pub(in crate::collect) weak: &'a WeakTables,
}

impl Handles<'_> {
    pub fn new_root(self, object: ObjectRef, pins: bool) -> Arc<RootCell> {
        let thread = self.barrier.thread;
        let (cell, count) = thread.with_local(|local| self.roots.new_root(&mut local.roots, object, pins));
        if count.is_some_and(|count| count.is_multiple_of(BATCH)) {
            self.count_work(ROOT_WORK * BATCH);
            self.prune_roots(BATCH);
        }
        cell
    }

    /// Pays for `count` new roots by looking for dead ones.
    pub fn prune_roots(self, count: usize) {
        self.barrier.thread.with_local(|local| self.roots.prune(CHECKS_PER_ROOT * count, &mut local.roots));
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

    pub fn new_stack(self) -> StackHandle {
        let (stack, snapshot) = self.roots.new_stack();
        self.keep(snapshot);
        stack
    }

    pub fn add_parted(self, slots: Slots) -> Arc<PartedCell> {
        let (cell, snapshot) = self.roots.add_parted(slots);
        self.keep(snapshot);
        cell
    }

    pub fn remove_parted(self, cell: &PartedCell) {
        self.keep(self.roots.remove_parted(cell));
    }

    fn keep(self, snapshot: Snapshot) {
        Grey::of(snapshot).for_each(|grey| self.barrier.mark.push_grey([grey]));
    }

    /// The words of a stack, of which the caller may change, add or remove those at `indices`.
    ///
    /// # Safety
    /// The stack is of this heap, and the caller leaves the other words alone.
    #[inline(always)]
    pub unsafe fn stack_words_mut(
        self,
        stack: &mut StackHandle,
        indices: Range<usize>,
    ) -> &mut Vec<AtomicUsize> {
        let parts = indices.start / PART..indices.end.div_ceil(PART);
        // SAFETY: the caller's promise, and the handle is borrowed uniquely.
        unsafe {
            if !indices.is_empty() && !stack.cell().has_changed(parts.clone()) {
                self.change_parts(stack.cell(), parts, indices.end.max(stack.words().len()).min(PART));
            }
            stack.words_mut()
        }
    }

    /// Announces changes to `parts`, which have about `slots` each.
    ///
    /// # Safety
    /// As for [`PartedCell::change`], and the cell is of this heap.
    #[cold]
    #[inline(never)]
    pub unsafe fn change_parts(self, cell: &PartedCell, parts: Range<usize>, slots: usize) {
        let listed = self.barrier.thread.with_local(|local| {
            let before = local.roots.parts.len();
            // SAFETY: the caller's promise.
            unsafe { cell.change(parts, &mut local.roots.parts) };
            local.roots.parts.len() - before
        });
        // A slot is read three times before its part settles, and then copied.
        self.count_work(listed * (slots + PART_OVERHEAD));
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
        let (work, is_listed) = (kind.work(), matches!(kind, WatchKind::Synchronizer));
        if matches!(kind, WatchKind::Finalizer(_)) {
            self.keep_pace();
        }
        // Synchronizers are filed at once, since any thread may list them.
        self.file(object, work, is_listed, |list| list.add(Watch { object, kind }));
    }

    /// Arranges for a new object's value to be dropped after it dies.
    #[inline]
    pub fn watch_for_drop(self, object: ObjectRef) {
        self.keep_pace();
        self.file(object, DROP_WORK, false, |list| list.add_drop(object));
    }

    #[inline(always)]
    fn file(self, object: ObjectRef, work: usize, at_once: bool, add: impl FnOnce(&mut WatchList)) {
        let place = Place::of(self.barrier.thread.regions, object);
        if place == Place::Nursery && !at_once {
            self.barrier.thread.with_local(|local| add(&mut local.watched));
        } else {
            self.weak.watches.add(place, add);
        }
        self.count_work(if place == Place::Nursery { work } else { 0 });
    }

    /// Counts work on roots and watches for the next scavenge, a batch at a time.
    #[inline(always)]
    pub fn count_work(self, work: usize) {
        let batch = self.barrier.thread.with_local(|local| {
            local.handle_work += work;
            (local.handle_work >= BATCH).then(|| std::mem::take(&mut local.handle_work))
        });
        batch.inspect(|&work| self.barrier.lengthen_log(self.barrier.log.weigh_handles(work)));
    }

    /// Has a safepoint soon wait for clean-up, if that is behind.
    #[inline(always)]
    fn keep_pace(self) {
        let (step, thread) = (self.weak.clean_up.step(), self.barrier.thread);
        let count = |local: &mut Local| {
            local.unpaced += 1;
            local.unpaced
        };
        if step != 0 && thread.with_local(count) >= step {
            thread.request_poll();
        }
    }

    /// The live object of `set` with this hash for which `equal` holds. If there is none, `new` is added, if given.
    #[inline]
    pub fn intern(
        self,
        set: &Arc<WeakSet>,
        hash: u64,
        mut equal: impl FnMut(ObjectRef) -> bool,
        new: Option<ObjectRef>,
    ) -> Option<ObjectRef> {
        // `equal` may allocate, and so work on a mark, so it runs under no lock. No safepoint can come meanwhile.
        let mut rejected = Vec::new();
        loop {
            let found = match new.map(|new| set.add(self.barrier.thread.regions, hash, &rejected, new)) {
                None => set.find(hash, &rejected)?,
                Some(Err(found)) => found,
                Some(Ok(member)) => {
                    self.barrier.thread.with_local(|local| local.watched.add_member(set, member));
                    self.count_work(MEMBER_WORK);
                    return new;
                }
            };
            if self.barrier.revive(found).is_some_and(&mut equal) {
                return Some(found);
            }
            rejected.push(found);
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
