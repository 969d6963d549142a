//! Ordinary Rust values with references in them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::mem::needs_drop;

use super::{Encoding, Gc, Plain, Value};
use crate::object::{Address, Slot};

/// An ordinary Rust value that may hold [`Gc`]s and [`Value`]s, and so can be kept in a [`GcCell`](crate::GcCell) or
/// [held by a scope](crate::Scope::hold). Get it with `#[derive(Contents)]`.
///
/// The derive takes structs and enums with at most one lifetime, which is that of their references. Their fields may be
/// references, values, numbers, strings, other derived types, anything `Send + Sync` in a [`Plain`], and options,
/// tuples, arrays, boxes and std's collections of these. Where such a type is named as part of an object's type, its
/// lifetime is written `'static`:
///
/// ```
/// use coppice_gc::{Contents, Gc, GcCell};
///
/// #[derive(Contents, Clone, Copy)]
/// enum Val<'m> {
///     Int(i64),
///     Str(Gc<'m, str>),
///     List(Gc<'m, GcCell<Vec<Val<'static>>>>),
/// }
///
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let list = m.alloc_cell(vec![Val::Int(i64::MAX), Val::Str(m.alloc_str("text")?)])?;
/// list.borrow_mut(m).push(Val::List(list));
/// assert!(matches!(list.borrow(m)[1], Val::Str(text) if &*text == "text"));
/// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
/// ```
///
/// A type parameter is one more `Contents`, unless it is declared `T: 'static`. `#[contents(crate = path)]` says where
/// this crate is, if it is renamed. A derived type cannot implement `Drop`, but its fields may. Tracing recurses through
/// boxes as dropping does, so link long chains with `Gc`s.
///
/// # Safety
/// The hidden items are not stable, so only the derive may implement this.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept in a `GcCell` or held by a scope",
    label = "this is not `Contents`",
    note = "derive `Contents` for it, or wrap it in `Plain` if it holds no reference",
    note = "there a reference is a `Gc` or a `Value`, not a `Field`, and a trait object is a `Gc<Dyn<dyn Trait>>`"
)]
pub unsafe trait Contents: Sized {
    /// The same type, with references that last for `'m`.
    type At<'m>: Contents + 'm;

    /// It has no references, whatever its value. These constants look one level deep, since a type may be recursive.
    #[doc(hidden)]
    const IS_PLAIN: bool = false;

    /// Dropping it frees at most one block of memory.
    #[doc(hidden)]
    const IS_FLAT: bool = !needs_drop::<Self>();

    /// Dropping it only frees memory, and runs no code of the embedder's.
    #[doc(hidden)]
    const ONLY_FREES: bool = Self::IS_FLAT;

    /// Reports each reference once. It runs no code of the embedder's, and reads nothing that `&self` lets change.
    #[doc(hidden)]
    fn visit(&self, visit: &mut impl FnMut(Slot));

    /// Adds the memory that it owns.
    #[doc(hidden)]
    #[inline(always)]
    fn measure(&self, _: &mut Owned) {}
}

/// Memory outside the heap, and what it cost to find. For the derive.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Owned {
    pub(super) bytes: usize,
    /// Elements looked at.
    pub(super) steps: usize,
}

impl Owned {
    #[inline(always)]
    fn add_all<'a, T: Contents + 'a>(&mut self, elements: impl Iterator<Item = &'a T>) {
        if needs_drop::<T>() {
            elements.for_each(|element| {
                self.steps += 1;
                element.measure(self);
            });
        }
    }
}

#[inline(always)]
fn visit_all<'a, T: Contents + 'a>(elements: impl Iterator<Item = &'a T>, visit: &mut impl FnMut(Slot)) {
    if !T::IS_PLAIN {
        elements.for_each(|element| element.visit(visit));
    }
}

// SAFETY: it is one slot.
unsafe impl<T: ?Sized + 'static> Contents for Gc<'_, T> {
    type At<'m> = Gc<'m, T>;

    #[inline(always)]
    fn visit(&self, visit: &mut impl FnMut(Slot)) {
        // SAFETY: a `Gc` is its object's address.
        visit(unsafe { Slot::at(Address::of(self)) });
    }
}

// SAFETY: it is one slot, if it is a reference.
unsafe impl<E: Encoding> Contents for Value<'_, E> {
    type At<'m> = Value<'m, E>;

    #[inline(always)]
    fn visit(&self, visit: &mut impl FnMut(Slot)) {
        if self.as_object().is_some() {
            // SAFETY: such a value is its object's address.
            visit(unsafe { Slot::at(Address::of(self)) });
        }
    }
}

/// A type that `owns` memory does nothing but free that when it is dropped.
macro_rules! plain {
    ($([$($parameters:tt)*] $type:ty $(: owns $bytes:expr)?),* $(,)?) => {$(
        // SAFETY: a reference within it would make it neither `Send` nor `Sync`.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($parameters)*> Contents for $type where Self: Send + Sync + 'static {
            type At<'m> = Self;
            const IS_PLAIN: bool = true;

            #[inline(always)]
            fn visit(&self, _: &mut impl FnMut(Slot)) {}

            $(
                const IS_FLAT: bool = true;

                #[inline(always)]
                fn measure(&self, owned: &mut Owned) {
                    let bytes: fn(&Self) -> usize = $bytes;
                    owned.bytes += bytes(self);
                }
            )?
        }
    )*};
}

