//! Requests and collections for which space is short.

use std::collections::HashMap;

use coppice_gc::AllocError::TooLarge;
use coppice_gc::CollectionKind::{Full, Mark, Scavenge};
use coppice_gc::inspect::{Visit, WalkOptions};
use coppice_gc::raw::TypeDescriptor;
use coppice_gc::stats::CollectionStats;
use coppice_gc::{Config, Field, Gc, Heap, Mutator, Trace};

use crate::common::*;
use crate::{in_empty_and_large_heaps, with_heap};

/// A heap limit, and the region size that it has by default.
const LARGE: (usize, usize) = if SANITIZED { (16 * MIB, 64 * KIB) } else { (256 * MIB, 256 * KIB) };

#[test]
fn case_04_absurd_allocation_size() {
    let case = |heap: &Heap, m: &mut Mutator| {
        let (list, before) = (List::young(m, 10), heap.stats());
        for len in [before.limit + 1, usize::MAX] {
            assert_eq!(m.alloc_array::<u8>(len).err(), Some(TooLarge));
            assert_eq!(m.retry(|m| m.alloc_filled(len, 1_u8).map(drop)), Err(TooLarge));
            assert_eq!(m.reserve(len), Err(TooLarge));
        }
        assert_eq!(m.alloc_array::<Field<str>>(usize::MAX / 8 + 2).err(), Some(TooLarge));
        let words = heap.as_raw().define(TypeDescriptor::array("words", 0, 8).unwrap());
        for len in [before.limit / 8, usize::MAX, usize::MAX / 8 + 2] {
            // SAFETY: the heap owns the descriptor.
            assert_eq!(unsafe { m.as_raw_mut().alloc(words, len) }, Err(TooLarge));
            assert_eq!(m.alloc_unmovable_array::<u64>(len).err(), Some(TooLarge));
        }
        m.safepoint();
        assert_eq!(heap.stats(), before);
        churn(m, 4 * MIB);
        list.check(m);
    };
    with_heap(serial(), case);
    // The background thread could give pages back between the two readings.
    in_empty_and_large_heaps(defaults().concurrent(false), case);
}

#[derive(Trace)]
struct Young {
    peer: Field<Young>,
    holder: Field<Holder>,
    words: [u64; 37],
}

#[derive(Trace)]
struct Holder {
    own: Field<Young>,
    shared: Field<Young>,
}

/// The bytes that a walk finds in each region of small objects, and the bytes of the regions of large ones.
fn walk_regions(m: &mut Mutator, region: usize) -> (HashMap<usize, usize>, usize) {
    let (mut small, mut large) = (HashMap::new(), 0);
    let walked = m.walk(WalkOptions::default(), |edge| {
        match edge.target.size() {
            _ if edge.seen => {}
            size if size > region / 2 => large += size.next_multiple_of(region),
            size => *small.entry(edge.target.to_raw().to_word() / region).or_default() += size,
        }
        Visit::Follow
    });
    walked.unwrap();
    (small, large)
}

