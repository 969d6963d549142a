//! The test's objects and roots, behind one interface for the safe and the raw API. Every object that is
//! reached through it has had its id checked.

mod awkward;
mod churn;
mod create;
mod hold;
mod layout;
mod ledger;
mod object;
mod slots;
mod weak;

pub use churn::Churn;
pub use create::{Placement, Recipe};
pub use hold::{Hold, Noise};
pub use layout::{Layouts, size_of_object};
pub use ledger::Ledger;
pub use object::{Cx, Obj, Val, safe};
pub use weak::WeakHold;
