//! `IGCHeap`. Methods that are left out serve profilers, events and dump tools, or the runtime's own collector.

use std::ffi::c_void;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;

use coppice_host::Reference;

use super::{configuration, figures};
use crate::context::Context;
use crate::frozen::Frozen;
use crate::host::{CLR, heap};
use crate::no_gc::{Callback, CallbackStatus, End};
use crate::object::Object;
use crate::plugin::{self, Flags, Mode, Start};
use crate::runtime::{BarrierOperation, OLDEST, runtime};
use crate::signals::{Gate, Notice, NoticeStatus};
use crate::table::{Interface, This, interface};

pub static HEAP: Interface = interface! {
    10 => finalizers_due,
    11 => next_finalizable,
    12 => figures::memory_info,
    13 => figures::memory_load_percent,
    14 => latency_mode,
    15 => set_latency_mode,
    16 => large_compaction_mode,
    17 => set_large_compaction_mode,
    18 => register_for_notices,
    19 => cancel_notices,
    20 => wait_for_approach,
    21 => wait_for_completion,
    22 => generation_of,
    23 => figures::collection_count,
    24 => start_no_gc_region,
    25 => end_no_gc_region,
    26 => figures::bytes_in_use,
    27 => figures::bytes_allocated,
    28 => collect,
    29 => oldest_generation,
    30 => suppress_finalizer,
    31 => register_finalizer,
    32 => figures::last_paused_percent,
    33 => figures::last_generation_size,
    34 => initialize,
    35 => yes, // IsPromoted, which only bridges to other object systems ask
    36 => is_heap_pointer,
    37 => condemned_generation,
    38 => is_suspended,
    39 => pause_count,
    40 => yes, // IsThreadUsingAllocationContextHeap: one walk takes all stacks
    41 => is_young,
    42 => wait_for_resumption,
    43 => abandon_context,
    44 => figures::bytes_in_regions,
    45 => set_suspended,
    46 => yes, // RuntimeStructuresValid
    49 => shut_down,
    50 => figures::last_start,
    51 => figures::last_duration,
    52 => figures::now,
    53 => allocate,
    55 => open_gate,
    56 => close_gate,
    57 => is_large,
    73 => add_frozen_segment,
    74 => remove_frozen_segment,
    75 => is_frozen,
    79 => figures::total_pause,
    80 => configuration::show_all,
    82 => refresh_memory_limit,
    83 => add_no_gc_callback,
    84 => take_no_gc_callbacks,
    85 => figures::generation_budget,
    86 => figures::large_object_size,
};

extern "C" fn yes(_: This) -> bool {
    true
}

extern "C" fn initialize(_: This) -> i32 {
    // SAFETY: no managed code has run yet, and the heap is never dropped.
    unsafe { runtime().change_barrier(BarrierOperation::Initialize, &heap().barrier()) };
    0
}

extern "C" fn shut_down(_: This) {
    heap().wind_down();
}

// Allocating and collecting.

extern "C" fn allocate(_: This, context: &Context, size: usize, flags: Flags) -> Option<Reference> {
    // SAFETY: the runtime passes the calling thread's context, and writes the type as soon as this returns.
    unsafe { plugin::allocate(context, size, flags) }
}

extern "C" fn abandon_context(_: This, context: &Context) {
    // SAFETY: the runtime holds the lock that a suspension needs, as it retires the context of a thread that is ending.
    unsafe { heap().abandon(context.abandon()) };
}

extern "C" fn collect(_: This, generation: i32, _is_memory_low: bool, mode: Mode) -> i32 {
    plugin::collect(generation, mode);
    0
}

extern "C" fn refresh_memory_limit(_: This) -> i32 {
    const LIMIT_TOO_LOW: i32 = 1;
    if plugin::refresh_memory_limit() { 0 } else { LIMIT_TOO_LOW }
}

// Suspension, whose state the runtime leaves with its collector.

static IS_SUSPENDED: AtomicBool = AtomicBool::new(false);
static GATE: LazyLock<Gate> = LazyLock::new(Gate::default);

extern "C" fn set_suspended(_: This, is_suspended: bool) {
    // SeqCst: pairs with `is_suspended`, and keeps its order with the runtime's own flag that traps threads.
    IS_SUSPENDED.store(is_suspended, Ordering::SeqCst);
}

extern "C" fn is_suspended(_: This) -> bool {
    IS_SUSPENDED.load(Ordering::SeqCst)
}

extern "C" fn close_gate(_: This) {
    GATE.set_closed(true);
}

extern "C" fn open_gate(_: This) {
    GATE.set_closed(false);
}

extern "C" fn wait_for_resumption(this: This) -> u32 {
    if is_suspended(this) {
        GATE.wait();
    }
    0
}

extern "C" fn condemned_generation(_: This) -> i32 {
    CLR.condemned.load(Ordering::Relaxed)
}

extern "C" fn pause_count(_: This) -> u32 {
    CLR.pauses.load(Ordering::Relaxed) as u32
}

// Where an object is.

static FROZEN: LazyLock<Frozen> = LazyLock::new(Frozen::default);

