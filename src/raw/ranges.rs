//! Roots in memory that the heap does not own: attached ranges and native stacks.

use std::io;

use super::RawMutator;
use crate::collect::RangeCell;
use crate::heap_id::HeapId;
use crate::object::{Address, Span, WORD};
use crate::os::{CAN_SCAN_STACK, thread_stack_base};
use crate::sync::Arc;

/// How the words of an attached range are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scanning {
    /// Each is a [`Slot`](super::Slot), and is updated when its object moves.
    Precise,
    /// Any that points into an object keeps it alive and in place for that collection, and is never changed.
    /// Use it for coroutine stacks.
    Conservative,
}

/// Outside memory whose words are roots, until [`Self::detach`]. Dropping this leaves the memory attached.
///
/// Every pause reads the whole range, and stores to it need no barrier. For a large one, or for many, see
/// [`TrackedRange`](super::TrackedRange).
#[must_use = "without it the range cannot be detached"]
pub struct AttachedRange(Arc<RangeCell>, HeapId);

pub(super) fn span(words: *mut [usize]) -> Span {
    Span::new(Address::of(words.cast::<usize>()), words.len() * WORD)
}

impl AttachedRange {
    /// Follows the memory after it has moved, grown or shrunk. No safepoint may come between the two.
    ///
    /// # Panics
    /// If `m` is in another heap.
    ///
    /// # Safety
    /// As for [`RawMutator::attach_range`].
    #[track_caller]
    pub unsafe fn reattach(&self, m: &RawMutator, words: *mut [usize]) {
        m.check_heap(self.1);
        *self.0.words.lock() = span(words);
    }

    /// Sets what [`inspect`](crate::inspect) calls these roots.
    ///
    /// # Panics
    /// If `m` is in another heap.
    #[track_caller]
    pub fn set_label(&self, m: &RawMutator, label: &str) {
        m.check_heap(self.1);
        m.inside().gc.roots.label(&self.0, label);
    }

    /// Stops treating the memory as roots.
    ///
    /// # Panics
    /// If `m` is in another heap.
    #[track_caller]
    pub fn detach(self, m: &RawMutator) {
        m.check_heap(self.1);
        m.inside().gc.roots.detach(&self.0);
    }
}

impl std::fmt::Debug for AttachedRange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("AttachedRange").field(&*self.0.words.lock()).finish()
    }
}

impl RawMutator {
    /// Makes roots of `words`.
    ///
    /// # Safety
    /// They stay readable, and if precise also writable and fit to be slots, until they are detached or the
    /// heap is dropped. They are changed only from inside the heap.
    pub unsafe fn attach_range(&self, words: *mut [usize], scanning: Scanning) -> AttachedRange {
        let range = Arc::new(RangeCell::new(span(words), scanning == Scanning::Conservative));
        self.inside().gc.roots.attach(Arc::clone(&range));
        AttachedRange(range, self.inside().gc.id)
    }

    /// Runs `body` with this thread's registers, and the stack frames from `body`'s on, as conservative roots.
    /// An [`ObjectRef`](super::ObjectRef) in a local variable, or a pointer into its object, then stays valid
    /// across safepoints. Objects that nothing on the stack points into still move.
    ///
    /// Each pause then reads the whole stack. `blocking` copies the registers and the innermost 16 KiB, and a pause
    /// that comes meanwhile reads the rest where it is. So while it blocks, a thread must not take the only reference
    /// to an object out of those outer frames. On a stack that is not the thread's own, `blocking` copies all.
    ///
    /// # Panics
    /// On processors other than x86-64 and AArch64.
    ///
    /// # Safety
    /// If `body` switches stacks, it keeps [`Self::set_stack_base`] right.
    pub unsafe fn with_native_stack<R>(&mut self, body: impl FnOnce(&mut Self) -> R) -> R {
        #[inline(never)]
        fn in_a_new_frame<R>(m: &mut RawMutator, body: impl FnOnce(&mut RawMutator) -> R) -> R {
            body(m)
        }
        struct Restore<'a>(&'a mut RawMutator, *const u8);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                // SAFETY: it was right before the call.
                unsafe { self.0.set_stack_base(self.1) };
            }
        }
        // What `body` captures may be passed in this frame, so the base lies past it.
        let mut body = Some(body);
        let base = std::ptr::from_mut(std::hint::black_box(&mut body)).wrapping_add(1).cast::<u8>();
        // SAFETY: `base` is in this frame, and an outer call's base, which is kept, is beyond it.
        let outer = unsafe {
            let outer = self.set_stack_base(base);
            self.set_stack_base(if outer.is_null() { base } else { outer });
            outer
        };
        let restore = Restore(self, outer);
        in_a_new_frame(restore.0, |m| body.take().expect("it runs once")(m))
    }

    /// Like [`Self::set_stack_base`], with the base of the thread's own stack, so that all of it is scanned. It
    /// fails if the thread is on another stack, or if its registers or its stack cannot be found here.
    ///
    /// # Safety
    /// As for [`Self::set_stack_base`].
    pub unsafe fn scan_thread_stack(&self) -> io::Result<*const u8> {
        // SAFETY: the base is beyond every frame of the current stack; the rest is the caller's promise.
        Ok(unsafe { self.set_stack_base(std::ptr::with_exposed_provenance(thread_stack_base()?)) })
    }

    /// Scans this thread's registers, and its current stack up to `base`, conservatively. Null switches that
    /// off. Returns the previous base.
    ///
    /// A runtime with coroutines calls this at each switch, and attaches the suspended stacks as
    /// [conservative](Scanning::Conservative) ranges.
    ///
    /// # Panics
    /// On processors other than x86-64 and AArch64.
    ///
    /// # Safety
    /// At each safepoint until it is set again, `base` is in a live frame of the stack that the thread is on.
    /// It is set to null before the thread ends.
    pub unsafe fn set_stack_base(&self, base: *const u8) -> *const u8 {
        assert!(CAN_SCAN_STACK || base.is_null(), "this processor's registers cannot be scanned");
        // SAFETY: the caller's promise.
        std::ptr::with_exposed_provenance(unsafe {
            self.inside().thread.set_stack_base(base.expose_provenance())
        })
    }
}
