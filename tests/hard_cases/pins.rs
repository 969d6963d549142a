//! Pins, against every collection.

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::{Field, Gc, Trace};

use crate::common::*;
use crate::with_heap;

#[derive(Trace)]
struct Buffer {
    child: Field<Cell>,
    bytes: [u64; 4],
}

#[test]
fn case_14_no_collection_ignores_a_pin() {
    each_config(config().tenure_age(2), |config, _| {
        with_heap(config, |heap, m| {
            let old = m.root(m.alloc_array::<Field<Buffer>>(1).unwrap());
            m.collect(Full);
            let used = heap.stats().used;
            // Garbage below it, so that it would have somewhere to slide to.
            churn(m, 4 * REGION);
            let buffer = m.alloc(BufferInit { child: None, bytes: [1, 2, 3, 4] }).unwrap();
            old.get(m)[0].set(m, Some(buffer));
            let (root, pin, place) = (m.root(buffer), m.pin(buffer), Gc::to_raw(buffer));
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
            assert_eq!((heap.stats().used, heap.stats().live), (used, 24));
        });
    });
}
