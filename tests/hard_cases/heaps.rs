//! The heaps that a case runs in.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use coppice_gc::CollectionKind::{Full, Scavenge};
use coppice_gc::{Config, Heap, Mutator};

use crate::common::{self, Ballast, defaults, each_config};

/// Has the verifier look at whatever the last pause came too early to see.
pub fn verify(m: &mut Mutator) {
    m.collect(Scavenge);
}

/// Runs `body` in a new heap, under the watchdog, and verifies the heap.
#[track_caller]
pub fn with_heap<R>(config: Config, body: impl FnOnce(&Heap, &mut Mutator) -> R) -> R {
    common::with_heap(config, |heap, m| {
        let result = body(heap, m);
        verify(m);
        result
    })
}

/// Runs `case` in an empty heap, and then beside ballast that is left alone. No collection is due as it starts.
#[track_caller]
pub fn in_empty_and_large_heaps(config: Config, case: impl Fn(&Heap, &mut Mutator)) {
    println!("an empty heap");
    with_heap(config.clone(), &case);
    println!("a large heap");
    // The verifier would read all the ballast twice for each pause.
    with_heap(config.verify(false), |heap, m| {
        let ballast = Ballast::new(heap, m);
        m.collect(Full);
        case(heap, m);
        ballast.check(m);
    });
}

/// Runs `case` with default settings: in an empty heap, and then while another thread churns ballast, so that any
/// safepoint may bring any collection.
#[track_caller]
pub fn in_default_heaps(case: impl Fn(&Heap, &mut Mutator)) {
    /// Also if the case panics.
    struct SetOnDrop<'a>(&'a AtomicBool);

    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    println!("an empty heap");
    with_heap(defaults(), &case);
    println!("a large, busy heap");
    with_heap(defaults().verify(false), |heap, m| {
        let (mut ballast, done) = (Ballast::new(heap, m), AtomicBool::new(false));
        let churn = |m: &mut Mutator| {
            while !done.load(Relaxed) {
                ballast.churn(m);
            }
        };
        m.blocking(|| {
            thread::scope(|threads| {
                let _done = SetOnDrop(&done);
                threads.spawn(|| heap.enter(churn));
                heap.enter(|m| case(heap, m));
            });
        });
        ballast.check(m);
    });
}

/// Runs `case` in each variant of `base`, and in the default heaps. Its last argument is a seed.
#[track_caller]
pub fn in_every_heap(base: Config, case: impl Fn(&Heap, &mut Mutator, u64)) {
    each_config(base, |config, seed| with_heap(config, |heap, m| case(heap, m, seed)));
    in_default_heaps(|heap, m| case(heap, m, 8));
}
