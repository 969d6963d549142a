//! A moving, generational, concurrent garbage collector with a safe API, for multithreaded language runtimes.
//!
//! ```
//! use coppice_gc::{AllocError, Config, Field, Heap, Trace};
//!
//! #[derive(Trace)]
//! struct Node { next: Field<Node>, value: u64 }
//!
//! let heap = Heap::new(Config::default())?;
//! let value = heap.enter(|m| {
//!     let tail = m.alloc(NodeInit { next: None, value: 2 })?;
//!     let head = m.alloc(NodeInit { next: Some(tail), value: 1 })?;
//!     let kept = m.root(head);
//!     m.safepoint(); // May collect, so the compiler rejects any later use of `head` or `tail`.
//!     Ok::<_, AllocError>(kept.get(m).next.get(m).map(|tail| tail.value))
//! })?;
//! assert_eq!(value, Some(2));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | create a heap and enter it | [`Config`], [`Heap`], [`Mutator`] |
//! | define objects | [`Trace`](trait@Trace), [`Field`], [`Plain`] |
//! | allocate and use them | [`Mutator::alloc`] and its kin, [`Gc`], [`GcVec`] |
//! | mix references with numbers | [`Value`], [`ValueField`], [`ValueVec`], [`ValueStack`], [`ValueRoot`] |
//! | keep them across safepoints | [`Scope`], [`RootStack`], [`Root`] |
//! | wait without holding up collections | [`Mutator::blocking`], [`Mutex`] |
//! | refer to objects weakly | [`Weak`], [`Soft`], [`Phantom`], [`Ephemeron`], [`WeakMap`], [`InternTable`], [`WeakRoot`] |
//! | act when they die | [`Finalize`], [`Mutator::add_finalizer`], [`ReferenceQueue`] |
//! | keep them in place | [`Pinned`], [`Mutator::alloc_unmovable`] |
//! | lock them | [`Monitor`] |
//! | watch the collector | [`Heap::stats`], [`Heap::on_collection`], [`stats`] |
//! | find what holds memory | [`Mutator::census`], [`Mutator::why_alive`], [`Alias`], [`inspect`] |
//! | find who allocates | [`Heap::allocation_sites`], [`Site`], [`Config::profile`] |
//! | lay out objects at run time | [`raw`] |

#[cfg(not(target_pointer_width = "64"))]
compile_error!("coppice-gc needs a 64-bit target");

// The derive names this crate by its path.
extern crate self as coppice_gc;

// Each module uses only those above it.
#[cfg(feature = "__hooks")]
#[doc(hidden)]
#[macro_use]
pub mod hooks;
#[cfg(not(feature = "__hooks"))]
#[macro_use]
#[path = "hooks/absent.rs"]
mod hooks;

mod sync;

mod os;

mod config;

pub mod stats;

mod output;

mod heap_id;

mod object;

mod space;

mod threads;

mod observe;

mod policy;

mod collect;

pub mod inspect;

pub mod raw;

mod api;

pub use api::{
    Alias, CellMut, CellRef, Contents, Dyn, Encoding, Ephemeron, Field, Finalize, Gc, GcCell, GcVec, Heap,
    Held, Init, InternTable, Interner, Local, LowBits, Mutator, Mutex, NanBoxing, Object, OwnedAlias,
    Phantom, Pinned, Plain, ReferenceQueue, Root, RootStack, Scope, Soft, Tailed, Trace, Untyped, Value,
    ValueField, ValueMap, ValueRoot, ValueSet, ValueStack, ValueVec, Var, Weak, WeakMap, WeakRoot, Zeroed,
};
pub use collect::{AllocError, AllocFigures};
pub use config::{Config, ConfigError};
/// Lets a struct or an enum be kept in a [`GcCell`]. See the [`Contents`](trait@Contents) trait.
pub use coppice_gc_derive::Contents;
/// Lets a struct or an enum live in the heap. See the [`Trace`](trait@Trace) trait.
pub use coppice_gc_derive::Trace;
pub use observe::Site;
pub use raw::{ExternalMemory, HeapError, Monitor, NotOwner};
pub use stats::CollectionKind;

/// For the code that the derive writes. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::api::{Owned, Slots};
    pub use crate::object::{FieldPath, NameVisitor};

    /// Compiles if a field may have this type.
    pub fn field<T: crate::Trace>() {}
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Embedding;
