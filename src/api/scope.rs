//! Roots that last as long as a closure.

use std::fmt;
use std::marker::PhantomData;

use super::field::typed;
use super::{Gc, Mutator};
use crate::collect::{Frame, MutatorThread};
use crate::heap_id::HeapId;
use crate::object::{ObjectRef, Slot};

/// Makes roots that last until [`Mutator::scope`] returns. Each costs a push.
pub struct Scope<'f> {
    pub(super) frame: &'f Frame,
    pub(super) thread: &'f MutatorThread,
}

impl Mutator {
    /// Runs `body` with a scope for local roots. Its result may be a [`Gc`].
    ///
    /// A function that may collect takes `&mut Mutator`, and its objects as [`Local`]s. Its result still
    /// borrows the mutator, so the caller [roots](Scope::root) or [holds](Scope::hold) it to go on. To save that, the
    /// function can return the pair of `&'m Mutator` and its result.
    ///
    /// ```
    /// use coppice_gc::{AllocError, Gc, Local, Mutator};
    ///
    /// fn doubled<'m>(m: &'m mut Mutator, text: Local<'_, str>) -> Result<Gc<'m, str>, AllocError> {
    ///     m.safepoint();
    ///     m.alloc_str(&text.get(m).repeat(2))
    /// }
    ///
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let result = m.scope(|m, scope| {
    ///     let text = scope.root(m.alloc_str("ab")?);
    ///     doubled(m, text)
    /// });
    /// assert_eq!(&*result.unwrap(), "abab");
    /// # });
    /// ```
    #[inline(always)]
    pub fn scope<'m, R>(&'m mut self, body: impl FnOnce(&'m mut Self, &Scope<'_>) -> R) -> R {
        // SAFETY: the heap keeps the record for longer than `'m`, and this is a shared borrow of its cells.
        let thread = unsafe { &*std::ptr::from_ref(self.inside().thread.record()) };
        Frame::with(thread, |frame| body(self, &Scope { frame, thread }))
    }
}

impl Scope<'_> {
    /// Roots an object.
    ///
    /// # Panics
    /// If it belongs to another heap.
    #[inline(always)]
    #[track_caller]
    pub fn root<T: ?Sized>(&self, object: Gc<'_, T>) -> Local<'_, T> {
        let word = Gc::to_raw(object).to_word();
        assert!(self.thread.regions.decode(word).is_some(), "a scope was used with another heap");
        // SAFETY: this thread holds a `Gc` of the frame's heap, so it is inside that heap.
        Local(Var { slot: unsafe { self.frame.push(word) }, heap: self.thread.heap, marker: PhantomData })
    }

    /// Makes a root that starts null.
    ///
    /// # Panics
    /// If `m` is in another heap.
    #[inline(always)]
    #[track_caller]
    pub fn var<T: ?Sized>(&self, m: &Mutator) -> Var<'_, T> {
        m.as_raw().check_heap(self.thread.heap);
        // SAFETY: `m` is inside the frame's heap.
        Var { slot: unsafe { self.frame.push(0) }, heap: self.thread.heap, marker: PhantomData }
    }
}

/// A scoped root that may be null. Copies are the same root. Its methods panic if `m` is in another heap.
pub struct Var<'s, T: ?Sized> {
    slot: Slot,
    heap: HeapId,
    marker: PhantomData<(&'s (), *mut T)>,
}

impl<T: ?Sized> Var<'_, T> {
    /// The object, wherever it is now.
    #[inline(always)]
    #[track_caller]
    pub fn get(self, m: &Mutator) -> Option<Gc<'_, T>> {
        m.as_raw().check_heap(self.heap);
        // SAFETY: the frame is alive, the collector keeps its slots valid, and only a `T` is ever stored.
        unsafe { typed(m, ObjectRef::from_word(self.slot.load())) }
    }

    /// Roots another object instead, or none.
    #[inline(always)]
    #[track_caller]
    pub fn set(self, m: &Mutator, object: Option<Gc<'_, T>>) {
        m.as_raw().check_heap(self.heap);
        self.slot.store(object.map_or(0, |object| Gc::to_raw(object).to_word()));
    }
}

/// A scoped root that is never null. Copies are the same root. Its methods panic if `m` is in another heap.
pub struct Local<'s, T: ?Sized>(Var<'s, T>);

impl<T: ?Sized> Local<'_, T> {
    /// The object, wherever it is now.
    #[inline(always)]
    #[track_caller]
    pub fn get(self, m: &Mutator) -> Gc<'_, T> {
        // SAFETY: it starts with an object, and `set` takes only objects.
        unsafe { self.0.get(m).unwrap_unchecked() }
    }

    /// Roots another object instead.
    #[inline(always)]
    #[track_caller]
    pub fn set(self, m: &Mutator, object: Gc<'_, T>) {
        self.0.set(m, Some(object));
    }
}

macro_rules! copy_and_debug {
    ($($handle:ident),*) => {$(
        impl<T: ?Sized> Clone for $handle<'_, T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T: ?Sized> Copy for $handle<'_, T> {}

        impl<T: ?Sized> fmt::Debug for $handle<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($handle)).finish_non_exhaustive()
            }
        }
    )*};
}

copy_and_debug!(Var, Local);

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
