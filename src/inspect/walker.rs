//! The reference-chain walker: every edge once, as far as its callback leads it.

use std::io;
use std::ops::ControlFlow::{self, Break, Continue};

use super::Edge;
use super::frontier::{DEFAULT_SLOTS, Frontier};
use super::scanner::Scanner;
use crate::collect::Halt;
use crate::object::ObjectRef;

/// What a walk's callback makes of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Visit {
    /// Report the target's own edges later, unless it has been [seen](Edge::seen).
    Follow,
    /// Do not go this way. Another edge may still lead to the target.
    Skip,
    /// End the walk now.
    Stop,
}

/// The settings of one walk.
#[derive(Clone, Debug)]
#[must_use]
pub struct WalkOptions {
    queue_slots: usize,
}

impl Default for WalkOptions {
    fn default() -> Self {
        Self { queue_slots: DEFAULT_SLOTS }
    }
}

impl WalkOptions {
    /// Sets how many objects can wait in the queue, at 8 bytes each. The default is 65,536.
    ///
    /// The rest wait in a bitmap, so any size, even zero, gives the same edges in linear time.
    pub fn queue_slots(mut self, slots: usize) -> Self {
        self.queue_slots = slots;
        self
    }
}

/// Walks from `start`, or else from every root.
pub(crate) fn walk(
    halt: &Halt<'_>,
    start: Option<ObjectRef>,
    options: &WalkOptions,
    callback: &mut dyn FnMut(&Edge<'_>) -> Visit,
) -> io::Result<()> {
    let mut walker =
        Walker { frontier: Frontier::new(&halt.gc.space.memory, options.queue_slots)?, callback };
    let _ = walker.run(halt, start);
    Ok(())
}

struct Walker<'a> {
    frontier: Frontier,
    callback: &'a mut dyn FnMut(&Edge<'_>) -> Visit,
}

impl Walker<'_> {
    fn run(&mut self, halt: &Halt<'_>, start: Option<ObjectRef>) -> ControlFlow<()> {
        match start {
            Some(object) => self.frontier.push(object),
            None => halt.roots().iter().flat_map(Edge::of_roots).try_for_each(|edge| self.report(edge))?,
        }
        let mut scanner = Scanner::new(halt);
        while let Some(object) = self.frontier.pop() {
            scanner.scan(object, |edge: Edge<'_>| self.report(edge))?;
        }
        Continue(())
    }

    fn report(&mut self, mut edge: Edge<'_>) -> ControlFlow<()> {
        let target = edge.target.to_raw();
        edge.seen = self.frontier.seen.contains(target);
        match (self.callback)(&edge) {
            Visit::Follow if !edge.seen => self.frontier.push(target),
            Visit::Follow | Visit::Skip => {}
            Visit::Stop => return Break(()),
        }
        Continue(())
    }
}
