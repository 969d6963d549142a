//! Finding the old object around an address, which cards need and a mark map of whole objects cannot give.
//!
//! A hosted heap has no use for log bits, so there a *clear* one in a valid object says that an object starts at that word.
//! Whatever makes memory old sets its log bits, so none is ever stale, and neither copying nor promotion has more to do.
//! Starts are learnt by walking from the nearest one that is known, so each object is walked over once.

use super::{BLOCK, RegionIndex, Space, State};
use crate::object::{Address, ObjectRef, Slot, WORD};
use crate::sync::Ordering;

// The bits are relaxed. Each that is clear is true by itself, and one that is seen late costs only a longer walk.
impl Space {
    /// The valid old object that the word at `address` lies in. Any thread in the heap may ask.
    #[inline]
    pub fn old_object_around(&self, address: Address) -> Option<ObjectRef> {
        let regions = self.memory.regions;
        let marked = regions.mark_address(address);
        let state = regions.state_at(marked);
        if !state.any(State::OLD) || !self.memory.finished_marks().get(marked) {
            return None;
        }
        // SAFETY: a large region starts with its object, and otherwise objects tile the valid memory from a start on.
        let mut object = unsafe {
            ObjectRef::at(if state.any(State::LARGE) { marked } else { self.start_before(address) })
        };
        let (mut end, mut learnt) = (object.span().end, 0);
        while end <= address && !state.any(State::LARGE) {
            if end.0 / BLOCK != object.to_word() / BLOCK {
                self.learn(object.address(), std::mem::take(&mut learnt));
            }
            learnt |= 1 << (end.0 % BLOCK / WORD);
            // SAFETY: all is valid up to `address`, so another object follows.
            object = unsafe { ObjectRef::at(end) };
            end = object.span().end;
        }
        self.learn(object.address(), learnt);
        (address < end && !object.is_filler()).then_some(object)
    }

    /// The word at `address`, if it is a slot of a valid old object.
    #[inline]
    pub fn old_slot_at(&self, address: Address) -> Option<Slot> {
        // SAFETY: its descriptor says so.
        self.old_object_around(address)?.has_slot_at(address).then(|| unsafe { Slot::at(address) })
    }

    #[inline(always)]
    fn learn(&self, block: Address, starts: u64) {
        if starts != 0 {
            self.memory.log_bits.word(block).fetch_and(!starts, Ordering::Relaxed);
        }
    }

    /// The last known start that is not above the valid word at `address`, with no hole in between.
    #[inline]
    fn start_before(&self, address: Address) -> Address {
        let (regions, unknown, valid) =
            (self.memory.regions, self.memory.log_bits, self.memory.finished_marks());
        let mut region = regions.index_of(address);
        // A packed object starts in the last region that it does not cover.
        while address < regions.own_span(region).start || regions.own_span(region).is_empty() {
            region = RegionIndex(region.0 - 1);
        }
        let own = regions.own_span(region);
        let last = address.0.min(own.end.0 - WORD);
        let (mut block, mut mask) = (Address(last & !(BLOCK - 1)), !0 >> (63 - last % BLOCK / WORD));
        loop {
            let is_valid = valid.word(block).load(Ordering::Relaxed);
            let stops: u64 = !(unknown.word(block).load(Ordering::Relaxed) & is_valid) & mask;
            if let Some(index) = stops.checked_ilog2() {
                let after_hole = !is_valid >> index & 1;
                return own.start.max(block + (index as usize + after_hole as usize) * WORD);
            }
            if block <= own.start {
                return own.start;
            }
            (block, mask) = (Address(block.0 - BLOCK), !0);
        }
    }
}
