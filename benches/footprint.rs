//! What heaps take from the process when they are tiny, many, or idle.

#![forbid(unsafe_code)]

mod support;

use std::error::Error;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use coppice_gc::{AllocError, Config, Field, Heap, Root, Trace};
use support::Bounds;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Trace)]
struct Block {
    next: Field<Block>,
    data: [u64; 30],
}

fn this_process<R>(read: impl FnOnce(&Process) -> R) -> R {
    let (mut system, pid) =
        (System::new().expect("the system is supported"), Pid::from_u32(std::process::id()));
    let wanted = ProcessRefreshKind::nothing().with_memory().with_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    read(system.process(pid).expect("this process exists"))
}

fn resident_mib() -> f64 {
    this_process(Process::memory) as f64 / f64::from(1 << 20)
}

fn threads() -> f64 {
    this_process(|process| process.tasks().map_or(0, |tasks| tasks.len())) as f64
}

fn one_object_heap() -> Result<(Heap, Root<u64>), Box<dyn Error>> {
    let heap = Heap::new(Config::default())?;
    let object = heap.enter(|m| m.alloc(1_u64).map(|object| m.root(object)))?;
    Ok((heap, object))
}

fn gibibyte(heap: &Heap) -> Result<Root<Block>, AllocError> {
    heap.enter(|m| {
        m.scope(|m, scope| {
            let head = scope.root(m.alloc(BlockInit { next: None, data: [1; 30] })?);
            for _ in 0..(1 << 30) / size_of::<Block>() {
                head.set(m, m.alloc(BlockInit { next: Some(head.get(m)), data: [1; 30] })?);
                m.safepoint();
            }
            Ok(m.root(head.get(m)))
        })
    })
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut bounds = Bounds::default();
    let (before, threads_before) = (resident_mib(), threads());
    let first = one_object_heap()?;
    bounds.at_most("MiB resident for the first heap, with one object", resident_mib() - before, 1.0);
    let others = (1..1000).map(|_| one_object_heap()).collect::<Result<Vec<_>, _>>()?;
    bounds.at_most("MiB resident for each of a thousand", (resident_mib() - before) / 1000.0, 1.0);
    bounds.at_most("threads that they started", threads() - threads_before, 0.0);
    drop((first, others));

    let heap = Heap::new(Config::default())?;
    let data = gibibyte(&heap)?;
    println!("holding 1 GiB: {:.0} MiB resident", resident_mib());
    drop(data);
    let dropped = Instant::now();
    while resident_mib() >= 64.0 && dropped.elapsed() < Duration::from_secs(10) {
        std::thread::sleep(Duration::from_millis(50));
    }
    println!("idle for {:.1} s", dropped.elapsed().as_secs_f64());
    std::thread::sleep(Duration::from_secs(1));
    bounds.at_most("MiB resident a second later", resident_mib(), 64.0);
    Ok(bounds.exit_code())
}
