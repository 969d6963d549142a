//! Operations on roots and identities.

use std::hint::black_box;

use coppice_gc::raw::RawMutator;
use fastrand::Rng;

use super::{Actor, Roots};
use crate::heap::{Cx, Hold, Noise, Obj, Val, safe};
use crate::model::Fact;
use crate::plan::scaled;

const HOLDS: usize = 16;

impl Roots {
    /// Takes a root, in the place of another if there are enough.
    pub fn adopt(&mut self, cx: Cx<'_>, hold: Hold, rng: &mut Rng) {
        self.holds.push(hold);
        if self.holds.len() > HOLDS {
            self.holds.swap_remove(rng.usize(1..HOLDS)).release(cx);
        }
    }
}

impl Actor<'_> {
    pub(super) fn add_hold(&mut self, object: Obj<'_>) {
        match self.roots.holds.get_mut(self.rng.usize(1..HOLDS)) {
            Some(hold) => hold.set(object, &mut self.rng),
            None => self.roots.holds.push(Hold::new(object, &mut self.rng)),
        }
    }

    pub(super) fn hold(&mut self, m: &mut RawMutator) {
        let object = self.pick_small(Cx::new(m));
        self.add_hold(object);
    }

    /// Takes an object out of the table, so that the caller may have the only reference to it.
    fn extract<'m>(&mut self, cx: Cx<'m>) -> Obj<'m> {
        let table = self.table(cx);
        let index = self.rng.usize(..table.slot_count());
        let object = self.load(table, index).object();
        self.set(table, index, Val::Null);
        object.unwrap_or_else(|| self.pick_small(cx))
    }

    pub(super) fn root_in_scope(&mut self, m: &mut RawMutator) {
        let Some(m) = safe(m) else { return };
        m.scope(|m, scope| {
            let (var, cx) = (scope.var(m), Cx::new(m.as_raw_mut()));
            let objects: Vec<_> = (0..=scaled(&mut self.rng, 30)).map(|_| self.extract(cx)).collect();
            let locals: Vec<_> = objects[1..].iter().map(|it| (it.id, scope.root(it.gc()))).collect();
            var.set(cx.safe.expect("as above"), Some(objects[0].gc()));
            let first = objects[0].id;

            self.operate(m.as_raw_mut(), 100);

            let cx = Cx::new(m.as_raw_mut());
            let m = cx.safe.expect("as above");
            let rooted = locals.iter().map(|&(id, local)| (id, local.get(m)));
            for (id, object) in rooted.chain([(first, var.get(m).expect("it was set"))]) {
                self.store_anywhere(self.table(cx), Val::Object(cx.checked(object).expect(id)));
            }
        });
    }

    pub(super) fn root_on_native_stack(&mut self, m: &mut RawMutator) {
        // SAFETY: the body stays on this stack, where `black_box` keeps the object's address.
        unsafe {
            m.with_native_stack(|m| {
                let object = self.extract(Cx::new(m));
                let (id, mut raw) = (object.id, object.raw());
                black_box(&mut raw);
                self.operate(m, 100);
                let object = Cx::new(m).object(*black_box(&mut raw)).expect(id);
                self.store_anywhere(self.table(object.cx), Val::Object(object));
            });
        }
    }

    pub(super) fn scribble(&mut self, m: &mut RawMutator) {
        let noise = self.noise.get_or_insert_with(|| Noise::new(m, &self.stage.layouts));
        let word = self.past[self.rng.usize(..self.past.len())] + scaled(&mut self.rng, 1 << 18);
        noise.scribble(m, word, &mut self.rng);
    }

    pub(super) fn hash(&mut self, m: &mut RawMutator) {
        let object = self.pick(Cx::new(m));
        self.shard.facts.push(Fact::Hashed(object.id, object.hash()));
    }
}
