//! Walks that note what they see.

use coppice_gc::inspect::{Edge, Visit, WalkOptions};
use coppice_gc::{Field, Gc, Mutator, Trace, Untyped};

#[derive(Trace)]
pub struct Holder {
    pub held: Field<Untyped>,
}

pub fn hold<'m, T: ?Sized>(m: &'m Mutator, held: Gc<'m, T>) -> Gc<'m, Holder> {
    m.alloc(HolderInit { held: Some(Gc::erase(held)) }).unwrap()
}

/// Follows every edge, and keeps what `note` makes of each.
pub fn noted<T>(m: &mut Mutator, mut note: impl FnMut(&Edge<'_>) -> Option<T>) -> Vec<T> {
    let mut notes = Vec::new();
    m.walk(WalkOptions::default(), |edge| {
        notes.extend(note(edge));
        Visit::Follow
    })
    .unwrap();
    notes
}

/// The edges that a walk with this queue reports when it follows them all.
pub fn edge_count(m: &mut Mutator, queue_slots: usize) -> u64 {
    let mut count = 0;
    m.walk(WalkOptions::default().queue_slots(queue_slots), |_| {
        count += 1;
        Visit::Follow
    })
    .unwrap();
    count
}
