//! The native functions.

use std::sync::LazyLock;
use std::time::Instant;

use coppice_gc::{Gc, Mutator};

use crate::code::{KNOWN_NAMES, Name};
use crate::object::{Channel, ChannelInit, MessageInit, Thread, ThreadInit, Value, as_function, nil};
use crate::request::{Fault, Request, check_arity};
use crate::scheduler::Scheduler;

pub static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Calls the native that has this name. It has no result yet if it asks to wait.
pub fn call<'m>(
    m: &'m Mutator,
    scheduler: &Scheduler,
    native: Name,
    arguments: &[Value<'m>],
) -> Result<(Option<Value<'m>>, Option<Request>), Fault> {
    let name = KNOWN_NAMES[native as usize];
    let arity = match name {
        "spawn" | "join" | "receive" => 1,
        "send" => 2,
        _ => 0,
    };
    check_arity(arity, arguments.len())?;
    let result = match name {
        "clock" => Some(Value::float(STARTED.elapsed().as_secs_f64())),
        "gc" => return Ok((Some(nil()), Some(Request::Collect))),
        "spawn" => {
            let (closure, _) = as_function(m, arguments[0]).ok_or("Can only spawn functions.")?;
            check_arity(closure.function.arity, 0)?;
            let thread = m.alloc(ThreadInit { result: Value::NULL, joiners: Default::default() })?;
            let request = Request::Spawn { function: m.root_value(arguments[0]), thread: m.root(thread) };
            return Ok((Some(thread.into()), Some(request)));
        }
        "join" => join(m, scheduler, arguments[0].downcast().ok_or("Can only join threads.")?)?,
        "channel" => {
            Some(m.alloc(ChannelInit { first: None, last: None, receivers: Default::default() })?.into())
        }
        "send" => {
            send(m, scheduler, arguments[0].downcast().ok_or("Can only send to channels.")?, arguments[1])?;
            Some(nil())
        }
        _ => receive(m, scheduler, arguments[0].downcast().ok_or("Can only receive from channels.")?)?,
    };
    Ok((result, result.is_none().then_some(Request::Wait)))
}

/// Hands a thread's result to those that join it, now or later.
pub fn finish(m: &Mutator, scheduler: &Scheduler, thread: &Thread, result: Value<'_>) {
    let mut joiners = thread.joiners.lock().unwrap();
    thread.result.set(m, result);
    scheduler.wake(joiners.drain(..));
}

fn join<'m>(
    m: &'m Mutator,
    scheduler: &Scheduler,
    thread: Gc<'m, Thread>,
) -> Result<Option<Value<'m>>, Fault> {
    let mut joiners = thread.joiners.lock().unwrap();
    scheduler.stop_waiting(&mut joiners);
    let result = thread.result.get(m);
    if result.is_null() {
        scheduler.wait(&mut joiners)?;
        return Ok(None);
    }
    Ok(Some(result))
}

fn send(m: &Mutator, scheduler: &Scheduler, channel: Gc<'_, Channel>, value: Value<'_>) -> Result<(), Fault> {
    let message = Some(m.alloc(MessageInit { value, next: None })?);
    let mut receivers = channel.receivers.lock().unwrap();
    match channel.last.get(m) {
        Some(last) => last.next.set(m, message),
        None => channel.first.set(m, message),
    }
    channel.last.set(m, message);
    scheduler.wake(receivers.pop_front());
    Ok(())
}

fn receive<'m>(
    m: &'m Mutator,
    scheduler: &Scheduler,
    channel: Gc<'m, Channel>,
) -> Result<Option<Value<'m>>, Fault> {
    let mut receivers = channel.receivers.lock().unwrap();
    scheduler.stop_waiting(&mut receivers);
    let Some(message) = channel.first.get(m) else {
        scheduler.wait(&mut receivers)?;
        return Ok(None);
    };
    let next = message.next.get(m);
    channel.first.set(m, next);
    match next {
        // If this message is old, a scavenge would keep all that ever follow it.
        Some(_) => message.next.set(m, None),
        None => channel.last.set(m, None),
    }
    Ok(Some(message.value.get(m)))
}
