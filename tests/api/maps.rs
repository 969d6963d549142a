//! The heap's own collections, against std's.

use std::collections::HashSet;

use coppice_gc::{
    CollectionKind, Gc, Interner, LowBits, Mutator, Value, ValueField, ValueMap, ValueSet, ValueVec, WeakMap,
};
use fastrand::Rng;

use crate::common::*;

fn number(value: Value<'_>) -> u32 {
    value.downcast::<u32>().map_or_else(|| value.as_int().unwrap() as u32, |it| *it)
}

fn boxed(m: &Mutator, number: u32) -> Value<'_> {
    m.alloc(number).unwrap().into()
}

#[test]
fn a_map_keeps_its_order_through_changes_and_collections() {
    each_config(config(), |config, seed| {
        with_heap(config, |_, m| {
            let (map, mut model, mut rng) =
                (m.root(ValueMap::new(m).unwrap()), Vec::new(), Rng::with_seed(seed));
            // The cursor has been past this many of the model's entries.
            let (mut cursor, mut passed) = (0, 0);
            for step in 0..6000 {
                let (key, table) = (rng.u32(..if step < 3000 { 400 } else { 20 }), map.get(m));
                // A poor hash, so that keys collide.
                let (hash, equal) = (u64::from(key / 3), |other| number(other) == key);
                let at = model.iter().position(|&(other, _)| other == key);
                let before = at.map(|at| model[at].1);
                assert_eq!(table.get_by(m, hash, equal).map(number), before);
                if rng.u8(..5) < 3 {
                    assert_eq!(
                        table.insert_by(m, hash, equal, boxed(m, key), boxed(m, step)).unwrap().map(number),
                        before
                    );
                    at.map(|at| model[at].1 = step).unwrap_or_else(|| model.push((key, step)));
                } else {
                    assert_eq!(table.remove_by(m, hash, equal).map(number), before);
                    passed -=
                        usize::from(at.inspect(|&at| _ = model.remove(at)).is_some_and(|at| at < passed));
                }
                if step % 11 == 0 {
                    let next = table.next(m, &mut cursor).map(|(key, value)| (number(key), number(value)));
                    assert_eq!(next.as_ref(), model.get(passed));
                    passed += usize::from(next.is_some());
                }
                if step % 500 == 0 {
                    assert!(
                        table
                            .iter(m)
                            .map(|(key, value)| (number(key), number(value)))
                            .eq(model.iter().copied())
                    );
                    assert_eq!(table.len(), model.len());
                    m.collect(KINDS[rng.usize(..4)]);
                }
            }
        });
    });
}

#[test]
fn a_set_finds_objects_that_have_moved_and_lets_removed_ones_go() {
    with_heap(serial(), |_, m| {
        let (set, key) = (m.root(ValueSet::new(m).unwrap()), m.root_value(boxed(m, 1)));
        let added = [key.get(m), boxed(m, 1), Value::NULL, Value::int(1), key.get(m)]
            .map(|it| set.get(m).insert(m, it));
        assert_eq!(added, [true, true, true, true, false].map(Ok));
        m.collect(CollectionKind::Scavenge);
        assert!(set.get(m).contains(m, key.get(m)) && !set.get(m).contains(m, Value::float(1.0)));
        let twin = set.get(m).iter(m).nth(1).unwrap();
        assert!(set.get(m).remove(m, twin) && !set.get(m).remove(m, twin));
        assert_eq!(m.census().unwrap().objects, 4);
        let (set, is_two) = (set.get(m), |key| number(key) == 2);
        set.clear(m);
        assert!(
            set.is_empty()
                && set.insert_by(m, 2, is_two, boxed(m, 2)).unwrap()
                && set.contains_by(m, 2, is_two)
        );
        assert!(set.next(m, &mut 0).is_some_and(is_two) && set.remove_by(m, 2, is_two) && set.is_empty());
    });
}

#[test]
fn a_map_that_cannot_grow_is_unchanged() {
    with_heap(serial().max_heap(4 * MIB), |_, m| {
        let map = ValueMap::new(m).unwrap();
        let count =
            (0..).take_while(|&key| map.insert(m, Value::int(key), Value::float(0.5)).is_ok()).count();
        assert!(count > 1000 && map.iter(m).map(|(key, _)| number(key)).eq(0..count as u32));
    });
}

#[test]
fn a_vector_inserts_and_removes_anywhere() {
    with_heap(serial(), |_, m| {
        let (list, mut model, mut rng) = (m.root(ValueVec::new(m).unwrap()), Vec::new(), Rng::with_seed(1));
        for step in 0..2000 {
            let (at, list) = (rng.usize(..=model.len()), list.get(m));
            if rng.u8(..3) != 0 {
                list.insert(m, at, boxed(m, step)).unwrap();
                model.insert(at, step);
            } else {
                assert_eq!(list.remove(m, at).map(number), (at < model.len()).then(|| model.remove(at)));
            }
            if step % 100 == 0 {
                assert!(list.as_slice(m).iter().map(|field| number(field.get(m))).eq(model.iter().copied()));
                m.collect(KINDS[rng.usize(..4)]);
            }
        }
    });
}

#[test]
fn a_weak_map_holds_values_while_their_keys_live() {
    with_heap(serial(), |_, m| {
        let (map, key) = (m.root(WeakMap::<u8, ValueField>::new(m).unwrap()), m.root(m.alloc(0_u8).unwrap()));
        let doomed = m.alloc(1_u8).unwrap();
        map.get(m).insert_value(m, doomed, doomed.into()).unwrap();
        assert_eq!(map.get(m).insert_value(m, key.get(m), Value::int(1)), Ok(None));
        assert_eq!(map.get(m).insert_value(m, key.get(m), boxed(m, 2)), Ok(Some(Value::int(1))));
        m.collect(CollectionKind::Full);
        assert_eq!((map.get(m).count(m), map.get(m).get_value(m, key.get(m)).map(number)), (1, Some(2)));
        assert_eq!(map.get(m).remove_value(m, key.get(m)).map(number), Some(2));
    });
}

#[test]
fn an_interner_keeps_one_of_each_and_none_alive() {
    with_heap(serial(), |_, m| {
        let tuples = Interner::<[u32]>::new();
        let intern = |m: &Mutator, items: &[u32]| {
            m.root(tuples.insert(m, 0, |other| *other == *items, m.alloc_slice(items).unwrap()))
        };
        let (kept, _) = (intern(m, &[1, 2]), intern(m, &[3]));
        m.collect(CollectionKind::Scavenge);
        assert!(Gc::ptr_eq(kept.get(m), intern(m, &[1, 2]).get(m)));
        assert!(tuples.len() == 1 && tuples.get(m, 0, |other| *other == [3]).is_none());
    });
}

#[test]
fn references_compare_by_contents_and_values_by_identity() {
    const TRUE: Value<'static, LowBits> = Value::immediate(u32::MAX);
    assert_eq!(TRUE.as_immediate(), Some(u32::MAX));
    with_heap(serial(), |_, m| {
        let twins = [(); 2].map(|()| m.alloc_str("twin").unwrap());
        assert_eq!(
            (HashSet::from(twins).len(), HashSet::<Value>::from(twins.map(Value::from)).len()),
            (1, 2)
        );
        assert!(format!("{:>5}", twins[0]) == " twin" && twins[0].eq("twin"));
    });
}
