//! Workers race to decide where one object goes. One wins, and all agree on the address, and on what
//! the side tables say of it.

use crate::harness::{EITHER, Witness, check, check_turns, combinations, race, spawn_with};
use crate::heap::{Heap, REGION, slot};
use crate::object::{Address, Header, ObjectRef};
use crate::space::{Bias, SURVIVOR, State, TENURE};
use crate::sync::{Arc, AtomicUsize};

const ADDRESS: usize = 0x1000;
const ORIGINAL: Header = Header(0x7700);

struct Object {
    header: AtomicUsize,
    /// A copier reads them, and a worker that leaves the object in place updates them.
    slots: Witness,
}

impl Object {
    fn new() -> Self {
        Self { header: AtomicUsize::new(ORIGINAL.0), slots: Witness::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Claim {
    Won,
    Lost,
    /// The header was decided when the worker loaded it.
    Late,
}

/// Any worker wins, and each of the others finds that out in either way.
fn one_wins<const N: usize>() -> impl Iterator<Item = [Claim; N]> {
    combinations(&[Claim::Won, Claim::Lost, Claim::Late])
        .filter(|all| all.iter().filter(|&&claim| claim == Claim::Won).count() == 1)
}

/// `room` is what the worker reserved for the copy. Returns the destination.
fn evacuate(object: &Object, room: Option<usize>, shared: bool) -> (usize, Claim) {
    let header = Header::load(&object.header);
    if let Some(destination) = header.destination(ADDRESS) {
        return (destination, Claim::Late);
    }
    let decision = room.map_or(header.staying(), Header::forwarded_to);
    if let Err(destination) = header.claim(&object.header, ADDRESS, decision, shared) {
        return (destination, Claim::Lost);
    }
    match room {
        Some(_) => assert_eq!(object.slots.get(), 0),
        None => object.slots.bump(),
    }
    (room.unwrap_or(ADDRESS), Claim::Won)
}

fn decide<const N: usize>(rooms: [Option<usize>; N]) {
    check_turns(None, one_wins(), move |first| {
        let object = Arc::new(Object::new());
        let results: [_; N] = race(first, &object, move |object, me| evacuate(object, rooms[me], true));

        let header = Header::load(&object.header);
        for (destination, _) in results {
            assert_eq!(header.destination(ADDRESS), Some(destination));
        }
        if header.destination(ADDRESS) == Some(ADDRESS) {
            assert_eq!(header.settled(), ORIGINAL);
        }
        results.map(|(_, claim)| claim)
    });
}

#[test]
fn two_copiers() {
    decide([Some(0x2000), Some(0x3000)]);
}

#[test]
fn a_copier_against_a_failed_copy() {
    decide([Some(0x2000), None]);
}

#[test]
fn two_failed_copies() {
    decide([None, None]);
}

#[test]
fn two_copiers_against_a_failed_copy() {
    decide([Some(0x2000), None, Some(0x3000)]);
}

/// There is room for one copy. So the workers race for that first, and the one that gets it may still lose.
#[test]
fn two_workers_race_for_the_last_room() {
    check(None, EITHER, || {
        // Both update one slot, as they do when two remembered sets name it.
        let shared = Arc::new((Heap::new(1), Object::new(), AtomicUsize::new(ADDRESS)));
        let update = |(heap, object, referrer): &(Heap, Object, AtomicUsize)| {
            if slot(referrer).load() == ADDRESS {
                let room = heap.old.reserve(&heap.memory, TENURE, REGION, REGION).map(|room| room.span.start);
                let (destination, claim) = evacuate(object, room.map(|room| room.0), true);
                room.filter(|_| claim == Claim::Won).inspect(|&copy| heap.contents(copy).bump());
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
        destination == ADDRESS
    });
}

/// Each worker enters the objects' region once for each. Whichever holds its bias claims with plain stores.
/// An outcome is how often each worker held it, and whether any lost an exchange.
fn race_under_a_bias<const N: usize>(
    preemptions: Option<usize>,
    objects: [&'static [usize]; N],
    expected: &[([usize; N], bool)],
) {
    check(preemptions, expected.to_vec(), move || {
        let region = Arc::new((Bias::default(), [Object::new(), Object::new()], Witness::default()));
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
                (index, result, held.then_some(worker))
            };
            objects[worker].iter().map(forward).collect::<Vec<_>>()
        };
        let others: Vec<_> = (1..N).map(|worker| spawn_with(&region, move |it| work(it, worker))).collect();
        let mut results = work(&region, 0);
        results.extend(others.into_iter().flat_map(|other| other.join().unwrap()));

        for &(index, (destination, _), _) in &results {
            let winners =
                results.iter().filter(|&&(other, (_, claim), _)| other == index && claim == Claim::Won);
            assert_eq!(winners.count(), 1);
            assert_eq!(Header::load(&region.1[index].header).destination(ADDRESS), Some(destination));
        }
        let holds = |worker| results.iter().filter(|&&(.., holder)| holder == Some(worker)).count();
        (std::array::from_fn(holds), results.iter().any(|&(_, (_, claim), _)| claim == Claim::Lost))
    });
}

#[test]
fn a_bias_is_taken_again_or_shared() {
    let expected =
        [([2, 0], false), ([0, 2], false), ([1, 0], false), ([0, 1], false), ([1, 0], true), ([0, 1], true)];
    race_under_a_bias(Some(3), [&[0, 1], &[1, 0]], &expected);
}

#[test]
fn a_third_worker_finds_a_bias_shared() {
    let expected = [([1, 0, 0], false), ([0, 1, 0], false), ([0, 0, 1], false), ([0, 1, 0], true)];
    race_under_a_bias(Some(2), [&[0], &[1], &[0]], &expected);
}

/// A scavenge of one object, in which the worker that copies it has just opened the region that it goes to.
struct Scavenge {
    heap: Heap,
    object: Object,
    bias: Bias,
    /// An old slot that is on the lists of two workers.
    referrer: AtomicUsize,
}

impl Scavenge {
    fn new() -> Arc<Self> {
        let heap = Heap::new(1);
        heap.old.open_survivor_space(1);
        let referrer = AtomicUsize::new(ADDRESS);
        Arc::new(Self { heap, object: Object::new(), bias: Bias::default(), referrer })
    }

    /// Only the model's own thread takes room, since the lock on it would order the tables for any other.
    fn copy(&self, shared: bool) -> Claim {
        let Self { heap, object, .. } = self;
        let room = heap.old.reserve(&heap.memory, SURVIVOR, REGION, REGION).unwrap().span.start;
        // Plain memory stands for every table: if this write is ordered, so is each that came before it.
        heap.contents(room).bump();
        evacuate(object, Some(room.0), shared).1
    }

    /// Looks a destination up, as a copier does to learn whether an old slot stays on the log. Returns whether
    /// it is the copy.
    fn look_up(&self, destination: usize) -> bool {
        let moved = destination != ADDRESS;
        if moved {
            let state = self.heap.memory.regions.state_at(Address(destination));
            assert!(state.stays_young(), "a survivor's region has {state:?}");
            assert_eq!(self.heap.contents(Address(destination)).get(), 1);
        }
        moved
    }

    /// Loads the header and claims nothing.
    fn peek(&self) -> usize {
        Header::load(&self.object.header).destination(ADDRESS).unwrap_or(ADDRESS)
    }
}

#[test]
fn tables_are_seen_by_the_loser_of_the_exchange() {
    check(None, [Claim::Won, Claim::Lost], || {
        let scavenge = Scavenge::new();
        // It has loaded the header already, so only its exchange can order it.
        let other = spawn_with(&scavenge, |scavenge| {
            match ORIGINAL.claim(&scavenge.object.header, ADDRESS, ORIGINAL.staying(), true) {
                Ok(()) => Claim::Won,
                Err(destination) => {
                    assert!(scavenge.look_up(destination));
                    Claim::Lost
                }
            }
        });
        let (mine, others) = (scavenge.copy(true), other.join().unwrap());
        assert_ne!(mine == Claim::Won, others == Claim::Won);
        others
    });
}

#[test]
fn tables_are_seen_by_a_worker_that_loads_a_forwarded_header() {
    check(None, EITHER, || {
        let scavenge = Scavenge::new();
        let other = spawn_with(&scavenge, |scavenge| scavenge.look_up(scavenge.peek()));
        assert_eq!(scavenge.copy(true), Claim::Won);
        other.join().unwrap()
    });
}

/// A copier looks at the next header before it enters that region, so the bias does not order that load.
#[test]
fn tables_are_seen_from_outside_a_bias() {
    check(None, EITHER, || {
        let scavenge = Scavenge::new();
        let other = spawn_with(&scavenge, |scavenge| scavenge.look_up(scavenge.peek()));
        assert!(scavenge.bias.enter(0));
        assert_eq!(scavenge.copy(false), Claim::Won);
        scavenge.bias.leave(0);
        other.join().unwrap()
    });
}

/// The third worker never touches the header: the second has redirected the slot, to a copy that it did not make.
#[test]
fn tables_are_seen_through_a_redirected_slot() {
    let expected = [
        (Claim::Won, false),
        (Claim::Lost, false),
        (Claim::Lost, true),
        (Claim::Late, false),
        (Claim::Late, true),
    ];
    check(None, expected, || {
        let scavenge = Scavenge::new();
        let second = spawn_with(&scavenge, |scavenge| {
            let (destination, claim) = evacuate(&scavenge.object, None, true);
            // SAFETY: nothing follows the reference.
            slot(&scavenge.referrer).redirect(ADDRESS, unsafe { ObjectRef::at(Address(destination)) });
            claim
        });
        let third = spawn_with(&scavenge, |scavenge| scavenge.look_up(slot(&scavenge.referrer).load()));
        scavenge.copy(true);
        (second.join().unwrap(), third.join().unwrap())
    });
}
