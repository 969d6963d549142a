//! A line of the statistics file, which `docs/statistics.md` defines.
//!
//! This is a stored format. Fields may be added. To remove or rename one, here or in a struct of `stats`, or
//! to change its meaning, takes a new `VERSION`, and the readers must go on reading the old.

use std::io::{self, Write};
use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::stats::{
    Cause, CollectionKind, CollectionStats, CompactGroupStats, LongPause, PhaseTimes, ReferenceStats,
    ScavengerStats, SpaceSizes,
};

const VERSION: u32 = 1;

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    heap: u32,
    id: u64,
    kind: CollectionKind,
    cause: Cause,
    at_us: u128,
    pause_us: u128,
    pause_target_us: u128,
    long_pause: Option<LongPause>,
    time_to_safepoint_us: u128,
    #[serde(serialize_with = "by_name")]
    phases_us: PhaseTimes,
    used_before: usize,
    used_after: usize,
    spaces_before: SpaceSizes,
    spaces_after: SpaceSizes,
    committed: usize,
    target: usize,
    live: usize,
    allocated: u64,
    workers: usize,
    roots: usize,
    reference_steps: usize,
    started_mark: bool,
    overran: bool,
    old_regions: usize,
    aborted: bool,
    scavenger: &'a ScavengerStats,
    references: &'a ReferenceStats,
    compact_groups: &'a [CompactGroupStats],
}

fn by_name<S: Serializer>(phases: &PhaseTimes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(phases.iter().map(|(name, time)| (name, time.as_micros())))
}

/// In one write, so that a reader that follows the file, or a crash, finds whole lines.
pub(super) fn write_line(
    pause: &CollectionStats,
    heap: u32,
    pause_target: Duration,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut text = serde_json::to_vec(&Line {
        version: VERSION,
        heap,
        id: pause.id,
        kind: pause.kind,
        cause: pause.cause,
        at_us: pause.at.as_micros(),
        pause_us: pause.pause.as_micros(),
        pause_target_us: pause_target.as_micros(),
        long_pause: pause.long_pause,
        time_to_safepoint_us: pause.time_to_safepoint.as_micros(),
        phases_us: pause.phases,
        used_before: pause.used_before,
        used_after: pause.used_after,
        spaces_before: pause.spaces_before,
        spaces_after: pause.spaces_after,
        committed: pause.committed,
        target: pause.target,
        live: pause.live,
        allocated: pause.allocated,
        workers: pause.workers,
        roots: pause.roots,
        reference_steps: pause.reference_steps,
        started_mark: pause.started_mark,
        overran: pause.overran,
        old_regions: pause.old_regions,
        aborted: pause.aborted,
        scavenger: &pause.scavenger,
        references: &pause.references,
        compact_groups: &pause.compact_groups,
    })?;
    text.push(b'\n');
    out.write_all(&text)
}
