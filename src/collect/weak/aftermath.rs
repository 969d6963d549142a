//! What a collection has found dead, and leaves for others to act on.

use crate::collect::roots::RootCell;
use crate::object::{DropFn, ObjectRef, Slot, WORD};
use crate::stats::ReferenceStats;
use crate::sync::{Arc, survive_panic};

/// Runs on a thread that is in the heap, with the root that holds its object.
pub(crate) type FinalizeFn = Box<dyn FnOnce(Slot) + Send>;

/// A finalizer that is due.
pub(crate) struct Finalization {
    pub root: Arc<RootCell>,
    pub run: FinalizeFn,
}

#[derive(Default)]
#[must_use]
pub(crate) struct Aftermath {
    pub stats: ReferenceStats,
    pub steps: usize,
    /// Cleared references, to link into their queues before anything moves again.
    pub to_enqueue: Vec<ObjectRef>,
    pub finalizations: Vec<Finalization>,
    pub drops: PendingDrops,
}

/// Values moved out of dead objects, so that their memory can be reused at once.
#[derive(Default)]
pub(crate) struct PendingDrops {
    words: Vec<std::mem::MaybeUninit<u64>>,
    /// How to drop them, where they start in `words`, and how many there are.
    values: Vec<(DropFn, usize, usize)>,
}

impl PendingDrops {
    /// # Safety
    /// The object is dead, intact, of a type with `Drop`, and is given here once.
    pub unsafe fn take(&mut self, object: ObjectRef) {
        let descriptor = object.descriptor();
        let drop = descriptor.drop.expect("only objects with `Drop` are watched");
        let (offset, count) =
            (descriptor.fields_offset(), if descriptor.is_array() { object.len() } else { 1 });
        self.values.push((drop, self.words.len(), count));
        // SAFETY: these are the object's own words.
        let words = unsafe {
            std::slice::from_raw_parts(object.as_ptr(offset).cast(), (object.size() - offset) / WORD)
        };
        self.words.extend_from_slice(words);
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn run(mut self) {
        for (drop, start, count) in self.values {
            // SAFETY: `take` moved the values here.
            survive_panic(|| unsafe { drop(self.words[start..].as_mut_ptr().cast(), count) });
        }
    }
}
