use coppice_gc::{LowBits, Mutator, Plain, Value, ValueField, ValueStack};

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

fn to_another_thread(value: Value<'static>) {
    std::thread::spawn(move || value.is_null());
}

fn hidden_in_plain_data(m: &Mutator, value: Value<'static>) {
    let _ = m.alloc(Plain(value));
}

fn in_another_encoding(m: &Mutator, field: &ValueField<LowBits>) {
    field.set(m, Value::float(1.0));
}

fn main() {}
