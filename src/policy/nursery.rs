//! The nursery's size, and whether a scavenge copies it or promotes it in place.
//!
//! **The method** is the cheaper one. With `S` bytes of survivors in regions of `R` bytes:
//!
//! ```text
//!   copying    =  S * copy  +  S * persistence * price  +  time past the pause target * OVERRUN_WEIGHT
//!   promoting  =  R * price  +  (R - S) * copy
//! ```
//!
//! `price` is what a byte of growth in old space costs in marking. The last term is for winning back the garbage
//! between the survivors, which takes copying too.
//!
//! **The size** is the least of three: what makes pauses a small part of the time, what there is room for, and what
//! leaves no more survivors than a pause can copy. Only *scattered* survivors count toward that. Those that fill their
//! regions can be promoted instead, however many they are.
//!
//! **Finding `S`** takes a probe, unless the nursery could not overrun the pause if it all survived. A probe can stop
//! at any time, and copying cannot. While one result after another says to promote, ever more is promoted *unseen*
//! between two.

use std::time::Duration;

use super::costs::{average, peak};
use super::{Copied, Cycle, HeapView, Policy, Probed, Traced, Young};

/// A nanosecond past the pause target counts as this many, since that goal outranks speed.
const OVERRUN_WEIGHT: f64 = 8.0;
/// Bytes that a thread allocates for each nanosecond of pause. At 4 bytes a nanosecond, pauses are then 1% of its
/// time.
const BYTES_PER_PAUSE_NANO: f64 = 400.0;
/// The least size for each running thread, where there is room: enough that stopping the threads costs next to
/// nothing, and that objects have time to die.
const BASE_SIZE: usize = 8 << 20;
/// The first size. It can double at each scavenge.
const FIRST_SIZE: usize = 2 << 20;
/// The nursery can count on this share of the headroom. Beyond that it borrows half of what old space has yet to use.
const RESERVED_SHARE: f64 = 0.25;
/// Expected survivors may take this share of a planned pause, since their number varies. So may the log.
const SURVIVOR_SHARE: f64 = 0.6;
/// The same in a partial collection, which needs the rest for old regions.
const SURVIVOR_SHARE_OF_PARTIAL: f64 = 0.25;
/// A host's roots cost the same in each pause, since it stops its threads and walks their whole stacks. So survivors may
/// take this many times as long, at the cost of the margin. Native roots cost by what has changed, which no size spreads.
const TIMES_ROOTS: f64 = if cfg!(hosted) { 3.0 } else { 0.0 };
/// Between two probes, a large heap promotes no more than this part of its headroom, or this many bytes.
const UNSEEN_PART: usize = 4;
const UNSEEN_BYTES: usize = 32 << 20;
/// A probe may take this share of the pause target. It needs no margin, but a copy may follow it.
const PROBE_SHARE: f64 = 0.5;
/// The work in a byte of ordinary small objects, which have four words, and the nanoseconds that copying it takes.
/// A program may turn to those at any time.
const SMALL_DENSITY: f64 = 1.0 / 32.0 + 1.0 / 128.0;
const SMALL_COPY_COST: f64 = 0.5;
/// A nursery of fewer regions says nothing about the program, and promoting it would waste much of its last.
const LEAST_REGIONS: usize = 4;
/// Fewer bytes of survivors do not show what they are like.
const LEAST_SAMPLE: usize = 32 << 10;
/// Each thread gets at least this many TLHs from a nursery, since its last is left half empty.
const TLHS_PER_THREAD: usize = 8;

/// How to empty the nursery.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    Copy,
    Promote,
    /// Trace it for up to this long, and then ask [`Policy::after_probe`].
    Probe(Duration),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ScavengePlan {
    pub method: Method,
    pub start_mark: bool,
    /// Evacuate old regions too, if the nursery is copied.
    pub partial: bool,
}

