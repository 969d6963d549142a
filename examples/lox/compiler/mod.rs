//! Tokens to bytecode, by recursive descent. This file has the token stream, errors and variables.
//!
//! The source is compiled twice. The first pass finds the errors, the names, and the locals that closures
//! capture, so that the second can put those in the heap from their declarations on.

mod builder;
mod expression;
mod scanner;
mod statement;

use std::collections::{HashMap, HashSet};
use std::io;

use coppice_gc::Heap;

use crate::code::{Capture, KNOWN_NAMES, Name, Op, Slot};
use crate::object::Program;
use builder::{Builder, Local, Role};
use scanner::{Kind, Token};

const MAX_LOCALS: usize = 255;
const MAX_UPVALUES: usize = 256;
const MAX_ARGUMENTS: usize = 255;
const MAX_SLOTS: usize = 30_000;
const MAX_NESTING: usize = 10_000;
/// Native stack for each level of nesting. It is ample even without optimization.
const STACK_PER_LEVEL: usize = 8 << 10;

/// The program or its errors. It fails only if no thread can be started.
pub fn compile(heap: &Heap, file: &str, source: &str) -> io::Result<Result<Program, Vec<String>>> {
    std::thread::scope(|threads| {
        let thread = std::thread::Builder::new().stack_size(MAX_NESTING * STACK_PER_LEVEL);
        Ok(thread.spawn_scoped(threads, || Compiler::run(heap, file, source))?.join().unwrap())
    })
}

/// A syntax error has been reported, and the enclosing declaration is given up.
struct Unwind;

type Parsed<T = ()> = Result<T, Unwind>;

/// Numbers distinct texts in order.
#[derive(Default)]
struct Numbering<'s>(HashMap<&'s str, u32>);

impl<'s> Numbering<'s> {
    fn of(&mut self, text: &'s str) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(text).or_insert(next)
    }

    fn into_texts(self) -> Vec<String> {
        let mut texts = vec![String::new(); self.0.len()];
        self.0.into_iter().for_each(|(text, number)| texts[number as usize] = text.to_owned());
        texts
    }
}

struct OpenClass {
    inherits: bool,
    /// Those that its methods assign through `this`.
    fields: Vec<Name>,
}

#[derive(Clone, Copy)]
enum Variable {
    Local(Slot),
    Shared(Slot),
    Upvalue(u16),
    Global(Name),
}

struct Compiler<'s> {
    heap: &'s Heap,
    file: &'s str,
    tokens: Vec<Token<'s>>,
    next: usize,
    errors: Vec<String>,
    nesting: usize,
    /// After an error whose sequel would only be noise.
    abandoned: bool,
    /// Innermost last, as are the classes.
    functions: Vec<Builder<'s>>,
    classes: Vec<OpenClass>,
    /// Locals, by where they are declared.
    captured: HashSet<usize>,
    names: Numbering<'s>,
    strings: Numbering<'s>,
    program: Program,
}

impl<'s> Compiler<'s> {
    fn run(heap: &'s Heap, file: &'s str, source: &'s str) -> Result<Program, Vec<String>> {
        let (tokens, errors) = scanner::scan(source);
        let mut compiler = Self {
            heap,
            file,
            tokens,
            next: 0,
            errors,
            nesting: 0,
            abandoned: false,
            functions: Vec::new(),
            classes: Vec::new(),
            captured: HashSet::new(),
            names: Numbering(KNOWN_NAMES.into_iter().zip(0..).collect()),
            strings: Numbering::default(),
            program: Program::default(),
        };
        for _pass in 0..2 {
            (compiler.next, compiler.program) = (0, Program::default());
            compiler.script();
            if !compiler.errors.is_empty() {
                compiler.errors.dedup();
                return Err(compiler.errors);
            }
        }
        let (names, strings) = (compiler.names.into_texts(), compiler.strings.into_texts());
        Ok(Program { names, strings, ..compiler.program })
    }

