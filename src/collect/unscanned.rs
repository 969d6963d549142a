//! Old memory whose references no remembered set has seen. No partial collection runs while any is left.
//!
//! Regions promoted in place are most of it, and often die whole before anything is worth evacuating. So their
//! scan is put off until the policy wants a partial collection, and is dropped with the sets that would need it.

use std::ops::Range;

use crate::object::{ObjectRef, Slot, Span, WORD};
use crate::space::{Bitmap, Recorder};

/// Words of an array, and slots of a list, that are scanned at a time.
const WORDS: usize = 8 << 10;
const LISTED: usize = 1024;
/// The work of scanning a piece, apart from its slots.
pub(super) const SCAN_WORK: usize = 256;

pub(super) enum Unscanned {
    /// A region that was promoted in place.
    Objects(Span),
    Slots(Span),
    /// Slots that a pause found changed. Adding them to the sets is slow, so pauses leave that to slices.
    List(Vec<Slot>),
    Elements(ObjectRef, Range<usize>),
}

impl Unscanned {
    /// Removes one slice's worth, unless that is all there is.
    fn split(&mut self) -> Option<Self> {
        Some(match self {
            Self::Slots(span) if span.len() > WORDS * WORD => Self::Slots(span.take_front(WORDS * WORD)),
            Self::List(slots) if slots.len() > LISTED => Self::List(slots.split_off(slots.len() - LISTED)),
            Self::Elements(array, range) if range.len() > WORDS => {
                range.start += WORDS;
                Self::Elements(*array, range.start - WORDS..range.start)
            }
            _ => return None,
        })
    }

    /// Records its references, and returns the work done.
    pub fn scan(self, finished_marks: Bitmap, mut recorder: Recorder<'_>) -> usize {
        let mut slots = 0;
        let mut record = |slot| {
            slots += 1;
            recorder.record_current(slot);
        };
        match self {
            Self::Objects(span) => {
                // SAFETY: objects tile each marked run of an old region, and only pauses fill the holes of this one.
                let objects = finished_marks.runs(span, true).flat_map(|run| unsafe { run.objects() });
                objects.for_each(|object| object.visit_slots(&mut record));
            }
            // SAFETY: it is part of a logged span of slots.
            Self::Slots(span) => unsafe { span.slots() }.for_each(record),
            Self::Elements(array, range) => array.visit_elements(range, record),
            Self::List(list) => {
                for batch in list.chunks(32) {
                    batch.iter().for_each(|slot| slot.address().prefetch());
                    batch.iter().copied().for_each(&mut record);
                }
                // Each is a cache miss, unlike a slot of the others.
                slots *= 4;
            }
        }
        SCAN_WORK + slots / 4
    }
}

#[derive(Default)]
pub(super) struct Backlog {
    /// What slices work on. A mark does not end while any is left.
    due: Vec<Unscanned>,
    /// Promoted regions whose scan is put off, oldest first.
    deferred: Vec<Span>,
    /// How many of those are older than the running mark, which records their live objects' references itself.
    before_mark: usize,
}

impl Backlog {
    pub fn extend(&mut self, unscanned: impl IntoIterator<Item = Unscanned>) {
        self.due.extend(unscanned);
    }

    pub fn defer(&mut self, promoted: impl IntoIterator<Item = Span>) {
        self.deferred.extend(promoted);
    }

    pub fn deferred_bytes(&self) -> usize {
        self.deferred.len() * self.deferred.first().map_or(0, |region| region.len())
    }

    /// Makes all that was put off due.
    pub fn hasten(&mut self) {
        self.due.extend(self.deferred.drain(..).map(Unscanned::Objects));
        self.before_mark = 0;
    }

    /// Drops all that was put off. There may be no candidates, and no mark that will find some.
    pub fn forget(&mut self) {
        self.deferred.clear();
    }

    pub fn start_mark(&mut self) {
        self.before_mark = self.deferred.len();
    }

    pub fn end_mark(&mut self) {
        self.deferred.drain(..std::mem::take(&mut self.before_mark));
    }

    pub fn has_work(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.due.is_empty() && self.deferred.is_empty()
    }

    pub fn take(&mut self) -> Option<Unscanned> {
        self.due.last_mut()?.split().or_else(|| self.due.pop())
    }
}
