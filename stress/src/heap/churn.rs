//! Long-lived data that keeps being replaced, so that the policy itself promotes, marks and evacuates.
//!
//! It is a table of short lists. A node's bytes follow from its stamp, so the model is a list of stamps.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use coppice_gc::AllocError;
use coppice_gc::raw::{ObjectRef, RawHeap, RawMutator, RawRoot, Slot, TypeDescriptor};
use fastrand::Rng;

use super::awkward::Awkward;
use crate::id::mix;

/// Offsets from the header: of the table's slots, and of a node's parts.
const LISTS: usize = 16;
const NEXT: usize = 16;
const STAMP: usize = 24;
const BYTES: usize = 32;
const NODES_IN_A_LIST: usize = 4;
/// On average.
const NODE_SIZE: usize = 512;

fn len(stamp: u64) -> usize {
    (mix(stamp) as usize % 2048) >> (mix(stamp) >> 62)
}

pub struct Churn<'h> {
    node: &'h TypeDescriptor,
    array: &'h TypeDescriptor,
    table: RawRoot,
    model: Vec<Vec<u64>>,
    rng: Rng,
    /// The last list to be renewed in turn.
    turn: usize,
}

// Every `unsafe` block relies on the heap's having defined the two types, and on no safepoint within it.
impl<'h> Churn<'h> {
    /// About `bytes` of data.
    pub fn new(heap: &'h RawHeap, m: &mut RawMutator, bytes: usize, rng: Rng, progress: &AtomicU64) -> Self {
        let define = |descriptor: Result<_, _>| heap.define(descriptor.expect("the layout is sound"));
        let node = define(TypeDescriptor::array("Churned", 16, 1).and_then(|it| it.with_slots(&[NEXT])));
        let array =
            define(TypeDescriptor::array("[Churned]", 0, 8).and_then(|it| it.with_element_slots(&[0])));
        let lists = bytes / (NODES_IN_A_LIST * NODE_SIZE);
        // SAFETY: see above.
        let table = unsafe { m.alloc(array, lists).map(|table| m.root(table)) }.expect("a new heap has room");
        let mut churn = Self { node, array, table, model: vec![Vec::new(); lists], rng, turn: 0 };
        for list in 0..lists {
            churn.regrow(m, list, 0).expect("a new heap has room");
            progress.fetch_add(1, Relaxed);
        }
        churn
    }

    pub fn into_root(self) -> RawRoot {
        self.table
    }

    /// The slot after the first `depth` nodes of a list, which it checks.
    fn slot(&self, m: &RawMutator, list: usize, depth: usize) -> Slot {
        // SAFETY: see above.
        let first = unsafe { self.table.get(m).slot(LISTS + 8 * list) };
        // SAFETY: see above.
        self.model[list][..depth]
            .iter()
            .fold(first, |slot, &stamp| unsafe { node(m, slot, stamp).slot(NEXT) })
    }

    /// Replaces all but the first `depth` nodes of a list. Returns the bytes allocated.
    fn regrow(&mut self, m: &mut RawMutator, list: usize, depth: usize) -> Result<usize, AllocError> {
        let mut bytes = 0;
        for depth in depth.min(self.model[list].len())..NODES_IN_A_LIST {
            let stamp = self.rng.u64(..);
            // SAFETY: see above; the node is reached only after the allocation's safepoint.
            unsafe {
                let node = m.alloc(self.node, len(stamp))?;
                node.as_ptr(STAMP).cast::<u64>().write(stamp);
                node.as_ptr(BYTES).write_bytes(stamp as u8, len(stamp));
                m.write(self.slot(m, list, depth), Some(node));
            }
            self.model[list].truncate(depth);
            self.model[list].push(stamp);
            bytes += BYTES + len(stamp);
        }
        Ok(bytes)
    }

