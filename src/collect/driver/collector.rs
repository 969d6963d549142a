//! One heap: its parts, and the views of them that each job gets.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use super::Pause;
use super::errands::Errands;
use super::exhaustion::Exhaustion;
use super::external::ExternalBytes;
use super::finalizer::Finalizer;
use super::fork::Gate;
use super::low_memory::Room;
use super::slices::Debt;
use crate::collect::mark::{GlobalMark, Marking};
use crate::collect::mutator::{Meters, MutatorState, MutatorThread};
use crate::collect::remembered::Remembered;
use crate::collect::roots::Roots;
use crate::collect::weak::WeakTables;
use crate::config::Settings;
use crate::heap_id::HeapId;
use crate::object::{Address, Tagging};
use crate::observe::{History, Profiler, Sampler};
use crate::output::Journal;
use crate::policy::Policy;
use crate::space::{BLOCK, Space};
use crate::stats::{HeapStats, SideMemory, SpaceSizes};
use crate::sync::{Arc, AtomicBool, AtomicU64, AtomicUsize, Mutex, Weak};
use crate::threads::{self, Daemon, Gang, World};

/// The threads of a heap: the embedder's, and its own.
pub(crate) struct Threads {
    pub world: World<MutatorState>,
    pub fork_gate: Gate,
    pub(super) gang: Gang,
    pub(super) background: Daemon,
    pub(super) finalizer: Finalizer,
}

/// What decides when to collect. None of it guards memory, so its atomics are relaxed.
pub(crate) struct Pacing {
    pub external: Arc<ExternalBytes>,
    pub(super) policy: Mutex<Policy>,
    pub meters: Meters,
    pub(super) debt: Debt,
    pub(super) errands: Errands,
    /// Full collections for want of memory.
    pub(super) last_resorts: AtomicU64,
    /// The process has forked, or is such a child, so writing a page may copy it.
    pub(super) has_forked: AtomicBool,
    pub(super) room: Mutex<Room>,
    /// The fewest off-heap bytes seen since a thread last waited for finalizers.
    pub(super) least_external: AtomicUsize,
}

