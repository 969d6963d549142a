//! What differs between platforms: mapping, scanning stacks and registers, and threads. `scripts/test-platforms` runs these
//! under emulators, and `scripts/test` runs them here.

#![cfg(test)]

mod mapping;
mod scanning;
mod threads;

use coppice_gc::raw::{ObjectRef, RawHeap, RawMutator, TypeDescriptor};
use coppice_gc::{CollectionKind, Config};

const MIB: usize = 1 << 20;

fn config() -> Config {
    Config::default().ignore_env()
}

/// Two references and a number.
fn node_type(heap: &RawHeap) -> &TypeDescriptor {
    heap.define(TypeDescriptor::record("Node", 24).unwrap().with_slots(&[8, 16]).unwrap())
}

fn node(m: &mut RawMutator, of: &TypeDescriptor, value: usize) -> ObjectRef {
    // SAFETY: the descriptor is the heap's, and has a number there.
    unsafe { m.alloc(of, 0).inspect(|node| node.as_ptr(24).cast::<usize>().write(value)).unwrap() }
}

/// # Safety
/// The node is valid.
unsafe fn value_of(node: ObjectRef) -> usize {
    // SAFETY: the caller's promise.
    unsafe { node.as_ptr(24).cast::<usize>().read() }
}

fn collect_every_way(m: &mut RawMutator) {
    use CollectionKind::{Full, Mark, Partial, Scavenge};
    [Scavenge, Mark, Partial, Full].into_iter().for_each(|kind| m.collect(kind));
}
