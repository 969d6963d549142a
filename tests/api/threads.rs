//! Entering and leaving heaps.

use std::cell::RefCell;
use std::sync::mpsc::{self, Sender};

use coppice_gc::{CollectionKind, Heap, Mutex, RootStack};

use crate::support::{assert_panics, collect_every_way, heap};

#[test]
fn a_nested_enter_panics_and_leaves_the_outer_stay_intact() {
    let (first, second) = (heap(), heap());
    first.enter(|m| {
        let kept = m.root(m.alloc_str("kept").unwrap());
        for heap in [&first, &second, &first] {
            assert_panics("already in a heap", || heap.enter(|_| ()));
            assert_panics("already in a heap", || heap.collect(CollectionKind::Full));
        }
        collect_every_way(m);
        assert_eq!(&*kept.get(m), "kept");
    });
    second.enter(collect_every_way);
}

#[test]
fn a_panic_leaves_the_heap() {
    let heap = heap();
    assert_panics("thrown", || heap.enter(|_| panic!("thrown")));
    std::thread::scope(|threads| _ = threads.spawn(|| heap.enter(collect_every_way)));
    heap.enter(collect_every_way);
}

#[test]
fn a_thread_local_destructor_may_enter() {
    struct Last(Heap, Sender<String>);
    impl Drop for Last {
        fn drop(&mut self) {
            let root = self.0.enter(|m| m.root(m.alloc_str("last").unwrap()));
            self.0.enter(|m| {
                m.blocking(|| self.0.enter(collect_every_way));
                self.1.send(root.get(m).to_string()).unwrap();
            });
        }
    }
    thread_local!(static LAST: RefCell<Option<Last>> = const { RefCell::new(None) });

    // The order of first use decides whether the heap's own thread-locals are gone by then.
    for enter_first in [true, false] {
        let (heap, (sender, receiver)) = (heap(), mpsc::channel());
        let shared = heap.clone();
        let thread = std::thread::spawn(move || {
            if enter_first {
                shared.enter(|_| ());
            }
            LAST.set(Some(Last(shared.clone(), sender)));
            shared.enter(|_| ());
        });
        thread.join().unwrap();
        assert_eq!(receiver.recv().unwrap(), "last");
        heap.enter(collect_every_way);
    }
}

#[test]
fn a_mutex_may_be_held_across_collections() {
    let heap = heap();
    let stack = Mutex::new(heap.enter(|m| RootStack::<usize>::new(m)));
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                heap.enter(|m| {
                    let mut stack = stack.lock(m);
                    let next = m.alloc(stack.len()).unwrap();
                    stack.push(m, next);
                    collect_every_way(m);
                })
            });
        }
    });
    let stack = stack.into_inner();
    heap.enter(|m| assert!((0..4).all(|index| *stack.get(m, index).unwrap() == index)));
}
