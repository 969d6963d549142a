//! What a newcomer tries first. Each gets one error, which names the remedy.

use std::collections::HashMap;

use coppice_gc::{Contents, Field, Gc, Mutator, Trace, ValueField};

#[derive(Trace)]
struct List {
    items: Vec<ValueField>,
}

#[derive(Trace)]
struct Class {
    members: HashMap<String, Field<Class>>,
}

#[derive(Trace)]
struct Inner(ValueField);

#[derive(Trace)]
enum Boxed {
    Some(Box<Inner>),
}

#[derive(Trace)]
struct Env {
    parent: Field<Env>,
    slots: [ValueField],
}

#[derive(Trace)]
enum Natural<'m> {
    Str(Gc<'m, str>),
}

#[derive(Contents)]
struct FieldInACell(Vec<ValueField>);

#[derive(Contents)]
struct BoxedTraitObject(Box<dyn Fn()>);

fn trait_object(_: &Mutator, callable: Gc<'_, dyn Fn()>) {
    Gc::to_ref(callable);
}

fn main() {}
