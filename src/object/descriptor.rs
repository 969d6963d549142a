//! Type descriptors: an object's size, and where its slots are.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;

use super::names::{NamedFn, SlotLabel};
use super::{ARRAY_HEADER, ReferenceObject, Tracer, WORD};
use crate::sync::Arc;

/// Reports the slots of the data at the pointer: an object's fields, or one array element.
///
/// It runs on any thread, also while mutators run, so what it reads to find the slots must never change,
/// unless the object is a [container](TypeDescriptor::container). It must not use the heap. A panic in it aborts the process.
pub type TraceFn = unsafe fn(data: *mut u8, tracer: &mut Tracer<'_>);

/// Drops `count` values at the pointer.
pub(crate) type DropFn = unsafe fn(data: *mut u8, count: usize);

/// The bytes outside the heap that have been counted for `count` values at the pointer.
pub(crate) type OwnedFn = unsafe fn(data: *mut u8, count: usize) -> usize;

/// The slots within a block of data.
#[derive(Clone, Debug)]
#[repr(C)]
pub(crate) struct SlotMap {
    /// Bit `i` is set if word `i` is a slot.
    pub near: u64,
    /// Byte offsets of the slots that `near` cannot reach.
    pub far: Vec<usize>,
    pub trace: Option<TraceFn>,
}

impl SlotMap {
    pub const fn new(near: u64, trace: Option<TraceFn>) -> Self {
        Self { near, far: Vec::new(), trace }
    }

    const fn is_irregular(&self) -> bool {
        !self.far.is_empty() || self.trace.is_some()
    }

    const fn is_empty(&self) -> bool {
        self.near == 0 && !self.is_irregular()
    }

    /// Adds slots at `offsets`, which count from `base` bytes before the `size` bytes of data.
    fn add(&mut self, offsets: &[usize], base: usize, size: usize) -> Result<(), DescriptorError> {
        for &offset in offsets {
            let inside = offset.checked_sub(base).filter(|at| size >= WORD && *at <= size - WORD);
            let Some(at) = inside.filter(|at| at.is_multiple_of(WORD) && size.is_multiple_of(WORD)) else {
                return Err(DescriptorError::Slot { offset });
            };
            if at < 64 * WORD {
                self.near |= 1 << (at / WORD);
            } else {
                self.far.push(at);
            }
        }
        // A slot that is reported twice would be forwarded twice.
        self.far.sort_unstable();
        self.far.dedup();
        Ok(())
    }
}

/// Types that a tracer does not simply scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Special {
    None,
    Weak,
    Soft,
    Phantom,
    Ephemeron,
    /// Any word of its fields or elements may be a pointer.
    Conservative,
    /// Its slots may be anywhere, and are logged and remembered as a whole: see `space::ContainerLocks`.
    Container,
}

