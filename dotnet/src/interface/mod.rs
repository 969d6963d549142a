//! The objects that the runtime calls. The indices of their methods are those of its `src/coreclr/gc/gcinterface.h`.
//!
//! Only the runtime can call these functions. It passes valid references and handles, and any call that has a reference
//! comes from a thread that a pause must wait for, or from the leader of one. Each `SAFETY` comment here relies on that.

mod configuration;
mod figures;
mod handles;
mod heap;

pub use handles::HANDLE_MANAGER;
pub use heap::HEAP;
