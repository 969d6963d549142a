//! A tree-walking interpreter for a small Lisp, in safe Rust. It prints the value of the program in the file that it is
//! given, or of [`DEMO`].
//!
//! Its forms are `define`, `set`, `lambda`, `if`, `while`, `do`, `generator`, `yield`, `next` and `tasks`. It recurses
//! on the native stack, and has no tail calls.

#![forbid(unsafe_code)]

mod eval;
mod natives;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

use coppice_gc::{Config, Heap};

use eval::Interpreter;
use value::{Error, Result};

const DEMO: &str = "
    (define squares (lambda (from to out)
      (generator
        (while (< from to)
          (push out (* from from))
          (yield from)
          (set from (+ from 1))))))
    (define low (list))
    (define high (list))
    (tasks (squares 0 5 low) (squares 5 10 high))
    (put (put (map) 'low low) 'high high)";

impl Interpreter {
    /// Runs a program, and shows its value.
    fn run(&self, source: &str) -> Result<String> {
        let program = syntax::read(source).map_err(Error)?;
        self.heap.enter(|m| {
            m.scope(|m, scope| {
                let globals = scope.root(m.retry_object(natives::globals)?);
                let value = scope.hold(self.eval(m, &program, globals)?);
                Ok(value.get(m).show(m, 4))
            })
        })
    }
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let source = std::env::args_os().nth(1).map_or(Ok(DEMO.into()), std::fs::read_to_string)?;
    let tokio = tokio::runtime::Runtime::new()?;
    let interpreter = Interpreter { heap: Heap::new(Config::default())?, tokio: tokio.handle().clone() };
    println!("{}", interpreter.run(&source).map_err(|Error(message)| message)?);
    Ok(())
}
