//! An allocation that is abandoned halfway leaves a heap that can be walked.

use coppice_gc::{AllocError, CollectionKind, Heap};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata, Subscriber};

use crate::support::{
    Drops, LARGE, OwnerInit, assert_panics, before_each_collection, collect_every_way, config, text,
};

#[test]
fn panic_or_error_in_alloc_array_from_fn() {
    for (len, stop) in [(1, 0), (10, 5), (LARGE, 0), (LARGE, LARGE - 1)] {
        let (drops, mut made) = (Drops::default(), 0);
        before_each_collection(|m| {
            let name = text(m, "young");
            let build = |fail: fn() -> AllocError| {
                m.alloc_array_from_fn(len, |index| {
                    if index == stop { Err(fail()) } else { Ok(OwnerInit { name, token: drops.token() }) }
                })
            };
            assert_panics("thrown", || build(|| panic!("thrown")));
            assert_eq!(build(|| AllocError::TooLarge).unwrap_err(), AllocError::TooLarge);
            made += 2 * stop;
            assert_eq!(drops.count(), made);
        });
        assert_eq!(drops.count(), made);
    }
}

#[test]
fn panic_in_a_plain_initializer() {
    for len in [1, 10, LARGE] {
        before_each_collection(|m| {
            assert_panics("thrown", || m.alloc_array_with::<u64>(len, |_| panic!("thrown")));
            assert_panics("thrown", || m.alloc_array_from_fn::<u8>(len * 7, |_| panic!("thrown")));
        });
    }
}

/// An allocation helps with a running mark, and so calls the subscriber before its object has a header.
#[test]
fn panic_in_a_tracing_subscriber_during_an_allocation() {
    struct Panicking(LevelFilter);
    impl Subscriber for Panicking {
        fn max_level_hint(&self) -> Option<LevelFilter> {
            Some(self.0)
        }
        fn enabled(&self, _: &Metadata<'_>) -> bool {
            true
        }
        fn new_span(&self, _: &Attributes<'_>) -> Id {
            panic!("thrown")
        }
        fn record(&self, _: &Id, _: &Record<'_>) {}
        fn record_follows_from(&self, _: &Id, _: &Id) {}
        fn event(&self, _: &Event<'_>) {}
        fn enter(&self, _: &Id) {}
        fn exit(&self, _: &Id) {}
    }

    // With only one subscriber about, `tracing` lets another test's thread disable a span for all threads.
    let _second = Dispatch::new(Panicking(LevelFilter::OFF));
    for len in [100, LARGE] {
        Heap::new(config().concurrent(false)).unwrap().enter(|m| {
            let live = m.alloc_array_from_fn(50_000, |index| m.alloc(index).map(Some));
            let _live = m.root(live.unwrap());
            m.collect(CollectionKind::Mark);
            m.start_mark();
            assert_panics("thrown", || {
                tracing::subscriber::with_default(Panicking(LevelFilter::TRACE), || {
                    while m.alloc_filled(len, 1_u64).is_ok() {}
                })
            });
            collect_every_way(m);
        });
    }
}