    /// Moves the only references to old objects, as a running mark must notice.
    fn swap_tails(&mut self, m: &RawMutator, lists: [usize; 2]) {
        let slots = lists.map(|list| self.slot(m, list, 1));
        // SAFETY: see above.
        unsafe {
            let words = slots.map(|slot| slot.read_word());
            m.write_word(slots[0], words[1]);
            m.write_word(slots[1], words[0]);
        }
        if let Ok([first, second]) = self.model.get_disjoint_mut(lists) {
            std::mem::swap(first, second);
            std::mem::swap(&mut first[0], &mut second[0]);
        }
    }

    /// Allocates about `bytes`, in phases that each have their own pattern of deaths.
    pub fn run(&mut self, m: &mut RawMutator, bytes: usize, region_size: usize, progress: &AtomicU64) {
        // In half of the rounds, so that the policy is also seen without it.
        let held = self.model.len() * NODES_IN_A_LIST * NODE_SIZE / 4;
        let mut awkward =
            self.rng.bool().then(|| Awkward::new(m, self.node, held, region_size, self.rng.fork()));
        for _ in 0..4 {
            // In turn, whole regions die. At random, they only grow sparse. In a few lists, most dies young.
            let (pattern, lists, mut done) = (self.rng.u8(..5), self.model.len(), 0);
            while done < bytes / 4 {
                let (list, depth) = match pattern {
                    0 => {
                        self.turn = (self.turn + 1) % lists;
                        (self.turn, 0)
                    }
                    1 => (self.rng.usize(..lists.div_ceil(64)), 0),
                    _ => (self.rng.usize(..lists), self.rng.usize(..NODES_IN_A_LIST)),
                };
                // Another thread may have filled the heap, and then each failure costs full collections.
                let failed = |error| {
                    assert_eq!(error, AllocError::OutOfMemory);
                    bytes / 16
                };
                done += self.regrow(m, list, depth).unwrap_or_else(failed);
                // Its bytes count for less, or few lists would be renewed.
                done += awkward.as_mut().map_or(0, |it| it.step(m).map_or_else(failed, |bytes| bytes / 8));
                if pattern > 2 {
                    let other = self.rng.usize(..lists);
                    self.swap_tails(m, [list, other]);
                }
                progress.fetch_add(1, Relaxed);
            }
        }
        awkward.into_iter().for_each(|it| it.release(m));
        if self.rng.u8(..4) == 0 {
            self.drop_huge_arrays(m, bytes, progress);
        }
    }

    /// Makes garbage that is born old, faster than a mark at its usual pace can free it.
    fn drop_huge_arrays(&self, m: &mut RawMutator, bytes: usize, progress: &AtomicU64) {
        for _ in 0..16 {
            // SAFETY: see above.
            if let Err(error) = unsafe { m.alloc(self.array, bytes / 8 / size_of::<usize>()) } {
                return assert_eq!(error, AllocError::OutOfMemory);
            }
            progress.fetch_add(1, Relaxed);
        }
    }

    /// Compares all of it with the model, and returns its objects.
    pub fn check(&self, m: &RawMutator) -> Vec<ObjectRef> {
        let mut objects = vec![self.table.get(m)];
        for (list, stamps) in self.model.iter().enumerate() {
            let mut slot = self.slot(m, list, 0);
            // SAFETY: see above.
            unsafe {
                for &stamp in stamps {
                    let node = node(m, slot, stamp);
                    let bytes = std::slice::from_raw_parts(node.as_ptr(BYTES), len(stamp));
                    assert!(bytes == &[stamp as u8; 2048][..bytes.len()], "the data of {node:?} has changed");
                    objects.push(node);
                    slot = node.slot(NEXT);
                }
                assert_eq!(m.tagging().decode(slot.read_word()), None, "churned list {list} has grown");
            }
        }
        objects
    }
}

/// # Safety
/// `slot` is the table's or a node's.
unsafe fn node(m: &RawMutator, slot: Slot, stamp: u64) -> ObjectRef {
    // SAFETY: the caller's promise.
    unsafe {
        let node = m.tagging().decode(slot.read_word()).expect("a churned list has lost a node");
        let found = (node.as_ptr(STAMP).cast::<u64>().read(), node.element_count());
        assert_eq!(found, (stamp, len(stamp)), "another object has taken the place of a churned one");
        node
    }
}
