//! Short-lived trees beside one long-lived tree and a big array of numbers.
//!
//! A subtree of up to `SMALL` levels is handled between two safepoints, with bare `Gc`s. Above that, each
//! level roots its node and polls, as a runtime's function calls would.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use coppice_gc::{Field, Gc, Local, Mutator, Trace, Var};

use crate::runner::{Outcome, Runner, Size};

const SMALL: u32 = 9;
const TICK_DEPTH: u32 = 14;
const CHUNK: usize = 32768;

#[derive(Trace)]
pub struct Node {
    left: Field<Node>,
    right: Field<Node>,
    val: u64,
}

#[inline(always)]
fn leaf(m: &Mutator, val: u64) -> Outcome<Gc<'_, Node>> {
    m.alloc(NodeInit { left: None, right: None, val })
}

fn child_values(val: u64) -> (u64, u64) {
    (val.wrapping_mul(2), val.wrapping_mul(2) + 1)
}

fn weigh(val: u64, left: u64, right: u64) -> u64 {
    val.wrapping_add(left.wrapping_mul(3)).wrapping_add(right.wrapping_mul(5))
}

// Each recursion tests for a leaf inline, so that a leaf costs no call. The other collectors' programs do too.

#[inline(always)]
pub fn small_bottom_up(m: &Mutator, depth: u32, val: u64) -> Outcome<Gc<'_, Node>> {
    if depth == 0 { leaf(m, val) } else { branch(m, depth, val) }
}

fn branch(m: &Mutator, depth: u32, val: u64) -> Outcome<Gc<'_, Node>> {
    let (left, right) = child_values(val);
    let (left, right) = (small_bottom_up(m, depth - 1, left)?, small_bottom_up(m, depth - 1, right)?);
    m.alloc(NodeInit { left: Some(left), right: Some(right), val })
}

#[inline(always)]
fn add_children<'m>(m: &'m Mutator, node: Gc<'_, Node>) -> Outcome<[Gc<'m, Node>; 2]> {
    let (left, right) = child_values(node.val);
    let (left, right) = (leaf(m, left)?, leaf(m, right)?);
    node.left.set(m, Some(left));
    node.right.set(m, Some(right));
    Ok([left, right])
}

/// `depth` is at least 1.
fn small_populate(m: &Mutator, node: Gc<'_, Node>, depth: u32) -> Outcome<()> {
    let [left, right] = add_children(m, node)?;
    if depth > 1 {
        small_populate(m, left, depth - 1)?;
        small_populate(m, right, depth - 1)?;
    }
    Ok(())
}

#[inline(always)]
pub fn small_check(m: &Mutator, node: Gc<'_, Node>) -> u64 {
    node.left.get(m).map_or(node.val, |left| check_branch(m, node, left))
}

fn check_branch(m: &Mutator, node: Gc<'_, Node>, left: Gc<'_, Node>) -> u64 {
    weigh(node.val, small_check(m, left), small_check(m, node.right.get(m).unwrap()))
}

fn poll(r: &mut Runner, m: &mut Mutator, depth: u32) {
    if depth == TICK_DEPTH { r.tick(m) } else { m.safepoint() }
}

fn bottom_up<'m>(r: &mut Runner, m: &'m mut Mutator, depth: u32, val: u64) -> Outcome<Gc<'m, Node>> {
    if depth <= SMALL {
        return small_bottom_up(m, depth, val);
    }
    poll(r, m, depth);
    m.scope(|m, scope| {
        let (left, right) = child_values(val);
        let left = scope.root(bottom_up(r, m, depth - 1, left)?);
        let right = scope.root(bottom_up(r, m, depth - 1, right)?);
        m.alloc(NodeInit { left: Some(left.get(m)), right: Some(right.get(m)), val })
    })
}

fn populate(r: &mut Runner, m: &mut Mutator, node: Local<'_, Node>, depth: u32) -> Outcome<()> {
    if depth <= SMALL {
        return small_populate(m, node.get(m), depth);
    }
    poll(r, m, depth);
    m.scope(|m, scope| {
        let [left, right] = add_children(m, node.get(m))?.map(|child| scope.root(child));
        populate(r, m, left, depth - 1)?;
        populate(r, m, right, depth - 1)
    })
}

fn top_down<'m>(r: &mut Runner, m: &'m mut Mutator, depth: u32, val: u64) -> Outcome<Gc<'m, Node>> {
    m.scope(|m, scope| {
        let node = scope.root(leaf(m, val)?);
        populate(r, m, node, depth)?;
        Ok(node.get(m))
    })
}

fn check(r: &mut Runner, m: &mut Mutator, node: Local<'_, Node>, depth: u32) -> u64 {
    if depth <= SMALL {
        return small_check(m, node.get(m));
    }
    poll(r, m, depth);
    m.scope(|m, scope| {
        let parent = node.get(m);
        let [left, right] = [&parent.left, &parent.right].map(|child| scope.root(child.get(m).unwrap()));
        weigh(parent.val, check(r, m, left, depth - 1), check(r, m, right, depth - 1))
    })
}

fn temporary_trees(r: &mut Runner, m: &mut Mutator, sink: Var<'_, Node>, depth: u32) -> Outcome<()> {
    for build in [top_down, bottom_up] {
        m.scope(|m, scope| {
            let val = r.next();
            let tree = scope.root(build(r, m, depth, val)?);
            sink.set(m, Some(tree.get(m)));
            let sum = check(r, m, tree, depth);
            r.fold(sum);
            sink.set(m, None);
            Ok(())
        })?;
    }
    Ok(())
}

pub fn run(m: &mut Mutator, thread: usize, size: Size) -> Outcome<Runner> {
    let (long, len, max, work) = size.pick((20, 1 << 22, 18, 22), (16, 1 << 18, 16, 18));
    m.scope(|m, scope| {
        m.reserve(len * size_of::<u64>())?;
        let numbers = scope.root(m.alloc_array::<AtomicU64>(len)?);
        let sink = scope.var(m);
        let mut r = Runner::new(100 + thread as u64);
        r.repeat(m, len / CHUNK, 1, |r, m, chunk| {
            numbers.get(m)[chunk * CHUNK..][..CHUNK]
                .iter()
                .for_each(|number| number.store(r.next(), Relaxed));
            Ok(())
        })?;
        let val = r.next();
        let long_lived = scope.root(top_down(&mut r, m, long, val)?);
        for depth in (4..=max).step_by(2) {
            let batch = 1 << TICK_DEPTH.saturating_sub(depth);
            r.repeat(m, 1 << (work - depth), batch, |r, m, _| temporary_trees(r, m, sink, depth))?;
        }
        let sum = check(&mut r, m, long_lived, long);
        r.fold(sum);
        r.repeat(m, len / CHUNK, 1, |r, m, chunk| {
            numbers.get(m)[chunk * CHUNK..][..CHUNK].iter().for_each(|number| r.fold(number.load(Relaxed)));
            Ok(())
        })?;
        Ok(r)
    })
}