#[derive(Clone)]
pub(crate) enum Name {
    /// `type_name` cannot be called in a constant.
    Rust(fn() -> &'static str),
    Given(String),
}

/// The layout of one type of object, for runtimes that learn their types at run time.
///
/// | offset | record | array |
/// |---|---|---|
/// | 0 | header | header |
/// | 8 | fields | length |
/// | 16 | | fields, if any; then the elements |
///
/// Offsets of fields count from the header. Build a descriptor, then hand it to
/// [`RawHeap::define`](crate::raw::RawHeap::define).
///
/// ```
/// use coppice_gc::raw::TypeDescriptor;
///
/// // Two references and a number.
/// let node = TypeDescriptor::record("Node", 24)?.with_slots(&[8, 16])?;
/// // A reference to the code, then any number of captured references.
/// let closure = TypeDescriptor::array("Closure", 8, 8)?.with_slots(&[16])?.with_element_slots(&[0])?;
/// assert_eq!((node.size_for(0), closure.size_for(3)), (Some(32), Some(48)));
/// # Ok::<(), coppice_gc::raw::DescriptorError>(())
/// ```
// The alignment frees the header's low byte. What the scan loops read comes first, in one cache line.
#[derive(Clone)]
#[cfg_attr(hosted, repr(C, align(64)))]
#[cfg_attr(not(hosted), repr(C, align(256)))]
pub struct TypeDescriptor {
    /// The host's name for the type.
    #[cfg(hosted)]
    pub(crate) type_word: usize,
    /// Bytes before the elements, header included.
    pub(crate) size: usize,
    /// Zero for a record.
    pub(crate) element_size: usize,
    /// `fields.near`, counted from the header, if that covers every slot of the object.
    pub(crate) simple_map: u64,
    /// Whether there are slots that `simple_map` does not cover. It is then zero.
    pub(crate) irregular: bool,
    /// It is a header, a length, and elements that are each one slot.
    pub(crate) slot_array: bool,
    pub(crate) special: Special,
    /// `drop` is short, and runs no code of the embedder's.
    pub(crate) only_frees: bool,
    /// Its objects start at a multiple of 16, and so cannot move.
    pub(crate) is_aligned: bool,
    pub(crate) fields: SlotMap,
    pub(crate) elements: SlotMap,
    pub(crate) drop: Option<DropFn>,
    /// Only with `drop`.
    pub(crate) owned: Option<OwnedFn>,
    /// Numbers a heap's own types from one, since an unloaded one's address is reused.
    pub(crate) serial: usize,
    /// A `raw::FinalizerFn`, which this module cannot name.
    pub(crate) finalizer: Option<fn()>,
    pub(crate) type_id: Option<TypeId>,
    name: Name,
    /// For a type defined in Rust, its slots with their names.
    pub(crate) named: Option<NamedFn>,
    /// For any other, by offset.
    pub(crate) labels: BTreeMap<usize, SlotLabel>,
    data: Option<Arc<dyn Any + Send + Sync>>,
}

/// Keeps every size computation far from overflow.
const MAX_PART: usize = 1 << 32;

impl TypeDescriptor {
    /// `field_bytes` is rounded up to whole words.
    pub(crate) const fn new(
        name: Name,
        field_bytes: usize,
        element_size: usize,
        fields: SlotMap,
        elements: SlotMap,
    ) -> Self {
        let size = if element_size == 0 { WORD } else { ARRAY_HEADER } + field_bytes.next_multiple_of(WORD);
        let (simple_map, irregular, special) = (0, false, Special::None);
        let (drop, finalizer, type_id) = (None, None, None);
        Self {
            #[cfg(hosted)]
            type_word: 0,
            size,
            element_size,
            simple_map,
            irregular,
            slot_array: false,
            special,
            only_frees: false,
            is_aligned: false,
            fields,
            elements,
            drop,
            owned: None,
            serial: 0,
            finalizer,
            type_id,
            name,
            named: None,
            labels: BTreeMap::new(),
            data: None,
        }
        .summarized()
    }

    const fn summarized(mut self) -> Self {
        if matches!(self.special, Special::Conservative) {
            (self.fields.near, self.fields.trace, self.elements.near) = (0, None, 0);
        }
        let shift = (self.fields_offset() / WORD) as u32;
        self.irregular = !matches!(self.special, Special::None)
            || self.fields.is_irregular()
            || !self.elements.is_empty()
            || self.fields.near.leading_zeros() < shift;
        self.slot_array = matches!(self.special, Special::None)
            && (self.size == ARRAY_HEADER && self.element_size == WORD)
            && (self.fields.is_empty() && self.elements.near == 1 && !self.elements.is_irregular());
        self.simple_map = if self.irregular { 0 } else { self.fields.near << shift };
        self
    }

    /// The descriptor of a kind of reference object.
    pub(crate) const fn reference(name: Name, kind: Special) -> Self {
        let slots = SlotMap::new(ReferenceObject::SLOTS, None);
        Self::new(name, ReferenceObject::FIELD_BYTES, 0, slots, SlotMap::new(0, None)).with_special(kind)
    }

    pub(crate) const fn with_special(mut self, special: Special) -> Self {
        self.special = special;
        self.summarized()
    }

    /// A type of fixed size with `field_bytes` after its header, none of them slots yet.
    pub fn record(name: impl Into<String>, field_bytes: usize) -> Result<Self, DescriptorError> {
        Self::checked(name.into(), field_bytes, 0)
    }

    /// An array type with `field_bytes` between its length and its elements, and no slots yet.
    pub fn array(
        name: impl Into<String>,
        field_bytes: usize,
        element_size: usize,
    ) -> Result<Self, DescriptorError> {
        if element_size == 0 {
            return Err(DescriptorError::Size { bytes: 0 });
        }
        Self::checked(name.into(), field_bytes, element_size)
    }

    fn checked(name: String, field_bytes: usize, element_size: usize) -> Result<Self, DescriptorError> {
        let bytes = field_bytes.max(element_size);
        if bytes > MAX_PART {
            return Err(DescriptorError::Size { bytes });
        }
        let none = || SlotMap::new(0, None);
        Ok(Self::new(Name::Given(name), field_bytes, element_size, none(), none()))
    }

