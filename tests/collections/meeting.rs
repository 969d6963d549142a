//! Where two mechanisms meet, and an object or the pause target could be lost between them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::raw::Scanning;
use coppice_gc::{Config, Ephemeron, Field, Gc, Heap, InternTable, Mutator, Weak, WeakMap};

use crate::common::*;
use crate::threads::on_threads;

const SHORTEST: Duration = Duration::from_micros(100);

/// With no background thread, a mark stays where the test leaves it.
fn each_incremental(base: Config, test: impl Fn(&Heap, &mut Mutator)) {
    for (promote, threads) in [(false, 1), (false, 8), (true, 1), (true, 8)] {
        with_heap(base.clone().concurrent(false).promote_in_place(promote).threads(threads), &test);
    }
}

#[test]
fn two_threads_race_on_a_slots_first_store() {
    each_incremental(unhurried(), |heap, m| {
        let table = Table::old(m, 20_000, 24);
        m.start_mark();
        let (start, taken) = (Barrier::new(2), Mutex::new(Vec::new()));
        // These roots are newer than the snapshot, so only the barrier keeps their objects.
        let take_all = |m: &mut Mutator, _| {
            m.blocking(|| start.wait());
            let take = |(index, field): (usize, &Field<[u64]>)| {
                let item = field.get(m);
                field.set(m, None);
                item.map(|item| (index as u64, m.root(item)))
            };
            let mine: Vec<_> = table.items.get(m).iter().enumerate().filter_map(take).collect();
            taken.lock().unwrap().extend(mine);
        };
        m.blocking(|| on_threads(heap, 2, take_all));
        m.collect(Scavenge);
        assert!(heap.stats().marking && last(heap).scavenger.remembered_set_size == 20_000);
        finish_cycle(m);
        let taken = taken.into_inner().unwrap();
        assert!(taken.len() >= 20_000 && taken.iter().all(|(index, item)| *item.get(m) == [*index]));
    });
}

#[test]
fn a_young_survivor_holds_the_only_reference_to_an_old_object() {
    each_incremental(unhurried().tenure_age(14), |heap, m| {
        let old = List::young(m, 5000);
        m.collect(Full);
        let holder = m.root(m.alloc(CellInit { next: Some(old.head.get(m)), value: 0 }).unwrap());
        drop(old);
        m.collect(Scavenge);
        assert_eq!(last(heap).scavenger.flip_count, 1);
        m.start_mark();
        assert!(last(heap).started_mark && last(heap).scavenger.flip_count == 0);
        let newer = m.root(m.alloc(CellInit { next: holder.get(m).next.get(m), value: 0 }).unwrap());
        holder.get(m).next.set(m, None);
        finish_cycle(m);
        assert_eq!((heap.stats().marks, heap.stats().live as u64), (1, 5001 * CELL));
        List::check_from(m, newer.get(m).next.get(m), 5000);
    });
}

#[test]
fn a_region_promoted_untraced_has_edges_that_no_remembered_set_saw() {
    with_heap(serial().pause_target(SHORTEST), |heap, m| {
        let table = Table::sparse(m);
        let holder = m.root(m.alloc_array_from_fn(1024, |index| Ok(table.get(m, 4 * index))).unwrap());
        // Too much to copy in so short a pause.
        let ballast = List::young(m, 200_000);
        m.start_mark();
        assert!(last(heap).scavenger.promoted_in_place_bytes > ballast.len * CELL);
        let moved = evacuate_all(heap, m);
        assert!(moved >= 32, "{moved} regions");
        table.check(m);
        let same =
            |index: usize| Gc::ptr_eq(holder.get(m)[index].get(m).unwrap(), table.get(m, 4 * index).unwrap());
        assert!((0..1024).all(same));
    });
}

#[test]
fn an_array_born_old_has_edges_that_no_remembered_set_saw() {
    each_incremental(config().pause_target(SHORTEST), |heap, m| {
        let table = Table::sparse(m);
        // Too long to scan in so short a pause.
        let copy = m.root(m.alloc_array_from_fn(4 * 4096, |index| Ok(table.get(m, index / 4))).unwrap());
        m.collect(Scavenge);
        assert_eq!(last(heap).scavenger.retained_count + last(heap).scavenger.flip_count, 0);
        assert!(evacuate_all(heap, m) >= 32);
        table.check(m);
        let raw = |item: Option<Gc<'_, [u64]>>| item.map(Gc::to_raw);
        assert!((0..4 * 4096).all(|index| raw(copy.get(m)[index].get(m)) == raw(table.get(m, index / 4))));
    });
}

