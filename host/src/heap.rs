//! What a host calls.

use std::marker::PhantomData;
use std::ops::Range;

use crate::collect::{Collector, Inside, MutatorThread};
use crate::object::{Tagging, model};
use crate::output::{Journal, Output};
use crate::stats::{CollectionKind, HeapStats};
use crate::sync::{Arc, Ordering};
use crate::{AllocError, Allocation, Barrier, Config, Host, Reference, Tlh};

/// A heap of a host's objects. It must outlast its [`Mutator`]s' calls.
pub struct Heap(Arc<Collector>);

/// How far an object has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    /// It is in the nursery, and has survived this many scavenges.
    Young(u8),
    /// The last full collection made it old, and was the first collection that it survived.
    NewlyOld,
    /// Any other in the heap.
    Old,
}

/// A collection that a host asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Copy the nursery, and tenure the objects that have survived this many scavenges.
    Scavenge(u8),
    /// Start a mark, unless one is running, and do not wait for it.
    StartMark,
    /// Run one of this kind, and wait for its end.
    Whole(CollectionKind),
}

impl Request {
    /// The most scavenges that an object can survive in the nursery.
    pub const OLDEST_AGE: u8 = 14;
}

impl Heap {
    /// The error is a message for the user.
    pub fn new<H: Host>(config: Config, host: H) -> Result<Self, String> {
        let settings = config.resolve().map_err(|error| error.to_string())?;
        let needs_types = [
            ("PROFILE", settings.profile.is_some()),
            ("SAMPLE_INTERVAL", settings.sample_interval.is_some()),
            ("COUNT_ALLOCATIONS", settings.count_allocations),
            ("SNAPSHOT_ON_OOM", settings.snapshot_on_oom.is_some()),
        ];
        if let Some((name, _)) = needs_types.into_iter().find(|&(_, is_set)| is_set) {
            return Err(format!(
                "COPPICE_{name} needs the names of types, which this runtime does not give; unset it"
            ));
        }
        let stats = settings.stats.as_deref().map(Output::create).transpose();
        let stats = stats.map_err(|(path, error)| format!("cannot write to {path:?}: {error}"))?;
        let (journal, megabytes) = (Journal::new(&settings, stats), settings.max_heap >> 20);
        model::describe_with(H::describe);
        Collector::new(settings, Tagging::PLAIN, journal, crate::verify::verify, Box::new(host)).map(Self).map_err(|error| {
            format!("cannot reserve address space for a heap of {megabytes}M ({error}); lower COPPICE_MAX_HEAP")
        })
    }

    /// The tables for the host's barrier. They stay where they are.
    pub fn barrier(&self) -> Barrier {
        self.0.space.barrier()
    }

    /// Registers the calling thread, until the result is dropped.
    pub fn mutator(&self) -> Mutator {
        let thread = self.0.register(format!("the host's thread {:?}", std::thread::current().id()));
        Mutator { gc: Arc::clone(&self.0), thread, not_send: PhantomData }
    }

    /// Whether an address lies in the heap's reservation.
    #[inline]
    pub fn contains(&self, address: usize) -> bool {
        self.0.space.memory.regions.contain(address).is_some()
    }

    /// Within a pause, an object that is being evacuated still counts as young.
    #[inline]
    pub fn is_young(&self, object: Reference) -> bool {
        object.is_young(self.0.space.memory.regions)
    }

    /// `None` for an object outside the heap.
    ///
    /// # Safety
    /// The reference is valid, and the host is not suspended meanwhile.
    pub unsafe fn age(&self, object: Reference) -> Option<Age> {
        let found = self.0.space.memory.regions.decode(object.word())?;
        Some(match () {
            () if self.is_young(object) => Age::Young(found.header().age()),
            () if found.is_fresh() => Age::NewlyOld,
            () => Age::Old,
        })
    }

