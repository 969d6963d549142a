//! The one list of settings. It feeds parsing, error messages and the table in `docs/settings.md`.
//!
//! A parser checks its own value only. Rules between settings are in `resolve`.

use std::path::PathBuf;
use std::time::Duration;

use super::text::{G, K, M, T, duration, number, path, size, switch};

pub(super) const PREFIX: &str = "COPPICE_";
pub(super) const MIN_HEAP: usize = 4 * M;
pub(super) const MIN_REGION: usize = 32 * K;
const MAX_REGION: usize = 32 * M;
const HEAP_CEILING: usize = 4 * T;
const SWITCH: &str = "on or off";
const PATH: &str = "a path in UTF-8, or off";

/// What users are told about a setting.
#[cfg_attr(not(test), expect(dead_code, reason = "only the test that renders the manual reads every column"))]
pub(super) struct Row {
    pub name: &'static str,
    pub default: &'static str,
    pub allowed: &'static str,
    pub meaning: &'static str,
}

impl Row {
    pub fn is_path(&self) -> bool {
        self.allowed == PATH
    }

    /// Whether it has no value by default, so that turning it off is to leave it unset.
    pub fn is_optional(&self) -> bool {
        self.is_path() || [SAMPLE_INTERVAL.row.name, SOFT_MAX_HEAP.row.name].contains(&self.name)
    }
}

/// What other collectors call the settings, and what people guess, without the prefix.
pub(super) const OTHER_NAMES: &[(&Row, &[&str])] = &[
    (
        &MAX_HEAP.row,
        &[
            "HEAP",
            "HEAP_SIZE",
            "MAX_HEAP_SIZE",
            "HEAP_LIMIT",
            "HEAP_MAX",
            "LIMIT",
            "MEMORY",
            "MAX_MEMORY",
            "MEMORY_LIMIT",
            "XMX",
        ],
    ),
    (&SOFT_MAX_HEAP.row, &["SOFT_LIMIT", "SOFT_MAX", "SOFT_HEAP_LIMIT", "TARGET_HEAP"]),
    (
        &NURSERY.row,
        &["NURSERY_SIZE", "YOUNG", "YOUNG_SIZE", "NEW_SIZE", "EDEN", "EDEN_SIZE", "GEN0_SIZE", "XMN"],
    ),
    (&TENURE_AGE.row, &["TENURE", "TENURING_THRESHOLD", "MAX_AGE", "AGE"]),
    (
        &THREADS.row,
        &[
            "WORKERS",
            "NUM_WORKERS",
            "GC_THREADS",
            "NUM_THREADS",
            "MARKERS",
            "PARALLEL",
            "CORES",
            "CPUS",
            "JOBS",
        ],
    ),
    (&PAUSE_TARGET.row, &["PAUSE", "MAX_PAUSE", "PAUSE_TIME", "MAX_PAUSE_MILLIS", "LATENCY"]),
    (&REGION_SIZE.row, &["REGION", "BLOCK_SIZE"]),
    (&TLH_SIZE.row, &["TLH", "TLAB", "TLAB_SIZE"]),
    (&HUGE_PAGES.row, &["THP", "LARGE_PAGES"]),
    (&LOG.row, &["VERBOSE", "DEBUG", "TRACE", "LOGGING", "LOG_LEVEL", "PRINT_STATS"]),
    (&STATS.row, &["STATISTICS", "STATS_FILE", "LOG_FILE"]),
    (&PROFILE.row, &["PPROF", "PROFILING"]),
    (&SAMPLE_INTERVAL.row, &["SAMPLE", "SAMPLING", "SAMPLE_RATE"]),
    (&VERIFY.row, &["CHECK", "SANITY", "VALIDATE"]),
    (&STRESS.row, &["TORTURE", "ZEAL", "STRESS_FACTOR"]),
    (&CONCURRENT.row, &["BACKGROUND", "INCREMENTAL"]),
    (&SNAPSHOT_ON_OOM.row, &["SNAPSHOT", "HEAP_DUMP", "DUMP_ON_OOM"]),
];

pub(super) struct Setting<V> {
    pub row: Row,
    pub parse: fn(&str) -> Option<V>,
}

/// Declares a typed constant per row and the list of all rows, so that the two cannot disagree.
macro_rules! settings {
    ($($name:ident: $type:ty {
        default: $default:expr, allowed: $allowed:expr, meaning: $meaning:expr, parse: $parse:expr,
    })*) => {
        $(pub(super) const $name: Setting<$type> = Setting {
            row: Row {
                name: concat!("COPPICE_", stringify!($name)),
                default: $default,
                allowed: $allowed,
                meaning: $meaning,
            },
            parse: $parse,
        };)*
        pub(super) const ROWS: &[Row] = &[$($name.row),*];
    };
}

