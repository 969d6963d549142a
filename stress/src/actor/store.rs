//! Operations that store to slots.

use std::ops::Range;

use coppice_gc::raw::RawMutator;

use super::Actor;
use crate::heap::{Cx, Obj, Val};
use crate::id::{Kind, Word};
use crate::model::Fact;
use crate::plan::{one_in, scaled};

impl Actor<'_> {
    /// The object is raced, or this actor writes it.
    pub(super) fn set<'m>(&mut self, object: Obj<'m>, index: usize, value: Val<'m>) {
        let (id, value) = (object.id, value.fit_for(object.kind()));
        if !id.is_raced() {
            let expected = std::mem::replace(&mut self.shadow(id).slots[index], value.word());
            if one_in(&mut self.rng, 4) {
                assert_eq!(
                    object.exchange(index, value).map(Val::word),
                    Some(expected),
                    "slot {index} of {id:?}"
                );
            } else {
                object.set(index, value);
            }
        } else if index >= object.slot_count() / 2 {
            object.set(index, value);
            self.shard.stores.insert((id, index), value.word());
        } else if let Some(old) = object.exchange(index, value) {
            self.shard.facts.push(Fact::Exchanged { id, index, old: old.word(), new: value.word() });
        }
    }

    pub(super) fn store_anywhere<'m>(&mut self, object: Obj<'m>, value: Val<'m>) {
        let index = self.rng.usize(..object.slot_count());
        self.set(object, index, value);
    }

    pub(super) fn store_somewhere<'m>(&mut self, cx: Cx<'m>, value: impl FnOnce(&mut Self, Kind) -> Val<'m>) {
        let open =
            |actor: &Self, it: Obj<'_>| (actor.writes(it.id) || it.id.is_raced()) && it.slot_count() != 0;
        if let Some(object) = self.find(cx, open) {
            let value = value(self, object.kind());
            self.store_anywhere(object, value);
        }
    }

    pub(super) fn store(&mut self, m: &mut RawMutator) {
        let cx = Cx::new(m);
        self.store_somewhere(cx, |actor, kind| actor.pick_value(cx, kind));
    }

    /// Stores to what other threads are likely to be storing to.
    pub(super) fn race(&mut self, m: &mut RawMutator) {
        let cx = Cx::new(m);
        let board = self.board(cx);
        let index = self.rng.usize(..board.slot_count());
        let object = board.get(index).object().filter(|it| it.id.is_raced()).unwrap_or(board);
        for _ in 0..self.rng.usize(1..4) {
            let value = self.pick_value(cx, object.kind());
            self.store_anywhere(object, value);
        }
    }

    fn part_of(&mut self, slots: Range<usize>) -> Range<usize> {
        let count = 1 + scaled(&mut self.rng, slots.len().min(2000) - 1);
        let first = self.rng.usize(slots.start..=slots.end - count);
        self.spend(count / 100);
        first..first + count
    }

    fn fill_part<'m>(&mut self, object: Obj<'m>, range: Range<usize>, value: Val<'m>) {
        object.fill(range.clone(), value);
        if object.id.is_raced() {
            self.shard.stores.extend(range.map(|index| ((object.id, index), value.word())));
        } else {
            self.shadow(object.id).slots[range].fill(value.word());
        }
    }

    pub(super) fn fill(&mut self, m: &mut RawMutator) {
        let cx = Cx::new(m);
        let open = |actor: &Self, it: Obj<'_>| {
            it.kind().is_slot_array() && it.slot_count() != 0 && (actor.writes(it.id) || it.id.is_raced())
        };
        let Some(object) = self.find(cx, open) else { return };
        let first = if object.id.is_raced() { object.slot_count() / 2 } else { 0 };
        let (range, value) = (self.part_of(first..object.slot_count()), self.pick_value(cx, object.kind()));
        self.fill_part(object, range, value);
    }

    pub(super) fn copy(&mut self, m: &mut RawMutator) {
        let cx = Cx::new(m);
        let open = |actor: &Self, it: Obj<'_>| {
            it.kind().is_slot_array() && it.slot_count() != 0 && actor.writes(it.id)
        };
        let Some(target) = self.find(cx, open) else { return };
        let source =
            self.find(cx, |actor, it| open(actor, it) && it.kind() == target.kind()).unwrap_or(target);
        let count = self.part_of(0..source.slot_count().min(target.slot_count())).len();
        let [from, to] = [source, target].map(|array| self.rng.usize(..=array.slot_count() - count));
        target.copy_from(to, source, from, count);
        let words = self.shadow(source.id).slots[from..from + count].to_vec();
        self.shadow(target.id).slots[to..to + count].copy_from_slice(&words);
    }

    /// Moves objects from slot to slot, which hides them from a mark unless the barrier works.
    pub(super) fn shuffle_table(&mut self, m: &mut RawMutator) {
        let table = self.table(Cx::new(m));
        for here in self.part_of(0..table.slot_count()) {
            let there = self.rng.usize(..table.slot_count());
            let (first, second) = (self.load(table, here), self.load(table, there));
            self.set(table, here, second);
            self.set(table, there, first);
        }
    }

    /// Lets scattered objects die, which leaves regions sparse.
    pub(super) fn thin_table(&mut self, m: &mut RawMutator) {
        let (table, spared) = (self.table(Cx::new(m)), self.rng.usize(2..6));
        for index in self.part_of(0..table.slot_count()).filter(|index| index % spared != 0) {
            self.set(table, index, Val::Null);
        }
    }

    /// Lets go of much of this actor's data.
    pub(super) fn shed(&mut self, cx: Cx<'_>) {
        let table = self.table(cx);
        let first = self.rng.usize(..=table.slot_count() / 2);
        self.fill_part(table, first..first + table.slot_count().div_ceil(2), Val::Null);
        self.roots.holds.drain(1..).for_each(|hold| hold.release(cx));
        let board = self.board(cx);
        (0..board.slot_count()).for_each(|index| self.set(board, index, Val::Null));
    }

    pub(super) fn change_vector(&mut self, m: &mut RawMutator) {
        let cx = Cx::new(m);
        let own = |actor: &Self, it: Obj<'_>| it.kind() == Kind::Vector && actor.owns(it.id);
        let (Some(object), Some(safe)) = (self.find(cx, own), cx.safe) else { return };
        let (vector, item, choice) = (object.vector(), self.pick_small(cx), self.rng.u8(..8));
        let (index, count) = (self.rng.usize(..=vector.len()), scaled(&mut self.rng, 200));
        let word = |item: Option<_>| item.map(|item| Word::from(cx.checked(item).id));
        let slots = &mut self.shadow(object.id).slots;
        match choice {
            0 => assert_eq!(word(vector.pop(safe)), slots.pop(), "the top of {:?}", object.id),
            1 => {
                vector.truncate(safe, index);
                slots.truncate(index);
            }
            2..5 => {
                let expected = slots.get_mut(index).map(|slot| std::mem::replace(slot, item.id.into()));
                assert_eq!(
                    word(vector.replace(safe, index, item.gc())),
                    expected,
                    "an item of {:?}",
                    object.id
                );
            }
            _ => slots.extend(
                (0..count).map_while(|_| vector.push(safe, item.gc()).ok()).map(|()| Word::from(item.id)),
            ),
        }
    }
}
