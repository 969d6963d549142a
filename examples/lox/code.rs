//! The bytecode.
//!
//! Operands name slots of the running function's frame, and an instruction's result goes to its first. A frame
//! holds the closure, `this` if it is a method, the parameters, the locals, and then temporaries.

use coppice_gc::Site;

pub type Slot = u16;
/// An operand from here on is no slot, but one of the function's numbers.
pub const NUMBERS: Slot = 1 << 15;

/// An identifier, as an index into the program's names.
pub type Name = u32;

/// The names that every program starts with: the native functions, then `init`.
pub const KNOWN_NAMES: [&str; 8] = ["clock", "gc", "spawn", "join", "channel", "send", "receive", "init"];
pub const INIT: Name = KNOWN_NAMES.len() as Name - 1;

#[derive(Clone, Copy)]
pub enum Op {
    Nil(Slot),
    Bool(Slot, bool),
    /// For a function that has run out of operands for its numbers.
    Number(Slot, f64),
    String(Slot, u32),
    Move(Slot, Slot),

    /// Moves a local that closures capture to the heap, and leaves its upvalue in its slot.
    Share(Slot),
    GetShared(Slot, Slot),
    SetShared(Slot, Slot),
    GetUpvalue(Slot, u16),
    SetUpvalue(u16, Slot),
    DefineGlobal(Name, Slot),
    GetGlobal(Slot, Name),
    SetGlobal(Name, Slot),

    GetProperty(Slot, Slot, Name),
    /// The result, the instance, the field and the value.
    SetProperty(Slot, Slot, Name, Slot),
    /// Fills two slots: with a method and its receiver, or with a field's value and null.
    GetMethod(Slot, Slot, Name),
    /// The same, from a receiver and the class to search.
    GetSuper(Slot, Slot, Slot, Name),
    /// Makes a bound method of two such slots.
    Bind(Slot),

    Not(Slot, Slot),
    Negate(Slot, Slot),
    Add(Slot, Slot, Slot),
    Subtract(Slot, Slot, Slot),
    Multiply(Slot, Slot, Slot),
    Divide(Slot, Slot, Slot),
    Equal(Slot, Slot, Slot),
    NotEqual(Slot, Slot, Slot),
    Less(Slot, Slot, Slot),
    LessOrEqual(Slot, Slot, Slot),

    /// Skips this many instructions.
    Jump(u32),
    /// The same, if the slot's truth is as given.
    JumpIf(Slot, bool, u32),
    JumpUnlessLess(Slot, Slot, u32),
    JumpUnlessLessOrEqual(Slot, Slot, u32),
    /// The same, if the two are equal or not, as given.
    JumpIfEqual(Slot, Slot, bool, u32),
    /// Goes back this many instructions.
    Loop(u32),
    /// The callee, the first argument, and their number. A receiver may lie between the two.
    Call(Slot, Slot, u8),
    Return(Slot),
    Print(Slot),

    /// Instantiates one of the program's functions.
    Closure(Slot, u32),
    /// Instantiates one of its classes. The superclass, if any, and the methods lie from the slot on.
    Class(Slot, u32),
}

/// What only errors, safepoints and the profiler need to know of an instruction.
#[derive(Clone, Copy)]
pub struct Place {
    pub line: u32,
    pub site: Site,
    /// The slots in use just before it.
    pub live: Slot,
}

/// Where the function that makes a closure finds one of its upvalues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Capture {
    Local(Slot),
    Upvalue(u16),
}
