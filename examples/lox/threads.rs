//! Running a program: an OS thread for each Lox thread, and the driver that meets its interpreter's requests.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::thread::{self, Scope};

use coppice_gc::{CollectionKind, Heap, Mutator, Root, Site, ValueRoot};

use crate::natives;
use crate::object::{Program, Thread, Value, as_function};
use crate::request::Request;
use crate::vm::{Callers, Frame, Vm, World, out_of_memory};

/// The library keeps no more of a sample's stack.
const PROFILED_FRAMES: usize = 128;

/// Runs the script, stops the threads that outlast it, and calls `at_end` while the globals are still alive.
/// The error is the report of the first thread that failed.
pub fn run(heap: &Heap, program: &'static Program, at_end: impl FnOnce()) -> Result<(), String> {
    LazyLock::force(&natives::STARTED);
    let world = heap.enter(|m| m.retry(|m| World::new(m, program))).map_err(out_of_memory)?;
    thread::scope(|scope| {
        world.scheduler.expect_thread();
        Driver { heap, world: &world, scope }.run(None);
    });
    at_end();
    world.scheduler.into_ending()
}

#[derive(Clone, Copy)]
struct Driver<'scope, 'env> {
    heap: &'env Heap,
    world: &'env World,
    scope: &'scope Scope<'scope, 'env>,
}

impl Driver<'_, '_> {
    /// A thread's whole life: that of a spawned function, or else the script's.
    fn run(self, spawned: Option<(ValueRoot, Root<Thread>)>) {
        let (World { program, scheduler, .. }, callers) = (self.world, &Callers::default());
        let profile = |sites: &mut Vec<Site>| {
            sites.extend(callers.borrow().iter().rev().take(PROFILED_FRAMES).map(Frame::site));
        };
        let body = |m: &mut Mutator| {
            let (function, slots) = match spawned.as_ref().and_then(|(it, _)| as_function(m, it.get(m))) {
                Some((closure, receiver)) => (closure.function, [closure.into(), receiver]),
                None => (program.functions.last().expect("there is a script"), [Value::NULL; 2]),
            };
            let mut vm = Vm::new(m, self.world, callers, function, slots);
            let result = self.drive(m, &mut vm).map_err(|message| vm.report(&message))?;
            match spawned.zip(result) {
                Some(((_, thread), result)) => natives::finish(m, scheduler, &thread.get(m), result.get(m)),
                None => scheduler.halt(Ok(())),
            }
            Ok(())
        };
        scheduler.attend(|| self.heap.enter(|m| m.with_stack(profile, body)));
    }

    /// The thread's result, unless the program halts first. Whatever may take long is done outside the heap.
    fn drive(self, m: &mut Mutator, vm: &mut Vm<'_>) -> Result<Option<ValueRoot>, String> {
        while !self.world.scheduler.is_halted() {
            match vm.resume(m)? {
                Request::Safepoint => m.safepoint(),
                Request::Wait => m.blocking(thread::park),
                Request::Finish(result) => return Ok(Some(result)),
                Request::Print(line) => {
                    let printed = m.blocking(|| io::stdout().write_all((line + "\n").as_bytes()));
                    printed.map_err(|error| format!("Can't print: {error}."))?;
                    vm.complete();
                }
                Request::Collect => {
                    m.collect(CollectionKind::Full);
                    vm.complete();
                }
                Request::Spawn { function, thread } => {
                    self.world.scheduler.expect_thread();
                    let body = move || self.run(Some((function, thread)));
                    let started = m.blocking(|| thread::Builder::new().spawn_scoped(self.scope, body));
                    started.map_err(|error| format!("Can't start a thread: {error}."))?;
                    vm.complete();
                }
            }
        }
        Ok(None)
    }
}
