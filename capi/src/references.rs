//! Weak, soft and phantom references, their queues, and ephemerons.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use coppice_gc::raw::fast_paths::{STATUS_OFFSET, STATUS_RUNNING};
use coppice_gc::raw::{Builtin, ObjectRef, RawMutator, Strength};
use coppice_gc::{AllocError, CollectionKind};

use crate::args::*;
use crate::nesting::*;
use crate::status::*;

/// How firmly a reference object holds its referent.
#[repr(u32)]
#[expect(dead_code, reason = "C passes them")]
pub enum coppice_strength {
    /// Like a weak one, but strong while it is in use and memory is ample.
    COPPICE_SOFT,
    /// Cleared once the referent is unreachable, before its finalizer runs.
    COPPICE_WEAK,
    /// Cleared once the referent is dead and past its finalizers. It never gives it back.
    COPPICE_PHANTOM,
}

/// Makes a safepoint of a raw call that is none, and keeps its arguments up to date across it.
///
/// # Safety
/// `objects` are valid.
pub(crate) unsafe fn allocating<const N: usize, R>(
    m: &mut RawMutator,
    mut objects: [Option<ObjectRef>; N],
    attempt: impl Fn(&RawMutator, [Option<ObjectRef>; N]) -> std::result::Result<R, AllocError>,
) -> Result<R> {
    // SAFETY: it is the thread's status byte. Relaxed: it is only a hint, as in a poll.
    let status = unsafe { AtomicU8::from_ptr(m.as_ptr().add(STATUS_OFFSET)) }.load(Ordering::Relaxed);
    let mut after = |m: &mut RawMutator, safepoint: Option<fn(&mut RawMutator)>| {
        if let Some(safepoint) = safepoint {
            // SAFETY: the caller's promise, which the roots keep true.
            let roots = objects.map(|object| object.map(|object| unsafe { m.root(object) }));
            safepoint(m);
            objects = roots.map(|root| root.map(|root| root.get(m)));
        }
        attempt(m, objects)
    };
    let mut result = after(m, (status != STATUS_RUNNING).then_some(RawMutator::safepoint));
    if matches!(result, Err(AllocError::NeedsSafepoint | AllocError::OutOfMemory)) {
        result = after(m, Some(RawMutator::safepoint));
    }
    if matches!(result, Err(AllocError::NeedsSafepoint)) {
        result = after(m, Some(|m| m.collect(CollectionKind::Full)));
    }
    Ok(result.map_err(|error| if error == AllocError::TooLarge { error } else { AllocError::OutOfMemory })?)
}

/// One of the library's own objects, if it is of a kind that `fits`.
///
/// # Safety
/// As for [`valid_object`].
pub(crate) unsafe fn builtin(
    m: &RawMutator,
    pointer: *const c_void,
    name: &str,
    fits: fn(Builtin) -> bool,
) -> Result<ObjectRef> {
    // SAFETY: the caller's promise.
    let object = unsafe { valid_object(m, pointer, name) }?;
    // SAFETY: as above.
    let descriptor = unsafe { object.type_descriptor() };
    let misfit = || COPPICE_BAD_ARGUMENT.because(format_args!("`{name}` is a {:?}", descriptor.name()));
    descriptor.builtin().is_some_and(fits).then_some(object).ok_or_else(misfit)
}

fn is_reference(kind: Builtin) -> bool {
    matches!(kind, Builtin::Reference(_))
}

fn is_ephemeron(kind: Builtin) -> bool {
    kind == Builtin::Ephemeron
}

fn is_clearable(kind: Builtin) -> bool {
    is_reference(kind) || is_ephemeron(kind)
}

fn is_queue(kind: Builtin) -> bool {
    kind == Builtin::Queue
}

