//! Threads move stamped objects between shared cells and maps, while marks and evacuations run.
//!
//! It has a heap of its own, since the safe API needs plain references. Nothing is made or lost, so the model is that
//! each stamp is in exactly one place.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::hooks::Hooks;
use coppice_gc::{AllocError, Contents, Field, Gc, GcCell, Heap, Mutator, Root, Trace, Value, ValueMap};
use fastrand::Rng;

use crate::plan::{Plan, SANITIZED, one_in, one_of};

const STAMPS: u32 = 4000;

/// Every element is the stamp.
type Stamped<'m> = Gc<'m, [u32]>;

/// A stamp, which is a reference only in some variants.
#[derive(Contents, Clone, Copy)]
enum Item<'m> {
    Bare(u32),
    Boxed(Stamped<'m>),
    Celled(Gc<'m, GcCell<Item<'static>>>),
}

impl Item<'_> {
    fn stamp(self, m: &Mutator) -> u32 {
        match self {
            Self::Bare(stamp) => stamp,
            Self::Boxed(words) => {
                assert!(words.iter().all(|&word| word == words[0]), "the data of {words:?} has changed");
                words[0]
            }
            Self::Celled(cell) => cell.borrow(m).stamp(m),
        }
    }
}

#[derive(Contents)]
enum Store<'m> {
    Queue(VecDeque<Item<'m>>),
    Hashed(HashMap<u32, Item<'m>>),
    Sorted(BTreeMap<u32, Box<Item<'m>>>),
    /// From a cell with an item to its stamp.
    InHeap(Gc<'m, ValueMap>),
}

impl<'m> Store<'m> {
    fn take(&mut self, m: &'m Mutator) -> Option<Item<'m>> {
        match self {
            Self::Queue(items) => items.pop_front(),
            Self::Hashed(items) => items.keys().min().copied().and_then(|stamp| items.remove(&stamp)),
            Self::Sorted(items) => items.pop_last().map(|(_, item)| *item),
            Self::InHeap(map) => {
                let (key, stamp) = map.next(m, &mut 0)?;
                assert_eq!(map.remove(m, key), Some(stamp), "a map has lost a key's identity");
                key.downcast().map(Item::Celled)
            }
        }
    }

    fn put(&mut self, m: &'m Mutator, item: Item<'m>) -> Result<(), AllocError> {
        let stamp = item.stamp(m);
        let before = match self {
            Self::Queue(items) => {
                items.push_back(item);
                false
            }
            Self::Hashed(items) => items.insert(stamp, item).is_some(),
            Self::Sorted(items) => items.insert(stamp, item.into()).is_some(),
            Self::InHeap(map) => {
                let cell = if let Item::Celled(cell) = item { cell } else { m.alloc_cell(item)? };
                map.insert(m, cell.into(), Value::int(stamp as i32))?.is_some()
            }
        };
        assert!(!before, "stamp {stamp} is there twice");
        Ok(())
    }
}

#[derive(Trace)]
struct Place(Field<GcCell<Store<'static>>>);

/// The same stamp, often in new objects, and sometimes by a change to its cell.
fn renewed<'m>(m: &'m Mutator, item: Item<'m>, rng: &mut Rng) -> Result<Item<'m>, AllocError> {
    let (stamp, choice) = (item.stamp(m), rng.u8(..8));
    let mut boxed = || m.alloc_filled(1 + rng.usize(..100), stamp).map(Item::Boxed);
    match (choice, item) {
        (0, _) => Ok(Item::Bare(stamp)),
        (1, _) => boxed(),
        (2, _) => Ok(Item::Celled(m.alloc_cell(boxed()?)?)),
        (3, Item::Celled(cell)) => boxed().map(|new| *cell.borrow_mut(m) = new).map(|()| item),
        _ => Ok(item),
    }
}

fn work(m: &mut Mutator, places: &Root<[Place]>, rng: &mut Rng) {
    let pick = |rng: &mut Rng| rng.usize(..places.get(m).len());
    let cell = |index: usize| places.get(m)[index].0.get(m).expect("each place has a store");
    let (from, to) = (cell(pick(rng)), pick(rng));
    let taken = from.borrow_mut(m).take(m);
    if let Some(item) = taken {
        // It goes on to another store if there is no room, and most kinds need none.
        let item = renewed(m, item, rng).unwrap_or(item);
        let mut stores = (to..).map(|index| cell(index % places.get(m).len()));
        assert!(stores.any(|store| store.borrow_mut(m).put(m, item).is_ok()));
    }
    match rng.u16(..2000) {
        0..6 => m.start_mark(),
        6..16 => m.collect(one_of(rng, &[Scavenge, Scavenge, Partial, Partial, Partial, Mark])),
        16 if one_in(rng, 4) => m.collect(Full),
        17..40 => _ = m.idle(Instant::now() + Duration::from_micros(5)),
        _ => m.safepoint(),
    }
}

/// Returns the number of moves.
pub fn run(plan: &Plan, hooks: &Arc<Hooks>, progress: &AtomicU64) -> u64 {
    let mut rng = Rng::with_seed(plan.seed);
    let heap = Heap::new(plan.config.clone().max_heap(32 << 20).region_size(32 << 10).tlh_size(8 << 10))
        .expect("the settings are sound");
    let places = heap.enter(|m| {
        let count = one_of(&mut rng, &[4, 60, 1000]);
        let fill = |m: &Mutator| {
            let place = |index: usize| {
                let mut store = match index % 4 {
                    0 => Store::Queue(VecDeque::new()),
                    1 => Store::Hashed(HashMap::new()),
                    2 => Store::Sorted(BTreeMap::new()),
                    _ => Store::InHeap(ValueMap::new(m)?),
                };
                for stamp in (index as u32..STAMPS).step_by(count) {
                    store.put(m, Item::Boxed(m.alloc_filled(50, stamp)?))?;
                }
                Ok(PlaceInit(Some(m.alloc_cell(store)?)))
            };
            Ok(m.root(m.alloc_array_from_fn(count, place)?))
        };
        m.retry(fill).expect("a new heap has room")
    });
    let (moves, deadline) = (AtomicU64::new(0), Instant::now() + plan.round_time);
    std::thread::scope(|threads| {
        for mut rng in (0..plan.mutators.clamp(2, 4)).map(|_| rng.fork()) {
            let (heap, places, moves) = (&heap, &places, &moves);
            threads.spawn(move || {
                hooks.install();
                heap.enter(|m| {
                    while moves.fetch_add(1, Relaxed) < if SANITIZED { 5000 } else { 40_000 }
                        && Instant::now() < deadline
                    {
                        work(m, places, &mut rng);
                        progress.fetch_add(1, Relaxed);
                    }
                });
            });
        }
    });
    heap.enter(|m| {
        let mut stamps = Vec::new();
        for place in Gc::to_ref(places.get(m)) {
            let mut store = place.0.get(m).expect("each place has a store").borrow_mut(m);
            stamps.extend(std::iter::from_fn(|| store.take(m)).map(|item| item.stamp(m)));
        }
        stamps.sort_unstable();
        assert!(stamps.into_iter().eq(0..STAMPS), "a stamp has been lost or doubled");
    });
    moves.into_inner()
}
