//! The weak phases of a host, which any of the collections runs once it has traced what is strongly reachable.

use super::Liveness;
use crate::collect::host::{Host, Reference, Scope, Trace};
use crate::object::{ObjectRef, model};
use crate::space::Regions;
use crate::threads::{Crew, Worker};

struct Tracing<'a, L> {
    regions: Regions,
    scope: Scope,
    live: &'a mut L,
    has_kept: bool,
}

impl<L: Liveness> Trace for Tracing<'_, L> {
    fn survivor(&mut self, object: Reference) -> Option<Reference> {
        follow(self.regions, object, |object| self.live.survivor(object))
    }

    fn keep(&mut self, object: Reference) {
        if let Some(object) =
            self.regions.decode(object.word()).filter(|&it| self.live.survivor(it).is_none())
        {
            self.live.reach(object);
            self.has_kept = true;
        }
    }

    fn has_reached_type(&self, type_word: usize) -> bool {
        // Nothing tells a lesser collection of the objects that it does not collect.
        self.scope != Scope::Whole || model::is_reached(type_word)
    }
}

#[inline]
fn follow(
    regions: Regions,
    reference: Reference,
    survivor: impl FnOnce(ObjectRef) -> Option<ObjectRef>,
) -> Option<Reference> {
    regions.decode(reference.word()).map_or(Some(reference), |object| survivor(object).map(Reference::of))
}

/// One host's part in one collection.
#[derive(Clone, Copy)]
pub(crate) struct WeakPhases<'a> {
    pub host: &'a dyn Host,
    pub regions: Regions,
    pub scope: Scope,
}

impl WeakPhases<'_> {
    /// Comes before a trace of the whole heap.
    pub fn start(self) {
        self.host.unloadable_types().into_iter().for_each(model::reset_reached);
    }

    /// Returns whether that has given `live` more to trace.
    pub fn keep_dependents(self, live: &mut impl Liveness) -> bool {
        let mut trace = Tracing { regions: self.regions, scope: self.scope, live, has_kept: false };
        self.host.keep_dependents(self.scope, &mut trace);
        trace.has_kept
    }

    /// Runs them all, for a crew that has nothing left to trace.
    pub fn run<W: Worker + Liveness>(self, crew: &mut Crew<'_, W>) {
        self.trace_dependents(crew);
        self.finish(crew);
    }

    /// The same once the dependents have been traced.
    pub fn finish<W: Worker + Liveness>(self, crew: &mut Crew<'_, W>) {
        let mut trace =
            Tracing { regions: self.regions, scope: self.scope, live: &mut crew.leader, has_kept: false };
        self.host.revive(self.scope, &mut trace);
        if trace.has_kept {
            crew.drain();
            self.trace_dependents(crew);
        }
        self.update(|object| crew.leader.survivor(object));
    }

    fn trace_dependents<W: Worker + Liveness>(self, crew: &mut Crew<'_, W>) {
        while self.keep_dependents(&mut crew.leader) {
            crew.drain();
        }
    }

    pub fn update(self, mut survivor: impl FnMut(ObjectRef) -> Option<ObjectRef>) {
        self.host.update(self.scope, &mut |reference| follow(self.regions, reference, &mut survivor));
    }
}
