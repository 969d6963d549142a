//! What wastes room or lengthens queues, beside the churn: pins, medium objects and slow finalizers.
//!
//! It lasts for one round. Its objects are a stamp and then bytes that follow from it.

use std::collections::VecDeque;
use std::time::Duration;

use coppice_gc::AllocError;
use coppice_gc::raw::{ObjectRef, RawMutator, RawPin, Scanning, TrackedRange, TypeDescriptor};
use fastrand::Rng;

use crate::plan::{one_in, one_of, scaled};

/// Offsets from the header, as in the churn's nodes.
const NEXT: usize = 16;
const STAMP: usize = 24;
const BYTES: usize = 32;
/// Words in each table, which is several parts.
const WORDS: usize = 1500;

#[derive(Clone, Copy)]
struct Known {
    stamp: u64,
    len: usize,
}

impl Known {
    /// Checks the object, and the small one that it alone refers to.
    ///
    /// # Safety
    /// It is a valid node.
    unsafe fn check(self, m: &RawMutator, object: ObjectRef) {
        // SAFETY: the caller's promise.
        unsafe {
            let stamp = |object: ObjectRef| object.as_ptr(STAMP).cast::<u64>().read();
            assert_eq!(
                (stamp(object), object.element_count()),
                (self.stamp, self.len),
                "a held object is lost"
            );
            let mut samples =
                (0..self.len).rev().step_by(509).map(|index| object.as_ptr(BYTES + index).read());
            assert!(samples.all(|byte| byte == self.stamp as u8), "the data of {object:?} has changed");
            let next = m.tagging().decode(object.slot(NEXT).read_word());
            assert_eq!(next.map(stamp), Some(!self.stamp), "{object:?} has lost its child");
        }
    }
}

/// A tracked range, and what each of its words holds.
struct Table {
    words: *mut [usize],
    range: TrackedRange,
    /// With the address, if the words are conservative.
    model: Vec<Option<(Known, Option<ObjectRef>)>>,
}

impl Table {
    fn new(m: &RawMutator, scanning: Scanning) -> Self {
        let words = Box::into_raw(vec![0; WORDS].into_boxed_slice());
        // SAFETY: the words are null, each change is announced, and `release` detaches them before it frees them.
        Self { words, range: unsafe { m.attach_tracked_range(words, scanning) }, model: vec![None; WORDS] }
    }

    /// Checks what the word holds, and returns it with its address.
    fn get(&self, m: &RawMutator, index: usize) -> Option<(Known, ObjectRef)> {
        let (known, address) = self.model[index]?;
        // SAFETY: the word keeps the object valid, and if conservative in place.
        unsafe {
            let object =
                address.or_else(|| m.tagging().decode((*self.words)[index])).expect("a root is empty");
            known.check(m, object);
            Some((known, object))
        }
    }

    /// Returns the length of what it held before. With an `offset`, the word points that far into the object.
    fn set(
        &mut self,
        m: &RawMutator,
        index: usize,
        held: Option<(Known, ObjectRef)>,
        offset: Option<usize>,
    ) -> usize {
        let before = self.get(m, index).map_or(0, |(known, _)| known.len);
        let word =
            |object: ObjectRef| offset.map_or(m.tagging().encode(object), |offset| object.to_word() + offset);
        // SAFETY: the words are ours, and this thread is in the heap.
        unsafe { (*self.words)[index] = held.map_or(0, |(_, object)| word(object)) };
        self.range.changed(m, index..index + 1);
        self.model[index] = held.map(|(known, object)| (known, offset.map(|_| object)));
        before
    }

    fn release(self, m: &RawMutator) {
        (0..WORDS).for_each(|index| _ = self.get(m, index));
        self.range.detach(m);
        // SAFETY: they came from a box.
        drop(unsafe { Box::from_raw(self.words) });
    }
}

pub struct Awkward<'h> {
    node: &'h TypeDescriptor,
    rng: Rng,
    region_size: usize,
    /// Bytes that the precise table may still take.
    room: usize,
    precise: Table,
    conservative: Table,
    pins: VecDeque<(Known, RawPin)>,
    most_pins: usize,
}

