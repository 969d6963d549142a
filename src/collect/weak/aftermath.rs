//! What a collection has found dead, and leaves for others to act on.

use std::mem::MaybeUninit;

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
    /// Cleared references, to link into their queues or unlink from their maps before anything moves again.
    pub to_enqueue: Vec<ObjectRef>,
    pub finalizations: Vec<Finalization>,
    /// Bytes of the objects that only those keep alive.
    pub revived: usize,
    /// Bytes of the entries that leave their maps. They were reached, and are garbage all the same.
    pub unlinked: usize,
    pub drops: PendingDrops,
}

/// Values of one type and size that died one after another.
struct Run {
    drop: DropFn,
    /// The elements and the words of each.
    elements: usize,
    words: usize,
    values: usize,
}

/// Values moved out of dead objects, so that their memory can be reused at once.
#[derive(Default)]
pub(crate) struct PendingDrops {
    pub values: Values,
    /// Those whose drops only free memory, and so may run on any thread.
    pub frees: Values,
    /// The bytes outside the heap that were counted for both.
    pub owned: usize,
}

#[derive(Default)]
pub(crate) struct Values {
    words: Vec<MaybeUninit<u64>>,
    runs: Vec<Run>,
}

impl PendingDrops {
    /// # Safety
    /// The object is dead, intact, of a type with `Drop`, and is given here once.
    #[inline]
    pub unsafe fn take(&mut self, object: ObjectRef) {
        let descriptor = object.descriptor();
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(owned) = descriptor.owned {
                let count = if descriptor.is_array() { object.len() } else { 1 };
                self.owned += owned(object.as_ptr(descriptor.fields_offset()), count);
            }
            if descriptor.only_frees { &mut self.frees } else { &mut self.values }.take(object)
        };
    }
}

impl Values {
    /// # Safety
    /// As for [`PendingDrops::take`].
    #[inline]
    unsafe fn take(&mut self, object: ObjectRef) {
        let descriptor = object.descriptor();
        let drop = descriptor.drop.expect("only objects with `Drop` are watched");
        let (offset, elements) =
            (descriptor.fields_offset(), if descriptor.is_array() { object.len() } else { 1 });
        let words = (object.size() - offset) / WORD;
        match self.runs.last_mut() {
            Some(run)
                if std::ptr::fn_addr_eq(run.drop, drop) && (run.elements, run.words) == (elements, words) =>
            {
                run.values += 1;
            }
            _ => self.runs.push(Run { drop, elements, words, values: 1 }),
        }
        // SAFETY: these are the object's own words.
        self.words
            .extend_from_slice(unsafe { std::slice::from_raw_parts(object.as_ptr(offset).cast(), words) });
    }

    /// The number of values, and the sum of what `run` reports for each.
    pub fn measure(&self) -> (usize, usize) {
        let values = self.runs.iter().map(|run| run.values).sum();
        (values, (self.words.len() + values) * WORD)
    }

    /// `dropped` hears of each value's bytes, with its header.
    pub fn run(mut self, dropped: impl Fn(usize)) {
        let mut next = self.words.as_mut_ptr();
        for Run { drop, elements, words, values } in self.runs {
            for _ in 0..values {
                // SAFETY: `take` moved the value here.
                survive_panic(|| unsafe { drop(next.cast(), elements) });
                next = next.wrapping_add(words);
                dropped((words + 1) * WORD);
            }
        }
    }
}
