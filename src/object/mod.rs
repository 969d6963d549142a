//! The object model.
//!
//! An object is a header word, a length word if it is an array, its fields, its elements, and a hash word
//! if it has moved since it was first hashed. Everything is aligned to 8 bytes.
//!
//! That is the *native* model. `host/` compiles the collector a second time with `cfg(hosted)`, for objects that carry a
//! runtime's own type word. The two differ only in `model`, so neither pays for the other.

mod address;
mod descriptor;
pub(crate) mod header;
#[cfg_attr(hosted, path = "hosted.rs")]
#[cfg_attr(not(hosted), path = "native.rs")]
pub(crate) mod model;
mod names;
mod reference;
mod reference_object;
mod scan;
mod slot_copy;
mod tagging;

pub(crate) use address::{Address, CACHE_LINE, STREAM_AHEAD, Span, WORD};
pub use descriptor::{DescriptorError, TraceFn, TypeDescriptor};
pub(crate) use descriptor::{DropFn, Name, SlotMap, Special};
pub(crate) use header::Header;
pub(crate) use model::{ARRAY_HEADER, REFERENCE_OFFSET, fill};
pub use names::{FieldPath, NameVisitor};
pub(crate) use names::{NamedFn, first_slots_are};
pub use reference::{ObjectRef, Slot};
pub(crate) use reference_object::ReferenceObject;
pub(crate) use scan::Shape;
pub use scan::Tracer;
pub(crate) use slot_copy::copy_slots;
pub(crate) use tagging::ADDRESS_BITS;
pub use tagging::Tagging;

/// Whether this is the build for a host: see `collect/host.rs`.
pub(crate) const HOSTED: bool = cfg!(hosted);