plain! {
    [] (), [] bool, [] char, [] f32, [] f64,
    [] i8, [] i16, [] i32, [] i64, [] i128, [] isize,
    [] u8, [] u16, [] u32, [] u64, [] u128, [] usize,
    [] String: owns String::capacity,
    [] Box<str>: owns |text| text.len(),
    [] std::path::PathBuf: owns std::path::PathBuf::capacity,
    [] std::time::Duration,
    [] std::time::Instant,
    [] crate::raw::ExternalMemory,
    [T] Plain<T>,
    [T] std::ops::Range<T>,
    [T: ?Sized] &'static T,
    [T: ?Sized] std::marker::PhantomData<T>,
    [T: ?Sized] std::sync::Arc<T>,
}

/// Implements a collection of `T`s that has `$iter`, and room for `$room` of them outside itself.
macro_rules! collections {
    ($([$($parameters:tt)*] $type:ty => $at:ty, frees if $frees:expr, |$it:ident| $iter:expr, $room:expr;)*) => {$(
        // SAFETY: it owns its elements, its iterator yields each once, and nothing in it changes under `&self`.
        #[diagnostic::do_not_recommend]
        unsafe impl<T: Contents, $($parameters)*> Contents for $type {
            type At<'m> = $at;
            const ONLY_FREES: bool = $frees;

            #[inline]
            fn visit(&self, visit: &mut impl FnMut(Slot)) {
                let $it = self;
                visit_all::<T>($iter, visit);
            }

            #[inline]
            fn measure(&self, owned: &mut Owned) {
                let $it = self;
                owned.bytes += $room * size_of::<T>();
                owned.add_all::<T>($iter);
            }
        }
    )*};
}

collections! {
    [] Option<T> => Option<T::At<'m>>, frees if T::ONLY_FREES, |it| it.iter(), 0_usize;
    [const N: usize] [T; N] => [T::At<'m>; N], frees if T::ONLY_FREES, |it| it.iter(), 0_usize;
    [] Box<T> => Box<T::At<'m>>, frees if T::IS_FLAT, |it| std::iter::once(&**it), 1_usize;
    [] Box<[T]> => Box<[T::At<'m>]>, frees if T::IS_FLAT, |it| it.iter(), it.len();
    [] Vec<T> => Vec<T::At<'m>>, frees if T::IS_FLAT, |it| it.iter(), it.capacity();
    [] VecDeque<T> => VecDeque<T::At<'m>>, frees if T::IS_FLAT, |it| it.iter(), it.capacity();
    [] BTreeSet<T> => BTreeSet<T::At<'m>>, frees if T::IS_FLAT, |it| it.iter(), it.len();
    [S: Send + Sync + 'static] HashSet<T, S> => HashSet<T::At<'m>, S>,
        frees if T::IS_FLAT && !needs_drop::<S>(), |it| it.iter(), it.capacity();
}

/// Implements a map that has room for `$room` entries.
macro_rules! maps {
    ($($map:ident<K, V $(, $hasher:ident)?>, $room:ident;)*) => {$(
        // SAFETY: as for the other collections.
        #[diagnostic::do_not_recommend]
        unsafe impl<K: Contents, V: Contents $(, $hasher: Send + Sync + 'static)?> Contents for $map<K, V $(, $hasher)?> {
            type At<'m> = $map<K::At<'m>, V::At<'m> $(, $hasher)?>;
            const ONLY_FREES: bool = K::IS_FLAT && V::IS_FLAT $(&& !needs_drop::<$hasher>())?;

            #[inline]
            fn visit(&self, visit: &mut impl FnMut(Slot)) {
                visit_all(self.keys(), visit);
                visit_all(self.values(), visit);
            }

            #[inline]
            fn measure(&self, owned: &mut Owned) {
                owned.bytes += self.$room() * size_of::<(K, V)>();
                owned.add_all(self.keys());
                owned.add_all(self.values());
            }
        }
    )*};
}

maps! {
    HashMap<K, V, S>, capacity;
    BTreeMap<K, V>, len;
}

macro_rules! tuple {
    ($($part:ident $index:tt),*) => {
        // SAFETY: its references are those of its parts.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($part: Contents),*> Contents for ($($part,)*) {
            type At<'m> = ($($part::At<'m>,)*);
            const ONLY_FREES: bool = $($part::ONLY_FREES)&&*;

            #[inline(always)]
            fn visit(&self, visit: &mut impl FnMut(Slot)) {
                $(self.$index.visit(visit);)*
            }

            #[inline(always)]
            fn measure(&self, owned: &mut Owned) {
                $(self.$index.measure(owned);)*
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
