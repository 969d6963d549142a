//! What a collection does once it has traced all that is strongly reachable.
//!
//! | stage | work |
//! |---|---|
//! | `Trace` | none: tracers set reference objects aside, and follow only soft ones that were used lately |
//! | `Ephemerons` | trace the value of each ephemeron whose key is reached, to a fixed point |
//! | `Clear` | clear soft and weak references, ephemerons and weak roots; find the dead with finalizers |
//! | `Revive` | trace from those, ephemerons included |
//! | `ClearLate` | clear phantom references and what only `Revive` reached; drop dead monitors and synchronizers |
//!
//! The ephemerons whose keys are not reached are first gone over again, which takes no memory, and usually shows
//! that they are dead. Only those that outlast a few such rounds wait in a table, which keeps a chain linear.
//!
//! A stage ends when neither it nor any tracer has work. All four collections run this one machine. A pause
//! runs it to the end. A global mark runs it in slices and changes stage only in pauses, so that a mutator
//! can tell from the stage and a mark bit whether a reference is as good as cleared.

use super::WeakTables;
use super::aftermath::{Aftermath, Finalization};
use super::ephemerons::{Waiter, WaitingEphemerons};
use super::watches::{MEMBER_WORK, Place, Timing, Watch, WatchKind};
use crate::collect::roots::Roots;
use crate::collect::trace::ReferenceStage;
use crate::object::{ObjectRef, ReferenceObject, Slot, Special};
use crate::space::{Regions, RememberedSlot};
use crate::stats::{ReferenceCounts, ReferenceStats};
use crate::sync::{AtomicBool, Ordering};
use crate::threads::{Crew, Worker};

/// The work of one entry, in objects marked.
const ENTRY_WORK: usize = 2;
/// The work of unlinking one from its map.
const UNLINK_WORK: usize = 8;
/// One round traces the values of the live keys, and the next finds whether that has reached more keys.
const ROUNDS: u32 = 2;

/// A collection's view of which objects are alive.
pub(crate) trait Liveness {
    /// Where the object is now, if it has been reached or is not being collected.
    fn survivor(&self, object: ObjectRef) -> Option<ObjectRef>;

    /// Treats `slot`, of a reached `holder` or of a root, as strong.
    fn keep(&mut self, holder: Option<ObjectRef>, slot: Slot);

    /// Traces from an object that is being collected, without updating any slot.
    fn reach(&mut self, object: ObjectRef);

    fn discovered(&mut self) -> &mut Discovered;

    /// The bytes of all that this tracer has reached.
    fn traced_bytes(&self) -> usize;
}

/// What one tracer has met.
#[derive(Default)]
pub(crate) struct Discovered {
    /// The referent slots of reference objects. If a partial collection moves one during a mark, the entry
    /// goes stale, and the copy holds its referent strongly for that mark.
    references: Vec<RememberedSlot>,
    ephemerons: Vec<RememberedSlot>,
    /// Every object reached, while `watching`.
    pub reached: Vec<ObjectRef>,
    pub watching: bool,
    /// Soft references that were last used before this time are weak.
    soft_cutoff: u64,
}

impl Discovered {
    /// Tracers watch from the end of the first stage on.
    pub fn new(soft_cutoff: u64, watching: bool) -> Self {
        Self { soft_cutoff, watching, ..Self::default() }
    }

    /// Sets a newly reached reference object aside, and returns the slots to trace now.
    pub fn add(
        &mut self,
        regions: Regions,
        reference: ReferenceObject,
    ) -> impl Iterator<Item = Slot> + use<> {
        let (kind, cleared) = (reference.kind(), reference.referent().load() == 0);
        if !cleared {
            let list = if kind == Special::Ephemeron { &mut self.ephemerons } else { &mut self.references };
            list.push(RememberedSlot::new(regions, reference.referent()));
        }
        let fresh =
            kind == Special::Soft && reference.number().load(Ordering::Relaxed) as u64 >= self.soft_cutoff;
        let value = cleared || kind != Special::Ephemeron;
        let slots = [fresh.then(|| reference.referent()), value.then(|| reference.value())];
        slots.into_iter().flatten().chain([reference.queue(), reference.next()])
    }
}

