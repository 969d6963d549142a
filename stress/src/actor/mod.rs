//! One mutator's life: random operations, each done to the heap and to the model.

mod allocate;
mod collect;
mod pick;
mod roots;
mod store;
mod threads;
mod weak;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use coppice_gc::hooks::Hooks;
use coppice_gc::raw::{RawHeap, RawMutator};
use coppice_gc::{InternTable, Root};
use fastrand::Rng;

use crate::heap::{Cx, Hold, Layouts, Ledger, Noise, WeakHold};
use crate::id::{Id, Kind};
use crate::model::Shard;
use crate::plan::{Plan, Style, one_of, scaled};

/// What all actors share.
pub struct Stage<'h> {
    pub plan: &'h Plan,
    pub heap: &'h RawHeap,
    pub hooks: &'h Arc<Hooks>,
    pub layouts: Layouts<'h>,
    pub ledger: &'static Ledger,
    /// Raced objects, through which the actors' graphs meet.
    pub boards: Vec<Hold>,
    pub queues: Vec<Hold>,
    pub symbols: InternTable,
    pub lock: coppice_gc::Mutex<()>,
    /// For each of `OPERATIONS`. Each seed leaves some out and favours others, to reach unusual states.
    pub weights: Vec<usize>,
    /// Runs of each. Relaxed, like the next: they only count.
    pub runs: Vec<AtomicU64>,
    pub progress: &'h AtomicU64,
}

/// The roots of one actor, which outlast its threads.
#[derive(Default)]
pub struct Roots {
    /// The first holds its table of long-lived objects.
    pub holds: Vec<Hold>,
    pub permanent: Vec<Hold>,
    pub weak: Vec<WeakHold>,
    pub symbols: Vec<(String, Root<str>)>,
}

impl Roots {
    pub fn strong(&self) -> impl Iterator<Item = &Hold> {
        self.holds.iter().chain(&self.permanent)
    }

    /// Whether a root leads straight to the object.
    fn hold(&self, id: Id) -> bool {
        self.strong().any(|hold| hold.id == id)
    }
}

pub struct Actor<'a> {
    stage: &'a Stage<'a>,
    index: usize,
    rng: Rng,
    roots: &'a mut Roots,
    shard: &'a mut Shard,
    fuel: usize,
    deadline: Instant,
    /// Operations that are running others.
    depth: usize,
    noise: Option<Noise>,
    /// Some addresses that objects have had.
    past: [usize; 16],
}

type Operation = fn(&mut Actor<'_>, &mut RawMutator);

macro_rules! operations {
    ($($name:ident: $weight:literal,)*) => {
        /// Each one's name and usual weight.
        pub const OPERATIONS: &[(&str, usize, Operation)] =
            &[$((stringify!($name), $weight, |actor, m| actor.$name(m))),*];
    };
}

operations! {
    allocate: 500,
    allocate_unmovable: 30,
    allocate_large: 8,
    allocate_garbage: 80,
    build_list: 8,
    populate_table: 16,
    replace_table: 2,
    reallocate_fixed: 6,
    exhaust_memory: 1,
    store: 400,
    race: 200,
    fill: 30,
    copy: 30,
    shuffle_table: 20,
    thin_table: 10,
    change_vector: 50,
    hold: 100,
    root_in_scope: 16,
    root_on_native_stack: 8,
    scribble: 30,
    hash: 60,
    use_weak_root: 40,
    use_reference: 60,
    use_map: 80,
    poll_queue: 16,
    intern: 30,
    add_finalizer: 30,
    run_finalizers: 6,
    use_monitor: 30,
    use_synchronizers: 10,
    use_mutex: 6,
    block: 16,
    block_without_closures: 4,
    lend_buffers: 6,
    change_thread: 4,
    scavenge: 12,
    collect_partially: 12,
    start_mark: 12,
    mark: 4,
    collect_fully: 2,
    idle: 16,
    change_soft_limit: 1,
    inspect: 2,
}

pub fn choose_weights(rng: &mut Rng, style: Style) -> Vec<usize> {
    let is_left_out = |name: &str| match name {
        "scavenge" | "collect_partially" | "start_mark" | "mark" | "collect_fully" => style != Style::Tuned,
        // These would leave the policy no choice.
        "exhaust_memory" | "change_soft_limit" => style != Style::Tuned,
        // One would take a whole round.
        "inspect" => style == Style::Large,
        _ => false,
    };
    // Without the first there would be no objects.
    let factor = |index: usize| one_of(rng, &[0, 1, 1, 1, 4][usize::from(index == 0)..]);
    let weights = OPERATIONS.iter().map(|&(name, weight, _)| if is_left_out(name) { 0 } else { weight });
    (0..).map(factor).zip(weights).map(|(factor, weight)| factor * weight).collect()
}

impl<'a> Actor<'a> {
    pub fn new(
        stage: &'a Stage<'a>,
        index: usize,
        rng: Rng,
        roots: &'a mut Roots,
        shard: &'a mut Shard,
    ) -> Self {
        let fuel = stage.plan.fuel / stage.plan.mutators;
        let deadline = Instant::now() + stage.plan.round_time;
        Self { stage, index, rng, roots, shard, fuel, deadline, depth: 0, noise: None, past: [0; _] }
    }

    /// Runs a round on the calling thread, which leaves the heap now and then.
    pub fn run(mut self, crowded: bool) {
        let heap = self.stage.heap;
        self.stage.hooks.install();
        if crowded {
            heap.enter(|m| self.shed(Cx::new(m)));
        }
        while self.fuel != 0 && !self.is_late() {
            heap.enter(|m| self.operate(m, 300));
        }
        heap.enter(|m| self.noise.into_iter().for_each(|noise| noise.release(m)));
    }

    /// Runs up to `most` operations.
    fn operate(&mut self, m: &mut RawMutator, most: usize) {
        let Stage { weights, runs, progress, .. } = self.stage;
        let total: usize = weights.iter().sum();
        self.depth += 1;
        for _ in 0..=scaled(&mut self.rng, most) {
            if self.fuel == 0 || self.is_late() || self.depth > 4 {
                break;
            }
            let mut left = self.rng.usize(..total);
            let passes = |&weight| left.checked_sub(weight).inspect(|&rest| left = rest).is_none();
            let index = weights.iter().position(passes).expect("the choice is below the total");
            self.spend(1);
            OPERATIONS[index].2(self, m);
            runs[index].fetch_add(1, Relaxed);
            progress.fetch_add(1, Relaxed);
            m.safepoint();
        }
        self.depth -= 1;
    }

    fn spend(&mut self, fuel: usize) {
        self.fuel = self.fuel.saturating_sub(fuel);
    }

    fn is_late(&self) -> bool {
        Instant::now() > self.deadline
    }

    fn owns(&self, id: Id) -> bool {
        id.owner() == self.index
    }

    /// Whether the model of the object's slots is this actor's to change, and exact.
    fn writes(&self, id: Id) -> bool {
        self.owns(id) && !id.is_raced() && id.kind() != Kind::Vector
    }

    #[track_caller]
    fn shadow(&mut self, id: Id) -> &mut crate::model::Shadow {
        self.shard.objects.get_mut(&id).unwrap_or_else(|| panic!("{id:?} is back from the dead"))
    }
}
