//! Every way in which a collection can find an object dead.

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::raw::ObjectRef;
use coppice_gc::stats::ReferenceStats;
use coppice_gc::{Gc, Heap, Mutator, Root, Untyped};

use crate::common::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Scavenge,
    /// A scavenge, of objects born while a mark runs.
    ScavengeInMark,
    Partial,
    PartialInMark,
    Mark,
    /// A mark, of objects that were promoted in place.
    Promoted,
    /// A mark that clears in slices, with other pauses in between.
    SlowMark,
    FullOfYoung,
    FullOfOld,
    /// A full collection that overtakes a mark which is still tracing.
    FullInMark,
    /// One that overtakes a mark which has begun to clear.
    FullInSlowMark,
}

pub struct Lab<'h> {
    pub heap: &'h Heap,
    pub way: Way,
    clearing: Option<Clearing>,
}

/// Runs `test` in each way, with 1 and 4 workers. It builds under half a region of objects with no
/// safepoint, calls `settle`, lets some die, and calls `collect`. Finalizers run only on request.
pub fn each_way(test: impl Fn(&mut Lab<'_>, &mut Mutator)) {
    use Way::*;
    let quick = [Scavenge, ScavengeInMark, Partial, PartialInMark, Mark, FullOfYoung, FullOfOld, FullInMark];
    let runs = quick.into_iter().flat_map(|way| [(way, 1), (way, 4)]);
    for (way, threads) in runs.chain([(Promoted, 1), (SlowMark, 1), (FullInSlowMark, 4)]) {
        println!("{way:?} with {threads} workers");
        let config = serial().threads(threads).tenure_age(14).manual_finalizers();
        let config = if quick.contains(&way) { config } else { config.pause_target(SHORTEST_PAUSE) };
        with_heap(config, |heap, m| {
            if way == ScavengeInMark {
                m.start_mark();
            }
            test(&mut Lab { heap, way, clearing: None }, m);
            // The verifier sees whatever the test has left behind.
            KINDS.into_iter().for_each(|kind| m.collect(kind));
        });
    }
}

impl Lab<'_> {
    pub fn is_scavenge(&self) -> bool {
        matches!(self.way, Way::Scavenge | Way::ScavengeInMark)
    }

    /// Whether `collect` moves every small object that it can.
    pub fn evacuates(&self) -> bool {
        self.is_scavenge() || matches!(self.way, Way::Partial | Way::PartialInMark)
    }

    /// Puts the objects where this way collects them.
    pub fn settle(&mut self, m: &mut Mutator) {
        match self.way {
            Way::Scavenge | Way::ScavengeInMark | Way::FullOfYoung => {}
            Way::Mark | Way::FullOfOld | Way::FullInMark => m.collect(Full),
            Way::Partial | Way::PartialInMark => {
                m.collect(Full);
                m.collect(Mark);
            }
            Way::Promoted => {
                let _too_much_to_copy = List::young(m, 100_000);
                m.start_mark();
                assert_ne!(last(self.heap).scavenger.promoted_in_place_bytes, 0);
                assert_eq!(last(self.heap).references, ReferenceStats::default());
                finish_cycle(m);
            }
            Way::SlowMark | Way::FullInSlowMark => {
                self.clearing = Some(Clearing::new(m));
                m.collect(Full);
            }
        }
    }

    /// Returns the counters of the pause that found the dead.
    pub fn collect(&mut self, m: &mut Mutator) -> ReferenceStats {
        let ballast = self.clearing.take().map(|clearing| clearing.begin(m));
        match self.way {
            Way::Scavenge | Way::ScavengeInMark => m.collect(Scavenge),
            Way::Partial => m.collect(Partial),
            Way::PartialInMark => {
                m.start_mark();
                m.collect(Partial);
            }
            Way::Mark | Way::Promoted => m.collect(Mark),
            Way::SlowMark => {
                assert!(last(self.heap).overran);
                while self.heap.stats().marking {
                    m.collect(Scavenge);
                    m.collect(Partial);
                    let id = last(self.heap).id;
                    while last(self.heap).id == id {
                        step(m);
                    }
                }
            }
            Way::FullOfYoung | Way::FullOfOld | Way::FullInSlowMark => m.collect(Full),
            Way::FullInMark => {
                m.start_mark();
                m.collect(Full);
            }
        }
        let pause = last(self.heap);
        assert_eq!(self.heap.stats().marking, matches!(self.way, Way::ScavengeInMark | Way::PartialInMark));
        assert_eq!(pause.old_regions != 0, matches!(self.way, Way::Partial | Way::PartialInMark));
        finish_cycle(m);
        let (mut stats, extra) = (pause.references, ballast.map_or(0, |_| Clearing::COUNT as u64));
        stats.weak_reference_stats.candidates -= extra;
        stats.weak_reference_stats.cleared -= extra;
        stats
    }
}

pub fn address<T: ?Sized>(object: Gc<'_, T>) -> usize {
    Gc::to_raw(object).to_word()
}

/// # Safety
/// The object is valid.
pub unsafe fn root_raw(m: &Mutator, object: ObjectRef) -> Root<Untyped> {
    // SAFETY: the caller's promise.
    m.root(unsafe { Gc::from_raw(object) })
}

pub fn raw<T: ?Sized>(m: &Mutator, root: &Root<T>) -> ObjectRef {
    Gc::to_raw(root.get(m))
}

pub fn number(m: &Mutator, value: u64) -> Root<u64> {
    m.root(m.alloc(value).unwrap())
}