#[derive(Default)]
pub(crate) struct References {
    pub stage: ReferenceStage,
    /// Where the watched objects that are being collected are filed.
    places: Vec<Place>,
    /// Those that the stage has yet to look at.
    unvisited: Vec<Place>,
    /// The watches that are left of the last of those, if a slice stopped within it.
    watches_left: Option<usize>,
    references: Vec<RememberedSlot>,
    phantoms: Vec<RememberedSlot>,
    ephemerons: Vec<RememberedSlot>,
    /// Those whose keys this round has not found reached, the stage's earlier rounds, and the bytes traced before it.
    undecided: Vec<RememberedSlot>,
    rounds: u32,
    traced: usize,
    waiting: WaitingEphemerons,
    /// Ephemerons whose keys and values have been reached, and whose slots have yet to be updated.
    woken: Vec<ReferenceObject>,
    reached: Vec<ObjectRef>,
    unreached_finalizers: Vec<Finalization>,
    /// To run once the collection has ended.
    finalizations: Vec<Finalization>,
    /// The bytes that were traced before `Revive`, and after that stage the bytes that it added.
    revived: usize,
    /// The bytes of the entries that leave their maps.
    unlinked: usize,
    /// Cleared references, for the caller to link into their queues or unlink from their maps once stores are safe.
    pub to_enqueue: Vec<ObjectRef>,
    pub stats: ReferenceStats,
    steps: usize,
}

fn reference_at(regions: Regions, entry: RememberedSlot) -> Option<ReferenceObject> {
    // SAFETY: `Discovered::add` recorded a referent slot, and the entry is not stale.
    entry.get(regions).map(|slot| unsafe { ReferenceObject::around(slot) })
}

/// Removes the last entry, and starts the miss of a later one.
fn pop_entry(regions: Regions, entries: &mut Vec<RememberedSlot>) -> Option<RememberedSlot> {
    entries.iter().nth_back(16).inspect(|later| later.address(regions).prefetch());
    entries.pop()
}

fn keep_both(live: &mut impl Liveness, ephemeron: ReferenceObject) {
    live.keep(Some(ephemeron.object()), ephemeron.referent());
    live.keep(Some(ephemeron.object()), ephemeron.value());
}

impl References {
    pub fn new(places: Vec<Place>) -> Self {
        Self { places, ..Self::default() }
    }

    pub fn set_places(&mut self, places: Vec<Place>) {
        self.places = places;
    }

    pub fn absorb(&mut self, found: &mut Discovered) {
        self.stats.ephemeron_stats.candidates += found.ephemerons.len() as u64;
        self.references.append(&mut found.references);
        self.ephemerons.append(&mut found.ephemerons);
        // An ephemeron that starts to wait later sees the key's mark for itself.
        if self.waiting.is_empty() || self.stage.is_clearing() {
            found.reached.clear();
        }
        self.reached.append(&mut found.reached);
    }

    /// The dead with finalizers that are no longer watched and not yet roots.
    pub fn finalizer_roots(&self) -> impl Iterator<Item = Slot> {
        self.unreached_finalizers.iter().map(|finalization| finalization.root.slot())
    }

    pub fn has_work(&self) -> bool {
        match self.stage {
            ReferenceStage::Trace => false,
            ReferenceStage::Ephemerons | ReferenceStage::Revive => {
                !(self.ephemerons.is_empty()
                    && self.reached.is_empty()
                    && self.unreached_finalizers.is_empty())
            }
            ReferenceStage::Clear | ReferenceStage::ClearLate => {
                !(self.references.is_empty()
                    && self.woken.is_empty()
                    && self.undecided.is_empty()
                    && self.waiting.is_empty()
                    && self.unvisited.is_empty())
            }
        }
    }

    /// Starts another round or the next stage, when no work is left anywhere. False after the last stage. `traced` bytes
    /// have been reached so far. It needs a pause.
    pub fn advance(
        &mut self,
        weak: &WeakTables,
        regions: Regions,
        traced: usize,
        survivor: impl FnMut(ObjectRef) -> Option<ObjectRef>,
    ) -> bool {
        if std::mem::replace(&mut self.traced, traced) != traced && !self.undecided.is_empty() {
            self.ephemerons = std::mem::take(&mut self.undecided);
            self.rounds += 1;
            return true;
        }
        let Some(&next) = ReferenceStage::ALL.get(self.stage as usize + 1) else { return false };
        (self.stage, self.rounds) = (next, 0);
        if next.is_clearing() {
            self.unvisited = weak.watches.occupied(self.timing(), &self.places);
        }
        if next == ReferenceStage::Clear {
            weak.sources.sweep(regions, survivor);
        }
        if next == ReferenceStage::Revive {
            self.revived = traced;
        }
        if next == ReferenceStage::ClearLate {
            self.revived = traced.saturating_sub(self.revived);
            self.references.append(&mut self.phantoms);
            self.stats.monitor_reference_candidates = weak.monitors.len() as u64;
        }
        true
    }

