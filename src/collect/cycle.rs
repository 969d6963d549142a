//! The global cycle, and the slices in which its work is done beside the mutators.
//!
//! ```text
//!          a scavenge that starts a mark            a pause that finds nothing grey
//!   Idle -------------------------------> Marking --------------------------------> Sweeping
//!     ^------------------------- the slice that sweeps the last region -----------------'
//! ```
//!
//! A slice runs inside the heap and returns all it holds before it ends. So a pause finds every grey object
//! in the queues, and never meets a half-swept region.

use std::time::{Duration, Instant};

use super::conservative::ObjectStarts;
use super::mark::{Grey, Marker};
use super::mark_stack::Overflow;
use super::phases::Step;
use super::policy::Policy;
use super::progress::{Phase, Progress, Stage};
use super::references::{Discovered, References};
use super::roots::PauseRoots;
use super::unscanned::{Backlog, Unscanned};
use super::{Collector, Inside, Pause, RootScope};
use crate::object::{ObjectRef, Slot};
use crate::space::{Recorder, RegionIndex, Regions, Space, State, Usage};
use crate::sync::{AbortOnPanic, AtomicI64, AtomicU64, AtomicUsize, Mutex, Ordering};
use crate::threads::Worker;

/// Work below this is not worth setting up a slice for.
const MIN_SLICE: usize = 1024;
/// The most that one allocation pays: a few hundred microseconds.
pub(super) const MAX_SLICE: usize = 16 << 10;

/// What a slice came to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slice {
    Worked,
    /// Nothing is grey that a pause need not find.
    MarkDone,
    /// There is no work, or other threads hold it all.
    Nothing,
}

#[derive(Default)]
struct Queues {
    grey: Vec<Grey>,
    unscanned: Backlog,
    unswept: Vec<RegionIndex>,
    /// Slices that hold grey or unscanned work.
    busy: usize,
    sweepers: usize,
    marked: Marked,
}

/// The progress of the running mark.
#[derive(Clone, Copy, Default)]
pub(super) struct Marked {
    pub work: usize,
    pub bytes: usize,
    pub time: Duration,
}

/// The atomics are relaxed: they change in pauses, or only steer.
pub(crate) struct Cycle {
    pub(super) progress: Progress,
    /// Cycles that have ended, or that a full collection has overtaken.
    ended: AtomicU64,
    queues: Mutex<Queues>,
    /// For a full collection too. Locked last.
    pub(super) overflow: Overflow,
    /// Locked before `queues`.
    references: Mutex<References>,
    /// Soft references below this age are strong.
    soft_age: AtomicUsize,
    starts: Mutex<ObjectStarts>,
    /// Work that each byte allocated owes, as the bits of an `f64`. Zero when there is none to do.
    rate: AtomicU64,
    /// Work owed and not yet done. The background thread usually keeps it negative.
    debt: AtomicI64,
}

impl Cycle {
    pub(super) fn new(space: &Space) -> std::io::Result<Self> {
        Ok(Self {
            progress: Progress::default(),
            ended: AtomicU64::new(0),
            queues: Mutex::default(),
            overflow: Overflow::new(&space.memory)?,
            references: Mutex::default(),
            soft_age: AtomicUsize::new(0),
            starts: Mutex::default(),
            rate: AtomicU64::new(0),
            debt: AtomicI64::new(0),
        })
    }

    #[inline]
    pub fn phase(&self) -> Phase {
        self.progress.phase()
    }

    #[inline]
    pub(super) fn stage(&self) -> Stage {
        self.progress.stage()
    }

    /// Whether old objects may move. Past its first stage, or after an overflow, a mark keeps tables of their
    /// addresses.
    pub(super) fn allows_evacuation(&self) -> bool {
        self.phase() != Phase::Sweeping && self.stage() == Stage::Trace && self.overflow.is_empty()
    }

    pub(super) fn soft_age(&self) -> usize {
        self.soft_age.load(Ordering::Relaxed)
    }

    pub(super) fn set_soft_age(&self, age: usize) {
        self.soft_age.store(age, Ordering::Relaxed);
    }

