//! `COPPICE_STRESS`: collections at every Nth safepoint, and a failure in every Nth `retry`.

use super::Inside;
use super::requests::{collect, finish_cycle, scavenge, start_mark};
use super::scavenge::Request;
use crate::collect::mutator::AllocError;
use crate::stats::{Cause, CollectionKind};
use crate::sync::Ordering;

/// Rotates through every kind of collection, and through a mark that the others run into.
pub(super) fn at_safepoint(inside: Inside<'_>) {
    let gc = inside.gc;
    let count = gc.diagnostics.safepoints.fetch_add(1, Ordering::Relaxed) + 1;
    if count.is_multiple_of(gc.settings.stress) {
        match count / gc.settings.stress % 11 {
            1 | 5 => collect(inside, CollectionKind::Scavenge, Cause::Stress),
            2 => while !scavenge(inside, Request::Promote, Cause::Stress) {},
            7 => while !scavenge(inside, Request::PromoteSurvivors, Cause::Stress) {},
            3 => collect(inside, CollectionKind::Mark, Cause::Stress),
            4 => start_mark(inside, Cause::Stress),
            6 | 8 | 10 => collect(inside, CollectionKind::Partial, Cause::Stress),
            9 => finish_cycle(inside),
            _ => collect(inside, CollectionKind::Full, Cause::Stress),
        }
    }
    inside.thread.request_poll();
}

/// Runs the first attempt of a `retry`. In every Nth, an allocation fails: the first, or one that comes a little later,
/// since a side effect may lie between two.
#[cold]
pub(super) fn first_attempt<R>(inside: Inside<'_>, attempt: impl FnOnce() -> R) -> R {
    struct Reprieve<'a>(Inside<'a>);
    impl Drop for Reprieve<'_> {
        fn drop(&mut self) {
            self.0.thread.with_local(|local| local.fails_after = None);
        }
    }
    let (count, every) =
        (inside.gc.diagnostics.retries.fetch_add(1, Ordering::Relaxed), inside.gc.settings.stress);
    let _reprieve = Reprieve(inside);
    if count.is_multiple_of(every) {
        // Seven of them, so as not to fall in step with a loop of the program's.
        let bytes = [0, 24, 0, 64, 256, 0, 4096][(count / every % 7) as usize];
        fail_after(inside, 0, bytes);
    }
    attempt()
}

/// Allocates `size` bytes, unless those are more than the `bytes` that are left before the failure.
pub(super) fn allocate_within<R>(
    inside: Inside<'_>,
    bytes: usize,
    size: usize,
    allocate: impl FnOnce() -> Result<R, AllocError>,
) -> Result<R, AllocError> {
    let Some(left) = bytes.checked_sub(size) else {
        inside.thread.with_local(|local| local.failures += 1);
        return Err(AllocError::NeedsSafepoint);
    };
    allocate().inspect(|_| fail_after(inside, left, 0))
}

/// Leaves `in_tlh` bytes to the inline path, and `later` ones to the slow path.
fn fail_after(inside: Inside<'_>, in_tlh: usize, later: usize) {
    inside.gc.pacing.meters.refund(inside.thread.sampler.shorten(&inside.thread.tlh, in_tlh));
    inside.thread.with_local(|local| local.fails_after = Some(later));
}
