use coppice_gc::{Mutator, Value, ValueStack};

fn across_a_safepoint(m: &mut Mutator) {
    let value: Value<'_> = m.alloc_str("moves").unwrap().into();
    m.safepoint();
    value.is_null();
}

fn a_lent_stack_across_a_safepoint(m: &mut Mutator, stack: &mut ValueStack) {
    let slots = stack.as_mut_slice(m);
    m.safepoint();
    slots[0] = Value::NULL;
}

fn main() {}
