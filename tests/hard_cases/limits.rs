//! Each limit can be reached, and past it comes an error.

use std::sync::Barrier;
use std::thread;

use coppice_gc::AllocError::{OutOfMemory, TooLarge};
use coppice_gc::CollectionKind::Full;
use coppice_gc::raw::{DescriptorError, TypeDescriptor};
use coppice_gc::{Field, Gc, GcVec, Heap, HeapError, Pinned, RootStack, Untyped};

use crate::common::*;
use crate::{verify, with_heap};

const TIB: usize = 1 << 40;

#[test]
fn the_heap_limit_and_the_workers_have_a_range() {
    for config in [serial().max_heap(4 * MIB), serial().max_heap(4 * TIB), serial().threads(256)] {
        with_heap(config, |_, m| {
            let list = List::grown(m, 50_000);
            KINDS.into_iter().for_each(|kind| m.collect(kind));
            list.check(m);
        });
    }
    let heaps = [4 * MIB - 1, 4 * TIB + 1, usize::MAX].map(|bytes| (serial().max_heap(bytes), "4M to 4T"));
    let workers = [0, 257, usize::MAX].map(|count| (serial().threads(count), "1 to 256"));
    for (config, range) in heaps.into_iter().chain(workers) {
        let error = Heap::new(config).unwrap_err();
        assert!(matches!(error, HeapError::Config(_)) && error.to_string().contains(range), "{error}");
    }
}

#[test]
fn an_object_may_be_as_large_as_the_heap() {
    // The limit is rounded down to whole regions.
    with_heap(serial().max_heap(4 * MIB + 100), |_, m| {
        let longest = 4 * MIB - 16;
        assert_eq!(m.alloc_array::<u8>(longest + 1).err(), Some(TooLarge));
        assert_eq!(m.alloc_array::<Field<u8>>(longest / 8 + 1).err(), Some(TooLarge));
        let bytes = m.root(m.alloc_filled(longest, 7_u8).unwrap());
        KINDS.into_iter().for_each(|kind| m.collect(kind));
        assert!(bytes.get(m).len() == longest && bytes.get(m).iter().all(|&byte| byte == 7));
        assert_eq!(m.retry(|m| m.alloc(0_u8).map(drop)), Err(OutOfMemory));
        assert_eq!(m.reserve(longest), Err(OutOfMemory));
        drop(bytes);
        assert_eq!(m.retry(|m| Ok(m.alloc_array::<Field<u8>>(longest / 8)?.len())), Ok(longest / 8));
    });
}

#[test]
fn no_length_wraps_round_to_a_small_size() {
    with_heap(serial(), |_, m| {
        let mut fixed = m.alloc_fixed_array::<u64>(1).unwrap();
        for len in (25..usize::BITS).flat_map(|bit| [1 << bit, (1 << bit) + 1, usize::MAX >> (63 - bit)]) {
            assert_eq!(m.alloc_array::<u8>(len).err(), Some(TooLarge));
            assert_eq!(m.alloc_array::<[u64; 1 << 20]>(len).err(), Some(TooLarge));
            assert_eq!(
                m.alloc_array_from_fn::<u64>(len, |_| panic!("asked for an element")).err(),
                Some(TooLarge)
            );
            assert_eq!(GcVec::<u8>::with_capacity(m, len).err(), Some(TooLarge));
            assert_eq!(Pinned::resize(&mut fixed, m, len), Err(TooLarge));
            assert_eq!(m.reserve(len), Err(TooLarge));
        }
    });
}

#[test]
#[ignore = "takes over 4 GiB of memory"]
fn an_array_may_have_more_elements_than_32_bits_can_count() {
    const LEN: usize = (1 << 32) + 3;
    with_heap(
        serial().max_heap(5 << 30).region_size(32 * MIB).nursery(128 * MIB).verify(false),
        |heap, m| {
            let array = m.root(m.alloc_array_with::<u8>(LEN, |bytes| bytes[LEN - 1] = 7).unwrap());
            KINDS.into_iter().for_each(|kind| m.collect(kind));
            assert_eq!((array.get(m).len(), array.get(m)[LEN - 1], heap.stats().live), (LEN, 7, LEN + 21));
        },
    );
}

