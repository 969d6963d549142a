//! A splay tree of constant size whose nodes carry 31-node payloads and are replaced at random.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use coppice_gc::{Field, Gc, Mutator, Trace, Var};

use crate::runner::{Outcome, Runner, Size};
use crate::trees::{Node, small_bottom_up, small_check};

#[derive(Trace)]
struct SplayNode {
    left: Field<SplayNode>,
    right: Field<SplayNode>,
    payload: Field<Node>,
    key: i64,
}

type Link<'m> = Gc<'m, SplayNode>;

/// One of the two trees that a top-down splay sets aside: its head and its tail.
type Spine<'m> = Option<(Link<'m>, Link<'m>)>;

/// One step toward the `near` side, where the key is. `None` if there is nothing further that way.
#[inline(always)]
fn descend<'m>(
    m: &'m Mutator,
    top: &mut Link<'m>,
    spine: &mut Spine<'m>,
    beyond: impl Fn(i64) -> bool,
    near: impl Fn(&SplayNode) -> &Field<SplayNode>,
    far: impl Fn(&SplayNode) -> &Field<SplayNode>,
) -> Option<()> {
    let mut next = near(top).get(m)?;
    if beyond(next.key) {
        near(top).set(m, far(&next).get(m));
        far(&next).set(m, Some(*top));
        *top = next;
        next = near(top).get(m)?;
    }
    match spine {
        Some((_, tail)) => {
            near(tail).set(m, Some(*top));
            *tail = *top;
        }
        None => *spine = Some((*top, *top)),
    }
    *top = next;
    Some(())
}

fn splay<'m>(m: &'m Mutator, mut top: Link<'m>, key: i64) -> Link<'m> {
    let (mut smaller, mut larger) = (None, None);
    while key != top.key {
        let step = match key < top.key {
            true => {
                descend(m, &mut top, &mut larger, |other| key < other, |node| &node.left, |node| &node.right)
            }
            false => {
                descend(m, &mut top, &mut smaller, |other| key > other, |node| &node.right, |node| &node.left)
            }
        };
        if step.is_none() {
            break;
        }
    }
    if let Some((head, tail)) = smaller {
        tail.right.set(m, top.left.get(m));
        top.left.set(m, Some(head));
    }
    if let Some((head, tail)) = larger {
        tail.left.set(m, top.right.get(m));
        top.right.set(m, Some(head));
    }
    top
}

fn insert(r: &mut Runner, m: &Mutator, root: Var<'_, SplayNode>, slot: &AtomicI64) -> Outcome<()> {
    let key = r.next() as i64;
    slot.store(key, Relaxed);
    let payload = Some(small_bottom_up(m, 4, key as u64)?);
    let node = m.alloc(SplayNodeInit { left: None, right: None, payload, key })?;
    if let Some(top) = root.get(m).map(|top| splay(m, top, key)) {
        let (outer, inner, cut) = if key < top.key {
            (&node.left, &node.right, &top.left)
        } else {
            (&node.right, &node.left, &top.right)
        };
        outer.set(m, cut.get(m));
        inner.set(m, Some(top));
        cut.set(m, None);
    }
    root.set(m, Some(node));
    Ok(())
}

fn remove(r: &mut Runner, m: &Mutator, root: Var<'_, SplayNode>, key: i64) {
    let node = splay(m, root.get(m).unwrap(), key);
    let top = match node.left.get(m) {
        None => node.right.get(m).unwrap(),
        Some(left) => {
            let top = splay(m, left, node.key);
            top.right.set(m, node.right.get(m));
            top
        }
    };
    root.set(m, Some(top));
    r.fold(small_check(m, node.payload.get(m).unwrap()));
    r.fold(top.key as u64);
}

pub fn run(m: &mut Mutator, size: Size) -> Outcome<Runner> {
    let (nodes, operations) = (size.scaled(100_000, 10_000), size.scaled(400_000, 40_000));
    m.scope(|m, scope| {
        m.reserve(nodes * size_of::<i64>())?;
        let keys = scope.root(m.alloc_array::<AtomicI64>(nodes)?);
        let root = scope.var(m);
        let mut r = Runner::new(2);
        r.repeat(m, nodes, 100, |r, m, index| insert(r, m, root, &keys.get(m)[index]))?;
        r.repeat(m, operations, 100, |r, m, _| {
            let slot = &keys.get(m)[r.below(nodes)];
            remove(r, m, root, slot.load(Relaxed));
            insert(r, m, root, slot)
        })?;
        Ok(r)
    })
}
