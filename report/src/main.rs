//! Draws and checks the file that `COPPICE_STATS` writes.

mod charts;
mod invariants;
mod page;
mod read;
mod survival;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

/// Messages of one sort that are printed. A file of the wrong kind would have one for every line.
const MAX_MESSAGES: usize = 10;

#[derive(Parser)]
#[command(about = "Draws and checks the file that COPPICE_STATS writes")]
enum Command {
    /// Writes a self-contained HTML page of spaces, pauses and survival
    Plot {
        /// The statistics file
        file: PathBuf,
        /// The page [default: the file's name with .html added]
        #[arg(short, long)]
        output: Option<PathBuf>,
        /// Which heap to draw, if several wrote to one pipe or device [default: that of the first line]
        #[arg(long)]
        heap: Option<u32>,
    },
    /// Checks that every line can be read and that its counters agree
    Check {
        /// The statistics file
        file: PathBuf,
    },
}

fn abridged(messages: &[String]) -> Vec<String> {
    let rest = (messages.len() > MAX_MESSAGES).then(|| format!("and {} more", messages.len() - MAX_MESSAGES));
    messages.iter().take(MAX_MESSAGES).cloned().chain(rest).collect()
}

fn plot(file: &Path, output: Option<PathBuf>, heap: Option<u32>) -> Result<(), Box<dyn Error>> {
    let read::Contents { mut pauses, skipped } = read::file(file)?;
    let (heap, total) = (heap.unwrap_or(pauses[0].heap), pauses.len());
    pauses.retain(|pause| pause.heap == heap);
    if pauses.is_empty() {
        return Err(format!("{file:?} has no line of heap {heap}").into());
    }
    let mut warnings = abridged(&skipped);
    if pauses.len() != total {
        warnings
            .push(format!("left out {} lines of heaps other than {heap}; see --heap", total - pauses.len()));
    }
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));

    let output = output.unwrap_or_else(|| file.with_added_extension("html"));
    if fs::canonicalize(&output).is_ok_and(|output| fs::canonicalize(file).is_ok_and(|file| file == output)) {
        return Err(format!("the page would overwrite {file:?}").into());
    }
    let title = file.file_name().unwrap_or_default().to_string_lossy();
    let page = page::render(&title, &pauses, &warnings)?;
    fs::write(&output, page).map_err(|error| format!("cannot write to {output:?}: {error}"))?;
    println!("{}", output.display());
    Ok(())
}

fn check(file: &Path) -> Result<(), Box<dyn Error>> {
    let read::Contents { pauses, skipped } = read::file(file)?;
    let problems = [skipped, invariants::violations(&pauses)].concat();
    if !problems.is_empty() {
        return Err(format!("{file:?} fails the check:\n{}", abridged(&problems).join("\n")).into());
    }
    let counts =
        read::KINDS.map(|kind| format!("{} {kind}", pauses.iter().filter(|p| p.kind == kind).count()));
    println!("all invariants hold in {} pauses: {}", pauses.len(), counts.join(", "));
    Ok(())
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Plot { file, output, heap } => plot(&file, output, heap),
        Command::Check { file } => check(&file),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
