//! Lox with real threads, on one shared heap. `README.md` describes it.

#![forbid(unsafe_code)]

// Each module uses only those above it.
mod code;

mod layout;

mod scheduler;

mod object;

mod compiler;

mod request;

mod natives;

mod vm;

mod threads;

#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use coppice_gc::{Config, Heap};

// From `sysexits.h`.
const COMPILE_ERROR: u8 = 65;
const RUN_TIME_ERROR: u8 = 70;
const FILE_ERROR: u8 = 74;
const BAD_SETTING: u8 = 78;

/// Runs a Lox program. The COPPICE_ variables set up its heap.
#[derive(Parser)]
struct Arguments {
    /// The program
    file: PathBuf,
    /// Write a heap snapshot, for Chrome DevTools, when the program ends
    #[arg(long, value_name = "PATH")]
    snapshot: Option<PathBuf>,
}

fn main() -> ExitCode {
    exit_code(&Arguments::parse()).into()
}

fn exit_code(arguments: &Arguments) -> u8 {
    let Err((code, message)) = run(arguments) else { return 0 };
    // If this fails too, the code is all that is left to tell.
    let _ = writeln!(io::stderr(), "{message}");
    code
}

/// Every path out drops the heap, which completes the profile and the statistics file.
fn run(Arguments { file, snapshot }: &Arguments) -> Result<(), (u8, String)> {
    let heap = Heap::new(Config::default()).map_err(|error| (BAD_SETTING, format!("lox: {error}")))?;
    let source = fs::read_to_string(file)
        .map_err(|error| (FILE_ERROR, format!("lox: cannot read {file:?}: {error}")))?;
    let program = compiler::compile(&heap, &file.to_string_lossy(), &source)
        .map_err(|error| (RUN_TIME_ERROR, format!("lox: cannot start the compiler: {error}")))?
        .map_err(|errors| (COMPILE_ERROR, errors.join("\n")))?;

    let mut saved = Ok(());
    let save = || {
        let Some(path) = snapshot else { return };
        saved = File::create(path)
            .and_then(|out| heap.enter(|m| m.write_snapshot(out)))
            .map_err(|error| (FILE_ERROR, format!("lox: cannot write {path:?}: {error}")));
    };
    // Objects point to their code, so it lasts as long as the process.
    threads::run(&heap, Box::leak(Box::new(program)), save).map_err(|report| (RUN_TIME_ERROR, report))?;
    saved
}
