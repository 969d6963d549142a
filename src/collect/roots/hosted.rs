//! A host's roots, which it gives by value.

use super::{PauseRoots, RootScope, RootSet};
use crate::collect::host::{self, Host, Reference, Scope};
use crate::collect::trace::ObjectStarts;
use crate::object::ObjectRef;
use crate::space::{Space, State};

struct Gatherer<'a> {
    space: &'a Space,
    generations: State,
    read: usize,
    young_starts: ObjectStarts,
    held: Vec<ObjectRef>,
    pinned: Vec<ObjectRef>,
}

impl Gatherer<'_> {
    #[inline]
    fn wanted(&mut self, reference: Reference) -> Option<ObjectRef> {
        let regions = self.space.memory.regions;
        self.read += 1;
        regions
            .decode(reference.word())
            .filter(|object| regions.state_at(object.address()).any(self.generations))
    }
}

impl host::Roots for Gatherer<'_> {
    fn keep(&mut self, object: Reference) {
        let object = self.wanted(object);
        self.held.extend(object);
    }

    fn pin(&mut self, object: Reference) {
        let object = self.wanted(object);
        self.pinned.extend(object);
    }

    fn object_around(&mut self, address: usize) -> Option<Reference> {
        let within = self.space.memory.regions.contain(address)?;
        let old = self.generations.any(State::OLD).then(|| self.space.old_object_around(within)).flatten();
        old.or_else(|| self.young_starts.resolve(self.space, address, State::YOUNG)).map(Reference::of)
    }
}

impl RootSet {
    /// The host is suspended.
    pub fn of_host(host: &dyn Host, space: &Space, scope: RootScope) -> Self {
        let (scope, generations) = match scope {
            RootScope::Young => (Scope::Young, State::YOUNG),
            RootScope::Unfiled | RootScope::All => (Scope::Whole, State::YOUNG | State::OLD),
        };
        let (young_starts, held, pinned) = Default::default();
        let mut gatherer = Gatherer { space, generations, read: 0, young_starts, held, pinned };
        host.scan_roots(scope, &mut gatherer);
        let [held, pinned] =
            [gatherer.held, gatherer.pinned].map(|it| PauseRoots::new(space.memory.regions, it));
        Self { slots: held.slots().chain(pinned.slots()).collect(), pinned, held, read: gatherer.read }
    }
}