pub(super) struct Nursery {
    /// The allocate space that is wanted, and what the last plan could give.
    wanted: usize,
    size: usize,
    /// The work of copying a surviving byte.
    density: f64,
    /// The work that each byte of the nursery leaves for a copy, and the part of that from scattered survivors.
    work_per_byte: f64,
    scattered_work_per_byte: f64,
    /// The work that the last few scavenges would have been, as copies.
    work: f64,
    /// The share of the nursery's bytes that survives.
    survival: f64,
    /// Bytes that the last result allowed to be promoted unseen, and those of them that are left.
    trust: usize,
    unseen: usize,
    /// The last probe did not finish, or there has been none, so the next nursery is small enough that one must.
    unmeasured: bool,
    /// This nursery was sized to be copied, because only copying fills holes or evacuates.
    must_copy: bool,
    /// The last result has come from a probe, so the copy that follows adds nothing to it.
    probed: bool,
    /// Threads that allocate, and how many of them can run at once.
    threads: usize,
    parallel: usize,
}

impl Default for Nursery {
    fn default() -> Self {
        Self {
            wanted: FIRST_SIZE,
            size: FIRST_SIZE,
            density: SMALL_DENSITY,
            work_per_byte: SMALL_DENSITY / 4.0,
            scattered_work_per_byte: 0.0,
            work: 0.0,
            survival: 0.25,
            trust: 0,
            unseen: 0,
            unmeasured: true,
            must_copy: false,
            probed: false,
            threads: 1,
            parallel: 1,
        }
    }
}

impl Nursery {
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn density(&self) -> f64 {
        self.density
    }

    pub fn prefers_promotion(&self) -> bool {
        self.trust != 0
    }

    pub fn observe_threads(&mut self, threads: usize, cores: usize) {
        // They come and go faster than scavenges do, so the count falls slowly.
        self.threads = threads.max(self.threads - self.threads.div_ceil(4)).max(1);
        self.parallel = self.threads.min(cores);
    }

    fn observe_density(&mut self, survivors: &Traced) {
        if survivors.bytes >= LEAST_SAMPLE {
            average(&mut self.density, survivors.work() as f64 / survivors.bytes as f64);
        }
    }
}

impl Policy {
    /// The work that a planned pause can copy.
    pub(super) fn copy_capacity(&self) -> f64 {
        self.planned_pause() / self.costs.copy.nanos()
    }

    /// The part of the target that old space leaves to the nursery.
    pub(super) fn nursery_reserve(&self) -> usize {
        let headroom = self.sizing.headroom() as f64;
        match self.settings.nursery {
            Some(fixed) => fixed.min(((1.0 - RESERVED_SHARE) * headroom) as usize),
            // A nursery that is promoted whole needs no time for its objects to die.
            None if self.nursery.prefers_promotion() => BASE_SIZE.min((RESERVED_SHARE * headroom) as usize),
            None => self.nursery.wanted.min((RESERVED_SHARE * headroom) as usize),
        }
    }

    /// Whether holes are all that is left under the target. Only copying can use them.
    pub fn must_fill_holes(&self, heap: &HeapView) -> bool {
        let regions = self.target().saturating_sub(heap.old + self.nursery_reserve());
        heap.holes > regions.max(self.nursery_reserve())
    }

    /// The largest nursery that could not pass the pause target, even if it all survived.
    fn harmless_size(&self) -> f64 {
        self.pause_target() / (self.costs.copy.nanos() * self.nursery.density).max(SMALL_COPY_COST)
    }

