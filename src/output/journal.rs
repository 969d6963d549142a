//! Writes each pause to the log and the statistics file, in order of id.
//!
//! A leader reports after the world has resumed, so the next pause's leader can overtake it. A report that
//! comes early waits here for the thread that fills the gap, and its own thread goes on.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Output, write_line};
use crate::config::Settings;
use crate::stats::CollectionStats;
use crate::sync::Mutex;

struct Queue {
    next: u64,
    early: BTreeMap<u64, CollectionStats>,
    file: Option<Output>,
}

pub(crate) struct Journal {
    log: bool,
    pause_target: Duration,
    /// `None` if nothing is written. Never locked from inside the heap, so a slow disk holds up no pause.
    queue: Option<Mutex<Queue>>,
}

impl Journal {
    pub fn new(settings: &Settings, file: Option<Output>) -> Self {
        let is_on = settings.log || file.is_some();
        let queue = is_on.then(|| Mutex::new(Queue { next: 0, early: BTreeMap::new(), file }));
        Self { log: settings.log, pause_target: settings.pause_target, queue }
    }

    pub fn is_on(&self) -> bool {
        self.queue.is_some()
    }

    /// Every pause that has an id must come here, once.
    pub fn write(&self, pause: &CollectionStats) {
        let Some(queue) = &self.queue else { return };
        let Queue { next, early, file } = &mut *queue.lock();
        early.insert(pause.id, pause.clone());
        while let Some(pause) = early.remove(next) {
            *next += 1;
            if self.log {
                crate::os::print_line(format_args!("{pause}"));
            }
            if let Some(output) = file {
                let heap = output.number;
                output.attempt(|file| write_line(&pause, heap, self.pause_target, file));
            }
        }
    }
}

#[cfg(all(test, feature = "diagnostics"))]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::stats::{Cause, CollectionKind};

    #[test]
    fn a_report_that_comes_early_waits_for_its_turn() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let settings = Config::default().ignore_env().resolve().unwrap();
        let journal = Journal::new(&settings, Output::create(file.path()).ok());
        for (id, written) in [(2, 0), (0, 1), (3, 1), (1, 4)] {
            journal.write(&CollectionStats { id, ..CollectionStats::new(CollectionKind::Full, Cause::Idle) });
            let text = std::fs::read_to_string(file.path()).unwrap();
            let ids = text.lines().map(|line| line.parse::<serde_json::Value>().unwrap()["id"].as_u64());
            assert!(ids.eq((0..written).map(Some)), "{text}");
        }
    }
}
