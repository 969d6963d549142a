//! Monitors and ownable synchronizers.

use std::ffi::c_void;
use std::time::Duration;

use coppice_gc::Monitor;

use crate::args::*;
use crate::nesting::*;
use crate::status::*;
use crate::threads::COPPICE_FOREVER;

/// A handle to an object's reentrant lock and wait set. It keeps the object alive. All handles for one object are
/// the same monitor, which lasts, locked or not, until the object dies.
pub struct coppice_monitor(Monitor);

fn of(monitor: Option<&coppice_monitor>) -> Result<&Monitor> {
    check_allowed()?;
    required(monitor, "monitor").map(|monitor| &monitor.0)
}

/// Makes a handle to the object's monitor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_monitor_new(
    m: *mut coppice_mutator,
    object: *mut c_void,
) -> *mut coppice_monitor {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        Ok(hand_out(coppice_monitor(m.monitor(valid_object(&m, object, "object")?))))
    })
}

/// Locks it, once more if this thread holds it. A safepoint, which waits outside the heap.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_monitor_lock(
    m: *mut coppice_mutator,
    monitor: Option<&coppice_monitor>,
) -> coppice_status {
    status(|| {
        of(monitor)?.lock(&mut mutator(m)?);
        Ok(())
    })
}

/// Locks it if that takes no waiting, and says whether it did.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_monitor_try_lock(monitor: Option<&coppice_monitor>) -> bool {
    value(|| of(monitor).map(Monitor::try_lock))
}

/// Undoes one locking.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_monitor_unlock(monitor: Option<&coppice_monitor>) -> coppice_status {
    status(|| Ok(of(monitor)?.unlock()?))
}

/// Releases it wholly, waits to be notified or for the timeout, and takes it back. Returns whether the thread was
/// notified, which is never spurious. A safepoint.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_monitor_wait(
    m: *mut coppice_mutator,
    monitor: Option<&coppice_monitor>,
    nanoseconds: u64,
) -> bool {
    let timeout = (nanoseconds != COPPICE_FOREVER).then(|| Duration::from_nanos(nanoseconds));
    value(|| Ok(of(monitor)?.wait(&mut mutator(m)?, timeout)?))
}

/// Wakes the thread that has waited longest, if any.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_monitor_notify_one(monitor: Option<&coppice_monitor>) -> coppice_status {
    status(|| Ok(of(monitor)?.notify_one()?))
}

/// Wakes every waiting thread.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_monitor_notify_all(monitor: Option<&coppice_monitor>) -> coppice_status {
    status(|| Ok(of(monitor)?.notify_all()?))
}

/// Frees the handle. That does not unlock the monitor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_monitor_free(monitor: *mut coppice_monitor) {
    // SAFETY: the header's contract.
    unsafe { take_back(monitor) }
}

/// Lists the object among the synchronizers until it dies, as a runtime's report of deadlocks needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_register_synchronizer(
    m: *mut coppice_mutator,
    object: *mut c_void,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let m = mutator(m)?;
        valid_object(&m, object, "object").map(|object| m.register_synchronizer(object))
    })
}

/// Counts the synchronizers that no collection has found dead, and stores up to `capacity` of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_synchronizers(
    m: *mut coppice_mutator,
    objects: *mut *mut c_void,
    capacity: usize,
) -> usize {
    // SAFETY: the header's contract.
    value(|| unsafe { copy_out(mutator(m)?.synchronizers().into_iter(), objects, capacity) })
}
