//! The traits that let a Rust type live in the heap.

use super::{Local, Mutator};
use crate::object::{FieldPath, NameVisitor, Tracer, WORD};

/// A type that can be an object, a field of one, or an array element. Get it with `#[derive(Trace)]`.
///
/// The derive takes structs and enums, generic or not, whose fields are all `Trace`: [`Field`](crate::Field)s,
/// numbers, atomics, `String` and other common types, arrays, options and tuples of these, other derived types, and
/// anything `Send + Sync` in a [`Plain`](crate::Plain). For `Foo` it also makes `FooInit`, which has the same
/// shape but takes an `Option<Gc>` for each `Field`. That is what [`Mutator::alloc`](crate::Mutator::alloc)
/// takes. A value with no `Field` in it is also its own initializer.
///
/// ```
/// use coppice_gc::{Config, Field, Heap, Trace};
///
/// #[derive(Trace)]
/// enum Expr {
///     Number(f64),
///     Add { left: Field<Expr>, right: Field<Expr> },
/// }
///
/// Heap::new(Config::default())?.enter(|m| {
///     let one = Some(m.alloc(ExprInit::Number(1.0))?);
///     let sum = m.alloc(ExprInit::Add { left: one, right: one })?;
///     assert!(matches!(&*sum, Expr::Add { left, .. } if left.get(m).is_some()));
///     Ok::<(), coppice_gc::AllocError>(())
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// | attribute on the type | effect |
/// |---|---|
/// | `#[trace(finalize)]` | its [`Finalize`](crate::Finalize) runs when an object dies |
/// | `#[trace(crate = path)]` | the derived code finds this crate at `path`, if it is renamed or re-exported |
///
/// A derived type cannot have lifetime parameters, be aligned to more than 16 bytes, or implement `Drop`, and
/// nor can its initializer. Its fields may have `Drop`: they are dropped once, some time after the object dies
/// or when the heap does. Objects that are aligned to 16 bytes [never move](crate::Mutator::alloc_unmovable).
///
/// The buffer of a field that is a `String`, a `Box` or one of std's collections counts toward collections. What
/// their elements own does not, and nor does what is behind a lock: [declare](crate::ExternalMemory) that.
///
/// A layout that the heap cannot hold is reported by `cargo build`, though not by `cargo check`. That means an
/// over-aligned type, or an array of a zero-sized one:
///
/// ```compile_fail,E0080
/// #[derive(coppice_gc::Trace)]
/// #[repr(align(32))]
/// struct OverAligned(u8);
///
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// m.alloc(OverAlignedInit(0)).unwrap();
/// # });
/// ```
///
/// ```compile_fail,E0080
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// m.alloc_filled(3, ()).unwrap();
/// # });
/// ```
///
/// # Safety
/// The hidden items are not stable, so only the derive may implement this.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored in the heap",
    label = "this is not `Trace`",
    note = "derive `Trace` for it, wrap it in `Plain`, or refer to an object with `Field`",
    note = "std's containers cannot hold a `Field`: use a `Field<GcCell<..>>` whose contents hold `Gc`s and `Value`s, or a `ValueVec` or `ValueMap`"
)]
pub unsafe trait Trace: Sized + 'static {
    /// The value that one is made from. `'m` is the lifetime of the `Gc`s in it.
    type Init<'m>: Init<Target = Self>;

    #[doc(hidden)]
    const SLOTS: Slots;

    /// Dropping it at most frees a few blocks of memory, and runs no code of the embedder's. So any thread may.
    #[doc(hidden)]
    const ONLY_FREES: bool = !std::mem::needs_drop::<Self>();

    #[doc(hidden)]
    const FINALIZER: Option<fn(&mut Mutator, Local<'_, Self>)> = None;

    /// Reports every `Field` within `self`, once.
    #[doc(hidden)]
    fn trace(&self, tracer: &mut Tracer<'_>);

    /// Whether dropping this value does anything. That never changes, since no variant of an enum does.
    #[doc(hidden)]
    #[inline(always)]
    fn has_drop(&self) -> bool {
        std::mem::needs_drop::<Self>()
    }

    /// The memory outside the heap that it owns directly. That never changes, and is zero unless it has a drop.
    #[doc(hidden)]
    #[inline(always)]
    fn owned_bytes(&self) -> usize {
        0
    }

    /// Reports the same `Field`s, in the order of their declaration, each with its path below `path`.
    #[doc(hidden)]
    #[inline(always)]
    fn trace_named(&self, _path: &FieldPath<'_>, _visit: &mut NameVisitor<'_>) {}
}

/// The initial value of a [`Trace`] type.
///
/// # Safety
/// The hidden item is not stable, so only the derive may implement this.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not initialize an object",
    note = "a type `Foo` that derives `Trace` is allocated from a `FooInit`"
)]
pub unsafe trait Init: Sized {
    /// The type that it makes.
    type Target: Trace;

