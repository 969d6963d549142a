//! The small host's types and objects, and its barrier.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, Ordering};

use coppice_host::{Barrier, Layout, Reference};

const WORD: usize = size_of::<usize>();

/// A type word is the address of one.
pub type Type = &'static Layout;

fn layout(size: usize, element_size: usize, slots: &[usize]) -> Layout {
    Layout { size, element_size, slots: slots.to_vec(), can_unload: false }
}

/// Records, narrow and wide; arrays of references and of structs; and text, which starts within a word.
pub static TYPES: LazyLock<[Layout; 7]> = LazyLock::new(|| {
    [
        layout(24, 0, &[16]),
        layout(48, 0, &[16, 32, 40]),
        layout(32, 0, &[]),
        layout(1000, 0, &[24, 512, 520, 992]),
        layout(24, WORD, &[0]),
        layout(40, 3 * WORD, &[WORD]),
        layout(22, 2, &[]),
    ]
});

/// It is never freed, since its word must not come to name another type while some heap knows it.
pub fn unloadable_type() -> Type {
    Box::leak(Box::new(Layout { can_unload: true, ..layout(32, 0, &[24]) }))
}

pub fn word_of(of: Type) -> usize {
    std::ptr::from_ref(of).expose_provenance()
}

pub fn size_of_object(of: Type, len: usize) -> usize {
    (of.size + len * of.element_size).next_multiple_of(WORD)
}

/// # Safety
/// A `T` lies there.
unsafe fn at<'a, T>(address: usize) -> &'a T {
    // SAFETY: the caller's promise.
    unsafe { &*std::ptr::with_exposed_provenance(address) }
}

/// # Safety
/// It is a type word.
pub unsafe fn type_at(word: usize) -> Type {
    // SAFETY: the caller's promise.
    unsafe { at(word) }
}

/// A valid object. A thread forgets these whenever it may be suspended. One thread uses each, so loads are relaxed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object(pub Reference);

impl Object {
    /// # Safety
    /// The memory has just been allocated, for an object of this type and length, and is zero.
    pub unsafe fn create(reference: Reference, of: Type, len: usize, id: u32) -> Self {
        let object = Self(reference);
        object.word(WORD).store(word_of(of), Ordering::Relaxed);
        object.id_field().store(id, Ordering::Relaxed);
        if of.element_size != 0 {
            object.word(2 * WORD).store(len, Ordering::Relaxed);
        }
        // It looks like a reference, and a collector that takes it for one will change it.
        object.decoy().inspect(|word| word.store(reference.word(), Ordering::Relaxed));
        object
    }

    pub fn start(self) -> usize {
        self.0.word() - WORD
    }

    fn word<'a>(self, offset: usize) -> &'a AtomicUsize {
        // SAFETY: each caller passes an offset within the object.
        unsafe { at(self.start() + offset) }
    }

    fn id_field<'a>(self) -> &'a AtomicU32 {
        // SAFETY: these are the host's four bytes of the header.
        unsafe { at(self.start() + 4) }
    }

    pub fn id(self) -> u32 {
        self.id_field().load(Ordering::Relaxed)
    }

    pub fn of(self) -> Type {
        // SAFETY: `create` wrote it.
        unsafe { type_at(self.word(WORD).load(Ordering::Relaxed)) }
    }

    fn len(self) -> usize {
        if self.of().element_size == 0 { 0 } else { self.word(2 * WORD).load(Ordering::Relaxed) }
    }

    pub fn size(self) -> usize {
        size_of_object(self.of(), self.len())
    }

    /// A word that is no slot, in the types that have one to spare.
    pub fn decoy<'a>(self) -> Option<&'a AtomicUsize> {
        matches!(self.of().size, 40 | 48).then(|| self.word(3 * WORD))
    }

    pub fn slots(self) -> usize {
        self.of().slots.len() * if self.of().element_size == 0 { 1 } else { self.len() }
    }

    fn slot_offset(self, index: usize) -> usize {
        assert!(index < self.slots());
        match self.of() {
            Layout { element_size: 0, slots, .. } => slots[index],
            Layout { size, element_size, slots, .. } => size + index * element_size + slots[0],
        }
    }

    pub fn load(self, index: usize) -> Option<Self> {
        Reference::new(self.word(self.slot_offset(index)).load(Ordering::Relaxed)).map(Self)
    }

    pub fn store(self, index: usize, value: Option<Self>, barrier: &Barrier, is_watching: bool) {
        let (offset, word) = (self.slot_offset(index), value.map_or(0, |it| it.0.word()));
        // Release: pairs with the marker's load, which may go on to read a new large object.
        self.word(offset).store(word, Ordering::Release);
        let slot = self.start() + offset;
        // SAFETY: the tables cover the heap. They are read in pauses, so their bytes are relaxed.
        let byte = |table: usize, index: usize| unsafe { at::<AtomicU8>(table.wrapping_add(index)) };
        let rank =
            |address: usize| byte(barrier.ranks, address >> barrier.region_shift).load(Ordering::Relaxed);
        if value.is_some() && is_watching {
            byte(barrier.pages, slot >> 12).store(u8::MAX, Ordering::Relaxed);
        }
        if value.is_some() && rank(word) < rank(slot) {
            byte(barrier.cards, slot >> 11).fetch_or(1 << (slot >> 8 & 7), Ordering::Relaxed);
            byte(barrier.bundles, slot >> 21).store(u8::MAX, Ordering::Relaxed);
        }
    }
}
