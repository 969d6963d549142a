//! Collector work between pauses, and who pays for it.

use super::finalizer::enqueue;
use super::{Collector, Inside};
use crate::collect::mark::MIN_SLICE;
use crate::collect::trace::{CyclePhase, ReferenceStage};
use crate::policy::DENSE;
use crate::sync::{AbortOnPanic, AtomicI64, AtomicU64, Ordering};

/// The most that one allocation pays: a few hundred microseconds.
pub(super) const MAX_SLICE: usize = 16 << 10;
/// The work of giving a huge page's worth of memory back.
const TRIM_WORK: usize = 16 << 10;
/// Candidates whose holes go on free lists at a time, and the work of each.
const RELEASED: usize = 256;
const RELEASE_WORK: usize = 16;
/// The work that a mutator does for each unit that its stores have made. With more than one, the queues shrink.
const STORE_RATE: usize = 2;

/// What a slice came to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slice {
    Worked,
    /// Nothing is grey that a pause need not find.
    MarkDone,
    /// There is no work, or other threads hold it all.
    Nothing,
}

/// The work that mutators owe, so that a cycle ends before space does. It only steers, so it is relaxed.
#[derive(Default)]
pub(super) struct Debt {
    /// Work that each byte allocated owes, as the bits of an `f64`. Zero when there is none to do.
    rate: AtomicU64,
    /// Work owed and not yet done. The background thread usually keeps it negative.
    owed: AtomicI64,
}

impl Debt {
    pub fn set_rate(&self, work_per_byte: f64) {
        self.rate.store(work_per_byte.to_bits(), Ordering::Relaxed);
        // The new rate allows for all progress so far, so old debts and credits are settled.
        self.owed.store(0, Ordering::Relaxed);
    }

    pub fn rate(&self) -> f64 {
        f64::from_bits(self.rate.load(Ordering::Relaxed))
    }
}

/// Does about `budget` of whatever work is pending. It moves nothing, so allocation can call it.
pub(super) fn slice(inside: Inside<'_>, budget: usize) -> Slice {
    let (gc, marking) = (inside.gc, inside.gc.marking());
    let _span = tracing::trace_span!("slice", phase = ?gc.mark.phase()).entered();
    let interrupted = || inside.thread.must_stop();
    let mut done = 0;
    AbortOnPanic::run(|| {
        while done < budget && (done == 0 || !interrupted()) {
            let work = (marking.work(budget - done, &interrupted, &|cleared| enqueue(inside, cleared)))
                .or_else(|| sweep(gc))
                .or_else(|| tidy(gc));
            let Some(work) = work else { break };
            done += work;
        }
    });
    gc.pacing.debt.owed.fetch_sub(done as i64, Ordering::Relaxed);
    rare!(ReferencesInSlices, done != 0 && gc.mark.stage() != ReferenceStage::Trace);
    if marking.is_done() {
        Slice::MarkDone
    } else if done != 0 {
        Slice::Worked
    } else {
        Slice::Nothing
    }
}

fn sweep(gc: &Collector) -> Option<usize> {
    let sparse =
        if gc.settings.stress != 0 { usize::MAX } else { (gc.settings.region_size as f64 * DENSE) as usize };
    let keep_holes = gc.pacing.meters.placement().packs_large;
    gc.marking().sweep_some(sparse, keep_holes, |drops| gc.drop_later(drops)).inspect(|_| gc.unload_types())
}

/// Does one of the chores that follow a sweep. Returns the work done, if there was any.
fn tidy(gc: &Collector) -> Option<usize> {
    if gc.mark.phase() == CyclePhase::Sweeping {
        return None;
    }
    let (evacuating, release, keep) = gc.ask(|policy, heap| {
        (policy.is_evacuating(heap), policy.should_release_candidates(heap), policy.committed_goal(heap))
    });
    if evacuating && gc.remembered.backlog.schedule_deferred() {
        return Some(1);
    }
    if release {
        let unwanted = gc.remembered.candidates.take(RELEASED, 1.0);
        unwanted.iter().for_each(|candidate| candidate.reuse_holes(&gc.space));
        return Some(1 + RELEASE_WORK * unwanted.len());
    }
    gc.space.memory.trim(keep).then_some(TRIM_WORK)
}

/// Pays for `bytes` of allocation.
pub(super) fn assist(inside: Inside<'_>, bytes: usize) {
    pay(inside, (inside.gc.pacing.debt.rate() * bytes as f64) as i64);
}

/// Pays for the thread's stores. Only at a safepoint, since a barrier may run under the locks that slices take.
pub(super) fn assist_for_stores(inside: Inside<'_>) {
    let work = inside.thread.with_local(|local| std::mem::take(&mut local.unpaid_stores));
    if inside.gc.pacing.debt.rate() != 0.0 {
        pay(inside, (STORE_RATE * work) as i64);
    }
}

fn pay(inside: Inside<'_>, share: i64) {
    let debt = &inside.gc.pacing.debt;
    if share == 0 {
        return;
    }
    let owed = debt.owed.fetch_add(share, Ordering::Relaxed) + share;
    if owed < MIN_SLICE as i64 {
        return;
    }
    // At least this share, and more while there are arrears.
    match slice(inside, (owed as usize).min(MAX_SLICE.max(2 * share as usize)).min(16 * MAX_SLICE)) {
        Slice::Worked => {}
        Slice::MarkDone => inside.thread.request_poll(),
        // Only a pause makes more work.
        Slice::Nothing if inside.gc.mark.phase() == CyclePhase::Idle => debt.set_rate(0.0),
        Slice::Nothing => debt.owed.store(0, Ordering::Relaxed),
    }
}
