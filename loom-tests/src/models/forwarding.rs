//! Workers race to decide where one object goes. One wins, and all agree on the address.

use crate::harness::{Witness, check, spawn_with};
use crate::shipped::header::Header;
use crate::sync::{Arc, AtomicUsize};

const ADDRESS: usize = 0x1000;
const ORIGINAL: Header = Header(0x7700);

struct Object {
    header: AtomicUsize,
    /// A copier reads them, and a worker that leaves the object in place updates them.
    slots: Witness,
}

/// `room` is what the worker reserved for the copy. Returns the destination, and whether it won.
fn evacuate(object: &Object, room: Option<usize>) -> (usize, bool) {
    let header = Header::load(&object.header);
    if let Some(destination) = header.destination(ADDRESS) {
        return (destination, false);
    }
    let decision = room.map_or(header.staying(), Header::forwarded_to);
    if let Err(destination) = header.claim(&object.header, ADDRESS, decision, true) {
        return (destination, false);
    }
    match room {
        Some(_) => assert_eq!(object.slots.get(), 0),
        None => object.slots.bump(),
    }
    (room.unwrap_or(ADDRESS), true)
}

fn race<const N: usize>(rooms: [Option<usize>; N]) {
    check(None, move || {
        let object = Arc::new(Object { header: AtomicUsize::new(ORIGINAL.0), slots: Witness::default() });
        let workers = rooms.map(|room| spawn_with(&object, move |object| evacuate(object, room)));
        let results = workers.map(|worker| worker.join().unwrap());

        assert_eq!(results.iter().filter(|(_, won)| *won).count(), 1);
        let header = Header::load(&object.header);
        for (destination, _) in results {
            assert_eq!(header.destination(ADDRESS), Some(destination));
        }
        if header.destination(ADDRESS) == Some(ADDRESS) {
            assert_eq!(header.settled(), ORIGINAL);
        }
    });
}

#[test]
fn two_copiers() {
    race([Some(0x2000), Some(0x3000)]);
}

#[test]
fn a_copier_against_a_failed_copy() {
    race([Some(0x2000), None]);
}

#[test]
fn two_failed_copies() {
    race([None, None]);
}

#[test]
fn two_copiers_against_a_failed_copy() {
    race([Some(0x2000), None, Some(0x3000)]);
}
