//! The safe, typed API.
//!
//! It is sound because of five facts:
//!
//! 1. A [`Gc`], and any `&T` from it, borrows the [`Mutator`], and every safepoint takes `&mut Mutator`.
//! 2. A thread has one mutator at a time, and neither a `Gc` nor a `&Field` can leave the thread. So two
//!    heaps' pointers never meet. Roots can travel, and check their heap when read.
//! 3. A [`Field`] cannot be built, moved or cloned by safe code, so it exists only inside an object.
//! 4. Everything else in an object is `Send + Sync + 'static`, which no `Gc` or `Field` is. So a reference
//!    cannot hide from the collector, and `Drop` code cannot reach one.
//! 5. The exception is a [`GcCell`], whose [`Contents`] show the collector every reference in them and have no `Drop`
//!    code beside those. It lends them only with the lifetime of a borrow of the mutator.
//!
//! What these say of a `Gc` and a `Field` also holds of a [`Value`] and a [`ValueField`].

mod alias;
mod alloc;
mod cell;
mod contents;
mod dynamic;
mod encoding;
mod field;
mod finalize;
mod gc;
mod heap;
mod held;
mod inspect;
mod lock;
mod map;
mod mutator;
mod object;
mod pin;
mod plain;
mod root;
mod scope;
mod sites;
mod stack;
mod tailed;
mod trace;
mod value;
mod vec;
mod weak;
mod weak_tables;
mod word;

pub use alias::{Alias, OwnedAlias};
pub use cell::{CellMut, CellRef, GcCell};
pub use contents::{Contents, Owned};
pub use dynamic::Dyn;
pub use encoding::{Encoding, LowBits, NanBoxing};
pub use field::{Field, ValueField};
pub use finalize::Finalize;
pub use gc::Gc;
pub use heap::Heap;
pub use held::Held;
pub use lock::Mutex;
pub use map::{ValueMap, ValueSet};
pub use mutator::Mutator;
pub use object::{Object, Untyped};
pub use pin::Pinned;
pub use plain::Plain;
pub use root::{Root, ValueRoot};
pub use scope::{Local, Scope, Var};
pub use stack::{RootStack, ValueStack};
pub use tailed::Tailed;
pub use trace::{Init, Slots, Trace, Zeroed};
pub use value::Value;
pub use vec::{GcVec, ValueVec};
pub use weak::{Ephemeron, Phantom, ReferenceQueue, Soft, Weak, WeakRoot};
pub use weak_tables::{InternTable, Interner, WeakMap};
