//! Roots that are tied to no scope and no thread.

use std::fmt;
use std::marker::PhantomData;

use super::field::typed;
use super::{Gc, Mutator};
use crate::collect::{RootCell, StackCell};
use crate::object::ObjectRef;
use crate::sync::{Arc, AtomicUsize, Ordering};

/// Invariant in `T`, and `Send` and `Sync` whatever `T` is: only a mutator can get at the object.
type Marker<T> = PhantomData<fn(*mut T)>;

/// Keeps one object alive until it and its clones are dropped.
///
/// It may be sent, shared, cloned and dropped on any thread, inside the heap or not, and may outlive the heap.
/// Making one costs a small allocation. Once its object is old it lengthens no pause but a full one.
pub struct Root<T: ?Sized>(Arc<RootCell>, Marker<T>);

impl Mutator {
    /// Roots an object for as long as the result lives.
    pub fn root<T: ?Sized>(&self, object: Gc<'_, T>) -> Root<T> {
        Root(self.inside().new_root(Gc::to_raw(object), false), PhantomData)
    }
}

impl<T: ?Sized> Root<T> {
    /// The object, wherever it is now.
    ///
    /// # Panics
    /// If `m` is in another heap.
    #[inline]
    #[track_caller]
    pub fn get<'m>(&self, m: &'m Mutator) -> Gc<'m, T> {
        m.as_raw().check_heap(self.0.heap);
        // SAFETY: the collector keeps the slot pointing at the `T` that it was made with.
        unsafe { Gc::from_raw(self.0.read(m.inside())) }
    }

    /// Sets what [`inspect`](crate::inspect) calls this root and its clones.
    ///
    /// # Panics
    /// If `m` is in another heap.
    #[track_caller]
    pub fn set_label(&self, m: &Mutator, label: &str) {
        m.as_raw().check_heap(self.0.heap);
        m.inside().label_root(&self.0, label);
    }
}

impl<T: ?Sized> Clone for Root<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0), PhantomData)
    }
}

impl<T: ?Sized> fmt::Debug for Root<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Root").finish_non_exhaustive()
    }
}

/// A growable stack of roots, for an interpreter's or a coroutine's values.
///
/// It may move between threads and outlive the heap. Stores need no barrier. A stack that has not changed
/// since its objects became old costs scavenges nothing. Its methods panic if `m` is in another heap.
///
/// ```
/// # use coppice_gc::RootStack;
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let mut stack = RootStack::<str>::new(m);
/// stack.push(m, m.alloc_str("operand").unwrap());
/// m.collect(coppice_gc::CollectionKind::Scavenge);
/// assert_eq!(stack.pop(m).as_deref(), Some("operand"));
/// # });
/// ```
pub struct RootStack<T: ?Sized>(Arc<StackCell>, Marker<T>);

impl<T: ?Sized> RootStack<T> {
    /// An empty stack for the heap that `m` is in.
    pub fn new(m: &Mutator) -> Self {
        Self(m.inside().new_root_stack(), PhantomData)
    }

    #[inline(always)]
    fn words(&self) -> &[AtomicUsize] {
        // SAFETY: `self` is the stack's handle.
        unsafe { self.0.words() }
    }

    #[inline(always)]
    #[track_caller]
    fn words_mut(&mut self, m: &Mutator) -> &mut Vec<AtomicUsize> {
        m.as_raw().check_heap(self.0.heap);
        // SAFETY: `self` is the stack's only handle, and `m` is in its heap.
        unsafe { self.0.words_mut(m.inside()) }
    }

    /// Sets what [`inspect`](crate::inspect) calls these roots.
    #[track_caller]
    pub fn set_label(&self, m: &Mutator, label: &str) {
        m.as_raw().check_heap(self.0.heap);
        m.inside().label_root(&self.0, label);
    }

    /// The number of objects on it.
    #[inline]
    pub fn len(&self) -> usize {
        self.words().len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.words().is_empty()
    }

    /// The object at `index` from the bottom, if the stack is that high.
    #[inline]
    #[track_caller]
    pub fn get<'m>(&self, m: &'m Mutator, index: usize) -> Option<Gc<'m, T>> {
        m.as_raw().check_heap(self.0.heap);
        // SAFETY: the collector keeps the words valid, and only a `T` is ever stored. Relaxed: pauses are
        // ordered by the safepoint handshake.
        unsafe { typed(m, ObjectRef::from_word(self.words().get(index)?.load(Ordering::Relaxed))) }
    }

    /// Replaces the object at `index` from the bottom.
    ///
    /// # Panics
    /// If the stack is not that high.
    #[inline]
    #[track_caller]
    pub fn set(&mut self, m: &Mutator, index: usize, object: Gc<'_, T>) {
        self.words_mut(m)[index] = Gc::to_raw(object).to_word().into();
    }

    /// Adds an object on top.
    #[inline]
    #[track_caller]
    pub fn push(&mut self, m: &Mutator, object: Gc<'_, T>) {
        self.words_mut(m).push(Gc::to_raw(object).to_word().into());
    }

    /// Removes the top object.
    #[inline]
    #[track_caller]
    pub fn pop<'m>(&mut self, m: &'m Mutator) -> Option<Gc<'m, T>> {
        let top = self.get(m, self.len().checked_sub(1)?);
        self.words_mut(m).pop();
        top
    }

    /// Removes all but the bottom `len` objects.
    #[inline]
    #[track_caller]
    pub fn truncate(&mut self, m: &Mutator, len: usize) {
        self.words_mut(m).truncate(len);
    }
}

impl<T: ?Sized> fmt::Debug for RootStack<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RootStack").field("len", &self.len()).finish_non_exhaustive()
    }
}
