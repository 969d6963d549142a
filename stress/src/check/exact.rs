//! After full collections, the heap holds what is alive and nothing else, and its counters say so.

use std::collections::{BTreeSet, HashMap, HashSet};

use coppice_gc::CollectionKind;
use coppice_gc::inspect::{Visit, WalkOptions};
use coppice_gc::raw::{ObjectRef, RawMutator};
use coppice_gc::stats::{CollectionStats, HeapStats};

use super::{Checker, Survey};
use crate::heap::{Cx, Hold};
use crate::id::{Id, Kind};
use crate::model::{Reach, Shadow};

/// Every object that a walk reaches, with its size, and whether it is part of a weak map.
type Walked = HashMap<ObjectRef, (usize, bool)>;

fn last(stats: &HeapStats) -> &CollectionStats {
    stats.last.as_ref().expect("a collection has run")
}

impl Checker<'_> {
    fn drain_queues(&mut self, cx: Cx<'_>) -> usize {
        let queues = self.stage.queues.iter().map(|queue| queue.get(cx));
        queues
            .flat_map(|queue| std::iter::from_fn(move || queue.poll()))
            .map(|id| self.model.poll(id))
            .count()
    }

    /// Collects until a full collection, straight after another, leaves nothing to finalize, poll or unlink.
    pub(super) fn settle(&mut self, m: &mut RawMutator) -> HeapStats {
        let mut previous = None;
        // Each turn but the last few uses up a finalizer or a reference.
        for _ in 0..100 + self.model.unfinalized.len() + self.model.unpolled.len() {
            m.collect(CollectionKind::Full);
            let asked = last(&self.stage.heap.stats()).id;
            m.run_finalizers();
            let (polled, stats) = (self.drain_queues(Cx::new(m)), self.stage.heap.stats());
            let (full, found) = (last(&stats), &last(&stats).references);
            // An entry that has just left its map was marked, and keeps its bytes until the next collection.
            let quiet = polled == 0 && found.unfinalized_enqueued == 0 && found.ephemeron_stats.cleared == 0;
            if quiet && full.kind == CollectionKind::Full && previous == Some(full.id.wrapping_sub(1)) {
                return stats;
            }
            // A collection that a finalizer brings on may leave more of them for the next turn to run.
            previous = Some(full.id).filter(|&id| id == asked && full.kind == CollectionKind::Full);
            self.stage.progress.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        }
        panic!("full collections keep finding work");
    }

    /// False if the background thread began a collection meanwhile, as it may in an idle heap.
    pub(super) fn check_exactly(
        &mut self,
        m: &mut RawMutator,
        settled: &HeapStats,
        survey: &Survey,
        resurrected: &[Hold],
    ) -> bool {
        let mut walked = Walked::new();
        let walk = m.walk(WalkOptions::default(), |edge| {
            let of_map =
                matches!(edge.target.type_name(), "Ephemeron" | "[WeakMap bucket]" | "[WeakMap segment]");
            walked.insert(edge.target.to_raw(), (edge.target.size(), of_map));
            Visit::Follow
        });
        let census = walk.and_then(|()| m.census()).expect("no fault is injected now");
        let synchronizers: BTreeSet<_> = Cx::new(m).synchronizers().into_iter().collect();
        let (symbols, now) = (self.stage.symbols.len(), self.stage.heap.stats());
        if last(&now).id != last(settled).id {
            return false;
        }

        let mut live = HashSet::new();
        self.model.reach(self.strong_roots().chain(resurrected).map(|hold| hold.id), Reach::Soft, &mut live);
        self.check_the_dead_are_gone(survey, &live);
        let shadows: Vec<_> = live.iter().map(|&id| (id, self.model.shadow(id))).collect();
        let expected: BTreeSet<_> =
            shadows.iter().filter(|(_, shadow)| shadow.synchronizer).map(|&(id, _)| id).collect();
        assert_eq!(synchronizers, expected, "the synchronizers");
        let held: HashSet<_> = self.roots.iter().flat_map(|it| &it.symbols).map(|(text, _)| text).collect();
        assert_eq!(symbols, held.len(), "the interned strings");
        let owners = shadows.iter().filter(|(id, _)| id.kind() == Kind::Owner);
        assert_eq!(now.external, owners.map(|(_, shadow)| shadow.len).sum::<usize>(), "the external bytes");

        let bytes: usize = walked.values().map(|&(size, _)| size).sum();
        assert_eq!((census.objects, census.bytes), (walked.len(), bytes), "the census, against the walk");
        check_walk(survey, &walked);
        self.check_spaces(&now, &walked);

        m.collect(CollectionKind::Full);
        let stats = self.stage.heap.stats();
        // A soft reference may have grown too old just now.
        if last(&stats).id == last(&now).id + 1 && last(&stats).references.soft_reference_stats.cleared == 0 {
            self.check_counters(last(&stats), &shadows, bytes);
        }
        true
    }

    fn check_the_dead_are_gone(&self, survey: &Survey, live: &HashSet<Id>) {
        let model = &*self.model;
        let phantoms = live.iter().filter(|id| id.kind() == Kind::Phantom);
        let dead = |ids: &mut dyn Iterator<Item = &Id>| ids.copied().find(|id| !live.contains(id));
        assert_eq!(dead(&mut survey.objects.keys()), None, "a dead object can still be reached");
        assert_eq!(
            dead(&mut phantoms.flat_map(|&id| &model.shadow(id).referent)),
            None,
            "a phantom is not cleared"
        );
        assert_eq!(dead(&mut model.unfinalized.keys()), None, "a dead object has not been finalized");
        assert_eq!(dead(&mut model.undropped.keys()), None, "a dead object has not been dropped");
        assert!(model.owed.is_empty(), "{:?} were cleared, and never queued", model.owed);
    }

    /// Every byte of the regions in use is accounted for. Each has a live object, unless it lies between packed ones.
    fn check_spaces(&self, stats: &HeapStats, walked: &Walked) {
        let size = self.stage.plan.region_size;
        // Of the large objects that start a region, as those with regions of their own do.
        let (mut large, mut rounding) = (0, 0);
        let (mut occupied, mut bytes, mut medium) = (HashSet::new(), 0, false);
        for (&object, &(hashed, _)) in walked {
            // SAFETY: no collection has run since the walk.
            let (start, unhashed) = (object.to_word(), unsafe { crate::heap::size_of_object(object) });
            // A hash word does not make an object large.
            if unhashed > size / 2 && start.is_multiple_of(size) {
                (large, rounding) = (
                    large + unhashed.next_multiple_of(size),
                    rounding + unhashed.next_multiple_of(size) - unhashed,
                );
            }
            occupied.extend(start / size..(start + hashed).div_ceil(size));
            (bytes, medium) = (bytes + hashed, medium || hashed > size / 16);
        }
        assert!(
            stats.spaces.nursery == 0 && stats.spaces.large <= large,
            "{:?}, not {large} large",
            stats.spaces
        );
        let occupied = occupied.len() * size;
        assert!(
            stats.used == occupied || (medium && stats.used > occupied),
            "{} used, not {occupied}",
            stats.used
        );
        let (counted, free) = (stats.free_list_bytes + stats.dark_matter, stats.used - bytes);
        let most = if stats.spaces.large == large { free - rounding } else { free };
        assert!(
            (free.saturating_sub(rounding)..=most).contains(&counted),
            "{counted} bytes are in holes, of {free} free"
        );
    }

    /// `full` collected a heap that held the `live` objects, of these `bytes`, and no others.
    fn check_counters(&self, full: &CollectionStats, live: &[(Id, &Shadow)], bytes: usize) {
        // Two workers that race to mark an object both count it.
        assert!(
            full.live == bytes || (full.workers > 1 && full.live > bytes),
            "{} of {bytes} bytes",
            full.live
        );
        let count = |wanted: &dyn Fn(Kind, &Shadow) -> bool| {
            live.iter().filter(|(id, shadow)| wanted(id.kind(), shadow)).count() as u64
        };
        let uncleared = |wanted| count(&|kind, shadow| kind == wanted && shadow.referent.is_some());
        let maps = live.iter().filter(|(id, _)| id.kind() == Kind::Map);
        let entries = maps.flat_map(|&(id, _)| self.model.entries(id)).count() as u64;
        let counted = &full.references;
        for (what, found, expected) in [
            ("weak references", counted.weak_reference_stats.candidates, uncleared(Kind::Weak)),
            ("soft references", counted.soft_reference_stats.candidates, uncleared(Kind::Soft)),
            ("phantom references", counted.phantom_reference_stats.candidates, uncleared(Kind::Phantom)),
            ("ephemerons", counted.ephemeron_stats.candidates, uncleared(Kind::Ephemeron) + entries),
            (
                "finalizers",
                counted.unfinalized_candidates,
                self.model.unfinalized.values().sum::<usize>() as u64,
            ),
            ("monitors", counted.monitor_reference_candidates, count(&|_, shadow| shadow.monitor)),
            ("synchronizers", counted.ownable_synchronizer_total_survived, count(&|_, it| it.synchronizer)),
        ] {
            assert_eq!(found, expected, "the count of {what}");
        }
    }
}

/// The walk finds what the survey did, the parts of weak maps, and each vector's array.
fn check_walk(survey: &Survey, walked: &Walked) {
    let known: HashSet<_> = survey.objects.values().chain(&survey.others).collect();
    assert_eq!(known.iter().find(|object| !walked.contains_key(object)), None, "the walk missed an object");
    let unknown = walked.iter().filter(|&(object, &(_, of_map))| !of_map && !known.contains(object)).count();
    let vectors = survey.objects.keys().filter(|id| id.kind() == Kind::Vector).count();
    assert_eq!(unknown, vectors, "the walk found objects that the model does not have");
}
