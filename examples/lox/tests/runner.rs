//! Runs the interpreter in a child process, and checks what it does against comments in the source.
//!
//! | comment | means |
//! |---|---|
//! | `// expect: TEXT` | the next line of output |
//! | `// expect runtime error: TEXT` | this line fails so, with exit code 70 |
//! | `// Error...` | this line does not compile, with exit code 65 |
//! | `// ---` | a new program starts |

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use clap::Parser;
use tempfile::TempDir;

use crate::{Arguments, exit_code};

pub type Settings<'a> = &'a [(&'a str, &'a str)];

pub const STRESS: Settings<'static> = &[("COPPICE_STRESS", "1"), ("COPPICE_VERIFY", "1")];

const CHILD_ARGUMENTS: &str = "LOX_TEST_ARGUMENTS";
/// Ends the test harness's own output.
const START: &str = "<start>\n";
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(300);

/// Cargo builds an example either as a program or as its tests, so the child is this binary.
#[test]
#[ignore = "the other tests run it"]
fn child() {
    let Ok(arguments) = env::var(CHILD_ARGUMENTS) else { return };
    print!("{START}");
    std::process::exit(exit_code(&Arguments::parse_from(arguments.split(' '))).into());
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
    /// Where it ran.
    folder: TempDir,
}

impl Run {
    pub fn new(source: &str, settings: Settings<'_>) -> Self {
        Self::with_arguments("lox test.lox", source, settings)
    }

    pub fn with_arguments(arguments: &str, source: &str, settings: Settings<'_>) -> Self {
        let folder = TempDir::new().unwrap();
        let path = |name| folder.path().join(name);
        fs::write(path("test.lox"), source).unwrap();
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["--exact", "tests::runner::child", "--ignored", "--nocapture"])
            .env(CHILD_ARGUMENTS, arguments)
            .envs(settings.iter().copied())
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stdout(File::create(path("out")).unwrap())
            .stderr(File::create(path("err")).unwrap())
            .spawn()
            .unwrap();
        let started = Instant::now();
        while child.try_wait().unwrap().is_none() {
            if started.elapsed() > PATIENCE {
                child.kill().unwrap();
            }
            thread::sleep(Duration::from_millis(1));
        }
        let [out, err] = ["out", "err"].map(|name| fs::read_to_string(path(name)).unwrap());
        let out = out.split_once(START).expect("the child started").1.to_owned();
        Self { code: child.wait().unwrap().code(), out, err, folder }
    }

    pub fn file(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.path().join(name)).unwrap()
    }
}

/// Checks each program of a file. They keep the file's line numbers.
pub fn check(file: &str, settings: Settings<'_>) {
    let mut skipped = 0;
    for program in file.split("// ---\n") {
        check_program(&("\n".repeat(skipped) + program.trim_end()), settings);
        skipped += program.lines().count() + 1;
    }
}

fn check_program(source: &str, settings: Settings<'_>) {
    let (mut code, mut out, mut err) = (0, String::new(), String::new());
    for (line, text) in (1..).zip(source.lines()) {
        if let Some((_, printed)) = text.split_once("// expect: ") {
            out += &format!("{printed}\n");
        } else if let Some((_, message)) = text.split_once("// expect runtime error: ") {
            (code, err) = (70, format!("{message}\n[line {line}] in "));
        } else if let Some((_, message)) = text.split_once("// Error") {
            code = 65;
            err += &format!("[line {line}] Error{message}\n");
        }
    }
    let run = Run::new(source, settings);
    // A run-time error goes on with the rest of its trace.
    let reported = if code == 70 { run.err.get(..err.len()).unwrap_or(&run.err) } else { &run.err };
    let start: String = source.trim_start().chars().take(300).collect();
    assert_eq!((run.code, &*run.out, reported), (Some(code), &*out, &*err), "with {settings:?}:\n{start}");
}
