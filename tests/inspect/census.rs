//! Counting by type.

use coppice_gc::CollectionKind::Full;
use coppice_gc::raw::TypeDescriptor;
use coppice_gc::{Ephemeron, Phantom, Soft, Weak};

use crate::common::*;
use crate::support::*;

#[test]
fn the_table_merges_equal_names_and_escapes_them() {
    with_heap(serial(), |heap, m| {
        assert_eq!(
            m.census().unwrap().to_string(),
            "objects  bytes  share  type\n      0      0         total"
        );
        let _list = List::young(m, 40_000);
        List::young(m, 100);
        for bytes in [8, 39_976] {
            let descriptor = heap.as_raw().define(TypeDescriptor::record("bad\r\n\u{7}name", bytes).unwrap());
            // SAFETY: the heap owns the descriptor.
            unsafe { m.as_raw_mut().alloc_fixed(descriptor, 0) }.unwrap();
        }
        let census = m.census().unwrap();
        assert_eq!(census.types[1].name, "bad\r\n\u{7}name");
        assert_eq!(
            census.to_string(),
            "objects    bytes  share  type
  40000   960000  96.0%  inspect::common::list::Cell
      2    40000   4.0%  bad\\r\\n\\u{7}name
  40002  1000000         total"
        );
    });
}

#[test]
fn it_counts_what_a_full_collection_keeps() {
    with_heap(serial().manual_finalizers(), |heap, m| {
        let (kept, lost) = (|| m.alloc(0_u64).unwrap(), || m.alloc(0_u32).unwrap());
        let key = kept();
        m.add_finalizer(hold(m, kept()), |_, _| {});
        let _roots = (
            m.root(hold(m, hold(m, key))),
            m.root(Soft::new(m, kept()).unwrap()),
            m.root(Weak::new(m, lost()).unwrap()),
            m.root(Phantom::new(m, lost()).unwrap()),
            m.root(Ephemeron::new(m, key, kept()).unwrap()),
            m.root(Ephemeron::new(m, lost(), lost()).unwrap()),
            m.weak_root(lost()),
        );
        let census = m.census().unwrap();
        let objects = |name| census.types.iter().find(|count| count.name == name).map(|count| count.objects);
        assert_eq!((objects("u64"), objects("u32")), (Some(4), None));
        m.collect(Full);
        assert_eq!((census.bytes, &census), (heap.stats().live, &m.census().unwrap()));
    });
}
