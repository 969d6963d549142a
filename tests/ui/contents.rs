//! A cell or a scope takes no reference that the collector would not find, and none goes to another thread.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Mutex;

use coppice_gc::{CellRef, Contents, Dyn, Field, Gc, GcCell, Held, Mutator, Plain, Value};

fn hidden(m: &Mutator, value: Value<'_>) {
    let _ = m.alloc_cell(Plain(value));
    let _ = m.alloc_cell(Cell::new(value));
    let _ = m.alloc_cell(RefCell::new(value));
    let _ = m.alloc_cell(Rc::new(value));
    let _ = m.alloc_cell(Mutex::new(value));
    let _ = m.alloc_cell(HashMap::<u8, u8, _>::with_hasher(value));
    let _ = m.alloc_cell_array::<Field<u8>>(1);
}

fn owning_value_held(m: &mut Mutator) {
    m.scope(|_, scope| drop(scope.hold(Vec::<Value<'_>>::new())));
}

fn captured_by_a_cast(m: &Mutator, target: Gc<'_, u8>, other: &'static u8) {
    let _ = Dyn::<u8>::new(m, target, |_| other);
}

fn cast_that_keeps_its_argument(m: &Mutator, target: Gc<'_, u8>, cast: fn(&'static u8) -> &'static u8) {
    let _ = Dyn::<u8>::new(m, target, cast);
}

fn send(_: impl Send) {}

fn to_another_thread(guard: CellRef<'_, u8>, held: Held<'_, u8>, cell: &GcCell<u8>) {
    send(guard);
    send(held);
    send(cell);
}

#[derive(Contents)]
struct Dropped<'m>(Value<'m>);

impl Drop for Dropped<'_> {
    fn drop(&mut self) {}
}

#[derive(Contents)]
struct TwoLifetimes<'a, 'b>(Value<'a>, Value<'b>);

#[derive(Contents)]
struct Borrowed<'m>(&'m str);

#[derive(Contents)]
struct Projected<T: Iterator>(T::Item);

#[derive(Contents)]
#[repr(packed)]
struct Packed<'m>(u8, Value<'m>);

fn main() {}
