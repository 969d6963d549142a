//! `why_alive`: the shortest chain of references from a root to an object.

use std::ops::ControlFlow::{Break, Continue};
use std::{fmt, io};

use super::live::{Holder, Reach, find_live};
use super::scanner::Scanner;
use super::text::Printable;
use super::{Edge, EdgeKind, RootKind};
use crate::collect::{Halt, RootGroup};
use crate::object::ObjectRef;
use crate::os::read_stack;
use crate::space::State;

/// A chain of references from a root to an object. It displays as a line for each link, and folds a run of
/// links that are alike, as in a list, into one line.
///
/// ```text
/// root (sessions)
///   -> app::Registry (16 bytes)
///   newest -> app::Session (24 bytes)
///   older -> app::Session (24 bytes), 999 times
///   user -> str (24 bytes)
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chain {
    /// The kind of root that it starts at.
    pub root: RootKind,
    /// That root's label, if it has one.
    pub label: Option<String>,
    /// The type of the object that has that root among its own fields, if one has. Such an object can keep itself
    /// alive. A root behind a `Box` or in a `Vec` is not found.
    pub owner: Option<String>,
    /// From the root's own object to the one asked about. There is at least one.
    pub links: Vec<Link>,
}

/// One reference of a [`Chain`], and the object that it leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The [slot](super::FieldName) of the previous object. The first link has none. Nor has one that goes
    /// from an ephemeron's key straight to its value, as it does when the key is further from the roots than
    /// the ephemeron.
    pub field: Option<String>,
    /// How the object is held.
    pub kind: EdgeKind,
    /// The name of the object's type.
    pub type_name: String,
    /// The object's bytes in the heap.
    pub size: usize,
}

impl Link {
    fn new(field: Option<String>, kind: EdgeKind, object: ObjectRef) -> Self {
        Self { field, kind, type_name: object.descriptor().name().to_owned(), size: object.size() }
    }
}

pub(crate) fn why_alive(halt: &Halt<'_>, target: ObjectRef) -> io::Result<Option<Chain>> {
    let roots = halt.roots();
    match shortest(halt, &roots, Reach::Strong, target)? {
        None => shortest(halt, &roots, Reach::Retained, target),
        found => Ok(found),
    }
}

fn shortest(
    halt: &Halt<'_>,
    roots: &[RootGroup],
    reach: Reach,
    target: ObjectRef,
) -> io::Result<Option<Chain>> {
    let (mut trail, mut room) = (Vec::new(), Ok(()));
    find_live(halt, roots, reach, |object, holder| {
        room = trail.try_reserve(1).map(|()| trail.push((object, holder)));
        if object == target || room.is_err() { Break(()) } else { Continue(()) }
    })?;
    room?;
    // A holder is reached before what it holds, so one pass backwards finds them all.
    let (mut scanner, mut links, mut wanted) = (Scanner::new(halt), Vec::new(), target);
    for (object, holder) in trail.into_iter().rev() {
        match holder {
            _ if object != wanted => {}
            Holder::Key(key) => {
                links.push(Link::new(None, EdgeKind::EphemeronValue, object));
                wanted = key;
            }
            Holder::Object(source) => {
                links.push(link_between(&mut scanner, reach, source, object));
                wanted = source;
            }
            Holder::Root(group) => {
                links.push(Link::new(None, EdgeKind::of_roots(group), object));
                links.reverse();
                return Ok(Some(Chain {
                    root: group.kind,
                    label: group.label.as_deref().map(str::to_owned),
                    owner: owner_of_root(halt, group, object)
                        .map(|owner| owner.descriptor().name().to_owned()),
                    links,
                }));
            }
        }
    }
    Ok(None)
}

/// An object whose value has the handle of a root that holds `rooted`. Such a value has `Drop`.
fn owner_of_root(halt: &Halt<'_>, group: &RootGroup, rooted: ObjectRef) -> Option<ObjectRef> {
    let (space, handles) = (&halt.gc.space, halt.gc.roots.handles_of(group.kind, rooted));
    let regions = space.memory.regions_with(State::YOUNG | State::OLD).filter(|_| !handles.is_empty());
    regions.flat_map(|region| space.objects_in(region)).filter(|it| it.descriptor().drop.is_some()).find(
        |object| {
            let words = object.ambiguous_words();
            // SAFETY: they are the object's, and this reads padding as it does a stack's.
            unsafe { read_stack(words.start.0..words.end.0) }.any(|word| handles.contains(&word))
        },
    )
}

fn link_between(scanner: &mut Scanner<'_>, reach: Reach, source: ObjectRef, target: ObjectRef) -> Link {
    let mut link = None;
    let _ = scanner.scan(source, |edge: Edge<'_>| {
        if edge.target.to_raw() != target
            || !(reach.follows(edge.kind) || edge.kind == EdgeKind::EphemeronValue)
        {
            return Continue(());
        }
        link = Some(Link::new(edge.field.map(|field| field.to_string()), edge.kind, target));
        Break(())
    });
    link.expect("the search came this way, and nothing changes during a halt")
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.root)?;
        if let Some(label) = &self.label {
            write!(f, " ({})", Printable(label))?;
        }
        if let Some(owner) = &self.owner {
            write!(f, ", in a field of {}", Printable(owner))?;
        }
        for run in self.links.chunk_by(Link::eq) {
            let Link { field, kind, type_name, size } = &run[0];
            f.write_str("\n  ")?;
            if let Some(field) = field {
                write!(f, "{} ", Printable(field))?;
            }
            let note = match kind {
                EdgeKind::Conservative => "(conservative) ",
                EdgeKind::Soft => "(soft) ",
                EdgeKind::EphemeronValue if field.is_none() => "(as the key of an ephemeron) ",
                EdgeKind::EphemeronValue => "(while its key lives) ",
                _ => "",
            };
            write!(f, "{note}-> {} ({size} bytes)", Printable(type_name))?;
            if run.len() > 1 {
                write!(f, ", {} times", run.len())?;
            }
        }
        Ok(())
    }
}
