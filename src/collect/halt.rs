//! Stopping the world only to look at it.
//!
//! A halt is no collection. It takes only their TLHs from the threads, records nothing, and leaves both mark maps
//! and the running mark as they are. So there is nothing to undo, and a panic may unwind through it.

use std::cell::RefCell;

use super::conservative::ObjectStarts;
use super::mutator::MutatorState;
use super::pause::{complain, retire_tlh};
use super::progress::Stage;
use super::{Collector, Inside, MutatorThread};
use crate::object::{ObjectRef, Slot};
use crate::space::State;
use crate::threads::Stopped;

/// Proof that no other thread is in the heap, and that every region can be walked.
pub(crate) struct Halt<'a> {
    pub gc: &'a Collector,
    stopped: Stopped<'a, MutatorState>,
    starts: RefCell<ObjectStarts>,
}

impl<'a> Inside<'a> {
    /// A safepoint that stops the other threads until the result is dropped. Pauses that others lead may come
    /// first. The caller must not allocate, or reach another safepoint, meanwhile.
    pub fn halt(self) -> Halt<'a> {
        let stopped = loop {
            self.save_stack();
            match self.gc.world.try_stop(self.thread, complain) {
                Some(stopped) => break stopped,
                None => self.yield_to_pause(),
            }
        };
        stopped.threads().for_each(|thread| retire_tlh(self.gc, thread));
        self.gc.space.nursery.seal();
        Halt { gc: self.gc, stopped, starts: Default::default() }
    }
}

impl Halt<'_> {
    pub(super) fn threads(&self) -> impl Iterator<Item = &MutatorThread> {
        self.stopped.threads()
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

    pub(super) fn is_condemned(&self, object: ObjectRef) -> bool {
        self.gc.cycle.progress.is_condemned(&self.gc.space.memory, object)
    }

    pub(super) fn is_past_revival(&self, object: ObjectRef) -> bool {
        self.gc.cycle.stage() == Stage::ClearLate && self.is_condemned(object)
    }
}
