//! What a `Gc` can point to, and the constant descriptors of Rust types.

use std::any::{TypeId, type_name};
use std::mem::needs_drop;

use super::Trace;
use crate::object::{FieldPath, Name, NameVisitor, ObjectRef, SlotMap, Tracer, TypeDescriptor, WORD};

pub(super) mod sealed {
    use super::{ObjectRef, TypeDescriptor};

    pub trait Layout {
        const DESCRIPTOR: &'static TypeDescriptor;

        /// # Safety
        /// The object has this type, and neither moves nor dies during `'a`.
        unsafe fn view<'a>(object: ObjectRef) -> &'a Self;
    }
}

/// What a [`Gc`](crate::Gc) can point to: a [`Trace`] type, an array `[T]` of one, a `str`, a
/// collection or reference of this crate, or [`Untyped`]. This trait is sealed.
pub trait Object: sealed::Layout + 'static {}

impl<T: sealed::Layout + ?Sized + 'static> Object for T {}

/// An object whose type is known only at run time. See [`Gc::erase`](crate::Gc::erase).
#[derive(Debug)]
pub struct Untyped(());

const fn slot_map<T: Trace>() -> SlotMap {
    unsafe fn trace<T: Trace>(data: *mut u8, tracer: &mut Tracer<'_>) {
        // SAFETY: the descriptor was made for a `T`.
        unsafe { &*data.cast::<T>() }.trace(tracer);
    }
    SlotMap::new(T::SLOTS.words, if T::SLOTS.dynamic { Some(trace::<T>) } else { None })
}

/// The descriptor of objects of type `O`, which are one `T` or an array of them.
pub(super) const fn describe<O: ?Sized + 'static, T: Trace>(array: bool) -> TypeDescriptor {
    unsafe fn drop<T>(data: *mut u8, count: usize) {
        // SAFETY: the caller gives up `count` values of the type that the descriptor was made for.
        unsafe { std::ptr::slice_from_raw_parts_mut(data.cast::<T>(), count).drop_in_place() };
    }
    unsafe fn named<T: Trace>(data: *mut u8, path: &FieldPath<'_>, visit: &mut NameVisitor<'_>) {
        // SAFETY: the descriptor was made for a `T`.
        unsafe { &*data.cast::<T>() }.trace_named(path, visit);
    }
    assert!(
        align_of::<T>() <= WORD,
        "heap objects are aligned to 8 bytes; put the over-aligned part in a `Box`"
    );
    assert!(!array || size_of::<T>() != 0, "an array's elements cannot be zero-sized");
    let name = Name::Rust(type_name::<O>);
    let mut descriptor = match array {
        true => TypeDescriptor::new(name, 0, size_of::<T>(), SlotMap::new(0, None), slot_map::<T>()),
        false => TypeDescriptor::new(name, size_of::<T>(), 0, slot_map::<T>(), SlotMap::new(0, None)),
    };
    descriptor.drop = if needs_drop::<T>() { Some(drop::<T>) } else { None };
    descriptor.only_frees = T::ONLY_FREES && !array;
    descriptor.named = if T::SLOTS.is_none() { None } else { Some(named::<T>) };
    descriptor.type_id = Some(TypeId::of::<O>());
    descriptor
}

impl<T: Trace> sealed::Layout for T {
    const DESCRIPTOR: &'static TypeDescriptor = &describe::<T, T>(false);

    #[inline(always)]
    unsafe fn view<'a>(object: ObjectRef) -> &'a T {
        // SAFETY: the value follows the header.
        unsafe { &*object.as_ptr(WORD).cast() }
    }
}

impl<T: Trace> sealed::Layout for [T] {
    const DESCRIPTOR: &'static TypeDescriptor = &describe::<[T], T>(true);

    #[inline(always)]
    unsafe fn view<'a>(object: ObjectRef) -> &'a [T] {
        // SAFETY: the elements follow the header and the length.
        unsafe { std::slice::from_raw_parts(object.as_ptr(2 * WORD).cast(), object.len()) }
    }
}

impl sealed::Layout for str {
    const DESCRIPTOR: &'static TypeDescriptor = &describe::<str, u8>(true);

    #[inline(always)]
    unsafe fn view<'a>(object: ObjectRef) -> &'a str {
        // SAFETY: it is laid out as bytes, which were copied from a `str`.
        unsafe { str::from_utf8_unchecked(<[u8]>::view(object)) }
    }
}

impl sealed::Layout for Untyped {
    // No object has it.
    const DESCRIPTOR: &'static TypeDescriptor = &describe::<Untyped, ()>(false);

    unsafe fn view<'a>(_: ObjectRef) -> &'a Self {
        &Self(())
    }
}

/// Not zero-sized, so that a reference's address means something. Invariant, and neither `Send` nor `Sync`.
pub(super) type Opaque<T> = (std::cell::UnsafeCell<std::mem::MaybeUninit<u8>>, std::marker::PhantomData<T>);

/// Defines a type whose objects the raw API lays out. A reference to one is just its object's address.
macro_rules! builtin {
    ($(#[$doc:meta])* $type:ident<$($parameter:ident),*> = |$name:ident| $descriptor:expr) => {
        $(#[$doc])*
        pub struct $type<$($parameter: ?Sized + 'static),*> {
            _opaque: crate::api::object::Opaque<($(*mut $parameter,)*)>,
        }

        impl<$($parameter: ?Sized),*> sealed::Layout for $type<$($parameter),*> {
            const DESCRIPTOR: &'static crate::object::TypeDescriptor = &{
                let $name = crate::object::Name::Rust(std::any::type_name::<Self>);
                let mut descriptor = $descriptor;
                descriptor.type_id = Some(std::any::TypeId::of::<Self>());
                descriptor
            };

            #[inline(always)]
            unsafe fn view<'a>(object: crate::object::ObjectRef) -> &'a Self {
                // SAFETY: the type is one byte that is never read.
                unsafe { &*object.as_ptr(0).cast() }
            }
        }

        impl<$($parameter: ?Sized),*> std::fmt::Debug for $type<$($parameter),*> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($type)).finish_non_exhaustive()
            }
        }
    };
}

pub(super) use builtin;

/// # Safety
/// `T` was defined by [`builtin`], so that `view` is the only source of references to it.
#[inline(always)]
pub(super) unsafe fn object_of<T>(builtin: &T) -> ObjectRef {
    // SAFETY: the caller's promise.
    unsafe { ObjectRef::at(crate::object::Address::of(builtin)) }
}
