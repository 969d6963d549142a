//! Threads race on a slot's first store. Exactly one logs it, with the value it held at the last pause.

use crate::harness::{Witness, check, check_turns, combinations, race, spawn_with};
use crate::heap::slot;
use crate::object::Address;
use crate::observe::{arrivals, arrive};
use crate::space::Bitmap;
use crate::sync::{Arc, AtomicU64, AtomicUsize, Ordering};

const SNAPSHOT: usize = 0x1000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Barrier {
    Logged(usize),
    /// The slot was armed, but another thread disarmed it first.
    Lost,
    Unarmed,
}

const LOGGED: Barrier = Barrier::Logged(SNAPSHOT);

/// Any thread logs the snapshot, and each of the others finds that out in either way.
fn one_logs<const N: usize>() -> impl Iterator<Item = [Barrier; N]> {
    combinations(&[LOGGED, Barrier::Lost, Barrier::Unarmed])
        .filter(|all| all.iter().filter(|&&barrier| barrier == LOGGED).count() == 1)
}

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

    fn barrier(&self, index: usize) -> Barrier {
        // SAFETY: the word covers the block.
        let log_bits = unsafe { Bitmap::new(Address::of(&self.log_word), Address::of(self)) };
        let slot = slot(&self.slots[index]);
        if !log_bits.is_armed(slot) {
            return Barrier::Unarmed;
        }
        let previous = log_bits.disarm(slot);
        arrive();
        previous.map_or(Barrier::Lost, Barrier::Logged)
    }

    fn write(&self, index: usize, value: usize) -> Barrier {
        let logged = self.barrier(index);
        slot(&self.slots[index]).store(value);
        logged
    }
}

fn first_stores<const N: usize>(preemptions: Option<usize>, values: [usize; N]) {
    check_turns(preemptions, one_logs(), move |first| {
        let object = Object::armed();
        let barriers: [_; N] = race(first, &object, move |object, me| object.write(0, values[me]));
        assert_eq!(object.log_word.load(Ordering::Relaxed), 0b10);
        barriers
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
    check(None, [0, 1], || {
        let object = Object::armed();
        let writers = [0, 1].map(|index| spawn_with(&object, move |object| object.write(index, 0x2000)));
        let threads = writers.each_ref().map(|writer| writer.thread().id());
        assert_eq!(writers.map(|writer| writer.join().unwrap()), [LOGGED; 2]);
        assert_eq!(object.log_word.load(Ordering::Relaxed), 0);
        let first = arrivals()[0];
        threads.iter().position(|&thread| thread == first).unwrap()
    });
}

/// Loom never lets a load see a store that runs later, so the models above would pass with relaxed
/// orderings. This one checks the edge that forbids it: the logger's read happens before any other store.
#[test]
fn the_loggers_read_happens_before_other_stores() {
    check_turns(None, one_logs::<2>(), |first| {
        let shared = Arc::new((Object::armed(), [Witness::default(), Witness::default()]));
        race(first, &shared, |(object, before_barrier), me| {
            before_barrier[me].bump();
            let barrier = object.barrier(0);
            if barrier != LOGGED {
                assert_eq!(before_barrier[1 - me].get(), 1);
            }
            barrier
        })
    });
}
