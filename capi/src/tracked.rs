//! Roots whose changes the program announces.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use coppice_gc::raw::{PartedRootSource, RootParts, Scanning, Tracer, TrackedRange};

use crate::args::*;
use crate::nesting::*;
use crate::roots::{coppice_scanning, words};
use crate::status::*;
use crate::types::{coppice_tracer, pointer_to_tracer};

/// Your own memory, whose words are roots. A pause reads only those that have changed lately.
pub struct coppice_tracked_range(OfHeap<TrackedRange>);

/// A callback that reports roots a part at a time. A pause asks only for the parts that have changed lately.
pub struct coppice_root_parts(OfHeap<RootParts>);

/// Calls `coppice_visit` for each root of one part.
pub type coppice_trace_part_fn =
    Option<unsafe extern "C" fn(data: *mut c_void, part: usize, tracer: *mut coppice_tracer)>;

struct Source {
    trace: coppice_trace_part_fn,
    data: UserData,
    label: String,
}

// SAFETY: the header's contract covers the slots that the callback reports.
unsafe impl PartedRootSource for Source {
    fn trace_part(&self, part: usize, tracer: &mut Tracer<'_>) {
        let Some(trace) = self.trace else { return };
        // SAFETY: as above.
        forbidding("by a root source", || unsafe { trace(self.data.get(), part, pointer_to_tracer(tracer)) });
    }

    fn label(&self) -> &str {
        &self.label
    }
}

/// As `coppice_range_attach`, for a large table or a suspended stack. From now on, announce each change of a word
/// to or from a reference with `coppice_tracked_range_changed`. `COPPICE_VERIFY` checks that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_tracked_range_attach(
    m: *mut coppice_mutator,
    start: *mut c_void,
    bytes: usize,
    scanning: MaybeUninit<coppice_scanning>,
    label: *const c_char,
) -> *mut coppice_tracked_range {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let (m, label) = (mutator(m)?, optional_text(label, "label")?);
        let scanning = choose(scanning, &[Scanning::Precise, Scanning::Conservative], "scanning")?;
        let range = m.attach_tracked_range(words(start, bytes)?, scanning);
        label.inspect(|label| range.set_label(&m, label));
        Ok(hand_out(coppice_tracked_range(OfHeap::new(m.heap_id(), range))))
    })
}

/// Announces that `count` words, from the one with index `first`, have changed or are about to. No safepoint may come
/// between the two.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_tracked_range_changed(
    m: *mut coppice_mutator,
    range: Option<&coppice_tracked_range>,
    first: usize,
    count: usize,
) -> coppice_status {
    status(|| {
        let m = mutator(m)?;
        let (range, end) = (required(range, "range")?.0.get(&m)?, first.saturating_add(count));
        demand(end <= range.word_count(), "the words pass the end of the range")
            .map(|()| range.changed(&m, first..end))
    })
}

/// Follows the memory after it has moved, grown or shrunk. No safepoint may come between the two. The words that it
/// had before count as unchanged, and the others as changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_tracked_range_reattach(
    m: *mut coppice_mutator,
    range: Option<&coppice_tracked_range>,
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
pub unsafe extern "C" fn coppice_tracked_range_detach(
    m: *mut coppice_mutator,
    range: *mut coppice_tracked_range,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let m = mutator(m)?;
        required(range.as_ref(), "range")?.0.get(&m)?;
        Box::from_raw(range).0.into_inner().detach(&m);
        Ok(())
    })
}

/// As `coppice_root_source_add`, for roots in numbered parts of a few hundred slots each. There are none until they
/// are announced with `coppice_root_parts_changed`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_root_parts_add(
    m: *mut coppice_mutator,
    trace: coppice_trace_part_fn,
    data: *mut c_void,
    label: *const c_char,
) -> *mut coppice_root_parts {
    value(|| {
        // SAFETY: the header's contract.
        let (m, label) = (mutator(m)?, unsafe { optional_text(label, "label") }?.unwrap_or("unnamed"));
        required(trace, "trace")?;
        let source = Arc::new(Source { trace, data: UserData::new(data), label: label.to_owned() });
        Ok(hand_out(coppice_root_parts(OfHeap::new(m.heap_id(), m.add_parted_root_source(source)))))
    })
}

/// Announces that `count` parts, from `first` on, are new, have changed, or are about to. No safepoint may come
/// between the two. Parts are numbered from zero, and below 2^28.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_root_parts_changed(
    m: *mut coppice_mutator,
    parts: Option<&coppice_root_parts>,
    first: usize,
    count: usize,
) -> coppice_status {
    status(|| {
        let (m, end) = (mutator(m)?, first.saturating_add(count));
        let parts = required(parts, "parts")?.0.get(&m)?;
        demand(end <= RootParts::MAX, "a part's number is too high").map(|()| parts.changed(&m, first..end))
    })
}

/// Stops the calls, and frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_root_parts_remove(
    m: *mut coppice_mutator,
    parts: *mut coppice_root_parts,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let m = mutator(m)?;
        required(parts.as_ref(), "parts")?.0.get(&m)?;
        Box::from_raw(parts).0.into_inner().remove(&m);
        Ok(())
    })
}
