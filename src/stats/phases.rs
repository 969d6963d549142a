use std::time::Duration;

/// Where a pause's time went, by the clock of the thread that led it. The parts add up to the pause.
///
/// Each has a `tracing` span of the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PhaseTimes {
    /// Retiring TLHs, gathering roots and the remembered set, and choosing old regions.
    pub roots: Duration,
    /// Measuring what is alive in the nursery, before deciding to copy it.
    pub probe: Duration,
    /// Copying what the roots and the remembered set reach.
    pub copy: Duration,
    /// Relabelling the nursery as old.
    pub promote: Duration,
    /// Marking within the pause. The marking that is done beside the mutators is in no pause.
    pub mark: Duration,
    /// Reference objects, ephemerons, finalizers, drops and monitors, and tracing what they keep alive.
    pub references: Duration,
    /// Sliding objects down in a full collection.
    pub compact: Duration,
    /// Freeing regions, and planning the next collection.
    pub finish: Duration,
}

impl PhaseTimes {
    /// Each phase with its field's name.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, Duration)> + use<> {
        let Self { roots, probe, copy, promote, mark, references, compact, finish } = *self;
        [
            ("roots", roots),
            ("probe", probe),
            ("copy", copy),
            ("promote", promote),
            ("mark", mark),
            ("references", references),
            ("compact", compact),
            ("finish", finish),
        ]
        .into_iter()
    }

    /// Adds `other`'s times to these.
    pub fn merge(&mut self, other: &Self) {
        self.roots += other.roots;
        self.probe += other.probe;
        self.copy += other.copy;
        self.promote += other.promote;
        self.mark += other.mark;
        self.references += other.references;
        self.compact += other.compact;
        self.finish += other.finish;
    }
}