    /// Returns the bytes and the log's work that bring on the next scavenge, and the bytes that it may copy.
    pub(super) fn plan_nursery(&mut self, heap: &HeapView) -> (usize, usize, usize) {
        let evacuating = self.is_evacuating(heap);
        let must_copy = evacuating || self.must_fill_holes(heap) || !self.settings.promote_in_place;
        let (roots, share) =
            (self.costs.roots.nanos(), if evacuating { SURVIVOR_SHARE_OF_PARTIAL } else { SURVIVOR_SHARE });
        let spreading = (TIMES_ROOTS * roots / SURVIVOR_SHARE).min(self.pause_target() - roots);
        let time = self.planned_pause().max(spreading) * share;
        let (nursery, copy) = (&self.nursery, self.costs.copy.nanos());
        let probed_copy = copy + self.costs.probe.nanos();

        let pause = roots + nursery.work * copy;
        let amortizing = nursery.parallel as f64 * (pause * BYTES_PER_PAUSE_NANO).max(BASE_SIZE as f64);
        let work_per_byte = if must_copy { nursery.work_per_byte } else { nursery.scattered_work_per_byte };
        // A harmless nursery needs no probe, which leaves its copy more time.
        let fitting =
            (time / copy / work_per_byte).min(self.harmless_size()).max(time / probed_copy / work_per_byte);
        // No smaller one would help: all of this could be traced and copied.
        let measurable = if must_copy { time } else { self.planned_pause() } / probed_copy / nursery.density;
        let mut wanted = amortizing.min(fitting.max(measurable));
        if !self.settings.promote_in_place {
            wanted = wanted.min(self.harmless_size());
        }
        self.nursery.wanted = (wanted as usize).max(self.settings.region_size);

        let mut size = match self.settings.nursery {
            Some(total) => total - self.survivor_bytes(),
            None => {
                let borrowed = self.target().saturating_sub(heap.old) / 2;
                let doubled = (2 * self.nursery.size).max(FIRST_SIZE);
                self.nursery.wanted.min(doubled).min(borrowed.max(self.nursery_reserve()))
            }
        };
        (self.nursery.size, self.nursery.must_copy) = (size, must_copy);
        if self.settings.nursery.is_some() {
            // The last survivors live in the allocate space.
            size = size.saturating_sub(self.tenuring.flipped).max(size / 4);
        }
        if self.nursery.unmeasured {
            size = size.min((measurable as usize).max(LEAST_REGIONS * self.settings.region_size));
        }
        // The rest of the room is for the copies. A partial collection, which a sweep may bring on, needs more.
        let copies = match self.settings.nursery {
            _ if evacuating || matches!(heap.cycle, Cycle::Sweeping) => 2.0,
            // It gives way only as far as it must. If more survives than expected, it can be promoted.
            Some(_) if self.settings.promote_in_place => self.nursery.survival,
            _ => 1.0,
        };
        let room = self.sizing.ceiling(heap).saturating_sub(heap.used());
        // The last survivors will be copied too.
        let spare = room as f64 - self.tenuring.flipped as f64 * copies.min(1.0);
        let affordable = (spare / (1.0 + copies)) as usize;
        let size = size.min(heap.charged + affordable.max(self.sizing.least_nursery() / 4));

        if self.nursery.unseen != 0 && !must_copy {
            return (size, (self.planned_pause() / self.costs.rearm.nanos() * SURVIVOR_SHARE) as usize, 0);
        }
        let log = time / (copy + self.costs.rearm.nanos());
        let copied = (size as f64 * self.nursery.survival).min(self.copy_capacity() / self.nursery.density);
        let old = if evacuating { self.copy_capacity() / self.nursery.density } else { 0.0 };
        (size, log as usize, ((1.5 * copied + old) as usize + 2 * self.settings.region_size).min(room / 3))
    }

    pub(super) fn tlh_size(&self, nursery: usize) -> usize {
        let Nursery { threads, parallel, .. } = self.nursery;
        let share = if threads > 1 { nursery / threads / TLHS_PER_THREAD } else { usize::MAX };
        // No TLH may be able to hold a large object.
        let adaptive = (self.settings.tlh_size * parallel).min(share).min(self.settings.region_size / 2);
        if self.settings.tlh_is_fixed { self.settings.tlh_size } else { adaptive }
    }