/// Returns the scavenge that had too little room.
fn run_out_of_room_to_copy(heap: &Heap, m: &mut Mutator, region: usize) -> CollectionStats {
    let limit = heap.stats().limit;
    let count = limit / 2048;
    let holders = m.alloc_array_from_fn(count, |_| m.alloc(HolderInit { own: None, shared: None }).map(Some));
    let (holders, ballast) = (m.root(holders.unwrap()), Table::old(m, limit / 4 * 3 / KIB, KIB));
    // Distant objects lead to the same one, so that workers race for it.
    let (peer, shared) = (|index: usize| (index * 7 + 1) % count, |index: usize| count - 1 - index);
    let holder = |index: usize| holders.get(m)[index].get(m).unwrap();
    // More than half of what is left, so that copying starts and cannot finish.
    let young = |at| m.alloc(YoungInit { peer: None, holder: Some(holder(at)), words: [at as u64; 37] });
    let young: Vec<_> = (0..count).map(|index| young(index).unwrap()).collect();
    for index in 0..count {
        young[index].peer.set(m, Some(young[peer(index)]));
        holder(index).own.set(m, Some(young[index]));
        holder(index).shared.set(m, Some(young[shared(index)]));
    }
    let check = |m: &mut Mutator, objects: usize, bytes: usize| {
        let holder = |index: usize| holders.get(m)[index].get(m).unwrap();
        let own = |index: usize| holder(index).own.get(m).unwrap();
        for index in 0..count {
            assert_eq!(own(index).words, [index as u64; 37]);
            assert!(Gc::ptr_eq(own(index).holder.get(m).unwrap(), holder(index)));
            assert!(Gc::ptr_eq(own(index).peer.get(m).unwrap(), own(peer(index))));
            assert!(Gc::ptr_eq(holder(index).shared.get(m).unwrap(), own(shared(index))));
        }
        let census = m.census().unwrap();
        assert_eq!((census.objects, census.bytes), (objects, bytes));
        let ((small, large), stats) = (walk_regions(m, region), heap.stats());
        let spaces = stats.spaces;
        assert_eq!(spaces.nursery + spaces.old + spaces.large, stats.used);
        assert!(spaces.large >= large && spaces.nursery + spaces.old >= small.len() * region, "{stats:?}");
        let holes = spaces.nursery + spaces.old - small.values().sum::<usize>();
        assert!(stats.free_list_bytes + stats.dark_matter <= holes, "{holes} bytes of holes: {stats:?}");
        (small.len() * region, large, holes)
    };
    let (objects, live) = (2 * count + 1, count * (320 + 24) + 16 + count * 8);

    m.collect(Scavenge);
    let (abandoned, items) = (last(heap), limit / 4 * 3 / KIB);
    let stats = &abandoned.scavenger;
    if stats.promoted_in_place_bytes == 0 {
        let copies = stats.flip_count + stats.tenure_aggregate_count;
        assert!(stats.backout && copies > 0 && copies + stats.retained_count == count as u64, "{stats:?}");
        let bytes = stats.flip_bytes + stats.tenure_aggregate_bytes + stats.retained_bytes;
        assert_eq!(bytes, count as u64 * 320);
    }
    assert_eq!(abandoned.used_after, heap.stats().used);
    check(m, objects + items + 1, live + items * (KIB + 8) + 16);
    ballast.check(m);

    drop(ballast);
    m.collect(Scavenge);
    check(m, objects, live);
    for kind in [Mark, Full] {
        m.collect(kind);
        let ((old, large, holes), stats) = (check(m, objects, live), heap.stats());
        assert_eq!((stats.spaces.nursery, stats.spaces.old, stats.spaces.large), (0, old, large), "{kind:?}");
        // Two markers may count one object twice.
        assert!((live..=live + live / 8).contains(&stats.live), "{stats:?}");
        if kind == Full {
            assert!(stats.live == live || last(heap).workers > 1, "{stats:?}");
            assert_eq!(stats.free_list_bytes + stats.dark_matter, holes);
            assert!(stats.used <= live + live / 64 + 4 * region, "{stats:?}");
        }
    }
    abandoned
}

#[test]
fn case_05_bookkeeping_after_an_abandoned_young_collection() {
    let run = |config: Config, region| with_heap(config, |heap, m| run_out_of_room_to_copy(heap, m, region));
    each_config(unhurried().max_heap(8 * MIB), |config, _| _ = run(config, REGION));
    let large = defaults().verify(false).max_heap(LARGE.0);
    run(large.clone(), LARGE.1);
    // The scheduler decides in which collection a helper first arrives in time.
    let _watchdog = watchdog();
    loop {
        let abandoned = run(large.clone().promote_in_place(false).threads(4), LARGE.1);
        assert!(abandoned.scavenger.backout);
        if abandoned.workers > 1 {
            break;
        }
    }
}