/// `segment_info`.
#[repr(C)]
struct Segment {
    start: usize,
    first_allocated_and_committed: [usize; 3],
    reserved: usize,
}

extern "C" fn add_frozen_segment(_: This, segment: &Segment) -> usize {
    FROZEN.add(segment.start, segment.reserved);
    segment.start
}

extern "C" fn remove_frozen_segment(_: This, start: usize) {
    FROZEN.remove(start);
}

extern "C" fn is_frozen(_: This, address: usize) -> bool {
    !heap().contains(address) && FROZEN.contains(address)
}

extern "C" fn is_heap_pointer(_: This, address: usize) -> bool {
    heap().contains(address) || FROZEN.contains(address)
}

extern "C" fn is_young(_: This, object: Reference) -> bool {
    heap().is_young(object)
}

extern "C" fn is_large(_: This, object: Reference) -> bool {
    // SAFETY: the reference is valid.
    unsafe { Object::at(object) }.size() >= plugin::settings().large_object
}

extern "C" fn generation_of(_: This, object: Reference) -> i32 {
    // SAFETY: the reference is valid, and a pause must wait for this thread.
    unsafe { plugin::generation_of(object) }
}

extern "C" fn oldest_generation(_: This) -> i32 {
    OLDEST
}

// Finalizers.

extern "C" fn finalizers_due(_: This) -> usize {
    CLR.finalizers.due()
}

extern "C" fn next_finalizable(_: This) -> Option<Reference> {
    CLR.finalizers.take_due()
}

extern "C" fn suppress_finalizer(_: This, object: Reference) {
    // SAFETY: the reference is valid.
    unsafe { Object::at(object) }.suppress_finalizer();
}

extern "C" fn register_finalizer(_: This, _generation: i32, object: Reference) -> bool {
    // One that was only suppressed is still on the list.
    // SAFETY: the reference is valid.
    if !unsafe { Object::at(object) }.take_suppression() {
        CLR.finalizers.register(object);
    }
    true
}

// Modes. They guard no memory, so they are relaxed.

// `GCLatencyMode`.
const INTERACTIVE: i32 = 1;
const LOW_LATENCY: i32 = 2;
const NO_GC_REGION: i32 = 4;
static LATENCY_MODE: AtomicI32 = AtomicI32::new(INTERACTIVE);

extern "C" fn latency_mode(_: This) -> i32 {
    if CLR.no_gc.is_active() { NO_GC_REGION } else { LATENCY_MODE.load(Ordering::Relaxed) }
}

extern "C" fn set_latency_mode(_: This, mode: i32) -> i32 {
    const IN_NO_GC_REGION: i32 = 1;
    if CLR.no_gc.is_active() {
        return IN_NO_GC_REGION;
    }
    LATENCY_MODE.store(mode, Ordering::Relaxed);
    heap().defer_marks(mode == LOW_LATENCY);
    0
}

// `GCLargeObjectHeapCompactionMode`.
const DEFAULT_COMPACTION: i32 = 1;
const COMPACT_ONCE: i32 = 2;

extern "C" fn large_compaction_mode(_: This) -> i32 {
    if CLR.compacts_once.load(Ordering::Relaxed) { COMPACT_ONCE } else { DEFAULT_COMPACTION }
}

extern "C" fn set_large_compaction_mode(_: This, mode: i32) {
    CLR.compacts_once.store(mode == COMPACT_ONCE, Ordering::Relaxed);
}

// No-GC regions.

extern "C" fn start_no_gc_region(
    _: This,
    total: usize,
    has_large: bool,
    large: usize,
    forbids_full: bool,
) -> Start {
    plugin::start_no_gc_region(total, has_large.then_some(large), !forbids_full)
}

extern "C" fn end_no_gc_region(_: This) -> End {
    plugin::end_no_gc_region()
}

extern "C" fn add_no_gc_callback(_: This, callback: &'static mut Callback, after: usize) -> CallbackStatus {
    CLR.no_gc.add_callback(callback, after)
}

extern "C" fn take_no_gc_callbacks(_: This) -> *mut c_void {
    CLR.no_gc.take_due_callbacks().map_or(std::ptr::null_mut(), |first| std::ptr::from_mut(first).cast())
}

// Notices of whole collections.

extern "C" fn register_for_notices(_: This) -> bool {
    CLR.notices.set_registered(true);
    true
}

extern "C" fn cancel_notices(_: This) -> bool {
    CLR.notices.set_registered(false);
    true
}

fn wait_for(notice: Notice, milliseconds: i32) -> NoticeStatus {
    let was_disabled = runtime().enable_preemption();
    let status =
        CLR.notices.take(notice, milliseconds.try_into().map_or(Duration::MAX, Duration::from_millis));
    runtime().restore_preemption(was_disabled);
    status
}

extern "C" fn wait_for_approach(_: This, milliseconds: i32) -> NoticeStatus {
    wait_for(Notice::Approach, milliseconds)
}

extern "C" fn wait_for_completion(_: This, milliseconds: i32) -> NoticeStatus {
    wait_for(Notice::Complete, milliseconds)
}