#[test]
fn a_raw_types_parts_take_at_most_4_gib() {
    const MOST: usize = 4 << 30;
    for bytes in [MOST + 1, usize::MAX] {
        let too_large = [
            TypeDescriptor::record("", bytes),
            TypeDescriptor::array("", bytes, 8),
            TypeDescriptor::array("", 0, bytes),
        ];
        assert_eq!(too_large.map(Result::err), [Some(DescriptorError::Size { bytes }); 3]);
    }
    with_heap(serial(), |heap, m| {
        let largest = TypeDescriptor::array("", MOST, MOST).unwrap().with_slots(&[MOST + 8]).unwrap();
        assert!(largest.clone().with_slots(&[usize::MAX - 7]).is_err());
        let largest = heap.as_raw().define(largest);
        for len in [0, 1 << 32, usize::MAX] {
            // SAFETY: the heap owns the descriptor.
            assert_eq!(unsafe { m.as_raw_mut().alloc(largest, len) }, Err(TooLarge));
        }
    });
}

#[test]
fn there_may_be_more_types_than_16_bits_can_count() {
    const TYPES: usize = 70_000;
    with_heap(serial(), |heap, m| {
        let mut objects = RootStack::<Untyped>::new(m);
        for index in 0..TYPES {
            let descriptor =
                heap.as_raw().define(TypeDescriptor::record(index.to_string(), index % 50).unwrap());
            // SAFETY: the heap owns the descriptor, and the object is rooted before the next safepoint.
            let object = unsafe { Gc::from_raw(m.as_raw_mut().alloc(descriptor, 0).unwrap()) };
            objects.push(m, object);
        }
        m.collect(Full);
        assert!(objects.as_slice(m).iter().map(|it| it.type_name().parse()).eq((0..TYPES).map(Ok)));
    });
}

#[test]
fn the_smallest_heap_takes_more_threads_than_it_has_regions() {
    const THREADS: u64 = 500;
    let (heap, all_in) = (Heap::new(config().max_heap(4 * MIB)).unwrap(), Barrier::new(THREADS as usize));
    let run = |m: &mut coppice_gc::Mutator, number: u64| {
        m.scope(|m, scope| {
            let own = m.retry(|m| Ok(scope.root(m.alloc(number)?))).unwrap();
            m.blocking(|| all_in.wait());
            churn(m, 16 * KIB);
            m.blocking(|| all_in.wait());
            assert_eq!(*own.get(m), number);
        });
    };
    let _watchdog = watchdog();
    thread::scope(|threads| {
        let heap = &heap;
        (0..THREADS).for_each(|number| _ = threads.spawn(move || heap.enter(|m| run(m, number))));
    });
    heap.enter(verify);
    assert!(heap.stats().scavenges > 1);
}

#[test]
fn heaps_end_where_address_space_does() {
    passes_in_subprocess("limits::heaps_end_where_address_space_does", || {
        let (new, mut heaps) = (|| Heap::new(serial().max_heap(4 * TIB)), Vec::new());
        let error = loop {
            match new() {
                Ok(heap) => heaps.push((heap.enter(|m| m.root(m.alloc(heaps.len()).unwrap())), heap)),
                Err(error) => break error,
            }
        };
        assert!(matches!(error, HeapError::Reserve { .. }), "{error}");
        assert!(error.to_string().contains("lower COPPICE_MAX_HEAP"), "{error}");
        for (index, (root, heap)) in heaps.iter().enumerate() {
            heap.enter(|m| {
                m.collect(Full);
                assert_eq!(*root.get(m), index);
            });
        }
        heaps.pop().expect("one fits");
        new().unwrap();
    });
}

#[test]
fn off_heap_bytes_stop_counting_at_64_tib() {
    with_heap(serial(), |heap, m| {
        let list = List::young(m, 1000);
        m.start_mark();
        // Enough to overflow a plain sum, with no safepoint between.
        (0..300_000).for_each(|_| drop(m.declare_external(usize::MAX)));
        let declared = [MIB, usize::MAX, usize::MAX].map(|bytes| m.declare_external(bytes));
        assert_eq!(declared.each_ref().map(|it| it.bytes()), [MIB, 64 * TIB - MIB, 0]);
        churn(m, 4 * MIB);
        assert_eq!(heap.stats().external, 64 * TIB);
        drop(declared);
        assert_eq!(heap.stats().external, 0);
        list.check(m);
    });
}
