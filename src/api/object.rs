//! What a `Gc` can point to, and the constant descriptors of Rust types.

use std::any::{TypeId, type_name};
use std::mem::needs_drop;

use super::Trace;
use crate::object::{
    FieldPath, Name, NameVisitor, ObjectRef, SlotMap, TraceFn, Tracer, TypeDescriptor, WORD,
};

pub(super) mod sealed {
    use super::{ObjectRef, TypeDescriptor};

    pub trait Layout {
        const DESCRIPTOR: &'static TypeDescriptor;
        /// See [`is_padded`](super::is_padded).
        const IS_PADDED: bool = false;

        /// # Safety
        /// The object has this type, and neither moves nor dies during `'a`.
        unsafe fn view<'a>(object: ObjectRef) -> &'a Self;
    }
}

/// What a [`Gc`](crate::Gc) can point to: a [`Trace`] type, an array `[T]` of one, a `str`, a
/// collection or reference of this crate, or [`Untyped`]. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a type of object",
    note = "derive `Trace` for it; for a trait object use `Dyn<dyn Trait>`, and for `Contents` a `GcCell`"
)]
pub trait Object: sealed::Layout + 'static {}

#[diagnostic::do_not_recommend]
impl<T: sealed::Layout + ?Sized + 'static> Object for T {}

/// An object whose type is known only at run time. See [`Gc::erase`](crate::Gc::erase).
#[derive(Debug)]
pub struct Untyped(());

pub(super) const fn slot_map<T: Trace>() -> SlotMap {
    unsafe fn trace<T: Trace>(data: *mut u8, tracer: &mut Tracer<'_>) {
        // SAFETY: the descriptor was made for a `T`.
        unsafe { &*data.cast::<T>() }.trace(tracer);
    }
    SlotMap::new(T::SLOTS.words, if T::SLOTS.dynamic { Some(trace::<T>) } else { None })
}

const MAX_ALIGNMENT: usize = 2 * WORD;

/// Whether a `T` is aligned to more than an object is. Its objects then never move, and have two more words: the first
/// field says how far on the values start, and the other word is before or after those.
pub(super) const fn is_padded<T>() -> bool {
    align_of::<T>() > WORD
}

/// The first value of a record or an array of `T`, given where its fields start.
#[inline(always)]
pub(super) fn values_at<T>(fields: *mut u8) -> *mut T {
    fields
        .map_addr(|at| if is_padded::<T>() { (at + WORD).next_multiple_of(MAX_ALIGNMENT) } else { at })
        .cast()
}

/// Writes the first field of a new object of a padded type.
///
/// # Safety
/// Nothing else can see the object.
pub(super) unsafe fn note_padding(object: ObjectRef) {
    let fields = object.as_ptr(object.descriptor().fields_offset());
    // SAFETY: the caller's promise.
    unsafe {
        fields.cast::<usize>().write((fields.addr() + WORD).next_multiple_of(MAX_ALIGNMENT) - fields.addr())
    };
}

/// The descriptor of objects of type `O`, which are one `T` or an array of them.
pub(super) const fn describe<O: ?Sized + 'static, T: Trace>(array: bool) -> TypeDescriptor {
    unsafe fn drop<T>(data: *mut u8, count: usize) {
        // SAFETY: the caller gives up `count` values of the type that the descriptor was made for. They have been moved
        // out of the heap, which keeps only the alignment of a word.
        unsafe {
            if is_padded::<T>() {
                let first = data.add(data.cast::<usize>().read()).cast::<T>();
                Vec::from_iter((0..count).map(|index| first.add(index).read_unaligned())).clear();
            } else {
                std::ptr::slice_from_raw_parts_mut(data.cast::<T>(), count).drop_in_place();
            }
        }
    }
    unsafe fn owned<T: Trace>(data: *mut u8, count: usize) -> usize {
        // SAFETY: the descriptor was made for a `T`.
        unsafe { std::slice::from_raw_parts(values_at::<T>(data), count) }.iter().map(T::owned_bytes).sum()
    }
    unsafe fn named<T: Trace>(data: *mut u8, path: &FieldPath<'_>, visit: &mut NameVisitor<'_>) {
        // SAFETY: the descriptor was made for a `T`.
        unsafe { &*values_at::<T>(data) }.trace_named(path, visit);
    }
    unsafe fn trace_padded<T: Trace, const ARRAY: bool>(fields: *mut u8, tracer: &mut Tracer<'_>) {
        // SAFETY: the descriptor was made for a `T`, and an array's length comes before its fields.
        let values = unsafe {
            std::slice::from_raw_parts(
                values_at::<T>(fields),
                if ARRAY { fields.cast::<usize>().sub(1).read() } else { 1 },
            )
        };
        values.iter().for_each(|value| value.trace(tracer));
    }
    assert!(
        align_of::<T>() <= MAX_ALIGNMENT,
        "heap objects are aligned to at most 16 bytes; put the over-aligned part in a `Box`"
    );
    assert!(!array || size_of::<T>() != 0, "an array's elements cannot be zero-sized");
    let (name, size) = (Name::Rust(type_name::<O>), size_of::<T>());
    let mut descriptor = if is_padded::<T>() {
        let trace: TraceFn = if array { trace_padded::<T, true> } else { trace_padded::<T, false> };
        let slots = SlotMap::new(0, if T::SLOTS.is_none() { None } else { Some(trace) });
        let (fields, element) = if array { (0, size) } else { (size, 0) };
        TypeDescriptor::new(name, MAX_ALIGNMENT + fields, element, slots, SlotMap::new(0, None))
    } else if array {
        TypeDescriptor::new(name, 0, size, SlotMap::new(0, None), slot_map::<T>())
    } else {
        TypeDescriptor::new(name, size, 0, slot_map::<T>(), SlotMap::new(0, None))
    };
    if needs_drop::<T>() {
        descriptor.drop = Some(drop::<T>);
        descriptor.owned = Some(owned::<T>);
    }
    descriptor.only_frees = T::ONLY_FREES && !array;
    descriptor.named =
        if T::SLOTS.is_none() || (array && is_padded::<T>()) { None } else { Some(named::<T>) };
    descriptor.type_id = Some(TypeId::of::<O>());
    descriptor
}

impl<T: Trace> sealed::Layout for T {
    const DESCRIPTOR: &'static TypeDescriptor = &describe::<T, T>(false);
    const IS_PADDED: bool = is_padded::<T>();

    #[inline(always)]
    unsafe fn view<'a>(object: ObjectRef) -> &'a T {
        // SAFETY: the value follows the header.
        unsafe { &*values_at(object.as_ptr(WORD)) }
    }
}

impl<T: Trace> sealed::Layout for [T] {
    const DESCRIPTOR: &'static TypeDescriptor = &describe::<[T], T>(true);
    const IS_PADDED: bool = is_padded::<T>();

    #[inline(always)]
    unsafe fn view<'a>(object: ObjectRef) -> &'a [T] {
        // SAFETY: the elements follow the header and the length.
        unsafe { std::slice::from_raw_parts(values_at(object.as_ptr(2 * WORD)), object.len()) }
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
/// `T` is [`Opaque`], so that `view` is the only source of references to it.
#[inline(always)]
pub(super) unsafe fn object_of<T>(builtin: &T) -> ObjectRef {
    // SAFETY: the caller's promise.
    unsafe { ObjectRef::at(crate::object::Address::of(builtin)) }
}
