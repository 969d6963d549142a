//! Threads race on a slot's first store. Exactly one logs it, with the value it held at the last pause.

use crate::harness::{Witness, check, spawn_with};
use crate::heap::slot;
use crate::object::Address;
use crate::space::Bitmap;
use crate::sync::{Arc, AtomicU64, AtomicUsize, Ordering};

const SNAPSHOT: usize = 0x1000;

/// The slots start a block, so theirs are the lowest bits of its word.
#[repr(C, align(512))]
struct Object {
    slots: [AtomicUsize; 2],
    log_word: AtomicU64,
}

impl Object {
    fn armed() -> Arc<Self> {
        Arc::new(Self { log_word: AtomicU64::new(0b11), slots: [SNAPSHOT; 2].map(AtomicUsize::new) })
    }

    /// Returns what it logged.
    fn barrier(&self, index: usize) -> Option<usize> {
        // SAFETY: the word covers the block.
        let log_bits = unsafe { Bitmap::new(Address::of(&self.log_word), Address::of(self)) };
        let slot = slot(&self.slots[index]);
        if log_bits.is_armed(slot) { log_bits.disarm(slot) } else { None }
    }

    fn write(&self, index: usize, value: usize) -> Option<usize> {
        let logged = self.barrier(index);
        slot(&self.slots[index]).store(value);
        logged
    }
}

fn first_stores<const N: usize>(preemptions: Option<usize>, values: [usize; N]) {
    check(preemptions, move || {
        let object = Object::armed();
        let writers = values.map(|value| spawn_with(&object, move |object| object.write(0, value)));
        let log: Vec<_> = writers.into_iter().filter_map(|writer| writer.join().unwrap()).collect();
        assert_eq!(log, [SNAPSHOT]);
        assert_eq!(object.log_word.load(Ordering::Relaxed), 0b10);
    });
}

#[test]
fn two_first_stores() {
    first_stores(None, [0x2000, 0x3000]);
}

#[test]
fn three_first_stores() {
    // Bounded, as every order of twelve operations and their stale loads would take too long.
    first_stores(Some(3), [0x2000, 0x3000, 0x4000]);
}

#[test]
fn neighbouring_slots_are_both_logged() {
    check(None, || {
        let object = Object::armed();
        let writers = [0, 1].map(|index| spawn_with(&object, move |object| object.write(index, 0x2000)));
        assert_eq!(writers.map(|writer| writer.join().unwrap()), [Some(SNAPSHOT); 2]);
        assert_eq!(object.log_word.load(Ordering::Relaxed), 0);
    });
}

/// Loom never lets a load see a store that runs later, so the models above would pass with relaxed
/// orderings. This one checks the edge that forbids it: the logger's read happens before any other store.
#[test]
fn the_loggers_read_happens_before_other_stores() {
    check(None, || {
        let shared = Arc::new((Object::armed(), [Witness::default(), Witness::default()]));
        let writers = [0, 1].map(|me| {
            spawn_with(&shared, move |(object, before_barrier)| {
                before_barrier[me].bump();
                if object.barrier(0).is_none() {
                    assert_eq!(before_barrier[1 - me].get(), 1);
                }
            })
        });
        writers.into_iter().for_each(|writer| writer.join().unwrap());
    });
}
