//! One known graph with everything in it: exact counters and outcomes, in both APIs and in each way.

use std::sync::mpsc;

use coppice_gc::raw::{ObjectRef, RawInternTable, Strength};
use coppice_gc::stats::{ReferenceCounts, ReferenceStats};
use coppice_gc::{Ephemeron, Gc, InternTable, Phantom, ReferenceQueue, Soft, Weak, WeakMap};

use crate::ways::*;

/// Objects are numbered from zero. Those under `LIVE` stay alive.
const LIVE: u64 = 3;
const ALL: u64 = 8;
/// One live and two dead objects have finalizers.
const FINALIZED: [u64; 3] = [0, 6, 7];

fn counts(candidates: u64, cleared: u64, enqueued: u64) -> ReferenceCounts {
    let mut counts = ReferenceCounts::default();
    (counts.candidates, counts.cleared, counts.enqueued) = (candidates, cleared, enqueued);
    counts
}

/// Each object has two weak references, one with a queue; a phantom with a queue; an ephemeron and a map
/// entry; and a monitor. Each is a synchronizer. One more object is held only by a soft reference.
fn expected(lab: &Lab<'_>) -> ReferenceStats {
    let mut stats = ReferenceStats::default();
    stats.weak_reference_stats = counts(16, 10, 5);
    stats.soft_reference_stats = counts(1, 0, 0);
    stats.phantom_reference_stats = counts(8, 3, 3);
    stats.ephemeron_stats = counts(16, 10, 0);
    (stats.unfinalized_candidates, stats.unfinalized_enqueued) = (3, 2);
    (stats.monitor_reference_candidates, stats.monitor_reference_cleared) = (8, 3);
    (stats.ownable_synchronizer_candidates, stats.ownable_synchronizer_total_survived) = (8, 5);
    stats.ownable_synchronizer_nursery_survived = if lab.is_scavenge() { 5 } else { 0 };
    if lab.way == Way::FullInSlowMark {
        // That pause ends the mark, and then looks at the survivors again.
        let mut again = ReferenceStats::default();
        (again.weak_reference_stats, again.soft_reference_stats) = (counts(6, 0, 0), counts(1, 0, 0));
        (again.phantom_reference_stats, again.ephemeron_stats) = (counts(5, 0, 0), counts(6, 0, 0));
        (again.unfinalized_candidates, again.monitor_reference_candidates) = (1, 5);
        (again.ownable_synchronizer_candidates, again.ownable_synchronizer_total_survived) = (5, 5);
        stats.merge(&again);
    }
    stats
}

fn sorted(values: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable();
    values
}

/// Weak references' tokens are their objects' numbers, and phantoms' are 100 more.
const TOKENS: [u64; 8] = [3, 4, 5, 6, 7, 103, 104, 105];

