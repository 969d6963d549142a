//! A pause reads the roots that have changed, and a mark loses none that change under it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::raw::{PartedRootSource, Scanning, Slot, Tracer};
use coppice_gc::{Field, Gc, GcVec, Heap, Mutator, RootStack, Value, ValueStack};

use crate::common::*;

/// Slots in a part.
const PART: usize = 256;

fn filled(m: &mut Mutator, len: usize) -> RootStack<usize> {
    let mut stack = RootStack::new(m);
    for number in 0..len {
        stack.push(m, m.alloc(number).unwrap());
        m.safepoint();
    }
    stack
}

fn counts_up(m: &Mutator, stack: &RootStack<usize>) -> bool {
    stack.as_slice(m).iter().enumerate().all(|(index, number)| **number == index)
}

/// Makes everything old, and lets the parts that changed go quiet.
fn settle(m: &mut Mutator) {
    [Full, Scavenge].into_iter().for_each(|kind| m.collect(kind));
}

fn roots_read(heap: &Heap, m: &mut Mutator) -> usize {
    m.collect(Scavenge);
    last(heap).roots
}

#[test]
fn a_pause_reads_only_the_parts_of_a_stack_that_changed() {
    with_heap(serial().tenure_age(0), |heap, m| {
        let mut stack = filled(m, 100 * PART);
        settle(m);
        assert_eq!(roots_read(heap, m), 0);
        for index in [0, 100 * PART - 1] {
            stack.set(m, index, m.alloc(index).unwrap());
        }
        assert_eq!([(); 3].map(|()| roots_read(heap, m)), [2 * PART, 2 * PART, 0]);
        stack.slice_mut(m, PART - 1..=PART)[1] = m.alloc(PART).unwrap();
        assert_eq!(roots_read(heap, m), 2 * PART);
        stack.as_mut_slice(m)[7] = m.alloc(7_usize).unwrap();
        assert_eq!(roots_read(heap, m), 100 * PART);
        assert!(counts_up(m, &stack));
    });
}

#[test]
fn no_pause_of_a_cycle_reads_the_suspended_stacks() {
    with_heap(serial().tenure_age(0), |heap, m| {
        let mut stacks = Vec::from_iter((0..4000).map(|_| filled(m, 8)));
        settle(m);
        let mut index = 0..;
        stacks.retain(|_| index.next().unwrap() % 4 == 0);
        let (pauses, before) = (Pauses::of(heap), heap.stats().live);
        m.collect(Mark);
        assert_eq!(
            (pauses.take().iter().map(|it| it.roots).sum::<usize>(), heap.stats().live),
            (0, before / 4)
        );
        m.collect(Partial);
        assert!(last(heap).old_regions > 0 && (1..=8000).contains(&last(heap).roots), "{:?}", last(heap));
        assert!(stacks.iter().all(|stack| counts_up(m, stack)));
    });
}

/// `take` gets an object that only `root` holds, and removes that root, before the mark has read any.
fn is_kept_by_the_snapshot<R>(
    root: impl FnOnce(&Mutator, Gc<'_, usize>) -> R,
    take: impl for<'m> FnOnce(&'m Mutator, R) -> Gc<'m, usize>,
) {
    with_heap(serial(), |_, m| {
        let object = m.alloc(41_usize).unwrap();
        let (weak, held) = (m.weak_root(object), root(m, object));
        settle(m);
        m.start_mark();
        // What is made during a mark is never scanned by it.
        let object = take(m, held);
        let holder = m.root(m.alloc_array_from_fn(1, |_| Ok(Some(object))).unwrap());
        m.collect(Scavenge);
        finish_cycle(m);
        assert!(!weak.is_cleared());
        assert_eq!(holder.get(m)[0].get(m).as_deref(), Some(&41));
        drop(holder);
        m.collect(Mark);
        assert!(weak.is_cleared());
    });
}

