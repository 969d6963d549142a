//! Weak tables that the runtime keeps and sweeps itself.

use std::ffi::c_void;
use std::sync::Arc;

use coppice_gc::raw::{ObjectRef, Survivor, WeakSource};

use crate::args::*;
use crate::nesting::*;
use crate::status::*;

/// Knows what has survived, through `coppice_survivor`.
pub struct coppice_sweeper {
    _a_survivor: (),
}

/// Passes each reference of a weak table to `coppice_survivor` exactly once, and keeps the result in its place. It may read
/// the objects that it gets back, but not follow their slots. It must not use the heap.
pub type coppice_sweep_fn = Option<unsafe extern "C" fn(data: *mut c_void, sweeper: *mut coppice_sweeper)>;

/// A callback that sweeps a weak table in each pause.
pub struct coppice_weak_source(Arc<Source>);

struct Source(coppice_sweep_fn, UserData);

// SAFETY: the header's contract covers the table.
unsafe impl WeakSource for Source {
    unsafe fn sweep(&self, mut survivor: &mut Survivor<'_>) {
        let Self(Some(sweep), data) = *self else { return };
        // SAFETY: as above.
        forbidding("by a weak source", || unsafe { sweep(data.get(), (&raw mut survivor).cast()) });
    }
}

/// Has each pause call `sweep` with `data`, perhaps several times, while all mutators are stopped, and before finalizers
/// revive anything. Change the table only from inside the heap, and pass whatever you take from it to `coppice_keep_alive`.
/// Pauses grow with the table, which those of a `coppice_intern_table` do not.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_weak_source_add(
    m: *mut coppice_mutator,
    sweep: coppice_sweep_fn,
    data: *mut c_void,
) -> *mut coppice_weak_source {
    value(|| {
        let (m, source) =
            (mutator(m)?, Arc::new(Source(Some(required(sweep, "sweep")?), UserData::new(data))));
        // SAFETY: the header's contract.
        unsafe { m.add_weak_source(source.clone()) };
        Ok(hand_out(coppice_weak_source(source)))
    })
}

/// Stops the calls, and frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_weak_source_remove(
    m: *mut coppice_mutator,
    source: *mut coppice_weak_source,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let removed = mutator(m)?.remove_weak_source(&required(source.as_ref(), "source")?.0);
        demand(removed, "`source` belongs to another heap").map(|()| drop(Box::from_raw(source)))
    })
}

/// From a `coppice_sweep_fn`: where `object` is now, or null if it has died. Null, and any address outside the heap, come back
/// as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_survivor(sweeper: *mut coppice_sweeper, object: *mut c_void) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let survivor = required(sweeper.cast::<&mut Survivor<'_>>().as_mut(), "sweeper")?;
        Ok(address(ObjectRef::from_word(object.expose_provenance()).and_then(survivor)))
    })
}

/// Tells a running mark that an object from a weak source's table is in use again. Call it before you store the object, or
/// hold it across a safepoint. Comparing its plain data first needs no call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_keep_alive(m: *mut coppice_mutator, object: *mut c_void) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let m = mutator(m)?;
        m.keep_alive(required(ObjectRef::from_word(object.expose_provenance()), "object")?);
        Ok(())
    })
}
