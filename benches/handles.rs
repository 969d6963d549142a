//! What roots, pins, drops and weak tables cost, and that ten times as many take about ten times as long.

mod support;

use std::collections::HashSet;
use std::error::Error;
use std::hint::black_box;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Instant;

use coppice_gc::raw::{Scanning, TypeDescriptor};
use coppice_gc::{
    AllocError, CollectionKind, Config, Field, Gc, Heap, Init, InternTable, Mutator, Plain, RootStack, Trace,
    WeakMap,
};
use support::Bounds;

type Outcome = Result<(), AllocError>;

/// Pre-touched, since a first touch costs a virtual machine more than anything that is measured here.
fn heap() -> Heap {
    Heap::new(Config::default().max_heap(256 << 20).pretouch(true)).expect("a heap")
}

/// The least nanoseconds for each of `count` operations, of runs that take turns, so that a busy moment hits all.
fn nanos<const N: usize>(count: usize, mut runs: [&mut dyn FnMut(); N]) -> [f64; N] {
    let mut least = [f64::MAX; N];
    for _ in 0..(20_000_000 / count).clamp(3, 20) {
        for (run, least) in runs.iter_mut().zip(&mut least) {
            let started = Instant::now();
            run();
            *least = least.min(started.elapsed().as_nanos() as f64 / count as f64);
        }
    }
    least
}

const OBJECTS: usize = 1_000_000;

/// Allocates, collects and cleans up.
fn churn(make: impl Fn(&mut Mutator) -> Outcome) -> impl FnMut() {
    let heap = heap();
    move || {
        heap.enter(|m| {
            for _ in 0..OBJECTS {
                make(m).expect("room");
                m.safepoint();
            }
            m.collect(CollectionKind::Scavenge);
            m.run_finalizers();
        });
    }
}

fn beside_rc<I: Init, T>(bounds: &mut Bounds, name: &str, init: impl Fn() -> I, value: impl Fn() -> T) {
    let mut counted = || (0..OBJECTS).for_each(|_| drop(black_box(Rc::new(value()))));
    let [ours, rc] = nanos(OBJECTS, [&mut churn(|m| discard(m.alloc(init()))), &mut counted]);
    bounds.at_most(&format!("{name}: {ours:.1} ns, over {rc:.1} in an Rc"), ours / rc, 2.0);
}

