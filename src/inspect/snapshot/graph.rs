//! The live heap as a snapshot's graph, read from the heap anew on each pass.
//!
//! The nodes are the format's nameless root, `(GC roots)`, one for each group of roots, and then the live objects
//! in address order. A node's number is its place in that order.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::io;
use std::ops::ControlFlow::Continue;

use crate::collect::{Halt, RootGroup};
use crate::inspect::live::{Holder, Reach, find_live};
use crate::inspect::scanner::Scanner;
use crate::inspect::{Edge, EdgeKind, RootKind};
use crate::object::{ObjectRef, ReferenceObject, Special};
use crate::space::NumberedSet;

/// The nodes before the groups.
const TOP: usize = 2;

#[derive(Clone, Copy)]
pub(super) enum Node<'a> {
    Top,
    AllRoots,
    Roots(&'a RootGroup),
    Object(ObjectRef),
}

/// An edge's type in the format, with its name or index. Viewers count all but `Weak` as retaining.
pub(super) enum Arrow<'a> {
    Element(usize),
    Property(&'a dyn Display),
    Internal(&'static str),
    Weak(&'a dyn Display),
}

pub(super) struct Graph<'a> {
    halt: &'a Halt<'a>,
    roots: Vec<RootGroup>,
    live: NumberedSet,
    /// Objects that only their own finalizers keep.
    finalizable: HashSet<ObjectRef>,
    /// The values of live ephemerons, by key. As in V8's snapshots, the key is what retains them.
    values: HashMap<ObjectRef, Vec<ObjectRef>>,
}

impl<'a> Graph<'a> {
    pub fn new(halt: &'a Halt<'a>) -> io::Result<Self> {
        let (roots, mut finalizable, mut values) =
            (halt.roots(), HashSet::new(), HashMap::<_, Vec<_>>::new());
        let live = find_live(halt, &roots, Reach::Retained, |object, holder| {
            if matches!(holder, Holder::Root(group) if group.kind.is_weak()) {
                finalizable.insert(object);
            }
            if object.descriptor().special == Special::Ephemeron {
                // SAFETY: an ephemeron is a reference object.
                let ephemeron = unsafe { ReferenceObject::new(object) };
                if let Some(key) = halt.read_weak(ephemeron.referent()) {
                    values.entry(key).or_default().extend(halt.read(ephemeron.value()));
                }
            }
            Continue(())
        })?;
        Ok(Self { halt, roots, live: NumberedSet::new(live)?, finalizable, values })
    }

    pub fn node_count(&self) -> usize {
        TOP + self.roots.len() + self.live.count
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        let groups = self.roots.iter().map(Node::Roots);
        [Node::Top, Node::AllRoots].into_iter().chain(groups).chain(self.live.iter().map(Node::Object))
    }

    pub fn edge_count(&self, node: Node<'_>) -> usize {
        let mut count = 0;
        self.edges(node, |_, _| count += 1);
        count
    }

    /// Visits a node's edges, each with the number of the node that it leads to. Those to the dead are left out.
    pub fn edges(&self, node: Node<'_>, mut visit: impl FnMut(Arrow<'_>, usize)) {
        let mut to_object = |arrow: Arrow<'_>, target| {
            if let Some(number) = self.live.number_of(target) {
                visit(arrow, TOP + self.roots.len() + number);
            }
        };
        match node {
            Node::Top => visit(Arrow::Element(1), 1),
            Node::AllRoots => {
                (0..self.roots.len()).for_each(|index| visit(Arrow::Element(index + 1), TOP + index))
            }
            Node::Roots(group) => {
                for (index, &object) in group.objects.iter().enumerate() {
                    let revives = group.kind == RootKind::Unfinalized && self.finalizable.contains(&object);
                    let weak = group.kind.is_weak() && !revives;
                    to_object(if weak { Arrow::Weak(&"object") } else { Arrow::Element(index) }, object);
                }
            }
            Node::Object(object) => {
                let _ = Scanner::new(self.halt).scan(object, |edge: Edge<'_>| {
                    let field = edge.field.expect("an object's edge has a field");
                    let arrow = match (edge.kind, field.element()) {
                        (EdgeKind::Soft, _) => Arrow::Internal("soft referent"),
                        (kind, _) if kind.is_weak() => Arrow::Weak(&field),
                        // By index alone, or there would be a string for each element.
                        (_, Some(index)) => Arrow::Element(index),
                        (_, None) => Arrow::Property(&field),
                    };
                    to_object(arrow, edge.target.to_raw());
                    Continue(())
                });
                for &value in self.values.get(&object).into_iter().flatten() {
                    to_object(Arrow::Internal("ephemeron value"), value);
                }
            }
        }
    }
}
