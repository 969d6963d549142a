//! Entering, leaving, blocking, safepoints and requests for collections.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use coppice_gc::CollectionKind;

use crate::args::*;
use crate::heap::{coppice_heap, usable};
use crate::nesting::*;
use crate::status::*;

/// A timeout that never ends.
pub const COPPICE_FOREVER: u64 = 0xFFFF_FFFF_FFFF_FFFF;

/// The four collections.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum coppice_collection_kind {
    /// Empties the nursery.
    COPPICE_SCAVENGE,
    /// Also evacuates some old regions that the last mark found sparse.
    COPPICE_PARTIAL,
    /// Marks old space beside the mutators, then sweeps it.
    COPPICE_MARK,
    /// Marks and compacts the whole heap in one pause.
    COPPICE_FULL,
}

fn in_a_heap_already() -> Error {
    COPPICE_BAD_STATE.because("this thread is in a heap; leave it or begin blocking first")
}

/// Enters the heap. Any thread may, and needs no registration. A safepoint.
///
/// Collections wait for every thread that is inside. A thread is in one heap at a time, and can enter again while
/// it is blocking. A thread that ends, or calls `exit`, leaves.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_enter(heap: Option<&coppice_heap>) -> *mut coppice_mutator {
    value(|| {
        let raw = usable(heap)?;
        current().map_or(Ok(()), |_| Err(in_a_heap_already()))?;
        // SAFETY: frames end in reverse order, and the stay puts the stack base back.
        unsafe {
            let (stay, m) = (raw.stay(), current().expect("the thread has entered"));
            if heap.is_some_and(|heap| heap.scans_stacks) {
                m.scan_thread_stack()?;
            }
            begin(Frame::Entered(pointer_to(&m), stay));
            Ok(pointer_to(&m))
        }
    })
}

/// Undoes `coppice_enter`. Only roots keep objects from here on.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_leave(m: *mut coppice_mutator) -> coppice_status {
    status(|| {
        mutator(m)?;
        leave(m)
            .then_some(())
            .ok_or_else(|| COPPICE_BAD_STATE.because("a callback cannot leave for its caller"))
    })
}

/// The calling thread's mutator, or null if it is blocking or in no heap.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_current_mutator() -> *mut coppice_mutator {
    value(|| Ok(current().as_ref().map(pointer_to).unwrap_or_default()))
}

/// Steps out of the heap before something that may wait, such as a lock or a read. Until `coppice_end_blocking`
/// the thread touches no slot, no precise root, and no object that can move. What its scanned stack held stays,
/// if the thread takes no object's only reference out of a frame that is over 16 KiB from the innermost one.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_begin_blocking(m: *mut coppice_mutator) -> coppice_status {
    status(|| {
        let mut m = mutator(m)?;
        // SAFETY: until the frame ends, `mutator` refuses this one. The rest is the header's contract.
        unsafe { m.begin_blocking() };
        begin(Frame::Blocking(m));
        Ok(())
    })
}

/// Steps back in. A safepoint.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_end_blocking(m: *mut coppice_mutator) -> coppice_status {
    status(|| {
        demand(!m.is_null(), "the mutator is null")?;
        check_allowed()?;
        let ended = end_if(|frame| matches!(frame, Frame::Blocking(blocking) if pointer_to(blocking) == m));
        ended.then_some(()).ok_or_else(|| {
            COPPICE_BAD_STATE
                .because("the mutator is not blocking on this thread, or has entered again since")
        })
    })
}

/// `coppice_safepoint` as a function, and its slow path.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_safepoint_slow(m: *mut coppice_mutator) -> coppice_status {
    status(|| mutator(m).map(|mut m| m.safepoint()))
}

/// Scans this thread's registers, and the stack that it is on up to `base`, conservatively, until it leaves. Null
/// stops that. Returns the previous base.
///
/// A runtime with coroutines calls this at each switch, and attaches suspended stacks as conservative ranges.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_set_stack_base(
    m: *mut coppice_mutator,
    base: *const c_void,
) -> *const c_void {
    // SAFETY: the header's contract.
    value(|| mutator(m).map(|m| unsafe { m.set_stack_base(base.cast()) }.cast()))
}

/// Runs a collection that starts after this call, and waits for its end. A safepoint.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_collect(
    m: *mut coppice_mutator,
    kind: MaybeUninit<coppice_collection_kind>,
) -> coppice_status {
    use CollectionKind::*;
    status(|| {
        mutator(m)?.collect(choose(kind, &[Scavenge, Partial, Mark, Full], "kind")?);
        Ok(())
    })
}

/// Starts a mark unless one is running, and does not wait for it. A safepoint.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_start_mark(m: *mut coppice_mutator) -> coppice_status {
    status(|| mutator(m).map(|mut m| m.start_mark()))
}

/// Gives up to this much time to marking, sweeping and returning pages, and says whether work is left. The thread
/// is in no heap, or else in this one, for which it is a safepoint.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_idle(heap: Option<&coppice_heap>, nanoseconds: u64) -> bool {
    /// Longer than any such work, and far from the end of any system's clock.
    const LONGEST: Duration = Duration::from_hours(24);
    value(|| {
        let (heap, deadline) =
            (usable(heap)?, Instant::now() + Duration::from_nanos(nanoseconds).min(LONGEST));
        match current() {
            None => Ok(heap.idle(deadline)),
            Some(mut m) if m.heap_id() == heap.id() => Ok(m.idle(deadline)),
            Some(_) => Err(in_a_heap_already()),
        }
    })
}
