//! Operations that collect, steer the collector or look at the heap.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use coppice_gc::CollectionKind;
use coppice_gc::hooks::Fault;
use coppice_gc::inspect::{Visit, WalkOptions};
use coppice_gc::raw::RawMutator;

use super::Actor;
use crate::heap::{Cx, WeakHold};
use crate::plan::scaled;

impl Actor<'_> {
    fn collect(&mut self, m: &mut RawMutator, kind: CollectionKind, fuel: usize) {
        let count = |stats: coppice_gc::stats::HeapStats| stats.last.map(|last| last.id);
        let before = count(self.stage.heap.stats());
        self.spend(fuel);
        m.collect(kind);
        assert!(count(self.stage.heap.stats()) > before, "a {kind:?} was asked for, and nothing ran");
    }

    pub(super) fn scavenge(&mut self, m: &mut RawMutator) {
        self.collect(m, CollectionKind::Scavenge, 10);
    }

    pub(super) fn collect_partially(&mut self, m: &mut RawMutator) {
        self.collect(m, CollectionKind::Partial, 10);
    }

    pub(super) fn mark(&mut self, m: &mut RawMutator) {
        self.collect(m, CollectionKind::Mark, 50);
    }

    pub(super) fn collect_fully(&mut self, m: &mut RawMutator) {
        self.collect(m, CollectionKind::Full, 50);
    }

    pub(super) fn start_mark(&mut self, m: &mut RawMutator) {
        self.spend(10);
        m.start_mark();
    }

    pub(super) fn idle(&mut self, m: &mut RawMutator) {
        let deadline = Instant::now() + Duration::from_micros(scaled(&mut self.rng, 1000) as u64);
        if self.rng.bool() {
            m.idle(deadline)
        } else {
            m.blocking(|| self.stage.heap.idle(deadline))
        };
    }

    pub(super) fn change_soft_limit(&mut self, _: &mut RawMutator) {
        self.stage.heap.set_soft_max_heap(self.rng.usize(..2 * self.stage.plan.max_heap));
        let stats = self.stage.heap.stats();
        assert!(stats.used <= stats.limit, "{} bytes are in use", stats.used);
    }

    /// Halts the heap in whatever state it is in.
    pub(super) fn inspect(&mut self, m: &mut RawMutator) {
        self.spend(100);
        let inspected = match self.rng.u8(..8) {
            0 => m.write_snapshot(io::sink()),
            1 | 2 => m.census().map(|census| assert!(census.objects > self.stage.plan.mutators)),
            3 | 4 => {
                let table = WeakHold::new(self.table(Cx::new(m)));
                m.why_alive(&table.root).map(|chain| assert!(chain.is_some(), "nothing holds {:?}", table.id))
            }
            _ => self.walk(m),
        };
        if let Err(error) = inspected {
            assert_ne!(self.stage.hooks.failures(Fault::Map), 0, "an inspection failed: {error}");
        }
    }

    fn walk(&mut self, m: &mut RawMutator) -> io::Result<()> {
        let mut reached = HashSet::new();
        m.walk(WalkOptions::default().queue_slots(scaled(&mut self.rng, 1000)), |edge| {
            let object = edge.target.to_raw();
            assert_eq!(edge.seen, !reached.insert(object), "whether {object:?} was seen");
            Visit::Follow
        })?;
        // No safepoint has come since the walk, so the addresses still hold.
        let cx = Cx::new(m);
        for _ in 0..100 {
            let object = self.pick(cx);
            // Other threads may have made objects since.
            assert!(
                !self.owns(object.id) || reached.contains(&object.raw()),
                "the walk missed {:?}",
                object.id
            );
        }
        Ok(())
    }
}
