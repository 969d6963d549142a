//! Drives the policy with synthetic programs on a model of the heap, in the way that the collector's driver does.
//! It is deterministic, and a heap of any size costs it the same memory.

mod estimate;
mod old_space;
mod properties;

use std::time::Duration;

use fastrand::Rng;
use old_space::OldSpace;

use super::{
    Allowance, Candidate, Copied, Cycle, Errand, HeapView, Marked, Method, Policy, Probed, Scavenged, Traced,
    Young,
};
use crate::config::Config;
use crate::stats::ScavengerStats;

const MIB: f64 = (1 << 20) as f64;
const SECOND: f64 = 1e9;
/// Nanoseconds for a unit of each kind of work on one core, about as the workloads measure them.
const PROBE: f64 = 5.0;
const COPY: f64 = 9.0;
const EVACUATE: f64 = 14.0;
const MARK: f64 = 6.0;
const REARM: f64 = 3.0;
/// Twice the workers copy 1.6 times as fast, as two do. That is this power of their number.
const SPEEDUP: f64 = 0.68;
/// Nanoseconds to stop and resume the world, and for each thread on top.
const STOP: (f64, f64) = (20e3, 2e3);

/// A stretch of a program in which it behaves the same.
#[derive(Clone, Copy, Debug)]
struct Phase {
    /// It ends when either is used up.
    bytes: f64,
    nanos: f64,
    /// What each thread takes to allocate a byte.
    nanos_per_byte: f64,
    object_size: f64,
    /// The share of objects that joins the long-lived data, which is held to `live` bytes.
    keep: f64,
    live: f64,
    oldest_die_first: bool,
    /// The newest bytes are all alive, as while something is being built.
    in_flight: f64,
    /// Old slots logged for each byte allocated.
    stores: f64,
}

impl Phase {
    const GARBAGE: Self = Self {
        bytes: 0.0,
        nanos: f64::INFINITY,
        nanos_per_byte: 0.3,
        object_size: 32.0,
        keep: 0.0,
        live: 0.0,
        oldest_die_first: false,
        in_flight: 0.0,
        stores: 0.0,
    };

    fn build(live: f64) -> Self {
        Self { bytes: live, keep: 1.0, live, ..Self::GARBAGE }
    }

    fn traced(&self, bytes: f64) -> Traced {
        Traced { objects: (bytes / self.object_size) as usize, bytes: bytes as usize, elements: 0 }
    }
}

#[derive(Clone, Copy, Debug)]
struct Machine {
    cores: usize,
    threads: usize,
    /// Each measured cost is off by up to this factor, and this share of them is 20 times too large.
    noise: f64,
    wild: f64,
    /// Nanoseconds that each pause spends on roots.
    roots: f64,
}

impl Machine {
    const QUIET: Self = Self { cores: 2, threads: 1, noise: 1.0, wild: 0.0, roots: 0.0 };
}

/// One scavenge.
#[derive(Clone, Copy, Debug)]
struct Record {
    nursery: f64,
    pause: f64,
    promoted: bool,
    lengthened: bool,
}

#[derive(Default)]
struct Totals {
    records: Vec<Record>,
    marks: usize,
    compactions: usize,
    grown: f64,
    /// Nanoseconds in which the mutators were stopped or were paying, and of all collector work.
    lost: f64,
    work: f64,
    peak_used: f64,
    peak_live: f64,
}

struct Simulation {
    policy: Policy,
    machine: Machine,
    phase: Phase,
    rng: Rng,
    region: f64,
    workers: f64,
    allowance: Allowance,
    old: OldSpace,
    young: f64,
    allocated: f64,
    now: f64,
    /// The running mark's progress, and all that it has to do.
    mark: Option<(f64, Traced)>,
    totals: Totals,
}

impl Simulation {
    /// `largest` is about the most bytes that will be alive.
    fn new(config: Config, machine: Machine, largest: f64, seed: u64) -> Self {
        let mut settings = config.ignore_env().resolve().unwrap();
        (settings.cores, settings.threads) = (machine.cores, machine.cores);
        let (mut policy, region) = (Policy::new(&settings, settings.max_heap), settings.region_size as f64);
        let mut old = OldSpace::default();
        old.grain = (largest / 32.0).max(4.0 * region);
        Self {
            allowance: policy.plan(&HeapView::default()),
            policy,
            machine,
            phase: Phase::GARBAGE,
            rng: Rng::with_seed(seed),
            region,
            workers: machine.cores as f64,
            old,
            young: 0.0,
            allocated: 0.0,
            now: 0.0,
            mark: None,
            totals: Totals::default(),
        }
    }

