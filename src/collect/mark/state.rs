//! What the threads that work on one global mark share.

use super::marker::Grey;
use super::stack::Overflow;
use super::sweep::Unswept;
use super::types::Types;
use crate::collect::roots::PauseRoots;
use crate::collect::trace::{CyclePhase, ObjectStarts, Progress, ReferenceStage};
use crate::collect::weak::References;
use crate::object::{HOSTED, ObjectRef, Slot};
use crate::policy::Marked;
use crate::space::{Regions, Space, State};
use crate::sync::{AtomicU64, Mutex, Ordering};

#[derive(Default)]
pub(super) struct GreyQueue {
    pub grey: Vec<Grey>,
    /// Slices that hold grey objects.
    pub busy: usize,
    pub marked: Marked,
}

/// The atomics are relaxed: they change in pauses, or only steer.
pub(crate) struct GlobalMark {
    pub progress: Progress,
    /// Cycles that have ended, or that a full collection has overtaken.
    ended: AtomicU64,
    pub(super) queue: Mutex<GreyQueue>,
    /// For a full collection too.
    pub overflow: Overflow,
    pub(super) references: Mutex<References>,
    pub(super) starts: Mutex<ObjectStarts>,
    pub(super) unswept: Mutex<Unswept>,
    /// Soft references that were last used before this time are weak.
    soft_cutoff: AtomicU64,
    pub types: Types,
}

impl GlobalMark {
    pub fn new(space: &Space) -> std::io::Result<Self> {
        Ok(Self {
            progress: Progress::default(),
            ended: AtomicU64::new(0),
            queue: Mutex::default(),
            overflow: Overflow::new(&space.memory)?,
            references: Mutex::default(),
            starts: Mutex::default(),
            unswept: Mutex::default(),
            soft_cutoff: AtomicU64::new(0),
            types: Types::default(),
        })
    }

    #[inline]
    pub fn is_running(&self) -> bool {
        self.phase() == CyclePhase::Marking
    }

    /// Whether what becomes old now is black. A host's barrier keeps no snapshot, so there it is left for the marker.
    #[inline]
    pub fn blackens(&self) -> bool {
        !HOSTED && self.is_running()
    }

    #[inline]
    pub fn phase(&self) -> CyclePhase {
        self.progress.phase()
    }

    #[inline]
    pub fn stage(&self) -> ReferenceStage {
        self.progress.stage()
    }

    /// Whether old objects may move. Past its first stage, or after an overflow, a mark keeps tables of their
    /// addresses.
    pub fn allows_evacuation(&self) -> bool {
        self.phase() != CyclePhase::Sweeping
            && self.stage() == ReferenceStage::Trace
            && self.overflow.is_empty()
    }

    pub fn soft_cutoff(&self) -> u64 {
        self.soft_cutoff.load(Ordering::Relaxed)
    }

    pub fn set_soft_cutoff(&self, time: u64) {
        self.soft_cutoff.store(time, Ordering::Relaxed);
    }

    /// The old object that an ambiguous word points into, unless the running mark has reached it. Such an
    /// object has been where it is since the mark began, so the starts that are cached stay right.
    pub fn resolve_unmarked(&self, space: &Space, word: usize) -> Option<ObjectRef> {
        let regions = space.memory.regions;
        let address = regions.mark_address(regions.contain(word)?);
        if !space.memory.is_valid_and_unmarked(address) || self.stage().is_clearing() {
            None
        } else {
            self.starts.lock().resolve(space, word, State::OLD)
        }
    }

    pub fn ended(&self) -> u64 {
        self.ended.load(Ordering::Relaxed)
    }

    pub fn marked(&self) -> Marked {
        self.queue.lock().marked
    }

    /// Counts bytes that were blackened by being copied.
    pub fn count_marked(&self, bytes: usize) {
        self.queue.lock().marked.bytes += bytes;
    }

    pub fn push_grey(&self, grey: impl IntoIterator<Item = Grey>) {
        self.queue.lock().grey.extend(grey);
    }

    /// Queues a batch that a mutator has greyed. Until the marker gets to an object it can be greyed again and again,
    /// so past a limit they go in the overflow set, which holds each once.
    pub fn push_batch(&self, batch: Vec<ObjectRef>) {
        let grey = &mut self.queue.lock().grey;
        if grey.len() * batch.len() < self.overflow.limit() && !fault!(MarkStack) {
            return grey.push(Grey::Objects(batch));
        }
        self.overflow.spill(batch.into_iter());
        if !matches!(grey.last(), Some(Grey::Overflow)) {
            grey.push(Grey::Overflow);
        }
    }

    pub fn take_grey(&self) -> Vec<Grey> {
        std::mem::take(&mut self.queue.lock().grey)
    }

    pub fn grey_roots(&self, regions: Regions) -> PauseRoots {
        PauseRoots::new(
            regions,
            self.queue.lock().grey.iter_mut().flat_map(Grey::objects).map(|object| *object),
        )
    }

    pub fn finalizer_roots(&self) -> Vec<Slot> {
        self.references.lock().finalizer_roots().collect()
    }

    pub fn grey_count(&self) -> usize {
        self.queue.lock().grey.iter().map(Grey::len).sum()
    }

    pub(super) fn end_cycle(&self) {
        self.overflow.clear();
        self.progress.set_phase(CyclePhase::Idle);
        self.ended.fetch_add(1, Ordering::Relaxed);
    }
}
