//! Memory that objects own outside the heap, and types that are unloaded.

use std::sync::{Arc, Mutex};

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::raw::TypeDescriptor;
use coppice_gc::{Field, Gc, Plain, Trace, Value, ValueField, ValueStack};

use crate::common::*;

#[derive(Trace)]
enum Text {
    Short(u8),
    Long(Option<(String, Vec<u32>)>),
}

#[test]
fn owned_memory_is_counted_for_as_long_as_its_object_lives() {
    with_heap(serial(), |heap, m| {
        let text = || TextInit::Long(Some((String::with_capacity(100), Vec::with_capacity(10))));
        let kept =
            (m.root(m.alloc(text()).unwrap()), m.root(m.alloc_array_from_fn(3, |_| Ok(text())).unwrap()));
        let cell = m.root(m.alloc_cell(Vec::<String>::with_capacity(2)).unwrap());
        m.alloc(TextInit::Short(0)).unwrap();
        m.alloc(text()).unwrap();
        m.collect(Scavenge);
        assert_eq!(heap.stats().owned, 4 * 140 + 2 * 24);
        cell.get(m).borrow_mut(m).push(String::with_capacity(MIB));
        m.collect(Full);
        assert_eq!(heap.stats().owned, 4 * 140 + 2 * 24 + MIB);
        drop((kept, cell));
        m.collect(Mark);
        assert_eq!((heap.stats().owned, heap.stats().external), (0, 0));
    });
}

#[test]
fn garbage_strings_are_collected_whether_they_die_young_or_old() {
    for (kept, in_cells) in [(1, false), (1, true), (100, false), (100, true)] {
        with_heap(unhurried().concurrent(false).verify(false), |heap, m| {
            let (ring, mut most) = (m.root(m.alloc_array::<ValueField>(kept).unwrap()), 0);
            for step in 0..10_000 {
                let text = String::with_capacity(200 * KIB);
                let object: Value = match in_cells {
                    true => {
                        m.alloc_cell(String::new()).inspect(|cell| *cell.borrow_mut(m) = text).unwrap().into()
                    }
                    false => m.alloc(text).unwrap().into(),
                };
                ring.get(m)[step % kept].set(m, object);
                m.safepoint();
                most = most.max(heap.stats().owned + heap.stats().side_memory.clean_up);
            }
            assert!((kept * 200 * KIB..200 * MIB).contains(&most), "{most} bytes of 2 GB, with {kept} kept");
        });
    }
}

#[test]
fn declared_memory_can_be_resized() {
    with_heap(serial(), |heap, m| {
        let declared = m.declare_external(100);
        for bytes in [50 * MIB, 7] {
            declared.resize(m, bytes);
            assert_eq!((declared.bytes(), heap.stats().external), (bytes, bytes));
        }
        m.safepoint();
        drop(declared);
        assert_eq!((heap.stats().scavenges, heap.stats().external), (1, 0));
    });
}

#[test]
fn a_chain_names_the_object_that_has_its_root() {
    #[derive(Trace)]
    struct Generator(Mutex<ValueStack>);
    #[derive(Trace)]
    struct Cache(u8, Plain<coppice_gc::Root<str>>);
    with_heap(serial(), |_, m| {
        let generator = m.alloc(GeneratorInit(ValueStack::new(m).into())).unwrap();
        generator.0.lock().unwrap().push(m, generator.into());
        let [cached, free] = ["cached", "free"].map(|text| m.alloc_str(text).unwrap());
        let _roots = (m.root(m.alloc(CacheInit(0, Plain(m.root(cached)))).unwrap()), m.root(free));
        let asked = [Gc::erase(generator), Gc::erase(cached), Gc::erase(free)].map(|it| m.weak_root(it));
        m.collect(Full);
        let chains = asked.map(|it| m.why_alive(&it).unwrap().unwrap());
        let owners = chains.each_ref().map(|chain| chain.owner.as_deref()?.rsplit("::").next());
        assert_eq!(owners, [Some("Generator"), Some("Cache"), None]);
        assert!(chains[0].to_string().lines().next().unwrap().contains(", in a field of "));
    });
}

#[test]
fn a_released_type_goes_after_its_last_object() {
    for kind in [Mark, Full] {
        with_heap(serial(), |heap, m| {
            let (data, raw) = (Arc::new(()), heap.as_raw());
            let define = || raw.define(TypeDescriptor::record("Class", 8).unwrap().with_data(data.clone()));
            let [used, unused, _kept] = [define(), define(), define()];
            // SAFETY: the heap defined the types, and they are not used after their release.
            let root = unsafe {
                m.as_raw_mut().alloc(unused, 0).unwrap();
                let object = m.as_raw_mut().alloc(used, 0).unwrap();
                assert!(raw.release(used) && raw.release(unused) && !raw.release(used));
                m.as_raw().root(object)
            };
            let mut root = Some(root);
            for left in [2, 2, 1] {
                root.take_if(|_| left == 1);
                m.collect(kind);
                m.run_finalizers();
                assert_eq!(Arc::strong_count(&data) - 1, left);
            }
            assert_eq!(heap.stats().owned, 0);
        });
    }
}

#[test]
fn a_type_stays_if_its_objects_are_copied_before_the_mark_meets_them() {
    with_heap(serial(), |heap, m| {
        let (class, all) =
            (heap.owned_alias::<usize>("Class"), m.root(m.alloc_array::<Field<usize>>(50_000).unwrap()));
        for (at, field) in all.get(m).iter().enumerate() {
            field.set(m, Some(if at == 25_000 { class.alloc(m, at) } else { m.alloc(at) }.unwrap()));
        }
        m.collect(Full);
        let is_kept = |at: usize| at == 25_000 || !(20_000..30_000).contains(&at);
        all.get(m)
            .iter()
            .enumerate()
            .filter(|(at, _)| !is_kept(*at))
            .for_each(|(_, field)| field.set(m, None));
        m.collect(Mark);
        drop(class);
        m.start_mark();
        m.collect(Partial);
        assert!(last(heap).old_regions != 0 && heap.stats().marking);
        finish_cycle(m);
        assert_ne!(heap.stats().owned, 0);
        assert_eq!(Gc::erase(all.get(m)[25_000].get(m).unwrap()).type_name(), "Class");
    });
}

#[test]
fn classes_that_come_and_go_start_the_marks_that_free_them() {
    with_heap(unhurried().concurrent(false).verify(false), |heap, m| {
        for _ in 0..if SANITIZED { 1000 } else { 400_000 } {
            heap.owned_alias::<[u64; 8]>("Class").alloc(m, [0_u64; 8]).unwrap();
            m.safepoint();
        }
        assert!(heap.stats().owned < 100 * MIB, "{} bytes of 200 MB", heap.stats().owned);
    });
}
