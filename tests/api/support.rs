//! Heaps, objects and checks that the other modules share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use coppice_gc::CollectionKind::{self, Full, Mark, Partial, Scavenge};
use coppice_gc::{Config, Field, Gc, Heap, Mutator, Trace};

pub const KINDS: [CollectionKind; 4] = [Scavenge, Mark, Partial, Full];
/// Any array of this many words is large.
pub const LARGE: usize = 3000;

pub fn config() -> Config {
    Config::default().ignore_env().verify(true).max_heap(16 << 20).region_size(32 << 10).threads(2)
}

pub fn heap() -> Heap {
    Heap::new(config()).unwrap()
}

pub fn collect_every_way(m: &mut Mutator) {
    KINDS.into_iter().for_each(|kind| m.collect(kind));
}

/// Has each kind of collection, promotion in place among them, meet what `step` has just left behind.
pub fn before_each_collection(mut step: impl FnMut(&mut Mutator)) {
    // Only stress can force a promotion in place. It goes through its kinds in fewer steps than this.
    let heap = Heap::new(config().stress(1)).unwrap();
    heap.enter(|m| {
        for _ in 0..12 {
            step(m);
            m.safepoint();
        }
        for kind in KINDS {
            step(m);
            m.collect(kind);
        }
        step(m);
    });
    assert_ne!(heap.stats().scavenger.promoted_in_place_bytes, 0);
}

/// Checks objects from `make` after every kind of collection, which meets them both new and old.
pub fn survives<T: ?Sized>(make: impl Fn(&Mutator) -> Gc<'_, T>, check: impl Fn(&Mutator, Gc<'_, T>)) {
    let mut roots = Vec::new();
    before_each_collection(|m| {
        // Garbage, so that compaction has somewhere to slide to.
        make(m);
        roots.push(m.root(make(m)));
        roots.iter().for_each(|root| check(m, root.get(m)));
    });
}

pub fn text<'m>(m: &'m Mutator, text: &str) -> Option<Gc<'m, str>> {
    Some(m.alloc_str(text).unwrap())
}

pub fn read<'m>(m: &'m Mutator, field: &Field<str>) -> &'m str {
    Gc::to_ref(field.get(m).unwrap())
}

pub fn address<T: ?Sized>(object: Gc<'_, T>) -> usize {
    Gc::to_raw(object).to_word()
}

#[track_caller]
pub fn assert_panics<R>(expected: &str, body: impl FnOnce() -> R) {
    let Err(payload) = catch_unwind(AssertUnwindSafe(body)) else { panic!("no panic about {expected:?}") };
    let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
    assert!(message.is_some_and(|message| message.contains(expected)), "{message:?} lacks {expected:?}");
}

/// Counts the drops of its tokens.
#[derive(Clone, Default)]
pub struct Drops(Arc<AtomicUsize>);

impl Drops {
    pub fn token(&self) -> Box<Token> {
        Box::new(Token(self.clone()))
    }

    pub fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

pub struct Token(Drops);

impl Drop for Token {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Ordering::Relaxed);
    }
}

/// Has both a slot and a value to drop.
#[derive(Trace)]
pub struct Owner {
    pub name: Field<str>,
    pub token: Box<Token>,
}
