//! The edges of one object, named, in the order that [`Mutator::walk`](crate::Mutator::walk) documents.

use std::ops::ControlFlow::{self, Continue};

use super::{Edge, EdgeKind, FieldName};
use crate::collect::Halt;
use crate::object::FieldPath::{Index, Member, Offset, Whole};
use crate::object::{FieldPath, NamedFn, ObjectRef, ReferenceObject, Slot, Special, WORD};
use crate::sync::AbortOnPanic;

/// Breaks to end the scan.
pub(super) trait Visitor: FnMut(Edge<'_>) -> ControlFlow<()> {}

impl<F: FnMut(Edge<'_>) -> ControlFlow<()>> Visitor for F {}

pub(super) struct Scanner<'a> {
    halt: &'a Halt<'a>,
    /// Slots wait here, so that a visitor never runs, or unwinds, within an embedder's trace callback.
    slots: Vec<Slot>,
}

impl<'a> Scanner<'a> {
    pub fn new(halt: &'a Halt<'a>) -> Self {
        Self { halt, slots: Vec::new() }
    }

    /// No edge is marked as seen.
    pub fn scan(&mut self, object: ObjectRef, mut visit: impl Visitor) -> ControlFlow<()> {
        let descriptor = object.descriptor();
        match (descriptor.special, descriptor.named) {
            _ if !descriptor.has_slots() => Continue(()),
            (Special::None, Some(named)) if descriptor.is_array() => (0..object.len())
                .try_for_each(|index| self.scan_named(object, named, Some(index), &mut visit)),
            (Special::None, Some(named)) => self.scan_named(object, named, None, &mut visit),
            (Special::None, None) => self.scan_described(object, &mut visit),
            (Special::Container, _) => self.scan_container(object, &mut visit),
            (Special::Conservative, _) => self.scan_conservative(object, &mut visit),
            // SAFETY: the other kinds are references.
            _ => self.scan_reference(unsafe { ReferenceObject::new(object) }, &mut visit),
        }
    }

    /// A Rust value: the object's, or one element's.
    fn scan_named(
        &self,
        object: ObjectRef,
        named: NamedFn,
        element: Option<usize>,
        visit: &mut impl Visitor,
    ) -> ControlFlow<()> {
        let descriptor = object.descriptor();
        let (offset, path) = match element {
            Some(index) => {
                (descriptor.elements_offset() + index * descriptor.element_size, Index(&Whole, index))
            }
            None => (descriptor.fields_offset(), Whole),
        };
        let (mut flow, mut number) = (Continue(()), 0);
        let mut each = |slot, path: &FieldPath<'_>| {
            if let (Continue(()), Some(target)) = (flow, self.halt.read(slot)) {
                flow = visit(Edge::of_object(
                    object,
                    FieldName { path, element, number },
                    EdgeKind::Strong,
                    target,
                ));
            }
            number += 1;
        };
        // SAFETY: the data there has the type that the function was made for.
        unsafe { named(object.as_ptr(offset), &path, &mut each) };
        flow
    }

    /// An object whose descriptor was made at run time.
    fn scan_described(&mut self, object: ObjectRef, visit: &mut impl Visitor) -> ControlFlow<()> {
        self.slots.clear();
        let elements =
            AbortOnPanic::run(|| object.visit_fields(object.descriptor(), |slot| self.slots.push(slot)));
        self.report_slots(object, visit)?;
        for index in elements {
            self.slots.clear();
            object.visit_elements(index..index + 1, |slot| self.slots.push(slot));
            self.report_slots(object, visit)?;
        }
        Continue(())
    }

    /// Its slots have no offsets, so they are numbered as they come.
    fn scan_container(&mut self, container: ObjectRef, visit: &mut impl Visitor) -> ControlFlow<()> {
        self.slots.clear();
        AbortOnPanic::run(|| container.visit_slots(|slot| self.slots.push(slot)));
        for (number, &slot) in self.slots.iter().enumerate() {
            if let Some(target) = self.halt.read(slot) {
                let field = FieldName { path: &Index(&Whole, number), element: None, number };
                visit(Edge::of_object(container, field, EdgeKind::Strong, target))?;
            }
        }
        Continue(())
    }

    fn report_slots(&self, object: ObjectRef, visit: &mut impl Visitor) -> ControlFlow<()> {
        for (number, &slot) in self.slots.iter().enumerate() {
            if let Some(target) = self.halt.read(slot) {
                report_by_offset(object, slot, number, EdgeKind::Strong, target, visit)?;
            }
        }
        Continue(())
    }

    fn scan_conservative(&self, object: ObjectRef, visit: &mut impl Visitor) -> ControlFlow<()> {
        let descriptor = object.descriptor();
        // SAFETY: they are words of the object.
        for (index, word) in unsafe { object.ambiguous_words().slots() }.enumerate() {
            if let Some(target) = self.halt.resolve(word.load()) {
                let in_elements =
                    (word.address() - object.address()).checked_sub(descriptor.elements_offset());
                let number = in_elements.map_or(index, |at| at % descriptor.element_size / WORD);
                report_by_offset(object, word, number, EdgeKind::Conservative, target, visit)?;
            }
        }
        Continue(())
    }

    fn scan_reference(&self, reference: ReferenceObject, visit: &mut impl Visitor) -> ControlFlow<()> {
        let (halt, referent) = (self.halt, reference.referent());
        let strong = |name, slot| (name, EdgeKind::Strong, halt.read(slot));
        let token = strong("token", reference.value());
        let [first, second] = match reference.kind() {
            Special::Ephemeron => {
                let key = halt.read_weak(referent);
                let value = key.and_then(|_| halt.read(reference.value()));
                [("key", EdgeKind::EphemeronKey, key), ("value", EdgeKind::EphemeronValue, value)]
            }
            Special::Phantom => [("referent", EdgeKind::Phantom, halt.read_phantom(referent)), token],
            Special::Soft => [("referent", EdgeKind::Soft, halt.read_weak(referent)), token],
            _ => [("referent", EdgeKind::Weak, halt.read_weak(referent)), token],
        };
        let queue = if reference.kind() == Special::Ephemeron { "map" } else { "queue" };
        let slots = [first, second, strong(queue, reference.queue()), strong("next", reference.next())];
        for (number, (name, kind, target)) in slots.into_iter().enumerate() {
            if let Some(target) = target {
                let field = FieldName { path: &Member(&Whole, name), element: None, number };
                visit(Edge::of_object(reference.object(), field, kind, target))?;
            }
        }
        Continue(())
    }
}

/// Reports a slot under what its descriptor says of its offset.
fn report_by_offset(
    object: ObjectRef,
    slot: Slot,
    number: usize,
    kind: EdgeKind,
    target: ObjectRef,
    visit: &mut impl Visitor,
) -> ControlFlow<()> {
    let (descriptor, offset) = (object.descriptor(), slot.address().0.wrapping_sub(object.to_word()));
    let (first, stride) = (descriptor.elements_offset(), descriptor.element_size);
    let in_elements = offset.checked_sub(first).filter(|_| descriptor.is_array());
    let (element, within) = in_elements.map(|at| (at / stride, at % stride)).unzip();
    let label = descriptor.labels.get(&within.map_or(offset, |within| first + within));
    let outer = element.map_or(Whole, |index| Index(&Whole, index));
    let path = match label.and_then(|label| label.name.as_deref()) {
        Some(name) => Member(&outer, name),
        None if element.is_some() && stride == WORD => outer,
        None => Offset(&outer, within.unwrap_or(offset)),
    };
    let number = label.and_then(|label| label.number).unwrap_or(number);
    visit(Edge::of_object(object, FieldName { path: &path, element, number }, kind, target))
}
