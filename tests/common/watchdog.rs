//! Turns a hang into a failure.

use std::io::Write;
use std::panic::Location;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// Far longer than any test takes on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(if super::SANITIZED { 1200 } else { 120 });

struct Watchdog(mpsc::SyncSender<()>, Option<thread::JoinHandle<()>>);

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.0.send(()).unwrap();
        self.1.take().unwrap().join().unwrap();
    }
}

/// Aborts the process unless the result is dropped in time. Its thread starts within this call and ends within the
/// drop, since a fork must meet neither.
#[track_caller]
#[must_use]
pub fn watchdog() -> impl Sized {
    let (caller, test) = (Location::caller(), thread::current());
    let (alive, dropped) = mpsc::sync_channel(0);
    let thread = thread::spawn(move || {
        dropped.recv().unwrap();
        if dropped.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            // The harness would capture `eprintln!`, and the abort would lose it.
            let _ = writeln!(std::io::stderr(), "{:?} hangs at {caller}", test.name());
            std::process::abort();
        }
    });
    alive.send(()).unwrap();
    Watchdog(alive, Some(thread))
}

/// Waits, under the watchdog, for something that another thread must bring about.
#[track_caller]
pub fn wait_until(mut done: impl FnMut() -> bool) {
    let _watchdog = watchdog();
    while !done() {
        thread::sleep(Duration::from_millis(5));
    }
}
