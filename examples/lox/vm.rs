//! One thread's interpreter.

use std::cell::RefCell;

use coppice_gc::{AllocError, Field, Gc, Mutator, Root, Site, ValueField, ValueStack};

use crate::code::{Capture, INIT, NUMBERS, Name, Op, Place, Slot};
use crate::natives;
use crate::object::{
    BoundMethodInit, Class, Closure, ClosureInit, Function, Instance, Program, Upvalue, UpvalueInit, Value,
    as_function, as_native, boolean, equal, is_true, native, nil, show,
};
use crate::request::{Fault, Request, check_arity};
use crate::scheduler::Scheduler;

const MAX_FRAMES: usize = 20_000;
const MAX_SLOTS: usize = 4 << 20;
/// How far the stack can grow before the loop must return for more.
const SPARE_SLOTS: usize = 256;
/// The frames that an error's report shows.
const REPORTED_FRAMES: usize = 20;

/// What all threads share. Each reads it at every poll, so it must not share a cache line with what one writes.
#[repr(align(128))]
pub struct World {
    pub program: &'static Program,
    /// By name.
    globals: Root<[ValueField]>,
    strings: Root<[Field<str>]>,
    pub scheduler: Scheduler,
}

impl World {
    pub fn new(m: &Mutator, program: &'static Program) -> Result<Self, AllocError> {
        let (names, literals) = (&program.names, &program.strings);
        let globals = m.root(m.alloc_array::<ValueField>(names.len())?);
        (0..INIT).for_each(|name| globals.get(m)[name as usize].set(m, native(name)));
        globals.set_label(m, "globals");
        let strings =
            m.root(m.alloc_array_from_fn(literals.len(), |at| m.alloc_str(&literals[at]).map(Some))?);
        strings.set_label(m, "string literals");
        Ok(Self { program, globals, strings, scheduler: Scheduler::default() })
    }

    #[cold]
    fn undefined(&self, what: &str, name: Name) -> Fault {
        Fault::Error(format!("Undefined {what} '{}'.", self.program.names[name as usize]))
    }

    /// A method and its receiver, or a field's value and null.
    #[inline(always)]
    fn property<'m>(&self, m: &'m Mutator, object: Value<'m>, name: Name) -> Result<[Value<'m>; 2], Fault> {
        let instance = object.downcast::<Instance>().ok_or("Only instances have properties.")?;
        if let Some(value) = instance.field(m, name).map(|field| field.get(m)).filter(|it| !it.is_null()) {
            return Ok([value, Value::NULL]);
        }
        Ok([self.method(m, &instance.class(m), name)?, object])
    }

    #[inline(always)]
    fn method<'m>(&self, m: &'m Mutator, class: &Class, name: Name) -> Result<Value<'m>, Fault> {
        Ok(class.method(m, name).ok_or_else(|| self.undefined("property", name))?.into())
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    function: &'static Function,
    /// The instruction that is running, or is about to.
    pc: usize,
    /// Where its slots start in the stack.
    base: usize,
}

impl Frame {
    fn place(&self) -> Place {
        self.function.places[self.pc]
    }

    pub fn site(&self) -> Site {
        self.place().site
    }

    #[inline(always)]
    fn skip_if(&mut self, condition: bool, distance: u32) {
        if condition {
            // It keeps this a branch. With a conditional move, the next instruction would wait for the condition.
            std::hint::cold_path();
            self.pc += distance as usize;
        }
    }

    /// Has the profiler charge allocations to the current line.
    #[inline(always)]
    fn charge(&self, m: &Mutator) {
        m.set_site(Some(self.site()));
    }
}

/// The frames below the running one. The profiler reads them in the middle of an allocation.
pub type Callers = RefCell<Vec<Frame>>;

pub struct Vm<'a> {
    world: &'a World,
    /// The thread's only roots.
    stack: ValueStack,
    frame: Frame,
    callers: &'a Callers,
}