#[test]
fn a_mark_keeps_what_a_root_held_as_it_began() {
    let stack = |m: &Mutator, object: Gc<'_, usize>| {
        let mut stack = RootStack::new(m);
        stack.push(m, object);
        stack
    };
    is_kept_by_the_snapshot(stack, |m, mut stack| stack.pop(m).unwrap());
    is_kept_by_the_snapshot(stack, |m, stack| stack.get(m, 0).unwrap());
    is_kept_by_the_snapshot(stack, |m, stack| {
        let object = stack.get(m, 0).unwrap();
        drop(stack);
        // Making stacks finds the dead one.
        (0..4).for_each(|_| drop(RootStack::<usize>::new(m)));
        object
    });
    is_kept_by_the_snapshot(|m, object| m.pin(object), |m, pin| coppice_gc::Pinned::get(&pin, m));
    for scanning in [Scanning::Precise, Scanning::Conservative] {
        // SAFETY: the word is a valid reference, and is freed after it is detached.
        unsafe {
            is_kept_by_the_snapshot(
                |m, object| {
                    let word = Box::into_raw(Box::<[usize]>::from([Gc::to_raw(object).to_word()]));
                    (m.as_raw().attach_tracked_range(word, scanning), word)
                },
                |m, (range, word)| {
                    range.detach(m.as_raw());
                    Gc::from_raw(coppice_gc::raw::ObjectRef::from_word(Box::from_raw(word)[0]).unwrap())
                },
            );
        }
    }
}

#[test]
fn a_mark_reads_no_pin_in_a_pause_and_frees_what_was_unpinned_before_it() {
    with_heap(serial(), |heap, m| {
        let mut pins = Vec::from_iter((0..10_000_usize).map(|number| m.pin(m.alloc(number).unwrap())));
        settle(m);
        pins.truncate(1000);
        let pauses = Pauses::of(heap);
        m.collect(Mark);
        m.collect(Partial);
        assert_eq!((pauses.take().iter().map(|it| it.roots).sum::<usize>(), heap.stats().live), (0, 16_000));
    });
}

#[test]
fn new_roots_bring_on_a_scavenge_and_dead_ones_do_not_pile_up() {
    with_heap(config().verify(false).nursery(8 * MIB), |heap, m| {
        let (pauses, mut rng) = (Pauses::of(heap), fastrand::Rng::with_seed(1));
        let mut roots = Vec::from_iter((0..50_000_usize).map(|_| None));
        for number in 0..400_000_usize {
            roots[rng.usize(..50_000)] = Some(m.root(m.alloc(number).unwrap()));
            m.safepoint();
        }
        let scavenges = pauses.take().into_iter().filter(|it| it.kind == Scavenge);
        assert!(scavenges.map(|it| it.roots).max().unwrap() <= 80_000);
        let bytes = heap.stats().side_memory.roots;
        assert!((40 * 40_000..=56 * 110_000).contains(&bytes), "{bytes}");
    });
}

/// Each part is one word.
struct Words(Vec<AtomicUsize>, AtomicUsize);

// SAFETY: the tests store only references, from inside the heap, and announce each.
unsafe impl PartedRootSource for Words {
    fn trace_part(&self, part: usize, tracer: &mut Tracer<'_>) {
        self.1.fetch_add(1, Relaxed);
        // SAFETY: as above.
        tracer.visit(unsafe { Slot::from_ptr(self.0[part].as_ptr().cast()) });
    }
}

