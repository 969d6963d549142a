//! Operations on whatever acts when an object dies.

use std::time::Duration;

use coppice_gc::Gc;
use coppice_gc::raw::RawMutator;

use super::Actor;
use crate::heap::{Cx, Obj, WeakHold};
use crate::id::Kind;
use crate::model::Fact;
use crate::plan::{one_in, scaled};

impl Actor<'_> {
    pub(super) fn use_weak_root(&mut self, m: &mut RawMutator) {
        let (cx, index) = (Cx::new(m), self.rng.usize(..32));
        if let Some(weak) = self.roots.weak.get(index) {
            match weak.get(cx) {
                Some(object) if self.rng.bool() => return self.add_hold(object),
                Some(_) => {}
                None => self.assert_may_be_gone(Some(weak.id), "a weak root"),
            }
            self.roots.weak.swap_remove(index);
        }
        let object = self.pick_small(cx);
        self.roots.weak.push(WeakHold::new(object));
    }

    pub(super) fn use_reference(&mut self, m: &mut RawMutator) {
        let cx = Cx::new(m);
        let own = |actor: &Self, it: Obj<'_>| {
            actor.owns(it.id) && (it.kind().is_reference() || it.kind() == Kind::Ephemeron)
        };
        let Some(object) = self.find(cx, own) else { return };
        let (id, expected) = (object.id, self.shadow(object.id).referent);
        if object.kind() == Kind::Ephemeron {
            let value = self.pick_small(cx);
            if object.set_ephemeron_value(value) {
                assert!(
                    self.shadow(id).value.replace(value.id).is_some(),
                    "{id:?} was cleared, and is not now"
                );
            } else {
                self.assert_may_be_gone(expected, id);
            }
        } else if expected.is_some() && one_in(&mut self.rng, 8) {
            object.clear();
            self.shadow(id).referent = None;
        } else if object.kind() == Kind::Phantom {
            assert!(object.referent().is_none(), "{id:?} gave its referent back");
            self.assert_may_be_gone(expected.filter(|_| object.is_cleared()), id);
        } else if let Some(referent) = self.read_referent(object) {
            self.add_hold(referent);
        }
    }

    /// Any actor uses any map, but only with keys that it made.
    pub(super) fn use_map(&mut self, m: &mut RawMutator) {
        let cx = Cx::new(m);
        let Some(map) = self.find(cx, |_, it| it.kind() == Kind::Map) else { return };
        for _ in 0..=scaled(&mut self.rng, 16) {
            let Some(key) = self.find(cx, |actor, it| actor.owns(it.id)) else { return };
            let (entry, value) = ((map.id, key.id), self.pick_small(cx));
            let entries = &mut self.shard.entries;
            let (found, expected) = match self.rng.u8(..8) {
                0 => (map.map_remove(key), entries.remove(&entry)),
                1..5 if let Ok(old) = map.map_insert(key, value) => (old, entries.insert(entry, value.id)),
                _ => (map.map_get(key), entries.get(&entry).copied()),
            };
            assert_eq!(found.map(|it| it.id), expected, "the value of {entry:?}");
        }
    }

    pub(super) fn poll_queue(&mut self, m: &mut RawMutator) {
        let queue = self.rng.choice(&self.stage.queues).expect("there is a queue");
        if one_in(&mut self.rng, 8) {
            self.shard.polled.extend(queue.wait_for_queue(m, Duration::from_micros(100)));
        } else {
            let queue = queue.get(Cx::new(m));
            self.shard.polled.extend(std::iter::from_fn(|| queue.poll()).take(self.rng.usize(1..50)));
        }
    }

    pub(super) fn intern(&mut self, m: &mut RawMutator) {
        let Some(m) = Cx::new(m).safe else { return };
        let text = format!("symbol {}", scaled(&mut self.rng, 200));
        let Ok(symbol) = self.stage.symbols.intern(m, &text) else { return };
        assert_eq!(*symbol, *text);
        let held = &mut self.roots.symbols;
        match held.iter().position(|(known, _)| *known == text) {
            Some(index) => {
                assert!(Gc::ptr_eq(held.swap_remove(index).1.get(m), symbol), "{text} has two objects")
            }
            None if held.len() < 8 && self.rng.bool() => held.push((text, m.root(symbol))),
            None => {}
        }
    }

    pub(super) fn add_finalizer(&mut self, m: &mut RawMutator) {
        let object = self.pick(Cx::new(m));
        object.add_finalizer(self.stage.ledger);
        self.shard.facts.push(Fact::Finalizer(object.id));
    }

    pub(super) fn run_finalizers(&mut self, m: &mut RawMutator) {
        m.run_finalizers();
    }

    pub(super) fn use_synchronizers(&mut self, m: &mut RawMutator) {
        let cx = Cx::new(m);
        if let Some(object) = self.find(cx, |actor, it| actor.owns(it.id))
            && !std::mem::replace(&mut self.shadow(object.id).synchronizer, true)
        {
            object.register_synchronizer();
        }
        // The list has dead objects too, which the model may have forgotten, so none is kept.
        let listed = cx.synchronizers();
        for id in self.roots.strong().map(|hold| hold.id).filter(|&id| self.owns(id)) {
            assert_eq!(
                listed.contains(&id),
                self.shard.objects[&id].synchronizer,
                "whether {id:?} is listed"
            );
        }
    }
}