settings! {
    MAX_HEAP: usize {
        default: "half of memory, within 4M to 32G",
        allowed: "a size from 4M to 4T",
        meaning: "Hard limit on all spaces and the copy reserve.",
        parse: |text| size(text, MIN_HEAP..=HEAP_CEILING),
    }
    SOFT_MAX_HEAP: usize {
        default: "the heap limit",
        allowed: "a size from 4M to the heap limit, or off",
        meaning: "Size the heap tries to stay under by collecting sooner. It grows past this rather than \
                  fail. `Heap::set_soft_max_heap` changes it while running.",
        parse: |text| size(text, MIN_HEAP..=HEAP_CEILING),
    }
    NURSERY: usize {
        default: "adapts to the pause target and the threads",
        allowed: "a size from 2M to half of the heap limit, at least 4 regions",
        meaning: "Fixes the size of both semi-spaces together, as far as the memory bound allows.",
        parse: |text| size(text, 2 * M..=HEAP_CEILING / 2),
    }
    TENURE_AGE: u8 {
        default: "adapts",
        allowed: "a whole number from 0 to 14",
        meaning: "Fixes how many scavenges an object survives in the nursery before it is tenured. 0 \
                  tenures at the first scavenge.",
        parse: |text| number(text, 0..=14),
    }
    THREADS: usize {
        default: "the number of cores, at most 64",
        allowed: "a whole number from 1 to 256",
        meaning: "Most workers in a pause, the collecting thread included. Those beyond the cores take part only with `COPPICE_VERIFY`.",
        parse: |text| number(text, 1..=256),
    }
    PAUSE_TARGET: Duration {
        default: "5ms",
        allowed: "a time from 100us to 10s, with a unit (us, ms or s)",
        meaning: "Pause length to aim for.",
        parse: |text| duration(text, Duration::from_micros(100)..=Duration::from_secs(10)),
    }
    REGION_SIZE: usize {
        default: "1/256 of the heap limit, rounded down to a power of two, within 32K to 256K",
        allowed: "a power of two from 32K to 32M, at most 1/16 of the heap limit",
        meaning: "Size of a region. Objects over half a region are large, and are never copied.",
        parse: |text| size(text, MIN_REGION..=MAX_REGION).filter(|bytes| bytes.is_power_of_two()),
    }
    TLH_SIZE: usize {
        default: "64K for each running thread, at most half a region",
        allowed: "a size from 1K to the region size",
        meaning: "Largest thread-local heap handed to a mutator. Rounded up to a multiple of 8.",
        parse: |text| size(text, K..=MAX_REGION).map(|bytes| bytes.next_multiple_of(8)),
    }
    HUGE_PAGES: bool {
        default: "on",
        allowed: SWITCH,
        meaning: "Asks for transparent huge pages past the heap's first few MiB.",
        parse: switch,
    }
    PRETOUCH: bool {
        default: "off",
        allowed: SWITCH,
        meaning: "Faults in the whole heap limit at the start, never gives pages back, and uses all of it \
                  before growth starts a mark. The limit must fit in memory.",
        parse: switch,
    }
    LOG: bool {
        default: "off",
        allowed: SWITCH,
        meaning: "Prints a line per collection on standard error.",
        parse: switch,
    }
    STATS: PathBuf {
        default: "none",
        allowed: PATH,
        meaning: "Writes a line of JSON per collection to this file.",
        parse: path,
    }
    PROFILE: PathBuf {
        default: "none",
        allowed: PATH,
        meaning: "Samples allocations, and writes a pprof profile to this file when the heap is dropped.",
        parse: path,
    }
    SAMPLE_INTERVAL: usize {
        default: "off, or the TLH size with a profile",
        allowed: "a size from 1K to 1G, or off",
        meaning: "Samples an allocation once in this many bytes, on average.",
        parse: |text| size(text, K..=G),
    }
    COUNT_ALLOCATIONS: bool {
        default: "off",
        allowed: SWITCH,
        meaning: "Counts every allocation by site, in place of sampling. Each then takes the slow path.",
        parse: switch,
    }
    VERIFY: bool {
        default: "off",
        allowed: SWITCH,
        meaning: "Checks the whole heap around each collection and poisons freed memory.",
        parse: switch,
    }
    STRESS: u64 {
        default: "off",
        allowed: "a whole number, on (1) or off (0)",
        meaning: "Collects at every Nth safepoint, rotating through all kinds of collection, and repeats the step of every Nth `retry`.",
        parse: |text| switch(text).map(u64::from).or_else(|| text.parse().ok()),
    }
    CONCURRENT: bool {
        default: "on",
        allowed: SWITCH,
        meaning: "Marks on a background thread. When off, allocating threads do all the marking, in \
                  increments. `COPPICE_THREADS` governs pause workers either way.",
        parse: switch,
    }
    PROMOTE_IN_PLACE: bool {
        default: "on",
        allowed: SWITCH,
        meaning: "Lets a scavenge tenure objects where they are. When off, the scavenger only copies.",
        parse: switch,
    }
    SNAPSHOT_ON_OOM: PathBuf {
        default: "none",
        allowed: PATH,
        meaning: "Writes a heap snapshot to this file when memory first runs out.",
        parse: path,
    }
}
