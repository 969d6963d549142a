//! Objects that end in an array, or are aligned to 16 bytes.

use std::sync::Arc;

use coppice_gc::{CollectionKind, Field, Pinned, Tailed, Trace, Value, ValueField};

use crate::common::*;

#[derive(Trace)]
struct Head {
    name: Field<str>,
    flag: u8,
    token: Arc<()>,
}

#[test]
fn a_head_and_its_tail_are_traced_and_the_head_is_dropped() {
    with_heap(serial(), |_, m| {
        let token = Arc::new(());
        let objects = [0, 3, 10_000].map(|len| {
            let head = HeadInit { name: m.alloc_str("head").ok(), flag: 1, token: Arc::clone(&token) };
            let object = m.alloc_tailed::<_, ValueField>(head, len).unwrap();
            object
                .tail()
                .iter()
                .enumerate()
                .for_each(|(at, field)| field.set(m, m.alloc(at).unwrap().into()));
            (len, m.root(object))
        });
        for kind in KINDS {
            m.collect(kind);
            for (len, object) in &objects {
                let object: &Tailed<Head, _> = &object.get(m);
                assert_eq!((object.head().name.get(m).as_deref(), object.head().flag), (Some("head"), 1));
                assert!(object.tail().iter().map(|it| *it.get(m).downcast::<usize>().unwrap()).eq(0..*len));
            }
        }
        drop(objects);
        m.collect(CollectionKind::Full);
        m.run_finalizers();
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

#[derive(Trace)]
struct Wide {
    number: u128,
    next: ValueField,
    token: Arc<()>,
}

#[test]
fn objects_aligned_to_16_bytes_stay_so() {
    with_heap(serial(), |_, m| {
        let (token, mut kept) = (Arc::new(()), Vec::new());
        for len in [1, 2, 3, 4, 5, 6, 3000] {
            let init = |at| WideInit {
                number: u128::MAX - at as u128,
                next: Value::from(m.alloc(at).unwrap()),
                token: Arc::clone(&token),
            };
            // So that objects start at both kinds of address.
            m.alloc_unmovable_array::<u64>(len).unwrap();
            let record = if len % 3 == 0 { m.alloc_unmovable(init(0)) } else { m.alloc(init(0)) };
            let array = m.alloc_array_from_fn(len, |at| Ok(init(at))).unwrap();
            let mut numbers = m.pin(m.alloc_filled(len, u128::MAX).unwrap());
            Pinned::resize(&mut numbers, m, len + 1).unwrap();
            kept.push((m.root(record.unwrap()), m.root(array), numbers));
        }
        for kind in KINDS {
            m.collect(kind);
            for (record, array, numbers) in &kept {
                let (record, array) = (record.get(m), array.get(m));
                for (at, wide) in array.iter().enumerate().chain([(0, &*record)]) {
                    assert!(
                        std::ptr::from_ref(wide).addr().is_multiple_of(16)
                            && wide.number == u128::MAX - at as u128
                    );
                    assert_eq!(*wide.next.get(m).downcast::<usize>().unwrap(), at);
                }
                assert!(numbers.as_ptr().addr().is_multiple_of(16) && numbers.ends_with(&[u128::MAX, 0]));
            }
        }
        drop(kept);
        m.collect(CollectionKind::Mark);
        m.run_finalizers();
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

#[test]
fn a_value_with_no_field_is_its_own_initializer() {
    #[derive(Trace)]
    struct Point(f64, f64);
    with_heap(serial(), |_, m| assert_eq!(m.alloc(Point(1.0, 2.0)).unwrap().1, 2.0));
}
