//! Stopping a mark in the middle of clearing references.

use std::time::Duration;

use coppice_gc::{Field, Mutator, Root, Weak};

use super::step;

pub const SHORTEST_PAUSE: Duration = Duration::from_micros(100);

/// More weak references than the shortest pause and a few slices can clear.
pub struct Clearing {
    references: Root<[Field<Weak<u64>>]>,
    referent: Root<u64>,
}

impl Clearing {
    pub const COUNT: usize = 40_000;

    /// Passes no safepoint.
    pub fn new(m: &Mutator) -> Self {
        let referent = m.alloc(0_u64).unwrap();
        let references = m.alloc_array_from_fn(Self::COUNT, |_| Weak::new(m, referent).map(Some)).unwrap();
        Self { references: m.root(references), referent: m.root(referent) }
    }

    /// Runs a mark until it has cleared some of them. They must be old, in a serial heap with the shortest
    /// pause target.
    pub fn begin(self, m: &mut Mutator) -> Root<[Field<Weak<u64>>]> {
        let Self { references, referent } = self;
        drop(referent);
        m.start_mark();
        let cleared =
            |m: &Mutator| references.get(m).iter().filter(|it| it.get(m).unwrap().is_cleared(m)).count();
        while cleared(m) == 0 {
            step(m);
        }
        assert!(cleared(m) < Self::COUNT, "the mark has cleared them all at once");
        references
    }
}
