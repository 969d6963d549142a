//! Types that can be unloaded. An object of one keeps its loader alive, by an edge that has no slot.

use std::sync::LazyLock;

use coppice_host::{Layout, Mutex, Reference, Trace, forget_type};

use crate::object::MethodTable;
use crate::runtime::Suspended;

/// Those that the collector has met. Their loaders are alive.
static COLLECTIBLE: LazyLock<Mutex<Vec<usize>>> = LazyLock::new(Mutex::default);

/// # Safety
/// It is the type word of a valid object.
pub unsafe fn describe(type_word: usize) -> Layout {
    // SAFETY: the caller's promise.
    let layout = unsafe { MethodTable::at(type_word) }.layout();
    if layout.can_unload {
        COLLECTIBLE.lock().push(type_word);
    }
    layout
}

/// A copy, since tracing may describe more.
pub fn collectible() -> Vec<usize> {
    COLLECTIBLE.lock().clone()
}

pub fn keep_loaders(suspended: &Suspended, trace: &mut dyn Trace) {
    for type_word in collectible() {
        // SAFETY: its loader was alive at the end of the last pause.
        if let Some(loader) = unsafe { suspended.loader_of(type_word) }
            && trace.has_reached_type(type_word)
        {
            trace.keep(loader);
        }
    }
}

/// Forgets the types whose loaders are dead, since the runtime will free them. It comes before the handles are updated.
pub fn forget_unloaded(suspended: &Suspended, survivor: &mut dyn FnMut(Reference) -> Option<Reference>) {
    let (mut kept, mut unloaded) = (collectible(), Vec::new());
    // SAFETY: as in `keep_loaders`.
    unloaded.extend(
        kept.extract_if(.., |it| unsafe { suspended.loader_of(*it) }.and_then(&mut *survivor).is_none()),
    );
    *COLLECTIBLE.lock() = kept;
    // SAFETY: an object of the type would have kept its loader, and this is within `Host::update`.
    unloaded.into_iter().for_each(|type_word| unsafe { forget_type(type_word) });
}
