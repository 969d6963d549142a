//! Workers race to decide where one object goes. One wins, and all agree on the address.

use crate::harness::{Outcomes, Witness, check, spawn_with};
use crate::heap::{Heap, REGION, slot};
use crate::object::Header;
use crate::space::{Bias, State, TENURE};
use crate::sync::{Arc, AtomicUsize};

const ADDRESS: usize = 0x1000;
const ORIGINAL: Header = Header(0x7700);

struct Object {
    header: AtomicUsize,
    /// A copier reads them, and a worker that leaves the object in place updates them.
    slots: Witness,
}

/// `room` is what the worker reserved for the copy. Returns the destination, and whether it won.
fn evacuate(object: &Object, room: Option<usize>, shared: bool) -> (usize, bool) {
    let header = Header::load(&object.header);
    if let Some(destination) = header.destination(ADDRESS) {
        return (destination, false);
    }
    let decision = room.map_or(header.staying(), Header::forwarded_to);
    if let Err(destination) = header.claim(&object.header, ADDRESS, decision, shared) {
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
        let workers = rooms.map(|room| spawn_with(&object, move |object| evacuate(object, room, true)));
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

/// There is room for one copy. So the workers race for that first, and the one that gets it may still lose.
#[test]
fn two_workers_race_for_the_last_room() {
    Outcomes::expect([false, true], |stayed| {
        check(None, move || {
            let object = Object { header: AtomicUsize::new(ORIGINAL.0), slots: Witness::default() };
            // Both update one slot, as they do when two remembered sets name it.
            let shared = Arc::new((Heap::new(1), object, AtomicUsize::new(ADDRESS)));
            let update = |(heap, object, referrer): &(Heap, Object, AtomicUsize)| {
                if slot(referrer).load() == ADDRESS {
                    let room =
                        heap.old.reserve(&heap.memory, TENURE, REGION, REGION).map(|room| room.span.start);
                    let (destination, won) = evacuate(object, room.map(|room| room.0), true);
                    room.filter(|_| won).inspect(|&copy| heap.contents(copy).bump());
                    slot(referrer).store(destination);
                }
            };
            let other = spawn_with(&shared, update);
            update(&shared);
            other.join().unwrap();

            let (heap, object, referrer) = &*shared;
            let (destination, room) = (slot(referrer).load(), heap.memory.regions.base());
            assert_eq!(Header::load(&object.header).destination(ADDRESS), Some(destination));
            assert_eq!(heap.memory.regions.state_at(room), State::OLD);
            let (copies, updates) = (heap.contents(room).get(), object.slots.get());
            assert_eq!(
                (destination, copies, updates),
                if copies == 0 { (ADDRESS, 0, 1) } else { (room.0, 1, 0) }
            );
            stayed.record(destination == ADDRESS);
        });
    });
}

/// Each worker enters the objects' region once for each. Whichever holds its bias claims with plain stores.
fn race_under_a_bias<const N: usize>(preemptions: Option<usize>, objects: [&'static [usize]; N]) {
    check(preemptions, move || {
        let object = || Object { header: AtomicUsize::new(ORIGINAL.0), slots: Witness::default() };
        let region = Arc::new((Bias::default(), [object(), object()], Witness::default()));
        let work = move |(bias, all, plain_claims): &(Bias, [Object; 2], Witness), worker: usize| {
            let forward = |&index: &usize| {
                let held = bias.enter(worker as u32);
                // Loom never puts an exchange before an earlier store, so the header alone would not show a race.
                if held {
                    plain_claims.bump()
                } else {
                    _ = plain_claims.get()
                }
                let result = evacuate(&all[index], Some(0x2000 + 0x100 * worker + 0x10 * index), !held);
                if held {
                    bias.leave(worker as u32);
                }
                (index, result)
            };
            objects[worker].iter().map(forward).collect::<Vec<_>>()
        };
        let others: Vec<_> = (1..N).map(|worker| spawn_with(&region, move |it| work(it, worker))).collect();
        let mut results = work(&region, 0);
        results.extend(others.into_iter().flat_map(|other| other.join().unwrap()));

        for &(index, (destination, _)) in &results {
            assert_eq!(results.iter().filter(|&&(other, (_, won))| other == index && won).count(), 1);
            assert_eq!(Header::load(&region.1[index].header).destination(ADDRESS), Some(destination));
        }
    });
}

#[test]
fn a_bias_is_taken_again_or_shared() {
    race_under_a_bias(Some(3), [&[0, 1], &[1, 0]]);
}

#[test]
fn a_third_worker_finds_a_bias_shared() {
    race_under_a_bias(Some(2), [&[0], &[1], &[0]]);
}
