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
    accepts_plain: bool,
}

impl Tagging {
    /// A reference is its address. This is the default, and what the safe API uses.
    pub const PLAIN: Self = Self { tag: 0, ignored: 0, accepts_plain: false };

    /// `None` if either has a bit outside the low 3 and the high 16, or if they share one.
    pub const fn new(tag: usize, ignored: usize) -> Option<Self> {
        if (tag | ignored) & ADDRESS_BITS == 0 && tag & ignored == 0 {
            Some(Self { tag, ignored, accepts_plain: false })
        } else {
            None
        }
    }

    /// Makes a plain address a reference too, so that a type can have NaN-boxed values beside pointers, in any of its
    /// slots. A move keeps each in its form. `None` unless the tag has only high bits and the lowest is not ignored,
    /// since an integer could then look like such an address.
    ///
    /// So can a subnormal float, below 1.4e-309. Set the lowest bit of one that is not zero before storing it, as
    /// you would canonicalize a NaN.
    ///
    /// ```
    /// use coppice_gc::raw::{RawHeap, Tagging, TypeDescriptor};
    ///
    /// let tagging = Tagging::new(0xFFFC << 48, 0).and_then(Tagging::or_plain).unwrap();
    /// let heap = RawHeap::with_tagging(Default::default(), tagging)?;
    /// let pair = heap.define(TypeDescriptor::record("Pair", 16)?.with_slots(&[8, 16])?);
    /// heap.enter(|m| unsafe {
    ///     let (globals, young) = (m.alloc_permanent(pair, 0).unwrap(), m.alloc(pair, 0).unwrap());
    ///     m.write_word(globals.slot(8), young.to_word());
    ///     m.write_word(globals.slot(16), tagging.encode(young));
    ///     m.collect(coppice_gc::CollectionKind::Scavenge);
    ///     assert_eq!(globals.slot(8).read_word() | tagging.tag(), globals.slot(16).read_word());
    ///     assert!(m.compare_exchange(globals.slot(8), globals.slot(8).read(), Some(globals)).is_ok());
    ///     assert_eq!(globals.slot(8).read_word(), globals.to_word());
    /// });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub const fn or_plain(self) -> Option<Self> {
        if self.tag != 0 && self.tag & 7 == 0 && self.ignored & 1 == 0 {
            Some(Self { accepts_plain: true, ..self })
        } else {
            None
        }
    }

    #[inline(always)]
    pub(crate) const fn from_parts(tag: usize, ignored: usize, accepts_plain: bool) -> Self {
        Self { tag, ignored, accepts_plain }
    }

    /// The tag of a reference's second form, which is the first's again if it has only one.
    #[inline(always)]
    pub(crate) const fn other_tag(self) -> usize {
        if self.accepts_plain { 0 } else { self.tag }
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
        let tag = word & !(ADDRESS_BITS | self.ignored);
        // A subnormal float has its lowest bit set, so its tag is neither.
        let tagged = tag == self.tag || tag == self.other_tag();
        // SAFETY: the caller's promise.
        unsafe { ObjectRef::from_word(if tagged { word & ADDRESS_BITS } else { 0 }) }
    }

    /// Where an ambiguous word may point. Low tags need no removal, since interior pointers count.
    #[inline(always)]
    pub(crate) fn untag_ambiguous(self, word: usize) -> Address {
        Address(word & !(self.tag | self.ignored | 7))
    }
}
