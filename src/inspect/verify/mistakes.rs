//! Mistakes that embedders make, each found by name before it can corrupt anything.

use std::collections::HashMap;

use super::Verifier;
use crate::collect::points_to_young;
use crate::object::{ADDRESS_BITS, Address, ObjectRef, Slot, Special};
use crate::os::{is_own_stack, warn};
use crate::space::State;
use crate::sync::Ordering;

/// More than a callback's frames take. A stack with no limit has bounds that reach down to memory from `malloc`.
const CALLBACK_STACK: usize = 8 << 20;

impl Verifier<'_> {
    /// For a slot that `holder` has just reported, which may lie anywhere.
    pub(super) fn check_reported(&self, slot: Slot, holder: &dyn std::fmt::Debug) {
        let address = slot.address().0;
        assert!(
            !(self.frame.wrapping_sub(address) < CALLBACK_STACK && is_own_stack(&(address..self.frame))),
            "{holder:?} visited a temporary, which is gone when the collector updates it; visit the slot itself, or in a \
             root source visit the pointer as an interior one"
        );
        let (word, tagging) = (slot.load(), self.regions.tagging());
        // SAFETY: it is only looked up.
        let plain = (word & ADDRESS_BITS == word)
            .then(|| self.regions.contain(word))
            .flatten()
            .map(|at| unsafe { ObjectRef::at(at) });
        // Only a warning, since an integer or a float may equal an address.
        if tagging.other_tag() != 0
            && plain.is_some_and(|object| self.is_valid(object))
            && !self.gc.diagnostics.has_warned_of_tags.swap(true, Ordering::Relaxed)
        {
            warn(format_args!(
                "warning: {slot:?} of {holder:?} seems to hold an untagged pointer, which the collector does not follow in a tagged heap; tag \
             it, or let the heap take plain pointers too"
            ));
        }
    }

    pub(super) fn check_is_within(&self, object: ObjectRef, slot: Slot) {
        assert!(
            object.descriptor().special == Special::Container
                || (object.span().start..object.span().end).contains(&slot.address()),
            "the trace callback of {:?} reported a slot outside its object, such as one from malloc; only a container may",
            object.descriptor().name()
        );
    }

    /// Whether an object that is not valid lies within one that is.
    pub(super) fn is_interior(&self, target: ObjectRef) -> bool {
        let region = self.regions.index_of(self.regions.mark_address(target.address()));
        self.regions.state(region).any(State::YOUNG | State::OLD)
            && self
                .gc
                .space
                .objects_in(region)
                .any(|it| !it.is_filler() && (it.span().start..it.span().end).contains(&target.address()))
    }

    /// A stale word may come to point at a young object by chance, so only one that has changed needs the barrier. `seen`
    /// has those that pointed into the heap at the last check.
    pub(super) fn check_ambiguous(
        &self,
        object: ObjectRef,
        before: &HashMap<Address, usize>,
        seen: &mut HashMap<Address, usize>,
    ) {
        // SAFETY: they are the object's own words.
        for slot in unsafe { object.ambiguous_words().slots() }
            .filter(|slot| self.regions.contain(slot.load()).is_some())
        {
            seen.insert(slot.address(), slot.load());
            assert!(
                before.get(&slot.address()) == Some(&slot.load())
                    || !points_to_young(&self.gc.space, slot)
                    || !self.gc.space.memory.log_bits.is_armed(slot)
                    || self.dirty.contains(&slot),
                "{slot:?} of the conservative {:?} was given a pointer to a young object without the barrier",
                object.descriptor().name()
            );
        }
    }
}
