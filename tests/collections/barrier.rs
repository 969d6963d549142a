//! Which stores the barrier logs, and that its two forms keep objects alive alone and mixed.

use std::sync::atomic::{AtomicUsize, Ordering::Release};

use coppice_gc::CollectionKind::{Full, Partial, Scavenge};
use coppice_gc::raw::Slot;
use coppice_gc::{Field, Gc, Heap, Mutator};

use crate::common::*;

/// Several times what a store buffer holds, and no multiple of it.
const SLOTS: usize = 1000;

#[derive(Clone, Copy, Debug)]
enum Form {
    /// Fast path 2.
    Filtering,
    /// Fast path 1.
    Logging,
    /// Each slot by both, in either order.
    Mixed,
}

impl Form {
    const ALL: [Self; 3] = [Self::Filtering, Self::Logging, Self::Mixed];

    fn store(self, m: &Mutator, table: &Table, index: usize, value: Option<Gc<'_, [u64]>>) {
        let field = &Gc::to_ref(table.items.get(m))[index];
        match self {
            Self::Filtering => field.set(m, value),
            // SAFETY: a field is a slot, and the value is of its type.
            Self::Logging => unsafe {
                let slot = std::ptr::from_ref::<Field<_>>(field).cast_mut().cast();
                m.as_raw().barrier(Slot::from_ptr(slot));
                AtomicUsize::from_ptr(slot.cast())
                    .store(value.map_or(0, |it| Gc::to_raw(it).to_word()), Release);
            },
            Self::Mixed => {
                Self::ALL[index % 2].store(m, table, index, None);
                Self::ALL[1 - index % 2].store(m, table, index, value);
            }
        }
    }
}

fn logged(heap: &Heap, m: &mut Mutator) -> usize {
    m.collect(Scavenge);
    last(heap).scavenger.remembered_set_size as usize
}

#[test]
fn stores_of_old_objects_and_of_none_are_not_logged() {
    with_heap(serial(), |heap, m| {
        let table = Table::old(m, SLOTS, 24);
        let reverse = |m: &Mutator, form: Form| {
            let items: Vec<_> = (0..SLOTS).rev().map(|index| table.get(m, index)).collect();
            for (index, item) in items.into_iter().enumerate() {
                form.store(m, &table, index, None);
                form.store(m, &table, index, item);
            }
        };
        reverse(m, Form::Filtering);
        assert_eq!(logged(heap, m), 0);
        reverse(m, Form::Logging);
        assert_eq!(logged(heap, m), SLOTS);
        table.check(m);
    });
}

#[test]
fn a_young_value_is_logged_once_however_often_it_is_stored() {
    for form in Form::ALL {
        with_heap(serial().tenure_age(0), |heap, m| {
            let table = Table::old(m, SLOTS, 24);
            for index in (0..3 * SLOTS).map(|count| count / 3).chain(0..SLOTS) {
                form.store(m, &table, index, m.alloc_filled(1, index as u64).ok());
            }
            assert_eq!(logged(heap, m), SLOTS, "{form:?}");
            table.check(m);
        });
    }
}

#[test]
fn a_pause_takes_the_entries_of_a_buffer_that_is_not_full() {
    with_heap(serial().tenure_age(0), |heap, m| {
        let mut table = Table::old(m, SLOTS, 24);
        (0..3).for_each(|index| table.put(m, index, 32));
        // Its thread is gone by the time of the pause.
        m.blocking(|| {
            std::thread::scope(|scope| {
                scope.spawn(|| heap.enter(|m| (3..6).for_each(|index| table.put(m, index, 32))));
            });
        });
        assert_eq!(logged(heap, m), 6);
        table.check(m);
    });
}

#[test]
fn an_overwritten_value_outlives_the_running_mark() {
    for form in Form::ALL {
        with_heap(serial(), |heap, m| {
            let table = Table::old(m, SLOTS, 24);
            m.start_mark();
            // These roots are newer than the snapshot, so only the barrier keeps their objects.
            let items: Vec<_> = (0..SLOTS).map(|index| m.root(table.get(m, index).unwrap())).collect();
            (0..SLOTS).for_each(|index| form.store(m, &table, index, None));
            finish_cycle(m);
            assert!(heap.stats().live >= SLOTS * (24 + 8), "{form:?}");
            assert!((0..).zip(&items).all(|(index, item)| *item.get(m) == [index]), "{form:?}");
        });
    }
}

#[test]
fn a_thread_that_comes_during_a_mark_logs_every_store() {
    with_heap(serial(), |heap, m| {
        let table = Table::old(m, SLOTS, 24);
        m.start_mark();
        let take_all = |m: &mut Mutator| {
            let items = Vec::from_iter((0..SLOTS).map(|index| m.root(table.get(m, index).unwrap())));
            (0..SLOTS).for_each(|index| Form::Filtering.store(m, &table, index, None));
            items
        };
        let items = m.blocking(|| std::thread::scope(|scope| scope.spawn(|| heap.enter(take_all)).join()));
        finish_cycle(m);
        assert!(heap.stats().live >= SLOTS * (24 + 8));
        assert!((0..).zip(&items.unwrap()).all(|(index, item)| *item.get(m) == [index]));
    });
}

#[test]
fn a_store_of_a_candidates_object_follows_it() {
    for form in Form::ALL {
        with_heap(serial(), |heap, m| {
            let copy = Table::empty(m, SLOTS);
            m.collect(Full);
            let table = Table::sparse(m);
            (0..SLOTS).for_each(|index| form.store(m, &copy, index, table.get(m, 4 * index)));
            m.collect(Partial);
            assert!(last(heap).old_regions >= 32);
            let at = |table: &Table, index| table.get(m, index).map(Gc::to_raw);
            assert!((0..SLOTS).all(|index| at(&copy, index) == at(&table, 4 * index)), "{form:?}");
        });
    }
}