/// Returns how many old regions that took.
fn evacuate_all(heap: &Heap, m: &mut Mutator) -> usize {
    let partial = || {
        m.collect(Partial);
        Some(last(heap).old_regions).filter(|&regions| regions != 0)
    };
    std::iter::from_fn(partial).sum()
}

#[test]
fn a_remembered_slots_holder_has_died_or_moved() {
    // So short a pause takes a region or two, and later ones find the slots of those that have gone.
    each_incremental(config().pause_target(SHORTEST), |heap, m| {
        let mut rng = fastrand::Rng::with_seed(1);
        let all = m.root(m.alloc_array::<Field<[Field<coppice_gc::Untyped>]>>(4096).unwrap());
        all.get(m).iter().for_each(|field| field.set(m, m.alloc_array(30).ok()));
        m.collect(Full);
        let get = |m: &Mutator, index: usize| all.get(m)[index].get(m).map(Gc::to_raw);
        let targets: Vec<_> = (0..4096).map(|_| 8 * rng.usize(..512)).collect();
        for (field, &target) in all.get(m).iter().zip(&targets) {
            field.get(m).unwrap()[0].set(m, all.get(m)[target].get(m).map(Gc::erase));
        }
        let mut evacuated = 0;
        for marked in [4, 8] {
            let keep_every = |m: &Mutator, step| {
                (0..4096).filter(|index| index % step != 0).for_each(|index| all.get(m)[index].set(m, None));
            };
            keep_every(m, marked);
            m.collect(Mark);
            keep_every(m, 8);
            evacuated += evacuate_all(heap, m);
            for index in (0..4096).step_by(8) {
                let edge = all.get(m)[index].get(m).unwrap()[0].get(m);
                assert_eq!(edge.map(Gc::to_raw), get(m, targets[index]));
            }
        }
        assert!(evacuated >= 32 && heap.stats().partials > 4, "{evacuated} regions");
    });
}

#[test]
fn a_remembered_slot_has_become_data_that_looks_like_a_reference() {
    // So short a pause takes only a few regions, the sparsest first: the holder's early, and the target's last.
    with_heap(serial().pause_target(SHORTEST), |heap, m| {
        let holders = m.alloc_array_from_fn(256, |_| m.alloc_array::<Field<[u64]>>(62).map(Some));
        let holders = m.root(holders.unwrap());
        let mut targets = Table::old(m, 2048, 512);
        targets.retain(m, |index| index % 4 == 0 || (index.abs_diff(1024) < 64 && index % 8 == 1));
        (0..256).filter(|index| index % 8 != 0).for_each(|index| holders.get(m)[index].set(m, None));
        holders.get(m)[128].get(m).unwrap()[0].set(m, targets.get(m, 1024));
        let slot = |m: &Mutator| holders.get(m)[128].get(m).unwrap().as_ptr().cast::<u64>();
        let target = |m: &Mutator, targets: &Table| Gc::to_raw(targets.get(m, 1024).unwrap()).to_word();
        m.collect(Scavenge);
        m.collect(Mark);
        let (stale, address) = (slot(m), target(m, &targets));
        while slot(m) == stale {
            m.collect(Partial);
            assert_ne!(last(heap).old_regions, 0);
        }
        assert_eq!(target(m, &targets), address);

        // Large, so that they stay where the holder was.
        let data = [(); 32].map(|()| m.root(m.alloc_filled(REGION / 8 - 2, address as u64).unwrap()));
        assert!(data.iter().any(|data| data.get(m).as_ptr_range().contains(&stale)));
        evacuate_all(heap, m);
        assert_ne!(target(m, &targets), address);
        assert!(data.iter().all(|data| data.get(m).iter().all(|&word| word == address as u64)));
        targets.check(m);
    });
}

#[test]
fn a_partial_collection_runs_during_a_mark() {
    for steps in [0, 300, 3000] {
        each_incremental(unhurried(), |heap, m| {
            let mut graph = Graph::new(m, steps as u64);
            graph.mutate(m, 10_000);
            // It keeps the mark from ending early.
            let list = List::grown(m, 100_000);
            let table = Table::sparse(m);
            m.start_mark();
            graph.mutate_in_place(m, steps);
            m.collect(Partial);
            assert!(heap.stats().marking && last(heap).old_regions >= 60, "{:?}", last(heap));
            graph.mutate_in_place(m, steps);
            finish_cycle(m);
            assert_eq!(heap.stats().marks, 2);
            evacuate_all(heap, m);
            graph.check(m);
            table.check(m);
            list.check(m);
        });
    }
}

