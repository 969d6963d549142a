//! A seeded random graph in the heap, and a plain model that gets the same changes.

use std::collections::{HashMap, HashSet};

use coppice_gc::{AllocError, Field, Gc, GcVec, Mutator, RootStack, Trace, Untyped};
use fastrand::Rng;

use super::REGION;

const ROOTS: usize = 256;

type Edge = Field<Untyped>;
type Any<'m> = Gc<'m, Untyped>;

#[derive(Trace)]
struct Record {
    id: usize,
    edges: [Edge; 3],
}

/// Its slots depend on its variant, so it is traced by a callback.
#[derive(Trace)]
enum Choice {
    Leaf(usize),
    Pair { edges: [Edge; 2], id: usize },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Record,
    Leaf,
    Pair,
    Array,
    Vector,
    Text,
    Numbers(usize),
}

/// An object of the model. Its index is its id, from which its contents follow.
struct Shadow {
    kind: Kind,
    edges: Vec<Option<usize>>,
    hash: Option<u64>,
}

pub struct Graph {
    rng: Rng,
    roots: RootStack<Untyped>,
    root_ids: Vec<usize>,
    model: Vec<Shadow>,
}

fn text(id: usize) -> String {
    format!("é{id}").repeat(id % 7)
}

fn numbers(id: usize, len: usize) -> Vec<usize> {
    (id..id + len).collect()
}

/// Empty for a vector, which hides its slots.
fn fields(object: Any<'_>) -> &[Edge] {
    if let Some(record) = object.downcast::<Record>() {
        &Gc::to_ref(record).edges
    } else if let Some(Choice::Pair { edges, .. }) = object.downcast().map(Gc::to_ref) {
        edges
    } else {
        object.downcast::<[Edge]>().map_or(&[], Gc::to_ref)
    }
}

fn edge<'m>(m: &'m Mutator, object: Any<'m>, index: usize) -> Option<Any<'m>> {
    match object.downcast::<GcVec<Untyped>>() {
        Some(vector) => vector.get(m, index),
        None => fields(object)[index].get(m),
    }
}

impl Graph {
    /// Passes no safepoint, so all of it is young.
    pub fn new(m: &Mutator, seed: u64) -> Self {
        let (rng, roots) = (Rng::with_seed(seed), RootStack::new(m));
        let mut graph = Self { rng, roots, root_ids: Vec::new(), model: Vec::new() };
        for _ in 0..ROOTS {
            let (id, object) = graph.create(m).unwrap();
            graph.roots.push(m, object);
            graph.root_ids.push(id);
        }
        graph
    }

    /// Makes random changes, with a safepoint after each.
    pub fn mutate(&mut self, m: &mut Mutator, steps: usize) {
        for _ in 0..steps {
            m.retry(|m| self.step(m)).unwrap();
            m.safepoint();
        }
    }

    /// Makes random changes, and passes no safepoint.
    pub fn mutate_in_place(&mut self, m: &Mutator, steps: usize) {
        (0..steps).for_each(|_| self.step(m).unwrap());
    }

