//! Cuts a pause into phases, with one clock read and one span for each.

use std::time::{Duration, Instant};

use tracing::debug_span;
use tracing::span::EnteredSpan;

use crate::stats::PhaseTimes;

/// A field of [`PhaseTimes`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Roots,
    Probe,
    Copy,
    Promote,
    Mark,
    References,
    Compact,
    Finish,
}

impl Step {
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

/// Times count from the pause's start, which the caller passes because verifying moves it.
#[derive(Default)]
pub(super) struct PhaseClock {
    current: Option<(Step, EnteredSpan)>,
    /// When the last phase ended.
    elapsed: Duration,
}

impl PhaseClock {
    pub fn begin(&mut self, step: Step, started: Instant, times: &mut PhaseTimes) {
        if self.current.as_ref().is_none_or(|(current, _)| *current != step) {
            self.stop(started, times);
            self.current = Some((step, step.span().entered()));
        }
    }

    /// Ends the current phase, and returns the sum of all.
    pub fn stop(&mut self, started: Instant, times: &mut PhaseTimes) -> Duration {
        if let Some((step, _span)) = self.current.take() {
            let since = std::mem::replace(&mut self.elapsed, started.elapsed());
            *step.time(times) += self.elapsed.saturating_sub(since);
        }
        self.elapsed
    }
}
