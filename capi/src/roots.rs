//! Handles, pins, attached ranges and root sources.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use coppice_gc::raw::{AttachedRange, RawPin, RawRoot, RawWeakRoot, RootSource, Scanning, Tracer};

use crate::args::*;
use crate::nesting::*;
use crate::status::*;
use crate::types::{coppice_trace_fn, pointer_to_tracer};

/// Keeps one object alive, and follows its moves. While its object is old, it costs a scavenge nothing.
pub struct coppice_root(OfHeap<RawRoot>);

/// Follows one object without keeping it alive. It is cleared before the object's finalizer runs.
pub struct coppice_weak_root(pub(crate) OfHeap<RawWeakRoot>);

/// Keeps one object alive and in place.
pub struct coppice_pin {
    _pin: RawPin,
}

/// Your own memory, whose words are roots. Each pause reads all of it: see also `coppice_tracked_range`.
pub struct coppice_range(OfHeap<AttachedRange>);

/// A callback that reports roots in each pause.
pub struct coppice_root_source(Arc<Source>);

/// How the words of a range are read.
#[repr(u32)]
#[expect(dead_code, reason = "C passes them")]
pub enum coppice_scanning {
    /// Each is a slot, and is updated when its object moves.
    COPPICE_PRECISE,
    /// Any that points into an object keeps it alive and in place, and is never changed.
    COPPICE_CONSERVATIVE,
}

struct Source {
    trace: coppice_trace_fn,
    data: UserData,
    label: String,
}

// SAFETY: the header's contract covers the slots that the callback reports.
unsafe impl RootSource for Source {
    fn trace(&self, tracer: &mut Tracer<'_>) {
        let Some(trace) = self.trace else { return };
        // SAFETY: as above.
        forbidding("by a root source", || unsafe { trace(self.data.get(), pointer_to_tracer(tracer)) });
    }

    fn label(&self) -> &str {
        &self.label
    }
}

/// Makes a root. Diagnostics show its `label`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_root_new(
    m: *mut coppice_mutator,
    object: *mut c_void,
    label: *const c_char,
) -> *mut coppice_root {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        let root = m.root(valid_object(&m, object, "object")?);
        optional_text(label, "label")?.inspect(|label| root.set_label(&m, label));
        Ok(hand_out(coppice_root(OfHeap::new(m.heap_id(), root))))
    })
}

/// The object, where it is now.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_root_get(m: *mut coppice_mutator, root: Option<&coppice_root>) -> *mut c_void {
    value(|| {
        let m = mutator(m)?;
        Ok(address(Some(required(root, "root")?.0.get(&m)?.get(&m))))
    })
}

/// Lets the object go.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_root_free(root: *mut coppice_root) {
    // SAFETY: the header's contract.
    unsafe { take_back(root) }
}

/// Makes a weak root.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_weak_root_new(
    m: *mut coppice_mutator,
    object: *mut c_void,
) -> *mut coppice_weak_root {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        let root = m.weak_root(valid_object(&m, object, "object")?);
        Ok(hand_out(coppice_weak_root(OfHeap::new(m.heap_id(), root))))
    })
}

/// The object, or null if it has died.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_weak_root_get(
    m: *mut coppice_mutator,
    root: Option<&coppice_weak_root>,
) -> *mut c_void {
    value(|| {
        let m = mutator(m)?;
        Ok(address(required(root, "root")?.0.get(&m)?.get(&m)))
    })
}

/// Whether a collection has cleared it. This keeps nothing alive, and works on any thread.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_weak_root_is_cleared(root: Option<&coppice_weak_root>) -> bool {
    value(|| Ok(required(root, "root")?.0.anywhere().is_cleared()))
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_weak_root_free(root: *mut coppice_weak_root) {
    // SAFETY: the header's contract.
    unsafe { take_back(root) }
}

/// Pins an object. Its plain data may then be used while blocking, as the buffer of a read for example.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_pin_new(m: *mut coppice_mutator, object: *mut c_void) -> *mut coppice_pin {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        Ok(hand_out(coppice_pin { _pin: m.pin(valid_object(&m, object, "object")?) }))
    })
}

/// Unpins it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_pin_free(pin: *mut coppice_pin) {
    // SAFETY: the header's contract.
    unsafe { take_back(pin) }
}

pub(crate) fn words(start: *mut c_void, bytes: usize) -> Result<*mut [usize]> {
    let start = start.cast::<usize>();
    demand(bytes == 0 || !start.is_null(), "`start` is null")?;
    demand(start.is_aligned() && bytes.is_multiple_of(size_of::<usize>()), "the range is not whole words")?;
    demand(start.addr().checked_add(bytes).is_some(), "the range passes the end of memory")?;
    Ok(std::ptr::slice_from_raw_parts_mut(start, bytes / size_of::<usize>()))
}

/// Makes roots of the words at `start`, such as globals or a value stack. Change them only from inside the heap,
/// with no barrier. Diagnostics show `label`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_range_attach(
    m: *mut coppice_mutator,
    start: *mut c_void,
    bytes: usize,
    scanning: MaybeUninit<coppice_scanning>,
    label: *const c_char,
) -> *mut coppice_range {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let (m, label) = (mutator(m)?, optional_text(label, "label")?);
        let scanning = choose(scanning, &[Scanning::Precise, Scanning::Conservative], "scanning")?;
        let range = m.attach_range(words(start, bytes)?, scanning);
        label.inspect(|label| range.set_label(&m, label));
        Ok(hand_out(coppice_range(OfHeap::new(m.heap_id(), range))))
    })
}

/// Follows the memory after it has moved, grown or shrunk. No safepoint may come between the two.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_range_reattach(
    m: *mut coppice_mutator,
    range: Option<&coppice_range>,
    start: *mut c_void,
    bytes: usize,
) -> coppice_status {
    status(|| {
        let m = mutator(m)?;
        // SAFETY: the header's contract.
        unsafe { required(range, "range")?.0.get(&m)?.reattach(&m, words(start, bytes)?) };
        Ok(())
    })
}

/// Stops treating the memory as roots, and frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_range_detach(
    m: *mut coppice_mutator,
    range: *mut coppice_range,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let m = mutator(m)?;
        required(range.as_ref(), "range")?.0.get(&m)?;
        Box::from_raw(range).0.into_inner().detach(&m);
        Ok(())
    })
}

/// Has each pause call `trace` with `data`, perhaps several times, while all mutators are stopped. Change what it
/// reports only from inside the heap. Diagnostics show `label`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_root_source_add(
    m: *mut coppice_mutator,
    trace: coppice_trace_fn,
    data: *mut c_void,
    label: *const c_char,
) -> *mut coppice_root_source {
    value(|| {
        // SAFETY: the header's contract.
        let (m, label) = (mutator(m)?, unsafe { optional_text(label, "label") }?.unwrap_or("unnamed"));
        required(trace, "trace")?;
        let source = Arc::new(Source { trace, data: UserData::new(data), label: label.to_owned() });
        m.add_root_source(source.clone());
        Ok(hand_out(coppice_root_source(source)))
    })
}

/// Stops the calls, and frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_root_source_remove(
    m: *mut coppice_mutator,
    source: *mut coppice_root_source,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let removed = mutator(m)?.remove_root_source(&required(source.as_ref(), "source")?.0);
        demand(removed, "`source` belongs to another heap").map(|()| drop(Box::from_raw(source)))
    })
}
