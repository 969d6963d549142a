//! Runs seed after seed, each in a process of its own, so that a crash is reported like any other failure.

use std::error::Error;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use clap::Parser;
use coppice_stress::{Counts, Plan};
use indicatif::{ProgressBar, ProgressStyle};

/// Runs random operations on random heaps, and compares them with a model.
#[derive(Parser)]
struct Arguments {
    /// Start no seed after this long
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// The first seed; the others count up from it
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Stop after this many seeds
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: Option<u64>,
    /// Run the same seed each time, to meet a failure that depends on timing again
    #[arg(long)]
    repeat: bool,
    /// Pass even if some path never ran, as is to be expected of a short run
    #[arg(long)]
    allow_unreached: bool,
    /// Run only the small host, which has its own objects
    #[arg(long)]
    hosted: bool,
    /// Run one seed in this process and print its counts as JSON, for a debugger
    #[arg(long, conflicts_with_all = ["seconds", "seeds", "repeat", "allow_unreached"])]
    in_process: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let result = if arguments.in_process { run_here(&arguments) } else { supervise(&arguments) };
    result.inspect_err(|error| eprintln!("stress: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run_here(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    // The heap would survive a panic in a finalizer, and other threads would wait for one that has panicked.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let run = if arguments.hosted { coppice_stress::run_hosted } else { coppice_stress::run };
    println!("{}", serde_json::to_string(&run(&Plan::new(arguments.seed)))?);
    Ok(())
}

fn run_apart(seed: u64, is_hosted: bool, bar: &ProgressBar) -> Result<Counts, Box<dyn Error>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(is_hosted.then_some("--hosted"));
    let output = command.args(["--in-process", "--seed", &seed.to_string()]).stdin(Stdio::null()).output()?;
    if !output.stderr.is_empty() {
        bar.suspend(|| eprint!("seed {seed}: {}", String::from_utf8_lossy(&output.stderr)));
    }
    if !output.status.success() {
        let again =
            format!("scripts/stress --seed {seed} --repeat{}", if is_hosted { " --hosted" } else { "" });
        return Err(format!(
            "seed {seed} failed ({})\n{:?}\nto try it again: {again}",
            output.status,
            Plan::new(seed)
        )
        .into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn supervise(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let (started, mut totals, mut seeds) = (Instant::now(), Counts::new(), 0);
    let collections = |totals: &Counts| {
        let groups = ["collections", "collections of the small host"].map(|group| totals.get(group));
        groups.into_iter().flatten().flat_map(|kinds| kinds.values()).sum::<u64>()
    };
    let bar = ProgressBar::new(arguments.seeds.unwrap_or(arguments.seconds))
        .with_style(ProgressStyle::with_template("{elapsed_precise} {wide_bar} {msg}")?);
    bar.enable_steady_tick(Duration::from_secs(1));
    while seeds == 0 || (started.elapsed().as_secs() < arguments.seconds && Some(seeds) != arguments.seeds) {
        let seed = arguments.seed.wrapping_add(if arguments.repeat { 0 } else { seeds });
        bar.set_message(format!("seed {seed}, after {} collections", collections(&totals)));
        for (group, counts) in
            run_apart(seed, arguments.hosted, &bar).inspect_err(|_| bar.finish_and_clear())?
        {
            let totals = totals.entry(group).or_default();
            counts.into_iter().for_each(|(name, count)| *totals.entry(name).or_default() += count);
        }
        seeds += 1;
        bar.set_position(arguments.seeds.map_or(started.elapsed().as_secs(), |_| seeds));
    }
    bar.finish_and_clear();

    for (group, counts) in &totals {
        println!("{group}");
        counts.iter().for_each(|(name, count)| println!("{count:>12}  {name}"));
    }
    let seconds = started.elapsed().as_secs();
    println!("no fault in {seeds} seeds and {} collections, in {seconds} s", collections(&totals));
    let unreached: Vec<_> =
        totals.values().flatten().filter(|&(_, &count)| count == 0).map(|(name, _)| name.as_str()).collect();
    if unreached.is_empty() || arguments.allow_unreached {
        Ok(())
    } else {
        Err(format!("these never ran, so try more --seconds:\n  {}", unreached.join("\n  ")).into())
    }
}
