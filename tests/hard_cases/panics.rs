//! A panic in the embedder's trace code aborts the process, as documented.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use coppice_gc::raw::{Slot, Tracer, TypeDescriptor};
use coppice_gc::{CollectionKind, Config, Gc, Mutator, RootStack, Untyped};

use crate::common::*;

static ON_WORKER: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_MUTATOR: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

unsafe fn trace_half(data: *mut u8, tracer: &mut Tracer<'_>) {
    // SAFETY: the type has two slots.
    tracer.visit(unsafe { Slot::from_ptr(data.cast()) });
    assert!(ON_WORKER.load(Ordering::Relaxed) == IS_MUTATOR.get(), "the callback failed");
    // SAFETY: as above.
    tracer.visit(unsafe { Slot::from_ptr(data.add(8).cast()) });
}

fn aborts(test: &str, config: Config, on_worker: bool, collect: fn(&mut Mutator)) {
    let child = || {
        // The verifier would call the callback before the collector does.
        with_heap(config.verify(false), |heap, m| {
            IS_MUTATOR.set(true);
            ON_WORKER.store(on_worker, Ordering::Relaxed);
            let pair =
                heap.as_raw().define(TypeDescriptor::record("Pair", 16).unwrap().with_trace(trace_half));
            let mut kept = RootStack::<Untyped>::new(m);
            for _ in 0..40_000 {
                // SAFETY: the heap owns the descriptor, and the object is rooted before the next safepoint.
                let object = unsafe { Gc::from_raw(m.as_raw_mut().alloc(pair, 0).unwrap()) };
                kept.push(m, object);
            }
            // The scheduler decides in which collection another thread first gets some of the work.
            while catch_unwind(AssertUnwindSafe(|| collect(m))).is_ok() && on_worker {}
        });
    };
    if let Some(output) = in_subprocess(test, child) {
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains("the callback failed"), "{stderr}");
        assert!(stderr.contains("panic during a collection") && !stderr.contains("hangs at"), "{stderr}");
        #[cfg(unix)]
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&output.status), Some(libc::SIGABRT));
    }
}

#[test]
fn case_15_panic_in_trace_code_on_the_collecting_thread() {
    aborts("panics::case_15_panic_in_trace_code_on_the_collecting_thread", serial(), false, |m| {
        m.collect(CollectionKind::Scavenge)
    });
}

#[test]
fn case_15_panic_in_trace_code_on_a_worker() {
    aborts("panics::case_15_panic_in_trace_code_on_a_worker", serial().threads(8), true, |m| {
        m.collect(CollectionKind::Full)
    });
}

#[test]
fn case_15_panic_in_trace_code_in_a_slice_of_a_mark() {
    aborts("panics::case_15_panic_in_trace_code_in_a_slice_of_a_mark", serial(), false, |m| {
        ON_WORKER.store(true, Ordering::Relaxed);
        m.start_mark();
        ON_WORKER.store(false, Ordering::Relaxed);
        finish_cycle(m);
    });
}

#[test]
fn case_15_panic_in_trace_code_under_default_settings() {
    aborts("panics::case_15_panic_in_trace_code_under_default_settings", defaults().threads(2), true, |m| {
        m.collect(CollectionKind::Mark);
        m.collect(CollectionKind::Full);
    });
}
