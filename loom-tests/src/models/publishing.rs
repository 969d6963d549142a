//! An object is made by plain stores. Whoever finds it, by any way, must see those and its side tables.

use crate::harness::{EITHER, check, spawn_with};
use crate::heap::{Heap, REGION, slot};
use crate::object::{ObjectRef, Slot};
use crate::shipped::progress::{CyclePhase, Progress};
use crate::space::{State, Usage};
use crate::sync::{Arc, AtomicUsize};

struct Shared {
    heap: Heap,
    progress: Progress,
    words: [AtomicUsize; 2],
}

impl Shared {
    fn marking() -> Arc<Self> {
        let shared = Self { heap: Heap::new(2), progress: Progress::default(), words: Default::default() };
        shared.progress.set_phase(CyclePhase::Marking);
        Arc::new(shared)
    }

    fn slot(&self, index: usize) -> Slot {
        slot(&self.words[index])
    }

    /// An object that is born old, so that it has side tables to be seen.
    fn make(&self) -> usize {
        let memory = &self.heap.memory;
        let start = memory.take_run(REGION).unwrap().start;
        memory.regions.set_large(memory.regions.index_of(start), 1, State::OLD, Usage::Unmovable);
        memory.make_large_valid(start, true);
        self.heap.contents(start).bump();
        start.0
    }

    /// Returns whether `word` was a reference.
    fn follow(&self, word: usize) -> bool {
        let memory = &self.heap.memory;
        let check = |object: &ObjectRef| {
            assert_eq!(self.heap.contents(object.address()).get(), 1);
            assert_eq!(memory.regions.state_at(object.address()), State::OLD | State::LARGE);
            assert!(!self.progress.is_white(memory, *object));
        };
        memory.regions.decode(word).inspect(check).is_some()
    }
}

#[test]
fn a_store_publishes_to_a_load() {
    check(None, EITHER, || {
        let shared = Shared::marking();
        let writer = spawn_with(&shared, |shared| shared.slot(0).store(shared.make()));
        let found = shared.follow(shared.slot(0).load());
        writer.join().unwrap();
        found
    });
}

#[test]
fn an_object_is_passed_on_to_a_third_thread() {
    check(None, EITHER, || {
        let shared = Shared::marking();
        let relay = spawn_with(&shared, |shared| shared.slot(1).store(shared.slot(0).load()));
        let reader = spawn_with(&shared, |shared| shared.follow(shared.slot(1).load()));
        shared.slot(0).store(shared.make());
        relay.join().unwrap();
        reader.join().unwrap()
    });
}

#[test]
fn the_loser_of_an_exchange_sees_the_winners_object() {
    check(None, EITHER, || {
        let shared = Shared::marking();
        let exchange = |shared: &Shared| {
            shared.slot(0).compare_exchange(0, shared.make()).is_err_and(|winner| shared.follow(winner))
        };
        let other = spawn_with(&shared, exchange);
        let lost = exchange(&shared);
        assert_ne!(lost, other.join().unwrap());
        lost
    });
}

/// A bulk store leaves its slots armed, so the value that a barrier hands to the marker may be new.
#[test]
fn a_barrier_reads_a_new_object() {
    check(None, EITHER, || {
        let shared = Shared::marking();
        let address = shared.heap.object(State::OLD).address();
        // SAFETY: the region is the model's.
        let field = unsafe {
            address.as_ptr::<AtomicUsize>().write(AtomicUsize::new(0));
            Slot::at(address)
        };
        shared.heap.memory.log_bits.set(address);
        let writer = spawn_with(&shared, move |shared| field.store(shared.make()));
        let found = shared.follow(shared.heap.memory.log_bits.disarm(field).unwrap());
        writer.join().unwrap();
        found
    });
}

/// A conservative word can hit a large object before it has a header. It must never pass for a white one.
#[test]
fn a_conservative_word_hits_a_large_object_that_is_being_made() {
    check(None, EITHER, || {
        let shared = Shared::marking();
        let memory = &shared.heap.memory;
        let maker = spawn_with(&shared, Shared::make);
        // If this sees the bit, so does the test below.
        let valid = memory.finished_marks().get(memory.regions.base());
        assert!(!memory.is_valid_and_unmarked(memory.regions.base()));
        assert_eq!(maker.join().unwrap(), memory.regions.base().0);
        valid
    });
}
