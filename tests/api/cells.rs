//! Cells, and the ordinary Rust values in them.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::{Contents, Dyn, Field, Gc, GcCell, Heap, Mutator, Pinned, Plain, Root, Value};
use fastrand::Rng;

use crate::common::*;

#[derive(Contents, Clone, Copy)]
enum Val<'m> {
    Int(usize),
    Boxed(Gc<'m, usize>),
}

impl Val<'_> {
    fn number(self) -> usize {
        match self {
            Self::Int(number) => number,
            Self::Boxed(boxed) => *boxed,
        }
    }
}

#[derive(Contents)]
enum Tree<T> {
    Leaf(T),
    Fork(Box<Self>, Vec<Tree<T>>),
}

#[derive(Contents)]
struct Everything<'m, Tag: 'static> {
    list: VecDeque<Val<'m>>,
    by_name: HashMap<Gc<'m, str>, Val<'m>>,
    by_identity: HashSet<Value<'m>>,
    sorted: BTreeMap<String, (u8, Option<Val<'m>>)>,
    tree: Tree<[Val<'m>; 2]>,
    slice: Box<[Val<'m>]>,
    tag: Gc<'m, Tag>,
}

fn boxed(m: &Mutator, number: usize) -> Val<'_> {
    Val::Boxed(m.alloc(number).unwrap())
}

#[test]
fn every_kind_of_contents_follows_its_objects() {
    each_config(config(), |config, _| {
        with_heap(config, |_, m| {
            let (tag, leaf) = (m.alloc(9_u8).unwrap(), |at| Tree::Leaf([boxed(m, at), Val::Int(at + 1)]));
            let all = Everything {
                list: [boxed(m, 1)].into(),
                by_name: [(m.alloc_str("two").unwrap(), boxed(m, 2))].into(),
                by_identity: [tag.into(), Value::int(3)].into(),
                sorted: [("four".into(), (0, Some(boxed(m, 4))))].into(),
                tree: Tree::Fork(leaf(5).into(), vec![leaf(7)]),
                slice: [boxed(m, 10)].into(),
                tag,
            };
            let cell = m.root(m.alloc_cell(all).unwrap());
            for (round, kind) in KINDS.into_iter().cycle().take(12).enumerate() {
                m.collect(kind);
                let all = &mut *cell.get(m).borrow_mut(m);
                all.list.push_back(boxed(m, round + 2));
                assert!(all.list.iter().map(|it| it.number()).eq(1..round + 3));
                let Tree::Fork(first, rest) = &all.tree else { panic!("it has changed") };
                let (Tree::Leaf(first), Tree::Leaf(second)) = (&**first, &rest[0]) else {
                    panic!("it has changed")
                };
                let found =
                    [all.by_name["two"], all.sorted["four"].1.unwrap(), first[0], second[0], all.slice[0]];
                assert_eq!(found.map(Val::number), [2, 4, 5, 7, 10]);
                assert!(*all.tag == 9 && all.by_identity.contains(&all.tag.into()));
            }
        });
    });
}

type Shelf = GcCell<Vec<Val<'static>>>;

#[test]
fn a_number_that_replaces_a_reference_is_not_taken_for_one() {
    with_heap(serial(), |_, m| {
        let cell = m.root(m.alloc_cell(boxed(m, 1)).unwrap());
        for kind in KINDS {
            let young = Gc::to_raw(m.alloc(2_usize).unwrap()).to_word();
            *cell.get(m).borrow_mut(m) = boxed(m, 3);
            *cell.get(m).borrow_mut(m) = Val::Int(young);
            m.collect(kind);
            assert_eq!(cell.get(m).borrow(m).number(), young);
        }
    });
}

#[test]
fn a_pause_reads_only_the_cells_that_changed() {
    with_heap(serial(), |heap, m| {
        let cells =
            m.root(m.alloc_array_from_fn(1000, |at| m.alloc_cell(vec![boxed(m, at)]).map(Some)).unwrap());
        m.collect(Full);
        for at in 0..1000 {
            let cell = cells.get(m)[at].get(m).unwrap();
            assert_eq!(cell.borrow(m)[0].number(), at);
            (0..5).filter(|_| at < 3).for_each(|_| cell.borrow_mut(m).push(Val::Int(0)));
        }
        for changed in [3, 0] {
            m.collect(Scavenge);
            assert_eq!(last(heap).scavenger.remembered_set_size, changed);
        }
    });
}

#[test]
fn a_mark_keeps_what_is_taken_out_of_a_cell() {
    with_heap(serial(), |_, m| {
        let from = m.root(m.alloc_cell(vec![boxed(m, 7)]).unwrap());
        m.collect(Full);
        m.start_mark();
        let to = m.root(m.alloc_cell(std::mem::take(&mut *from.get(m).borrow_mut(m))).unwrap());
        finish_cycle(m);
        m.collect(Full);
        assert_eq!(to.get(m).borrow(m)[0].number(), 7);
    });
}

#[test]
fn a_partial_collection_finds_the_cells_that_refer_into_its_regions() {
    // The mark records the first, and the second is changed after it.
    with_heap(serial(), |heap, m| {
        let shelves = [(); 2].map(|()| m.root(m.alloc_cell(Vec::<Val>::new()).unwrap()));
        let _dense = Table::old(m, 200, 512);
        shelves[0].get(m).borrow_mut(m).extend((0..100_000).map(|at| boxed(m, at)));
        m.collect(Full);
        shelves[0].get(m).borrow_mut(m).retain(|it| it.number() % 50 == 0);
        m.collect(Mark);
        let copy = shelves[0].get(m).borrow(m).clone();
        *shelves[1].get(m).borrow_mut(m) = copy;
        m.collect(Scavenge);
        m.collect(Partial);
        assert_ne!(last(heap).old_regions, 0);
        for shelf in shelves {
            assert!(shelf.get(m).borrow(m).iter().map(|it| it.number()).eq((0..100_000).step_by(50)));
        }
    });
}

#[test]
fn threads_move_references_between_cells_through_every_collection() {
    const SHELVES: usize = 200;
    each_config(config(), |config, seed| {
        let heap = Heap::new(config).unwrap();
        let shelves: Root<[Field<Shelf>]> = heap.enter(|m| {
            let shelf =
                |at| m.alloc_cell(Vec::from_iter((at * 10..at * 10 + 10).map(|it| boxed(m, it)))).map(Some);
            m.root(m.alloc_array_from_fn(SHELVES, shelf).unwrap())
        });
        let work = |m: &mut Mutator, mut rng: Rng| {
            for _ in 0..if SANITIZED { 500 } else { 6000 } {
                let [from, to] = [(); 2].map(|()| shelves.get(m)[rng.usize(..SHELVES)].get(m).unwrap());
                let taken = from.borrow_mut(m).pop();
                to.borrow_mut(m).extend(taken.map(|it| if rng.bool() { it } else { boxed(m, it.number()) }));
                match rng.u16(..1000) {
                    0..4 => m.start_mark(),
                    4..8 => m.collect(KINDS[rng.usize(..4)]),
                    8..30 => step(m),
                    _ => m.safepoint(),
                }
            }
        };
        thread::scope(|threads| {
            for number in 0..3 {
                let (heap, work) = (&heap, &work);
                threads.spawn(move || heap.enter(|m| work(m, Rng::with_seed(3 * seed + number))));
            }
        });
        heap.enter(|m| {
            let all =
                Gc::to_ref(shelves.get(m)).iter().flat_map(|shelf| shelf.get(m).unwrap().borrow(m).clone());
            let mut numbers = Vec::from_iter(all.map(Val::number));
            numbers.sort_unstable();
            assert!(numbers.into_iter().eq(0..10 * SHELVES));
        });
    });
}

#[test]
fn stacks_that_lead_to_their_own_cells_die_and_are_dropped_once() {
    for kind in [Scavenge, Mark, Full] {
        with_heap(serial(), |heap, m| {
            let token = Arc::new(());
            for _ in 0..1000 {
                let generator = m.alloc_cell((Vec::<Value>::new(), Arc::clone(&token))).unwrap();
                generator
                    .borrow_mut(m)
                    .0
                    .push(m.alloc(Value::<coppice_gc::NanBoxing>::from(generator)).unwrap().into());
            }
            m.collect(kind);
            m.run_finalizers();
            assert_eq!(
                (Arc::strong_count(&token), heap.stats().owned, m.census().unwrap().objects),
                (1, 0, 0)
            );
        });
    }
}

#[test]
fn a_cell_too_large_for_the_nursery_keeps_young_objects() {
    with_heap(serial(), |_, m| {
        let cell = m.root(m.alloc_cell(([boxed(m, 5); 2000], String::new())).unwrap());
        m.collect(Scavenge);
        assert_eq!(cell.get(m).borrow(m).0[1999].number(), 5);
    });
}

fn panics(body: impl FnOnce()) -> String {
    catch_unwind(AssertUnwindSafe(body)).unwrap_err().downcast_ref::<&str>().unwrap().to_string()
}

#[test]
fn a_thread_never_waits_for_its_own_borrow() {
    with_heap(serial(), |_, m| {
        let cell = m.alloc_cell(1_u8).unwrap();
        let readers = [cell.borrow(m), cell.borrow(m), cell.try_borrow(m).unwrap()];
        assert!(
            panics(|| drop(cell.borrow_mut(m))).contains("already borrowed")
                && cell.try_borrow_mut(m).is_none()
        );
        drop(readers);
        let mut writer = cell.try_borrow_mut(m).unwrap();
        *writer += 1;
        assert!(panics(|| drop(cell.borrow(m))).contains("already borrowed") && cell.try_borrow(m).is_none());
        drop(writer);
        assert_eq!(*cell.borrow(m), 2);
    });
}

#[test]
fn bytes_are_lent_to_a_read_while_the_heap_collects() {
    with_heap(config(), |heap, m| {
        let buffer = m.pin(m.alloc_cell_array::<u8>(3000).unwrap());
        let mut lent = Pinned::lend(&buffer);
        assert!(panics(|| drop(Pinned::get(&buffer, m).borrow(m))).contains("lent"));
        assert!(panics(|| drop(Pinned::lend(&buffer))).contains("lent"));
        m.blocking(|| {
            heap.collect(Full);
            std::io::repeat(7).read_exact(&mut lent).unwrap();
        });
        drop(lent);
        let cell = m.root(Pinned::get(&buffer, m));
        let reader = cell.get(m).borrow(m);
        assert!(panics(|| drop(Pinned::lend(&buffer))).contains("already borrowed"));
        drop((reader, buffer));
        m.collect(Full);
        assert_eq!(*cell.get(m).borrow(m), [7; 3000]);
    });
}

#[test]
fn a_trait_object_keeps_what_it_captures() {
    trait Sum {
        fn sum(&self, m: &Mutator) -> usize;
    }
    impl Sum for Shelf {
        fn sum(&self, m: &Mutator) -> usize {
            self.borrow(m).iter().map(|it| it.number()).sum()
        }
    }
    impl Sum for Plain<Box<dyn Fn() -> usize + Send + Sync>> {
        fn sum(&self, _: &Mutator) -> usize {
            self.0()
        }
    }
    with_heap(serial(), |_, m| {
        let closure: Box<dyn Fn() -> usize + Send + Sync> = Box::new(|| 4);
        let both = [
            Dyn::<dyn Sum>::new(m, m.alloc_cell(vec![boxed(m, 1), boxed(m, 2)]).unwrap(), |it| it).unwrap(),
            Dyn::<dyn Sum>::new(m, m.alloc(Plain(closure)).unwrap(), |it| it).unwrap(),
        ];
        let both = m.root(m.alloc_cell(both).unwrap());
        for kind in KINDS {
            m.collect(kind);
            let both = *both.get(m).borrow(m);
            assert_eq!(both.map(|it| it.sum(m)), [3, 4]);
            assert_eq!(both.map(|it| Dyn::target(&it, m).downcast::<Shelf>().is_some()), [true, false]);
        }
    });
}

#[test]
fn a_scope_holds_values_of_any_shape() {
    with_heap(serial(), |_, m| {
        m.scope(|m, scope| {
            let mut held =
                Vec::from_iter((0..20).map(|at| scope.hold([Val::Int(at), boxed(m, at + 1), Val::Int(0)])));
            for (round, kind) in KINDS.into_iter().enumerate() {
                m.collect(kind);
                for (at, held) in held.iter_mut().enumerate() {
                    let [first, second, third] = held.get(m);
                    assert_eq!([first, second, third].map(Val::number), [at, at + 1, round]);
                    let again = |number| if round % 2 == 0 { boxed(m, number) } else { Val::Int(number) };
                    held.set(m, [again(at), second, again(round + 1)]);
                }
            }
            assert_eq!(m.census().unwrap().objects, 20);
        });
    });
}

#[test]
fn a_scope_holds_no_other_heaps_reference() {
    let other = Heap::new(serial()).unwrap();
    with_heap(serial(), |_, m| {
        m.scope(|m, scope| {
            m.blocking(|| {
                other.enter(|m| assert!(panics(|| _ = scope.hold(boxed(m, 1))).contains("another heap")))
            });
        });
    });
}

#[test]
fn a_chain_leads_through_a_cell() {
    with_heap(serial(), |_, m| {
        let target = m.alloc(1_usize).unwrap();
        let (_cell, target) =
            (m.root(m.alloc_cell(vec![boxed(m, 0), Val::Boxed(target)]).unwrap()), m.weak_root(target));
        assert_eq!(m.why_alive(&target).unwrap().unwrap().links[1].field.as_deref(), Some("[1]"));
    });
}