/// Allocates a reference object. If it is still reachable when a collection clears it, it is added to `queue`. It
/// holds `token` strongly, for whoever polls the queue. Those two may be null. A safepoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_reference_new(
    m: *mut coppice_mutator,
    strength: MaybeUninit<coppice_strength>,
    referent: *mut c_void,
    queue: *mut c_void,
    token: *mut c_void,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let mut m = mutator(m)?;
        let strength = choose(strength, &[Strength::Soft, Strength::Weak, Strength::Phantom], "strength")?;
        let objects = [
            Some(valid_object(&m, referent, "referent")?),
            (!queue.is_null()).then(|| builtin(&m, queue, "queue", is_queue)).transpose()?,
            optional_object(&m, token, "token")?,
        ];
        allocating(&mut m, objects, |m, [referent, queue, token]| {
            referent.map(|referent| m.alloc_reference(strength, referent, queue, token)).transpose()
        })
        .map(address)
    })
}

/// The referent of a weak or soft reference, or an ephemeron's key. Null if it is cleared or a phantom reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_reference_get(
    m: *mut coppice_mutator,
    reference: *mut c_void,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        Ok(address(m.referent(builtin(&m, reference, "reference", is_clearable)?)))
    })
}

/// Whether a reference or an ephemeron has been cleared. This keeps nothing alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_reference_is_cleared(
    m: *mut coppice_mutator,
    reference: *mut c_void,
) -> bool {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        Ok(m.is_cleared(builtin(&m, reference, "reference", is_clearable)?))
    })
}

/// Clears a reference, without adding it to its queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_reference_clear(
    m: *mut coppice_mutator,
    reference: *mut c_void,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let m = mutator(m)?;
        builtin(&m, reference, "reference", is_reference).map(|reference| m.clear_reference(reference))
    })
}

/// A reference's token, or null if it has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_reference_token(
    m: *mut coppice_mutator,
    reference: *mut c_void,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        Ok(address(m.reference_token(builtin(&m, reference, "reference", is_reference)?)))
    })
}

/// Allocates an empty reference queue. A safepoint.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_queue_new(m: *mut coppice_mutator) -> *mut c_void {
    // SAFETY: there are no objects to be valid.
    value(|| unsafe {
        allocating(&mut mutator(m)?, [], |m, []| m.alloc_reference_queue().map(Some)).map(address)
    })
}

/// Removes a cleared reference from the queue, in no particular order. If none comes within the timeout, the
/// result is null. Unless the timeout is zero, this is a safepoint, and it waits outside the heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_queue_poll(
    m: *mut coppice_mutator,
    queue: *mut c_void,
    nanoseconds: u64,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let mut m = mutator(m)?;
        let queue = builtin(&m, queue, "queue", is_queue)?;
        Ok(address(match nanoseconds {
            0 => m.poll_queue(queue),
            _ => m.wait_for_queue(queue, Duration::from_nanos(nanoseconds)),
        }))
    })
}

/// Allocates an ephemeron, which holds `held`, or null, only while something else holds `key`. A safepoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_ephemeron_new(
    m: *mut coppice_mutator,
    key: *mut c_void,
    held: *mut c_void,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let mut m = mutator(m)?;
        let objects = [Some(valid_object(&m, key, "key")?), optional_object(&m, held, "held")?];
        allocating(&mut m, objects, |m, [key, held]| key.map(|key| m.alloc_ephemeron(key, held)).transpose())
            .map(address)
    })
}

/// What an ephemeron holds, or null if it has been cleared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_ephemeron_get(
    m: *mut coppice_mutator,
    ephemeron: *mut c_void,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        Ok(address(m.ephemeron_value(builtin(&m, ephemeron, "ephemeron", is_ephemeron)?)))
    })
}

/// Replaces what an ephemeron holds. Returns false, and does nothing, if it has been cleared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_ephemeron_set(
    m: *mut coppice_mutator,
    ephemeron: *mut c_void,
    held: *mut c_void,
) -> bool {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        let ephemeron = builtin(&m, ephemeron, "ephemeron", is_ephemeron)?;
        Ok(m.set_ephemeron_value(ephemeron, optional_object(&m, held, "held")?))
    })
}
