//! Looking at the heap without changing it.
//!
//! | to learn | call |
//! |---|---|
//! | which types fill the heap | [`Mutator::census`](crate::Mutator::census) |
//! | what holds one object | [`Mutator::why_alive`](crate::Mutator::why_alive) |
//! | what holds everything, in Chrome DevTools | `Mutator::write_snapshot`, with the `diagnostics` feature |
//! | anything else about the graph | [`Mutator::walk`](crate::Mutator::walk), [`Mutator::walk_from`](crate::Mutator::walk_from) |
//!
//! Each is a safepoint, and stops every other thread until it returns. None is a collection: it frees and moves
//! nothing, allocates nothing in the heap, and leaves the statistics and a running mark alone. Each fails if the
//! system refuses memory for its tables. `docs/inspection.md` is the guide.
//!
//! ```
//! use coppice_gc::{Config, Field, Heap, Trace};
//!
//! #[derive(Trace)]
//! struct Session { user: Field<str> }
//!
//! Heap::new(Config::default())?.enter(|m| {
//!     let user = m.alloc_str("Ada")?;
//!     let (session, suspect) = (m.root(m.alloc(SessionInit { user: Some(user) })?), m.weak_root(user));
//!     session.set_label(m, "current session");
//!
//!     assert_eq!(m.census()?.objects, 2);
//!     let chain = m.why_alive(&suspect)?.expect("the session holds it");
//!     assert_eq!(chain.label.as_deref(), Some("current session"));
//!     assert_eq!(chain.links[1].field.as_deref(), Some("user"));
//!     println!("{chain}");
//!     Ok::<(), Box<dyn std::error::Error>>(())
//! })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod census;
mod chain;
mod edge;
mod frontier;
mod live;
#[cfg(feature = "diagnostics")]
mod out_of_memory;
mod scanner;
#[cfg(feature = "diagnostics")]
mod snapshot;
mod text;
mod verify;
mod walker;

pub(crate) use census::census;
pub use census::{Census, TypeCount};
pub(crate) use chain::why_alive;
pub use chain::{Chain, Link};
pub use edge::{Edge, EdgeKind, FieldName, ObjectView};
#[cfg(feature = "diagnostics")]
pub(crate) use out_of_memory::snapshot_on_out_of_memory;
#[cfg(feature = "diagnostics")]
pub(crate) use snapshot::write_snapshot;
pub(crate) use verify::verify;
pub(crate) use walker::walk;
pub use walker::{Visit, WalkOptions};

pub use crate::collect::RootKind;
