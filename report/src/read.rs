//! Reads a statistics file. It shares no code with the writer, so a change of format shows up as a failure.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::Deserialize;

/// The only version so far.
const VERSION: u32 = 1;

/// A later release may add others.
pub const KINDS: [&str; 4] = ["scavenge", "partial", "mark", "full"];

/// The fields that this program uses. It ignores any others.
#[derive(Deserialize)]
pub struct Pause {
    pub heap: u32,
    pub id: u64,
    pub kind: String,
    pub cause: String,
    pub at_us: u64,
    pub pause_us: u64,
    pub pause_target_us: u64,
    pub time_to_safepoint_us: u64,
    pub phases_us: BTreeMap<String, u64>,
    pub used_before: u64,
    pub used_after: u64,
    pub spaces_before: Spaces,
    pub spaces_after: Spaces,
    pub committed: u64,
    pub target: u64,
    pub live: u64,
    pub allocated: u64,
    pub aborted: bool,
    pub scavenger: Scavenger,
    pub references: References,
    pub compact_groups: Vec<Group>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Spaces {
    pub nursery: u64,
    pub old: u64,
    pub large: u64,
}

#[derive(Deserialize)]
pub struct Scavenger {
    pub flip_count: u64,
    pub flip_bytes: u64,
    pub tenure_aggregate_count: u64,
    pub tenure_aggregate_bytes: u64,
    pub flip_bytes_by_age: Vec<u64>,
    pub tenure_bytes_by_age: Vec<u64>,
    pub failed_flip_count: u64,
    pub failed_tenure_count: u64,
    pub failed_tenure_bytes: u64,
    pub failed_tenure_largest: u64,
    pub retained_count: u64,
    pub retained_bytes: u64,
    pub promoted_in_place_bytes: u64,
    pub backout: bool,
    pub tenure_age: u64,
    pub tilt_ratio: u64,
}

#[derive(Deserialize)]
pub struct References {
    pub unfinalized_candidates: u64,
    pub unfinalized_enqueued: u64,
    pub ownable_synchronizer_candidates: u64,
    pub ownable_synchronizer_total_survived: u64,
    pub ownable_synchronizer_nursery_survived: u64,
    pub weak_reference_stats: ReferenceCounts,
    pub soft_reference_stats: ReferenceCounts,
    pub phantom_reference_stats: ReferenceCounts,
    pub ephemeron_stats: ReferenceCounts,
    pub monitor_reference_candidates: u64,
    pub monitor_reference_cleared: u64,
}

#[derive(Deserialize)]
pub struct ReferenceCounts {
    pub candidates: u64,
    pub cleared: u64,
    pub enqueued: u64,
}

#[derive(Deserialize)]
pub struct Group {
    pub eden_stats: Copies,
    pub non_eden_stats: Copies,
    pub collected_bytes: u64,
    pub failed_copied_objects: u64,
}

#[derive(Deserialize)]
pub struct Copies {
    pub live_objects: u64,
    pub live_bytes: u64,
    pub copied_objects: u64,
    pub copied_bytes: u64,
    pub scanned_objects: u64,
    pub scanned_bytes: u64,
}

pub struct Contents {
    /// Never empty.
    pub pauses: Vec<Pause>,
    /// A message for each line that could not be read.
    pub skipped: Vec<String>,
}

/// Wide enough that no file's numbers overflow it.
pub fn sum(numbers: impl IntoIterator<Item = u64>) -> u128 {
    numbers.into_iter().map(u128::from).sum()
}

fn parse(line: &[u8]) -> Result<Pause, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let explain = |error: serde_json::Error| match error.is_eof() {
        true => "it is cut short".to_owned(),
        // Each line is parsed alone, so the parser's line number would mislead.
        false => error.to_string().replace(" at line 1 column ", " at column "),
    };
    match serde_json::from_slice::<Versioned>(line).map_err(explain)?.version {
        VERSION => serde_json::from_slice(line).map_err(explain),
        other => Err(format!("it has format version {other}, and this program reads version {VERSION}")),
    }
}

pub fn file(path: &Path) -> Result<Contents, String> {
    let unreadable = |error| format!("cannot read {path:?}: {error}");
    let (mut pauses, mut skipped) = (Vec::new(), Vec::new());
    for (index, line) in BufReader::new(File::open(path).map_err(unreadable)?).split(b'\n').enumerate() {
        let line = line.map_err(unreadable)?;
        if !line.trim_ascii().is_empty() {
            match parse(&line) {
                Ok(pause) => pauses.push(pause),
                Err(why) => skipped.push(format!("skipped line {}: {why}", index + 1)),
            }
        }
    }
    match (pauses.is_empty(), skipped.first()) {
        (false, _) => Ok(Contents { pauses, skipped }),
        (true, None) => Err(format!("{path:?} is empty: its heap never collected")),
        (true, Some(first)) => Err(format!("{path:?} has no line of statistics ({first})")),
    }
}
