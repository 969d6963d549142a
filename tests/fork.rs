//! Hard case: no workers after `fork`. Each test runs in a process of its own, where no other test's thread can
//! hold a lock at the wrong moment.
#![cfg(target_os = "linux")]

mod common;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::time::Duration;
use std::{fs, thread};

use common::*;
use coppice_gc::CollectionKind::{Full, Scavenge};
use coppice_gc::raw::Fork;
use coppice_gc::{Config, Heap, Mutator, ReferenceQueue, Weak};

/// The child's process id in the parent, and zero in the child.
struct Forked(libc::pid_t);

/// The caller holds no `Gc`.
fn fork<const N: usize>(heaps: [&Heap; N]) -> Forked {
    // SAFETY: no test attaches a range or a root source, and the calls come in the documented order.
    unsafe {
        let fork = Fork::before(heaps.map(Heap::as_raw));
        let pid = libc::fork();
        if pid == 0 {
            // The watchdog's thread is gone.
            libc::alarm(120);
            fork.after_in_child();
        } else {
            fork.after_in_parent();
        }
        assert!(pid >= 0, "{}", std::io::Error::last_os_error());
        Forked(pid)
    }
}

impl Forked {
    /// The child runs `body` and ends.
    fn child(self, body: impl FnOnce()) -> Self {
        if self.0 == 0 {
            let failed = catch_unwind(AssertUnwindSafe(body)).is_err();
            // SAFETY: it has no preconditions.
            unsafe { libc::_exit(failed.into()) };
        }
        self
    }

    #[track_caller]
    fn wait(self) {
        let mut status = 0;
        // SAFETY: it only writes the status.
        let ended = unsafe { libc::waitpid(self.0, &mut status, 0) };
        assert_eq!((ended, status), (self.0, 0), "the child failed");
    }

    #[track_caller]
    fn both(self, mut body: impl FnMut()) {
        let forked = self.child(&mut body);
        body();
        forked.wait();
    }
}

fn has_thread(name: &str) -> bool {
    let mut tasks = fs::read_dir("/proc/self/task").unwrap().flatten();
    tasks.any(|task| fs::read_to_string(task.path().join("comm")).is_ok_and(|comm| comm.starts_with(name)))
}

fn collect_every_way(m: &mut Mutator) {
    KINDS.into_iter().for_each(|kind| m.collect(kind));
}

#[test]
fn both_processes_go_on_from_idle_and_from_the_middle_of_a_mark() {
    passes_in_subprocess("both_processes_go_on_from_idle_and_from_the_middle_of_a_mark", || {
        each_config(config().max_heap(8 * MIB), |config, seed| {
            with_heap(config, |heap, m| {
                let (mut graph, list) = (Graph::new(m, seed), List::grown(m, 30_000));
                for marking in [false, true] {
                    graph.mutate(m, 2000);
                    finish_cycle(m);
                    if marking {
                        m.start_mark();
                        // The background thread cannot end the mark before this thread's next safepoint.
                        assert!(heap.stats().marking);
                        graph.mutate_in_place(m, 200);
                    }
                    fork([heap]).both(|| {
                        for _ in 0..3 {
                            graph.mutate(m, 500);
                            churn(m, 8 * MIB);
                        }
                        collect_every_way(m);
                        graph.check(m);
                        list.check(m);
                    });
                }
            });
        });
    });
}

#[test]
fn the_child_starts_threads_of_its_own_and_can_drop_the_heap() {
    passes_in_subprocess("the_child_starts_threads_of_its_own_and_can_drop_the_heap", || {
        const LIMIT: usize = 64 << 30;
        let exercise = |heap: &Heap| {
            let (finalized, news) = mpsc::channel();
            heap.enter(|m| {
                let table = Table::old(m, 8 * KIB, 512);
                m.add_finalizer(m.alloc(1_u64).unwrap(), move |_, _| finalized.send(()).unwrap());
                collect_every_way(m);
                table.check(m);
            });
            news.recv().unwrap();
            wait_until(|| ["coppice-worker", "coppice-marker", "coppice-final"].into_iter().all(has_thread));
        };
        let heap = Heap::new(config().max_heap(LIMIT).threads(4)).unwrap();
        exercise(&heap);
        fork([&heap])
            .child(|| {
                exercise(&heap);
                let size = status("VmSize");
                drop(heap);
                assert!(status("VmSize") + LIMIT < size);
                wait_until(|| !has_thread("coppice-"));
            })
            .wait();
    });
}

