//! The functions that every program starts with.

use std::collections::{BTreeMap, HashMap};

use coppice_gc::{Contents, Dyn, Gc, GcCell, Mutator, Plain};

use crate::value::Val::{Int, List, Map, Nil, Str};
use crate::value::{Env, Native, Result, Val, Variables, fail};

type Code = for<'m> fn(&'m Mutator, &[Val<'m>]) -> Result<Val<'m>>;

impl Native for Plain<Code> {
    fn call<'m>(&self, m: &'m Mutator, arguments: &[Val<'m>]) -> Result<Val<'m>> {
        self.0(m, arguments)
    }
}

/// A native closure: it has captured a function, and the first of its arguments.
#[derive(Contents)]
struct Partial<'m> {
    function: Gc<'m, Dyn<dyn Native>>,
    first: Vec<Val<'m>>,
}

impl Native for GcCell<Partial<'static>> {
    fn call<'m>(&self, m: &'m Mutator, rest: &[Val<'m>]) -> Result<Val<'m>> {
        let partial = self.borrow(m);
        partial.function.call(m, &[&partial.first, rest].concat())
    }
}

fn arithmetic<'m>(arguments: &[Val<'m>], operate: fn(i64, i64) -> Option<i64>) -> Result<Val<'m>> {
    let [Int(left), Int(right)] = *arguments else { return fail("expected two integers") };
    Ok(operate(left, right).map_or(Nil, Int))
}

/// A comparison gives 1 or nil, and arithmetic that overflows gives nil.
const NATIVES: &[(&str, Code)] = &[
    ("+", |_, arguments| arithmetic(arguments, i64::checked_add)),
    ("-", |_, arguments| arithmetic(arguments, i64::checked_sub)),
    ("*", |_, arguments| arithmetic(arguments, i64::checked_mul)),
    ("<", |_, arguments| arithmetic(arguments, |left, right| (left < right).then_some(1))),
    ("list", |m, items| Ok(List(m.alloc_cell(items.to_vec())?))),
    ("map", |m, _| Ok(Map(m.alloc_cell(BTreeMap::<String, Val>::new())?))),
    ("len", |m, arguments| match *arguments {
        [List(list)] => Ok(Int(list.borrow(m).len() as i64)),
        _ => fail("expected a list"),
    }),
    ("push", |m, arguments| {
        let [List(list), item] = *arguments else { return fail("expected a list and an item") };
        list.borrow_mut(m).push(item);
        Ok(List(list))
    }),
    ("get", |m, arguments| match *arguments {
        [List(list), Int(index)] => Ok(list.borrow(m).get(index as usize).copied().unwrap_or(Nil)),
        [Map(map), Str(key)] => Ok(map.borrow(m).get(&*key).copied().unwrap_or(Nil)),
        _ => fail("expected a list and an index, or a map and a word"),
    }),
    ("put", |m, arguments| {
        let [Map(map), Str(key), value] = *arguments else {
            return fail("expected a map, a word and a value");
        };
        map.borrow_mut(m).insert(key.to_string(), value);
        Ok(Map(map))
    }),
    ("partial", |m, arguments| {
        let [Val::Native(function), ref first @ ..] = *arguments else {
            return fail("expected a native function");
        };
        let partial = m.alloc_cell(Partial { function, first: first.to_vec() })?;
        Ok(Val::Native(Dyn::<dyn Native>::new(m, partial, |it| it)?))
    }),
];

pub fn globals(m: &Mutator) -> Result<Gc<'_, Env>> {
    let mut names = HashMap::from([("nil".into(), Nil)]);
    for &(name, code) in NATIVES {
        names.insert(name.into(), Val::Native(Dyn::<dyn Native>::new(m, m.alloc(Plain(code))?, |it| it)?));
    }
    Ok(m.alloc_cell(Variables { names, parent: None })?)
}
