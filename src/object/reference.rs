//! References to objects, and the slots that hold them.

use std::fmt;
use std::num::NonZeroUsize;

use super::{ADDRESS_BITS, Address, Header, REFERENCE_OFFSET, Span, TypeDescriptor, WORD};
use crate::sync::{AtomicUsize, Ordering};

/// The address of an object's header.
///
/// It is valid until the next safepoint. After that, read it again from a root or from another object.
// Inside the crate an `ObjectRef` is only ever made from a valid object, which is what the
// `pub(crate)` accessors rely on. The embedder's copies can go stale, so the public ones are `unsafe`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct ObjectRef(NonZeroUsize);

impl ObjectRef {
    /// The object whose header is at `word`, or `None` for zero.
    ///
    /// # Safety
    /// `word` is zero or came from [`Self::to_word`] since the last safepoint.
    #[inline(always)]
    pub unsafe fn from_word(word: usize) -> Option<Self> {
        NonZeroUsize::new(word).map(Self)
    }

    /// The address, which is what a slot holds unless the heap has a [`Tagging`](super::Tagging).
    #[inline(always)]
    pub fn to_word(self) -> usize {
        self.0.get()
    }

    /// A pointer to the byte at `offset` from the header. See [`TypeDescriptor`] for the layout.
    #[inline(always)]
    pub fn as_ptr(self, offset: usize) -> *mut u8 {
        (self.address() + offset).as_ptr()
    }

    /// The slot at `offset` bytes from the header.
    ///
    /// # Safety
    /// The reference is valid, and its descriptor declares a slot there.
    #[inline(always)]
    pub unsafe fn slot(self, offset: usize) -> Slot {
        Slot(self.address() + offset)
    }

    /// The number of elements of an array, and zero for any other object.
    ///
    /// # Safety
    /// The reference is valid.
    #[inline]
    pub unsafe fn element_count(self) -> usize {
        if self.descriptor().is_array() { self.len() } else { 0 }
    }

    /// The descriptor that the object was allocated with.
    ///
    /// # Safety
    /// The reference is valid, and `'a` does not outlast the descriptor.
    #[inline]
    pub unsafe fn type_descriptor<'a>(self) -> &'a TypeDescriptor {
        self.descriptor()
    }

    /// # Safety
    /// An object starts at `address`, or is about to be written there.
    #[inline(always)]
    pub(crate) unsafe fn at(address: Address) -> Self {
        debug_assert!(address.0 != 0 && address.0.is_multiple_of(WORD));
        // SAFETY: objects are never at address zero.
        Self(unsafe { NonZeroUsize::new_unchecked(address.0) })
    }

    /// Writes the header of a new object, and the length if it is an array.
    ///
    /// # Safety
    /// The caller owns `descriptor.size_for(len)` bytes at `address`, and initializes the rest of them
    /// before the next safepoint. The descriptor outlives the object.
    #[inline(always)]
    pub(crate) unsafe fn create(address: Address, descriptor: &TypeDescriptor, len: usize) -> Self {
        // SAFETY: the caller owns the memory.
        unsafe {
            address.as_ptr::<Address>().write(Address::of(descriptor));
            if descriptor.is_array() {
                (address + WORD).as_ptr::<usize>().write(len);
            }
            Self::at(address)
        }
    }