    /// The old object that an ambiguous word points into, unless the running mark has reached it. Such an
    /// object has been where it is since the mark began, so the starts that are cached stay right.
    pub(super) fn resolve_unmarked(&self, space: &Space, word: usize) -> Option<ObjectRef> {
        let regions = space.memory.regions;
        let address = regions.mark_address(regions.contain(word)?);
        if !space.memory.is_valid_and_unmarked(address) || self.stage().is_clearing() {
            None
        } else {
            self.starts.lock().resolve(space, word, State::OLD)
        }
    }

    pub(super) fn ended(&self) -> u64 {
        self.ended.load(Ordering::Relaxed)
    }

    pub(super) fn marked(&self) -> Marked {
        self.queues.lock().marked
    }

    /// Counts bytes that were blackened by being copied.
    pub(super) fn count_marked(&self, bytes: usize) {
        self.queues.lock().marked.bytes += bytes;
    }

    pub(super) fn set_rate(&self, work_per_byte: f64) {
        self.rate.store(work_per_byte.to_bits(), Ordering::Relaxed);
        // The new rate allows for all progress so far, so old debts and credits are settled.
        self.debt.store(0, Ordering::Relaxed);
    }

    pub(super) fn rate(&self) -> f64 {
        f64::from_bits(self.rate.load(Ordering::Relaxed))
    }

    pub(super) fn push_grey(&self, grey: impl IntoIterator<Item = Grey>) {
        self.queues.lock().grey.extend(grey);
    }

    pub(super) fn take_grey(&self) -> Vec<Grey> {
        std::mem::take(&mut self.queues.lock().grey)
    }

    pub fn grey_roots(&self, regions: Regions) -> PauseRoots {
        PauseRoots::new(
            regions,
            self.queues.lock().grey.iter_mut().flat_map(Grey::objects).map(|object| *object),
        )
    }

    pub(super) fn doomed(&self) -> Vec<Slot> {
        self.references.lock().doomed().collect()
    }

    pub(super) fn grey_count(&self) -> usize {
        self.queues.lock().grey.iter().map(Grey::len).sum()
    }

    pub(super) fn unscanned<R>(&self, use_backlog: impl FnOnce(&mut Backlog) -> R) -> R {
        use_backlog(&mut self.queues.lock().unscanned)
    }

    pub(super) fn push_unscanned(&self, unscanned: Vec<Unscanned>) {
        self.unscanned(|backlog| backlog.extend(unscanned));
    }

    /// Whether the remembered sets lack anything, so that no partial collection may run.
    pub fn has_unscanned(&self) -> bool {
        !self.queues.lock().unscanned.is_empty()
    }

    /// Whether the mark's current stage has no work left.
    pub(super) fn is_mark_done(&self) -> bool {
        self.phase() == Phase::Marking && {
            let (references, queues) = (self.references.lock(), self.queues.lock());
            queues.busy == 0
                && queues.grey.is_empty()
                && !queues.unscanned.has_work()
                && !references.has_work()
        }
    }

    /// Takes the snapshot. The nursery must be empty.
    pub(super) fn start(&self, pause: &mut Pause<'_>, policy: &mut Policy) {
        let gc = pause.gc;
        let (memory, regions) = (&gc.space.memory, gc.space.memory.regions);
        let movable =
            |region| regions.state(region).is_old_small() && regions.info(region).usage() == Usage::Movable;
        let small: Vec<_> = memory.all_regions().filter(|&region| movable(region)).collect();
        gc.space.remembered.track(
            regions,
            memory.finished_side().other(),
            &small,
            policy.sizing.start_mark(memory.used()),
        );
        let roots = gc.roots.gather(pause, RootScope::Unfiled, &[]);
        pause.stats.roots += roots.slots.len();
        *self.references.lock() = References::new(Vec::new(), true);
        let objects = |slots: &[Slot]| slots.iter().filter_map(|slot| regions.decode(slot.load())).collect();
        let rooted = gc.roots.rooted_regions();
        let mut queues = self.queues.lock();
        queues.grey.extend(rooted.into_iter().map(Grey::Roots));
        queues.grey.extend(roots.slots.chunks(MIN_SLICE).map(objects).map(Grey::Objects));
        queues.marked = Marked::default();
        queues.unscanned.start_mark();
        self.progress.set_phase(Phase::Marking);
        pause.stats.started_mark = true;
        // What was allocated before the mark owes it nothing. For a huge array that would be one long stall.
        // SAFETY: this thread leads the pause.
        pause.threads().for_each(|thread| unsafe { thread.local() }.unpaid = 0);
    }

