//! Ten deterministic workloads in eleven cases. `docs/performance.md` describes them.
//!
//! Each case runs its quick size twice, untimed, then a full collection, then the timed run, and prints one
//! line. The heap gets its limit, huge pages and pre-touching, and no other setting.

#![forbid(unsafe_code)]

mod buffers;
mod list;
mod lru;
mod persistent;
mod queue;
mod record;
mod runner;
mod server;
mod sort;
mod splay;
mod tables;
mod trees;

use std::error::Error;
use std::ops::BitXor;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use coppice_gc::stats::CollectionStats;
use coppice_gc::{AllocError, CollectionKind, Config, Heap, Mutator};
use runner::{Runner, Size, mix};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Workload {
    Trees,
    Splay,
    Lru,
    List,
    Queue,
    Persistent,
    Sort,
    Tables,
    Buffers,
    Server,
}

use Workload::{Buffers, List, Lru, Persistent, Queue, Server, Sort, Splay, Tables, Trees};

/// Workload, threads, checksum, quick checksum.
const CASES: [(Workload, usize, u64, u64); 11] = [
    (Trees, 1, 1012461328011851158, 2832318293840110658),
    (Trees, 2, 12266956967845290170, 11508403881894927998),
    (Splay, 1, 5090312512759636129, 2962934143659339469),
    (Lru, 1, 8721160323334792285, 159266450993227251),
    (List, 1, 3669414889051878945, 6950274333067961612),
    (Queue, 2, 10389292942528531858, 11644531676379276972),
    (Persistent, 1, 5343675486441576146, 7560554339873515341),
    (Sort, 1, 18261171493674690482, 1427208552379730553),
    (Tables, 1, 10860585134187975187, 15982361440877421574),
    (Buffers, 1, 15315668535687711953, 17046325636831316115),
    (Server, 32, 103078255518168439, 16418198030136461745),
];

#[derive(Parser)]
#[command(about = "Runs the collector's benchmark workloads")]
struct Options {
    /// The workload to run; without one, all eleven cases
    workload: Option<Workload>,
    /// Threads for `trees`; the other workloads have a fixed number
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// Time the small size
    #[arg(long)]
    quick: bool,
    /// Multiply the live data, the work and the heap limit of `splay` or `lru`
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..), conflicts_with = "quick")]
    scale: u16,
    /// Give the heap no limit and no pre-touching, so that it sizes itself
    #[arg(long)]
    no_settings: bool,
    /// Also print the collector's own figures for the timed run
    #[arg(long)]
    stats: bool,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

impl Workload {
    fn heap_mib(self, threads: usize, size: Size) -> usize {
        match self {
            Trees => threads * size.pick(400, 40),
            Splay => size.scaled(384, 40),
            Lru => size.scaled(1536, 108),
            List => size.pick(920, 48),
            Queue => size.pick(620, 36),
            Persistent => size.pick(160, 24),
            Sort => size.pick(100, 16),
            Tables => size.pick(260, 40),
            Buffers => size.pick(400, 64),
            Server => size.pick(300, 40),
        }
    }

    fn run(self, heap: &Heap, threads: usize, size: Size) -> Result<Vec<Runner>, AllocError> {
        let seeded = |body: fn(&mut Mutator, &mut Runner, usize) -> Result<(), AllocError>| {
            runner::on_threads(heap, threads, |m, index| {
                let mut runner = Runner::new(index as u64);
                body(m, &mut runner, size.pick(10, 1)).map(|()| runner)
            })
        };
        match self {
            Trees => runner::on_threads(heap, threads, |m, index| trees::run(m, index, size)),
            Splay => runner::on_threads(heap, 1, |m, _| splay::run(m, size)),
            Lru => runner::on_threads(heap, 1, |m, _| lru::run(m, size)),
            List => runner::on_threads(heap, 1, |m, _| list::run(m, size)),
            Queue => queue::run(heap, size),
            Persistent => seeded(persistent::run),
            Sort => seeded(sort::run),
            Tables => seeded(tables::run),
            Buffers => seeded(buffers::run),
            Server => seeded(server::run),
        }
    }

    /// Combines the threads' hashes, as the same program in Java does.
    fn checksum(self, hashes: impl Iterator<Item = u64>) -> u64 {
        match self {
            Trees | Splay | Lru | List | Queue => hashes.fold(0, mix),
            Persistent | Sort | Tables | Buffers | Server => hashes.fold(0, u64::bitxor),
        }
    }
}

