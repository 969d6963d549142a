//! Old regions whose objects never move. Mutators allocate straight into their holes.

use super::{FreeList, Memory, State, Usage};
use crate::object::Span;
use crate::sync::{Mutex, MutexGuard};

/// The free lists of [`Usage::Unmovable`] and of [`Usage::Conservative`] regions.
#[derive(Default)]
pub(crate) struct UnmovableLists([Vec<Span>; 2]);

impl UnmovableLists {
    fn of(&mut self, usage: Usage) -> &mut Vec<Span> {
        &mut self.0[usize::from(usage == Usage::Conservative)]
    }

    /// Next fit: holes that are passed over wait for the next sweep. The caller marks the span before it
    /// lets go of the lists.
    pub fn take(&mut self, memory: &Memory, usage: Usage, size: usize) -> Option<Span> {
        let lists = self.of(usage);
        loop {
            if lists.is_empty() {
                let region = memory.take_region(State::OLD, 0)?;
                memory.regions.info(region).set_usage(usage);
                lists.push(memory.regions.span(region));
            }
            let rest = lists.last_mut()?;
            let marks = memory.finished_marks();
            while !rest.is_empty() {
                rest.start = marks.find(*rest, false);
                let wanted = Span::new(rest.start, size.min(rest.len()));
                rest.start = marks.find(wanted, true);
                if rest.start == wanted.start + size {
                    return Some(wanted);
                }
            }
            lists.pop();
        }
    }
}

#[derive(Default)]
pub(crate) struct UnmovableSpace(Mutex<UnmovableLists>);

impl UnmovableSpace {
    /// Holding it also keeps such regions walkable while mutators run.
    pub fn lock(&self) -> MutexGuard<'_, UnmovableLists> {
        self.0.lock()
    }

    pub(super) fn recycle(&self, usage: Usage, list: FreeList) {
        self.lock().of(usage).push(list.span);
    }
}
