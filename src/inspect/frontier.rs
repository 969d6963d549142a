//! The objects that a walk has reached, and those of them that it has yet to scan.
//!
//! An object that does not fit the queue spills into a set. There is one set for the depth being scanned and one
//! for the next, so the order stays breadth first. Spilling and taking back each cost a constant, so the time
//! is linear with a queue of any size.

use std::collections::VecDeque;
use std::io;

use crate::object::{ObjectRef, WORD};
use crate::space::{Memory, ObjectSet};

/// 512 KiB, which stays in the cache. Overflow is too cheap for more to pay.
pub(super) const DEFAULT_SLOTS: usize = 1 << 16;

pub(super) struct Frontier {
    pub seen: ObjectSet,
    queue: VecDeque<ObjectRef>,
    slots: usize,
    /// How many at the queue's front are of the depth being scanned.
    current: usize,
    spilled_current: ObjectSet,
    spilled_next: ObjectSet,
}

impl Frontier {
    pub fn new(memory: &Memory, slots: usize) -> io::Result<Self> {
        let (set, slots) = (|| ObjectSet::new(memory), slots.min(memory.used() / WORD));
        let mut queue = VecDeque::new();
        queue.try_reserve_exact(slots)?;
        Ok(Self { seen: set()?, queue, slots, current: 0, spilled_current: set()?, spilled_next: set()? })
    }

    /// The object must not have been seen.
    #[inline]
    pub fn push(&mut self, object: ObjectRef) {
        self.seen.insert(object);
        if self.queue.len() < self.slots {
            self.queue.push_back(object);
        } else {
            self.spilled_next.insert(object);
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<ObjectRef> {
        if self.current == 0 && self.spilled_current.is_empty() {
            self.current = self.queue.len();
            std::mem::swap(&mut self.spilled_current, &mut self.spilled_next);
        }
        if self.current == 0 {
            return self.spilled_current.pop();
        }
        self.current -= 1;
        self.queue.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::space::{Space, State};

    #[test]
    fn gives_each_object_once_and_by_depth_with_a_queue_of_any_size() {
        let (space, mut rng) = (Space::for_tests(), fastrand::Rng::with_seed(1));
        space.memory.take_region(State::OLD, 0).unwrap();
        for slots in [0, 1, 2, 7, 100, DEFAULT_SLOTS] {
            let mut frontier = Frontier::new(&space.memory, slots).unwrap();
            let (mut waiting, mut depth, mut count) = (HashMap::from([(space.dummy(0), 0)]), 0, 0);
            frontier.push(space.dummy(0));
            while let Some(object) = frontier.pop() {
                let previous = std::mem::replace(&mut depth, waiting.remove(&object).unwrap());
                assert!(previous <= depth);
                count += 1;
                for _ in 0..rng.usize(1..4) {
                    let child = space.dummy(rng.usize(..4000));
                    if !frontier.seen.contains(child) {
                        frontier.push(child);
                        assert_eq!(waiting.insert(child, depth + 1), None);
                    }
                }
            }
            assert!(waiting.is_empty() && count > 1000);
        }
    }
}
