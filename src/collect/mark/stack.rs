//! A marker's stack of grey objects, which survives being unable to grow.
//!
//! What does not fit spills into the heap's one overflow set: a bitmap that was reserved with the heap, and that
//! has no pages until then. A marker that has spilled takes from the set until it finds it empty, or hands that
//! duty on. So no grey object is lost, and nothing has to be scanned again.

use std::io;

use crate::object::{ObjectRef, WORD};
use crate::space::{Memory, ObjectSet};
use crate::sync::{AtomicUsize, Mutex, Ordering};

/// The first size of a stack, and the most that it takes back from the set at a time.
const BATCH: usize = 256;

struct Spilled {
    set: ObjectSet,
    /// Until then the set is not even read, which would map a page.
    used: bool,
}

pub(crate) struct Overflow {
    spilled: Mutex<Spilled>,
    /// The most objects on one stack, or in the mutators' queue. It only steers, so it is relaxed.
    limit: AtomicUsize,
}

impl Overflow {
    pub fn new(memory: &Memory) -> io::Result<Self> {
        // SAFETY: a heap has one global mark, and that has one of these.
        let set = unsafe { ObjectSet::for_overflow(memory) }?;
        Ok(Self { spilled: Mutex::new(Spilled { set, used: false }), limit: AtomicUsize::new(0) })
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Ordering::Relaxed)
    }

    pub fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes / WORD, Ordering::Relaxed);
    }

    /// Whoever calls this must see to it that some marker takes from the set until it is empty.
    pub fn spill(&self, objects: impl Iterator<Item = ObjectRef>) {
        rare!(MarkStackOverflowed);
        let spilled = &mut *self.spilled.lock();
        objects.for_each(|object| spilled.set.insert(object));
        spilled.used = true;
    }

    pub fn is_empty(&self) -> bool {
        let spilled = self.spilled.lock();
        !spilled.used || spilled.set.is_empty()
    }

    /// For the end of a mark, finished or not.
    pub fn clear(&self) {
        let mut spilled = self.spilled.lock();
        if std::mem::take(&mut spilled.used) {
            spilled.set.clear();
        }
    }
}

pub(super) struct MarkStack<'a> {
    objects: Vec<ObjectRef>,
    /// This stack must find the set empty before it is empty itself.
    overflowed: bool,
    overflow: &'a Overflow,
}

impl<'a> MarkStack<'a> {
    pub fn new(overflow: &'a Overflow) -> Self {
        Self { objects: Vec::new(), overflowed: false, overflow }
    }

    /// If not, `pop` may still find nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && !self.overflowed
    }

    #[inline(always)]
    pub fn push(&mut self, object: ObjectRef) {
        if self.objects.len() == self.objects.capacity() {
            self.grow_or_spill(object);
        } else {
            self.objects.push(object);
        }
    }

    #[cold]
    #[inline(never)]
    fn grow_or_spill(&mut self, object: ObjectRef) {
        let len = self.objects.len();
        let more = len.max(BATCH).min(self.overflow.limit().saturating_sub(len));
        if more != 0 && !fault!(MarkStack) && self.objects.try_reserve_exact(more).is_ok() {
            return self.objects.push(object);
        }
        // Only a batch, so that no step of a slice takes long.
        self.overflow.spill(self.objects.drain(len - (len / 2).min(BATCH)..).chain([object]));
        self.overflowed = true;
    }

    pub fn extend(&mut self, objects: impl IntoIterator<Item = ObjectRef>) {
        objects.into_iter().for_each(|object| self.push(object));
    }

    pub fn append(&mut self, objects: Vec<ObjectRef>) {
        if self.objects.is_empty() { self.objects = objects } else { self.extend(objects) }
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<ObjectRef> {
        match self.objects.pop() {
            None if self.overflowed => self.refill(),
            top => top,
        }
    }

    #[cold]
    #[inline(never)]
    fn refill(&mut self) -> Option<ObjectRef> {
        let (set, room) = (&mut self.overflow.spilled.lock().set, (self.objects.capacity() / 2).min(BATCH));
        let first = set.pop();
        self.objects.extend(std::iter::from_fn(|| set.pop()).take(room));
        self.overflowed = !set.is_empty();
        first
    }

    /// Gives up the objects, if there are any, and says whether the duty to empty the set goes with them.
    pub fn take(&mut self) -> (Option<Vec<ObjectRef>>, bool) {
        let objects = (!self.objects.is_empty()).then(|| std::mem::take(&mut self.objects));
        (objects, std::mem::take(&mut self.overflowed))
    }

    /// Takes on that duty.
    pub fn adopt_overflow(&mut self) {
        self.overflowed = true;
    }

    /// Gives up the bottom half, which is nearest the roots and so leads to the most work.
    pub fn split(&mut self) -> Option<Vec<ObjectRef>> {
        let (half, mut part) = (Some(self.objects.len() / 2).filter(|&half| half > 1)?, Vec::new());
        part.try_reserve_exact(half).ok()?;
        part.extend(self.objects.drain(..half));
        Some(part)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::space::Space;

    #[test]
    fn stacks_that_spill_and_trade_work_lose_nothing() {
        let (space, mut rng) = (Space::for_tests(), fastrand::Rng::with_seed(1));
        for stack_limit in [0, 1, 5, 300, 1000] {
            let overflow = Overflow::new(&space.memory).unwrap();
            overflow.set_limit(stack_limit * WORD);
            let (mut stacks, mut grey) = ([(); 3].map(|()| MarkStack::new(&overflow)), HashSet::new());
            let mut fresh = (0..).map(|word| space.dummy(word));
            for _ in 0..3000 {
                let (from, to) = (rng.usize(..3), rng.usize(..3));
                match rng.u8(..8) {
                    0 => stacks[from].split().into_iter().for_each(|part| stacks[to].append(part)),
                    1 => {
                        let (objects, overflowed) = stacks[from].take();
                        stacks[to].append(objects.unwrap_or_default());
                        if overflowed {
                            stacks[to].adopt_overflow();
                        }
                    }
                    2..5 => stacks[to]
                        .extend(fresh.by_ref().take(rng.usize(..50)).inspect(|&it| _ = grey.insert(it))),
                    _ => (0..rng.usize(..40))
                        .map_while(|_| stacks[from].pop())
                        .for_each(|it| assert!(grey.remove(&it))),
                }
                assert!(stacks.iter().all(|stack| stack.objects.len() <= stack_limit));
                assert!(grey.is_empty() || stacks.iter().any(|stack| !stack.is_empty()));
            }
            for stack in &mut stacks {
                std::iter::from_fn(|| stack.pop()).for_each(|object| assert!(grey.remove(&object)));
            }
            assert!(grey.is_empty() && overflow.is_empty() && overflow.spilled.lock().used);
        }
    }
}
