//! The object model.
//!
//! An object is a header word, a length word if it is an array, its fields, its elements, and a hash word
//! if it has moved since it was first hashed. Everything is aligned to 8 bytes.

mod address;
mod descriptor;
mod filler;
pub(crate) mod header;
mod names;
mod reference;
mod reference_object;
mod scan;
mod slot_copy;
mod tagging;

pub(crate) use address::{Address, CACHE_LINE, STREAM_AHEAD, Span, WORD};
pub use descriptor::{DescriptorError, TraceFn, TypeDescriptor};
pub(crate) use descriptor::{DropFn, Name, SlotMap, Special};
pub(crate) use filler::fill;
pub(crate) use header::Header;
pub use names::{FieldPath, NameVisitor};
pub(crate) use names::{NamedFn, first_slots_are};
pub use reference::{ObjectRef, Slot};
pub(crate) use reference_object::ReferenceObject;
pub(crate) use scan::Shape;
pub use scan::Tracer;
pub(crate) use slot_copy::copy_slots;
pub(crate) use tagging::ADDRESS_BITS;
pub use tagging::Tagging;