    /// The end of a short random walk from a root.
    fn pick<'m>(&mut self, m: &'m Mutator) -> Option<(usize, Any<'m>)> {
        let root = self.rng.choice(0..self.root_ids.len())?;
        let (mut id, mut object) = (self.root_ids[root], self.roots.get(m, root).unwrap());
        for _ in 0..self.rng.usize(..8) {
            let edges = &self.model[id].edges;
            if let Some(index) = self.rng.choice(0..edges.len())
                && let Some(next) = edges[index]
            {
                (id, object) = (next, edge(m, object, index).expect("the model has this edge"));
            }
        }
        Some((id, object))
    }

    fn create<'m>(&mut self, m: &'m Mutator) -> Result<(usize, Any<'m>), AllocError> {
        let large = REGION / 16 + self.rng.usize(..REGION / 8);
        let (kind, len) = match self.rng.usize(..1000) {
            0 => (Kind::Array, large),
            1..3 => (Kind::Numbers(large), 0),
            // Long enough for workers to split.
            3..10 => (Kind::Array, self.rng.usize(130..900)),
            10..20 => (Kind::Numbers(self.rng.usize(..REGION / 16)), 0),
            20..150 => (Kind::Array, self.rng.usize(..12)),
            150..220 => (Kind::Vector, 0),
            220..280 => (Kind::Text, 0),
            280..320 => (Kind::Numbers(self.rng.usize(..40)), 0),
            320..370 => (Kind::Leaf, 0),
            370..550 => (Kind::Pair, 2),
            _ => (Kind::Record, 3),
        };
        let id = self.model.len();
        let pick = |index| (index < 4 || index % 16 == 0).then(|| self.pick(m)).flatten().unzip();
        let (edges, to): (Vec<_>, Vec<_>) = (0..len).map(pick).unzip();
        let object = match kind {
            Kind::Record => Gc::erase(m.alloc(RecordInit { id, edges: [to[0], to[1], to[2]] })?),
            Kind::Leaf => Gc::erase(m.alloc(ChoiceInit::Leaf(id))?),
            Kind::Pair => Gc::erase(m.alloc(ChoiceInit::Pair { edges: [to[0], to[1]], id })?),
            Kind::Array => Gc::erase(m.alloc_array_from_fn(len, |index| Ok(to[index]))?),
            Kind::Vector => Gc::erase(GcVec::<Untyped>::new(m)?),
            Kind::Text => Gc::erase(m.alloc_str(&text(id))?),
            Kind::Numbers(len) => Gc::erase(m.alloc_slice(&numbers(id, len))?),
        };
        self.model.push(Shadow { kind, edges, hash: None });
        Ok((id, object))
    }

    /// If it fails, the heap and the model still agree.
    fn step(&mut self, m: &Mutator) -> Result<(), AllocError> {
        let (value_id, value) = if self.rng.u8(..4) == 0 { self.pick(m).unwrap() } else { self.create(m)? };
        let (holder_id, holder) = self.pick(m).unwrap();
        let (rng, shadow) = (&mut self.rng, &mut self.model[holder_id]);
        let (fields, action) = (fields(holder), rng.u8(..32));
        if action < 3 {
            let hash = m.identity_hash(holder);
            assert_eq!(*shadow.hash.get_or_insert(hash), hash, "the hash of {holder_id} has changed");
        } else if let Some(vector) = holder.downcast::<GcVec<Untyped>>() {
            if action < 8 {
                assert_eq!(vector.pop(m).is_some(), shadow.edges.pop().is_some());
            } else {
                vector.push(m, value)?;
                shadow.edges.push(Some(value_id));
            }
        } else if fields.is_empty() || action == 3 {
            let root = rng.usize(..ROOTS);
            if !self.model[value_id].edges.is_empty() {
                self.roots.set(m, root, value);
                self.root_ids[root] = value_id;
            }
        } else {
            let len = rng.usize(1..=fields.len());
            let [from, to] = [(); 2].map(|()| rng.usize(..=fields.len() - len));
            let (value_id, value) = (rng.u8(..16) != 0).then_some((value_id, value)).unzip();
            if action == 4 {
                Field::fill(m, &fields[to..to + len], value);
                shadow.edges[to..to + len].fill(value_id);
            } else if action < 7 {
                Field::copy(m, &fields[from..from + len], &fields[to..to + len]);
                shadow.edges.copy_within(from..from + len, to);
            } else {
                let index = rng.usize(..fields.len());
                fields[index].set(m, value);
                shadow.edges[index] = value_id;
            }
        }
        Ok(())
    }

    /// Asserts that the heap's graph is the model's, with one object for each id and one id for each
    /// object. Returns how many are reachable.
    #[track_caller]
    pub fn check(&self, m: &Mutator) -> usize {
        let (mut objects, mut addresses) = (HashMap::new(), HashSet::new());
        let root = |(index, &id)| (id, self.roots.get(m, index).unwrap());
        let mut pending: Vec<_> = self.root_ids.iter().enumerate().map(root).collect();
        while let Some((id, object)) = pending.pop() {
            if let Some(known) = objects.insert(id, object) {
                assert!(Gc::ptr_eq(known, object), "{id} is both {known:?} and {object:?}");
                continue;
            }
            assert!(addresses.insert(Gc::to_raw(object)), "{id} shares {object:?} with another");
            let Shadow { kind, ref edges, hash } = self.model[id];
            let choice = object.downcast::<Choice>().map(Gc::to_ref);
            let same = match kind {
                Kind::Record => object.downcast::<Record>().is_some_and(|record| record.id == id),
                Kind::Leaf => matches!(choice, Some(&Choice::Leaf(found)) if found == id),
                Kind::Pair => matches!(choice, Some(&Choice::Pair { id: found, .. }) if found == id),
                Kind::Array => object.downcast::<[Edge]>().is_some_and(|array| array.len() == edges.len()),
                Kind::Vector => object.downcast::<GcVec<Untyped>>().is_some_and(|it| it.len() == edges.len()),
                Kind::Text => object.downcast::<str>().is_some_and(|found| *found == text(id)),
                Kind::Numbers(len) => object.downcast::<[usize]>().is_some_and(|it| *it == numbers(id, len)),
            };
            assert!(same, "{object:?} is not {kind:?} {id}");
            assert!(hash.is_none_or(|hash| hash == m.identity_hash(object)), "the hash of {id} has changed");
            for (index, &expected) in edges.iter().enumerate() {
                let found = edge(m, object, index);
                assert_eq!(found.is_some(), expected.is_some(), "edge {index} of {id}");
                pending.extend(expected.zip(found));
            }
        }
        objects.len()
    }
}