    fn timing(&self) -> Timing {
        if self.stage == ReferenceStage::Clear { Timing::Early } else { Timing::Late }
    }

    /// Does about `budget` of the stage's work, and returns how much.
    pub fn work(
        &mut self,
        weak: &WeakTables,
        roots: &Roots,
        live: &mut impl Liveness,
        budget: usize,
    ) -> usize {
        let regions = roots.regions;
        // Beside a step for each entry.
        let (mut steps, mut extra) = (0, 0);
        while ENTRY_WORK * steps + extra < budget && self.has_work() {
            steps += 1;
            if !self.stage.is_clearing() {
                self.trace_one(roots, live);
            } else if let Some(entry) = pop_entry(regions, &mut self.references) {
                reference_at(regions, entry)
                    .inspect(|&reference| self.decide(regions, live, reference, entry));
            } else if let Some(ephemeron) = self.woken.pop() {
                self.woken.iter().nth_back(16).inspect(|later| later.referent().address().prefetch());
                keep_both(live, ephemeron);
            } else if let Some(entry) = pop_entry(regions, &mut self.undecided) {
                extra += reference_at(regions, entry).map_or(0, |ephemeron| self.clear_ephemeron(ephemeron));
            } else if !self.waiting.is_empty() {
                let mut waiting = std::mem::take(&mut self.waiting);
                waiting.take_some(|Waiter { ephemeron, .. }| {
                    (steps, extra) = (steps + 1, extra + self.clear_ephemeron(ephemeron));
                });
                self.waiting = waiting;
            } else if let Some(&place) = self.unvisited.last() {
                let (timing, left) = (self.timing(), self.watches_left.unwrap_or(usize::MAX));
                let (work, left) = weak.watches.refile(regions, (timing, place), left, budget, |watch| {
                    steps += 1;
                    self.decide_watch(weak, roots, live, watch)
                });
                extra += work;
                self.watches_left = (left != 0).then_some(left);
                if left == 0 && self.unvisited.pop().is_some() && timing == Timing::Early {
                    let members = weak.watches.follow_members(regions, place, |object| live.survivor(object));
                    (steps, extra) = (steps + members, extra + MEMBER_WORK * members);
                }
            }
        }
        self.steps += steps;
        ENTRY_WORK * steps + extra
    }

    fn trace_one(&mut self, roots: &Roots, live: &mut impl Liveness) {
        let regions = roots.regions;
        if let Some(key) = self.reached.pop() {
            self.waiting.wake(regions, key, |Waiter { ephemeron, value }| {
                value.inspect(|&value| live.reach(value));
                rare!(EphemeronWoken);
                self.woken.push(ephemeron);
            });
        } else if let Some(entry) = pop_entry(regions, &mut self.ephemerons) {
            let Some(ephemeron) = reference_at(regions, entry) else { return };
            let unreached =
                |slot: Slot| regions.decode(slot.load()).filter(|&object| live.survivor(object).is_none());
            // A value that a mutator stores later is alive by the snapshot.
            match unreached(ephemeron.referent()) {
                Some(_) if self.rounds < ROUNDS => self.undecided.push(entry),
                Some(key) => self.waiting.insert(
                    regions,
                    key,
                    Waiter { ephemeron, value: unreached(ephemeron.value()) },
                ),
                None => keep_both(live, ephemeron),
            }
        } else if let Some(finalization) = self.unreached_finalizers.pop() {
            roots.add(&finalization.root);
            live.keep(None, finalization.root.slot());
            self.finalizations.push(finalization);
        }
    }

