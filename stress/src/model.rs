//! The shadow model: what the heap should hold, in plain maps.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::id::{Id, Kind, Word};

#[derive(Default)]
pub struct Shadow {
    pub slots: Vec<Word>,
    /// For a slot that threads have raced on, and that no check has read since: each one's last store.
    pub contenders: HashMap<usize, Vec<Word>>,
    /// A reference's referent or an ephemeron's key, until it is known to be cleared.
    pub referent: Option<Id>,
    /// An ephemeron's value, until then.
    pub value: Option<Id>,
    /// The length of its data, or its external bytes.
    pub len: usize,
    /// If it never moves.
    pub address: Option<usize>,
    pub hash: Option<u64>,
    pub counter: u64,
    pub monitor: bool,
    pub synchronizer: bool,
    /// It has come back from the dead, so a finalizer of its may run while it is reachable.
    pub revived: bool,
}

/// What a thread did to something that is not its own to change in the model. Their order does not matter.
pub enum Fact {
    Exchanged { id: Id, index: usize, old: Word, new: Word },
    Hashed(Id, u64),
    Locked(Id),
    Incremented(Id),
    Guards(Id, usize),
    Finalizer(Id),
    HasQueue(Id),
}

/// One thread's part of the model.
#[derive(Default)]
pub struct Shard {
    /// The objects that it made.
    pub objects: HashMap<Id, Shadow>,
    /// The values of weak maps, by map and key, for the keys that it made.
    pub entries: BTreeMap<(Id, Id), Id>,
    /// Its last plain store of this round to each raced slot.
    pub stores: HashMap<(Id, usize), Word>,
    pub facts: Vec<Fact>,
    pub polled: Vec<Id>,
    /// The ids that it has given out.
    pub serial: u32,
}

/// How far to follow edges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Strong,
    /// Also soft references that have not been cleared.
    Soft,
    /// Whatever a thread could get at.
    Any,
}

#[derive(Default)]
pub struct Model {
    pub shards: Vec<Shard>,
    /// The drops and finalizers that are still to run.
    pub undropped: HashMap<Id, usize>,
    pub unfinalized: HashMap<Id, usize>,
    /// References that have a queue, and have not been taken from it.
    pub unpolled: HashSet<Id>,
    /// Those of them that were cleared while reachable, and so must turn up.
    pub owed: HashSet<Id>,
}

/// Counts off one of the runs that are due.
pub fn count_off(due: &mut HashMap<Id, usize>, id: Id, what: &str) {
    let left = due.get_mut(&id).unwrap_or_else(|| panic!("{what} of {id:?} ran once too often"));
    *left -= 1;
    if *left == 0 {
        due.remove(&id);
    }
}

impl Model {
    #[track_caller]
    pub fn shadow(&self, id: Id) -> &Shadow {
        let shadow = self.shards[id.owner()].objects.get(&id);
        shadow.unwrap_or_else(|| panic!("{id:?} is back from the dead"))
    }

    #[track_caller]
    pub fn shadow_mut(&mut self, id: Id) -> &mut Shadow {
        let shadow = self.shards[id.owner()].objects.get_mut(&id);
        shadow.unwrap_or_else(|| panic!("{id:?} is back from the dead"))
    }

    /// A weak map's keys and values.
    pub fn entries(&self, map: Id) -> impl Iterator<Item = (Id, Id)> {
        let from_map = self.shards.iter().map(move |shard| shard.entries.range((map, Id::MIN)..));
        from_map.flat_map(move |rest| {
            rest.map_while(move |(&(of, key), &value)| (of == map).then_some((key, value)))
        })
    }

    /// Applies what the threads noted during a round.
    pub fn merge(&mut self) {
        let mut contenders: HashMap<_, Vec<_>> = HashMap::new();
        let (mut facts, mut polled) = (Vec::new(), Vec::new());
        for shard in &mut self.shards {
            shard.stores.drain().for_each(|(slot, word)| contenders.entry(slot).or_default().push(word));
            facts.append(&mut shard.facts);
            polled.append(&mut shard.polled);
        }
        for ((id, index), words) in contenders {
            self.shadow_mut(id).contenders.insert(index, words);
        }
        facts.into_iter().for_each(|fact| self.apply(fact));
        polled.into_iter().for_each(|id| self.poll(id));
    }

    fn apply(&mut self, fact: Fact) {
        match fact {
            Fact::Exchanged { id, index, old, new } => {
                let slot = &mut self.shadow_mut(id).slots[index];
                *slot = slot.exchanged(old, new);
            }
            Fact::Hashed(id, hash) => {
                assert_eq!(
                    *self.shadow_mut(id).hash.get_or_insert(hash),
                    hash,
                    "the hash of {id:?} has changed"
                )
            }
            Fact::Locked(id) => self.shadow_mut(id).monitor = true,
            Fact::Incremented(id) => self.shadow_mut(id).counter += 1,
            Fact::Guards(id, count) => *self.undropped.entry(id).or_default() += count,
            Fact::Finalizer(id) => *self.unfinalized.entry(id).or_default() += 1,
            Fact::HasQueue(id) => _ = self.unpolled.insert(id),
        }
    }

    pub fn poll(&mut self, id: Id) {
        assert!(self.unpolled.remove(&id), "{id:?} was queued once too often");
        self.owed.remove(&id);
    }

    /// Adds to `reached` all that follows from `roots`. It must hold all that follows from itself already.
    pub fn reach(&self, roots: impl IntoIterator<Item = Id>, reach: Reach, reached: &mut HashSet<Id>) {
        let mut stack: Vec<_> = roots.into_iter().collect();
        let mut waiting: HashMap<Id, Vec<Id>> = HashMap::new();
        while let Some(id) = stack.pop() {
            if !reached.insert(id) {
                continue;
            }
            let shadow = self.shadow(id);
            stack.extend(
                shadow.slots.iter().chain(shadow.contenders.values().flatten()).filter_map(|it| it.id()),
            );
            stack.extend(waiting.remove(&id).into_iter().flatten());
            let pairs: Vec<_> = match (id.kind(), reach) {
                (Kind::Ephemeron, _) => shadow.referent.zip(shadow.value).into_iter().collect(),
                (Kind::Map, _) => self.entries(id).collect(),
                (Kind::Soft, Reach::Soft | Reach::Any) | (Kind::Weak, Reach::Any) => {
                    stack.extend(shadow.referent);
                    continue;
                }
                _ => continue,
            };
            for (key, value) in pairs {
                match reach {
                    Reach::Any => stack.extend([key, value]),
                    _ if reached.contains(&key) => stack.push(value),
                    _ => waiting.entry(key).or_default().push(value),
                }
            }
        }
    }

    /// Forgets every object but those `reached`, and those that a finalizer may yet bring back.
    pub fn prune(&mut self, mut reached: HashSet<Id>) {
        self.reach(self.unfinalized.keys().copied(), Reach::Any, &mut reached);
        for shard in &mut self.shards {
            shard.objects.retain(|id, _| reached.contains(id));
            shard.entries.retain(|(map, _), _| reached.contains(map));
        }
    }
}
