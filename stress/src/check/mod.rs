//! The checks between rounds. No actor runs meanwhile, though a mark or a finalizer may.

mod compare;
mod exact;

use std::collections::HashSet;

use coppice_gc::raw::RawMutator;
use fastrand::Rng;

use crate::actor::{Roots, Stage};
use crate::heap::{Churn, Cx, Hold};
use crate::id::Id;
use crate::model::{Model, Reach, count_off};
use compare::Survey;

pub struct Checker<'a> {
    pub stage: &'a Stage<'a>,
    pub model: &'a mut Model,
    pub roots: &'a mut [Roots],
    pub churn: Option<&'a Churn<'a>>,
    pub rng: &'a mut Rng,
}

/// What a check came to.
pub struct Checked {
    pub objects: usize,
    pub bytes: usize,
    pub resurrected: usize,
    /// The heap was also found to hold nothing else.
    pub exact: bool,
}

impl Checker<'_> {
    /// Compares the heap with the model. With `settle`, it first collects until nothing more dies.
    pub fn check(&mut self, m: &mut RawMutator, settle: bool) -> Checked {
        self.model.merge();
        let settled = settle.then(|| self.settle(m));
        // Taken first: the references to these objects have been cleared by now, and the survey will see so.
        let (finalized, resurrected): (Vec<_>, Vec<_>) =
            self.stage.ledger.take_finalized().into_iter().unzip();
        let resurrected: Vec<_> = resurrected.into_iter().flatten().collect();

        let survey = self.survey(Cx::new(m), &resurrected);
        let mut reached = HashSet::new();
        self.model.reach(self.strong_roots().map(|hold| hold.id), Reach::Strong, &mut reached);
        self.judge_clearing(&survey, &reached);
        self.judge_deaths(&survey, &reached, &finalized);
        let exact = settled.is_some_and(|settled| self.check_exactly(m, &settled, &survey, &resurrected));

        // Whatever was not strongly reachable may have been found dead.
        for &id in survey.objects.keys().filter(|id| !resurrected.is_empty() && !reached.contains(id)) {
            self.model.shadow_mut(id).revived = true;
        }
        let checked = Checked {
            objects: survey.objects.len(),
            bytes: survey.bytes,
            resurrected: resurrected.len(),
            exact,
        };
        self.model.prune(survey.objects.into_keys().collect());
        for hold in resurrected {
            self.roots[self.rng.usize(..self.roots.len())].adopt(Cx::new(m), hold, self.rng);
        }
        checked
    }

    fn strong_roots(&self) -> impl Iterator<Item = &Hold> {
        self.roots.iter().flat_map(Roots::strong).chain(&self.stage.boards).chain(&self.stage.queues)
    }

    /// An object that is `reached` now has been so all round, or was picked up through a weak reference, which
    /// would have been cleared with all the others. So no reachable reference to it may have been cleared.
    fn judge_clearing(&mut self, survey: &Survey, reached: &HashSet<Id>) {
        for &(holder, referent) in &survey.cleared {
            if holder.is_none_or(|holder| reached.contains(&holder)) {
                assert!(!reached.contains(&referent), "{holder:?} has lost {referent:?}, which is reachable");
                self.model.owed.extend(holder.filter(|holder| self.model.unpolled.contains(holder)));
            }
        }
        for (phantom, referent) in &survey.haunted {
            assert!(!survey.objects.contains_key(referent), "{phantom:?} says that {referent:?} is gone");
        }
    }

    fn judge_deaths(&mut self, survey: &Survey, reached: &HashSet<Id>, finalized: &[Id]) {
        for &id in finalized {
            count_off(&mut self.model.unfinalized, id, "a finalizer");
            assert!(!reached.contains(&id) || self.model.shadow(id).revived, "{id:?} was finalized alive");
        }
        for id in self.stage.ledger.take_dropped() {
            count_off(&mut self.model.undropped, id, "a drop");
            assert!(!survey.objects.contains_key(&id), "{id:?} was dropped alive");
        }
    }
}
