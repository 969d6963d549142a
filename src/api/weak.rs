//! References that do not keep their objects alive. `docs/lifecycle.md` has the order of clearing.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use super::field::typed;
use super::object::{builtin, object_of, sealed};
use super::{Gc, Local, Mutator};
use crate::collect::AllocError;
use crate::object::{ObjectRef, Special, TypeDescriptor};
use crate::raw::{RawWeakRoot, queue_descriptor};

// Each `unsafe` in this file holds because a borrowed object of one of these types is valid, was made by its
// constructor here with objects of its type parameters, and is in the heap that `m` is in.

builtin! {
    /// Refers to a `T` until nothing but weak and phantom references do.
    ///
    /// It is an object itself, so keep it in a [`Field`](crate::Field) or a root. While it is reachable, it is
    /// cleared before its referent's finalizer runs, and stays cleared if that resurrects the referent.
    ///
    /// ```
    /// # use coppice_gc::{CollectionKind, Weak};
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let weak = m.root(Weak::new(m, m.alloc_str("soon gone")?)?);
    /// assert!(weak.get(m).get(m).is_some());
    /// m.collect(CollectionKind::Scavenge);
    /// assert!(weak.get(m).get(m).is_none());
    /// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
    /// ```
    Weak<T> = |name| TypeDescriptor::reference(name, Special::Weak)
}

builtin! {
    /// Like [`Weak`], but it keeps its referent while memory lasts, as a cache would.
    ///
    /// Those that were made or [read](Self::get) longest ago give way first: once old space has since grown by half
    /// of the bytes under the heap's limit that are not alive, or after 32 marks at most. All are cleared before
    /// an allocation fails for lack of memory.
    Soft<T> = |name| TypeDescriptor::reference(name, Special::Soft)
}

builtin! {
    /// Tells when a `T` is gone for good: dead, and past any finalizer. It never gives the object back.
    Phantom<T> = |name| TypeDescriptor::reference(name, Special::Phantom)
}

builtin! {
    /// Collects the tokens, of type `A`, of references that collections have cleared. A reference joins its
    /// queue only if it is itself still reachable.
    ///
    /// ```
    /// # use coppice_gc::{CollectionKind, Phantom, ReferenceQueue};
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let queue = m.root(ReferenceQueue::<u64>::new(m)?);
    /// let (file, handle) = (m.alloc_str("a file")?, m.alloc(7_u64)?);
    /// let _watcher = m.root(Phantom::with_queue(m, file, queue.get(m), handle)?);
    /// m.collect(CollectionKind::Full);
    /// assert_eq!(queue.get(m).poll(m).as_deref(), Some(&7));
    /// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
    /// ```
    ReferenceQueue<A> = |name| queue_descriptor(name)
}

builtin! {
    /// Holds a `V` only for as long as something else holds its key, a `K`. A value that refers to its own
    /// key does not count. It is cleared when a [`Weak`] to the key would be.
    Ephemeron<K, V> = |name| TypeDescriptor::reference(name, Special::Ephemeron)
}

/// # Safety
/// `R` is a reference type, and the slots suit it.
#[track_caller]
unsafe fn alloc<R: sealed::Layout>(
    m: &Mutator,
    slots: [Option<ObjectRef>; 3],
) -> Result<Gc<'_, R>, AllocError> {
    // SAFETY: the caller's promise.
    unsafe { Ok(Gc::from_raw(m.as_raw().alloc_reference_as(R::DESCRIPTOR, slots)?)) }
}

macro_rules! reference {
    ($($name:ident),*) => {$(
        impl<T: ?Sized> $name<T> {
            /// Allocates a reference to `referent`.
            #[track_caller]
            pub fn new<'m>(m: &'m Mutator, referent: Gc<'_, T>) -> Result<Gc<'m, Self>, AllocError> {
                // SAFETY: see the top of the file.
                unsafe { alloc(m, [Some(Gc::to_raw(referent)), None, None]) }
            }

            /// Allocates one that puts `token` in `queue` when it is cleared. It holds both strongly.
            #[track_caller]
            pub fn with_queue<'m, A: ?Sized>(
                m: &'m Mutator,
                referent: Gc<'_, T>,
                queue: Gc<'_, ReferenceQueue<A>>,
                token: Gc<'_, A>,
            ) -> Result<Gc<'m, Self>, AllocError> {
                // SAFETY: see the top of the file.
                unsafe { alloc(m, [Gc::to_raw(referent), Gc::to_raw(token), Gc::to_raw(queue)].map(Some)) }
            }

            /// Whether it has been cleared. This keeps nothing alive.
            pub fn is_cleared(&self, m: &Mutator) -> bool {
                // SAFETY: see the top of the file.
                unsafe { m.as_raw().is_cleared(object_of(self)) }
            }

            /// Clears it, without adding it to its queue.
            pub fn clear(&self, m: &Mutator) {
                // SAFETY: see the top of the file.
                unsafe { m.as_raw().clear_reference(object_of(self)) };
            }
        }
    )*};
}

