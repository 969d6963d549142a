//! The binary tree that the benchmarks trace.

use coppice_gc::{Field, Gc, Mutator, Trace};

#[derive(Trace)]
pub struct Node {
    pub left: Field<Node>,
    pub right: Field<Node>,
    pub val: u64,
}

/// A tree of `2^(depth + 1) - 1` nodes, with no safepoint.
pub fn build(m: &Mutator, depth: u32) -> Gc<'_, Node> {
    let child = || depth.checked_sub(1).map(|depth| build(m, depth));
    m.alloc(NodeInit { left: child(), right: child(), val: depth.into() }).unwrap()
}
