//! Old memory whose references no remembered set has seen. No partial collection runs while any is left.
//!
//! Regions promoted in place are most of it, and often die whole before anything is worth evacuating. So their
//! scan is put off until the policy wants a partial collection, and is dropped with the sets that would need it.

use super::CONTAINER_WORK;
use crate::collect::trace::SlotRange;
use crate::object::{ObjectRef, Slot, Special, WORD};
use crate::space::{Recorder, RegionIndex, Space};
use crate::sync::Mutex;

/// Words of an array, and slots of a list, that are scanned at a time.
const WORDS: usize = 8 << 10;
const LISTED: usize = 1024;
/// The work of scanning a piece, apart from its slots.
const SCAN_WORK: usize = 256;

pub(crate) enum Unscanned {
    /// The objects that start in a region. Where the first does can change until the scan, as others are packed.
    Objects(RegionIndex),
    Range(SlotRange),
    /// Slots that a pause found changed. Adding them to the sets is slow, so pauses leave that to slices.
    List(Vec<Slot>),
    /// The same for containers.
    Containers(Vec<ObjectRef>),
}

impl Unscanned {
    /// Removes one slice's worth, unless that is all there is.
    fn split(&mut self) -> Option<Self> {
        match self {
            Self::Range(range) => range.split_front(WORDS).map(Self::Range),
            Self::List(slots) if slots.len() > LISTED => {
                Some(Self::List(slots.split_off(slots.len() - LISTED)))
            }
            Self::Containers(list) if list.len() > LISTED / CONTAINER_WORK => {
                Some(Self::Containers(list.split_off(list.len() - LISTED / CONTAINER_WORK)))
            }
            _ => None,
        }
    }

    /// Records its references, but for those of long arrays, which go to `later`. Returns the work done.
    fn scan(self, space: &Space, mut recorder: Recorder<'_>, later: &mut Vec<Self>) -> usize {
        let (mut slots, mut containers, finished_marks) = (0, Vec::new(), space.memory.finished_marks());
        let mut record = |slot| {
            slots += 1;
            recorder.record_current(slot);
        };
        match self {
            Self::Objects(region) => {
                let span = space.memory.regions.own_span(region);
                // SAFETY: objects tile each marked run of that span, and only pauses mark what has filled a hole.
                let objects = finished_marks.runs(span, true).flat_map(|run| unsafe { run.objects() });
                objects.for_each(|object| match object.descriptor().special {
                    Special::Container => containers.push(object),
                    _ if object.size() > WORDS * WORD => {
                        later.push(Self::Range(SlotRange::of_object(object, &mut record)));
                    }
                    _ => object.visit_slots(&mut record),
                });
            }
            Self::Range(range) => range.visit(record),
            Self::Containers(list) => containers = list,
            Self::List(list) => {
                for batch in list.chunks(32) {
                    batch.iter().for_each(|slot| slot.address().prefetch());
                    batch.iter().copied().for_each(&mut record);
                }
                // Each is a cache miss, unlike a slot of the others.
                slots *= 4;
            }
        }
        for container in containers {
            slots += 4 * CONTAINER_WORK;
            let record = || recorder.record_container(container, false, |_, _| slots += 1);
            space.containers.read_if_clean(space.memory.log_bits, container, record);
        }
        SCAN_WORK + slots / 4
    }
}

#[derive(Default)]
struct Queues {
    /// What slices work on. A mark does not end while any is left.
    due: Vec<Unscanned>,
    /// Promoted regions whose scan is put off, oldest first.
    deferred: Vec<RegionIndex>,
    /// How many of those are older than the running mark, which records their live objects' references itself.
    before_mark: usize,
    /// Slices that are scanning a piece.
    scanners: usize,
}

#[derive(Default)]
pub(crate) struct Backlog(Mutex<Queues>);

impl Backlog {
    pub fn extend(&self, unscanned: impl IntoIterator<Item = Unscanned>) {
        self.0.lock().due.extend(unscanned);
    }

    pub fn defer(&self, promoted: impl IntoIterator<Item = RegionIndex>) {
        self.0.lock().deferred.extend(promoted);
    }

    pub fn deferred_regions(&self) -> usize {
        self.0.lock().deferred.len()
    }

    /// What its own lists take.
    pub fn bytes(&self) -> usize {
        let Queues { due, deferred, .. } = &*self.0.lock();
        let listed = |it: &Unscanned| match it {
            Unscanned::List(slots) => size_of_val(&slots[..]),
            Unscanned::Containers(containers) => size_of_val(&containers[..]),
            _ => 0,
        };
        due.iter().map(listed).sum::<usize>() + size_of_val(&due[..]) + size_of_val(&deferred[..])
    }

    /// Makes all that was put off due, and returns whether there was any.
    pub fn schedule_deferred(&self) -> bool {
        let Queues { due, deferred, before_mark, .. } = &mut *self.0.lock();
        let any = !deferred.is_empty();
        due.extend(deferred.drain(..).map(Unscanned::Objects));
        *before_mark = 0;
        any
    }

    /// Drops all that was put off. There may be no candidates, and no mark that will find some.
    pub fn drop_deferred(&self) {
        self.0.lock().deferred.clear();
    }

    /// For a full collection, which drops every remembered set.
    pub fn clear(&self) {
        *self.0.lock() = Queues::default();
    }

    pub fn start_mark(&self) {
        let queues = &mut *self.0.lock();
        queues.before_mark = queues.deferred.len();
    }

    pub fn end_mark(&self) {
        let Queues { deferred, before_mark, .. } = &mut *self.0.lock();
        deferred.drain(..std::mem::take(before_mark));
    }

    /// Whether anything is due, or is being scanned.
    pub fn has_work(&self) -> bool {
        let queues = self.0.lock();
        !queues.due.is_empty() || queues.scanners != 0
    }

    /// Whether the remembered sets lack nothing. Only in a pause is that more than a hint.
    pub fn is_empty(&self) -> bool {
        let queues = self.0.lock();
        queues.due.is_empty() && queues.deferred.is_empty()
    }

    /// Records the references in one piece of what is due. Returns the work done, if there was any.
    pub fn scan_some(&self, space: &Space, marking: bool) -> Option<usize> {
        let mut queues = self.0.lock();
        let piece = queues.due.last_mut()?.split().or_else(|| queues.due.pop())?;
        queues.scanners += 1;
        drop(queues);
        let recorder = Recorder::new(&space.remembered, &space.memory, true, marking);
        let mut later = Vec::new();
        let work = piece.scan(space, recorder, &mut later);
        let mut queues = self.0.lock();
        queues.due.append(&mut later);
        queues.scanners -= 1;
        Some(work)
    }
}