struct Empty(#[expect(dead_code, reason = "it gives the value a size")] u64);

impl Drop for Empty {
    fn drop(&mut self) {
        black_box(());
    }
}

#[derive(Trace)]
enum Object {
    Pair(u64, u64),
    Text(String),
}

fn discard<T>(object: Result<T, AllocError>) -> Outcome {
    object.map(|object| drop(black_box(object)))
}

fn drops(bounds: &mut Bounds) {
    let text = || String::from(black_box("a string of 24 bytes ..."));
    beside_rc(bounds, "an empty Drop", || Plain(Empty(1)), || Empty(1));
    beside_rc(bounds, "a String", text, text);
    beside_rc(bounds, "a plain variant", || ObjectInit::Pair(1, 2), || Object::Pair(1, 2));
}

fn unmovables(bounds: &mut Bounds) {
    let descriptor =
        &*Box::leak(Box::new(TypeDescriptor::record("Words", 24).expect("a size").conservative()));
    // SAFETY: the descriptor is never freed.
    let mut conservative = churn(|m| discard(unsafe { m.as_raw_mut().alloc(descriptor, 0) }));
    let [unmovable, conservative] =
        nanos(OBJECTS, [&mut churn(|m| discard(m.alloc_unmovable([0_u64; 3]))), &mut conservative]);
    bounds.at_most("ns for an unmovable object", unmovable, 25.0);
    bounds.at_most("ns for a conservative object", conservative, 25.0);
}

/// Each string is interned once when it is new, and `hits` more times.
fn interning(bounds: &mut Bounds, count: usize, hits: usize) {
    let texts = Vec::from_iter((0..count).map(|number| format!("symbol {number}")));
    let mut order = Vec::from_iter((0..count * hits).map(|number| number % count));
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let order = || (0..count).chain(order.iter().copied());
    let mut plain = || {
        let (mut set, mut kept) = (HashSet::<Rc<str>>::new(), vec![None; count]);
        for number in order() {
            let known = set.get(&*texts[number]).cloned();
            let symbol = known.unwrap_or_else(|| {
                let new = Rc::<str>::from(&*texts[number]);
                set.insert(Rc::clone(&new));
                kept[number] = Some(Rc::clone(&new));
                new
            });
            black_box(symbol);
        }
    };
    let (heap, mut side) = (heap(), usize::MAX);
    let mut ours = || {
        heap.enter(|m| {
            let (table, kept) =
                (InternTable::new(), m.root(m.alloc_array::<Field<str>>(count).expect("room")));
            for (step, number) in order().enumerate() {
                let symbol = black_box(table.intern(m, &texts[number]).expect("room"));
                if step < count {
                    kept.get(m)[number].set(m, Some(symbol));
                }
                m.safepoint();
            }
            // The last run's table is counted until a mark.
            side = side.min(heap.stats().side_memory.intern_tables);
        });
    };
    let [ours, plain] = nanos(count * (1 + hits), [&mut ours, &mut plain]);
    let what =
        format!("interning {count} strings {} times: {ours:.1} ns, over {plain:.1} in a HashSet", 1 + hits);
    bounds.at_most(&what, ours / plain, 1.2);
    bounds.at_most("  bytes on the side for each", side as f64 / count as f64, 40.0);
}

/// Of stepping out and in again, with `depth` frames of a KiB scanned.
fn blocking(m: &mut Mutator, depth: usize) -> f64 {
    let frame = black_box([1_u8; 1024]);
    let cost = match depth {
        0 => nanos(10_000, [&mut || (0..10_000).for_each(|_| m.blocking(|| ()))])[0],
        _ => blocking(m, depth - 1),
    };
    black_box(&frame);
    cost
}

/// Makes `count` of something, with garbage in between, then collects and lets them go.
type Hold = fn(&mut Mutator, usize) -> Outcome;

fn each<T>(
    m: &mut Mutator,
    count: usize,
    mut make: impl FnMut(&Mutator, Gc<'_, usize>) -> T,
) -> Result<Vec<T>, AllocError> {
    let mut made = Vec::with_capacity(count);
    for number in 0..count {
        made.push(make(m, m.alloc(number)?));
        black_box(m.alloc([0_u64; 31])?);
        m.safepoint();
    }
    m.collect(CollectionKind::Mark);
    Ok(made)
}

const HOLDS: [(&str, Hold); 7] = [
    ("pins", |m, count| each(m, count, |m, object| m.pin(object)).map(drop)),
    ("roots", |m, count| each(m, count, |m, object| m.root(object)).map(drop)),
    ("monitors", |m, count| each(m, count, |m, object| m.monitor(object)).map(drop)),
    ("stacks", |m, count| {
        let stack = |m: &Mutator, object: Gc<'_, usize>| {
            let mut stack = RootStack::new(m);
            (0..8).for_each(|_| stack.push(m, object));
            stack
        };
        each(m, count, stack).map(drop)
    }),
    ("slots of one stack", |m, count| {
        let mut stack = RootStack::new(m);
        each(m, count, |m, object| stack.push(m, object)).map(drop)
    }),
    ("tracked ranges", |m, count| {
        let mut words = vec![0; count];
        let mut places = words.chunks_mut(1);
        let attach = |m: &Mutator, object: Gc<'_, usize>| {
            let place = places.next().expect("one for each");
            place[0] = Gc::to_raw(object).to_word();
            // SAFETY: the word is a valid reference, never changes, and is detached before it is freed.
            unsafe { m.as_raw().attach_tracked_range(place, Scanning::Precise) }
        };
        each(m, count, attach).map(|ranges| ranges.into_iter().for_each(|range| range.detach(m.as_raw())))
    }),
    ("entries of a weak map", |m, count| {
        let (map, mut keys) = (m.root(WeakMap::new(m)?), RootStack::new(m));
        let insert = |m: &Mutator, key: Gc<'_, usize>| {
            keys.push(m, key);
            map.get(m).insert(m, key, key).map(drop)
        };
        each(m, count, insert)?.into_iter().collect()
    }),
];

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut bounds = Bounds::default();
    drops(&mut bounds);
    unmovables(&mut bounds);
    interning(&mut bounds, 20_000, 50);
    interning(&mut bounds, 1_000_000, 2);
    let (heap, mut least) = (heap(), [f64::MAX; 2]);
    for (index, depth) in [32, 1024].into_iter().enumerate().cycle().take(10) {
        // SAFETY: the thread stays on its stack.
        let cost = heap.enter(|m| unsafe {
            m.as_raw_mut().with_native_stack(|raw| blocking(Mutator::from_raw(raw), depth))
        });
        least[index] = least[index].min(cost);
    }
    let [shallow, deep] = least;
    bounds.at_most(
        &format!("blocking under 1 MiB of stack: {deep:.0} ns, over {shallow:.0} under 32 KiB"),
        deep / shallow,
        1.5,
    );
    for (name, hold) in HOLDS {
        let mut least = [f64::MAX; 2];
        for (index, count) in [200_000, 2_000_000].into_iter().enumerate().cycle().take(6) {
            let heap = Heap::new(Config::default().max_heap(1 << 30).pretouch(true))?;
            let started = Instant::now();
            heap.enter(|m| hold(m, count))?;
            least[index] = least[index].min(started.elapsed().as_secs_f64() * 1e3);
        }
        let [few, many] = least;
        bounds.at_most(
            &format!("two million {name}: {many:.0} ms, over {few:.1} for a tenth"),
            many / few,
            12.0,
        );
    }
    Ok(bounds.exit_code())
}
