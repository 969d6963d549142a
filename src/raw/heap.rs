//! Creating a heap, and all that can be done to it from outside.

use std::path::PathBuf;
use std::time::Instant;
use std::{fmt, io};

use super::{RawMutator, Tagging, TypeDescriptor, attach};
use crate::collect::Collector;
use crate::config::{Config, ConfigError};
use crate::object::Address;
use crate::output::{Journal, Output};
use crate::stats::{CollectionStats, HeapStats};
use crate::sync::Arc;

/// Why a heap could not be created.
#[derive(Debug)]
#[non_exhaustive]
pub enum HeapError {
    /// A setting is bad.
    Config(ConfigError),
    /// The system refused the address space for a heap of this limit.
    Reserve {
        /// The heap's limit in bytes.
        max_heap: usize,
        /// The system's answer.
        source: io::Error,
    },
    /// A file that a setting names cannot be written.
    Output {
        /// The file.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
}

impl fmt::Display for HeapError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Config(error) => error.fmt(f),
            Self::Reserve { max_heap, source } => write!(
                f,
                "cannot reserve address space for a heap of {}M ({source}); lower COPPICE_MAX_HEAP",
                max_heap >> 20
            ),
            Self::Output { path, source } => write!(f, "cannot write to {path:?}: {source}"),
        }
    }
}

impl std::error::Error for HeapError {}

/// Shuts the heap down when the last handle goes. The heap's own threads hold only the collector.
struct Owner {
    gc: Arc<Collector>,
    /// Opened early, so that a bad path is known before the run and not after it.
    profile: Option<Output>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.gc.shut_down();
        if let Some(mut output) = self.profile.take() {
            output.attempt(|file| self.gc.write_profile(file));
        }
    }
}

/// A heap, for the raw API. Each method that [`Heap`](crate::Heap) also has is documented there.
#[derive(Clone)]
pub struct RawHeap(Arc<Owner>);

impl RawHeap {
    /// Whether `address` lies in a part of this heap that is in use, as each byte of a valid object does. Memory from
    /// anywhere else never does. Any thread may ask, even in a callback.
    pub fn contains(&self, address: usize) -> bool {
        let regions = self.collector().space.memory.regions;
        let address = crate::object::Address(address);
        (regions.reservation().start..regions.reservation().end).contains(&address)
            && regions.state_at(address) != crate::space::State::FREE
    }

    /// See [`Heap::new`](crate::Heap::new).
    pub fn new(config: Config) -> Result<Self, HeapError> {
        Self::with_tagging(config, Tagging::PLAIN)
    }

    /// A heap whose slots, roots included, hold tagged words. Unless the tagging is plain, the safe API cannot
    /// be used on it.
    pub fn with_tagging(config: Config, tagging: Tagging) -> Result<Self, HeapError> {
        let settings = config.resolve().map_err(HeapError::Config)?;
        let max_heap = settings.max_heap;
        let open = |path: &Option<PathBuf>| {
            let opened = path.as_deref().map(Output::create).transpose();
            opened.map_err(|(path, source)| HeapError::Output { path, source })
        };
        let (journal, profile) = (Journal::new(&settings, open(&settings.stats)?), open(&settings.profile)?);
        let gc = Collector::new(settings, tagging, journal, crate::inspect::verify)
            .map_err(|source| HeapError::Reserve { max_heap, source })?;
        #[cfg(feature = "diagnostics")]
        if let Some(path) = &gc.settings.snapshot_on_oom {
            crate::inspect::snapshot_on_out_of_memory(&gc, path)
                .map_err(|source| HeapError::Output { path: path.clone(), source })?;
        }
        Ok(Self(Arc::new(Owner { gc, profile })))
    }

    pub(crate) fn collector(&self) -> &Arc<Collector> {
        &self.0.gc
    }

    /// A number that no other heap of this process has had.
    pub fn id(&self) -> u64 {
        self.0.gc.id.0
    }

    /// Keeps a descriptor until it is [released](Self::release), so that objects can be allocated with it.
    pub fn define(&self, descriptor: TypeDescriptor) -> &TypeDescriptor {
        let _no_fork = self.0.gc.threads.fork_gate.pass();
        // SAFETY: the descriptor never changes, and only the unsafe `release` frees it before the heap is.
        unsafe { &*self.0.gc.mark.types.define(descriptor).as_ptr() }
    }

    /// Lets a descriptor go once no object has it. The first mark or full collection that starts after this call and
    /// finds none hands it to the finalizer thread, which drops it with its [data](TypeDescriptor::with_data).
    ///
    /// Returns false, and does nothing, if this heap did not define it or it has been released before.
    ///
    /// # Safety
    /// No allocation with it is under way or comes later, and it is used only through a valid object that has it.
    pub unsafe fn release(&self, descriptor: *const TypeDescriptor) -> bool {
        let _no_fork = self.0.gc.threads.fork_gate.pass();
        self.0.gc.release_type(Address::of(descriptor))
    }

    /// See [`Heap::enter`](crate::Heap::enter).
    #[inline]
    pub fn enter<R>(&self, body: impl FnOnce(&mut RawMutator) -> R) -> R {
        attach::inside(&self.0.gc, |inside| body(&mut RawMutator::arrive(inside)))
    }

    /// See [`Heap::idle`](crate::Heap::idle).
    pub fn idle(&self, deadline: Instant) -> bool {
        attach::inside(&self.0.gc, |inside| inside.donate(deadline))
    }

    /// See [`Heap::stats`](crate::Heap::stats).
    pub fn stats(&self) -> HeapStats {
        self.0.gc.stats()
    }

    /// See [`Heap::on_collection`](crate::Heap::on_collection).
    pub fn on_collection(&self, listener: impl Fn(&CollectionStats) + Send + Sync + 'static) {
        let _no_fork = self.0.gc.threads.fork_gate.pass();
        self.0.gc.diagnostics.history.listen(Arc::new(listener));
    }

    /// See [`Heap::set_soft_max_heap`](crate::Heap::set_soft_max_heap).
    pub fn set_soft_max_heap(&self, bytes: usize) {
        let _no_fork = self.0.gc.threads.fork_gate.pass();
        self.0.gc.set_soft_limit(bytes);
    }
}

impl fmt::Debug for RawHeap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = &self.0.gc.space.memory;
        f.debug_struct("Heap")
            .field("used", &memory.used())
            .field("limit", &memory.limit())
            .finish_non_exhaustive()
    }
}
