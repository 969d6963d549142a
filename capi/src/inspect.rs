//! The reference-chain walker, the census, `why_alive` and snapshots.

use std::ffi::{c_char, c_void};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;

use coppice_gc::inspect::{Edge, EdgeKind, RootKind, Visit, WalkOptions};

use crate::args::*;
use crate::nesting::*;
use crate::roots::coppice_weak_root;
use crate::status::*;
use coppice_edge_kind::*;
use coppice_root_kind::*;

/// How an edge holds its target. Later versions may add kinds.
#[repr(u32)]
pub enum coppice_edge_kind {
    COPPICE_EDGE_STRONG,
    /// A word that may only look like a pointer.
    COPPICE_EDGE_CONSERVATIVE,
    COPPICE_EDGE_SOFT,
    /// A weak reference's referent, or a weak kind of root.
    COPPICE_EDGE_WEAK,
    COPPICE_EDGE_PHANTOM,
    COPPICE_EDGE_EPHEMERON_KEY,
    COPPICE_EDGE_EPHEMERON_VALUE,
}

/// What holds an edge. Later versions may add kinds.
#[repr(u32)]
pub enum coppice_root_kind {
    /// No root does, but an object.
    COPPICE_FROM_OBJECT,
    /// A `coppice_root`, or a handle to a monitor.
    COPPICE_FROM_ROOT,
    COPPICE_FROM_PIN,
    COPPICE_FROM_FIXED,
    COPPICE_FROM_PERMANENT,
    COPPICE_FROM_ROOT_SOURCE,
    COPPICE_FROM_RANGE,
    COPPICE_FROM_NATIVE_STACK,
    /// The target's finalizer is due or running.
    COPPICE_FROM_PENDING_FINALIZER,
    /// The target has a finalizer that is not yet due. This and the next three are weak.
    COPPICE_FROM_UNFINALIZED,
    /// A weak root, or an entry of an intern table.
    COPPICE_FROM_WEAK_ROOT,
    COPPICE_FROM_MONITOR,
    COPPICE_FROM_SYNCHRONIZER,
}

/// What a walk's callback makes of an edge.
#[repr(u32)]
#[expect(dead_code, reason = "C passes them")]
pub enum coppice_step {
    /// Report the target's own edges later, unless it has been seen.
    COPPICE_FOLLOW,
    /// Do not go this way. Another edge may still lead to the target.
    COPPICE_SKIP,
    /// End the walk.
    COPPICE_STOP,
}

/// One reference to an object. The objects may be garbage that no collection has freed yet, so read them, but do
/// not keep them.
#[repr(C)]
pub struct coppice_edge {
    /// The object that holds the reference, or null if a root does.
    pub source: *const c_void,
    pub target: *const c_void,
    pub kind: coppice_edge_kind,
    pub root: coppice_root_kind,
    /// The slot's path in `source`, such as "left" or "[7].key", or else the root's label. It may be empty.
    pub name: *const c_char,
    /// The slot's position among those of the fields or of its element, or the number that its type gave it.
    pub field_number: usize,
    /// The index of the element that the slot is in, or `SIZE_MAX`.
    pub element: usize,
    pub target_type_name: *const c_char,
    pub target_size: usize,
    /// Whether an earlier edge to the target was followed, or the walk started there.
    pub seen: bool,
}

/// Sees one edge, while all other threads are stopped. It must not use the heap.
pub type coppice_edge_fn =
    Option<unsafe extern "C" fn(edge: *const coppice_edge, data: *mut c_void) -> MaybeUninit<coppice_step>>;

/// One row of a census.
#[repr(C)]
pub struct coppice_type_count {
    pub name: *const c_char,
    pub objects: usize,
    /// Headers included.
    pub bytes: usize,
}

/// Sees one row.
pub type coppice_type_count_fn =
    Option<unsafe extern "C" fn(row: *const coppice_type_count, data: *mut c_void)>;

fn edge_kind(kind: EdgeKind) -> coppice_edge_kind {
    match kind {
        EdgeKind::Conservative => COPPICE_EDGE_CONSERVATIVE,
        EdgeKind::Soft => COPPICE_EDGE_SOFT,
        EdgeKind::Phantom => COPPICE_EDGE_PHANTOM,
        EdgeKind::EphemeronKey => COPPICE_EDGE_EPHEMERON_KEY,
        EdgeKind::EphemeronValue => COPPICE_EDGE_EPHEMERON_VALUE,
        weak if weak.is_weak() => COPPICE_EDGE_WEAK,
        _ => COPPICE_EDGE_STRONG,
    }
}