#[test]
fn in_the_safe_api() {
    each_way(|lab, m| {
        let mut objects: Vec<_> = (0..ALL).map(|value| number(m, value)).collect();
        let mut names: Vec<_> = Vec::new();
        let (queue, map) = (m.root(ReferenceQueue::new(m).unwrap()), m.root(WeakMap::new(m).unwrap()));
        let (symbols, (finalized, report)) = (InternTable::new(), mpsc::channel());
        let soft = m.root(Soft::new(m, m.alloc_str("cached").unwrap()).unwrap());
        let mut watchers = Vec::new();
        for object in objects.iter().map(|root| root.get(m)) {
            let plus = |offset: u64| m.alloc(*object + offset).unwrap();
            names.push(m.root(symbols.intern(m, &object.to_string()).unwrap()));
            assert!(map.get(m).insert(m, object, plus(300)).unwrap().is_none());
            assert!(m.monitor(object).try_lock());
            m.register_synchronizer(object);
            if FINALIZED.contains(&object) {
                let finalized = finalized.clone();
                m.add_finalizer(object, move |m, this| finalized.send(*this.get(m)).unwrap());
            }
            watchers.push((
                m.root(Weak::new(m, object).unwrap()),
                m.root(Weak::with_queue(m, object, queue.get(m), plus(0)).unwrap()),
                m.root(Phantom::with_queue(m, object, queue.get(m), plus(100)).unwrap()),
                m.root(Ephemeron::new(m, object, plus(200)).unwrap()),
                m.weak_root(object),
                m.identity_hash(object),
            ));
        }
        lab.settle(m);
        let before = address(objects[0].get(m));
        objects.truncate(LIVE as usize);
        names.truncate(LIVE as usize);
        assert_eq!(lab.collect(m), expected(lab));
        assert!(!lab.evacuates() || address(objects[0].get(m)) != before);

        for (value, (plain, queued, phantom, ephemeron, root, hash)) in (0..).zip(&watchers) {
            let object = objects.get(value as usize).map(|root| root.get(m));
            let found = [plain.get(m).get(m), queued.get(m).get(m), ephemeron.get(m).key(m), root.get(m)];
            assert_eq!(found.map(|it| it.map(address)), [object.map(address); 4]);
            let cleared = [plain.get(m).is_cleared(m), ephemeron.get(m).is_cleared(m), root.is_cleared()];
            assert_eq!(cleared, [object.is_none(); 3]);
            assert_eq!(phantom.get(m).is_cleared(m), (3..6).contains(&value));
            assert_eq!(ephemeron.get(m).value(m).map(|it| *it), object.map(|_| value + 200));
            assert_eq!(ephemeron.get(m).set_value(m, objects[0].get(m)), object.is_some());
            let name = names.get(value as usize).map(|root| address(root.get(m)));
            assert_eq!(symbols.get(m, &value.to_string()).map(address), name);
            if let Some(object) = object {
                assert_eq!(map.get(m).get(m, object).as_deref(), Some(&(value + 300)));
                assert_eq!((m.identity_hash(object), m.monitor(object).unlock()), (*hash, Ok(())));
            }
        }
        assert_eq!((map.get(m).count(m), symbols.len()), (3, 3));
        assert_eq!(sorted(map.get(m).entries(m).iter().map(|(key, value)| **key + **value)), [300, 302, 304]);
        assert_eq!(soft.get(m).get(m).as_deref(), Some("cached"));
        assert_eq!(sorted(std::iter::from_fn(|| queue.get(m).poll(m).map(|token| *token))), TOKENS);
        assert_eq!(
            sorted(m.synchronizers().iter().map(|it| *it.downcast::<u64>().unwrap())),
            [0, 1, 2, 6, 7]
        );
        assert!(report.try_recv().is_err());
        m.run_finalizers();
        assert_eq!(sorted(report.try_iter()), [6, 7]);

        m.collect(coppice_gc::CollectionKind::Full);
        m.run_finalizers();
        assert_eq!(sorted(std::iter::from_fn(|| queue.get(m).poll(m).map(|token| *token))), [106, 107]);
        assert_eq!((m.synchronizers().len(), report.try_iter().count()), (3, 0));
    });
}

