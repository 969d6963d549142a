//! The runtime as the collector's host: what it does in a pause.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use coppice_host::stats::{CollectionKind, CollectionStats};
use coppice_host::{Heap, Host, Layout, Mutex, Reference, Roots, Scope, Tlh, Trace};

use crate::context::Context;
use crate::finalizers::Finalizers;
use crate::handles::Handles;
use crate::history::{Extras, History};
use crate::no_gc::{End, NoGc};
use crate::runtime::{BarrierOperation, OLDEST, Suspended, runtime};
use crate::signals::{Notice, Notices};
use crate::stacks::Stacks;
use crate::types;

/// What pauses and calls share. Its atomics guard nothing, and the end of a pause publishes them, so they are relaxed.
#[derive(Default)]
pub struct Clr {
    pub handles: Handles,
    pub finalizers: Finalizers,
    pub history: Mutex<History>,
    pub no_gc: NoGc,
    pub notices: Notices,
    /// The pauses so far.
    pub pauses: AtomicUsize,
    /// The oldest generation that the running pause collects. The runtime asks as it scans its sync blocks.
    pub condemned: AtomicI32,
    /// The program has asked for a full collection, and for all pauses since. What that made old is generation 1.
    pub has_newly_old: AtomicBool,
    /// The program has set `CompactOnce`, which the next blocking collection of generation 2 undoes.
    pub compacts_once: AtomicBool,
    /// Only the leader of a pause takes this lock.
    pause: Mutex<Pause>,
}

#[derive(Default)]
struct Pause {
    suspended: Option<Suspended>,
    stacks: Stacks,
    pinned: usize,
}

pub static CLR: LazyLock<Clr> = LazyLock::new(Clr::default);
pub static HEAP: OnceLock<Heap> = OnceLock::new();

#[inline]
pub fn heap() -> &'static Heap {
    HEAP.get().expect("the runtime has initialized the collector")
}

thread_local! {
    /// The generation that the program has asked this thread to collect.
    pub static REQUESTED: Cell<Option<i32>> = const { Cell::new(None) };
}

/// Counts the pins on their way.
struct CountingPins<'a>(&'a mut dyn Roots, usize);

impl Roots for CountingPins<'_> {
    fn keep(&mut self, object: Reference) {
        self.0.keep(object);
    }

    fn pin(&mut self, object: Reference) {
        self.1 += 1;
        self.0.pin(object);
    }

    fn object_around(&mut self, address: usize) -> Option<Reference> {
        self.0.object_around(address)
    }
}

impl Clr {
    fn in_pause(&self, body: impl FnOnce(&Suspended, &mut Stacks)) {
        let Pause { suspended, stacks, .. } = &mut *self.pause.lock();
        body(suspended.as_ref().expect("this is a pause"), stacks);
    }

    fn record(&self, stats: &CollectionStats, pinned: usize) {
        let (requested, is_full) = (REQUESTED.get(), stats.kind == CollectionKind::Full);
        let holes = if is_full {
            stats.used_after.saturating_sub(heap().object_bytes())
        } else {
            heap().hole_bytes()
        };
        let finalizers_due = self.finalizers.due();
        self.history.lock().add(stats, Extras { requested, pinned, finalizers_due, holes });
        self.pauses.fetch_add(1, Ordering::Relaxed);
        if is_full || requested.is_none() {
            self.has_newly_old.store(requested.is_some(), Ordering::Relaxed);
        }
        if is_full && requested.is_none_or(|generation| generation == OLDEST) {
            self.compacts_once.store(false, Ordering::Relaxed);
        }
        if is_full || stats.started_mark {
            self.notices.give(Notice::Approach);
        }
        if is_full || (stats.kind == CollectionKind::Mark && !stats.overran) {
            self.notices.give(Notice::Complete);
        }
        if self.no_gc.interrupt(if requested.is_some() { End::Induced } else { End::Exceeded }) {
            heap().end_hold();
        }
    }
}

// SAFETY: the runtime's objects and barrier are those that `Host` describes, and its references are all here.
unsafe impl Host for &'static Clr {
    unsafe fn describe(type_word: usize) -> Layout {
        // SAFETY: the caller's promise.
        unsafe { types::describe(type_word) }
    }

    fn unloadable_types(&self) -> Vec<usize> {
        types::collectible()
    }

    fn begin_wait(&self) -> bool {
        runtime().enable_preemption()
    }

    fn end_wait(&self, begun: bool) {
        runtime().restore_preemption(begun);
    }

    fn suspend(&self, kind: CollectionKind, retire: &mut dyn FnMut(Range<usize>)) {
        let suspended = runtime().suspend(if kind == CollectionKind::Scavenge { 0 } else { OLDEST });
        suspended.for_each_context(&mut |context| {
            // SAFETY: its thread is stopped.
            unsafe { Context::at(context) }.into_iter().for_each(|context| retire(context.take()));
        });
        self.pause.lock().suspended = Some(suspended);
    }

    fn resume(&self, stats: &CollectionStats) {
        let mut pause = self.pause.lock();
        pause.stacks.forget();
        self.handles.age(heap());
        self.finalizers.age(heap());
        self.record(stats, std::mem::take(&mut pause.pinned));
        pause.suspended.take().expect("this is a pause").resume();
        runtime().wake_finalizer_thread(self.finalizers.due() != 0 || self.no_gc.has_due_callbacks());
    }

    fn set_write_watch(&self, on: bool) {
        let operation = if on { BarrierOperation::StartWriteWatch } else { BarrierOperation::StopWriteWatch };
        // SAFETY: this is a pause, and the heap is never dropped.
        self.in_pause(|_, _| unsafe { runtime().change_barrier(operation, &heap().barrier()) });
    }

    fn scan_roots(&self, scope: Scope, roots: &mut dyn Roots) {
        let mut roots = CountingPins(roots, 0);
        self.in_pause(|suspended, stacks| {
            stacks.scan(suspended, heap(), &mut roots);
            self.handles.scan(suspended, scope, &mut roots);
            self.finalizers.scan(scope, &mut roots);
        });
        self.pause.lock().pinned = roots.1;
    }

    fn keep_dependents(&self, scope: Scope, trace: &mut dyn Trace) {
        self.handles.keep_dependents(scope, trace);
        self.in_pause(|suspended, _| types::keep_loaders(suspended, trace));
    }

    fn revive(&self, scope: Scope, trace: &mut dyn Trace) {
        self.in_pause(|suspended, _| {
            suspended.after_trace();
            self.handles.clear_short_weak(scope, trace);
            self.finalizers.revive(suspended, scope, trace);
        });
    }

    fn update(&self, scope: Scope, survivor: &mut dyn FnMut(Reference) -> Option<Reference>) {
        self.condemned.store(if scope == Scope::Young { 0 } else { OLDEST }, Ordering::Relaxed);
        self.in_pause(|suspended, stacks| {
            if scope == Scope::Whole {
                types::forget_unloaded(suspended, survivor);
            }
            stacks.update(suspended, heap(), survivor);
            self.handles.update(scope, survivor);
            self.finalizers.update(scope, survivor);
            suspended.for_each_sync_block(&mut |slot| {
                *slot = Reference::new(*slot).and_then(&mut *survivor).map_or(0, Reference::word);
            });
        });
    }
}
