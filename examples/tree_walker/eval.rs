//! The evaluator. A function that may collect takes `&mut Mutator`, and keeps what it needs afterwards in a scope.

use std::collections::HashMap;

use coppice_gc::{Gc, GcCell, Heap, Local, Mutator, Plain, Root};
use tokio::runtime::Handle;

use crate::syntax::Expr::{self, Form, Name};
use crate::value::{Closure, Env, Error, Generator, Result, Val, Variables, fail};

#[derive(Clone)]
pub struct Interpreter {
    pub heap: Heap,
    pub tokio: Handle,
}

/// The environment that has the variable.
fn home<'m>(m: &'m Mutator, env: Gc<'m, Env>, name: &str) -> Result<Gc<'m, Env>> {
    let mut chain = std::iter::successors(Some(env), |env| env.borrow(m).parent);
    chain
        .find(|env| env.borrow(m).names.contains_key(name))
        .ok_or_else(|| Error(format!("`{name}` is undefined")))
}

impl Interpreter {
    pub fn eval<'m>(&self, m: &'m mut Mutator, expr: &Expr, env: Local<'_, Env>) -> Result<Val<'m>> {
        let parts = match expr {
            Expr::Int(int) => return Ok(Val::Int(*int)),
            Expr::Word(word) => return Ok(Val::Str(m.retry_object(|m| m.alloc_str(word))?)),
            Name(name) => return Ok(home(m, env.get(m), name)?.borrow(m).names[name]),
            Form(parts) => parts,
        };
        m.safepoint();
        match expr.keyword() {
            Some(("do", body)) => self.sequence(m, body, env),
            Some(("if", [test, yes, no])) => {
                let branch = if self.eval(m, test, env)?.is_true() { yes } else { no };
                self.eval(m, branch, env)
            }
            Some(("while", [test, body @ ..])) => {
                while self.eval(m, test, env)?.is_true() {
                    m.safepoint();
                    self.sequence(m, body, env)?;
                }
                Ok(Val::Nil)
            }
            Some((keyword @ ("define" | "set"), [Name(name), value])) => m.scope(|m, scope| {
                let value = scope.hold(self.eval(m, value, env)?);
                let env = if keyword == "set" { home(m, env.get(m), name)? } else { env.get(m) };
                env.borrow_mut(m).names.insert(name.clone(), value.get(m));
                Ok(Val::Nil)
            }),
            Some(("lambda", [Form(_), ..])) => Ok(Val::Closure(
                m.retry_object(|m| m.alloc_cell(Closure { form: parts.clone(), env: env.get(m) }))?,
            )),
            Some(("generator", body)) => Ok(Val::Generator(m.retry_object(|m| {
                let env = m.alloc_cell(Variables { names: HashMap::new(), parent: Some(env.get(m)) })?;
                m.alloc_cell(Generator { env, stack: Some(body.iter().rev().cloned().map(Plain).collect()) })
            })?)),
            Some(("next", [generator])) => m.scope(|m, scope| {
                let generator = scope.root(self.generator(m, generator, env)?);
                Ok(self.resume(m, generator)?.unwrap_or(Val::Nil))
            }),
            Some(("tasks", generators)) => self.run_tasks(m, generators, env),
            _ => self.call(m, parts, env),
        }
    }

    fn sequence<'m>(&self, m: &'m mut Mutator, body: &[Expr], env: Local<'_, Env>) -> Result<Val<'m>> {
        let Some((last, others)) = body.split_last() else { return Ok(Val::Nil) };
        for expr in others {
            self.eval(m, expr, env)?;
        }
        self.eval(m, last, env)
    }

