//! What a walk shows its callback.

use std::fmt;
use std::marker::PhantomData;

use crate::collect::{RootGroup, RootKind};
use crate::object::{FieldPath, ObjectRef};

/// How an edge holds its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum EdgeKind {
    /// An ordinary slot or root.
    Strong,
    /// A word that may only look like a pointer. It keeps its target alive all the same.
    Conservative,
    /// The referent of a [`Soft`](crate::Soft).
    Soft,
    /// The referent of a [`Weak`](crate::Weak), or a [weak kind of root](RootKind::is_weak).
    Weak,
    /// The referent of a [`Phantom`](crate::Phantom).
    Phantom,
    /// The key of an [`Ephemeron`](crate::Ephemeron), or of an entry of a [`WeakMap`](crate::WeakMap).
    EphemeronKey,
    /// Its value, which it keeps alive only while the key is.
    EphemeronValue,
}

impl EdgeKind {
    /// Whether the target may die while the source lives.
    pub fn is_weak(self) -> bool {
        !matches!(self, Self::Strong | Self::Conservative)
    }

    pub(super) fn of_roots(group: &RootGroup) -> Self {
        match group.kind.is_weak() {
            true => Self::Weak,
            false if group.conservative => Self::Conservative,
            false => Self::Strong,
        }
    }
}

/// An object, for the length of one call of a walk's callback.
///
/// It may be garbage that no collection has freed yet, so it cannot be turned into a [`Gc`](crate::Gc).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ObjectView<'a> {
    object: ObjectRef,
    /// Not `Send`: on another thread, the object's fields could meet a mutator.
    marker: PhantomData<(&'a (), *const ())>,
}

impl<'a> ObjectView<'a> {
    fn new(object: ObjectRef) -> Self {
        Self { object, marker: PhantomData }
    }

    /// The name of its type.
    pub fn type_name(self) -> &'a str {
        self.object.descriptor().name()
    }

    /// Its bytes in the heap, header included.
    pub fn size(self) -> usize {
        self.object.size()
    }

    /// Its address, which identifies it until the next safepoint.
    ///
    /// The raw API may read the object during the walk. It must not store or root the reference unless it
    /// knows the object to be strongly reachable, since a running mark would not hear of that.
    pub fn to_raw(self) -> ObjectRef {
        self.object
    }
}

impl fmt::Debug for ObjectView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({:?})", super::text::Printable(self.type_name()), self.object.address())
    }
}

/// Which slot of an object an edge is.
///
/// It displays as a path: `left`, `Add.left`, `inner.edges[2]` or `[7].key`. A slot with no name shows its
/// offset in bytes: `+16` from the header, `[7]+8` from the start of an element.
#[derive(Clone, Copy)]
pub struct FieldName<'a> {
    pub(super) path: &'a FieldPath<'a>,
    pub(super) element: Option<usize>,
    pub(super) number: usize,
}

impl FieldName<'_> {
    /// The index of the array element that the slot is in.
    pub fn element(self) -> Option<usize> {
        self.element
    }

    /// The slot's position among those of the fields, or of its element, from zero and counting empty ones. A
    /// descriptor may [supply its own](crate::raw::TypeDescriptor::with_slot_numbers).
    pub fn number(self) -> usize {
        self.number
    }
}

impl fmt::Display for FieldName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

impl fmt::Debug for FieldName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}

/// One reference to an object, from a root or from another object.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Edge<'a> {
    /// The object that holds the reference, unless a root does.
    pub source: Option<ObjectView<'a>>,
    /// Where in `source` it is.
    pub field: Option<FieldName<'a>>,
    /// The kind of root that holds the reference, unless an object does.
    pub root: Option<RootKind>,
    /// That root's label, if it has one.
    pub label: Option<&'a str>,
    /// The object referred to.
    pub target: ObjectView<'a>,
    /// How firmly it is held.
    pub kind: EdgeKind,
    /// Whether an earlier edge to the target was followed, or the walk started there.
    pub seen: bool,
}

impl<'a> Edge<'a> {
    pub(super) fn of_object(
        source: ObjectRef,
        field: FieldName<'a>,
        kind: EdgeKind,
        target: ObjectRef,
    ) -> Self {
        let (source, target) = (Some(ObjectView::new(source)), ObjectView::new(target));
        Self { source, field: Some(field), root: None, label: None, target, kind, seen: false }
    }

    pub(super) fn of_roots(group: &'a RootGroup) -> impl Iterator<Item = Self> {
        let (root, label, kind) = (Some(group.kind), group.label.as_deref(), EdgeKind::of_roots(group));
        let edge = move |target| Self { source: None, field: None, root, label, target, kind, seen: false };
        group.objects.iter().copied().map(ObjectView::new).map(edge)
    }
}
