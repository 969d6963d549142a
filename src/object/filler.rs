//! Filler objects, which keep abandoned memory walkable.

use super::{Address, Name, ObjectRef, SlotMap, Span, TypeDescriptor, WORD};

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
    pub(crate) fn is_filler(self) -> bool {
        let descriptor = Address(self.header().descriptor_address());
        descriptor == Address::of(&ONE_WORD) || descriptor == Address::of(&BYTES)
    }
}

impl Span {
    /// The objects that tile this span, fillers included. Each one's size is read before it is yielded.
    ///
    /// # Safety
    /// Objects that are not forwarded do tile it.
    pub(crate) unsafe fn objects(mut self) -> impl Iterator<Item = ObjectRef> {
        std::iter::from_fn(move || {
            (self.start < self.end).then(|| {
                // SAFETY: the previous object ended here.
                let object = unsafe { ObjectRef::at(self.start) };
                self.start += object.size();
                object
            })
        })
    }
}
