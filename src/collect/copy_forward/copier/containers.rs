//! Scanning containers, whose slots cannot be remembered one by one.

use super::Copier;
use crate::object::ObjectRef;
use crate::space::State;

impl Copier<'_> {
    /// No other worker scans this container. If it is `old`, it is remembered by what it refers to now, since a second
    /// look after the copying would cost as much as the one too many that this may cause later. If it has just turned
    /// `black`, its referents turn grey.
    pub(super) fn scan_container(&mut self, container: ObjectRef, old: bool, black: bool) {
        let (regions, next_marks, mut seen) =
            (self.regions, self.plan.space.memory.next_marks(), State::FREE);
        container.visit_slots(|slot| {
            self.slots_scanned += 1;
            let word = slot.load();
            let Some(target) = regions.decode(word) else { return };
            let state = regions.state_at(target.address());
            seen = seen | state;
            if state.any(State::EVACUATING) {
                self.push(slot, word, false);
            } else if black && !next_marks.get(target.address()) {
                self.grey.push(target);
            }
        });
        if old && seen.any(State::YOUNG) && self.plan.may_flip {
            self.young_containers.push(container);
        } else if old && seen.any(State::EVACUATING | State::TRACKED) {
            self.old_containers.push(container);
        }
    }
}
