//! One seed's run, from making the heap to dropping it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use coppice_gc::hooks::{Fault, Hooks, RarePath, Step};
use coppice_gc::raw::{RawHeap, RawMutator};
use coppice_gc::stats::HeapStats;
use coppice_gc::{CollectionKind, InternTable, Mutex};
use fastrand::Rng;

use crate::actor::{Actor, OPERATIONS, Roots, Stage, choose_weights};
use crate::check::Checker;
use crate::containers;
use crate::counts::{Counts, add};
use crate::heap::{Churn, Layouts, Ledger, safe};
use crate::hosted;
use crate::id::Kind;
use crate::model::{Model, count_off};
use crate::plan::{Injection, Plan, SANITIZED, Style, one_in};

/// Time is counted in ticks, so that a process that was suspended is not taken for one that hangs.
const TICK: Duration = Duration::from_millis(100);
const PATIENCE_TICKS: u32 = if SANITIZED { 12_000 } else { 600 };

/// Runs a plan on the calling thread and those that it starts.
///
/// # Panics
/// If a check fails. A hang aborts the process.
pub fn run(plan: &Plan) -> Counts {
    let mut counts = watch(|progress| run_watched(plan, progress));
    counts.append(&mut run_hosted(plan));
    counts
}

/// Only the last step of that.
pub fn run_hosted(plan: &Plan) -> Counts {
    watch(|progress| hosted::run(plan, progress))
}

fn watch<R>(body: impl FnOnce(&AtomicU64) -> R) -> R {
    let (progress, (running, ended)) = (&AtomicU64::new(0), mpsc::channel::<()>());
    thread::scope(|threads| {
        let _running = running;
        threads.spawn(move || {
            let (mut seen, mut ticks) = (0, 0);
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let now = progress.load(Relaxed);
                ticks = if std::mem::replace(&mut seen, now) == now { ticks + 1 } else { 0 };
                if ticks == PATIENCE_TICKS {
                    // A test harness would capture `eprintln!`, and the abort would lose it.
                    _ = std::io::Write::write_all(&mut std::io::stderr(), b"no thread makes progress\n");
                    std::process::abort();
                }
            }
        });
        body(progress)
    })
}

fn run_watched(plan: &Plan, progress: &AtomicU64) -> Counts {
    let (hooks, ledger) = (Hooks::new(plan.seed), &*Box::leak(Box::<Ledger>::default()));
    hooks.install();
    plan.delays.iter().for_each(|&(step, one_in)| hooks.delay(step, one_in));
    let mut config = plan.config.clone().max_heap(plan.max_heap);
    if plan.style == Style::Tuned {
        config = config.region_size(plan.region_size);
    }
    let heap = RawHeap::with_tagging(config, plan.tagging).expect("the settings are sound");
    let (listener, heard) = mpsc::channel();
    if plan.listener {
        heap.on_collection(move |pause| _ = listener.send(pause.id));
    }
    let mut rng = Rng::with_seed(plan.seed);
    let stage = Stage {
        plan,
        heap: &heap,
        hooks: &hooks,
        layouts: Layouts::new(&heap, ledger),
        ledger,
        boards: Vec::new(),
        queues: Vec::new(),
        symbols: InternTable::new(),
        lock: Mutex::new(()),
        weights: choose_weights(&mut rng, plan.style),
        runs: OPERATIONS.iter().map(|_| AtomicU64::new(0)).collect(),
        progress,
    };
    let mut run =
        Run { stage, model: Model::default(), roots: Vec::new(), churn: None, rng, counts: Counts::new() };
    heap.enter(|m| run.set_up(m));
    run.play();

    let Run { stage, mut model, roots, churn, mut counts, .. } = run;
    for ((name, ..), runs) in OPERATIONS.iter().zip(&stage.runs) {
        add(&mut counts, "operations", name, runs.load(Relaxed));
    }
    let stats = heap.stats();
    for (name, count) in [
        ("scavenges", stats.scavenges),
        ("partials", stats.partials),
        ("marks", stats.marks),
        ("fulls", stats.fulls),
    ] {
        add(&mut counts, "collections", name, count);
    }
    // The heap goes with its roots still there, and perhaps in the middle of a mark.
    let Stage { boards, queues, .. } = stage;
    let churned = churn.map(Churn::into_root);
    drop(heap);
    drop((boards, queues, roots, churned, ledger.take_finalized()));
    ledger.take_dropped().into_iter().for_each(|id| count_off(&mut model.undropped, id, "a drop"));
    assert!(model.undropped.is_empty(), "{:?} outlived the heap", model.undropped.keys().next());
    let mut heard: Vec<_> = heard.try_iter().collect();
    heard.sort_unstable();
    let pauses = stats.last.filter(|_| plan.listener).map_or(0, |last| last.id + 1);
    assert!(
        heard.len() as u64 >= pauses && heard.iter().copied().eq(0..heard.len() as u64),
        "a pause was not heard of once"
    );
    count_hooks(&hooks, &mut counts);
    // With the delays, and without the faults that may still be due.
    let hooks = Hooks::new(plan.seed);
    hooks.install();
    plan.delays.iter().for_each(|&(step, one_in)| hooks.delay(step, one_in));
    add(&mut counts, "operations", "move between containers", containers::run(plan, &hooks, progress));
    count_hooks(&hooks, &mut counts);
    counts
}

fn count_hooks(hooks: &Arc<Hooks>, counts: &mut Counts) {
    RarePath::ALL.iter().for_each(|&path| add(counts, "rare paths", path.meaning(), hooks.runs(path)));
    Fault::ALL.iter().for_each(|&fault| add(counts, "faults", fault.meaning(), hooks.failures(fault)));
    Step::ALL.iter().for_each(|&step| add(counts, "delays", step.meaning(), hooks.delays(step)));
}