    fn view(&self) -> HeapView {
        let marking = |(done, all): (f64, Traced)| {
            let bytes = (all.bytes as f64 * done / all.objects.max(1) as f64) as usize;
            Cycle::Marking(Marked { work: done as usize, bytes: bytes.min(all.bytes), ..Marked::default() })
        };
        HeapView {
            now: Duration::from_nanos(self.now as u64),
            allocated: self.allocated as u64,
            cycle: self.mark.map_or(Cycle::Idle, marking),
            young: self.young as usize,
            old: self.old.size() as usize,
            charged: self.young as usize,
            holes: self.old.holes() as usize,
            candidates: self.old.candidates(self.region),
            ..HeapView::default()
        }
    }

    /// What the collector's clock would say of `nanos`.
    fn measure(&mut self, nanos: f64) -> Duration {
        let wild = if self.rng.f64() < self.machine.wild { 20.0 } else { 1.0 };
        Duration::from_nanos((nanos * wild * self.machine.noise.powf(2.0 * self.rng.f64() - 1.0)) as u64)
    }

    fn parallel(&self) -> f64 {
        self.machine.threads.min(self.machine.cores) as f64
    }

    /// Holds the mutators up for `nanos`, which is `work` on one core.
    fn stall(&mut self, nanos: f64, work: f64) {
        self.now += nanos;
        self.totals.lost += nanos;
        self.totals.work += work;
    }

    /// Runs a phase, and returns its scavenges.
    fn run(&mut self, phase: Phase) -> &[Record] {
        let (first, end, last_byte) =
            (self.totals.records.len(), self.now + phase.nanos, self.allocated + phase.bytes);
        self.phase = phase;
        self.old.usable = if phase.object_size >= 128.0 { 0.9 } else { 0.3 };
        while self.now < end && self.allocated < last_byte {
            let budget = (self.allowance.nursery as f64).min(self.allowance.log as f64 / phase.stores);
            let nanos_per_byte = phase.nanos_per_byte / self.parallel();
            // In steps short enough for the timer, and for a mark to end between two scavenges.
            let most =
                (SECOND / 4.0 / nanos_per_byte).min(if self.mark.is_some() { budget / 2.0 } else { budget });
            let bytes = (budget - self.young).min(most).max(0.0);
            self.mutate(bytes, bytes * nanos_per_byte);
            if self.young + 1.0 >= budget {
                self.scavenge(None);
                self.keep_bound();
            }
            while let Some(errand) = self.policy.errand(&self.view(), true, || phase.nanos_per_byte < SECOND)
            {
                let is_mark = matches!(errand, Errand::StartMark(_));
                if is_mark {
                    self.policy.before_errand(&self.view());
                }
                self.scavenge(Some((is_mark, !is_mark)));
            }
        }
        &self.totals.records[first..]
    }

    fn mutate(&mut self, bytes: f64, nanos: f64) {
        (self.young, self.allocated, self.now) =
            (self.young + bytes, self.allocated + bytes, self.now + nanos);
        let (kept, in_flight) = self.survivors();
        self.old.kill(self.phase.live - kept, self.phase.oldest_die_first);
        self.totals.peak_live = self.totals.peak_live.max(self.old.live() + kept + in_flight);
        self.totals.peak_used = self.totals.peak_used.max(self.old.size() + self.young);
        if let Some((done, all)) = self.mark {
            let spare = if self.machine.threads < self.machine.cores { nanos / MARK } else { 0.0 };
            let left = all.objects as f64 - done;
            let paid = (self.allowance.assist_rate * bytes - spare).clamp(0.0, (left - spare).max(0.0));
            self.stall(paid * MARK / self.parallel(), (paid + spare).min(left) * MARK);
            self.advance_mark(paid + spare);
        }
        if self.policy.should_release_candidates(&self.view()) {
            self.old.release_candidates();
        }
    }

    /// The nursery's bytes that will live long, and those that are about to die.
    fn survivors(&self) -> (f64, f64) {
        let kept = (self.young * self.phase.keep).min(self.phase.live);
        (kept, self.phase.in_flight.min(self.young) * (1.0 - self.phase.keep))
    }

    fn advance_mark(&mut self, work: f64) {
        let Some((done, all)) = &mut self.mark else { return };
        *done += work;
        if *done >= all.objects as f64 {
            let (work, bytes) = (all.objects, all.bytes);
            let marked = Marked { work, bytes, rounding: 0, time: self.measure(work as f64 * MARK) };
            self.mark = None;
            self.old.sweep();
            self.totals.marks += 1;
            self.policy.after_mark(&self.view(), marked, 0);
            self.allowance = self.policy.plan(&self.view());
        }
    }