fn run_case(workload: Workload, threads: usize, options: &Options) -> Result<(), Box<dyn Error>> {
    let size = if options.quick { Size::Quick } else { Size::Full(options.scale.into()) };
    let fixed =
        Config::default().max_heap(workload.heap_mib(threads, size) << 20).huge_pages(true).pretouch(true);
    let heap = Arc::new(Heap::new(if options.no_settings { Config::default() } else { fixed })?);
    for _ in 0..2 {
        workload.run(&heap, threads, Size::Quick)?;
    }
    heap.collect(CollectionKind::Full);
    let pauses = Arc::new(Mutex::new(Vec::new()));
    if options.stats {
        // Weak, so that the listener does not keep its own heap alive.
        let (pauses, watched) = (Arc::clone(&pauses), Arc::downgrade(&heap));
        heap.on_collection(move |pause| {
            let stats = watched.upgrade().map(|heap| heap.stats());
            let tables = stats.map_or(0.0, |stats| stats.side_tables as f64 / stats.committed as f64);
            pauses.lock().unwrap().push((pause.clone(), tables));
        });
    }

    let (cpu_before, started) = (cpu_ms()?, Instant::now());
    let runners = workload.run(&heap, threads, size)?;
    let (wall, cpu) = (started.elapsed(), cpu_ms()? - cpu_before);

    let checksum = workload.checksum(runners.iter().map(|runner| runner.hash));
    let (p99, max) = p99_and_max(runners.into_iter().flat_map(|runner| runner.gaps));
    let name = format!("{workload:?}").to_lowercase();
    print!("workload={name} threads={threads} checksum={checksum} wall_ms={}", wall.as_millis());
    print!(" cpu_ms={cpu} max_gap_us={max} p99_gap_us={p99}");
    if options.stats {
        print_stats(&pauses.lock().unwrap());
    }
    println!();

    let case = CASES.iter().find(|case| (case.0, case.1) == (workload, threads) && options.scale == 1);
    match case.map(|&(_, _, full, quick)| size.pick(full, quick)) {
        Some(expected) if expected != checksum => {
            Err(format!("the checksum of {name} should be {expected}").into())
        }
        _ => Ok(()),
    }
}

/// The processor time of all threads.
fn cpu_ms() -> Result<u64, Box<dyn Error>> {
    let (mut system, process) = (System::new()?, Pid::from_u32(std::process::id()));
    let wanted = ProcessRefreshKind::nothing().with_cpu();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[process]), false, wanted);
    Ok(system.process(process).ok_or("the system does not list this process")?.accumulated_cpu_time())
}

/// In microseconds.
fn p99_and_max(times: impl Iterator<Item = Duration>) -> (u128, u128) {
    let mut times: Vec<_> = times.map(|time| time.as_micros()).collect();
    times.sort_unstable();
    times.last().map_or((0, 0), |&max| (times[times.len() * 99 / 100], max))
}

/// Each pause comes with the side tables' share of the committed heap after it.
fn print_stats(samples: &[(CollectionStats, f64)]) {
    let (pauses, tables): (Vec<_>, Vec<_>) = samples.iter().cloned().unzip();
    let count = |kind| pauses.iter().filter(|pause| pause.kind == kind && !pause.overran).count();
    let (p99, max) = p99_and_max(pauses.iter().map(|pause| pause.pause));
    let total: Duration = pauses.iter().map(|pause| pause.pause).sum();
    print!(" max_pause_us={max} p99_pause_us={p99} total_pause_ms={}", total.as_millis());
    print!(" scavenges={} partials={}", count(CollectionKind::Scavenge), count(CollectionKind::Partial));
    print!(" marks={} fulls={}", count(CollectionKind::Mark), count(CollectionKind::Full));
    print!(" side_tables_percent={:.1}", 100.0 * tables.into_iter().fold(0.0, f64::max));
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    if options.scale != 1 && !matches!(options.workload, Some(Splay | Lru)) {
        return Err("--scale needs the workload `splay` or `lru`".into());
    }
    match (options.workload, options.threads.map(usize::from)) {
        (Some(Trees), Some(threads)) => run_case(Trees, threads, options),
        (Some(workload), threads) => {
            let (_, fixed, ..) = CASES.into_iter().find(|case| case.0 == workload).expect("each has a case");
            if threads.is_some_and(|threads| threads != fixed) {
                return Err(format!("this workload runs only with --threads {fixed}").into());
            }
            run_case(workload, fixed, options)
        }
        (None, Some(_)) => Err("--threads needs a workload".into()),
        (None, None) => {
            CASES.iter().try_for_each(|&(workload, threads, ..)| run_case(workload, threads, options))
        }
    }
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
