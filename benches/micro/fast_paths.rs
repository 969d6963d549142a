//! What a mutator pays: allocation, the barrier, and entering a heap.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use coppice_gc::{Config, Field, Gc, Heap, Mutator};
use divan::Bencher;
use divan::counter::ItemsCount;

use crate::tree::{Node, NodeInit};

/// The memory that both sides of a comparison cycle through.
const NURSERY: usize = 32 << 20;

fn heap() -> Heap {
    Heap::new(Config::default().ignore_env().max_heap(400 << 20).pretouch(true)).unwrap()
}

/// A list of 32-byte objects. The heap's time includes its TLH refills and its scavenges.
#[divan::bench_group(sample_count = 40, sample_size = 2000)]
mod allocation {
    use super::*;

    const LENGTH: u64 = 1000;

    #[divan::bench]
    fn bump_pointer(bencher: Bencher) {
        // An array in a heap, so that its pages are of the same kind.
        let heap = heap();
        let memory = heap.enter(|m| m.alloc_fixed_array::<AtomicUsize>(NURSERY / 8)).unwrap();
        let range = memory.as_ptr_range();
        let (start, end) = (range.start.cast_mut().cast::<[usize; 4]>(), range.end.cast_mut().cast());
        let top = Cell::new(start);
        bencher.counter(ItemsCount::new(LENGTH)).bench_local(|| {
            let (top, mut last) = (black_box(&top), 0);
            for val in 0..LENGTH as usize {
                let object = if top.get() < end { top.get() } else { black_box(start) };
                // SAFETY: the object lies within the array, which nothing else uses.
                unsafe {
                    top.set(object.add(1));
                    object.write([1, last, 0, val]);
                }
                last = object.addr();
            }
            black_box(last)
        });
    }

    #[divan::bench]
    fn coppice(bencher: Bencher) {
        heap().enter(|m| {
            bencher.counter(ItemsCount::new(LENGTH)).bench_local(|| {
                let mut last = None;
                for val in 0..LENGTH {
                    last = Some(m.alloc(NodeInit { left: last, right: None, val }).unwrap());
                }
                black_box(last);
                m.safepoint();
            });
        });
    }
}

/// One round of `trees`: a tree built top-down and one built bottom-up, each then summed.
#[divan::bench_group(sample_count = 100, sample_size = 100)]
mod barrier {
    use super::*;

    const DEPTH: u32 = 10;

    #[inline(always)]
    fn store<const BARRIER: bool>(m: &Mutator, field: &Field<Node>, node: Gc<'_, Node>) {
        if BARRIER {
            return field.set(m, Some(node));
        }
        // SAFETY: a field is one word, and its holder was allocated since the last safepoint.
        let word = unsafe { &*std::ptr::from_ref(field).cast::<AtomicUsize>() };
        word.store(Gc::to_raw(node).to_word(), Ordering::Release);
    }

    #[inline(always)]
    fn leaf(m: &Mutator, val: u64) -> Gc<'_, Node> {
        m.alloc(NodeInit { left: None, right: None, val }).unwrap()
    }

    fn populate<const BARRIER: bool>(m: &Mutator, node: Gc<'_, Node>, depth: u32) {
        let (left, right) = (leaf(m, 2 * node.val), leaf(m, 2 * node.val + 1));
        store::<BARRIER>(m, &node.left, left);
        store::<BARRIER>(m, &node.right, right);
        if depth > 1 {
            populate::<BARRIER>(m, left, depth - 1);
            populate::<BARRIER>(m, right, depth - 1);
        }
    }

    fn bottom_up(m: &Mutator, depth: u32, val: u64) -> Gc<'_, Node> {
        let child = |val| Some(if depth == 1 { leaf(m, val) } else { bottom_up(m, depth - 1, val) });
        m.alloc(NodeInit { left: child(2 * val), right: child(2 * val + 1), val }).unwrap()
    }

    fn check(m: &Mutator, node: Gc<'_, Node>) -> u64 {
        let child = |field: &Field<Node>| {
            let child = field.get(m).unwrap();
            if child.left.get(m).is_some() { check(m, child) } else { child.val }
        };
        node.val
            .wrapping_add(child(&node.left).wrapping_mul(3))
            .wrapping_add(child(&node.right).wrapping_mul(5))
    }

    /// By turns, since a machine's speed drifts by more than the two differ. Compare the fastest of each.
    #[divan::bench(args = (1..=8).flat_map(|turn| ["without", "with"].map(|side| format!("{turn} {side}"))))]
    fn trees(bencher: Bencher, turn: &str) {
        if turn.ends_with("without") { round::<false>(bencher) } else { round::<true>(bencher) }
    }

    fn round<const BARRIER: bool>(bencher: Bencher) {
        heap().enter(|m| {
            bencher.counter(ItemsCount::new(4_u64 << DEPTH)).bench_local(|| {
                m.safepoint();
                let top = leaf(m, 1);
                populate::<BARRIER>(m, top, black_box(DEPTH));
                check(m, top) ^ check(m, bottom_up(m, black_box(DEPTH), 1))
            });
        });
    }
}

#[divan::bench_group(sample_count = 200, sample_size = 10_000)]
mod entering {
    use super::*;

    #[divan::bench]
    fn mutex(bencher: Bencher) {
        let mutex = Mutex::new(());
        bencher.bench_local(|| drop(black_box(&mutex).lock()));
    }

    #[divan::bench]
    fn coppice(bencher: Bencher) {
        let heap = heap();
        bencher.bench_local(|| black_box(&heap).enter(|m| _ = black_box(m)));
    }
}
