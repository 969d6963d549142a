//! Live objects and bytes by type.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow::Continue;
use std::{fmt, io};

use super::live::{Reach, find_live};
use super::text::Printable;
use crate::collect::Halt;

/// The objects that a full collection would keep, by type. It displays as a table.
///
/// ```text
/// objects  bytes  share  type
///    1000  24000  74.9%  app::Session
///       1   8016  25.0%  [coppice_gc::api::field::Field<app::Session>]
///       1     24   0.1%  str
///    1002  32040         total
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// One for each type name, most bytes first, and then by name.
    pub types: Vec<TypeCount>,
    /// The objects of all types.
    pub objects: usize,
    /// Their bytes.
    pub bytes: usize,
}

/// One row of a [`Census`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TypeCount {
    /// The type's name.
    pub name: String,
    /// Its live objects.
    pub objects: usize,
    /// Their bytes in the heap, headers included. Memory that they own outside it does not count.
    pub bytes: usize,
}

pub(crate) fn census(halt: &Halt<'_>) -> io::Result<Census> {
    let mut by_descriptor = HashMap::new();
    find_live(halt, &halt.roots(), Reach::Retained, |object, _| {
        let descriptor = object.descriptor();
        let (_, objects, bytes) =
            by_descriptor.entry(std::ptr::from_ref(descriptor)).or_insert((descriptor, 0, 0));
        *objects += 1;
        *bytes += object.size();
        Continue(())
    })?;
    // The compiler may duplicate a type's constant descriptor.
    let mut by_name = BTreeMap::new();
    for (descriptor, objects, bytes) in by_descriptor.into_values() {
        let name = descriptor.name();
        let count =
            by_name.entry(name).or_insert_with(|| TypeCount { name: name.to_owned(), objects: 0, bytes: 0 });
        count.objects += objects;
        count.bytes += bytes;
    }
    let mut types: Vec<_> = by_name.into_values().collect();
    types.sort_by_key(|count| std::cmp::Reverse(count.bytes));
    let (objects, bytes) = (types.iter().map(|it| it.objects).sum(), types.iter().map(|it| it.bytes).sum());
    Ok(Census { types, objects, bytes })
}

impl fmt::Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |total: usize, heading: &str| total.to_string().len().max(heading.len());
        let (first, second) = (width(self.objects, "objects"), width(self.bytes, "bytes"));
        writeln!(f, "{:>first$}  {:>second$}  share  type", "objects", "bytes")?;
        for TypeCount { name, objects, bytes } in &self.types {
            let share = 100.0 * *bytes as f64 / self.bytes as f64;
            writeln!(f, "{objects:>first$}  {bytes:>second$} {share:>5.1}%  {}", Printable(name))?;
        }
        write!(f, "{:>first$}  {:>second$}         total", self.objects, self.bytes)
    }
}