    /// Returns the work that this adds.
    fn clear_ephemeron(&mut self, ephemeron: ReferenceObject) -> usize {
        ephemeron.referent().store(0);
        ephemeron.value().store(0);
        self.stats.ephemeron_stats.cleared += 1;
        if ephemeron.queue().load() == 0 {
            return 0;
        }
        self.to_enqueue.push(ephemeron.object());
        self.unlinked += ephemeron.object().size();
        UNLINK_WORK
    }

    /// Updates or clears one weak, soft or phantom reference.
    fn decide(
        &mut self,
        regions: Regions,
        live: &mut impl Liveness,
        reference: ReferenceObject,
        entry: RememberedSlot,
    ) {
        let (kind, late) = (reference.kind(), self.stage == ReferenceStage::ClearLate);
        // A weak or soft one that only a finalizer can reach is neither counted nor queued.
        let counts = match kind {
            Special::Phantom if !late => return self.phantoms.push(entry),
            Special::Phantom => &mut self.stats.phantom_reference_stats,
            _ if late => &mut ReferenceCounts::default(),
            Special::Soft => &mut self.stats.soft_reference_stats,
            _ => &mut self.stats.weak_reference_stats,
        };
        counts.candidates += 1;
        let Some(referent) = regions.decode(reference.referent().load()) else { return };
        if live.survivor(referent).is_some() {
            live.keep(Some(reference.object()), reference.referent());
        // Relaxed: it only decides between this and the embedder's own clearing.
        } else if reference.referent().atomic().swap(0, Ordering::Relaxed) != 0 {
            counts.cleared += 1;
            if reference.queue().load() != 0 && (kind == Special::Phantom || !late) {
                counts.enqueued += 1;
                self.to_enqueue.push(reference.object());
            }
        }
    }

    /// Returns the watch, with its object's new address, if it is still needed.
    fn decide_watch(
        &mut self,
        weak: &WeakTables,
        roots: &Roots,
        live: &impl Liveness,
        watch: Watch,
    ) -> Option<Watch> {
        let (survivor, stats) = (live.survivor(watch.object), &mut self.stats);
        match watch.kind {
            WatchKind::Finalizer(_) => stats.unfinalized_candidates += 1,
            WatchKind::Synchronizer => {
                let young = |object: ObjectRef| roots.regions.state_at(object.address()).stays_young();
                stats.ownable_synchronizer_candidates += 1;
                stats.ownable_synchronizer_total_survived += u64::from(survivor.is_some());
                stats.ownable_synchronizer_nursery_survived += u64::from(survivor.is_some_and(young));
            }
            _ => {}
        }
        match (survivor, watch.kind) {
            (Some(object), kind) => return Watch::moved(object, kind),
            (None, WatchKind::Finalizer(run)) => {
                stats.unfinalized_enqueued += 1;
                self.unreached_finalizers
                    .push(Finalization { root: roots.cell_for_finalizer(watch.object), run });
            }
            (None, WatchKind::WeakRoot(cell)) => cell.slot().store(0),
            (None, WatchKind::Monitor(monitor)) => {
                stats.monitor_reference_cleared += 1;
                weak.monitors.remove(&monitor);
            }
            (None, WatchKind::Synchronizer) => {}
        }
        None
    }

    /// Traces from what the crew's leader holds, and runs every stage. Helpers that join later take their
    /// setting from `watching`.
    pub fn process<W: Worker + Liveness>(
        &mut self,
        weak: &WeakTables,
        roots: &Roots,
        crew: &mut Crew<'_, W>,
        watching: &AtomicBool,
    ) {
        loop {
            crew.drain();
            // Relaxed: the gang's lock publishes it.
            watching.store(true, Ordering::Relaxed);
            let mut traced = 0;
            crew.for_each(|worker| {
                traced += worker.traced_bytes();
                worker.discovered().watching = true;
                self.absorb(worker.discovered());
            });
            while !self.has_work() {
                if !self.advance(weak, roots.regions, traced, |object| crew.leader.survivor(object)) {
                    return;
                }
            }
            self.work(weak, roots, &mut crew.leader, usize::MAX);
        }
    }

    pub fn finish(self) -> Aftermath {
        let Self { stats, steps, to_enqueue, finalizations, revived, unlinked, .. } = self;
        Aftermath { stats, steps, to_enqueue, finalizations, revived, unlinked, ..Aftermath::default() }
    }
}