    /// Neither panics nor allocates.
    ///
    /// # Safety
    /// The result goes straight into a new object, since it may hold `Field`s.
    #[doc(hidden)]
    unsafe fn into_target(self) -> Self::Target;
}

/// An element type for which all zeros is a value: numbers, atomics, [`Field`](crate::Field), which is then null,
/// and arrays and tuples of these.
///
/// # Safety
/// All zeros must be a valid value, and the type must not need dropping. The hidden item is not stable, so only
/// this crate may implement this.
pub unsafe trait Zeroed: Trace {
    /// Copies a value that other threads may be storing to. It goes part by part, since atomics of different widths
    /// must not race, and padding must not be read as a number.
    ///
    /// # Safety
    /// `to` is an element of a new array.
    #[doc(hidden)]
    unsafe fn copy_to(&self, to: *mut Self);
}

/// Where a type's slots are, worked out at compile time. For the derive.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Slots {
    /// Bit `i` is set if word `i` is a slot. Zero if `dynamic`.
    pub(super) words: u64,
    /// Only `Trace::trace` can find them.
    pub(super) dynamic: bool,
}

impl Slots {
    pub const NONE: Self = Self { words: 0, dynamic: false };
    pub(super) const ONE: Self = Self { words: 1, dynamic: false };
    const DYNAMIC: Self = Self { words: 0, dynamic: true };

    pub(super) const fn is_none(self) -> bool {
        self.words == 0 && !self.dynamic
    }

    /// Adds a part that is always at `offset`.
    pub const fn with(self, part: Self, offset: usize) -> Self {
        if part.is_none() {
            self
        } else if self.dynamic || part.dynamic || (part.words.leading_zeros() as usize) < offset / WORD {
            Self::DYNAMIC
        } else {
            Self { words: self.words | part.words << (offset / WORD), dynamic: false }
        }
    }

    /// Adds a part of an enum, which is there only in some values.
    pub const fn with_variant(self, part: Self) -> Self {
        if part.is_none() { self } else { Self::DYNAMIC }
    }
}

// SAFETY: the slots are those of the value, if there is one.
unsafe impl<T: Trace> Trace for Option<T> {
    type Init<'m> = Option<T::Init<'m>>;
    const SLOTS: Slots = Slots::NONE.with_variant(T::SLOTS);
    const ONLY_FREES: bool = T::ONLY_FREES;

    fn trace(&self, tracer: &mut Tracer<'_>) {
        self.iter().for_each(|value| value.trace(tracer));
    }

    #[inline(always)]
    fn has_drop(&self) -> bool {
        self.as_ref().is_some_and(T::has_drop)
    }

    #[inline(always)]
    fn owned_bytes(&self) -> usize {
        self.as_ref().map_or(0, T::owned_bytes)
    }

    fn trace_named(&self, path: &FieldPath<'_>, visit: &mut NameVisitor<'_>) {
        self.iter().for_each(|value| value.trace_named(path, visit));
    }
}

