//! The collector.
//!
//! # The cycle
//!
//! 1. Mutators bump-allocate in the nursery ([`allocate`]) and log their first store to each old slot
//!    ([`barrier`]). When the nursery's budget or the log is used up, the next safepoint ([`control`])
//!    leads a [`pause`].
//! 2. A [`scavenge`] empties the nursery. A bounded [`probe`] measures what is alive. If that fits the pause
//!    target, [`copy_forward`] copies it out. If not, its regions are relabelled as old.
//! 3. When old space will soon reach its target size ([`policy`]), a scavenge tenures everything and greys
//!    the roots. From then on, whatever becomes old is black.
//! 4. The [`mark`] runs beside the mutators, in slices ([`cycle`]), on the [`background`] thread and on
//!    threads that allocate. The barrier keeps the snapshot whole. The mark also builds the inter-region
//!    remembered sets.
//! 5. A short pause closes the mark, and swaps the two mark maps. If there are many weak [`references`] or
//!    finalizers to deal with first, that too is done in slices, between a few such pauses.
//! 6. The [`sweep`], again in slices, frees empty regions, puts the holes of dense ones on free lists, and
//!    offers sparse ones as candidates.
//! 7. While candidates are worth it, each scavenge is a partial collection, which also evacuates as many as
//!    fit the pause target. These go on during the next mark.
//! 8. If all that leaves no room, a full collection marks and [`compact`]s in one pause.
//!
//! # The invariant
//!
//! An object is *valid* if it is young, or if it is old and the finished mark map covers it. Every slot of
//! every valid object, dead or alive, refers to a valid object. So any valid object may be scanned, moved
//! or marked at any time.

mod allocate;
mod background;
mod barrier;
mod blocks;
mod compact;
mod conservative;
mod control;
mod copy_forward;
mod cycle;
mod ephemerons;
mod exhaustion;
mod finalizer;
mod fork;
mod halt;
mod history;
mod lifecycle;
mod mark;
mod mark_stack;
mod monitors;
mod mutator;
mod pause;
mod phases;
mod policy;
mod probe;
mod profiler;
mod progress;
mod references;
mod roots;
mod sampler;
mod scavenge;
mod sweep;
mod unscanned;

pub use allocate::AllocError;
pub(crate) use barrier::Dirty;
pub(crate) use fork::Frozen;
pub(crate) use halt::Halt;
pub(crate) use lifecycle::What;
pub(crate) use monitors::{MonitorEntry, MonitorState};
pub(crate) use mutator::{Inside, MutatorState, MutatorThread};
pub(crate) use pause::Pause;
pub(crate) use policy::ExternalBytes;
pub use profiler::Site;
pub(crate) use progress::Phase;
pub(crate) use roots::{Frame, RangeCell, RootCell, RootGroup, RootScope, StackCell};
pub use roots::{RootKind, RootSource};

use std::io;
use std::time::Instant;

use crate::config::Settings;
use crate::object::{Tagging, TypeDescriptor};
use crate::output::Journal;
use crate::space::Space;
use crate::sync::{Arc, AtomicU64, Event, Mutex, Ordering, Weak};
use crate::threads::{self, Gang, World};

/// Tells heaps apart, even one that has reused a dropped heap's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HeapId(pub u64);

impl HeapId {
    pub const NONE: Self = Self(0);

    fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        // Relaxed: only distinctness matters.
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// One heap.
pub(crate) struct Collector {
    pub id: HeapId,
    pub settings: Settings,
    pub space: Space,
    pub world: World<mutator::MutatorState>,
    pub roots: roots::Roots,
    pub log: barrier::BarrierLog,
    pub cycle: cycle::Cycle,
    pub history: history::History,
    pub lifecycle: lifecycle::Lifecycle,
    pub finalizer: finalizer::Finalizer,
    pub exhaustion: exhaustion::Exhaustion,
    pub external: Arc<ExternalBytes>,
    /// Signalled when references have been linked into queues.
    pub enqueued: Event,
    /// Descriptors made at run time.
    #[expect(clippy::vec_box, reason = "headers point at the descriptors")]
    pub types: Mutex<Vec<Box<TypeDescriptor>>>,
    pub profiler: profiler::Profiler,
    pub fork_gate: fork::Gate,
    journal: Journal,
    monitors: monitors::Monitors,
    due: finalizer::Due,
    gang: Gang,
    /// Locked by the leader of a pause, and briefly by slices and queries.
    policy: Mutex<policy::Policy>,
    meters: allocate::Meters,
    control: control::Control,
    background: background::Background,
    /// Checks the heap around each pause. It lives in a module above this one.
    verify: Option<fn(&Pause<'_>)>,
    created: Instant,
    this: Weak<Self>,
}

impl Collector {
    pub fn new(
        settings: Settings,
        tagging: Tagging,
        journal: Journal,
        verify: fn(&Pause<'_>),
    ) -> io::Result<Arc<Self>> {
        let space = Space::new(&settings, tagging)?;
        let cycle = cycle::Cycle::new(&space)?;
        let collector = Arc::new_cyclic(|this| Self {
            id: HeapId::fresh(),
            world: World::new(),
            roots: Default::default(),
            log: barrier::BarrierLog::new(space.memory.limit()),
            cycle,
            history: Default::default(),
            lifecycle: Default::default(),
            finalizer: finalizer::Finalizer::with_settings(&settings, Weak::clone(this)),
            exhaustion: Default::default(),
            enqueued: Event::default(),
            types: Mutex::default(),
            profiler: profiler::Profiler::new(&settings),
            fork_gate: Default::default(),
            journal,
            monitors: Default::default(),
            external: Default::default(),
            due: Default::default(),
            gang: Gang::new(settings.threads),
            policy: Mutex::new(policy::Policy::new(&settings, space.memory.limit())),
            meters: Default::default(),
            control: Default::default(),
            background: background::Background::new(),
            verify: settings.verify.then_some(verify),
            created: Instant::now(),
            this: this.clone(),
            space,
            settings,
        });
        collector.replan();
        Ok(collector)
    }

    pub fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("a collector is only reached through its `Arc`")
    }

    /// Ends the heap's threads and drops the values that its objects own. No thread may enter again.
    pub fn shut_down(&self) {
        threads::shut_down(&self.finalizer, &self.background.thread, &self.gang, || {
            self.world.for_each(|thread| {
                // SAFETY: the last handle is gone and the heap's other threads have ended. If this is the marker,
                // it holds no borrow of its record while it runs the embedder's code.
                let mut local = std::mem::take(unsafe { thread.local() });
                self.lifecycle.adopt(&mut local.watched);
            });
            // SAFETY: as above, and a `Pinned` lends out only values that need no drop.
            unsafe { self.lifecycle.bury_all(self) };
        });
    }
}
