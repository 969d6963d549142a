//! The hosted object model: the word after the header is the host's name for the type. `collect/host.rs` has the layout.
//!
//! The host describes each type once, when the collector first meets it. That makes an ordinary descriptor, which a cache
//! finds by the type word. So all that is above this file treats hosted objects as it does native ones.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use super::{Address, Header, Name, ObjectRef, SlotMap, Span, TypeDescriptor, WORD};
use crate::sync::{Arc, AtomicBool, AtomicUsize, Mutex, Ordering};

pub(crate) const REFERENCE_OFFSET: usize = WORD;
pub(crate) const ARRAY_HEADER: usize = 3 * WORD;

/// In a header. A hosted object has no identity hash, so the flag of that is free. The filler's size is in the high half.
const FILLER: usize = 4;
/// In a header: the last full collection made it old, and was the first collection that it survived.
const FRESH: usize = 1 << 8;
/// Pairs of entries. Three hot types seldom share one of so many.
const CACHE_SETS: usize = 1 << 14;

/// What a host says of a type.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The bytes of a record, or those of an array before its elements, header included. At least 22.
    pub size: usize,
    /// Zero for a record.
    pub element_size: usize,
    /// The offsets of a record's slots from its start, or of an array's within each element.
    pub slots: Vec<usize>,
    /// The host wants to learn when no object has the type: see `Trace::has_reached_type`.
    pub can_unload: bool,
}

static DESCRIBE: OnceLock<unsafe fn(usize) -> Layout> = OnceLock::new();
static TYPES: LazyLock<Mutex<BTreeMap<usize, Box<TypeDescriptor>>>> = LazyLock::new(Mutex::default);
/// Addresses of descriptors, or zero. They change under the lock of `TYPES`.
static CACHE: [[AtomicUsize; 2]; CACHE_SETS] = [const { [const { AtomicUsize::new(0) }; 2] }; CACHE_SETS];
static NO_SLOTS: TypeDescriptor =
    TypeDescriptor::new(Name::Rust(|| "(filler)"), 0, 0, SlotMap::new(0, None), SlotMap::new(0, None));

/// Type words mean the same in all heaps of a process, so only the first call counts.
pub(crate) fn describe_with(describe: unsafe fn(usize) -> Layout) {
    DESCRIBE.get_or_init(|| describe);
}

#[inline(always)]
fn cache_set(type_word: usize) -> &'static [AtomicUsize; 2] {
    &CACHE[type_word.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (usize::BITS - CACHE_SETS.ilog2())]
}

#[inline(always)]
fn cached<'a>(entry: &AtomicUsize, type_word: usize) -> Option<&'a TypeDescriptor> {
    // SAFETY: a descriptor leaves the cache before it is freed, in a pause. Acquire: pairs with `look_up`.
    unsafe { Address(entry.load(Ordering::Acquire)).as_ptr::<TypeDescriptor>().as_ref() }
        .filter(|descriptor| descriptor.type_word == type_word)
}

#[cold]
#[inline(never)]
fn look_up<'a>(type_word: usize) -> &'a TypeDescriptor {
    let [first, second] = cache_set(type_word);
    if let Some(found) = cached(second, type_word) {
        return found;
    }
    let mut types = TYPES.lock();
    let address = Address::of(&raw const **types.entry(type_word).or_insert_with(|| describe(type_word)));
    // Release: pairs with `cached`. The lock has ordered the one that is displaced.
    second.store(first.swap(address.0, Ordering::Release), Ordering::Release);
    // SAFETY: it stays in its box for as long as any object has the type.
    unsafe { &*address.as_ptr() }
}

fn describe(type_word: usize) -> Box<TypeDescriptor> {
    let describe = DESCRIBE.get().expect("there is a host");
    // SAFETY: the word was read from a valid object.
    let Layout { size, element_size, slots, can_unload } = unsafe { describe(type_word) };
    let name = format!("type {type_word:#x}");
    let described = match element_size {
        0 => TypeDescriptor::record(name, size - WORD).and_then(|it| it.with_slots(&slots)),
        _ => TypeDescriptor::array(name, size.saturating_sub(ARRAY_HEADER), element_size)
            .and_then(|it| it.with_element_slots(&slots)),
    };
    let mut descriptor =
        described.unwrap_or_else(|error| panic!("the host's type {type_word:#x} has a {error}"));
    // Small elements may start within a word.
    (descriptor.type_word, descriptor.size) = (type_word, size);
    if element_size == 0 {
        descriptor.size = size.next_multiple_of(WORD);
    }
    if can_unload {
        // So that the marker looks at each such object.
        (descriptor.irregular, descriptor.slot_array, descriptor.simple_map) = (true, false, 0);
        descriptor = descriptor.with_data(Arc::new(AtomicBool::new(false)));
    }
    Box::new(descriptor)
}