    /// Gives up what is left of the TLH of a thread that is ending.
    ///
    /// # Safety
    /// It is that, and the host is not suspended meanwhile.
    pub unsafe fn abandon(&self, tlh: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe { self.0.abandon_tlh(tlh) };
    }

    /// The bytes of the objects that no collection has found dead, and of the TLHs.
    pub fn object_bytes(&self) -> usize {
        self.0.object_bytes()
    }

    /// The totals. It takes a few locks, but never waits for a pause.
    pub fn stats(&self) -> HeapStats {
        self.0.stats()
    }

    /// The most bytes that it may use.
    pub fn limit(&self) -> usize {
        self.0.space.memory.limit()
    }

    /// The bytes that bring on the next scavenge, and how many of those have been allocated.
    pub fn nursery_budget(&self) -> (usize, usize) {
        (self.0.pacing.meters.budget(), self.0.pacing.meters.charged())
    }

    /// The bytes in old regions that the last sweep found free, and that have not been used since.
    pub fn hole_bytes(&self) -> usize {
        let space = &self.0.space;
        space.old.hole_bytes() + space.mutator_hole_bytes() + space.old.dark_matter()
    }

    /// While this is on, a mark starts only on request, or for want of memory.
    pub fn defer_marks(&self, on: bool) {
        self.0.hosting.defers_marks.store(on, Ordering::Relaxed);
    }

    /// Lets no collection start by itself from now on, unless memory runs out. It is for a host that is exiting.
    pub fn wind_down(&self) {
        self.0.hosting.hold.close();
    }

    /// Lets collections start by themselves again, after [`Mutator::begin_hold`].
    pub fn end_hold(&self) {
        self.0.hosting.hold.end();
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.0.shut_down();
    }
}

/// One thread of the host. Each method may suspend the host, or wait for a pause, so the thread's roots must be in order.
pub struct Mutator {
    gc: Arc<Collector>,
    thread: Arc<MutatorThread>,
    not_send: PhantomData<*const ()>,
}

impl Mutator {
    fn call<R>(&self, body: impl FnOnce(Inside<'_>) -> R) -> R {
        // SAFETY: the record was registered for this thread, which the type cannot leave.
        unsafe { self.gc.call(&self.thread, body) }
    }

    /// Allocates an object that does not fit `tlh`, which it may replace. It fails only if no collection makes room.
    ///
    /// # Safety
    /// `tlh` is this thread's, and the host gives the object a type of this size before it is next suspended.
    #[inline]
    pub unsafe fn allocate(&self, tlh: &impl Tlh, wanted: Allocation) -> Result<Reference, AllocError> {
        // SAFETY: the caller's promise, and as in `call`.
        unsafe { self.gc.allocate(&self.thread, tlh, wanted) }
    }

    /// Runs a collection that starts after this call.
    pub fn collect(&self, request: Request) {
        self.call(|inside| match request {
            Request::Scavenge(age) => inside.scavenge_tenuring_from(age),
            Request::StartMark => inside.start_mark(),
            Request::Whole(kind) => inside.collect(kind),
        });
    }

    /// Gives the pages of all free regions back to the system.
    pub fn release_free_pages(&self) {
        self.call(|inside| while inside.gc.space.memory.trim(0) {});
    }

    /// Has the heap try to stay under `bytes`.
    pub fn set_soft_limit(&self, bytes: usize) {
        self.call(|inside| inside.gc.set_soft_limit(bytes));
    }

    /// Collects, and then lets no collection start by itself until [`Heap::end_hold`], unless memory runs out. False, with
    /// no hold, if `bytes` more do not fit, or would only after a full collection and `may_compact` is false.
    pub fn begin_hold(&self, bytes: usize, may_compact: bool) -> bool {
        self.call(|inside| inside.begin_hold(bytes, may_compact))
    }
}

impl Drop for Mutator {
    fn drop(&mut self) {
        self.gc.threads.world.depart(&self.thread);
    }
}
