//! Operations that allocate.

use coppice_gc::AllocError;
use coppice_gc::raw::RawMutator;

use super::Actor;
use crate::heap::{Cx, Hold, Obj, Placement, Recipe, Val, safe};
use crate::id::{Id, Kind, Word};
use crate::model::{Fact, Shadow};
use crate::plan::{one_in, one_of, scaled};

impl Actor<'_> {
    fn new_id(&mut self, kind: Kind, raced: bool) -> Id {
        self.shard.serial += 1;
        Id::new(kind, self.index, self.shard.serial, raced)
    }

    fn choose_kind(&mut self, m: &mut RawMutator, wanted: impl Fn(Kind) -> bool) -> Kind {
        let safe = safe(m).is_some();
        loop {
            let kind = one_of(&mut self.rng, Kind::ALL);
            if kind != Kind::Queue && (safe || !kind.is_safe()) && wanted(kind) {
                return kind;
            }
        }
    }

    fn recipe(&mut self, kind: Kind, len: usize) -> Recipe {
        let may_race = kind.slot_count(len) >= 2 && !matches!(kind, Kind::Vector | Kind::Conservative);
        let raced = may_race && one_in(&mut self.rng, 8);
        let placement = if kind == Kind::Conservative { Placement::Unmovable } else { Placement::Movable };
        let len = if kind == Kind::Owner && one_in(&mut self.rng, 50) { len << 16 } else { len };
        Recipe { id: self.new_id(kind, raced), len, placement }
    }

    /// Few slots start with references, so that not everything keeps everything alive.
    fn contents<'m>(&mut self, cx: Cx<'m>, Recipe { id, len, .. }: Recipe) -> Vec<Val<'m>> {
        let kind = id.kind();
        let mut objects = |count| (0..count).map(|_| Val::Object(self.pick_small(cx))).collect::<Vec<_>>();
        match kind {
            Kind::Vector => objects(len.min(2)).into_iter().cycle().take(len).collect(),
            Kind::Ephemeron => objects(2),
            _ if kind.is_reference() => {
                let mut contents = objects(1);
                let queue = self.rng.choice(&self.stage.queues).filter(|_| self.rng.bool());
                contents.extend(queue.map(|queue| Val::Object(queue.get(cx))));
                contents
            }
            _ => {
                let mut slots = vec![Val::Null; kind.slot_count(len)];
                for _ in 0..slots.len().min(self.rng.usize(..2) + slots.len() / 200) {
                    let index = self.rng.usize(..slots.len());
                    slots[index] = self.pick_value(cx, kind);
                }
                slots
            }
        }
    }

    /// A safepoint. Makes an object in the heap and in the model.
    fn create_with<'m>(
        &mut self,
        m: &'m mut RawMutator,
        recipe: Recipe,
        contents: impl FnOnce(&mut Self, Cx<'m>) -> Vec<Val<'m>>,
    ) -> Result<Obj<'m>, AllocError> {
        let (Recipe { id, len, placement }, stage) = (recipe, self.stage);
        let mut words = Vec::new();
        let made = stage.layouts.create(m, recipe, |cx| {
            let contents = contents(self, cx);
            words = contents.iter().map(|value| value.word()).collect();
            contents
        });
        let guards = recipe.guards(made.is_ok());
        self.shard.facts.extend((guards != 0).then_some(Fact::Guards(id, guards)));
        let object = made?;
        let address = (placement != Placement::Movable).then(|| object.raw().to_word());
        let mut shadow = Shadow { len, address, ..Shadow::default() };
        match id.kind() {
            Kind::Ephemeron => (shadow.referent, shadow.value) = (words[0].id(), words[1].id()),
            kind if kind.is_reference() => {
                shadow.referent = words[0].id();
                self.shard.facts.extend(words.get(1).map(|_| Fact::HasQueue(id)));
            }
            _ => shadow.slots = words,
        }
        if matches!(id.kind(), Kind::Mortal | Kind::RawMortal) {
            self.shard.facts.push(Fact::Finalizer(id));
        }
        self.shard.objects.insert(id, shadow);
        Ok(object)
    }

    /// Makes an object and passes it to `keep`. If there is no room, it lets go of some data instead.
    fn create(&mut self, m: &mut RawMutator, recipe: Recipe, keep: impl FnOnce(&mut Self, Obj<'_>)) -> bool {
        let made =
            self.create_with(m, recipe, |actor, cx| actor.contents(cx, recipe)).map(|it| keep(self, it));
        made.inspect_err(|&error| self.recover(m, error)).is_ok()
    }

    pub(super) fn recover(&mut self, m: &mut RawMutator, error: AllocError) {
        assert_ne!(error, AllocError::TooLarge);
        self.spend(20);
        if error == AllocError::OutOfMemory {
            self.shed(Cx::new(m));
        }
    }

    /// An object with null slots, in a heap that has room.
    pub fn create_root(&mut self, m: &mut RawMutator, kind: Kind, len: usize, raced: bool) -> Hold {
        let recipe = Recipe { id: self.new_id(kind, raced), len, placement: Placement::Movable };
        let object = self.create_with(m, recipe, |_, _| vec![Val::Null; kind.slot_count(len)]);
        Hold::new(object.expect("a new heap has room"), &mut self.rng)
    }

    /// Leaves a new object somewhere, or nowhere.
    fn keep(&mut self, object: Obj<'_>) {
        let value = Val::Object(object);
        match self.rng.u8(..8) {
            _ if object.id.is_raced() => {
                let board = self.board(object.cx);
                self.store_anywhere(board, value);
            }
            0 => {}
            1 | 2 => self.store_anywhere(self.table(object.cx), value),
            3 | 4 => self.store_somewhere(object.cx, |_, _| value),
            _ => self.add_hold(object),
        }
    }

    pub(super) fn allocate(&mut self, m: &mut RawMutator) {
        let (kind, most) = (self.choose_kind(m, |_| true), one_of(&mut self.rng, &[8, 8, 40, 600]));
        let len = scaled(&mut self.rng, most);
        let recipe = self.recipe(kind, len);
        self.create(m, recipe, Self::keep);
    }

    pub(super) fn allocate_unmovable(&mut self, m: &mut RawMutator) {
        let kind = match one_in(&mut self.rng, 4) {
            true => Kind::Array,
            false => self.choose_kind(m, |kind| !kind.is_wrapped() && kind != Kind::Numbers),
        };
        let placement = match self.rng.u8(..8) {
            0 if !kind.is_safe() && self.roots.permanent.len() < 2 => Placement::Permanent,
            1..5 if !kind.is_safe() => Placement::Fixed,
            _ => Placement::Unmovable,
        };
        let len = scaled(&mut self.rng, 300);
        let recipe = Recipe { placement, ..self.recipe(kind, len) };
        self.create(m, recipe, |actor, object| match placement {
            Placement::Permanent => actor.roots.permanent.push(Hold::placed(object, placement)),
            Placement::Fixed => actor.roots.adopt(object.cx, Hold::placed(object, placement), &mut actor.rng),
            _ => actor.keep(object),
        });
    }

    /// Of several regions, or within a few words of the largest small object.
    pub(super) fn allocate_large(&mut self, m: &mut RawMutator) {
        let bytes = |kind| matches!(kind, Kind::Bytes | Kind::Text);
        let pairs = |kind| matches!(kind, Kind::Pairs | Kind::Guards);
        let kind =
            self.choose_kind(m, |it| it.is_slot_array() || it == Kind::Numbers || bytes(it) || pairs(it));
        let region = self.stage.plan.region_size;
        let size = match self.rng.bool() {
            true => region / 2 - self.rng.usize(..48),
            false => self.rng.usize(region / 2..(3 * region).min(self.stage.plan.max_heap / 16)),
        };
        let recipe = self.recipe(
            kind,
            size / if bytes(kind) {
                1
            } else if pairs(kind) {
                16
            } else {
                8
            },
        );
        self.spend(size / 1000);
        self.create(m, recipe, |actor, object| {
            if actor.rng.bool() {
                actor.shard.facts.push(Fact::Hashed(object.id, object.hash()));
            }
            actor.keep(object);
        });
    }

    /// Objects that nothing ever refers to, and that the model does not hear of.
    pub(super) fn allocate_garbage(&mut self, m: &mut RawMutator) {
        let (count, len) = (scaled(&mut self.rng, 300), scaled(&mut self.rng, 1000));
        self.spend(count / 20);
        let made = match (self.rng.u8(..4), safe(m)) {
            (0, Some(m)) => (0..count).try_for_each(|_| m.alloc_filled(len, 0xAB_u8).map(drop)),
            (1, Some(m)) => m.retry(|m| m.alloc_filled(count * len / 8, !0_u64).map(drop)),
            (2, Some(m)) => {
                // An array that is given up half way, between the objects that were meant for it.
                let element =
                    |at| if at < count { m.alloc(at).map(Some) } else { Err(AllocError::NeedsSafepoint) };
                assert!(m.alloc_array_from_fn(count + 1 + 4 * len, element).is_err());
                Ok(())
            }
            _ => (0..count).try_for_each(|_| self.stage.layouts.create_garbage(m, len).map(drop)),
        };
        made.unwrap_or_else(|error| self.recover(m, error));
    }

    /// Each link is the only way to the one before, be it through a slot, a referent, a key or a value.
    pub(super) fn build_list(&mut self, m: &mut RawMutator) {
        let kind =
            self.choose_kind(m, |it| it.slot_count(0) != 0 || matches!(it, Kind::Ephemeron | Kind::Soft));
        let head = self.pick_small(Cx::new(m));
        let (mut head, count) = (Hold::new(head, &mut self.rng), scaled(&mut self.rng, 1500));
        self.spend(count / 4);
        let built = (0..count).try_for_each(|_| {
            if self.is_late() {
                return Ok(());
            }
            let recipe = Recipe { id: self.new_id(kind, false), len: 0, placement: Placement::Movable };
            let link = self.create_with(m, recipe, |actor, cx| {
                let next = Val::Object(head.get(cx));
                match kind {
                    Kind::Ephemeron => {
                        vec![Val::Object(actor.roots.holds.last().expect("a table").get(cx)), next]
                    }
                    _ => (0..kind.slot_count(0).max(1))
                        .map(|at| if at == 0 { next } else { Val::Null })
                        .collect(),
                }
            })?;
            head.set(link, &mut self.rng);
            Ok(())
        });
        self.roots.adopt(Cx::new(m), head, &mut self.rng);
        built.unwrap_or_else(|error| self.recover(m, error));
    }

    /// Fills part of the table with new objects of one kind.
    pub(super) fn populate_table(&mut self, m: &mut RawMutator) {
        let kind =
            if self.rng.bool() { Kind::Record } else { self.choose_kind(m, |it| it != Kind::Conservative) };
        let slots = self.table(Cx::new(m)).slot_count();
        let (first, count) = (self.rng.usize(..slots), self.rng.usize(..=slots.min(4000)));
        self.spend(count / 8);
        for index in (first..first + count).map(|index| index % slots) {
            let len = self.rng.usize(..12);
            let recipe = self.recipe(kind, len);
            if self.is_late()
                || !self.create(m, recipe, |actor, it| actor.set(actor.table(it.cx), index, Val::Object(it)))
            {
                break;
            }
        }
    }

    pub(super) fn replace_table(&mut self, m: &mut RawMutator) {
        let kind = self.choose_kind(m, |kind| kind.is_slot_array() && kind != Kind::Conservative);
        let len = self.table(Cx::new(m)).slot_count();
        let recipe = Recipe { id: self.new_id(kind, false), len, placement: Placement::Movable };
        self.spend(len / 50);
        let made = self.create_with(m, recipe, |actor, cx| {
            let table = actor.table(cx);
            (0..len).map(|index| actor.load(table, index).fit_for(kind)).collect()
        });
        let made = made.map(|table| self.roots.holds[0].set(table, &mut self.rng));
        made.unwrap_or_else(|error| self.recover(m, error));
    }

    pub(super) fn reallocate_fixed(&mut self, m: &mut RawMutator) {
        let fixed = |hold: &Hold| hold.is_fixed_array() && self.writes(hold.id);
        let Some(index) = self.roots.holds.iter().position(fixed) else { return };
        let (old, id) = (self.roots.holds[index].id, self.new_id(Kind::Array, false));
        let len = scaled(&mut self.rng, 5000);
        if let Err(error) = self.roots.holds[index].reallocate(m, id, len) {
            return self.recover(m, error);
        }
        let mut slots = self.shadow(old).slots.clone();
        slots.resize(len, Word::NULL);
        let address = Some(self.roots.holds[index].get(Cx::new(m)).raw().to_word());
        self.shard.objects.insert(id, Shadow { slots, address, ..Shadow::default() });
    }

    /// Fills the heap, so that every thread's allocations fail for a while.
    pub(super) fn exhaust_memory(&mut self, m: &mut RawMutator) {
        self.spend(3000);
        let len = self.rng.usize(2000..100_000);
        self.stage.layouts.with_full_heap(m, len, self.stage.progress, |m| self.operate(m, 20));
    }
}
