//! Neither a `Gc` nor a reference into an object can be kept across a safepoint.

use coppice_gc::{CollectionKind, Field, Gc, Heap, Mutator, Mutex, Root};

macro_rules! across {
    ($($name:ident: |$m:ident| $safepoint:expr;)*) => {$(
        mod $name {
            use super::*;

            fn gc($m: &mut Mutator, root: Root<str>) {
                let gc = root.get($m);
                let _ = $safepoint;
                let _ = gc.len();
            }

            fn reference($m: &mut Mutator, root: Root<str>) {
                let reference = Gc::to_ref(root.get($m));
                let _ = $safepoint;
                let _ = reference.len();
            }
        }
    )*};
}

across! {
    safepoint: |m| m.safepoint();
    blocking: |m| m.blocking(|| ());
    collect: |m| m.collect(CollectionKind::Full);
    reserve: |m| m.reserve(1);
    retry: |m| m.retry(|_| Ok(()));
    lock: |m| drop(Mutex::new(()).lock(m));
    start_mark: |m| m.start_mark();
    idle: |m| m.idle(std::time::Instant::now());
    run_finalizers: |m| m.run_finalizers();
    scope: |m| m.scope(|_, _| ());
    raw: |m| m.as_raw_mut().safepoint();
}

fn gc_out_of_enter(heap: &Heap) {
    heap.enter(|m| m.alloc(0_u8).unwrap());
}

fn reference_out_of_enter(heap: &Heap) {
    heap.enter(|m| Gc::to_ref(m.alloc(0_u8).unwrap()));
}

fn gc_kept_between_retries(m: &mut Mutator) {
    let mut kept = None;
    let _ = m.retry(|m| Ok(kept = m.alloc(0_u8).ok()));
}

fn gc_from_a_field(m: &mut Mutator, root: Root<Field<u8>>) {
    let gc = root.get(m).get(m);
    m.safepoint();
    let _ = gc.is_some();
}

fn gc_in_an_initializer(m: &mut Mutator) {
    let init = [m.alloc(0_u8).ok()];
    m.safepoint();
    let _ = m.alloc(init);
}

fn safepoint_in_an_initializer(m: &mut Mutator) {
    let _ = m.alloc_array_from_fn(1, |_| Ok(m.collect(CollectionKind::Full)));
}

fn main() {}
