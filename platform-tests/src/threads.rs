//! Mutators, workers, the marker and the finalizer thread at once, on a workload.

use std::sync::atomic::{AtomicUsize, Ordering};

use coppice_gc::raw::RawRoot;

use super::*;

/// A complete tree whose nodes are numbered as in a binary heap.
fn tree(m: &mut RawMutator, of: &TypeDescriptor, depth: usize, number: usize) -> RawRoot {
    let children = [0, 1].map(|side| (depth != 0).then(|| tree(m, of, depth - 1, 2 * number + side)));
    let new = node(m, of, number);
    // SAFETY: the node has these slots, and roots hold valid objects.
    unsafe {
        children
            .iter()
            .zip([8, 16])
            .for_each(|(child, at)| m.write(new.slot(at), child.as_ref().map(|it| it.get(m))));
        m.root(new)
    }
}

/// # Safety
/// The node is valid.
unsafe fn sum(node: Option<ObjectRef>) -> usize {
    // SAFETY: the caller's promise.
    node.map_or(0, |node| unsafe { value_of(node) + sum(node.slot(8).read()) + sum(node.slot(16).read()) })
}

#[test]
fn threads_replace_parts_of_their_trees_through_every_kind_of_collection() {
    const DEPTH: usize = 14;
    let heap = RawHeap::new(config().max_heap(32 * MIB).threads(3)).unwrap();
    let work = |seed: usize, m: &mut RawMutator| {
        let of = node_type(&heap);
        let whole = tree(m, of, DEPTH, 1);
        for step in 0..4000 {
            let number = (1 << (DEPTH - 5)) + (step * 2_654_435_761 + seed) % (1 << (DEPTH - 5));
            let part = tree(m, of, 5, number);
            // SAFETY: roots hold valid objects, and the tree is complete.
            unsafe {
                let side = |node: ObjectRef, level: usize| node.slot(8 + 8 * (number >> level & 1));
                let parent =
                    (1..DEPTH - 5).rfold(whole.get(m), |node, level| side(node, level).read().unwrap());
                m.write(side(parent, 0), Some(part.get(m)));
            }
            match (step + 300 * seed) % 1500 {
                0 => collect_every_way(m),
                700 => m.start_mark(),
                _ => {}
            }
        }
        // SAFETY: as above.
        assert_eq!(unsafe { sum(Some(whole.get(m))) }, (1..2 << DEPTH).sum::<usize>());
    };
    std::thread::scope(|threads| {
        let (heap, work) = (&heap, &work);
        (0..4).for_each(|seed| _ = threads.spawn(move || heap.enter(|m| work(seed, m))));
    });
    let stats = heap.stats();
    assert!([stats.scavenges, stats.partials, stats.marks, stats.fulls].iter().all(|&count| count > 4));
}

#[test]
fn finalizers_run_on_the_heaps_own_thread() {
    static SUM: AtomicUsize = AtomicUsize::new(0);
    let finalize = |_: &mut RawMutator, root: coppice_gc::raw::Slot| {
        assert!(std::thread::current().name().is_some_and(|name| name.starts_with("coppice")));
        // SAFETY: the root holds a node.
        SUM.fetch_add(unsafe { value_of(root.read().unwrap()) }, Ordering::Relaxed);
    };
    let heap = RawHeap::new(config().max_heap(16 * MIB)).unwrap();
    let of = heap.define(node_type(&heap).clone().with_finalizer(finalize));
    heap.enter(|m| {
        (1..=100).for_each(|value| _ = node(m, of, value));
        m.collect(CollectionKind::Full);
    });
    while SUM.load(Ordering::Relaxed) < 5050 {
        std::thread::yield_now();
    }
    assert_eq!(SUM.load(Ordering::Relaxed), 5050);
}
