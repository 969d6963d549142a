//! A host's cards, as the source of a scavenge's remembered slots.

use std::time::Duration;

use super::super::{Collector, Pause};
use crate::collect::remembered::Changes;
use crate::object::{Address, Slot};
use crate::os::CpuTimer;
use crate::policy::Method;
use crate::space::RegionIndex;
use crate::sync::Mutex;

/// The work of a card: its own lines, and the side tables and the header that lead to a slot.
const CARD_WORK: usize = 3;
/// Cards that a worker takes at a time. Fewer are not worth waking a helper for.
const CARDS_PER_TASK: usize = 1024;

pub(in crate::collect::driver) struct DirtyCards(Vec<Address>);

impl DirtyCards {
    /// For the start of a scavenge.
    pub fn take(pause: &Pause<'_>) -> Self {
        let Collector { space, mark, .. } = pause.gc;
        // SAFETY: this is a pause.
        unsafe {
            if mark.is_running() {
                space.forget_young_pages();
            }
            Self(space.take_cards())
        }
    }

    pub fn work(&self) -> usize {
        CARD_WORK * self.0.len()
    }

    /// Their slots, unless nothing needs those, and the ones among them whose holders the running mark has passed.
    pub fn into_changes(
        self,
        pause: &mut Pause<'_>,
        method: Method,
        time: &mut Duration,
    ) -> (Changes, Vec<Slot>) {
        let (gc, timer) = (pause.gc, CpuTimer::start());
        if method == Method::Promote && !gc.mark.is_running() && !gc.marking().is_tracking() {
            return Default::default();
        }
        let slots = slots_in(gc, &self.0);
        let black = if gc.mark.is_running() { gc.marking().black_slots(&slots) } else { Vec::new() };
        (pause.record.stats.scavenger.remembered_set_size, *time) = (slots.len() as u64, timer.elapsed());
        (Changes { slots, ..Changes::default() }, black)
    }
}

fn slots_in(gc: &Collector, cards: &[Address]) -> Vec<Slot> {
    let tasks = Vec::from_iter(cards.chunks(CARDS_PER_TASK).map(|cards| (cards, Mutex::new(Vec::new()))));
    gc.threads
        .gang
        .for_each(tasks.len(), |index| gc.space.find_slots(tasks[index].0, &mut tasks[index].1.lock()));
    tasks.into_iter().flat_map(|(_, slots)| slots.into_inner()).collect()
}

/// Adds the slots that may refer into the `old` collection set, although no card was marked for them.
pub(in crate::collect::driver) fn add_regions_passed_over(
    gc: &Collector,
    mut changes: Changes,
    old: &[RegionIndex],
) -> Changes {
    changes.slots.append(&mut slots_in(gc, &gc.remembered.cards_passed_over(&gc.space, old)));
    changes
}

/// For a full collection, which leaves nothing young and no candidate.
pub(in crate::collect::driver) fn forget_cards(pause: &Pause<'_>) {
    pause.gc.remembered.update_ranks(&pause.gc.space, false);
    // SAFETY: this is a pause.
    unsafe { pause.gc.space.take_cards() };
}