reference!(Weak, Soft, Phantom);

impl<T: ?Sized> Weak<T> {
    /// The referent, unless it has been cleared.
    #[inline]
    pub fn get<'m>(&self, m: &'m Mutator) -> Option<Gc<'m, T>> {
        // SAFETY: see the top of the file.
        unsafe { typed(m, m.as_raw().referent(object_of(self))) }
    }
}

impl<T: ?Sized> Soft<T> {
    /// The referent, unless it has been cleared. This resets the reference's age.
    #[inline]
    pub fn get<'m>(&self, m: &'m Mutator) -> Option<Gc<'m, T>> {
        // SAFETY: see the top of the file.
        unsafe { typed(m, m.as_raw().referent(object_of(self))) }
    }
}

impl<A: ?Sized> ReferenceQueue<A> {
    /// Allocates an empty queue.
    #[track_caller]
    pub fn new(m: &Mutator) -> Result<Gc<'_, Self>, AllocError> {
        // SAFETY: zero is an empty queue.
        unsafe { Ok(Gc::from_raw(m.as_raw().alloc_now(<Self as sealed::Layout>::DESCRIPTOR, 0)?)) }
    }

    /// Removes one token, in no particular order.
    pub fn poll<'m>(&self, m: &'m Mutator) -> Option<Gc<'m, A>> {
        // SAFETY: see the top of the file.
        unsafe { typed(m, m.as_raw().reference_token(m.as_raw().poll_queue(object_of(self))?)) }
    }

    /// Like [`Self::poll`], but waits outside the heap for up to `timeout`.
    pub fn wait<'m>(m: &'m mut Mutator, queue: Local<'_, Self>, timeout: Duration) -> Option<Gc<'m, A>> {
        let queue = Gc::to_raw(queue.get(m));
        // SAFETY: see the top of the file.
        unsafe {
            let reference = m.as_raw_mut().wait_for_queue(queue, timeout)?;
            typed(m, m.as_raw().reference_token(reference))
        }
    }
}

impl<K: ?Sized, V: ?Sized> Ephemeron<K, V> {
    /// Allocates an ephemeron.
    #[track_caller]
    pub fn new<'m>(m: &'m Mutator, key: Gc<'_, K>, value: Gc<'_, V>) -> Result<Gc<'m, Self>, AllocError> {
        // SAFETY: see the top of the file.
        unsafe { alloc(m, [Some(Gc::to_raw(key)), Some(Gc::to_raw(value)), None]) }
    }

    /// The key, unless it has been cleared.
    pub fn key<'m>(&self, m: &'m Mutator) -> Option<Gc<'m, K>> {
        // SAFETY: see the top of the file.
        unsafe { typed(m, m.as_raw().referent(object_of(self))) }
    }

    /// The value, unless it has been cleared.
    pub fn value<'m>(&self, m: &'m Mutator) -> Option<Gc<'m, V>> {
        // SAFETY: see the top of the file.
        unsafe { typed(m, m.as_raw().ephemeron_value(object_of(self))) }
    }

    /// Replaces the value. Returns false, and does nothing, if it has been cleared.
    pub fn set_value(&self, m: &Mutator, value: Gc<'_, V>) -> bool {
        // SAFETY: see the top of the file.
        unsafe { m.as_raw().set_ephemeron_value(object_of(self), Some(Gc::to_raw(value))) }
    }

    /// Whether it has been cleared. This keeps nothing alive.
    pub fn is_cleared(&self, m: &Mutator) -> bool {
        // SAFETY: see the top of the file.
        unsafe { m.as_raw().is_cleared(object_of(self)) }
    }
}

/// Refers to an object from outside the heap, without keeping it alive: a [`Root`](crate::Root) that is cleared
/// when a [`Weak`] would be. It may be sent, cloned and dropped anywhere, and may outlive the heap.
pub struct WeakRoot<T: ?Sized>(pub(super) RawWeakRoot, PhantomData<fn(*mut T)>);

impl Mutator {
    /// Makes a weak root.
    pub fn weak_root<T: ?Sized>(&self, object: Gc<'_, T>) -> WeakRoot<T> {
        // SAFETY: a `Gc` is a valid object of the heap that this thread is in.
        WeakRoot(unsafe { self.as_raw().weak_root(Gc::to_raw(object)) }, PhantomData)
    }
}

impl<T: ?Sized> WeakRoot<T> {
    /// The object, unless it has died.
    ///
    /// # Panics
    /// If `m` is in another heap.
    #[inline]
    #[track_caller]
    pub fn get<'m>(&self, m: &'m Mutator) -> Option<Gc<'m, T>> {
        // SAFETY: it was made with a `T`, and `get` checks the heap.
        unsafe { typed(m, self.0.get(m.as_raw())) }
    }

    /// Whether a collection has cleared it. This keeps nothing alive.
    pub fn is_cleared(&self) -> bool {
        self.0.is_cleared()
    }
}

impl<T: ?Sized> Clone for WeakRoot<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T: ?Sized> fmt::Debug for WeakRoot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
