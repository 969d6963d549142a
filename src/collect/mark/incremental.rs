//! Marking by incremental update, for a host whose barrier has no old values.
//!
//! A marked object may come to refer to an unmarked one in two ways, and each is made up for:
//!
//! - A mutator stores an old object in it. That marks the page in the write watch, and the page is read again.
//! - It refers to a young object that becomes old. The scavenge has that slot from a card, and greys the object.
//!
//! Nothing is black at birth. So the mark can end only in a pause that has emptied the nursery, and has traced from the
//! roots and the last written pages.

use std::time::Instant;

use super::{Grey, MIN_SLICE, Marking};
use crate::collect::host::Scope;
use crate::collect::weak::WeakPhases;
use crate::object::{Address, CACHE_LINE, ObjectRef, Slot, WORD};
use crate::space::cards::PAGE;
use crate::space::{BLOCK, Space, State};
use crate::sync::{Ordering, yield_now};
use crate::threads::{Crew, Gang};

/// Pages in one piece of grey work.
const PAGES_PER_TASK: usize = 16;
/// Words of a written page that are read for one unit of work.
const WORDS_PER_WORK: usize = 8;

/// Shows `grey` the unmarked old objects that the marked ones in these pages refer to. Returns the work done.
pub(super) fn rescan(space: &Space, pages: &[Address], mut grey: impl FnMut(ObjectRef)) -> usize {
    let (regions, marks, mut words) = (space.memory.regions, space.memory.next_marks(), 0);
    for (index, &page) in pages.iter().enumerate() {
        let is_large = regions.state_at(page).any(State::LARGE | State::TAIL);
        if is_large && !marks.get(regions.mark_address(page)) {
            continue;
        }
        for offset in (0..PAGE).step_by(BLOCK) {
            if let Some(&next) = pages.get(index + 1) {
                (0..BLOCK / CACHE_LINE).for_each(|line| (next + offset + line * CACHE_LINE).prefetch());
            }
            // Relaxed: whoever marks an object after the pause that took its page reads its slots itself.
            let mut marked = if is_large { !0 } else { marks.word(page + offset).load(Ordering::Relaxed) };
            words += marked.count_ones() as usize;
            while marked != 0 {
                let address = page + offset + marked.trailing_zeros() as usize * WORD;
                marked &= marked - 1;
                // SAFETY: the word is only read, and is followed only once it is known to be a slot.
                if let Some(target) = regions.decode(unsafe { Slot::at(address) }.load())
                    && regions.state_at(target.address()).any(State::OLD)
                    && !marks.get(target.address())
                    && space.old_slot_at(address).is_some()
                {
                    grey(target);
                }
            }
        }
    }
    pages.len() + words / WORDS_PER_WORK
}

/// Each method is for a pause.
impl<'a> Marking<'a> {
    pub fn weak_phases(self, scope: Scope) -> WeakPhases<'a> {
        WeakPhases { host: self.host, regions: self.space.memory.regions, scope }
    }

    pub(super) fn start_watching(self) {
        self.remembered.give_up_candidates(self.space);
        self.weak_phases(Scope::Whole).start();
        self.host.set_write_watch(true);
    }

    pub(super) fn stop_watching(self) {
        if self.state.is_running() {
            self.host.set_write_watch(false);
            // SAFETY: this is a pause.
            unsafe {
                self.space.forget_young_pages();
                self.space.take_pages();
            }
        }
    }

    /// Has the pages that were written since the last call read again. Returns how many there are.
    pub fn grey_written_pages(self) -> usize {
        // SAFETY: this is a pause.
        let pages = unsafe { self.space.take_pages() };
        self.state.push_grey(pages.chunks(PAGES_PER_TASK).map(|pages| Grey::Written(pages.to_vec())));
        pages.len()
    }

    /// Greys the unmarked old objects that `slots` refer to.
    pub fn grey_referents(self, slots: impl Iterator<Item = Slot>) {
        let memory = &self.space.memory;
        let objects = slots.filter_map(|slot| memory.regions.decode(slot.load()));
        let white = Vec::from_iter(objects.filter(|&object| self.state.progress.is_white(memory, object)));
        self.state.push_grey(white.chunks(MIN_SLICE).map(|objects| Grey::Objects(objects.to_vec())));
    }

    /// Those of the old `slots` whose holders the mark has passed.
    pub fn black_slots(self, slots: &[Slot]) -> Vec<Slot> {
        let (regions, marks) = (self.space.memory.regions, self.space.memory.next_marks());
        slots.iter().copied().filter(|slot| marks.get(regions.mark_address(slot.address()))).collect()
    }

    /// Traces all that is grey, and runs the host's weak phases. Nothing is young, and the roots and the written pages
    /// have been greyed. If the `deadline` comes before anything has been cleared, it gives up and returns false.
    pub fn finish_trace(self, gang: &Gang, deadline: Instant) -> bool {
        let (phases, make) = (self.weak_phases(Scope::Whole), || self.marker());
        let work_until = |end: Instant| {
            while !self.is_done() && Instant::now() < end {
                if self.work(MIN_SLICE, &|| false, &|_| {}).is_none() {
                    yield_now();
                }
            }
        };
        loop {
            // Alone for about as long as a helper takes to wake.
            work_until(deadline.min(Instant::now() + std::time::Duration::from_micros(100)));
            if !self.is_done() {
                gang.run(&|_| work_until(deadline), || work_until(deadline));
            }
            if !self.is_done() {
                return false;
            }
            let mut marker = make();
            if !phases.keep_dependents(&mut marker) {
                break;
            }
            self.state.queue.lock().take_back(&mut marker);
        }
        let mut crew = Crew::new(gang, &make);
        phases.finish(&mut crew);
        crew.into_workers().for_each(|mut marker| self.state.queue.lock().take_back(&mut marker));
        self.stop_watching();
        true
    }
}