impl<'a> Vm<'a> {
    /// Prepares to run `function`. `slots` are its closure, and its receiver if it has one.
    pub fn new(
        m: &Mutator,
        world: &'a World,
        callers: &'a Callers,
        function: &'static Function,
        slots: [Value<'_>; 2],
    ) -> Self {
        let mut stack = ValueStack::new(m);
        stack.set_label(m, "Lox stack");
        slots.into_iter().for_each(|value| stack.push(m, value));
        Self { world, stack, frame: Frame { function, pc: 0, base: 0 }, callers }
    }

    /// Runs until the next request. An instruction that finds no room is run again after a collection.
    pub fn resume(&mut self, m: &mut Mutator) -> Result<Request, String> {
        let mut retrying = false;
        let outcome = m.retry(|m| {
            self.stack.resize(m, self.frame.base + self.world.program.widest_frame + SPARE_SLOTS);
            let (stack, mut frame) = (self.stack.as_mut_slice(m), self.frame);
            let outcome = interpret(m, self.world, stack, &mut frame, self.callers, retrying);
            (self.frame, retrying) = (frame, true);
            self.stack.truncate(m, frame.base + usize::from(frame.place().live));
            match outcome {
                Ok(request) => Ok(Ok(request)),
                Err(Fault::Error(message)) => Ok(Err(message)),
                Err(Fault::NoRoom(error)) => Err(error),
            }
        });
        outcome.unwrap_or_else(|error| Err(out_of_memory(error)))
    }

    /// Moves past an instruction whose request has been met.
    pub fn complete(&mut self) {
        self.frame.pc += 1;
    }

    /// `message`, then a line for each frame.
    pub fn report(&self, message: &str) -> String {
        let (callers, mut report) = (self.callers.borrow(), message.to_owned());
        for frame in std::iter::once(&self.frame).chain(callers.iter().rev()).take(REPORTED_FRAMES) {
            let (line, name) = (frame.place().line, &frame.function.name);
            report += &match name.is_empty() {
                true => format!("\n[line {line}] in script"),
                false => format!("\n[line {line}] in {name}()"),
            };
        }
        if callers.len() >= REPORTED_FRAMES {
            report += &format!("\n... and {} more", callers.len() + 1 - REPORTED_FRAMES);
        }
        report
    }
}

pub fn out_of_memory(error: AllocError) -> String {
    match error {
        AllocError::TooLarge => "Out of memory: the value is larger than the heap (see COPPICE_MAX_HEAP).",
        _ => "Out of memory: live objects fill the heap (see COPPICE_MAX_HEAP).",
    }
    .into()
}

/// The running function's part of the stack, which is shorter than `NUMBERS`, and its numbers.
struct Slots<'a, 'm>(&'a mut [Value<'m>], &'a [f64]);

impl<'m> Slots<'_, 'm> {
    #[inline(always)]
    fn get(&self, slot: Slot) -> Value<'m> {
        self.0
            .get(usize::from(slot))
            .copied()
            .unwrap_or_else(|| Value::float(self.1[usize::from(slot - NUMBERS)]))
    }

    #[inline(always)]
    fn set(&mut self, slot: Slot, value: impl Into<Value<'m>>) {
        self.0[usize::from(slot)] = value.into();
    }

    #[inline(always)]
    fn set_pair(&mut self, slot: Slot, pair: [Value<'m>; 2]) {
        self.0[usize::from(slot)..][..2].copy_from_slice(&pair);
    }

    #[inline(always)]
    fn numbers<R>(&self, a: Slot, b: Slot, op: impl Fn(f64, f64) -> R) -> Result<R, &'static str> {
        let (a, b) = self.get(a).as_float().zip(self.get(b).as_float()).ok_or("Operands must be numbers.")?;
        Ok(op(a, b))
    }

    #[inline(always)]
    fn shared(&self, slot: Slot) -> Gc<'m, Upvalue> {
        self.get(slot).downcast().expect("the local was shared when it was declared")
    }

    #[inline(always)]
    fn upvalue(&self, m: &'m Mutator, index: u16) -> Gc<'m, Upvalue> {
        self.get(0).downcast::<Closure>().expect("a frame starts with its closure").upvalue(m, index)
    }

    #[inline(always)]
    fn closure(&self, m: &'m Mutator, function: &'static Function) -> Result<Gc<'m, Closure>, AllocError> {
        let capture = |index: usize| match function.captures[index] {
            Capture::Local(slot) => Ok(Some(self.shared(slot))),
            Capture::Upvalue(index) => Ok(Some(self.upvalue(m, index))),
        };
        let upvalues = match function.captures.len() {
            0 => None,
            count => Some(m.alloc_array_from_fn(count, capture)?),
        };
        m.alloc_aliased(function.alias, ClosureInit { function, upvalues })
    }
}

