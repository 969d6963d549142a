//! One thread of the small host: random operations on its own objects, and on a model of them.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

use coppice_host::stats::CollectionKind;
use coppice_host::{Allocation, Barrier, Heap, Mutator, Reference, Request};
use fastrand::Rng;

use super::objects::{Object, TYPES, Type, size_of_object, unloadable_type, word_of};
use super::runtime::{Root, Runtime, Thread};
use crate::plan::{one_in, one_of};

/// Of each kind that is not the table. The first root holds that.
const ROOTS: usize = 12;
/// No object.
const NULL: u32 = 0;

struct Node {
    type_word: usize,
    decoy: Option<usize>,
    edges: Vec<u32>,
}

pub struct Actor<'a> {
    heap: &'a Heap,
    runtime: &'a Runtime,
    thread: &'a Thread,
    mutator: Mutator,
    barrier: Barrier,
    rng: Rng,
    region_size: usize,
    /// One in so many objects may be as large as two regions. When those are common, they are packed.
    big_one_in: usize,
    unmovable_one_in: usize,
    last_id: u32,
    nodes: HashMap<u32, Node>,
    // What `Held` should have, unless it has been cleared.
    weak: [u32; ROOTS],
    ephemerons: [[u32; 2]; ROOTS],
    finalizable: HashSet<u32>,
    loader: (usize, u32),
    pub counts: HashMap<&'static str, u64>,
}