#[test]
fn a_parted_source_is_asked_only_for_what_changed_or_must_move() {
    with_heap(serial().verify(false).tenure_age(0), |heap, m| {
        let source = Arc::new(Words((0..2048).map(|_| 0.into()).collect(), 0.into()));
        let (parts, mut table) =
            (m.as_raw().add_parted_root_source(source.clone()), Table::old(m, 2048, 512));
        let word = |m: &Mutator, table: &Table, index| Gc::to_raw(table.get(m, index).unwrap()).to_word();
        for index in (0..2048).step_by(4) {
            source.0[index].store(word(m, &table, index), Relaxed);
            parts.changed(m.as_raw(), index..index + 1);
        }
        settle(m);
        table.retain(m, |index| index % 4 == 0);
        source.1.store(0, Relaxed);
        m.collect(Mark);
        assert_eq!(source.1.load(Relaxed), 0);
        let before = word(m, &table, 1024);
        m.collect(Partial);
        assert!(word(m, &table, 1024) != before && last(heap).old_regions > 0);
        assert!((0..2048).step_by(4).all(|index| source.0[index].load(Relaxed) == word(m, &table, index)));
        drop(table);
        m.collect(Mark);
        assert_eq!(heap.stats().live, 512 * 512);
        parts.remove(m.as_raw());
        m.collect(Mark);
        assert_eq!((heap.stats().live, Arc::strong_count(&source)), (0, 1));
    });
}

#[test]
fn the_verifier_finds_a_change_that_was_not_announced() {
    let output = in_subprocess("parts::the_verifier_finds_a_change_that_was_not_announced", || {
        with_heap(serial().verify(true), |_, m| {
            let words = std::ptr::from_mut(Vec::leak(vec![0; 3 * PART]));
            // SAFETY: it is not, on purpose, and the process ends before any harm is done.
            unsafe {
                let _range = m.as_raw().attach_tracked_range(words, Scanning::Precise);
                (*words)[2 * PART] = Gc::to_raw(m.alloc(1_u64).unwrap()).to_word();
            }
            m.collect(Scavenge);
        });
    });
    let Some(output) = output else { return };
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && text.contains("part 2 of a tracked range"), "{text}");
}

#[test]
fn ranges_are_detached_in_any_order() {
    with_heap(serial(), |heap, m| {
        let mut words =
            Vec::from_iter((0..500_usize).map(|number| Gc::to_raw(m.alloc(number).unwrap()).to_word()));
        // SAFETY: each word is a valid reference, and outlasts its range.
        let attach = |word: &mut [usize]| unsafe { m.as_raw().attach_range(word, Scanning::Precise) };
        let mut ranges = Vec::from_iter(words.chunks_mut(1).map(attach));
        fastrand::Rng::with_seed(1).shuffle(&mut ranges);
        while let Some(range) = ranges.pop() {
            range.detach(m.as_raw());
            if ranges.len() % 50 == 0 {
                m.collect(Full);
                assert_eq!(heap.stats().live, 16 * ranges.len());
            }
        }
    });
}

#[test]
fn a_pause_reads_the_outer_frames_of_a_blocked_thread() {
    #[inline(never)]
    fn deep(m: &mut Mutator, heap: &Heap) {
        let frame = std::hint::black_box([0_u8; 64 * KIB]);
        m.blocking(|| {
            std::thread::scope(|threads| _ = threads.spawn(|| KINDS.map(|kind| heap.collect(kind))))
        });
        std::hint::black_box(&frame);
    }
    #[inline(never)]
    fn hidden(m: &Mutator, place: &mut usize) -> coppice_gc::WeakRoot<u64> {
        let object = m.alloc(9_u64).unwrap();
        *place = Gc::to_raw(object).to_word();
        m.weak_root(object)
    }
    with_heap(serial(), |heap, m| {
        // SAFETY: the body stays on this stack.
        unsafe {
            m.as_raw_mut().with_native_stack(|raw| {
                let (m, mut place) = (Mutator::from_raw(raw), 0);
                let weak = hidden(m, std::hint::black_box(&mut place));
                deep(m, heap);
                assert_eq!(
                    weak.get(m).map(|it| Gc::to_raw(it).to_word()),
                    Some(*std::hint::black_box(&mut place))
                );
            });
        }
    });
}

#[test]
fn growing_a_value_stack_changes_nothing_and_shrinking_lets_go() {
    with_heap(serial().tenure_age(0), |heap, m| {
        let mut stack: ValueStack = ValueStack::new(m);
        stack.resize(m, 50 * PART);
        assert_eq!(roots_read(heap, m), 0);
        stack.set(m, 40 * PART, Value::from(m.alloc(1_u64).unwrap()));
        settle(m);
        stack.resize(m, PART);
        m.collect(Mark);
        assert_eq!(heap.stats().live, 0);
    });
}

