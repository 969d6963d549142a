//! Types that the derive must reject.

use coppice_gc::{Field, Trace};

#[derive(Trace)]
struct Borrowing<'a>(&'a u8);

#[derive(Trace)]
union Untagged {
    bits: u64,
}

#[derive(Trace)]
struct DropReadsANeighbour(Field<str>);

impl Drop for DropReadsANeighbour {
    fn drop(&mut self) {}
}

#[derive(Trace)]
struct GenericDrop<T>(T);

impl<T> Drop for GenericDrop<T> {
    fn drop(&mut self) {}
}

// It would run, and could panic, between an object's header and its fields.
#[derive(Trace)]
struct InitializerWithDrop(Field<str>, u64);

impl Drop for InitializerWithDropInit<'_> {
    fn drop(&mut self) {}
}

// The compiler itself refuses to pack a `Field`, but not one that comes as a parameter.
#[derive(Trace)]
#[repr(C, packed)]
struct Packed<T>(u8, T);

#[derive(Trace)]
#[repr(C, packed(4))]
struct PackedToFour<T>(u32, T);

mod private {
    #[derive(coppice_gc::Trace)]
    pub struct Even(u8);
}

fn initializer_used_to_get_around_privacy() {
    private::EvenInit(1);
}

fn main() {}