fn root_kind(kind: RootKind) -> coppice_root_kind {
    match kind {
        RootKind::Pin => COPPICE_FROM_PIN,
        RootKind::Fixed => COPPICE_FROM_FIXED,
        RootKind::Permanent => COPPICE_FROM_PERMANENT,
        RootKind::RootSource => COPPICE_FROM_ROOT_SOURCE,
        RootKind::AttachedRange => COPPICE_FROM_RANGE,
        RootKind::NativeStack => COPPICE_FROM_NATIVE_STACK,
        RootKind::PendingFinalizer => COPPICE_FROM_PENDING_FINALIZER,
        RootKind::Unfinalized => COPPICE_FROM_UNFINALIZED,
        RootKind::Monitor => COPPICE_FROM_MONITOR,
        RootKind::Synchronizer => COPPICE_FROM_SYNCHRONIZER,
        weak if weak.is_weak() => COPPICE_FROM_WEAK_ROOT,
        _ => COPPICE_FROM_ROOT,
    }
}

/// Reuses `buffer`, so that an edge costs no allocation.
fn spell(buffer: &mut Vec<u8>, text: impl Display) -> *const c_char {
    buffer.clear();
    write!(buffer, "{text}\0").expect("a vector takes any bytes");
    buffer.as_ptr().cast()
}

/// Shows `callback` every edge once, from `start` or, if that is null, from all roots. A safepoint, which stops
/// the other threads and changes nothing.
///
/// `queue_slots` objects can wait in a queue, or 65,536 if it is zero. Any number gives the same edges.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_walk(
    m: *mut coppice_mutator,
    start: *mut c_void,
    queue_slots: usize,
    callback: coppice_edge_fn,
    data: *mut c_void,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let (mut m, callback) = (mutator(m)?, required(callback, "callback")?);
        let (mut name, mut type_name, mut outcome) = (Vec::new(), Vec::new(), Ok(()));
        let visit = |edge: &Edge<'_>| {
            let shown = coppice_edge {
                source: address(edge.source.map(|source| source.to_raw())),
                target: address(Some(edge.target.to_raw())),
                kind: edge_kind(edge.kind),
                root: edge.root.map_or(COPPICE_FROM_OBJECT, root_kind),
                name: match edge.field {
                    Some(field) => spell(&mut name, field),
                    None => spell(&mut name, edge.label.unwrap_or_default()),
                },
                field_number: edge.field.map_or(0, |field| field.number()),
                element: edge.field.and_then(|field| field.element()).unwrap_or(usize::MAX),
                target_type_name: spell(&mut type_name, edge.target.type_name()),
                target_size: edge.target.size(),
                seen: edge.seen,
            };
            let step = forbidding("during a walk", || callback(&shown, data));
            choose(step, &[Visit::Follow, Visit::Skip, Visit::Stop], "coppice_step").unwrap_or_else(|error| {
                outcome = Err(error);
                Visit::Stop
            })
        };
        let options = WalkOptions::default();
        let options = if queue_slots == 0 { options } else { options.queue_slots(queue_slots) };
        match optional_object(&m, start, "start")? {
            Some(start) => m.walk_from(start, options, visit)?,
            None => m.walk(options, visit)?,
        }
        outcome
    })
}

/// Counts the objects that a full collection would keep, and then shows `callback` each type, most bytes first. A
/// safepoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_census(
    m: *mut coppice_mutator,
    callback: coppice_type_count_fn,
    data: *mut c_void,
) -> coppice_status {
    status(|| {
        let callback = required(callback, "callback")?;
        for count in mutator(m)?.census()?.types {
            let name = c_string(count.name);
            let row = coppice_type_count { name: name.as_ptr(), objects: count.objects, bytes: count.bytes };
            // SAFETY: the header's contract.
            call_back(|| unsafe { callback(&row, data) });
        }
        Ok(())
    })
}

/// The shortest chain of references from a root to the object, as lines of text, or null if nothing holds it. A
/// safepoint.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_why_alive(
    m: *mut coppice_mutator,
    object: Option<&coppice_weak_root>,
) -> *mut c_char {
    value(|| {
        let mut m = mutator(m)?;
        let object = required(object, "object")?.0.get(&m)?;
        Ok(m.why_alive(object)?.map(|chain| c_string(chain.to_string()).into_raw()).unwrap_or_default())
    })
}

/// # Safety
/// `path` is null or a string.
pub(crate) unsafe fn write_file(
    path: *const c_char,
    write: impl FnOnce(File) -> io::Result<()>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let path = unsafe { text(path, "path") }?;
    let written = File::create(path).and_then(write);
    written.map_err(|error| COPPICE_SYSTEM_ERROR.because(format_args!("cannot write to {path:?}: {error}")))
}

/// Writes a heap snapshot that Chrome DevTools opens. A safepoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_write_snapshot(
    m: *mut coppice_mutator,
    path: *const c_char,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| mutator(m).and_then(|mut m| unsafe { write_file(path, |file| m.write_snapshot(file)) }))
}
