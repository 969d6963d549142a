//! Stopping the world only to look at it.
//!
//! A halt is no collection. It records nothing, and leaves the log, both mark maps and the running
//! mark as they are. So there is nothing to undo, and a panic may unwind through it.

use std::cell::RefCell;

use super::pause::StoppedWorld;
use super::safepoint::{persist, try_stop};
use super::{Collector, Inside};
use crate::collect::roots::{RootGroup, RootKind};
use crate::collect::trace::{ObjectStarts, ReferenceStage};
use crate::collect::weak::WatchKind;
use crate::object::{ObjectRef, Slot};
use crate::space::State;
use crate::sync::AbortOnPanic;

/// Proof that no other thread is in the heap, and that every region can be walked.
pub(crate) struct Halt<'a> {
    pub gc: &'a Collector,
    world: StoppedWorld<'a>,
    starts: RefCell<ObjectStarts>,
}

impl<'a> Halt<'a> {
    pub(super) fn new(inside: Inside<'a>) -> Self {
        let world = StoppedWorld::new(inside.gc, persist(|| try_stop(inside)));
        Self { gc: inside.gc, world, starts: Default::default() }
    }

    /// The groups that are not empty, by kind and then by label. No lock is held afterwards.
    pub fn roots(&self) -> Vec<RootGroup> {
        let Collector { roots, weak, mark, threads, .. } = self.gc;
        // A panic in a root source aborts here as it does in a collection.
        let mut survey = AbortOnPanic::run(|| {
            roots.survey(self.world.stacks(), threads.world.names(), &|word| self.resolve(word))
        });
        weak.watches.for_each(roots.regions, |object, kind| {
            let kind = match kind {
                Some(WatchKind::Finalizer(_)) if self.is_condemned(object) => RootKind::PendingFinalizer,
                Some(WatchKind::Finalizer(_)) => RootKind::Unfinalized,
                Some(kind) if kind.is_abandoned() => return,
                Some(WatchKind::WeakRoot(_)) | None if self.is_condemned(object) => return,
                Some(WatchKind::WeakRoot(_)) | None => RootKind::WeakRoot,
                Some(_) if self.is_past_revival(object) => return,
                Some(WatchKind::Monitor(_)) => RootKind::Monitor,
                Some(WatchKind::Synchronizer) => RootKind::Synchronizer,
            };
            survey.add(kind, object);
        });
        let due = mark.finalizer_roots().into_iter().filter_map(|slot| self.read(slot));
        due.for_each(|object| survey.add(RootKind::PendingFinalizer, object));
        survey.into_groups()
    }

    pub fn read(&self, slot: Slot) -> Option<ObjectRef> {
        self.gc.space.memory.regions.decode(slot.load())
    }

    /// What a mutator would get from a weak slot, but without reviving it.
    pub fn read_weak(&self, slot: Slot) -> Option<ObjectRef> {
        self.read(slot).filter(|&object| !self.is_condemned(object))
    }

    /// A phantom reference outlasts the first round of clearing, after which a finalizer may revive its object.
    pub fn read_phantom(&self, slot: Slot) -> Option<ObjectRef> {
        self.read(slot).filter(|&object| !self.is_past_revival(object))
    }

    /// The object that an ambiguous word keeps alive.
    pub fn resolve(&self, word: usize) -> Option<ObjectRef> {
        let object = self.starts.borrow_mut().resolve(&self.gc.space, word, State::YOUNG | State::OLD);
        object.filter(|&object| !self.is_condemned(object))
    }

    fn is_condemned(&self, object: ObjectRef) -> bool {
        self.gc.mark.progress.is_condemned(&self.gc.space.memory, object)
    }

    fn is_past_revival(&self, object: ObjectRef) -> bool {
        self.gc.mark.stage() == ReferenceStage::ClearLate && self.is_condemned(object)
    }
}
