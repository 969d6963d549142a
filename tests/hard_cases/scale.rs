//! Long lists, huge arrays and many roots.

use std::thread;

use coppice_gc::__private::Slots;
use coppice_gc::CollectionKind::{Full, Mark};
use coppice_gc::raw::Tracer;
use coppice_gc::stats::CollectionStats;
use coppice_gc::{Field, Gc, Init, Mutator, Root, Trace, Zeroed};

use crate::common::*;
use crate::with_heap;

#[test]
fn case_07_marking_does_not_overflow_the_native_stack() {
    for (promote, threads, len) in [(false, 8, 5_000_000), (true, 1, 500_000)] {
        let config = config().max_heap(384 * MIB).promote_in_place(promote).threads(threads);
        let test = move || {
            with_heap(config, |heap, m| {
                let list = List::young(m, len);
                for kind in KINDS {
                    m.collect(kind);
                    list.check(m);
                }
                assert_eq!(m.census().unwrap().objects as u64, len);
                #[cfg(feature = "diagnostics")]
                m.write_snapshot(std::io::sink()).unwrap();
                list.check(m);
                drop(list);
                m.collect(Mark);
                assert_eq!((heap.stats().used, heap.stats().live), (0, 0));
            });
        };
        thread::Builder::new().stack_size(128 * KIB).spawn(test).unwrap().join().unwrap();
    }
}

thread_local!(static SCANNED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

/// A field that counts its scans, so that the measure of work does not come from the collector.
#[repr(transparent)]
struct Counted(Field<u64>);

/// Such fields are only made as zeros.
enum Never {}

// SAFETY: it is never called.
unsafe impl Init for Never {
    type Target = Counted;

    unsafe fn into_target(self) -> Counted {
        match self {}
    }
}

// SAFETY: it reports its one field, by the callback, as an `Option` of one would.
unsafe impl Trace for Counted {
    type Init<'m> = Never;
    const SLOTS: Slots = <Option<Field<u64>>>::SLOTS;

    fn trace(&self, tracer: &mut Tracer<'_>) {
        SCANNED.set(SCANNED.get() + 1);
        self.0.trace(tracer);
    }
}

// SAFETY: zero is a null field.
unsafe impl Zeroed for Counted {
    unsafe fn copy_to(&self, to: *mut Self) {
        // SAFETY: the caller's promise, and the wrapper is transparent.
        unsafe { self.0.copy_to(to.cast()) };
    }
}

const REFERENCES: usize = 3_000_000;

/// `REFERENCES` references to one old object, in arrays of `len`.
fn references(m: &mut Mutator, len: usize) -> Root<[Field<[Counted]>]> {
    let target = m.alloc_unmovable(19_u64).ok();
    let filled = |array: &Gc<'_, [Counted]>| array.iter().for_each(|field| field.0.set(m, target));
    let arrays = m.alloc_array_from_fn(REFERENCES / len, |_| m.alloc_array(len).inspect(filled).map(Some));
    let arrays = m.root(arrays.unwrap());
    m.collect(Full);
    arrays
}

#[test]
fn case_19_one_huge_array_is_not_one_unit_of_work() {
    let [huge, spread] = [REFERENCES, 100].map(|len| {
        with_heap(serial().max_heap(128 * MIB).nursery(32 * MIB), |heap, m| {
            let arrays = references(m, len);
            m.start_mark();
            // With no other thread, allocation does all the marking. A stall is what one allocation scans.
            let (mut longest, mut total) = (0, 0);
            while total < REFERENCES {
                SCANNED.set(0);
                m.alloc_filled(KIB, 0_u8).unwrap();
                (longest, total) = (longest.max(SCANNED.get()), total + SCANNED.get());
                m.safepoint();
                assert!(
                    heap.stats().marking || total >= REFERENCES,
                    "a pause scanned the rest after {total}"
                );
            }
            let fields = Gc::to_ref(arrays.get(m)).iter().flat_map(|array| Gc::to_ref(array.get(m).unwrap()));
            assert_eq!(fields.filter(|field| *field.0.get(m).unwrap() == 19).count(), REFERENCES);
            longest
        })
    });
    // The pace follows measured costs, so stalls of up to a slice, which is a few hundred microseconds, are alike.
    const SLICE: usize = 64 << 10;
    assert!(
        huge <= 2 * spread.max(SLICE) && huge <= REFERENCES / 20,
        "stalls of {huge} and {spread} references"
    );
}

#[test]
fn case_19_one_huge_array_is_shared_among_the_workers() {
    with_heap(serial().max_heap(128 * MIB).threads(4), |_, m| {
        let _array = references(m, REFERENCES);
        // A pause passes over the array several times. If this thread's count is not a whole number of passes,
        // others did the rest of one. The scheduler decides in which collection a helper first arrives in time.
        SCANNED.set(0);
        while SCANNED.get().is_multiple_of(REFERENCES) {
            m.collect(Full);
        }
    });
}

#[test]
fn case_20_many_roots_do_not_make_scavenges_slow() {
    const ROOTS: u64 = 1_000_000;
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