#[test]
fn a_weak_read_revives_a_white_object() {
    each_incremental(unhurried(), |heap, m| {
        let lists = [(); 8].map(|()| List::young(m, 100).head);
        let list = |index: usize| lists[index].get(m);
        let (weak, root) = (m.root(Weak::new(m, list(0)).unwrap()), m.weak_root(list(1)));
        let entry = m.root(Ephemeron::new(m, list(2), list(3)).unwrap());
        let map = m.root(WeakMap::new(m).unwrap());
        map.get(m).insert(m, list(4), list(5)).unwrap();
        m.register_synchronizer(list(6));
        assert!(m.monitor(list(6)).try_lock());
        let (unread, symbols) = (m.weak_root(list(7)), InternTable::new());
        let name = m.root(symbols.intern(m, "name").unwrap());
        m.collect(Full);
        drop((lists, name));
        m.start_mark();
        // These roots are newer than the snapshot, so only the reads keep their objects.
        let ((key, value), entry) = (map.get(m).entries(m)[0], entry.get(m));
        let read = [weak.get(m).get(m), root.get(m), entry.key(m), entry.value(m), Some(key), Some(value)];
        let read = read.map(|list| m.root(list.unwrap()));
        let lock = m.root(m.synchronizers()[0].downcast::<Cell>().unwrap());
        let name = m.root(symbols.get(m, "name").unwrap());
        finish_cycle(m);
        read.iter().chain([&lock]).for_each(|list| List::check_from(m, Some(list.get(m)), 100));
        assert!(&*name.get(m) == "name" && m.monitor(lock.get(m)).unlock().is_ok());
        assert!(unread.is_cleared() && !root.is_cleared() && heap.stats().marks == 1);
    });
}

#[test]
fn a_finalizable_object_leads_to_many_unmarked_objects() {
    for overtaken in [false, true] {
        with_heap(serial().pause_target(SHORTEST).manual_finalizers(), |heap, m| {
            let (list, (checked, report)) = (List::young(m, 300_000), std::sync::mpsc::channel());
            let weak = m.weak_root(list.head.get(m));
            m.add_finalizer(list.head.get(m), move |m, this| {
                List::check_from(m, Some(this.get(m)), 300_000);
                checked.send(()).unwrap();
            });
            m.collect(Full);
            drop(list);
            m.start_mark();
            while !weak.is_cleared() {
                step(m);
            }
            assert!(last(heap).overran && heap.stats().marking);
            m.collect(if overtaken { Full } else { Scavenge });
            finish_cycle(m);
            assert_eq!(
                (heap.stats().live as u64, heap.stats().references.unfinalized_enqueued),
                (300_000 * CELL, 1)
            );
            m.run_finalizers();
            assert_eq!(report.try_iter().count(), 1);
        });
    }
}

#[test]
fn a_conservative_word_hits_a_dead_object_whose_fields_dangle() {
    for (kind, swept) in KINDS.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        with_heap(serial(), |heap, m| {
            let table = Table::old(m, 4096, 512);
            let (dead, kept) = (List::young(m, 10_000), List::young(m, 1));
            m.collect(Full);
            let cells = std::iter::successors(Some(dead.head.get(m)), |cell| cell.next.get(m));
            let mut words: Vec<_> = cells.step_by(7).map(|cell| Gc::to_raw(cell).to_word() + 8).collect();
            drop(dead);
            m.start_mark();
            while heap.stats().marking {
                step(m);
            }
            if swept {
                finish_cycle(m);
            }
            let live = heap.stats().live;
            // SAFETY: the words outlive the attachment.
            let range = unsafe { m.as_raw().attach_range(&raw mut words[..], Scanning::Conservative) };
            m.collect(kind);
            range.detach(m.as_raw());
            assert_eq!(heap.stats().live, live);
            table.check(m);
            kept.check(m);
        });
    }
}

#[test]
fn a_late_log_entry_leads_to_many_unmarked_objects() {
    with_heap(serial().pause_target(SHORTEST), |heap, m| {
        let list = List::young(m, 300_000);
        m.collect(Full);
        let pauses = Pauses::of(heap);
        m.start_mark();
        // The entry stays in this thread's buffer until the closing pause takes it.
        let rest = m.root(list.head.get(m).next.get(m).unwrap());
        list.head.get(m).next.set(m, None);
        finish_cycle(m);
        let closings: Vec<_> =
            pauses.take().iter().filter(|it| it.kind == Mark).map(|it| it.overran).collect();
        assert_eq!(closings, [true, false]);
        assert_eq!((heap.stats().marks, heap.stats().live as u64), (1, list.len * CELL));
        List::check_from(m, Some(rest.get(m)), list.len - 1);
    });
}