// SAFETY: it only converts its part.
unsafe impl<I: Init> Init for Option<I> {
    type Target = Option<I::Target>;

    #[inline(always)]
    unsafe fn into_target(self) -> Self::Target {
        // SAFETY: the part goes where the whole does.
        self.map(|init| unsafe { init.into_target() })
    }
}

// SAFETY: the slots are those of the elements.
unsafe impl<T: Trace, const N: usize> Trace for [T; N] {
    type Init<'m> = [T::Init<'m>; N];
    const SLOTS: Slots = {
        let (mut slots, mut index) = (Slots::NONE, 0);
        while index < N && !slots.dynamic && !T::SLOTS.is_none() {
            slots = slots.with(T::SLOTS, index * size_of::<T>());
            index += 1;
        }
        slots
    };

    #[inline(always)]
    fn owned_bytes(&self) -> usize {
        self.iter().map(T::owned_bytes).sum()
    }

    fn trace(&self, tracer: &mut Tracer<'_>) {
        if !T::SLOTS.is_none() {
            self.iter().for_each(|element| element.trace(tracer));
        }
    }

    fn trace_named(&self, path: &FieldPath<'_>, visit: &mut NameVisitor<'_>) {
        if !T::SLOTS.is_none() {
            for (index, element) in self.iter().enumerate() {
                element.trace_named(&FieldPath::Index(path, index), visit);
            }
        }
    }
}

// SAFETY: it only converts its parts.
unsafe impl<I: Init, const N: usize> Init for [I; N] {
    type Target = [I::Target; N];

    #[inline(always)]
    unsafe fn into_target(self) -> Self::Target {
        // SAFETY: the parts go where the whole does.
        self.map(|init| unsafe { init.into_target() })
    }
}

// SAFETY: it is its elements and nothing else.
unsafe impl<T: Zeroed, const N: usize> Zeroed for [T; N] {
    #[inline(always)]
    unsafe fn copy_to(&self, to: *mut Self) {
        for (index, element) in self.iter().enumerate() {
            // SAFETY: the parts go where the whole does.
            unsafe { element.copy_to(to.cast::<T>().add(index)) };
        }
    }
}

macro_rules! tuple {
    ($($part:ident $index:tt),*) => {
        // SAFETY: the slots are those of the parts, each at its offset.
        unsafe impl<$($part: Trace),*> Trace for ($($part,)*) {
            type Init<'m> = ($($part::Init<'m>,)*);
            const SLOTS: Slots = Slots::NONE$(.with($part::SLOTS, std::mem::offset_of!(Self, $index)))*;
            const ONLY_FREES: bool = $($part::ONLY_FREES)&&*;

            fn trace(&self, tracer: &mut Tracer<'_>) {
                $(self.$index.trace(tracer);)*
            }

            #[inline(always)]
            fn has_drop(&self) -> bool {
                $(self.$index.has_drop())||*
            }

            #[inline(always)]
            fn owned_bytes(&self) -> usize {
                0 $(+ self.$index.owned_bytes())*
            }

            fn trace_named(&self, path: &FieldPath<'_>, visit: &mut NameVisitor<'_>) {
                $(self.$index.trace_named(&FieldPath::Member(path, stringify!($index)), visit);)*
            }
        }

        // SAFETY: it only converts its parts.
        unsafe impl<$($part: Init),*> Init for ($($part,)*) {
            type Target = ($($part::Target,)*);

            #[inline(always)]
            unsafe fn into_target(self) -> Self::Target {
                // SAFETY: the parts go where the whole does.
                unsafe { ($(self.$index.into_target(),)*) }
            }
        }

        // SAFETY: it is its parts and padding.
        unsafe impl<$($part: Zeroed),*> Zeroed for ($($part,)*) {
            #[inline(always)]
            unsafe fn copy_to(&self, to: *mut Self) {
                // SAFETY: the parts go where the whole does.
                unsafe { $(self.$index.copy_to(&raw mut (*to).$index);)* }
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
