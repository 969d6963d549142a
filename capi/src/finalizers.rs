//! Finalizers, and the off-heap memory that they free.

use std::ffi::c_void;

use coppice_gc::ExternalMemory;
use coppice_gc::raw::{RawMutator, Slot};

use crate::args::*;
use crate::nesting::*;
use crate::status::*;

/// Runs once after `object` has become unreachable, with all that it refers to intact, and by default on the
/// heap's finalizer thread. It may allocate, block, collect or resurrect. During the call the object is pinned, and
/// on x86-64 and AArch64 the finalizer's own frames are scanned conservatively.
pub type coppice_finalizer_fn =
    Option<unsafe extern "C" fn(m: *mut coppice_mutator, object: *mut c_void, data: *mut c_void)>;

/// Off-heap bytes that count toward starting collections.
pub struct coppice_external {
    declared: OfHeap<ExternalMemory>,
}

pub(crate) fn finalize(m: &mut RawMutator, root: Slot, finalizer: coppice_finalizer_fn, data: UserData) {
    // SAFETY: the root holds a valid object, and the header's contract covers the finalizer.
    unsafe {
        let (Some(finalizer), Some(object)) = (finalizer, root.read()) else { return };
        let _pin = m.pin(object);
        let run =
            |m: &mut RawMutator| call_back(|| finalizer(pointer_to(m), address(Some(object)), data.get()));
        if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            m.with_native_stack(run)
        } else {
            run(m)
        }
    }
}

/// Gives one object a finalizer. It may have several.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_add_finalizer(
    m: *mut coppice_mutator,
    object: *mut c_void,
    finalizer: coppice_finalizer_fn,
    data: *mut c_void,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let (m, data) = (mutator(m)?, UserData::new(data));
        required(finalizer, "finalizer")?;
        m.add_finalizer(valid_object(&m, object, "object")?, move |m, root| {
            finalize(m, root, finalizer, data)
        });
        Ok(())
    })
}

/// Returns once all finalizers that were due have run, here or on another thread. A safepoint.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_run_finalizers(m: *mut coppice_mutator) -> coppice_status {
    status(|| mutator(m).map(|mut m| m.run_finalizers()))
}

/// Declares that some object owns this much memory outside the heap, so that it is collected as promptly as a large
/// object would be. Free the result along with the memory.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_external_new(m: *mut coppice_mutator, bytes: usize) -> *mut coppice_external {
    value(|| {
        mutator(m).map(|m| {
            hand_out(coppice_external { declared: OfHeap::new(m.heap_id(), m.declare_external(bytes)) })
        })
    })
}

/// Declares this many bytes instead, as the memory grows or shrinks.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_external_resize(
    m: *mut coppice_mutator,
    external: Option<&coppice_external>,
    bytes: usize,
) -> coppice_status {
    status(|| {
        let m = mutator(m)?;
        required(external, "external")?.declared.get(&m)?.resize(&m, bytes);
        Ok(())
    })
}

/// Stops counting the bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_external_free(external: *mut coppice_external) {
    // SAFETY: the header's contract.
    unsafe { take_back(external) }
}
