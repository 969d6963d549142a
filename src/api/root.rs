//! Roots that are tied to no scope and no thread.

use std::fmt;
use std::marker::PhantomData;

use super::word::Word;
use super::{Encoding, Gc, Mutator, NanBoxing, Untyped, Value};
use crate::collect::RootCell;
use crate::sync::Arc;

/// Invariant in `T`, and `Send` and `Sync` whatever `T` is: only a mutator can get at the object.
pub(super) type Marker<T> = PhantomData<fn(*mut T)>;

/// Keeps one object alive until it and its clones are dropped.
///
/// It may be sent, shared, cloned and dropped on any thread, inside the heap or not, and may outlive the heap.
/// Making one costs a small allocation. Once its object is old it lengthens no pause but a full one.
pub struct Root<T: ?Sized>(Arc<RootCell>, Marker<T>);

impl Mutator {
    /// Roots an object for as long as the result lives.
    pub fn root<T: ?Sized>(&self, object: Gc<'_, T>) -> Root<T> {
        Root(self.inside().handles().new_root(Gc::to_raw(object), false), PhantomData)
    }

    /// Keeps a value for as long as the result lives.
    pub fn root_value<E: Encoding>(&self, value: Value<'_, E>) -> ValueRoot<E> {
        let kept =
            value.as_object().map_or(Kept::Word(value.to_word()), |object| Kept::Object(self.root(object)));
        ValueRoot(kept, PhantomData)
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
        unsafe { Gc::from_raw(m.inside().handles().read_root(&self.0)) }
    }

    /// Sets what [`inspect`](crate::inspect) calls this root and its clones.
    ///
    /// # Panics
    /// If `m` is in another heap.
    #[track_caller]
    pub fn set_label(&self, m: &Mutator, label: &str) {
        m.as_raw().check_heap(self.0.heap);
        m.inside().gc.roots.label(&self.0, label);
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

/// A [`Root`] for a [`Value`]. It costs nothing unless the value is a reference.
///
/// ```
/// # use coppice_gc::Value;
/// # let heap = coppice_gc::Heap::new(Default::default()).unwrap();
/// let answer = heap.enter(|m| m.root_value(Value::float(42.0)));
/// std::thread::spawn(move || heap.enter(|m| assert_eq!(answer.get(m).as_float(), Some(42.0)))).join().unwrap();
/// ```
pub struct ValueRoot<E = NanBoxing>(Kept, Marker<E>);

#[derive(Clone)]
enum Kept {
    Object(Root<Untyped>),
    Word(usize),
}

impl<E: Encoding> ValueRoot<E> {
    /// The value.
    ///
    /// # Panics
    /// If it is a reference, and `m` is in another heap.
    #[inline]
    #[track_caller]
    pub fn get<'m>(&self, m: &'m Mutator) -> Value<'m, E> {
        match &self.0 {
            Kept::Object(root) => root.get(m).into(),
            // SAFETY: it came from a value that is no reference.
            &Kept::Word(word) => unsafe { Value::from_word(word) },
        }
    }
}

impl<E> Clone for ValueRoot<E> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<E> fmt::Debug for ValueRoot<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ValueRoot").finish_non_exhaustive()
    }
}
