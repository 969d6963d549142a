//! What the runtime's calls do, where that takes the collector: starting, allocating and collecting.

use std::sync::atomic::Ordering;
use std::sync::{LazyLock, OnceLock};

use coppice_host::stats::CollectionKind;
use coppice_host::{Age, Allocation, Config, Heap, Mutator, Mutex, Reference, Request};

use crate::context::Context;
use crate::host::{CLR, HEAP, REQUESTED, heap};
use crate::no_gc::End;
use crate::object::{Object, WORD};
use crate::runtime::{OLDEST, Runtime, runtime};
use crate::settings::Settings;

static SETTINGS: OnceLock<Mutex<Settings>> = OnceLock::new();

pub fn settings() -> Settings {
    *SETTINGS.get().expect("the runtime has initialized the collector").lock()
}

/// The error is a message for the user.
pub fn start(runtime: Runtime) -> Result<(), String> {
    let settings = Settings::read(runtime);
    let heap = Heap::new(Config::default().max_heap(settings.heap_limit()), LazyLock::force(&CLR))?;
    SETTINGS.get_or_init(|| Mutex::new(settings));
    HEAP.set(heap).map_err(|_| "a process can have only one runtime".to_owned())
}

fn with_mutator<R>(mut body: impl FnMut(&Mutator) -> R) -> R {
    thread_local! {
        static MUTATOR: Mutator = heap().mutator();
    }
    // The destructors of other thread-locals may run managed code after that of ours.
    MUTATOR.try_with(&mut body).unwrap_or_else(|_| body(&heap().mutator()))
}

/// `GC_ALLOC_FLAGS`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Flags(u32);

impl Flags {
    const FINALIZABLE: u32 = 1;
    const HAS_REFERENCES: u32 = 2;
    const ZEROING_OPTIONAL: u32 = 16;
    const LARGE: u32 = 32;
    const PINNED: u32 = 64;

    fn any(self, flags: u32) -> bool {
        self.0 & flags != 0
    }
}

/// `None` if memory is exhausted.
///
/// # Safety
/// The context is the calling thread's, which gives the object a type of this size before it can be suspended.
#[inline]
pub unsafe fn allocate(context: &Context, size: usize, flags: Flags) -> Option<Reference> {
    let size = size.checked_next_multiple_of(WORD)?;
    let bumped = if flags.any(Flags::LARGE | Flags::PINNED) { None } else { context.bump(size) };
    // SAFETY: the caller's promise.
    let object = bumped.or_else(|| unsafe { allocate_slowly(context, size, flags) })?;
    if flags.any(Flags::FINALIZABLE) {
        CLR.finalizers.register(object);
    }
    Some(object)
}

/// # Safety
/// As for [`allocate`].
#[inline(never)]
unsafe fn allocate_slowly(context: &Context, size: usize, flags: Flags) -> Option<Reference> {
    let is_small = !flags.any(Flags::LARGE | Flags::PINNED);
    if CLR.no_gc.is_active() {
        spend_no_gc_budget(if is_small { [size, 0] } else { [0, size] });
    }
    if is_small && let Some(object) = context.show_more(size) {
        return Some(object);
    }
    let wanted = Allocation {
        size,
        has_slots: flags.any(Flags::HAS_REFERENCES),
        is_unmovable: flags.any(Flags::PINNED),
        is_zeroed: flags.any(Flags::HAS_REFERENCES) || !flags.any(Flags::ZEROING_OPTIONAL),
    };
    // SAFETY: the caller's promise.
    let object = with_mutator(|mutator| unsafe { mutator.allocate(context, wanted) }).ok()?;
    context.count(size, is_small);
    Some(object)
}

#[cold]
fn spend_no_gc_budget(bytes: [usize; 2]) {
    if CLR.no_gc.is_exceeded_by(bytes) {
        // Any pause ends the region.
        with_mutator(|mutator| mutator.collect(Request::Whole(CollectionKind::Scavenge)));
    } else if CLR.no_gc.has_due_callbacks() {
        runtime().wake_finalizer_thread(true);
    }
}

