//! `GcVec`.

use coppice_gc::{AllocError, CollectionKind, GcVec};

use crate::support::{KINDS, LARGE, before_each_collection, heap};

#[test]
fn behaves_like_a_vec() {
    let (mut root, mut model, mut random) = (None, Vec::new(), fastrand::Rng::with_seed(1));
    before_each_collection(|m| {
        let vec = root.get_or_insert_with(|| m.root(GcVec::<u64>::new(m).unwrap())).get(m);
        assert!(vec.iter(m).map(|item| *item).eq(model.iter().copied()));
        for _ in 0..LARGE / 4 {
            let (value, index) = (random.u64(..), random.usize(..model.len() + 2));
            let item = m.alloc(value).unwrap();
            match random.u8(..10) {
                0 => assert_eq!(vec.pop(m).map(|item| *item), model.pop()),
                1 => assert_eq!(
                    vec.replace(m, index, item).map(|item| *item),
                    model.get_mut(index).map(|held| std::mem::replace(held, value))
                ),
                _ => {
                    vec.push(m, item).unwrap();
                    model.push(value);
                }
            }
        }
        model.truncate(model.len() - 20);
        vec.truncate(m, model.len());
        assert!(vec.len() == model.len() && vec.get(m, model.len()).is_none());
    });
}

#[test]
fn concurrent_pushes_are_all_kept_in_order() {
    const THREADS: usize = 4;
    const EACH: usize = 2000;
    let heap = &heap();
    let vec = &heap.enter(|m| m.root(GcVec::<usize>::new(m).unwrap()));
    std::thread::scope(|threads| {
        for (thread, kind) in KINDS.into_iter().enumerate() {
            threads.spawn(move || {
                heap.enter(|m| {
                    for index in 0..EACH {
                        m.retry(|m| vec.get(m).push(m, m.alloc(thread * EACH + index)?)).unwrap();
                        if index % 500 == 0 { m.collect(kind) } else { m.safepoint() }
                    }
                })
            });
        }
    });
    let mut items: Vec<_> = heap.enter(|m| vec.get(m).iter(m).map(|item| *item).collect());
    items.sort_by_key(|item| item / EACH);
    assert!(items.into_iter().eq(0..THREADS * EACH));
}

#[test]
fn a_push_that_fails_changes_nothing() {
    heap().enter(|m| {
        let vec = m.root(GcVec::<u8>::new(m).unwrap());
        let item = m.alloc(1_u8).unwrap();
        while m.alloc(0_u8).is_ok() {}
        assert_eq!(vec.get(m).push(m, item), Err(AllocError::NeedsSafepoint));
        m.collect(CollectionKind::Scavenge);
        vec.get(m).push(m, m.alloc(2_u8).unwrap()).unwrap();
        assert_eq!(vec.get(m).len(), 1);
    });
}