/// What lets people see, and check, what a heap does.
pub(crate) struct Diagnostics {
    pub history: History,
    pub profiler: Profiler,
    pub exhaustion: Exhaustion,
    /// Checks the heap around each pause. It lives in a module above this one.
    pub(super) verify: Option<fn(&Pause<'_>)>,
    /// For that: the words of conservative objects that pointed into the heap when it last ran.
    pub ambiguous_words: Mutex<HashMap<Address, usize>>,
    /// Only pauses use it, so it is relaxed.
    pub has_warned_of_tags: AtomicBool,
    /// Counted for `COPPICE_STRESS`, so relaxed.
    pub(super) safepoints: AtomicU64,
    pub(super) retries: AtomicU64,
    created: Instant,
}

pub(crate) struct Collector {
    pub id: HeapId,
    pub settings: Settings,
    pub space: Space,
    pub remembered: Remembered,
    pub roots: Roots,
    pub weak: WeakTables,
    pub mark: GlobalMark,
    pub threads: Threads,
    pub pacing: Pacing,
    pub diagnostics: Diagnostics,
    #[cfg(hosted)]
    pub hosting: super::hosted::Hosting,
    pub(super) this: Weak<Self>,
}

/// A worker without a core only makes the others wait for it. A heap that is being checked gets all that it asks
/// for, since more of them race in more ways.
fn workers(settings: &Settings) -> usize {
    if settings.verify || cfg!(feature = "__hooks") {
        settings.threads
    } else {
        settings.threads.min(settings.cores)
    }
}

impl Collector {
    pub fn new(
        settings: Settings,
        tagging: Tagging,
        journal: Journal,
        verify: fn(&Pause<'_>),
        #[cfg(hosted)] host: Box<dyn crate::collect::host::Host>,
    ) -> io::Result<Arc<Self>> {
        let (id, space) = (HeapId::fresh(), Space::new(&settings, tagging)?);
        let mark = GlobalMark::new(&space)?;
        let collector = Arc::new_cyclic(|this| Self {
            id,
            remembered: Remembered::new(settings.region_size),
            roots: Roots::new(id, space.memory.regions),
            weak: WeakTables::default(),
            mark,
            threads: Threads {
                world: World::new(),
                fork_gate: Gate::default(),
                gang: Gang::new(workers(&settings)),
                background: Daemon::default(),
                finalizer: Finalizer::new(&settings, Weak::clone(this)),
            },
            pacing: Pacing {
                external: Arc::default(),
                policy: Mutex::new(Policy::new(&settings, space.memory.limit())),
                meters: Meters::default(),
                debt: Debt::default(),
                last_resorts: AtomicU64::new(0),
                has_forked: AtomicBool::new(false),
                room: Mutex::default(),
                least_external: AtomicUsize::new(0),
                errands: Errands::default(),
            },
            diagnostics: Diagnostics {
                history: History::new(journal),
                profiler: Profiler::new(id, &settings),
                exhaustion: Exhaustion::default(),
                verify: settings.verify.then_some(verify),
                ambiguous_words: Mutex::default(),
                has_warned_of_tags: AtomicBool::new(false),
                safepoints: AtomicU64::new(0),
                retries: AtomicU64::new(0),
                created: Instant::now(),
            },
            #[cfg(hosted)]
            hosting: super::hosted::Hosting::new(host),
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

    pub fn age(&self) -> Duration {
        self.diagnostics.created.elapsed()
    }

    #[inline]
    pub fn is_large(&self, size: usize) -> bool {
        size > self.space.memory.regions.max_small()
    }

    pub(super) fn marking(&self) -> Marking<'_> {
        let Self { mark, space, roots, weak, remembered, .. } = self;
        Marking {
            state: mark,
            space,
            roots,
            weak,
            remembered,
            #[cfg(hosted)]
            host: &*self.hosting.host,
        }
    }

    /// A mark needs that. So does the verifier, to tell a store to a conservative object from one with no barrier: its value
    /// may point into a region that only later becomes young.
    pub(super) fn logs_every_store(&self) -> bool {
        self.mark.is_running() || (self.settings.verify && self.remembered.log.expects_ambiguous_words())
    }

    pub fn register(&self, name: String) -> Arc<MutatorThread> {
        let _no_fork = self.threads.fork_gate.pass();
        // The registry's lock orders this with the end of a pause, which tells every record whether a mark is running.
        let new = || {
            MutatorState::new(
                self.id,
                &self.space.memory,
                self.logs_every_store(),
                Sampler::new(&self.diagnostics.profiler),
            )
        };
        let thread = self.threads.world.register(name, new);
        thread.take_over();
        if self.settings.stress != 0 {
            thread.request_poll();
        }
        thread
    }

    pub fn write_profile(&self, out: &mut dyn io::Write) -> io::Result<()> {
        self.diagnostics.profiler.write(self.age(), self.threads.fork_gate.pass(), out)
    }

    /// Ends the heap's threads and drops the values that its objects own. No thread may enter again.
    pub fn shut_down(&self) {
        let Threads { world, gang, background, finalizer, .. } = &self.threads;
        threads::shut_down(&finalizer.executor, background, gang, || {
            world.for_each(|thread| {
                // SAFETY: the last handle is gone and the heap's other threads have ended. If this is the marker,
                // it holds no borrow of its record while it runs the embedder's code.
                let mut local = std::mem::take(unsafe { thread.local() });
                self.weak.watches.adopt(&mut local.watched);
            });
            // SAFETY: as above, and a `Pinned` lends out only values that need no drop.
            self.drop_later(unsafe { self.weak.watches.take_all_values() });
        });
    }

    /// Exact in a pause. Beside other threads, the three counts that it starts from may be a moment apart.
    pub(super) fn space_sizes(&self) -> SpaceSizes {
        let memory = &self.space.memory;
        let (large, used) = (memory.large(), memory.used());
        let large = large.min(used);
        let nursery = self.space.nursery.small_bytes().min(used - large);
        SpaceSizes { nursery, old: used - large - nursery, large }
    }

    fn side_memory(&self) -> SideMemory {
        let Self { roots, weak, remembered, mark, .. } = self;
        let (watches, intern_tables) = weak.watches.bytes();
        SideMemory {
            roots: roots.bytes(),
            watches,
            monitors: weak.monitors.bytes(),
            intern_tables,
            clean_up: weak.clean_up.pending_bytes() as usize,
            queues: remembered.log.bytes()
                + remembered.backlog.bytes()
                + mark.grey_count() * size_of::<usize>(),
        }
    }

    pub fn stats(&self) -> HeapStats {
        let (space, _no_fork) = (&self.space, self.threads.fork_gate.pass());
        let (spaces, committed) = (self.space_sizes(), space.memory.committed());
        let (target, live) = self.pacing.meters.target_and_live();
        let bitmaps = space.memory.bitmaps().len() * (committed / BLOCK) * size_of::<u64>();
        HeapStats {
            allocated: self.pacing.meters.allocated(),
            used: spaces.total(),
            spaces,
            committed,
            limit: space.memory.limit(),
            target,
            live,
            free_list_bytes: space.old.hole_bytes() + space.mutator_hole_bytes(),
            dark_matter: space.old.dark_matter(),
            side_tables: bitmaps + space.memory.regions.table_bytes(committed) + space.remembered.bytes(),
            side_memory: self.side_memory(),
            external: self.pacing.external.declared(),
            owned: self.pacing.external.owned(),
            marking: self.mark.is_running(),
            ..self.diagnostics.history.totals()
        }
    }
}
