//! A heap snapshot in V8's `.heapsnapshot` format, streamed.
//!
//! The format is JSON with two flat arrays of numbers. `nodes` has a row for each node. `edges` has a row for each
//! edge, grouped by source in the order of the nodes, and names its target by the offset of that node's row.
//! Names are indexes into `strings`. DevTools reads the file as a stream, so the keys must keep their order, and
//! the counts come first.

mod graph;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, Write};

use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::collect::Halt;
use graph::{Arrow, Graph, Node};

const NODE_FIELDS: [&str; 7] =
    ["type", "name", "id", "self_size", "edge_count", "trace_node_id", "detachedness"];

// V8's lists, in V8's order, since some viewers assume its numbers.
const NODE_TYPES: [&str; 14] = [
    "hidden",
    "array",
    "string",
    "object",
    "code",
    "closure",
    "regexp",
    "number",
    "native",
    "synthetic",
    "concatenated string",
    "sliced string",
    "symbol",
    "bigint",
];
const EDGE_TYPES: [&str; 7] = ["context", "element", "property", "internal", "hidden", "shortcut", "weak"];

/// Arrays are objects too: DevTools would lump the `array` type together, whatever its names.
const OBJECT: usize = 3;
const SYNTHETIC: usize = 9;
const ELEMENT: usize = 1;
const PROPERTY: usize = 2;
const INTERNAL: usize = 3;
const WEAK: usize = 6;

#[derive(Serialize)]
struct File<'a> {
    snapshot: Header,
    nodes: Nodes<'a>,
    edges: Edges<'a>,
    trace_function_infos: [u8; 0],
    trace_tree: [u8; 0],
    samples: [u8; 0],
    locations: [u8; 0],
    /// Filled while the nodes and edges are written.
    strings: &'a RefCell<Strings>,
}

#[derive(Serialize)]
struct Header {
    meta: Value,
    node_count: usize,
    edge_count: usize,
    trace_function_count: usize,
}

pub(crate) fn write_snapshot(halt: &Halt<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (graph, strings) = (&Graph::new(halt)?, &RefCell::default());
    let meta = json!({
        "node_fields": NODE_FIELDS,
        "node_types": [NODE_TYPES, "string", "number", "number", "number", "number", "number"],
        "edge_fields": ["type", "name_or_index", "to_node"],
        "edge_types": [EDGE_TYPES, "string_or_number", "node"],
        "trace_function_info_fields": ["function_id", "name", "script_name", "script_id", "line", "column"],
        "trace_node_fields": ["id", "function_info_index", "count", "size", "children"],
        "sample_fields": ["timestamp_us", "last_assigned_id"],
        "location_fields": ["object_index", "script_id", "line", "column"],
    });
    let edge_count = graph.nodes().map(|node| graph.edge_count(node)).sum();
    let file = File {
        snapshot: Header { meta, node_count: graph.node_count(), edge_count, trace_function_count: 0 },
        nodes: Nodes(graph, strings),
        edges: Edges(graph, strings),
        trace_function_infos: [],
        trace_tree: [],
        samples: [],
        locations: [],
        strings,
    };
    let mut out = BufWriter::with_capacity(64 << 10, out);
    serde_json::to_writer(&mut out, &file)?;
    out.flush()
}

/// DevTools takes `<class Point>` for an HTML element, and keeps only its first word. It does not cut at a no-break space.
fn class_name(name: &str) -> std::borrow::Cow<'_, str> {
    let is_like_element = name.strip_prefix("Detached ").unwrap_or(name).starts_with('<');
    if is_like_element { name.replace(' ', "\u{a0}").into() } else { name.into() }
}

/// Each distinct name, with its index.
#[derive(Default)]
struct Strings {
    indexes: HashMap<String, usize>,
    scratch: String,
}

impl Strings {
    fn index_of(&mut self, name: impl Display) -> usize {
        self.scratch.clear();
        write!(self.scratch, "{name}").expect("a string takes any text");
        let next = self.indexes.len();
        self.indexes.get(&self.scratch).copied().unwrap_or_else(|| {
            self.indexes.insert(self.scratch.clone(), next);
            next
        })
    }
}

impl Serialize for Strings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut names = vec![""; self.indexes.len()];
        self.indexes.iter().for_each(|(name, &index)| names[index] = name);
        names.serialize(serializer)
    }
}

struct Nodes<'a>(&'a Graph<'a>, &'a RefCell<Strings>);

impl Serialize for Nodes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (graph, mut strings) = (self.0, self.1.borrow_mut());
        serializer.collect_seq(graph.nodes().enumerate().flat_map(|(number, node)| {
            let (kind, name, size) = match node {
                Node::Top => (SYNTHETIC, strings.index_of(""), 0),
                Node::AllRoots => (SYNTHETIC, strings.index_of("(GC roots)"), 0),
                Node::Roots(group) => match &group.label {
                    Some(label) => {
                        (SYNTHETIC, strings.index_of(format_args!("({}: {label})", group.kind)), 0)
                    }
                    None => (SYNTHETIC, strings.index_of(format_args!("({})", group.kind)), 0),
                },
                Node::Object(object) => {
                    (OBJECT, strings.index_of(class_name(object.descriptor().name())), object.size())
                }
            };
            // V8 keeps odd ids for the heap's own nodes.
            [kind, name, 2 * number + 1, size, graph.edge_count(node), 0, 0]
        }))
    }
}

struct Edges<'a>(&'a Graph<'a>, &'a RefCell<Strings>);

impl Serialize for Edges<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (graph, mut strings) = (self.0, self.1.borrow_mut());
        let mut numbers = serializer.serialize_seq(None)?;
        for node in graph.nodes() {
            let mut written = Ok(());
            graph.edges(node, |arrow, target| {
                let (kind, name) = match arrow {
                    Arrow::Element(index) => (ELEMENT, index),
                    Arrow::Property(name) => (PROPERTY, strings.index_of(name)),
                    Arrow::Internal(name) => (INTERNAL, strings.index_of(name)),
                    Arrow::Weak(name) => (WEAK, strings.index_of(name)),
                };
                if written.is_ok() {
                    let row = [kind, name, target * NODE_FIELDS.len()];
                    written = row.iter().try_for_each(|number| numbers.serialize_element(number));
                }
            });
            written?;
        }
        numbers.end()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_name_is_cut_at_its_first_space() {
        let names = ["<class Point>", "Detached <a b>", "Vec<dyn Fn>", "a table"].map(super::class_name);
        assert_eq!(names, ["<class\u{a0}Point>", "Detached\u{a0}<a\u{a0}b>", "Vec<dyn Fn>", "a table"]);
    }
}
