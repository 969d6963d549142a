//! How a slot's word says that it is a reference.

use super::{Address, ObjectRef};

/// The bits of an object's address. It is aligned, and no system maps a heap above 2^48 unasked.
pub(crate) const ADDRESS_BITS: usize = 0x0000_FFFF_FFFF_FFF8;

/// How the slots of a heap tell references from integers, floats and other immediates.
///
/// An address leaves a word's low 3 bits and high 16 bits free. A word is a reference if those bits, less the
/// `ignored` ones, equal the `tag`, and the rest is an address in the heap. The collector leaves every other
/// word alone, and keeps the ignored bits when it moves an object. Zero is never a reference.
///
/// | values | `tag` | `ignored` |
/// |---|---|---|
/// | plain pointers, and odd integers or offset floats | 0 | 0 |
/// | pointers end in 1, and integers in 0 | `0b001` | 0 |
/// | pointers end in 1, with two more bits for their type | `0b001` | `0b110` |
/// | floats are plain, and pointers are boxed in NaNs | `0xFFFC << 48` | 0 |
///
/// ```
/// use coppice_gc::raw::{RawHeap, Tagging, TypeDescriptor};
/// use coppice_gc::{CollectionKind, Config};
///
/// const NAN_BOXED: Tagging = Tagging::new(0xFFFC << 48, 0).unwrap();
/// let heap = RawHeap::with_tagging(Config::default(), NAN_BOXED)?;
/// let pair = heap.define(TypeDescriptor::record("Pair", 16)?.with_slots(&[8, 16])?);
/// heap.enter(|m| unsafe {
///     let globals = m.alloc_permanent(pair, 0).unwrap();
///     let young = m.alloc(pair, 0).unwrap();
///     m.write_word(globals.slot(8), 1.5_f64.to_bits() as usize);
///     m.write_word(globals.slot(16), NAN_BOXED.encode(young));
///     m.collect(CollectionKind::Scavenge);
///
///     assert_eq!(NAN_BOXED.decode(globals.slot(8).read_word()), None);
///     assert!(NAN_BOXED.decode(globals.slot(16).read_word()).is_some_and(|moved| moved != young));
/// });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tagging {
    tag: usize,
    ignored: usize,
}

impl Tagging {
    /// A reference is its address. This is the default, and what the safe API uses.
    pub const PLAIN: Self = Self { tag: 0, ignored: 0 };

    /// `None` if either has a bit outside the low 3 and the high 16, or if they share one.
    pub const fn new(tag: usize, ignored: usize) -> Option<Self> {
        if (tag | ignored) & ADDRESS_BITS == 0 && tag & ignored == 0 {
            Some(Self { tag, ignored })
        } else {
            None
        }
    }

    /// From what [`Self::tag`] and [`Self::ignored`] gave.
    #[inline(always)]
    pub(crate) const fn from_parts(tag: usize, ignored: usize) -> Self {
        Self { tag, ignored }
    }

    /// The bits that every reference has set beside its address.
    #[inline(always)]
    pub const fn tag(self) -> usize {
        self.tag
    }

    /// The bits of a reference that are the embedder's to use.
    #[inline(always)]
    pub const fn ignored(self) -> usize {
        self.ignored
    }

    /// The word that refers to `object`, with the ignored bits clear.
    #[inline(always)]
    pub fn encode(self, object: ObjectRef) -> usize {
        object.to_word() | self.tag
    }

    /// The object that `word` refers to, or `None` if it has another tag or no address.
    ///
    /// # Safety
    /// If it has the tag and an address, that is the address of a valid object.
    #[inline(always)]
    pub unsafe fn decode(self, word: usize) -> Option<ObjectRef> {
        let tagged = word & !(ADDRESS_BITS | self.ignored) == self.tag;
        // SAFETY: the caller's promise.
        unsafe { ObjectRef::from_word(if tagged { word & ADDRESS_BITS } else { 0 }) }
    }

    /// Where an ambiguous word may point. Low tags need no removal, since interior pointers count.
    #[inline(always)]
    pub(crate) fn untag_ambiguous(self, word: usize) -> Address {
        Address(word & !(self.tag | self.ignored | 7))
    }
}
