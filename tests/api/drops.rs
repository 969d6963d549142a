//! The values in an object are dropped exactly once, and only after it dies.

use std::sync::mpsc;

use coppice_gc::CollectionKind::{Full, Mark, Scavenge};
use coppice_gc::{Heap, Mutator, Plain, Root};

use crate::support::{Drops, LARGE, Owner, OwnerInit, collect_every_way, config, text};

/// With a finalizer thread, and without.
fn heaps() -> [Heap; 2] {
    [true, false].map(|concurrent| Heap::new(config().concurrent(concurrent)).unwrap())
}

fn owners(m: &Mutator, drops: &Drops, len: usize) -> Root<[Owner]> {
    let name = text(m, "owner");
    m.root(m.alloc_array_from_fn(len, |_| Ok(OwnerInit { name, token: drops.token() })).unwrap())
}

fn settled(m: &mut Mutator, drops: &Drops) -> usize {
    collect_every_way(m);
    m.run_finalizers();
    drops.count()
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
fn young_objects() {
    for (heap, kind) in heaps().iter().flat_map(|heap| [(heap, Scavenge), (heap, Full)]) {
        let drops = Drops::default();
        heap.enter(|m| {
            m.alloc(OwnerInit { name: None, token: drops.token() }).unwrap();
            owners(m, &drops, 3);
            m.collect(kind);
            m.run_finalizers();
            assert_eq!((drops.count(), settled(m, &drops)), (4, 4));
        });
    }
}

#[test]
fn old_and_large_arrays() {
    for (heap, kind) in heaps().iter().flat_map(|heap| [(heap, Mark), (heap, Full)]) {
        for len in [0, 1, 10, LARGE] {
            let drops = Drops::default();
            heap.enter(|m| {
                let root = owners(m, &drops, len);
                assert_eq!(settled(m, &drops), 0);
                drop(root);
                m.collect(kind);
                m.run_finalizers();
                assert_eq!((drops.count(), settled(m, &drops)), (len, len));
            });
        }
    }
}

#[test]
fn dropping_the_heap_drops_even_what_is_rooted() {
    for heap in heaps() {
        let drops = Drops::default();
        let _old = heap.enter(|m| [owners(m, &drops, 1), owners(m, &drops, LARGE)]);
        heap.collect(Full);
        let _young = heap.enter(|m| owners(m, &drops, 1));
        std::thread::scope(|threads| threads.spawn(|| heap.enter(|m| owners(m, &drops, 1))).join().unwrap());
        drop(heap);
        assert_eq!(drops.count(), LARGE + 3);
    }
}

#[test]
fn a_panicking_drop_does_not_stop_the_others() {
    for heap in heaps() {
        let drops = Drops::default();
        heap.enter(|m| {
            m.alloc(drops.token()).unwrap();
            m.alloc(Plain((OnDrop(|| panic!("thrown")), drops.token()))).unwrap();
            m.alloc(drops.token()).unwrap();
            assert_eq!(settled(m, &drops), 3);
        });
    }
}

#[test]
fn a_panic_whose_payload_panics_when_dropped_does_not_stop_the_others() {
    for heap in heaps() {
        let drops = Drops::default();
        heap.enter(|m| {
            m.alloc(Plain(OnDrop(|| std::panic::panic_any(OnDrop(|| panic!("again")))))).unwrap();
            m.alloc(drops.token()).unwrap();
            assert_eq!(settled(m, &drops), 1);
        });
    }
}

/// A root is the only way for `Drop` code to reach an object, and it keeps that object alive.
#[test]
fn a_drop_finds_its_rooted_neighbour_alive() {
    for heap in heaps() {
        let (sender, receiver) = mpsc::channel();
        heap.enter(|m| {
            let (heap, neighbour) = (heap.clone(), m.root(m.alloc_str("alive").unwrap()));
            let read = move || {
                heap.collect(Full);
                sender.send(heap.enter(|m| neighbour.get(m).to_string())).unwrap();
            };
            m.alloc(Plain(OnDrop(read))).unwrap();
            m.collect(Full);
            m.run_finalizers();
        });
        assert_eq!(receiver.try_recv().unwrap(), "alive");
    }
}

#[test]
fn a_discarded_finalizer_that_panics_when_dropped_does_not_stop_the_teardown() {
    struct Panics;
    impl Drop for Panics {
        fn drop(&mut self) {
            panic!("thrown")
        }
    }
    for heap in heaps() {
        let drops = Drops::default();
        heap.enter(|m| {
            for capture in [Panics, Panics] {
                m.add_finalizer(m.alloc(drops.token()).unwrap(), |_, _| drop(capture));
            }
        });
        drop(heap);
        assert_eq!(drops.count(), 2);
    }
}