#[test]
fn a_mark_ends_in_a_child_that_never_enters_the_heap() {
    passes_in_subprocess("a_mark_ends_in_a_child_that_never_enters_the_heap", || {
        let heap = Heap::new(config()).unwrap();
        let (list, forked) = heap.enter(|m| {
            let list = List::grown(m, 300_000);
            finish_cycle(m);
            m.start_mark();
            (list, fork([&heap]))
        });
        forked.both(|| {
            wait_until(|| !heap.stats().marking);
            heap.enter(|m| list.check(m));
        });
    });
}

#[test]
fn what_only_vanished_threads_held_dies_in_the_child() {
    passes_in_subprocess("what_only_vanished_threads_held_dies_in_the_child", || {
        let (heap, done, (held, holds)) = (Heap::new(config()).unwrap(), Barrier::new(3), mpsc::channel());
        let wait = |m: &mut Mutator, weak| {
            held.send(weak).unwrap();
            m.blocking(|| done.wait());
        };
        let in_a_scope = |m: &mut Mutator| {
            m.scope(|m, scope| {
                let local = scope.root(m.alloc(1_u64).unwrap());
                wait(m, m.weak_root(local.get(m)));
            });
        };
        // SAFETY: the thread stays on its stack.
        let on_the_stack = |m: &mut Mutator| unsafe {
            m.as_raw_mut().with_native_stack(|raw| {
                let m = Mutator::from_raw(raw);
                let object = m.alloc(2_u64).unwrap();
                let address = std::hint::black_box(&raw const *object);
                wait(m, m.weak_root(object));
                std::hint::black_box(address);
            });
        };
        thread::scope(|threads| {
            threads.spawn(|| heap.enter(in_a_scope));
            threads.spawn(|| heap.enter(on_the_stack));
            let weak = [(); 2].map(|()| holds.recv().unwrap());
            let cleared = || {
                heap.collect(Full);
                weak.each_ref().map(|weak| weak.is_cleared())
            };
            fork([&heap]).child(|| assert_eq!(cleared(), [true; 2])).wait();
            assert_eq!(cleared(), [false; 2]);
            done.wait();
        });
    });
}

