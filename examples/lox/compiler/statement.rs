//! Declarations and statements. Between two of them, the only slots in use are the locals'.

use super::builder::{Builder, Role};
use super::scanner::Token;
use super::{Compiler, MAX_ARGUMENTS, OpenClass, Parsed};
use crate::code::Op;
use crate::layout::Layout;
use crate::object::ClassDeclaration;

impl<'s> Compiler<'s> {
    pub(super) fn script(&mut self) {
        self.functions.push(Builder::new(self.heap, self.file, Role::Script, "", "script".into()));
        while !self.at_end() {
            self.declaration();
        }
        self.finish_function();
    }

    /// After a syntax error, this skips to what looks like the next statement.
    fn declaration(&mut self) {
        let (functions, classes, scope) = (self.functions.len(), self.classes.len(), self.code().scope);
        let parsed = match self.peek().text {
            "class" => self.nested(Self::class),
            "fun" => self.nested(Self::function_declaration),
            "var" => self.variable(),
            _ => self.statement(),
        };
        if parsed.is_err() {
            self.functions.truncate(functions);
            self.classes.truncate(classes);
            self.code().leave_to(scope);
            let starters = ["class", "fun", "var", "for", "if", "while", "print", "return"];
            while self.advance().text != ";" && !self.at_end() && !starters.contains(&self.peek().text) {}
        }
    }

    fn variable(&mut self) -> Parsed {
        self.advance();
        let name = self.identifier("variable")?;
        self.declare(name);
        if self.accept("=") {
            self.expression()?;
        } else {
            self.code().apply(name.line, |to, []| Op::Nil(to));
        }
        self.expect(";", "after variable declaration")?;
        self.define(name);
        Ok(())
    }

    /// Declares a variable whose `value` may capture it, so a local exists before its value does.
    fn recursive(&mut self, name: Token<'s>, value: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        let scope = self.code().scope;
        if scope != 0 {
            self.declare(name);
            self.code().apply(name.line, |to, []| Op::Nil(to));
            self.define(name);
        }
        value(self)?;
        self.code().scope = scope;
        if scope == 0 {
            self.define(name)
        } else {
            self.store(name)
        }
        self.code().leave_to(scope);
        Ok(())
    }

    fn function_declaration(&mut self) -> Parsed {
        self.advance();
        let name = self.identifier("function")?;
        self.recursive(name, |this| this.function(Role::Function, name, name.text.into()))
    }

    /// From the parameters on. Pushes the closure.
    fn function(&mut self, role: Role, name: Token<'s>, label: String) -> Parsed {
        let kind = if role == Role::Function { "function" } else { "method" };
        self.functions.push(Builder::new(self.heap, self.file, role, name.text, label));
        let mut parameters = Vec::new();
        self.expect("(", &format!("after {kind} name"))?;
        while if parameters.is_empty() { self.peek().text != ")" } else { self.accept(",") } {
            if parameters.len() == MAX_ARGUMENTS {
                self.error(self.peek(), "Can't have more than 255 parameters.");
            }
            parameters.push(self.identifier("parameter")?);
        }
        self.expect(")", "after parameters")?;
        parameters.truncate(MAX_ARGUMENTS);
        self.code().function.arity = parameters.len() as u8;
        if role != Role::Function {
            parameters.insert(0, Token { text: "this", ..name });
        }
        self.define_parameters(&parameters);
        self.expect("{", &format!("before {kind} body"))?;
        self.block()?;
        let index = self.finish_function();
        self.code().apply(name.line, |to, []| Op::Closure(to, index));
        Ok(())
    }

