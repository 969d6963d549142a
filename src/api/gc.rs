//! The pointer to an object.

use std::any::TypeId;
use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Deref;

use super::{Object, Untyped};
use crate::object::ObjectRef;

/// A pointer to an object, valid until the [`Mutator`](crate::Mutator) that it borrows reaches a safepoint.
///
/// It is one machine word, is `Copy`, and dereferences to `T`. A `Gc<str>` also has the string's `==`, hash and display.
/// To keep the object across a safepoint, root it
/// with a [`Scope`](crate::Scope), a [`RootStack`](crate::RootStack) or a [`Root`](crate::Root). Forgetting to
/// is a compile error:
///
/// ```compile_fail,E0502
/// # let heap = coppice_gc::Heap::new(Default::default()).unwrap();
/// heap.enter(|m| {
///     let text = m.alloc_str("moved").unwrap();
///     m.safepoint();
///     println!("{}", &*text);
/// });
/// ```
#[repr(transparent)]
pub struct Gc<'m, T: ?Sized> {
    object: ObjectRef,
    /// `*mut` makes it invariant in `T`, and neither `Send` nor `Sync`.
    marker: PhantomData<(&'m (), *mut T)>,
}

impl<'m, T: ?Sized> Gc<'m, T> {
    /// A typed pointer from a raw one.
    ///
    /// # Safety
    /// `object` is a valid object of type `T`, or `T` is [`Untyped`]. Its heap is the one that this thread is
    /// in, and no safepoint comes during `'m`.
    #[inline(always)]
    pub unsafe fn from_raw(object: ObjectRef) -> Self {
        Self { object, marker: PhantomData }
    }

    /// The pointer for the raw API.
    #[inline(always)]
    pub fn to_raw(this: Self) -> ObjectRef {
        this.object
    }

    /// Whether both point to the same object.
    #[inline(always)]
    pub fn ptr_eq<U: ?Sized>(this: Self, other: Gc<'_, U>) -> bool {
        this.object == other.object
    }

    /// Forgets the type, so that one field or array can hold objects of many.
    ///
    /// ```
    /// # use coppice_gc::Gc;
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let any = Gc::erase(m.alloc_str("text").unwrap());
    /// assert_eq!(any.downcast::<str>().as_deref(), Some("text"));
    /// assert!(any.downcast::<[u8]>().is_none());
    /// # });
    /// ```
    #[inline(always)]
    pub fn erase(this: Self) -> Gc<'m, Untyped> {
        Gc { object: this.object, marker: PhantomData }
    }

    /// Like `&*this`, but it lasts as long as the pointer could.
    #[inline(always)]
    pub fn to_ref(this: Self) -> &'m T
    where
        T: Object,
    {
        // SAFETY: a `Gc` points to a `T`, and no safepoint comes during `'m`.
        unsafe { T::view(this.object) }
    }
}

impl<'m> Gc<'m, Untyped> {
    /// The same pointer, if the object is a `T`.
    #[inline]
    pub fn downcast<T: Object + ?Sized>(self) -> Option<Gc<'m, T>> {
        // Not the descriptors' addresses: the compiler may merge or duplicate constants.
        let wanted = TypeId::of::<T>();
        let matches = wanted == TypeId::of::<Untyped>() || self.object.descriptor().type_id == Some(wanted);
        matches.then_some(Gc { object: self.object, marker: PhantomData })
    }

    /// The name of the object's type, for messages.
    pub fn type_name(self) -> &'m str {
        self.object.descriptor().name()
    }
}

impl<T: ?Sized> Clone for Gc<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Gc<'_, T> {}

impl<T: Object + ?Sized> Deref for Gc<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        Gc::to_ref(*self)
    }
}

// Strings go by their contents, so that they can be keys. Other types get none of this: a method call on a `Gc` would
// then no longer reach the object's own `eq` or `hash`.

impl<U: ?Sized> PartialEq<U> for Gc<'_, str>
where
    str: PartialEq<U>,
{
    #[inline]
    fn eq(&self, other: &U) -> bool {
        **self == *other
    }
}

impl PartialEq<Gc<'_, str>> for str {
    #[inline]
    fn eq(&self, other: &Gc<'_, str>) -> bool {
        *self == **other
    }
}

impl Eq for Gc<'_, str> {}

impl Hash for Gc<'_, str> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl Borrow<str> for Gc<'_, str> {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for Gc<'_, str> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: ?Sized> fmt::Debug for Gc<'_, T> {
    /// Shows the type and the current address, and not the contents, which may be cyclic.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gc<{}>({:?})", self.object.descriptor().name(), self.object.address())
    }
}
