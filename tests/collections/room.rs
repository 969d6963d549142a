//! Out of memory means that live data fills the heap.

use std::collections::VecDeque;
use std::sync::Barrier;
use std::thread;

use coppice_gc::AllocError::{self, OutOfMemory, TooLarge};
use coppice_gc::CollectionKind::{Full, Mark, Scavenge};
use coppice_gc::raw::{Scanning, TypeDescriptor};
use coppice_gc::{Config, Field, Gc, Heap, Mutator};

use crate::common::*;

const LIMIT: usize = 8 * MIB;

fn small_heap() -> Config {
    defaults().max_heap(LIMIT).verify(false)
}

fn address<T: ?Sized>(object: Gc<'_, T>) -> usize {
    Gc::to_raw(object).to_word()
}

/// Four times as many as the heap has regions, each after a region's worth of garbage.
const HELD: usize = 4 * LIMIT / REGION;

#[test]
fn pins_take_little_more_than_their_own_bytes() {
    each_config(small_heap(), |config, _| {
        with_heap(config, |heap, m| {
            let mut pins = VecDeque::new();
            for number in 0..2 * HELD {
                let pin = m.retry(|m| Ok(m.pin(m.alloc_filled(30, number)?))).unwrap();
                pins.push_back((number, pin.as_ptr(), pin));
                if pins.len() > HELD {
                    pins.pop_front();
                }
                churn(m, REGION);
            }
            assert!(pins.iter().all(|(number, at, pin)| pin.as_ptr() == *at && **pin == [*number; 30]));
            drop(pins);
            m.collect(Full);
            assert_eq!(heap.stats().used, 0);
        });
    });
}

#[test]
fn so_do_the_objects_of_conservative_roots() {
    let mut words = vec![0; HELD];
    let words = std::ptr::from_mut(words.as_mut_slice());
    with_heap(small_heap(), |_, m| {
        // SAFETY: the words outlast the heap, and each keeps its object valid and in place.
        unsafe {
            let range = m.as_raw().attach_range(words, Scanning::Conservative);
            for number in 0..HELD {
                (*words)[number] = m.retry(|m| m.alloc(number).map(address)).unwrap() + 8;
                churn(m, REGION);
            }
            assert!((0..HELD).all(|number| ((*words)[number] as *const usize).read() == number));
            range.detach(m.as_raw());
        }
    });
}

#[test]
fn the_nursery_allocates_between_its_pins() {
    with_heap(serial(), |heap, m| {
        let mut pins = Vec::new();
        for number in 0..100_u64 {
            pins.push(m.pin(m.alloc(number).unwrap()));
            m.collect(Scavenge);
        }
        assert_eq!(heap.stats().used, REGION);
    });
}

#[test]
fn objects_are_born_in_the_holes_of_old_space_when_no_region_is_free() {
    with_heap(serial().max_heap(4 * MIB), |heap, m| {
        let mut pins = Vec::new();
        while let Ok(array) = m.alloc_filled(REGION / 8 - 16, 0_u8) {
            pins.extend((address(array) % REGION == 0).then(|| m.pin(array)));
        }
        m.collect(Full);
        assert_eq!(heap.stats().used, 4 * MIB);
        let (list, large) = (List::young(m, 100_000), m.root(m.alloc_filled(REGION * 3 / 4, 7_u8).unwrap()));
        let unmovable = m.root(m.alloc_unmovable(5_u64).unwrap());
        let places = |m: &Mutator| (address(large.get(m)), address(unmovable.get(m)));
        let before = places(m);
        drop(pins);
        for kind in KINDS {
            m.collect(kind);
            list.check(m);
            assert!(
                places(m) == before && *unmovable.get(m) == 5 && large.get(m).iter().all(|&byte| byte == 7)
            );
        }
    });
}

#[test]
fn a_full_collection_slides_objects_around_a_pin() {
    with_heap(serial(), |heap, m| {
        let mut table = Table::old(m, 2048, 512);
        let pins = Vec::from_iter((0..2048).step_by(32).map(|index| m.pin(table.get(m, index).unwrap())));
        table.retain(m, |index| index % 2 == 0);
        m.collect(Full);
        // The survivors fill the lower half, between its pins. The upper half has only its pins.
        let mut in_regions = std::collections::HashMap::<_, usize>::new();
        (0..2048)
            .filter_map(|index| table.get(m, index))
            .for_each(|it| *in_regions.entry(address(it) / REGION).or_default() += 1);
        assert!(in_regions.values().filter(|&&count| count <= 2).count() >= 15, "{in_regions:?}");
        assert!(
            pins.iter()
                .zip((0..).step_by(32))
                .all(|(pin, index)| pin.as_ptr() == table.get(m, index).unwrap().as_ptr())
        );
        assert!(heap.stats().free_list_bytes > 400 * KIB);
        table.check(m);
    });
}

