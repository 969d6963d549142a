//! The pieces of work that a copier takes, and gives away to thieves.

use super::{Copier, Pending, QUANTUM};
use crate::collect::trace::{Holder, SlotRange};
use crate::object::{ADDRESS_BITS, Address, ObjectRef, Slot};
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

/// Where the slots of a task are.
#[derive(Clone, Copy)]
pub(in crate::collect) enum Source {
    /// The plan's lists.
    Roots,
    Logged,
    Remembered,
    Containers,
    /// Old memory outside the collection set, which was written in bulk.
    Written(Holder),
    /// An array that this pause has copied or retained, which is `old` or else a survivor.
    Copied {
        array: ObjectRef,
        old: bool,
    },
}

pub(in crate::collect) enum Task {
    Stack(Vec<Pending>),
    Slots(SlotRange<Source>),
}

impl Task {
    /// The part of a range of slots that `split` removes from it.
    fn part(
        &mut self,
        split: impl FnOnce(&mut SlotRange<Source>) -> Option<SlotRange<Source>>,
    ) -> Option<Self> {
        let Self::Slots(range) = self else { return None };
        split(range).map(Self::Slots)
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
        let (source, range) = match task {
            Task::Stack(stack) => return self.stack.extend(stack),
            Task::Slots(SlotRange { source, indices }) => (source, indices),
        };
        match source {
            Source::Roots => {
                for index in range {
                    self.look_ahead(&plan.roots, index);
                    self.update(plan.roots[index]);
                }
            }
            Source::Logged => {
                for index in range {
                    self.look_ahead(&plan.logged, index);
                    let slot = plan.logged[index];
                    // A holder in the collection set is scanned if it turns out to be alive.
                    if !self.regions.state_at(slot.address()).any(State::EVACUATING) {
                        self.update_old(slot);
                    }
                }
            }
            Source::Remembered => {
                for index in range {
                    self.look_ahead(&plan.remembered, index);
                    let slot = plan.remembered[index];
                    if let Some((target, true)) = self.update(slot) {
                        self.remember(slot, target);
                    }
                }
            }
            Source::Containers => {
                for index in range {
                    plan.containers.get(index + LOOKAHEAD).inspect(|later| later.address().prefetch());
                    self.scan_container(plan.containers[index], true, false);
                }
            }
            Source::Written(holder) => SlotRange::new(holder, range).visit(|slot| self.update_old(slot)),
            Source::Copied { array, old } => {
                self.slots_scanned += range.len();
                array.visit_elements(range, |slot| self.discover(slot, old));
                // So that the elements' referents are laid out in the order of the elements.
                self.stack.reverse();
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
            let front = top.part(|range| range.split_front(SLOTS_PER_STEP));
            let task = front.or_else(|| self.tasks.pop()).expect("there is a task");
            self.run(task);
        }
        self.drain_stack(QUANTUM);
        self.leave();
        true
    }

    fn split(&mut self) -> Option<Task> {
        if let Some(half) =
            self.tasks.first_mut().and_then(|task| task.part(|range| range.split_half(QUANTUM)))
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
