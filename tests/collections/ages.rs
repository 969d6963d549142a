//! Ages, the tenure age and the tilt.

use coppice_gc::CollectionKind::Scavenge;

use crate::common::*;

#[test]
fn an_object_is_tenured_at_the_fixed_age() {
    for age in [0, 1, 5, 14] {
        with_heap(serial().tenure_age(age), |heap, m| {
            let list = List::young(m, 100);
            for survived in 0..age + 2 {
                m.collect(Scavenge);
                let stats = last(heap).scavenger;
                let expected = (100 * u64::from(survived < age), 100 * u64::from(survived == age), age);
                assert_eq!((stats.flip_count, stats.tenure_aggregate_count, stats.tenure_age), expected);
            }
            list.check(m);
        });
    }
}

#[test]
fn the_tenure_age_and_the_tilt_follow_survival() {
    with_heap(serial(), |heap, m| {
        let mut after_scavenges = |survivors| {
            for _ in 0..20 {
                let list = List::young(m, survivors);
                m.collect(Scavenge);
                list.check(m);
            }
            (last(heap).scavenger.tenure_age, last(heap).scavenger.tilt_ratio)
        };
        assert_eq!(after_scavenges(10), (14, 90));
        assert_eq!(after_scavenges(42_000), (1, 50));
        assert_eq!(after_scavenges(10), (14, 90));
    });
}
