//! Long lists, huge arrays and many roots.

use std::collections::HashMap;
use std::thread;

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::stats::CollectionStats;
use coppice_gc::{Config, Field, Gc, Heap, Mutator, Root};

use crate::common::*;
use crate::counted::{Counted, fields, scanned};
use crate::{in_empty_and_large_heaps, with_heap};

/// The nodes that a snapshot says it has.
#[cfg(feature = "diagnostics")]
fn nodes_in_snapshot(m: &mut Mutator) -> u64 {
    struct Start(Vec<u8>);

    impl std::io::Write for Start {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.extend(bytes.iter().take(4 * KIB - self.0.len()));
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let mut start = Start(Vec::new());
    m.write_snapshot(&mut start).unwrap();
    let text = String::from_utf8_lossy(&start.0);
    text.split_once("\"node_count\":").unwrap().1.split_once(',').unwrap().0.parse().unwrap()
}

/// Returns the old regions that partial collections took.
fn collect_a_long_list(config: Config, build: fn(&mut Mutator, u64) -> List) -> usize {
    const LEN: u64 = if SANITIZED { 500_000 } else { 5_000_000 };
    const THINNED: u64 = 100_000;
    let case = move |heap: &Heap, m: &mut Mutator| {
        let (pauses, list) = (Pauses::of(heap), build(m, LEN + 3 * THINNED));
        for kind in [Scavenge, Full] {
            m.collect(kind);
            list.check(m);
        }
        // Three cells in four go from the front, so that a partial collection has some of the list to move.
        let mut cell = list.head.get(m);
        for _ in 0..THINNED {
            let next = (0..4).fold(cell, |cell, _| cell.next.get(m).unwrap());
            cell.next.set(m, Some(next));
            cell = next;
        }
        let check = |m: &Mutator, list: &List| {
            let cells = std::iter::successors(Some(list.head.get(m)), |cell| cell.next.get(m));
            let front = (LEN - THINNED..list.len).rev().step_by(4);
            assert!(cells.map(|cell| cell.value).eq(front.chain((0..LEN - THINNED).rev())));
        };
        for kind in [Mark, Partial] {
            m.collect(kind);
            check(m, &list);
        }
        let census = m.census().unwrap();
        assert_eq!((census.objects as u64, census.bytes as u64), (LEN, LEN * CELL));
        // It has a few nodes for the roots.
        #[cfg(feature = "diagnostics")]
        assert!((LEN..LEN + 100).contains(&nodes_in_snapshot(m)));
        check(m, &list);
        drop(list);
        m.collect(Mark);
        assert_eq!((heap.stats().used, heap.stats().live), (0, 0));
        pauses.take().iter().map(|pause| pause.old_regions).sum()
    };
    let thread = thread::Builder::new().stack_size(128 * KIB).spawn(move || with_heap(config, case));
    thread.unwrap().join().unwrap()
}

#[test]
fn case_07_copying_and_marking_do_not_overflow_the_native_stack() {
    let config = unhurried().max_heap(384 * MIB).promote_in_place(false).threads(8);
    assert_ne!(collect_a_long_list(config, |m, len| List::young(m, len)), 0);
}

#[test]
fn case_07_a_list_that_grows_under_default_settings_does_not_overflow_the_native_stack() {
    // The verifier would walk the list twice for each pause as it grows.
    collect_a_long_list(defaults().verify(false), List::grown);
}

const REFERENCES: usize = if SANITIZED { 3_000_000 } else { 30_000_000 };

/// `REFERENCES` references to one old object, in arrays of `len`.
fn references(m: &mut Mutator, len: usize) -> Root<[Field<[Counted]>]> {
    let target = m.alloc_unmovable(19_u64).ok();
    let filled = |array: &Gc<'_, [Counted]>| Field::fill(m, fields(array), target);
    let arrays = m.alloc_array_from_fn(REFERENCES / len, |_| m.alloc_array(len).inspect(filled).map(Some));
    let arrays = m.root(arrays.unwrap());
    m.collect(Full);
    arrays
}

#[track_caller]
fn check_references(m: &Mutator, arrays: &Root<[Field<[Counted]>]>) {
    let fields = Gc::to_ref(arrays.get(m)).iter().flat_map(|array| Gc::to_ref(array.get(m).unwrap()));
    assert_eq!(fields.filter(|field| *field.0.get(m).unwrap() == 19).count(), REFERENCES);
}

/// Allocates through a mark. Returns the most references that were scanned while it could have been waiting: by
/// itself in one allocation, in any thread's slice, which a pause must wait for, or in a pause.
fn longest_stall(heap: &Heap, m: &mut Mutator, spans: &Spans) -> usize {
    spans.take();
    m.start_mark();
    let mut longest = 0;
    while heap.stats().marking {
        for _ in 0..64 {
            let before = scanned();
            churn(m, KIB);
            longest = longest.max(scanned() - before);
        }
    }
    let spans = spans.take();
    let in_slices: usize = spans.iter().filter(|span| span.path == "slice").map(|span| span.work).sum();
    assert!(in_slices >= REFERENCES - REFERENCES / 20, "slices scanned only {in_slices}");
    spans.iter().map(|span| span.work).fold(longest, usize::max)
}

#[test]
fn case_19_one_huge_array_is_not_one_unit_of_work() {
    passes_in_subprocess("scale::case_19_one_huge_array_is_not_one_unit_of_work", || {
        let spans = Spans::record(scanned);
        // With no background thread, allocation does all the marking.
        for concurrent in [false, true] {
            let [huge, spread] = [REFERENCES, 100].map(|len| {
                // The verifier's scans would count.
                with_heap(defaults().verify(false).concurrent(concurrent), |heap, m| {
                    let arrays = references(m, len);
                    let allocate = || heap.enter(|m| longest_stall(heap, m, &spans));
                    let stall = m.blocking(|| thread::scope(|it| it.spawn(allocate).join().unwrap()));
                    check_references(m, &arrays);
                    stall
                })
            });
            // The pace follows measured costs, so stalls of up to a few slices are alike.
            const ALIKE: usize = 128 << 10;
            assert!(
                huge <= 2 * spread.max(ALIKE) && huge.max(spread) <= 8 * ALIKE,
                "stalls of {huge} and {spread} references, concurrent {concurrent}"
            );
        }
    });
}

#[test]
fn case_19_one_huge_array_is_shared_among_the_workers() {
    passes_in_subprocess("scale::case_19_one_huge_array_is_shared_among_the_workers", || {
        let spans = Spans::record(scanned);
        with_heap(defaults().verify(false).threads(4), |_, m| {
            let array = references(m, REFERENCES);
            // The scheduler decides in which collection the helpers first get their share.
            loop {
                spans.take();
                m.collect(Full);
                let mut shares = HashMap::<_, usize>::new();
                for span in spans.take().iter().filter(|span| span.path == "pause/mark/work") {
                    *shares.entry(span.thread.id()).or_default() += span.work;
                }
                assert_eq!(shares.values().sum::<usize>(), REFERENCES, "{shares:?}");
                if shares.values().all(|&share| share <= REFERENCES / 4 * 3) {
                    break;
                }
            }
            check_references(m, &array);
        });
    });
}

const ROOTS: u64 = 1_000_000;

#[test]
fn case_20_many_roots_do_not_make_scavenges_slow() {
    let [none, many] = [0, ROOTS].map(|count| {
        with_heap(serial().max_heap(64 * MIB), |heap, m| {
            let roots: Vec<_> = (0..count).map(|value| m.root(m.alloc(value).unwrap())).collect();
            m.collect(Full);
            assert!(last(heap).roots >= roots.len());
            let (pauses, young) = (Pauses::of(heap), List::young(m, 10));
            churn(m, 4 * MIB);
            m.start_mark();
            young.check(m);
            assert!(roots.iter().map(|root| *root.get(m)).eq(0..count));
            let work = |pause: CollectionStats| {
                let copied = pause.scavenger.flip_count + pause.scavenger.tenure_aggregate_count;
                pause.roots + pause.reference_steps + (pause.scavenger.remembered_set_size + copied) as usize
            };
            let work: Vec<_> = pauses.take().into_iter().map(work).collect();
            assert!(work.len() > 2, "{work:?}");
            work.into_iter().max()
        })
    });
    assert!(many == none && none > Some(0), "{many:?} against {none:?}");
}

#[test]
fn case_20_many_roots_are_not_read_by_scavenges_under_default_settings() {
    in_empty_and_large_heaps(defaults(), |heap, m| {
        let roots: Vec<_> = (0..ROOTS).map(|value| m.root(m.alloc(value).unwrap())).collect();
        m.collect(Full);
        let (pauses, before) = (Pauses::of(heap), heap.stats().scavenges);
        while heap.stats().scavenges < before + 3 {
            churn(m, MIB);
        }
        let read: Vec<_> = pauses.take().iter().filter(|it| it.kind == Scavenge).map(|it| it.roots).collect();
        assert!(read.len() >= 3 && read.iter().all(|&read| read < 100), "{read:?}");
        assert!(roots.iter().map(|root| *root.get(m)).eq(0..ROOTS));
    });
}