    /// Whether promoting `regions` bytes costs less than copying the `survivors` in them, which would pass the pause
    /// target by `overrun` nanoseconds.
    fn is_promotion_cheaper(&self, survivors: usize, regions: usize, overrun: f64) -> bool {
        let (price, live) = (self.growth_price(), survivors as f64);
        let copy = self.costs.copy.nanos() * self.nursery.density;
        let copying = live * (copy + self.tenuring.persistence * price) + OVERRUN_WEIGHT * overrun.max(0.0);
        regions as f64 * price + (regions as f64 - live).max(0.0) * copy < copying
    }

    /// Whether it is cheaper to promote all of such nurseries. What was flipped last time says nothing about that.
    fn is_mostly_alive(&self, young: Young, survivors: &Traced) -> bool {
        let flipped = self.tenuring.flipped;
        self.is_promotion_cheaper(
            survivors.bytes.saturating_sub(flipped),
            young.bytes.saturating_sub(flipped),
            0.0,
        )
    }

    /// Whether `bytes` more of old space would leave a nursery under the ceiling.
    fn has_room_to_promote(&self, heap: &HeapView, bytes: usize) -> bool {
        let nursery = self.settings.nursery.unwrap_or(self.sizing.least_nursery());
        heap.old + bytes + nursery <= self.sizing.ceiling(heap)
    }

    /// Whether copying would keep the pause target and the bound, even if all survived.
    fn is_harmless(&self, heap: &HeapView, young: Young) -> bool {
        young.bytes as f64 <= self.harmless_size() && heap.used() + young.bytes <= self.sizing.ceiling(heap)
    }

    fn is_substantial(&self, young: Young) -> bool {
        young.bytes >= LEAST_REGIONS * self.settings.region_size
    }

    /// For a scavenge that may choose for itself.
    pub fn plan_scavenge(&self, heap: &HeapView, young: Young) -> ScavengePlan {
        let (nursery, has_room) = (&self.nursery, self.has_room_to_promote(heap, young.bytes));
        let log_overruns = young.logged as f64 * self.costs.copy.nanos() > self.pause_target();
        let expects_promotion = nursery.prefers_promotion() || nursery.unmeasured;
        let method = if !self.settings.promote_in_place {
            Method::Copy
        } else if log_overruns && has_room && !(self.is_evacuating(heap) && self.must_evacuate(heap)) {
            Method::Promote
        } else if !self.is_substantial(young) {
            Method::Copy
        } else if nursery.unseen != 0 && !nursery.must_copy && has_room {
            Method::Promote
        } else if self.is_harmless(heap, young) && (nursery.must_copy || !expects_promotion) {
            Method::Copy
        } else {
            // A fixed nursery can be too large for any pause, and only a whole probe says what is best for it.
            let expected = young.bytes as f64 * nursery.scattered_work_per_byte * self.costs.probe.nanos();
            Method::Probe(
                Duration::from_nanos((PROBE_SHARE * self.pause_target()).max(2.0 * expected) as u64),
            )
        };
        let growth = if method == Method::Promote { young.bytes } else { self.expected_survivors(young) };
        let start_mark = self.is_mark_due(heap, growth);
        // A mark's start has work of its own, and the candidates can wait for the next pause.
        ScavengePlan { method, start_mark, partial: !start_mark && self.is_partial_due(heap) }
    }

    /// The bytes that are expected to survive.
    pub(super) fn expected_survivors(&self, young: Young) -> usize {
        (young.bytes as f64 * self.nursery.survival) as usize
    }

    /// The work that copying the nursery is expected to be.
    pub(super) fn expected_work(&self, young: Young) -> usize {
        (young.bytes as f64 * self.nursery.work_per_byte) as usize
    }

