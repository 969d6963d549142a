//! The untyped, `unsafe` API, for runtimes that lay out their own objects or keep their own roots.
//!
//! The embedder has three duties:
//!
//! 1. Every reference that it keeps across a safepoint is in a slot that a [`RootSource`] reports. Here,
//!    unlike in the safe API, **every allocation is a safepoint**.
//! 2. Every store to an object's slot goes through [`RawMutator::write`] or its kin. Only the stores that
//!    initialize an object, before it is shared and before the next safepoint, may be plain.
//! 3. A thread that is in the heap reaches a safepoint often, and waits only in [`RawMutator::blocking`].
//!
//! ```
//! use std::cell::UnsafeCell;
//! use std::sync::Arc;
//!
//! use coppice_gc::raw::{ObjectRef, RawHeap, RootSource, Slot, Tracer, TypeDescriptor};
//! use coppice_gc::{CollectionKind, Config};
//!
//! struct Global(UnsafeCell<Option<ObjectRef>>);
//! // SAFETY: only one thread uses it, and only from inside the heap.
//! unsafe impl Sync for Global {}
//! // SAFETY: the slot holds a reference or null, and lives as long as the source.
//! unsafe impl RootSource for Global {
//!     fn trace(&self, tracer: &mut Tracer<'_>) {
//!         tracer.visit(unsafe { Slot::from_ptr(self.0.get()) });
//!     }
//! }
//!
//! let heap = RawHeap::new(Config::default())?;
//! let cell = heap.define(TypeDescriptor::record("Cell", 16)?.with_slots(&[8])?);
//! let list = Arc::new(Global(UnsafeCell::new(None)));
//! let sum = heap.enter(|m| unsafe {
//!     m.add_root_source(list.clone());
//!     for value in 1..=100_u64 {
//!         let new = m.alloc(cell, 0)?;
//!         new.as_ptr(16).cast::<u64>().write(value);
//!         m.write(new.slot(8), list.0.get().replace(Some(new)));
//!     }
//!     m.collect(CollectionKind::Full);
//!     let cells = std::iter::successors(*list.0.get(), |cell| cell.slot(8).read());
//!     Ok::<u64, coppice_gc::AllocError>(cells.map(|cell| cell.as_ptr(16).cast::<u64>().read()).sum())
//! })?;
//! assert_eq!(sum, 5050);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod attach;
mod bulk;
mod containers;
mod external;
pub mod fast_paths;
mod finalize;
mod fixed;
mod fork;
mod heap;
mod inspect;
mod intern;
mod monitor;
mod mutator;
mod ranges;
mod references;
mod root;
mod sites;
mod stay;
mod tracked;
mod weak_map;

pub(crate) use bulk::steps;
pub use external::ExternalMemory;
pub use finalize::FinalizerFn;
pub use fixed::RawPin;
pub use fork::Fork;
pub use heap::{HeapError, RawHeap};
pub use intern::RawInternTable;
pub use monitor::{Monitor, NotOwner};
pub use mutator::RawMutator;
pub use ranges::{AttachedRange, Scanning};
pub(crate) use references::queue_descriptor;
pub use references::{Builtin, RawWeakRoot, Strength};
pub use root::RawRoot;
pub use sites::PushedStack;
pub use stay::Stay;
pub use tracked::{RootParts, TrackedRange};
pub(crate) use weak_map::map_descriptor;

pub use crate::collect::{PartedRootSource, RootSource, Survivor, WeakSource};
pub use crate::object::{DescriptorError, ObjectRef, Slot, Tagging, TraceFn, Tracer, TypeDescriptor};
