//! Pins, against every collection.

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::{Field, Gc, Mutator, Trace};

use crate::common::*;
use crate::{in_default_heaps, with_heap};

#[derive(Trace)]
struct Buffer {
    child: Field<Cell>,
    bytes: [u64; 4],
}

fn pin_through_every_collection(m: &mut Mutator) {
    let old = m.root(m.alloc_array::<Field<Buffer>>(1).unwrap());
    m.collect(Full);
    // Garbage below it, so that it would have somewhere to slide to.
    churn(m, 4 * REGION);
    let buffer = m.alloc(BufferInit { child: None, bytes: [1, 2, 3, 4] }).unwrap();
    old.get(m)[0].set(m, Some(buffer));
    let (root, weak, pin, place) = (m.root(buffer), m.weak_root(buffer), m.pin(buffer), Gc::to_raw(buffer));
    for kind in [Scavenge, Partial, Scavenge, Scavenge, Mark, Partial, Full, Mark, Partial] {
        root.get(m).child.set(m, Some(List::young(m, 10).head.get(m)));
        m.collect(kind);
        let buffer = root.get(m);
        assert_eq!([buffer, old.get(m)[0].get(m).unwrap()].map(Gc::to_raw), [place; 2]);
        assert_eq!(buffer.bytes, [1, 2, 3, 4]);
        List::check_from(m, buffer.child.get(m), 10);
    }
    old.get(m)[0].set(m, None);
    drop((root, pin));
    m.collect(Full);
    assert!(weak.is_cleared());
}

#[test]
fn case_14_no_collection_ignores_a_pin() {
    each_config(config().tenure_age(2), |config, _| {
        with_heap(config, |heap, m| {
            pin_through_every_collection(m);
            // Only the old array is left.
            assert_eq!((heap.stats().used, heap.stats().live), (REGION, 24));
        });
    });
    in_default_heaps(|_, m| pin_through_every_collection(m));
}
