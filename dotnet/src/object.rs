//! The layout of the runtime's objects, and of the method tables that are their types.

use std::sync::atomic::{AtomicU32, Ordering};

use coppice_host::{Layout, Reference};

pub const WORD: usize = size_of::<usize>();

// A method table's flags.
const HAS_CRITICAL_FINALIZER: u32 = 0x2;
const IS_COLLECTIBLE: u32 = 0x20_0000;
const HAS_REFERENCES: u32 = 0x100_0000;
const HAS_ELEMENTS: u32 = 0x8000_0000;

/// In the four bytes before a reference. Monitors and hash codes use the other bits, so it is changed atomically.
const FINALIZER_SUPPRESSED: u32 = 1 << 30;

/// # Safety
/// A `T` lies at the address.
unsafe fn read<T>(address: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<T>(address).read() }
}

/// A type that is loaded.
#[derive(Clone, Copy)]
pub struct MethodTable(usize);

impl MethodTable {
    /// # Safety
    /// It is the type word of a valid object.
    pub unsafe fn at(type_word: usize) -> Self {
        Self(type_word)
    }

    fn flags_and_base_size(self) -> (u32, usize) {
        // SAFETY: a method table starts with them.
        let [flags, base_size] = unsafe { read::<[u32; 2]>(self.0) };
        (flags, base_size as usize)
    }

    fn has(self, flag: u32) -> bool {
        self.flags_and_base_size().0 & flag != 0
    }

    fn element_size(self) -> usize {
        if self.has(HAS_ELEMENTS) { usize::from(self.flags_and_base_size().0 as u16) } else { 0 }
    }

    pub fn layout(self) -> Layout {
        let slots = if self.has(HAS_REFERENCES) { self.slots() } else { Vec::new() };
        let (size, element_size) = (self.flags_and_base_size().1, self.element_size());
        Layout { size, element_size, slots, can_unload: self.has(IS_COLLECTIBLE) }
    }

    /// Reads the map that lies below the table. Its offsets are from a reference, and so a word short of ours.
    fn slots(self) -> Vec<usize> {
        // SAFETY: the first word says how many more there are.
        let below = |words: usize| unsafe { read::<usize>(self.0 - words * WORD) };
        let (count, base_size) = (below(1) as isize, self.flags_and_base_size().1);
        let run = |start: usize, bytes: usize| (start..start + bytes).step_by(WORD);
        if count < 0 {
            // An array of structs: where the first slot is, and then pairs of slots to take and bytes to skip.
            let mut next = below(2) + WORD - base_size;
            let runs = (0..count.unsigned_abs()).flat_map(|index| {
                let (start, bytes, skip) =
                    (next, below(3 + index) as u32 as usize * WORD, below(3 + index) >> 32);
                next += bytes + skip;
                run(start, bytes)
            });
            runs.collect()
        } else if self.has(HAS_ELEMENTS) {
            run(0, self.element_size()).collect()
        } else {
            // Each length is stored less the object's size.
            let runs = (1..=count as usize).map(|index| (below(2 * index), below(2 * index + 1)));
            runs.flat_map(|(offset, length)| run(offset + WORD, length.wrapping_add(base_size))).collect()
        }
    }
}

/// An object that stays where it is for as long as this is used.
#[derive(Clone, Copy)]
pub struct Object(Reference);

impl Object {
    /// # Safety
    /// The reference is valid, or its object has just been found dead and has not been freed.
    pub unsafe fn at(reference: Reference) -> Self {
        Self(reference)
    }

    fn method_table(self) -> MethodTable {
        // SAFETY: a reference points at the type word.
        MethodTable(unsafe { read(self.0.word()) })
    }

    /// With its header, and not rounded up.
    pub fn size(self) -> usize {
        let table = self.method_table();
        // SAFETY: every object has a word after its type, where an array keeps its length.
        let length = || unsafe { read::<u32>(self.0.word() + WORD) } as usize;
        table.flags_and_base_size().1
            + if table.has(HAS_ELEMENTS) { length() * table.element_size() } else { 0 }
    }

    pub fn has_critical_finalizer(self) -> bool {
        !self.method_table().has(HAS_ELEMENTS) && self.method_table().has(HAS_CRITICAL_FINALIZER)
    }

    fn header<'a>(self) -> &'a AtomicU32 {
        // SAFETY: it is part of the object, and the runtime changes it only atomically.
        unsafe { &*std::ptr::with_exposed_provenance(self.0.word() - size_of::<u32>()) }
    }

    // The flag guards no other memory, so it is relaxed.

    pub fn suppress_finalizer(self) {
        self.header().fetch_or(FINALIZER_SUPPRESSED, Ordering::Relaxed);
    }

    /// Undoes that. Returns whether there was anything to undo.
    pub fn take_suppression(self) -> bool {
        self.header().load(Ordering::Relaxed) & FINALIZER_SUPPRESSED != 0
            && self.header().fetch_and(!FINALIZER_SUPPRESSED, Ordering::Relaxed) & FINALIZER_SUPPRESSED != 0
    }
}
