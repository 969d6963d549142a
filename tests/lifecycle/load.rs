//! Everything at once, on several threads, against a model and the counters' inequalities.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use coppice_gc::CollectionKind::Full;
use coppice_gc::stats::ReferenceStats;
use coppice_gc::{
    Config, Ephemeron, Gc, Heap, InternTable, Mutator, Phantom, Pinned, ReferenceQueue, Root, Soft, Weak,
    WeakMap, WeakRoot,
};

use crate::common::*;
use crate::ways::address;

struct Shared {
    queue: Root<ReferenceQueue<Cell>>,
    map: Root<WeakMap<Cell, Cell>>,
    symbols: InternTable,
    /// Finalizers added, and those that have run and found their objects whole.
    added: AtomicU64,
    finalized: Arc<AtomicU64>,
    polled: AtomicU64,
}

/// A list of `len` cells, and all that watches it.
struct Subject {
    len: u64,
    strong: Option<Root<Cell>>,
    pin: Option<(Pinned<Cell>, usize)>,
    hash: u64,
    weak: Root<Weak<Cell>>,
    root: WeakRoot<Cell>,
    entry: Root<Ephemeron<Cell, Cell>>,
    _phantom: Root<Phantom<Cell>>,
    soft: Root<Soft<Cell>>,
}

fn whole(m: &Mutator, list: Gc<'_, Cell>) {
    List::check_from(m, Some(list), list.value + 1);
}

impl Subject {
    fn new(m: &Mutator, shared: &Shared, rng: &mut fastrand::Rng) -> Self {
        let (len, queue) = (rng.u64(1..20), shared.queue.get(m));
        let list = || List::young(m, len).head.get(m);
        let object = match rng.u8(..8) {
            0 => m.alloc_unmovable(CellInit { next: list().next.get(m), value: len - 1 }).unwrap(),
            _ => list(),
        };
        shared.map.get(m).insert(m, object, list()).unwrap();
        if rng.bool() {
            m.register_synchronizer(object);
            assert!(m.monitor(object).try_lock());
        }
        if rng.bool() {
            let finalized = shared.finalized.clone();
            shared.added.fetch_add(1, Relaxed);
            m.add_finalizer(object, move |m, this| {
                whole(m, this.get(m));
                finalized.fetch_add(1, Relaxed);
            });
        }
        Self {
            len,
            strong: Some(m.root(object)),
            pin: (rng.u8(..16) == 0).then(|| (m.pin(object), address(object))),
            hash: m.identity_hash(object),
            weak: m.root(Weak::with_queue(m, object, queue, list()).unwrap()),
            root: m.weak_root(object),
            entry: m.root(Ephemeron::new(m, object, list()).unwrap()),
            _phantom: m.root(Phantom::with_queue(m, object, queue, list()).unwrap()),
            soft: m.root(Soft::with_queue(m, list(), queue, list()).unwrap()),
        }
    }

    /// Returns the object, unless it has died.
    fn check<'m>(&self, m: &'m Mutator, shared: &Shared) -> Option<Gc<'m, Cell>> {
        let object = self.weak.get(m).get(m);
        let held = self.strong.as_ref().map(|it| address(it.get(m))).or(self.pin.as_ref().map(|it| it.1));
        assert!(held.is_none() || held == object.map(address));
        assert_eq!(
            [self.root.get(m), self.entry.get(m).key(m)].map(|it| it.map(address)),
            [object.map(address); 2]
        );
        self.soft.get(m).get(m).inspect(|&list| whole(m, list));
        let object = object?;
        assert_eq!(m.identity_hash(object), self.hash);
        for list in [Some(object), self.entry.get(m).value(m), shared.map.get(m).get(m, object)] {
            List::check_from(m, list, self.len);
        }
        Some(object)
    }
}

