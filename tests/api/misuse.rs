//! Misuse that compiles. It panics or is harmless.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};

use coppice_gc::{CollectionKind, Field, Mutator, RootStack, Trace};

use crate::support::{
    Drops, LARGE, address, assert_panics, before_each_collection, collect_every_way, heap, read, survives,
    text,
};

fn in_another_heap(m: &mut Mutator, body: impl FnOnce(&Mutator)) {
    m.blocking(|| {
        heap().enter(|other| {
            body(other);
            collect_every_way(other);
        })
    });
    collect_every_way(m);
}

#[test]
fn root_used_with_another_heap() {
    heap().enter(|m| {
        let root = m.root(m.alloc(1_u8).unwrap());
        in_another_heap(m, |other| assert_panics("another heap", || root.get(other)));
        assert_eq!(*root.get(m), 1);
    });
}

#[test]
fn root_stack_used_with_another_heap() {
    heap().enter(|m| {
        let mut stack = RootStack::new(m);
        stack.push(m, m.alloc(1_u8).unwrap());
        in_another_heap(m, |other| {
            let foreign = other.alloc(2_u8).unwrap();
            assert_panics("another heap", || stack.get(other, 0));
            assert_panics("another heap", || stack.set(other, 0, foreign));
            assert_panics("another heap", || stack.push(other, foreign));
            assert_panics("another heap", || stack.pop(other));
            assert_panics("another heap", || stack.truncate(other, 0));
        });
        assert_eq!((stack.len(), *stack.get(m, 0).unwrap()), (1, 1));
    });
}

#[test]
fn scope_local_and_var_used_with_another_heap() {
    heap().enter(|m| {
        m.scope(|m, scope| {
            let (local, var) = (scope.root(m.alloc(1_u8).unwrap()), scope.var(m));
            in_another_heap(m, |other| {
                let foreign = other.alloc(2_u8).unwrap();
                assert_panics("another heap", || scope.root(foreign));
                assert_panics("another heap", || scope.var::<u8>(other));
                assert_panics("another heap", || local.get(other));
                assert_panics("another heap", || local.set(other, foreign));
                assert_panics("another heap", || var.get(other));
                assert_panics("another heap", || var.set(other, Some(foreign)));
            });
            assert!(*local.get(m) == 1 && var.get(m).is_none());
        })
    });
}

#[test]
fn forgotten_roots_only_leak() {
    let (heap, drops) = (heap(), Drops::default());
    heap.enter(|m| {
        let mut stack = RootStack::new(m);
        stack.push(m, m.alloc(drops.token()).unwrap());
        mem::forget((stack, m.root(m.alloc(drops.token()).unwrap())));
        collect_every_way(m);
        m.run_finalizers();
    });
    assert_eq!(drops.count(), 0);
    drop(heap);
    assert_eq!(drops.count(), 2);
}

#[test]
#[expect(forgetting_references)]
fn forgotten_scope_and_mutator_still_end() {
    let (heap, drops) = (heap(), Drops::default());
    heap.enter(|m| {
        m.scope(|m, scope| {
            scope.root(m.alloc(drops.token()).unwrap());
            mem::forget(scope);
        });
        mem::forget(m);
    });
    heap.enter(|m| {
        m.collect(CollectionKind::Full);
        m.run_finalizers();
    });
    assert_eq!(drops.count(), 1);
}

#[test]
fn swapped_roots_keep_their_heaps() {
    let heaps = [heap(), heap()];
    let [mut first, mut second] = [0, 1]
        .map(|index| heaps[index].enter(|m| (m.root(m.alloc(index).unwrap()), RootStack::<u8>::new(m))));
    mem::swap(&mut first, &mut second);
    heaps[0].enter(|m| {
        collect_every_way(m);
        assert_eq!(*second.0.get(m), 0);
        assert_panics("another heap", || first.0.get(m));
        assert_panics("another heap", || first.1.push(m, m.alloc(0_u8).unwrap()));
    });
}

#[test]
fn initializer_that_allocates() {
    for len in [10, LARGE] {
        survives(
            |m| {
                let inner = |index| m.alloc_array_from_fn(1, |_| m.alloc(index).map(Some));
                m.alloc_array_from_fn(len, |index| (index % 9 == 0).then(|| inner(index)).transpose())
                    .unwrap()
            },
            |m, it| {
                for index in (0..len).step_by(9) {
                    assert_eq!(*it[index].get(m).unwrap()[0].get(m).unwrap(), index);
                }
            },
        );
        survives(
            |m| m.alloc_array_with(len, |array| array.fill(*m.alloc(3_u64).unwrap())).unwrap(),
            |_, it| assert!(it.iter().all(|&element| element == 3)),
        );
    }
}

#[test]
fn reference_forged_from_bits_is_neither_followed_nor_rewritten() {
    const NAN: u64 = 0x7ff8 << 48;
    #[derive(Trace)]
    enum Either {
        Bits(u64),
        Slot(Field<str>),
    }
    #[derive(Trace)]
    struct Forged {
        integer: u64,
        atomic: AtomicU64,
        floats: [f64; 2],
        either: [Either; 2],
        arrays: [Field<[u64]>; 2],
        float_array: Field<[f64]>,
    }
    let (drops, mut all, mut decoys) = (Drops::default(), Vec::new(), 0);
    before_each_collection(|m| {
        // One address whose object moves, and one whose object must die.
        let (moving, dying) = (text(m, "moving"), m.alloc(drops.token()).unwrap());
        decoys += 1;
        for bits in [address(moving.unwrap()) as u64, address(dying) as u64] {
            let forged = m.alloc(ForgedInit {
                integer: bits,
                atomic: bits.into(),
                floats: [bits, NAN | bits].map(f64::from_bits),
                either: [EitherInit::Bits(bits), EitherInit::Slot(moving)],
                arrays: [2, LARGE].map(|len| m.alloc_filled(len, bits).ok()),
                float_array: m.alloc_filled(2, f64::from_bits(bits)).ok(),
            });
            all.push((m.root(forged.unwrap()), bits));
        }
        for &(ref root, bits) in &all {
            let it = root.get(m);
            let [Either::Bits(either), Either::Slot(slot)] = &it.either else { panic!() };
            assert_eq!([it.integer, it.atomic.load(Ordering::Relaxed), *either], [bits; 3]);
            assert_eq!(it.floats.map(f64::to_bits), [bits, NAN | bits]);
            assert!(it.arrays.iter().all(|array| array.get(m).unwrap().iter().all(|&word| word == bits)));
            assert!(it.float_array.get(m).unwrap().iter().all(|float| float.to_bits() == bits));
            assert_eq!(read(m, slot), "moving");
        }
        if decoys % 5 == 0 {
            m.collect(CollectionKind::Full);
            m.run_finalizers();
            assert_eq!(drops.count(), decoys);
        }
    });
}
