//! A graph whose every edge follows from a formula.

use std::collections::HashSet;

use coppice_gc::{AllocError, Field, Gc, Mutator, Root, Trace};

#[derive(Trace)]
struct Node {
    number: usize,
    edges: [Field<Node>; 2],
    padding: [u64; 4],
}

/// A heap-shaped tree, whose nodes also refer to scattered others.
pub struct Graph {
    nodes: Root<[Field<Node>]>,
    len: usize,
}

fn targets(number: usize) -> [usize; 2] {
    [number / 2, number * 7919 % (number / 3 + 1)]
}

impl Graph {
    pub fn empty(m: &Mutator, capacity: usize) -> Self {
        Self { nodes: m.root(m.alloc_array(capacity).unwrap()), len: 0 }
    }

    /// Full, and young but for the table.
    pub fn new(m: &Mutator, len: usize) -> Self {
        let mut graph = Self::empty(m, len);
        (0..len).for_each(|_| graph.push(m).unwrap());
        graph
    }

    pub fn push(&mut self, m: &Mutator) -> Result<(), AllocError> {
        self.renew(m, self.len)?;
        self.len += 1;
        Ok(())
    }

    /// Puts a new node in the table. Other nodes keep referring to the one that was there.
    pub fn renew(&self, m: &Mutator, number: usize) -> Result<(), AllocError> {
        let nodes = self.nodes.get(m);
        let edges = targets(number).map(|target| nodes[target].get(m).filter(|_| number != 0));
        nodes[number].set(m, Some(m.alloc(NodeInit { number, edges, padding: [number as u64; 4] })?));
        Ok(())
    }

    /// Drops three in four of the later nodes, which nothing else refers to.
    pub fn thin(&self, m: &Mutator) {
        (0..self.len)
            .filter(|&number| self.is_thinned(number))
            .for_each(|it| self.nodes.get(m)[it].set(m, None));
    }

    fn is_thinned(&self, number: usize) -> bool {
        number > self.len / 2 && !number.is_multiple_of(4)
    }

    #[track_caller]
    pub fn check(&self, m: &Mutator) {
        let nodes = self.nodes.get(m);
        let listed = (0..self.len).map(|number| (number, nodes[number].get(m)));
        let mut stack: Vec<_> =
            listed.filter(|&(number, node)| node.is_some() || !self.is_thinned(number)).collect();
        let mut seen = HashSet::new();
        while let Some((number, node)) = stack.pop() {
            let node = node.unwrap_or_else(|| panic!("node {number} is lost"));
            assert_eq!((node.number, node.padding), (number, [number as u64; 4]));
            if number != 0 && seen.insert(Gc::to_raw(node)) {
                stack.extend(targets(number).into_iter().zip(node.edges.iter().map(|edge| edge.get(m))));
            }
        }
    }
}
