//! The embedder's code that the heap calls, calling back into the heap.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use coppice_gc::CollectionKind::{Full, Mark};
use coppice_gc::inspect::Visit;
use coppice_gc::{Heap, Mutator, Plain, RootStack};
use tracing::span::{Attributes, Id};
use tracing::{Dispatch, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::support::{Drops, KINDS, LARGE, assert_panics, collect_every_way, config, heap};

// The way for a `'static` callback to get at a mutator that is in the middle of an allocation.
scoped_tls::scoped_thread_local!(static MUTATOR: Mutator);

static NESTED: AtomicUsize = AtomicUsize::new(0);

/// Enough to need a new TLH now and then.
fn allocate_from_a_callback() {
    if MUTATOR.is_set() {
        NESTED.fetch_add(1, Relaxed);
        MUTATOR.with(|m| assert_eq!(m.alloc_filled(20, 7_u64).unwrap()[..], [7; 20]));
    }
}

fn allocate_and_check(m: &mut Mutator) {
    let (mut kept, before) = (RootStack::new(m), NESTED.load(Relaxed));
    MUTATOR.set(m, || {
        for len in (0..2000).map(|index| if index % 500 == 0 { LARGE } else { index % 90 }) {
            kept.push(m, m.alloc_filled(len, len).unwrap());
        }
    });
    assert!(NESTED.load(Relaxed) > before);
    collect_every_way(m);
    assert!(kept.as_slice(m).iter().all(|array| array.iter().all(|&element| element == array.len())));
}

#[test]
fn a_stack_callback_allocates() {
    Heap::new(config().count_allocations(true)).unwrap().enter(|m| {
        let busy = std::cell::Cell::new(false);
        let stack = |_: &mut Vec<_>| {
            if !busy.replace(true) {
                allocate_from_a_callback();
                busy.set(false);
            }
        };
        m.with_stack(stack, allocate_and_check);
    });
}

#[test]
fn a_tracing_subscriber_allocates() {
    struct Allocating;
    impl<S: Subscriber> Layer<S> for Allocating {
        fn on_new_span(&self, _: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
            allocate_from_a_callback();
        }
    }
    // With only one subscriber about, `tracing` lets another test's thread disable a span for all threads.
    let _second = Dispatch::new(tracing_subscriber::registry());
    for count in [false, true] {
        Heap::new(config().concurrent(false).count_allocations(count)).unwrap().enter(|m| {
            let _live = m.root(m.alloc_array_from_fn(50_000, |index| m.alloc(index).map(Some)).unwrap());
            m.collect(Mark);
            m.start_mark();
            let subscriber = tracing_subscriber::registry().with(Allocating);
            tracing::subscriber::with_default(subscriber, || allocate_and_check(m));
        });
    }
}

#[test]
fn a_listener_collects_in_the_middle_of_each_kind_of_collection() {
    for inner in KINDS {
        let (heap, handle) = (Heap::new(config().concurrent(false)).unwrap(), Arc::new(Mutex::new(None)));
        let (shared, nested) = (handle.clone(), Arc::new(AtomicUsize::new(0)));
        let count = nested.clone();
        heap.on_collection(move |_| {
            // Taken, so that the inner collection's own report ends the recursion.
            let Some(heap): Option<Heap> = shared.lock().unwrap().take() else { return };
            heap.enter(|m| m.reserve(8 * LARGE).map(|()| m.collect(inner))).unwrap();
            count.fetch_add(1, Relaxed);
            *shared.lock().unwrap() = Some(heap);
        });
        *handle.lock().unwrap() = Some(heap.clone());
        heap.enter(|m| {
            m.scope(|m, scope| {
                for kind in KINDS {
                    let local = scope.root(m.alloc_str("local").unwrap());
                    m.collect(kind);
                    assert_eq!(m.alloc_array::<u64>(LARGE).unwrap()[..], [0; LARGE]);
                    assert_eq!(&*local.get(m), "local");
                }
            })
        });
        assert!(handle.lock().unwrap().take().is_some() && nested.load(Relaxed) >= KINDS.len());
    }
}

#[test]
fn a_drop_and_a_finalizer_enter_and_collect() {
    struct Collects(Heap, Arc<AtomicBool>);
    impl Drop for Collects {
        fn drop(&mut self) {
            self.0.enter(|m| {
                collect_every_way(m);
                m.run_finalizers();
            });
            self.1.store(true, Relaxed);
        }
    }
    for concurrent in [false, true] {
        let (heap, drops) = (Heap::new(config().concurrent(concurrent)).unwrap(), Drops::default());
        let ran = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let [value, capture] = ran.clone().map(|ran| Collects(heap.clone(), ran));
        heap.enter(|m| {
            m.alloc(Plain(value)).unwrap();
            m.alloc(drops.token()).unwrap();
            m.add_finalizer(m.alloc_str("doomed").unwrap(), move |m, this| {
                m.blocking(|| drop(capture));
                assert_eq!(&*this.get(m), "doomed");
                m.alloc_permanent(this.get(m).to_string()).unwrap();
            });
            m.collect(Full);
            m.run_finalizers();
            assert!(m.census().unwrap().types.iter().any(|it| it.name.ends_with("String")));
        });
        assert!(ran.iter().all(|ran| ran.load(Relaxed)) && drops.count() == 1);
    }
}

#[test]
fn a_walkers_callback_gets_no_mutator_and_may_drop_roots() {
    let (first, second) = (heap(), heap());
    first.enter(|m| {
        let mut stack = RootStack::new(m);
        stack.push(m, m.alloc_str("text").unwrap());
        let (root, pin) = (m.root(m.alloc_str("text").unwrap()), m.pin(m.alloc_str("text").unwrap()));
        let (mut roots, mut seen) = (Some((stack, root, pin)), 0);
        let walked = m.walk(Default::default(), |edge| {
            roots = None;
            for heap in [&first, &second] {
                assert_panics("already in a heap", || heap.collect(Full));
            }
            seen += usize::from(edge.target.downcast::<str>() == Some("text"));
            Visit::Follow
        });
        assert!(walked.is_ok() && seen == 3);
        collect_every_way(m);
    });
    assert_eq!(first.stats().live, 0);
}