/// Keeps objects of the sizes given until memory runs out, then replaces some. Returns their share of the limit.
fn share_filled(config: Config, mut size: impl FnMut() -> usize, unmovable: bool) -> f64 {
    with_heap(config, |heap, m| {
        let (mut held, mut bytes) = (Vec::new(), 0);
        let make = |m: &mut Mutator, len: usize, number: usize| {
            let array = m.retry(|m| {
                let array = if unmovable {
                    m.alloc_unmovable_array(len)
                } else {
                    m.alloc_array::<Field<usize>>(len)
                }?;
                array[len - 1].set(m, Some(m.alloc(number)?));
                Ok(m.root(array))
            });
            m.safepoint();
            array
        };
        while let Ok(array) = make(m, size() / 8 - 2, held.len()) {
            bytes += 8 * array.get(m).len();
            held.push(array);
        }
        let share = bytes as f64 / heap.stats().limit as f64;
        held.truncate(held.len() * 3 / 4);
        for number in (0..held.len()).step_by(3) {
            let len = held[number].get(m).len();
            held[number] = make(m, len, number).unwrap();
        }
        m.collect(Full);
        let last = |number: usize| *held[number].get(m).last().unwrap().get(m).unwrap();
        assert!((0..held.len()).all(|number| last(number) == number));
        share
    })
}

#[test]
fn objects_of_any_size_fill_the_heap() {
    // Each is just over a size that would waste nothing.
    let parts =
        [(1, 15), (1, 8), (1, 4), (1, 3), (1, 2), (1, 1), (2, 1), (5, 1), (LIMIT / 16 / REGION - 1, 1)];
    for size in parts.map(|(times, over)| REGION * times / over / 8 * 8 + 8) {
        for unmovable in [false, true] {
            let share = share_filled(small_heap(), || size, unmovable);
            assert!(share >= 0.85, "{size} bytes, unmovable {unmovable}: {share}");
        }
    }
}

#[test]
fn so_does_a_mix_of_sizes() {
    each_config(small_heap().verify(!SANITIZED), |config, seed| {
        let (mut rng, most) =
            (fastrand::Rng::with_seed(seed), [REGION / 2, REGION, 4 * REGION, LIMIT / 16][seed as usize % 4]);
        let share = share_filled(config.max_heap(4 * MIB), || rng.usize(most / 8..most / 2) / 8 * 8, false);
        assert!(share >= 0.85, "up to {most} bytes: {share}");
    });
}

#[test]
fn packed_large_objects_never_move_and_are_found_by_any_word() {
    let mut word = [0];
    let word = std::ptr::from_mut(word.as_mut_slice());
    with_heap(serial().max_heap(LIMIT), |heap, m| {
        let mut table = Table::old(m, 60, 2 * REGION + 8);
        assert!(heap.stats().used < 60 * 5 * REGION / 2, "most are packed");
        let places = Vec::from_iter((0..60).map(|index| address(table.get(m, index).unwrap())));
        let weak = m.weak_root(table.get(m, 58).unwrap());
        // SAFETY: the word outlasts the heap.
        let _range = unsafe {
            (*word)[0] = places[58] + 2 * REGION;
            m.as_raw().attach_range(word, Scanning::Conservative)
        };
        table.retain(m, |index| index % 2 == 1);
        for kind in KINDS {
            m.collect(kind);
            assert!((1..60).step_by(2).all(|index| address(table.get(m, index).unwrap()) == places[index]));
            assert!(weak.get(m).unwrap().iter().all(|&word| word == 58));
        }
        table.check(m);
    });
}

#[test]
fn a_conservative_word_keeps_a_young_large_array_by_its_last_region() {
    with_heap(serial(), |heap, m| {
        let words = heap.as_raw().define(TypeDescriptor::record("Words", 8).unwrap().conservative());
        // SAFETY: the heap defined the type, and the pin keeps its object valid.
        let (holder, array) = unsafe {
            let holder = m.as_raw_mut().alloc(words, 0).unwrap();
            let array = m.alloc_array::<Field<u64>>(3 * REGION / 8).unwrap();
            m.as_raw().write_word(holder.slot(8), address(array) + 2 * REGION);
            (m.as_raw().pin(holder), m.weak_root(array))
        };
        (0..3).for_each(|_| m.collect(Scavenge));
        assert!(array.get(m).is_some());
        drop(holder);
    });
}