    #[inline(always)]
    pub(crate) fn address(self) -> Address {
        Address(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn header_word<'a>(self) -> &'a AtomicUsize {
        // SAFETY: an object starts with its header.
        unsafe { &*self.address().as_ptr() }
    }

    #[inline(always)]
    pub(crate) fn header(self) -> Header {
        Header::load(self.header_word())
    }

    /// For a worker that has the object to itself.
    #[inline(always)]
    pub(crate) fn set_header(self, header: Header) {
        // Relaxed: the end of the pause publishes it.
        self.header_word().store(header.0, Ordering::Relaxed);
    }

    /// Where this object of the collection set ends up, if the pause has reached it.
    #[inline(always)]
    pub(crate) fn destination(self) -> Option<Self> {
        // SAFETY: a claimed header names the object's copy or the object itself.
        self.header().destination(self.to_word()).map(|word| unsafe { Self::at(Address(word)) })
    }

    /// The object must not be forwarded.
    #[inline(always)]
    pub(crate) fn descriptor<'a>(self) -> &'a TypeDescriptor {
        self.descriptor_in(self.header())
    }

    #[inline(always)]
    pub(crate) fn size(self) -> usize {
        self.size_in(self.header())
    }

    pub(crate) fn span(self) -> Span {
        Span::new(self.address(), self.size())
    }

    /// A number that the object keeps for life. `in_place` makes it of the address at which it is first hashed.
    #[inline]
    pub(crate) fn identity(self, in_place: impl FnOnce() -> usize) -> usize {
        let header = self.header();
        if header.stores_hash() {
            // SAFETY: the last word is the one that `append_hash` wrote.
            return unsafe { (self.address() + (self.size_in(header) - WORD)).as_ptr::<usize>().read() };
        }
        if !header.is_hashed() {
            Header::set_hashed(self.header_word());
        }
        in_place()
    }

    /// Gives this fresh copy, of `size` bytes so far, the `identity` of its original.
    ///
    /// # Safety
    /// The caller owns the copy and the word after it.
    pub(crate) unsafe fn append_hash(self, size: usize, identity: usize) {
        // SAFETY: the caller owns that word.
        unsafe { (self.address() + size).as_ptr::<usize>().write(identity) };
        self.set_header(self.header().with_stored_hash());
    }
}

impl fmt::Debug for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ObjectRef({:?})", self.address())
    }
}

/// The address of a word that may hold a reference: a field, an element or a root.
///
/// The collector follows the word if it has the heap's [`Tagging`](super::Tagging) and an address within the heap.
/// By default that means a multiple of 8 in the heap's range. It leaves any other word alone, null included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Slot(Address);

impl Slot {
    /// The slot at `pointer`.
    ///
    /// # Safety
    /// `pointer` is aligned, and stays valid for reads and writes as long as the slot is in use.
    #[inline(always)]
    pub unsafe fn from_ptr(pointer: *mut Option<ObjectRef>) -> Self {
        Self(Address::of(pointer))
    }

    /// Reads the reference, without its tag. Reading needs no barrier.
    ///
    /// # Safety
    /// The slot's object has not moved or died, and the slot holds a reference or null.
    #[inline(always)]
    pub unsafe fn read(self) -> Option<ObjectRef> {
        // SAFETY: the caller vouches for the contents.
        unsafe { ObjectRef::from_word((self.load() & ADDRESS_BITS).saturating_sub(REFERENCE_OFFSET)) }
    }

    /// Reads the word, whatever it holds.
    ///
    /// # Safety
    /// The slot's object has not moved or died.
    #[inline(always)]
    pub unsafe fn read_word(self) -> usize {
        self.load()
    }

    /// # Safety
    /// As for [`Self::from_ptr`].
    #[inline(always)]
    pub(crate) unsafe fn at(address: Address) -> Self {
        Self(address)
    }

    #[inline(always)]
    pub(crate) fn address(self) -> Address {
        self.0
    }

    #[inline(always)]
    pub(crate) fn atomic<'a>(self) -> &'a AtomicUsize {
        // SAFETY: every constructor demands a valid, aligned word.
        unsafe { &*self.0.as_ptr() }
    }

    #[inline(always)]
    pub(crate) fn load(self) -> usize {
        // Acquire: pairs with `store`, so that the referent is seen initialized.
        self.atomic().load(Ordering::Acquire)
    }

    /// Stores with no barrier.
    #[inline(always)]
    pub(crate) fn store(self, word: usize) {
        // Release: pairs with `load`.
        self.atomic().store(word, Ordering::Release);
    }

    /// Has no barrier. Either way it returns what the slot held.
    #[inline(always)]
    pub(crate) fn compare_exchange(self, current: usize, new: usize) -> Result<usize, usize> {
        // Acquire and release: as for `load` and `store`.
        self.atomic().compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire)
    }

    /// Makes the slot, which holds the reference `word`, refer to `object` under the same tag.
    #[inline(always)]
    pub(crate) fn redirect(self, word: usize, object: ObjectRef) {
        self.store(word & !ADDRESS_BITS | (object.to_word() + REFERENCE_OFFSET));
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

    /// Every word of the span.
    ///
    /// # Safety
    /// They are all slots.
    #[inline(always)]
    pub(crate) unsafe fn slots(self) -> impl DoubleEndedIterator<Item = Slot> + ExactSizeIterator {
        (0..self.len() / WORD).map(move |index| Slot(self.start + index * WORD))
    }
}