#[test]
fn two_threads_fork_two_heaps_while_others_do_everything() {
    passes_in_subprocess("two_threads_fork_two_heaps_while_others_do_everything", || {
        let folder = tempfile::tempdir().unwrap();
        let logged =
            if cfg!(feature = "diagnostics") { config().stats(folder.path().join("%p")) } else { config() };
        let heaps = [logged.threads(4), config().threads(2).count_allocations(true)];
        // This thread vanishes too, and its stack is reused. So all that a child uses is boxed, or moves to the forker.
        let boxed_heaps = Box::new(heaps.map(|config| Heap::new(config).unwrap()));
        let heaps @ [first, second] = &*boxed_heaps;
        let boxed_roots = Box::new(first.enter(|m| {
            let queue = m.root(ReferenceQueue::<u64>::new(m).unwrap());
            (List::grown(m, 20_000), queue, m.monitor(m.alloc(0_u64).unwrap()))
        }));
        let (shared, queue, monitor) = &*boxed_roots;
        let ask = |heap: &Heap| {
            heap.set_soft_max_heap(heap.stats().limit);
            heap.site("f", "f.lox", heap.allocation_sites().len() as u32);
        };
        let use_the_heap = |m: &mut Mutator| {
            let mut table = Table::empty(m, 64);
            (0..64).for_each(|at| table.put(m, at, 256));
            m.reserve(4 * REGION).unwrap();
            table.put(m, 0, 4 * REGION);
            m.add_finalizer(m.alloc(String::from("dropped")).unwrap(), |m, _| churn(m, KIB));
            m.start_mark();
            churn(m, 64 * KIB);
            table.check(m);
        };
        let use_the_queue = move |m: &mut Mutator| {
            m.scope(|m, scope| {
                let (queue, dead) = (scope.root(queue.get(m)), m.alloc(1_u64).unwrap());
                let _weak =
                    scope.root(Weak::with_queue(m, dead, queue.get(m), m.alloc(2_u64).unwrap()).unwrap());
                ReferenceQueue::wait(m, queue, Duration::from_micros(200));
            });
        };
        let stop = AtomicBool::new(false);
        let fork_often = move |inside: &Heap, order: [&Heap; 2]| {
            for round in 0..10 {
                let forked = if round % 2 == 0 { inside.enter(|_| fork(order)) } else { fork(order) };
                let go_on = || {
                    // It may be locked for good, but asking must not hang.
                    _ = monitor.try_lock();
                    first.enter(use_the_queue);
                    for heap in heaps {
                        ask(heap);
                        // New threads take over the records, and the stacks, of those that vanished.
                        thread::scope(|it| [(); 2].map(|()| _ = it.spawn(|| heap.enter(use_the_heap))));
                        heap.enter(collect_every_way);
                        heap.enter(|m| m.run_finalizers());
                    }
                    first.enter(|m| shared.check(m));
                };
                forked.child(go_on).wait();
            }
        };
        let chores: [&(dyn Fn() + Sync); 6] = [
            &|| first.enter(use_the_heap),
            &|| second.enter(use_the_heap),
            &|| first.enter(use_the_queue),
            &|| heaps.iter().for_each(ask),
            &|| second.enter(|_| (0..20).for_each(|_| ask(first))),
            &|| _ = first.enter(|m| monitor.with(m, |m| monitor.wait(m, Some(Duration::from_micros(50))))),
        ];
        let started = Barrier::new(chores.len() + 2);
        thread::scope(|threads| {
            let (stop, started) = (&stop, &started);
            for chore in chores {
                threads.spawn(move || {
                    started.wait();
                    while !stop.load(Relaxed) {
                        chore();
                        thread::yield_now();
                    }
                });
            }
            let ended = &Arc::new(Barrier::new(2));
            let forkers = [(first, [first, second]), (second, [second, first])].map(|(inside, order)| {
                let ended = Arc::clone(ended);
                threads.spawn(move || {
                    started.wait();
                    let result = catch_unwind(AssertUnwindSafe(|| fork_often(inside, order)));
                    ended.wait();
                    result.is_ok()
                })
            });
            let passed = forkers.map(|forker| forker.join().unwrap());
            stop.store(true, Relaxed);
            assert_eq!(passed, [true; 2]);
        });
        first.enter(|m| shared.check(m));
    });
}

#[test]
fn finalizers_that_wait_behind_a_running_one_run_in_both_processes() {
    passes_in_subprocess("finalizers_that_wait_behind_a_running_one_run_in_both_processes", || {
        let (heap, lock) = (Heap::new(config()).unwrap(), Arc::new(Mutex::new(())));
        let (started, held) = (Arc::new(AtomicUsize::new(0)), lock.lock().unwrap());
        heap.enter(|m| {
            for _ in 0..100 {
                let (started, lock) = (started.clone(), lock.clone());
                m.add_finalizer(m.alloc(0_u64).unwrap(), move |m, _| {
                    if started.fetch_add(1, Relaxed) == 0 {
                        m.blocking(|| drop(lock.lock()));
                    }
                });
            }
            m.collect(Full);
        });
        let all_run_once = || {
            wait_until(|| started.load(Relaxed) >= 100);
            heap.collect(Full);
            heap.enter(|m| m.run_finalizers());
            assert_eq!(started.load(Relaxed), 100);
        };
        wait_until(|| started.load(Relaxed) == 1);
        fork([&heap]).child(all_run_once).wait();
        drop(held);
        all_run_once();
    });
}

