//! Stackful coroutines end their scopes and their stays in any order.

use coppice_gc::{Heap, Mutator, Site};
use generator::{Gn, LocalGenerator};

use crate::common::in_subprocess;
use crate::support::{collect_every_way, config, heap};

type Coroutine = LocalGenerator<'static, (), ()>;

/// Runs `body` on a stack of its own, inside the heap, until it first calls its second argument.
fn start(heap: &Heap, body: impl FnOnce(&mut Mutator, &mut dyn FnMut()) + 'static) -> Coroutine {
    let heap = heap.clone();
    let mut coroutine = Gn::new_scoped_opt_local(64 << 10, move |mut yielder| {
        heap.enter(|m| body(m, &mut || yielder.yield_with(())));
    });
    coroutine.resume();
    coroutine
}

fn finish(mut coroutine: Coroutine) {
    while !coroutine.is_done() {
        coroutine.resume();
    }
}

#[test]
fn scopes_that_end_out_of_order_keep_their_roots() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let heap = heap();
        let mut coroutines = ["first", "second", "third"].map(|name| {
            Some(start(&heap, move |m, suspend| {
                m.scope(|m, scope| {
                    let local = scope.root(m.alloc_str(name).unwrap());
                    m.blocking(suspend);
                    collect_every_way(m);
                    assert_eq!(&*local.get(m), name);
                });
            }))
        });
        for (ended, index) in order.into_iter().enumerate() {
            assert_eq!(heap.enter(|m| m.census()).unwrap().types[0].objects, 3 - ended);
            finish(coroutines[index].take().unwrap());
        }
        assert!(heap.enter(|m| m.census()).unwrap().types.is_empty());
    }
}

#[test]
fn each_coroutine_keeps_its_own_stack_callback() {
    let heap = Heap::new(config().count_allocations(true)).unwrap();
    let coroutines = ["first", "second"].map(|name| {
        let site = heap.site(name, "script", 1);
        start(&heap, move |m, suspend| {
            let stack = move |frames: &mut Vec<Site>| frames.push(site);
            m.with_stack(stack, |m| {
                m.blocking(suspend);
                m.alloc(0_u64).unwrap();
            });
        })
    });
    coroutines.into_iter().for_each(finish);
    heap.enter(|m| m.alloc(0_u64).map(drop)).unwrap();
    let sites = heap.allocation_sites();
    let count = |name| sites.iter().filter(|site| site.name == name).map(|site| site.count).sum::<u64>();
    assert_eq!((sites.len(), count("first"), count("second")), (3, 1, 1));
}

fn aborts(test: &str, expected: &str, body: impl FnOnce()) {
    if let Some(output) = in_subprocess(test, body) {
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(expected), "{}: {stderr}", output.status);
    }
}

/// Going on would give the thread two mutators, and unwinding would run code that takes itself to be inside.
#[test]
fn returning_to_a_heap_that_a_suspended_coroutine_is_in_aborts() {
    let test = "coroutines::returning_to_a_heap_that_a_suspended_coroutine_is_in_aborts";
    aborts(test, "suspended inside a heap", || {
        let heap = heap();
        heap.enter(|m| m.blocking(|| std::mem::forget(start(&heap, |_, suspend| suspend()))));
    });
}

/// A pause on another thread could be reading the scope.
#[test]
fn ending_a_scope_while_its_mutator_is_blocked_aborts() {
    aborts("coroutines::ending_a_scope_while_its_mutator_is_blocked_aborts", "outside the heap", || {
        heap().enter(|m| {
            let lent = std::cell::Cell::new(None);
            let mut coroutine: LocalGenerator<'_, (), ()> =
                Gn::new_scoped_opt_local(64 << 10, |mut yielder| {
                    Mutator::scope(m, |m, _| {
                        lent.set(Some(m));
                        yielder.yield_with(());
                    });
                });
            coroutine.resume();
            lent.take().unwrap().blocking(|| coroutine.resume());
        });
    });
}
