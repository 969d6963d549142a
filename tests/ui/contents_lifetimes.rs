//! A derived type cannot pass a reference off as one that lasts for ever.

use coppice_gc::{Contents, Gc, GcCell, Mutator, Value};

#[derive(Contents)]
struct Fixed(Value<'static>);

fn stored(m: &Mutator, cell: Gc<'_, GcCell<Fixed>>, value: Value<'_>) {
    cell.borrow_mut(m).0 = value;
}

#[derive(Contents)]
struct Opaque<T: 'static>(T);

fn wrapped(m: &Mutator, value: Value<'_>) {
    let _ = m.alloc_cell(Opaque(value));
}

#[derive(Contents)]
struct Bounded<'m: 'static>(Value<'m>);

fn main() {}
