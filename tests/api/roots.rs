//! Scopes, root stacks and persistent roots.

use coppice_gc::{CollectionKind, RootStack};

use crate::support::{assert_panics, before_each_collection, collect_every_way, heap, text};

#[test]
fn a_scope_takes_many_roots_even_while_an_inner_one_is_open() {
    heap().enter(|m| {
        m.scope(|m, outer| {
            let mut locals = Vec::new();
            m.scope(|m, inner| {
                let var = inner.var(m);
                assert!(var.get(m).is_none());
                locals.extend((0..1000_usize).map(|index| outer.root(m.alloc(index).unwrap())));
                var.set(m, text(m, "inner"));
                collect_every_way(m);
                assert_eq!(var.get(m).as_deref(), Some("inner"));
            });
            locals[0].set(m, m.alloc(0_usize).unwrap());
            collect_every_way(m);
            assert!(locals.iter().map(|local| *local.get(m)).eq(0..1000));
        })
    });
}

#[test]
fn unwinding_closes_only_the_scopes_that_it_passes() {
    heap().enter(|m| {
        m.scope(|m, outer| {
            let kept = outer.root(m.alloc_str("kept").unwrap());
            assert_panics("thrown", || {
                m.scope(|m, inner| {
                    (0..20).for_each(|index| _ = inner.root(m.alloc(index).unwrap()));
                    m.blocking(|| panic!("thrown"))
                })
            });
            collect_every_way(m);
            assert_eq!(&*kept.get(m), "kept");
        })
    });
}

#[test]
fn a_scope_works_in_a_nested_stay_in_its_own_heap() {
    let heap = heap();
    heap.enter(|m| {
        m.scope(|m, scope| {
            let local = m.blocking(|| heap.enter(|m| scope.root(m.alloc_str("nested").unwrap())));
            collect_every_way(m);
            assert_eq!(&*local.get(m), "nested");
        })
    });
}

#[test]
fn a_root_stack_behaves_like_a_vec() {
    let (mut stack, mut model) = (None, Vec::new());
    before_each_collection(|m| {
        let stack = stack.get_or_insert_with(|| RootStack::<usize>::new(m));
        assert!((0..).map_while(|index| stack.get(m, index)).map(|item| *item).eq(model.iter().copied()));
        for value in model.len()..model.len() + 50 {
            stack.push(m, m.alloc(value).unwrap());
            model.push(value);
        }
        assert_eq!(stack.pop(m).map(|item| *item), model.pop());
        model.truncate(model.len() - 5);
        stack.truncate(m, model.len());
        model[0] = model.len();
        stack.set(m, 0, m.alloc(model[0]).unwrap());
    });
}

#[test]
fn a_root_stack_checks_its_bounds() {
    heap().enter(|m| {
        let mut stack = RootStack::<u8>::new(m);
        assert!(stack.is_empty() && stack.pop(m).is_none() && stack.get(m, 0).is_none());
        assert_panics("out of bounds", || stack.set(m, 0, m.alloc(0_u8).unwrap()));
    });
}

#[test]
fn a_clone_keeps_the_object_after_the_original_is_dropped() {
    let heap = heap();
    let clone = heap.enter(|m| m.root(m.alloc_str("kept").unwrap())).clone();
    heap.collect(CollectionKind::Full);
    heap.enter(|m| assert_eq!(&*clone.get(m), "kept"));
}

#[test]
fn roots_outlive_the_heap() {
    let (root, stack) = heap().enter(|m| {
        let (object, mut stack) = (m.alloc_str("gone").unwrap(), RootStack::new(m));
        stack.push(m, object);
        (m.root(object), stack)
    });
    assert_eq!(stack.len(), 1);
    // The new heap may well be at the old one's address.
    heap().enter(|m| {
        assert_panics("another heap", || root.clone().get(m));
        assert_panics("another heap", || stack.get(m, 0));
    });
}
