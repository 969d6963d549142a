//! The roots in stacks and registers. Walking those is slow, so a pause does it once, and keeps what it found.

use coppice_host::{Heap, Reference, Roots};

use crate::object::WORD;
use crate::runtime::Suspended;

// A slot's flags.
const INTERIOR: u32 = 1;
const PINNED: u32 = 2;

struct Root {
    /// The slot's address, unless it was a temporary of the walk.
    slot: Option<usize>,
    word: usize,
    /// Not known for an interior pointer until a collection needs it.
    object: Option<Reference>,
    is_pinned: bool,
}

#[derive(Default)]
pub struct Stacks {
    roots: Vec<Root>,
    is_walked: bool,
}

/// About where the calling function's frame is.
#[inline(always)]
fn frame_address() -> usize {
    let local = 0_u8;
    std::hint::black_box(&raw const local).addr()
}

impl Stacks {
    #[inline(never)]
    fn walk(&mut self, suspended: &Suspended, heap: &Heap) {
        let top = frame_address();
        suspended.for_each_stack_slot(&mut |slot, flags| {
            // SAFETY: the runtime shows only valid slots.
            let word = unsafe { *slot };
            // A pointer may lie just past the end of its array, but never at the start of an object's header.
            if heap.contains(word.wrapping_sub(WORD)) {
                let is_temporary = (frame_address()..top).contains(&slot.addr());
                self.roots.push(Root {
                    slot: (!is_temporary).then(|| slot.expose_provenance()),
                    word,
                    object: Reference::new(word).filter(|_| flags & INTERIOR == 0),
                    is_pinned: flags & PINNED != 0,
                });
            }
        });
    }

    fn roots(&mut self, suspended: &Suspended, heap: &Heap) -> &mut [Root] {
        if !std::mem::replace(&mut self.is_walked, true) {
            self.walk(suspended, heap);
        }
        &mut self.roots
    }

    pub fn scan(&mut self, suspended: &Suspended, heap: &Heap, roots: &mut dyn Roots) {
        for root in self.roots(suspended, heap) {
            root.object = root.object.or_else(|| roots.object_around(root.word - WORD));
            match root.object {
                Some(object) if root.is_pinned => roots.pin(object),
                Some(object) => roots.keep(object),
                None => {}
            }
        }
    }

    pub fn update(
        &mut self,
        suspended: &Suspended,
        heap: &Heap,
        survivor: &mut dyn FnMut(Reference) -> Option<Reference>,
    ) {
        for root in self.roots(suspended, heap) {
            let Some(object) = root.object else { continue };
            let moved = survivor(object).expect("a root keeps its object");
            (root.word, root.object) = (root.word - object.word() + moved.word(), Some(moved));
            if let Some(slot) = root.slot.filter(|_| moved != object) {
                // SAFETY: its thread has been stopped since the walk.
                unsafe { *std::ptr::with_exposed_provenance_mut(slot) = root.word };
            }
        }
    }

    /// For the end of a pause.
    pub fn forget(&mut self) {
        self.roots.clear();
        self.is_walked = false;
    }
}
