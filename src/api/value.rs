//! The tagged value of a dynamically typed language.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use super::word::Word;
use super::{Encoding, Gc, NanBoxing, Object, Untyped};
use crate::raw::RawMutator;

/// One word that holds null, a reference, an integer, a float, or an immediate whose meaning is the embedder's.
///
/// Like a [`Gc`], it lasts until the [`Mutator`](crate::Mutator) that it borrows reaches a safepoint. Keep it
/// longer in a [`ValueField`](crate::ValueField), a [`ValueVec`](crate::ValueVec), a
/// [`ValueStack`](crate::ValueStack) or a [`ValueRoot`](crate::ValueRoot).
///
/// `==` and `Hash` go by identity: the same object, or the same kind and bits. So NaN equals itself, `0.0` differs from
/// `-0.0`, and the integer 1 differs from the float.
///
/// ```
/// // An alias settles the encoding in expressions too.
/// type Value<'m> = coppice_gc::Value<'m, coppice_gc::NanBoxing>;
///
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let text = Value::from(m.alloc_str("text").unwrap());
/// assert_eq!(text.downcast::<str>().as_deref(), Some("text"));
/// assert!(text.downcast::<u64>().is_none() && text.as_float().is_none());
/// assert_eq!(Value::float(0.5).as_float(), Some(0.5));
/// assert_eq!(Value::int(-7).as_int(), Some(-7));
/// assert_eq!(Value::try_int(i64::MAX), None);
/// # });
/// ```
#[repr(transparent)]
pub struct Value<'m, E = NanBoxing> {
    word: u64,
    /// `*mut` makes it neither `Send` nor `Sync`.
    marker: PhantomData<(&'m (), *mut E)>,
}

impl<'m, E: Encoding> Value<'m, E> {
    /// What a new field holds.
    pub const NULL: Self = Self::encoded(0);

    /// `word` is no reference.
    #[inline(always)]
    const fn encoded(word: u64) -> Self {
        Self { word, marker: PhantomData }
    }

    /// An integer that fits every encoding.
    #[inline(always)]
    pub fn int(int: i32) -> Self {
        Self::try_int(int.into()).expect("every encoding holds 32 bits")
    }

    /// An integer, if it fits the encoding.
    #[inline(always)]
    pub fn try_int(int: i64) -> Option<Self> {
        E::from_int(int).map(Self::encoded)
    }

    /// A float, if it fits the encoding.
    #[inline(always)]
    pub fn try_float(float: f64) -> Option<Self> {
        E::from_float(float).map(Self::encoded)
    }

    /// A constant of the embedder's, such as a boolean, a character or a symbol's number.
    #[inline(always)]
    pub const fn immediate(immediate: u32) -> Self {
        Self::encoded(((immediate as u64) << E::IMMEDIATE.0) + E::IMMEDIATE.1)
    }

    /// Whether it is null.
    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.word == 0
    }

    /// The integer, if it is one.
    #[inline(always)]
    pub fn as_int(self) -> Option<i64> {
        E::to_int(self.word)
    }

    /// The float, if it is one.
    #[inline(always)]
    pub fn as_float(self) -> Option<f64> {
        E::to_float(self.word)
    }

    /// The immediate, if it is one.
    #[inline(always)]
    pub fn as_immediate(self) -> Option<u32> {
        E::to_immediate(self.word)
    }

    /// The object, if it refers to one.
    #[inline(always)]
    pub fn as_object(self) -> Option<Gc<'m, Untyped>> {
        // SAFETY: such a word is null, or came from a `Gc` that lasts for `'m`.
        if self.word & E::NOT_REFERENCE == 0 { unsafe { Word::from_word(self.to_word()) } } else { None }
    }

    /// The object, if it refers to a `T`.
    #[inline(always)]
    pub fn downcast<T: Object + ?Sized>(self) -> Option<Gc<'m, T>> {
        self.as_object()?.downcast()
    }
}

impl Value<'_, NanBoxing> {
    /// Any float.
    #[inline(always)]
    pub fn float(float: f64) -> Self {
        Self::encoded(NanBoxing::pack(float))
    }
}

impl<E> Word for Value<'_, E> {
    #[inline(always)]
    fn to_word(self) -> usize {
        self.word as usize
    }

    #[inline(always)]
    unsafe fn from_word(word: usize) -> Self {
        Self { word: word as u64, marker: PhantomData }
    }
}

impl<'m, T: ?Sized, E: Encoding> From<Gc<'m, T>> for Value<'m, E> {
    #[inline(always)]
    fn from(object: Gc<'m, T>) -> Self {
        // SAFETY: in every encoding a reference is its address, and the lifetime is the same.
        unsafe { Self::from_word(object.to_word()) }
    }
}

impl<E> Clone for Value<'_, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Value<'_, E> {}

impl<E: Encoding> Default for Value<'_, E> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<E> PartialEq for Value<'_, E> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.word == other.word
    }
}

impl<E> Eq for Value<'_, E> {}

impl<E: Encoding> Hash for Value<'_, E> {
    /// An object goes by its [identity hash](crate::Mutator::identity_hash), so a table stays right when it moves.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        // SAFETY: a reference borrows the mutator of this thread, which is used only to read.
        let identity = |object| unsafe {
            RawMutator::current()
                .expect("a reference exists only in a heap")
                .identity_hash(Gc::to_raw(object))
        };
        state.write_u64(self.as_object().map_or(self.word, identity));
    }
}

impl<E: Encoding> fmt::Debug for Value<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.as_object(), self.as_int(), self.as_float(), self.as_immediate()) {
            (Some(object), ..) => object.fmt(f),
            (_, Some(int), ..) => write!(f, "Int({int})"),
            (_, _, Some(float), _) => write!(f, "Float({float:?})"),
            (.., Some(immediate)) => write!(f, "Immediate({immediate})"),
            _ => f.write_str("Null"),
        }
    }
}
