//! How far the global mark has got, and what that means for a mutator that meets an object.
//!
//! A weak read races with the end of marking. The answer is that a mark changes stage only in a pause, after
//! taking what each thread has greyed. So a read either greys its object in time for the stage that traces it,
//! or falls in a stage that marks nothing more, and then the mark bit says whether the slot is as good as cleared.

use crate::object::ObjectRef;
use crate::space::{Memory, State};
use crate::sync::{AtomicU8, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CyclePhase {
    Idle,
    Marking,
    Sweeping,
}

/// How far a mark has got with weak references. `weak::references` has each stage's work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ReferenceStage {
    #[default]
    Trace,
    Ephemerons,
    Clear,
    Revive,
    ClearLate,
}

impl ReferenceStage {
    pub const ALL: [Self; 5] = [Self::Trace, Self::Ephemerons, Self::Clear, Self::Revive, Self::ClearLate];

    /// Nothing more is marked during such a stage.
    pub fn is_clearing(self) -> bool {
        matches!(self, Self::Clear | Self::ClearLate)
    }
}

/// The stage changes only in pauses, so it is relaxed.
#[derive(Default)]
pub(crate) struct Progress {
    phase: AtomicU8,
    stage: AtomicU8,
}

impl Progress {
    #[inline]
    pub fn phase(&self) -> CyclePhase {
        // Acquire: pairs with `set_phase`, so that whoever sees a sweep ended may free the types that it read.
        match self.phase.load(Ordering::Acquire) {
            0 => CyclePhase::Idle,
            1 => CyclePhase::Marking,
            _ => CyclePhase::Sweeping,
        }
    }

    pub fn set_phase(&self, phase: CyclePhase) {
        // Release: pairs with `phase`.
        self.phase.store(phase as u8, Ordering::Release);
    }

    #[inline]
    pub fn stage(&self) -> ReferenceStage {
        ReferenceStage::ALL[usize::from(self.stage.load(Ordering::Relaxed))]
    }

    pub fn set_stage(&self, stage: ReferenceStage) {
        self.stage.store(stage as u8, Ordering::Relaxed);
    }

    /// Takes the mark through its stages, in a pause that has taken what each thread has greyed. `finish` does
    /// the rest of a stage's work, and `advance` prepares the next stage, if there is one. If `finish` gives up,
    /// the result is false and the stage goes on beside the mutators.
    pub fn run_stages(
        &self,
        mut finish: impl FnMut(ReferenceStage) -> bool,
        mut advance: impl FnMut() -> Option<ReferenceStage>,
    ) -> bool {
        while finish(self.stage()) {
            let Some(next) = advance() else { return true };
            self.set_stage(next);
        }
        false
    }

    /// Whether a running mark has yet to reach the object.
    #[inline]
    pub fn is_white(&self, memory: &Memory, object: ObjectRef) -> bool {
        self.phase() == CyclePhase::Marking
            && memory.regions.state_at(object.address()).any(State::OLD)
            && !memory.next_marks().get(object.address())
    }

    /// Whether the running mark is clearing the references to this object, and only has yet to get to some.
    pub fn is_condemned(&self, memory: &Memory, object: ObjectRef) -> bool {
        self.is_white(memory, object) && self.stage().is_clearing()
    }

    /// Makes a valid object that was only weakly reachable safe to use, unless it is condemned.
    #[inline]
    pub fn revive(&self, memory: &Memory, object: ObjectRef, grey: impl FnOnce()) -> Option<ObjectRef> {
        delay!(WeakRead);
        rare!(WeakReadWhileClearing, self.stage().is_clearing());
        if self.is_white(memory, object) {
            if self.stage().is_clearing() {
                return None;
            }
            rare!(WeakReadGreyed);
            grey();
        }
        Some(object)
    }
}
