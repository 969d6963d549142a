//! The small object that `persistent`, `sort` and `tables` are made of.

use coppice_gc::{Field, Gc, Mutator, Trace};

use crate::runner::Outcome;

#[derive(Trace)]
pub struct Rec {
    pub a: Field<Rec>,
    b: Field<Rec>,
    pub key: u64,
}

#[inline(always)]
pub fn rec<'m>(
    m: &'m Mutator,
    a: Option<Gc<'m, Rec>>,
    b: Option<Gc<'m, Rec>>,
    key: u64,
) -> Outcome<Gc<'m, Rec>> {
    m.alloc(RecInit { a, b, key })
}