#[test]
fn in_the_raw_api() {
    // SAFETY: each reference is read from its root after the last safepoint, and is of the kind asked for.
    each_way(|lab, m| unsafe {
        let value = |object: ObjectRef| object.as_ptr(8).cast::<u64>().read();
        let mut objects: Vec<_> = (0..ALL).map(|value| number(m, value)).collect();
        let (r, symbols, (finalized, report)) = (m.as_raw(), RawInternTable::default(), mpsc::channel());
        let keep =
            |object: Result<ObjectRef, _>| root_raw(m, Result::<_, coppice_gc::AllocError>::unwrap(object));
        let fresh = |value: u64| Gc::to_raw(m.alloc(value).unwrap());
        let (queue, map) = (keep(r.alloc_reference_queue()), keep(r.alloc_weak_map()));
        let soft = keep(r.alloc_reference(Strength::Soft, fresh(99), None, None));
        let mut watchers = Vec::new();
        for object in objects.iter().map(|root| raw(m, root)) {
            let (plus, queue) = (|offset| Some(fresh(value(object) + offset)), Some(raw(m, &queue)));
            // All under one hash, so that only the comparison tells them apart.
            assert_eq!(symbols.insert(r, 7, |other| value(other) == value(object), object), object);
            assert_eq!(r.weak_map_insert(raw(m, &map), object, plus(300).unwrap()), Ok(None));
            assert!(r.monitor(object).try_lock());
            r.register_synchronizer(object);
            if FINALIZED.contains(&value(object)) {
                let finalized = finalized.clone();
                r.add_finalizer(object, move |_, root| finalized.send(value(root.read().unwrap())).unwrap());
            }
            let references = [
                r.alloc_reference(Strength::Weak, object, None, None),
                r.alloc_reference(Strength::Weak, object, queue, plus(0)),
                r.alloc_reference(Strength::Phantom, object, queue, plus(100)),
                r.alloc_ephemeron(object, plus(200)),
            ];
            watchers.push((references.map(keep), r.weak_root(object), r.identity_hash(object)));
        }
        lab.settle(m);
        objects.truncate(LIVE as usize);
        assert_eq!(lab.collect(m), expected(lab));

        let (r, queue, map) = (m.as_raw(), raw(m, &queue), raw(m, &map));
        for (index, (references, root, hash)) in (0..).zip(&watchers) {
            let object = objects.get(index as usize).map(|root| raw(m, root));
            let references = references.each_ref().map(|root| raw(m, root));
            assert_eq!(references.map(|it| r.referent(it)), [object, object, None, object]);
            assert_eq!(r.is_cleared(references[2]), (3..6).contains(&index));
            assert_eq!(r.ephemeron_value(references[3]).map(value), object.map(|_| index + 200));
            assert_eq!([root.get(r), symbols.find(r, 7, |other| value(other) == index)], [object; 2]);
            if let Some(object) = object {
                assert_eq!((r.identity_hash(object), r.monitor(object).unlock()), (*hash, Ok(())));
                assert_eq!(r.weak_map_get(map, object).map(value), Some(index + 300));
            }
        }
        assert_eq!((r.weak_map_len(map), r.weak_map_entries(map).len(), symbols.len()), (3, 3, 3));
        assert_eq!(r.weak_map_remove(map, raw(m, &objects[1])).map(value), Some(301));
        assert_eq!((r.weak_map_len(map), r.referent(raw(m, &soft)).map(value)), (2, Some(99)));
        let tokens = std::iter::from_fn(|| r.poll_queue(queue)).map(|it| r.reference_token(it).unwrap());
        assert_eq!(sorted(tokens.map(value)), TOKENS);
        assert_eq!(sorted(r.synchronizers().into_iter().map(value)), [0, 1, 2, 6, 7]);
        m.as_raw_mut().run_finalizers();
        assert_eq!(sorted(report.try_iter()), [6, 7]);
    });
}

#[test]
fn counters_merge_and_clear() {
    let numbered = |scale: u64| {
        let mut stats = ReferenceStats::default();
        let counts = |first: u64| counts(scale * first, scale * (first + 1), scale * (first + 2));
        (stats.weak_reference_stats, stats.soft_reference_stats) = (counts(1), counts(4));
        (stats.phantom_reference_stats, stats.ephemeron_stats) = (counts(7), counts(10));
        (stats.unfinalized_candidates, stats.unfinalized_enqueued) = (13 * scale, 14 * scale);
        (stats.monitor_reference_candidates, stats.monitor_reference_cleared) = (15 * scale, 16 * scale);
        stats.ownable_synchronizer_candidates = 17 * scale;
        stats.ownable_synchronizer_total_survived = 18 * scale;
        stats.ownable_synchronizer_nursery_survived = 19 * scale;
        stats
    };
    let mut stats = numbered(1);
    stats.merge(&numbered(100));
    assert_eq!(stats, numbered(101));
    stats.clear();
    assert_eq!(stats, numbered(0));
}
