//! The statistics of the running pause, which is cut into phases with one clock read and one span for each.

use std::time::{Duration, Instant};

use tracing::debug_span;
use tracing::span::EnteredSpan;

use crate::stats::{CollectionStats, PhaseTimes};

/// A field of [`PhaseTimes`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PausePhase {
    Roots,
    Probe,
    Copy,
    Promote,
    Mark,
    References,
    Compact,
    Finish,
}

impl PausePhase {
    fn time(self, times: &mut PhaseTimes) -> &mut Duration {
        match self {
            Self::Roots => &mut times.roots,
            Self::Probe => &mut times.probe,
            Self::Copy => &mut times.copy,
            Self::Promote => &mut times.promote,
            Self::Mark => &mut times.mark,
            Self::References => &mut times.references,
            Self::Compact => &mut times.compact,
            Self::Finish => &mut times.finish,
        }
    }

    fn span(self) -> tracing::Span {
        match self {
            Self::Roots => debug_span!("roots"),
            Self::Probe => debug_span!("probe"),
            Self::Copy => debug_span!("copy"),
            Self::Promote => debug_span!("promote"),
            Self::Mark => debug_span!("mark"),
            Self::References => debug_span!("references"),
            Self::Compact => debug_span!("compact"),
            Self::Finish => debug_span!("finish"),
        }
    }
}

pub(crate) struct PauseRecord {
    pub stats: CollectionStats,
    started: Instant,
    current: Option<(PausePhase, EnteredSpan)>,
    /// When the last phase ended, from `started`.
    elapsed: Duration,
}

impl PauseRecord {
    pub fn start(stats: CollectionStats) -> Self {
        Self { stats, started: Instant::now(), current: None, elapsed: Duration::ZERO }
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    /// Makes `time`, which has just passed, no part of the pause.
    pub fn leave_out(&mut self, time: Duration) {
        self.started += time;
    }

    /// Ends the current phase, and starts `phase`.
    pub fn begin(&mut self, phase: PausePhase) {
        if self.current.as_ref().is_none_or(|(current, _)| *current != phase) {
            self.end_phase();
            self.current = Some((phase, phase.span().entered()));
        }
    }

    /// Ends the current phase, and makes the pause's length the sum of all so far.
    pub fn end_phase(&mut self) {
        if let Some((phase, _span)) = self.current.take() {
            let since = std::mem::replace(&mut self.elapsed, self.started.elapsed());
            *phase.time(&mut self.stats.phases) += self.elapsed.saturating_sub(since);
        }
        self.stats.pause = self.elapsed;
    }
}