struct Run<'h> {
    stage: Stage<'h>,
    model: Model,
    roots: Vec<Roots>,
    churn: Option<Churn<'h>>,
    rng: Rng,
    counts: Counts,
}

impl Run<'_> {
    fn set_up(&mut self, m: &mut RawMutator) {
        let plan = self.stage.plan;
        self.model.shards.resize_with(plan.mutators, Default::default);
        self.roots.resize_with(plan.mutators, Default::default);
        for (index, (roots, shard)) in self.roots.iter_mut().zip(&mut self.model.shards).enumerate() {
            let mut actor = Actor::new(&self.stage, index, self.rng.fork(), roots, shard);
            let table = actor.create_root(m, Kind::Array, (plan.table_slots / plan.mutators).max(16), false);
            roots.holds.push(table);
        }
        let mut actor =
            Actor::new(&self.stage, 0, self.rng.fork(), &mut self.roots[0], &mut self.model.shards[0]);
        let kinds = [(Kind::Record, 0), (Kind::Array, 300), (Kind::Fields, 16), (Kind::NanValues, 16)];
        let kinds = &kinds[..if safe(m).is_some() { 4 } else { 2 }];
        let boards = kinds.iter().map(|&(kind, len)| actor.create_root(m, kind, len, true)).collect();
        let queues = (0..2).map(|_| actor.create_root(m, Kind::Queue, 0, false)).collect();
        (self.stage.boards, self.stage.queues) = (boards, queues);
        let Stage { heap, progress, .. } = self.stage;
        self.churn =
            (plan.churned != 0).then(|| Churn::new(heap, m, plan.churned, self.rng.fork(), progress));
    }

    fn play(&mut self) {
        let Stage { plan, heap, hooks, progress, .. } = self.stage;
        let mut crowded = false;
        for round in 1..=plan.rounds {
            for Injection { fault, calls, one_in } in &plan.faults {
                hooks.inject(*fault, calls.clone(), *one_in);
            }
            let before = heap.stats();
            thread::scope(|threads| {
                if let Some(churn) = &mut self.churn {
                    threads.spawn(move || {
                        hooks.install();
                        heap.enter(|m| churn.run(m, plan.turnover, plan.region_size, progress));
                    });
                }
                for (index, (roots, shard)) in self.roots.iter_mut().zip(&mut self.model.shards).enumerate() {
                    let actor = Actor::new(&self.stage, index, self.rng.fork(), roots, shard);
                    threads.spawn(move || actor.run(crowded));
                }
            });
            self.count_unasked(&before, &heap.stats());
            // The checks need memory.
            [Fault::Map, Fault::Commit].into_iter().for_each(|fault| hooks.inject(fault, 0..0, 0));
            let last = round == plan.rounds;
            // A full collection would do the policy's work for it.
            let may_collect = last || plan.style == Style::Tuned;
            crowded = heap.enter(|m| {
                if may_collect && plan.style != Style::Large && one_in(&mut self.rng, 8) {
                    self.run_out_of_memory(m);
                }
                let settle = last || (may_collect && one_in(&mut self.rng, 3));
                let bytes = self.check(m, settle);
                if last && self.rng.bool() {
                    m.start_mark();
                }
                bytes > (plan.max_heap - plan.churned) / 2
            });
        }
    }

    /// What the policy did by itself in a round.
    fn count_unasked(&mut self, before: &HeapStats, after: &HeapStats) {
        let unasked = self.stage.plan.style != Style::Tuned;
        let grown = |count: fn(&HeapStats) -> u64| count(after) - count(before);
        for (name, count) in [
            ("unasked scavenges", grown(|it| it.scavenges)),
            ("unasked partial collections", grown(|it| it.partials)),
            ("unasked marks", grown(|it| it.marks)),
            ("MiB tenured by copying", grown(|it| it.scavenger.tenure_aggregate_bytes >> 20)),
            ("MiB promoted in place", grown(|it| it.scavenger.promoted_in_place_bytes >> 20)),
            ("rounds in a large heap", (after.used >= if SANITIZED { 24 << 20 } else { 192 << 20 }).into()),
        ] {
            add(&mut self.counts, "default settings", name, if unasked { count } else { 0 });
        }
    }

    /// Returns the bytes that could be reached.
    fn check(&mut self, m: &mut RawMutator, settle: bool) -> usize {
        let Self { stage, model, roots, churn, rng, counts } = self;
        let checked = Checker { stage, model, roots, churn: churn.as_ref(), rng }.check(m, settle);
        add(counts, "checks", "comparisons with the model", 1);
        add(counts, "checks", "comparisons that also found nothing dead", checked.exact.into());
        add(counts, "checks", "objects compared", checked.objects as u64);
        add(counts, "checks", "objects resurrected", checked.resurrected as u64);
        add(counts, "checks", "recoveries from running out of memory", 0);
        checked.bytes
    }

    /// Nothing is lost while the heap is full, and the room comes back.
    fn run_out_of_memory(&mut self, m: &mut RawMutator) {
        let (len, layouts) = (self.rng.usize(1000..10_000), self.stage.layouts.clone());
        let count = layouts.with_full_heap(m, len, self.stage.progress, |m| _ = self.check(m, false));
        m.collect(CollectionKind::Full);
        // With less to spare, the heap may rightly stay too full to be worth running in.
        if count * len > self.stage.plan.max_heap / 4 {
            for _ in 0..2 * count {
                layouts.create_garbage(m, len).expect("the heap recovers once the data is dropped");
            }
            add(&mut self.counts, "checks", "recoveries from running out of memory", 1);
        }
    }
}