    /// All are in use before the first is shared, since sharing may be followed by a safepoint.
    fn define_parameters(&mut self, parameters: &[Token<'s>]) {
        for &parameter in parameters {
            self.declare(parameter);
            self.code().push_filled();
        }
        (1..).zip(parameters).for_each(|(slot, parameter)| self.code().define_local(parameter.line, slot));
    }

    /// Returns its index in the program.
    fn finish_function(&mut self) -> u32 {
        self.return_nothing(self.previous());
        let Builder { function, peak, .. } = self.functions.pop().expect("it is open");
        // A call may put a receiver in front of its arguments.
        self.program.widest_frame = self.program.widest_frame.max(peak + 1);
        self.program.functions.push(function);
        self.program.functions.len() as u32 - 1
    }

    fn class(&mut self) -> Parsed {
        self.advance();
        let name = self.identifier("class")?;
        self.recursive(name, |this| {
            let superclass = if this.accept("<") { Some(this.identifier("superclass")?) } else { None };
            if let Some(superclass) = superclass {
                if superclass.text == name.text {
                    this.error(superclass, "A class can't inherit from itself.");
                }
                let keyword = Token { text: "super", ..superclass };
                this.load(superclass);
                this.code().scope += 1;
                this.declare(keyword);
                this.define(keyword);
                this.load(keyword);
            }
            this.class_body(name, superclass)
        })
    }

    /// Replaces the superclass, if there is one, with the class.
    fn class_body(&mut self, name: Token<'s>, superclass: Option<Token<'s>>) -> Parsed {
        let (inherits, mut methods) = (superclass.is_some(), Vec::new());
        let first = self.code().height() - u16::from(inherits);
        self.classes.push(OpenClass { inherits, fields: Vec::new() });
        self.expect("{", "before class body")?;
        while self.peek().text != "}" && !self.at_end() {
            let method = self.identifier("method")?;
            let role = if method.text == "init" { Role::Initializer } else { Role::Method };
            self.nested(|this| this.function(role, method, format!("{}.{}", name.text, method.text)))?;
            methods.push(self.names.of(method.text));
        }
        self.expect("}", "after class body")?;

        let (line, index) = (superclass.unwrap_or(name).line, self.program.classes.len() as u32);
        let code = self.code();
        code.settle_all(line);
        code.emit(line, Op::Class(first, index));
        code.pop(usize::from(inherits) + methods.len());
        code.push_filled();

        let layout = Layout::new(self.names.0.len());
        self.classes.pop().expect("it is open").fields.into_iter().for_each(|field| _ = layout.learn(field));
        self.program.classes.push(ClassDeclaration {
            name: name.text.into(),
            inherits,
            methods,
            layout,
            alias: self.heap.alias(&format!("class {}", name.text)),
            instance_alias: self.heap.alias(name.text),
        });
        Ok(())
    }

    fn statement(&mut self) -> Parsed {
        self.nested(|this| match this.peek().text {
            "{" => this.scoped(|this| {
                this.advance();
                this.block()
            }),
            "for" => this.scoped(Self::for_loop),
            "while" => this.while_loop(),
            "if" => this.conditional(),
            "print" => this.print(),
            "return" => this.return_statement(),
            _ => this.expression_statement(),
        })
    }

    fn scoped(&mut self, rule: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        let outer = self.code().scope;
        self.code().scope += 1;
        rule(self)?;
        self.code().leave_to(outer);
        Ok(())
    }

    /// After the opening brace.
    fn block(&mut self) -> Parsed {
        while self.peek().text != "}" && !self.at_end() {
            self.declaration();
        }
        self.expect("}", "after block").map(drop)
    }

    fn expression_statement(&mut self) -> Parsed {
        self.expression()?;
        self.code().pop(1);
        self.expect(";", "after expression").map(drop)
    }

    fn print(&mut self) -> Parsed {
        let line = self.advance().line;
        self.expression()?;
        self.consume(line, Op::Print);
        self.expect(";", "after value").map(drop)
    }

    fn consume(&mut self, line: u32, op: fn(u16) -> Op) {
        let code = self.code();
        code.emit(line, op(code.top()));
        code.pop(1);
    }

    fn return_statement(&mut self) -> Parsed {
        let (keyword, role) = (self.advance(), self.code().role);
        if role == Role::Script {
            self.error(keyword, "Can't return from top-level code.");
        }
        if self.accept(";") {
            self.return_nothing(keyword);
            return Ok(());
        }
        if role == Role::Initializer {
            self.error(keyword, "Can't return a value from an initializer.");
        }
        self.expression()?;
        self.consume(keyword.line, Op::Return);
        self.expect(";", "after return value").map(drop)
    }

    fn return_nothing(&mut self, at: Token<'s>) {
        match self.code().role {
            Role::Initializer => self.load(Token { text: "this", ..at }),
            _ => self.code().apply(at.line, |to, []| Op::Nil(to)),
        }
        self.consume(at.line, Op::Return);
    }

    /// A keyword and its condition. Returns the jump that is taken if that is false.
    fn condition(&mut self, context: &str) -> Parsed<usize> {
        let keyword = self.advance();
        self.expect("(", &format!("after '{}'", keyword.text))?;
        self.expression()?;
        self.expect(")", context)?;
        Ok(self.code().jump_unless(keyword.line))
    }

    fn conditional(&mut self) -> Parsed {
        let mut skip = self.condition("after if condition")?;
        self.statement()?;
        let line = self.peek().line;
        if self.accept("else") {
            let otherwise = std::mem::replace(&mut skip, self.code().jump(line));
            self.code().land(otherwise);
            self.statement()?;
        }
        self.code().land(skip);
        Ok(())
    }

    fn while_loop(&mut self) -> Parsed {
        let (start, line) = (self.code().here(), self.peek().line);
        let exit = self.condition("after condition")?;
        self.statement()?;
        self.code().loop_to(line, start);
        self.code().land(exit);
        Ok(())
    }

    fn for_loop(&mut self) -> Parsed {
        let line = self.advance().line;
        self.expect("(", "after 'for'")?;
        match self.peek().text {
            ";" => _ = self.advance(),
            "var" => self.variable()?,
            _ => self.expression_statement()?,
        }
        let (start, mut exit) = (self.code().here(), None);
        if self.peek().text != ";" {
            self.expression()?;
            exit = Some(self.code().jump_unless(line));
        }
        self.expect(";", "after loop condition")?;
        let increment = self.code().here();
        if self.peek().text != ")" {
            self.expression()?;
            self.code().pop(1);
        }
        self.expect(")", "after for clauses")?;
        let body = self.code().here();
        self.statement()?;
        let code = self.code();
        code.postpone(increment, body);
        code.loop_to(line, start);
        exit.into_iter().for_each(|exit| code.land(exit));
        Ok(())
    }
}
