//! Allocation and stores, past their inline paths.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use coppice_gc::raw::{ObjectRef, RawMutator};

use crate::args::*;
use crate::nesting::*;
use crate::status::*;
use crate::types::{coppice_type, coppice_type_of, descriptor_of};

/// The kinds of object that never move. They are born old, and stores to their slots still need the barrier.
#[repr(u32)]
#[expect(dead_code, reason = "C passes them")]
pub enum coppice_placement {
    /// Collected when unreachable.
    COPPICE_UNMOVABLE,
    /// A root until `coppice_free_fixed`.
    COPPICE_FIXED,
    /// A root for as long as the heap lives.
    COPPICE_PERMANENT,
}

/// `coppice_alloc` as a function, and its slow path.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_alloc_slow(
    m: *mut coppice_mutator,
    r#type: *const coppice_type,
    size: usize,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let mut m = mutator(m)?;
        let (descriptor, public) = (descriptor_of(&m, r#type)?, &*r#type);
        demand(public.element_size == 0, "the type is an array, so it needs `coppice_alloc_array`")?;
        demand(public.size == size, "`size` is not that of the type")?;
        Ok(address(Some(m.alloc(descriptor, 0)?)))
    })
}

/// `coppice_alloc_array` as a function, and its slow path.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_alloc_array_slow(
    m: *mut coppice_mutator,
    r#type: *const coppice_type,
    length: usize,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let mut m = mutator(m)?;
        let descriptor = descriptor_of(&m, r#type)?;
        demand((*r#type).element_size != 0, "the type is not an array")?;
        Ok(address(Some(m.alloc(descriptor, length)?)))
    })
}

/// Allocates a zeroed object that never moves. For a record, `length` is ignored. A safepoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_alloc_placed(
    m: *mut coppice_mutator,
    r#type: *const coppice_type,
    length: usize,
    placement: MaybeUninit<coppice_placement>,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let mut m = mutator(m)?;
        let ways = [RawMutator::alloc_unmovable, RawMutator::alloc_fixed, RawMutator::alloc_permanent];
        let (descriptor, alloc) = (descriptor_of(&m, r#type)?, choose(placement, &ways, "placement")?);
        Ok(address(Some(alloc(&mut m, descriptor, length)?)))
    })
}

/// Replaces a fixed array with a copy of another length, and frees it. New elements are zero. If this fails,
/// nothing changes. A safepoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_realloc_fixed(
    m: *mut coppice_mutator,
    array: *mut c_void,
    length: usize,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let mut m = mutator(m)?;
        let array = valid_object(&m, array, "array")?;
        let has_elements = || array.type_descriptor().size_for(0) != array.type_descriptor().size_for(1);
        demand(m.is_fixed(array) && has_elements(), "`array` is not a fixed array")?;
        Ok(address(Some(m.realloc_fixed(array, length)?)))
    })
}

/// Returns a copy of any array with another length. New elements are zero. A fixed array is treated as by
/// `coppice_realloc_fixed`. Any other stays as it is until it is unreachable, and if it could not move, nor can the copy.
/// A type's finalizer runs for both, so clear what the first no longer owns. A container cannot be copied. A safepoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_resize(
    m: *mut coppice_mutator,
    array: *mut c_void,
    length: usize,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let mut m = mutator(m)?;
        let object = valid_object(&m, array, "array")?;
        let is_array = coppice_type_of(array).as_ref().is_some_and(|it| it.element_size != 0);
        demand(
            is_array && !object.type_descriptor().is_container(),
            "`array` is no array, or is a container",
        )?;
        Ok(address(Some(m.resize(object, length)?)))
    })
}

/// Hands a fixed object back to the collector, which frees it once it is unreachable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_free_fixed(m: *mut coppice_mutator, object: *mut c_void) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let m = mutator(m)?;
        demand(m.free_fixed(valid_object(&m, object, "object")?), "`object` is not fixed")
    })
}

/// `coppice_barrier` as a function, and its slow path.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_barrier_slow(m: *mut coppice_mutator, slot: *mut c_void) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let m = mutator(m)?;
        m.barrier(slots(&m, slot, 1, "slot")?);
        Ok(())
    })
}

/// Lets this thread change an object of a `COPPICE_CONTAINER_TYPE` with plain stores, until its next safepoint. Threads
/// that share one order their own reads and changes, and call this under the same lock as the change. A pause reads
/// the whole of each that has changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_begin_change(
    m: *mut coppice_mutator,
    container: *mut c_void,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let m = mutator(m)?;
        let container = valid_object(&m, container, "container")?;
        demand(container.type_descriptor().is_container(), "`container` is not of a container type")?;
        m.begin_change(container);
        Ok(())
    })
}

/// Stores `word` in `count` adjacent slots of one object, with the barrier.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_fill(
    m: *mut coppice_mutator,
    first: *mut c_void,
    count: usize,
    word: usize,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let m = mutator(m)?;
        if count != 0 {
            m.fill_word(slots(&m, first, count, "first")?, count, word);
        }
        Ok(())
    })
}

/// Copies `count` adjacent slots between objects, with the barrier. As with `memmove`, the runs may overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_copy(
    m: *mut coppice_mutator,
    to: *mut c_void,
    from: *const c_void,
    count: usize,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let m = mutator(m)?;
        if count != 0 {
            m.copy(slots(&m, from, count, "from")?, slots(&m, to, count, "to")?, count);
        }
        Ok(())
    })
}

/// `coppice_fill` for a long run, which starts `offset` bytes into `object`. It passes a safepoint after every few
/// thousand slots, so that no other thread's collection waits for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_fill_in_steps(
    m: *mut coppice_mutator,
    object: *mut c_void,
    offset: usize,
    count: usize,
    word: usize,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let mut m = mutator(m)?;
        let (object, offset) = run_in(&m, object, offset, count, "object")?;
        m.fill_in_steps(object, offset, count, word);
        Ok(())
    })
}

/// The same for `coppice_copy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_copy_in_steps(
    m: *mut coppice_mutator,
    to: *mut c_void,
    to_offset: usize,
    from: *const c_void,
    from_offset: usize,
    count: usize,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let mut m = mutator(m)?;
        let (from, to) =
            (run_in(&m, from, from_offset, count, "from")?, run_in(&m, to, to_offset, count, "to")?);
        m.copy_in_steps(from, to, count);
        Ok(())
    })
}

/// Checks that `count` words from `offset` lie within the object.
///
/// # Safety
/// As for [`valid_object`].
unsafe fn run_in(
    m: &RawMutator,
    object: *const c_void,
    offset: usize,
    count: usize,
    name: &str,
) -> Result<(ObjectRef, usize)> {
    // SAFETY: the caller's promise.
    let (object, size) = unsafe {
        let object = valid_object(m, object, name)?;
        (object, object.type_descriptor().size_for(object.element_count()))
    };
    let end = count.checked_mul(size_of::<usize>()).and_then(|bytes| bytes.checked_add(offset));
    let is_within = offset != 0 && offset.is_multiple_of(size_of::<usize>()) && end.is_some() && end <= size;
    demand(is_within, "the slots do not lie within their object").map(|()| (object, offset))
}

/// A hash that never changes, and does not pin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_identity_hash(m: *mut coppice_mutator, object: *const c_void) -> u64 {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        Ok(m.identity_hash(valid_object(&m, object, "object")?))
    })
}
