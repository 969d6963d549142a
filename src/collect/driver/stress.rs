//! `COPPICE_STRESS`: collections at every Nth safepoint.

use super::Inside;
use super::requests::{collect, finish_cycle, scavenge, start_mark};
use super::scavenge::Request;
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
