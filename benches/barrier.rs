//! What the write barrier adds to a store, and how arrays of references compare with Rust's own.
//!
//! Each pair is timed by turns, and the best times are compared, so that a busy host slows both alike.

mod support;

use std::error::Error;
use std::hint::black_box;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use coppice_gc::{AllocError, CollectionKind, Config, Field, Gc, GcVec, Heap, Mutator, Root};
use support::Bounds;

/// An array this long is a small object, and fits in a core's own cache.
const SLOTS: usize = 8192;
const ARRAYS: usize = 16;
const TURNS: usize = 300;

type Array = [Field<u64>];

#[derive(Clone, Copy, PartialEq)]
enum Age {
    Young,
    Old,
}

fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// The best time of `ours` over the best of `theirs`, and the first in nanoseconds for each slot.
fn ratio(
    mut ours: impl FnMut() -> Result<Duration, AllocError>,
    mut theirs: impl FnMut(),
) -> Result<(f64, f64), AllocError> {
    let (mut our_best, mut their_best) = (Duration::MAX, Duration::MAX);
    for _ in 0..TURNS {
        our_best = our_best.min(ours()?);
        their_best = their_best.min(timed(&mut theirs));
    }
    Ok((our_best.div_duration_f64(their_best), our_best.as_nanos() as f64 / (ARRAYS * SLOTS) as f64))
}

struct Objects {
    arrays: Vec<Root<Array>>,
    value: Root<u64>,
}

impl Objects {
    fn new(m: &Mutator) -> Result<Self, AllocError> {
        let arrays = (0..ARRAYS).map(|_| Ok(m.root(m.alloc_array(SLOTS)?))).collect::<Result<_, _>>()?;
        Ok(Self { arrays, value: m.root(m.alloc(0_u64)?) })
    }
}

/// Times `work` on each of some arrays, just after a pause, when every old slot is armed.
fn on_arrays(
    m: &mut Mutator,
    old: &Objects,
    [holder, value]: [Age; 2],
    work: impl for<'m> Fn(&'m Mutator, &'m Array, Gc<'m, u64>),
) -> Result<Duration, AllocError> {
    // A slot that refers to a survivor would stay disarmed.
    old.arrays.iter().for_each(|array| Field::fill(m, &array.get(m), None));
    m.collect(CollectionKind::Scavenge);
    let young = Objects::new(m)?;
    let of = |age| if age == Age::Old { old } else { &young };
    let value = of(value).value.get(m);
    Ok(timed(|| of(holder).arrays.iter().for_each(|array| work(m, Gc::to_ref(array.get(m)), value))))
}

#[inline(never)]
fn set_each<'m>(m: &'m Mutator, array: &'m Array, value: Gc<'m, u64>) {
    array.iter().for_each(|field| field.set(m, Some(value)));
}

#[inline(never)]
fn store_each(array: &[AtomicUsize], value: usize) {
    array.iter().for_each(|word| word.store(value, Ordering::Release));
}

fn measure(m: &mut Mutator, bounds: &mut Bounds) -> Result<(), AllocError> {
    use Age::{Old, Young};
    let old = Objects::new(m)?;
    m.collect(CollectionKind::Full);
    let mut report = |what: &str, (ratio, nanos): (f64, f64), bound| {
        bounds.at_most(&format!("{what} ({nanos:.2} ns a slot)"), ratio, bound);
    };

    let plain = Vec::from_iter((0..ARRAYS * SLOTS).map(AtomicUsize::new));
    for (what, ages, bound) in [
        ("store into a young object", [Young, Young], 3.0),
        ("store of an old object into an old one", [Old, Old], 8.0),
        ("first store of a young object into an old one", [Old, Young], 25.0),
    ] {
        let stores = || plain.chunks(SLOTS).for_each(|array| store_each(array, black_box(8)));
        let figures = ratio(|| on_arrays(m, &old, ages, set_each), stores)?;
        report(&format!("{what}, over a plain store"), figures, bound);
    }

    let (from, mut to) = (vec![1_usize; SLOTS], vec![0_usize; ARRAYS * SLOTS]);
    let source = m.root(m.alloc_array::<Field<u64>>(SLOTS)?);
    for (what, holder) in [("a young", Young), ("an old", Old)] {
        let copy = || on_arrays(m, &old, [holder, Old], |m, to, _| Field::copy(m, &source.get(m), to));
        let memcpy = || black_box(&mut to).chunks_mut(SLOTS).for_each(|to| to.copy_from_slice(&from));
        report(&format!("copy into {what} array, over memcpy"), ratio(copy, memcpy)?, 2.0);

        let fill = || on_arrays(m, &old, [holder, Young], |m, to, value| Field::fill(m, to, Some(value)));
        let plain_fill = || black_box(&mut to).fill(black_box(8));
        report(&format!("fill of {what} array, over a slice's"), ratio(fill, plain_fill)?, 2.0);
    }

    let clone = || on_arrays(m, &old, [Old, Old], |m, from, _| _ = black_box(m.alloc_resized(from, SLOTS)));
    let (from, mut to) = (to.clone(), to);
    let memcpy = || black_box(&mut to).copy_from_slice(&from);
    report("clone of an array, over memcpy", ratio(clone, memcpy)?, 2.0);

    let push = || {
        on_arrays(m, &old, [Old, Young], |m, _, value| {
            let vector = GcVec::new(m).expect("the heap has room");
            (0..SLOTS).for_each(|_| vector.push(m, value).expect("the heap has room"));
        })
    };
    let plain_push = || {
        for _ in 0..ARRAYS {
            // Threads may share a `GcVec`, so each push takes a lock.
            let vector = Mutex::new(Vec::new());
            (0..SLOTS).for_each(|item| black_box(&vector).lock().unwrap().push(item));
        }
    };
    report("GcVec::push, over a locked Vec's", ratio(push, plain_push)?, 1.0);
    Ok(())
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut bounds = Bounds::default();
    Heap::new(Config::default().max_heap(256 << 20).pretouch(true))?.enter(|m| measure(m, &mut bounds))?;
    Ok(bounds.exit_code())
}
