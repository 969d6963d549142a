//! Trait objects in the heap.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use coppice_gc_derive::Trace;

use super::object::{describe, sealed};
use super::{Field, Gc, Mutator, Object, Plain, Untyped};
use crate::collect::AllocError;
use crate::object::{ObjectRef, TypeDescriptor, WORD};

#[derive(Trace)]
struct Parts {
    /// It never changes.
    target: Field<Untyped>,
    /// The embedder's cast, and the [`View`] that knows its type.
    functions: Plain<[fn(); 2]>,
}

type View<D> = unsafe fn(ObjectRef, fn()) -> *const D;

/// An object that shows another as a `D`, which is usually a trait object. It dereferences to that.
///
/// A `Gc` is one word, and has no room for a vtable. So where there would be a `Gc<dyn Trait>` there is a
/// `Gc<Dyn<dyn Trait>>`. A closure that captures references is a type with those as its fields, and the trait.
///
/// ```
/// use coppice_gc::{Dyn, Field, Mutator, Trace};
///
/// trait Callable {
///     fn call(&self, m: &Mutator) -> usize;
/// }
///
/// #[derive(Trace)]
/// struct Length { of: Field<str> }
///
/// impl Callable for Length {
///     fn call(&self, m: &Mutator) -> usize {
///         self.of.get(m).map_or(0, |text| text.len())
///     }
/// }
///
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let length = m.alloc(LengthInit { of: Some(m.alloc_str("four")?) })?;
/// let callable = Dyn::<dyn Callable>::new(m, length, |it| it)?;
/// assert_eq!(callable.call(m), 4);
/// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
/// ```
#[repr(transparent)]
pub struct Dyn<D: ?Sized + 'static>(Parts, PhantomData<*mut D>);

impl<D: ?Sized> sealed::Layout for Dyn<D> {
    const DESCRIPTOR: &'static TypeDescriptor = &describe::<Self, Parts>(false);

    #[inline(always)]
    unsafe fn view<'a>(object: ObjectRef) -> &'a Self {
        // SAFETY: the value follows the header.
        unsafe { &*object.as_ptr(WORD).cast() }
    }
}

impl<D: ?Sized> Dyn<D> {
    /// Allocates one that shows `target` through `cast`. For a trait object that is `|it| it`.
    #[track_caller]
    pub fn new<'m, T: Object + ?Sized>(
        m: &'m Mutator,
        target: Gc<'_, T>,
        cast: fn(&T) -> &D,
    ) -> Result<Gc<'m, Self>, AllocError> {
        unsafe fn view<T: Object + ?Sized, D: ?Sized>(target: ObjectRef, cast: fn()) -> *const D {
            // SAFETY: both are what `new` was given.
            unsafe { std::mem::transmute::<fn(), fn(&T) -> &D>(cast)(T::view(target)) }
        }
        // SAFETY: each function gets its type back before it is called. `Self` is a transparent wrapper, and the
        // descriptor is its own.
        unsafe {
            let functions = [
                std::mem::transmute::<fn(&T) -> &D, fn()>(cast),
                std::mem::transmute::<View<D>, fn()>(view::<T, D>),
            ];
            let parts = PartsInit { target: Some(Gc::erase(target)), functions: Plain(functions) };
            m.alloc_described(<Self as sealed::Layout>::DESCRIPTOR, parts)
        }
    }

    /// The object that it shows, to compare or to downcast. (Not a method, since `D` may have one of this name.)
    pub fn target<'m>(this: &Self, m: &'m Mutator) -> Gc<'m, Untyped> {
        this.0.target.get(m).expect("it was made with one")
    }
}

impl<D: ?Sized> Deref for Dyn<D> {
    type Target = D;

    #[inline]
    fn deref(&self) -> &D {
        let [cast, view] = *self.0.functions;
        // SAFETY: `new` paired the three, and no safepoint comes while an object is borrowed.
        unsafe {
            &*std::mem::transmute::<fn(), View<D>>(view)(self.0.target.slot().read().unwrap_unchecked(), cast)
        }
    }
}

impl<D: ?Sized> fmt::Debug for Dyn<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dyn").finish_non_exhaustive()
    }
}