fn work(m: &mut Mutator, shared: &Shared, seed: u64, steps: usize) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut subjects: Vec<_> = (0..steps / 16).map(|_| Subject::new(m, shared, &mut rng)).collect();
    let mut tokens = Vec::new();
    for _ in 0..steps {
        let subject = &mut subjects[rng.usize(..steps / 16)];
        match rng.u16(..400) {
            0..100 => *subject = Subject::new(m, shared, &mut rng),
            100..220 => (subject.strong, subject.pin) = (None, None),
            220..300 => subject.strong = subject.check(m, shared).map(|object| m.root(object)),
            300..350 => tokens.extend(shared.queue.get(m).poll(m).map(|token| m.root(token))),
            350..390 => {
                let name = rng.u8(..).to_string();
                assert_eq!(*shared.symbols.intern(m, &name).unwrap(), name);
            }
            390 => m.synchronizers().iter().for_each(|it| whole(m, it.downcast().unwrap())),
            391..394 => m.start_mark(),
            394..398 => step(m),
            _ => m.collect(KINDS[rng.usize(..4)]),
        }
        m.safepoint();
    }
    subjects.iter().for_each(|subject| _ = subject.check(m, shared));
    tokens.iter().for_each(|token| whole(m, token.get(m)));
    shared.polled.fetch_add(tokens.len() as u64, Relaxed);
}

#[track_caller]
fn check_inequalities(stats: &ReferenceStats) {
    let kinds = [
        stats.weak_reference_stats,
        stats.soft_reference_stats,
        stats.phantom_reference_stats,
        stats.ephemeron_stats,
    ];
    let synchronizers = [
        stats.ownable_synchronizer_nursery_survived,
        stats.ownable_synchronizer_total_survived,
        stats.ownable_synchronizer_candidates,
    ];
    assert!(kinds.iter().all(|it| [it.enqueued, it.cleared, it.candidates].is_sorted()), "{stats:?}");
    assert!(stats.unfinalized_enqueued <= stats.unfinalized_candidates, "{stats:?}");
    assert!(stats.monitor_reference_cleared <= stats.monitor_reference_candidates, "{stats:?}");
    assert!(synchronizers.is_sorted(), "{stats:?}");
}

fn run(config: Config, seed: u64, steps: usize) {
    let heap = Heap::new(config).unwrap();
    let pauses = Pauses::of(&heap);
    let shared = &heap.enter(|m| Shared {
        queue: m.root(ReferenceQueue::new(m).unwrap()),
        map: m.root(WeakMap::new(m).unwrap()),
        symbols: InternTable::new(),
        added: AtomicU64::new(0),
        finalized: Arc::default(),
        polled: AtomicU64::new(0),
    });
    std::thread::scope(|threads| {
        for (thread, heap) in (0..3).zip([&heap; 3]) {
            threads.spawn(move || heap.enter(|m| work(m, shared, 3 * seed + thread, steps)));
        }
    });
    heap.enter(|m| {
        for _ in 0..2 {
            m.collect(Full);
            m.run_finalizers();
        }
        assert_eq!((shared.map.get(m).count(m), shared.symbols.len(), m.synchronizers().len()), (0, 0, 0));
        let unpolled = std::iter::from_fn(|| shared.queue.get(m).poll(m)).count() as u64;
        let totals = heap.stats().references;
        let queued =
            [totals.weak_reference_stats, totals.soft_reference_stats, totals.phantom_reference_stats];
        assert_eq!(shared.polled.load(Relaxed) + unpolled, queued.iter().map(|it| it.enqueued).sum::<u64>());
        let added = shared.added.load(Relaxed);
        assert_eq!([shared.finalized.load(Relaxed), totals.unfinalized_enqueued], [added; 2]);
        assert!(
            added != 0 && totals.weak_reference_stats.cleared != 0 && totals.monitor_reference_cleared != 0
        );
        check_inequalities(&totals);
    });
    pauses.take().iter().for_each(|pause| check_inequalities(&pause.references));
}

#[test]
fn with_the_default_pause_target() {
    each_config(config(), |config, seed| run(config, seed, 2000));
}

#[test]
fn with_marks_that_overrun() {
    each_config(config().pause_target(SHORTEST_PAUSE), |config, seed| run(config, seed + 8, 2000));
}

#[test]
fn with_a_collection_at_every_safepoint() {
    each_config(config().stress(1), |config, seed| run(config, seed + 16, 160));
}
