//! The calls around `fork`. The thread keeps the state, since `pthread_atfork` handlers have no arguments.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use coppice_gc::raw::Fork;

use crate::args::list;
use crate::heap::{coppice_heap, usable};
use crate::nesting::{FORBIDDEN, check_allowed};
use crate::status::*;

thread_local! {
    /// With no destructor, so that an `atexit` handler can still fork.
    static PREPARED: Cell<Option<ManuallyDrop<Fork>>> = const { Cell::new(None) };
}

fn take_prepared() -> Result<Fork> {
    let unprepared = || COPPICE_BAD_STATE.because("this thread has not called `coppice_before_fork`");
    let fork = PREPARED.take().ok_or_else(unprepared)?;
    FORBIDDEN.set(None);
    Ok(ManuallyDrop::into_inner(fork))
}

/// Stops all other threads of `heaps`, which should be all that the child will use or free. The caller may be in a
/// heap, for which this is a safepoint. It uses no heap until it has made one of the next two calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_before_fork(
    heaps: *const *mut coppice_heap,
    count: usize,
) -> coppice_status {
    // SAFETY: the header's contract, and `FORBIDDEN` keeps the thread away from the heaps.
    status(|| unsafe {
        check_allowed()?;
        let heaps: Result<Vec<_>> =
            list(heaps, count, "heaps")?.iter().map(|heap| usable(heap.as_ref())).collect();
        PREPARED.set(Some(ManuallyDrop::new(Fork::before(heaps?))));
        FORBIDDEN.set(Some("between the calls before and after a fork"));
        Ok(())
    })
}

/// Lets the heaps go on as they were. This is also the call for a fork that failed.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_after_fork_in_parent() -> coppice_status {
    status(|| take_prepared().map(Fork::after_in_parent))
}

/// Lets the heaps go on without the other threads. Call it before starting a thread. Remove any range or root
/// source that lies on a vanished thread's stack before the next safepoint, having forked from inside its heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_after_fork_in_child() -> coppice_status {
    // SAFETY: the header's contract.
    status(|| take_prepared().map(|fork| unsafe { fork.after_in_child() }))
}