#[test]
fn long_operations_pass_safepoints() {
    const LEN: usize = 100_000;
    with_heap(serial().verify(false).stress(1), |heap, m| {
        let pauses = |heap: &Heap| heap.stats().pauses.count();
        let (array, before) = (m.root(m.alloc_array::<Field<usize>>(LEN).unwrap()), pauses(heap));
        let number = |m: &Mutator, index: usize| array.get(m)[index].get(m).map(|it| *it);
        m.in_steps(0..LEN, |m, part| part.for_each(|index| array.get(m)[index].set(m, m.alloc(index).ok())));
        m.in_steps_rev(0..LEN - 1, |m, part| {
            Field::copy(m, &array.get(m)[part.clone()], &array.get(m)[part.start + 1..=part.end]);
        });
        assert!(pauses(heap) >= before + 14 && (1..LEN).all(|index| number(m, index) == Some(index - 1)));

        let (object, before) = (Gc::to_raw(array.get(m)), pauses(heap));
        // SAFETY: these are slots of the array, which is large and so stays where it is.
        unsafe {
            m.as_raw_mut().copy_in_steps((object, 16), (object, 24), LEN - 1);
            m.as_raw_mut().copy_in_steps((object, 32), (object, 16), LEN - 2);
            assert!((0..LEN - 2).all(|index| number(m, index) == Some(index)));
            let young = Gc::to_raw(m.alloc(7_usize).unwrap()).to_word();
            m.as_raw_mut().fill_in_steps(object, 24, LEN - 1, young);
        }
        assert!(
            pauses(heap) >= before + 21 && (0..LEN).all(|index| number(m, index) == Some(7 * index.min(1)))
        );
    });
}

#[test]
fn reserving_keeps_what_another_thread_does_to_the_vector_meanwhile() {
    const LEN: usize = 40_000;
    for replaces in [false, true] {
        with_heap(serial().verify(false).stress(1), |heap, m| {
            let vector = m.root(GcVec::with_capacity(m, LEN + 100).unwrap());
            (0..LEN).for_each(|number| vector.get(m).push(m, m.alloc(number).unwrap()).unwrap());
            // A listener runs at each safepoint of the copy, as another thread could.
            let (shared, inner, calls) = (vector.clone(), heap.clone(), Arc::new(AtomicUsize::new(0)));
            let (counted, busy) = (Arc::clone(&calls), std::sync::Mutex::new(()));
            let other = Arc::new(std::sync::Mutex::new(Some(inner)));
            let heard = Arc::clone(&other);
            heap.on_collection(move |_| {
                let (Ok(_busy), Some(heap)) = (busy.try_lock(), heard.lock().unwrap().clone()) else {
                    return;
                };
                heap.enter(|m| {
                    let (vector, call) = (shared.get(m), counted.fetch_add(1, Relaxed) + 1);
                    vector.push(m, m.alloc(vector.len()).unwrap()).unwrap();
                    replaces.then(|| vector.replace(m, 0, m.alloc(call).unwrap()));
                });
            });
            m.scope(|m, scope| GcVec::reserve(m, scope.root(vector.get(m)), 10 * LEN)).unwrap();
            other.lock().unwrap().take();
            let (calls, items) = (calls.load(Relaxed), Vec::from_iter(vector.get(m).iter(m).map(|it| *it)));
            assert!(calls >= 3 && items[0] == if replaces { calls } else { 0 });
            assert!(items[1..].iter().copied().eq(1..LEN + calls));
            let (allocated, item) = (heap.stats().allocated, vector.get(m).get(m, 0).unwrap());
            (0..9 * LEN).for_each(|_| vector.get(m).push(m, item).unwrap());
            assert_eq!(heap.stats().allocated, allocated);
        });
    }
}
