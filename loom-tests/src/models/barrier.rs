//! Threads race on a slot's first store, with either form of the barrier. Exactly one logs the slot, and the value
//! that it held at the last pause is kept.

use crate::harness::{EITHER, Witness, check, check_turns, combinations, race, spawn_with};
use crate::heap::{Heap, slot};
use crate::object::Address;
use crate::observe::{arrivals, arrive};
use crate::space::{Bitmap, State, StoreBuffer};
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

    fn log_bits(&self) -> Bitmap {
        // SAFETY: the word covers the block.
        unsafe { Bitmap::new(Address::of(&self.log_word), Address::of(self)) }
    }

    fn barrier(&self, index: usize) -> Barrier {
        let (log_bits, slot) = (self.log_bits(), slot(&self.slots[index]));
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

/// What one thread's barriers told the collector.
#[derive(Default)]
struct Heard {
    overwritten: Vec<usize>,
    logged: usize,
}

#[derive(Clone, Copy)]
enum Form {
    Logging,
    Buffering,
}

impl Object {
    /// Stores `value` into some slots during a mark, and then drains the thread's buffer, as if it were full.
    fn write_all(&self, heap: &Heap, form: Form, indices: &[usize], value: usize) -> Heard {
        let (buffer, mut heard) = (StoreBuffer::new(heap.memory.regions, true), Heard::default());
        buffer.drain(self.log_bits(), |_, _| unreachable!(), |_| unreachable!());
        for &index in indices {
            let slot = slot(&self.slots[index]);
            match form {
                Form::Logging => {
                    if let Barrier::Logged(previous) = self.barrier(index) {
                        heard.overwritten.push(previous);
                        heard.logged += 1;
                    }
                }
                Form::Buffering => {
                    assert!(!self.log_bits().is_armed(slot) || (buffer.matters(value) && buffer.push(slot)));
                }
            }
            slot.store(value);
        }
        buffer.drain(self.log_bits(), |_, word| heard.overwritten.push(word), |_| heard.logged += 1);
        heard
    }
}

/// The outcome is which thread logged the slot.
fn mixed_first_stores<const N: usize>(preemptions: Option<usize>, forms: [Form; N]) {
    let one_logs = combinations(&[0, 1]).filter(|logged: &[usize; N]| logged.iter().sum::<usize>() == 1);
    check_turns(preemptions, one_logs, move |first| {
        let shared = Arc::new((Object::armed(), Heap::new(1)));
        let heard: [_; N] = race(first, &shared, move |(object, heap), me| {
            object.write_all(heap, forms[me], &[0], 0x2000 + me)
        });
        assert!(heard.iter().any(|heard| heard.overwritten.contains(&SNAPSHOT)), "the snapshot is lost");
        assert_eq!(shared.0.log_word.load(Ordering::Relaxed), 0b10);
        heard.map(|heard| heard.logged)
    });
}

#[test]
fn two_buffered_stores() {
    mixed_first_stores(None, [Form::Buffering; 2]);
}

#[test]
fn a_buffered_store_and_a_logged_one() {
    mixed_first_stores(None, [Form::Buffering, Form::Logging]);
}

#[test]
fn two_buffered_stores_and_a_logged_one() {
    // Bounded, as `three_first_stores` is.
    mixed_first_stores(Some(2), [Form::Buffering, Form::Buffering, Form::Logging]);
}

#[test]
fn a_drain_logs_only_what_is_still_armed() {
    check_turns(None, [[2, 0], [1, 1]], |first| {
        let shared = Arc::new((Object::armed(), Heap::new(1)));
        race(first, &shared, |(object, heap), me| match me {
            0 => object.write_all(heap, Form::Buffering, &[0, 1], 0x2000).logged,
            _ => object.write_all(heap, Form::Logging, &[1], 0x3000).logged,
        })
    });
}

/// As for the logger's read: a thread that finds the slot disarmed stores only after the buffer has its old value.
#[test]
fn the_buffered_read_happens_before_unlogged_stores() {
    check(None, [LOGGED, Barrier::Lost, Barrier::Unarmed], || {
        let shared = Arc::new((Object::armed(), Heap::new(1), Witness::default()));
        let other = spawn_with(&shared, |(object, _, before_barrier)| {
            let barrier = object.barrier(0);
            if barrier != LOGGED {
                assert_eq!(before_barrier.get(), 1);
            }
            barrier
        });
        shared.2.bump();
        shared.0.write_all(&shared.1, Form::Buffering, &[0], SNAPSHOT);
        other.join().unwrap()
    });
}

/// The filter reads the value's region with no ordering of its own.
#[test]
fn another_threads_young_object_matters() {
    check(None, EITHER, || {
        let shared = Arc::new((Heap::new(1), AtomicUsize::new(0)));
        let storer = spawn_with(&shared, |(heap, field)| {
            let value = slot(field).load();
            let matters = StoreBuffer::new(heap.memory.regions, false).matters(value);
            assert_eq!(matters, value != 0);
            matters
        });
        slot(&shared.1).store(shared.0.object(State::YOUNG).to_word());
        storer.join().unwrap()
    });
}
