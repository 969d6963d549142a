//! The methods of `IGCHeap` that only report.

use std::time::Duration;

use coppice_host::stats::SpaceSizes;

use crate::context::{self, Context};
use crate::history::Record;
use crate::host::{CLR, heap};
use crate::plugin::settings;
use crate::runtime::{OLDEST, runtime};
use crate::table::This;

/// In the unit of a `TimeSpan`.
fn ticks(time: Duration) -> usize {
    (time.as_nanos() / 100) as usize
}

/// The size and the free bytes of generations 0, 1 and 2, of the large heap, and of the pinned one, which is not kept apart.
fn generations(sizes: SpaceSizes, holes: usize, young_generation: usize) -> [[usize; 2]; 5] {
    let old_holes = holes.min(sizes.old);
    let mut all =
        [[0; 2], [0; 2], [sizes.old, old_holes], [sizes.large, (holes - old_holes).min(sizes.large)], [0; 2]];
    all[young_generation] = [sizes.nursery, 0];
    all
}

fn generations_after(record: &Record) -> [[usize; 2]; 5] {
    generations(record.after, record.extras.holes, 1)
}

/// The last collection of a `GCKind`, with its memory load.
fn last(kind: i32) -> Record {
    let record = CLR.history.lock().last(kind).clone();
    if record.index == 0 || record.memory_load.is_some() {
        return record;
    }
    // Not under the lock, which a pause needs.
    let load = settings().memory_load();
    let mut history = CLR.history.lock();
    history.last(kind).memory_load.get_or_insert(load);
    history.last(kind).clone()
}

pub extern "C" fn memory_info(
    _: This,
    high_load: &mut usize,
    available: &mut usize,
    load: &mut usize,
    heap_size: &mut usize,
    fragmented: &mut usize,
    committed: &mut usize,
    promoted: &mut usize,
    pinned: &mut usize,
    finalizers_due: &mut usize,
    index: &mut u64,
    generation: &mut i32,
    paused_per_ten_thousand: &mut u32,
    is_compacting: &mut bool,
    is_concurrent: &mut bool,
    before_and_after: &mut [[[usize; 2]; 2]; 5],
    pauses: &mut [usize; 2],
    kind: i32,
) {
    let (record, settings) = (last(kind), settings());
    let (before, after) = (generations(record.before, record.holes_before, 0), generations_after(&record));
    (*high_load, *load) = (settings.high_load, record.memory_load.unwrap_or(0));
    // The heap's own limit is whole regions, and `COPPICE_MAX_HEAP` may have set it.
    let is_overridden = std::env::var_os("COPPICE_MAX_HEAP").is_some();
    *available = if is_overridden { heap().limit() } else { settings.hard_limit.unwrap_or(settings.memory) };
    [*heap_size, *fragmented] = [0, 1].map(|figure| after.iter().map(|it| it[figure]).sum());
    (*committed, *promoted) = (record.committed, record.promoted);
    (*pinned, *finalizers_due) = (record.extras.pinned, record.extras.finalizers_due);
    (*index, *generation) = (record.index, record.generation);
    *paused_per_ten_thousand = (record.paused_share * 1e4) as u32;
    (*is_compacting, *is_concurrent) = (record.is_compacting, record.is_concurrent);
    *before_and_after = std::array::from_fn(|index| [before[index], after[index]]);
    *pauses = record.pauses.map(ticks);
}

pub extern "C" fn memory_load_percent(_: This) -> u32 {
    (last(0).memory_load.unwrap_or(0) * 100 / settings().memory) as u32
}

pub extern "C" fn collection_count(_: This, generation: i32, only_background: i32) -> i32 {
    let history = CLR.history.lock();
    match (only_background, generation) {
        (0, _) => history.count(generation) as i32,
        (_, OLDEST) => history.marks as i32,
        _ => 0,
    }
}

pub extern "C" fn bytes_in_use(_: This) -> usize {
    // SAFETY: it is the calling thread's.
    let unused = unsafe { Context::at(runtime().own_context()) }.map_or(0, |context| context.unused().len());
    heap().object_bytes().saturating_sub(unused)
}

/// Unlike `bytes_in_use`, this may be called during a pause.
pub extern "C" fn bytes_in_regions(_: This) -> usize {
    heap().stats().used
}

pub extern "C" fn bytes_allocated(_: This) -> usize {
    context::allocated().into_iter().sum()
}

pub extern "C" fn last_paused_percent(_: This) -> i32 {
    (CLR.history.lock().last_paused_share * 100.0) as i32
}

pub extern "C" fn last_generation_size(_: This, generation: i32) -> usize {
    generations_after(CLR.history.lock().last(0)).get(generation as usize).map_or(0, |it| it[0])
}

pub extern "C" fn last_start(_: This, generation: i32) -> usize {
    CLR.history.lock().generations.get(generation as usize).map_or(0, |it| it.1.as_millis() as usize)
}

pub extern "C" fn last_duration(_: This, generation: i32) -> usize {
    CLR.history.lock().generations.get(generation as usize).map_or(0, |it| it.2.as_millis() as usize)
}

pub extern "C" fn now(_: This) -> usize {
    CLR.history.lock().now().as_millis() as usize
}

pub extern "C" fn total_pause(_: This) -> usize {
    ticks(CLR.history.lock().paused)
}

pub extern "C" fn generation_budget(_: This, generation: i32) -> usize {
    if generation < OLDEST {
        return heap().nursery_budget().0;
    }
    let stats = heap().stats();
    stats.target.saturating_sub(stats.live)
}

pub extern "C" fn large_object_size(_: This) -> usize {
    settings().large_object
}
