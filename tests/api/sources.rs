//! The raw API's safe methods cannot break a root source that keeps its own promises.

use std::cell::UnsafeCell;
use std::sync::Arc;

use coppice_gc::raw::{ObjectRef, RootSource, Slot, Tracer};
use coppice_gc::{CollectionKind, Gc};

use crate::support::{collect_every_way, heap};

struct Global(UnsafeCell<Option<ObjectRef>>);

// SAFETY: only one thread uses it, and only from inside the heap.
unsafe impl Sync for Global {}

// SAFETY: the slot holds a reference or null.
unsafe impl RootSource for Global {
    fn trace(&self, tracer: &mut Tracer<'_>) {
        // SAFETY: the slot lives as long as the source.
        tracer.visit(unsafe { Slot::from_ptr(self.0.get()) });
    }
}

/// Two sources share the slot, and one of them is added twice.
#[test]
fn a_slot_that_is_reported_twice_moves_once() {
    struct Again(Arc<Global>);

    // SAFETY: it reports what a valid source does.
    unsafe impl RootSource for Again {
        fn trace(&self, tracer: &mut Tracer<'_>) {
            self.0.trace(tracer);
        }
    }

    heap().enter(|m| {
        m.alloc_array::<u64>(10).unwrap();
        let _before = m.root(m.alloc_array::<u64>(20).unwrap());
        let global = Arc::new(Global(Some(Gc::to_raw(m.alloc_str("kept").unwrap())).into()));
        m.as_raw().add_root_source(global.clone());
        m.as_raw().add_root_source(global.clone());
        m.as_raw().add_root_source(Arc::new(Again(global.clone())));
        m.collect(CollectionKind::Full);
        collect_every_way(m);
        // SAFETY: the source has kept the reference valid.
        assert_eq!(&*unsafe { Gc::<str>::from_raw((*global.0.get()).unwrap()) }, "kept");
    });
}