#[test]
fn a_finalizer_and_a_listener_can_fork() {
    passes_in_subprocess("a_finalizer_and_a_listener_can_fork", || {
        let (heap, (passed, passes)) = (Heap::new(config()).unwrap(), mpsc::channel());
        let (handle, listener_passed, armed) = (heap.clone(), passed.clone(), AtomicBool::new(true));
        heap.on_collection(move |_| {
            if armed.swap(false, Relaxed) {
                fork([&handle]).both(|| handle.enter(collect_every_way));
                listener_passed.send(()).unwrap();
            }
        });
        heap.collect(Scavenge);
        let handle = heap.clone();
        heap.enter(|m| {
            m.add_finalizer(m.alloc(7_u64).unwrap(), move |m, object| {
                fork([&handle]).both(|| {
                    collect_every_way(m);
                    assert_eq!(*object.get(m), 7);
                });
                passed.send(()).unwrap();
            });
            m.collect(Full);
        });
        assert_eq!(passes.iter().take(2).count(), 2);
    });
}

#[test]
fn a_notification_in_the_child_goes_to_a_thread_that_exists() {
    passes_in_subprocess("a_notification_in_the_child_goes_to_a_thread_that_exists", || {
        let (heap, waiting) = (Heap::new(config()).unwrap(), AtomicUsize::new(0));
        let monitor = heap.enter(|m| m.monitor(m.alloc(0_u64).unwrap()));
        let wait = |m: &mut Mutator| {
            waiting.fetch_add(1, Relaxed);
            assert_eq!(monitor.wait(m, None), Ok(true));
        };
        let waiter = || heap.enter(|m| monitor.with(m, wait));
        let await_waiters =
            |count| wait_until(|| heap.enter(|m| monitor.with(m, |_| waiting.load(Relaxed) == count)));
        let notify = || heap.enter(|m| monitor.with(m, |_| monitor.notify_one().unwrap()));
        thread::scope(|threads| {
            threads.spawn(waiter);
            await_waiters(1);
            let in_the_child = || {
                thread::scope(|threads| {
                    threads.spawn(waiter);
                    await_waiters(2);
                    notify();
                });
            };
            fork([&heap]).child(in_the_child).wait();
            notify();
        });
    });
}

#[cfg(feature = "diagnostics")]
#[test]
fn the_child_leaves_the_parents_files_alone() {
    passes_in_subprocess("the_child_leaves_the_parents_files_alone", || {
        let folder = tempfile::tempdir().unwrap();
        let lines = |name: String| fs::read_to_string(folder.path().join(name)).unwrap().lines().count();
        let heap = |name| Heap::new(Config::default().ignore_env().stats(folder.path().join(name))).unwrap();
        let heaps @ [shared, own] = &["shared", "own-%p"].map(heap);
        let collect = |times| (0..times).for_each(|_| heaps.iter().for_each(|heap| heap.collect(Full)));
        collect(1);
        let forked = fork([shared, own]).child(|| collect(5));
        let child = forked.0;
        forked.wait();
        collect(1);
        let files = ["shared".to_owned(), format!("own-{}", std::process::id()), format!("own-{child}")];
        assert_eq!(files.map(lines), [2, 2, 5]);
    });
}

#[test]
fn a_full_collection_in_the_child_writes_only_the_pages_that_change() {
    passes_in_subprocess("a_full_collection_in_the_child_writes_only_the_pages_that_change", || {
        let shared = || {
            let text = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
            let line = text.lines().find_map(|line| line.strip_prefix("Shared_Dirty:")).unwrap();
            KIB * line.split_whitespace().next().unwrap().parse::<usize>().unwrap()
        };
        with_heap(serial().verify(false).max_heap(128 * MIB).huge_pages(false), |heap, m| {
            let (mut table, list) = (Table::old(m, 100_000, 256), List::grown(m, 1_000_000));
            m.collect(Full);
            let forked = fork([heap]).child(|| {
                let before = shared();
                // The few that die are not worth moving all the others for.
                table.retain(m, |index| index % 1000 != 0);
                m.collect(Full);
                assert!(before > 45 * MIB && before - shared() < 6 * MIB, "{} of {before}", shared());
                table.check(m);
                list.check(m);
            });
            forked.wait();
        });
    });
}
