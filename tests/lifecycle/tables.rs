//! Seeded property tests of the weak tables, against plain maps.

use std::collections::{BTreeMap, HashMap};

use coppice_gc::CollectionKind::Full;
use coppice_gc::{Gc, InternTable, Root, WeakMap};
use fastrand::Rng;

use crate::common::*;

#[test]
fn a_weak_map_agrees_with_a_plain_one() {
    with_heap(config(), |_, m| {
        let (map, mut rng) = (m.root(WeakMap::<u64, u64>::new(m).unwrap()), Rng::with_seed(1));
        let mut keys: Vec<_> = (0..300_u64).map(|key| m.root(m.alloc(key).unwrap())).collect();
        let mut model = BTreeMap::new();
        for step in 300..20_000 {
            let index = rng.usize(..keys.len());
            let (table, key) = (map.get(m), keys[index].get(m));
            let number = |value: Option<Gc<'_, u64>>| value.map(|value| *value);
            match rng.u16(..500) {
                0..200 => {
                    let previous = table.insert(m, key, m.alloc(step).unwrap()).unwrap();
                    assert_eq!(number(previous), model.insert(*key, step));
                }
                200..250 => assert_eq!(number(table.remove(m, key)), model.remove(&*key)),
                250..300 => {
                    model.remove(&*key);
                    keys[index] = m.root(m.alloc(step).unwrap());
                }
                300..304 => m.collect(KINDS[rng.usize(..KINDS.len())]),
                304 => {
                    m.collect(Full);
                    let entries = map.get(m).entries(m).into_iter().map(|(key, value)| (*key, *value));
                    assert_eq!((&entries.collect(), map.get(m).count(m)), (&model, model.len()));
                }
                _ => assert_eq!(number(table.get(m, key)), model.get(&*key).copied()),
            }
        }
    });
}

#[test]
fn an_intern_table_has_what_is_held_and_after_a_full_collection_no_more() {
    with_heap(config(), |_, m| {
        let (table, mut rng) = (InternTable::new(), Rng::with_seed(2));
        let mut held = HashMap::<String, Root<str>>::new();
        for _ in 0..20_000 {
            let text = rng.usize(..2000).to_string();
            match rng.u16(..500) {
                0..250 => {
                    let symbol = table.intern(m, &text).unwrap();
                    assert_eq!(*symbol, *text);
                    assert!(Gc::ptr_eq(held.entry(text).or_insert_with(|| m.root(symbol)).get(m), symbol));
                }
                250..254 => m.collect(KINDS[rng.usize(..KINDS.len())]),
                254 => {
                    m.collect(Full);
                    assert_eq!(table.len(), held.len());
                    assert_eq!(table.get(m, &text).is_some(), held.contains_key(&text));
                }
                _ => _ = held.remove(&text),
            }
        }
    });
}
