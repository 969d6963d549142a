//! Statistics.

use std::ffi::{c_char, c_void};
use std::time::Duration;

use coppice_gc::CollectionKind;
use coppice_gc::stats::{CompactGroupStats, PhaseTimes, ReferenceStats, ScavengerStats};
use serde_json::{Map, json};

use crate::args::*;
use crate::heap::{coppice_heap, usable};
use crate::nesting::call_back;
use crate::status::*;
use crate::threads::coppice_collection_kind::{self, *};

/// A heap's totals so far, and its sizes now, in bytes.
#[repr(C)]
pub struct coppice_stats {
    pub scavenges: u64,
    pub partials: u64,
    /// Finished marks.
    pub marks: u64,
    pub fulls: u64,
    /// Pauses of all kinds.
    pub pauses: u64,
    pub total_pause_ns: u64,
    pub max_pause_ns: u64,
    /// Waits for threads to stop, which the pause times leave out.
    pub total_time_to_safepoint_ns: u64,
    pub max_time_to_safepoint_ns: u64,
    /// Ever handed to mutators, counted a TLH at a time.
    pub allocated: u64,
    /// Regions in use, which is the sum of the next three.
    pub used: u64,
    pub nursery: u64,
    pub old: u64,
    pub large: u64,
    /// What has pages.
    pub committed: u64,
    /// The most that may be committed.
    pub limit: u64,
    /// The size that the heap now tries to stay under.
    pub target: u64,
    /// What the last mark or full collection found alive.
    pub live: u64,
    /// Free in old regions, and on free lists.
    pub free_list_bytes: u64,
    /// Free in old regions, but in pieces too small to use.
    pub dark_matter: u64,
    /// Bitmaps, remembered sets and the region table.
    pub side_tables: u64,
    /// Declared by `coppice_external_new`.
    pub external: u64,
    /// 1 while a mark runs, and otherwise 0.
    pub marking: u64,
    /// All else that the collector keeps outside the heap: for roots, finalizers, monitors, intern tables and queues.
    pub side_memory: u64,
}

/// One pause. Sizes are in bytes.
#[repr(C)]
pub struct coppice_collection {
    /// Counts the heap's pauses from zero.
    pub id: u64,
    pub kind: coppice_collection_kind,
    /// Threads that took part.
    pub workers: u32,
    /// Why, such as "Allocation Failure".
    pub cause: *const c_char,
    /// When it ended, from the heap's creation.
    pub at_ns: u64,
    pub pause_ns: u64,
    pub time_to_safepoint_ns: u64,
    pub used_before: u64,
    pub used_after: u64,
    pub committed: u64,
    pub target: u64,
    pub live: u64,
    pub allocated: u64,
    /// The line that `COPPICE_LOG` prints.
    pub line: *const c_char,
    /// This pause's part of `coppice_counters`, with its "compact_groups" too.
    pub counters: *const c_char,
}

/// Hears of a pause after its end, on the thread that led it, which is then outside the heap.
pub type coppice_listener_fn =
    Option<unsafe extern "C" fn(collection: *const coppice_collection, data: *mut c_void)>;

fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

/// With the names of the statistics file.
fn counters(
    phases: &PhaseTimes,
    scavenger: &ScavengerStats,
    references: &ReferenceStats,
    compact_groups: Option<&[CompactGroupStats]>,
) -> String {
    let phases: Map<_, _> =
        phases.iter().map(|(name, time)| (name.to_owned(), json!(time.as_micros()))).collect();
    let mut counters = json!({ "phases_us": phases, "scavenger": scavenger, "references": references });
    compact_groups.inspect(|groups| counters["compact_groups"] = json!(groups));
    counters.to_string()
}

/// What `coppice_get_stats` calls, with the size of the struct that the caller knows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_get_stats_sized(
    heap: Option<&coppice_heap>,
    stats: *mut coppice_stats,
    size: usize,
) -> coppice_status {
    status(|| {
        demand(!stats.is_null(), "`stats` is null")?;
        let now = usable(heap)?.stats();
        let all = coppice_stats {
            scavenges: now.scavenges,
            partials: now.partials,
            marks: now.marks,
            fulls: now.fulls,
            pauses: now.pauses.count(),
            total_pause_ns: nanos(now.total_pause),
            max_pause_ns: nanos(now.max_pause),
            total_time_to_safepoint_ns: nanos(now.total_time_to_safepoint),
            max_time_to_safepoint_ns: nanos(now.max_time_to_safepoint),
            allocated: now.allocated,
            used: now.used as u64,
            nursery: now.spaces.nursery as u64,
            old: now.spaces.old as u64,
            large: now.spaces.large as u64,
            committed: now.committed as u64,
            limit: now.limit as u64,
            target: now.target as u64,
            live: now.live as u64,
            free_list_bytes: now.free_list_bytes as u64,
            dark_matter: now.dark_matter as u64,
            side_tables: now.side_tables as u64,
            external: now.external as u64,
            marking: now.marking.into(),
            side_memory: now.side_memory.total() as u64,
        };
        // SAFETY: the caller's struct has `size` bytes.
        unsafe {
            stats.cast::<u8>().write_bytes(0, size);
            stats.cast::<u8>().copy_from((&raw const all).cast(), size.min(size_of_val(&all)));
        }
        Ok(())
    })
}

/// The nanoseconds that this `fraction` of the pauses, from 0 to 1, did not exceed.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_pause_quantile(heap: Option<&coppice_heap>, fraction: f64) -> u64 {
    value(|| {
        demand((0.0..=1.0).contains(&fraction), "`fraction` is not from 0 to 1")?;
        Ok(nanos(usable(heap)?.stats().pauses.quantile(fraction)))
    })
}

/// Every detailed counter, summed over all pauses, as a JSON object with the members "phases_us", "scavenger" and
/// "references" of the statistics file.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_counters(heap: Option<&coppice_heap>) -> *mut c_char {
    value(|| {
        let now = usable(heap)?.stats();
        Ok(c_string(counters(&now.phases, &now.scavenger, &now.references, None)).into_raw())
    })
}

/// Calls `listener` after each pause, for as long as the heap lives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_on_collection(
    heap: Option<&coppice_heap>,
    listener: coppice_listener_fn,
    data: *mut c_void,
) -> coppice_status {
    status(|| {
        let (listener, data) = (required(listener, "listener")?, UserData::new(data));
        usable(heap)?.on_collection(move |pause| {
            let details =
                counters(&pause.phases, &pause.scavenger, &pause.references, Some(&pause.compact_groups));
            let [cause, line, details] = [pause.cause.to_string(), pause.to_string(), details].map(c_string);
            let collection = coppice_collection {
                id: pause.id,
                kind: match pause.kind {
                    CollectionKind::Scavenge => COPPICE_SCAVENGE,
                    CollectionKind::Partial => COPPICE_PARTIAL,
                    CollectionKind::Mark => COPPICE_MARK,
                    _ => COPPICE_FULL,
                },
                workers: pause.workers as u32,
                cause: cause.as_ptr(),
                at_ns: nanos(pause.at),
                pause_ns: nanos(pause.pause),
                time_to_safepoint_ns: nanos(pause.time_to_safepoint),
                used_before: pause.used_before as u64,
                used_after: pause.used_after as u64,
                committed: pause.committed as u64,
                target: pause.target as u64,
                live: pause.live as u64,
                allocated: pause.allocated,
                line: line.as_ptr(),
                counters: details.as_ptr(),
            };
            // SAFETY: the header's contract.
            call_back(|| unsafe { listener(&collection, data.get()) });
        });
        Ok(())
    })
}
