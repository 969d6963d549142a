//! A `Value`, and a stack's slice, are held to the same rules as a `Gc`.

use coppice_gc::{Gc, Heap, Mutator, RootStack, Value, ValueField, ValueRoot, ValueStack};

type General = for<'a> fn(&'a u8);
type Special = fn(&'static u8);

fn value_outlives_a_safepoint(m: &mut Mutator, root: &ValueRoot) -> bool {
    let value = root.get(m);
    m.safepoint();
    value.is_null()
}

fn value_made_static(m: &Mutator) -> Value<'static> {
    m.alloc(0_u8).unwrap().into()
}

fn value_from_a_field_outlives_its_mutator(m: &Mutator, field: &ValueField) -> Value<'static> {
    field.get(m)
}

fn slice_outlives_a_safepoint(m: &mut Mutator, stack: &RootStack<u8>) -> u8 {
    let items = stack.as_slice(m);
    m.safepoint();
    *items[0]
}

fn slice_is_written_after_a_safepoint(m: &mut Mutator, stack: &mut ValueStack) {
    let registers = stack.as_mut_slice(m);
    m.safepoint();
    registers[0] = Value::NULL;
}

fn slice_outlives_a_push(m: &Mutator, stack: &mut ValueStack) -> bool {
    let items = stack.as_slice(m);
    stack.push(m, Value::NULL);
    items[0].is_null()
}

fn slice_takes_another_heaps_object(m: &mut Mutator, other: &Heap, stack: &mut ValueStack) {
    let registers = stack.as_mut_slice(m);
    m.blocking(|| other.enter(|other| registers[0] = other.alloc(0_u8).unwrap().into()));
}

fn slice_shortened<'s, 'm>(items: &'s [Gc<'m, General>]) -> &'s [Gc<'m, Special>] {
    items
}

fn main() {}
