//! That ephemerons take linear time, and that old weak references and finalizers cost pauses nothing.

#![forbid(unsafe_code)]

mod support;

use std::error::Error;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use coppice_gc::stats::CollectionStats;
use coppice_gc::{
    AllocError, CollectionKind, Config, Ephemeron, Field, Gc, Heap, Mutator, Root, Untyped, Weak,
};
use support::Bounds;

const MILLION: usize = 1_000_000;
const PAUSE_TARGET_MS: f64 = 5.0;

fn heap() -> Result<Heap, Box<dyn Error>> {
    Ok(Heap::new(Config::default().max_heap(512 << 20).pretouch(true))?)
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn percentile(mut figures: Vec<f64>, percent: usize) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() * percent / 100).min(figures.len() - 1)]
}

type Arrange = fn(&mut [usize]);

/// The median milliseconds of a collection of a chain in which each ephemeron's value is the next one's key.
/// `arrange` chooses the order in which the collector meets them.
fn chain_time(links: usize, kind: CollectionKind, arrange: Arrange) -> Result<f64, Box<dyn Error>> {
    let mut order: Vec<_> = (0..links).collect();
    arrange(&mut order);
    heap()?.enter(|m| {
        let keys = (0..=links).map(|key| m.alloc(key)).collect::<Result<Vec<_>, _>>()?;
        let link = |index: usize| Ephemeron::new(m, keys[order[index]], keys[order[index] + 1]).map(Some);
        let (_first, chain) = (m.root(keys[0]), m.root(m.alloc_array_from_fn(links, link)?));
        m.collect(CollectionKind::Full);
        let mut time = |_| {
            let started = Instant::now();
            m.collect(kind);
            millis(started.elapsed())
        };
        let median = percentile((0..21).map(&mut time).collect(), 50);
        assert!(chain.get(m).iter().all(|link| !link.get(m).unwrap().is_cleared(m)), "the chain must live");
        Ok(median)
    })
}

/// Makes what is kept for an object.
type Attach = for<'m> fn(&'m Mutator, Gc<'m, usize>) -> Result<Gc<'m, Untyped>, AllocError>;

fn table(m: &mut Mutator) -> Result<Root<[Field<Untyped>]>, AllocError> {
    m.reserve(MILLION * size_of::<usize>())?;
    Ok(m.root(m.alloc_array(MILLION)?))
}

/// Allocates garbage, with a mark now and then.
fn churn(m: &mut Mutator, rounds: usize) -> Result<(), AllocError> {
    for round in 0..rounds {
        if round % 20 == 0 {
            m.start_mark();
        }
        for _ in 0..1 << 16 {
            m.alloc([0_u64; 63])?;
            m.safepoint();
        }
    }
    Ok(())
}

/// With a million old objects that each have something attached: the median scavenge while they live, and
/// the 99th percentile and the longest of all pauses while they live and then die. In milliseconds.
fn pauses_with(attach: Attach) -> Result<[f64; 3], Box<dyn Error>> {
    let (heap, pauses) = (heap()?, Arc::new(Mutex::new(Vec::<CollectionStats>::new())));
    let living = heap.enter(|m| {
        let (objects, attached) = (table(m)?, table(m)?);
        for index in 0..MILLION {
            let object = m.alloc(index)?;
            objects.get(m)[index].set(m, Some(Gc::erase(object)));
            attached.get(m)[index].set(m, Some(attach(m, object)?));
            m.safepoint();
        }
        m.collect(CollectionKind::Full);
        let listener = Arc::clone(&pauses);
        heap.on_collection(move |pause| listener.lock().unwrap().push(pause.clone()));
        churn(m, 200)?;
        let living = pauses.lock().unwrap().len();
        drop(objects);
        churn(m, 200)?;
        Ok::<_, AllocError>(living)
    })?;
    let pauses = pauses.lock().unwrap();
    let plain = |pause: &&CollectionStats| pause.kind == CollectionKind::Scavenge && !pause.started_mark;
    let scavenges = pauses[..living].iter().filter(plain).map(|pause| millis(pause.pause)).collect();
    let all: Vec<_> = pauses.iter().map(|pause| millis(pause.pause)).collect();
    let totals = heap.stats().references;
    let (cleared, finalized) = (totals.weak_reference_stats.cleared, totals.unfinalized_enqueued);
    println!("  {} pauses, {cleared} references cleared, {finalized} objects finalized", all.len());
    Ok([percentile(scavenges, 50), percentile(all.clone(), 99), percentile(all, 100)])
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut bounds = Bounds::default();
    let orders: [(_, Arrange); 3] = [
        ("forward", |_| {}),
        ("reverse", <[_]>::reverse),
        ("shuffled", |order| fastrand::Rng::with_seed(1).shuffle(order)),
    ];
    for kind in [CollectionKind::Full, CollectionKind::Mark] {
        for (name, arrange) in orders {
            let (small, large) = (chain_time(10_000, kind, arrange)?, chain_time(100_000, kind, arrange)?);
            let what =
                format!("{kind:?}, {name}: 100,000 ephemerons ({large:.1} ms) over 10,000 ({small:.2} ms)");
            bounds.at_most(&what, large / small, 15.0);
        }
    }

    println!("a million old objects with nothing attached");
    let [baseline, ..] = pauses_with(|m, _| m.alloc(0_usize).map(Gc::erase))?;
    let cases: [(_, Attach); 2] = [
        ("weak references", |m, object| Weak::new(m, object).map(Gc::erase)),
        ("finalizers", |m, object| {
            m.add_finalizer(object, |_, _| {});
            m.alloc(0_usize).map(Gc::erase)
        }),
    ];
    for (name, attach) in cases {
        println!("a million old {name}");
        let [scavenge, p99, max] = pauses_with(attach)?;
        // Such scavenges take tens of microseconds, so the bound allows for that much noise.
        bounds.at_most(
            &format!("  median scavenge, ms (without them: {baseline:.3})"),
            scavenge,
            1.5 * baseline + 0.02,
        );
        bounds.at_most(&format!("  99th-percentile pause, ms (longest: {max:.2})"), p99, PAUSE_TARGET_MS);
    }
    Ok(bounds.exit_code())
}
