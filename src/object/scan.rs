//! The one place that knows how to visit an object's slots.

use std::ops::Range;

use super::{ARRAY_HEADER, Address, Header, ObjectRef, Slot, SlotMap, Span, TypeDescriptor, WORD};

/// Receives the slots of an object or of a root source.
pub struct Tracer<'a> {
    visit: &'a mut dyn FnMut(Slot),
    interior: Option<&'a mut Vec<usize>>,
}

impl<'a> Tracer<'a> {
    #[inline(always)]
    pub(crate) fn new(visit: &'a mut dyn FnMut(Slot)) -> Self {
        Self { visit, interior: None }
    }

    /// Also takes interior pointers, into `pointers`.
    pub(crate) fn with_interior(self, pointers: &'a mut Vec<usize>) -> Self {
        Self { interior: Some(pointers), ..self }
    }

    /// Reports one slot. The collector may read and rewrite it until the collection ends, so it cannot be a temporary.
    #[inline]
    pub fn visit(&mut self, slot: Slot) {
        (self.visit)(slot);
    }

    /// Keeps the object that `address` lies in alive and in place, if it lies in one. So an interior pointer needs no update.
    /// Nor does a derived pointer that lies outside its object, or a compressed reference, if you report its base.
    ///
    /// Only a [`RootSource`](crate::raw::RootSource) may. For any other tracer it does nothing, and returns false.
    #[must_use]
    pub fn visit_interior(&mut self, address: usize) -> bool {
        self.interior.as_mut().map(|pointers| pointers.push(address)).is_some()
    }
}

#[inline(always)]
fn visit_bits(base: Address, mut bits: u64, mut visit: impl FnMut(Slot)) {
    while bits != 0 {
        // SAFETY: the descriptor declares a slot at each set bit.
        visit(unsafe { Slot::at(base + bits.trailing_zeros() as usize * WORD) });
        bits &= bits - 1;
    }
}

#[inline(always)]
fn visit_map(data: Address, map: &SlotMap, visit: &mut impl FnMut(Slot)) {
    visit_bits(data, map.near, &mut *visit);
    for &offset in &map.far {
        // SAFETY: the descriptor declares a slot there.
        visit(unsafe { Slot::at(data + offset) });
    }
    if let Some(trace) = map.trace {
        // SAFETY: `data` has the type that the callback was registered for.
        unsafe { trace(data.as_ptr(), &mut Tracer::new(visit)) };
    }
}

/// What an inner loop needs to know of an object.
///
/// A loop keeps the last one. If the next object fits it, which the processor predicts, the way to that object's
/// referents does not lead through the loads of its header and its descriptor.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// The key that says as much, or zero if the size depends on a length.
    key: usize,
    pub size: usize,
    /// A bit for each word that is a slot, or [`Self::IRREGULAR`].
    map: u64,
}

impl Shape {
    /// Fits no object.
    pub const NONE: Self = Self { key: 0, size: 0, map: 0 };
    /// The header's bit, which no map has.
    const IRREGULAR: u64 = 1;
    /// The longest array of slots that a map can cover, beside its header and its length.
    const LONGEST: usize = 64 - ARRAY_HEADER / WORD;

    /// `header` is the object's, read while it was not forwarded.
    #[inline(always)]
    pub fn of(object: ObjectRef, header: Header) -> Self {
        let descriptor = object.descriptor_in(header);
        Self {
            key: if descriptor.is_array() { 0 } else { object.shape_key(header) },
            size: object.size_in(header),
            map: if descriptor.slot_array && object.len() <= Self::LONGEST {
                ((1 << object.len()) - 1) << (ARRAY_HEADER / WORD)
            } else {
                descriptor.simple_map | u64::from(descriptor.irregular)
            },
        }
    }

    /// Whether an object, which no pause has claimed, has this shape.
    #[inline(always)]
    pub fn fits(self, object: ObjectRef, header: Header) -> bool {
        object.shape_key(header) == self.key
    }

    #[inline(always)]
    pub fn is_irregular(self) -> bool {
        self.map == Self::IRREGULAR
    }
}

impl ObjectRef {
    /// Visits all slots of an object of this shape, or none if it is irregular. This is the inner loop of tracing.
    #[inline(always)]
    pub(crate) fn visit_shaped(self, shape: Shape, visit: impl FnMut(Slot)) {
        visit_bits(self.address(), shape.map & !Shape::IRREGULAR, visit);
    }

    /// Visits all slots of an object whose descriptor is not irregular.
    #[inline(always)]
    pub(crate) fn visit_simple(self, descriptor: &TypeDescriptor, visit: impl FnMut(Slot)) {
        visit_bits(self.address(), descriptor.simple_map, visit);
    }

    /// Visits the slots outside the elements, and returns the elements that remain to be visited.
    #[inline]
    pub(crate) fn visit_fields(
        self,
        descriptor: &TypeDescriptor,
        mut visit: impl FnMut(Slot),
    ) -> Range<usize> {
        visit_map(self.address() + descriptor.fields_offset(), &descriptor.fields, &mut visit);
        0..if descriptor.has_element_slots() { self.len() } else { 0 }
    }

    /// `range` is part of what `visit_fields` returned.
    #[inline]
    pub(crate) fn visit_elements(self, range: Range<usize>, mut visit: impl FnMut(Slot)) {
        let descriptor = self.descriptor();
        let stride = descriptor.element_size;
        let first = self.address() + descriptor.elements_offset() + range.start * stride;
        if stride == WORD && descriptor.elements.near == 1 {
            // SAFETY: each element is exactly one slot.
            unsafe { Span::new(first, range.len() * WORD).slots() }.for_each(visit);
        } else {
            for index in 0..range.len() {
                visit_map(first + index * stride, &descriptor.elements, &mut visit);
            }
        }
    }

    /// The elements of an object whose descriptor says that it is a `slot_array`.
    #[inline(always)]
    pub(crate) fn slot_elements(self) -> impl DoubleEndedIterator<Item = Slot> {
        // SAFETY: they follow the header and the length, and each is one slot.
        unsafe { Span::new(self.address() + ARRAY_HEADER, self.len() * WORD).slots() }
    }

    /// All the words of a conservative object that may be pointers. `visit_slots` visits none of them.
    pub(crate) fn ambiguous_words(self) -> Span {
        Span { start: self.address() + self.descriptor().fields_offset(), end: self.span().end }
    }

    #[inline(always)]
    pub(crate) fn visit_slots(self, mut visit: impl FnMut(Slot)) {
        let descriptor = self.descriptor();
        if descriptor.irregular {
            let elements = self.visit_fields(descriptor, &mut visit);
            self.visit_elements(elements, visit);
        } else {
            self.visit_simple(descriptor, visit);
        }
    }
}
