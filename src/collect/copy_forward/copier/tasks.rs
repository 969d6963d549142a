//! The pieces of work that a copier takes, and gives away to thieves.

use std::ops::Range;

use super::{Copier, Pending, QUANTUM};
use crate::collect::mark::split_range;
use crate::object::{ADDRESS_BITS, Address, ObjectRef, Slot, Span, WORD};
use crate::space::State;
use crate::threads::Worker;

/// How many slots ahead of the one being updated a miss is started.
const LOOKAHEAD: usize = 8;
/// Slots of a list that are updated before their referents' children are. Meanwhile those arrive in the
/// cache, and they still land close to their parents.
const RUN: usize = 16;
/// A slot costs several times what an object on the stack does, and helpers are called after a number of steps.
const SLOTS_PER_STEP: usize = QUANTUM / 4;
/// The longest stack that is taken for a path.
const PATH: usize = 32;

pub(in crate::collect) enum Task {
    Stack(Vec<Pending>),
    /// Parts of the plan's lists of slots.
    Roots(Range<usize>),
    Logged(Range<usize>),
    Remembered(Range<usize>),
    /// Parts of arrays, which are `old` or else survivors. A `dirty` one is outside the collection set.
    Elements {
        array: ObjectRef,
        range: Range<usize>,
        old: bool,
        dirty: bool,
    },
    /// Word indices into a span of old slots.
    DirtySlots(Address, Range<usize>),
}

impl Task {
    /// The same kind of task on the part of the range that `cut` removes from this one.
    fn part(&mut self, cut: impl FnOnce(&mut Range<usize>) -> Option<Range<usize>>) -> Option<Self> {
        Some(match self {
            Self::Stack(_) => return None,
            Self::Roots(range) => Self::Roots(cut(range)?),
            Self::Logged(range) => Self::Logged(cut(range)?),
            Self::Remembered(range) => Self::Remembered(cut(range)?),
            &mut Self::Elements { array, ref mut range, old, dirty } => {
                Self::Elements { array, range: cut(range)?, old, dirty }
            }
            Self::DirtySlots(base, range) => Self::DirtySlots(*base, cut(range)?),
        })
    }
}

impl Copier<'_> {
    /// Before each entry of a list: starts the two misses that lie between a later one and its referent.
    #[inline(always)]
    fn look_ahead(&mut self, slots: &[Slot], index: usize) {
        if index.is_multiple_of(RUN) {
            self.drain_stack(2 * RUN);
        }
        if let Some(far) = slots.get(index + 2 * LOOKAHEAD) {
            far.address().prefetch();
            Address(slots[index + LOOKAHEAD].load() & ADDRESS_BITS).prefetch();
        }
    }

    fn run(&mut self, task: Task) {
        let plan = self.plan;
        match task {
            Task::Stack(stack) => self.stack.extend(stack),
            Task::Roots(range) => {
                self.slots_scanned += range.len();
                for index in range {
                    self.look_ahead(&plan.roots, index);
                    self.update(plan.roots[index]);
                }
            }
            Task::Logged(range) => {
                for index in range {
                    self.look_ahead(&plan.logged, index);
                    let slot = plan.logged[index];
                    // A holder in the collection set is scanned if it turns out to be alive.
                    if !self.regions.state_at(slot.address()).any(State::EVACUATING) {
                        self.update_old(slot);
                    }
                }
            }
            Task::Remembered(range) => {
                for index in range {
                    self.look_ahead(&plan.remembered, index);
                    let slot = plan.remembered[index];
                    if let Some((target, true)) = self.update(slot) {
                        self.remember(slot, target);
                    }
                }
            }
            Task::Elements { array, range, dirty: true, .. } => {
                array.visit_elements(range, |slot| self.update_old(slot))
            }
            Task::Elements { array, range, old, .. } => {
                self.slots_scanned += range.len();
                array.visit_elements(range, |slot| self.discover(slot, old));
                // So that the elements' referents are laid out in the order of the elements.
                self.stack.reverse();
            }
            Task::DirtySlots(base, range) => {
                let span = Span::new(base + range.start * WORD, range.len() * WORD);
                // SAFETY: it is part of a logged span of slots.
                unsafe { span.slots() }.for_each(|slot| self.update_old(slot));
            }
        }
    }
}

impl Worker for Copier<'_> {
    type Task = Task;
    const PHASE: &'static str = "copy";

    fn accept(&mut self, task: Task) {
        self.tasks.push(task);
    }

    fn step(&mut self) -> bool {
        if self.stack.is_empty() {
            let Some(top) = self.tasks.last_mut() else { return false };
            let front = top.part(|range| {
                let middle = range.start + SLOTS_PER_STEP;
                (middle < range.end).then(|| std::mem::replace(&mut range.start, middle)..middle)
            });
            let task = front.or_else(|| self.tasks.pop()).expect("there is a task");
            self.run(task);
        }
        self.drain_stack(QUANTUM);
        self.leave();
        true
    }

    fn split(&mut self) -> Option<Task> {
        if let Some(half) =
            self.tasks.first_mut().and_then(|task| task.part(|range| split_range(range, QUANTUM)))
        {
            return Some(half);
        }
        if self.tasks.len() > 1 || (self.tasks.len() == 1 && !self.stack.is_empty()) {
            return Some(self.tasks.swap_remove(0));
        }
        // A short stack is a path down a tree, whose bottom entry leads to as much work as all the rest. Giving
        // more would soon leave this worker stealing it back, in regions that the thief is in.
        let len = self.stack.len();
        let given = if len > PATH { len / 2 } else { 1 };
        (len > 3).then(|| Task::Stack(self.stack.drain(..given).collect()))
    }

    fn set_shared(&mut self, shared: bool) {
        self.leave();
        (self.shared, self.racing) = (shared, false);
    }
}
