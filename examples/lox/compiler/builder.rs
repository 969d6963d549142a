//! One function under construction: its code, and what each slot of its frame holds at the end of that code.

use coppice_gc::{Heap, Site};

use crate::code::{Capture, NUMBERS, Op, Place, Slot};
use crate::object::Function;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Script,
    Function,
    Method,
    Initializer,
}

pub struct Local<'s> {
    pub name: &'s str,
    /// The offset of its declaration in the source.
    pub declared_at: usize,
    pub scope: usize,
    pub defined: bool,
    pub shared: bool,
}

pub struct Builder<'s> {
    heap: &'s Heap,
    file: &'s str,
    /// What profiles call it.
    label: String,
    latest_site: Option<(u32, Site)>,
    pub role: Role,
    pub function: Function,
    /// By slot.
    pub locals: Vec<Local<'s>>,
    pub scope: usize,
    /// For each slot in use, where its value is. A local or a number is not copied until it must be.
    stack: Vec<Slot>,
    pub peak: usize,
    /// The latest instruction that a jump leads to.
    landing: usize,
}

impl<'s> Builder<'s> {
    pub fn new(heap: &'s Heap, file: &'s str, role: Role, name: &str, label: String) -> Self {
        let (name, alias) = (name.to_owned(), heap.alias(&format!("fun {label}")));
        let function = Function {
            name,
            arity: 0,
            code: vec![],
            places: vec![],
            numbers: vec![],
            captures: vec![],
            alias,
        };
        let locals = vec![Local { name: "", declared_at: 0, scope: 0, defined: true, shared: false }];
        let scope = usize::from(role != Role::Script);
        Self {
            heap,
            file,
            label,
            latest_site: None,
            role,
            function,
            locals,
            scope,
            stack: vec![0],
            peak: 1,
            landing: 0,
        }
    }

    /// Call it before popping the operands, or a safepoint would take them for dead.
    pub fn emit(&mut self, line: u32, op: Op) {
        let known = self.latest_site.filter(|&(known, _)| known == line);
        let site = known.map_or_else(|| self.heap.site(&self.label, self.file, line), |(_, site)| site);
        self.latest_site = Some((line, site));
        let live = (0..self.height()).rfind(|&slot| self.stack[usize::from(slot)] == slot).unwrap_or(0) + 1;
        self.function.code.push(op);
        self.function.places.push(Place { line, site, live });
    }

    /// The compiler checks `peak`, and never runs code for which this was clamped.
    pub fn height(&self) -> Slot {
        self.stack.len().min(NUMBERS.into()) as Slot
    }

    /// Where the top value is.
    pub fn top(&self) -> Slot {
        self.stack[self.stack.len() - 1]
    }

    /// Pushes the value that `slot` holds.
    pub fn push(&mut self, slot: Slot) {
        self.stack.push(slot);
        self.peak = self.peak.max(self.stack.len());
    }

    pub fn push_number(&mut self, line: u32, number: f64) {
        match Slot::try_from(usize::from(NUMBERS) + self.function.numbers.len()) {
            Ok(operand) => {
                self.function.numbers.push(number);
                self.push(operand);
            }
            Err(_) => self.apply(line, |to, []| Op::Number(to, number)),
        }
    }

    /// Pushes a slot that an instruction or the caller has filled.
    pub fn push_filled(&mut self) {
        self.push(self.height());
    }

    pub fn pop(&mut self, count: usize) {
        self.stack.truncate(self.stack.len() - count);
    }

    /// Replaces the top `N` values with the result of an instruction.
    pub fn apply<const N: usize>(&mut self, line: u32, op: impl FnOnce(Slot, [Slot; N]) -> Op) {
        let operands = *self.stack.last_chunk().expect("the operands were compiled first");
        self.emit(line, op(self.height() - N as Slot, operands));
        self.pop(N);
        self.push_filled();
    }

    /// Copies the pushed locals and numbers that pass `test` to their own slots.
    fn settle(&mut self, line: u32, test: impl Fn(Slot) -> bool) {
        for slot in 0..self.height() {
            let source = self.stack[usize::from(slot)];
            if source != slot && test(source) {
                self.emit(line, Op::Move(slot, source));
                self.stack[usize::from(slot)] = slot;
            }
        }
    }