#[test]
fn survival_jumps_while_the_nursery_is_large() {
    for promote in [false, true] {
        let adaptive =
            Config::default().ignore_env().verify(!SANITIZED).max_heap(128 * MIB).concurrent(false);
        with_heap(adaptive.promote_in_place(promote), |heap, m| {
            churn(m, 32 * MIB);
            let pauses = Pauses::of(heap);
            let list = List::grown(m, 600_000);
            for stats in pauses.take().iter().map(|pause| &pause.scavenger) {
                // The nursery's cap, and a survivor space as large.
                assert!(stats.flip_bytes + stats.tenure_aggregate_bytes <= 8 * MIB as u64, "{stats:?}");
            }
            assert_eq!(heap.stats().scavenger.promoted_in_place_bytes > 0, promote);
            list.check(m);
        });
    }
}

#[test]
fn promotion_in_place_leaves_out_what_the_probe_found_dead() {
    for marking in [false, true] {
        // Until it has measured anything, the policy probes a nursery of this size, and has time to finish.
        with_heap(serial().nursery(8 * MIB).pause_target(Duration::from_millis(20)), |heap, m| {
            if marking {
                m.start_mark();
            }
            let garbage = |m: &Mutator| (0..16).for_each(|_| _ = m.alloc_filled(REGION / 4, 0_u8).unwrap());
            garbage(m);
            let freed = m.alloc(CellInit { next: None, value: 0 }).unwrap();
            garbage(m);
            let owned = Arc::new(());
            m.alloc(Arc::clone(&owned)).unwrap();
            garbage(m);
            // Dead, beside the living, and referring to a region that is about to be freed.
            m.alloc(CellInit { next: Some(freed), value: 1 }).unwrap();
            let list = List::young(m, 100);
            // Each runs over from one word of the mark map into the next.
            let buffer = |index: usize| m.root(m.alloc_filled(1000, index as u8).unwrap());
            let buffers: Vec<_> = (0..7 * KIB).map(buffer).collect();
            m.safepoint();

            let pause = last(heap);
            assert_eq!(pause.scavenger.promoted_in_place_bytes, pause.used_after as u64);
            assert!(pause.used_after <= pause.used_before - 8 * REGION, "{pause:?}");
            for kind in KINDS {
                m.collect(kind);
                list.check(m);
                assert!(
                    buffers.iter().enumerate().all(|(index, buffer)| *buffer.get(m) == [index as u8; 1000])
                );
            }
            m.run_finalizers();
            assert_eq!(Arc::strong_count(&owned), 1);
        });
    }
}

#[test]
fn a_promoted_region_is_scanned_only_when_a_partial_collection_needs_that() {
    let config = serial().pause_target(SHORTEST).max_heap(64 * MIB);
    with_heap(config, |heap, m| {
        let mut table = Table::old(m, 4096, 512);
        table.retain(m, |index| index % 8 == 0);
        m.start_mark();
        // Promoted during the mark, and the only way to these objects from outside their regions and the table.
        let object = |index: usize| Ok(table.items.get(m)[8 * (index % 512)].get(m));
        let copies: Vec<_> = (0..2000).map(|_| m.root(m.alloc_array_from_fn(128, object).unwrap())).collect();
        m.safepoint();
        assert!(heap.stats().scavenger.promoted_in_place_bytes > 0);
        finish_cycle(m);
        m.collect(Partial);
        assert!(last(heap).old_regions > 0);
        for copy in copies {
            let same = |index: usize| {
                Gc::ptr_eq(copy.get(m)[index].get(m).unwrap(), table.items.get(m)[8 * index].get(m).unwrap())
            };
            assert!((0..128).all(same));
        }
    });
}

#[test]
fn deaths_are_random_so_no_region_empties() {
    each_incremental(unhurried().tenure_age(0), |heap, m| {
        let (mut table, mut rng) = (Table::old(m, 8192, 512), fastrand::Rng::with_seed(2));
        let used = heap.stats().used;
        // By address, since parallel copying has shuffled them: each region gets just enough holes for a free list.
        let mut order: Vec<_> = (0..8192).collect();
        order.sort_by_key(|&index| Gc::to_raw(table.items.get(m)[index].get(m).unwrap()).to_word());
        let dead: Vec<_> = order.chunks(16).map(|group| group[rng.usize(..16)]).collect();
        table.retain(m, |index| !dead.contains(&index));
        m.collect(Mark);
        let stats = heap.stats();
        assert_eq!((stats.used, stats.free_list_bytes, stats.dark_matter), (used, 512 * 512, 0));
        dead.iter().for_each(|&index| table.put(m, index, 512));
        m.collect(Scavenge);
        assert_eq!(last(heap).scavenger.tenure_aggregate_count, 512);
        assert!(heap.stats().used <= used + REGION, "{:?}", heap.stats());
        table.check(m);
    });
}

