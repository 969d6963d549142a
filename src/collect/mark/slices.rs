//! Starting a global mark, working on it a slice at a time, and closing it.

use std::time::Duration;

use super::marker::{Grey, Marker};
use super::state::{GlobalMark, GreyQueue};
use super::sweep::Unswept;
use crate::collect::remembered::Remembered;
use crate::collect::roots::Roots;
use crate::collect::trace::{CyclePhase, ObjectStarts, ReferenceStage};
use crate::collect::weak::{Aftermath, Discovered, References, WeakTables};
use crate::object::{HOSTED, ObjectRef, Slot, WORD};
use crate::observe::{PausePhase, PauseRecord};
use crate::os::CpuTimer;
use crate::policy::Marked;
use crate::space::{RegionIndex, Side, Space, Usage};
use crate::threads::Worker;

/// Work below this is not worth setting up a slice for.
pub(crate) const MIN_SLICE: usize = 1024;

/// Links cleared references into their queues, which takes a mutator's barrier.
type Enqueue<'a> = &'a dyn Fn(Vec<ObjectRef>);

/// The parts of a heap that marking and sweeping use.
#[derive(Clone, Copy)]
pub(crate) struct Marking<'a> {
    pub state: &'a GlobalMark,
    pub space: &'a Space,
    pub roots: &'a Roots,
    pub weak: &'a WeakTables,
    pub remembered: &'a Remembered,
    #[cfg(hosted)]
    pub host: &'a dyn crate::collect::host::Host,
}

impl<'a> Marking<'a> {
    /// Takes the snapshot, in a pause that has emptied the nursery and the log. `roots` are all but those that are filed
    /// or settled, which slices read.
    pub fn start(self, roots: &[Slot]) {
        let (memory, regions) = (&self.space.memory, self.space.memory.regions);
        #[cfg(hosted)]
        self.start_watching();
        if !HOSTED {
            self.track(memory.finished_side().other(), memory.all_regions());
        }
        *self.state.references.lock() = References::default();
        let objects = |slots: &[Slot]| slots.iter().filter_map(|slot| regions.decode(slot.load())).collect();
        let rooted = self.roots.start_mark(memory.finished_side().other());
        self.remembered.backlog.start_mark();
        self.state.types.start_search();
        let mut queue = self.state.queue.lock();
        queue.grey.extend(rooted.into_iter().map(Grey::Roots).chain([Grey::Parts]));
        queue.grey.extend(roots.chunks(MIN_SLICE).map(objects).map(Grey::Objects));
        queue.marked = Marked::default();
        self.state.progress.set_phase(CyclePhase::Marking);
    }

    /// Starts remembered sets for those of `among` that could be evacuated.
    pub(super) fn track(self, side: Side, among: impl Iterator<Item = RegionIndex>) {
        let regions = self.space.memory.regions;
        let is_movable = |&region: &RegionIndex| {
            let info = regions.info(region);
            regions.state(region).is_old_small() && info.usage() == Usage::Movable && !info.is_packed()
        };
        // The sets get as much as a queue.
        let set_bytes = self.state.overflow.limit() * WORD;
        self.space.remembered.track(regions, side, &Vec::from_iter(among.filter(is_movable)), set_bytes);
    }

    /// Whether the mark's current stage has no work left. Only in a pause is that more than a hint.
    pub fn is_done(self) -> bool {
        self.state.is_running() && !self.remembered.backlog.has_work() && {
            let (references, queue) = (self.state.references.lock(), self.state.queue.lock());
            queue.busy == 0 && queue.grey.is_empty() && !references.has_work()
        }
    }

    /// Does one piece of any kind of the mark's work. Returns the work done, if there was any.
    pub fn work(self, budget: usize, interrupted: &dyn Fn() -> bool, enqueue: Enqueue<'_>) -> Option<usize> {
        (self.remembered.backlog.scan_some(self.space, self.state.is_running()))
            .or_else(|| self.trace(budget, interrupted))
            .or_else(|| self.process_references(enqueue))
    }

    /// Finishes the mark, and starts the sweep, unless the pause has by then lasted for `budget`. In that case the
    /// mark goes on after it.
    pub fn close(
        self,
        record: &mut PauseRecord,
        budget: Duration,
        enqueue: Enqueue<'_>,
    ) -> Option<Aftermath> {
        let finish = |stage| {
            record.begin(if stage == ReferenceStage::Trace {
                PausePhase::Mark
            } else {
                PausePhase::References
            });
            while !self.is_done() {
                if record.started().elapsed() > budget {
                    return false;
                }
                self.work(MIN_SLICE, &|| false, enqueue);
            }
            true
        };
        let advance = || {
            let mut references = self.state.references.lock();
            references.set_places(self.weak.watches.old_places());
            let (memory, traced) = (&self.space.memory, self.state.marked().bytes);
            let survivor = |object| (!self.state.progress.is_white(memory, object)).then_some(object);
            references.advance(self.weak, memory.regions, traced, survivor).then_some(references.stage)
        };
        if !self.state.progress.run_stages(finish, advance) {
            rare!(MarkOverran);
            return None;
        }
        record.begin(PausePhase::Finish);
        let aftermath = self.take_references().finish();
        self.state.types.end_search();
        self.space.memory.swap_sides();
        self.remembered.backlog.end_mark();
        self.remembered.candidates.clear();
        self.space.reset_free_lists();
        self.start_sweep();
        Some(aftermath)
    }

