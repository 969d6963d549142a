//! A `Field` cannot be made, nor a trait of the collector's implemented, without `unsafe`.

use coppice_gc::{Field, Gc, Init, Trace, Zeroed};

fn field_built_from_its_initializer() -> Field<u8> {
    None::<Gc<'_, u8>>.into_target()
}

#[derive(Trace)]
struct Name(String);

impl Zeroed for Name {}

fn main() {}