#[test]
fn survivors_that_keep_surviving_are_tenured_at_once() {
    with_heap(serial(), |heap, m| {
        let first = List::young(m, 10_000);
        m.collect(Scavenge);
        m.collect(Scavenge);
        let second = List::young(m, 10_000);
        m.collect(Scavenge);
        let stats = last(heap).scavenger;
        assert_eq!((stats.tenure_age, stats.flip_count, stats.tenure_aggregate_count), (0, 0, 20_000));
        first.check(m);
        second.check(m);
    });
}

#[test]
fn no_core_is_idle() {
    use std::sync::atomic::AtomicU64;
    use std::time::Instant;

    let case = |heap: &Heap, m: &mut Mutator| {
        let (spans, table) = (Spans::record(|| 0), Table::old(m, 400_000, 24));
        let (cores, done) = (num_cpus::get().max(2), AtomicBool::new(false));
        let laps: Vec<_> = (1..cores).map(|_| AtomicU64::new(0)).collect();
        // The marker's slices in a running mark, while every other mutator is known to be out of its safepoint.
        let watch = |m: &mut Mutator| {
            let started = Instant::now();
            m.start_mark();
            for laps in &laps {
                let seen = laps.load(Ordering::Acquire);
                while laps.load(Ordering::Acquire) < seen + 2 {
                    m.safepoint();
                }
            }
            let (marking, _) = (heap.stats().marking, spans.take());
            // Asleep in the heap, this thread counts as busy, and leaves a core that the marker could take.
            std::thread::sleep(Duration::from_millis(50));
            let slices = spans.take().iter().filter(|span| span.is_background_slice()).count();
            // The marker may rightly take over a mark that has stood still for long.
            (marking && started.elapsed() < Duration::from_millis(400)).then_some(slices)
        };
        let drive = |m: &mut Mutator| {
            loop {
                let slices = watch(m);
                // It may have found a core free just before, and begun one.
                assert!(slices.is_none_or(|slices| slices <= 1), "the marker ran {slices:?} slices");
                // Allocation pays for the mark.
                while heap.stats().marking {
                    churn(m, 64 * KIB);
                }
                if slices.is_some() {
                    break;
                }
            }
            // Whether a stopped mutator joins one pause in time is up to the scheduler.
            while last(heap).workers < 2 {
                m.collect(Full);
            }
        };
        m.blocking(|| {
            std::thread::scope(|threads| {
                for laps in &laps {
                    let spin = |m: &mut Mutator| {
                        while !done.load(Ordering::Relaxed) {
                            m.safepoint();
                            laps.fetch_add(1, Ordering::Release);
                        }
                    };
                    threads.spawn(move || heap.enter(spin));
                }
                let driven = threads.spawn(|| heap.enter(drive)).join();
                done.store(true, Ordering::Relaxed);
                driven.unwrap();
            });
        });
        // With the cores free, the marker does it all.
        finish_cycle(m);
        spans.take();
        m.start_mark();
        m.blocking(|| wait_until(|| !heap.stats().marking));
        assert!(spans.take().iter().any(Span::is_background_slice));
        table.check(m);
    };
    passes_in_subprocess("meeting::no_core_is_idle", || {
        with_heap(unhurried().max_heap(128 * MIB).threads(2).verify(false), case);
    });
}

#[test]
fn a_root_is_read_and_dropped_before_the_mark_reaches_it() {
    each_incremental(unhurried(), |_, m| {
        let (list, holder) = (List::young(m, 5000), m.root(m.alloc(None::<Gc<'_, Cell>>).unwrap()));
        m.collect(Full);
        m.start_mark();
        // A young holder is never traced, so only reading the root can keep the list.
        let newer = m.alloc(CellInit { next: Some(list.head.get(m)), value: 0 }).unwrap();
        holder.get(m).set(m, Some(newer));
        drop(list);
        finish_cycle(m);
        List::check_from(m, holder.get(m).get(m).unwrap().next.get(m), 5000);
    });
}
