//! Lox's values and objects, and the compiled program that they refer to.

use std::sync::Mutex;

use coppice_gc::{Alias, AllocError, Field, Gc, Mutator, NanBoxing, Trace, ValueField};

use crate::code::{Capture, INIT, Name, Op, Place};
use crate::layout::Layout;
use crate::scheduler::Waiters;

/// Null is no Lox value. It marks a global, a field or a result that has not been set.
pub type Value<'m> = coppice_gc::Value<'m, NanBoxing>;

// The immediates. A native function is `NATIVES` plus its name.
const NIL: u32 = 0;
const FALSE: u32 = 1;
const TRUE: u32 = 2;
const NATIVES: u32 = 3;

pub fn nil() -> Value<'static> {
    Value::immediate(NIL)
}

pub fn boolean(truth: bool) -> Value<'static> {
    Value::immediate(if truth { TRUE } else { FALSE })
}

pub fn native(name: Name) -> Value<'static> {
    Value::immediate(NATIVES + name)
}

pub fn as_native(value: Value<'_>) -> Option<Name> {
    value.as_immediate()?.checked_sub(NATIVES)
}

pub fn is_true(value: Value<'_>) -> bool {
    !matches!(value.as_immediate(), Some(NIL | FALSE))
}

#[inline]
pub fn equal(a: Value<'_>, b: Value<'_>) -> bool {
    match (a.as_float(), b.as_float()) {
        (Some(a), Some(b)) => a == b,
        _ => a == b || b.downcast::<str>().is_some_and(|b| a.downcast::<str>().is_some_and(|a| *a == *b)),
    }
}

/// What `print` shows.
pub fn show(m: &Mutator, value: Value<'_>) -> String {
    if let Some(number) = value.as_float() {
        if number.is_nan() { "nan".into() } else { number.to_string() }
    } else if let Some(text) = value.downcast::<str>() {
        text.to_string()
    } else if let Some((closure, _)) = as_function(m, value) {
        format!("<fn {}>", closure.function.name)
    } else if let Some(class) = value.downcast::<Class>() {
        class.declaration.name.clone()
    } else if let Some(instance) = value.downcast::<Instance>() {
        format!("{} instance", instance.class(m).declaration.name)
    } else {
        String::from(match value.as_immediate() {
            Some(NIL) => "nil",
            Some(FALSE) => "false",
            Some(TRUE) => "true",
            Some(_) => "<native fn>",
            None if value.downcast::<Thread>().is_some() => "<thread>",
            None => "<channel>",
        })
    }
}

/// The closure of a function or a bound method, with its receiver or null.
pub fn as_function<'m>(m: &'m Mutator, value: Value<'m>) -> Option<(Gc<'m, Closure>, Value<'m>)> {
    match value.downcast::<BoundMethod>() {
        Some(bound) => Some((bound.method.get(m).downcast()?, bound.receiver.get(m))),
        None => Some((value.downcast()?, Value::NULL)),
    }
}

/// Code holds no reference, so it lives outside the heap, and objects point to it like any plain data.
#[derive(Default)]
pub struct Program {
    /// The script is the last.
    pub functions: Vec<Function>,
    pub classes: Vec<ClassDeclaration>,
    pub names: Vec<String>,
    pub strings: Vec<String>,
    /// The most slots that any frame needs.
    pub widest_frame: usize,
}

pub struct Function {
    pub name: String,
    pub arity: u8,
    pub code: Vec<Op>,
    /// One for each instruction.
    pub places: Vec<Place>,
    pub numbers: Vec<f64>,
    pub captures: Vec<Capture>,
    pub alias: Alias<Closure>,
}

pub struct ClassDeclaration {
    pub name: String,
    pub inherits: bool,
    pub methods: Vec<Name>,
    pub layout: Layout,
    pub alias: Alias<Class>,
    pub instance_alias: Alias<Instance>,
}

#[derive(Trace)]
pub struct Closure {
    pub function: &'static Function,
    pub upvalues: Field<[Field<Upvalue>]>,
}

impl Closure {
    #[inline]
    pub fn upvalue<'m>(&self, m: &'m Mutator, index: u16) -> Gc<'m, Upvalue> {
        let upvalue = self.upvalues.get(m).and_then(|upvalues| upvalues[usize::from(index)].get(m));
        upvalue.expect("the closure was made with it")
    }
}

/// A captured variable. It is in the heap from its declaration on, so no thread reaches into another's stack.
#[derive(Trace)]
pub struct Upvalue(pub ValueField);

#[derive(Trace)]
pub struct BoundMethod {
    pub method: ValueField,
    pub receiver: ValueField,
}

#[derive(Trace)]
pub struct Class {
    pub declaration: &'static ClassDeclaration,
    /// A hash table that never changes, with inherited methods too. It has at least one empty entry.
    methods: Field<[(Name, Field<Closure>)]>,
}

