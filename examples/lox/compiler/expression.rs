//! Expressions. Each pushes one value.

use super::scanner::{Kind, Token};
use super::{Compiler, MAX_ARGUMENTS, Parsed};
use crate::code::{Name, Op};

/// From the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Assignment,
    Or,
    And,
    Equality,
    Comparison,
    Term,
    Factor,
    Unary,
}

/// An infix operator's level, and that of its right operand.
fn levels(operator: &str) -> Option<(Level, Level)> {
    Some(match operator {
        "or" => (Level::Or, Level::And),
        "and" => (Level::And, Level::Equality),
        "==" | "!=" => (Level::Equality, Level::Comparison),
        "<" | "<=" | ">" | ">=" => (Level::Comparison, Level::Term),
        "+" | "-" => (Level::Term, Level::Factor),
        "*" | "/" => (Level::Factor, Level::Unary),
        _ => return None,
    })
}

impl<'s> Compiler<'s> {
    pub(super) fn expression(&mut self) -> Parsed {
        self.at_least(Level::Assignment)
    }

    /// An expression with no operator looser than `least`.
    fn at_least(&mut self, least: Level) -> Parsed {
        self.nested(|this| {
            let assignable = least == Level::Assignment;
            this.operand(assignable)?;
            while let Some((_, right)) = levels(this.peek().text).filter(|(level, _)| *level >= least) {
                this.infix(right)?;
            }
            if assignable && this.accept("=") {
                this.error(this.previous(), "Invalid assignment target.");
                this.code().pop(1);
                this.expression()?;
            }
            Ok(())
        })
    }

    fn infix(&mut self, right: Level) -> Parsed {
        let Token { text: operator, line, .. } = self.advance();
        if let "and" | "or" = operator {
            // Both ways must leave the same slots filled.
            self.code().settle_all(line);
            let decided = self.code().jump_if(line, operator == "or");
            self.at_least(right)?;
            self.code().settle_all(line);
            self.code().land(decided);
            return Ok(());
        }
        self.at_least(right)?;
        self.code().apply(line, |to, [a, b]| match operator {
            "==" => Op::Equal(to, a, b),
            "!=" => Op::NotEqual(to, a, b),
            "<" => Op::Less(to, a, b),
            "<=" => Op::LessOrEqual(to, a, b),
            ">" => Op::Less(to, b, a),
            ">=" => Op::LessOrEqual(to, b, a),
            "+" => Op::Add(to, a, b),
            "-" => Op::Subtract(to, a, b),
            "*" => Op::Multiply(to, a, b),
            _ => Op::Divide(to, a, b),
        });
        Ok(())
    }

    fn operand(&mut self, assignable: bool) -> Parsed {
        let line = self.peek().line;
        if self.accept("!") || self.accept("-") {
            let op = if self.previous().text == "!" { Op::Not } else { Op::Negate };
            self.at_least(Level::Unary)?;
            self.code().apply(line, |to, [a]| op(to, a));
            return Ok(());
        }
        self.primary(assignable)?;
        loop {
            let after_this = self.previous().text == "this";
            if self.accept("(") {
                self.call(1)?;
            } else if self.accept(".") {
                self.property(assignable, after_this)?;
            } else {
                return Ok(());
            }
        }
    }

    fn property(&mut self, assignable: bool, after_this: bool) -> Parsed {
        if self.peek().kind != Kind::Identifier {
            return self.fail("Expect property name after '.'.");
        }
        let Token { text, line, .. } = self.advance();
        let name = self.names.of(text);
        if assignable && self.accept("=") {
            self.expect_field(name, after_this);
            self.expression()?;
            self.code().apply(line, |to, [object, value]| Op::SetProperty(to, object, name, value));
        } else if self.accept("(") {
            self.code().apply(line, |to, [object]| Op::GetMethod(to, object, name));
            self.code().push_filled();
            self.call(2)?;
        } else {
            self.code().apply(line, |to, [object]| Op::GetProperty(to, object, name));
        }
        Ok(())
    }

    /// Lets even a class's first instance have room for the fields that its methods set.
    fn expect_field(&mut self, name: Name, after_this: bool) {
        if let Some(class) = self.classes.last_mut().filter(|_| after_this) {
            class.fields.push(name);
        }
    }

    /// After the opening parenthesis. The callee takes the top `callee_slots`.
    fn call(&mut self, callee_slots: u16) -> Parsed {
        let (first, mut count) = (self.code().height(), 0);
        while if count == 0 { self.peek().text != ")" } else { self.accept(",") } {
            if count == MAX_ARGUMENTS {
                self.error(self.peek(), "Can't have more than 255 arguments.");
            }
            self.expression()?;
            count += 1;
        }
        let (line, code) = (self.expect(")", "after arguments")?, self.code());
        code.settle_all(line);
        code.emit(line, Op::Call(first - callee_slots, first, count as u8));
        code.pop(usize::from(callee_slots) + count);
        code.push_filled();
        Ok(())
    }

    fn primary(&mut self, assignable: bool) -> Parsed {
        let token @ Token { kind, text, line, .. } = self.peek();
        if matches!(kind, Kind::Fixed | Kind::End)
            && !matches!(text, "nil" | "true" | "false" | "this" | "super" | "(")
        {
            return self.fail("Expect expression.");
        }
        self.advance();
        match (kind, text) {
            (Kind::Number, _) => self.code().push_number(line, text.parse().expect("it was scanned")),
            (Kind::String, _) => {
                let index = self.strings.of(&text[1..text.len() - 1]);
                self.code().apply(line, |to, []| Op::String(to, index));
            }
            (Kind::Identifier, _) if assignable && self.accept("=") => {
                self.expression()?;
                self.store(token);
            }
            (_, "nil") => self.code().apply(line, |to, []| Op::Nil(to)),
            (_, "true" | "false") => self.code().apply(line, |to, []| Op::Bool(to, text == "true")),
            (_, "super") => self.super_method(token)?,
            (_, "(") => {
                self.expression()?;
                self.expect(")", "after expression")?;
            }
            _ => {
                if text == "this" && self.classes.is_empty() {
                    self.error(token, "Can't use 'this' outside of a class.");
                }
                self.load(token);
            }
        }
        Ok(())
    }

    fn super_method(&mut self, keyword: Token<'s>) -> Parsed {
        self.expect(".", "after 'super'")?;
        let Token { text, line, .. } = self.identifier("superclass method")?;
        match self.classes.last().map(|class| class.inherits) {
            None => self.error(keyword, "Can't use 'super' outside of a class."),
            Some(false) => self.error(keyword, "Can't use 'super' in a class with no superclass."),
            Some(true) => {}
        }
        let name = self.names.of(text);
        self.load(Token { text: "this", ..keyword });
        self.load(keyword);
        self.code().apply(line, |to, [this, class]| Op::GetSuper(to, this, class, name));
        self.code().push_filled();
        if self.accept("(") {
            return self.call(2);
        }
        self.code().apply(line, |to, [_, _]| Op::Bind(to));
        Ok(())
    }
}
