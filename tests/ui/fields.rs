//! A `Field` cannot be made, nor a trait of the collector's implemented, nor its raw state changed, without
//! `unsafe`.

use coppice_gc::{Field, Gc, Init, Trace, Zeroed};

fn field_built_from_its_initializer() -> Field<u8> {
    None::<Gc<'_, u8>>.into_target()
}

#[derive(Trace)]
struct Name(String);

impl Zeroed for Name {
    unsafe fn copy_to(&self, _: *mut Self) {}
}

fn fixed_object_freed_under_its_owner(m: &coppice_gc::Mutator, found: Gc<'_, u8>) {
    m.as_raw().free_fixed(Gc::to_raw(found));
}

fn second_mutator_conjured() {
    coppice_gc::raw::RawMutator::current();
}

fn main() {}
