//! Keeps those who trace a container beside the mutators apart from those who change it.
//!
//! A *container* is an object whose slots come and go, or lie outside the heap, so that they can have no log bits. The
//! log bit of its header stands for all of them. An old container is *clean* while that is armed. A mutator disarms it
//! before its first change after a pause, and from then on only pauses read it.

use super::Bitmap;
use crate::object::{ObjectRef, Slot};
use crate::sync::{Mutex, MutexGuard};

const LOCKS: usize = if cfg!(loom) { 2 } else { 64 };

/// Each serves many containers. None is held across a safepoint, or together with another.
pub(crate) struct ContainerLocks([Mutex<()>; LOCKS]);

impl Default for ContainerLocks {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }
}

impl Bitmap {
    /// In the log bits: whether the container is old, and has not changed since the last pause.
    #[inline(always)]
    pub fn is_clean(self, container: ObjectRef) -> bool {
        self.is_armed(header_of(container))
    }

    /// In the log bits: says that it may change.
    pub fn set_dirty(self, container: ObjectRef) {
        self.disarm_all(std::iter::once(header_of(container)), |_| {});
    }
}

#[inline(always)]
fn header_of(container: ObjectRef) -> Slot {
    // SAFETY: only the address is used, to find a log bit.
    unsafe { Slot::at(container.address()) }
}

impl ContainerLocks {
    fn lock_if_clean(&self, log_bits: Bitmap, container: ObjectRef) -> Option<MutexGuard<'_, ()>> {
        let spread = container.to_word().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let lock = self.0[spread % LOCKS].lock();
        log_bits.is_clean(container).then_some(lock)
    }

    /// Runs `read` while the container cannot change, unless it is dirty. Then whoever made it so has kept the mark's
    /// snapshot, and the next pause will remember its references.
    pub fn read_if_clean(&self, log_bits: Bitmap, container: ObjectRef, read: impl FnOnce()) {
        let lock = self.lock_if_clean(log_bits, container);
        rare!(DirtyContainerSkipped, lock.is_none());
        lock.inspect(|_| read());
    }

    /// Makes the container dirty. Of the threads that race to, one runs `read` before any can change it, and gets true.
    pub fn begin_change(&self, log_bits: Bitmap, container: ObjectRef, read: impl FnOnce()) -> bool {
        let Some(_lock) = self.lock_if_clean(log_bits, container) else { return false };
        read();
        log_bits.set_dirty(container);
        true
    }
}