#[test]
fn unmovable_objects_lie_end_to_end_across_pauses() {
    with_heap(serial(), |heap, m| {
        let mut held = Vec::new();
        for number in 0..4000_u64 {
            held.push(m.root(m.alloc_unmovable(number).unwrap()));
            if number % 100 == 0 {
                m.collect(Scavenge);
            }
        }
        assert_eq!(heap.stats().used, 2 * REGION);
        // Each hole is one object.
        held.retain(|root| *root.get(m) % 2 == 0);
        m.collect(Mark);
        (0..2000_u64).for_each(|number| held.push(m.root(m.alloc_unmovable(2 * number).unwrap())));
        m.collect(Mark);
        assert!(heap.stats().used == 2 * REGION && held.iter().all(|root| *root.get(m) % 2 == 0));
    });
}

#[test]
fn threads_that_want_the_same_room_take_turns() {
    const SIZE: usize = 9 * MIB;
    let _watchdog = watchdog();
    for reserve in [true, false] {
        let (heap, start) = (Heap::new(small_heap().max_heap(24 * MIB)).unwrap(), Barrier::new(6));
        let once = |m: &mut Mutator| {
            if reserve {
                m.reserve(SIZE)?;
            }
            m.retry(|m| m.alloc_array::<u8>(SIZE).map(drop))
        };
        let work = || {
            start.wait();
            heap.enter(|m| {
                (0..if SANITIZED { 3 } else { 20 }).for_each(|_| (once(m).unwrap(), m.safepoint()).0)
            });
        };
        thread::scope(|threads| (0..6).for_each(|_| _ = threads.spawn(work)));
    }
}

#[test]
fn a_step_that_cannot_fit_fails_whatever_it_leaves_unused() {
    for len in [REGION / 3 + 8, REGION / 5, 1001, 3 * REGION / 2] {
        with_heap(small_heap(), |_, m| {
            let mut attempts = 0;
            let failed = m.retry(|m| {
                attempts += 1;
                assert!(attempts <= 3, "objects of {len} bytes");
                (0..).try_for_each(|_| m.alloc_filled(len, 0_u8).map(drop))
            });
            assert_eq!(failed, Err(OutOfMemory));
        });
    }
}

#[test]
fn a_hole_serves_a_reservation_of_any_size() {
    with_heap(small_heap(), |_, m| {
        let pins = Vec::from_iter((0..HELD).map(|_| {
            churn(m, REGION);
            m.retry(|m| Ok(m.pin(m.alloc_filled(30, 0_usize)?))).unwrap()
        }));
        for bytes in [1001, 1008, 129, REGION / 2 + 3] {
            assert_eq!(m.reserve(bytes), Ok(()));
            assert_eq!(m.alloc_filled(bytes, 7_u8).unwrap().len(), bytes);
        }
        drop(pins);
    });
}

#[test]
fn an_error_says_what_filled_the_heap() {
    with_heap(serial().max_heap(4 * MIB), |_, m| {
        let says = |error: AllocError, text: &str| assert!(error.to_string().contains(text), "{error}");
        let step = m.retry(|m| (0..).try_for_each(|_| m.alloc_filled(1008, 0_u8).map(drop))).unwrap_err();
        says(step, "one step allocates more than the heap has free");
        let figures = step.figures().unwrap();
        assert_eq!((step, figures.requested, figures.live, figures.limit), (OutOfMemory, 1024, 0, 4 * MIB));
        assert!(figures.allocated >= 3 * MIB);

        let table = Table::old(m, 6000, 512);
        let live = m.reserve(2 * MIB - 16).unwrap_err();
        says(
            live,
            &format!("live objects fill the heap; {} bytes requested, {} alive", 2 * MIB, 6000 * 520 + 16),
        );

        let pins = Vec::from_iter((0..6000).step_by(60).map(|index| m.pin(table.get(m, index).unwrap())));
        drop(table);
        says(m.reserve(2 * MIB).unwrap_err(), "in pieces around objects that cannot move");
        drop(pins);

        says(m.alloc_array::<u8>(5 * MIB - 16).unwrap_err(), &format!("{} bytes requested", 5 * MIB));
        assert_eq!(
            (m.alloc_array::<u64>(usize::MAX).unwrap_err().figures(), OutOfMemory.figures()),
            (None, None)
        );
        assert_eq!(thread::spawn(|| TooLarge.figures()).join().unwrap(), None);
    });
}
