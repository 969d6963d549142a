//! The pauses that try to end a mark by incremental update.
//!
//! The first finds all the pages that were written during the mark. If they are too many it only hands them to the slices.
//! The next finds those written meanwhile, and so on for as long as they get fewer.

use std::time::{Duration, Instant};

use super::super::Pause;
use super::super::scavenge::{Request, collect_young};
use crate::collect::roots::RootScope;
use crate::observe::PausePhase;

/// About what it takes to read a written page again.
const PAGE_TIME: Duration = Duration::from_nanos(1500);

/// Those of one mark.
#[derive(Default)]
pub(super) struct Attempts {
    /// The count of ended cycles as it ran.
    cycle: Option<u64>,
    /// What the last one found.
    pages: usize,
    /// Each doubles the time of the next, so that a mutator that outruns the marker cannot keep a mark going.
    overruns: u32,
}

/// Traces all that is left, and runs the host's weak phases. False if the mark has to go on instead.
pub(in crate::collect::driver) fn finish_trace(pause: &mut Pause<'_>, budget: Duration) -> bool {
    let (gc, marking) = (pause.gc, pause.gc.marking());
    let attempts = &mut *gc.hosting.closing.lock();
    if attempts.cycle != Some(gc.mark.ended()) {
        *attempts = Attempts { cycle: Some(gc.mark.ended()), pages: usize::MAX, overruns: 0 };
    }
    let pages = marking.grey_written_pages();
    let is_shrinking = pages < std::mem::replace(&mut attempts.pages, pages) / 4 * 3;
    let is_premature = is_shrinking && PAGE_TIME.saturating_mul(pages as u32) > budget / 2;
    if !is_premature {
        collect_young(pause, Request::Empty);
    }
    pause.record.begin(PausePhase::Roots);
    let roots = pause.world.gather_roots(RootScope::All, &[]);
    pause.record.stats.roots += roots.read;
    marking.grey_referents(roots.slots.iter().copied());
    if is_premature {
        return false;
    }
    pause.record.begin(PausePhase::Mark);
    let is_finished = marking
        .finish_trace(&gc.threads.gang, Instant::now() + budget * (1 << attempts.overruns.min(16)) / 2);
    attempts.overruns += u32::from(!is_finished);
    is_finished
}