// The flag of a type that can unload is read and cleared only in pauses, so it is relaxed.

impl TypeDescriptor {
    #[inline]
    pub(crate) fn note_reached(&self) {
        self.data::<AtomicBool>().inspect(|reached| reached.store(true, Ordering::Relaxed));
    }
}

/// Whether a marker has met an object of a type that can unload, since this was last reset.
pub(crate) fn is_reached(type_word: usize) -> bool {
    let types = TYPES.lock();
    types.get(&type_word).and_then(|it| it.data::<AtomicBool>()).is_some_and(|it| it.load(Ordering::Relaxed))
}

pub(crate) fn reset_reached(type_word: usize) {
    let types = TYPES.lock();
    types
        .get(&type_word)
        .and_then(|it| it.data::<AtomicBool>())
        .inspect(|it| it.store(false, Ordering::Relaxed));
}

/// Forgets a type, so that its word may come to name another.
///
/// # Safety
/// No valid object has it, and this is within [`Host::update`](crate::Host::update) or no heap exists.
pub unsafe fn forget_type(type_word: usize) {
    let mut types = TYPES.lock();
    for entry in cache_set(type_word).iter().filter(|entry| cached(entry, type_word).is_some()) {
        // Relaxed: the end of the pause publishes it.
        entry.store(0, Ordering::Relaxed);
    }
    types.remove(&type_word);
}

/// Covers `span` with one object that has no slots.
///
/// # Safety
/// The caller owns the span, which is within a region, and nothing refers into it.
pub(crate) unsafe fn fill(span: Span) {
    if !span.is_empty() {
        // SAFETY: the caller's promise.
        unsafe { span.start.as_ptr::<usize>().write(span.len() << 32 | FILLER) };
    }
}

impl SlotMap {
    #[inline]
    fn has(&self, offset: usize) -> bool {
        match offset / WORD {
            index @ ..64 => self.near >> index & 1 != 0,
            _ => self.far.binary_search(&offset).is_ok(),
        }
    }
}

// `native.rs` documents those that it has too.
impl ObjectRef {
    #[inline(always)]
    pub(crate) fn type_word(self) -> usize {
        // SAFETY: it follows the header, and never changes once the object can be reached.
        unsafe { (self.address() + WORD).as_ptr::<usize>().read() }
    }

    #[inline(always)]
    pub(crate) fn descriptor_in<'a>(self, header: Header) -> &'a TypeDescriptor {
        if header.0 & FILLER != 0 {
            std::hint::cold_path();
            return &NO_SLOTS;
        }
        let type_word = self.type_word();
        cached(&cache_set(type_word)[0], type_word).unwrap_or_else(|| look_up(type_word))
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        // SAFETY: an array's third word starts with its length, which never changes.
        unsafe { (self.address() + 2 * WORD).as_ptr::<u32>().read() as usize }
    }

    #[inline(always)]
    pub(crate) fn size_in(self, header: Header) -> usize {
        match self.descriptor_in(header) {
            _ if header.0 & FILLER != 0 => header.0 >> 32,
            array if array.is_array() => {
                (array.size + self.len() * array.element_size + (WORD - 1)) & !(WORD - 1)
            }
            record => record.size,
        }
    }

    #[inline(always)]
    pub(crate) fn shape_key(self, _: Header) -> usize {
        self.type_word()
    }

    pub(crate) fn is_filler(self) -> bool {
        self.header().0 & FILLER != 0
    }

    /// Whether the word at `address`, which lies in the object, is one of its slots.
    #[inline]
    pub(crate) fn has_slot_at(self, address: Address) -> bool {
        let (descriptor, offset) = (self.descriptor(), address - self.address());
        match descriptor.element_size {
            0 => offset.checked_sub(WORD).is_some_and(|at| descriptor.fields.has(at)),
            _ if offset < descriptor.size => false,
            WORD => descriptor.elements.has(0),
            stride => descriptor.elements.has((offset - descriptor.size) % stride),
        }
    }

    pub(crate) fn is_fresh(self) -> bool {
        self.header().0 & FRESH != 0
    }

    /// For a full collection, which has the object to itself.
    pub(crate) fn note_full_collection(self, was_young: bool) {
        let header = self.header();
        if self.is_fresh() != (was_young && header.age() == 0) {
            self.set_header(Header(header.0 ^ FRESH));
        }
    }
}
