//! A struct that ends in an array.

use std::any::{TypeId, type_name};
use std::fmt;
use std::mem::needs_drop;

use super::object::sealed::Layout;
use super::object::{Opaque, object_of, slot_map};
use super::{Gc, Init, Mutator, Trace, Zeroed};
use crate::collect::AllocError;
use crate::object::{Name, ObjectRef, TypeDescriptor, WORD};

/// One object that is an `H` and then any number of `E`s: an environment with its variables, or a closure with what it
/// has captured.
///
/// ```
/// use coppice_gc::{Field, Tailed, Trace, Value, ValueField};
///
/// #[derive(Trace)]
/// struct Link { parent: Field<Env> }
/// type Env = Tailed<Link, ValueField>;
///
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let outer = m.alloc_tailed::<_, ValueField>(LinkInit { parent: None }, 2)?;
/// let inner = m.alloc_tailed::<_, ValueField>(LinkInit { parent: Some(outer) }, 0)?;
/// outer.tail()[1].set(m, Value::int(7));
/// assert_eq!(inner.head().parent.get(m).unwrap().tail()[1].get(m).as_int(), Some(7));
/// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
/// ```
///
/// Neither part is aligned to more than 8 bytes:
///
/// ```compile_fail,E0080
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let _ = m.alloc_tailed::<_, u128>(0_u8, 1);
/// # });
/// ```
pub struct Tailed<H: 'static, E: 'static> {
    _opaque: Opaque<*mut (H, E)>,
}

impl<H: Trace, E: Zeroed> Layout for Tailed<H, E> {
    const DESCRIPTOR: &'static TypeDescriptor = &{
        unsafe fn drop<H>(head: *mut u8, _: usize) {
            // SAFETY: the caller gives up the `H`, and the tail needs no drop.
            unsafe { head.cast::<H>().drop_in_place() };
        }
        unsafe fn owned<H: Trace>(head: *mut u8, _: usize) -> usize {
            // SAFETY: the descriptor was made for an `H`.
            unsafe { &*head.cast::<H>() }.owned_bytes()
        }
        assert!(
            align_of::<(H, E)>() <= WORD,
            "a head and a tail are aligned to 8 bytes; put the over-aligned part in a `Box`"
        );
        assert!(size_of::<E>() != 0, "an array's elements cannot be zero-sized");
        assert!(
            H::FINALIZER.is_none(),
            "a head has no finalizer of its own; call `add_finalizer` on the object"
        );
        let name = Name::Rust(type_name::<Self>);
        let mut descriptor =
            TypeDescriptor::new(name, size_of::<H>(), size_of::<E>(), slot_map::<H>(), slot_map::<E>());
        if needs_drop::<H>() {
            descriptor.drop = Some(drop::<H>);
            descriptor.owned = Some(owned::<H>);
        }
        descriptor.type_id = Some(TypeId::of::<Self>());
        descriptor
    };

    #[inline(always)]
    unsafe fn view<'a>(object: ObjectRef) -> &'a Self {
        // SAFETY: the type is one byte that is never read.
        unsafe { &*object.as_ptr(0).cast() }
    }
}

impl<H: Trace, E: Zeroed> Tailed<H, E> {
    /// The part that every one has.
    #[inline(always)]
    pub fn head(&self) -> &H {
        // SAFETY: a borrowed object is valid, and the head follows the length.
        unsafe { &*object_of(self).as_ptr(2 * WORD).cast() }
    }

    /// The array.
    #[inline(always)]
    pub fn tail(&self) -> &[E] {
        // SAFETY: a borrowed object is valid, and has that many elements there.
        unsafe {
            let object = object_of(self);
            std::slice::from_raw_parts(object.as_ptr(Self::DESCRIPTOR.elements_offset()).cast(), object.len())
        }
    }
}

impl Mutator {
    /// Allocates a [`Tailed`] from the initializer of its head, with a tail of `len` zeros or nulls.
    #[inline]
    #[track_caller]
    pub fn alloc_tailed<I: Init, E: Zeroed>(
        &self,
        head: I,
        len: usize,
    ) -> Result<Gc<'_, Tailed<I::Target, E>>, AllocError> {
        // SAFETY: the head is written at once, by none of the embedder's code, and zero is an `E`.
        unsafe {
            let object = self.create::<Tailed<I::Target, E>>(len, true)?;
            let place = object.as_ptr(2 * WORD).cast::<I::Target>();
            place.write(head.into_target());
            self.initialized(object, size_of::<I::Target>() + len * size_of::<E>());
            if needs_drop::<I::Target>() {
                self.inside().handles().watch_for_drop(object);
                self.inside().count_owned((*place).owned_bytes() as isize);
            }
            Ok(Gc::from_raw(object))
        }
    }
}

impl<H, E> fmt::Debug for Tailed<H, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tailed").finish_non_exhaustive()
    }
}
