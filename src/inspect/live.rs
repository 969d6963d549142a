//! The walk that goes where a full collection would: what the census, `why_alive` and the snapshot call alive.
//!
//! It follows strong and conservative edges, and an ephemeron's value once it has reached the key.

use std::collections::HashMap;
use std::io;
use std::ops::ControlFlow::{self, Continue};

use super::frontier::{DEFAULT_SLOTS, Frontier};
use super::scanner::Scanner;
use super::{Edge, EdgeKind, RootKind};
use crate::collect::{Halt, RootGroup};
use crate::object::ObjectRef;
use crate::space::ObjectSet;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Strong,
    /// Also through soft references, and last from dead objects that have finalizers.
    Retained,
}

impl Reach {
    /// Whether such an edge is followed whatever else is alive.
    pub fn follows(self, kind: EdgeKind) -> bool {
        !kind.is_weak() || (kind == EdgeKind::Soft && self == Self::Retained)
    }
}

/// What first led to an object.
#[derive(Clone, Copy)]
pub(super) enum Holder<'a> {
    Root(&'a RootGroup),
    Object(ObjectRef),
    /// The key of an ephemeron that was reached before it.
    Key(ObjectRef),
}

/// Calls `reached` once for each live object, nearest the roots first, until it breaks. Returns those objects.
pub(super) fn find_live<'a>(
    halt: &Halt<'_>,
    roots: &'a [RootGroup],
    reach: Reach,
    reached: impl FnMut(ObjectRef, Holder<'a>) -> ControlFlow<()>,
) -> io::Result<ObjectSet> {
    let frontier = Frontier::new(&halt.gc.space.memory, DEFAULT_SLOTS)?;
    let mut search = Search { frontier, reach, waiting: HashMap::new(), reached };
    let strong = roots.iter().filter(|group| !group.kind.is_weak());
    if search.run(halt, strong).is_continue() && reach == Reach::Retained {
        let _ = search.run(halt, roots.iter().filter(|group| group.kind == RootKind::Unfinalized));
    }
    Ok(search.frontier.seen)
}

struct Search<F> {
    frontier: Frontier,
    reach: Reach,
    /// The values of reached ephemerons, by the keys that have not been reached.
    waiting: HashMap<ObjectRef, Vec<ObjectRef>>,
    reached: F,
}

impl<'a, F: FnMut(ObjectRef, Holder<'a>) -> ControlFlow<()>> Search<F> {
    fn run(&mut self, halt: &Halt<'_>, roots: impl Iterator<Item = &'a RootGroup>) -> ControlFlow<()> {
        for group in roots {
            group.objects.iter().try_for_each(|&object| self.follow(object, Holder::Root(group)))?;
        }
        let mut scanner = Scanner::new(halt);
        while let Some(object) = self.frontier.pop() {
            // An ephemeron's key is reported before its value.
            let mut missing_key = None;
            scanner.scan(object, |edge: Edge<'_>| {
                let target = edge.target.to_raw();
                match (edge.kind, missing_key) {
                    (EdgeKind::EphemeronKey, _) if !self.frontier.seen.contains(target) => {
                        missing_key = Some(target)
                    }
                    (EdgeKind::EphemeronValue, Some(key)) => {
                        self.waiting.entry(key).or_default().push(target)
                    }
                    (EdgeKind::EphemeronValue, None) => self.follow(target, Holder::Object(object))?,
                    (kind, _) if self.reach.follows(kind) => self.follow(target, Holder::Object(object))?,
                    _ => {}
                }
                Continue(())
            })?;
            if !self.waiting.is_empty() {
                let mut values = self.waiting.remove(&object).into_iter().flatten();
                values.try_for_each(|value| self.follow(value, Holder::Key(object)))?;
            }
        }
        Continue(())
    }

    fn follow(&mut self, object: ObjectRef, holder: Holder<'a>) -> ControlFlow<()> {
        if self.frontier.seen.contains(object) {
            return Continue(());
        }
        self.frontier.push(object);
        (self.reached)(object, holder)
    }
}
