//! Finalizers, against weak references, each other and native memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::{CollectionKind, Field, Gc, Heap, Mutator, Weak};

use crate::common::*;
use crate::{in_default_heaps, in_empty_and_large_heaps, with_heap};

#[test]
fn case_10_weak_reference_found_only_through_resurrection() {
    let case = |heap: &Heap, m: &mut Mutator, kind: CollectionKind| {
        let [live, dead] = [1_u64, 2].map(|value| m.root(m.alloc(value).unwrap()));
        let weak = |index: usize| Weak::new(m, [&live, &dead][index].get(m)).map(Some);
        let (holder, (revived, report)) = (m.root(m.alloc_array_from_fn(2, weak).unwrap()), mpsc::channel());
        m.add_finalizer(holder.get(m), move |m, this| revived.send(m.root(this.get(m))).unwrap());
        if matches!(kind, Mark | Partial) {
            m.collect(Mark);
        }
        drop((holder, dead));
        m.collect(kind);
        assert_eq!(last(heap).references.weak_reference_stats, Default::default());
        m.run_finalizers();
        let holder = report.try_recv().unwrap();
        for kind in [Scavenge, Mark, Partial, Full] {
            let referent = |field: &Field<Weak<u64>>| field.get(m).unwrap().get(m).map(Gc::to_raw);
            let referents: Vec<_> = holder.get(m).iter().map(referent).collect();
            assert_eq!(referents, [Some(Gc::to_raw(live.get(m))), None]);
            m.collect(kind);
        }
    };
    for kind in KINDS {
        with_heap(serial().manual_finalizers(), |heap, m| case(heap, m, kind));
    }
    // Which regions a partial collection takes is up to the policy.
    in_empty_and_large_heaps(defaults().manual_finalizers(), |heap, m| {
        [Scavenge, Mark, Full].into_iter().for_each(|kind| case(heap, m, kind));
    });
}

#[test]
fn case_11_weak_reference_never_hands_out_a_finalized_object() {
    let case = |m: &mut Mutator, kind: CollectionKind| {
        let object = m.root(m.alloc(0_u64).unwrap());
        let (weak, root) = (m.root(Weak::new(m, object.get(m)).unwrap()), m.weak_root(object.get(m)));
        let empty = move |m: &Mutator| weak.get(m).get(m).is_none() && root.get(m).is_none();
        let (inside, (closed, report)) = (empty.clone(), mpsc::channel());
        m.add_finalizer(object.get(m), move |m, this| closed.send((inside(m), m.root(this.get(m)))).unwrap());
        if kind == Mark {
            m.collect(Full);
        }
        drop(object);
        m.collect(kind);
        assert!(empty(m));
        m.run_finalizers();
        let (was_empty, _resurrected) = report.try_recv().unwrap();
        m.collect(Full);
        assert!(was_empty && empty(m));
    };
    each_config(config(), |config, seed| {
        with_heap(config, |_, m| case(m, KINDS[(seed + seed / 4) as usize % 4]));
    });
    in_empty_and_large_heaps(defaults(), |_, m| KINDS.into_iter().for_each(|kind| case(m, kind)));
}

#[test]
fn case_12_finalizers_do_not_run_inside_one_another() {
    const COUNT: u64 = 100_000;
    let case = |heap: &Heap, m: &mut Mutator, garbage: usize| {
        let before = heap.stats().scavenges;
        let list = m.root(m.alloc(CellInit { next: None, value: 0 }).unwrap());
        let (depth, deepest) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        for value in 0..COUNT {
            let (list, depth, deepest) = (list.clone(), depth.clone(), deepest.clone());
            m.add_finalizer(m.alloc(value).unwrap(), move |m, this| {
                deepest.fetch_max(depth.fetch_add(1, Relaxed) + 1, Relaxed);
                let cell = m.alloc(CellInit { next: list.get(m).next.get(m), value: *this.get(m) });
                list.get(m).next.set(m, cell.ok());
                m.alloc_filled(garbage, 0_u8).unwrap();
                m.safepoint();
                depth.fetch_sub(1, Relaxed);
            });
            m.safepoint();
        }
        m.collect(Full);
        m.run_finalizers();
        let cells = std::iter::successors(list.get(m).next.get(m), |cell| cell.next.get(m));
        let mut values: Vec<_> = cells.map(|cell| cell.value).collect();
        values.sort_unstable();
        assert!(values.into_iter().eq(0..COUNT) && heap.stats().scavenges > before + 1);
        assert_eq!(deepest.load(Relaxed), 1);
    };
    for concurrent in [false, true] {
        with_heap(config().concurrent(concurrent), |heap, m| case(heap, m, 128));
    }
    // Enough to fill the largest nursery several times.
    in_default_heaps(|heap, m| case(heap, m, if SANITIZED { KIB } else { 8 * KIB }));
}

#[test]
fn case_16_native_memory_triggers_collection() {
    let case = |heap: &Heap, m: &mut Mutator| {
        let before = heap.stats();
        let (mut held, mut most) = (std::collections::VecDeque::new(), 0);
        for index in 0..2000 {
            let (wrapper, buffer) = (m.alloc(0_u64).unwrap(), m.declare_external(MIB));
            m.add_finalizer(wrapper, move |_, _| drop(buffer));
            if index % 2 == 0 {
                held.push_front(m.root(wrapper));
                held.truncate(20);
            }
            m.safepoint();
            most = most.max(heap.stats().external);
        }
        let after = heap.stats();
        assert!(most < 256 * MIB && after.scavenges > before.scavenges, "{} MiB", most / MIB);
        // The policy may keep them young until they die, but then no mark is needed.
        assert!(after.marks > before.marks || after.scavenger.flip_count > before.scavenger.flip_count);
        drop(held);
        m.collect(Full);
        m.run_finalizers();
        assert_eq!(heap.stats().external, 0);
    };
    each_config(config(), |config, _| with_heap(config, case));
    in_empty_and_large_heaps(defaults(), case);
}
