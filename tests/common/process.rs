//! Running a test in a process of its own, and asking Linux about it.

use std::process::{Command, Output};
use std::{env, fs};

use super::watchdog;

const CHILD: &str = "TEST_IS_SUBPROCESS";

/// Runs the test with the full name `test` again, alone. That process runs `body` and gets `None`.
#[track_caller]
pub fn in_subprocess(test: &str, body: impl FnOnce()) -> Option<Output> {
    if env::var_os(CHILD).is_some() {
        let _watchdog = watchdog();
        body();
        return None;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.args([test, "--exact", "--nocapture"]).env(CHILD, "1").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("running 1 test"), "no test is named {test}");
    Some(output)
}

#[track_caller]
pub fn passes_in_subprocess(test: &str, body: impl FnOnce()) {
    if let Some(output) = in_subprocess(test, body) {
        assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    }
}

/// A figure of `/proc/self/status`, such as `Threads` or `VmRSS`. Sizes are in bytes.
pub fn status(name: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().trim();
    value
        .strip_suffix(" kB")
        .map_or_else(|| value.parse().unwrap(), |kib| kib.parse::<usize>().unwrap() << 10)
}

pub fn mapping_count() -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}
