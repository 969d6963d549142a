//! Roots in the embedder's own memory.

use crate::object::{Span, Tracer};
use crate::sync::{AtomicUsize, Mutex};

/// Roots that the embedder keeps in its own memory, such as an interpreter's stack or its globals.
///
/// # Safety
/// Each slot reported holds a valid reference to this heap, or a word that the collector ignores (see
/// [`Slot`](crate::raw::Slot)). It stays where it is, and nobody else touches it, until the pause ends. So
/// change such slots only from inside the heap.
///
/// Adding and removing a source are safe. So one that holds references must be kept from code that could add it
/// to another heap, or remove it across a safepoint and add it again.
pub unsafe trait RootSource: Send + Sync + 'static {
    /// Reports every root. It is called in a pause, on any thread, perhaps several times. It must not use
    /// the heap, or wait for a lock that a mutator may hold at a safepoint. A panic aborts the process.
    fn trace(&self, tracer: &mut Tracer<'_>);

    /// What [`inspect`](crate::inspect) calls these roots: by default, the name of the type. It is called under
    /// the same rules as `trace`.
    fn label(&self) -> &str {
        std::any::type_name::<Self>()
    }
}

/// A [`RootSource`] in numbered parts, of which a pause reads only those that have changed lately. See
/// [`RawMutator::add_parted_root_source`](crate::raw::RawMutator::add_parted_root_source).
///
/// # Safety
/// As for [`RootSource`]. Also, what a part reports changes only if that is
/// [announced](crate::raw::RootParts::changed) between the same two safepoints.
pub unsafe trait PartedRootSource: Send + Sync + 'static {
    /// Reports the roots of a part that has been announced at some time. The rules of [`RootSource::trace`] apply.
    fn trace_part(&self, part: usize, tracer: &mut Tracer<'_>);

    /// See [`RootSource::label`].
    fn label(&self) -> &str {
        std::any::type_name::<Self>()
    }
}

/// Outside memory whose words are roots. It changes only from inside the heap, so never during a pause.
pub(crate) struct RangeCell {
    pub words: Mutex<Span>,
    pub conservative: bool,
    /// Its place in the list of ranges that every pause reads. Relaxed: the list's lock orders it.
    pub(super) index: AtomicUsize,
}

impl RangeCell {
    pub fn new(words: Span, conservative: bool) -> Self {
        Self { words: Mutex::new(words), conservative, index: AtomicUsize::new(0) }
    }
}
