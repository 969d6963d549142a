//! Arrays, strings and downcasts.

use coppice_gc::{AllocError, Field, Gc, GcVec, Trace, Untyped};

use crate::support::{LARGE, assert_panics, heap, read, survives, text};

#[test]
fn arrays_of_structs() {
    #[derive(Trace)]
    struct Entry {
        index: u32,
        name: Field<str>,
    }
    for len in [0, 1, 100, LARGE / 2] {
        survives(
            |m| {
                let names = [text(m, "even"), text(m, "odd")];
                let entry = |index| Ok(EntryInit { index: index as u32, name: names[index % 2] });
                m.alloc_array_from_fn(len, entry).unwrap()
            },
            |m, entries| {
                assert_eq!(entries.len(), len);
                for (index, entry) in entries.iter().enumerate() {
                    assert_eq!(entry.index as usize, index);
                    assert_eq!(read(m, &entry.name), ["even", "odd"][index % 2]);
                }
            },
        );
    }
}

#[test]
fn a_resized_array_starts_with_its_source_and_ends_in_zeros() {
    for (from, to) in [(0, 3), (3, 0), (5, 5), (100, 7), (100, LARGE), (LARGE, 2 * LARGE)] {
        survives(
            |m| {
                let name = text(m, "kept");
                m.alloc_resized(&m.alloc_array_from_fn(from, |_| Ok(name)).unwrap(), to).unwrap()
            },
            |m, names| {
                assert_eq!(names.len(), to);
                assert!(names.iter().take(from).all(|name| read(m, name) == "kept"));
                assert!(names.iter().skip(from).all(|name| name.get(m).is_none()));
            },
        );
    }
}

#[test]
fn strings() {
    for string in ["", "7 bytes", "8 bytes.", "größer 🌳", &"large".repeat(LARGE * 2)] {
        survives(|m| m.alloc_str(string).unwrap(), |_, it| assert_eq!(&*it, string));
    }
}

#[test]
fn plain_arrays_start_as_asked_even_in_reused_memory() {
    for len in [3, LARGE * 4] {
        survives(|m| m.alloc_filled(len, 7_u16).unwrap(), |_, it| assert_eq!(*it, vec![7; len]));
        survives(
            |m| m.alloc_array_with::<u16>(len, |array| array[0] = 1).unwrap(),
            |m, it| {
                assert!(it[0] == 1 && it[1..].iter().all(|&element| element == 0));
                assert_eq!(*m.alloc_slice(&it).unwrap(), *it);
            },
        );
    }
}

#[test]
fn fields_are_filled_copied_and_exchanged() {
    survives(
        |m| {
            let fields = m.alloc_array::<Field<str>>(4).unwrap();
            Field::fill(m, &fields, text(m, "a"));
            assert!(fields[1].compare_exchange(m, None, None).is_err());
            fields[1].compare_exchange(m, fields[0].get(m), text(m, "b")).unwrap();
            Field::copy(m, &fields[..3], &fields[1..]);
            fields
        },
        |m, it| assert!(it.iter().map(|field| read(m, field)).eq(["a", "a", "b", "a"])),
    );
}

#[test]
fn copying_between_unequal_lengths_panics() {
    heap().enter(|m| {
        let fields = m.alloc_array::<Field<str>>(4).unwrap();
        assert_panics("differ in length", || Field::copy(m, &fields[..1], &fields));
    });
}

#[test]
fn lengths_that_overflow_are_errors() {
    heap().enter(|m| {
        for len in [usize::MAX, usize::MAX / 8 + 1, 1 << 40] {
            assert_eq!(m.alloc_array::<u64>(len).unwrap_err(), AllocError::TooLarge);
            assert_eq!(m.alloc_array_from_fn(len, |_| Ok(0_u64)).unwrap_err(), AllocError::TooLarge);
            assert_eq!(m.reserve(len), Err(AllocError::TooLarge));
        }
    });
}

#[test]
fn downcasts_tell_apart_types_of_one_layout() {
    type General = Option<&'static for<'a> fn(&'a u8)>;
    type Special = Option<&'static fn(&'static u8)>;
    survives(
        |m| {
            let objects = [
                Gc::erase(m.alloc_str("a").unwrap()),
                Gc::erase(m.alloc_slice(b"a").unwrap()),
                Gc::erase(m.alloc::<Special>(None).unwrap()),
                Gc::erase(GcVec::<str>::new(m).unwrap()),
            ];
            m.alloc(objects.map(Some)).unwrap()
        },
        |m, it| {
            let [string, bytes, special, vec] = it.each_ref().map(|field| field.get(m).unwrap());
            assert!(string.downcast::<str>().is_some() && string.downcast::<[u8]>().is_none());
            assert!(bytes.downcast::<[u8]>().is_some() && bytes.downcast::<str>().is_none());
            assert!(special.downcast::<Special>().is_some() && special.downcast::<General>().is_none());
            assert!(vec.downcast::<GcVec<str>>().is_some() && vec.downcast::<GcVec<u8>>().is_none());
            assert!(vec.downcast::<Untyped>().is_some());
            assert_eq!(string.type_name(), "str");
        },
    );
}

#[test]
fn strings_are_concatenated() {
    let long = "é".repeat(8 * crate::support::LARGE);
    crate::support::survives(
        |m| m.alloc_concat(&["", &m.alloc_str("ab").unwrap(), &long, "c"]).unwrap(),
        |m, text| assert!(*text == format!("ab{long}c") && m.alloc_concat(&[]).unwrap().is_empty()),
    );
}

#[test]
fn a_resized_array_keeps_atomics_of_any_width() {
    use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU64, Ordering::Relaxed};

    heap().enter(|m| {
        let mut array = m.alloc_fixed_array::<(AtomicU8, [AtomicU16; 2], AtomicU64, f32)>(11).unwrap();
        for ((small, pair, wide, _), value) in array.iter().zip(1_u8..) {
            small.store(value, Relaxed);
            pair[1].store(value.into(), Relaxed);
            wide.store(value.into(), Relaxed);
        }
        for (len, kept) in [(13, 11), (5, 5), (8, 5)] {
            coppice_gc::Pinned::resize(&mut array, m, len).unwrap();
            let expected = (1..=kept).chain(std::iter::repeat(0)).take(len).map(|value| [value; 3]);
            let found = array.iter().map(|(small, pair, wide, _)| {
                [small.load(Relaxed).into(), pair[1].load(Relaxed).into(), wide.load(Relaxed)]
            });
            assert!(found.eq(expected));
        }
    });
}