impl<'h> Awkward<'h> {
    /// It keeps about `bytes` alive.
    pub fn new(
        m: &RawMutator,
        node: &'h TypeDescriptor,
        bytes: usize,
        region_size: usize,
        mut rng: Rng,
    ) -> Self {
        let [precise, conservative] = [Scanning::Precise, Scanning::Conservative].map(|it| Table::new(m, it));
        let most_pins = one_of(&mut rng, &[10, 300, 3000]);
        Self { node, rng, region_size, room: bytes, precise, conservative, pins: VecDeque::new(), most_pins }
    }

    /// A safepoint.
    fn create(&mut self, m: &mut RawMutator, len: usize) -> Result<(Known, ObjectRef), AllocError> {
        let stamp = self.rng.u64(..);
        let alloc = if one_in(&mut self.rng, 16) { RawMutator::alloc_unmovable } else { RawMutator::alloc };
        // SAFETY: the heap defined the type, and the child is rooted across the second allocation.
        unsafe {
            let child = m.alloc(self.node, 0)?;
            child.as_ptr(STAMP).cast::<u64>().write(!stamp);
            let (child, object) = (m.root(child), alloc(m, self.node, len)?);
            object.as_ptr(STAMP).cast::<u64>().write(stamp);
            object.as_ptr(BYTES).write_bytes(stamp as u8, len);
            m.write(object.slot(NEXT), Some(child.get(m)));
            Ok((Known { stamp, len }, object))
        }
    }

    /// Does one thing, and returns the bytes that it allocated. A safepoint.
    pub fn step(&mut self, m: &mut RawMutator) -> Result<usize, AllocError> {
        let (index, other) = (self.rng.usize(..WORDS), scaled(&mut self.rng, WORDS - 1));
        let medium = self.region_size / 16 + scaled(&mut self.rng, 3 * self.region_size);
        match self.rng.u8(..32) {
            0 | 1 => {
                let len = if medium <= self.room { medium } else { 0 };
                let made = self.create(m, len)?;
                self.room = self.room - len + self.precise.set(m, other, Some(made), None);
                return Ok(len);
            }
            2 => {
                let (known, object) = self.create(m, medium)?;
                // SAFETY: the object is new, and its finalizer gets it intact.
                unsafe {
                    m.add_finalizer(object, move |m, root| {
                        known.check(
                            m,
                            m.tagging().decode(root.read_word()).expect("a finalizer has its object"),
                        );
                        m.blocking(|| std::thread::sleep(Duration::from_micros(500)));
                    });
                }
                return Ok(medium);
            }
            // The only root of an old object moves to a part that a mark may have read.
            3..6 if index != other => {
                let held = self.precise.get(m, other);
                self.room += self.precise.set(m, index, held, None);
                self.precise.set(m, other, None, None);
            }
            6 => {
                let held = self.precise.get(m, other);
                let offset = self.rng.usize(..BYTES + held.map_or(0, |(known, _)| known.len));
                self.conservative.set(m, index % 8 * 180, held, Some(offset));
            }
            _ => {
                let len = scaled(&mut self.rng, 400);
                let (known, object) = self.create(m, len)?;
                // SAFETY: the object is new.
                self.pins.push_back((known, unsafe { m.pin(object) }));
                if self.pins.len() > self.most_pins {
                    let (known, pin) =
                        self.pins.swap_remove_front(other % self.pins.len()).expect("it is there");
                    // SAFETY: the pin keeps it valid.
                    unsafe { known.check(m, pin.object()) };
                    // As above, with a pin.
                    if self.precise.model[index].is_none() && known.len <= self.room {
                        self.precise.set(m, index, Some((known, pin.object())), None);
                        self.room -= known.len;
                    }
                }
            }
        }
        Ok(0)
    }

    pub fn release(self, m: &RawMutator) {
        // SAFETY: the pins keep them valid.
        self.pins.iter().for_each(|(known, pin)| unsafe { known.check(m, pin.object()) });
        self.precise.release(m);
        self.conservative.release(m);
    }
}