    /// Finishes the mark if that takes no longer than `budget`. Otherwise it goes on after the pause.
    pub(super) fn close(&self, pause: &mut Pause<'_>, budget: Duration) {
        let gc = pause.gc;
        let (space, memory) = (&gc.space, &gc.space.memory);
        let finish = |stage| {
            pause.begin(if stage == Stage::Trace { Step::Mark } else { Step::References });
            while !self.is_mark_done() {
                if pause.started.elapsed() > budget {
                    return false;
                }
                self.mark_some(pause.leader, MIN_SLICE, &|| false);
            }
            true
        };
        let advance = || {
            let mut references = self.references.lock();
            references.set_places(gc.lifecycle.old_places());
            references.advance(gc).then_some(references.stage)
        };
        if !self.progress.run_stages(finish, advance) {
            rare!(MarkOverran);
            pause.stats.overran = true;
            return;
        }
        pause.begin(Step::Finish);
        self.take_references().finish(pause);
        memory.swap_sides();
        self.unscanned(Backlog::end_mark);
        space.reset_free_lists();
        let mut unswept: Vec<_> = memory.regions_with(State::OLD).collect();
        unswept.reverse();
        gc.policy.lock().after_mark(self.marked(), gc.external.outstanding());
        self.progress.set_phase(Phase::Sweeping);
        if unswept.is_empty() {
            self.end();
        }
        self.queues.lock().unswept = unswept;
    }

    fn end(&self) {
        self.overflow.clear();
        self.progress.set_phase(Phase::Idle);
        self.ended.fetch_add(1, Ordering::Relaxed);
    }

    fn take_references(&self) -> References {
        self.progress.set_stage(Stage::Trace);
        *self.starts.lock() = ObjectStarts::default();
        std::mem::take(&mut self.references.lock())
    }

    /// Drops all work, for a full collection.
    pub(super) fn abandon(&self, pause: &mut Pause<'_>) {
        rare!(MarkAbandoned, self.phase() == Phase::Marking);
        // Mutators may have seen references as cleared, so from here on the mark has to keep its word.
        if self.stage() >= Stage::Clear {
            rare!(MarkAbandonedWhileClearing);
            self.close(pause, Duration::MAX);
        }
        self.take_references();
        *self.queues.lock() = Queues::default();
        self.end();
    }

    /// Does one piece of any kind of the mark's work. Returns the work done, if there was any.
    fn mark_some(&self, inside: Inside<'_>, budget: usize, interrupted: &dyn Fn() -> bool) -> Option<usize> {
        (self.scan_unscanned(&inside.gc.space))
            .or_else(|| self.mark(inside.gc, budget, interrupted))
            .or_else(|| self.process_references(inside))
    }