    /// The innermost function.
    fn code(&mut self) -> &mut Builder<'s> {
        self.functions.last_mut().expect("the script is open")
    }

    fn peek(&self) -> Token<'s> {
        self.tokens[self.next]
    }

    fn previous(&self) -> Token<'s> {
        self.tokens[self.next.saturating_sub(1)]
    }

    fn at_end(&self) -> bool {
        self.peek().kind == Kind::End
    }

    fn advance(&mut self) -> Token<'s> {
        let token = self.peek();
        self.next += usize::from(!self.at_end());
        token
    }

    fn accept(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.next += usize::from(found);
        found
    }

    /// Takes the token `text`, and returns its line. `context` ends the message if it is missing.
    fn expect(&mut self, text: &str, context: &str) -> Parsed<u32> {
        if self.accept(text) {
            Ok(self.previous().line)
        } else {
            self.fail(&format!("Expect '{text}' {context}."))
        }
    }

    fn identifier(&mut self, what: &str) -> Parsed<Token<'s>> {
        if self.peek().kind == Kind::Identifier {
            Ok(self.advance())
        } else {
            self.fail(&format!("Expect {what} name."))
        }
    }

    /// Reports an error after which parsing can go on.
    fn error(&mut self, at: Token<'_>, message: &str) {
        let place = if at.kind == Kind::End { "end".into() } else { format!("'{}'", at.text) };
        if !self.abandoned {
            self.errors.push(format!("[line {}] Error at {place}: {message}", at.line));
        }
    }

    fn fail<T>(&mut self, message: &str) -> Parsed<T> {
        self.error(self.peek(), message);
        Err(Unwind)
    }

    /// Every cycle of the grammar goes through here, which bounds the native stack and the frame.
    fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        let too_deep = self.nesting == MAX_NESTING;
        if too_deep || self.code().peak > MAX_SLOTS {
            self.error(
                self.peek(),
                if too_deep { "Too much nesting." } else { "Too many values in function." },
            );
            (self.abandoned, self.next) = (true, self.tokens.len() - 1);
            return Err(Unwind);
        }
        self.nesting += 1;
        let parsed = rule(self);
        self.nesting -= 1;
        parsed
    }

    /// Declares a variable in the innermost scope. `define` follows, once its value is on top.
    fn declare(&mut self, name: Token<'s>) {
        let Builder { locals, scope, role, .. } = &*self.code();
        let (scope, hidden) = (*scope, if matches!(role, Role::Method | Role::Initializer) { 2 } else { 1 });
        if scope == 0 {
            return;
        }
        let (text, declared_at) = (name.text, name.offset);
        if locals.len() == hidden + MAX_LOCALS {
            self.error(name, "Too many local variables in function.");
            self.abandoned = true;
        } else if locals.iter().any(|local| local.scope == scope && local.name == text) {
            self.error(name, "Already a variable with this name in this scope.");
        }
        let shared = self.captured.contains(&declared_at);
        self.code().locals.push(Local { name: text, declared_at, scope, defined: false, shared });
    }

    fn define(&mut self, name: Token<'s>) {
        if self.code().scope == 0 {
            let (global, code) = (self.names.of(name.text), self.code());
            code.emit(name.line, Op::DefineGlobal(global, code.top()));
            return code.pop(1);
        }
        let code = self.code();
        code.settle_all(name.line);
        code.define_local(name.line, code.locals.len() as Slot - 1);
    }

    fn resolve(&mut self, name: Token<'s>) -> Variable {
        let owner = self.functions.iter().enumerate().rev().find_map(|(depth, function)| {
            Some((depth, function.locals.iter().rposition(|local| local.name == name.text)?))
        });
        let Some((depth, slot)) = owner else { return Variable::Global(self.names.of(name.text)) };
        let Local { declared_at, defined, shared, .. } = self.functions[depth].locals[slot];
        if !defined {
            self.error(name, "Can't read local variable in its own initializer.");
        }
        // Each function between the owner and here hands it on.
        let mut capture = Capture::Local(slot as Slot);
        for inner in depth + 1..self.functions.len() {
            let (index, new) = self.functions[inner].capture(capture);
            if new && usize::from(index) == MAX_UPVALUES {
                self.error(name, "Too many closure variables in function.");
            }
            capture = Capture::Upvalue(index);
            self.captured.insert(declared_at);
        }
        match capture {
            Capture::Local(slot) if shared => Variable::Shared(slot),
            Capture::Local(slot) => Variable::Local(slot),
            Capture::Upvalue(index) => Variable::Upvalue(index),
        }
    }

    /// Pushes a variable's value.
    fn load(&mut self, name: Token<'s>) {
        let (variable, code, line) = (self.resolve(name), self.code(), name.line);
        match variable {
            Variable::Local(slot) => code.push(slot),
            Variable::Shared(slot) => code.apply(line, |to, []| Op::GetShared(to, slot)),
            Variable::Upvalue(index) => code.apply(line, |to, []| Op::GetUpvalue(to, index)),
            Variable::Global(global) => code.apply(line, |to, []| Op::GetGlobal(to, global)),
        }
    }

    /// Assigns the top value to a variable, and leaves it there.
    fn store(&mut self, name: Token<'s>) {
        let (variable, code) = (self.resolve(name), self.code());
        let op = match variable {
            Variable::Local(slot) => return code.assign(name.line, slot),
            Variable::Shared(slot) => Op::SetShared(slot, code.top()),
            Variable::Upvalue(index) => Op::SetUpvalue(index, code.top()),
            Variable::Global(global) => Op::SetGlobal(global, code.top()),
        };
        code.emit(name.line, op);
    }
}
