//! The native object model: the header has the address of a descriptor. Fillers keep abandoned memory walkable.

use super::{Address, Header, Name, ObjectRef, SlotMap, Span, TypeDescriptor, WORD};

/// From an object's start to where a reference points.
pub(crate) const REFERENCE_OFFSET: usize = 0;
/// The bytes of an array before its fields.
pub(crate) const ARRAY_HEADER: usize = 2 * WORD;

const fn filler(element_size: usize) -> TypeDescriptor {
    TypeDescriptor::new(
        Name::Rust(|| "(filler)"),
        0,
        element_size,
        SlotMap::new(0, None),
        SlotMap::new(0, None),
    )
}

static ONE_WORD: TypeDescriptor = filler(0);
static BYTES: TypeDescriptor = filler(1);

/// Covers `span` with one object that has no slots.
///
/// # Safety
/// The caller owns the span, and nothing refers into it.
pub(crate) unsafe fn fill(span: Span) {
    // SAFETY: each arm makes an object of exactly the span's size, whose contents are never read.
    unsafe {
        match span.len() {
            0 => {}
            WORD => _ = ObjectRef::create(span.start, &ONE_WORD, 0),
            len => _ = ObjectRef::create(span.start, &BYTES, len - 2 * WORD),
        }
    }
}

impl ObjectRef {
    /// `header` is this object's, read while it was not forwarded.
    #[inline(always)]
    pub(crate) fn descriptor_in<'a>(self, header: Header) -> &'a TypeDescriptor {
        // SAFETY: `create` stored a descriptor that outlives the object.
        unsafe { &*Address(header.descriptor_address()).as_ptr() }
    }

    /// The object must be an array.
    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        // SAFETY: an array's second word is its length, which never changes.
        unsafe { (self.address() + WORD).as_ptr::<usize>().read() }
    }

    /// `header` is this object's, read while it was not forwarded.
    #[inline(always)]
    pub(crate) fn size_in(self, header: Header) -> usize {
        let descriptor = self.descriptor_in(header);
        let mut size = descriptor.size;
        if descriptor.is_array() {
            size += (self.len() * descriptor.element_size + (WORD - 1)) & !(WORD - 1);
        }
        if header.stores_hash() { size + WORD } else { size }
    }

    /// Not zero, and the same for two records only if they have the same size and slots.
    #[inline(always)]
    pub(crate) fn shape_key(self, header: Header) -> usize {
        header.layout()
    }

    /// What two objects with equal headers must also have in common to be of one type.
    #[inline(always)]
    pub(crate) fn type_word(self) -> usize {
        0
    }

    pub(crate) fn is_filler(self) -> bool {
        let descriptor = Address(self.header().descriptor_address());
        descriptor == Address::of(&ONE_WORD) || descriptor == Address::of(&BYTES)
    }
}
