//! Allocation and stores, past their inline paths.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use coppice_gc::raw::RawMutator;

use crate::args::*;
use crate::nesting::*;
use crate::status::*;
use crate::types::{coppice_type, descriptor_of};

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

/// A hash that never changes, and does not pin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_identity_hash(m: *mut coppice_mutator, object: *const c_void) -> u64 {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        Ok(m.identity_hash(valid_object(&m, object, "object")?))
    })
}
