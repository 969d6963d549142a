//! Following every edge in the heap, weak ones too, and comparing each object with its shadow.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use coppice_gc::Gc;
use coppice_gc::raw::ObjectRef;

use super::Checker;
use crate::heap::{Cx, Hold, Obj};
use crate::id::{Id, Kind};
use crate::model::Model;

/// What could be reached. The addresses hold until the next collection.
#[derive(Default)]
pub struct Survey {
    pub objects: HashMap<Id, ObjectRef>,
    /// Inner objects, interned strings and churned data.
    pub others: Vec<ObjectRef>,
    /// Roughly, and without the churned data.
    pub bytes: usize,
    /// References, maps and, as `None`, weak roots that have lost an object since the last check.
    pub cleared: Vec<(Option<Id>, Id)>,
    /// The phantom references among them.
    pub haunted: Vec<(Id, Id)>,
}

impl Checker<'_> {
    /// Also brings the model up to date with what has been cleared, and with who won each race.
    pub(super) fn survey(&mut self, cx: Cx<'_>, resurrected: &[Hold]) -> Survey {
        let others = self.churn.map_or(Vec::new(), |churn| churn.check(cx.raw));
        let mut survey = Survey { others, ..Survey::default() };
        let mut stack: Vec<_> = self.strong_roots().chain(resurrected).map(|hold| hold.get(cx)).collect();
        for roots in &mut *self.roots {
            roots.weak.retain(|weak| {
                let object = weak.get(cx).inspect(|&object| stack.push(object));
                survey.cleared.extend(object.is_none().then_some((None, weak.id)));
                object.is_some()
            });
            for (text, root) in &roots.symbols {
                let m = cx.safe.expect("only the safe API interns");
                let (held, found) = (root.get(m), self.stage.symbols.get(m, text));
                assert!(*held == **text && found.is_some_and(|it| Gc::ptr_eq(it, held)), "{text} is lost");
                survey.others.push(Gc::to_raw(held));
            }
        }
        while let Some(object) = stack.pop() {
            match survey.objects.insert(object.id, object.raw()) {
                Some(known) => assert_eq!(known, object.raw(), "{:?} has two copies", object.id),
                None => {
                    survey.compare(self.model, object, &mut stack);
                    self.stage.progress.fetch_add(1, Relaxed);
                }
            }
        }
        survey
    }
}

impl Survey {
    fn compare<'m>(&mut self, model: &mut Model, object: Obj<'m>, stack: &mut Vec<Obj<'m>>) {
        let (id, shadow) = (object.id, model.shadow_mut(object.id));
        assert!(shadow.address.is_none_or(|it| it == object.raw().to_word()), "unmovable {id:?} has moved");
        assert!(shadow.hash.is_none_or(|hash| hash == object.hash()), "the hash of {id:?} has changed");
        assert!(object.check_data().is_none_or(|len| len == shadow.len), "the length of {id:?} has changed");
        if id.kind().has_counter() {
            // Relaxed: the threads that counted have been joined.
            assert_eq!(object.counter().load(Relaxed), shadow.counter, "the count of {id:?}");
        }
        self.bytes += object.size();
        if id.kind().is_wrapped() {
            self.others.push(object.inner());
            self.bytes += 32 + 8 * shadow.slots.len();
        }

        assert_eq!(object.slot_count(), shadow.slots.len(), "the length of {id:?}");
        for (index, expected) in shadow.slots.iter_mut().enumerate() {
            let value = object.get(index);
            if id.is_raced()
                && let Some(words) = shadow.contenders.remove(&index)
            {
                assert!(words.contains(&value.word()), "slot {index} of {id:?} is none of {words:?}");
                *expected = value.word();
            }
            assert_eq!(value.word(), *expected, "slot {index} of {id:?}");
            stack.extend(value.object());
        }

        match id.kind() {
            Kind::Map => self.compare_map(model, object, stack),
            Kind::Phantom if object.is_cleared() => {
                self.cleared.extend(shadow.referent.map(|referent| (Some(id), referent)));
                self.haunted.extend(shadow.referent.take().map(|referent| (id, referent)));
            }
            Kind::Phantom => assert!(shadow.referent.is_some(), "{id:?} was cleared, and is not now"),
            Kind::Weak | Kind::Soft | Kind::Ephemeron => {
                let Some(referent) = object.referent() else {
                    shadow.value = None;
                    return self.cleared.extend(shadow.referent.take().map(|referent| (Some(id), referent)));
                };
                let value = (id.kind() == Kind::Ephemeron).then(|| object.ephemeron_value()).flatten();
                let found = (Some(referent.id), value.map(|it| it.id));
                assert_eq!(found, (shadow.referent, shadow.value), "the referent and the value of {id:?}");
                stack.extend([referent].into_iter().chain(value));
            }
            _ => {}
        }
    }

    fn compare_map<'m>(&mut self, model: &mut Model, map: Obj<'m>, stack: &mut Vec<Obj<'m>>) {
        let mut expected: HashMap<_, _> = model.entries(map.id).collect();
        for (key, value) in map.map_entries() {
            assert_eq!(Some(value.id), expected.remove(&key.id), "the value of {:?} in {:?}", key.id, map.id);
            assert_eq!(map.map_get(key).map(|it| it.id), Some(value.id), "{:?} in {:?}", key.id, map.id);
            stack.extend([key, value]);
        }
        for key in expected.into_keys() {
            model.shards[key.owner()].entries.remove(&(map.id, key));
            self.cleared.push((Some(map.id), key));
        }
    }
}
