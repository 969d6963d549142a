//! Nobody reads a container while it changes, and its snapshot is read before the first change. A cell's borrows
//! exclude each other.

use crate::harness::{EITHER, Plain, Witness, check, check_sequence, check_turns, race, spawn_with};
use crate::object::{Address, ObjectRef};
use crate::shipped::borrow::{BorrowFlag, Borrower, Conflict};
use crate::space::{Bitmap, ContainerLocks};
use crate::sync::{Arc, AtomicU64};

/// It starts a block, so its header has the lowest bit of the word.
#[repr(C, align(512))]
struct Container {
    log_word: AtomicU64,
    locks: ContainerLocks,
    /// One for each mutator, since they order their own changes. Zero is the snapshot.
    slots: [Plain<usize>; 2],
}

impl Container {
    fn clean() -> Arc<Self> {
        Arc::new(Self {
            log_word: AtomicU64::new(1),
            locks: ContainerLocks::default(),
            slots: Default::default(),
        })
    }

    fn parts(&self) -> (Bitmap, ObjectRef) {
        // SAFETY: the word covers the block, and only the object's address is used.
        unsafe {
            (Bitmap::new(Address::of(&self.log_word), Address::of(self)), ObjectRef::at(Address::of(self)))
        }
    }

    fn read_snapshot(&self) {
        assert_eq!(self.slots.each_ref().map(Plain::get), [0, 0]);
    }

    /// Returns whether this thread logged it.
    fn change(&self, slot: usize) -> bool {
        let (log_bits, object) = self.parts();
        let logged =
            log_bits.is_clean(object) && self.locks.begin_change(log_bits, object, || self.read_snapshot());
        self.slots[slot].replace(1);
        logged
    }

    /// Returns whether it read the slots.
    fn trace(&self) -> bool {
        let ((log_bits, object), mut read) = (self.parts(), false);
        self.locks.read_if_clean(log_bits, object, || read = (self.read_snapshot(), true).1);
        read
    }
}

#[test]
fn one_of_two_changers_logs_and_neither_overtakes_its_snapshot() {
    check_turns(None, [[true, false], [false, true]], |first| {
        race(first, &Container::clean(), Container::change)
    });
}

#[test]
fn a_marker_reads_the_snapshot_or_leaves_it_to_the_changers() {
    check(None, EITHER, || {
        let container = Container::clean();
        let marker = spawn_with(&container, Container::trace);
        let other = spawn_with(&container, |container| container.change(1));
        assert_ne!(container.change(0), other.join().unwrap());
        marker.join().unwrap()
    });
}

#[derive(Default)]
struct Cell {
    flag: BorrowFlag,
    value: Witness,
}

fn borrower(number: usize) -> Borrower {
    Borrower::new(0x1000 * (number + 1))
}

#[test]
fn readers_see_a_change_whole_or_not_at_all() {
    check(Some(3), [[0, 0], [0, 1], [1, 0], [1, 1]], || {
        let cell = Arc::new(Cell::default());
        let readers = [1, 2].map(|me| {
            spawn_with(&cell, move |cell| cell.flag.read(borrower(me)).map(|_lock| cell.value.get()))
        });
        cell.flag.write(borrower(0)).map(|_lock| cell.value.bump()).unwrap();
        readers.map(|reader| reader.join().unwrap().unwrap())
    });
}

#[test]
fn writers_take_turns() {
    check_turns(None, [[0, 1], [1, 0]], |first| {
        race(first, &Arc::new(Cell::default()), |cell, me| {
            cell.flag.write(borrower(me)).map(|_lock| cell.value.replace(cell.value.get() + 1)).unwrap()
        })
    });
}

#[test]
fn a_conflict_says_whose_it_is() {
    check_sequence(|| {
        let (flag, [me, other]) = (BorrowFlag::default(), [0, 1].map(borrower));
        let mine = [flag.read(me), flag.read(me)];
        let others = flag.read(other);
        assert_eq!(flag.try_write(me).err(), Some(Conflict::Busy));
        drop(others);
        assert_eq!(
            [me, other].map(|who| flag.try_write(who).err()),
            [Some(Conflict::Own), Some(Conflict::Busy)]
        );
        drop(mine);
        let _lent = flag.write(Borrower::OUTSIDE);
        assert_eq!(flag.read(me).err(), Some(Conflict::Lent));
    });
}