    /// Drops all work, for a full collection.
    pub fn abandon(self, record: &mut PauseRecord, enqueue: Enqueue<'_>) -> Option<Aftermath> {
        rare!(MarkAbandoned, self.state.is_running());
        #[cfg(hosted)]
        self.stop_watching();
        // Mutators may have seen references as cleared, so from here on the mark has to keep its word.
        let must_close = self.state.stage() >= ReferenceStage::Clear;
        rare!(MarkAbandonedWhileClearing, must_close);
        let aftermath = must_close.then(|| self.close(record, Duration::MAX, enqueue)).flatten();
        self.take_references();
        *self.state.queue.lock() = GreyQueue::default();
        *self.state.unswept.lock() = Unswept::default();
        self.remembered.backlog.clear();
        self.remembered.candidates.clear();
        self.state.end_cycle();
        aftermath
    }

    /// Whether references between old regions must be recorded: some region may yet be evacuated by today's sets.
    pub fn is_tracking(self) -> bool {
        #[cfg(hosted)]
        if self.remembered.ranks.is_empty() {
            return false;
        }
        self.state.phase() != CyclePhase::Idle || !self.remembered.candidates.is_empty()
    }

    /// Whether a partial collection may run. Only in a pause is that more than a hint.
    pub fn may_evacuate(self) -> bool {
        self.state.allows_evacuation()
            && self.remembered.backlog.is_empty()
            && (!HOSTED || self.is_tracking())
    }

    fn take_references(self) -> References {
        self.roots.end_mark();
        self.state.progress.set_stage(ReferenceStage::Trace);
        *self.state.starts.lock() = ObjectStarts::default();
        std::mem::take(&mut self.state.references.lock())
    }

    pub(super) fn marker(self) -> Marker<'a> {
        let watching = self.state.stage() != ReferenceStage::Trace;
        Marker::global(self, Discovered::new(self.state.soft_cutoff(), watching))
    }

    fn process_references(self, enqueue: Enqueue<'_>) -> Option<usize> {
        if self.state.stage() == ReferenceStage::Trace {
            return None;
        }
        let (mut marker, mut references) = (self.marker(), self.state.references.lock());
        // Marking in between, so that a chain of ephemerons does not take a slice for each link.
        let mut work = 0;
        while work + marker.work < MIN_SLICE && references.has_work() {
            work += references.work(self.weak, self.roots, &mut marker, MIN_SLICE);
            marker.step();
            references.absorb(&mut marker.discovered);
        }
        self.state.queue.lock().take_back(&mut marker);
        enqueue(std::mem::take(&mut references.to_enqueue));
        (work != 0).then_some(work + marker.work)
    }

    /// Marks for about `budget` of work, or until `interrupted`. Returns the work done, if there was any.
    fn trace(self, budget: usize, interrupted: &dyn Fn() -> bool) -> Option<usize> {
        let mut queue = self.state.queue.lock();
        let grey = queue.grey.pop()?;
        queue.busy += 1;
        drop(queue);
        let (started, mut marker) = (CpuTimer::start(), self.marker());
        marker.accept(grey);
        for steps in 1.. {
            if !marker.step() {
                let Some(grey) = self.state.queue.lock().grey.pop() else { break };
                marker.accept(grey);
            }
            // Steps count too, since objects that are already marked are no work but take time.
            if marker.work + 16 * steps >= budget || interrupted() {
                break;
            }
            if steps % 16 == 1 {
                let mut queue = self.state.queue.lock();
                if queue.grey.is_empty() {
                    queue.grey.extend(marker.split());
                }
            }
        }
        delay!(ReturnGrey);
        self.state.references.lock().absorb(&mut marker.discovered);
        let (time, mut queue) = (started.elapsed(), self.state.queue.lock());
        queue.take_back(&mut marker);
        queue.busy -= 1;
        queue.marked.time += time;
        Some(marker.work + 1)
    }
}

impl GreyQueue {
    pub(super) fn take_back(&mut self, marker: &mut Marker<'_>) {
        self.grey.extend(marker.surrender());
        self.marked.work += marker.work;
        self.marked.bytes += marker.bytes;
        self.marked.rounding += marker.rounding;
    }
}
