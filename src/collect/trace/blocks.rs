//! The inner loop of tracing without moving, which the marker and the probe share.
//!
//! Objects that were allocated or copied together mostly refer to each other. So the unit of work is a block,
//! the memory under one bitmap word. All that is reachable within it is traced with the marks and the grey set
//! in registers: no stack, no region table, and one write to the map. Only references that leave the block go
//! on the stack, and from there through a queue in which their prefetches have time to arrive.

use crate::object::{Address, CACHE_LINE, ObjectRef, Shape, Slot, Span, WORD};
use crate::space::{BLOCK, Regions};

/// One call stops taking from the stack after this many entries, or this many objects.
const ENTRIES: usize = 256;
const OBJECTS: usize = 1024;
/// Entries between a prefetch and its use.
const WINDOW: usize = 16;
/// If an entry leads to this many objects on average, its whole block is prefetched.
const DENSE: usize = 3;

/// What the marker and the probe do differently.
pub(crate) trait BlockTracer {
    fn pop(&mut self) -> Option<ObjectRef>;

    /// Handles a slot that may refer outside its holder's block.
    fn visit(&mut self, slot: Slot);

    /// Hears of each object traced.
    fn found(&mut self, object: ObjectRef);

    /// Visits the slots of an object whose descriptor is irregular.
    fn scan_irregular(&mut self, object: ObjectRef);

    /// Marks what an object has beyond its first block. False if only its first word is to be marked.
    fn overhang(&mut self, object: Span) -> bool;

    /// Sets `bits` in the map's word for `block`.
    fn mark(&mut self, block: Address, bits: u64);

    /// The map's word for `block`.
    fn marked(&self, block: Address) -> u64;
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Traced {
    pub objects: usize,
    pub bytes: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    regions: Regions,
    dense: bool,
}

impl Blocks {
    pub fn new(regions: Regions) -> Self {
        Self { regions, dense: false }
    }

    /// Traces from the top of the tracer's stack for a few microseconds.
    #[inline(always)]
    pub fn trace(&mut self, tracer: &mut impl BlockTracer) -> Traced {
        let (mut window, mut last) = ([None; WINDOW], Shape::NONE);
        let (mut taken, mut done, mut traced) = (0, 0, Traced::default());
        loop {
            while taken - done < WINDOW
                && taken < ENTRIES
                && traced.objects < OBJECTS
                && let Some(object) = tracer.pop()
            {
                object.address().prefetch();
                if self.dense {
                    let block = Address(object.to_word() & !(BLOCK - 1));
                    (0..BLOCK / CACHE_LINE).for_each(|line| (block + line * CACHE_LINE).prefetch());
                }
                window[taken % WINDOW] = Some(object);
                taken += 1;
            }
            let Some(object) = window[done % WINDOW].take() else { break };
            done += 1;
            self.trace_block(object, &mut last, tracer, &mut traced);
        }
        self.dense = traced.objects >= DENSE * taken;
        traced
    }

    #[inline(always)]
    fn trace_block(
        &self,
        first: ObjectRef,
        last: &mut Shape,
        tracer: &mut impl BlockTracer,
        traced: &mut Traced,
    ) {
        let block = Address(first.to_word() & !(BLOCK - 1));
        let before = tracer.marked(block);
        let (mut black, mut grey) = (before, 1 << ((first.address() - block) / WORD) & !before);
        if grey == 0 {
            return;
        }
        let (mut objects, near) = (0, self.regions.within(Span::new(block, BLOCK)));
        while grey != 0 {
            // A generation at a time, so that no object waits for the loads of the one before.
            let mut generation = std::mem::take(&mut grey);
            while generation != 0 {
                let index = generation.trailing_zeros() as usize;
                generation &= generation - 1;
                // SAFETY: a grey bit stands for a reference, which a slot or the stack held.
                let object = unsafe { ObjectRef::at(block + index * WORD) };
                let header = object.header();
                let shape = if last.fits(object, header) { *last } else { Shape::of(object, header) };
                *last = shape;
                black |= match 64_usize.checked_sub(index + shape.size / WORD) {
                    Some(after) => !0 << index & !0 >> after,
                    None if tracer.overhang(Span::new(object.address(), shape.size)) => !0 << index,
                    None => 1 << index,
                };
                objects += 1;
                traced.bytes += shape.size;
                tracer.found(object);
                if shape.is_irregular() {
                    tracer.scan_irregular(object);
                }
                object.visit_shaped(
                    shape,
                    #[inline(always)]
                    |slot| {
                        let word = slot.load();
                        match near.word_index(word) {
                            Some(index) => grey |= 1 << index,
                            None if word == 0 => {}
                            None => tracer.visit(slot),
                        }
                    },
                );
            }
            grey &= !black;
        }
        traced.objects += objects;
        tracer.mark(block, black & !before);
    }
}
