//! The calls before and after `fork`.

use std::fmt;
use std::rc::Rc;

use super::RawHeap;
use super::attach::{Attachment, look_up};
use crate::collect::{Frozen, Inside};
use crate::sync::{Child, await_starts};

/// Heaps that are held still for a `fork`. Call one of the two `after` methods as soon as it returns.
///
/// Both processes then go on, also in the middle of a mark. In the child:
///
/// - The other threads are gone, and so are their scopes and scanned stacks. A monitor or a lock that one held
///   stays locked, and its handles and persistent roots are never dropped.
/// - New threads may overwrite their stacks, so nothing borrowed from those may be used.
/// - The heap starts new threads of its own. Finalizers that were due run in both processes, apart from one
///   that was running. Values that were being dropped may be leaked.
/// - The statistics and the profile are written only if their paths have a `%p`, or are streams.
///
/// As with any fork, a lock outside the heap may stay locked in the child. In a Rust program, a thread takes one as
/// it starts and ends, so fork while none of the program's own does.
///
/// ```
/// # #[cfg(unix)] {
/// use coppice_gc::raw::Fork;
/// use coppice_gc::{CollectionKind, Config, Heap};
///
/// let heap = Heap::new(Config::default()).unwrap();
/// unsafe {
///     let fork = Fork::before([heap.as_raw()]);
///     if libc::fork() == 0 {
///         fork.after_in_child();
///         heap.collect(CollectionKind::Full);
///         libc::_exit(0);
///     }
///     fork.after_in_parent();
/// }
/// # }
/// ```
#[must_use = "the heaps go on when this is dropped"]
pub struct Fork {
    /// They borrow from `_heaps`, and are dropped first.
    frozen: Vec<Frozen<'static>>,
    _heaps: Vec<(Rc<Attachment>, RawHeap)>,
}

impl Fork {
    /// Stops every other thread of `heaps`, which should be all that the child will use or drop. The caller may be
    /// in one of them, in another heap, or in none.
    ///
    /// # Safety
    /// If the thread is in a heap, this is a safepoint, which no `Gc` or unrooted reference may be kept across.
    /// Until the result is gone, the thread does nothing with these heaps.
    pub unsafe fn before<'a>(heaps: impl IntoIterator<Item = &'a RawHeap>) -> Self {
        let mut heaps: Vec<_> =
            heaps.into_iter().map(|heap| (look_up(heap.collector()), heap.clone())).collect();
        // One order for all threads, so that two that fork at once cannot each hold what the other waits for.
        heaps.sort_by_key(|(_, heap)| heap.id());
        heaps.dedup_by_key(|(_, heap)| heap.id());
        // SAFETY: it is used only within this call.
        let inside = unsafe { Inside::current() };
        let freeze_all = || {
            let stop = heaps.iter().map(|(attachment, heap)| {
                // A finalizer runs with a record of its own.
                let gc = heap.collector();
                let running =
                    inside.map(|inside| inside.thread.record()).filter(|thread| thread.heap == gc.id);
                (gc, gc.stop_for_fork(running.unwrap_or(&attachment.thread)))
            });
            let frozen = Vec::from_iter(stop).into_iter().map(|(gc, stopped)| gc.freeze(stopped)).collect();
            // SAFETY: only the lifetime changes, and the handles that are kept outlive it.
            unsafe { std::mem::transmute::<Vec<Frozen<'_>>, Vec<Frozen<'static>>>(frozen) }
        };
        let frozen = inside.map_or_else(freeze_all, |inside| inside.outside(freeze_all));
        await_starts();
        Self { frozen, _heaps: heaps }
    }

    /// Lets the heaps go on as they were. This is also the call for a fork that failed.
    pub fn after_in_parent(self) {}

    /// Lets the heaps go on without the other threads. It is not a safepoint.
    ///
    /// # Safety
    /// This is the child, and it has started no thread. Ranges and root sources on the stacks of the threads that
    /// are gone are removed before the next pause, which takes a caller that is in the heap.
    pub unsafe fn after_in_child(mut self) {
        // SAFETY: the caller's promise, and the restarts come after its last use.
        let child = unsafe { Child::new() };
        let restarts: Vec<_> = self.frozen.drain(..).map(|frozen| frozen.thaw_in(&child)).collect();
        restarts.into_iter().for_each(|restart| restart());
    }
}

impl fmt::Debug for Fork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fork").field("heaps", &self.frozen.len()).finish()
    }
}