    fn marker<'a>(&self, gc: &'a Collector) -> Marker<'a> {
        Marker::global(gc, Discovered::new(self.soft_age(), self.stage() != Stage::Trace))
    }

    fn process_references(&self, inside: Inside<'_>) -> Option<usize> {
        if self.stage() == Stage::Trace {
            return None;
        }
        let (mut marker, mut references) = (self.marker(inside.gc), self.references.lock());
        // Marking in between, so that a chain of ephemerons does not take a slice for each link.
        let mut work = 0;
        while work + marker.work < MIN_SLICE && references.has_work() {
            work += references.work(inside.gc, &mut marker, MIN_SLICE);
            marker.step();
            references.absorb(&mut marker.discovered);
        }
        let mut queues = self.queues.lock();
        queues.marked.work += marker.work;
        queues.marked.bytes += marker.bytes;
        drop(queues);
        self.push_grey(marker.surrender());
        inside.enqueue(std::mem::take(&mut references.to_enqueue));
        (work != 0).then_some(work + marker.work)
    }

    /// Marks for about `budget` of work, or until `interrupted`. Returns the work done, if there was any.
    fn mark(&self, gc: &Collector, budget: usize, interrupted: &dyn Fn() -> bool) -> Option<usize> {
        let mut queues = self.queues.lock();
        let grey = queues.grey.pop()?;
        queues.busy += 1;
        drop(queues);
        let (started, mut marker) = (Instant::now(), self.marker(gc));
        marker.accept(grey);
        for steps in 1.. {
            if !marker.step() {
                let Some(grey) = self.queues.lock().grey.pop() else { break };
                marker.accept(grey);
            }
            // Steps count too, since objects that are already marked are no work but take time.
            if marker.work + 16 * steps >= budget || interrupted() {
                break;
            }
            if steps % 16 == 1 {
                let mut queues = self.queues.lock();
                if queues.grey.is_empty() {
                    queues.grey.extend(marker.split());
                }
            }
        }
        delay!(ReturnGrey);
        self.references.lock().absorb(&mut marker.discovered);
        let mut queues = self.queues.lock();
        queues.grey.extend(marker.surrender());
        queues.busy -= 1;
        queues.marked.work += marker.work;
        queues.marked.bytes += marker.bytes;
        queues.marked.time += started.elapsed();
        Some(marker.work + 1)
    }

    /// Records the references in one piece of unscanned memory. Returns the work done, if there was any.
    fn scan_unscanned(&self, space: &Space) -> Option<usize> {
        let mut queues = self.queues.lock();
        let piece = queues.unscanned.take()?;
        queues.busy += 1;
        drop(queues);
        let recorder = Recorder::new(&space.remembered, &space.memory, true, self.phase() == Phase::Marking);
        let work = piece.scan(space.memory.finished_marks(), recorder);
        self.queues.lock().busy -= 1;
        Some(work)
    }

    /// Only in a pause.
    pub(super) fn scan_all_unscanned(&self, space: &Space) {
        self.unscanned(Backlog::hasten);
        while self.scan_unscanned(space).is_some() {}
    }
}

impl Inside<'_> {
    /// Does about `budget` of whatever work is pending. It moves nothing, so allocation can call it.
    pub(super) fn slice(self, budget: usize) -> Slice {
        let cycle = &self.gc.cycle;
        let _span = tracing::trace_span!("slice", phase = ?cycle.phase()).entered();
        let interrupted = || self.thread.must_stop();
        let mut done = 0;
        AbortOnPanic::run(|| {
            while done < budget && (done == 0 || !interrupted()) {
                let work = (cycle.mark_some(self, budget - done, &interrupted))
                    .or_else(|| self.sweep_some())
                    .or_else(|| self.gc.tidy());
                let Some(work) = work else { break };
                done += work;
            }
        });
        cycle.debt.fetch_sub(done as i64, Ordering::Relaxed);
        rare!(ReferencesInSlices, done != 0 && cycle.stage() != Stage::Trace);
        if cycle.is_mark_done() {
            Slice::MarkDone
        } else if done != 0 {
            Slice::Worked
        } else {
            Slice::Nothing
        }
    }

    fn sweep_some(self) -> Option<usize> {
        let (gc, cycle) = (self.gc, &self.gc.cycle);
        let mut queues = cycle.queues.lock();
        let keep = queues.unswept.len().checked_sub(1)?.saturating_sub(7);
        let regions = queues.unswept.split_off(keep);
        queues.sweepers += 1;
        drop(queues);
        delay!(Sweep);
        let work = gc.sweep(&regions);
        let mut queues = cycle.queues.lock();
        queues.sweepers -= 1;
        if queues.sweepers == 0 && queues.unswept.is_empty() {
            cycle.end();
        }
        Some(work)
    }

    /// Pays for `bytes` of allocation, so that the cycle ends before space does.
    pub(super) fn assist(self, bytes: usize) {
        let cycle = &self.gc.cycle;
        let owed = (cycle.rate() * bytes as f64) as i64;
        if owed == 0 {
            return;
        }
        let debt = cycle.debt.fetch_add(owed, Ordering::Relaxed) + owed;
        if debt < MIN_SLICE as i64 {
            return;
        }
        // At least this allocation's share, and more while there are arrears.
        match self.slice((debt as usize).min(MAX_SLICE.max(2 * owed as usize)).min(16 * MAX_SLICE)) {
            Slice::Worked => {}
            Slice::MarkDone => self.thread.request_poll(),
            Slice::Nothing => cycle.debt.store(0, Ordering::Relaxed),
        }
    }
}