    pub fn settle_all(&mut self, line: u32) {
        self.settle(line, |_| true);
    }

    /// The last instruction, unless a jump passes over it to here.
    fn last(&mut self) -> Option<&mut Op> {
        let passed_over = self.landing == self.here();
        self.function.code.last_mut().filter(|_| !passed_over)
    }

    /// Assigns the top value to a local, and leaves it on top.
    pub fn assign(&mut self, line: u32, local: Slot) {
        self.settle(line, |source| source == local);
        let top = self.top();
        let temporary = top == self.height() - 1;
        match self.last() {
            Some(Op::Add(to, ..) | Op::Subtract(to, ..) | Op::GetProperty(to, ..))
                if temporary && *to == top =>
            {
                *to = local;
                self.pop(1);
                self.push(local);
            }
            _ => self.emit(line, Op::Move(local, top)),
        }
    }

    /// Makes a local usable, once its value is in its slot.
    pub fn define_local(&mut self, line: u32, slot: Slot) {
        let local = &mut self.locals[usize::from(slot)];
        local.defined = true;
        if local.shared {
            self.emit(line, Op::Share(slot));
        }
    }

    /// Leaves scopes until `scope` is the innermost. Only between statements.
    pub fn leave_to(&mut self, scope: usize) {
        self.scope = scope;
        self.locals.retain(|local| local.scope <= scope && local.defined);
        self.stack = (0..self.locals.len() as Slot).collect();
    }

    /// The index of an upvalue, and whether it is new.
    pub fn capture(&mut self, capture: Capture) -> (u16, bool) {
        let captures = &mut self.function.captures;
        let known = captures.iter().position(|&it| it == capture);
        captures.extend(known.is_none().then_some(capture));
        (known.unwrap_or(captures.len() - 1) as u16, known.is_none())
    }

    pub fn here(&self) -> usize {
        self.function.code.len()
    }

    /// Pops a condition, and jumps to where the result is landed if its truth is `when`.
    pub fn jump_if(&mut self, line: u32, when: bool) -> usize {
        self.emit(line, Op::JumpIf(self.top(), when, 0));
        self.pop(1);
        self.here()
    }

    /// Like `jump_if(line, false)`, but it may leave no value behind.
    pub fn jump_unless(&mut self, line: u32) -> usize {
        let computed = self.top() == self.height() - 1;
        let Some(last) = self.last().filter(|_| computed) else { return self.jump_if(line, false) };
        *last = match *last {
            Op::Less(_, a, b) => Op::JumpUnlessLess(a, b, 0),
            Op::LessOrEqual(_, a, b) => Op::JumpUnlessLessOrEqual(a, b, 0),
            Op::Equal(_, a, b) => Op::JumpIfEqual(a, b, false, 0),
            Op::NotEqual(_, a, b) => Op::JumpIfEqual(a, b, true, 0),
            _ => return self.jump_if(line, false),
        };
        self.pop(1);
        self.here()
    }

    pub fn jump(&mut self, line: u32) -> usize {
        self.emit(line, Op::Jump(0));
        self.here()
    }

    pub fn land(&mut self, jump: usize) {
        self.landing = self.here();
        let skipped = (self.landing - jump) as u32;
        match &mut self.function.code[jump - 1] {
            Op::Jump(distance)
            | Op::JumpIf(.., distance)
            | Op::JumpUnlessLess(.., distance)
            | Op::JumpUnlessLessOrEqual(.., distance)
            | Op::JumpIfEqual(.., distance) => *distance = skipped,
            _ => unreachable!("only jumps are landed"),
        }
    }

    pub fn loop_to(&mut self, line: u32, start: usize) {
        self.emit(line, Op::Loop((self.here() - start) as u32));
    }

    /// Moves the instructions from `start` to `end` behind the later ones.
    pub fn postpone(&mut self, start: usize, end: usize) {
        self.function.code[start..].rotate_left(end - start);
        self.function.places[start..].rotate_left(end - start);
    }
}