    /// A `request` says whether to start a mark, and whether to evacuate.
    fn scavenge(&mut self, request: Option<(bool, bool)>) {
        let (heap, phase, (kept, in_flight)) = (self.view(), self.phase, self.survivors());
        let young = Young { bytes: heap.young, logged: (self.young * phase.stores) as usize };
        let (plan, survivors) = (self.policy.plan_scavenge(&heap, young), phase.traced(kept + in_flight));
        let (start_mark, partial) = request.unwrap_or((plan.start_mark, plan.partial));
        let rearm = young.logged as f64 * REARM;
        let mut pause = STOP.0 + STOP.1 * self.machine.threads as f64 + self.machine.roots + rearm;

        let scattered = phase.keep * self.region >= phase.object_size;
        let occupied = if scattered { self.young } else { (in_flight + self.region).min(self.young) };
        let promoted = match if request == Some((false, true)) { Method::Copy } else { plan.method } {
            Method::Copy => None,
            Method::Promote => Some(self.young),
            Method::Probe(limit) => {
                let needed = (survivors.work() + young.logged) as f64 * PROBE;
                let share = (limit.as_nanos() as f64 / needed).min(1.0);
                pause += needed * share;
                let probed = Probed {
                    survivors: phase.traced(survivors.bytes as f64 * share),
                    occupied: (occupied * share) as usize,
                    complete: share == 1.0,
                    time: Duration::from_nanos((needed * share) as u64),
                };
                let promote = self.policy.after_probe(&heap, young, &probed);
                promote.then_some(if probed.complete { occupied } else { self.young })
            }
        };
        let (mut work, mut lengthened) = (pause, false);
        let tenured = if let Some(bytes) = promoted {
            self.policy.after_promotion(young, plan.method == Method::Promote);
            self.old.append(bytes, kept);
            bytes
        } else {
            lengthened = self.policy.is_lengthened(&heap, young, partial);
            let before = self.old.size();
            let evacuated = if partial { self.evacuate(&heap, young) } else { 0.0 };
            // What is in flight is flipped, and is dead by the next scavenge.
            let flipped = if start_mark || self.policy.tenure_age() == 0 { 0.0 } else { in_flight };
            let tenured = kept + in_flight - flipped;
            self.totals.peak_used =
                self.totals.peak_used.max(before + self.young + kept + in_flight + evacuated);
            self.old.tenure(tenured, kept);
            let units = survivors.work() + young.logged + phase.traced(evacuated).work();
            let serial = units as f64 * if evacuated > 0.0 { EVACUATE } else { COPY };
            // No more workers join than have a tenth of a millisecond of work each.
            let time = serial / self.workers.min(1.0 + serial / 100e3).powf(SPEEDUP);
            let stats = ScavengerStats { flip_bytes: flipped as u64, ..ScavengerStats::default() };
            let copied = Copied {
                survivors,
                work: units,
                time: self.measure(time),
                partial: evacuated > 0.0,
                stats: &stats,
            };
            self.policy.after_copy(young, &copied);
            (pause, work) = (pause + time, work + serial);
            tenured
        };
        self.stall(pause, work);
        self.totals.grown += tenured;
        self.totals.records.push(Record {
            nursery: self.young,
            pause,
            promoted: promoted.is_some(),
            lengthened,
        });
        let scavenged = Scavenged {
            now: heap.now,
            automatic: request.is_none(),
            young,
            charged: heap.charged,
            budget: self.allowance.nursery,
            tenured: tenured as usize,
            threads: self.machine.threads,
            running: self.machine.threads,
            root_time: self.measure(self.machine.roots),
            rearm_time: self.measure(rearm),
            ..Scavenged::default()
        };
        self.policy.after_scavenge(&scavenged);
        self.young = 0.0;
        if start_mark && self.mark.is_none() {
            self.policy.before_mark(&self.view());
            self.old.take_snapshot();
            self.mark = Some((0.0, phase.traced(self.old.live())));
        }
        self.allowance = self.policy.plan(&self.view());
    }

    /// Returns the bytes copied.
    fn evacuate(&mut self, heap: &HeapView, young: Young) -> f64 {
        let Some((index, bytes, valid)) = self.old.sparsest() else { return 0.0 };
        let candidate = Candidate { live: (valid * self.region) as usize, referrers: 0, compact_group: 0 };
        let shortlist =
            vec![candidate; ((bytes / self.region).ceil() as usize).min(128 * self.machine.cores)];
        let chosen = self.policy.choose_collection_set(heap, &shortlist, young);
        self.old.evacuate(index, chosen.len() as f64 * self.region)
    }

    /// The steps of `driver::low_memory`.
    fn keep_bound(&mut self) {
        let is_over = |this: &Self| this.policy.is_over_bound(&this.view(), 0);
        let mut fresh_mark = false;
        while is_over(self) {
            if self.old.sparsest().is_some() {
                self.scavenge(Some((false, true)));
            } else if let Some((_, all)) = self.mark {
                let work = all.objects as f64 / 64.0 + 1.0;
                self.stall(work * MARK / self.parallel(), work * MARK);
                self.advance_mark(work);
            } else if !std::mem::replace(&mut fresh_mark, true) {
                self.scavenge(Some((true, false)));
            } else if self.policy.should_compact(self.old.free() as usize) {
                self.totals.compactions += 1;
                self.old.compact();
            } else {
                self.policy.accept_size(&self.view());
            }
        }
        self.allowance = self.policy.plan(&self.view());
    }
}
