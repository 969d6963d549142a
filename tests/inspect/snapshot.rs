//! The `.heapsnapshot` file, read back by what its own header says.

use std::io::{self, ErrorKind};

use coppice_gc::raw::TypeDescriptor;
use coppice_gc::{Ephemeron, Mutator, Soft, Weak};
use serde_json::Value;

use crate::common::*;
use crate::support::*;

pub struct Node {
    pub name: String,
    pub size: usize,
    /// Each one's type, its name or index, and its target's number.
    edges: Vec<(String, String, usize)>,
}

/// Checks the file's counts and indexes on the way.
pub fn parse(bytes: &[u8]) -> Vec<Node> {
    let file: Value = serde_json::from_slice(bytes).unwrap();
    let (header, meta) = (&file["snapshot"], &file["snapshot"]["meta"]);
    let number = |value: &Value| value.as_u64().unwrap() as usize;
    let text = |list: &Value, index: &Value| list[number(index)].as_str().unwrap().to_owned();
    let fields = |of: &str| meta[format!("{of}_fields")].as_array().unwrap();
    let rows = |of: &str| {
        let numbers = file[format!("{of}s")].as_array().unwrap();
        assert_eq!(numbers.len(), fields(of).len() * number(&header[format!("{of}_count")]));
        numbers.chunks(fields(of).len())
    };
    let column = |of, name: &str| fields(of).iter().position(|field| field == name).unwrap();
    let [name, size, edge_count] = ["name", "self_size", "edge_count"].map(|name| column("node", name));
    let [kind, label, to] = ["type", "name_or_index", "to_node"].map(|name| column("edge", name));
    let width = fields("node").len();
    let mut edges = rows("edge").map(|row| {
        let (kind, to) = (text(&meta["edge_types"][0], &row[kind]), number(&row[to]));
        assert!(to.is_multiple_of(width) && to / width < number(&header["node_count"]));
        let label =
            if kind == "element" { row[label].to_string() } else { text(&file["strings"], &row[label]) };
        (kind, label, to / width)
    });
    let node = |row: &[Value]| Node {
        name: text(&file["strings"], &row[name]),
        size: number(&row[size]),
        edges: (0..number(&row[edge_count])).map(|_| edges.next().unwrap()).collect(),
    };
    let nodes = rows("node").map(node).collect();
    assert_eq!(edges.next(), None);
    nodes
}

fn snapshot(m: &mut Mutator) -> Vec<u8> {
    let mut bytes = Vec::new();
    m.write_snapshot(&mut bytes).unwrap();
    bytes
}

#[test]
fn it_has_the_objects_of_the_census_and_the_edges_of_a_walk() {
    with_heap(serial(), |_, m| {
        let mut graph = Graph::new(m, 5);
        graph.mutate(m, 10_000);
        let (nodes, census) = (parse(&snapshot(m)), m.census().unwrap());
        let (synthetic, objects) = nodes.split_at(3);
        assert!(synthetic.iter().map(|node| &node.name).eq(["", "(GC roots)", "(root stack)"]));
        assert_eq!((objects.len(), nodes.iter().map(|node| node.size).sum()), (census.objects, census.bytes));

        let mut walked = noted(m, |edge| {
            Some((
                edge.source?.type_name().to_owned(),
                edge.target.type_name().to_owned(),
                edge.target.size(),
            ))
        });
        let arcs = objects
            .iter()
            .flat_map(|node| node.edges.iter().map(|edge| (node, &nodes[edge.2])).collect::<Vec<_>>());
        let mut written: Vec<_> =
            arcs.map(|(from, to)| (from.name.clone(), to.name.clone(), to.size)).collect();
        walked.sort_unstable();
        written.sort_unstable();
        assert!(walked == written);
    });
}

#[test]
fn only_what_retains_is_not_weak() {
    with_heap(serial().manual_finalizers(), |_, m| {
        let key = m.alloc(0_u8).unwrap();
        m.add_finalizer(key, |_, _| {});
        m.add_finalizer(hold(m, key), |_, _| {});
        let _roots = (
            m.pin(key),
            m.root(Weak::new(m, key).unwrap()),
            m.root(Weak::new(m, m.alloc(0_i8).unwrap()).unwrap()),
            m.root(Soft::new(m, m.alloc(0_u16).unwrap()).unwrap()),
            m.root(Ephemeron::new(m, key, m.alloc(0_u32).unwrap()).unwrap()),
        );
        let nodes = parse(&snapshot(m));
        let short = |node: &Node| node.name.rsplit("::").next().unwrap().to_owned();
        let mut edges = Vec::new();
        for node in nodes[2..].iter().filter(|node| node.name != "(root)") {
            let line = |(kind, name, to): &(_, _, usize)| {
                format!("{} {kind} {name} {}", short(node), short(&nodes[*to]))
            };
            edges.extend(node.edges.iter().map(line));
        }
        edges.sort_unstable();
        assert_eq!(
            edges,
            [
                "(pin) element 0 u8",
                "(unfinalized object) element 1 Holder",
                "(unfinalized object) weak object u8",
                "Ephemeron<u8, u32> weak key u8",
                "Ephemeron<u8, u32> weak value u32",
                "Holder property held u8",
                "Soft<u16> internal soft referent u16",
                "Weak<u8> weak referent u8",
                "u8 internal ephemeron value u32",
            ]
        );
    });
}

#[test]
fn names_stay_text_and_the_keys_are_in_the_order_that_devtools_reads() {
    const NAME: &str = "\"],\"nodes\":[1\\\n\u{0}</script>é";
    with_heap(serial(), |heap, m| {
        let descriptor = heap.as_raw().define(TypeDescriptor::record(NAME, 0).unwrap());
        // SAFETY: the heap owns the descriptor.
        unsafe { m.as_raw_mut().alloc_fixed(descriptor, 0) }.unwrap();
        let bytes = snapshot(m);
        assert_eq!(parse(&bytes)[3].name, NAME);
        let text = String::from_utf8(bytes).unwrap();
        let keys = ["snapshot", "nodes", "edges", "samples", "locations", "strings"];
        assert!(keys.map(|key| text.find(&format!("\"{key}\":")).unwrap()).is_sorted());
    });
}

#[test]
fn a_writer_that_fails_at_any_point_gives_its_error() {
    with_heap(serial(), |_, m| {
        let list = List::young(m, 20_000);
        let len = snapshot(m).len();
        for room in [0, len / 3, len * 4 / 5, len - 1] {
            let error = m.write_snapshot(io::Cursor::new(&mut vec![0; room][..])).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::WriteZero);
        }
        list.check(m);
    });
}