/// The loop. Nothing moves while it runs, so it roots nothing. If `retrying`, it returns at its first poll, so
/// that a later instruction's failure is not taken for a repeat.
#[inline(always)]
fn interpret<'m>(
    m: &'m Mutator,
    world: &World,
    stack: &mut [Value<'m>],
    frame: &mut Frame,
    callers: &Callers,
    retrying: bool,
) -> Result<Request, Fault> {
    let (program, globals, strings) = (world.program, world.globals.get(m), world.strings.get(m));
    let highest_base = if retrying { 0 } else { stack.len() - program.widest_frame };
    loop {
        let code = &frame.function.code[..];
        let mut slots = Slots(&mut stack[frame.base..][..program.widest_frame], &frame.function.numbers);
        // An instruction that loops, calls, returns or allocates breaks out to the poll.
        frame.pc = loop {
            let next = frame.pc + 1;
            match code[frame.pc] {
                Op::Nil(to) => slots.set(to, nil()),
                Op::Bool(to, truth) => slots.set(to, boolean(truth)),
                Op::Number(to, number) => slots.set(to, Value::float(number)),
                Op::String(to, index) => slots.set(to, strings[index as usize].get(m).expect("it was made")),
                Op::Move(to, from) => slots.set(to, slots.get(from)),

                Op::Share(slot) => {
                    frame.charge(m);
                    slots.set(slot, m.alloc(UpvalueInit(slots.get(slot)))?);
                    break next;
                }
                Op::GetShared(to, slot) => slots.set(to, slots.shared(slot).0.get(m)),
                Op::SetShared(slot, from) => slots.shared(slot).0.set(m, slots.get(from)),
                Op::GetUpvalue(to, index) => slots.set(to, slots.upvalue(m, index).0.get(m)),
                Op::SetUpvalue(index, from) => slots.upvalue(m, index).0.set(m, slots.get(from)),
                Op::DefineGlobal(name, from) => globals[name as usize].set(m, slots.get(from)),
                Op::GetGlobal(to, name) => match globals[name as usize].get(m) {
                    value if value.is_null() => return Err(world.undefined("variable", name)),
                    value => slots.set(to, value),
                },
                Op::SetGlobal(name, from) => match globals[name as usize].get(m) {
                    value if value.is_null() => return Err(world.undefined("variable", name)),
                    _ => globals[name as usize].set(m, slots.get(from)),
                },

                Op::GetProperty(to, object, name) => match world.property(m, slots.get(object), name)? {
                    [value, receiver] if receiver.is_null() => slots.set(to, value),
                    [method, receiver] => {
                        frame.charge(m);
                        slots.set(to, m.alloc(BoundMethodInit { method, receiver })?);
                        break next;
                    }
                },
                Op::SetProperty(to, object, name, from) => {
                    let instance =
                        slots.get(object).downcast::<Instance>().ok_or("Only instances have fields.")?;
                    let value = slots.get(from);
                    let Some(field) = instance.field(m, name) else {
                        frame.charge(m);
                        instance.add_field(m, name, value)?;
                        slots.set(to, value);
                        break next;
                    };
                    field.set(m, value);
                    slots.set(to, value);
                }
                Op::GetMethod(to, object, name) => {
                    slots.set_pair(to, world.property(m, slots.get(object), name)?)
                }
                Op::GetSuper(to, this, class, name) => {
                    let class = slots.get(class).downcast::<Class>().expect("the subclass has checked it");
                    slots.set_pair(to, [world.method(m, &class, name)?, slots.get(this)]);
                }
                Op::Bind(to) => {
                    frame.charge(m);
                    slots.set(
                        to,
                        m.alloc(BoundMethodInit { method: slots.get(to), receiver: slots.get(to + 1) })?,
                    );
                    break next;
                }

                Op::Not(to, a) => slots.set(to, boolean(!is_true(slots.get(a)))),
                Op::Negate(to, a) => {
                    slots.set(to, Value::float(-slots.get(a).as_float().ok_or("Operand must be a number.")?));
                }
                Op::Add(to, a, b) => match slots.numbers(a, b, |a, b| a + b) {
                    Ok(sum) => slots.set(to, Value::float(sum)),
                    Err(_) => {
                        let texts = slots.get(a).downcast::<str>().zip(slots.get(b).downcast::<str>());
                        let (a, b) = texts.ok_or("Operands must be two numbers or two strings.")?;
                        frame.charge(m);
                        slots.set(to, m.alloc_concat(&[&a, &b])?);
                        break next;
                    }
                },
                Op::Subtract(to, a, b) => slots.set(to, slots.numbers(a, b, |a, b| Value::float(a - b))?),
                Op::Multiply(to, a, b) => slots.set(to, slots.numbers(a, b, |a, b| Value::float(a * b))?),
                Op::Divide(to, a, b) => slots.set(to, slots.numbers(a, b, |a, b| Value::float(a / b))?),
                Op::Less(to, a, b) => slots.set(to, slots.numbers(a, b, |a, b| boolean(a < b))?),
                Op::LessOrEqual(to, a, b) => slots.set(to, slots.numbers(a, b, |a, b| boolean(a <= b))?),
                Op::Equal(to, a, b) => slots.set(to, boolean(equal(slots.get(a), slots.get(b)))),
                Op::NotEqual(to, a, b) => slots.set(to, boolean(!equal(slots.get(a), slots.get(b)))),

                Op::Jump(distance) => frame.pc += distance as usize,
                Op::JumpIf(a, when, distance) => frame.skip_if(is_true(slots.get(a)) == when, distance),
                Op::JumpUnlessLess(a, b, distance) => {
                    frame.skip_if(!slots.numbers(a, b, |a, b| a < b)?, distance)
                }
                Op::JumpUnlessLessOrEqual(a, b, distance) => {
                    frame.skip_if(!slots.numbers(a, b, |a, b| a <= b)?, distance)
                }
                Op::JumpIfEqual(a, b, when, distance) => {
                    frame.skip_if(equal(slots.get(a), slots.get(b)) == when, distance)
                }
                Op::Loop(distance) => break frame.pc - distance as usize,
                Op::Call(at, first, count) => {
                    let arguments = usize::from(first)..usize::from(first) + usize::from(count);
                    let callee = slots.get(at);
                    let (closure, receiver) = if let Some(closure) = callee.downcast::<Closure>() {
                        (closure, if first == at + 1 { Value::NULL } else { slots.get(at + 1) })
                    } else if let Some(class) = callee.downcast::<Class>() {
                        frame.charge(m);
                        let instance = Instance::new(m, class)?;
                        let Some(initializer) = class.initializer(m) else {
                            check_arity(0, arguments.len())?;
                            slots.set(at, instance);
                            break next;
                        };
                        (initializer, instance.into())
                    } else if let Some(native) = as_native(callee) {
                        frame.charge(m);
                        let (result, request) =
                            natives::call(m, &world.scheduler, native, &slots.0[arguments])?;
                        slots.set(at, result.unwrap_or(callee));
                        let Some(request) = request else { break next };
                        return Ok(request);
                    } else {
                        as_function(m, callee).ok_or("Can only call functions and classes.")?
                    };
                    check_arity(closure.function.arity, arguments.len())?;
                    let mut callers = callers.borrow_mut();
                    if callers.len() == MAX_FRAMES || frame.base > MAX_SLOTS {
                        return Err("Stack overflow.".into());
                    }
                    let parameters = at + if receiver.is_null() { 1 } else { 2 };
                    if parameters != first {
                        slots.0.copy_within(arguments, parameters.into());
                    }
                    slots.set(at, closure);
                    if !receiver.is_null() {
                        slots.set(at + 1, receiver);
                    }
                    callers.push(*frame);
                    (frame.function, frame.base) = (closure.function, frame.base + usize::from(at));
                    break 0;
                }
                Op::Return(from) => {
                    let result = slots.get(from);
                    let Some(caller) = callers.borrow_mut().pop() else {
                        return Ok(Request::Finish(m.root_value(result)));
                    };
                    slots.set(0, result);
                    *frame = caller;
                    break caller.pc + 1;
                }
                Op::Print(from) => return Ok(Request::Print(show(m, slots.get(from)))),

                Op::Closure(to, index) => {
                    frame.charge(m);
                    slots.set(to, slots.closure(m, &program.functions[index as usize])?);
                    break next;
                }
                Op::Class(to, index) => {
                    let declaration = &program.classes[index as usize];
                    let superclass = match declaration.inherits {
                        true => Some(slots.get(to).downcast().ok_or("Superclass must be a class.")?),
                        false => None,
                    };
                    let methods = &slots.0[usize::from(to) + usize::from(declaration.inherits)..];
                    frame.charge(m);
                    slots.set(
                        to,
                        Class::new(m, declaration, superclass, &methods[..declaration.methods.len()])?,
                    );
                    break next;
                }
            }
            frame.pc += 1;
        };
        if frame.base >= highest_base || m.is_safepoint_due() || world.scheduler.is_halted() {
            return Ok(Request::Safepoint);
        }
    }
}