fn promote_into_holes(heap: &Heap, m: &mut Mutator) {
    let tenths = |count: usize| heap.stats().limit * count / 10 / 512;
    let (mut new, mut old) = (Table::empty(m, tenths(3)), Table::old(m, tenths(8), 512));
    old.retain(m, |index| index % 2 == 0);
    m.collect(Mark);
    let (pauses, fulls) = (Pauses::of(heap), heap.stats().fulls);
    for index in 0..tenths(3) {
        new.put(m, index, 512);
        m.safepoint();
    }
    m.start_mark();
    let failed = |it: &CollectionStats| it.aborted || it.scavenger.backout;
    let failures = pauses
        .take()
        .iter()
        .inspect(|it| println!("{it} failed: {}", failed(it)))
        .filter(|it| failed(it))
        .count();
    assert!(failures <= 1 && heap.stats().fulls == fulls, "{failures} failures, {:?}", heap.stats());
    old.check(m);
    new.check(m);
}

#[test]
fn case_06_free_holes_in_old_regions_are_used() {
    let base = defaults().verify(true).max_heap(16 * MIB).region_size(16 * MIB / 64);
    each_config(base, |config, _| with_heap(config, promote_into_holes));
}

#[test]
fn case_06_free_holes_are_used_in_a_large_heap() {
    let large = defaults().verify(false).max_heap(LARGE.0);
    for config in [large.clone().region_size(LARGE.0 / 64), large] {
        with_heap(config, promote_into_holes);
    }
}

/// Fills 1 GiB with objects of `size`, and then three times drops half, has `release` give pages back, and refills.
/// `release` is told the resident size to expect.
#[cfg(target_os = "linux")]
fn punch_holes(config: Config, size: usize, release: fn(&Heap, &mut Mutator, usize)) {
    const BYTES: usize = 1 << 30;
    // Each thread has mappings of its own.
    with_heap(config.threads(2), |heap, m| {
        let (count, before) = (BYTES / size, mapping_count());
        let (mut table, mut mappings) = (Table::empty(m, count), Vec::new());
        for round in 0..3 {
            for index in (0..count).filter(|index| round == 0 || index % 2 != round % 2) {
                table.put(m, index, size);
                m.safepoint();
            }
            let full = status("VmRSS");
            assert!(full >= BYTES, "only {full} bytes are resident");
            mappings.push(mapping_count());
            table.retain(m, |index| index % 2 != round % 2);
            release(heap, m, full - BYTES / 4);
            assert!(status("VmRSS") <= full - BYTES / 4, "{} of {full} bytes", status("VmRSS"));
            mappings.push(mapping_count());
            table.check(m);
        }
        // One bound, for thousands of holes as for hundreds.
        assert!(mappings.iter().all(|&count| count < before + 32), "{mappings:?} after {before}");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn case_17_returning_pages_uses_up_no_kernel_mappings() {
    passes_in_subprocess("space::case_17_returning_pages_uses_up_no_kernel_mappings", || {
        punch_holes(
            defaults().verify(false).concurrent(false).region_size(REGION),
            2 * REGION,
            |heap, m, _| {
                heap.set_soft_max_heap(4 * MIB);
                m.collect(Mark);
                finish_cycle(m);
                heap.set_soft_max_heap(heap.stats().limit);
            },
        );
    });
}

#[test]
#[cfg(target_os = "linux")]
fn case_17_an_idle_heap_returns_pages_and_uses_up_no_kernel_mappings() {
    passes_in_subprocess("space::case_17_an_idle_heap_returns_pages_and_uses_up_no_kernel_mappings", || {
        punch_holes(defaults().verify(false), 2 * MIB, |_, m, goal| {
            m.blocking(|| wait_until(|| status("VmRSS") <= goal));
        });
    });
}