impl Class {
    pub fn new<'m>(
        m: &'m Mutator,
        declaration: &'static ClassDeclaration,
        superclass: Option<Gc<'m, Self>>,
        own: &[Value<'m>],
    ) -> Result<Gc<'m, Self>, AllocError> {
        let mut methods = Vec::new();
        if let Some(superclass) = superclass {
            declaration.layout.inherit(&superclass.declaration.layout);
            methods.extend(superclass.table(m).iter().filter_map(|(name, it)| Some((*name, it.get(m)?))));
        }
        methods.extend(declaration.methods.iter().copied().zip(own.iter().filter_map(|it| it.downcast())));
        let mut table = vec![(0, None); (2 * methods.len()).next_power_of_two()];
        for (name, method) in methods {
            let index = Self::probe(name, table.len(), |at| table[at].0 == name || table[at].1.is_none());
            table[index] = (name, Some(method));
        }
        let methods = Some(m.alloc_array_from_fn(table.len(), |index| Ok(table[index]))?);
        m.alloc_aliased(declaration.alias, ClassInit { declaration, methods })
    }

    #[inline]
    fn probe(name: Name, len: usize, stop: impl Fn(usize) -> bool) -> usize {
        let mut index = name as usize & (len - 1);
        while !stop(index) {
            index = (index + 1) & (len - 1);
        }
        index
    }

    #[inline]
    fn table<'m>(&self, m: &'m Mutator) -> &'m [(Name, Field<Closure>)] {
        Gc::to_ref(self.methods.get(m).expect("the class was made with it"))
    }

    #[inline]
    pub fn method<'m>(&self, m: &'m Mutator, name: Name) -> Option<Gc<'m, Closure>> {
        let table = self.table(m);
        table[Self::probe(name, table.len(), |at| table[at].0 == name || table[at].1.get(m).is_none())]
            .1
            .get(m)
    }

    #[inline]
    pub fn initializer<'m>(&self, m: &'m Mutator) -> Option<Gc<'m, Closure>> {
        self.method(m, INIT)
    }
}

#[derive(Trace)]
pub struct Instance {
    class: Field<Class>,
    /// By the indexes of the class's layout.
    fields: Field<[ValueField]>,
    /// Those whose indexes lie past that array.
    extra: Field<ExtraField>,
}

#[derive(Trace)]
struct ExtraField {
    name: Name,
    value: ValueField,
    next: Field<ExtraField>,
}

impl ExtraField {
    fn find<'m>(m: &'m Mutator, list: Option<Gc<'m, Self>>, name: Name) -> Option<&'m ValueField> {
        let found = std::iter::successors(list, |field| field.next.get(m)).find(|field| field.name == name);
        Some(&Gc::to_ref(found?).value)
    }
}

impl Instance {
    #[inline]
    pub fn new<'m>(m: &'m Mutator, class: Gc<'m, Class>) -> Result<Gc<'m, Self>, AllocError> {
        let ClassDeclaration { layout, instance_alias, .. } = class.declaration;
        let fields = match layout.width() {
            0 => None,
            width => Some(m.alloc_array(width)?),
        };
        m.alloc_aliased(*instance_alias, InstanceInit { class: Some(class), fields, extra: None })
    }

    #[inline]
    pub fn class<'m>(&self, m: &'m Mutator) -> Gc<'m, Class> {
        self.class.get(m).expect("the instance was made with it")
    }

    #[inline]
    fn in_array<'m>(&self, m: &'m Mutator, index: usize) -> Option<&'m ValueField> {
        Gc::to_ref(self.fields.get(m)?).get(index)
    }

    /// The place for a field, if the instance has one. It holds null until it is set.
    #[inline]
    pub fn field<'m>(&self, m: &'m Mutator, name: Name) -> Option<&'m ValueField> {
        let index = self.class(m).declaration.layout.index(name)?;
        self.in_array(m, index).or_else(|| ExtraField::find(m, self.extra.get(m), name))
    }

    /// Sets a field that had no place. Another thread may be adding the same one.
    pub fn add_field(&self, m: &Mutator, name: Name, value: Value<'_>) -> Result<(), AllocError> {
        let (index, mut next) = (self.class(m).declaration.layout.learn(name), self.extra.get(m));
        loop {
            if let Some(field) = self.in_array(m, index).or_else(|| ExtraField::find(m, next, name)) {
                field.set(m, value);
                return Ok(());
            }
            let added = m.alloc(ExtraFieldInit { name, value, next })?;
            match self.extra.compare_exchange(m, next, Some(added)) {
                Ok(_) => return Ok(()),
                Err(newer) => next = newer,
            }
        }
    }
}

// An ordinary mutex is right for the next two. Its guard borrows the object, so it cannot reach a safepoint.

#[derive(Trace)]
pub struct Thread {
    pub result: ValueField,
    /// Its lock also guards the result.
    pub joiners: Mutex<Waiters>,
}

/// The queue is in the heap and not made of roots, so a channel that is in its own queue can be collected.
#[derive(Trace)]
pub struct Channel {
    pub first: Field<Message>,
    pub last: Field<Message>,
    /// Its lock also guards the queue.
    pub receivers: Mutex<Waiters>,
}

#[derive(Trace)]
pub struct Message {
    pub value: ValueField,
    pub next: Field<Message>,
}
