//! The walker against a traversal of the same random graphs through the ordinary API.

use std::collections::{HashMap, HashSet, VecDeque};

use coppice_gc::inspect::{Visit, WalkOptions};
use coppice_gc::raw::ObjectRef;
use coppice_gc::{Field, Gc, Mutator, RootStack, Trace, Untyped};
use fastrand::Rng;

use crate::common::*;
use crate::support::*;

type Any<'m> = Gc<'m, Untyped>;

/// A header and nothing else, so that neighbours have neighbouring mark bits.
#[derive(Trace)]
struct OneWord;

#[derive(Trace)]
struct Triple {
    edges: [Field<Untyped>; 3],
}

/// The source unless it is a root, the slot's position in it, and the target.
type Arc = (Option<ObjectRef>, usize, ObjectRef);

fn slots(object: Any<'_>) -> &[Field<Untyped>] {
    match object.downcast::<Triple>() {
        Some(triple) => &Gc::to_ref(triple).edges,
        None => object.downcast::<[Field<Untyped>]>().map_or(&[], Gc::to_ref),
    }
}

/// Adds objects, and rewires old and new ones. Some become garbage.
fn grow(m: &Mutator, rng: &mut Rng, roots: &mut RootStack<Untyped>) {
    let mut objects: Vec<_> = (0..roots.len()).map(|index| roots.get(m, index).unwrap()).collect();
    objects.extend((0..rng.usize(1..1500)).map(|_| match rng.usize(..500) {
        0 => Gc::erase(m.alloc_array::<Field<Untyped>>(REGION / 8).unwrap()),
        1..250 => Gc::erase(m.alloc(OneWord).unwrap()),
        250..320 => Gc::erase(m.alloc_array::<Field<Untyped>>(rng.usize(..20)).unwrap()),
        _ => Gc::erase(m.alloc(TripleInit { edges: [None; 3] }).unwrap()),
    }));
    for slot in objects.iter().flat_map(|&object| slots(object)) {
        if rng.u8(..4) != 0 {
            slot.set(m, rng.choice(&objects).copied());
        }
    }
    (0..4).for_each(|_| roots.push(m, *rng.choice(&objects).unwrap()));
}

/// Every edge, sorted, and every object's distance from `starts`. It goes on only to objects that `pass`.
fn traverse<'m>(
    m: &'m Mutator,
    starts: impl Iterator<Item = Any<'m>>,
    pass: impl Fn(ObjectRef) -> bool,
) -> (Vec<Arc>, HashMap<ObjectRef, usize>) {
    let (mut arcs, mut distances, mut queue) = (Vec::new(), HashMap::new(), VecDeque::new());
    for start in starts {
        arcs.push((None, 0, Gc::to_raw(start)));
        queue.push_back((start, 0));
    }
    while let Some((object, distance)) = queue.pop_front() {
        let raw = Gc::to_raw(object);
        if !pass(raw) || distances.contains_key(&raw) {
            continue;
        }
        distances.insert(raw, distance);
        for (index, target) in
            slots(object).iter().enumerate().filter_map(|(index, slot)| Some((index, slot.get(m)?)))
        {
            arcs.push((Some(raw), index, Gc::to_raw(target)));
            queue.push_back((target, distance + 1));
        }
    }
    arcs.sort_unstable();
    (arcs, distances)
}

fn all<'m>(m: &'m Mutator, roots: &RootStack<Untyped>) -> impl Iterator<Item = Any<'m>> {
    (0..roots.len()).map(|index| roots.get(m, index).unwrap())
}

fn arc_of(edge: &coppice_gc::inspect::Edge<'_>) -> Arc {
    let position = edge.field.map_or(0, |field| field.element().unwrap_or(field.number()));
    (edge.source.map(|source| source.to_raw()), position, edge.target.to_raw())
}

/// Runs `check` on graphs of young and old objects, after each kind of collection.
fn each_graph(seeds: u64, check: impl Fn(&mut Mutator, &RootStack<Untyped>, &mut Rng)) {
    for seed in 0..seeds {
        with_heap(serial(), |_, m| {
            let (mut rng, mut roots) = (Rng::with_seed(seed), RootStack::new(m));
            for kind in KINDS {
                println!("seed {seed}, before {kind:?}");
                grow(m, &mut rng, &mut roots);
                check(m, &roots, &mut rng);
                m.collect(kind);
            }
        });
    }
}

#[test]
fn any_queue_gives_the_edges_of_an_independent_traversal() {
    each_graph(24, |m, roots, _| {
        for (slots, one_in) in [(2, usize::MAX), (2, 5), (0, usize::MAX), (1, 7), (usize::MAX, usize::MAX)] {
            let pass = |object: ObjectRef| !(object.to_word() / 8).is_multiple_of(one_in);
            let (expected, distances) = traverse(m, all(m, roots), pass);
            let (mut arcs, mut followed) = (Vec::new(), HashSet::new());
            m.walk(WalkOptions::default().queue_slots(slots), |edge| {
                let target = edge.target.to_raw();
                arcs.push(arc_of(edge));
                assert_eq!(edge.seen, followed.contains(&target));
                followed.extend(pass(target).then_some(target));
                if pass(target) { Visit::Follow } else { Visit::Skip }
            })
            .unwrap();
            let depths = arcs.iter().map(|(source, ..)| source.map(|source| distances[&source]));
            assert!(depths.is_sorted(), "a queue of {slots} is not breadth first");
            arcs.sort_unstable();
            assert!(arcs == expected, "a queue of {slots} gives {} edges of {}", arcs.len(), expected.len());
        }
    });
}

#[test]
fn a_walk_from_one_object_reports_only_what_that_reaches() {
    each_graph(8, |m, roots, rng| {
        let start = m.root(roots.get(m, rng.usize(..roots.len())).unwrap());
        let (mut expected, _) = traverse(m, [start.get(m)].into_iter(), |_| true);
        let (_, _, first) = expected.remove(0);
        let mut arcs = Vec::new();
        m.walk_from(&start, WalkOptions::default().queue_slots(2), |edge| {
            assert!(edge.seen || edge.target.to_raw() != first);
            arcs.push(arc_of(edge));
            Visit::Follow
        })
        .unwrap();
        arcs.sort_unstable();
        assert!(arcs == expected);
    });
}

#[test]
fn stop_ends_the_walk_at_once() {
    each_graph(4, |m, _, rng| {
        let (last, mut count) = (rng.u64(1..=edge_count(m, 2)), 0);
        m.walk(WalkOptions::default(), |_| {
            count += 1;
            if count == last { Visit::Stop } else { Visit::Follow }
        })
        .unwrap();
        assert_eq!(count, last);
    });
}

#[test]
fn chains_are_shortest_and_the_census_is_exact() {
    each_graph(8, |m, roots, rng| {
        let (arcs, distances) = traverse(m, all(m, roots), |_| true);
        assert_eq!(m.census().unwrap().objects, distances.len());
        for _ in 0..10 {
            let (_, _, object) = *rng.choice(&arcs).unwrap();
            // SAFETY: this is the only thread, and inspecting moves nothing.
            let suspect = m.weak_root(unsafe { Any::from_raw(object) });
            assert_eq!(m.why_alive(&suspect).unwrap().unwrap().links.len(), distances[&object] + 1);
        }
    });
}
