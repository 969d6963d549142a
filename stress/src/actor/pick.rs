//! Finding objects by short random walks, and checking each step against the model.

use super::Actor;
use crate::heap::{Cx, Obj, Val};
use crate::id::{Id, Kind};
use crate::plan::{one_in, one_of, scaled};

impl Actor<'_> {
    pub(super) fn table<'m>(&self, cx: Cx<'m>) -> Obj<'m> {
        self.roots.holds[0].get(cx)
    }

    pub(super) fn board<'m>(&mut self, cx: Cx<'m>) -> Obj<'m> {
        self.stage.boards[self.rng.usize(..self.stage.boards.len())].get(cx)
    }

    pub(super) fn pick<'m>(&mut self, cx: Cx<'m>) -> Obj<'m> {
        let (mut object, least) = match self.rng.u8(..8) {
            0 => (self.board(cx), 1),
            1..4 => (self.table(cx), 1),
            _ => (self.rng.choice(&self.roots.holds).expect("there is a table").get(cx), 0),
        };
        for _ in 0..least + scaled(&mut self.rng, 4) {
            object = self.step(object).unwrap_or(object);
        }
        self.past[self.rng.usize(..self.past.len())] = object.raw().to_word();
        object
    }

    /// An object that is `wanted`, if a few tries find one.
    pub(super) fn find<'m>(
        &mut self,
        cx: Cx<'m>,
        wanted: impl Fn(&Self, Obj<'m>) -> bool,
    ) -> Option<Obj<'m>> {
        (0..8).find_map(|_| Some(self.pick(cx)).filter(|&object| wanted(self, object)))
    }

    /// An object that is not the table, if one is found. References to the table would keep old ones alive.
    pub(super) fn pick_small<'m>(&mut self, cx: Cx<'m>) -> Obj<'m> {
        self.find(cx, |actor, object| object.id != actor.roots.holds[0].id).unwrap_or_else(|| self.board(cx))
    }

    pub(super) fn pick_value<'m>(&mut self, cx: Cx<'m>, kind: Kind) -> Val<'m> {
        match self.rng.u8(..8) {
            0 | 1 => Val::Null,
            2 => Val::Immediate(self.rng.u16(..)).fit_for(kind),
            _ => Val::Object(self.pick_small(cx)),
        }
    }

    fn step<'m>(&mut self, from: Obj<'m>) -> Option<Obj<'m>> {
        match from.kind() {
            Kind::Weak | Kind::Soft => self.read_referent(from),
            Kind::Ephemeron => {
                let (key, value) = (self.read_referent(from)?, from.ephemeron_value());
                assert!(value.is_some(), "{:?} has its key, but no value", from.id);
                if self.owns(from.id) {
                    assert_eq!(
                        value.map(|it| it.id),
                        self.shadow(from.id).value,
                        "the value of {:?}",
                        from.id
                    );
                }
                one_of(&mut self.rng, &[Some(key), value])
            }
            Kind::Map if one_in(&mut self.rng, 8) => {
                let (key, value) = self.rng.choice(from.map_entries())?;
                Some(one_of(&mut self.rng, &[key, value]))
            }
            _ => {
                let index = self.rng.choice(0..from.slot_count())?;
                self.load(from, index).object()
            }
        }
    }

    pub(super) fn load<'m>(&mut self, from: Obj<'m>, index: usize) -> Val<'m> {
        let value = from.get(index);
        if self.owns(from.id) && !from.id.is_raced() {
            assert_eq!(value.word(), self.shadow(from.id).slots[index], "slot {index} of {:?}", from.id);
        }
        value
    }

    /// A cleared reference stays in the model as it was, for the next check to judge.
    pub(super) fn read_referent<'m>(&mut self, reference: Obj<'m>) -> Option<Obj<'m>> {
        let (id, referent) = (reference.id, reference.referent());
        if self.owns(id) {
            let expected = self.shadow(id).referent;
            match referent {
                Some(referent) => assert_eq!(Some(referent.id), expected, "the referent of {id:?}"),
                None => self.assert_may_be_gone(expected, id),
            }
        }
        referent
    }

    pub(super) fn assert_may_be_gone(&self, referent: Option<Id>, reference: impl std::fmt::Debug) {
        assert!(
            !referent.is_some_and(|it| self.roots.hold(it)),
            "{reference:?} has lost rooted {referent:?}"
        );
    }
}