    fn call<'m>(&self, m: &'m mut Mutator, parts: &[Expr], env: Local<'_, Env>) -> Result<Val<'m>> {
        m.scope(|m, scope| {
            let held = parts
                .iter()
                .map(|part| Ok(scope.hold(self.eval(m, part, env)?)))
                .collect::<Result<Vec<_>>>()?;
            let Some((function, arguments)) = held.split_first() else { return Ok(Val::Nil) };
            let Val::Closure(closure) = function.get(m) else {
                let result = m.retry_or(|m| {
                    let Val::Native(native) = function.get(m) else { return fail("expected a function") };
                    Ok(scope.hold(native.call(m, &Vec::from_iter(arguments.iter().map(|it| it.get(m))))?))
                })?;
                return Ok(result.get(m));
            };
            let Closure { form, env } = closure.borrow(m).clone();
            let parent = scope.root(env);
            let inner = m.retry_object(|m| {
                let mut names = HashMap::new();
                let Form(parameters) = &form[1] else { return fail("expected parameters") };
                for pair in parameters.iter().zip(arguments) {
                    let (Name(name), argument) = pair else { return fail("expected a parameter's name") };
                    names.insert(name.clone(), argument.get(m));
                }
                Ok(m.alloc_cell(Variables { names, parent: Some(parent.get(m)) })?)
            })?;
            let inner = scope.root(inner);
            self.sequence(m, &form[2..], inner)
        })
    }

    fn generator<'m>(
        &self,
        m: &'m mut Mutator,
        expr: &Expr,
        env: Local<'_, Env>,
    ) -> Result<Gc<'m, GcCell<Generator<'static>>>> {
        let Val::Generator(generator) = self.eval(m, expr, env)? else { return fail("expected a generator") };
        Ok(generator)
    }

    /// Runs a generator to its next `yield`, which is a statement of its body, or of a `do`, `if` or `while` there.
    /// After an error it cannot be resumed.
    fn resume<'m>(
        &self,
        m: &'m mut Mutator,
        generator: Local<'_, GcCell<Generator<'static>>>,
    ) -> Result<Option<Val<'m>>> {
        let Some(mut stack) = generator.get(m).borrow_mut(m).stack.take() else {
            return fail("the generator is running");
        };
        m.scope(|m, scope| {
            let env = scope.root(generator.get(m).borrow(m).env);
            let mut yielded = None;
            while yielded.is_none()
                && let Some(Plain(statement)) = stack.pop()
            {
                m.safepoint();
                match statement.keyword() {
                    Some(("yield", [value])) => yielded = Some(scope.hold(self.eval(m, value, env)?)),
                    Some(("do", body)) => stack.extend(body.iter().rev().cloned().map(Plain)),
                    Some(("if", [test, yes, no])) => {
                        stack.push(Plain(if self.eval(m, test, env)?.is_true() { yes } else { no }.clone()));
                    }
                    Some(("while", [test, body @ ..])) => {
                        if self.eval(m, test, env)?.is_true() {
                            stack.extend(body.iter().chain([&statement]).rev().cloned().map(Plain));
                        }
                    }
                    _ => _ = self.eval(m, &statement, env)?,
                }
            }
            generator.get(m).borrow_mut(m).stack = Some(stack);
            Ok(yielded.map(|value| value.get(m)))
        })
    }

    /// Runs each generator to its end as a task of tokio's, which switches tasks at each `yield`.
    fn run_tasks<'m>(&self, m: &'m mut Mutator, generators: &[Expr], env: Local<'_, Env>) -> Result<Val<'m>> {
        let mut tasks = Vec::new();
        for expr in generators {
            let generator = m.scope(|m, scope| {
                let generator = scope.root(self.generator(m, expr, env)?);
                Ok::<_, Error>(m.root(generator.get(m)))
            })?;
            tasks.push(self.clone().task(generator));
        }
        let tasks = Vec::from_iter(tasks.into_iter().map(|task| self.tokio.spawn(task)));
        let wait = || {
            Vec::from_iter(tasks.into_iter().map(|task| self.tokio.block_on(task).expect("no task panics")))
        };
        m.blocking(|| tokio::task::block_in_place(wait)).into_iter().try_for_each(|result| result)?;
        Ok(Val::Nil)
    }

    /// A task is in the heap only between two awaits, and carries a `Root` across them.
    async fn task(self, generator: Root<GcCell<Generator<'static>>>) -> Result<()> {
        let step = |m: &mut Mutator| {
            m.scope(|m, scope| {
                let generator = scope.root(generator.get(m));
                Ok::<_, Error>(self.resume(m, generator)?.is_some())
            })
        };
        while self.heap.enter(step)? {
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}