impl<'a> Actor<'a> {
    pub const COUNTED: [&'static str; 5] =
        ["finalizers", "weak references cleared", "types unloaded", "holds", "exact checks"];

    /// The thread must be running.
    pub fn new(heap: &'a Heap, runtime: &'a Runtime, index: usize, mut rng: Rng, table: usize) -> Self {
        let (thread, barrier) = (&runtime.threads[index], heap.barrier());
        let mut held = thread.held();
        (held.roots, held.weak, held.ephemerons) = (vec![None; ROOTS], vec![None; ROOTS], vec![None; ROOTS]);
        drop(held);
        let (last_id, nodes, weak, ephemerons, finalizable, loader, counts) = Default::default();
        let (mutator, region_size) = (heap.mutator(), 1 << barrier.region_shift);
        let mut actor = Self {
            heap,
            runtime,
            thread,
            mutator,
            barrier,
            big_one_in: one_of(&mut rng, &[1000, 1000, 20]),
            unmovable_one_in: one_of(&mut rng, &[100, 100, 4]),
            rng,
            region_size,
            last_id,
            nodes,
            weak,
            ephemerons,
            finalizable,
            loader,
            counts,
        };
        let table = std::iter::repeat_with(|| actor.allocate(&TYPES[4], table)).flatten().next();
        thread.held().roots[0] = table.map(|object| Root { object, interior: None, is_pinned: false });
        actor
    }

    fn count(&mut self, name: &'static str) {
        *self.counts.entry(name).or_default() += 1;
    }

    /// It may pause.
    fn allocate(&mut self, of: Type, len: usize) -> Option<Object> {
        let (size, is_unmovable) = (size_of_object(of, len), one_in(&mut self.rng, self.unmovable_one_in));
        let mut held = self.thread.held();
        let reference = if !is_unmovable && held.tlh.len() >= size {
            // SAFETY: the TLH is this thread's.
            unsafe { std::ptr::with_exposed_provenance_mut::<u8>(held.tlh.start).write_bytes(0, size) };
            held.tlh.start += size;
            Reference::new(held.tlh.start - size + size_of::<usize>())?
        } else {
            drop(held);
            let wanted = Allocation { size, has_slots: !of.slots.is_empty(), is_unmovable, is_zeroed: true };
            // SAFETY: the TLH is this thread's, and the type is written next.
            unsafe { self.mutator.allocate(self.thread, wanted) }.ok()?
        };
        self.last_id += 1;
        // SAFETY: it has just been allocated, and is zero.
        let object = unsafe { Object::create(reference, of, len, self.last_id) };
        let (decoy, edges) = (object.decoy().map(|word| word.load(Relaxed)), vec![NULL; object.slots()]);
        self.nodes.insert(self.last_id, Node { type_word: word_of(of), decoy, edges });
        Some(object)
    }

    fn table(&self) -> Object {
        self.thread.held().roots[0].expect("it has a table").object
    }

    fn load(&self, holder: Object, index: usize) -> Option<Object> {
        let found = holder.load(index);
        assert_eq!(
            found.map_or(NULL, Object::id),
            self.nodes[&holder.id()].edges[index],
            "{holder:?} at {index}"
        );
        found
    }

    fn store(&mut self, holder: Object, index: usize, value: Option<Object>) {
        holder.store(index, value, &self.barrier, self.runtime.is_watching.load(Relaxed));
        self.nodes.get_mut(&holder.id()).expect("it is alive").edges[index] = value.map_or(NULL, Object::id);
    }

    /// A slot of the table, or of an object a few steps from it.
    fn pick_slot(&mut self) -> (Object, usize) {
        let mut holder = self.table();
        loop {
            let index = self.rng.usize(..holder.slots());
            match self.load(holder, index) {
                Some(next) if next.slots() != 0 && self.rng.bool() => holder = next,
                _ => return (holder, index),
            }
        }
    }

    /// Often it takes the only reference away, which is what a mark can miss.
    fn pick(&mut self) -> Option<Object> {
        let (holder, index) = self.pick_slot();
        let object = self.load(holder, index);
        if !one_in(&mut self.rng, 4) {
            self.store(holder, index, None);
        }
        object
    }

    fn put(&mut self, value: Option<Object>) {
        let (holder, index) = self.pick_slot();
        self.store(holder, index, value);
    }

    fn put_new(&mut self) {
        let of = &TYPES[one_of(&mut self.rng, &[0, 0, 1, 1, 1, 1, 2, 2, 3, 4, 4, 5, 6, 6])];
        let bytes = if one_in(&mut self.rng, self.big_one_in) { 2 * self.region_size } else { 120 };
        let len = self.rng.usize(..=bytes.checked_div(of.element_size).unwrap_or(0));
        match self.allocate(of, len) {
            // Memory has run out.
            None => (0..self.table().slots()).for_each(|index| self.store(self.table(), index, None)),
            object => self.put(object),
        }
    }

    /// Makes an object of the type that can unload, or a new such type if the last has gone.
    fn put_unloadable(&mut self) {
        let loader = self.thread.held().loader;
        let Some((of, loader)) = loader.or_else(|| Some((unloadable_type(), self.allocate(&TYPES[2], 0)?)))
        else {
            return;
        };
        self.loader = (word_of(of), loader.id());
        let mut held = self.thread.held();
        (held.loader, held.roots[1]) =
            (Some((of, loader)), Some(Root { object: loader, interior: None, is_pinned: false }));
        drop(held);
        let object = self.allocate(of, 0);
        self.put(object);
        self.thread.held().roots[1] = None;
    }

    fn use_root(&mut self) {
        let (index, object) = (self.rng.usize(1..ROOTS), self.pick());
        let root = object.map(|object| Root {
            object,
            interior: self.rng.bool().then(|| self.rng.usize(..object.size())),
            is_pinned: one_in(&mut self.rng, 4),
        });
        let old = std::mem::replace(&mut self.thread.held().roots[index], root);
        self.put(old.map(|root| root.object));
    }

    fn use_weak(&mut self) {
        let (index, [first, second]) = (self.rng.usize(..ROOTS), [self.pick(), self.pick()]);
        let old = std::mem::replace(&mut self.thread.held().weak[index], first);
        let entry =
            std::mem::replace(&mut self.thread.held().ephemerons[index], first.zip(second).map(Into::into));
        assert!(old.is_none_or(|it| it.id() == self.weak[index]));
        assert!(entry.is_none_or(|it| it.map(Object::id) == self.ephemerons[index]));
        self.weak[index] = first.map_or(NULL, Object::id);
        self.ephemerons[index] = first.zip(second).map_or([NULL; 2], |(key, value)| [key.id(), value.id()]);
        for object in [old, entry.map(|[_, value]| value), first] {
            if self.rng.bool() {
                self.put(object);
            }
        }
    }

    /// Registers one, and resurrects some of those that are due.
    fn use_finalizers(&mut self) {
        if let Some(object) = self.pick().filter(|it| self.finalizable.insert(it.id())) {
            self.thread.held().finalizable.push(object);
        }
        let due = std::mem::take(&mut self.thread.held().due);
        for object in due {
            assert!(self.finalizable.remove(&object.id()), "{object:?} was finalized twice");
            self.count("finalizers");
            if self.rng.bool() {
                self.put(Some(object));
            }
        }
    }

    pub fn step(&mut self, requests: u32) {
        self.runtime.poll();
        match self.rng.u32(..1000) {
            _ if self.rng.u32(..requests) == 0 => {
                let (partial, mark) =
                    (Request::Whole(CollectionKind::Partial), Request::Whole(CollectionKind::Mark));
                let (scavenge, start) = (Request::Scavenge(self.rng.u8(..4)), Request::StartMark);
                self.mutator.collect(one_of(
                    &mut self.rng,
                    &[scavenge, scavenge, partial, partial, start, start, mark],
                ));
            }
            ..500 => self.put_new(),
            500..940 => {
                let object = self.pick();
                self.put(object);
            }
            940..980 => self.use_root(),
            980..990 => self.use_weak(),
            _ if one_in(&mut self.rng, 200) => self.put_unloadable(),
            _ => self.use_finalizers(),
        }
    }

    /// Compares all that `from` leads to with the model, and adds it to `seen`.
    fn compare(&self, mut from: Vec<Object>, seen: &mut HashSet<u32>) {
        let held = self.thread.held();
        while !from.is_empty() {
            while let Some(object) = from.pop() {
                if seen.insert(object.id()) {
                    let node = &self.nodes[&object.id()];
                    let decoy = object.decoy().map(|word| word.load(Relaxed));
                    assert_eq!(
                        (word_of(object.of()), object.slots(), decoy),
                        (node.type_word, node.edges.len(), node.decoy)
                    );
                    from.extend((0..object.slots()).filter_map(|index| self.load(object, index)));
                    if object.of().can_unload {
                        assert_eq!(node.type_word, self.loader.0, "the type of {object:?} has been unloaded");
                        from.push(held.loader.expect("an object keeps its loader").1);
                    }
                }
            }
            for (entry, [key, value]) in held.ephemerons.iter().zip(self.ephemerons) {
                if seen.contains(&key) && !seen.contains(&value) {
                    from.push(entry.expect("a live key keeps its entry")[1]);
                }
            }
        }
    }

    /// Checks that nothing is lost. After a full collection, it also checks that nothing else is kept.
    pub fn check(&mut self, is_exact: bool) {
        let due_before = self.thread.held().due.clone().into_iter().map(Object::id).collect::<HashSet<_>>();
        let pauses = self.runtime.pauses.load(Relaxed);
        if is_exact {
            self.mutator.collect(Request::Whole(CollectionKind::Full));
        }
        // Another thread's pause may have found some due first.
        let is_exact = is_exact && self.runtime.pauses.load(Relaxed) == pauses + 1;
        let (mut seen, held) = (HashSet::new(), self.thread.held());
        let (old_due, new_due): (Vec<_>, Vec<_>) =
            held.due.iter().partition(|it| due_before.contains(&it.id()));
        let roots = held.roots.iter().flatten().map(|root| root.object).chain(old_due).collect();
        let (weak, finalizable) = (held.weak.clone(), held.finalizable.clone());
        let (ephemerons, loader) = (held.ephemerons.clone(), held.loader);
        drop(held);
        self.compare(roots, &mut seen);
        assert!(new_due.iter().all(|it| !is_exact || !seen.contains(&it.id())), "a live object is due");
        for (found, id) in weak.iter().zip(&mut self.weak) {
            assert!(
                !is_exact || found.is_none() || seen.contains(id),
                "a weak reference to {id} was not cleared"
            );
            // One that a finalizer has resurrected is alive, although its weak references were cleared.
            if found.is_none() && std::mem::take(id) != NULL {
                *self.counts.entry("weak references cleared").or_default() += 1;
            }
        }
        assert!(
            !is_exact || finalizable.iter().all(|it| seen.contains(&it.id())),
            "a dead object is not due"
        );
        assert_eq!(finalizable.len() + due_before.len() + new_due.len(), self.finalizable.len());
        self.compare(new_due, &mut seen);
        let keys = ephemerons.iter().flatten().map(|&[key, _]| key).chain(loader.map(|it| it.1));
        assert!(
            !is_exact || keys.clone().all(|key| seen.contains(&key.id())),
            "a dead key or loader is kept"
        );
        self.compare(keys.chain(finalizable).chain(weak.into_iter().flatten()).collect(), &mut seen);
        self.nodes.retain(|id, _| seen.contains(id));
        if loader.is_none() && std::mem::take(&mut self.loader).1 != NULL {
            self.count("types unloaded");
        }
        if is_exact {
            self.count("exact checks");
        }
    }

    /// No pause comes while the only thread allocates within a hold.
    pub fn hold(&mut self) {
        if self.mutator.begin_hold(self.region_size, true) {
            let pauses = self.runtime.pauses.load(Relaxed);
            for _ in 0..self.region_size / 64 {
                self.runtime.poll();
                self.allocate(&TYPES[2], 0);
            }
            assert_eq!(self.runtime.pauses.load(Relaxed), pauses, "a pause in a hold");
            self.heap.end_hold();
            self.count("holds");
        }
    }
}
