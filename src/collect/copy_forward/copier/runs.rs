//! Draining a copier's stack, with a tighter loop for runs of like objects.

use super::{Copier, copy_body};
use crate::object::{Address, Header, ObjectRef, STREAM_AHEAD, Shape, Slot};
use crate::space::{SURVIVOR, State};

impl Copier<'_> {
    #[inline(never)]
    pub(super) fn drain_stack(&mut self, most: usize) {
        let (mut left, mut previous) = (most, (Header(0), 0));
        while left > 0
            && let Some(&pending) = self.stack.last()
        {
            let (header, type_word) = (pending.target().header(), pending.target().type_word());
            if (header, type_word) == previous {
                let copied = self.copy_run(pending.target(), header, left);
                left -= copied;
                if copied != 0 {
                    continue;
                }
            }
            self.stack.pop();
            let moved = self.forward(pending.target());
            pending.slot().redirect(pending.word, moved);
            if pending.is_old() {
                self.remember(pending.slot(), moved);
            }
            (left, previous) = (left - 1, (header, type_word));
        }
    }

    /// Copies up to `most` objects from the top of the stack, for as long as they are records with the `header`
    /// and the region of the `first`. Lists and trees are mostly such runs, and all that `forward` looks up,
    /// decides and counts is the same throughout one. Returns how many it copied.
    #[inline(never)]
    fn copy_run(&mut self, first: ObjectRef, header: Header, most: usize) -> usize {
        if header.destination(0).is_some() || header.is_hashed() || self.discovered.watching {
            return 0;
        }
        let (descriptor, region) = (first.descriptor_in(header), self.regions.index_of(first.address()));
        let (state, size) = (self.regions.state(region), descriptor.size);
        if descriptor.irregular || descriptor.is_array() || state.any(State::LARGE) {
            return 0;
        }
        let (young, group) = (state.any(State::YOUNG), self.group_for(header, region, state));
        self.enter(region);
        let (old, racing, free) = (group != SURVIVOR, self.racing, self.groups[group].cache.free);
        let (near, map) = (self.regions.within(self.regions.span(region)), Shape::of(first, header));
        let (mut to, end) = (free.start, free.start + free.len().min(most * size));
        let copied_header = if old { header } else { header.older() };
        let (mut last, drift) = (first, self.drift);
        let type_word = first.type_word();
        while to + size <= end
            && let Some(&pending) = self.stack.last()
            && near.word_index(pending.word).is_some()
            && let object = pending.target()
            && (object.header(), object.type_word()) == (header, type_word)
            && header
                .claim(object.header_word(), object.to_word(), Header::forwarded_to(to.0), racing)
                .is_ok()
        {
            self.stack.pop();
            to.prefetch_ahead(size);
            last = object;
            Address(object.to_word().wrapping_add_signed(drift)).prefetch();
            // SAFETY: the cache has room, and nobody writes the original once it is claimed.
            let copy = unsafe {
                copy_body(object.address(), to, size);
                ObjectRef::at(to)
            };
            copy.set_header(copied_header);
            to += size;
            pending.slot().redirect(pending.word, copy);
            if pending.is_old()
                && !(old && self.regions.in_same_region(pending.slot().address(), copy.address()))
            {
                self.remember(pending.slot(), copy);
            }
            // The original's slots, since the copy's are still on their way to the cache.
            object.visit_shaped(
                map,
                #[inline(always)]
                |original| {
                    // SAFETY: the copy has the original's layout.
                    let (word, slot) =
                        (original.load(), unsafe { copy.slot(original.address() - object.address()) });
                    if near.word_index(word).is_some() {
                        self.push(slot, word, old);
                    } else if word != 0 {
                        self.discover_far(slot, old);
                    }
                },
            );
        }
        self.groups[group].cache.free.start = to;
        let (bytes, objects) = (to - free.start, (to - free.start) / size);
        self.drift = if bytes < STREAM_AHEAD { 0 } else { last.cmp(&first) as isize * STREAM_AHEAD as isize };
        self.count(first, header, group, young, objects, bytes);
        objects
    }

    #[inline(never)]
    fn discover_far(&mut self, slot: Slot, old: bool) {
        self.discover(slot, old);
    }
}
