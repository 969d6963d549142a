//! What a mutator pays: allocation, and entering a heap. `benches/barrier.rs` has the barrier.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;

use coppice_gc::{Config, Heap};
use divan::Bencher;
use divan::counter::ItemsCount;

use crate::tree::NodeInit;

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