/// The runtime's tests and libraries expect a generation to rise by one with each collection that they ask for.
///
/// # Safety
/// The reference is valid, and no pause can start meanwhile.
pub unsafe fn generation_of(object: Reference) -> i32 {
    // SAFETY: the caller's promise.
    let (age, size) = unsafe { (heap().age(object), Object::at(object).size()) };
    match age {
        None => i32::MAX,
        _ if size >= settings().large_object => OLDEST,
        Some(Age::Young(scavenges)) => scavenges.min(1).into(),
        Some(Age::NewlyOld) if CLR.has_newly_old.load(Ordering::Relaxed) => 1,
        Some(_) => OLDEST,
    }
}

/// `collection_mode`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Mode(u32);

impl Mode {
    const NON_BLOCKING: u32 = 1;
    const OPTIMIZED: u32 = 4;
    const COMPACTING: u32 = 8;
    const AGGRESSIVE: u32 = 16;

    fn any(self, flags: u32) -> bool {
        self.0 & flags != 0
    }
}

/// Whether under 30% is left of what brings on the next collection of a generation, which is the runtime's own test.
fn is_nearly_due(generation: i32) -> bool {
    let (budget, spent) = if generation < OLDEST {
        heap().nursery_budget()
    } else {
        let stats = heap().stats();
        (stats.target.saturating_sub(stats.live), stats.used.saturating_sub(stats.live))
    };
    spent > budget / 10 * 7
}

/// `GC.Collect`. A generation that is out of range means all.
pub fn collect(generation: i32, mode: Mode) {
    let generation = if (0..OLDEST).contains(&generation) { generation } else { OLDEST };
    if mode.any(Mode::OPTIMIZED) && !is_nearly_due(generation) {
        return;
    }
    let request = match generation {
        0 => Request::Scavenge(Request::OLDEST_AGE),
        1 if !CLR.has_newly_old.load(Ordering::Relaxed) => Request::Scavenge(1),
        OLDEST if mode.any(Mode::NON_BLOCKING) && !mode.any(Mode::COMPACTING) => Request::StartMark,
        _ => Request::Whole(CollectionKind::Full),
    };
    REQUESTED.set(Some(generation));
    with_mutator(|mutator| mutator.collect(request));
    REQUESTED.set(None);
    if mode.any(Mode::AGGRESSIVE) {
        with_mutator(Mutator::release_free_pages);
        let committed = heap().stats().committed;
        CLR.history.lock().last(0).committed = committed;
    }
}

/// `start_no_gc_region_status`.
#[repr(i32)]
pub enum Start {
    Succeeded = 0,
    NoMemory = 1,
    TooLarge = 2,
    InProgress = 3,
}

/// With no `large` share, either kind of object may take the whole `total`.
pub fn start_no_gc_region(total: usize, large: Option<usize>, may_compact: bool) -> Start {
    if !CLR.no_gc.claim() {
        // As in the runtime's own collector, asking again ends the first.
        end_no_gc_region();
        return Start::InProgress;
    }
    let budget = large.map_or([total; 2], |large| [total.saturating_sub(large), large]);
    let status = if total > heap().limit() {
        Start::TooLarge
    } else if with_mutator(|mutator| mutator.begin_hold(total, may_compact)) {
        CLR.no_gc.begin(budget);
        return Start::Succeeded;
    } else {
        Start::NoMemory
    };
    CLR.no_gc.release();
    status
}

pub fn end_no_gc_region() -> End {
    if CLR.no_gc.interrupt(End::Succeeded) {
        heap().end_hold();
    }
    if CLR.no_gc.has_due_callbacks() {
        runtime().wake_finalizer_thread(true);
    }
    CLR.no_gc.release()
}

/// `GC.RefreshMemoryLimit`. The heap's reservation is fixed, so a new limit is one that it tries to stay under. False if
/// the heap is over it already.
pub fn refresh_memory_limit() -> bool {
    let settings = Settings::read(runtime());
    let is_possible = settings.hard_limit.is_none_or(|limit| limit >= heap().stats().used);
    if is_possible {
        *SETTINGS.get_or_init(|| Mutex::new(settings)).lock() = settings;
        with_mutator(|mutator| mutator.set_soft_limit(settings.heap_limit()));
    }
    is_possible
}