    /// Declares the fields at these offsets from the header to be slots.
    pub fn with_slots(mut self, offsets: &[usize]) -> Result<Self, DescriptorError> {
        let base = self.fields_offset();
        self.fields.add(offsets, base, self.size - base)?;
        self.fields.far.retain(|_| self.special != Special::Conservative);
        Ok(self.summarized())
    }

    /// Declares these offsets within each element to be slots. `&[0]` makes an array of references.
    pub fn with_element_slots(mut self, offsets: &[usize]) -> Result<Self, DescriptorError> {
        self.elements.add(offsets, 0, self.element_size)?;
        self.elements.far.retain(|_| self.special != Special::Conservative);
        Ok(self.summarized())
    }

    /// Lets `trace` report further slots. It gets a pointer to the first field, and for an array it
    /// may report slots among the elements too. No slot may be reported or declared twice.
    pub fn with_trace(mut self, trace: TraceFn) -> Self {
        self.fields.trace = Some(trace);
        self.summarized()
    }

    /// Makes the type conservative: any aligned word of its fields or elements that points into an object
    /// keeps that object alive and in place. Declared slots and trace callbacks are ignored.
    ///
    /// Such objects never move. Every store of a word that may be a pointer needs
    /// [`RawMutator::barrier`](crate::raw::RawMutator::barrier) first.
    pub fn conservative(mut self) -> Self {
        self.special = Special::Conservative;
        self.fields.far.clear();
        self.elements.far.clear();
        self.summarized()
    }

    /// Has each object start at a multiple of 16 bytes, where others start at one of 8. Such objects never move, as if
    /// they came from [`RawMutator::alloc_unmovable`](crate::raw::RawMutator::alloc_unmovable).
    pub fn aligned(mut self) -> Self {
        self.is_aligned = true;
        self
    }

    #[inline(always)]
    pub(crate) fn is_unmovable(&self) -> bool {
        self.special == Special::Conservative || self.is_aligned
    }

    /// Attaches the runtime's own data, such as a class, which any object of the type then leads to. It is
    /// dropped after the heap's last use of the type.
    pub fn with_data(mut self, data: Arc<dyn Any + Send + Sync>) -> Self {
        self.data = Some(data);
        self
    }

    /// What [`Self::with_data`] attached, if it is a `T`.
    pub fn data<T: Any>(&self) -> Option<&T> {
        self.data.as_deref()?.downcast_ref()
    }

    pub(crate) fn renamed(&self, name: &str) -> Self {
        Self { name: Name::Given(name.to_owned()), ..self.clone() }
    }

    /// The name that diagnostics show.
    pub fn name(&self) -> &str {
        match &self.name {
            Name::Rust(name) => name(),
            Name::Given(name) => name,
        }
    }

    /// The offset of an array's first element from its header.
    #[inline(always)]
    pub const fn elements_offset(&self) -> usize {
        self.size
    }

    /// The bytes that an object with `len` elements takes, or `None` if no heap could hold it.
    #[inline(always)]
    pub fn size_for(&self, len: usize) -> Option<usize> {
        let elements = len.checked_mul(self.element_size).filter(|&bytes| bytes < 1 << 47)?;
        Some(self.size + elements.next_multiple_of(WORD))
    }

    #[inline(always)]
    pub(crate) const fn is_array(&self) -> bool {
        self.element_size != 0
    }

    #[inline(always)]
    pub(crate) const fn fields_offset(&self) -> usize {
        if self.is_array() { ARRAY_HEADER } else { WORD }
    }

    #[inline(always)]
    pub(crate) fn has_slots(&self) -> bool {
        self.simple_map != 0 || self.irregular
    }

    #[inline(always)]
    pub(crate) fn has_element_slots(&self) -> bool {
        !self.elements.is_empty()
    }
}

impl fmt::Debug for TypeDescriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypeDescriptor")
            .field("name", &self.name())
            .field("size", &self.size)
            .field("element_size", &self.element_size)
            .finish_non_exhaustive()
    }
}

/// A layout that [`TypeDescriptor`] cannot describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DescriptorError {
    /// The fields or an element are over 4 GiB, or an element is empty.
    Size {
        /// The size given.
        bytes: usize,
    },
    /// A slot is misaligned, or lies outside the fields or the element.
    Slot {
        /// The offset given.
        offset: usize,
    },
}

impl fmt::Display for DescriptorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Size { bytes } => {
                write!(f, "bad size {bytes}: fields take at most 4 GiB, and an element 1 byte to 4 GiB")
            }
            Self::Slot { offset } => {
                write!(
                    f,
                    "bad slot offset {offset}: a slot is an aligned word of the fields or of an element"
                )
            }
        }
    }
}

impl std::error::Error for DescriptorError {}