    /// Whether a copying pause is expected to take longer than usual, since there is no room to do otherwise.
    pub fn is_lengthened(&self, heap: &HeapView, young: Young, partial: bool) -> bool {
        let overflows = self.expected_work(young).max(young.logged) as f64 > self.copy_capacity();
        overflows || (partial && self.lengthening(heap) > 1.0)
    }

    /// Returns whether to promote in place.
    pub fn after_probe(&mut self, heap: &HeapView, young: Young, probed: &Probed) -> bool {
        let Probed { survivors, occupied, time, .. } = *probed;
        self.costs.probe.observe(survivors.work() + young.logged, time);
        self.nursery.observe_density(&survivors);
        if !probed.complete {
            // They may all be alive, and copying that many could keep neither the pause target nor the bound.
            self.nursery.unmeasured = true;
            return true;
        }
        self.observe_survivors(young, &survivors, occupied);
        let copying = (survivors.work() + young.logged) as f64 * self.costs.copy.nanos();
        let overrun = time.as_nanos() as f64 + copying - self.pause_target();
        let promote = if heap.used() + survivors.bytes
            > self.sizing.ceiling(heap).max(heap.used() + occupied / 2)
        {
            // There is no room for the copies, and they would free little.
            true
        } else if copying <= self.planned_pause() {
            // A few survivors are copied even if they lie together, since most such are about to die.
            !self.nursery.must_copy && self.is_mostly_alive(young, &survivors)
        } else {
            // With a fixed nursery the overrun would be no exception, and old space would fill with garbage.
            let is_exception = self.settings.nursery.is_none() && self.has_room_to_promote(heap, occupied);
            self.is_promotion_cheaper(survivors.bytes, occupied, if is_exception { overrun } else { 0.0 })
        };
        self.nursery.probed = !promote;
        promote
    }

    /// Takes in an exact result: the survivors were in regions of `occupied` bytes.
    fn observe_survivors(&mut self, young: Young, survivors: &Traced, occupied: usize) {
        self.nursery.unmeasured &= young.bytes == 0;
        if !self.is_substantial(young) {
            self.nursery.unseen = 0;
            return;
        }
        let scattered = !self.is_promotion_cheaper(survivors.bytes, occupied, 0.0);
        let promote_all = self.settings.promote_in_place && self.is_mostly_alive(young, survivors);
        // That much garbage may then be promoted by mistake.
        let most = self.sizing.headroom().min(UNSEEN_BYTES.max(self.sizing.headroom() / UNSEEN_PART));
        let trust = (2 * self.nursery.trust.max(young.bytes)).min(most);
        let (nursery, work) = (&mut self.nursery, (survivors.work() + young.logged) as f64);
        nursery.trust = if promote_all { trust } else { 0 };
        nursery.unseen = nursery.trust;
        average(&mut nursery.work, work);
        nursery.survival = (survivors.bytes as f64 / young.bytes as f64).min(1.0);
        peak(&mut nursery.work_per_byte, work / young.bytes as f64);
        if promote_all {
            nursery.scattered_work_per_byte = 0.0;
        } else {
            peak(
                &mut nursery.scattered_work_per_byte,
                if scattered { work / young.bytes as f64 } else { 0.0 },
            );
        }
    }

    pub fn after_copy(&mut self, young: Young, copied: &Copied<'_>) {
        let cost = if copied.partial { &mut self.costs.evacuate } else { &mut self.costs.copy };
        cost.observe(copied.work, copied.time);
        if !std::mem::take(&mut self.nursery.probed) {
            self.nursery.observe_density(&copied.survivors);
            self.observe_survivors(young, &copied.survivors, young.bytes);
        }
        self.adapt_tenuring(copied.stats);
    }

    /// `unseen` says that no probe came first.
    pub fn after_promotion(&mut self, young: Young, unseen: bool) {
        if unseen {
            self.nursery.unseen = self.nursery.unseen.saturating_sub(young.bytes);
        }
        (self.tenuring.flipped, self.nursery.probed) = (0, false);
    }
}
