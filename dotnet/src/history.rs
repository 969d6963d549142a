//! The pauses so far, in the runtime's terms: collections of generations 0, 1 and 2.
//!
//! | here | there |
//! |---|---|
//! | a scavenge | generation 0 |
//! | a partial collection | generation 1 |
//! | a mark, with the pauses that start and end it | a background collection of generation 2, counted as it starts |
//! | a full collection | a blocking one of generation 2 |
//!
//! A collection that the program asks for counts as the generation that it named.

use std::time::{Duration, Instant};

use coppice_host::stats::{CollectionKind, CollectionStats, SpaceSizes};

use crate::runtime::OLDEST;

/// `GCKind`, from 1 on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Ephemeral,
    FullBlocking,
    Background,
}

/// What the collector's own statistics do not say of a pause.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    /// The generation that the program asked to collect.
    pub requested: Option<i32>,
    pub pinned: usize,
    pub finalizers_due: usize,
    /// The free bytes within old regions, and after a full collection within large ones too.
    pub holes: usize,
}

/// One collection.
#[derive(Clone, Default)]
pub struct Record {
    /// From 1 on. It is 0 in place of a collection that has not happened.
    pub index: u64,
    pub generation: i32,
    pub is_compacting: bool,
    pub is_concurrent: bool,
    pub before: SpaceSizes,
    pub after: SpaceSizes,
    pub holes_before: usize,
    pub committed: usize,
    pub promoted: usize,
    pub extras: Extras,
    pub pauses: [Duration; 2],
    /// Of all time so far.
    pub paused_share: f64,
    /// It takes system calls, so it is left until somebody asks.
    pub memory_load: Option<usize>,
}

pub struct History {
    created: Instant,
    /// For each generation: the collections that included it, and when the last started and how long it paused.
    pub generations: [(usize, Duration, Duration); 3],
    /// How many of those of generation 2 were marks.
    pub marks: usize,
    pub paused: Duration,
    /// The share of the time since the collection before it that the last one paused for.
    pub last_paused_share: f64,
    /// The last of each kind.
    records: [Record; 3],
    last: Kind,
    /// What is known of the running mark.
    mark: Record,
}

impl Default for History {
    fn default() -> Self {
        let (generations, paused, last_paused_share, records, mark) = Default::default();
        Self {
            created: Instant::now(),
            generations,
            marks: 0,
            paused,
            last_paused_share,
            records,
            last: Kind::Ephemeral,
            mark,
        }
    }
}

impl History {
    pub fn now(&self) -> Duration {
        self.created.elapsed()
    }

    pub fn count(&self, generation: i32) -> usize {
        self.generations.get(generation as usize).map_or(0, |it| it.0)
    }

    /// The last collection of a `GCKind`.
    pub fn last(&mut self, kind: i32) -> &mut Record {
        &mut self.records[if (1..=3).contains(&kind) { kind as usize - 1 } else { self.last as usize }]
    }

    pub fn add(&mut self, stats: &CollectionStats, extras: Extras) {
        let (now, scavenger) = (self.now(), &stats.scavenger);
        self.paused += stats.pause;
        self.marks += usize::from(stats.started_mark);
        let generation = match stats.kind {
            _ if stats.started_mark => OLDEST,
            CollectionKind::Scavenge => extras.requested.unwrap_or(0).min(1),
            CollectionKind::Partial => 1,
            _ => extras.requested.unwrap_or(OLDEST),
        };
        if stats.kind != CollectionKind::Mark {
            let since = now.saturating_sub(self.generations[0].1 + self.generations[0].2).max(stats.pause);
            self.last_paused_share = stats.pause.div_duration_f64(since);
            for counted in &mut self.generations[..=generation as usize] {
                *counted = (counted.0 + 1, now.saturating_sub(stats.pause), stats.pause);
            }
        }
        let survivors =
            scavenger.flip_bytes + scavenger.tenure_aggregate_bytes + scavenger.promoted_in_place_bytes;
        let record = Record {
            index: self.count(0) as u64,
            generation,
            is_compacting: scavenger.promoted_in_place_bytes == 0,
            is_concurrent: false,
            before: stats.spaces_before,
            after: stats.spaces_after,
            holes_before: self.records[self.last as usize].extras.holes.min(stats.spaces_before.old),
            committed: stats.committed,
            promoted: if stats.kind == CollectionKind::Full {
                stats.used_after - extras.holes
            } else {
                survivors as usize
            },
            extras,
            pauses: [stats.pause, Duration::ZERO],
            paused_share: self.paused.div_duration_f64(now),
            memory_load: None,
        };
        let (kind, record) = match stats.kind {
            _ if stats.started_mark => return self.mark = record,
            CollectionKind::Mark => {
                self.mark.pauses[1] += stats.pause;
                if stats.overran {
                    return;
                }
                let Record { index, before, holes_before, pauses, .. } = self.mark;
                let (generation, promoted, is_compacting, is_concurrent) = (OLDEST, stats.live, false, true);
                let whole = Record {
                    index,
                    before,
                    holes_before,
                    pauses,
                    generation,
                    promoted,
                    is_compacting,
                    is_concurrent,
                    ..record
                };
                (Kind::Background, whole)
            }
            _ if generation == OLDEST => (Kind::FullBlocking, record),
            _ => (Kind::Ephemeral, record),
        };
        (self.records[kind as usize], self.last) = (record, kind);
    }
}
